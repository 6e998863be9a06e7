#ifndef SCHED_STAGES_PERSIST_H
#define SCHED_STAGES_PERSIST_H

#include "sched/filing.h"

struct persist {
    struct job *waiting;
    struct job *job; /* NULL, or the one that has the catalogue; the rest is of it */
    struct state_change *changes;
    struct disk_write {
        struct write *write;
        struct filing filing;
    } * writes; /* one for each change */
    int n_changes;
    int64_t ended_ns; /* when the last write did */
    bool is_steady;   /* this one came soon after that */
    struct error error;
    struct work work;
    struct engine_call call;
};

stage_fn stage_disk, stage_persist;
resume_fn persist_resume;
/* For the job that has the catalogue, as it ends. */
void persist_leave(struct engine *engine);

#endif
