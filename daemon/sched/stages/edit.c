/* Changes a matrix where it lies, for a store that gives only the rows.
 *
 * Appended rows go past the end that older readers know, so nobody waits. Rows are replaced only while no
 * other job has the matrix: new readers wait at ORDER, and the edit waits for those that are running. If they
 * take too long, it goes to a copy. */
#include "sched/stages/edit.h"

#include "sched/share.h"
#include "sched/stages/edit_inputs.h"
#include "sched/tasks.h"

/* For how long readers are held back at first: a little more than a slice. */
#define GPU_WAIT_NS 25000000
#define CPU_WAIT_NS 250000000
/* With no room for a copy, it tries again for twice as long, after a pause of this many times the wait. */
enum { PAUSE_FACTOR = 4, MOST_DOUBLINGS = 4, MOST_WAITS_ON_DISK = 3, MOST_FAILURES = 8 };
/* Past these, the disk gets the whole value anew, and no patches are kept for it. */
#define MOST_PATCH_BYTES GIB
enum { PATCH_SHARE = 2 };

struct edit_copy {
    struct engine_task engine_task;
    struct job *job;
    int n_failures;
};

static struct edit_input *input_of(const struct row_edit *edit, const struct result *result)
{
    return &edit->inputs[result - edit->first];
}

hm_status edit_open(struct job *job, struct write *write, const struct result *first,
                    const struct result *end, struct form *form)
{
    const struct binding *base = &job->bindings[first->base];
    struct row_edit *edit = &write->edit;
    *edit = (struct row_edit){base, first, end, .is_of_own_name = base->content == write->entry->content};
    *form = base->value.form;
    if (!(edit->inputs = calloc((size_t)(end - first), sizeof *edit->inputs)) ||
        !(edit->copy = malloc(sizeof *edit->copy)))
        return fail_no_memory(job_error(job));
    for (const struct result *result = first; result < end; result++) {
        if (edit_input_open(job, result, form->shape[0], input_of(edit, result)) != HM_OK)
            return job_error(job)->status;
        struct form rows = input_of(edit, result)->value.form;
        edit->replaces |= result->role == RESULT_ROWS;
        edit->appends |= result->role == RESULT_APPENDED;
        form->shape[0] += result->role == RESULT_APPENDED ? rows.shape[0] : 0;
        form->nnz += rows.nnz;
    }
    if (edit->is_of_own_name)
        base->content->is_being_edited = true;
    job->edits.has_any = true;
    job->edits.replaces |= edit->replaces;
    return form_check(form, job_error(job));
}

/* Sparse rows begin with the offset that the matrix ends with. */
static int64_t overlap_of(enum part part)
{
    return part == PART_INDPTR ? (int64_t)sizeof(int32_t) : 0;
}

/* ---- Inputs, and patches for the disk ---- */

static bool needs_patches(const struct engine *engine, const struct write *write)
{
    const struct content *base = write->edit.base->content;
    if (write->terms.persist)
        return true;
    bool is_being_saved = engine->save.latest == base;
    if (!write->edit.is_of_own_name || !save_keeps(engine, &write->terms) || !(base->file || is_being_saved))
        return false;
    const struct patch *kept = is_being_saved ? engine->save.patches_since : base->patches;
    int64_t bytes = kept ? kept->total_bytes : 0;
    for (const struct result *result = write->edit.first; result < write->edit.end; result++)
        bytes += form_bytes(&input_of(&write->edit, result)->value.form);
    return bytes <= min64(base->charge / PATCH_SHARE, MOST_PATCH_BYTES);
}

static hm_status fetch(struct job *job, const struct edit_input *input, enum part part, struct array *host)
{
    const struct value *value = &input->value;
    if (!value->part[part]) {
        array_share(host, &input->host);
        return HM_OK;
    }
    host->form = part == PART_VALUES && value->form.layout == HM_DENSE
                     ? value->form
                     : (struct form){HM_UINT8, .rank = 1, .shape = {form_part_bytes(&value->form, part)}};
    hm_status status = array_allocate(host, job_error(job));
    return status == HM_OK ? copy_add(job, TASK_DOWNLOAD, host, PART_VALUES, value->part[part], "rows")
                           : status;
}

static hm_status add_patch(struct job *job, struct row_edit *edit, const struct result *result,
                           enum part part, int64_t offset)
{
    struct patch patch = {part, .offset = offset};
    hm_status status = fetch(job, input_of(edit, result), part, &patch.bytes);
    if (status == HM_OK && result->role == RESULT_ROWS)
        status = fetch(job, input_of(edit, result + 1), PART_VALUES, &patch.rows);
    if (status == HM_OK && !patch_push(&edit->patches, &patch))
        status = fail_no_memory(job_error(job));
    array_release(&patch.bytes);
    array_release(&patch.rows);
    return status;
}

