#ifndef SCHED_STAGES_EDIT_H
#define SCHED_STAGES_EDIT_H

#include "sched/engine.h"
#include "sched/stage.h"
#include "sched/write.h"

struct job_edits {
    bool has_any, replaces;
    bool is_counted; /* among the editors */
    int n_waits;     /* for readers to end */
    int64_t wait_ends_ns, next_wait_ns;
    int n_copying;
};

struct edits {
    struct job *waiting; /* for readers to end, or for memory */
    int64_t n_editors;
};

/* Takes a store's results, and gives the form that the name will have. */
hm_status edit_open(struct job *job, struct write *write, const struct result *first,
                    const struct result *end, struct form *form);
stage_fn stage_fetch, stage_edit, stage_replace;
/* On each tick. */
void edits_wake(struct engine *engine);
/* Gives the write's content its values. */
void edit_commit(struct engine *engine, struct write *write);
void edit_close(struct engine *engine, struct job *job, struct write *write);

#endif
