#include "store/state_delta.h"

#include "base/common.h"

#include <string.h>

#define MOST_DELTA_BYTES (64 * KIB)

_Static_assert(sizeof(struct delta_head) == 376, "its layout is part of the folder's format");

struct recorder {
    struct port port;
    struct blob *delta;
};

static hm_status record_extent(struct port *port, struct extent extent, void *bytes, struct error *err)
{
    struct blob *delta = CONTAINER_OF(port, struct recorder, port)->delta;
    if ((int64_t)(delta->size - sizeof(struct delta_head)) + extent.size > MOST_DELTA_BYTES)
        return fail(err, HM_TOO_LARGE, "the change is too large for the redo log");
    blob_append(delta, &extent, sizeof extent);
    blob_append(delta, bytes, (size_t)extent.size);
    return delta->failed ? fail_no_memory(err) : HM_OK;
}

hm_status delta_make(const struct record *record, const struct form *form, int64_t parent_version,
                     const struct patch *patches, struct blob **out, struct error *err)
{
    struct delta_head head = {
        0, record->version, parent_version, record->expires_ms, form->shape[0], .nnz = form->nnz};
    memcpy(head.user, record->user, strlen(record->user));
    memcpy(head.name, record->name, strlen(record->name));
    struct recorder recorder = {
        {record_extent}, blob_new(sizeof head + (size_t)min64(patches->total_bytes, MOST_DELTA_BYTES))};
    if (!recorder.delta)
        return fail_no_memory(err);
    recorder.delta->size = sizeof head;
    if (patches_replay(patches, &recorder.port, err) != HM_OK) {
        blob_release(recorder.delta);
        return err->status;
    }
    head.size = (int64_t)(recorder.delta->size - sizeof head);
    memcpy(recorder.delta->data, &head, sizeof head);
    *out = recorder.delta;
    return HM_OK;
}

bool delta_peek(const char *bytes, size_t size, struct delta_head *head)
{
    if (size < sizeof *head)
        return false;
    memcpy(head, bytes, sizeof *head);
    return (size_t)head->size <= size - sizeof *head && !head->user[MAX_USER_NAME] &&
           !head->name[HM_MAX_NAME];
}

hm_status delta_replay(const struct blob *delta, const struct form *bounds, struct port *port,
                       struct error *err)
{
    struct extent extent;
    for (size_t at = sizeof(struct delta_head); at < delta->size; at += (size_t)extent.size) {
        if (delta->size - at < sizeof extent)
            return fail(err, HM_FORMAT, "a change is cut short");
        memcpy(&extent, delta->data + at, sizeof extent);
        at += sizeof extent;
        if (!extent_is_within(extent, bounds) || (size_t)extent.size > delta->size - at)
            return fail(err, HM_FORMAT, "a change has values outside its matrix");
        if (port->move(port, extent, delta->data + at, err) != HM_OK)
            return err->status;
    }
    return HM_OK;
}
