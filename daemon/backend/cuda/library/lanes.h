/* The libraries allocate, wait and load kernels. So LIBRARY steps run in lanes: each is a thread with a
 * stream and handles of its own, all made at its first task. */
#ifndef BACKEND_CUDA_LIBRARY_LANES_H
#define BACKEND_CUDA_LIBRARY_LANES_H

#include "backend/cuda/gpu.h"

struct lanes;

/* NULL if there is no memory. */
struct lanes *lanes_open(const struct gpu *gpu, const struct backend_options *options);
/* Accepts NULL. */
void lanes_close(struct lanes *lanes);
/* If the task's scratch is too small, it comes back undone, and `scratch_wanted` says how much would do. */
void lanes_submit(struct lanes *lanes, struct task *task, atomic_llong *scratch_wanted);
/* The mailbox nodes of the tasks that have ended. */
struct mailbox_node *lanes_collect(struct lanes *lanes);

#endif
