/* The work of a start: opening the folder, reading the catalogue, and finding the values' files. */
#include "store/state_private.h"

#include "base/common.h"
#include "base/log.h"

#include <stdlib.h>
#include <unistd.h>

/* Fills `entries` from the catalogue, or makes a new catalogue from the values' files. */
static hm_status read_entries(struct state *state, struct error *err)
{
    hm_status status = catalogue_read(&state->folder, &state->catalogue, state->entries, err);
    if (status == HM_FORMAT) /* SQLite passes over a journal that it once fails to find */
        status = catalogue_read(&state->folder, &state->catalogue, state->entries, err);
    if (status == HM_OK && state->entries->size > 0 && state->folder.values < 0)
        return fail(err, HM_STORAGE,
                    "%.200s/" VALUES_FOLDER
                    " is missing: put it back, or make an empty folder of that name to "
                    "give up the stored matrices",
                    state->folder.path);
    bool corrupt = status == HM_FORMAT;
    if (corrupt || status == HM_OK)
        status = redo_find(state, err);
    if (status != HM_OK || state->catalogue.exists)
        return status;
    struct blob *files = blob_new(0);
    status = files ? folder_list(&state->folder, files, err) : fail_no_memory(err);
    if (status == HM_OK && (corrupt || files->size > 0))
        status = state_recover(state, files, err);
    blob_release(files);
    return status;
}

hm_status state_open(const char *folder, struct state **out, struct error *err)
{
    *out = NULL;
    struct state *state = calloc(1, sizeof *state);
    if (!state)
        return fail_no_memory(err);
    pthread_mutex_init(&state->catalogue_lock, NULL);
    pthread_mutex_init(&state->files_lock, NULL);
    hm_status status = folder_lock(folder, &state->folder, err);
    if (status == HM_OK)
        status = (state->entries = blob_new(0)) ? read_entries(state, err) : fail_no_memory(err);
    state->has_catalogue = state->catalogue.exists;
    if (status == HM_OK)
        *out = state;
    else
        state_close(state);
    return status;
}

struct chain_link {
    struct file_name name;
    struct file_header header;
};

/* Lists a file and its parents, back to one that is known. If that fails, the last is at fault. */
static hm_status read_chain(struct state *state, struct file_name name, struct blob *links,
                            struct state_file **known, struct error *err)
{
    enum { LONGEST_CHAIN = 1 << 21 }; /* past which it must be a circle */
    links->size = 0;
    while (name.text[0] && !(*known = file_find(state, &name))) {
        struct chain_link link = {.name = name};
        hm_status status = value_file_read(&state->folder, &name, &link.header, NULL, NULL, err);
        if (status == HM_OK && links->size / sizeof link == LONGEST_CHAIN)
            status = fail(err, HM_FORMAT, "its changes have no beginning");
        blob_append(links, &link, sizeof link);
        if (links->failed || status != HM_OK)
            return links->failed ? fail_no_memory(err) : status;
        name = link.header.parent;
    }
    return HM_OK;
}

/* Gives the catalogue's reference. */
static hm_status open_chain(struct state *state, const struct file_name *name, struct blob *links,
                            struct state_file **out, struct error *err)
{
    *out = NULL;
    if (read_chain(state, *name, links, out, err) != HM_OK)
        return err->status;
    state_file_retain(*out);
    for (size_t i = links->size / sizeof(struct chain_link); i-- > 0;) {
        const struct chain_link *link = (const struct chain_link *)links->data + i;
        struct state_file *parent = *out;
        if (!(*out = file_add(state, &link->name, &link->header, parent)))
            return fail_no_memory(err);
        state_file_release(&parent);
    }
    return HM_OK;
}

struct loading {
    state_visit_fn *visit;
    void *context;
    struct blob *dropped; /* swaps, with room for every entry */
    struct blob *links;
};

static hm_status load_entry(struct state *state, const struct catalogue_entry *entry, struct loading *loading,
                            struct error *err)
{
    struct state_file *file;
    hm_status status = open_chain(state, &entry->file, loading->links, &file, err);
    struct record record = entry->record;
    if (status == HM_OK)
        status = redo_apply(state, &record, &file, err);
    bool has_expired = record.expires_ms && record.expires_ms <= calendar_us() / 1000;
    if (status == HM_OK && !has_expired)
        return loading->visit(loading->context, &record, file, err);
    if (status != HM_OK && status != HM_FORMAT && status != HM_NOT_FOUND)
        return status;
    if (!has_expired) {
        const struct chain_link *last =
            (const struct chain_link *)(loading->links->data + loading->links->size) - 1;
        log_line(LOG_LEVEL_ERROR, "%s/%s is lost with its file, %s/" VALUES_FOLDER "/%s: %s",
                 entry->record.user, entry->record.name, state->folder.path, last->name.text, err->message);
        state->keeps_leftovers = true;
        state->n_set_aside += status == HM_NOT_FOUND;
    }
    blob_append(loading->dropped, &(struct swap){.before = *entry}, sizeof(struct swap));
    return HM_OK;
}

/* Files without an entry are what a crash left. But if a name has been lost, they may be what remains of it;
 * or the catalogue is from another time than the files, and they may be the only copies. */
static hm_status clear_leftovers(struct state *state, bool keep, struct error *err)
{
    static const char *const drafts[] = {DRAFT_FILES, REDO_DRAFT_FILE};
    for (size_t i = 0; i < COUNT_OF(drafts); i++)
        unlinkat(state->folder.root, drafts[i], 0);
    struct blob *files = blob_new(0);
    hm_status status = files ? folder_list(&state->folder, files, err) : fail_no_memory(err);
    for (size_t at = 0; status == HM_OK && at < files->size; at += sizeof(struct file_name)) {
        const struct file_name *name = (const struct file_name *)(files->data + at);
        if (file_find(state, name))
            continue;
        state->n_set_aside += keep;
        if (keep)
            status = folder_set_value_aside(&state->folder, name, err);
        else
            folder_mark_unwanted(&state->folder, name);
    }
    blob_release(files);
    return status;
}

hm_status state_load(struct state *state, state_visit_fn *visit, void *context, int64_t *n_set_aside,
                     struct error *err)
{
    const struct catalogue_entry *entries = (const struct catalogue_entry *)state->entries->data;
    size_t count = state->entries->size / sizeof *entries;
    struct loading loading = {visit, context, blob_new(count * sizeof(struct swap)), .links = blob_new(0)};
    hm_status status = loading.dropped && loading.links ? HM_OK : fail_no_memory(err);
    for (size_t i = 0; i < count && status == HM_OK; i++)
        status = load_entry(state, &entries[i], &loading, err);
    if (status == HM_OK) {
        /* Tidying can wait for the next start. */
        struct error untidy;
        redo_resume(state);
        if (clear_leftovers(state, state->keeps_leftovers, &untidy) != HM_OK ||
            state_swap(state, loading.dropped, 0, &untidy) != HM_OK ||
            redo_checkpoint(state, &untidy) != HM_OK)
            log_line(LOG_LEVEL_WARNING, "%s", untidy.message);
        state_tidy(state);
    }
    *n_set_aside = state->n_set_aside;
    blob_release(loading.dropped);
    blob_release(loading.links);
    blob_release(state->entries);
    state->entries = NULL;
    return status;
}
