#ifndef SCHED_STAGES_BIND_H
#define SCHED_STAGES_BIND_H

#include "sched/stage.h"

struct binding;

stage_fn stage_bind, stage_describe;

/* For an argument that comes with the request. */
void bind_host_value(const struct job *job, struct binding *binding);

#endif
