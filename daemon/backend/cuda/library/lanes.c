#include "backend/cuda/library/lanes.h"

#include "backend/cuda/library/fft.h"
#include "backend/cuda/library/method.h"
#include "backend/cuda/library/solver.h"

#include <sched.h>
#include <stdlib.h>

#define WHAT "calling a library"

/* The first is for light work. */
enum { N_LANES = 4 };
/* Waking a thread can take as long as a small FFT, so it looks for more work this long before it sleeps. */
#define LINGER_NS 300000

struct lane {
    struct lanes *lanes;
    struct workers *thread;
    atomic_int n_tasks;
    cudaStream_t stream;
    struct solver *solver;
    struct transformer *transformer;
};

struct lanes {
    struct backend_options options;
    bool has_fast_float64;
    struct mailbox ended;
    struct lane all[N_LANES];
};

struct errand {
    struct work work;
    struct lane *lane;
    struct task *task;
    atomic_llong *scratch_wanted;
};

static hm_status open_stream(struct lane *lane, struct error *err)
{
    int lowest, highest;
    if (check_cuda(cudaSetDevice(lane->lanes->options.device), WHAT, err) ||
        check_cuda(cudaDeviceGetStreamPriorityRange(&lowest, &highest), WHAT, err))
        return err->status;
    int priority = lane == lane->lanes->all ? highest : lowest;
    return check_cuda(cudaStreamCreateWithPriority(&lane->stream, cudaStreamNonBlocking, priority), WHAT,
                      err);
}

/* Returns how much scratch that takes. */
static int64_t go_through_chunks(struct lane *lane, struct task *task, bool is_measured)
{
    const struct run *run = &task->run;
    const struct library_step *step = &run->plan->steps[run->first].library;
    const struct routine_call *call = &step->call;
    struct chunk chunk = {.call = call,
                          .stream = lane->stream,
                          .is_measured = is_measured,
                          .has_fast_float64 = lane->lanes->has_fast_float64,
                          .scratch = run->scratch,
                          .scratch_bytes = run->scratch_bytes,
                          .err = &task->error};
    int most = method_chunk(call), unit = routine_is_fft(call->routine) ? fft_rows_together(call) : 1;
    for (int64_t section = run_sections(run).first; section < run_sections(run).end; section++) {
        struct range items = share_of(run_section(run, section), call->batch, unit);
        for (int64_t first = items.first; first < items.end; first += most) {
            if (!chunk_is_well(&chunk) || (run->abandoned && *run->abandoned))
                return chunk.most_taken;
            int count = (int)min64(items.end - first, most);
            if (is_measured && count == chunk.count)
                continue;
            chunk.count = count;
            chunk.taken = 0;
            for (int i = 0; i < routine_n_arrays(call); i++)
                chunk.arrays[i] = library_address(step, i, run->slots, first);
            if (routine_is_fft(call->routine))
                transformer_run(&lane->transformer, &chunk);
            else
                solver_run(&lane->solver, &chunk);
        }
    }
    return chunk.most_taken;
}

static void run_task(struct lane *lane, struct task *task, atomic_llong *scratch_wanted)
{
    struct run *run = &task->run;
    if (!lane->stream && open_stream(lane, &task->error) != HM_OK)
        return;
    int64_t wanted = go_through_chunks(lane, task, true), start = now_ns();
    if (task->error.status == HM_OK && wanted > run->scratch_bytes) {
        *scratch_wanted = max64(*scratch_wanted, wanted);
        run->lacked_scratch = true;
    } else {
        go_through_chunks(lane, task, false);
    }
    /* Also after an error, since the task's memory is freed next. */
    cudaError_t code = cudaStreamSynchronize(lane->stream);
    if (task->error.status == HM_OK)
        check_cuda(code, WHAT, &task->error);
    if (run->step_us)
        run->step_us[run->first] += (double)(now_ns() - start) / 1e3;
}

static void hand_back(struct lanes *lanes, struct task *task)
{
    mailbox_post(&lanes->ended, &task->mailbox_node);
    lanes->options.wake(lanes->options.wake_context);
}

static void run_errand(struct work *work)
{
    struct errand errand = *CONTAINER_OF(work, struct errand, work);
    struct lane *lane = errand.lane;
    free(work);
    run_task(lane, errand.task, errand.scratch_wanted);
    lane->n_tasks--;
    hand_back(lane->lanes, errand.task);
    transformer_tidy(lane->transformer);
    for (int64_t until = now_ns() + LINGER_NS; !lane->n_tasks && now_ns() < until;)
        sched_yield();
}

/* The first of the least busy, whose handles and plans are the likeliest to be there. */
static struct lane *lane_for(struct lanes *lanes, const struct run *run)
{
    struct lane *best = &lanes->all[!run->light];
    for (struct lane *lane = best + 1; !run->light && lane < lanes->all + N_LANES; lane++)
        best = lane->n_tasks < best->n_tasks ? lane : best;
    return best;
}

void lanes_submit(struct lanes *lanes, struct task *task, atomic_llong *scratch_wanted)
{
    struct lane *lane = lane_for(lanes, &task->run);
    if (!lane->thread)
        lane->thread = workers_start(1, "hotmat-library");
    struct errand *errand = lane->thread ? malloc(sizeof *errand) : NULL;
    if (!errand) {
        (void)fail_no_memory(&task->error);
        hand_back(lanes, task);
        return;
    }
    *errand = (struct errand){{.run = run_errand}, lane, task, scratch_wanted};
    /* In this order, a thread that lingers finds the errand queued. */
    workers_add(lane->thread, &errand->work);
    lane->n_tasks++;
}

struct mailbox_node *lanes_collect(struct lanes *lanes)
{
    return mailbox_take(&lanes->ended);
}

struct lanes *lanes_open(const struct gpu *gpu, const struct backend_options *options)
{
    struct lanes *lanes = calloc(1, sizeof *lanes);
    if (!lanes)
        return NULL;
    lanes->options = *options;
    lanes->has_fast_float64 = gpu->slowness.float64 == 1;
    for (int i = 0; i < N_LANES; i++)
        lanes->all[i].lanes = lanes;
    return lanes;
}

void lanes_close(struct lanes *lanes)
{
    for (int i = 0; lanes && i < N_LANES; i++) {
        struct lane *lane = &lanes->all[i];
        workers_stop(lane->thread);
        solver_close(lane->solver);
        transformer_close(lane->transformer);
        if (lane->stream)
            cudaStreamDestroy(lane->stream);
    }
    free(lanes);
}
