/* Sums, moments, extremes and what is built on them. Halves are widened first and rounded last. */
#include "plan/language/functions.h"

#include "plan/graph/one_hot.h"
#include "plan/graph/squares.h"

#include <math.h>

/* What a reduction runs over. */
struct folding {
    struct value x;
    unsigned axes;
    double count;      /* of values that make one result */
    struct node *mask; /* NULL, or which of them take part */
};

static struct folding folding_of(struct graph *g, struct value x, const struct value *axis)
{
    struct shape shape = shape_of(&x);
    /* NumPy lets a scalar be reduced along axis 0 or -1. */
    bool is_trivial = shape.rank == 0 && axis->kind == VALUE_DENSE &&
                      (as_integer(g, axis, "an axis") == 0 || as_integer(g, axis, "an axis") == -1);
    struct folding f = {x, is_trivial ? 0 : as_axes(g, axis, &x), 1, NULL};
    for (int d = 0; d < shape.rank; d++)
        if (f.axes >> d & 1)
            f.count *= (double)shape.size[d];
    if (x.kind == VALUE_SPARSE && !f.axes)
        as_dense(g, &x);
    return f;
}

static void take_mask(struct graph *g, struct folding *f, const struct value *where)
{
    if (!is_given(where))
        return;
    struct value mask = as_dense(g, where);
    if (mask.dense->dtype != HM_BOOL)
        graph_fail(g, HM_DTYPE, "where= takes bools, and %s is %s", source_of(g, where).text,
                   dtype_name(mask.dense->dtype));
    if (mask.dense != number(g, HM_BOOL, 1))
        f->mask = broadcast_value(g, &mask, HM_BOOL, &as_dense(g, &f->x).dense->shape);
}

/* With `neutral` in the place of the terms that take no part. */
static struct node *masked(struct graph *g, const struct folding *f, struct node *terms, double neutral)
{
    return f->mask ? choose(g, f->mask, terms, number(g, terms->dtype, neutral)) : terms;
}

/* A single number, converted to `dtype`, in the type that it accumulates in. */
static struct node *as_term(struct graph *g, const struct value *value, hm_dtype dtype, const char *what)
{
    struct value term = as_dense(g, value);
    if (term.dense->shape.rank)
        graph_fail(g, HM_SHAPE, "%s must be a single number, which %s is not", what,
                   described(g, &term).text);
    if (dtype_is_integer(dtype) && dtype_is_float(term.dense->dtype)) {
        term.dense = weak_integer_of(g, &term);
        term.weak = true;
    }
    return cast(g, converted(g, &term, dtype), accumulator_type(dtype));
}

/* Whether the count has a late size in it, and so may turn out to be 0. */
static bool count_is_late(const struct folding *f)
{
    return f->x.kind == VALUE_DENSE && f->x.dense->shape.count && f->axes & 1;
}

static struct node *has_terms(struct graph *g, const struct folding *f)
{
    return apply_integer(g, OP_greater, length_value(g, &f->x.dense->shape), 0);
}

/* As float64, times `scale`. It is a scalar unless there is a mask. */
static struct node *count_of(struct graph *g, const struct folding *f, double scale)
{
    if (!f->mask && count_is_late(f))
        return apply_number(g, OP_multiply, cast(g, length_value(g, &f->x.dense->shape), HM_FLOAT64),
                            round(f->count / COUNTED_SIZE) * scale);
    if (!f->mask && !varies(g, (int64_t)fmin(f->count, MAX_DENSE_SIZE)))
        return number(g, HM_FLOAT64, f->count * scale);
    struct node *count = f->mask ? reduced(g, REDUCE_SUM, cast(g, f->mask, HM_FLOAT64), f->axes)
                                 : cast(g, size_node(g, (int64_t)f->count), HM_FLOAT64);
    return scale == 1 ? count : apply_number(g, OP_multiply, count, scale);
}

static struct node *with_axes_kept(struct graph *g, const struct folding *f, struct node *result)
{
    struct shape shape = with_unit_axes(shape_of(&f->x), f->axes);
    return reshaped(g, result, &shape);
}

static struct value finished(struct graph *g, const struct folding *f, struct node *result, hm_dtype dtype,
                             const struct value *keepdims)
{
    result = cast(g, result, dtype);
    return dense_value(as_flag(g, keepdims, "keepdims") ? with_axes_kept(g, f, result) : result, f->x.weak);
}

