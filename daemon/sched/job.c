/* A job's life. It goes through those stages of stage.h that its kind of request has, in their order:
 *
 *     SESSION PARSE RECALL NAMES ORDER BIND PLAN DESCRIBE RESERVE UPLOAD
 *     GRANT BATCH RUN                                                 the device's part
 *     DOWNLOAD WRITES FETCH EDIT DISK PERSIST REPLACE COMMIT DONE
 *
 * A request for a mapping goes from UPLOAD through FILL and MAP to DONE.
 *
 * A stage may skip ahead, when those between have nothing to do. ORDER goes back to PARSE if the program
 * lacks a stored function that it calls, or has an old text of one. Three more ways lead back to GRANT:
 * from RUN for the next slice; from RUN to try alone, after a batch has failed; and from BATCH, where a job
 * that ran short of memory on the way waits to start again. RUN goes back to PLAN once it has learnt a size.
 *
 * A job that fails, is cancelled or times out goes to DONE, at a moment that job_stop() gives. */
#include "sched/job.h"

#include "base/log.h"
#include "sched/describe.h"
#include "sched/engine_state.h"
#include "sched/stages/bind.h"
#include "sched/stages/download.h"
#include "sched/stages/map.h"
#include "sched/stages/names.h"
#include "sched/stages/recall.h"
#include "sched/stages/run.h"
#include "sched/survey.h"

#include <inttypes.h>

/* Looking for late jobs goes through all of them, so it is done no more often than this. */
#define DEADLINE_GRAIN_NS 1000000
/* How often to look whether the backend has let go of a late one. */
#define OVERDUE_GRAIN_NS 100000000

#define STAGES(first, last) ((2u << STAGE_##last) - (1u << STAGE_##first))
#define FINDS_NAME (STAGES(SESSION, SESSION) | STAGES(NAMES, BIND) | STAGES(DESCRIBE, DESCRIBE))
#define COMMITS (STAGES(WRITES, WRITES) | STAGES(FETCH, DONE))
#define MAPS (STAGES(RESERVE, UPLOAD) | STAGES(FILL, MAP) | STAGES(DONE, DONE))

static const struct request_traits request_traits[] = {
    [REQUEST_JOB] = {.stages = STAGES(SESSION, DOWNLOAD) | COMMITS},
    [REQUEST_PUT] = {FINDS_NAME | STAGES(RESERVE, UPLOAD) | COMMITS, .writes = true, .brings_value = true},
    [REQUEST_GET] = {FINDS_NAME | STAGES(RESERVE, UPLOAD) | STAGES(DOWNLOAD, DOWNLOAD) | STAGES(DONE, DONE),
                     .reads = true, .gives_value = true},
    [REQUEST_PATCH] = {FINDS_NAME | STAGES(RESERVE, UPLOAD) | COMMITS, .reads = true, .writes = true,
                       .keeps_version = true},
    [REQUEST_DELETE] = {FINDS_NAME | COMMITS, .reads = true, .writes = true, .deletes = true},
    [REQUEST_LIST] = {STAGES(SESSION, SESSION) | STAGES(NAMES, ORDER) | STAGES(DESCRIBE, DESCRIBE) |
                          STAGES(DONE, DONE),
                      .lists = true},
    [REQUEST_EXPORT] = {FINDS_NAME | MAPS, .reads = true, .writes = true, .maps = true},
    [REQUEST_ALLOCATE] = {STAGES(SESSION, SESSION) | STAGES(ORDER, ORDER) | MAPS, .maps = true},
};

static stage_fn stage_done;

/* Runs the job's stages from `first` on, until one fails or sends it elsewhere. The calls are direct, so
 * that the compiler can inline them. */
