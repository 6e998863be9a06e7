/* The state folder: values as files that never change, and the SQLite catalogue that names some of them. A
 * call that takes the state blocks on the disk. Any thread may make one. */
#ifndef STORE_STATE_H
#define STORE_STATE_H

#include "base/terms.h"
#include "store/patch.h"

struct state;
/* A whole value; or changes to the value of another file, its parent. It stays for as long as the catalogue,
 * a child or the daemon refers to it. Small changes are *pending* at first: they are in memory, and
 * reach the disk when they are committed. */
struct state_file;

struct record {
    char user[MAX_USER_NAME + 1], name[HM_MAX_NAME + 1];
    int64_t version;
    bool share;
    bool is_only_saved;         /* it is not persisted */
    int64_t ttl_ms, expires_ms; /* the latter since 1970; both 0 for never */
};

/* Locks the folder, which exists, and readies its catalogue. Refuses one that another daemon has, or that a
 * later format wrote. A full disk is no reason to refuse. */
hm_status state_open(const char *folder, struct state **out, struct error *err);
/* Accepts NULL. */
void state_close(struct state *state);

/* Gets each name that has not expired. It may retain the file. */
typedef hm_status state_visit_fn(void *context, const struct record *record, struct state_file *file,
                                 struct error *err);
/* Once, before anything is written. It reads only the files' headers. What is corrupt is set aside, logged
 * and counted, and the rest is visited. An error of `visit` ends it, with nothing lost. */
hm_status state_load(struct state *state, state_visit_fn *visit, void *context, int64_t *n_set_aside,
                     struct error *err);

/* ---- Files. A failed write leaves nothing behind. ---- */

/* Of `record` a file keeps the user, the name and the version, for when the catalogue is lost. */
hm_status state_write(struct state *state, const struct record *record, const struct form *form,
                      struct port *source, struct state_file **out, struct error *err);
/* `form` is the value's once the patches are applied. */
hm_status state_write_patches(struct state *state, const struct record *record, const struct form *form,
                              struct state_file *parent, const struct patch *patches, struct state_file **out,
                              struct error *err);
/* HM_FORMAT means corrupt or missing, and then the port may have had junk. Any other failure says nothing
 * against the file. */
hm_status state_read(struct state *state, const struct state_file *file, struct port *sink,
                     struct error *err);

/* These never block. */
const struct form *state_file_form(const struct state_file *file);
/* Whether its chain of changes takes longer to read than a whole value would. */
bool state_file_wants_compaction(const struct state_file *file);
/* These two accept NULL. The second returns whether state_tidy() now has a file to remove. */
struct state_file *state_file_retain(struct state_file *file);
bool state_file_release(struct state_file **file);
/* When its time comes, it is set aside with its parents, and not removed. */
void state_file_condemn(struct state_file *file);

/* Removes the files that nothing refers to any more. Each commit does so too. */
void state_tidy(struct state *state);

/* ---- The catalogue ---- */

struct state_change {
    enum {
        STATE_WRITE,   /* binds the name to `file`, whether or not it is there */
        STATE_UNSHARE, /* these two look only at the user and the name, which need not be there */
        STATE_REMOVE
    } kind;
    struct record record;
    struct state_file *file;
};

/* All of the changes, which name no matrix twice, are on disk if it returns HM_OK. Otherwise, with HM_STORAGE
 * or HM_OUT_OF_MEMORY, none is. `saved_ms` is 0, or the moment that the saved names are now of. */
hm_status state_commit(struct state *state, const struct state_change *changes, int n_changes,
                       int64_t saved_ms, struct error *err);
/* Since 1970; 0 if nothing was ever saved. */
int64_t state_saved_ms(const struct state *state);

/* No version above this was given out under this folder, persisted or not; 0 in a new one. */
int64_t state_version_ceiling(const struct state *state);
hm_status state_raise_version_ceiling(struct state *state, int64_t ceiling, struct error *err);

#endif
