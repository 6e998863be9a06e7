/* Files are written and synced first, then named in one transaction, and only then do the files that they
 * replace go. A crash at any point leaves, at worst, files without an entry, which the next start removes.
 * Small changes reach the catalogue later, by way of the log. */
#include "store/state.h"

#include "base/common.h"
#include "store/state_private.h"

#include <stdlib.h>
#include <unistd.h>

static const char *const drafts[] = {DRAFT_FILES};

/* While the catalogue is in doubt, either side of the last swaps may be needed. */
static void remove_unwanted(struct state *state)
{
    if (state->catalogue.doubt || !state->folder.unwanted)
        return;
    files_bury(state);
    folder_remove_unwanted(&state->folder);
}

void state_tidy(struct state *state)
{
    pthread_mutex_lock(&state->catalogue_lock);
    remove_unwanted(state);
    pthread_mutex_unlock(&state->catalogue_lock);
}

void state_close(struct state *state)
{
    if (!state)
        return;
    redo_checkpoint(state, &(struct error){0}); /* or the next start applies it */
    redo_close(&state->log);
    remove_unwanted(state);
    files_free(state);
    catalogue_close(&state->catalogue);
    folder_close(&state->folder);
    blob_release(state->entries);
    pthread_mutex_destroy(&state->catalogue_lock);
    pthread_mutex_destroy(&state->files_lock);
    free(state);
}

/* ---- Files ---- */

/* Files beside no catalogue at all would be recovered, so it comes first. */
static hm_status make_catalogue(struct state *state, struct error *err)
{
    return state->has_catalogue ? HM_OK : state_raise_version_ceiling(state, 0, err);
}

static hm_status replay_patches(const void *patches, struct port *port, struct error *err)
{
    return patches_replay(patches, port, err);
}

static hm_status write_file(struct state *state, struct file_header *header, struct port *source,
                            struct state_file *parent, const struct patch *patches, struct state_file **out,
                            struct error *err)
{
    if (make_catalogue(state, err) != HM_OK)
        return err->status;
    if (pthread_mutex_trylock(&state->catalogue_lock) == 0) {
        remove_unwanted(state); /* what a backup held back may be the room that this needs */
        pthread_mutex_unlock(&state->catalogue_lock);
    }
    pthread_mutex_lock(&state->files_lock);
    unsigned draft = (unsigned)__builtin_ctz(~state->drafts_in_use);
    state->drafts_in_use |= 1u << draft;
    pthread_mutex_unlock(&state->files_lock);

    struct file_name name;
    hm_status status = draft >= COUNT_OF(drafts) ? fail(err, HM_INTERNAL, "too many files are being written")
                       : parent ? patch_file_write(&state->folder, drafts[draft], header, replay_patches,
                                                   patches, &name, err)
                                : value_file_write(&state->folder, drafts[draft], header, source, &name, err);
    pthread_mutex_lock(&state->files_lock);
    state->drafts_in_use &= ~(1u << draft);
    pthread_mutex_unlock(&state->files_lock);
    if (status != HM_OK)
        return status;
    if ((*out = file_add(state, &name, header, parent)))
        return HM_OK;
    unlinkat(state->folder.values, name.text, 0);
    return fail_no_memory(err);
}

hm_status state_write(struct state *state, const struct record *record, const struct form *form,
                      struct port *source, struct state_file **out, struct error *err)
{
    return write_file(state, &(struct file_header){*record, .form = *form}, source, NULL, NULL, out, err);
}

static hm_status settle_with_lock(struct state_file *file, struct error *err)
{
    pthread_mutex_lock(&file->state->catalogue_lock);
    hm_status status = file_settle(file, err);
    pthread_mutex_unlock(&file->state->catalogue_lock);
    return status;
}

hm_status state_write_patches(struct state *state, const struct record *record, const struct form *form,
                              struct state_file *parent, const struct patch *patches, struct state_file **out,
                              struct error *err)
{
    struct blob *delta;
    struct error why;
    if (!record->is_only_saved && delta_make(record, form, parent->version, patches, &delta, &why) == HM_OK) {
        hm_status status = file_add_pending(parent, delta, out, err);
        blob_release(delta);
        return status;
    }
    if (file_is_pending(parent) && settle_with_lock(parent, err) != HM_OK)
        return err->status;
    struct file_header header = {*record, *form, .parent = parent->name};
    return write_file(state, &header, NULL, parent, patches, out, err);
}

/* One of a chain, as it was when a read began. */
struct source {
    struct file_name name;
    struct blob *delta;
};

/* The newest first. NULL if memory is short. */
static struct source *list_sources(struct state *state, const struct state_file *file, size_t *count)
{
    pthread_mutex_lock(&state->files_lock);
    *count = 0;
    for (const struct state_file *link = file; link; link = link->parent)
        ++*count;
    struct source *sources = calloc(*count + 1, sizeof *sources), *next = sources;
    for (const struct state_file *link = file; sources && link; link = link->parent)
        *next++ = (struct source){link->name, link->delta ? blob_retain(link->delta) : NULL};
    pthread_mutex_unlock(&state->files_lock);
    return sources;
}