static struct node *stored_values(const struct folding *f)
{
    return f->x.kind == VALUE_SPARSE ? f->x.sparse->values : f->x.dense;
}

static struct sparse with_terms(const struct folding *f, struct node *terms)
{
    struct sparse sparse = *f->x.sparse;
    sparse.values = terms;
    return sparse;
}

/* The stored values, converted to `dtype`, in the type that they accumulate in. */
static struct node *terms_of(struct graph *g, const struct folding *f, hm_dtype dtype)
{
    return cast(g, cast(g, stored_values(f), dtype), accumulator_type(dtype));
}

static bool counts_classes(const struct graph *g, const struct node *terms, unsigned axes)
{
    const struct shape *shape = &terms->shape;
    return shape->rank == 2 && (axes == 1 || axes == 2) &&
           max64(shape->size[0], shape->size[1]) < COUNTED_SIZE && is_one_hot(g, terms, axes == 1);
}

static struct node *sum_of(struct graph *g, const struct folding *f, struct node *terms)
{
    if (f->x.kind == VALUE_DENSE && counts_classes(g, terms, f->axes))
        return one_hot_counts(g, terms, f->axes == 1);
    if (f->x.kind == VALUE_DENSE)
        return reduced(g, REDUCE_SUM, terms, f->axes);
    return sparse_sum(g, with_terms(f, terms), f->axes);
}

static hm_dtype total_type(struct graph *g, struct value *x, const struct value *given, hm_dtype for_integers)
{
    x->weak &= !is_given(given);
    return as_dtype(g, given, dtype_is_float(dtype_of(x)) ? dtype_of(x) : for_integers);
}

static struct node *total_of(struct graph *g, const struct folding *f, enum reduction_kind kind,
                             struct node *terms, struct node *initial)
{
    struct node *total = kind == REDUCE_SUM ? sum_of(g, f, terms) : reduced(g, kind, terms, f->axes);
    return initial
               ? apply(g, kind == REDUCE_SUM ? OP_add : OP_multiply, total, cast(g, initial, total->dtype))
               : total;
}

struct value call_total(struct graph *g, const struct value *args, int variant)
{
    struct folding f =
        folding_of(g, variant == REDUCE_SUM ? as_array(g, &args[0]) : as_dense(g, &args[0]), &args[1]);
    take_mask(g, &f, &args[5]);
    hm_dtype dtype = total_type(g, &f.x, &args[2], sum_type(dtype_of(&f.x)));
    struct node *initial = is_given(&args[4]) ? as_term(g, &args[4], dtype, "initial") : NULL;
    struct node *terms = masked(g, &f, terms_of(g, &f, dtype), variant == REDUCE_PRODUCT);
    struct node *total = total_of(g, &f, variant, terms, initial);
    if (is_weak_integer(&f.x))
        total = unwrapped(g, total, total_of(g, &f, variant, cast(g, terms, HM_FLOAT64), initial));
    return finished(g, &f, total, dtype, &args[3]);
}

/* In a wider type, where the sum cannot overflow. Float64 has none, so it is summed again, scaled down. */
static struct node *mean_of(struct graph *g, const struct folding *f, struct node *terms)
{
    hm_dtype wider = dtype_of(&f->x) == HM_FLOAT16 ? terms->dtype : HM_FLOAT64;
    struct node *sum = sum_of(g, f, cast(g, terms, wider));
    struct node *mean = apply(g, OP_divide, sum, cast(g, count_of(g, f, 1), wider));
    if (terms->dtype != HM_FLOAT64 || dtype_of(&f->x) != HM_FLOAT64)
        return mean;
    struct node *scaled = sum_of(g, f, apply_number(g, OP_multiply, terms, 0x1p-64));
    return choose(g, apply(g, OP_isfinite, mean, NULL), mean,
                  apply(g, OP_divide, scaled, count_of(g, f, 0x1p-64)));
}

struct value call_mean(struct graph *g, const struct value *args, int variant)
{
    (void)variant;
    struct folding f = folding_of(g, as_array(g, &args[0]), &args[1]);
    take_mask(g, &f, &args[4]);
    hm_dtype dtype = total_type(g, &f.x, &args[2], HM_FLOAT64);
    struct node *terms = masked(g, &f, terms_of(g, &f, dtype), 0);
    if (dtype_is_float(dtype))
        return finished(g, &f, mean_of(g, &f, terms), dtype, &args[3]);
    struct node *total = cast(g, cast(g, sum_of(g, &f, terms), dtype), HM_FLOAT64);
    return finished(g, &f, apply(g, OP_divide, total, count_of(g, &f, 1)), dtype, &args[3]);
}

