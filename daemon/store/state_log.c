/* A log is named after the digest of the catalogue that it goes on from, so a checkpoint retires it in the
 * same transaction. If the catalogue must change with no checkpoint, its summary names the log, which then
 * takes no more. A log is filled with zeros beforehand: an append then changes no metadata. */
#include "store/state_private.h"

#include "base/common.h"
#include "base/log.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOG_BYTES MIB
/* A checkpoint syncs a file for each. */
enum { MOST_NAMES = 16 };

/* One commit: this, and then its deltas. */
struct log_record {
    uint64_t checksum; /* of what follows it in the record */
    int64_t size;      /* of the deltas */
};

struct logged {
    struct record record;
    struct state_file *file; /* with a reference */
};

static size_t count_logged(const struct redo_log *log)
{
    return log->logged ? log->logged->size / sizeof(struct logged) : 0;
}

static struct logged *logged_at(const struct redo_log *log, size_t index)
{
    return (struct logged *)log->logged->data + index;
}

static bool has_name(const struct record *record, const char *user, const char *name)
{
    return strcmp(record->name, name) == 0 && strcmp(record->user, user) == 0;
}

static struct logged *find_logged(const struct redo_log *log, const struct record *key)
{
    for (size_t i = 0; i < count_logged(log); i++)
        if (has_name(&logged_at(log, i)->record, key->user, key->name))
            return logged_at(log, i);
    return NULL;
}

bool redo_has(const struct redo_log *log, const struct record *key)
{
    return find_logged(log, key) != NULL;
}

static bool reserve_logged(struct redo_log *log, size_t count)
{
    return (log->logged || (log->logged = blob_new(0))) &&
           blob_reserve(log->logged, count * sizeof(struct logged));
}

/* Room for it has been reserved. */
static void note_logged(struct redo_log *log, const struct record *record, struct state_file *file)
{
    struct logged *logged = find_logged(log, record);
    if (logged) {
        state_file_release(&logged->file); /* which the new one has as its parent */
    } else {
        logged = logged_at(log, count_logged(log));
        log->logged->size += sizeof *logged;
    }
    *logged = (struct logged){*record, state_file_retain(file)};
    file->weight = file->parent->weight + file->delta_weight; /* a checkpoint may have made that lighter */
}

void redo_drop_removed(struct redo_log *log, const struct blob *swaps)
{
    const struct swap *swap = (const struct swap *)swaps->data;
    for (size_t left = swaps->size / sizeof *swap; left--; swap++) {
        struct logged *logged = swap->after.file.text[0] ? NULL : find_logged(log, &swap->before.record);
        if (!logged)
            continue;
        state_file_release(&logged->file);
        log->logged->size -= sizeof *logged;
        *logged = *logged_at(log, count_logged(log));
    }
}

void redo_close(struct redo_log *log)
{
    if (log->is_open)
        close(log->descriptor);
    for (size_t i = 0; i < count_logged(log); i++)
        state_file_release(&logged_at(log, i)->file);
    blob_release(log->logged);
    blob_release(log->found);
    *log = (struct redo_log){.tag = log->tag};
}

static uint64_t checksum_of(const char *record, int64_t size)
{
    return XXH3_64bits(record + sizeof(uint64_t), sizeof(int64_t) + (size_t)size);
}

/* ---- Appending ---- */

/* Whether it only puts one delta on top of the name's file. */
static bool can_be_logged(struct state *state, const struct state_change *change)
{
    const struct record *after = &change->record;
    const struct blob *delta = change->kind == STATE_WRITE ? change->file->delta : NULL;
    if (!delta || change->file->version != after->version || head_of(delta)->expires_ms != after->expires_ms)
        return false;
    const struct logged *logged = find_logged(&state->log, after);
    struct catalogue_entry entry;
    if (!logged && catalogue_find(&state->catalogue, after, &entry, &(struct error){0}) != HM_OK)
        return false;
    const struct record *before = logged ? &logged->record : &entry.record;
    return change->file->parent == (logged ? logged->file : file_find(state, &entry.file)) &&
           before->share == after->share && before->ttl_ms == after->ttl_ms &&
           before->is_only_saved == after->is_only_saved;
}

/* NULL if the log has no room for it. */
static struct blob *make_record(const struct redo_log *log, const struct state_change *changes, int n_changes)
{
    size_t size = sizeof(struct log_record), n_names = count_logged(log);
    for (const struct state_change *change = changes; change < changes + n_changes; change++) {
        size += change->file->delta->size;
        n_names += !redo_has(log, &change->record);
    }
    struct blob *record =
        n_names <= MOST_NAMES && log->end + (int64_t)size <= LOG_BYTES ? blob_new(size) : NULL;
    if (!record)
        return NULL;
    struct log_record *head = (struct log_record *)record->data;
    record->size = sizeof *head;
    for (const struct state_change *change = changes; change < changes + n_changes; change++)
        blob_append(record, change->file->delta->data, change->file->delta->size);
    head->size = (int64_t)(size - sizeof *head);
    head->checksum = checksum_of(record->data, head->size);
    return record;
}

