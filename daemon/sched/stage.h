/* The stages of a job's life, in their order. job.c moves a job from one to another, and draws the ways back.
 */
#ifndef SCHED_STAGE_H
#define SCHED_STAGE_H

#include "base/common.h"
#include "sched/request.h"

struct engine;
struct job;
struct user;

enum stage {
    STAGE_SESSION, /* waits behind its session's earlier jobs */
    STAGE_PARSE,   /* finds its parsed program, or has it parsed */
    STAGE_RECALL,  /* skips to PLAN or DESCRIBE, if its names mean what they did for its program's last job */
    STAGE_NAMES,   /* tells its inputs from its stored names */
    STAGE_ORDER,   /* waits for the writes that it must see, and claims the names that it will write */
    STAGE_BIND,    /* takes its arguments' present versions */
    STAGE_PLAN,    /* finds its plan, or has it built */
    STAGE_DESCRIBE, /* gives the reply its form; a request to explain or to list ends here */
    STAGE_RESERVE,  /* waits for memory, and takes it */
    STAGE_UPLOAD,   /* brings its large inputs, and the matrices that had left, to the device */
    STAGE_GRANT,    /* waits for leave to use the device */
    STAGE_BATCH,    /* joins the other jobs of its plan */
    STAGE_RUN,      /* its batch runs one slice */
    STAGE_DOWNLOAD, /* copies its outputs to the host */
    STAGE_WRITES,   /* settles what each of its names becomes */
    STAGE_FILL,     /* gives a new mapping its memory and its bytes */
    STAGE_MAP,      /* lets clients have it, and moves an exported matrix there */
    STAGE_FETCH,   /* brings given rows within the device's reach, and copies rows to the host for the disk */
    STAGE_EDIT,    /* appends its rows, and waits until it may replace others in place */
    STAGE_DISK,    /* waits for the catalogue */
    STAGE_PERSIST, /* writes to disk */
    STAGE_REPLACE, /* replaces those rows */
    STAGE_COMMIT,  /* its writes take effect */
    STAGE_DONE,

    /* A stage's function returns where the job goes: to a stage above, or as these say. One that sets the
     * job's error ends it, unless it returns STAGE_WAIT. */
    STAGE_NEXT, /* to the next stage that its kind of request has */
    STAGE_WAIT  /* nowhere, until something calls job_wake() */
};

/* A stage that keeps jobs waiting has such a function too. It wakes some that can go on, and returns false
 * once there are none. */
typedef bool resume_fn(struct engine *engine);
typedef enum stage stage_fn(struct engine *engine, struct job *job);

/* One user's waiting jobs: a list for each priority, the highest first. */
struct queue {
    struct job *lists[PRIORITY_HIGH - PRIORITY_LOW + 1];
};

static inline struct job *queue_first(const struct queue *queue)
{
    return queue->lists[0] ? queue->lists[0] : queue->lists[1] ? queue->lists[1] : queue->lists[2];
}

#endif
