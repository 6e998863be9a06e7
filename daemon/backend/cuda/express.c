#include "backend/cuda/express.h"

#include "backend/cuda/gemm.h"
#include "kernels/linger.h"

#include <stdlib.h>

#define WHAT "multiplying small matrices"

/* Past this many multiply-adds, a launch over the whole GPU is sooner than a worker. */
enum { MOST_PRODUCTS = 1 << 19 };
/* With so many other workers busy, fences and flags are in each other's way. */
enum { CROWD = 3 };

struct express {
    struct linger_mail *mail;
    struct linger_state *state;
    cudaStream_t stream;
    int workers, room;
    uint32_t launches, dismissed, orders; /* the latest stamps */
    unsigned busy;                        /* a bit for each worker */
    uint32_t stamps[LINGER_WORKERS];

    struct task *tasks[LINGER_WORKERS]; /* a task's `serial` counts its jobs that are still out */
    int64_t next_query_ns;
    struct error failure; /* after one, untaken orders may be left, so nothing is launched again */
};

hm_status express_open(const struct gpu *gpu, struct express **out, struct error *err)
{
    struct express *express = *out = calloc(1, sizeof *express);
    if (!express)
        return fail_no_memory(err);
    /* Each block takes a multiprocessor, and half of those are left to other light work. */
    express->room = express->workers = (int)min64(LINGER_WORKERS, gpu->multiprocessors / (2 * LINGER_TEAM));
    int lowest, highest;
    if (check_cuda(cudaDeviceGetStreamPriorityRange(&lowest, &highest), WHAT, err) ||
        check_cuda(cudaStreamCreateWithPriority(&express->stream, cudaStreamNonBlocking, highest), WHAT,
                   err) ||
        check_cuda(cudaHostAlloc((void **)&express->mail, sizeof *express->mail, cudaHostAllocMapped), WHAT,
                   err) ||
        check_cuda(cudaMalloc((void **)&express->state, sizeof *express->state), WHAT, err) ||
        check_cuda(cudaMemsetAsync(express->state, 0, sizeof *express->state, express->stream), WHAT, err))
        return err->status;
    memset(express->mail, 0, sizeof *express->mail);
    return check_cuda(linger_load(), WHAT, err);
}

void express_close(struct express *express)
{
    if (!express)
        return;
    if (express->stream)
        cudaStreamDestroy(express->stream);
    cudaFreeHost(express->mail);
    cudaFree(express->state);
    free(express);
}

static struct blas_layout layout_of(const struct operand *operand, int64_t rows, int64_t columns)
{
    return blas_layout_of(&(struct matrix_view){NULL, 0, operand->stride[1], operand->stride[2]}, rows,
                          columns);
}

struct express_route express_route_of(const struct plan *plan)
{
    if (plan->n_steps != 1 || plan->steps->kind != STEP_GEMM)
        return (struct express_route){0};
    const struct gemm_step *gemm = &plan->steps->gemm;
    hm_dtype dtype = gemm->c.dtype;
    struct blas_layout a = layout_of(&gemm->a, gemm->m, gemm->k), b = layout_of(&gemm->b, gemm->k, gemm->n);
    if (!gemm_is_small(gemm) || (dtype != HM_FLOAT32 && dtype != HM_FLOAT64) ||
        gemm->m * gemm->n * gemm->k > MOST_PRODUCTS || max64(a.leading, b.leading) > UINT32_MAX ||
        linger_shared_bytes(gemm->m, gemm->n, gemm->k, (int64_t)dtype_size(dtype)) > LINGER_SHARED_BYTES)
        return (struct express_route){0};
    uint32_t flags = (dtype == HM_FLOAT64 ? LINGER_FLOAT64 : 0) | (a.row_major ? 0 : LINGER_A_BY_COLUMNS) |
                     (b.row_major ? 0 : LINGER_B_BY_COLUMNS) |
                     (plan->words[gemm->b.word].mapped ? LINGER_SOLO : 0);
    return (struct express_route){linger_shape(gemm->m, gemm->n, gemm->k, flags), (uint32_t)a.leading,
                                  (uint32_t)b.leading};
}

