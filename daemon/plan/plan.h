/* A plan is a checked program, for operands of given forms, lowered to steps that any backend can run.
 *
 * Steps name memory and scalars by slot. Each job has its own value for each of the plan's slots, which the
 * scheduler fills in; so one plan serves many jobs, and a batch is a table with a row of slots for each. */
#ifndef PLAN_PLAN_H
#define PLAN_PLAN_H

#include "base/array.h"
#include "kernels/attention/arguments.h"
#include "kernels/common/bytecode.h"
#include "kernels/sparse/row_norm.h"
#include "kernels/sparse/spgemm_pass.h"
#include "kernels/tile/arguments.h"
#include "plan/routines.h"

#define NO_SLOT (-1)

/* What a value of this dtype is while bytecode works on it. */
static inline hm_dtype register_type(hm_dtype dtype)
{
    return (hm_dtype)dtype_traits(dtype)->register_type;
}

/* A scalar sits in the member for its register type, and the rest of the slot is 0. */
union slot {
    void *address;
    int32_t i32;
    int64_t i64;
    float f32;
    double f64;
};

/* Unless the host is the device, the address in a slot of any input, output or temporary that has bytes is a
 * multiple of this. */
enum { SLOT_ALIGNMENT = 16 };

enum slot_kind {
    SLOT_CONSTANT,     /* `value` */
    SLOT_SCALAR_INPUT, /* the value of `name`, a PLACE_SCALAR argument; or an edited sparse one's nnz */
    SLOT_SEED,         /* an int64 that is new for each job, unless the job asks to repeat */
    SLOT_COUNT,        /* an int64 that a RESIZE step sets; 0 until then. See that step for `name`. */
    SLOT_LENGTH,       /* the job's length, as an int64: see struct plan */
    SLOT_REPORT,       /* the address of the job's struct report */
    SLOT_INPUT,        /* the address of `part` of the argument `name`; never written */
    SLOT_ARENA,        /* `bytes` at `offset` in the job's temporary memory, shared with slots dead by then */
    SLOT_BUFFER,       /* `bytes` of device memory of its own: for results, and for sizes not known ahead */
    SLOT_MAPPED_OUTPUT /* host memory that is the output number `name`; written, and never read */
};

struct slot_source {
    enum slot_kind kind;
    int name;
    enum part part;
    union slot value;
    int64_t offset; /* a multiple of 256 */
    int64_t bytes;
    int count;     /* of a buffer: NO_SLOT, or the SLOT_COUNT that multiplies `bytes` */
    int last_step; /* of a counted buffer: it may be freed once the job is past this; n_steps for a result */
    bool mapped;   /* of an input: it is PLACE_MAPPED, so each read of it is slow */
    bool is_of_chain; /* only the steps of one chain use it */
};

enum operand_kind {
    OPERAND_ARRAY,  /* elements of `dtype` at the address in `slot` */
    OPERAND_SCALAR, /* the value in `slot`, at every point; `dtype` is a register type */
    OPERAND_INDEX   /* no memory: the int64 value at a point is the offset itself */
};

/* A strided view. At point p it is at offset + sum(p[d] * stride[d]), counted in elements; strides may be
 * zero or negative. An address is only known to be aligned to its element. */
struct operand {
    enum operand_kind kind;
    hm_dtype dtype;
    int slot;
    int64_t offset;
    int64_t stride[HM_MAX_RANK];
};

struct reduction {
    enum reduction_kind kind;
    hm_dtype type;         /* the register's */
    int source;            /* the register whose value at the end of the code is folded in */
    struct operand result; /* has strides for the kept dimensions only, and the dtype that `kind` gives */
};

/* Runs `code` at every point of `shape`, in any order. An array that it stores to is loaded only through the
 * very same view, and before the store. Dimensions are merged as far as strides allow, and rank is at
 * least 1.
 *
 * In a REDUCE the first `kept_rank` dimensions (perhaps none) survive and the rest (at least one) are folded.
 * Its code may store too. Only sums, products and norms may fold nothing, and then give 0, 1 and 0. */
struct map_step {
    int rank, kept_rank;
    int64_t shape[HM_MAX_RANK];
    int n_operands, n_instructions, n_registers, n_reductions;
    struct operand *operands; /* within MAX_ARRAY_OPERANDS (arrays and indexes) and MAX_SCALAR_OPERANDS */
    struct instruction *code;
    struct reduction *reductions;
};

