/* The CUDA backend's entry point: one lasting context, its memory pool, and the function table.
 *
 * The parts, each using only those before it: check.c, gpu.c, compile/, library/, steps/, run/, and this
 * file. */
#include "backend/cuda/compile/kernel_cache.h"
#include "backend/cuda/library/lanes.h"
#include "backend/cuda/run/copier.h"
#include "backend/cuda/run/growable.h"
#include "backend/cuda/run/replay.h"
#include "backend/cuda/run/resident.h"
#include "backend/cuda_module.h"
#include "backend/tile/chain.h"
#include "base/common.h"
#include "kernels/attention/attention.h"
#include "kernels/common/overlap.h"
#include "kernels/common/scatter_rows.h"
#include "kernels/map/map_recipe.h"
#include "kernels/tile/table.h"

#include <stdio.h>
#include <stdlib.h>

#define WHAT "starting CUDA"

enum { POLLS_PER_CLOCK = 16 };

__attribute__((visibility("default"))) backend_open_fn cuda_backend_open;

/* The pool's stream runs nothing else, so the wait is only for the allocation. Then any stream may use the
 * memory. */
static void *allocate(struct backend *backend, int64_t bytes)
{
    struct cuda_backend *cuda = cuda_of(backend);
    void *memory;
    if (cudaMallocFromPoolAsync(&memory, (size_t)bytes, cuda->pool, cuda->pool_stream) == cudaSuccess &&
        cudaStreamSynchronize(cuda->pool_stream) == cudaSuccess)
        return memory;
    cudaGetLastError();
    return NULL;
}

static void release(struct backend *backend, void *memory, int64_t bytes)
{
    (void)bytes;
    cudaFreeAsync(memory, cuda_of(backend)->pool_stream);
}

static void *allocate_mapped(struct backend *backend, int64_t bytes)
{
    (void)backend;
    void *memory;
    return cudaHostAlloc(&memory, (size_t)bytes, cudaHostAllocMapped) == cudaSuccess ? memory : NULL;
}

static void release_mapped(struct backend *backend, void *memory, int64_t bytes)
{
    (void)bytes;
    resident_dismiss(cuda_of(backend)->resident, NULL); /* the driver waits for every kernel to end */
    cudaFreeHost(memory);
}

static void trim(struct backend *backend)
{
    cudaStreamSynchronize(cuda_of(backend)->pool_stream);
    cudaMemPoolTrimTo(cuda_of(backend)->pool, 0);
}

static int instant_room(struct backend *backend, const void *prepared)
{
    return resident_room(cuda_of(backend), prepared);
}

static bool can_explain(struct backend *backend, void *context)
{
    (void)backend;
    const struct prepared *prepared = context;
    return fused_choose(prepared->fused, prepared->plan);
}

static void idle(struct backend *backend, int64_t now_ns, bool stays_awake)
{
    if (stays_awake)
        resident_renew(cuda_of(backend)->resident, now_ns);
    else
        resident_dismiss(cuda_of(backend)->resident, NULL);
}

static void submit_run(struct cuda_backend *cuda, struct task *task)
{
    const struct run *run = &task->run;
    if (run->plan->steps[run->first].kind == STEP_LIBRARY) {
        if (!run->light)
            resident_dismiss(cuda->resident, NULL);
        lanes_submit(cuda->lanes, task, ((struct prepared *)run->prepared)->steps[run->first].state);
        return;
    }
    if (resident_submit(cuda, task))
        return;
    if (run_is_whole(run))
        fused_note_run(fused_of(run), run);
    if (!run->light)
        resident_dismiss(cuda->resident, NULL);
    streams_submit(cuda, task);
}

