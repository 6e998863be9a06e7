/* Arrays made from lists: literals, concatenate and stack. */
#include "plan/language/functions.h"

/* So many scalars are picked by position inside whatever uses them, and take no memory. */
enum { MAX_PICKED_SCALARS = 32 };

static struct type common_type(struct graph *g, const struct value *arrays, int count)
{
    struct type *types = POOL_NEW(&g->pool, struct type, count);
    for (int i = 0; i < count; i++) {
        struct value array = as_dense(g, &arrays[i]);
        types[i] = type_of(&array);
    }
    return all_promoted(types, count);
}

static struct node *joined(struct graph *g, struct node **parts, int count, int axis)
{
    if (count == 1)
        return parts[0];
    struct shape shape = parts[0]->shape;
    for (int i = 1; i < count; i++)
        shape.size[axis] += parts[i]->shape.size[axis];
    filled(g, &shape, HM_BOOL, 0); /* refuses a shape that is too large */
    struct view target = view_contiguous(&shape);
    struct node *piece = NULL;
    for (int i = 0; i < count; i++) {
        piece = piece_stored(g, piece, parts[i], &target);
        target.offset += parts[i]->shape.size[axis] * target.stride[axis];
    }
    return assembled(g, &shape, parts[0]->dtype, piece);
}

static struct node *vector_of(struct graph *g, struct node **scalars, int count)
{
    int n_runs = 0;
    for (int first = 0; first < count; first += MAX_PICKED_SCALARS) {
        struct shape shape = vector_shape(min64(count - first, MAX_PICKED_SCALARS));
        struct node *run = broadcast(g, scalars[first], &shape), *position = coordinates(g, &shape, 0);
        for (int i = 1; i < shape.size[0]; i++)
            run = choose(g, apply_integer(g, OP_equal, position, i), scalars[first + i], run);
        scalars[n_runs++] = run;
    }
    return joined(g, scalars, n_runs, 0);
}

static struct value stacked(struct graph *g, const struct value *arrays, int count, int axis)
{
    struct type type = common_type(g, arrays, count);
    const struct shape *first = &arrays[0].dense->shape;
    struct shape shape = {.rank = first->rank + 1};
    check_rank(g, shape.rank);
    for (int d = 0; d < shape.rank; d++)
        shape.size[d] = d == axis ? 1 : first->size[d - (d > axis)];
    struct node **parts = POOL_NEW(&g->pool, struct node *, count);
    for (int i = 0; i < count; i++) {
        if (!shapes_equal(first, &arrays[i].dense->shape))
            graph_fail(g, HM_SHAPE, "cannot stack %s with %s: they need the same shape",
                       described(g, &arrays[0]).text, described(g, &arrays[i]).text);
        parts[i] = converted(g, &arrays[i], type.dtype);
        if (first->rank)
            parts[i] = reshaped(g, parts[i], &shape);
    }
    return dense_value(first->rank ? joined(g, parts, count, axis) : vector_of(g, parts, count), type.weak);
}

static struct value array_from(struct graph *g, const struct value *value, hm_dtype dtype, int depth)
{
    if (value->kind == VALUE_DENSE || value->kind == VALUE_SPARSE)
        return *value;
    if (value->kind == VALUE_COMPLEX)
        refuse_complex(g, value);
    if (!is_sequence(value))
        trap_fail(&g->trap, HM_DTYPE, value->span, "%s is not an array or a number",
                  source_of(g, value).text);
    check_rank(g, depth + 1);
    struct shape none = vector_shape(0);
    struct value array = dense_value(filled(g, &none, HM_FLOAT64, 0), true);
    if (value->count) {
        graph_spend(g, value->count);
        struct value *items = POOL_NEW(&g->pool, struct value, value->count);
        for (int i = 0; i < value->count; i++) {
            items[i] = array_from(g, &value->items[i], dtype, depth + 1);
            if (items[i].kind == VALUE_DENSE)
                items[i].dense = with_size_learnt(g, items[i].dense);
            if (dtype && items[i].kind == VALUE_DENSE) {
                items[i].dense = converted(g, &items[i], dtype);
                items[i].weak = false;
            }
        }
        array = stacked(g, items, value->count, 0);
    }
    array.span = value->span;
    return array;
}

