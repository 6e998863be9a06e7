/* What a name becomes when its job commits. */
#ifndef SCHED_WRITE_H
#define SCHED_WRITE_H

#include "plan/plan.h"
#include "store/store.h"

/* Where an edit's rows or ids are. */
struct edit_input {
    struct value value; /* borrowed; with no buffer if it lies in host memory */
    struct array host;  /* a private copy, if it was given and one is needed */
    void *address;      /* for the device, if it has no buffer */
    bool is_staged;
    struct buffer *own; /* in place of staging */
};

/* How a store that gives only some rows is carried out. */
struct row_edit {
    const struct binding *base; /* NULL for any other write */
    const struct result *first, *end;
    bool is_of_own_name;
    bool appends, replaces;

    struct edit_input *inputs; /* one for each of those results */
    struct edit_copy *copy;
    struct patch *patches;      /* its rows in host memory, if the disk wants them */
    struct value target;        /* the base's buffers, or copies */
    int n_appended, n_replaced; /* how far each has got */
    bool is_in_place;           /* no other job has the base's buffer, whose rows it replaces */
};

struct write {
    struct entry *entry;
    struct content *content; /* NULL deletes the name */
    int64_t version;
    struct terms terms;
    bool keeps_clock; /* the name's ttl runs on, and does not start again */
    struct row_edit edit;
};

/* When the value would go if the write took effect now; 0 for never. */
static inline int64_t write_expiry(const struct write *write, int64_t now_ns)
{
    if (!write->terms.ttl_ms)
        return 0;
    return write->keeps_clock ? write->entry->expires_ns : now_ns + write->terms.ttl_ms * 1000000;
}

#endif