/* c[i] = a[i] @ b[i], all of one register type or half type; halves accumulate in float32, and integers wrap.
 * Strides are for (batch, row, column), and no size is 0. `c` is row-major, with gaps only in a padded plan
 * or a strip. In `a` and `b` the batch stride is at least 0; of the other two, one is 1 and the other at
 * least the extent of that one, as BLAS needs. */
struct gemm_step {
    int64_t batch, m, n, k;
    struct operand a, b, c;
};

/* Only a product this small, with no gaps in its result, may have mapped memory as an operand or as its
 * result. */
static inline bool gemm_is_small(const struct gemm_step *gemm)
{
    return gemm->batch == 1 && gemm->m <= 128 && gemm->n <= 128 && gemm->k <= 128;
}

enum { MAX_CHAIN_STEPS = 8, MOST_CHAIN_ROWS = 1 << 28 };

/* MAP and REDUCE steps in a row, which pass values only within each of the same `rows` rows. A backend may
 * take each row through all of them at once, since no two of their other slots share memory.
 *
 * `steps` has them again, with the rows as the kept dimensions, and one more dimension: of `length`, or of 1
 * in a MAP that has a point for each row. Their code only loads, computes and stores. Wherever a slot that
 * they write is touched twice, a point or a row has the same element both times. Only a first dimension can
 * vary. */
struct chain {
    int64_t rows, length;
    int n_steps;
    struct map_step *steps;
};

/* As few loops over a chain's rows as reach the same elements of an operand. What is unused is 0. */
struct row_loops {
    int64_t rank, size[HM_MAX_RANK], stride[HM_MAX_RANK];
};

static inline struct row_loops row_loops_of(int kept_rank, const int64_t *shape,
                                            const struct operand *operand)
{
    struct row_loops loops = {0};
    for (int d = 0; d < kept_rank; d++) {
        if (shape[d] == 1)
            continue;
        if (loops.rank && loops.stride[loops.rank - 1] == operand->stride[d] * shape[d])
            loops.size[loops.rank - 1] *= shape[d];
        else
            loops.size[loops.rank++] = shape[d];
        loops.stride[loops.rank - 1] = operand->stride[d];
    }
    return loops;
}

enum { N_ATTENTION_OPERANDS = N_ATTENTION_ARRAYS + N_ATTENTION_SCALARS };
enum { MOST_ATTENTION_KEYS = 1 << 20, MOST_ATTENTION_ROWS = 1 << 30 };

/* For each head, OUT = softmax(scores) @ V, all of one half type. The scores are Q @ K.T * SCALE + BIAS in
 * float32, and are rounded to the half type only if `rounds`. A key is *hidden* from a query where the bool
 * MASK is false, before the query's FIRST, or from its END on. Its score then is FILL, or has that added.
 *
 * Before a query's CLEAR, its MASK is true and its BIAS is 0. POISON is 0 only if V is finite; and with
 * `adds_fill`, only if K is too, and BIAS is below infinity. A hidden key that has no weight can then be
 * skipped.
 *
 * Only Q, K, V and OUT are sure to have a slot. SCALE is otherwise 1, FILL -inf and POISON 0. Strides are for
 * the heads' dimensions and then the row, whose elements are neighbours. No padded plan has this step. */
struct attention_step {
    int head_rank;
    int64_t head_shape[HM_MAX_RANK], queries, keys, key_width, value_width;
    bool rounds, adds_fill;
    struct operand *operands; /* by enum attention_array, and then by enum attention_scalar */
};

static inline int64_t attention_heads(const struct attention_step *attention)
{
    int64_t heads = 1;
    for (int d = 0; d < attention->head_rank; d++)
        heads *= attention->head_shape[d];
    return heads;
}

static inline int64_t attention_blocks(const struct attention_step *attention)
{
    return attention_heads(attention) * ((attention->queries + ATTENTION_QUERIES - 1) / ATTENTION_QUERIES);
}

