/* Runs MAP and REDUCE steps: with their own kernel once it is loaded, and with the interpreter until then. */
#include "backend/cuda/compile/kernel_cache.h"
#include "backend/cuda/compile/map_layout.h"
#include "backend/cuda/steps/runner.h"
#include "base/common.h"
#include "kernels/common/overlap.h"

#include <stdio.h>
#include <stdlib.h>

enum { MAX_SIGNALLING_BLOCKS = 256, REGISTER_BYTES = MAP_THREADS * sizeof(int64_t) };
/* A kernel takes a third of a second of a core to compile, and saves a small step a microsecond or two. */
enum { FEW_POINTS = 1 << 16, LAUNCHES_BEFORE_COMPILING = 16 };

_Static_assert((DIMENSION_WORDS + MAX_ARRAY_OPERANDS + MAX_REDUCTIONS + 1) * HM_MAX_RANK + MAX_JOB_WORDS +
                       sizeof(struct map_recipe) / sizeof(int64_t) + MAX_INSTRUCTIONS <=
                   INTERPRETER_MANY_WORDS,
               "the interpreter takes the largest step");

_Static_assert(sizeof(struct map_recipe) % sizeof(int64_t) == 0, "a recipe is whole words");

struct map_state {
    struct map_layout layout;
    struct kernel *lone, *batch; /* each NULL until it is wanted */
    int launches;
};

/* A kernel is passed as much of the start of this as it declares. */
struct arguments {
    struct map_header header;
    int64_t words[INTERPRETER_MANY_WORDS];
};

/* Neighbouring jobs of a batch that share a launch. */
struct group {
    int first, count;
    struct map_grid grid;
    struct window window;
};

static int64_t job_length(const struct launch *launch, int job)
{
    const struct step *step = launch->step;
    return step->length == NO_SLOT ? step->map.shape[0] : step_length(step, launch_slots(launch, job));
}

/* As many jobs from `first` on as have one length, and fit into the arguments and the counters. */
static struct group group_from(const struct launch *launch, int first, int most)
{
    const struct map_state *state = launch->state;
    struct group group = {.first = first, .count = 1};
    int64_t length = job_length(launch, first);
    map_grid_choose(&launch->step->map, &state->layout, length, launch->section.count,
                    launch->gpu->multiprocessors, STREAM_COUNTERS, &group.grid);
    group.window = map_grid_window(&group.grid, launch->section);
    if (state->layout.recipe->n_reductions && group.grid.splits > 1)
        most = (int)min64(most, STREAM_COUNTERS / group.grid.kept_blocks);
    most = (int)min64(most, launch->n_jobs - first);
    while (group.count < most && job_length(launch, first + group.count) == length)
        group.count++;
    return group;
}

/* For one copy of each kept item's totals. */
static int64_t totals_bytes(const struct map_recipe *recipe, const struct map_grid *grid)
{
    int64_t totals = recipe->n_reductions * (recipe->columns ? recipe->width : 1);
    return totals * grid->kept_blocks * (MAP_THREADS >> grid->lane_bits) * PARTIAL_BYTES;
}

/* The scratch holds these, and then the splits' partial totals. */
static int64_t carried_bytes(const struct map_recipe *recipe, const struct map_grid *grid)
{
    return grid->swept < grid->all_swept ? totals_bytes(recipe, grid) : 0;
}

static int64_t partial_bytes(const struct map_recipe *recipe, const struct map_grid *grid)
{
    return grid->splits > 1 ? totals_bytes(recipe, grid) * grid->splits : 0;
}

/* Launches follow one another, so they share the scratch. None has more jobs than a run of equal lengths. */
static int64_t map_scratch_bytes(const struct launch *launch)
{
    const struct map_recipe *recipe = ((const struct map_state *)launch->state)->layout.recipe;
    int64_t bytes = 0;
    for (int first = 0; recipe->n_reductions && first < launch->n_jobs;) {
        struct group group = group_from(launch, first, recipe_batch_jobs(recipe));
        bytes = max64(bytes,
                      carried_bytes(recipe, &group.grid) + group.count * partial_bytes(recipe, &group.grid));
        first += group.count;
    }
    return bytes;
}