static hm_status fetch_patches(struct job *job, struct row_edit *edit)
{
    const struct form *form = &edit->base->value.form;
    hm_status status = HM_OK;
    for (int p = 0; p < form_parts(form); p++) {
        int64_t end = form_part_bytes(form, p);
        for (const struct result *result = edit->first; result < edit->end && status == HM_OK; result++) {
            struct value rows = input_of(edit, result)->value;
            if (result->role != RESULT_ROW_IDS)
                status = add_patch(job, edit, result, p, end - overlap_of(p));
            end += result->role == RESULT_APPENDED ? form_part_bytes(&rows.form, p) - overlap_of(p) : 0;
        }
    }
    return status;
}

static void gather_inputs(struct engine *engine, struct job *job, struct write *write)
{
    struct row_edit *edit = &write->edit;
    bool is_kept = needs_patches(engine, write);
    for (const struct result *result = edit->first; result < edit->end; result++)
        if (edit_input_send(engine, job, result, is_kept, input_of(edit, result)) != HM_OK)
            return;
    if (is_kept)
        fetch_patches(job, edit);
}

enum stage stage_fetch(struct engine *engine, struct job *job)
{
    if (!job->edits.has_any)
        return STAGE_DISK;
    for (struct write *write = job->writes; write < job->writes + job->n_writes; write++)
        if (write->edit.base && !job_has_failed(job))
            gather_inputs(engine, job, write);
    return copies_run(engine, job);
}

/* ---- Copies within the device ----
 * One at a time for each name. The job's stage runs again once all have ended. */

static void end_copy(struct engine *engine, struct engine_task *engine_task)
{
    struct edit_copy *copy = CONTAINER_OF(engine_task, struct edit_copy, engine_task);
    struct job *job = copy->job;
    const struct error *error = &engine_task->task.error;
    /* By then the job cannot fail, and rows may be half replaced. */
    if (job->stage == STAGE_REPLACE && error->status != HM_OK && error->status != HM_DEVICE_LOST) {
        if (++copy->n_failures < MOST_FAILURES) {
            engine_task_start(engine, engine_task);
            return;
        }
        (void)fail(&engine->memory.lost, HM_DEVICE_LOST, "rows cannot be replaced: %.400s", error->message);
        error = &engine->memory.lost;
    }
    if (error->status != HM_OK)
        job_fail(job, error);
    if (--job->edits.n_copying == 0)
        job_wake(engine, job, job->stage);
}

/* HM_PENDING, unless there is nothing to copy. */
static hm_status start_copy(struct engine *engine, struct job *job, struct row_edit *edit,
                            struct row_copy copy)
{
    if (!copy.n_rows || !copy.row_bytes)
        return HM_OK;
    *edit->copy = (struct edit_copy){{{TASK_COPY, .copy = copy}, end_copy}, job, 0};
    job->edits.n_copying++;
    engine_task_start(engine, &edit->copy->engine_task);
    return HM_PENDING;
}

static hm_status wait_a_tick(struct engine *engine, struct job *job)
{
    for (const struct write *write = job->writes; write < job->writes + job->n_writes; write++)
        if (write->edit.is_of_own_name)
            write->edit.base->content->is_being_edited = false; /* it may be waiting for the save */
    job_wait_in(&engine->edits.waiting, job);
    return HM_PENDING;
}

void edits_wake(struct engine *engine)
{
    while (engine->edits.waiting)
        job_wake(engine, engine->edits.waiting, engine->edits.waiting->stage);
}

/* HM_OK once it is free, and HM_PENDING while it may yet be. Another edit's memory may never come. */
static hm_status find_room(struct engine *engine, struct job *job, int64_t bytes, struct error *err)
{
    if (bytes <= memory_available(&engine->memory))
        return HM_OK;
    bool is_coming = spill_make_room(engine, job, (struct room_wanted){.bytes = bytes});
    if (bytes <= memory_available(&engine->memory))
        return HM_OK;
    bool is_any_in_use =
        engine->reserve.jobs_holding_memory > engine->edits.n_editors || engine->ports.n_open;
    if (is_coming || (is_any_in_use && share_could_fit(engine, job, bytes + job->reserve.charge)))
        return HM_PENDING;
    return memory_refuse(&engine->memory, bytes, err);
}

