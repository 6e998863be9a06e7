/* A value's file, or a file of changes: safetensors, whose metadata say whose value it is. It never changes.
 */
#ifndef STORE_STATE_VALUE_H
#define STORE_STATE_VALUE_H

#include "store/state.h"
#include "store/state_folder.h"

struct file_header {
    struct record record; /* the user, the name and the version */
    struct form form;
    struct file_name parent;    /* empty for a whole value */
    int64_t n_extents, n_bytes; /* of changes */
};

/* The file's bytes are on disk afterwards, and its name once the values' folder has been synced. A failure
 * leaves nothing behind. `draft` is one of DRAFT_FILES that no other thread is using. */
hm_status value_file_write(const struct state_folder *folder, const char *draft,
                           const struct file_header *header, struct port *source, struct file_name *name,
                           struct error *err);
/* Gives the port each extent that `changes` has, oldest first. */
typedef hm_status replay_fn(const void *changes, struct port *port, struct error *err);
/* The same for a file of changes. It fills in the header's counts. */
hm_status patch_file_write(const struct state_folder *folder, const char *draft, struct file_header *header,
                           replay_fn *replay, const void *changes, struct file_name *name, struct error *err);

/* HM_FORMAT means corrupt, and HM_NOT_FOUND missing. Any other failure says nothing against the file. With no
 * `sink`, it reads the header alone, and so may miss damage. The sink gets nothing outside `bounds`, if there
 * are any. */
hm_status value_file_read(const struct state_folder *folder, const struct file_name *name,
                          struct file_header *header, struct port *sink, const struct form *bounds,
                          struct error *err);
/* Reads all of it, and keeps only the header. */
hm_status value_file_check(const struct state_folder *folder, const struct file_name *name,
                           struct file_header *header, struct error *err);

#endif
