/* What the prelude can ask of a value while a job is planned. */
#include "plan/language/complex.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

bool is_true(struct graph *g, const struct value *value)
{
    if (!is_given(value))
        return false;
    if (is_sequence(value) || value->kind == VALUE_TEXT)
        return value->count > 0;
    if (value->kind == VALUE_DTYPE)
        return true;
    if (value->kind != VALUE_DENSE || !value->dense->known || !node_is_of_length(value->dense))
        return as_real(g, value, "an option") != 0;
    struct node *holds = cast(g, value->dense, HM_BOOL);
    bool truth = holds->value.i32;
    assume(g, truth ? holds : apply(g, OP_logical_not, holds, NULL));
    return truth;
}

struct value truth_value(struct graph *g, bool truth)
{
    return dense_value(number(g, HM_BOOL, truth), true);
}

struct value sequence_of(struct graph *g, enum value_kind kind, const struct value *items, int count)
{
    return (struct value){
        .kind = kind, .count = count, .items = pool_copy(&g->pool, items, sizeof *items * (size_t)count)};
}

static struct value text_value(const char *text)
{
    return (struct value){.kind = VALUE_TEXT, .count = (int)strlen(text), .text = text};
}

static struct value integer_value(struct graph *g, int64_t value)
{
    return dense_value(integer(g, value), true);
}

static struct value dtype_value(hm_dtype dtype)
{
    return (struct value){.kind = VALUE_DTYPE, .dtype = dtype};
}

/* Of an array, a dtype, or a dtype's name. */
static struct type type_in(struct graph *g, const struct value *value)
{
    if (value->kind == VALUE_DTYPE || value->kind == VALUE_TEXT)
        return (struct type){as_any_dtype(g, value, HM_NO_DTYPE), false};
    struct value array = as_any_array(g, value);
    return type_of(&array);
}

struct value call_item_of(struct graph *g, const struct value *args, int variant)
{
    (void)variant;
    return any_subscripted(g, &args[0], &args[1]);
}

struct value call_as_array(struct graph *g, const struct value *args, int variant)
{
    (void)variant;
    return as_any_array(g, &args[0]);
}

struct value call_kind_of(struct graph *g, const struct value *args, int variant)
{
    (void)g, (void)variant;
    switch (args[0].kind) {
    case VALUE_ABSENT:
    case VALUE_NONE: return text_value("none");
    case VALUE_DENSE: return text_value("dense");
    case VALUE_SPARSE: return text_value("sparse");
    case VALUE_TUPLE: return text_value("tuple");
    case VALUE_LIST: return text_value("list");
    case VALUE_SLICE: return text_value("slice");
    case VALUE_ELLIPSIS: return text_value("ellipsis");
    case VALUE_DTYPE: return text_value("dtype");
    case VALUE_TEXT: return text_value("text");
    case VALUE_COMPLEX: break;
    }
    return text_value("complex");
}

struct value call_as_dtype(struct graph *g, const struct value *args, int variant)
{
    (void)variant;
    return dtype_value(as_any_dtype(g, &args[0], HM_NO_DTYPE));
}

struct value call_dtype_kind_of(struct graph *g, const struct value *args, int variant)
{
    (void)variant;
    switch (dtype_traits(type_in(g, &args[0]).dtype)->kind) {
    case DTYPE_BOOL: return text_value("b");
    case DTYPE_SIGNED: return text_value("i");
    case DTYPE_UNSIGNED: return text_value("u");
    case DTYPE_FLOAT: return text_value("f");
    default: return text_value("c");
    }
}

struct value call_itemsize_of(struct graph *g, const struct value *args, int variant)
{
    (void)variant;
    return integer_value(g, (int64_t)dtype_size(type_in(g, &args[0]).dtype));
}

struct value call_is_weak(struct graph *g, const struct value *args, int variant)
{
    (void)variant;
    return truth_value(g, type_in(g, &args[0]).weak);
}

struct value call_is_known(struct graph *g, const struct value *args, int variant)
{
    (void)variant;
    return truth_value(g, args[0].kind == VALUE_DENSE && args[0].dense->known);
}

/* Each node that is looked at uses up one of `n_nodes`. */
static bool is_formula_of_inputs(const struct node *a, int *n_nodes)
{
    if (a->kind == NODE_VIEW || a->kind == NODE_HELD || node_is_lazy(a)) {
        for (int i = 0; i < MAX_NODE_ARGS && a->arg[i]; i++)
            if (--*n_nodes < 0 || !is_formula_of_inputs(a->arg[i], n_nodes))
                return false;
        return true;
    }
    return a->kind == NODE_INPUT || a->kind == NODE_CONSTANT || a->kind == NODE_SCALAR_INPUT ||
           a->kind == NODE_POSITION;
}

struct value call_is_at_hand(struct graph *g, const struct value *args, int variant)
{
    (void)variant;
    enum { MOST_LESSONS = 8 }; /* since each starts the job again */
    int n_nodes = 128;
    return truth_value(g, args[0].kind == VALUE_DENSE && !g->has_placeholders &&
                              g->n_lessons < MOST_LESSONS && !args[0].dense->shape.count &&
                              is_formula_of_inputs(args[0].dense, &n_nodes));
}

