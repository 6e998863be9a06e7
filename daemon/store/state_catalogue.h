/* The SQLite database that says which file holds each name's value, and on what terms. */
#ifndef STORE_STATE_CATALOGUE_H
#define STORE_STATE_CATALOGUE_H

#include "store/state.h"
#include "store/state_folder.h"

struct catalogue_entry {
    struct record record;
    struct file_name file; /* empty where there is no entry */
};

/* What one name's entry was, and becomes. */
struct swap {
    struct catalogue_entry before, after;
};

struct summary {
    int64_t ceiling, saved_ms;
    int64_t log; /* 0, or the tag of a redo log that still applies, whatever its digest */
};

struct catalogue {
    struct state_folder *folder;
    struct sqlite3 *db; /* open for writing, or NULL */
    bool exists;        /* else the first write makes it */
    int64_t format;     /* as the connection found it; the next write brings it up to date */
    struct summary summary;
    uint64_t digest;    /* of all entries */
    struct blob *doubt; /* NULL, or the swaps of a failed write that may have taken effect all the same */
};

/* Appends every entry, having checked the whole. HM_FORMAT means corrupt, and leaves a catalogue that does
 * not exist. Close it whatever the outcome. */
hm_status catalogue_read(struct state_folder *folder, struct catalogue *catalogue, struct blob *entries,
                         struct error *err);
void catalogue_close(struct catalogue *catalogue);

/* Needs a catalogue that exists. */
hm_status catalogue_find(struct catalogue *catalogue, const struct record *key, struct catalogue_entry *out,
                         struct error *err);
/* One transaction. It may keep a reference to `swaps`, which may be NULL for none. */
hm_status catalogue_write(struct catalogue *catalogue, struct blob *swaps, struct summary summary,
                          struct error *err);

#endif
