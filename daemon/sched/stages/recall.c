/* A prepared program is sent again and again, and its names mostly mean what they did the last time. So it
 * keeps a precedent: what NAMES to PLAN made of an earlier job. That holds until its user's store changes. */
#include "sched/stages/recall.h"

#include "sched/engine_state.h"
#include "sched/stages/bind.h"

struct precedent {
    const struct store *store;
    int64_t store_changes;
    bool tf32, deterministic;
    int n_inputs;
    /* One for each of the program's names. They hold no references. */
    struct recalled {
        struct binding binding;
        int input, name_index; /* of one that is an input: its place in the request, and what it had there */
        bool weak;
    } names[];
};

static bool may_have_precedent(const struct job *job)
{
    const struct request *request = job->request;
    return request->program && request->options.brief && !job->program->writes;
}

/* Another user's store may change unseen, and a ref is the request's own text. */
static bool is_self_contained(const struct job *job)
{
    int n_inputs = 0;
    for (const struct binding *binding = job->bindings; binding < job->bindings + job->n_bindings;
         binding++) {
        if (binding->foreign || (binding->input && (binding->input->ref || !binding->input->name_index)))
            return false;
        n_inputs += binding->input != NULL;
    }
    return n_inputs == job->request->n_inputs;
}

/* Any other depends on more than the forms of its arguments. */
static bool is_sure_to_fit_again(const struct plan *plan)
{
    return !plan->length_unit && !plan->n_guards && !plan->n_range_guards;
}

void precedent_note(struct engine *engine, const struct job *job)
{
    struct cached_program *program = job->program;
    const struct request *request = job->request;
    if (!may_have_precedent(job) || job->needs_exact || !is_self_contained(job))
        return;
    if (!program->precedent) {
        size_t size = sizeof(struct precedent) + (size_t)job->n_bindings * sizeof(struct recalled);
        if (!(program->precedent = malloc(size)))
            return;
        plan_cache_add_footprint(&engine->plans, program, (int64_t)size);
    }
    struct precedent *precedent = program->precedent;
    *precedent = (struct precedent){&job->user->store, job->store_changes, request->options.tf32,
                                    request->options.deterministic, request->n_inputs};
    for (int i = 0; i < job->n_bindings; i++) {
        const struct input *input = job->bindings[i].input;
        struct recalled *name = &precedent->names[i];
        name->binding = job->bindings[i];
        name->input = input ? (int)(input - request->inputs) : 0;
        name->name_index = input ? input->name_index : 0;
        name->weak = input && input->array.weak;
    }
    program->precedents_plan = is_sure_to_fit_again(job->cached->plan) ? job->cached : NULL;
}

/* If a name has a writer, it is for ORDER to say whether the job must wait. */
static bool holds(const struct precedent *precedent, const struct job *job)
{
    const struct request *request = job->request;
    if (precedent->store != &job->user->store || precedent->store_changes != precedent->store->changes ||
        precedent->n_inputs != request->n_inputs || (request->session && request->session->held))
        return false;
    for (const struct recalled *name = precedent->names, *end = name + job->program->n_names; name < end;
         name++) {
        const struct entry *source = name->binding.source;
        if (name->name_index ? request->inputs[name->input].name_index != name->name_index ||
                                   request->inputs[name->input].ref
                             : source && source->writer)
            return false;
    }
    return true;
}

/* Returns whether the planner would see the same argument as before. */
static bool recall_input(const struct job *job, const struct recalled *name, struct binding *binding)
{
    const struct input *input = &job->request->inputs[name->input];
    binding->input = input;
    binding->host = &input->array;
    if (binding->place == PLACE_MAPPED && !input->array.on_device && input->array.weak == name->weak &&
        memcmp(&input->array.form, &name->binding.value.form, sizeof(struct form)) == 0)
        return true;
    binding->scalar.i64 = 0;
    bind_host_value(job, binding);
    return false;
}

enum stage stage_recall(struct engine *engine, struct job *job)
{
    const struct cached_program *program = job->program;
    const struct precedent *precedent = program->precedent;
    const int n_names = program->n_names;
    if (!precedent || !may_have_precedent(job) || !holds(precedent, job) ||
        !MAKE_ROOM(job->bindings, job->room_bindings, n_names + 1))
        return STAGE_NEXT;
    const struct job_options *options = &job->request->options;
    bool has_plan = program->precedents_plan && options->tf32 == precedent->tf32 &&
                    options->deterministic == precedent->deterministic;
    job->n_bindings = n_names;
    job->store_changes = precedent->store_changes;
    struct binding *binding = job->bindings;
    for (const struct recalled *name = precedent->names, *end = name + n_names; name < end;
         name++, binding++) {
        *binding = name->binding;
        if (name->name_index)
            has_plan &= recall_input(job, name, binding);
        else if (binding->content)
            content_retain(binding->content);
    }
    if (!has_plan)
        return STAGE_PLAN;
    job->cached = plan_cache_reuse(&engine->plans, program->precedents_plan);
    return STAGE_DESCRIBE;
}
