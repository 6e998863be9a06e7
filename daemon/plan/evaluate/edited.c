/* A matrix, or an edit of it, may be named, be returned, head a list, and be the first argument of a call
 * that makes an edit. Anything else counts as a use of the whole. */
#include "plan/evaluate/edited.h"

#include "plan/language/functions.h"

void edited_begin(struct graph *g, const struct program *program)
{
    bool stores = false;
    for (int name = 0; name < program->n_names; name++)
        stores |= program->names[name].is_stored;
    for (int i = 0; stores && i < program->n_terms; i++)
        if (program->terms[i].kind == TERM_REPEAT) /* which reads locals with no term */
            return;
    if (!stores || g->padding.unit)
        return;
    g->is_only_edited = POOL_NEW(&g->pool, bool, program->n_names);
    for (int name = 0; name < program->n_names; name++)
        g->is_only_edited[name] = !dtype_is_complex(g->arguments[name].form.dtype);
}

bool is_only_edited(const struct graph *g, int base)
{
    return g->is_only_edited && g->is_only_edited[base];
}

void note_whole_use(struct graph *g, int base)
{
    if (g->is_only_edited && base >= 0)
        g->is_only_edited[base] = false;
}

static int base_of_array(const struct graph *g, const struct value *value)
{
    return value->kind == VALUE_DENSE    ? base_of(g, value->dense, NULL)
           : value->kind == VALUE_SPARSE ? base_of(g, value->sparse->values, value->sparse->indptr)
                                         : -1;
}

static int base_within(const struct graph *g, const struct value *value)
{
    return base_of_array(g, is_sequence(value) && value->count ? value->items : value);
}

void note_value_used(struct graph *g, const struct value *value)
{
    if (g->is_only_edited)
        note_whole_use(g, base_within(g, value));
}

/* What these give depends on their first argument's length in no other way than an edit does. */
static bool may_edit(const struct function *function)
{
    static const char *const names[] = {"put", "_assign", "concatenate", "vstack", "hstack", "append"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(function->name, names[i]) == 0)
            return true;
    return false;
}

static bool passes_on(const struct graph *g, const struct term *term, const struct value *operand, int index,
                      const struct value *result, const struct edit *latest)
{
    switch (term->kind) {
    case TERM_RETURN: return true;
    case TERM_TUPLE:
    case TERM_LIST: return index == 0 && !is_sequence(operand);
    case TERM_CALL:
        return term->call.parameter[index] == 0 && may_edit(term->call.function) && g->edits != latest &&
               base_of_array(g, result) == base_within(g, operand);
    default: return false;
    }
}

void note_operands(struct graph *g, const struct term *term, const struct value *operands,
                   const struct value *result, const struct edit *latest)
{
    for (int i = 0; g->is_only_edited && i < term->count; i++)
        if (!passes_on(g, term, &operands[i], i, result, latest))
            note_value_used(g, &operands[i]);
}

void edited_end(struct graph *g)
{
    int count = 0;
    for (const struct edit *edit = g->edits; edit; edit = edit->next, count++)
        if (!edit->is_stored)
            note_whole_use(g, edit->base);
    /* With more, the use of an early one may have gone unnoticed. */
    for (int r = 0; r < g->n_results && count <= MOST_EDITS_SEARCHED; r++)
        g->results[r].fits_any_base =
            g->results[r].role != RESULT_WHOLE && is_only_edited(g, g->results[r].base);
}
