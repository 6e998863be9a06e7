#include "backend/cuda/compile/fuser.h"

#include "backend/tile/source.h"

#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* Fusing takes about a second of a core, which a program that runs a few times would not repay. */
enum { JOBS_BEFORE_FUSING = 10, THREADS = 4 };

struct fuser {
    struct backend_options options;
    struct kernel_cache *kernels;
    struct tile_gpu gpu;
    struct slowness slowness;
    struct workers *workers;
    atomic_long backlog;
};

struct fuser *fuser_open(const struct gpu *gpu, const struct backend_options *options)
{
    struct fuser *fuser = malloc(sizeof *fuser);
    if (!fuser)
        return NULL;
    *fuser = (struct fuser){.options = *options,
                            .kernels = gpu->kernels,
                            .gpu = {gpu->multiprocessors, gpu->team_blocks, gpu->tile_bytes},
                            .slowness = gpu->slowness,
                            .workers = workers_start(THREADS, "hotmat-fuse")};
    if (fuser->workers)
        return fuser;
    free(fuser);
    return NULL;
}

void fuser_close(struct fuser *fuser)
{
    if (fuser)
        workers_stop(fuser->workers);
    free(fuser);
}

int64_t fuser_backlog(const struct fuser *fuser)
{
    return fuser->backlog;
}

static void fused_free(struct fused *fused)
{
    for (int company = 0; company < N_COMPANIES; company++) {
        for (struct kernel **kernel = fused->kernels[company]; kernel && *kernel; kernel++)
            kernel_release(fused->fuser->kernels, *kernel);
        free(fused->kernels[company]);
        free(fused->functions[company]);
    }
    fusion_free(&fused->fusion);
    tile_program_free(fused->program);
    free(fused);
}

/* If memory is short, the list ends early. */
static void acquire_kernels(struct fused *fused, enum company company)
{
    const struct tiling *tiling = fused->fusion.tilings[company];
    if (!tiling)
        return;
    int count = tiling_kernels(tiling);
    fused->functions[company] = calloc((size_t)count, sizeof(void *));
    if (!fused->functions[company] ||
        !(fused->kernels[company] = calloc((size_t)count + 1, sizeof(struct kernel *))))
        return;
    for (int k = 0; k < count && (!k || fused->kernels[company][k - 1]); k++) {
        struct blob *source = tile_source(fused->program, tiling, k);
        if (source)
            fused->kernels[company][k] = kernel_acquire_tiles(fused->fuser->kernels, blob_text(source));
        blob_release(source);
    }
}

static void work_on(struct work *work)
{
    struct fused *fused = CONTAINER_OF(work, struct fused, work);
    struct fuser *fuser = fused->fuser;
    setpriority(PRIO_PROCESS, (id_t)gettid(), COMPILER_NICENESS);
    if (!fused->is_chosen)
        fused->fusion = fusion_choose(fused->program, &fuser->gpu);
    fused->is_chosen = true;
    if (fused->wants_kernels && !fused->fusion.refusal && !fused->program->abandoned)
        for (int company = 0; company < N_COMPANIES; company++)
            acquire_kernels(fused, company);
    fused->has_kernels = fused->wants_kernels;
    if (atomic_exchange(&fused->state, FUSED_IDLE) == FUSED_DROPPED)
        fused_free(fused);
    fuser->backlog--;
    fuser->options.wake(fuser->options.wake_context);
}

struct fused *fused_new(struct fuser *fuser)
{
    struct fused *fused = malloc(sizeof *fused);
    if (fused)
        *fused = (struct fused){.fuser = fuser, .work.run = work_on};
    return fused;
}

void fused_drop(struct fused *fused)
{
    if (fused->program)
        fused->program->abandoned = true;
    if (atomic_exchange(&fused->state, FUSED_DROPPED) == FUSED_IDLE)
        fused_free(fused);
}

/* While it is idle. */
static void hand_over(struct fused *fused, const struct plan *plan)
{
    if (!fused->is_chosen && !(fused->fusion.refusal = tile_refusal(plan)) &&
        !(fused->program = tile_program_new(plan, fused->fuser->slowness)))
        fused->fusion.refusal = "the daemon was short of memory";
    if (fused->fusion.refusal) {
        fused->is_chosen = fused->has_kernels = true;
        return;
    }
    fused->state = FUSED_BUSY;
    fused->fuser->backlog++;
    workers_add(fused->fuser->workers, &fused->work);
}

bool fused_is_chosen(const struct fused *fused)
{
    return fused->state == FUSED_IDLE && fused->is_chosen;
}

bool fused_choose(struct fused *fused, const struct plan *plan)
{
    if (fused->state == FUSED_IDLE && !fused->is_chosen)
        hand_over(fused, plan);
    return fused_is_chosen(fused);
}

void fused_note_run(struct fused *fused, const struct run *run)
{
    fused->jobs += run->recurs ? JOBS_BEFORE_FUSING : run->n_jobs;
    if (fused->jobs < JOBS_BEFORE_FUSING || fused->state != FUSED_IDLE || fused->has_kernels)
        return;
    fused->wants_kernels = true;
    hand_over(fused, run->plan);
}

bool fused_look_for_kernels(struct fused *fused, enum company company)
{
    if (fused->state != FUSED_IDLE || !fused->kernels[company])
        return false;
    int *n_loaded = &fused->n_loaded[company];
    for (struct kernel *kernel; (kernel = fused->kernels[company][*n_loaded]); ++*n_loaded)
        if (!(fused->functions[company][*n_loaded] = kernel_function(fused->fuser->kernels, kernel)))
            return false;
    return fused->is_loaded[company] = *n_loaded == tiling_kernels(fused->fusion.tilings[company]);
}