/* The same for a copy of the buffer. With no room for one, the other names that share the buffer leave it. */
static hm_status find_room_for_copy(struct engine *engine, struct job *job, const struct buffer *buffer,
                                    int64_t bytes, struct error *err)
{
    hm_status status = find_room(engine, job, memory_charge(bytes), err);
    if (status == HM_OK || status == HM_PENDING || buffer->names < 2)
        return status;
    if (!spill_make_room(engine, job, (struct room_wanted){.buffer = buffer, .asks_once = true}))
        return status;
    /* They may have left at once. */
    engine->next_deadline_ns = min64(engine->next_deadline_ns, engine->now_ns);
    return HM_PENDING;
}

/* The target's part becomes a copy of the base's, with room for the whole of the new value. */
static hm_status move_to_copy(struct engine *engine, struct job *job, struct write *write, enum part part,
                              int64_t bytes_in_use, struct error *err)
{
    struct buffer **target = &write->edit.target.part[part], *copy;
    const struct buffer *source = write->edit.base->value.part[part];
    int64_t bytes = form_part_bytes(&write->content->value.form, part);
    bool grows = write->edit.appends && is_large_enough_to_edit(&write->content->value.form);
    hm_status status =
        (grows ? buffer_new_growable : buffer_new_storable)(&engine->memory, bytes, &copy, err);
    if (status != HM_OK)
        return status;
    if (*target && write->edit.appends)
        (*target)->is_being_appended_to = false;
    buffer_release(&engine->memory, target);
    *target = copy;
    return start_copy(engine, job, &write->edit,
                      (struct row_copy){copy->address, source->address, NULL, 1, bytes_in_use});
}

/* ---- Appending ---- */

/* Another value that shares the buffer may have grown in it already. */
static bool may_append_in_place(const struct row_edit *edit, enum part part, int64_t bytes)
{
    const struct buffer *buffer = edit->base->value.part[part];
    bool has_the_end = buffer->contents == 1 || !buffer->length ||
                       buffer->length == form_part_bytes(&edit->base->value.form, part);
    return has_the_end && !buffer->is_being_appended_to && buffer_growth(buffer, bytes) >= 0;
}

/* Whether another name or a client has the buffer, or is about to; or the job takes rows from it. */
static bool is_shared(const struct job *job, const struct buffer *buffer)
{
    const struct plan *plan = job->cached->plan;
    for (const struct result *store = plan->stores; store < plan->stores + plan->n_stores; store++)
        if (store->role != RESULT_APPENDED && !store->is_given &&
            slots_value_of(job, store).part[PART_VALUES] == buffer)
            return true;
    return buffer->names > 1 || buffer->account;
}

static hm_status choose_target(struct engine *engine, struct job *job, struct write *write, enum part part)
{
    struct row_edit *edit = &write->edit;
    struct buffer *own = edit->base->value.part[part];
    int64_t bytes = form_part_bytes(&write->content->value.form, part);
    bool stays = edit->is_of_own_name && (!edit->appends || may_append_in_place(edit, part, bytes)) &&
                 !(edit->replaces && is_shared(job, own));
    struct error why;
    hm_status status = stays ? find_room(engine, job, max64(buffer_growth(own, bytes), 0), &why)
                             : find_room_for_copy(engine, job, own, bytes, &why);
    if (status != HM_OK)
        return status == HM_PENDING ? wait_a_tick(engine, job) : (*job_error(job) = why).status;
    if (!stays)
        return move_to_copy(engine, job, write, part, form_part_bytes(&edit->base->value.form, part),
                            job_error(job));
    if ((status = buffer_grow(&engine->memory, own, bytes, job_error(job))) != HM_OK)
        return status;
    own->is_being_appended_to |= edit->appends;
    edit->target.part[part] = buffer_retain(own);
    return HM_OK;
}

static void append(struct engine *engine, struct job *job, struct row_edit *edit)
{
    const struct form *form = &edit->base->value.form;
    hm_status status = HM_OK;
    int number = 0;
    for (int p = 0; p < form_parts(form) && status == HM_OK; p++) {
        int64_t end = form_part_bytes(form, p);
        for (const struct result *result = edit->first; result < edit->end && status == HM_OK; result++) {
            if (result->role != RESULT_APPENDED)
                continue;
            const struct edit_input *rows = input_of(edit, result);
            /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a target has been chosen */
            struct row_copy copy = {(char *)edit->target.part[p]->address + end,
                                    (char *)edit_input_address(rows, p) + overlap_of(p), NULL, 1,
                                    form_part_bytes(&rows->value.form, p) - overlap_of(p)};
            end += copy.row_bytes;
            if (++number > edit->n_appended) {
                edit->n_appended = number;
                status = start_copy(engine, job, edit, copy);
            }
        }
    }
}

