/* Finds a job's parsed program and its plan, or has them made. A short program is parsed and planned on the
 * spot, in microseconds. A long one can take a second, so it goes to another thread. A user has one program
 * at a time there, so nobody waits out another's backlog.
 *
 * A program is first planned for exact shapes. Once it comes back with another length, it gets a padded plan
 * for each bucket of lengths, if it can have one. */
#include "sched/stages/plan.h"

#include "sched/engine_state.h"
#include "sched/link.h"
#include "sched/stages/recall.h"

#define LONGEST_TEXT_PLANNED_IN_PLACE (2 * KIB)
/* Past a burst of this long, a user's plans get half of the engine's time at most. */
#define BURST_NS 2000000

struct planning {
    struct work work;
    struct engine_call call;
    struct engine *engine;
    struct job *job;
    struct plan_options options;
    enum padding_advice padding;
    struct varying_axes axes;
    struct program *parsed;
    struct plan *plan;
    struct error error;
    int64_t took_ns;
    union slot *scalars;
    struct argument arguments[];
};

static void describe_arguments(const struct job *job, struct argument *arguments, union slot *scalars)
{
    for (int i = 0; i < job->n_bindings; i++) {
        const struct binding *binding = &job->bindings[i];
        arguments[i] = (struct argument){binding->value.form, binding->place,
                                         (int16_t)(binding->host && binding->host->weak),
                                         (int16_t)(binding->content != NULL)};
        scalars[i] = binding->scalar;
    }
}

/* A padded plan may serve only a part of its bucket. And its padding must never be why a job is refused. */
static bool drop_if_unfit(const struct engine *engine, struct job *job)
{
    const struct plan *plan = job->cached->plan;
    if (!plan->length_unit || (job->length >= plan->min_length && job->length <= plan->max_length &&
                               reserve_could_fit(engine, job)))
        return false;
    job->cached->references--;
    job->cached = NULL;
    return job->needs_exact = true;
}

static bool look_up(struct engine *engine, struct job *job)
{
    const struct job_options *options = &job->request->options;
    describe_arguments(job, job->program->arguments, job->program->scalars);
    *job->program->sequel = lessons_sequel(&job->lessons);
    while ((job->cached = plan_cache_find(&engine->plans, job->program, options->tf32, options->deterministic,
                                          job->needs_exact ? NULL : &job->length)))
        if (!drop_if_unfit(engine, job))
            return true;
    return false;
}

/* Only inputs vary. A stored matrix keeps its shape for many jobs, which repay an exact plan. */
static enum padding_advice advise(const struct job *job, struct varying_axes *axes)
{
    enum padding_advice advice = job->needs_exact ? PADDING_UNWANTED : plan_cache_advise(job->program, axes);
    for (int i = 0; advice == PADDING_WANTED && i < axes->count; i++)
        if (!job->bindings[axes->at[i].name].host)
            return PADDING_UNWANTED;
    return advice;
}

/* Returns false if an exact plan is to be built instead, which also words any error. */
static bool build_padded(struct planning *planning)
{
    int64_t length = common_length(planning->arguments, &planning->axes);
    struct plan_options options = planning->options;
    options.length = length;
    options.min_length = bucket_min_length(length_bucket(length));
    options.max_length = bucket_max_length(length_bucket(length));
    set_length(planning->arguments, &planning->axes, VARYING_SIZE);
    hm_status status = plan_build(planning->job->program->parsed, planning->arguments, planning->scalars,
                                  &options, &planning->plan, &planning->error);
    set_length(planning->arguments, &planning->axes, length);
    if (status == HM_OK || (status == HM_TOO_LARGE && options.limit_effort))
        return true;
    planning->error = (struct error){0};
    planning->padding = status == HM_OUT_OF_MEMORY ? PADDING_UNWANTED : PADDING_FAILED;
    return false;
}

static void build(struct planning *planning)
{
    const struct cached_program *program = planning->job->program;
    int64_t started_ns = now_ns();
    if (planning->job->stage == STAGE_PARSE)
        program_parse(&program->source, planning->engine->limits, &planning->parsed, &planning->error);
    else if (planning->padding != PADDING_WANTED || !build_padded(planning))
        plan_build(program->parsed, planning->arguments, planning->scalars, &planning->options,
                   &planning->plan, &planning->error);
    planning->took_ns = now_ns() - started_ns;
}

/* A short text can still expand to much work, as nested loops and sparse products do. */
static bool build_in_place(struct planning *planning)
{
    struct user *user = planning->job->user;
    int64_t now = planning->engine->now_ns;
    if (planning->job->stage == STAGE_PARSE ||
        program_bytes_read(planning->job->program->parsed) > LONGEST_TEXT_PLANNED_IN_PLACE ||
        user->planning.planned_until_ns > now + BURST_NS)
        return false;
    planning->options.limit_effort = true;
    build(planning);
    user->planning.planned_until_ns = max64(user->planning.planned_until_ns, now) + 2 * planning->took_ns;
    if (planning->error.status != HM_TOO_LARGE)
        return true;
    planning->options.limit_effort = false;
    planning->error.status = HM_OK;
    return false;
}

