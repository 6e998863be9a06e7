/* Takes a batch through its plan. Stretches of ordinary steps, and slices of on_device loops, go to the
 * backend; between them the scheduler sizes buffers, steps through other loops, heeds cancellation, and
 * lets others have their turn. */
#include "base/common.h"
#include "sched/batch.h"

#include <inttypes.h>

#define SLICE_NS 10000000
enum { FIRST_SLICE_PASSES = 32, SLICE_GROWTH = 32 };

static void task_done(struct engine *engine, struct errand *errand);

static int loop_end(const struct plan *plan, int step)
{
    return step + 1 + plan->steps[step].loop.n_test + plan->steps[step].loop.n_body;
}

static double work_of_steps(const struct batch *batch, int first, int end)
{
    double work = 0;
    for (int s = first; s < end; s++)
        work += step_work(&batch->cached->plan->steps[s], batch->frames);
    return work;
}

void execute_resume(struct engine *engine, struct batch *batch)
{
    batch->jobs[0]->paused = NULL;
    batch->task_started_ns = engine->now_ns;
    errand_start(engine, &batch->errand);
}

/* Returns whether the batch's next task may go at once. */
static bool ask_for_turn(struct engine *engine, struct batch *batch, const struct run *run)
{
    int n_steps = run->end - run->first;
    double work = work_of_steps(batch, run->first, run->end);
    enum turn turn = run->light ? TURN_LIGHT : work_is_narrow(work / n_steps) ? TURN_NARROW : TURN_WIDE;
    batch->jobs[0]->paused = batch;
    return turn_ask(engine, batch->jobs[0], turn,
                    work + work_of_launches(n_steps, engine->backend->host_is_device));
}

/* `passes` is 0 unless the steps are a loop. */
static hm_status start_task(struct engine *engine, struct batch *batch, int end, int64_t passes,
                            struct error *err)
{
    const struct cached_plan *cached = batch->cached;
    struct run *run = &batch->errand.task.run;
    *run = (struct run){.plan = cached->plan,
                        .prepared = cached->prepared,
                        .first = batch->next_step,
                        .end = end,
                        .n_jobs = batch->n_jobs,
                        .light = cached->straight
                                     ? cached->light
                                     : !passes && work_is_light(work_of_steps(batch, batch->next_step, end)),
                        .frames = batch->frames,
                        .passes = passes,
                        .step_us = batch->step_us};
    int64_t scratch = engine->backend->scratch_bytes(engine->backend, run);
    if (scratch > (batch->scratch ? batch->scratch->bytes : 0)) {
        buffer_release(&engine->memory, &batch->scratch);
        hm_status status = buffer_new(&engine->memory, scratch, &batch->scratch, err);
        if (status != HM_OK)
            return status;
    }
    run->scratch = batch->scratch ? batch->scratch->address : NULL;
    if (!cached->light) /* a later task may need more scratch, which others must not take meanwhile */
        reserve_again(engine, batch->jobs[0],
                      cached->working_charge - (batch->arena ? batch->arena->bytes : 0) -
                          (batch->scratch ? batch->scratch->bytes : 0));

    for (int i = 0; i < batch->n_loops; i++)
        batch->loops[i].worked = true;
    batch->errand.task.kind = TASK_RUN;
    batch->errand.done = task_done;
    if (batch->jobs[0]->has_turn || ask_for_turn(engine, batch, run))
        execute_resume(engine, batch);
    return HM_PENDING;
}

static void drop_counted_buffer(struct engine *engine, struct job *job, struct buffer **buffer)
{
    if (*buffer)
        reserve_charge(engine, job, -(*buffer)->bytes, NULL);
    buffer_release(&engine->memory, buffer);
}

static hm_status resize(struct engine *engine, struct batch *batch, int count_word, struct error *err)
{
    const struct plan *plan = batch->cached->plan;
    struct job *job = batch->jobs[0];
    int64_t count = job->report->value;
    if (count < 0 || count > MAX_SPARSE_SIZE)
        return fail(err, HM_TOO_LARGE, "%s has %" PRId64 " entries; a sparse array has at most %d",
                    plan->steps[batch->next_step].summary, count, MAX_SPARSE_SIZE);
    batch->frames[count_word].i64 = job->frame[count_word].i64 = count;

    buffer_release(&engine->memory, &batch->scratch);
    for (int w = 0; w < plan->n_words; w++) {
        const struct word_source *word = &plan->words[w];
        if (word->kind == WORD_BUFFER && word->count != NO_WORD &&
            (word->count == count_word || (!batch->n_loops && word->last_step < batch->next_step)))
            drop_counted_buffer(engine, job, &job->cells[w].buffer);
    }
    for (int w = 0; w < plan->n_words; w++) {
        const struct word_source *word = &plan->words[w];
        if (word->kind != WORD_BUFFER || word->count != count_word)
            continue;
        int64_t bytes;
        if (__builtin_mul_overflow(word->bytes, count, &bytes))
            bytes = INT64_MAX;
        batch->wanted = min64(bytes, engine->memory.budget + 1) + job->charge;
        if (bytes > engine->memory.budget)
            return memory_refuse(&engine->memory, bytes, err);
        hm_status status = reserve_charge(engine, job, memory_charge(bytes), err);
        if (status != HM_OK ||
            (status = buffer_new(&engine->memory, bytes, &job->cells[w].buffer, err)) != HM_OK)
            return status;
        batch->frames[w].address = job->cells[w].buffer->address;
    }
    batch->next_step++;
    return HM_OK;
}

