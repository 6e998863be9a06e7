/* Writes through subscripts. Each function gives the changed array. */
#include "plan/language/subscripts.h"

/* A smaller array is better made anew, by a step that can do more besides. */
enum { LEAST_BYTES_PATCHED = 64 << 10 };

struct assignment {
    struct selection selection;
    struct value values; /* in the array's dtype */
    bool weak;
};

/* As in NumPy, values may have more axes than their place, if those have size 1. */
static struct node *within_rank(struct graph *g, struct node *values, int64_t rank)
{
    if (values->shape.rank <= rank)
        return values;
    values = with_size_learnt(g, values);
    struct shape shape = values->shape;
    while (shape.rank > rank && shape.size[0] == 1)
        memmove(shape.size, shape.size + 1, sizeof *shape.size * (size_t)--shape.rank);
    return reshaped(g, values, &shape);
}

static struct assignment assignment_of(struct graph *g, const struct value *args)
{
    struct value x = as_dense(g, &args[0]), values = as_dense(g, &args[2]);
    need_exact_size(g, x.dense->size);
    need_exact_size(g, values.dense->size);
    struct type type = x.weak ? promoted(type_of(&x), type_of(&values)) : type_of(&x);
    x.dense = converted(g, &x, type.dtype);
    struct assignment a = {selection_of(g, &x, &args[1]), values, type.weak};
    need_exact_size(g, shape_size(&a.selection.shape));
    need_exact_size(g, shape_size(&a.selection.ids_shape));
    a.values.dense = within_rank(g, converted(g, &values, type.dtype),
                                 a.selection.shape.rank + a.selection.ids_shape.rank);
    a.values.weak = false;
    return a;
}

/* Whether every id gets the same values. */
static bool values_repeat(const struct assignment *a)
{
    const struct selection *selection = &a->selection;
    const struct shape *own = &a->values.dense->shape;
    int64_t first = selection->ids_place + own->rank - selection->shape.rank - selection->ids_shape.rank;
    for (int64_t d = max64(first, 0); d < first + selection->ids_shape.rank; d++)
        if (own->size[d] != 1)
            return false;
    return true;
}

/* The selected shape, with these sizes in the place of the one that the ids have. */
static struct shape with_ids_axis_as(struct graph *g, const struct selection *selection,
                                     const struct shape *sizes)
{
    struct selection other = *selection;
    other.ids_shape = *sizes;
    return selected_shape(g, &other);
}

/* A choice at each element that the mask covers, which needs no size. NULL if the values do not allow it. */
static struct node *chosen_by_mask(struct graph *g, struct assignment *a)
{
    struct selection *selection = &a->selection;
    struct node *x = selection->array.dense, *mask = selection->mask;
    if (selection->shape.rank + mask->shape.rank > HM_MAX_RANK ||
        (x->shape.count && selection->shape.rank + x->shape.rank > 1))
        return NULL;
    struct value values = a->values;
    struct shape along = vector_shape(1), spread = with_unit_axes(mask->shape, ~0u);
    if (!values_repeat(a)) {
        const struct shape *own = &values.dense->shape;
        if (own->count != selection->ids_shape.count || selection->ids_place ||
            own->rank != selection->shape.rank + 1 ||
            !(values.dense = unselected(g, values.dense, &(struct node *){0})))
            return NULL;
        along = flattened(g, mask)->shape;
        spread = mask->shape;
    } else if (values.dense->shape.count) {
        return NULL;
    }
    struct shape listed = with_ids_axis_as(g, selection, &along),
                 region = with_ids_axis_as(g, selection, &mask->shape);
    spread = with_ids_axis_as(g, selection, &spread);
    struct node *new = reshaped(g, broadcast_value(g, &values, x->dtype, &listed), &spread);

    struct view whole = view_contiguous(&x->shape), others = view_through(selection, &whole);
    struct view target = {.offset = others.offset}, own = view_contiguous(&mask->shape), of_mask = {0};
    for (int d = 0, kept = 0; d < region.rank; d++) {
        int in_mask = d - selection->ids_place;
        bool is_masked = in_mask >= 0 && in_mask < mask->shape.rank;
        target.stride[d] = is_masked ? whole.stride[selection->mask_axis + in_mask] : others.stride[kept++];
        of_mask.stride[d] = is_masked ? own.stride[in_mask] : 0;
    }
    new = choose(g, view_of(g, mask, &region, &of_mask), new, view_of(g, x, &region, &target));
    return patched(g, x, (struct places){.view = target}, new);
}