static hm_status keep(struct planning *planning)
{
    struct engine *engine = planning->engine;
    struct job *job = planning->job;
    if (job->stage == STAGE_PARSE)
        return plan_cache_adopt_parse(&engine->plans, job->program, planning->parsed, &planning->error);
    bool is_padded = planning->padding == PADDING_WANTED;
    if (look_up(engine, job) || (is_padded && job->needs_exact)) {
        plan_free(planning->plan); /* another user's was done first */
        return HM_OK;
    }
    hm_status status = plan_cache_add(&engine->plans, job->program, planning->plan, &planning->axes,
                                      &job->cached, &planning->error);
    if (status != HM_OK)
        return status;
    job->cached->padding_failed = planning->padding == PADDING_FAILED;
    job->length = is_padded ? common_length(planning->arguments, &planning->axes) : 0;
    drop_if_unfit(engine, job);
    return HM_OK;
}

static enum stage finish(struct planning *planning)
{
    struct job *job = planning->job;
    job->planning_ns += planning->took_ns;
    if (planning->error.status != HM_OK || keep(planning) != HM_OK)
        job_fail(job, &planning->error);
    planning->engine->now_ns = now_ns();
    free(planning);
    return job->stage == STAGE_PLAN && !job->cached ? STAGE_PLAN : STAGE_NEXT;
}

static void finish_on_engine(struct engine_call *call)
{
    struct planning *planning = CONTAINER_OF(call, struct planning, call);
    struct engine *engine = planning->engine;
    struct job *job = planning->job;
    job->user->planning.uses_planner = false;
    LL_PREPEND2(engine->planner.freed, job->user, planning.next_freed);
    job_wake(engine, job, finish(planning));
}

static void build_elsewhere(struct work *work)
{
    struct planning *planning = CONTAINER_OF(work, struct planning, work);
    build(planning);
    engine_post(planning->engine, &planning->call);
}

static enum stage start_building(struct engine *engine, struct job *job)
{
    size_t n = (size_t)job->n_bindings;
    struct planning *planning =
        calloc(1, sizeof *planning + n * (sizeof(struct argument) + sizeof(union slot)));
    if (!planning) {
        (void)fail_no_memory(job_error(job));
        return STAGE_DONE;
    }
    const struct job_options *options = &job->request->options;
    *planning = (struct planning){.work.run = build_elsewhere,
                                  .call.run = finish_on_engine,
                                  .engine = engine,
                                  .job = job,
                                  .options = {.tf32 = options->tf32,
                                              .deterministic = options->deterministic,
                                              .host_is_device = engine->backend->host_is_device,
                                              .least = engine->backend->least,
                                              .memory_budget = engine->memory.budget,
                                              .learnt = job->lessons.sizes,
                                              .n_learnt = job->lessons.count},
                                  .scalars = (union slot *)(planning->arguments + n)};
    describe_arguments(job, planning->arguments, planning->scalars);
    if (job->stage == STAGE_PLAN)
        planning->padding = advise(job, &planning->axes);
    if (build_in_place(planning))
        return finish(planning);
    if (job->user->planning.uses_planner) {
        free(planning);
        job_wait_in(queue_list(&job->user->planning.waiting, job), job);
    } else {
        job->user->planning.uses_planner = true;
        workers_add(engine->planner.thread, &planning->work);
    }
    return STAGE_WAIT;
}

enum stage stage_parse(struct engine *engine, struct job *job)
{
    const struct request *request = job->request;
    if (!job->program) {
        if ((job->program = request->program))
            job->program->references++;
        else if (plan_cache_open(&engine->plans, request->text, request->text_size, &job->program,
                                 job_error(job)) != HM_OK)
            return STAGE_DONE;
        if (job->program->n_calls)
            link_guess(engine, job);
    }
    if (job->program->parsed)
        return STAGE_NEXT;
    order_hold_session(job);
    return start_building(engine, job);
}

/* It keeps only its view of the store, as any job does that waits for a plan. */
static void start_again(struct engine *engine, struct job *job)
{
    reserve_release(engine, job);
    job->cached->references--;
    job->cached = NULL;
    job->request->reply.n_outputs = job->request->reply.n_loops = 0;
    job->wanted = 0;
    job->needs_exact = true;
    job->lessons.is_new = false;
}

enum stage stage_plan(struct engine *engine, struct job *job)
{
    if (job->lessons.is_new)
        start_again(engine, job);
    for (int i = 0; job->program->writes && i < job->n_bindings; i++)
        if (job->bindings[i].content) /* for the offsets of the sparse rows that it appends */
            job->bindings[i].scalar.i64 = job->bindings[i].value.form.nnz;
    if (!look_up(engine, job))
        return start_building(engine, job);
    precedent_note(engine, job);
    return STAGE_NEXT;
}

bool planner_resume(struct engine *engine)
{
    struct user *user = engine->planner.freed;
    if (!user)
        return false;
    struct job *job = user->planning.uses_planner ? NULL : queue_first(&user->planning.waiting);
    if (job)
        job_wake(engine, job, job->stage);
    else
        engine->planner.freed = user->planning.next_freed;
    return true;
}