/* c = S @ b, or S.T @ b, for a CSR matrix S of rows x columns with step.length entries; b and c have n
 * columns, and all are float32 or all float64. Missing entries are not multiplied. Every element of c is
 * written. Strides are for (row, column): b and c are each row-major or column-major, as BLAS needs, except
 * that with n = 1 b's row stride may be anything, 0 too. No size is 0, but there may be no entries. A
 * deterministic plan never has `transposed`. */
struct spmm_step {
    int64_t rows, columns, n;
    bool transposed;
    int values, indptr, indices; /* slots */
    struct operand b, c;
};

enum { SPGEMM_UNIT = 1024 };

/* One pass of a product of two CSR matrices, which has fewer terms than step.length times SPGEMM_UNIT.
 * struct spgemm_pass explains the arrays. There is at least one row. */
struct spgemm_step {
    enum spgemm_result result;
    hm_dtype dtype;
    int64_t rows;
    int columns, a_entries, b_entries;                     /* slots that hold int64s */
    int starts, running, shifts, a_indptr, b_indices, out; /* slots */
    int c_entries, c_indptr;                               /* NO_SLOT for the counts */
    int c_indices, a_values, b_values;                     /* NO_SLOT but for the values */
};

/* For each of step.length entries, the int32 row r with indptr[r] <= entry < indptr[r + 1]. */
struct rows_step {
    int indptr, out; /* slots; both int32 */
    int rows_slot;   /* holds the number of rows, as an int64 */
};

/* For each column, the int32 count of the step.length indices that name it. An index may name none. */
struct column_counts_step {
    int columns;      /* a slot that holds an int64, perhaps 0 */
    int indices, out; /* slots; both int32 */
    bool are_narrow;  /* the indices are uint16 instead */
};

/* For each of a CSR matrix's step.length entries, value * its column's factor * its row's factor, rounded in
 * that order; and then times the reciprocal of the `norm` of its row of those. All is in `dtype`, float32 or
 * float64, but the values may be float32 regardless. There is at least one row. */
struct scale_step {
    hm_dtype dtype, values_dtype;
    enum row_norm norm;
    int64_t rows;
    int values, indptr, indices, out; /* slots; `out` is distinct memory */
    int column_factors, row_factors;  /* slots of contiguous vectors, or NO_SLOT */
};

/* Running totals along the middle of a contiguous outer x step.length x inner array of a register type. */
struct scan_step {
    hm_dtype dtype;
    int64_t outer, inner;
    int in, out;              /* slots; distinct memory */
    enum reduction_kind kind; /* a sum, a product, a minimum or a maximum */
};

/* Sorts each row of a contiguous rows x step.length array of a register type, and keeps the first `keep` of
 * each. NaN is the largest value, -0 equals 0, and ties keep their order, also when descending. */
struct sort_step {
    hm_dtype dtype; /* of `in`, which may also be a half type; the values have its register type */
    int64_t rows;
    int64_t keep; /* -1 for all */
    bool descending;
    int in, values, positions; /* slots; either result may be NO_SLOT; positions are int64 */
};

/* Calls a routine for each item of a batch. The libraries allocate and wait, so this step is always a task by
 * itself. */
struct library_step {
    struct routine_call call;
    int arrays[MAX_ROUTINE_ARRAYS]; /* slots; distinct memory */
};

/* The scheduler waits for all earlier steps, sets `count` to the report's value, and gives each buffer that
 * is sized by it fresh memory. Backends never see this step.
 *
 * A count whose `name` is not 0 must equal that one of the job's learnt sizes, counting from 1. If it
 * differs, the job learns it anew and starts again. So does a job that has yet to learn it: its plan is a
 * *probe*, which has no results. */
struct resize_step {
    int count;
};

/* Followed by `n_test` steps and then `n_body` steps, which count nested ones too:
 *     for (pass = 0; pass < passes; pass++) { test; if (stop) break; body; }
 * A loop with a `stop` or a body, and no LIBRARY, RESIZE or LOOP inside, is `on_device`: a backend can run
 * many passes of it as one task. The scheduler steps through any other, whose `stop` is the SLOT_REPORT, and
 * through one whose passes are long. The test may have no steps, when those before the loop and the body set
 * `stop` ahead; the body may have none too. */