static struct node *squared_deviations(struct graph *g, struct node *terms, const void *folding)
{
    return reduced(g, REDUCE_SQUARED_DEVIATIONS, terms, ((const struct folding *)folding)->axes);
}

static struct node *squares(struct graph *g, struct node *terms, const void *folding)
{
    return sum_of(g, folding, apply(g, OP_square, terms, NULL));
}

/* The terms less their mean, which may be given. */
static struct node *deviations_of(struct graph *g, const struct folding *f, struct node *terms,
                                  const struct value *given)
{
    struct node *mean;
    if (is_given(given)) {
        struct value center = as_dense(g, given);
        mean = broadcast_value(g, &center, terms->dtype, &terms->shape);
    } else {
        mean = with_axes_kept(g, f, cast(g, mean_of(g, f, masked(g, f, terms, 0)), terms->dtype));
    }
    return masked(g, f, apply(g, OP_subtract, terms, mean), 0);
}

struct value call_variance(struct graph *g, const struct value *args, int variant)
{
    enum { X, AXIS, DTYPE, DDOF, KEEPDIMS, WHERE, CORRECTION, MEAN };
    struct folding f = folding_of(g, as_dense(g, &args[X]), &args[AXIS]);
    take_mask(g, &f, &args[WHERE]);
    hm_dtype dtype = total_type(g, &f.x, &args[DTYPE], HM_FLOAT64), working = quotient_type(dtype);
    struct node *divisor = count_of(g, &f, 1);
    if (is_given(&args[CORRECTION]) && is_given(&args[DDOF]) && as_real(g, &args[DDOF], "ddof") != 0)
        graph_fail(g, HM_SYNTAX, "correction is another name for ddof: give only one of them");
    const struct value *ddof = &args[is_given(&args[CORRECTION]) ? CORRECTION : DDOF];
    if (is_given(ddof))
        divisor = apply_number(g, OP_maximum,
                               apply(g, OP_subtract, divisor, as_term(g, ddof, HM_FLOAT64, "ddof")), 0);
    bool takes_two_passes = f.mask || is_given(&args[MEAN]);
    squares_fn *spread = takes_two_passes ? squares : squared_deviations;
    struct node *terms = variant == DEVIATION && !takes_two_passes ? f.x.dense : terms_of(g, &f, working);
    if (takes_two_passes)
        terms = deviations_of(g, &f, terms, &args[MEAN]);
    struct node *result = variant == DEVIATION
                              ? root_of_squares(g, terms, spread, &f, divisor)
                              : apply(g, OP_divide, spread(g, terms, &f), cast(g, divisor, terms->dtype));
    return finished(g, &f, result, dtype, &args[KEEPDIMS]);
}

static struct node *extreme_of(struct graph *g, const struct folding *f, enum reduction_kind kind,
                               struct node *terms)
{
    if (f->count == 0)
        graph_fail(g, HM_SHAPE, "%s has no answer, since %s is empty along that axis",
                   excerpt_of(g->text, g->span).text, described(g, &f->x).text);
    if (f->x.kind == VALUE_SPARSE)
        return sparse_extreme(g, with_terms(f, terms), kind, f->axes);
    struct node *extreme = reduced(g, kind, terms, f->axes);
    if (!count_is_late(f))
        return extreme;
    return checked(g, extreme, has_terms(g, f), HM_SHAPE,
                   "%s has no answer, since %s is empty along that axis", excerpt_of(g->text, g->span).text,
                   source_of(g, &f->x).text);
}

/* max(x, 0) is the largest along axis 0, but max(x, y), max(x, 0.5) and max(1, 2) were meant otherwise. */
static void refuse_second_array(struct graph *g, const struct value *x, const struct value *axis,
                                enum reduction_kind kind)
{
    if (axis->kind == VALUE_DENSE &&
        (!axis->dense->known || dtype_is_float(axis->dense->dtype) ||
         (x->kind == VALUE_DENSE && x->dense->shape.rank == 0 && as_integer(g, axis, "an axis") > 0)))
        graph_fail(g, HM_SHAPE, "%s stands where the axis belongs: to compare element by element, use %s",
                   source_of(g, axis).text, kind == REDUCE_MIN ? "minimum" : "maximum");
}

