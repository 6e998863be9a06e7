#ifndef SCHED_STAGES_RECALL_H
#define SCHED_STAGES_RECALL_H

#include "sched/stage.h"

stage_fn stage_recall;

/* For a job that has just found its plan. */
void precedent_note(struct engine *engine, const struct job *job);

#endif
