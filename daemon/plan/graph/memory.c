#include "plan/graph/memory.h"

#include <math.h>

struct stored_view strided(struct graph *g, struct node *a)
{
    struct node *base = a->arg[0];
    /* Of a lazy array, only the part that is used is computed. */
    if (a->kind == NODE_VIEW &&
        (node_is_memory(base) || (node_is_lazy(base) && base->size <= a->size) || is_mapped_copy(g, base)))
        return (struct stored_view){held(g, base), a->view};
    return (struct stored_view){unshaped(held(g, a)), view_contiguous(&a->shape)};
}

static struct node *always_unless(struct graph *g, struct node *condition)
{
    return condition ? condition : number(g, HM_BOOL, 1);
}

struct node *gathered(struct graph *g, const struct stored_view *source, const struct shape *shape,
                      struct node *offset, struct node *inside)
{
    struct node *origin = view_of(g, source->memory, shape, &source->view);
    if (source->memory->size == 0)
        inside = number(g, HM_BOOL, 0);
    return pointwise(g, &(struct node){.kind = NODE_GATHER,
                                       .dtype = origin->dtype,
                                       .arg = {origin, cast(g, offset, HM_INT64), always_unless(g, inside)}});
}

struct node *elements_at(struct graph *g, struct node *vector, struct node *index, struct node *inside)
{
    return gathered(g, &(struct stored_view){.memory = unshaped(held(g, vector))}, &index->shape, index,
                    inside);
}

struct node *count_below(struct graph *g, struct node *sorted, struct node *keys)
{
    struct node *origin = view_of(g, unshaped(held(g, sorted)), &keys->shape, &(struct view){0});
    return pointwise(
        g, &(struct node){.kind = NODE_SEARCH,
                          .dtype = HM_INT64,
                          .arg = {origin, cast(g, keys, sorted->dtype), length_of(g, &sorted->shape)}});
}

struct node *size_node(struct graph *g, int64_t size)
{
    int64_t unit = g->padding.unit;
    if (!varies(g, size))
        return integer(g, size);
    struct node *length = node_make(
        g, &(struct node){.kind = NODE_LENGTH, .dtype = HM_INT64, .value.i64 = unit, .known = true});
    return size == unit ? length : apply(g, OP_multiply, length, size_node(g, size / unit));
}

/* Integers in their register type, in the same order; and back. */
static struct node *comparable(struct graph *g, struct node *a)
{
    return a->dtype == HM_UINT64 ? in_signed_order(g, a) : cast(g, a, register_type(a->dtype));
}

static struct node *from_comparable(struct graph *g, struct node *a, hm_dtype dtype)
{
    return dtype == HM_UINT64 ? from_signed_order(g, a) : cast(g, a, dtype);
}

/* Whether `a` is computed from a few smaller arrays, and so never needs memory of its own size. Each array
 * uses up one of `n_arrays`, and each node one of `n_nodes`. */
static bool is_spread(const struct node *a, int *n_arrays, int *n_nodes)
{
    if (--*n_nodes < 0 || a->may_fault)
        return false;
    if (a->kind == NODE_VIEW && view_broadcasts(&a->shape, &a->view))
        return a->arg[0]->size == 1 || --*n_arrays >= 0;
    bool holds = a->kind == NODE_VIEW || (a->kind >= NODE_APPLY && a->kind <= NODE_SELECT);
    for (int i = 0; holds && i < MAX_NODE_ARGS && a->arg[i]; i++)
        holds = (i && a->arg[i] == a->arg[0]) || is_spread(a->arg[i], n_arrays, n_nodes);
    return holds;
}

/* A short reduction of such an array, as a lazy one that the next step can take in. NULL if it is not one,
 * or if its result is small enough to store. */
static struct node *unrolled(struct graph *g, enum reduction_kind kind, struct node *a, unsigned axes,
                             const struct shape *shape)
{
    enum { LARGE_RESULT = 1 << 20, MOST_ARRAYS = MAX_ARRAY_OPERANDS - 4, MOST_NODES = 32, MOST_TERMS = 8 };
    static const enum opcode ops[] = {[REDUCE_SUM] = OP_add,
                                      [REDUCE_PRODUCT] = OP_multiply,
                                      [REDUCE_MIN] = OP_minimum,
                                      [REDUCE_MAX] = OP_maximum};
    if (kind >= COUNT_OF(ops) || __builtin_popcount(axes) != 1 || a->shape.count ||
        greatest_size(g, shape_size(shape)) < LARGE_RESULT)
        return NULL;
    int axis = __builtin_ctz(axes);
    int64_t count = a->shape.size[axis];
    if (count > MOST_TERMS || varies(g, count) ||
        !is_spread(a, &(int){MOST_ARRAYS / (int)count}, &(int){MOST_NODES}))
        return NULL;
    struct node *total = NULL;
    for (int64_t i = 0; i < count; i++) {
        struct node *term = reshaped(g, sliced(g, a, axis, i, 1, 1), shape);
        total = total ? apply(g, ops[kind], total, term) : term;
    }
    return total;
}