/* Granlund and Montgomery's multiplier, which is exact for every item below half of 2^bits. */
static void write_dimension(int64_t extent, int bits, int64_t *words)
{
    uint64_t divisor = extent > 1 ? (uint64_t)extent : 1;
    int shift = divisor > 1 ? 64 - __builtin_clzll(divisor - 1) : 0;
    words[DIMENSION_EXTENT] = extent;
    words[DIMENSION_MAGIC] =
        (int64_t)(((unsigned __int128)(((uint64_t)1 << shift) - divisor) << bits) / divisor + 1);
    words[DIMENSION_SHIFT] = shift;
}

static int64_t *write_geometry(const struct map_layout *layout, const struct map_grid *grid, int bits,
                               int64_t *words)
{
    const struct map_recipe *recipe = layout->recipe;
    for (int d = 0; d < recipe->rank; d++, words += DIMENSION_WORDS)
        write_dimension(grid->extent[d], bits, words);
    for (int row = 0; row < recipe->n_views + recipe->n_reductions; row++)
        for (int d = 0; d < recipe->rank; d++)
            *words++ = row < recipe->n_views || d < recipe->kept_rank
                           ? layout->operands[row]->stride[layout->dimension[d]]
                           : 0;
    if (!recipe->n_reductions)
        return words;

    int64_t position_stride[HM_MAX_RANK] = {0}, inner = 1;
    for (int d = recipe->rank - 1; d >= recipe->kept_rank; inner *= grid->shape[d--])
        position_stride[d] = inner;
    for (int d = 0; d < recipe->rank; d++)
        *words++ = position_stride[layout->dimension[d]];
    return words;
}

static int64_t *write_job(const struct launch *launch, const struct map_layout *layout, int job,
                          int64_t *words)
{
    const union slot *slots = launch_slots(launch, job);
    for (int i = 0; i < recipe_job_words(layout->recipe) - 1; i++) {
        const struct operand *operand = layout->operands[i];
        *words++ = operand->kind == OPERAND_ARRAY    ? (intptr_t)operand_address(operand, slots)
                   : operand->kind == OPERAND_SCALAR ? slots[operand->slot].i64
                                                     : operand->offset;
    }
    *words++ = layout->reports
                   ? (intptr_t)slots[launch->plan->report].address + (intptr_t)offsetof(struct report, fault)
                   : 0;
    return words;
}

/* Whether each pack of the contiguous ones among `views` starts at a multiple of its size, in all the jobs.
 */
static bool are_aligned(const struct map_layout *layout, unsigned views, const int64_t *jobs, int n_jobs)
{
    const struct map_recipe *recipe = layout->recipe;
    int64_t misfit = 0;
    for (int view = 0; view < recipe->n_views; view++) {
        if (!((views & recipe->contiguous) >> view & 1))
            continue;
        for (int d = 0; d < recipe->rank; d++)
            if (d != recipe_packed_dimension(recipe))
                misfit |= layout->operands[view]->stride[layout->dimension[d]] & (recipe->width - 1);
        int64_t pack_bytes = recipe->width * (int64_t)dtype_size(recipe->dtype[view]);
        for (int job = 0; job < n_jobs; job++)
            misfit |= jobs[job * recipe_job_words(recipe) + view] & (pack_bytes - 1);
    }
    return !misfit;
}