static struct node *extreme_from(struct graph *g, const struct folding *f, enum reduction_kind kind,
                                 struct node *terms, struct node *initial)
{
    if (f->count == 0)
        return broadcast(g, initial, &sum_of(g, f, terms)->shape);
    if (f->mask)
        terms = choose(g, f->mask, terms, initial);
    struct node *extreme = count_is_late(f)
                               ? choose(g, has_terms(g, f), reduced(g, kind, terms, f->axes), initial)
                               : extreme_of(g, f, kind, terms);
    return apply(g, kind == REDUCE_MIN ? OP_minimum : OP_maximum, extreme, initial);
}

struct value call_extreme(struct graph *g, const struct value *args, int variant)
{
    bool gives_value = variant == REDUCE_MIN || variant == REDUCE_MAX;
    if (gives_value)
        refuse_second_array(g, &args[0], &args[1], variant);
    struct folding f = folding_of(g, as_array(g, &args[0]), &args[1]);
    hm_dtype dtype = dtype_of(&f.x);
    struct node *terms = terms_of(g, &f, dtype);
    if (!gives_value)
        return finished(g, &f, extreme_of(g, &f, variant, terms), HM_INT64, &args[2]);
    take_mask(g, &f, &args[4]);
    if (f.mask && !is_given(&args[3]))
        graph_fail(g, HM_SHAPE, "%s has no answer where the mask leaves nothing: give initial= too",
                   excerpt_of(g->text, g->span).text);
    struct node *extreme = is_given(&args[3])
                               ? extreme_from(g, &f, variant, terms, as_term(g, &args[3], dtype, "initial"))
                               : extreme_of(g, &f, variant, terms);
    struct value result = finished(g, &f, extreme, dtype, &args[2]);
    /* As in SciPy, the extremes of rows or columns are sparse. */
    if (f.x.kind == VALUE_SPARSE && extreme->shape.rank)
        return sparse_value(g, sparse_from_small(g, result.dense));
    return result;
}

struct value call_truth(struct graph *g, const struct value *args, int variant)
{
    struct folding f = folding_of(g, as_dense(g, &args[0]), &args[1]);
    take_mask(g, &f, &args[3]);
    enum reduction_kind kind = variant == ALL_TRUE ? REDUCE_MIN : REDUCE_MAX;
    struct node *terms = masked(g, &f, terms_of(g, &f, HM_BOOL), variant == ALL_TRUE);
    if (f.count == 0 || count_is_late(&f)) {
        kind = variant == ALL_TRUE ? REDUCE_PRODUCT : REDUCE_SUM;
        terms = cast(g, terms, HM_INT64);
    }
    return finished(g, &f, reduced(g, kind, terms, f.axes), HM_BOOL, &args[2]);
}

/* The magnitude whose power dominates: the largest, or for a negative order the smallest. */
static struct node *peak_of(struct graph *g, const struct folding *f, struct node *sizes, double order)
{
    if (f->x.kind == VALUE_SPARSE)
        return sparse_peak(g, with_terms(f, sizes), f->axes);
    return order > 0 ? reduced(g, REDUCE_MAX, sizes, f->axes) : extreme_of(g, f, REDUCE_MIN, sizes);
}

/* The logarithm of the sum of (size / peak) ** order, which is 0 or more. A dense array's is found in the
 * same pass as its peak. */
static struct node *excess_over(struct graph *g, const struct folding *f, struct node *sizes,
                                struct node *peak, double order)
{
    if (f->x.kind == VALUE_DENSE)
        return reduced(g, REDUCE_LOG_EXCESS,
                       apply_number(g, OP_multiply, apply(g, OP_log, sizes, NULL), order), f->axes);
    struct node *peaks = dense_at_entries(g, f->x.sparse, with_axes_kept(g, f, peak));
    struct node *powers = apply_number(g, OP_pow, apply(g, OP_divide, sizes, peaks), order);
    /* The sum is NaN or 0 only where the peak alone is the answer. */
    return apply(g, OP_log, apply_number(g, OP_fmax, sum_of(g, f, powers), 1), NULL);
}

