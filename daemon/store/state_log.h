/* A redo log, so that a small change to a persisted matrix waits for one write and one sync. It stays
 * pending, and the catalogue is not written at all, until a checkpoint. All calls need `catalogue_lock`. */
#ifndef STORE_STATE_LOG_H
#define STORE_STATE_LOG_H

#include "store/state_catalogue.h"

struct redo_log {
    struct file_name name; /* empty if there is none */
    uint64_t tag;          /* of that one; or else of the latest */
    bool is_open;          /* for appending, unless the catalogue has changed since */
    int descriptor;
    int64_t end;
    bool has_failed;
    bool goes_aside;
    struct blob *logged; /* what the catalogue lacks, one struct logged for each name; or NULL */
    struct blob *found;  /* its deltas, from redo_find() to redo_resume() */
};

bool redo_has(const struct redo_log *log, const struct record *key);
/* Whether the changes are now on disk. If not, a checkpoint may help; or they must go to the catalogue. */
bool redo_append(struct state *state, const struct state_change *changes, int n_changes);
/* Gives each logged name a file, brings the catalogue up to date, and gives the log up. A failure loses
 * nothing. */
hm_status redo_checkpoint(struct state *state, struct error *err);
/* Forgets the names that the swaps have taken out of the catalogue. */
void redo_drop_removed(struct redo_log *log, const struct blob *swaps);
void redo_close(struct redo_log *log);

/* ---- At a start, in this order ---- */

/* Reads the log that goes on from the catalogue; or the latest, if there is no catalogue. */
hm_status redo_find(struct state *state, struct error *err);
/* For each entry: puts its logged changes on top of `file`, which is borrowed before and after. */
hm_status redo_apply(struct state *state, struct record *record, struct state_file **file, struct error *err);
/* Until this, no checkpoint does anything. */
void redo_resume(struct state *state);

#endif