static struct node *fold_of(struct graph *g, enum reduction_kind kind, struct node *a, unsigned axes)
{
    struct shape shape = {.count = axes & 1 ? NULL : a->shape.count};
    for (int d = 0; d < a->shape.rank; d++)
        if (!(axes >> d & 1))
            shape.size[shape.rank++] = a->shape.size[d];
    hm_dtype dtype = kind == REDUCE_ARGMIN || kind == REDUCE_ARGMAX ? HM_INT64 : a->dtype;
    if (a->size == 0)
        return filled(g, &shape, dtype, kind == REDUCE_PRODUCT);
    axes &= (1u << a->shape.rank) - 1;
    struct node *lazy = unrolled(g, kind, a, axes, &shape);
    if (lazy)
        return lazy;
    return node_make(g, &(struct node){.kind = NODE_REDUCE,
                                       .dtype = dtype,
                                       .op = kind,
                                       .detail = (int)axes,
                                       .shape = shape,
                                       .arg = {a}});
}

/* What a reduction of `a` passes over, where `mask` is false. */
static struct node *neutral(struct graph *g, enum reduction_kind kind, struct node *a, struct node *mask,
                            unsigned axes)
{
    if (kind == REDUCE_SUM || kind == REDUCE_PRODUCT || kind == REDUCE_NORM)
        return number(g, a->dtype, kind == REDUCE_PRODUCT);
    if (kind == REDUCE_SQUARED_DEVIATIONS) {
        struct shape kept = with_unit_axes(a->shape, axes);
        struct node *terms = choose(g, mask, cast(g, a, HM_FLOAT64), number(g, HM_FLOAT64, 0));
        struct node *count = fold_of(g, REDUCE_SUM, cast(g, mask, HM_FLOAT64), axes);
        struct node *mean = apply(g, OP_divide, fold_of(g, REDUCE_SUM, terms, axes), count);
        return cast(g, reshaped(g, mean, &kept), a->dtype);
    }
    bool is_least = kind == REDUCE_MIN || kind == REDUCE_ARGMIN;
    if (dtype_is_float(a->dtype))
        return number(g, a->dtype, is_least ? INFINITY : -INFINITY);
    return cast(g, integer(g, is_least ? (int64_t)highest_integer(a->dtype) : lowest_integer(a->dtype)),
                a->dtype);
}

/* `a`, or a row of zeros if it has none: only sums, products and norms can fold nothing. */
static struct node *never_empty(struct graph *g, struct node *a)
{
    struct shape rows = counted_shape(g, apply_integer(g, OP_maximum, a->shape.count, 1));
    struct shape shape = with_length_of(a->shape, &rows);
    struct stored_view source = strided(g, a);
    return gathered(g, &source, &shape, integer(g, 0), apply_integer(g, OP_greater, a->shape.count, 0));
}

/* What a mask selects is folded where it lies, so nothing waits for its size. */
static struct node *reduction(struct graph *g, enum reduction_kind kind, struct node *a, unsigned axes)
{
    if (!a->shape.count || !(axes & 1) || !a->size)
        return fold_of(g, kind, a, axes);
    bool gives_position = kind == REDUCE_ARGMIN || kind == REDUCE_ARGMAX;
    struct node *mask, *all = gives_position ? NULL : unselected(g, a, &mask);
    if (all)
        return reduction(g, kind, choose(g, mask, all, neutral(g, kind, all, mask, axes)), axes);
    /* A step's kept axes come first, and only its first size can be late. */
    struct shape kept = with_unit_axes(a->shape, axes);
    if (shape_size(&kept) > 1)
        return fold_of(g, kind, with_size_learnt(g, a), axes);
    if (kind == REDUCE_SUM || kind == REDUCE_PRODUCT || kind == REDUCE_NORM)
        return fold_of(g, kind, a, axes);
    return fold_of(g, kind, never_empty(g, a), axes);
}

struct node *reduced(struct graph *g, enum reduction_kind kind, struct node *a, unsigned axes)
{
    if (kind == REDUCE_ARGMIN || kind == REDUCE_ARGMAX) {
        struct shape folded = with_unit_axes(a->shape, ~axes);
        need_padding_last(g, &folded);
        return reduction(g, kind, comparable(g, a), axes);
    }
    if (kind == REDUCE_MIN || kind == REDUCE_MAX)
        return from_comparable(g, reduction(g, kind, comparable(g, a), axes), a->dtype);
    return cast(g, reduction(g, kind, cast(g, a, register_type(a->dtype)), axes), a->dtype);
}