static struct node *vector_norm(struct graph *g, const struct folding *f, struct node *terms, double order)
{
    if (order == 2)
        return f->x.kind == VALUE_SPARSE ? sparse_norm(g, with_terms(f, terms), f->axes)
                                         : reduced(g, REDUCE_NORM, terms, f->axes);
    if (order == 0)
        return sum_of(g, f, cast(g, cast(g, terms, HM_BOOL), HM_INT64));
    struct node *sizes = apply(g, OP_abs, terms, NULL);
    if (order == 1)
        return sum_of(g, f, sizes);
    if (order < 0)
        as_dense(g, &f->x);
    if (isinf(order))
        return peak_of(g, f, sizes, order);
    sizes = cast(g, sizes, HM_FLOAT64);
    /* Such low powers always fit, whereas the norm may be further from the peak than a float can say. */
    if (fabs(order) <= 0.5 || f->count == 0)
        return apply_number(g, OP_pow, sum_of(g, f, apply_number(g, OP_pow, sizes, order)), 1 / order);
    struct node *peak = peak_of(g, f, sizes, order), *excess = excess_over(g, f, sizes, peak, order);
    return apply(g, OP_multiply, peak, apply(g, OP_exp, apply_number(g, OP_divide, excess, order), NULL));
}

struct value call_vector_norm(struct graph *g, const struct value *args, int variant)
{
    (void)variant;
    struct folding f = folding_of(g, as_array(g, &args[0]), &args[1]);
    double order = is_given(&args[3]) ? as_real(g, &args[3], "the order of a vector's norm") : 2;
    hm_dtype dtype = quotient_type(dtype_of(&f.x));
    return finished(g, &f, vector_norm(g, &f, terms_of(g, &f, dtype), order), dtype, &args[2]);
}

struct value call_nnz(struct graph *g, const struct value *args, int variant)
{
    (void)variant;
    struct folding f = folding_of(g, as_array(g, &args[0]), &args[1]);
    struct node *count = f.x.kind == VALUE_SPARSE
                             ? sparse_count(g, *f.x.sparse, f.axes)
                             : sum_of(g, &f, cast(g, terms_of(g, &f, HM_BOOL), HM_INT64));
    return finished(g, &f, count, HM_INT64, &args[2]);
}

struct value call_running(struct graph *g, const struct value *args, int variant)
{
    struct folding f = {.x = as_dense(g, &args[0])};
    if (!is_given(&args[1]) || f.x.dense->shape.rank == 0)
        f.x.dense = flattened(g, f.x.dense);
    int axis = is_given(&args[1]) ? as_axis(g, &args[1], &f.x, 0) : 0;
    if (variant == REDUCE_MIN || variant == REDUCE_MAX)
        return dense_value(accumulated(g, variant, f.x.dense, axis), f.x.weak);
    hm_dtype dtype = total_type(g, &f.x, &args[2], sum_type(dtype_of(&f.x)));
    struct node *terms = terms_of(g, &f, dtype), *totals = accumulated(g, variant, terms, axis);
    if (is_weak_integer(&f.x))
        totals = unwrapped(g, totals, accumulated(g, variant, cast(g, terms, HM_FLOAT64), axis));
    return dense_value(cast(g, totals, dtype), f.x.weak);
}

struct value call_softmax(struct graph *g, const struct value *args, int variant)
{
    struct folding f = folding_of(g, as_dense(g, &args[0]), &args[1]);
    hm_dtype dtype = quotient_type(f.x.dense->dtype);
    struct node *x = terms_of(g, &f, dtype);
    struct node *peak = f.count > 0 ? reduced(g, REDUCE_MAX, x, f.axes)
                                    : apply(g, OP_log, reduced(g, REDUCE_SUM, x, f.axes), NULL);
    struct node *shifted = apply(g, OP_subtract, x, with_axes_kept(g, &f, peak)), *result;
    if (variant == SOFTMAX) {
        struct node *powers = apply(g, OP_exp, shifted, NULL);
        result = apply(g, OP_divide, powers, with_axes_kept(g, &f, sum_of(g, &f, powers)));
    } else {
        struct node *excess = reduced(g, REDUCE_LOG_EXCESS, x, f.axes);
        if (variant == LOGSUMEXP)
            return finished(g, &f, apply(g, OP_add, peak, excess), dtype, &args[2]);
        result = apply(g, OP_subtract, shifted, with_axes_kept(g, &f, excess));
    }
    return dense_value(cast(g, result, dtype), f.x.weak);
}
