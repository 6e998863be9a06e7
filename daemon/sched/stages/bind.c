/* Gives a job's names their values, once order.c lets it go on; and its reply its form. */
#include "sched/stages/bind.h"

#include "kernels/common/scalar.h"
#include "sched/describe.h"
#include "sched/engine_state.h"

#include <inttypes.h>

static union slot read_scalar(const struct array *array)
{
    union slot slot = {.i64 = 0};
    const void *value = array->part[PART_VALUES];
    switch (array->form.dtype) {
    case HM_BOOL: slot.i32 = *(const uint8_t *)value != 0; break;
    case HM_INT8: slot.i32 = (int32_t) * (const int8_t *)value; break;
    case HM_INT16: slot.i32 = *(const int16_t *)value; break;
    case HM_FLOAT16: slot.f32 = f32_from_f16(*(const u16 *)value); break;
    case HM_BFLOAT16: slot.f32 = f32_from_bf16(*(const u16 *)value); break;
    default: memcpy(&slot, value, dtype_size(array->form.dtype));
    }
    return slot;
}

void bind_host_value(const struct job *job, struct binding *binding)
{
    const struct form *form = &binding->host->form;
    binding->value.form = *form;
    if (job->traits->brings_value || binding->host->on_device || form->layout != HM_DENSE ||
        form_bytes(form) > MAX_MAPPED_BYTES) {
        binding->place = PLACE_DEVICE;
    } else if (form->rank > 0 || dtype_is_complex(form->dtype)) { /* a slot holds one real */
        binding->place = PLACE_MAPPED;
    } else {
        binding->place = PLACE_SCALAR;
        if (binding->host->part[PART_VALUES])
            binding->scalar = read_scalar(binding->host);
    }
}

static hm_status take_stored_value(struct job *job, struct binding *binding)
{
    const struct entry *entry = binding->source;
    if (!entry || !entry->version) {
        /* A program's own names are left to the planner, which knows the built-in ones and the place to
         * blame. */
        if (job->program && !binding->input)
            return HM_OK;
        return fail(job_error(job), HM_NOT_FOUND, "no matrix is %s as %.160s",
                    binding->foreign ? "shared" : "stored", binding->reads);
    }
    if (binding->input && binding->input->version && binding->input->version != entry->version)
        return fail(job_error(job), HM_CONFLICT, "%s is at version %" PRId64 ", not %" PRId64, binding->reads,
                    entry->version, binding->input->version);
    if (job->traits->maps && entry->content->value.form.layout != HM_DENSE)
        return fail(job_error(job), HM_DTYPE, "%s is %s, and only a dense matrix can be exported",
                    binding->reads, entry_is_function(entry) ? "a function" : "sparse");
    binding->place = entry_is_function(entry) ? PLACE_MISSING : PLACE_DEVICE;
    binding->content = content_retain(entry->content);
    binding->value.form = entry->content->value.form;
    return HM_OK;
}

static hm_status note_reads(struct engine *engine, struct job *job)
{
    struct reply *reply = &job->request->reply;
    if (!MAKE_ROOM(reply->reads, reply->room.reads, job->n_bindings))
        return fail_no_memory(job_error(job));
    int64_t mark = ++engine->replies_noted; /* a matrix may be read under two names */
    for (const struct binding *binding = job->bindings; binding < job->bindings + job->n_bindings;
         binding++) {
        struct entry *entry = binding->reads ? binding->source : NULL;
        if (!entry || !entry->version || entry->noted_by == mark)
            continue;
        entry->noted_by = mark;
        struct read_note *note = &reply->reads[reply->n_reads++];
        memccpy(note->name, binding->reads, 0, sizeof note->name);
        note->version = entry->version;
    }
    return HM_OK;
}

