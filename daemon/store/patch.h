/* A change to some of a value's bytes, in host memory. Patches form lists, the newest first, whose tails may
 * be shared. They never change. Only the engine's thread counts their references. */
#ifndef STORE_PATCH_H
#define STORE_PATCH_H

#include "base/array.h"

struct patch {
    enum part part;
    struct array bytes; /* dense */
    /* They go to `offset`. Or else they are rows, and each goes where this vector of int64 says, unless that
     * is negative. */
    int64_t offset;
    struct array rows;

    struct patch *earlier;
    int64_t total_bytes, total_count; /* of the list */
    int references;
};

/* A stretch of one part. */
struct extent {
    int64_t part, offset, size;
};

static inline bool extent_is_within(struct extent extent, const struct form *form)
{
    return extent.part >= 0 && extent.part < form_parts(form) && extent.offset >= 0 && extent.size >= 0 &&
           extent.offset <= form_part_bytes(form, (enum part)extent.part) - extent.size;
}

/* Where a value's bytes come from, or go. */
struct port {
    hm_status (*move)(struct port *port, struct extent extent, void *bytes, struct error *err);
};

/* Puts a copy of `patch`, which shares its arrays, in front of the list. False if memory is short. */
bool patch_push(struct patch **list, const struct patch *patch);
/* The same for those of `newer` that come before `tail`, which may be NULL, in their order. */
bool patch_push_all(struct patch **list, const struct patch *newer, const struct patch *tail);
/* These accept NULL. */
struct patch *patch_retain(struct patch *list);
void patch_release(struct patch **list);

/* Gives the port each extent that the list changes, oldest first. From any thread. */
hm_status patches_replay(const struct patch *list, struct port *port, struct error *err);

#endif