static void submit(struct backend *backend, struct task *task)
{
    struct cuda_backend *cuda = cuda_of(backend);
    bool is_copy = task->kind == TASK_UPLOAD || task->kind == TASK_DOWNLOAD;
    task->error.status = HM_OK;
    if (cuda->lost.status != HM_OK) {
        task->error = cuda->lost;
        finished_add(cuda, task);
    } else if (task->kind == TASK_RUN) {
        submit_run(cuda, task);
    } else if (task->kind == TASK_COPY || (is_copy && task->transfer.pinned)) {
        streams_submit(cuda, task);
    } else if (task->kind == TASK_PIN && !cuda->gpu.pins_in_place) {
        (void)fail(&task->error, HM_INTERNAL,
                   "the driver cannot pin memory at its own address, as under WSL2");
        finished_add(cuda, task);
    } else {
        if (!is_copy) /* the driver may wait for every kernel to end */
            resident_dismiss(cuda->resident, NULL);
        copier_submit(cuda->copier, task);
    }
}

static struct task *poll_tasks(struct backend *backend)
{
    struct cuda_backend *cuda = cuda_of(backend);
    for (struct mailbox_node *node = copier_collect(cuda->copier); node; node = node->next)
        finished_add(cuda, CONTAINER_OF(node, struct task, mailbox_node));
    for (struct mailbox_node *node = lanes_collect(cuda->lanes); node; node = node->next)
        finished_add(cuda, CONTAINER_OF(node, struct task, mailbox_node));
    if (!cuda->finished.first) {
        int64_t now = ++cuda->polls % POLLS_PER_CLOCK ? 0 : now_ns();
        resident_poll(cuda, now);
        streams_poll(cuda, now);
    }
    return dequeue(&cuda->finished);
}

static void count(struct backend *backend, struct backend_counters *counters)
{
    int64_t backlog = fuser_backlog(cuda_of(backend)->fuser);
    kernel_cache_count(cuda_of(backend)->gpu.kernels, counters);
    counters->kernels_pending += backlog;
}

static void close_backend(struct backend *backend)
{
    struct cuda_backend *cuda = cuda_of(backend);
    copier_close(cuda->copier);
    lanes_close(cuda->lanes);
    cudaDeviceSynchronize();
    fuser_close(cuda->fuser);
    kernel_cache_close(cuda->gpu.kernels);
    free(cuda->replays);
    resident_close(cuda->resident);
    streams_close(cuda);
    if (cuda->pool_stream)
        cudaStreamDestroy(cuda->pool_stream);
    if (cuda->pool)
        cudaMemPoolDestroy(cuda->pool);
    free(cuda);
}

static hm_status open_context(struct cuda_backend *cuda, struct error *err)
{
    struct cudaMemPoolProps pool = {.allocType = cudaMemAllocationTypePinned,
                                    .location = {.type = cudaMemLocationTypeDevice, .id = cuda->gpu.ordinal}};
    uint64_t keep_everything = UINT64_MAX; /* until trim() */
    void *write_value = NULL;
    if (check_cuda(cudaSetDevice(cuda->gpu.ordinal), WHAT, err) ||
        check_cuda(cudaMemPoolCreate(&cuda->pool, &pool), WHAT, err) ||
        check_cuda(cudaMemPoolSetAttribute(cuda->pool, cudaMemPoolAttrReleaseThreshold, &keep_everything),
                   WHAT, err) ||
        check_cuda(cudaStreamCreateWithFlags(&cuda->pool_stream, cudaStreamNonBlocking), WHAT, err) ||
        check_cuda(cudaGetDriverEntryPointByVersion("cuStreamWriteValue32", &write_value, 12000,
                                                    cudaEnableDefault, NULL),
                   WHAT, err))
        return err->status;
    memcpy(&cuda->write_value, &write_value, sizeof write_value);
    return write_value ? HM_OK : fail(err, HM_INTERNAL, WHAT ": the driver lacks cuStreamWriteValue32");
}

