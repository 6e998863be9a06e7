#include "plan/evaluate/evaluate.h"

#include "plan/evaluate/edited.h"
#include "plan/evaluate/inputs.h"
#include "plan/evaluate/prelude.h"
#include "plan/evaluate/results.h"
#include "plan/language/complex.h"

struct value argument_value(struct evaluation *e, int name)
{
    return name < 0 ? (struct value){.kind = VALUE_ABSENT} : input_value(e->g, name, e->scalars);
}

struct value value_of_symbol(struct evaluation *e, int symbol)
{
    const struct symbol *entry = &e->program->symbols[symbol];
    if (e->locals[symbol].kind == VALUE_ABSENT && entry->is_argument)
        e->locals[symbol] = argument_value(e, entry->name);
    return e->locals[symbol];
}

static bool looks_like_dtype(const char *name)
{
    static const char *const families[] = {"int", "uint", "float", "complex"};
    size_t letters = strcspn(name, "0123456789");
    for (size_t i = 0; i < COUNT_OF(families); i++)
        if (name[letters] && letters == strlen(families[i]) && strncmp(name, families[i], letters) == 0)
            return true;
    return false;
}

/* What else a name with a dot may have been meant as. */
static const char *advice_for_dots(const char *name)
{
    const char *last = strrchr(name, '.') + 1;
    return function_named(last, strlen(last)) ? "to call a function, write () after it"
                                              : "store it first. An array has no attribute but T, mT, shape, "
                                                "size, ndim, dtype, real, imag and nnz";
}

static _Noreturn void refuse_name(struct evaluation *e, const struct symbol *symbol)
{
    struct graph *g = e->g;
    const char *name = symbol->text;
    const struct program_name listed =
        symbol->name < 0 ? (struct program_name){0} : e->program->names[symbol->name];
    if (symbol->name >= 0 && g->arguments[symbol->name].form.layout == HM_FUNCTION)
        graph_fail(g, HM_DTYPE, "%s is a function, not an array: to call it, give it arguments in brackets",
                   name);
    if (looks_like_dtype(name))
        graph_fail(g, HM_DTYPE, "there is no dtype %s: " DTYPE_ADVICE, name);
    if (listed.scope == NAME_OF_FOREIGN_FUNCTION)
        graph_fail(g, HM_NOT_FOUND, "no matrix is shared as %s", listed.text);
    const char *is_not = listed.scope == NAME_OF_OWN_FUNCTION ? "a parameter, a local name or a stored matrix"
                                                              : "a local name, an input or a stored matrix";
    struct nearest nearest = {.wanted = name};
    for (int other = 0; other < e->program->n_symbols; other++)
        if (strcmp(e->program->symbols[other].text, name) != 0 &&
            value_of_symbol(e, other).kind != VALUE_ABSENT)
            nearest_consider(&nearest, e->program->symbols[other].text);
    if (nearest.name && !strchr(name, '.'))
        graph_fail(g, HM_NOT_FOUND, "%s is not %s: did you mean %s?", name, is_not, nearest.name);
    graph_fail(g, HM_NOT_FOUND, "%s is not %s: %s", name, is_not,
               strchr(name, '.')                      ? advice_for_dots(name)
               : function_named(name, strlen(name))   ? "to call the function, give it arguments in brackets"
               : listed.scope == NAME_OF_OWN_FUNCTION ? "store it first"
                                                      : "send it as an input, or store it first");
}

static void check_nothing_is_missing(struct graph *g, const struct program *program)
{
    if (program->missing.name < 0)
        return;
    const struct program_name *listed = &program->names[program->missing.name];
    const char *name = listed->text + (listed->scope == NAME_OF_OWN_FUNCTION);
    g->span = program->missing.span;
    if (g->arguments[program->missing.name].place != PLACE_MISSING)
        graph_fail(g, HM_NOT_FOUND,
                   "there is no function %s: it is an array, so write * or @ after it, or index it with [ ]",
                   name);
    if (listed->scope == NAME_OF_FOREIGN_FUNCTION)
        graph_fail(g, HM_NOT_FOUND, "no function is shared as %s", name);
    refuse_function(&g->trap, g->span, name);
}

#define NO_VALUE_YET "%s has no value, since the loop that assigns it made no pass: assign it before the loop"

/* The job fails where it uses a name whose every assignment was skipped. */
static struct value if_assigned(struct graph *g, struct value value, const char *name)
{
    struct node *assigned = value.assigned_if;
    value.assigned_if = NULL;
    if (!assigned || !is_array(&value))
        return value;
    struct node *witness = checked(g, value.kind == VALUE_SPARSE ? value.sparse->indptr : value.dense,
                                   assigned, HM_NOT_FOUND, NO_VALUE_YET, name);
    if (value.kind == VALUE_COMPLEX)
        value.parts[1] = checked(g, value.parts[1], assigned, HM_NOT_FOUND, NO_VALUE_YET, name);
    if (value.kind != VALUE_SPARSE) {
        value.dense = witness;
    } else {
        struct sparse sparse = *value.sparse;
        sparse.indptr = held_privately(g, witness);
        value.sparse = sparse_value(g, sparse).sparse;
    }
    return value;
}