__attribute__((always_inline)) static inline enum stage run_stages(struct engine *engine, struct job *job,
                                                                   enum stage first)
{
    const unsigned due = job->traits->stages | 1u << first;
    const struct error *error = job_error(job);
    enum stage to;
#define PASS(name, function)                                                                                 \
    __attribute__((fallthrough));                                                                            \
    case STAGE_##name:                                                                                       \
        if (due >> STAGE_##name & 1 &&                                                                       \
            (job->stage = STAGE_##name,                                                                      \
             (to = function(engine, job)) != STAGE_NEXT || error->status != HM_OK))                          \
        return to
    switch (first) {
    default:
        PASS(SESSION, stage_session);
        PASS(PARSE, stage_parse);
        PASS(RECALL, stage_recall);
        PASS(NAMES, stage_names);
        PASS(ORDER, stage_order);
        PASS(BIND, stage_bind);
        PASS(PLAN, stage_plan);
        PASS(DESCRIBE, stage_describe);
        PASS(RESERVE, stage_reserve);
        PASS(UPLOAD, stage_upload);
        PASS(GRANT, stage_grant);
        PASS(BATCH, stage_batch);
        PASS(RUN, stage_run);
        PASS(DOWNLOAD, stage_download);
        PASS(WRITES, stage_writes);
        PASS(FILL, stage_fill);
        PASS(MAP, stage_map);
        PASS(FETCH, stage_fetch);
        PASS(EDIT, stage_edit);
        PASS(DISK, stage_disk);
        PASS(PERSIST, stage_persist);
        PASS(REPLACE, stage_replace);
        PASS(COMMIT, stage_commit);
        __attribute__((fallthrough));
    case STAGE_DONE: job->stage = STAGE_DONE; return stage_done(engine, job);
    }
}

static void job_advance(struct engine *engine, struct job *job, enum stage to)
{
    while (to != STAGE_WAIT) {
        if (job_has_failed(job))
            to = job->batch ? STAGE_RUN : STAGE_DONE; /* which ends the batch first */
        else if (to == STAGE_NEXT)
            to = job->stage + 1 + (unsigned)__builtin_ctz(job->traits->stages >> (job->stage + 1));
        to = run_stages(engine, job, to);
    }
}

void jobs_advance(struct engine *engine)
{
    while (engine->ready) {
        struct job *job = job_stop_waiting(engine->ready);
        job_advance(engine, job, job->woken_to);
    }
}

/* The caller then calls jobs_advance(). */
static void job_stop(struct engine *engine, struct job *job, const struct error *why)
{
    if (job->stage >= STAGE_PERSIST) /* too late: its writes are taking effect */
        return;
    job_fail(job, why);
    /* One on no list is with the device or the planner's thread, and ends when they wake it. */
    if (job->waits_in)
        job_wake(engine, job, STAGE_DONE);
}

static struct job *job_new(struct engine *engine)
{
    struct job *job = engine->spare_jobs;
    if (job)
        engine->spare_jobs = job->next;
    else if ((job = calloc(1, sizeof *job)))
        job->report = &engine->staging.reports[engine->jobs_made++];
    return job;
}

void jobs_free_spares(struct engine *engine)
{
    struct job *job, *next;
    LL_FOREACH_SAFE(engine->spare_jobs, job, next) {
        free(job->bindings);
        free(job->slots);
        free(job->slot_memory);
        free(job->writes);
        lessons_free(&job->lessons);
        free(job);
    }
    engine->spare_jobs = NULL;
}

static int64_t time_limit_ms(const struct engine *engine, const struct request *request)
{
    return request->options.async ? engine->limits->async_timeout_ms : engine->limits->job_timeout_ms;
}

static int64_t time_allowed_ms(const struct engine *engine, const struct request *request)
{
    int64_t asked = request->kind == REQUEST_JOB ? request->options.timeout_ms : 0;
    return asked > 0 ? min64(asked, time_limit_ms(engine, request)) : time_limit_ms(engine, request);
}

/* The last of the daemon's room is kept for users who have few jobs, so that a few floods shut nobody out.
 * Nor does a user's own flood shut out an operator. */
static hm_status check_room(struct engine *engine, const struct user *user, struct request *request)
{
    struct error *err = &request->reply.error;
    int64_t limit = engine->limits->max_queued_jobs, all = engine->info.jobs_in_flight;
    if (engine->refusal.status != HM_OK)
        return (*err = engine->refusal).status;
    if (!user)
        return fail_no_memory(err);
    if (user->jobs_in_flight >= limit && !request->operator_name)
        return fail(err, HM_BUSY,
                    "you have %" PRId64 " jobs queued, the limit (--max-queued-jobs); try again shortly",
                    user->jobs_in_flight);
    if (all >= limit * (FULL_QUEUES - (user->jobs_in_flight > limit / 64)) &&
        (!request->operator_name || all >= limit * FULL_QUEUES))
        return fail(err, HM_BUSY,
                    "all users together have %" PRId64 " jobs queued, several times one user's limit "
                    "(--max-queued-jobs); try again shortly",
                    all);
    return HM_OK;
}

