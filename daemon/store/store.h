/* One user's names, and the versions bound to them. For the engine thread only.
 *
 * The files here, each using only those before it: patch; for threads that may wait for the disk,
 * state_folder, state_value, state_catalogue, state_files, state_recovery, state, state_start; then memory,
 * content, store. */
#ifndef STORE_STORE_H
#define STORE_STORE_H

#include "base/hash.h"
#include "base/terms.h"
#include "store/content.h"

struct job;
struct session;

struct entry {
    char name[HM_MAX_NAME + 1];
    struct store *store;
    int64_t version; /* 0 while the name has no value, as before its first write commits */
    struct content *content;
    struct terms terms;
    int64_t noted_by; /* the latest reply to list it as read */

    /* The scheduler's: the one job that may write the name next, and those that wait for it to end. */
    struct job *writer, *waiters;
    bool released;
    bool blocks_readers; /* its writer is changing rows in place, or is about to */
    int64_t favour;      /* the latest of its user's favours whose job needs this name */
    struct entry *next_released;

    /* Also the scheduler's: when the value goes by itself, or 0; and a temporary's session, until it closes.
     */
    int64_t expires_ns;
    struct session *session;
    struct entry *prev_expiring, *next_expiring, *prev_temporary, *next_temporary;

    /* And how it stands with the disk. */
    bool is_catalogued, is_catalogued_as_shared; /* or may be, by a commit that is under way */
    struct save_item *save_item;
    struct entry *prev_unsaved, *next_unsaved;

    UT_hash_handle hh;
};

struct store {
    struct contents *contents;
    struct entry *entries;
    int64_t n_values, max_names;
    int64_t changes; /* goes up whenever an entry comes, goes or has another content */
    int64_t charge;  /* of all its values, each in full, even where they share memory */
    int64_t n_persisted, persisted_bytes;
};

static inline bool entry_is_function(const struct entry *entry)
{
    return entry->version && entry->content->value.form.layout == HM_FUNCTION;
}

struct entry *store_find(const struct store *store, const char *name);
/* Whether it is a member of `family`, whose stem has this length; or else, if `unsettled` counts, whether its
 * writer may make it one. */
bool entry_is_in_family(const struct entry *entry, const char *family, size_t stem, bool unsettled);
/* Finds the entry, or adds one with no value. */
hm_status store_ensure(struct store *store, const char *name, struct entry **out, struct error *err);
/* The content is the entry's own, or no entry's. These two cannot fail. */
void entry_write(struct entry *entry, struct content *content, int64_t version, const struct terms *terms);
void entry_erase(struct entry *entry);
/* Frees the entry if it has no value and the scheduler no use for it. */
void entry_tidy(struct entry *entry);
void store_clear(struct store *store);

#endif