static struct value named_value(struct evaluation *e, const struct term *term)
{
    const struct symbol *symbol = &e->program->symbols[term->symbol];
    struct value value = term->kind == TERM_BUILT_IN ? (struct value){0} : value_of_symbol(e, term->symbol);
    if (value.kind == VALUE_ABSENT && value.count) /* it was given a prefix, which `count` names from 1 */
        symbol = &e->program->symbols[value.count - 1];
    const char *name = symbol->text;
    if (value.kind == VALUE_ABSENT)
        value = built_in_constant(e->g, name);
    if (value.kind == VALUE_ABSENT && term->kind == TERM_PREFIX)
        return (struct value){.kind = VALUE_ABSENT, .count = (int)(symbol - e->program->symbols) + 1};
    if (value.kind == VALUE_ABSENT)
        refuse_name(e, symbol);
    if (value.kind == VALUE_DENSE && value.dense->known) /* it must stay usable as a size */
        value.assigned_if = NULL;
    return if_assigned(e->g, value, name);
}

static struct value called(struct graph *g, const struct term *term, const struct value *operands)
{
    struct value args[MAX_PARAMETERS] = {0};
    for (int i = 0; i < term->count; i++)
        args[term->call.parameter[i]] = operands[i];
    return function_call(g, term->call.function, args);
}

static struct value value_of_term(struct evaluation *e, const struct term *term, const struct value *operands)
{
    struct graph *g = e->g;
    switch (term->kind) {
    case TERM_INTEGER: return dense_value(exact_literal(g, term->digits), true);
    case TERM_REAL: return dense_value(number(g, HM_FLOAT64, term->real), true);
    case TERM_IMAGINARY: return imaginary_literal(g, term->real);
    case TERM_TEXT:
        return (struct value){.kind = VALUE_TEXT,
                              .count = term->span.end - term->span.start,
                              .text = g->text + term->span.start};
    case TERM_ELLIPSIS: return (struct value){.kind = VALUE_ELLIPSIS};
    case TERM_AGAIN: return operands[-2];
    case TERM_NAME:
    case TERM_PREFIX:
    case TERM_BUILT_IN: return named_value(e, term);
    case TERM_CALL: return called(g, term, operands);
    case TERM_TUPLE: return sequence_of(g, VALUE_TUPLE, operands, term->count);
    case TERM_LIST: return sequence_of(g, VALUE_LIST, operands, term->count);
    case TERM_SLICE: return sequence_of(g, VALUE_SLICE, operands, term->count);
    case TERM_INDEX: return item_of_value(g, &operands[0], &operands[1]);
    case TERM_RETURN:
        for (int i = 0; i < term->locals.count; i++)
            e->locals[term->locals.symbols[i]] = (struct value){0};
        return operands[0];
    default: return (struct value){.kind = VALUE_NONE};
    }
}

static bool is_literal(const struct term *term, const struct value *operands)
{
    bool literal = term->kind != TERM_NAME && term->kind != TERM_PREFIX && term->kind != TERM_AGAIN &&
                   term->kind != TERM_RETURN;
    for (int i = 0; i < term->count; i++)
        literal &= operands[i].literal;
    return literal;
}

static void push(struct evaluation *e, struct value value)
{
    e->stack[e->height++] = value;
}

struct value evaluation_pop(struct evaluation *e)
{
    return e->stack[--e->height];
}

static void unpack(struct evaluation *e, struct value whole, int count)
{
    struct graph *g = e->g;
    whole = items_of_value(g, &whole, count);
    while (count--)
        push(e, whole.items[count]);
}

void evaluate_term(struct evaluation *e, const struct term *term)
{
    const struct edit *latest = e->g->edits;
    if (term->kind == TERM_UNPACK || term->kind == TERM_OUTPUT)
        note_value_used(e->g, &e->stack[e->height - 1]);
    switch (term->kind) {
    case TERM_UNPACK: unpack(e, evaluation_pop(e), term->count); break;
    case TERM_ASSIGN: e->locals[term->symbol] = evaluation_pop(e); break;
    case TERM_OUTPUT: add_outputs(e->g, evaluation_pop(e)); break;
    default: {
        e->height -= term->count;
        struct value value = value_of_term(e, term, &e->stack[e->height]);
        note_operands(e->g, term, &e->stack[e->height], &value, latest);
        value.span = term->span;
        value.literal = is_literal(term, &e->stack[e->height]);
        push(e, value);
    }
    }
}

static int tallest_stack(const struct program *program)
{
    int height = 0, tallest = 0;
    for (const struct term *term = program->terms; term < program->terms + program->n_terms; term++) {
        if (term->kind < TERM_UNPACK)
            height += 1 - term->count;
        else if (term->kind != TERM_REPEAT) /* what a loop takes is not counted, to be safe */
            height += term->count - 1;
        tallest = (int)max64(tallest, height);
    }
    return tallest;
}

struct evaluation evaluation_begin(struct graph *g, const struct program *program, const union slot *scalars)
{
    check_nothing_is_missing(g, program);
    edited_begin(g, program);
    return (struct evaluation){.g = g,
                               .program = program,
                               .scalars = scalars,
                               .locals = POOL_NEW(&g->pool, struct value, program->n_symbols),
                               .variable = POOL_NEW(&g->pool, int, program->n_symbols),
                               .stack = POOL_NEW(&g->pool, struct value, tallest_stack(program))};
}

void evaluation_end(struct evaluation *e)
{
    struct graph *g = e->g;
    const struct program *program = e->program;
    for (int symbol = 0; symbol < program->n_symbols; symbol++) {
        if (!program->symbols[symbol].is_store)
            continue;
        g->span = e->locals[symbol].span;
        struct value value = as_any_array(g, &e->locals[symbol]);
        value.span = e->locals[symbol].span;
        value.assigned_if = e->locals[symbol].assigned_if;
        value = if_assigned(g, value, program->symbols[symbol].text);
        add_store(g, &value, program->symbols[symbol].stored_name);
    }
    edited_end(g);
}
