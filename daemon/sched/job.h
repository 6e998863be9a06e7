/* A request on its way through the engine. */
#ifndef SCHED_JOB_H
#define SCHED_JOB_H

#include "plan/planner.h"
#include "sched/copy.h"
#include "sched/lessons.h"
#include "sched/plan_cache.h"
#include "sched/slots.h"
#include "sched/stages/commit.h"
#include "sched/stages/edit.h"
#include "sched/stages/grant.h"
#include "sched/stages/reserve.h"
#include "sched/write.h"

/* What sets a kind of request apart. The flags are for those with names in place of a program. */
struct request_traits {
    unsigned stages; /* a bit for each */
    bool reads, writes;
    bool brings_value, gives_value, keeps_version, deletes, lists, maps;
};

/* One of a program's names, or of those that a PUT, GET, PATCH or DELETE is for. */
struct binding {
    const struct input *input;
    const char *reads, *writes; /* stored names, or NULL */
    bool foreign;               /* `reads` is another user's, as USER/NAME */
    struct entry *source, *claim;
    struct content *content;  /* of the source, from BIND on; its buffers are in `value` from RESERVE on */
    const struct array *host; /* an argument that comes with the request */
    enum place place;
    union slot scalar;
    void *mapped; /* where the device reads an argument that is PLACE_MAPPED or in a mapping, unless it is in
                     `value` */
    bool staged;
    struct value value;
};

struct job {
    struct request *request;
    const struct request_traits *traits;
    struct user *user;
    enum stage stage;
    enum stage woken_to;   /* while it is on the engine's ready list */
    struct job **waits_in; /* the list that it is on; NULL while the device or another thread works for it */
    struct job *prev, *next;
    struct job *older, *newer;
    int64_t number; /* among its user's */
    int64_t deadline_ns, planning_ns, started_ns;
    int64_t task_due_ns; /* when its last task should end: a factorisation can take long, and cannot be cut */
    atomic_bool abandoned; /* it has failed, so its running task may give up */

    /* What its stages have given it so far. */
    struct cached_program *program;
    struct binding *bindings;
    int64_t store_changes; /* how many its user's store had had when it took those */
    struct cached_plan *cached;
    int64_t length; /* for a padded plan */
    int64_t seed;   /* the same for each of its plans */
    union slot *slots;
    struct slot_memory *slot_memory; /* one for each slot */
    struct report *report;
    struct batch *batch; /* from BATCH until its last slice has run */
    struct write *writes;
    int n_filled; /* of its plan's own_slots */
    int n_bindings, n_writes;
    int room_bindings, room_slots, room_slot_memory, room_writes;

    /* The stages' own. */
    size_t stem;      /* NAMES's: the length of its family's stem; 0 if it is for no family */
    bool has_waited;  /* ORDER's: it has just waited out a name's writer */
    bool needs_exact; /* PLAN's: its bucket's padded plan will not do */
    bool alone;       /* BATCH's: never with others */
    int64_t
        wanted; /* BATCH's: the memory that it asked for when crowded out; INT64_MAX after a second time */
    struct job_lessons lessons;
    struct job_reserve reserve;
    struct job_grant grant;
    struct job_copies copies;
    struct job_edits edits;
};

static inline struct error *job_error(struct job *job)
{
    return &job->request->reply.error;
}

static inline bool job_writes(const struct job *job)
{
    return job->program ? job->program->writes && !job->request->options.explain : job->traits->writes;
}

/* A PATCH needs them only if the disk is to give up what may be their one copy. */
static inline bool job_needs_stored_values(const struct job *job)
{
    return !job->traits->keeps_version || job->request->terms.persist == TERM_OFF;
}

static inline bool job_has_failed(struct job *job)
{
    return job_error(job)->status != HM_OK;
}

static inline void job_wait_in(struct job **list, struct job *job)
{
    job->waits_in = list;
    DL_APPEND(*list, job);
}

static inline struct job *job_stop_waiting(struct job *job)
{
    DL_DELETE(*job->waits_in, job); /* NOLINT(clang-analyzer-core.NullDereference): it is on that list */
    job->waits_in = NULL;
    return job;
}

static inline struct job **queue_list(struct queue *queue, const struct job *job)
{
    return &queue->lists[PRIORITY_HIGH - job->request->options.priority];
}

/* The first cause stands. The job ends when it next moves. */
static inline void job_fail(struct job *job, const struct error *why)
{
    if (!job_has_failed(job))
        *job_error(job) = *why;
    job->abandoned = true;
}

/* All users' jobs together may be this many times --max-queued-jobs. */
enum { FULL_QUEUES = 4 };

void job_begin(struct engine *engine, struct request *request);
/* Moves the jobs on the ready list, until none is left. */
void jobs_advance(struct engine *engine);
void jobs_expire(struct engine *engine);
void jobs_refuse_all(struct engine *engine, const struct error *why);
void jobs_free_spares(struct engine *engine);

#endif
