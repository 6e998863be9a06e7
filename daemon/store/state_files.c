/* The files that are in use, and who refers to each. */
#include "store/state_private.h"

#include "base/common.h"
#include "base/log.h"

#include <stdlib.h>
#include <unistd.h>

/* What reading costs besides the bytes, and how much of that is never worth a compaction. */
#define WEIGHT_OF_FILE (256 * KIB)
#define WEIGHT_OF_EXTENT (16 * KIB)
#define LEAST_WEIGHT_COMPACTED (16 * MIB)

static int64_t weight_of_file(const struct state_file *parent, const struct file_header *header)
{
    return parent ? parent->weight + WEIGHT_OF_FILE + header->n_extents * WEIGHT_OF_EXTENT + header->n_bytes
                  : 0;
}

struct state_file *file_add(struct state *state, const struct file_name *name,
                            const struct file_header *header, struct state_file *parent)
{
    struct state_file *file = malloc(sizeof *file);
    if (!file)
        return NULL;
    *file = (struct state_file){state,
                                header->form,
                                weight_of_file(parent, header),
                                header->record.version,
                                .name = *name,
                                .parent = parent,
                                .references = 1};
    pthread_mutex_lock(&state->files_lock);
    HASH_ADD_STR(state->files, name.text, file);
    bool is_added = file->hh.tbl != NULL;
    if (is_added && parent)
        parent->references++;
    pthread_mutex_unlock(&state->files_lock);
    if (is_added)
        return file;
    free(file);
    return NULL;
}

struct state_file *file_find(struct state *state, const struct file_name *name)
{
    struct state_file *file;
    pthread_mutex_lock(&state->files_lock);
    HASH_FIND_STR(state->files, name->text, file);
    pthread_mutex_unlock(&state->files_lock);
    return file;
}

const struct form *state_file_form(const struct state_file *file)
{
    return &file->form;
}

bool state_file_wants_compaction(const struct state_file *file)
{
    return file->weight > max64(form_bytes(&file->form), LEAST_WEIGHT_COMPACTED);
}

struct state_file *state_file_retain(struct state_file *file)
{
    if (!file)
        return NULL;
    pthread_mutex_lock(&file->state->files_lock);
    file->references++;
    pthread_mutex_unlock(&file->state->files_lock);
    return file;
}

bool state_file_release(struct state_file **pointer)
{
    struct state_file *file = *pointer;
    if (!file)
        return false;
    *pointer = NULL;
    struct state *state = file->state;
    pthread_mutex_lock(&state->files_lock);
    bool has_died = file->references == 1;
    for (; file && --file->references == 0; file = file->parent) {
        if (!file->delta)
            HASH_DEL(state->files,
                     file); /* NOLINT(clang-analyzer-core.NullDereference): it is in the table */
        LL_PREPEND2(state->dead, file, next_dead);
    }
    pthread_mutex_unlock(&state->files_lock);
    return has_died;
}

void state_file_condemn(struct state_file *file)
{
    pthread_mutex_t *lock = &file->state->files_lock;
    pthread_mutex_lock(lock);
    for (; file; file = file->parent)
        file->is_condemned = true;
    pthread_mutex_unlock(lock);
}

void files_swap(struct state *state, const struct blob *swaps)
{
    const struct swap *first = (const struct swap *)swaps->data, *end = first + swaps->size / sizeof *first;
    for (const struct swap *swap = first; swap < end; swap++)
        state_file_retain(file_find(state, &swap->after.file));
    for (const struct swap *swap = first; swap < end; swap++)
        state_file_release(&(struct state_file *){file_find(state, &swap->before.file)});
}

/* ---- Pending changes ---- */

struct scales {
    struct port port;
    int64_t weight;
};

static hm_status weigh_extent(struct port *port, struct extent extent, void *bytes, struct error *err)
{
    (void)bytes, (void)err;
    CONTAINER_OF(port, struct scales, port)->weight += WEIGHT_OF_EXTENT + extent.size;
    return HM_OK;
}