static bool write_at(const struct redo_log *log, const void *bytes, size_t size)
{
    return pwrite(log->descriptor, bytes, size, log->end) == (ssize_t)size && fdatasync(log->descriptor) == 0;
}

static bool begin_log(struct state *state)
{
    struct redo_log *log = &state->log;
    log->tag = (uint64_t)max64((int64_t)log->tag + 1, calendar_us());
    log->name = log_name_of(log->tag, state->catalogue.digest);
    log->descriptor =
        openat(state->folder.values, log->name.text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    log->is_open = log->descriptor >= 0;
    char *zeros = calloc(1, LOG_BYTES);
    bool has_begun =
        log->is_open && zeros && write_at(log, zeros, LOG_BYTES) && fsync(state->folder.values) == 0;
    free(zeros);
    return has_begun;
}

/* A backup that was made with hard links must not change. Asking for its times would make the next write
 * record them anew. */
static bool is_linked_elsewhere(const struct redo_log *log)
{
    struct statx about;
    return statx(log->descriptor, "", AT_EMPTY_PATH, STATX_NLINK, &about) != 0 || about.stx_nlink != 1;
}

static bool takes_more(const struct state *state)
{
    const struct redo_log *log = &state->log;
    /* A release that knows no logs must refuse the folder. */
    return !log->has_failed && !state->catalogue.doubt && !state->catalogue.summary.log &&
           state->catalogue.format == STATE_FORMAT &&
           (!log->name.text[0] || (log->is_open && !is_linked_elsewhere(log)));
}

static bool append_record(struct state *state, const struct blob *record)
{
    struct redo_log *log = &state->log;
    if ((log->has_failed = !log->name.text[0] && !begin_log(state)))
        return false;
    if ((log->has_failed = !write_at(log, record->data, record->size))) {
        write_at(log, &(struct log_record){0}, sizeof(struct log_record)); /* it may yet be refused */
        return false;
    }
    log->end += (int64_t)record->size;
    return true;
}

bool redo_append(struct state *state, const struct state_change *changes, int n_changes)
{
    struct redo_log *log = &state->log;
    for (const struct state_change *change = changes; change < changes + n_changes; change++)
        if (!can_be_logged(state, change))
            return false;
    struct blob *record = n_changes && takes_more(state) ? make_record(log, changes, n_changes) : NULL;
    bool is_logged = record && reserve_logged(log, (size_t)n_changes) && append_record(state, record);
    blob_release(record);
    for (int i = 0; is_logged && i < n_changes; i++)
        note_logged(log, &changes[i].record, changes[i].file);
    return is_logged;
}

/* ---- Checkpoints ---- */

static hm_status catch_up(struct state *state, struct blob *swaps, struct error *err)
{
    const struct redo_log *log = &state->log;
    for (size_t i = 0; i < count_logged(log); i++) {
        const struct logged *logged = logged_at(log, i);
        struct swap swap;
        if (file_settle(logged->file, err) != HM_OK ||
            catalogue_find(&state->catalogue, &logged->record, &swap.before, err) != HM_OK)
            return err->status;
        swap.after = swap.before;
        swap.after.file = logged->file->name;
        swap.after.record.version = logged->record.version;
        swap.after.record.expires_ms = logged->record.expires_ms;
        blob_append(swaps, &swap, sizeof swap);
    }
    if (fsync(state->folder.values) != 0)
        return fail_on_disk(&state->folder, "sync", VALUES_FOLDER, err);
    struct summary summary = state->catalogue.summary;
    summary.log = 0;
    if (catalogue_write(&state->catalogue, swaps, summary, err) != HM_OK)
        return err->status;
    files_swap(state, swaps);
    return HM_OK;
}

hm_status redo_checkpoint(struct state *state, struct error *err)
{
    struct redo_log *log = &state->log;
    if (log->found)
        return fail(err, HM_INTERNAL, "the redo log has not been applied");
    if (count_logged(log) || state->catalogue.summary.log) {
        struct blob *swaps = blob_new(count_logged(log) * sizeof(struct swap));
        hm_status status = swaps ? catch_up(state, swaps, err) : fail_no_memory(err);
        blob_release(swaps);
        if (status != HM_OK)
            return status;
    }
    struct error why;
    if (!log->goes_aside)
        folder_mark_unwanted(&state->folder, &log->name);
    else if (folder_set_value_aside(&state->folder, &log->name, &why) != HM_OK)
        log_line(LOG_LEVEL_WARNING, "%s", why.message);
    redo_close(log);
    return HM_OK;
}

/* ---- Applying ---- */

static hm_status read_log(struct state *state, struct blob *bytes, struct error *err)
{
    const char *name = state->log.name.text;
    int descriptor = openat(state->folder.values, name, O_RDONLY | O_CLOEXEC);
    ssize_t got = descriptor < 0 ? -1 : 1;
    for (bytes->size = 0; got > 0; bytes->size += (size_t)max64(got, 0))
        got = read(descriptor, bytes->data + bytes->size, bytes->capacity - bytes->size);
    hm_status status = got < 0 ? fail_on_disk(&state->folder, "read", name, err) : HM_OK;
    if (descriptor >= 0)
        close(descriptor);
    return status;
}

/* A crash may have cut the last one short. */
static bool is_whole_record(const struct blob *log, size_t at, struct log_record *record)
{
    if (log->size - at < sizeof *record)
        return false;
    memcpy(record, log->data + at, sizeof *record);
    if (record->size <= 0 || (size_t)record->size > log->size - at - sizeof *record)
        return false;
    struct delta_head head;
    const char *next = log->data + at + sizeof *record, *end = next + record->size;
    while (delta_peek(next, (size_t)(end - next), &head))
        next += sizeof head + (size_t)head.size;
    return next == end && record->checksum == checksum_of(log->data + at, record->size);
}

static bool has_record_after(const struct blob *log, size_t at)
{
    while (++at < log->size)
        if (is_whole_record(log, at, &(struct log_record){0}))
            return true;
    return false;
}

static void report_damage(struct state *state)
{
    log_line(LOG_LEVEL_ERROR, "%s/" VALUES_FOLDER "/%s is damaged, so the latest changes of rows are lost",
             state->folder.path, state->log.name.text);
    state->keeps_leftovers = true;
}

/* Leaves only the deltas of its whole records. */
static void unwrap_records(struct state *state, struct blob *log)
{
    struct log_record record;
    size_t at = 0, kept = 0;
    for (; is_whole_record(log, at, &record); at += sizeof record + (size_t)record.size) {
        memmove(log->data + kept, log->data + at + sizeof record, (size_t)record.size);
        kept += (size_t)record.size;
    }
    if (has_record_after(log, at))
        report_damage(state);
    log->size = kept;
}

/* Of those for one catalogue, all but the last were given up with nothing acknowledged in them. */
static void choose_log(struct state *state, const struct file_name *names, size_t count)
{
    const struct catalogue *catalogue = &state->catalogue;
    struct redo_log *log = &state->log;
    uint64_t latest = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t tag, digest;
        log_name_parse(names[i].text, &tag, &digest);
        latest = tag > latest ? tag : latest;
        bool applies = catalogue->summary.log ? tag == (uint64_t)catalogue->summary.log
                                              : !catalogue->exists || digest == catalogue->digest;
        if (applies && tag >= log->tag) {
            log->name = names[i];
            log->tag = tag;
        }
    }
    if (!log->name.text[0])
        log->tag = latest;
    for (size_t i = 0; i < count; i++)
        if (strcmp(names[i].text, log->name.text) != 0)
            folder_mark_unwanted(&state->folder, &names[i]);
}