/* The values in the selected shape. */
static struct node *fitted_values(struct graph *g, struct assignment *a)
{
    struct selection *selection = &a->selection;
    struct shape shape = selected_shape(g, selection);
    if (a->values.dense->shape.rank != shape.rank || selection->ids_place || !selection->ids_shape.rank) {
        if (a->values.dense->shape.rank == shape.rank && shape.rank) {
            struct node *pair[] = {filled(g, &shape, HM_BOOL, 0), a->values.dense};
            match_lengths(g, pair, 2, 1);
            a->values.dense = pair[1];
        }
        a->values.dense = with_size_learnt(g, a->values.dense);
        return broadcast_value(g, &a->values, a->values.dense->dtype, &shape);
    }
    struct node *arrays[NEW_AXIS + 2] = {a->values.dense};
    int count = 1;
    for (int i = 0; i <= NEW_AXIS; i++)
        if (selection->ids[i])
            arrays[count++] = broadcast(g, selection->ids[i], &selection->ids_shape);
    match_lengths(g, arrays, count, ~1u);
    a->values.dense = arrays[0];
    selection->ids_shape = arrays[1]->shape;
    for (int i = NEW_AXIS; i >= 0; i--)
        if (selection->ids[i])
            selection->ids[i] = arrays[--count];
    shape = selected_shape(g, selection);
    return broadcast_value(g, &a->values, a->values.dense->dtype, &shape);
}

/* Of the points that have the same ids, true for the last. */
static struct node *last_of_repeated(struct graph *g, struct selection *selection)
{
    const struct shape *own = &selection->array.dense->shape;
    struct node *key = integer(g, 0);
    int64_t extent = 1;
    for (int axis = (int)own->rank - 1; axis >= 0; axis--) {
        if (!selection->ids[axis])
            continue;
        key = apply(g, OP_add, key, apply_integer(g, OP_multiply, selection->ids[axis], extent));
        extent *= own->size[axis];
    }
    struct node *is_last =
        is_last_of_its_key(g, flattened(g, broadcast(g, key, &selection->ids_shape)), extent);
    return for_each_selected(g, selection, reshaped(g, is_last, &selection->ids_shape));
}

/* With the error that checked_ids() would give, for any number of rows. */
static struct given_ids given_ids_of(struct graph *g, const struct value *x, const struct value *subscript)
{
    bool is_several = subscript->kind == VALUE_TUPLE && subscript->count;
    const struct value *first = is_several ? subscript->items : subscript;
    if (g->reached || (first->kind != VALUE_DENSE && first->kind != VALUE_LIST))
        return (struct given_ids){0};
    struct value ids = as_dense(g, first);
    struct node *given = as_given(g, ids.dense);
    if (!given || !dtype_is_integer(given->dtype) || given->size > MOST_GIVEN_IDS)
        return (struct given_ids){0};
    const struct shape *shape = &x->dense->shape;
    const char rows[] = {LENGTH_MARK, '1', '\0'};
    struct error fault;
    (void)fail(
        &fault, HM_SHAPE,
        "the index %s is out of range for axis 0 of %s (%s%s%.89s): it must be at least -%s and below %s",
        source_of(g, &ids).text, source_of(g, x).text, rows, shape->rank > 1 ? "x" : "",
        shape->rank > 1 ? shape_text(shape->rank - 1, shape->size + 1).text : "", rows, rows);
    error_place(&fault, g->span);
    return (struct given_ids){given, pool_copy(&g->pool, &fault, sizeof fault)};
}

/* Whole rows of a stored matrix are an edit of it. */
static void note_rows(struct graph *g, const struct selection *selection, const struct value *subscript,
                      struct node *result, struct node *values)
{
    struct node *x = selection->array.dense, *ids = selection->ids[0];
    const struct range *first = &selection->range[0];
    struct shape rows = x->shape;
    int skipped = first->step != 0;
    if (!rows.rank || values->shape.count || selection->shape.rank != rows.rank - 1 + skipped ||
        selection->truth)
        return;
    for (int d = 1; d < rows.rank; d++)
        if (selection->range[d].step != 1 || selection->range[d].size != rows.size[d])
            return;
    if (values->size > x->size / 2 || !can_be_edited(g, x))
        return;
    if (!ids) {
        struct shape list = vector_shape(skipped ? first->size : 1);
        ids = positions(g, &list, &(struct view){first->start, {first->step}});
    }
    rows.size[0] = ids->size;
    note_replaced(g, result, x, flattened(g, ids), given_ids_of(g, &selection->array, subscript),
                  reshaped(g, values, &rows));
}