/* ---- Replacing ---- */

static bool has_it_alone(const struct engine *engine, const struct job *job, const struct write *write)
{
    const struct content *base = write->entry->content;
    const struct buffer *buffer = write->edit.target.part[PART_VALUES];
    struct save_holds save = save_holds_on(engine, write->entry);
    int own = 0;
    for (const struct binding *binding = job->bindings; binding < job->bindings + job->n_bindings; binding++)
        own += binding->content == base;
    /* Besides, the name has the content, and both that and the edit have the buffer. */
    return base->references == 1 + own + save.content && buffer->references == 2 + own + save.buffers;
}

static void let_readers_in(struct engine *engine, struct entry *entry)
{
    struct job *job, *next;
    if (!entry->blocks_readers)
        return;
    entry->blocks_readers = false;
    DL_FOREACH_SAFE(entry->waiters, job, next)
        if (!job_writes(job))
            job_wake(engine, job, STAGE_ORDER);
}

/* A persisted edit takes its target only after the disk, so that readers don't wait for that. */
static bool awaits_target(const struct job *job, const struct write *write)
{
    const struct row_edit *edit = &write->edit;
    return edit->base && edit->replaces && !edit->is_in_place &&
           write->terms.persist == (job->stage == STAGE_REPLACE) &&
           edit->target.part[PART_VALUES] == edit->base->value.part[PART_VALUES];
}

static bool holds_readers_back(struct engine *engine, struct job_edits *edits)
{
    int64_t wait_ns = (int64_t)(engine->backend->host_is_device ? CPU_WAIT_NS : GPU_WAIT_NS)
                      << min64(edits->n_waits, MOST_DOUBLINGS);
    if (engine->now_ns >= edits->next_wait_ns) {
        edits->wait_ends_ns = engine->now_ns + wait_ns;
        edits->next_wait_ns = edits->wait_ends_ns + PAUSE_FACTOR * wait_ns;
        edits->n_waits++;
    }
    bool holds = engine->now_ns < edits->wait_ends_ns;
    engine->next_deadline_ns =
        min64(engine->next_deadline_ns, holds ? edits->wait_ends_ns : edits->next_wait_ns);
    return holds;
}

/* Leaves the base's buffer to its readers, and goes on with a copy. HM_BUSY if there is no room for one yet.
 * An edit that is on disk already may instead give up its target: the next reader loads it. */
static hm_status leave_to_readers(struct engine *engine, struct job *job, struct write *write)
{
    struct row_edit *edit = &write->edit;
    struct buffer **target = &edit->target.part[PART_VALUES];
    struct error why;
    int64_t bytes = form_bytes(&write->content->value.form);
    hm_status status = find_room_for_copy(engine, job, *target, bytes, &why);
    if (status == HM_OK &&
        (status = move_to_copy(engine, job, write, PART_VALUES, bytes, &why)) == HM_PENDING)
        return status;
    bool is_hopeless = is_shared(job, *target) && status != HM_PENDING;
    if (job->stage == STAGE_REPLACE &&
        (is_hopeless || job->edits.n_waits >= MOST_WAITS_ON_DISK || engine->refusal.status != HM_OK)) {
        (*target)->is_being_appended_to &= !edit->appends;
        buffer_release(&engine->memory, target);
        return HM_OK;
    }
    return is_hopeless ? (*job_error(job) = why).status : HM_BUSY;
}

/* HM_OK once the targets are the job's alone. It takes them all at once, or readers of one would be held back
 * for as long as it waits for another. */
static hm_status take_targets(struct engine *engine, struct job *job)
{
    struct write *end = job->writes + job->n_writes;
    bool has_all = true;
    for (const struct write *write = job->writes; write < end; write++)
        has_all &= !awaits_target(job, write) || has_it_alone(engine, job, write);
    bool holds = has_all || holds_readers_back(engine, &job->edits);
    for (struct write *write = job->writes; write < end; write++) {
        if (!awaits_target(job, write))
            continue;
        if (holds)
            write->entry->blocks_readers = true;
        else
            let_readers_in(engine, write->entry);
        if (has_all)
            write->edit.is_in_place = write->edit.target.part[PART_VALUES]->is_being_changed = true;
    }
    if (holds)
        return has_all ? HM_OK : wait_a_tick(engine, job);
    for (struct write *write = job->writes; write < end; write++) {
        if (!awaits_target(job, write) || has_it_alone(engine, job, write))
            continue;
        hm_status status = leave_to_readers(engine, job, write);
        if (status != HM_OK)
            return status == HM_BUSY ? wait_a_tick(engine, job) : status;
    }
    return take_targets(engine, job); /* it has the rest alone now */
}