/* Not by the GPU's architecture alone: it may be running kernels that were built for an older one. */
static hm_status probe_launches(struct gpu *gpu, struct error *err)
{
    struct cudaFuncAttributes built;
    hm_status status = check_cuda(cudaFuncGetAttributes(&built, interpreter_kernel(false)), WHAT, err);
    if (status == HM_OK && built.ptxVersion >= OVERLAP_ARCHITECTURE)
        gpu->early_blocks = gpu->multiprocessors;
    if (gpu->team_blocks > 1)
        gpu->team_blocks = most_cluster_blocks((int)gpu->tile_bytes);
    return status;
}

/* Below these, launches take more of the time than memory does, and fusing the whole program saves more. */
enum { LEAST_ATTENTION_SCORES = 1 << 22, LEAST_CHAIN_POINTS = 1 << 20 };

static hm_status open_parts(struct cuda_backend *cuda, const struct backend_options *options,
                            struct error *err)
{
    if (!(cuda->replays = replay_cache_new()) || !(cuda->lanes = lanes_open(&cuda->gpu, options)))
        return fail_no_memory(err);
    size_t free_bytes, total_bytes;
    bool has_attention = false;
    if (open_context(cuda, err) || probe_launches(&cuda->gpu, err) || streams_open(cuda, err) ||
        resident_open(&cuda->gpu, options->limits, &cuda->resident, err) ||
        copier_open(options, &cuda->copier, err) ||
        kernel_cache_open(&cuda->gpu, options, &cuda->gpu.kernels, err) || steps_warm(cuda, err) ||
        check_cuda(scatter_rows_load(), WHAT, err) ||
        check_cuda(attention_load(cuda->gpu.shared_bytes_per_block, &has_attention), WHAT, err) ||
        check_cuda(cudaMemGetInfo(&free_bytes, &total_bytes), WHAT, err))
        return err->status;
    if (!(cuda->fuser = fuser_open(&cuda->gpu, options)))
        return fail_no_memory(err);
    growable_open(cuda);
    cuda->backend.least.attention_scores = has_attention ? LEAST_ATTENTION_SCORES : 0;
    cuda->backend.least.chain_points = cuda->gpu.architecture >= CHAIN_ARCHITECTURE ? LEAST_CHAIN_POINTS : 0;
    cuda->backend.default_memory = (int64_t)free_bytes / 10 * 9;
    /* The pool's first use takes milliseconds. */
    void *first = allocate(&cuda->backend, MIB);
    if (first)
        release(&cuda->backend, first, MIB);
    return HM_OK;
}

hm_status cuda_backend_open(const struct backend_options *options, struct backend **out, struct error *err)
{
    /* With the default of 8 hardware queues, streams would share them, and wait for each other. */
    setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
    /* Each stream brings cuBLAS a workspace, so the one that every handle makes for itself can be tiny. */
    setenv("CUBLAS_WORKSPACE_CONFIG", ":16:8", 0);
    struct gpu gpu;
    hm_status status = gpu_find(options->device, &gpu, err);
    if (status != HM_OK)
        return status;

    struct cuda_backend *cuda = calloc(1, sizeof *cuda);
    if (!cuda)
        return fail_no_memory(err);
    cuda->backend = (struct backend){.name = "cuda",
                                     .slowness = gpu.slowness,
                                     .allocate = allocate,
                                     .is_lost = context_is_lost,
                                     .release = release,
                                     .trim = trim,
                                     .allocate_mapped = allocate_mapped,
                                     .release_mapped = release_mapped,
                                     .prepare = steps_prepare,
                                     .forget = steps_forget,
                                     .scratch_bytes = steps_scratch_bytes,
                                     .has_chain = steps_has_chain,
                                     .can_explain = can_explain,
                                     .explain = steps_explain,
                                     .instant_room = instant_room,
                                     .idle = idle,
                                     .submit = submit,
                                     .poll = poll_tasks,
                                     .count = count,
                                     .close = close_backend};
    snprintf(cuda->backend.device, sizeof cuda->backend.device, "%s", gpu.name);
    cuda->gpu = gpu;
    if ((status = open_parts(cuda, options, err)) == HM_OK)
        *out = &cuda->backend;
    else
        close_backend(&cuda->backend);
    return status;
}