/* A patch takes a late size only in a vector of ids. */
static void ready_for_patch(struct graph *g, struct assignment *a, const struct value *args)
{
    if (a->selection.array.dense->shape.count) {
        struct value known[] = {args[0], args[1], args[2]};
        known[0].dense = with_size_learnt(g, known[0].dense);
        *a = assignment_of(g, known);
    }
    if (a->selection.ids_shape.rank > 1)
        learn_size_of_ids(g, &a->selection);
}

static struct places places_of(struct graph *g, struct selection *selection)
{
    struct view whole = view_contiguous(&selection->array.dense->shape);
    return selected_places(g, selection, &whole);
}

struct value call_assign(struct graph *g, const struct value *args, int variant)
{
    (void)variant;
    struct assignment a = assignment_of(g, args);
    struct selection *selection = &a.selection;
    struct node *result = selection->mask ? chosen_by_mask(g, &a) : NULL;
    if (result)
        return dense_value(result, a.weak);
    ready_for_patch(g, &a, args);
    bool may_clash = !selection->mask && !values_repeat(&a);
    struct node *values = fitted_values(g, &a);
    struct places places = places_of(g, selection);
    if (may_clash && shape_size(&selection->ids_shape) > 1 && selection->array.dense->size)
        places.condition = last_of_repeated(g, selection);
    result = patched(g, selection->array.dense, places, values);
    note_rows(g, selection, &args[1], result, values);
    return dense_value(result, a.weak);
}

struct value call_add_at(struct graph *g, const struct value *args, int variant)
{
    (void)variant;
    struct assignment a = assignment_of(g, args);
    ready_for_patch(g, &a, args);
    struct value terms = as_dense(g, &args[2]);
    if (dtype_is_float(dtype_of(&terms)) && terms.dense->size && !dtype_is_float(a.values.dense->dtype))
        graph_fail(g, HM_DTYPE, "%s is %s, so each sum would be rounded: convert it, or %s, with astype",
                   source_of(g, &args[0]).text, dtype_name(a.values.dense->dtype), source_of(g, &terms).text);
    if (g->options->deterministic && dtype_is_float(a.values.dense->dtype)) {
        learn_size_of_ids(g, &a.selection);
        a.values.dense = with_size_learnt(g, a.values.dense);
    }
    struct node *x = a.selection.array.dense, *values = fitted_values(g, &a);
    struct places places = places_of(g, &a.selection);
    places.offset = places.offset ? places.offset : integer(g, 0);
    return dense_value(patched_by_adding(g, x, places, values), a.weak);
}

struct value call_put(struct graph *g, const struct value *args, int variant)
{
    (void)variant;
    struct value x = as_dense(g, &args[0]), rows = as_dense(g, &args[2]);
    const struct shape *own = &x.dense->shape;
    if (own->rank == 0)
        graph_fail(g, HM_SHAPE, "%s has no rows to replace", described(g, &x).text);
    struct node *ids = checked_ids(g, &args[1], &x, 0);
    need_exact_size(g, x.dense->size);
    need_exact_size(g, ids->size);
    struct type type = x.weak ? promoted(type_of(&x), type_of(&rows)) : type_of(&x);
    struct shape given = ids->shape, listed = *own, column = with_unit_axes(*own, ~1u);
    check_rank(g, given.rank + own->rank - 1);
    for (int d = 1; d < own->rank; d++)
        given.size[given.rank++] = own->size[d];
    listed.size[0] = ids->size;
    struct node *new_rows = reshaped(g, broadcast_value(g, &rows, type.dtype, &given), &listed);
    ids = flattened(g, ids);
    struct node *old = converted(g, &x, type.dtype);
    if (old->size * (int64_t)dtype_size(old->dtype) >= LEAST_BYTES_PATCHED && new_rows->size <= old->size / 2)
        return call_assign(g, (struct value[]){x, as_dense(g, &args[1]), rows}, 0);

    /* Which of the new rows lands on each old one, or -1. */
    struct stored_view source = strided(g, new_rows);
    struct node *winner =
        scattered_over(g, &column, -1, OP_SCATTER_MAX, coordinates(g, &ids->shape, 0), ids, NULL);
    struct node *replaced = apply_integer(g, OP_greater_equal, winner, 0);
    struct node *offset = apply_integer(g, OP_multiply, winner, source.view.stride[0]);
    source.view.stride[0] = 0;
    struct node *result = choose(g, replaced, gathered(g, &source, own, offset, replaced), old);
    note_replaced(g, result, old, ids, (struct given_ids){0}, new_rows);
    return dense_value(result, type.weak);
}
