/* What the state's files share. */
#ifndef STORE_STATE_PRIVATE_H
#define STORE_STATE_PRIVATE_H

#include "base/hash.h"
#include "store/state_delta.h"
#include "store/state_log.h"
#include "store/state_value.h"

#include <pthread.h>

struct state_file {
    struct state *state;
    struct form form;
    _Atomic int64_t weight; /* of the changes in its chain, as bytes that would take as long to read */
    int64_t version;
    int64_t delta_weight; /* a pending one's own part of `weight` */

    /* Either lock will do to read these. Only file_settle() changes them, and only for a pending one. */
    struct file_name name; /* empty while it is pending */
    struct state_file *parent;
    struct blob *delta; /* NULL unless it is pending */

    /* Under `files_lock`. */
    int references;
    bool is_condemned;
    struct state_file *next_dead;
    UT_hash_handle hh;
};

struct state {
    struct state_folder folder;
    pthread_mutex_t catalogue_lock; /* also for what leaves the folder */
    struct catalogue catalogue;
    struct redo_log log;
    atomic_bool has_catalogue;

    pthread_mutex_t files_lock; /* never held across a call to the disk */
    struct state_file *files, *dead;
    unsigned drafts_in_use; /* a bit for each */

    struct blob *entries; /* the catalogue's, from state_open() to state_load() */
    int64_t n_set_aside;
    bool keeps_leftovers; /* something is lost, and they may be what remains of it */
};

/* state_files.c */

/* Gives one reference, and retains the parent. NULL if memory is short. */
struct state_file *file_add(struct state *state, const struct file_name *name,
                            const struct file_header *header, struct state_file *parent);
/* The same for a pending one. HM_FORMAT if the delta does not suit the parent. */
hm_status file_add_pending(struct state_file *parent, struct blob *delta, struct state_file **out,
                           struct error *err);
/* Borrowed; NULL if there is none. */
struct state_file *file_find(struct state *state, const struct file_name *name);
bool file_is_pending(const struct state_file *file);
/* With `catalogue_lock`: writes a pending one and its pending parents as one file. Its name is on disk once
 * the values' folder has been synced. */
hm_status file_settle(struct state_file *file, struct error *err);
/* With `catalogue_lock`, once the swaps are written: moves the catalogue's references. */
void files_swap(struct state *state, const struct blob *swaps);
/* With `catalogue_lock`: hands the files that nothing refers to over to the folder. */
void files_bury(struct state *state);
void files_free(struct state *state);

/* state_recovery.c */

/* Fills `entries`, from the files of these names. */
hm_status state_recover(struct state *state, const struct blob *names, struct error *err);

/* state.c */

/* With `catalogue_lock`. Writes the swaps, and lets go of the files that they take out of the catalogue. A
 * log that has had no checkpoint goes on applying. */
hm_status state_swap(struct state *state, struct blob *swaps, int64_t saved_ms, struct error *err);

#endif
