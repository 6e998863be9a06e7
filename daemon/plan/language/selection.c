/* Finds, searches and counts values. */
#include "plan/graph/masks.h"
#include "plan/language/complex.h"

/* Sums for this few ids are kept several times over, so that the additions seldom meet. */
enum { FEW_IDS = 4096, COPIES = 64, LEAST_TERMS_PER_SUM = 16 };

struct value call_nonzero(struct graph *g, const struct value *args, int variant)
{
    (void)variant;
    struct value x = as_any_array(g, &args[0]);
    struct node *mask = x.kind == VALUE_COMPLEX ? converted_value(g, &x, HM_BOOL).dense
                                                : cast(g, as_dense(g, &x).dense, HM_BOOL);
    if (mask->shape.rank == 0)
        graph_fail(g, HM_SHAPE, "%s has no axes to give positions along", described(g, &x).text);
    if (mask->shape.rank > 1)
        mask = with_size_learnt(g, mask);
    struct node *found = true_positions(g, flattened(g, mask));
    struct value *items = POOL_NEW(&g->pool, struct value, mask->shape.rank);
    for (int d = 0; d < mask->shape.rank; d++) {
        items[d] = dense_value(coordinates_at(g, found, &mask->shape, d), false);
        items[d].span = g->span;
    }
    return (struct value){.kind = VALUE_TUPLE, .count = (int)mask->shape.rank, .items = items};
}

/* In the order of sort, where NaN is last and equals itself. */
static struct node *precedes(struct graph *g, struct node *a, struct node *b, bool or_equals)
{
    if (!dtype_is_float(a->dtype))
        return apply(g, or_equals ? OP_less_equal : OP_less, a, b);
    if (or_equals)
        return apply(g, OP_bitwise_or, apply(g, OP_less_equal, a, b), apply(g, OP_isnan, b, NULL));
    return apply(g, OP_logical_not, precedes(g, b, a, true), NULL);
}

/* Complex values go by which of their parts are NaN, and then part by part. */
static struct node *comes_first(struct graph *g, const struct value *a, const struct value *b, bool or_equals)
{
    struct node *first = precedes(g, a->parts[count_parts(a) - 1], b->parts[count_parts(b) - 1], or_equals);
    for (int key = 0; a->kind == VALUE_COMPLEX && key < 3; key++) {
        struct node *own = key ? apply(g, OP_isnan, a->parts[2 - key], NULL) : a->parts[0];
        struct node *other = key ? apply(g, OP_isnan, b->parts[2 - key], NULL) : b->parts[0];
        first = choose(g, first, precedes(g, own, other, true), precedes(g, own, other, false));
    }
    return first;
}

static struct value as_searchable(struct graph *g, const struct value *given)
{
    struct value x = as_any_array(g, given);
    return x.kind == VALUE_COMPLEX ? x : as_dense(g, &x);
}

/* A binary search, written out: each round settles one bit of the answer. */
struct value call_searchsorted(struct graph *g, const struct value *args, int variant)
{
    (void)variant;
    struct value a = as_searchable(g, &args[0]), v = as_searchable(g, &args[1]);
    bool is_right = is_text(&args[2], "right");
    if (is_given(&args[2]) && !is_right && !is_text(&args[2], "left"))
        graph_fail(g, HM_BAD_REQUEST, "the side is \"left\" or \"right\", not %s",
                   source_of(g, &args[2]).text);
    if (a.dense->shape.rank != 1)
        graph_fail(g, HM_SHAPE, "searchsorted looks into a vector, which %s is not", described(g, &a).text);
    need_exact_size(g, a.dense->size);
    if (is_given(&args[3])) {
        struct value sorter = as_dense(g, &args[3]);
        struct node *pair[] = {a.dense, sorter.dense};
        if (sorter.dense->shape.rank == 1)
            match_lengths(g, pair, 2, ~0u);
        if (!shapes_equal(&pair[0]->shape, &pair[1]->shape) || sorter.dense->dtype == HM_BOOL)
            graph_fail(g, HM_SHAPE, "the sorter %s must have a position for each value of %s",
                       described(g, &sorter).text, described(g, &a).text);
        sorter.dense = pair[1];
        a = any_subscripted(g, &a, &sorter);
    }
    /* NumPy makes arrays of both first, so a number keeps all its digits. */
    hm_dtype dtype = promoted((struct type){dtype_of(&a), false}, (struct type){dtype_of(&v), false}).dtype;
    a = converted_value(g, &a, dtype);
    v = converted_value(g, &v, dtype);
    struct node *length = length_of(g, &a.dense->shape), *count = filled(g, &v.dense->shape, HM_INT64, 0);
    for (int bit = a.dense->size ? 63 - __builtin_clzll((uint64_t)a.dense->size) : -1; bit >= 0; bit--) {
        struct node *last = apply_integer(g, OP_add, count, ((int64_t)1 << bit) - 1);
        struct node *inside = apply(g, OP_less, last, length);
        struct value there = a;
        for (int part = 0; part < count_parts(&a); part++)
            there.parts[part] = elements_at(g, a.parts[part], last, inside);
        struct node *passes = apply(g, OP_bitwise_and, inside, comes_first(g, &there, &v, is_right));
        count = choose(g, passes, apply_integer(g, OP_add, last, 1), count);
    }
    return dense_value(count, false);
}

