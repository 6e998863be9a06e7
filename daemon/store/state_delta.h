/* A small change to one value, as the bytes that the redo log holds. */
#ifndef STORE_STATE_DELTA_H
#define STORE_STATE_DELTA_H

#include "store/state.h"

/* Each extent follows, with its bytes after it. Nothing is aligned. */
struct delta_head {
    int64_t size; /* of what follows */
    int64_t version, parent_version, expires_ms;
    int64_t rows, nnz; /* of the changed value */
    char user[MAX_USER_NAME + 8], name[HM_MAX_NAME + 1];
};

/* HM_TOO_LARGE if the patches are too many bytes for one. */
hm_status delta_make(const struct record *record, const struct form *form, int64_t parent_version,
                     const struct patch *patches, struct blob **out, struct error *err);
/* False unless the bytes begin with a whole one. */
bool delta_peek(const char *bytes, size_t size, struct delta_head *head);
/* HM_FORMAT if an extent is cut short, or outside `bounds`. */
hm_status delta_replay(const struct blob *delta, const struct form *bounds, struct port *port,
                       struct error *err);

static inline const struct delta_head *head_of(const struct blob *delta)
{
    return (const struct delta_head *)delta->data;
}

#endif