/* Sizes the reply's lists now, so that nothing is left to fail at the commit. */
static hm_status shape_reply(struct job *job)
{
    struct reply *reply = &job->request->reply;
    const struct plan *plan = job->cached ? job->cached->plan : NULL;
    int n_outputs = plan ? plan->n_outputs : job->traits->gives_value;
    int n_loops = plan && !job->request->options.explain ? plan->n_loops : 0;
    if (!MAKE_ROOM(reply->outputs, reply->room.outputs, n_outputs) ||
        !MAKE_ROOM(reply->matrices, reply->room.matrices,
                   !plan || job->program->writes ? job->n_bindings : 0) ||
        !MAKE_ROOM(reply->loops, reply->room.loops, n_loops))
        return fail_no_memory(job_error(job));
    for (; reply->n_outputs < n_outputs; reply->n_outputs++) {
        struct array *output = &reply->outputs[reply->n_outputs];
        /* Every job comes here, so the form is not cleared only to be set. */
        memset((char *)output + sizeof output->form, 0, sizeof *output - sizeof output->form);
        output->form = plan ? plan->outputs[reply->n_outputs].form : job->bindings->value.form;
        if (plan && plan->length_unit)
            output->form = result_form(plan, &plan->outputs[reply->n_outputs], job->length);
    }
    if (plan && !job->request->options.brief) {
        if (!MAKE_ROOM(reply->output_names, reply->room.output_names, n_outputs))
            return fail_no_memory(job_error(job));
        for (int i = 0; i < n_outputs; i++) {
            const char *name = program_output_name(job->program->parsed, i, n_outputs);
            memccpy(reply->output_names[i].text, name ? name : "", 0, sizeof reply->output_names[i].text);
        }
    }
    for (; reply->n_loops < n_loops; reply->n_loops++)
        reply->loops[reply->n_loops] = (struct loop_note){0};
    if (job->traits->gives_value)
        describe_matrix(&reply->matrices[reply->n_matrices++], job->bindings->source);
    return HM_OK;
}

static hm_status check_precondition(struct job *job, const struct binding *binding)
{
    const struct precondition *wanted = &job->request->precondition;
    const struct entry *entry = job->traits->reads ? binding->source : binding->claim;
    const char *name = binding->writes ? binding->writes : job->request->name;
    bool matches = entry->version && !wanted->n_versions;
    for (int i = 0; i < wanted->n_versions; i++)
        matches |= entry->version && entry->version == wanted->versions[i];
    if (matches == (wanted->kind == IF_MATCH))
        return HM_OK;
    if (!entry->version)
        return fail(job_error(job), HM_CONFLICT, "no matrix is stored as %s, so it has no version to match",
                    name);
    return fail(job_error(job), HM_CONFLICT,
                matches ? "%s is already stored, at version %" PRId64
                        : "%s is at version %" PRId64 ", not the one that was asked for: read it again",
                name, entry->version);
}

enum stage stage_bind(struct engine *engine, struct job *job)
{
    hm_status status = HM_OK;
    job->store_changes = job->user->store.changes;
    for (int i = 0; i < job->n_bindings && status == HM_OK; i++) {
        if (job->bindings[i].host)
            bind_host_value(job, &job->bindings[i]);
        else if (job->bindings[i].reads)
            status = take_stored_value(job, &job->bindings[i]);
    }

    if (status == HM_OK && job->program && !job->request->options.brief)
        note_reads(engine, job);
    if (!job->program && job->request->precondition.kind != IF_ANYTHING)
        for (int i = 0; i < job->n_bindings && status == HM_OK; i++)
            status = check_precondition(job, &job->bindings[i]);
    return STAGE_NEXT;
}

enum stage stage_describe(struct engine *engine, struct job *job)
{
    if (job->traits->lists) {
        describe_store(&job->user->store, job->request->name, job->stem, &job->request->reply);
    } else if (shape_reply(job) == HM_OK && !job->traits->writes) {
        bool is_probe = job->cached && lessons_await(&job->lessons, job->cached);
        if (is_probe && !job->request->options.explain)
            return STAGE_NEXT;
        if (job->request->review && job->request->review(job->request, job_error(job)) != HM_OK)
            return STAGE_DONE;
        if (job->request->options.explain)
            return job->program && !job->request->options.brief ? describe_plan(engine, job) : STAGE_DONE;
        describe_check_size(job);
    }
    return STAGE_NEXT;
}