hm_status file_add_pending(struct state_file *parent, struct blob *delta, struct state_file **out,
                           struct error *err)
{
    const struct delta_head *head = head_of(delta);
    struct form form = parent->form;
    form.shape[0] = form.rank ? head->rows : 0;
    form.nnz = form.layout == HM_CSR ? head->nnz : 0;
    if (form_check(&form, err) != HM_OK)
        return fail(err, HM_FORMAT, "a change gives its matrix a form that none may have");
    struct scales scales = {{weigh_extent}, 0};
    if (delta_replay(delta, &form, &scales.port, err) != HM_OK)
        return err->status;
    if (!(*out = malloc(sizeof **out)))
        return fail_no_memory(err);
    **out = (struct state_file){parent->state,
                                form,
                                parent->weight + scales.weight,
                                head->version,
                                scales.weight,
                                .parent = state_file_retain(parent),
                                .delta = blob_retain(delta),
                                .references = 1};
    return HM_OK;
}

bool file_is_pending(const struct state_file *file)
{
    pthread_mutex_lock(&file->state->files_lock);
    bool is_pending = file->delta != NULL;
    pthread_mutex_unlock(&file->state->files_lock);
    return is_pending;
}

/* `changes` are files, oldest first, up to a NULL. */
static hm_status replay_deltas(const void *changes, struct port *port, struct error *err)
{
    for (const struct state_file *const *file = changes; *file; file++)
        if (delta_replay((*file)->delta, &(*file)->form, port, err) != HM_OK)
            return err->status;
    return HM_OK;
}

/* Gives it the written file in place of its delta. False if memory is short. */
static bool become_file(struct state_file *file, const struct file_name *name, struct state_file *parent)
{
    struct state *state = file->state;
    struct state_file *old_parent = file->parent;
    struct blob *delta = file->delta;
    pthread_mutex_lock(&state->files_lock);
    file->name = *name;
    HASH_ADD_STR(state->files, name.text, file);
    bool is_added = file->hh.tbl != NULL;
    if (is_added) {
        (file->parent = parent)->references++;
        file->delta = NULL;
    } else {
        file->name = (struct file_name){0};
    }
    pthread_mutex_unlock(&state->files_lock);
    if (is_added) {
        blob_release(delta);
        state_file_release(&old_parent);
    }
    return is_added;
}

hm_status file_settle(struct state_file *file, struct error *err)
{
    size_t count = 0;
    struct state_file *base = file;
    for (; base->delta; base = base->parent)
        count++;
    if (!count)
        return HM_OK;
    const struct state_file **chain = calloc(count + 1, sizeof(const struct state_file *));
    if (!chain)
        return fail_no_memory(err);
    for (const struct state_file *link = file; link != base; link = link->parent)
        chain[--count] = link;
    struct file_header header = {.record.version = file->version, .form = file->form, .parent = base->name};
    memcpy(header.record.user, head_of(file->delta)->user, sizeof header.record.user);
    memcpy(header.record.name, head_of(file->delta)->name, sizeof header.record.name);
    struct file_name name;
    const struct state_folder *folder = &file->state->folder;
    hm_status status = patch_file_write(folder, REDO_DRAFT_FILE, &header, replay_deltas, chain, &name, err);
    free(chain);
    if (status != HM_OK)
        return status;
    if (!become_file(file, &name, base)) {
        unlinkat(folder->values, name.text, 0);
        return fail_no_memory(err);
    }
    file->weight = weight_of_file(base, &header);
    return HM_OK;
}

/* ---- The end of a file ---- */

static void file_free(struct state_file *file)
{
    blob_release(file->delta);
    free(file);
}

void files_bury(struct state *state)
{
    pthread_mutex_lock(&state->files_lock);
    struct state_file *dead = state->dead, *file, *next;
    state->dead = NULL;
    pthread_mutex_unlock(&state->files_lock);
    LL_FOREACH_SAFE2(dead, file, next, next_dead)
    {
        struct error error;
        if (!file->is_condemned || file->delta)
            folder_mark_unwanted(&state->folder, &file->name);
        else if (folder_set_value_aside(&state->folder, &file->name, &error) != HM_OK)
            log_line(LOG_LEVEL_WARNING, "%s", error.message);
        file_free(file);
    }
}

void files_free(struct state *state)
{
    struct state_file *file, *next;
    HASH_ITER(hh, state->files, file, next) {
        HASH_DEL(state->files, file); /* NOLINT(clang-analyzer-unix.Malloc): uthash */
        file_free(file);
    }
    LL_FOREACH_SAFE2(state->dead, file, next, next_dead)
    file_free(file);
}
