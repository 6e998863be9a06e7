#include "plan/graph/edits.h"

struct edit *edit_of(const struct graph *g, const struct node *values, const struct node *indptr)
{
    struct edit *edit = g->edits;
    for (int i = 0; edit && i < MOST_EDITS_SEARCHED; i++, edit = edit->next)
        if (edit->result == values && edit->indptr == indptr)
            return edit;
    return NULL;
}

static bool is_whole_and_stored(const struct graph *g, const struct node *values, const struct node *indptr)
{
    if (values->kind != NODE_INPUT || values->op != PART_VALUES)
        return false;
    const struct argument *argument = &g->arguments[values->detail];
    bool is_whole = indptr ? indptr->kind == NODE_INPUT && indptr->detail == values->detail
                           : argument->form.layout == HM_DENSE;
    return is_whole && argument->is_stored;
}

int base_of(const struct graph *g, const struct node *values, const struct node *indptr)
{
    if (is_whole_and_stored(g, values, indptr))
        return values->detail;
    const struct edit *edit = edit_of(g, values, indptr);
    return edit ? edit->base : -1;
}

/* Fills in where an edit of this array starts. False if the array is nothing that can be edited so. */
static bool begin(const struct graph *g, const struct node *values, const struct node *indptr,
                  struct edit *edit)
{
    if ((edit->base = base_of(g, values, indptr)) < 0)
        return false;
    edit->earlier = edit_of(g, values, indptr);
    const struct form *form = &g->arguments[edit->base].form;
    return is_large_enough_to_edit(form) ||
           (!edit->ids && form_values(form) && !dtype_is_complex(form->dtype));
}

bool can_be_edited(const struct graph *g, const struct node *array)
{
    int base = base_of(g, array, NULL);
    return base >= 0 && is_large_enough_to_edit(&g->arguments[base].form);
}

struct node *as_given(const struct graph *g, struct node *array)
{
    struct node *whole = unshaped(array);
    if (!array->size || g->padding.unit)
        return NULL;
    if (whole->kind == NODE_CONSTANT || whole->kind == NODE_SCALAR_INPUT)
        return whole;
    return is_mapped_copy(g, whole) ? whole->arg[0] : NULL;
}

static struct edit *add(struct graph *g, struct edit edit)
{
    edit.next = edit.result ? g->edits : NULL;
    struct edit *kept = pool_copy(&g->pool, &edit, sizeof edit);
    if (edit.result)
        g->edits = kept;
    return kept;
}

void note_replaced(struct graph *g, const struct node *result, const struct node *array, struct node *ids,
                   struct given_ids given, struct node *rows)
{
    struct edit edit = {result, .ids = ids, .given_ids = given, .rows = rows};
    if (result != array && begin(g, array, NULL, &edit))
        add(g, edit);
}

void note_appended(struct graph *g, const struct node *result, struct node *const *parts, int count)
{
    struct edit edit = {0};
    if (result == parts[0] || !begin(g, parts[0], NULL, &edit))
        return;
    for (int i = 1; i < count; i++) {
        edit.result = i == count - 1 ? result : NULL;
        edit.rows = parts[i];
        edit.earlier = add(g, edit);
    }
}

void note_sparse_appended(struct graph *g, const struct sparse *result, const struct sparse *array,
                          struct sparse rows)
{
    struct edit edit = {result->values, result->indptr, .sparse_rows = rows};
    if (!begin(g, array->values, array->indptr, &edit) || g->arguments[edit.base].form.rank != 2)
        return;
    struct node *before =
        edit.earlier
            ? edit.earlier->entries
            : node_make(g, &(struct node){.kind = NODE_SCALAR_INPUT, .dtype = HM_INT64, .detail = edit.base});
    edit.sparse_rows.indptr = apply(g, OP_add, rows.indptr, cast(g, before, HM_INT32));
    edit.entries = apply(g, OP_add, before, length_of(g, &rows.values->shape));
    add(g, edit);
}

void edit_in_order(struct graph *g, const struct edit *edit, struct node **rows, struct node **ids)
{
    *rows = edit->rows;
    *ids = edit->ids;
    int64_t count = edit->ids->size;
    if (count < 2)
        return;
    struct node *order = sorted(g, edit->ids, count, SORT_POSITIONS),
                *ascending = sorted(g, edit->ids, count, 0);
    struct node *next = apply_integer(g, OP_add, coordinates(g, &ascending->shape, 0), 1);
    struct node *has_next = apply_integer(g, OP_less, next, count);
    struct node *is_repeated =
        apply(g, OP_bitwise_and, has_next,
              apply(g, OP_equal, elements_at(g, ascending, next, has_next), ascending));
    *ids = choose(g, is_repeated, integer(g, -1), ascending);

    struct stored_view source = strided(g, edit->rows);
    struct shape column = with_unit_axes(edit->rows->shape, ~1u);
    struct node *offset = apply_integer(g, OP_multiply, reshaped(g, order, &column), source.view.stride[0]);
    source.view.stride[0] = 0;
    *rows = gathered(g, &source, &edit->rows->shape, offset, NULL);
}