struct loop_step {
    int64_t passes;
    int n_test, n_body;
    int stop; /* NO_SLOT, or the slot of an int64 that is set by the end of the test: non-zero ends the loop
               */
    bool on_device;
    int number; /* which of the program's top-level loops this is, or -1 */
};

enum step_kind {
    STEP_MAP,
    STEP_REDUCE,
    STEP_GEMM,
    STEP_ATTENTION,
    STEP_SPMM,
    STEP_SPGEMM,
    STEP_ROWS,
    STEP_COLUMN_COUNTS,
    STEP_SCALE,
    STEP_SCAN,
    STEP_SORT,
    STEP_LIBRARY,
    STEP_RESIZE,
    STEP_LOOP
};

const char *step_kind_name(enum step_kind kind);

struct step {
    enum step_kind kind;
    /* NO_SLOT, or a slot that holds an int64, perhaps 0. The kinds from SPMM to SORT always have one. In a
     * MAP or REDUCE it takes the place of shape[0]. */
    int length;
    char *summary;             /* for people: what of the program this step computes */
    const struct chain *chain; /* NULL, or the one that starts here */
    union {
        struct map_step map; /* and REDUCE */
        struct gemm_step gemm;
        struct attention_step attention;
        struct spmm_step spmm;
        struct spgemm_step spgemm;
        struct rows_step rows;
        struct column_counts_step column_counts;
        struct scale_step scale;
        struct scan_step scan;
        struct sort_step sort;
        struct library_step library;
        struct resize_step resize;
        struct loop_step loop;
    };
};

/* A store that puts a few rows into a stored matrix, or appends some, gives only those *edits*. Its
 * results follow one another, and take effect in their order. */
enum result_role {
    RESULT_WHOLE,
    RESULT_APPENDED, /* sparse rows have their offsets as they will be */
    RESULT_ROWS,     /* the next result says where they go */
    RESULT_ROW_IDS   /* unless they are given: int64, ascending but for -1, which leaves a row out */
};

/* The engine sorts these. */
enum { MOST_GIVEN_IDS = 1024 };

/* An output or a store. Each part is the whole of a SLOT_BUFFER or of a SLOT_INPUT on the device, and several
 * results may share one; or a dense output is a SLOT_MAPPED_OUTPUT; or it is given. */
struct result {
    struct form form;
    int nnz;  /* the slot with a CSR result's number of entries, or a dense one's late first size; or NO_SLOT
               */
    int name; /* of a store: which of the program's names */
    enum result_role role;
    int base;           /* of an edit: the name of the argument that it starts from */
    bool fits_any_base; /* the plan is right whatever that argument's first size and nnz are */
    /* An edit's rows or ids may be *given*: just as the job has them, in a mapped SLOT_INPUT, a
     * SLOT_SCALAR_INPUT or a SLOT_CONSTANT. No step has checked such ids. They are of any integer dtype, may
     * repeat, and count from the end if negative. */
    bool is_given;
    const struct error *out_of_range; /* of given ids: for fault_at_length(), with the number of rows */
    int part[N_PARTS];
};

/* The plan holds only while this PLACE_SCALAR argument has this value, since a size or an axis came from it.
 */
struct guard {
    int name;
    union slot value;
};

/* The plan holds only while this PLACE_SCALAR argument, an int64, is in this range: no step checks it. */
struct range_guard {
    int name;
    int64_t lowest, highest;
};

/* An exact plan serves one set of shapes. A padded plan serves every length in a range, where a
 * job's length is the first size of some of its inputs. It is laid out for the length `length_unit`, a prime.
 * A size of a step or of a result varies if it is a multiple of that; then only its first true_size() indices
 * exist, and nothing may touch the rest, which may lie outside any buffer. Strides and offsets are the same
 * at every length. */
struct plan {
    int n_slots, n_steps, n_outputs, n_stores, n_guards, n_range_guards, n_faults, n_loops;
    struct slot_source *slots;
    struct step *steps;
    struct result *outputs, *stores;
    struct guard *guards;
    struct range_guard *range_guards;
    struct error *faults;                        /* for plan_fault() */
    int report;                                  /* the SLOT_REPORT, or NO_SLOT if no step needs it */
    int length_slot;                             /* the SLOT_LENGTH, or NO_SLOT in an exact plan */
    int64_t length_unit, min_length, max_length; /* 0 in an exact plan */
    int64_t arena_bytes;
    int64_t footprint; /* bytes of host memory that the plan itself takes */
    bool tf32, deterministic;
    bool has_strips; /* some steps are repeated, each time on a strip of their arrays */
};

