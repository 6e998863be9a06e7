/* The state folder's layout, its lock, and the ways in which a file leaves it. */
#ifndef STORE_STATE_FOLDER_H
#define STORE_STATE_FOLDER_H

#include "base/blob.h"
#include "base/error.h"

#include <errno.h>

#define STATE_FORMAT 2
#define CATALOGUE_FILE "catalogue.db"
#define JOURNAL_SUFFIX "-journal"
#define VALUES_FOLDER "values"
#define ASIDE_FOLDER "aside"
/* A file is written as one of these first, so that the values' folder holds only whole ones. */
#define DRAFT_FILES "draft", "draft-2", "draft-3", "draft-4"
/* The same, for one that gathers pending changes. */
#define REDO_DRAFT_FILE "draft-redo"

/* Of a value's file: a random tag and the checksum of its bytes. Of a log: a rising tag and a catalogue's
 * digest. */
struct file_name {
    char text[sizeof "0123456789abcdef-0123456789abcdef.safetensors"];
};

struct state_folder {
    char *path;
    int root, values;      /* descriptors; the latter is -1 while there is no such folder */
    struct blob *unwanted; /* file names that wait for folder_remove_unwanted() */
};

struct file_name file_name_new(uint64_t checksum);
/* False for a name that file_name_new() cannot have made. */
bool file_name_parse(const char *text, uint64_t *checksum);
struct file_name log_name_of(uint64_t tag, uint64_t digest);
bool log_name_parse(const char *text, uint64_t *tag, uint64_t *digest);

/* Changes nothing on disk. Close the folder whatever the outcome. */
hm_status folder_lock(const char *path, struct state_folder *folder, struct error *err);
void folder_close(struct state_folder *folder);
/* Makes what is missing, and keeps other users out of what is there. */
hm_status folder_furnish(struct state_folder *folder, struct error *err);
/* These append the names of the values' files, or of the logs, and ignore what else is in their folder. */
hm_status folder_list(const struct state_folder *folder, struct blob *names, struct error *err);
hm_status folder_list_logs(const struct state_folder *folder, struct blob *names, struct error *err);

hm_status folder_set_value_aside(const struct state_folder *folder, const struct file_name *name,
                                 struct error *err);
hm_status folder_set_catalogue_aside(const struct state_folder *folder, struct error *err);

/* These cannot fail: what they miss goes at the next start. */
void folder_mark_unwanted(struct state_folder *folder, const struct file_name *name);
/* Leaves them for a later call while a backup has the values' folder locked. */
void folder_remove_unwanted(struct state_folder *folder);

void folder_describe_failure(const struct state_folder *folder, int cause, const char *action,
                             const char *object, struct error *err);
/* For a failed system call: "cannot ACTION OBJECT in the state folder ...". */
#define fail_on_disk(folder, action, object, err)                                                            \
    (folder_describe_failure(folder, errno, action, object, err),                                            \
     (err)->status == HM_OUT_OF_MEMORY ? HM_OUT_OF_MEMORY : HM_STORAGE)
#define fail_later_format(folder, format, err)                                                               \
    fail(err, HM_STORAGE,                                                                                    \
         "the state folder %.200s has format %d, and this release knows only formats up to %d: run the "     \
         "release "                                                                                          \
         "that wrote it, or name another folder with --state-dir",                                           \
         (folder)->path, (int)(format), STATE_FORMAT)

#endif