/* A scan or a sort takes an array with no gaps, and the size of its axis from a slot. */
static void need_whole_lines(struct graph *g, const struct shape *shape, int64_t line)
{
    need_padding_last(g, shape);
    if (line != g->padding.unit)
        need_exact_size(g, line);
}

struct node *accumulated(struct graph *g, enum reduction_kind kind, struct node *a, int axis)
{
    need_whole_lines(g, &a->shape, a->shape.size[axis]);
    bool compares = kind == REDUCE_MIN || kind == REDUCE_MAX;
    struct node *terms = held(g, compares ? comparable(g, a) : cast(g, a, register_type(a->dtype)));
    struct node *totals = node_make(g, &(struct node){.kind = NODE_SCAN,
                                                      .dtype = terms->dtype,
                                                      .op = kind,
                                                      .detail = axis,
                                                      .shape = a->shape,
                                                      .arg = {terms}});
    return compares ? from_comparable(g, totals, a->dtype) : cast(g, totals, a->dtype);
}

struct node *scanned(struct graph *g, struct node *a, int axis)
{
    return accumulated(g, REDUCE_SUM, a, axis);
}

/* Picking a few of many values takes one pass over them, which a cast before it would triple. */
static bool is_sorted_as_halves(const struct node *a, int64_t keep)
{
    enum { FEWEST_VALUES = 1 << 22, LENGTH_PER_KEPT = 256 };
    return dtype_is_half(a->dtype) && a->size >= FEWEST_VALUES &&
           keep <= a->shape.size[a->shape.rank - 1] / LENGTH_PER_KEPT;
}

struct node *sorted(struct graph *g, struct node *a, int64_t keep, int flags)
{
    need_whole_lines(g, &a->shape, a->shape.size[a->shape.rank - 1]);
    struct node draft = {.kind = NODE_SORT,
                         .dtype = register_type(a->dtype),
                         .op = flags & SORT_DESCENDING,
                         .shape = a->shape,
                         .arg = {held_privately(g, is_sorted_as_halves(a, keep) ? a : comparable(g, a))}};
    draft.shape.size[a->shape.rank - 1] = keep;
    struct node *values = node_make(g, &draft);
    draft.dtype = HM_INT64;
    draft.op |= SORT_POSITIONS;
    values->twin = node_make(g, &draft);
    values->twin->twin = values;
    return flags & SORT_POSITIONS ? values->twin : from_comparable(g, values, a->dtype);
}

struct node *piece_stored(struct graph *g, struct node *before, struct node *values,
                          const struct view *target)
{
    if (values->size == 0)
        return before;
    return node_make(g, &(struct node){.kind = NODE_PIECE,
                                       .op = OP_STORE,
                                       .shape = values->shape,
                                       .view = *target,
                                       .arg = {values, NULL, NULL, before}});
}

struct node *piece_scattered(struct graph *g, struct node *before, enum opcode op, struct node *values,
                             struct node *index, struct node *condition)
{
    if (index->size == 0)
        return before;
    const struct shape *shape = &index->shape;
    return node_make(g, &(struct node){.kind = NODE_PIECE,
                                       .op = op,
                                       .shape = *shape,
                                       .arg = {broadcast(g, values, shape), cast(g, index, HM_INT64),
                                               broadcast(g, always_unless(g, condition), shape), before}});
}

struct node *assembled(struct graph *g, const struct shape *shape, hm_dtype dtype, struct node *last_piece)
{
    if (!last_piece)
        return filled(g, shape, dtype, 0);
    for (const struct node *piece = last_piece; piece; piece = piece->arg[3])
        need_padding_kept(g, &piece->shape, &piece->view, shape);
    return node_make(
        g, &(struct node){.kind = NODE_ASSEMBLY, .dtype = dtype, .shape = *shape, .arg = {last_piece}});
}

struct node *scattered_over(struct graph *g, const struct shape *shape, double background, enum opcode op,
                            struct node *values, struct node *index, struct node *condition)
{
    hm_dtype dtype = values->dtype;
    if (op == OP_SCATTER_ADD)
        values = cast(g, values, register_type(dtype));
    struct view whole = view_contiguous(shape);
    struct node *fill = piece_stored(g, NULL, filled(g, shape, values->dtype, background), &whole);
    return cast(g, assembled(g, shape, values->dtype, piece_scattered(g, fill, op, values, index, condition)),
                dtype);
}

bool blas_strides(int64_t rows, int64_t columns, int64_t *stride)
{
    if (columns == 1)
        stride[1] = 1;
    if (rows == 1)
        stride[0] = stride[1] == 1 ? columns : 1;
    return (stride[1] == 1 && stride[0] >= columns) || (stride[0] == 1 && stride[1] >= rows);
}
