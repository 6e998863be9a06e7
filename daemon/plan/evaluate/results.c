#include "plan/evaluate/results.h"

#include "plan/evaluate/edited.h"
#include "plan/language/complex.h"

/* A job that has learnt a size may have to be planned again, so its outputs get their places only at the end.
 */
static bool can_be_mapped(const struct graph *g, const struct form *form)
{
    return !g->options->n_learnt && greatest_size(g, form_bytes(form)) <= MAX_MAPPED_BYTES;
}

static void add_result(struct graph *g, const struct value *value, int name)
{
    g->span = value->span;
    struct value array = as_any_array(g, value);
    struct shape shape = shape_of(&array);
    need_padding_last(g, &shape);
    struct graph_result result = {.form = {.dtype = dtype_of(&array), .rank = shape.rank}, .name = name};
    memcpy(result.form.shape, shape.size, sizeof shape.size);
    if (array.kind != VALUE_SPARSE && shape.count) {
        result.form.shape[0] = 0;
        result.nnz = shape.count;
    }
    if (array.kind == VALUE_COMPLEX)
        array = dense_value(interleaved(g, &array), false);
    if (array.kind == VALUE_SPARSE) {
        struct sparse sparse = sparse_plain(g, *array.sparse);
        result.form.layout = HM_CSR;
        result.form.nnz = sparse.values->shape.count ? 0 : sparse.values->size;
        result.nnz = length_of(g, &sparse.values->shape);
        result.part[PART_VALUES] = held_privately(g, sparse.values);
        result.part[PART_INDPTR] = held_privately(g, sparse.indptr);
        result.part[PART_INDICES] = held_privately(g, sparse.indices);
    } else if (name < 0 && !shape.count && can_be_mapped(g, &result.form)) {
        result.part[PART_VALUES] = node_make(g, &(struct node){.kind = NODE_OUTPUT,
                                                               .dtype = array.dense->dtype,
                                                               .detail = g->n_results,
                                                               .shape = array.dense->shape,
                                                               .arg = {array.dense}});
    } else {
        result.part[PART_VALUES] = held_privately(g, array.dense);
    }
    POOL_PUSH(&g->pool, g->results, g->n_results, result);
}

static struct graph_result *add_edit_result(struct graph *g, struct value value, int name,
                                            enum result_role role, int base)
{
    value.span = g->span;
    add_result(g, &value, name);
    struct graph_result *result = &g->results[g->n_results - 1];
    result->role = role;
    result->base = base;
    return result;
}

/* The engine reads what is given only after the outputs are in their places, which may be the same memory. */
static bool may_give(const struct graph *g, const struct edit *edit)
{
    return (!g->n_results || g->results[0].name >= 0) &&
           !dtype_is_complex(g->arguments[edit->base].form.dtype);
}

static void give(struct graph_result *result, struct node *given)
{
    result->part[PART_VALUES] = given;
    result->is_given = true;
}

static void add_edit(struct graph *g, const struct edit *edit, int name)
{
    const struct form *base = &g->arguments[edit->base].form;
    struct node *rows = edit->rows, *ids = may_give(g, edit) ? edit->given_ids.node : NULL;
    bool gives_ids = ids != NULL;
    if (edit->ids && !gives_ids) {
        edit_in_order(g, edit, &rows, &ids);
        note_whole_use(g, edit->base);
    }
    struct value value = !rows                           ? sparse_value(g, edit->sparse_rows)
                         : dtype_is_complex(base->dtype) ? from_interleaved(g, rows, base->rank, false)
                                                         : dense_value(rows, false);
    struct node *given = rows && may_give(g, edit) ? as_given(g, rows) : NULL;
    struct graph_result *result =
        add_edit_result(g, value, name, ids ? RESULT_ROWS : RESULT_APPENDED, edit->base);
    if (given && given->kind == NODE_INPUT)
        give(result, given);
    if (ids)
        result = add_edit_result(g, dense_value(ids, false), name, RESULT_ROW_IDS, edit->base);
    if (gives_ids) {
        give(result, ids);
        result->out_of_range = edit->given_ids.out_of_range;
    }
}

static void add_edits(struct graph *g, struct edit *last, int name)
{
    struct edit **edits = NULL;
    int count = 0;
    for (struct edit *edit = last; edit; edit = edit->earlier)
        POOL_PUSH(&g->pool, edits, count, edit); /* NOLINT(bugprone-sizeof-expression) */
    while (count--) {
        add_edit(g, edits[count], name);
        edits[count]->is_stored = true;
    }
}

static bool is_worth_an_edit(const struct graph *g, int base, int name)
{
    return is_large_enough_to_edit(&g->arguments[base].form) || (base == name && is_only_edited(g, base));
}

void add_store(struct graph *g, const struct value *array, int name)
{
    const struct sparse *sparse = array->kind == VALUE_SPARSE ? array->sparse : NULL;
    struct edit *edit =
        !sparse ? edit_of(g, array->kind == VALUE_COMPLEX ? interleaved(g, array) : array->dense, NULL)
        : sparse->transposed || sparse->drops_zeros || sparse->is_vector
            ? NULL
            : edit_of(g, sparse->values, sparse->indptr);
    if (edit && g->arguments[edit->base].form.dtype == dtype_of(array) &&
        is_worth_an_edit(g, edit->base, name)) {
        add_edits(g, edit, name);
    } else {
        note_value_used(g, array);
        add_result(g, array, name);
    }
}

void add_outputs(struct graph *g, struct value value)
{
    if (value.kind != VALUE_TUPLE)
        add_result(g, &value, -1);
    for (int i = 0; value.kind == VALUE_TUPLE && i < value.count; i++)
        add_result(g, &value.items[i], -1);
}