struct value as_array(struct graph *g, const struct value *value)
{
    return array_from(g, value, HM_NO_DTYPE, 0);
}

struct value as_array_of(struct graph *g, const struct value *value, hm_dtype dtype)
{
    return array_from(g, value, dtype, 0);
}

struct value as_dense(struct graph *g, const struct value *value)
{
    if (value->kind == VALUE_SPARSE)
        graph_fail(g, HM_DTYPE, "%s needs a dense array, and %s is sparse: write dense(%s)",
                   excerpt_of(g->text, g->span).text, source_of(g, value).text, source_of(g, value).text);
    return as_array(g, value);
}

static struct value *arrays_in(struct graph *g, const struct value *list)
{
    if (!is_sequence(list) || list->count == 0)
        graph_fail(g, HM_SHAPE,
                   "%s is not a list of arrays: write them in brackets, as in concatenate([a, b])",
                   source_of(g, list).text);
    graph_spend(g, list->count);
    struct value *arrays = POOL_NEW(&g->pool, struct value, list->count);
    for (int i = 0; i < list->count; i++)
        arrays[i] = as_dense(g, &list->items[i]);
    return arrays;
}

struct value call_stack(struct graph *g, const struct value *args, int variant)
{
    (void)variant;
    struct value *arrays = arrays_in(g, &args[0]);
    return stacked(g, arrays, args[0].count, is_given(&args[1]) ? as_axis(g, &args[1], &arrays[0], 1) : 0);
}

static struct node *ready_to_join(struct graph *g, struct node *x, int variant, const struct value *axis)
{
    struct shape row = matrix_shape(1, x->size);
    if (variant == JOIN_ROWS && x->shape.rank < 2)
        return reshaped(g, x, &row);
    return axis->kind == VALUE_NONE || (variant == JOIN_COLUMNS && x->shape.rank == 0) ? flattened(g, x) : x;
}

/* One vector after another. Their sizes need not be known yet. */
static struct node *in_a_row(struct graph *g, struct node *first, struct node *second,
                             const struct shape *shape)
{
    struct node *position = coordinates(g, shape, 0), *split = length_of(g, &first->shape);
    struct node *is_early = apply(g, OP_less, position, split);
    return choose(g, is_early, elements_at(g, first, position, is_early),
                  elements_at(g, second, apply(g, OP_subtract, position, split),
                              apply(g, OP_logical_not, is_early, NULL)));
}

static struct sparse one_below_another(struct graph *g, struct sparse above, struct sparse below)
{
    struct node *n_above = length_of(g, &above.values->shape);
    struct shape entries = counted_shape(g, apply(g, OP_add, n_above, length_of(g, &below.values->shape)));
    struct sparse whole = {.rows = above.rows + below.rows, .columns = above.columns};
    struct shape shape = sparse_shape(&whole);
    check_sparse_shape(g, &shape);
    if (!entries.count && entries.size[0] > MAX_SPARSE_SIZE)
        graph_fail(g, HM_TOO_LARGE, "%s has more than the %d entries that a sparse array may",
                   excerpt_of(g->text, g->span).text, MAX_SPARSE_SIZE);
    whole.values = in_a_row(g, above.values, below.values, &entries);
    whole.indices = in_a_row(g, above.indices, below.indices, &entries);
    struct node *offsets = apply(g, OP_add, below.indptr, cast(g, n_above, HM_INT32));
    below.is_vector = false;
    whole.indptr = joined(g, (struct node *[]){above.indptr, sliced(g, offsets, 0, 1, below.rows, 1)}, 2, 0);
    note_sparse_appended(g, &whole, &above, below);
    return whole;
}

