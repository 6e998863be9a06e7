/* The graph of arrays that a program computes.
 *
 * Nodes never change, and making one that exists returns it, which shares common subexpressions. A node comes
 * after its arguments. The builders trust their callers with shapes and dtypes: the language checks those.
 *
 * The files here, each using only those before it: fold, graph, padding, exact, views, scalars, ranges,
 * late, memory, masks, library, one_hot, scores, attention, products, windows, squares, the sparse ones in
 * the order of sparse.h, patches and edits. */
#ifndef PLAN_GRAPH_GRAPH_H
#define PLAN_GRAPH_GRAPH_H

#include "base/common.h"
#include "base/hash.h"
#include "plan/planner.h"
#include "plan/pool.h"

/* Stands in for a first size that is only known when the job runs. */
#define COUNTED_SIZE MAX_SPARSE_SIZE

struct shape {
    int64_t rank;
    int64_t size[HM_MAX_RANK];
    struct node *count; /* NULL, or the true size[0], which is then COUNTED_SIZE */
};

/* Takes a point p of some shape to offset + sum(p[d] * stride[d]), a row-major position in another array. */
struct view {
    int64_t offset;
    int64_t stride[HM_MAX_RANK];
};

enum node_kind {
    /* Values that take no memory. */
    NODE_CONSTANT,     /* `value` */
    NODE_SCALAR_INPUT, /* the name `detail` */
    NODE_LENGTH,       /* the job's length, in a padded plan; `value` is the unit */
    NODE_SEED,         /* the job's own int64, for random values that have no seed */
    NODE_COUNT,        /* arg 0, read back by the host so that it can size arrays */
    NODE_POSITION,     /* an endless array of 0, 1, 2... */
    NODE_BIG_INTEGER,  /* `big`, a constant that no integer dtype holds, and so no node's argument */

    /* Other ways to see arg 0. */
    NODE_VIEW,  /* through `view` */
    NODE_HELD,  /* in memory */
    NODE_AFTER, /* a carry, once its loop (arg 1) is over */

    /* Lazy: computed point by point inside whatever uses them, unless lowering gives them memory. Their
     * arguments have their shape. */
    NODE_APPLY, /* the scalar function `op` */
    NODE_CAST,
    NODE_SELECT, /* arg 2 ? arg 0 : arg 1 */
    NODE_CHECK,  /* arg 0; the job fails with `fault` where arg 1 is false */
    NODE_COPY,
    NODE_GATHER, /* arg 2 ? the element that lies arg 1 after arg 0's : 0 */
    NODE_SEARCH, /* how many of the arg 2 elements from arg 0's on are below arg 1 */

    /* In memory. */
    NODE_INPUT,         /* the part `op` of the name `detail` */
    NODE_REDUCE,        /* by the reduction_kind `op`, over the axes in the mask `detail` */
    NODE_GEMM,          /* of two views of rank 3; `op` says whether it is small */
    NODE_ATTENTION,     /* of groups, over `detail` keys; `op` has attention_flags */
    NODE_SPMM,          /* values, indptr, indices and a view of rank 2; `op` has spmm_flags */
    NODE_SPGEMM,        /* of spgemm_arguments, with the spgemm_result `op` */
    NODE_ROWS,          /* of an indptr */
    NODE_COLUMN_COUNTS, /* of int32 or uint16 indices */
    NODE_SCALE,         /* of scale_arguments, with the row_norm `op` */
    NODE_SCAN,          /* by the reduction_kind `op`, along the axis `detail` */
    NODE_SORT,          /* along the last axis; `op` has sort_flags */
    NODE_LIBRARY,       /* the array `detail` of the routine `op`: see library.h */
    NODE_ASSEMBLY,      /* written by the piece arg 0, after the pieces before it; `op` marks a patch */
    NODE_CARRY,         /* a loop's variable: arg 0 at first, then `next`; a count if `op` is set */
    NODE_OUTPUT,        /* arg 0 as the mapped output `detail` */

    /* Not arrays. */
    NODE_PIECE, /* writes arg 0 through `view` with the opcode `op`: value, offset, condition, piece before */
    NODE_GROUP, /* stands for its arguments, where a node has too many */
    NODE_LOOP   /* marks where the body of `loop` ends */
};

enum attention_flags { ATTENTION_ROUNDS = 1, ATTENTION_ADDS_FILL = 2 };
enum spmm_flags { SPMM_TRANSPOSED = 1, SPMM_RESULT_TRANSPOSED = 2 };
enum sort_flags { SORT_DESCENDING = 1, SORT_POSITIONS = 2 };
/* Either vector of factors may be NULL. */
enum scale_arguments { SCALE_VALUES, SCALE_INDPTR, SCALE_INDICES, SCALE_ROW_FACTORS, SCALE_COLUMN_FACTORS };
/* The first three are groups: starts, running, shifts, a_indptr, b_indices; the step's length, columns,
 * a_entries, b_entries; and a_values, b_values. What a pass does not need is NULL. */
enum spgemm_arguments { SPGEMM_TERMS, SPGEMM_SIZES, SPGEMM_FACTORS, SPGEMM_C_INDPTR, SPGEMM_C_INDICES };
enum { MAX_NODE_ARGS = 5 };