/* From what size on a backend wants these. 0 for never. */
struct least_sizes {
    int64_t attention_scores, chain_points;
};

/* `scalars` has one element for each of the program's names. A job outside a range is planned anew. */
static inline bool plan_admits(const struct plan *plan, const union slot *scalars)
{
    for (int i = 0; i < plan->n_range_guards; i++) {
        const struct range_guard *guard = &plan->range_guards[i];
        if (scalars[guard->name].i64 < guard->lowest || scalars[guard->name].i64 > guard->highest)
            return false;
    }
    return true;
}

static inline bool size_varies(const struct plan *plan, int64_t size)
{
    return plan->length_unit && size % plan->length_unit == 0;
}

static inline int64_t size_at_length(const struct plan *plan, int64_t size, int64_t length)
{
    return size_varies(plan, size) ? size / plan->length_unit * length : size;
}

static inline int64_t true_size(const struct plan *plan, int64_t size, const union slot *slots)
{
    return plan->length_unit ? size_at_length(plan, size, slots[plan->length_slot].i64) : size;
}

/* The step with a job's true sizes: itself in an exact plan, and otherwise written to `copy`. */
static inline const struct step *step_at_length(const struct plan *plan, const struct step *step,
                                                const union slot *slots, struct step *copy)
{
    if (!plan->length_unit)
        return step;
    *copy = *step;
    switch (step->kind) {
    case STEP_MAP:
    case STEP_REDUCE:
        for (int d = 0; d < step->map.rank; d++)
            copy->map.shape[d] = true_size(plan, step->map.shape[d], slots);
        break;
    case STEP_GEMM:
        copy->gemm.batch = true_size(plan, step->gemm.batch, slots);
        copy->gemm.m = true_size(plan, step->gemm.m, slots);
        copy->gemm.n = true_size(plan, step->gemm.n, slots);
        copy->gemm.k = true_size(plan, step->gemm.k, slots);
        break;
    case STEP_SCAN:
        copy->scan.outer = true_size(plan, step->scan.outer, slots);
        copy->scan.inner = true_size(plan, step->scan.inner, slots);
        break;
    case STEP_SORT: copy->sort.rows = true_size(plan, step->sort.rows, slots); break;
    default: break; /* no padded plan has one */
    }
    return copy;
}

/* How many of `n_jobs`, whose rows of slots follow one another, have the first one's sizes. */
static inline int jobs_of_one_length(const struct plan *plan, const union slot *slots, int n_jobs)
{
    if (!plan->length_unit)
        return n_jobs;
    const union slot *length = &slots[plan->length_slot];
    int count = 1;
    while (count < n_jobs && length[(size_t)count * (size_t)plan->n_slots].i64 == length->i64)
        count++;
    return count;
}

static inline struct form result_form(const struct plan *plan, const struct result *result, int64_t length)
{
    struct form form = result->form;
    for (int d = 0; plan->length_unit && d < form.rank; d++)
        form.shape[d] = size_at_length(plan, form.shape[d], length);
    return form;
}

/* In a padded plan's fault, this and a number stand for that many times the length. */
#define LENGTH_MARK '\1'

struct error fault_at_length(const struct error *fault, int64_t length);
/* What a report's fault means. */
struct error plan_fault(const struct plan *plan, int64_t fault, int64_t length);

static inline int64_t step_length(const struct step *step, const union slot *slots)
{
    return slots[step->length].i64;
}

static inline void *optional_address(int slot, const union slot *slots)
{
    return slot == NO_SLOT ? NULL : slots[slot].address;
}

/* Where an item of the step's batch starts, in one of its arrays. */
static inline void *library_address(const struct library_step *library, int array, const union slot *slots,
                                    int64_t item)
{
    return (char *)slots[library->arrays[array]].address + item * routine_item_bytes(&library->call, array);
}

static inline void *operand_address(const struct operand *operand, const union slot *slots)
{
    return (char *)slots[operand->slot].address + operand->offset * (int64_t)dtype_size(operand->dtype);
}

#endif