static hm_status read_source(struct state *state, const struct source *source, const struct form *bounds,
                             struct port *sink, struct error *err)
{
    if (source->delta)
        return delta_replay(source->delta, bounds, sink, err);
    struct error why;
    hm_status status =
        value_file_read(&state->folder, &source->name, &(struct file_header){0}, sink, bounds, &why);
    if (status == HM_FORMAT || status == HM_NOT_FOUND)
        return fail(err, HM_FORMAT, "%.200s/" VALUES_FOLDER "/%s: %.150s", state->folder.path,
                    source->name.text, why.message);
    return status == HM_OK ? HM_OK : (*err = why).status;
}

hm_status state_read(struct state *state, const struct state_file *file, struct port *sink, struct error *err)
{
    size_t count;
    struct source *sources = list_sources(state, file, &count);
    if (!sources)
        return fail_no_memory(err);
    hm_status status = HM_OK;
    while (count--) {
        if (status == HM_OK)
            status = read_source(state, &sources[count], &file->form, sink, err);
        blob_release(sources[count].delta);
    }
    free(sources);
    return status;
}

/* ---- The catalogue ---- */

hm_status state_swap(struct state *state, struct blob *swaps, int64_t saved_ms, struct error *err)
{
    struct summary summary = state->catalogue.summary;
    summary.saved_ms = saved_ms ? saved_ms : summary.saved_ms;
    if (swaps->size && state->log.name.text[0])
        summary.log = (int64_t)state->log.tag;
    if ((swaps->size || saved_ms) && catalogue_write(&state->catalogue, swaps, summary, err) != HM_OK)
        return err->status;
    files_swap(state, swaps);
    redo_drop_removed(&state->log, swaps);
    remove_unwanted(state);
    return HM_OK;
}

/* A checkpoint needs room on the disk, which a delete must not. So only a write of a logged name depends on
 * one. */
static hm_status try_checkpoint(struct state *state, const struct state_change *changes, int n_changes,
                                struct error *err)
{
    struct error why;
    if (redo_checkpoint(state, &why) == HM_OK)
        return HM_OK;
    for (const struct state_change *change = changes; change < changes + n_changes; change++)
        if (change->kind == STATE_WRITE && (redo_has(&state->log, &change->record) || state->log.has_failed))
            return (*err = why).status;
    return HM_OK;
}

static hm_status write_to_catalogue(struct state *state, const struct state_change *changes, int n_changes,
                                    int64_t saved_ms, struct blob *swaps, struct error *err)
{
    bool has_new_files = false;
    for (const struct state_change *change = changes; change < changes + n_changes; change++) {
        struct swap swap = {.after.record = change->record};
        if (catalogue_find(&state->catalogue, &change->record, &swap.before, err) != HM_OK)
            return err->status;
        if (change->kind == STATE_WRITE) {
            if (file_settle(change->file, err) != HM_OK)
                return err->status;
            swap.after.file = change->file->name;
            has_new_files |= strcmp(swap.before.file.text, swap.after.file.text) != 0;
        } else if (change->kind == STATE_UNSHARE) {
            swap.after = swap.before;
            swap.after.record.share = false;
        }
        if (swap.before.file.text[0] || swap.after.file.text[0])
            blob_append(swaps, &swap, sizeof swap);
    }
    if (has_new_files && fsync(state->folder.values) != 0)
        return fail_on_disk(&state->folder, "sync", VALUES_FOLDER, err);
    return state_swap(state, swaps, saved_ms, err);
}

static hm_status commit(struct state *state, const struct state_change *changes, int n_changes,
                        int64_t saved_ms, struct error *err)
{
    if (!saved_ms && redo_append(state, changes, n_changes))
        return HM_OK;
    bool may_log = !saved_ms && !state->log.has_failed;
    if (n_changes && try_checkpoint(state, changes, n_changes, err) != HM_OK)
        return err->status;
    if (may_log && redo_append(state, changes, n_changes))
        return HM_OK;
    /* Or a record that failed could outlast the write that takes its place. */
    if (state->log.has_failed && try_checkpoint(state, changes, n_changes, err) != HM_OK)
        return err->status;
    struct blob *swaps = blob_new((size_t)n_changes * sizeof(struct swap));
    hm_status status =
        swaps ? write_to_catalogue(state, changes, n_changes, saved_ms, swaps, err) : fail_no_memory(err);
    blob_release(swaps);
    if (status == HM_OK && state->catalogue.summary.log) /* it may have made room */
        redo_checkpoint(state, &(struct error){0});
    return status;
}

hm_status state_commit(struct state *state, const struct state_change *changes, int n_changes,
                       int64_t saved_ms, struct error *err)
{
    if (make_catalogue(state, err) != HM_OK)
        return err->status;
    pthread_mutex_lock(&state->catalogue_lock);
    hm_status status = commit(state, changes, n_changes, saved_ms, err);
    remove_unwanted(state);
    pthread_mutex_unlock(&state->catalogue_lock);
    return status;
}

int64_t state_saved_ms(const struct state *state)
{
    return state->catalogue.summary.saved_ms;
}

int64_t state_version_ceiling(const struct state *state)
{
    return state->catalogue.summary.ceiling;
}

hm_status state_raise_version_ceiling(struct state *state, int64_t ceiling, struct error *err)
{
    pthread_mutex_lock(&state->catalogue_lock);
    struct summary summary = state->catalogue.summary;
    summary.ceiling = max64(ceiling, summary.ceiling);
    hm_status status = catalogue_write(&state->catalogue, NULL, summary, err);
    state->has_catalogue = state->catalogue.exists;
    pthread_mutex_unlock(&state->catalogue_lock);
    return status;
}