/* The whole program, or a loop's body. */
struct scope {
    struct scope *parent;
    int depth;
    int number; /* among the top-level loops, or -1 */
    int64_t passes;
    struct node *stop; /* NULL, or a carried int64 */
    struct node **carries;
    int n_carries;
    struct node *stream;       /* of a loop: a carried int64 that differs in each pass, for new_seed */
    int n_seeds;               /* that new_seed has given out here */
    struct sequence *sequence; /* lowering's */
};

struct node {
    /* What it is. These have no padding, and hash as bytes. */
    enum node_kind kind;
    hm_dtype dtype;
    int op, detail;
    struct shape shape;
    struct view view;
    struct node *arg[MAX_NODE_ARGS];
    struct scope *scope; /* the outermost that it can be computed in */
    union slot value;    /* also of any other node that is `known` */

    /* What follows from that. */
    int id;
    int64_t size, slope;
    bool known;                   /* a scalar whose value this job's constants and scalar inputs give */
    bool guarded;                 /* the plan depends on that value */
    bool from_length, from_input; /* of a known one: the length, or a scalar input, goes into that value */
    bool curved;    /* it is not `slope` times the length plus something that the length leaves alone */
    bool assumed;   /* it must be true at every length */
    bool flat;      /* any view can be pushed down to its leaves */
    bool may_fault; /* there is a check among the lazy nodes beneath */
    struct span span;
    union {
        struct error *fault;
        struct node *next;
        struct node *twin;                 /* of a sort: its other result */
        const struct counted_mask *counts; /* of a count: NULL, or the mask whose true values it counts */
        struct scope *loop;
        const struct library_call *library;
        const struct big_integer *big;
    };
    struct node *in_all_rows;    /* NULL, or what unselected() gives */
    struct placement *placement; /* lowering's; NULL for a dead node */
    UT_hash_handle hh;
};

struct counted_mask {
    struct node *mask, *total;
};

/* A computed scalar that planning has asked for, and the count that reports it. */
struct lesson {
    struct node *scalar, *counter;
    bool sizes_arrays; /* so a plan that has those arrays holds only while the count is the same */
};

/* An output or a store. */
struct graph_result {
    struct form form;
    int name; /* of a store, or -1 */
    enum result_role role;
    int base;
    bool fits_any_base, is_given;
    const struct error *out_of_range;
    struct node *part[N_PARTS];
    struct node *nnz;
};

/* All 0 for an exact plan. */
struct padding {
    int64_t unit, shortest, longest;
    bool has_assumptions;
};

struct graph {
    struct trap trap;
    struct pool pool;
    const char *text;
    const struct argument *arguments;
    const struct plan_options *options;
    struct padding padding;

    struct node *table, **nodes;
    int n_nodes;
    int64_t effort_left;
    struct scope top;
    struct graph_result *results;
    int n_results, n_loops;
    struct edit *edits;   /* the latest first */
    bool *is_only_edited; /* for each argument, so far; NULL if none is */
    struct lesson *lessons;
    int n_lessons;
    struct range_guard *range_guards;
    int n_range_guards;
    bool has_counts, has_patches;
    bool has_placeholders; /* arrays whose values mean nothing, so that no size can be learnt */
    bool is_probe;         /* it ends at its last lesson, which is yet to be learnt */

    /* Where in the program new nodes come from. */
    struct span span;
    struct scope *scope;
    struct node *reached; /* NULL, or a bool scalar: checks are void unless it is true */
};

#define graph_fail(g, status, ...) trap_fail(&(g)->trap, status, (g)->span, __VA_ARGS__)

static inline bool node_is_constant(const struct node *node)
{
    return node->kind == NODE_CONSTANT || node->kind == NODE_BIG_INTEGER;
}

/* Whether the length alone gives its value, which an exact plan would have as a constant. */
static inline bool node_is_of_length(const struct node *node)
{
    return node->from_length && !node->from_input;
}

/* The register type, unless that would lose values. */
static inline hm_dtype accumulator_type(hm_dtype dtype)
{
    return dtype == HM_UINT64 ? dtype : register_type(dtype);
}

static inline bool node_is_lazy(const struct node *node)
{
    return node->kind >= NODE_APPLY && node->kind <= NODE_SEARCH;
}

static inline bool node_is_memory(const struct node *node)
{
    return node->kind == NODE_HELD || node->kind == NODE_AFTER ||
           (node->kind >= NODE_INPUT && node->kind <= NODE_OUTPUT);
}

/* The node that `draft` describes. Its scope is the innermost of its own and its arguments'. */
struct node *node_make(struct graph *g, struct node *draft);
/* Refuses a program once it has cost more than its limits allow. */
void graph_spend(struct graph *g, int64_t effort);
_Noreturn void refuse_big_integer(struct graph *g, const struct node *big);
int64_t shape_size(const struct shape *shape);

struct node *constant(struct graph *g, hm_dtype dtype, union slot value);
struct node *integer(struct graph *g, int64_t value);
struct node *number(struct graph *g, hm_dtype dtype, double value);

#endif