/* None beside heavy work, whose kernels are cut to fit every multiprocessor. */
int express_room(const struct cuda_backend *cuda)
{
    if (cuda->busy_lanes & cuda->heavy_lanes || cuda->express->failure.status != HM_OK)
        return 0;
    return cuda->express->room;
}

static bool is_ending(const struct express *express)
{
    return __atomic_load_n(&express->mail->ending, __ATOMIC_ACQUIRE) == express->launches;
}

static void keep_kernel_running(struct express *express)
{
    if (is_ending(express) && express->failure.status == HM_OK)
        check_cuda(linger_launch(express->mail, express->state, ++express->launches, express->workers,
                                 express->stream),
                   WHAT, &express->failure);
}

static void post_part(struct linger_part *part, const struct linger_part *from, uint32_t stamp)
{
    part->address = from->address;
    part->detail = from->detail;
    __atomic_store_n(&part->stamp, stamp, __ATOMIC_RELEASE);
}

static uint32_t post_order(struct express *express, const struct linger_order *order)
{
    uint32_t stamp = ++express->orders;
    struct linger_order *slot = &express->mail->ring[stamp % LINGER_RING];
    post_part(&slot->a, &order->a, stamp);
    post_part(&slot->b, &order->b, stamp);
    post_part(&slot->c, &order->c, stamp);
    post_part(&slot->to, &order->to, stamp);
    return stamp;
}

void express_submit(struct express *express, struct task *task)
{
    const struct run *run = &task->run;
    const struct gemm_step *gemm = &run->plan->steps->gemm;
    const struct express_route *route = &((struct prepared *)run->prepared)->route;
    task->serial = (uint64_t)run->n_jobs;
    for (int job = 0; job < run->n_jobs; job++) {
        const union word *frame = run->frames + job * run->plan->n_words;
        int worker = __builtin_ctz(~express->busy);
        uint32_t meets = express->workers - express->room >= CROWD ? LINGER_MEETS : 0;
        struct linger_order order = {
            .a = {.address = (uintptr_t)operand_address(&gemm->a, frame), .detail = route->a_stride},
            .b = {.address = (uintptr_t)operand_address(&gemm->b, frame), .detail = route->b_stride},
            .c = {.address = (uintptr_t)operand_address(&gemm->c, frame), .detail = route->shape | meets},
            .to.detail = (uint32_t)worker};
        express->stamps[worker] = post_order(express, &order);
        express->room--;
        express->tasks[worker] = task;
        express->busy |= 1u << worker;
    }
    keep_kernel_running(express);
}

static bool has_answered(const struct express *express, int worker)
{
    uint32_t difference = 0;
    for (int block = 0; block < LINGER_TEAM; block++)
        difference |= __atomic_load_n(&express->mail->done[worker].by_block[block], __ATOMIC_ACQUIRE) ^
                      express->stamps[worker];
    return !difference;
}

/* Whether the busy workers will never answer. */
static bool has_failed(struct express *express, int64_t now_ns)
{
    if (now_ns < express->next_query_ns)
        return false;
    express->next_query_ns = now_ns + QUERY_EVERY_NS;
    cudaError_t code = cudaStreamQuery(express->stream);
    return code != cudaErrorNotReady &&
           (check_cuda(code, WHAT, &express->failure) != HM_OK || express->failure.status != HM_OK);
}

void express_poll(struct cuda_backend *cuda, int64_t now_ns)
{
    struct express *express = cuda->express;
    if (!express->busy)
        return;
    bool failed = now_ns && has_failed(express, now_ns);
    for (unsigned busy = express->busy; busy; busy &= busy - 1) {
        int worker = __builtin_ctz(busy);
        struct task *task = express->tasks[worker];
        if (!has_answered(express, worker)) {
            if (!failed)
                continue;
            task->error = express->failure;
        }
        express->busy &= ~(1u << worker);
        express->room++;
        if (--task->serial == 0)
            lanes_hand_back(cuda, task);
    }
    if (express->busy)
        keep_kernel_running(express);
}

void express_dismiss(struct express *express)
{
    if (express->dismissed != express->launches && !is_ending(express))
        post_order(express, &(struct linger_order){.to.detail = LINGER_DISMISS});
    express->dismissed = express->launches;
}