hm_status redo_find(struct state *state, struct error *err)
{
    struct redo_log *log = &state->log;
    struct blob *names = blob_new(0);
    log->found = blob_new(LOG_BYTES);
    hm_status status =
        names && log->found ? folder_list_logs(&state->folder, names, err) : fail_no_memory(err);
    if (status == HM_OK)
        choose_log(state, (const struct file_name *)names->data, names->size / sizeof(struct file_name));
    blob_release(names);
    if (status == HM_OK && log->name.text[0] && (status = read_log(state, log->found, err)) == HM_OK)
        unwrap_records(state, log->found);
    return status;
}

static hm_status apply_delta(struct redo_log *log, const char *bytes, size_t size, struct record *record,
                             struct state_file **file, struct error *err)
{
    struct blob *delta = blob_new(size);
    struct state_file *child = NULL;
    if (delta)
        blob_append(delta, bytes, size);
    hm_status status =
        delta && reserve_logged(log, 1) ? file_add_pending(*file, delta, &child, err) : fail_no_memory(err);
    if (status == HM_OK) {
        record->version = child->version;
        record->expires_ms = head_of(delta)->expires_ms;
        note_logged(log, record, *file = child);
    }
    state_file_release(&child);
    blob_release(delta);
    return status;
}

/* A delta of another version is for a name that has been deleted since, or for a file that has it already. */
hm_status redo_apply(struct state *state, struct record *record, struct state_file **file, struct error *err)
{
    struct redo_log *log = &state->log;
    struct delta_head head;
    for (size_t at = 0, size; delta_peek(log->found->data + at, log->found->size - at, &head); at += size) {
        size = sizeof head + (size_t)head.size;
        if (head.parent_version != (*file)->version || !has_name(record, head.user, head.name))
            continue;
        hm_status status = apply_delta(log, log->found->data + at, size, record, file, err);
        if (status == HM_FORMAT)
            report_damage(state);
        else if (status != HM_OK)
            return status;
    }
    state->catalogue.summary.ceiling = max64(state->catalogue.summary.ceiling, record->version);
    return HM_OK;
}

void redo_resume(struct state *state)
{
    struct redo_log *log = &state->log;
    blob_release(log->found);
    log->found = NULL;
    log->goes_aside = state->keeps_leftovers && log->name.text[0];
    state->n_set_aside += log->goes_aside;
}
