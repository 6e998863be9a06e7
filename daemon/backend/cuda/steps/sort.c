/* SORT steps. */
#include "backend/cuda/steps/runner.h"
#include "base/common.h"
#include "kernels/order/order.h"

/* Returns false if there is nothing to do. */
static bool problem_of(const struct launch *launch, int job, struct sort_problem *problem)
{
    const struct sort_step *sort = &launch->step->sort;
    const union slot *slots = launch_slots(launch, job);
    int64_t length = step_length(launch->step, slots);
    int64_t keep = sort->keep < 0 ? length : min64(sort->keep, length),
            size = (int64_t)dtype_size(register_type(sort->dtype));
    struct range rows = share_of(launch->section, sort->rows, 1);
    *problem = (struct sort_problem){
        .dtype = sort->dtype,
        .rows = range_size(rows),
        .length = length,
        .keep = keep,
        .descending = sort->descending,
        .in = address_at(sort->in, slots, rows.first * length * (int64_t)dtype_size(sort->dtype)),
        .values = address_at(sort->values, slots, rows.first * keep * size),
        .positions = address_at(sort->positions, slots, rows.first * keep * (int64_t)sizeof(int64_t)),
        .wants_positions = sort->positions != NO_SLOT,
        .scratch = launch->scratch};
    return problem->rows && problem->keep && (sort->values != NO_SLOT || problem->wants_positions);
}

static int64_t scratch_bytes(const struct launch *launch)
{
    struct sort_problem problem;
    return problem_of(launch, 0, &problem) ? sort_scratch_bytes(&problem, sort_method_for(&problem)) : 0;
}

static hm_status launch_sort(struct launch *launch, struct error *err)
{
    struct sort_problem problem;
    hm_status status = HM_OK;
    for (int job = 0; job < launch->n_jobs && status == HM_OK && problem_of(launch, job, &problem); job++)
        status = check_cuda(sort_launch(&problem, sort_method_for(&problem), launch->stream->handle),
                            "launching a sort", err);
    return status;
}

static void explain(const struct launch *launch, struct step_choice *choice)
{
    static const struct step_choice choices[] = {
        [SORT_BY_SIEVING] = {"sieve", "one pass finds the few groups of neighbours that hold what is kept"},
        [SORT_BY_DRAWING] = {"select_first",
                             "few values are kept, so they are drawn without sorting the rest"},
        [SORT_BY_RADIX_SELECT] = {"radix_select", "most of a row is dropped, so only what is kept is sorted"},
        [SORT_IN_TILES] = {"sort_tiles", "a row fits in shared memory"},
        [SORT_BY_MERGING] = {"merge_runs", "a row's tiles are sorted in shared memory, and then merged"},
        [SORT_BY_RADIX] = {"cub::DeviceRadixSort", "a row is long enough to fill the GPU"}};
    static const struct step_choice unknown = {
        "sort", "the method depends on a length that is known only on the way"};
    struct sort_problem problem;
    *choice = problem_of(launch, 0, &problem) ? choices[sort_method_for(&problem)] : unknown;
}

/* Loading CUB's kernels takes long enough to be felt by every other client. */
static hm_status warm(const struct gpu *gpu, const struct stream *stream, void *memory, struct error *err)
{
    (void)gpu;
    static const hm_dtype dtypes[] = {HM_INT32, HM_INT64, HM_FLOAT32, HM_FLOAT64};
    hm_status status = check_cuda(sort_load(), "loading the sort kernels", err);
    for (size_t variant = 0; variant < 2 * COUNT_OF(dtypes) && status == HM_OK; variant++) {
        char *area = memory;
        struct sort_problem problem = {.dtype = dtypes[variant / 2],
                                       .rows = 1,
                                       .length = 65536,
                                       .keep = 65536,
                                       .in = area,
                                       .values = area + MIB,
                                       .positions = variant % 2 ? (void *)(area + 2 * MIB) : NULL,
                                       .wants_positions = variant % 2,
                                       .scratch = area + 3 * MIB};
        status = check_cuda(sort_launch(&problem, SORT_BY_RADIX, stream->handle), "warming up sorts", err);
    }
    return status;
}

const struct runner sort_runner = {
    .warm = warm, .scratch_bytes = scratch_bytes, .launch = launch_sort, .explain = explain};