/* Gives the number of words written. */
static int write_arguments(const struct launch *launch, const struct group *group, bool interpreted,
                           struct arguments *arguments)
{
    const struct map_layout *layout = &((const struct map_state *)launch->state)->layout;
    const struct map_recipe *recipe = layout->recipe;
    int bits = recipe->is_narrow && !interpreted ? 32 : 64;
    bool is_packed = !group->grid.spacing_bits;
    int64_t *jobs = write_geometry(layout, &group->grid, bits, arguments->words), *end = jobs;
    for (int job = 0; job < group->count; job++)
        end = write_job(launch, layout, group->first + job, end);
    int64_t carried = carried_bytes(recipe, &group->grid);
    arguments->header = (struct map_header){
        .counters = launch->stream->counters,
        .partials = (char *)launch->scratch + carried,
        .carried = carried ? launch->scratch : NULL,
        .first_kept = group->window.kept.first,
        .first_swept = group->window.swept.first,
        .kept = group->window.kept.end,
        .swept = group->window.swept.end,
        .unfinished = group->window.swept.end < group->grid.all_swept,
        .length = group->grid.shape[layout->dimension[recipe_packed_dimension(recipe)]],
        .lane_bits = group->grid.lane_bits,
        .spacing = 1u << group->grid.spacing_bits,
        .spacing_bits = group->grid.spacing_bits,
        .loads_aligned = is_packed && are_aligned(layout, recipe->loaded, jobs, group->count),
        .stores_aligned = is_packed && are_aligned(layout, recipe->stored, jobs, group->count),
    };
    return (int)(end - arguments->words);
}

/* Most steps never meet a batch, so its kernel is compiled apart. If memory is short, the next call tries
 * again. */
static void want_kernels(const struct launch *launch)
{
    struct map_state *state = launch->state;
    struct map_recipe *recipe = state->layout.recipe;
    if (!state->lone)
        state->lone = kernel_acquire(launch->gpu->kernels, recipe);
    if (!state->batch && launch->n_jobs > 1) {
        recipe->is_batch = true;
        state->batch = kernel_acquire(launch->gpu->kernels, recipe);
        recipe->is_batch = false;
    }
}

static const void *function_of(const struct gpu *gpu, struct kernel *kernel)
{
    return kernel ? kernel_function(gpu->kernels, kernel) : NULL;
}

static bool has_failed(const struct kernel *kernel)
{
    return kernel && kernel_failed(kernel);
}

static int64_t job_points(const struct launch *launch)
{
    int64_t points = job_length(launch, 0);
    for (int d = 1; d < launch->step->map.rank; d++)
        points *= launch->step->map.shape[d];
    return points;
}

static int recipe_words(const struct map_recipe *recipe)
{
    return (int)(recipe_bytes(recipe) / sizeof(int64_t));
}

static hm_status launch_group(struct launch *launch, const struct group *group, bool interpreted,
                              struct error *err)
{
    const struct map_state *state = launch->state;
    const struct map_recipe *recipe = state->layout.recipe;
    const struct map_grid *grid = &group->grid;
    struct arguments arguments;
    int words = write_arguments(launch, group, interpreted, &arguments);
    bool signals = launch->signal && group->first + group->count == launch->n_jobs &&
                   grid->kept_blocks * grid->splits * group->count <= MAX_SIGNALLING_BLOCKS;
    if (signals)
        arguments.header.signal = *launch->signal;

    const void *function;
    size_t shared_bytes = 0;
    if (interpreted) {
        arguments.header.recipe = (short)words;
        memcpy(arguments.words + words, recipe, recipe_bytes(recipe));
        function = interpreter_kernel(words + recipe_words(recipe) > INTERPRETER_FEW_WORDS);
        shared_bytes = (size_t)state->layout.n_registers * REGISTER_BYTES;
    } else {
        function = function_of(launch->gpu, group->count > 1 ? state->batch : state->lone);
    }
    dim3 blocks = {(unsigned)grid->kept_blocks, (unsigned)grid->splits, (unsigned)group->count};
    cudaError_t code = launch_overlapping(function, blocks, MAP_THREADS, &arguments, shared_bytes,
                                          launch->stream->handle, launch->early_blocks);
    launch->signalled = signals && code == cudaSuccess;
    return check_cuda(code, "launching an elementwise kernel", err);
}

