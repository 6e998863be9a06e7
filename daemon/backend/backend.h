/* A backend owns memory and runs steps. It knows nothing of names, clients, budgets or the job language.
 *
 * Only the engine thread calls it, and no call waits for a task. Tasks are independent of each other and may
 * end in any order: the scheduler submits a task only when what it needs is there, and frees memory only
 * after it.
 *
 * cpu/ and cuda/ know nothing of each other, and open.c picks one. */
#ifndef BACKEND_BACKEND_H
#define BACKEND_BACKEND_H

#include "backend/section.h"
#include "backend/slowness.h"
#include "base/limits.h"
#include "base/mailbox.h"
#include "base/workers.h"
#include "plan/plan.h"

#include <stdarg.h>
#include <stdio.h>

enum task_kind { TASK_RUN, TASK_UPLOAD, TASK_DOWNLOAD, TASK_COPY, TASK_PIN, TASK_UNPIN };

/* Steps first to end - 1, in order, for each of a batch of jobs; one job's steps never touch what another's
 * write. The range holds no LIBRARY, RESIZE or LOOP. Or else it is for one job, and exactly one LIBRARY, or
 * one on_device LOOP with its steps. Or it is some `sections` of one step, for one job; a REDUCE's scratch
 * then stays as it is for the next. Or it is some sections of a chain that the backend has: each is some
 * rows.
 */
struct run {
    const struct plan *plan;
    void *prepared;
    int first, end;
    int64_t n_sections; /* 0 for whole steps */
    struct range sections;
    int n_jobs;
    bool light;  /* over in well under a millisecond, so it should not queue behind work that isn't */
    bool recurs; /* its program was prepared, so more such jobs are likely */
    const union slot *slots; /* n_jobs x plan->n_slots */
    void *arena;             /* the block that holds the batch's SLOT_ARENA slots */
    void *scratch;           /* as much as scratch_bytes() asked for, 256-byte aligned, uninitialised */
    int64_t scratch_bytes;
    int64_t passes;      /* of a loop: the most to run. On return, how many ran, which may be fewer. */
    bool converged;      /* on return: the loop's test ended it */
    bool fused;          /* on return: its steps did not run one by one */
    bool lacked_scratch; /* on return from a LIBRARY: nothing was done, and scratch_bytes() now asks for more
                          */
    double *step_us; /* NULL, or one for each of the plan's steps, to add its time to; a loop's is one sum */
    const atomic_bool *abandoned; /* NULL, or set once nobody wants the results, so that a step may give up */
};

static inline bool run_is_whole(const struct run *run)
{
    return run->first == 0 && run->end == run->plan->n_steps && !run->n_sections;
}

static inline struct range run_sections(const struct run *run)
{
    return run->n_sections ? run->sections : (struct range){0, 1};
}

static inline struct section run_section(const struct run *run, int64_t index)
{
    return (struct section){index, max64(run->n_sections, 1)};
}

/* To or from the backend's memory; or, for TASK_PIN and TASK_UNPIN, page-aligned `host` memory alone. */
struct transfer {
    void *host, *device;
    int64_t bytes;
    bool pinned; /* `host` is */
};

/* Within the backend's memory, between stretches that don't overlap. Row i of `from` becomes row rows[i] of
 * `to`, unless that is negative; no two are the same. With no `rows`, there is one, and it becomes row 0; and
 * then a NULL `from` stands for zeros. `from` and `rows` may also be mapped host memory. */
struct row_copy {
    void *to;
    const void *from;
    const int64_t *rows;
    int64_t n_rows, row_bytes;
};

struct task {
    enum task_kind kind;
    union {
        struct run run;
        struct transfer transfer;
        struct row_copy copy;
    };
    /* The outcome. HM_DEVICE_LOST means that the backend is finished: every later task fails the same way. */
    struct error error;

    /* The backend's, while it holds the task. */
    struct backend *backend;
    struct work work;
    struct mailbox_node mailbox_node;
    struct task *next;
    uint64_t serial;
};

struct step_choice {
    char kernel[64]; /* the kernel or library call */
    char why[400];
};

__attribute__((format(printf, 3, 4))) static inline void choice_set(struct step_choice *choice,
                                                                    const char *kernel, const char *why, ...)
{
    snprintf(choice->kernel, sizeof choice->kernel, "%s", kernel);
    va_list arguments;
    va_start(arguments, why);
    vsnprintf(choice->why, sizeof choice->why, why, arguments);
    va_end(arguments);
}

static inline void choice_add(struct step_choice *choice, const char *lead, const char *text)
{
    size_t used = strlen(choice->why);
    snprintf(choice->why + used, sizeof choice->why - used, "%s%.200s", lead, text);
}