static void leave_loop(struct batch *batch, bool converged)
{
    const struct open_loop *open = &batch->loops[--batch->n_loops];
    int number = batch->cached->plan->steps[open->step].loop.number;
    if (number >= 0)
        batch->jobs[0]->request->reply.loops[number] = (struct loop_note){open->passes, converged};
    batch->next_step = loop_end(batch->cached->plan, open->step);
}

static hm_status enter_loop(struct batch *batch, struct error *err)
{
    if (!MAKE_ROOM(batch->loops, batch->room_loops, batch->n_loops + 1))
        return fail_no_memory(err);
    int step = batch->next_step;
    const struct loop_step *loop = &batch->cached->plan->steps[step].loop;
    bool light = work_is_light(work_of_steps(batch, step, loop_end(batch->cached->plan, step)));
    batch->loops[batch->n_loops++] =
        (struct open_loop){.step = step, .testing = true, .slice = light ? FIRST_SLICE_PASSES : 1};
    if (loop->passes <= 0)
        leave_loop(batch, false);
    else if (!loop->on_device)
        batch->next_step++;
    return HM_OK;
}

/* At the end of a host-driven loop's test or body. */
static void turn_loop(struct batch *batch, struct open_loop *open, const struct loop_step *loop)
{
    if (open->testing) {
        open->testing = false;
        if (loop->stop != NO_WORD && batch->jobs[0]->report->value)
            leave_loop(batch, true);
        return;
    }
    /* If a pass ran nothing, so would the rest, and the engine would never get its turn back. */
    open->passes = open->worked ? open->passes + 1 : loop->passes;
    open->worked = false;
    open->testing = true;
    batch->next_step = open->step + 1;
    if (open->passes == loop->passes)
        leave_loop(batch, false);
}

/* As many ordinary steps as make a slice, and at least one. */
static int end_of_stretch(const struct engine *engine, const struct batch *batch, int limit)
{
    if (batch->cached->light)
        return limit;
    const struct step *steps = batch->cached->plan->steps;
    int end = batch->next_step;
    double work = step_work(&steps[end], batch->frames);
    while (++end < limit && !step_is_control(&steps[end]) &&
           (work += step_work(&steps[end], batch->frames)) <= (double)engine->turns.slice_work) {
    }
    return end;
}

/* HM_PENDING if it started a task, or has one wait for its turn. */
static hm_status take_one_move(struct engine *engine, struct batch *batch, struct error *err)
{
    const struct plan *plan = batch->cached->plan;
    int limit = plan->n_steps;
    if (batch->n_loops) {
        struct open_loop *open = &batch->loops[batch->n_loops - 1];
        const struct loop_step *loop = &plan->steps[open->step].loop;
        if (loop->on_device)
            return start_task(engine, batch, loop_end(plan, open->step),
                              min64(open->slice, loop->passes - open->passes), err);
        limit = open->testing ? open->step + 1 + loop->n_test : loop_end(plan, open->step);
        if (batch->next_step == limit) {
            turn_loop(batch, open, loop);
            return HM_OK;
        }
    }
    const struct step *step = &plan->steps[batch->next_step];
    if (step->kind == STEP_RESIZE)
        return resize(engine, batch, step->resize.count, err);
    if (step->kind == STEP_LOOP)
        return enter_loop(batch, err);
    return start_task(engine, batch, end_of_stretch(engine, batch, limit), 0, err);
}

static void go_on(struct engine *engine, struct batch *batch)
{
    const struct plan *plan = batch->cached->plan;
    struct job *job = batch->jobs[0];
    bool stopped = !batch->cached->light && (job_has_failed(job) || (plan->n_faults && job->report->fault));
    struct error error;
    hm_status status = HM_OK;
    reserve_give_up(engine, job);
    while (status == HM_OK && !stopped && (batch->n_loops || batch->next_step < plan->n_steps))
        status = take_one_move(engine, batch, &error);
    if (status != HM_PENDING)
        batch_end(engine, batch, status == HM_OK ? NULL : &error);
}

static void end_slice(struct engine *engine, struct batch *batch, const struct run *run)
{
    struct open_loop *open = &batch->loops[batch->n_loops - 1];
    open->passes += run->passes;
    double growth =
        (double)SLICE_NS / (double)max64(engine->now_ns - batch->task_started_ns, SLICE_NS / SLICE_GROWTH);
    open->slice = min64(max64((int64_t)((double)run->passes * growth), 1), INT32_MAX);
    if (run->converged || open->passes >= run->plan->steps[open->step].loop.passes)
        leave_loop(batch, run->converged);
}

static void task_done(struct engine *engine, struct errand *errand)
{
    struct batch *batch = CONTAINER_OF(errand, struct batch, errand);
    const struct run *run = &errand->task.run;
    if (errand->task.error.status != HM_OK) {
        batch_end(engine, batch, &errand->task.error);
        return;
    }
    if (run->plan->steps[run->first].kind == STEP_LOOP)
        end_slice(engine, batch, run);
    else
        batch->next_step = run->end;
    turn_end(engine, batch->jobs[0]);
    go_on(engine, batch);
}

void execute(struct engine *engine, struct batch *batch)
{
    batch->next_step = batch->n_loops = 0;
    go_on(engine, batch);
}
