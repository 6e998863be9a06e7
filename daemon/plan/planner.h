/* From text to a program, and from a program and its arguments' forms to a plan. No I/O, no device, no
 * globals that change.
 *
 * syntax/ parses a program, and evaluate/ runs it for some arguments. The functions of language/ check each
 * call and add to a graph, with the builders of graph/; lower/ turns the graph into steps. Each folder uses
 * only those after it: evaluate, syntax, language, lower, graph, and this one. */
#ifndef PLAN_PLANNER_H
#define PLAN_PLANNER_H

#include "base/limits.h"
#include "plan/plan.h"

/* Dense host arrays up to this size are read and written by the device where they lie. */
#define MAX_MAPPED_BYTES (256 * 1024)

enum { MAX_LEARNT = 1024 };

struct program;

/* A stored function's text, `def f(x) { ... }`. */
struct function_text {
    const char *text; /* NULL if there is none */
    size_t size;
    const char *owner; /* whose names it reads: another user, or "" for the job's own */
};

/* A name that the program takes from outside, stores to, or both. */
struct program_name {
    const char *text;
    /* No input or local stands for a name that a stored function uses. Its text is OWNER/NAME. */
    enum { NAME_OF_JOB, NAME_OF_OWN_FUNCTION, NAME_OF_FOREIGN_FUNCTION } scope;
    bool is_read; /* used where no local has that name; it may also be a built-in, such as `pi` */
    bool is_stored;
    bool is_called;
    struct function_text expanded; /* what the library gave for one that is called */
    struct function_text defined;  /* what `store def` makes of one that is stored */
};

/* What is parsed. A call of a stored function is expanded only if the library has it. Otherwise the program
 * lists the name, and can have no plan: parse it again with more in the library. */
struct program_source {
    const char *text, *library;
    size_t size, library_size;
    bool limit_effort; /* give up with HM_TOO_LARGE after about a millisecond's work */
};

enum place {
    PLACE_MISSING, /* neither an input nor a stored matrix; a stored function; or not read */
    PLACE_DEVICE,  /* in the backend's memory */
    PLACE_MAPPED,  /* small and dense, in host memory that is slow to read and that a client can still change
                    */
    PLACE_SCALAR   /* a rank-0 input, passed by value */
};

/* Stands for the job's length, in the shape of a dense argument whose earlier sizes are all 1. */
#define VARYING_SIZE (-1)

/* Has no padding, so that it compares as bytes. */
struct argument {
    struct form form;
    enum place place;
    int16_t weak;
    int16_t is_stored; /* a matrix that has a name, so that a store may change it where it lies */
};

/* A smaller matrix is copied as quickly as it is edited. So it is only appended to, where that spares it a
 * plan for each length. */
static inline bool is_large_enough_to_edit(const struct form *form)
{
    return form_bytes(form) >= 1024 * 1024;
}

struct plan_options {
    bool tf32, deterministic;
    bool host_is_device; /* mapped memory is as fast as any, so nothing is staged for speed's sake */
    bool limit_effort;   /* give up with HM_TOO_LARGE after a few milliseconds' work */
    int64_t
        memory_budget; /* the daemon's, or 0 if unknown: strips of large temporaries are made to suit it */
    struct least_sizes least;
    /* All 0 for an exact plan. A padded one serves `length` as a VARYING_SIZE, and as many as it can of the
     * others in the range, which starts at 2 or more. */
    int64_t length, min_length, max_length;
    /* What the job's probes have reported, in their order. A plan that needs one more is the next probe. */
    const int64_t *learnt;
    int n_learnt;
};

/* Visits each name that a job can call, with its parameters as Python would write them. */
void each_function(void (*visit)(void *context, const char *name, const char *parameters), void *context);

hm_status program_check_size(size_t size, const struct limits *limits, struct error *err);
hm_status program_check_library(size_t size, const struct limits *limits, struct error *err);
/* Appends the function that a program calls as `name`. */
void library_add(struct blob *library, const char *name, const struct function_text *function);
hm_status program_parse(const struct program_source *source, const struct limits *limits,
                        struct program **out, struct error *err);
void program_free(struct program *program);
int program_names(const struct program *program, const struct program_name **names);
/* NULL if that output has none. `count` is how many outputs the plan has. */
const char *program_output_name(const struct program *program, int index, int count);
/* Of its text, with each expansion counted again. */
int64_t program_bytes_read(const struct program *program);
int64_t program_footprint(const struct program *program);

/* `arguments` and `scalars` have one element for each of the program's names. A plan depends on a scalar's
 * value only where it lists a guard or a range guard. It does not refer to the program. Where a padded plan
 * cannot be had, the error is of no use to people: build an exact one. */
hm_status plan_build(const struct program *program, const struct argument *arguments,
                     const union slot *scalars, const struct plan_options *options, struct plan **out,
                     struct error *err);
void plan_free(struct plan *plan);

#endif