static bool are_all_sparse(const struct value *list)
{
    bool are_sparse = is_sequence(list) && list->count;
    for (int i = 0; are_sparse && i < list->count; i++)
        are_sparse = list->items[i].kind == VALUE_SPARSE;
    return are_sparse;
}

/* As scipy.sparse.vstack and hstack. Side by side is the transposes one below another. */
static struct value sparse_concatenated(struct graph *g, const struct value *args, int variant)
{
    const struct value *arrays = args[0].items;
    int count = args[0].count;
    bool are_vectors = true;
    struct type type = type_of(&arrays[0]);
    for (int i = 0; i < count; i++) {
        type = promoted(type, type_of(&arrays[i]));
        are_vectors &= arrays[i].sparse->is_vector;
        if (variant != JOIN_ROWS && arrays[i].sparse->is_vector != arrays[0].sparse->is_vector)
            graph_fail(g, HM_SHAPE, "cannot join %s and %s: they need the same number of axes",
                       described(g, &arrays[0]).text, described(g, &arrays[i]).text);
    }
    if (args[1].kind == VALUE_NONE && !are_vectors)
        graph_fail(g, HM_SHAPE, "sparse matrices are joined along an axis: give 0 or 1");
    int axis = is_given(&args[1]) ? as_axis(g, &args[1], &arrays[0], 0) : variant == JOIN_COLUMNS;
    bool gives_vector = are_vectors && variant != JOIN_ROWS, is_sideways = gives_vector || axis == 1;
    struct sparse whole = {0};
    for (int i = 0; i < count; i++) {
        struct sparse part =
            sparse_plain(g, is_sideways ? sparse_transpose(*arrays[i].sparse) : *arrays[i].sparse);
        part.values = cast(g, part.values, sparse_type(type.dtype));
        part.is_vector = false;
        if (i && part.columns != whole.columns)
            graph_fail(g, HM_SHAPE, "cannot join %s and %s along axis %d: their other sizes must be equal",
                       described(g, &arrays[0]).text, described(g, &arrays[i]).text, axis);
        whole = i ? one_below_another(g, whole, part) : part;
    }
    if (is_sideways)
        whole = sparse_transpose(whole);
    if (gives_vector) {
        whole = sparse_plain(g, whole);
        whole.is_vector = true;
    }
    return sparse_value(g, whole);
}

struct value call_concatenate(struct graph *g, const struct value *args, int variant)
{
    if (are_all_sparse(&args[0]))
        return sparse_concatenated(g, args, variant);
    struct value *arrays = arrays_in(g, &args[0]);
    int count = args[0].count;
    for (int i = 0; i < count; i++)
        arrays[i].dense = ready_to_join(g, arrays[i].dense, variant, &args[1]);
    if (arrays[0].dense->shape.rank == 0)
        graph_fail(g, HM_SHAPE, "%s has no axis to join along: use stack", described(g, &arrays[0]).text);
    int axis = is_given(&args[1]) ? as_axis(g, &args[1], &arrays[0], 0)
                                  : variant == JOIN_COLUMNS && arrays[0].dense->shape.rank > 1;
    struct type type = common_type(g, arrays, count);
    struct shape across = with_unit_axes(arrays[0].dense->shape, 1u << axis);
    struct node **parts = POOL_NEW(&g->pool, struct node *, count);
    for (int i = 0; i < count; i++) {
        struct shape own = with_unit_axes(arrays[i].dense->shape, 1u << axis);
        if (!shapes_equal(&across, &own))
            graph_fail(g, HM_SHAPE,
                       "cannot join %s and %s along axis %d: all their other sizes must be equal",
                       described(g, &arrays[0]).text, described(g, &arrays[i]).text, axis);
        parts[i] = converted(g, &arrays[i], type.dtype);
    }
    struct node *result = joined(g, parts, count, axis);
    if (axis == 0)
        note_appended(g, result, parts, count);
    return dense_value(result, type.weak);
}