struct value call_length(struct graph *g, const struct value *args, int variant)
{
    (void)variant;
    struct shape shape = shape_of(&args[0]);
    return dense_value(shape.count ? shape.count : size_node(g, shape.size[0]), true);
}

static struct shape shape_for_count(struct graph *g, const struct value *count)
{
    if (count->dense->known)
        return vector_shape(as_size(g, count, "a size"));
    return counted_shape(g, cast(g, count->dense, HM_INT64));
}

struct value call_ordinals(struct graph *g, const struct value *args, int variant)
{
    (void)variant;
    struct shape own = shape_of(&args[0]);
    struct shape shape = own.rank ? with_length_of(vector_shape(0), &own) : shape_for_count(g, &args[0]);
    return dense_value(coordinates(g, &shape, 0), false);
}

static struct node *sums_of_weights(struct graph *g, struct shape shape, struct node *ids,
                                    struct node *inside, struct node *weights)
{
    if (g->options->deterministic) {
        shape = learnt_shape(g, shape);
        ids = with_size_learnt(g, choose(g, inside, ids, integer(g, 0)));
        weights = with_size_learnt(g, choose(g, inside, weights, number(g, weights->dtype, 0)));
        return patched_by_adding(g, filled(g, &shape, weights->dtype, 0), (struct places){.offset = ids},
                                 weights);
    }
    if (shape.size[0] > FEW_IDS || ids->size < shape.size[0] * COPIES * LEAST_TERMS_PER_SUM)
        return scattered_over(g, &shape, 0, OP_SCATTER_ADD, weights, ids, inside);
    struct shape copies = matrix_shape(COPIES, shape.size[0]);
    struct node *copy = apply_integer(g, OP_bitwise_and, coordinates(g, &ids->shape, 0), COPIES - 1);
    struct node *place = apply(g, OP_add, apply_integer(g, OP_multiply, copy, shape.size[0]), ids);
    return reduced(g, REDUCE_SUM, scattered_over(g, &copies, 0, OP_SCATTER_ADD, weights, place, inside), 1);
}

struct value call_tally(struct graph *g, const struct value *args, int variant)
{
    (void)variant;
    struct node *ids = args[0].dense, *weights = is_given(&args[2]) ? args[2].dense : NULL;
    need_exact_size(g, ids->size);
    if (!weights && ids->size <= INT32_MAX && ids->size) {
        /* Before a computed size, so that the pass that finds it also narrows the ids. */
        hm_dtype dtype =
            args[1].dense->known && as_size(g, &args[1], "a size") < UINT16_MAX ? HM_UINT16 : HM_INT32;
        struct node *narrow =
            held_privately(g, ids->dtype == dtype ? ids
                                                  : choose(g, fits(g, ids, dtype), cast(g, ids, dtype),
                                                           cast(g, integer(g, -1), dtype)));
        struct shape shape = shape_for_count(g, &args[1]);
        if (shape.size[0] <= COUNTED_SIZE) {
            struct node counts = {
                .kind = NODE_COLUMN_COUNTS, .dtype = HM_INT32, .shape = shape, .arg = {narrow}};
            return dense_value(cast(g, node_make(g, &counts), HM_INT64), false);
        }
    }
    struct shape shape = shape_for_count(g, &args[1]);
    ids = as_index(g, ids);
    struct node *inside = apply(g, OP_bitwise_and, apply_integer(g, OP_greater_equal, ids, 0),
                                apply(g, OP_less, ids, length_of(g, &shape)));
    return dense_value(weights ? sums_of_weights(g, shape, ids, inside, weights)
                               : scattered_over(g, &shape, 0, OP_SCATTER_ADD, integer(g, 1), ids, inside),
                       false);
}
