/* Makes a new catalogue from the values' files, when the old one is corrupt or missing. */
#include "store/state_private.h"

#include "base/common.h"
#include "base/log.h"

#include <stdlib.h>

struct found_file {
    struct catalogue_entry entry; /* a corrupt file's has no name */
    struct file_name parent;
    enum { UNSEEN, WHOLE, BROKEN } chain;
    bool is_sound, is_needed;
    struct found_file *child; /* while a chain is being followed */
};

static int compare_names(const struct record *a, const struct record *b)
{
    int order = strcmp(a->user, b->user);
    return order ? order : strcmp(a->name, b->name);
}

static int by_name_then_newest(const void *left, const void *right)
{
    const struct record *a = &(*(struct found_file *const *)left)->entry.record,
                        *b = &(*(struct found_file *const *)right)->entry.record;
    int order = compare_names(a, b);
    return order ? order : (a->version < b->version) - (a->version > b->version);
}

static int by_file(const void *left, const void *right)
{
    return strcmp(((const struct found_file *)left)->entry.file.text,
                  ((const struct found_file *)right)->entry.file.text);
}

static hm_status identify(const struct state *state, struct found_file *found, struct error *err)
{
    struct file_header header;
    hm_status status = value_file_check(&state->folder, &found->entry.file, &header, err);
    if (status == HM_FORMAT || status == HM_NOT_FOUND) {
        log_line(LOG_LEVEL_ERROR, "the value %s cannot be recovered: %s", found->entry.file.text,
                 err->message);
        return HM_OK;
    }
    found->entry.record = header.record;
    found->parent = header.parent;
    found->is_sound = true;
    return status;
}

struct findings {
    struct found_file *files; /* by their names */
    size_t count;
};

static struct found_file *parent_of(struct findings all, const struct found_file *found)
{
    struct found_file key = {.entry.file = found->parent};
    return bsearch(&key, all.files, all.count, sizeof key, by_file);
}

static bool has_whole_chain(struct findings all, struct found_file *head)
{
    struct found_file *last = NULL, *found = head;
    for (; found && found->chain == UNSEEN; found = found->is_sound ? parent_of(all, found) : NULL) {
        found->chain = BROKEN;
        found->child = last;
        last = found;
    }
    bool is_whole = found ? found->chain == WHOLE : last && last->is_sound && !last->parent.text[0];
    for (; is_whole && last; last = last->child)
        last->chain = WHOLE;
    return is_whole;
}

/* Keeps each name's newest value. The others must be out of the way before there is a catalogue again, or
 * they would be removed as leftovers. */
static hm_status adopt_files(struct state *state, struct findings all, struct found_file **by_name,
                             struct blob *swaps, struct error *err)
{
    struct summary summary = {.log = state->log.name.text[0] ? (int64_t)state->log.tag : 0};
    const struct record *adopted = NULL;
    for (size_t i = 0; i < all.count; i++) {
        const struct catalogue_entry *entry = &by_name[i]->entry;
        if (!entry->record.name[0] || (adopted && compare_names(&entry->record, adopted) == 0) ||
            !has_whole_chain(all, by_name[i]))
            continue;
        adopted = &entry->record;
        blob_append(state->entries, entry, sizeof *entry);
        blob_append(swaps, &(struct swap){.after = *entry}, sizeof(struct swap));
        summary.ceiling = max64(summary.ceiling, adopted->version);
        for (struct found_file *found = by_name[i]; found && !found->is_needed; found = parent_of(all, found))
            found->is_needed = true;
    }
    if (state->entries->failed || swaps->failed)
        return fail_no_memory(err);
    for (const struct found_file *found = all.files; found < all.files + all.count; found++) {
        state->n_set_aside += !found->is_needed;
        if (!found->is_needed && folder_set_value_aside(&state->folder, &found->entry.file, err) != HM_OK)
            return err->status;
    }
    return catalogue_write(&state->catalogue, swaps, summary, err);
}

/* A file's terms may have changed since it was written, so it comes back on those that can neither disclose
 * nor lose it. */
hm_status state_recover(struct state *state, const struct blob *names, struct error *err)
{
    struct findings all = {.count = names->size / sizeof(struct file_name)};
    all.files = calloc(all.count + 1, sizeof *all.files);
    struct found_file **by_name = calloc(all.count + 1, sizeof(struct found_file *));
    struct blob *swaps = blob_new(0);
    hm_status status = all.files && by_name && swaps ? HM_OK : fail_no_memory(err);
    for (size_t i = 0; i < all.count && status == HM_OK; i++) {
        all.files[i].entry.file = ((const struct file_name *)names->data)[i];
        by_name[i] = &all.files[i];
        status = identify(state, &all.files[i], err);
    }
    if (status == HM_OK) {
        qsort(all.files, all.count, sizeof *all.files, by_file);
        qsort(by_name, all.count, sizeof(struct found_file *), by_name_then_newest);
        status = folder_set_catalogue_aside(&state->folder, err);
    }
    if (status == HM_OK)
        status = adopt_files(state, all, by_name, swaps, err);
    if (status == HM_OK)
        log_line(
            LOG_LEVEL_ERROR,
            "the catalogue of %s was corrupt or missing; matrices recovered from their own files, unshared "
            "and with no ttl: %zu",
            state->folder.path, state->entries->size / sizeof(struct catalogue_entry));
    state->n_set_aside++;
    free(all.files);
    free(by_name);
    blob_release(swaps);
    return status;
}
