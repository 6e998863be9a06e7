/* SCAN steps. */
#include "backend/cuda/steps/runner.h"
#include "kernels/order/order.h"

/* Returns false if there is nothing to do. */
static bool problem_of(const struct launch *launch, int job, struct scan_problem *problem)
{
    const struct scan_step *scan = &launch->step->scan;
    const union slot *slots = launch_slots(launch, job);
    struct range outer = share_of(launch->section, scan->outer, 1);
    int64_t skipped =
        outer.first * step_length(launch->step, slots) * scan->inner * (int64_t)dtype_size(scan->dtype);
    *problem = (struct scan_problem){.dtype = scan->dtype,
                                     .kind = scan->kind,
                                     .outer = range_size(outer),
                                     .length = step_length(launch->step, slots),
                                     .inner = scan->inner,
                                     .in = address_at(scan->in, slots, skipped),
                                     .out = address_at(scan->out, slots, skipped),
                                     .scratch = launch->scratch};
    return problem->outer && problem->length && problem->inner;
}

static int64_t scratch_bytes(const struct launch *launch)
{
    struct scan_problem problem;
    return problem_of(launch, 0, &problem) ? scan_scratch_bytes(&problem) : 0;
}

static hm_status launch_scan(struct launch *launch, struct error *err)
{
    struct scan_problem problem;
    hm_status status = HM_OK;
    for (int job = 0; job < launch->n_jobs && status == HM_OK && problem_of(launch, job, &problem); job++)
        status = check_cuda(scan_launch(&problem, launch->stream->handle), "launching a running sum", err);
    return status;
}

static void explain(const struct launch *launch, struct step_choice *choice)
{
    (void)launch;
    *choice = (struct step_choice){"scan", "it adds in an order that the sizes alone fix"};
}

static hm_status warm(const struct gpu *gpu, const struct stream *stream, void *memory, struct error *err)
{
    (void)gpu, (void)stream, (void)memory;
    return check_cuda(scan_load(), "loading the kernels of running totals", err);
}

const struct runner scan_runner = {
    .warm = warm, .scratch_bytes = scratch_bytes, .launch = launch_scan, .explain = explain};
