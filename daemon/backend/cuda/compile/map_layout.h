/* How a MAP or REDUCE step is laid over the GPU's threads; kernels/map/map_arguments.h has the terms. */
#ifndef BACKEND_CUDA_COMPILE_MAP_LAYOUT_H
#define BACKEND_CUDA_COMPILE_MAP_LAYOUT_H

#include "backend/section.h"
#include "kernels/map/map_recipe.h"

enum { MAX_JOB_WORDS = MAX_ARRAY_OPERANDS + MAX_REDUCTIONS + MAX_SCALAR_OPERANDS + 1 };

/* What holds for every job of a plan. */
struct map_layout {
    struct map_recipe *recipe;
    int dimension[HM_MAX_RANK]; /* which of the step's dimensions each of the kernel's is */
    const struct operand *operands[MAX_JOB_WORDS]; /* behind each of a job's words but the last */
    int n_registers;
    bool reports;
    bool interleaves; /* whole packs would be reached point by point, by threads far apart */
};

/* Depends on the step's sizes and the GPU alone, never on the batch, so that a job's bits don't either. */
struct map_grid {
    int64_t shape[HM_MAX_RANK];  /* of the step, in its own order */
    int64_t extent[HM_MAX_RANK]; /* of the kernel's dimensions, the packed one in packs */
    int64_t all_kept, all_swept; /* items */
    int64_t kept, swept;         /* items in the step's largest window, for which the rest is chosen */
    int lane_bits, spacing_bits;
    int64_t kept_blocks, splits; /* no blocks where there is nothing to do */
};

/* The caller frees layout->recipe. */
hm_status map_layout_build(const struct map_step *map, bool deterministic, struct map_layout *layout,
                           struct error *err);
/* `length` takes the place of the step's first extent. At most `counters` blocks can be split. */
void map_grid_choose(const struct map_step *map, const struct map_layout *layout, int64_t length,
                     int64_t n_sections, int multiprocessors, int counters, struct map_grid *grid);
/* Whether 32 bits hold every count and offset, with `length` as the step's first extent. */
bool map_is_narrow(const struct map_step *map, int64_t length);
struct window map_grid_window(const struct map_grid *grid, struct section section);

static inline size_t recipe_bytes(const struct map_recipe *recipe)
{
    return sizeof *recipe + recipe->n_instructions * sizeof(struct instruction);
}

static inline int recipe_packed_dimension(const struct map_recipe *recipe)
{
    return (recipe->columns ? recipe->kept_rank : recipe->rank) - 1;
}

static inline int recipe_geometry_words(const struct map_recipe *recipe)
{
    return (DIMENSION_WORDS + recipe->n_views + recipe->n_reductions + (recipe->n_reductions > 0)) *
           recipe->rank;
}

static inline int recipe_job_words(const struct map_recipe *recipe)
{
    return recipe->n_views + recipe->n_reductions + recipe->n_scalars + 1;
}

/* How many jobs a batch's generated kernel takes: its arguments stay within 4 KiB. */
static inline int recipe_batch_jobs(const struct map_recipe *recipe)
{
    int words = (int)((4096 - sizeof(struct map_header)) / sizeof(int64_t)) - recipe_geometry_words(recipe);
    int jobs = words / recipe_job_words(recipe);
    return jobs < 128 ? jobs : 128;
}

#endif
