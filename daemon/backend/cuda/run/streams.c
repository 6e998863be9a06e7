/* Streams: their making, which task gets which, and learning that a task has ended. */
#include "backend/cuda/run/core.h"
#include "base/common.h"
#include "kernels/common/scatter_rows.h"

#define WHAT "making a stream"
#define MOST_SIGNALLED_BYTES (256 * KIB)

static const struct {
    int count;
    int64_t workspace; /* cuBLAS's fastest kernels for large products want 32 MiB */
} kinds[N_STREAM_KINDS] = {[STREAM_LIGHT] = {6, LEAST_WORKSPACE},
                           [STREAM_HEAVY] = {3, 32 * MIB},
                           [STREAM_UPLOAD] = {2, 0},
                           [STREAM_DOWNLOAD] = {2, 0}};

struct stream_device_memory {
    unsigned counters[STREAM_COUNTERS];
    _Alignas(256) unsigned arrivals;
    struct loop_state loop;
    _Alignas(256) unsigned long long table[TABLE_WORDS];
    _Alignas(256) char workspace[];
};

static hm_status open_libraries(struct task_stream *stream, struct error *err)
{
    size_t workspace = (size_t)kinds[stream->kind].workspace;
    struct stream_device_memory *memory;
    hm_status status = check_cuda(cudaMalloc(&stream->device_memory, sizeof *memory + workspace), WHAT, err);
    if (status != HM_OK)
        return status;
    memory = stream->device_memory;
    stream->base.counters = memory->counters;
    stream->base.workspace = memory->workspace;
    stream->base.workspace_bytes = workspace;
    stream->loop_state = &memory->loop;
    stream->table = memory->table;
    stream->signal =
        (struct done_signal){.flag = &stream->host_state->done, .arrivals = &memory->arrivals, .value = 1};

    struct stream *shared = &stream->base;
    (void)(check_cuda(cudaMemsetAsync(memory, 0, sizeof *memory, shared->handle), WHAT, err) ||
           check_cublas(cublasCreate(&shared->cublas), WHAT, err) ||
           check_cublas(cublasSetStream(shared->cublas, shared->handle), WHAT, err) ||
           check_cublas(cublasSetWorkspace(shared->cublas, memory->workspace, workspace), WHAT, err) ||
           check_cublas(cublasSetMathMode(shared->cublas, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
                        WHAT, err) ||
           check_cusparse(cusparseCreate(&shared->cusparse), WHAT, err) ||
           check_cusparse(cusparseSetStream(shared->cusparse, shared->handle), WHAT, err));
    return err->status;
}

hm_status streams_open(struct cuda_backend *cuda, struct error *err)
{
    int lowest, highest;
    err->status = HM_OK;
    if (check_cuda(cudaDeviceGetStreamPriorityRange(&lowest, &highest), WHAT, err) ||
        check_cuda(cudaHostAlloc((void **)&cuda->host_state, N_STREAMS * sizeof *cuda->host_state,
                                 cudaHostAllocMapped),
                   WHAT, err))
        return err->status;
    cuda->backend.heavy_at_once = kinds[STREAM_HEAVY].count;
    int made = 0;
    for (int kind = 0; kind < N_STREAM_KINDS; kind++) {
        for (int i = 0; i < kinds[kind].count && made < N_STREAMS; i++, made++) {
            struct task_stream *stream = &cuda->streams[made];
            stream->kind = kind;
            cuda->heavy_streams |= (unsigned)(kind == STREAM_HEAVY) << made;
            stream->host_state = &cuda->host_state[made];
            int priority = kind == STREAM_HEAVY ? lowest : highest;
            if (check_cuda(
                    cudaStreamCreateWithPriority(&stream->base.handle, cudaStreamNonBlocking, priority), WHAT,
                    err) ||
                (kinds[kind].workspace && open_libraries(stream, err)))
                return err->status;
        }
    }
    return HM_OK;
}

void streams_close(struct cuda_backend *cuda)
{
    for (struct task_stream *stream = cuda->streams; stream < cuda->streams + N_STREAMS; stream++) {
        if (stream->base.cusparse)
            cusparseDestroy(stream->base.cusparse);
        if (stream->base.cublas)
            cublasDestroy(stream->base.cublas);
        if (stream->base.handle)
            cudaStreamDestroy(stream->base.handle);
        if (stream->device_memory)
            cudaFree(stream->device_memory);
    }
    if (cuda->host_state)
        cudaFreeHost(cuda->host_state);
}

static unsigned stream_bit(const struct cuda_backend *cuda, const struct task_stream *stream)
{
    return 1u << (stream - cuda->streams);
}

/* If even this fails, asking the stream finds out what happened. */
static void signal_from_stream(struct cuda_backend *cuda, struct task_stream *stream)
{
    cuda->write_value(stream->base.handle, (CUdeviceptr)(uintptr_t)&stream->host_state->done, 1, 0);
}

/* A small one is a kernel, which signals sooner than its stream would. */
static cudaError_t start_copy(const struct row_copy *copy, struct task_stream *stream, bool *signalled)
{
    cudaStream_t handle = stream->base.handle;
    if (!copy->from)
        return cudaMemsetAsync(copy->to, 0, (size_t)copy->row_bytes, handle);
    int64_t bytes = copy->n_rows * copy->row_bytes;
    *signalled = bytes && bytes <= MOST_SIGNALLED_BYTES;
    if (!copy->rows && !*signalled)
        return cudaMemcpyAsync(copy->to, copy->from, (size_t)bytes, cudaMemcpyDefault, handle);
    return scatter_rows_launch(copy->to, copy->from, copy->rows, copy->n_rows, copy->row_bytes,
                               *signalled ? &stream->signal : NULL, handle);
}

static bool is_light(const struct task *task)
{
    return task->kind == TASK_COPY ? task->copy.n_rows * task->copy.row_bytes <= 16 * MIB : task->run.light;
}

/* A task that fails half-way keeps its stream too, until what it did launch has ended. */
static void start(struct cuda_backend *cuda, struct task_stream *stream, struct task *task)
{
    stream->task = task;
    stream->next_query_ns = 0;
    stream->host_state->done = 0;
    cuda->busy_streams |= stream_bit(cuda, stream);

    const struct transfer *transfer = &task->transfer;
    bool signalled = false;
    hm_status status;
    if (task->kind == TASK_RUN)
        status = run_start(cuda, stream, &signalled, &task->error);
    else if (task->kind == TASK_COPY)
        status = check_cuda(start_copy(&task->copy, stream, &signalled), "copying rows", &task->error);
    else if (task->kind == TASK_UPLOAD)
        status = check_cuda(cudaMemcpyAsync(transfer->device, transfer->host, (size_t)transfer->bytes,
                                            cudaMemcpyHostToDevice, stream->base.handle),
                            "uploading", &task->error);
    else
        status = check_cuda(cudaMemcpyAsync(transfer->host, transfer->device, (size_t)transfer->bytes,
                                            cudaMemcpyDeviceToHost, stream->base.handle),
                            "downloading", &task->error);
    if (status != HM_OK || !signalled)
        signal_from_stream(cuda, stream);
}

void streams_submit(struct cuda_backend *cuda, struct task *task)
{
    enum stream_kind kind = task->kind == TASK_UPLOAD     ? STREAM_UPLOAD
                            : task->kind == TASK_DOWNLOAD ? STREAM_DOWNLOAD
                            : is_light(task)              ? STREAM_LIGHT
                                                          : STREAM_HEAVY;
    /* Always the first that is free: graphs are kept by stream. */
    for (struct task_stream *stream = cuda->streams;
         stream < cuda->streams + N_STREAMS && !cuda->waiting[kind].first; stream++) {
        if (stream->kind == kind && !stream->task) {
            start(cuda, stream, task);
            return;
        }
    }
    enqueue(&cuda->waiting[kind], task);
}

static bool stream_has_ended(struct task_stream *stream, int64_t now)
{
    bool due = stream->next_query_ns && now >= stream->next_query_ns;
    if (due || !stream->next_query_ns)
        stream->next_query_ns = now + QUERY_EVERY_NS;
    cudaError_t code = due ? cudaStreamQuery(stream->base.handle) : cudaErrorNotReady;
    if (code == cudaErrorNotReady)
        return false;
    check_cuda(code, "running a job", &stream->task->error);
    return true;
}

static void finish(struct cuda_backend *cuda, struct task_stream *stream)
{
    struct task *task = stream->task;
    if (task->kind == TASK_RUN) {
        if (task->error.status == HM_OK && run_continue(cuda, stream)) {
            stream->host_state->done = 0;
            signal_from_stream(cuda, stream);
            return;
        }
        run_tidy(stream);
    }
    stream->task = NULL;
    cuda->busy_streams &= ~stream_bit(cuda, stream);
    finished_add(cuda, task);
    if ((task = dequeue(&cuda->waiting[stream->kind])))
        start(cuda, stream, task);
}

void streams_poll(struct cuda_backend *cuda, int64_t now)
{
    for (unsigned streams = cuda->busy_streams; streams; streams &= streams - 1) {
        struct task_stream *stream = &cuda->streams[__builtin_ctz(streams)];
        if (__atomic_load_n(&stream->host_state->done, __ATOMIC_ACQUIRE) ||
            (now && stream_has_ended(stream, now)))
            finish(cuda, stream);
    }
}