static hm_status map_launch(struct launch *launch, struct error *err)
{
    struct map_state *state = launch->state;
    const struct map_recipe *recipe = state->layout.recipe;
    bool is_small = job_points(launch) < FEW_POINTS;
    if (state->lone || !is_small || ++state->launches >= LAUNCHES_BEFORE_COMPILING)
        want_kernels(launch);
    bool lacks_lone = !function_of(launch->gpu, state->lone);
    bool lacks_batch = launch->n_jobs > 1 && !function_of(launch->gpu, state->batch);
    launch->provisional |=
        (lacks_lone && !has_failed(state->lone)) || (lacks_batch && !has_failed(state->batch));
    bool interpreted = lacks_lone || (lacks_batch && is_small);
    /* A late size may exceed the one that the kernel was made for. */
    for (int job = 0; recipe->is_narrow && launch->step->length != NO_SLOT && job < launch->n_jobs; job++)
        interpreted |= !map_is_narrow(&launch->step->map, job_length(launch, job));
    int most = lacks_batch && !interpreted ? 1 : recipe_batch_jobs(recipe);
    if (interpreted) {
        int room = INTERPRETER_MANY_WORDS - recipe_geometry_words(recipe) - recipe_words(recipe);
        most = (int)min64(most, room / recipe_job_words(recipe));
    }
    hm_status status = HM_OK;
    for (int first = 0; first < launch->n_jobs && status == HM_OK;) {
        struct group group = group_from(launch, first, most);
        if (group.grid.kept_blocks && !window_is_empty(group.window, group.grid.all_swept))
            status = launch_group(launch, &group, interpreted, err);
        first += group.count;
    }
    return status;
}

static hm_status map_prepare(const struct gpu *gpu, const struct plan *plan, const struct step *step,
                             void **out, struct error *err)
{
    (void)gpu;
    struct map_state *state = calloc(1, sizeof *state);
    if (!state || map_layout_build(&step->map, plan->deterministic, &state->layout, err) != HM_OK) {
        free(state);
        return fail_no_memory(err);
    }
    *out = state;
    return HM_OK;
}

static void map_forget(const struct gpu *gpu, void *prepared)
{
    struct map_state *state = prepared;
    if (state->lone)
        kernel_release(gpu->kernels, state->lone);
    if (state->batch)
        kernel_release(gpu->kernels, state->batch);
    free(state->layout.recipe);
    free(state);
}

/* A launch of each interpreter kernel, over no points, loads it. */
static hm_status map_warm(const struct gpu *gpu, const struct stream *stream, void *memory, struct error *err)
{
    (void)gpu;
    (void)memory;
    struct arguments nothing = {0};
    cudaError_t code = cudaSuccess;
    for (int many_words = 0; many_words < 2 && code == cudaSuccess; many_words++) {
        const void *function = interpreter_kernel(many_words);
        code = cudaFuncSetAttribute(function, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    MAX_REGISTERS * REGISTER_BYTES);
        if (code == cudaSuccess)
            code = cudaLaunchKernel(function, (dim3){1, 1, 1}, (dim3){MAP_THREADS, 1, 1},
                                    (void *[]){&nothing}, 0, stream->handle);
    }
    return check_cuda(code, "loading the interpreter kernels", err);
}

static void map_explain(const struct launch *launch, struct step_choice *choice)
{
    struct map_state *state = launch->state;
    const struct map_recipe *recipe = state->layout.recipe;
    const char *form = !recipe->n_reductions ? (recipe->kept_rank ? "tiled map" : "map")
                       : recipe->columns     ? "column reduction"
                                             : "row reduction";
    bool loaded = function_of(launch->gpu, state->lone);
    want_kernels(launch); /* whoever asks cares about its speed */
    snprintf(choice->kernel, sizeof choice->kernel, "%s %s", loaded ? "generated" : "interpreted", form);
    snprintf(choice->why, sizeof choice->why,
             "%d instructions in one pass, %d points at a time in each thread; %s", recipe->n_instructions,
             recipe->width * recipe->depth,
             loaded                    ? "compiled by NVRTC for these dtypes and strides"
             : has_failed(state->lone) ? "its own kernel could not be built: see the daemon's log"
                                       : "the interpreter serves until NVRTC's kernel is loaded");
}

const struct runner map_runner = {.warm = map_warm,
                                  .prepare = map_prepare,
                                  .forget = map_forget,
                                  .scratch_bytes = map_scratch_bytes,
                                  .launch = map_launch,
                                  .explain = map_explain};
