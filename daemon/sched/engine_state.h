/* The engine's inside. Its files call each other in this order, each only later ones:
 *
 *     engine.c                   the thread, and its tick
 *     job.c                      moves jobs through their stages
 *     stages/                    run, batch, grant, plan, order, recall, bind, reserve, download,
 *                                persist, commit
 *     restore.c, user.c          who has which names
 *     slots.c, copy.c, backfill.c, describe.c, expiry.c, disk.c, plan_cache.c and the rest
 *                                what stages lean on */
#ifndef SCHED_ENGINE_STATE_H
#define SCHED_ENGINE_STATE_H

#include "base/list.h"
#include "sched/disk.h"
#include "sched/engine.h"
#include "sched/expiry.h"
#include "sched/inbox.h"
#include "sched/job.h"
#include "sched/load.h"
#include "sched/mapping.h"
#include "sched/plan_cache.h"
#include "sched/save.h"
#include "sched/spill.h"
#include "sched/stages/batch.h"
#include "sched/stages/persist.h"
#include "sched/staging.h"
#include "sched/user.h"

struct engine { /* NOLINT(clang-analyzer-optin.performance.Padding): see struct inbox */
    struct backend *backend;
    const struct limits *limits;
    struct memory memory;
    struct contents contents;
    struct user *users;
    bool has_many_users;
    struct plan_cache plans;
    struct staging staging;
    struct disk disk;
    struct expiry expiry;
    struct ports ports;
    struct loads loads;
    struct spill spill;
    struct save save;
    struct mappings mappings;
    void (*on_disk_progress)(void *context);
    void *context;
    int64_t started_ns, now_ns; /* the latter as of this tick */
    uint64_t next_seed;         /* starts at random */
    int64_t tasks_running;
    int64_t replies_noted; /* that have listed what their jobs read */

    struct job *jobs, *spare_jobs;
    struct job *ready; /* woken, and not yet moved */
    int64_t jobs_made, next_deadline_ns;

    struct order order;
    struct planner planner;
    struct job *explaining;
    struct reserve reserve;
    struct grants grants;
    struct batching batching;
    struct edits edits;
    struct persist persist;

    struct error refusal; /* not HM_OK once the engine drains or the device is lost */
    struct engine_info info;
    struct inbox inbox;
};

/* Ends a job's wait. The engine moves it on once the present call has returned, so no stage calls another. */
static inline void job_wake(struct engine *engine, struct job *job, enum stage to)
{
    if (job->waits_in)
        job_stop_waiting(job);
    job->woken_to = to;
    job_wait_in(&engine->ready, job);
}

/* Of a histogram in struct engine_info. */
static inline int bucket_of(int64_t value, int n_buckets)
{
    return value <= 1 ? 0 : (int)min64(64 - __builtin_clzll((uint64_t)value - 1), n_buckets - 1);
}

#endif