struct backend_counters {
    int64_t kernels_compiled, kernels_from_disk, kernels_pending, kernels_loaded;
    int64_t compile_us;
};

/* Memory that can grow where it lies. Its sizes are multiples of GROWTH_GRAIN. */
struct growable {
    void *address;
    int64_t bytes, most_bytes;
};

#define GROWTH_GRAIN (2 * MIB)

/* How another process maps a descriptor from allocate_shareable(): by CUDA's driver, or else by mmap(). */
struct sharing {
    bool is_cuda;
    uint8_t uuid[16];
};

struct backend {
    const char *name;
    char device[128];
    int64_t default_memory; /* the budget for arrays, unless --memory says otherwise */
    bool host_is_device;    /* steps can use any host memory, at full speed, and nothing needs pinning */
    int heavy_at_once;      /* how many runs that are not light it starts side by side; the rest queue */
    bool always_wakes;      /* the end of every task calls wake(); otherwise the engine must keep polling */

    struct slowness slowness;
    struct least_sizes least;

    /* Uninitialised and 256-byte aligned; NULL if there is none. */
    void *(*allocate)(struct backend *backend, int64_t bytes);
    /* Optional. Whether an allocation failed because the device is lost, which no task may have shown yet. */
    bool (*is_lost)(struct backend *backend, struct error *why);
    void (*release)(struct backend *backend, void *memory, int64_t bytes);
    void (*trim)(struct backend *backend); /* optional: gives released memory back to the system */
    /* Host memory that steps can use where it lies, even if nothing can be pinned. Otherwise as allocate().
     */
    void *(*allocate_mapped)(struct backend *backend, int64_t bytes);
    void (*release_mapped)(struct backend *backend, void *memory, int64_t bytes);
    /* Optional, both. Makes it `bytes` long, even while tasks use it; the first time, it sets the address. If
     * it returns false, nothing has changed. */
    bool (*grow)(struct backend *backend, struct growable *memory, int64_t bytes);
    void (*release_growable)(struct backend *backend, const struct growable *memory);
    /* Optional, both. As allocate(), for a multiple of GROWTH_GRAIN, with a descriptor that reaches nothing
     * else. The backend closes that. */
    void *(*allocate_shareable)(struct backend *backend, int64_t bytes, int *descriptor);
    void (*release_shareable)(struct backend *backend, void *memory, int64_t bytes, int descriptor);
    struct sharing sharing;

    /* What the backend keeps for one plan, which outlives it. No task uses it when it is forgotten. */
    hm_status (*prepare)(struct backend *backend, const struct plan *plan, void **prepared,
                         struct error *err);
    void (*forget)(struct backend *backend, void *prepared);
    /* Looks only at sizes: the slots' addresses may still be missing. */
    int64_t (*scratch_bytes)(struct backend *backend, const struct run *run);
    /* Needed with least.chain_points. Whether it runs the chain that starts at this step as one, for a job
     * that has these slots. Once it does, it always will. */
    bool (*has_chain)(struct backend *backend, void *prepared, int step, const union slot *slots);
    /* Optional. Whether explain() knows all that it could say. If not, wake() follows once it does. */
    bool (*can_explain)(struct backend *backend, void *prepared);
    /* For any step but a RESIZE. Again the slots' addresses are missing, and their counts are 0. */
    void (*explain)(struct backend *backend, const struct run *run, int step, struct step_choice *choice);

    /* Optional. How many of this plan's jobs could start now at no cost, so that merging them gains nothing.
     */
    int (*instant_room)(struct backend *backend, const void *prepared);

    /* Optional. The engine has nothing to do. While it stays awake, the backend may keep the device ready. */
    void (*idle)(struct backend *backend, int64_t now_ns, bool stays_awake);

    /* Every task comes back from poll() exactly once, failed or not, and never from within submit(). */
    void (*submit)(struct backend *backend, struct task *task);
    struct task *(*poll)(struct backend *backend);

    void (*count)(struct backend *backend, struct backend_counters *counters); /* optional */
    /* No task is left by then. */
    void (*close)(struct backend *backend);
};

struct backend_options {
    int device;
    const char *cache_dir; /* exists; NULL for no disk cache */
    const struct limits *limits;
    void (*wake)(void *context); /* callable from any thread: poll() has something */
    void *wake_context;
};

/* Opening blocks until the backend is warm. HM_NOT_FOUND means that the machine has no such device. */
typedef hm_status backend_open_fn(const struct backend_options *options, struct backend **out,
                                  struct error *err);

backend_open_fn cpu_backend_open;

/* `name` is "cpu", "cuda" or "auto". The CUDA backend is a module, so that one build serves every machine. */
hm_status backend_open(const char *name, const struct backend_options *options, struct backend **out,
                       struct error *err);

#endif
