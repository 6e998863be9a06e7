/* Some writes are on disk before they are answered: those of persisted names, and those that a crash must not
 * undo, such as deleting a saved name. One job at a time has the disk's thread make them. Its names stay
 * claimed meanwhile, and readers see the old values. */
#include "sched/stages/persist.h"

#include "base/log.h"
#include "sched/engine_state.h"

/* For how long the disk's thread waits awake for the next of a steady writer's jobs. */
#define LINGER_NS 200000

/* False if the catalogue need not change for it. */
static bool kind_of_change(const struct engine *engine, const struct write *write,
                           struct state_change *change)
{
    const struct entry *entry = write->entry;
    if (write->content && write->terms.persist)
        change->kind = STATE_WRITE;
    else if (entry->is_catalogued && (!write->content || !save_keeps(engine, &write->terms)))
        change->kind = STATE_REMOVE;
    else if (entry->is_catalogued_as_shared && !write->terms.share)
        change->kind = STATE_UNSHARE;
    else
        return false;
    return true;
}

static void close_filings(struct engine *engine)
{
    struct persist *persist = &engine->persist;
    while (persist->n_changes)
        filing_close(&persist->writes[--persist->n_changes].filing, engine);
}

static void note_change(struct engine *engine, const struct state_change *change, const struct write *write)
{
    struct entry *entry = write->entry;
    entry->is_catalogued = change->kind != STATE_REMOVE;
    entry->is_catalogued_as_shared = change->kind == STATE_WRITE && change->record.share;
    if (change->kind == STATE_WRITE)
        content_set_file(&engine->contents, write->content, change->file, NULL);
}

static void finish_writing(struct engine_call *call)
{
    struct engine *engine = CONTAINER_OF(call, struct engine, persist.call);
    struct persist *persist = &engine->persist;
    persist->ended_ns = engine->now_ns = now_ns();
    if (persist->error.status != HM_OK)
        job_fail(persist->job, &persist->error);
    for (int i = 0; persist->error.status == HM_OK && i < persist->n_changes; i++)
        note_change(engine, &persist->changes[i], persist->writes[i].write);
    close_filings(engine);
    job_wake(engine, persist->job, STAGE_NEXT);
}

static void write_changes(struct work *work)
{
    struct engine *engine = CONTAINER_OF(work, struct engine, persist.work);
    struct persist *persist = &engine->persist;
    struct state *state = engine->disk.state;
    hm_status status = HM_OK;
    for (int i = 0; i < persist->n_changes && status == HM_OK; i++) {
        if (persist->changes[i].kind == STATE_WRITE)
            status = filing_write(&persist->writes[i].filing, state, &persist->error);
        persist->changes[i].file = persist->writes[i].filing.file;
    }
    if (status == HM_OK)
        status = state_commit(state, persist->changes, persist->n_changes, 0, &persist->error);
    if ((persist->error.status = status) != HM_OK)
        log_line(LOG_LEVEL_WARNING, "a write was not persisted: %s", persist->error.message);
    bool lingers = persist->is_steady;
    engine_post(engine, &persist->call);
    if (lingers)
        workers_linger(engine->disk.thread, LINGER_NS);
}

enum stage stage_persist(struct engine *engine, struct job *job)
{
    if (engine->persist.job != job || !engine->persist.n_changes)
        return STAGE_NEXT;
    engine->persist.is_steady = engine->now_ns - engine->persist.ended_ns < LINGER_NS;
    engine->persist.work.run = write_changes;
    engine->persist.call.run = finish_writing;
    workers_add(engine->disk.thread, &engine->persist.work);
    return STAGE_WAIT;
}

static hm_status open_filing(struct engine *engine, struct filing *filing, const struct record *record,
                             const struct write *write, struct error *err)
{
    const struct row_edit *edit = &write->edit;
    if (!edit->base) {
        filing_open(filing, engine, record, write->content);
        return HM_OK;
    }
    const struct content *base = edit->base->content;
    struct state_file *parent = edit->is_of_own_name ? base->file : NULL;
    struct patch *patches = parent ? patch_retain(base->patches) : NULL;
    bool has_all = patch_push_all(&patches, edit->patches, NULL);
    if (has_all)
        filing_open_edit(filing, engine, record, &write->content->value.form, base, parent, patches);
    patch_release(&patches);
    return has_all ? HM_OK : fail_no_memory(err);
}

static hm_status list_changes(struct engine *engine, struct job *job)
{
    struct persist *persist = &engine->persist;
    persist->changes = calloc((size_t)job->n_writes, sizeof *persist->changes);
    persist->writes = calloc((size_t)job->n_writes, sizeof *persist->writes);
    hm_status status = persist->changes && persist->writes ? HM_OK : fail_no_memory(job_error(job));
    for (struct write *write = job->writes; write < job->writes + job->n_writes && status == HM_OK; write++) {
        struct state_change *change = &persist->changes[persist->n_changes];
        if (!kind_of_change(engine, write, change))
            continue;
        struct disk_write *listed = &persist->writes[persist->n_changes++];
        listed->write = write;
        change->record = disk_record_of(write->entry);
        change->record.version = write->version;
        disk_note_terms(engine, &change->record, &write->terms, write_expiry(write, engine->now_ns));
        if (change->kind == STATE_WRITE)
            status = open_filing(engine, &listed->filing, &change->record, write, job_error(job));
    }
    return status;
}

enum stage stage_disk(struct engine *engine, struct job *job)
{
    struct persist *persist = &engine->persist;
    if (persist->job == job) {
        list_changes(engine, job);
        return STAGE_NEXT;
    }
    for (const struct write *write = job->writes; write < job->writes + job->n_writes; write++) {
        /* An edit commits some ticks later, by when a save may have catalogued the name. */
        bool may_matter =
            job->edits.replaces && (write->entry->save_item || write->entry->prev_unsaved) &&
            (!save_keeps(engine, &write->terms) || write->entry->terms.share > write->terms.share);
        if (may_matter || kind_of_change(engine, write, &(struct state_change){0})) {
            job_wait_in(&persist->waiting, job);
            return STAGE_WAIT;
        }
    }
    return STAGE_NEXT;
}

bool persist_resume(struct engine *engine)
{
    if (engine->persist.job || !engine->persist.waiting || engine->save.state == SAVE_COMMITTING)
        return false;
    engine->persist.job = engine->persist.waiting;
    job_wake(engine, engine->persist.job, STAGE_DISK);
    return true;
}

void persist_leave(struct engine *engine)
{
    struct persist *persist = &engine->persist;
    close_filings(engine);
    free(persist->changes);
    free(persist->writes);
    persist->changes = NULL;
    persist->writes = NULL;
    persist->job = NULL;
}