static void cancel_for_operator(struct engine *engine, const struct user *user, struct request *request)
{
    static const struct error cancelled = {.status = HM_CANCELLED,
                                           .message = "the job was cancelled by an operator of the daemon"};
    struct survey *survey = survey_open(&request->reply, 0);
    bool found = false;
    for (struct job *job = engine->jobs; job && survey; job = job->newer) {
        if (!survey_finds(engine, job, user, request->name))
            continue;
        found = true;
        survey->total += job->stage < STAGE_PERSIST && !job_has_failed(job);
        job_stop(engine, job, &cancelled);
    }
    if (survey && request->name && !found)
        (void)fail(&request->reply.error, HM_NOT_FOUND, "%s has no unfinished job with this id", user->name);
    else if (survey && request->name && survey->total)
        log_line(LOG_LEVEL_INFO, "the operator %s cancelled the job %s of %s", request->operator_name,
                 request->name, user->name);
    else if (survey && survey->total)
        log_line(LOG_LEVEL_INFO, "the operator %s cancelled all jobs of %s: %" PRId64, request->operator_name,
                 user->name, survey->total);
    jobs_advance(engine);
}

static void answer_at_once(struct engine *engine, const struct user *user, struct request *request)
{
    if (request->kind == REQUEST_INFO)
        describe_engine(engine, user, &request->reply);
    else if (request->kind == REQUEST_LIST_USERS)
        survey_users(engine, &request->reply);
    else if (request->kind == REQUEST_LIST_JOBS)
        survey_jobs(engine, user, &request->reply);
    else
        cancel_for_operator(engine, user, request);
}

/* Of a request with no session. An operator's slip makes no new user. */
static struct user *find_user(struct engine *engine, const struct request *request)
{
    if (!request->user)
        return NULL;
    return request->operator_name ? user_named(engine, request->user) : user_ensure(engine, request->user);
}

/* Counting keeps jobs' seeds apart; the planner's formulas scramble them. */
static int64_t seed_of(struct engine *engine, const struct job_options *options)
{
    if (options->has_seed || options->deterministic)
        return options->has_seed ? options->seed : 0;
    return (int64_t)engine->next_seed++;
}

void job_begin(struct engine *engine, struct request *request)
{
    struct reply *reply = &request->reply;
    reply_clear(reply);
    reply->batch = 1;
    reply->timing = (struct timing){0};

    struct job *job = NULL;
    struct user *user = request->session ? request->session->user : find_user(engine, request);
    if (!user && request->user && request->operator_name)
        (void)fail(&reply->error, HM_NOT_FOUND, "the daemon has no user \"%.80s\"", request->user);
    else if (request->kind >= REQUEST_INFO)
        answer_at_once(engine, user, request);
    else if (check_room(engine, user, request) == HM_OK && !(job = job_new(engine)))
        (void)fail_no_memory(&reply->error);
    request->job = job;
    if (!job) {
        engine->info.failures[reply->error.status] += reply->error.status != HM_OK;
        request->done(request);
        return;
    }

    job->request = request;
    job->traits = &request_traits[request->kind];
    job->user = user;
    job->number = ++user->requests_begun;
    job->stem = 0;
    job->seed = seed_of(engine, &request->options);
    lessons_begin(&job->lessons);
    job->has_waited = job->needs_exact = false;
    job->alone = request->kind == REQUEST_JOB && request->options.profile;
    atomic_store_explicit(&job->abandoned, false, memory_order_relaxed);
    job->planning_ns = job->started_ns = job->task_due_ns = job->wanted = 0;
    job->deadline_ns =
        request->received_ns + min64(time_allowed_ms(engine, request), INT64_MAX >> 22) * 1000000;
    engine->next_deadline_ns = min64(engine->next_deadline_ns, job->deadline_ns);
    DL_APPEND2(engine->jobs, job, older, newer);
    engine->info.jobs_in_flight++;
    user->jobs_in_flight++;

    job_advance(engine, job, STAGE_SESSION);
    jobs_advance(engine);
}

void engine_submit(struct engine *engine, struct request *request)
{
    request->received_ns = engine->now_ns;
    job_begin(engine, request);
}