struct value call_as_axis(struct graph *g, const struct value *args, int variant)
{
    (void)variant;
    struct value x = as_any_array(g, &args[0]);
    return integer_value(g, as_axis(g, &args[1], &x, (int)as_integer_or(g, &args[2], "a count of axes", 0)));
}

struct value call_as_integer(struct graph *g, const struct value *args, int variant)
{
    (void)variant;
    if (is_varying_size(&args[0]) && args[0].dense->dtype == HM_INT64)
        return args[0];
    char what[48] = "this argument";
    if (args[1].kind == VALUE_TEXT)
        (void)snprintf(what, sizeof what, "%.*s", args[1].count, args[1].text);
    struct value value = integer_value(g, as_integer(g, &args[0], what));
    value.span = args[0].span;
    return value;
}

static void add_part(struct graph *g, struct error *err, const struct value *part, int depth)
{
    graph_spend(g, 1);
    if (part->kind == VALUE_TEXT) {
        error_append(err, "%.*s", part->count, part->text);
    } else if (part->kind == VALUE_DTYPE) {
        error_append(err, "%s", dtype_name(part->dtype));
    } else if (is_sequence(part) && depth < HM_MAX_RANK) {
        for (int i = 0; i < part->count; i++) {
            error_append(err, i ? ", " : "(");
            add_part(g, err, &part->items[i], depth + 1);
        }
        error_append(err, part->count ? ")" : "()");
    } else if (part->kind == VALUE_DENSE && part->weak && node_is_constant(part->dense)) {
        error_append(err, "%.15g", as_real(g, part, "a number"));
    } else if (part->kind == VALUE_DENSE && part->weak && part->dense->known &&
               !dtype_is_float(part->dense->dtype)) {
        error_append(err, "%" PRId64, as_integer(g, part, "a number"));
    } else if (!is_given(part) || is_sequence(part) || part->kind == VALUE_SLICE ||
               part->kind == VALUE_ELLIPSIS) {
        error_append(err, "%s", is_given(part) ? source_of(g, part).text : "None");
    } else {
        error_append(err, "%s", described(g, part).text);
    }
}

static struct error worded(struct graph *g, const struct value *status, const struct value *parts)
{
    struct error error = {0};
    for (int i = 0; i < parts->count; i++)
        add_part(g, &error, &parts->items[i], 0);
    error.status = is_text(status, "shape")       ? HM_SHAPE
                   : is_text(status, "dtype")     ? HM_DTYPE
                   : is_text(status, "syntax")    ? HM_SYNTAX
                   : is_text(status, "too_large") ? HM_TOO_LARGE
                                                  : HM_BAD_REQUEST;
    return error;
}

struct value call_refusal(struct graph *g, const struct value *args, int variant)
{
    (void)variant;
    struct error error = worded(g, &args[0], &args[1]);
    graph_fail(g, error.status, "%s", error.message);
}

struct value call_checked(struct graph *g, const struct value *args, int variant)
{
    (void)variant;
    struct value x = args[0].kind == VALUE_COMPLEX ? args[0] : as_dense(g, &args[0]);
    struct error error = worded(g, &args[2], &args[3]);
    struct node *holds = cast(g, as_dense(g, &args[1]).dense, HM_BOOL);
    for (int i = 0; i <= (x.kind == VALUE_COMPLEX); i++)
        x.parts[i] = checked(g, x.parts[i], holds, error.status, "%s", error.message);
    return x;
}

struct value call_range_tuple(struct graph *g, const struct value *args, int variant)
{
    (void)variant;
    bool has_start = is_given(&args[1]);
    int64_t at = has_start ? as_integer(g, &args[0], "a count") : 0,
            stop = as_integer(g, &args[has_start], "a count");
    int64_t step = as_integer_or(g, &args[2], "a step", 1);
    double steps = step ? ceil(((double)stop - (double)at) / (double)step) : 0;
    int count = (int)fmin(fmax(steps, 0), INT32_MAX);
    graph_spend(g, count);
    struct value *items = POOL_NEW(&g->pool, struct value, count);
    for (int i = 0; i < count; i++)
        items[i] = integer_value(g, (int64_t)((uint64_t)at + (uint64_t)i * (uint64_t)step));
    return (struct value){.kind = VALUE_TUPLE, .count = count, .items = items};
}

struct value call_slice_value(struct graph *g, const struct value *args, int variant)
{
    (void)variant;
    struct value none = {.kind = VALUE_NONE};
    if (args[1].kind == VALUE_ABSENT)
        return sequence_of(g, VALUE_SLICE, (struct value[]){none, args[0]}, 2);
    return sequence_of(g, VALUE_SLICE, args, 2 + is_given(&args[2]));
}

struct value call_result_type(struct graph *g, const struct value *args, int variant)
{
    (void)variant;
    if (!args[0].count)
        graph_fail(g, HM_SYNTAX, "result_type needs an array or a dtype");
    struct type *types = POOL_NEW(&g->pool, struct type, args[0].count);
    for (int i = 0; i < args[0].count; i++)
        types[i] = type_in(g, &args[0].items[i]);
    /* A weak type ends as the dtype that it gives beside a typed bool. */
    return dtype_value(promoted((struct type){HM_BOOL, false}, all_promoted(types, args[0].count)).dtype);
}