static struct row_copy replacement(char *target, const struct edit_input *rows, const struct edit_input *ids)
{
    int64_t count = form_values(&ids->value.form),
            row_bytes = form_bytes(&rows->value.form) / max64(count, 1);
    const int64_t *known = ids->host.part[PART_VALUES];
    const void *from = edit_input_address(rows, PART_VALUES);
    return known && count == 1
               ? (struct row_copy){target + *known * row_bytes, from, NULL, 1, row_bytes}
               : (struct row_copy){target, from, edit_input_address(ids, PART_VALUES), count, row_bytes};
}

static void replace(struct engine *engine, struct job *job, struct row_edit *edit)
{
    const struct buffer *target = edit->target.part[PART_VALUES];
    hm_status status = HM_OK;
    while (target && status == HM_OK && edit->first + edit->n_replaced < edit->end) {
        const struct result *result = edit->first + edit->n_replaced++;
        if (result->role == RESULT_ROWS)
            status =
                start_copy(engine, job, edit,
                           replacement(target->address, input_of(edit, result), input_of(edit, result + 1)));
    }
}

static hm_status choose_targets(struct engine *engine, struct job *job)
{
    hm_status status = HM_OK;
    for (struct write *write = job->writes; write < job->writes + job->n_writes; write++)
        for (int p = 0; write->edit.base && p < form_parts(&write->content->value.form); p++)
            if (status == HM_OK && !write->edit.target.part[p])
                status = choose_target(engine, job, write, p);
    return status;
}

enum stage stage_edit(struct engine *engine, struct job *job)
{
    engine->edits.n_editors += !job->edits.is_counted;
    job->edits.is_counted = true;
    hm_status status = choose_targets(engine, job);
    for (struct write *write = job->writes; write < job->writes + job->n_writes; write++)
        if (write->edit.base && status == HM_OK)
            append(engine, job, &write->edit);
    if (status == HM_OK && !job->edits.n_copying)
        status = take_targets(engine, job);
    return status == HM_PENDING || job->edits.n_copying ? STAGE_WAIT : STAGE_NEXT;
}

enum stage stage_replace(struct engine *engine, struct job *job)
{
    hm_status status = job->edits.replaces ? take_targets(engine, job) : HM_OK;
    for (struct write *write = job->writes; write < job->writes + job->n_writes; write++)
        if (write->edit.base && status == HM_OK)
            replace(engine, job, &write->edit);
    return status == HM_PENDING || job->edits.n_copying ? STAGE_WAIT : STAGE_NEXT;
}

void edit_commit(struct engine *engine, struct write *write)
{
    struct row_edit *edit = &write->edit;
    struct content *old = edit->base->content, *new = write->content;
    if (edit->target.part[PART_VALUES])
        content_set_value(&engine->contents, new, &edit->target);
    for (int p = 0; p < N_PARTS && edit->appends && edit->target.part[p]; p++)
        edit->target.part[p]->length = form_part_bytes(&new->value.form, p);
    if (!edit->is_of_own_name)
        return;
    if (!write->terms.persist && old->file && edit->patches) {
        struct patch *patches = patch_retain(old->patches);
        if (patch_push_all(&patches, edit->patches, NULL))
            content_set_file(&engine->contents, new, old->file, patches);
        patch_release(&patches);
    }
    save_note_edit(engine, write->entry, new, edit->patches, edit->is_in_place);
}

void edit_close(struct engine *engine, struct job *job, struct write *write)
{
    struct row_edit *edit = &write->edit;
    for (int p = 0; p < N_PARTS && edit->target.part[p]; p++) {
        edit->target.part[p]->is_being_appended_to &= !edit->appends;
        edit->target.part[p]->is_being_changed &= !edit->is_in_place;
    }
    if (edit->is_of_own_name)
        edit->base->content->is_being_edited = false;
    write->entry->blocks_readers = false;
    for (const struct result *result = edit->first; edit->inputs && result < edit->end; result++)
        edit_input_close(engine, input_of(edit, result));
    free(edit->inputs);
    free(edit->copy);
    value_release(&engine->memory, &edit->target);
    patch_release(&edit->patches);
    engine->edits.n_editors -= job->edits.is_counted;
    job->edits = (struct job_edits){0};
}