static void record_timing(struct engine *engine, const struct job *job)
{
    struct request *request = job->request;
    struct timing *timing = &request->reply.timing;
    int64_t end_ns = max64(engine->now_ns, request->received_ns);
    int64_t started_ns = job->started_ns ? max64(job->started_ns, request->received_ns) : end_ns;
    timing->plan_us = job->planning_ns / 1000;
    timing->queue_us = max64(started_ns - request->received_ns - job->planning_ns, 0) / 1000;
    timing->run_us = (end_ns - started_ns) / 1000;
    timing->total_us = (end_ns - request->received_ns) / 1000;
    if (request->kind != REQUEST_JOB)
        return;
    job->user->jobs_ended++;
    engine->info.jobs++;
    engine->info.failed_jobs += request->reply.error.status != HM_OK;
    engine->info.job_us += timing->total_us;
    engine->info.jobs_by_latency_us[bucket_of(timing->total_us, LATENCY_BUCKETS)]++;
}

/* Lets go of all that the job holds, and answers with whatever job_error() says. */
static enum stage stage_done(struct engine *engine, struct job *job)
{
    struct request *request = job->request;
    if (engine->persist.job == job)
        persist_leave(engine);
    if (job->copies.unsent)
        copies_drop(job);
    if (job->n_writes && request->operator_name && !job_has_failed(job))
        log_line(LOG_LEVEL_INFO, "the operator %s deleted %s of %s: %d %s", request->operator_name,
                 request->name, job->user->name, job->n_writes, job->n_writes == 1 ? "name" : "names");
    if (job->n_writes)
        commit_leave(engine, job);
    grant_end(engine, job);
    reserve_release(engine, job);
    for (struct binding *binding = job->bindings; binding < job->bindings + job->n_bindings; binding++)
        if (binding->content)
            content_release(&engine->contents, &binding->content);
    order_leave(engine, job);
    job->n_bindings = 0;
    if (job->cached)
        job->cached->references--;
    if (job->program)
        cached_program_release(&engine->plans, job->program);
    job->cached = NULL;
    job->program = NULL;

    hm_status status = request->reply.error.status;
    if (status != HM_OK) {
        reply_clear(&request->reply);
        request->reply.error.status = status;
        engine->info.failures[status]++;
    }
    record_timing(engine, job);

    DL_DELETE2(engine->jobs, job, older, newer);
    LL_PREPEND(engine->spare_jobs, job);
    engine->info.jobs_in_flight--;
    job->user->jobs_in_flight--;
    request->job = NULL;
    request->done(request);
    return STAGE_WAIT;
}

void engine_cancel(struct engine *engine, struct request *request)
{
    static const struct error cancelled = {.status = HM_CANCELLED, .message = "the job was cancelled"};
    if (request->job)
        job_stop(engine, request->job, &cancelled);
    jobs_advance(engine);
}

static void time_out(struct engine *engine, struct job *job)
{
    const struct request *request = job->request;
    int64_t allowed_ms = time_allowed_ms(engine, request);
    struct error late;
    (void)fail(&late, HM_TIMEOUT, "the job was stopped after %" PRId64 " ms, its limit (%s)", allowed_ms,
               allowed_ms < time_limit_ms(engine, request) ? "timeout_ms"
               : request->options.async                    ? "--async-timeout"
                                                           : "--job-timeout");
    job_stop(engine, job, &late);
}

void jobs_expire(struct engine *engine)
{
    if (engine->now_ns < engine->next_deadline_ns)
        return;
    int64_t soonest_ns = INT64_MAX;
    struct job *job;
    engine->info.stuck = false;
    DL_FOREACH2(engine->jobs, job, newer) {
        if (job->deadline_ns > engine->now_ns) {
            soonest_ns = min64(soonest_ns, job->deadline_ns);
            continue;
        }
        if (!job->waits_in && job->stage < STAGE_PERSIST) {
            int64_t late_ns = engine->now_ns - max64(job->deadline_ns, job->task_due_ns);
            engine->info.stuck |= late_ns / 1000000 > engine->limits->job_timeout_ms;
            soonest_ns = min64(soonest_ns, engine->now_ns + OVERDUE_GRAIN_NS);
        }
        time_out(engine, job);
    }
    engine->next_deadline_ns = max64(soonest_ns, engine->now_ns + DEADLINE_GRAIN_NS);
    jobs_advance(engine);
}

void jobs_refuse_all(struct engine *engine, const struct error *why)
{
    if (engine->refusal.status != HM_DEVICE_LOST)
        engine->refusal = *why;
    struct job *job;
    DL_FOREACH2(engine->jobs, job, newer)
        job_stop(engine, job, why);
    jobs_advance(engine);
}
