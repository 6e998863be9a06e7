/* Programs by their text, and plans by a program and its arguments. For the engine thread only. */
#ifndef SCHED_PLAN_CACHE_H
#define SCHED_PLAN_CACHE_H

#include "backend/backend.h"
#include "base/hash.h"
#include "sched/lengths.h"

struct job;

enum { RECENT_LINKS = 16 };

/* Which plan of a job that learns sizes: the one after this probe, if it reported this size. Otherwise all 0.
 */
struct sequel {
    int64_t probe; /* its `number` */
    int64_t size;
};

/* A job's text, parsed. If it calls stored functions, its plans belong to its *links*: a link is its parent
 * parsed again, with the texts of the functions that the parent lacked. */
struct cached_program {
    struct program *parsed; /* NULL for a long text, until plan_cache_adopt_parse() */
    const struct program_name *names;
    int n_names;
    bool writes;
    struct program_source source;
    struct stored_call {
        int name;
        int64_t version; /* the latest that was seen to have the text that the program expanded; or 0 */
    } * calls;
    int n_calls;
    /* One for each name: the caller of plan_cache_find() fills these in. */
    struct argument *arguments;
    union slot *scalars;
    struct sequel *sequel; /* and this one */
    /* RECALL's. The cache frees the first, and clears the second when that may no longer be the one to use.
     */
    struct precedent *precedent;
    struct cached_plan *precedents_plan;

    int references;
    int64_t footprint;
    struct name_entry *entries, *entries_by_name;
    struct plan_key *key;
    size_t key_size;
    struct cached_plan *plans; /* the newest first */
    struct cached_plan *latest, *latest_padded[N_BUCKETS];
    struct varying_axes *patterns; /* of its newest padded plans */
    int n_patterns;
    bool has_open_names;
    struct cached_program *root, *parent; /* a link has a reference to its parent */
    struct cached_program *links;         /* by library */
    struct cached_program **recent_links; /* of a root with calls: guesses that may spare a job the search */
    UT_hash_handle hh;
    char text[]; /* the job's; or a link's library */
};

struct cached_plan {
    struct plan *plan;
    void *prepared;          /* the backend's */
    union slot *blank_slots; /* constants, the longest length, and zeros */
    int *own_slots;          /* all but the constants, and the arena's, which belong to the batch */
    int n_own_slots;
    bool *private_slots;      /* NULL until exposure.c asks */
    bool padding_failed;      /* it is exact since its bucket can have no padded plan */
    bool straight;            /* it has no LIBRARY, RESIZE or LOOP */
    bool grows;               /* it has a RESIZE, so it asks for memory on the way */
    int n_lessons;            /* how many learnt sizes its RESIZE steps need the job to have */
    int64_t number;           /* no other plan ever has it */
    bool has_sections;        /* one of its steps may be cut */
    bool light;               /* it is straight and small, so all its steps are one task */
    double work, launch_work; /* of a light one: for each job, and for each batch */
    int max_batch;
    int shared_slot; /* of a heavy one with batches: the argument that a batch's jobs have in common */
    /* What one job takes from the budget: for its buffers, and for its arena and scratch. */
    int64_t buffer_charge, working_charge;

    /* BATCH's. */
    struct job *ready;
    int batches_running;
    int expected; /* jobs to come together again: those ready when a batch last ended, and that batch's */
    bool listed;
    struct cached_plan *next_listed;

    struct cached_program *program;
    int references; /* an unused plan stays until it is the oldest in a full cache */
    int64_t footprint;
    struct cached_plan *prev, *next;
    struct cached_plan *newer, *older; /* among its program's */
    UT_hash_handle hh;
    char key[];
};

struct plan_cache {
    struct backend *backend;
    const struct limits *limits;
    struct cached_program *programs;
    struct cached_plan *plans, *by_age;
    int64_t footprint;
    int64_t built, reused;
};

/* These four give a reference. */
hm_status plan_cache_open(struct plan_cache *cache, const char *text, size_t size,
                          struct cached_program **out, struct error *err);
hm_status plan_cache_link(struct plan_cache *cache, struct cached_program *parent, const struct blob *library,
                          struct cached_program **out, struct error *err);
/* NULL if there is none. Takes a padded plan only if it may give the job's `length`. */
struct cached_plan *plan_cache_find(struct plan_cache *cache, struct cached_program *program, bool tf32,
                                    bool deterministic, int64_t *length);
/* As if plan_cache_find() had found it again. */
struct cached_plan *plan_cache_reuse(struct plan_cache *cache, struct cached_plan *cached);
void plan_cache_add_footprint(struct plan_cache *cache, struct cached_program *program, int64_t bytes);
/* Takes over a plan for the arguments of the program's latest plan_cache_find(). `axes` is for a padded one.
 */
hm_status plan_cache_add(struct plan_cache *cache, struct cached_program *program, struct plan *plan,
                         const struct varying_axes *axes, struct cached_plan **out, struct error *err);

enum padding_advice {
    PADDING_UNWANTED, /* no recent plan differs only by a length */
    PADDING_FAILED,   /* it was tried for this bucket */
    PADDING_WANTED
};

/* Whether those arguments should get a padded plan, and along which axes. */
enum padding_advice plan_cache_advise(const struct cached_program *program, struct varying_axes *axes);
/* Takes over a parse of the program's text, which another job's may have come before. */
hm_status plan_cache_adopt_parse(struct plan_cache *cache, struct cached_program *program,
                                 struct program *parsed, struct error *err);
void plan_cache_clear(struct plan_cache *cache);

void cached_program_release(struct plan_cache *cache, struct cached_program *program);

#endif
