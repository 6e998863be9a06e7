/* Sorting. */
#include "plan/language/order.h"

#include "plan/language/functions.h"

#include <inttypes.h>

static int64_t last_size(struct graph *g, const struct value *x)
{
    if (x->dense->shape.rank == 0)
        graph_fail(g, HM_SHAPE, "%s has no axis to sort along", described(g, x).text);
    return x->dense->shape.size[x->dense->shape.rank - 1];
}

struct value call_sort(struct graph *g, const struct value *args, int variant)
{
    struct value x = as_dense(g, &args[0]);
    if (args[1].kind == VALUE_NONE || (variant == SORT_POSITIONS && x.dense->shape.rank == 0))
        x.dense = flattened(g, x.dense);
    int flags = variant | (as_flag(g, &args[4], "descending") ? SORT_DESCENDING : 0);
    int last = (int)x.dense->shape.rank - 1, axis = is_given(&args[1]) ? as_axis(g, &args[1], &x, 0) : last;
    if (axis != last)
        x.dense = moved_axis(g, x.dense, axis, last);
    return dense_value(moved_axis(g, sorted(g, x.dense, last_size(g, &x), flags), last, axis), x.weak);
}

struct value call_topk(struct graph *g, const struct value *args, int variant)
{
    struct value x = as_dense(g, &args[0]);
    int64_t k = as_size(g, &args[1], "k");
    keep_size_within(g, last_size(g, &x), k, INT64_MAX);
    if (k > last_size(g, &x))
        graph_fail(g, HM_SHAPE, "cannot take the top %" PRId64 " of %s: its last axis is shorter than that",
                   k, described(g, &x).text);
    return dense_value(sorted(g, x.dense, k, variant | SORT_DESCENDING), x.weak);
}

/* The last `count` of each row are the first of the opposite sort. That is of the reversed row, for the ties.
 */
static struct node *end_of_sort(struct graph *g, const struct node *sort, int64_t count)
{
    int last = (int)sort->shape.rank - 1;
    int64_t n = sort->shape.size[last];
    struct node *end =
        sorted(g, sliced(g, sort->arg[0], last, n - 1, n, -1), count, sort->op ^ SORT_DESCENDING);
    if (sort->op & SORT_POSITIONS)
        end = apply(g, OP_subtract, integer(g, n - 1), end);
    return sliced(g, end, last, count - 1, count, -1);
}

struct node *with_sort_trimmed(struct graph *g, struct node *a)
{
    enum { SHORTEST_ROW = 256, LEAST_SAVING = 16 };
    const struct node *sort = a->arg[0];
    if (a->kind != NODE_VIEW || sort->kind != NODE_SORT || sort->shape.count)
        return a;
    int64_t n = sort->shape.size[sort->shape.rank - 1];
    if (n < SHORTEST_ROW || varies(g, n) || !shapes_equal(&sort->shape, &sort->arg[0]->shape))
        return a;
    int64_t lowest = a->view.offset % n, highest = lowest;
    for (int d = 0; d < a->shape.rank; d++) {
        int64_t stride = a->view.stride[d];
        if (stride % n)
            *(stride < 0 ? &lowest : &highest) += stride * (a->shape.size[d] - 1);
    }
    int64_t count = min64(highest + 1, n - lowest);
    /* Single values, as for a median, tend to come several from one sort. */
    if (lowest < 0 || highest >= n || lowest == highest || count > n / LEAST_SAVING)
        return a;
    bool is_start = count == highest + 1;
    struct view view = {.offset =
                            a->view.offset / n * count + a->view.offset % n - (is_start ? 0 : n - count)};
    for (int d = 0; d < a->shape.rank; d++)
        view.stride[d] = a->view.stride[d] % n ? a->view.stride[d] : a->view.stride[d] / n * count;
    return view_of(g, is_start ? sorted(g, sort->arg[0], count, sort->op) : end_of_sort(g, sort, count),
                   &a->shape, &view);
}
