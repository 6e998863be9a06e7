#include "plan/graph/one_hot.h"

#include <math.h>

/* With fewer classes the additions crowd each other, and a dense product is cheap. */
enum { MANY_CLASSES = 256, LARGE_MATRIX = 1 << 22 };
/* A sum's terms are added one after another, so more would lose digits. */
enum { MOST_FLOAT32_TERMS = 1 << 14 };

struct labels {
    struct node *ids;
    struct view along; /* from a column of the labels into `ids` */
    int64_t first;     /* the id of class 0 */
};

static bool find_labels(const struct node *a, int class_axis, struct labels *out)
{
    const struct shape *shape = &a->shape;
    struct view view = view_contiguous(shape);
    for (; a->kind == NODE_VIEW || a->kind == NODE_CAST; a = a->arg[0]) {
        struct view outer = view;
        if (a->kind == NODE_VIEW && !view_compose(shape, &outer, a, &view))
            return false;
    }
    if (a->kind != NODE_APPLY || a->op != OP_equal || a->arg[0]->dtype != HM_INT64)
        return false;
    for (int i = 0; i < 2; i++) {
        const struct node *classes = a->arg[i], *ids = a->arg[!i];
        struct view of_classes, of_ids;
        if (classes->kind != NODE_VIEW || classes->arg[0]->kind != NODE_POSITION || ids->kind != NODE_VIEW ||
            !view_compose(shape, &view, classes, &of_classes) || !view_compose(shape, &view, ids, &of_ids) ||
            of_classes.stride[class_axis] != 1 || of_classes.stride[!class_axis] || of_ids.stride[class_axis])
            continue;
        *out = (struct labels){ids->arg[0], {of_ids.offset, {of_ids.stride[!class_axis]}}, of_classes.offset};
        return true;
    }
    return false;
}

bool is_one_hot(const struct graph *g, const struct node *a, int class_axis)
{
    return greatest_size(g, a->shape.size[class_axis]) >= MANY_CLASSES &&
           greatest_size(g, a->size) >= LARGE_MATRIX &&
           !(dtype_is_float(a->dtype) && g->options->deterministic) &&
           find_labels(a, class_axis, &(struct labels){0});
}

/* Each row's class, as a column. A row that belongs to none gets the number after the last. */
static struct node *classes_of(struct graph *g, struct node *a, int class_axis)
{
    need_exact_size(g, a->size);
    struct labels labels = {0};
    find_labels(a, class_axis, &labels);
    int64_t n_classes = a->shape.size[class_axis];
    struct shape column = matrix_shape(a->shape.size[!class_axis], 1);
    struct node *ids =
        apply_integer(g, OP_subtract, view_of(g, labels.ids, &column, &labels.along), labels.first);
    ids = held_privately(g, ids);
    struct node *inside = apply(g, OP_bitwise_and, apply_integer(g, OP_greater_equal, ids, 0),
                                apply_integer(g, OP_less, ids, n_classes));
    return choose(g, inside, ids, integer(g, n_classes));
}

struct node *one_hot_counts(struct graph *g, struct node *a, int class_axis)
{
    struct node *ids = flattened(g, cast(g, classes_of(g, a, class_axis), HM_INT32));
    struct node counts = {.kind = NODE_COLUMN_COUNTS,
                          .dtype = HM_INT32,
                          .shape = vector_shape(a->shape.size[class_axis]),
                          .arg = {held(g, ids)}};
    return cast(g, node_make(g, &counts), a->dtype);
}

/* Additions to one place take turns on a GPU, so neighbouring rows go to different copies of the sums. */
static int64_t count_copies(const struct graph *g, const struct node *b, int64_t n_sums)
{
    enum { USUAL_COPIES = 32, MOST_SUMS = 1 << 22, LEAST_TERMS_PER_SUM = 16 };
    int64_t copies = 1;
    while (!g->options->host_is_device &&
           (copies < USUAL_COPIES || b->shape.size[0] / copies > MOST_FLOAT32_TERMS) &&
           2 * copies * n_sums <= min64(MOST_SUMS, b->size / LEAST_TERMS_PER_SUM))
        copies *= 2;
    return copies;
}

/* A 0 of the dense product would have met a NaN or an infinity in any other class's row. `witness` is not
 * finite where a class has one. */
static struct node *with_spoilt(struct graph *g, struct node *sums, struct node *witness)
{
    struct node *own =
        cast(g, apply(g, OP_logical_not, apply(g, OP_isfinite, witness, NULL), NULL), HM_INT64);
    struct node *is_spoilt = apply(g, OP_greater, reduced(g, REDUCE_SUM, own, 1), own);
    return choose(g, is_spoilt, number(g, sums->dtype, NAN), sums);
}

struct node *one_hot_product(struct graph *g, struct node *a, int class_axis, struct node *b)
{
    need_exact_size(g, b->size);
    int64_t n_classes = a->shape.size[class_axis], columns = b->shape.size[1];
    struct shape plane = matrix_shape(n_classes + 1, columns);
    int64_t n_sums = shape_size(&plane), copies = count_copies(g, b, n_sums);
    struct node *classes = classes_of(g, a, class_axis);
    struct node *copy = apply_integer(g, OP_bitwise_and, coordinates(g, &classes->shape, 0), copies - 1);
    bool are_many = b->shape.size[0] / copies > MOST_FLOAT32_TERMS || g->options->host_is_device;
    struct node *terms =
        dtype_is_float(b->dtype) ? cast(g, b, are_many ? HM_FLOAT64 : register_type(b->dtype)) : b;
    /* Where finite terms can overflow a sum, the others get a copy to themselves. */
    bool sets_apart =
        dtype_is_float(b->dtype) && b->dtype != HM_FLOAT16 && terms->dtype == register_type(b->dtype);
    if (sets_apart)
        copy = choose(g, apply(g, OP_isfinite, b, NULL), copy, integer(g, copies));
    struct node *row = apply(g, OP_add, apply_integer(g, OP_multiply, copy, n_classes + 1), classes);
    struct node *place =
        apply(g, OP_add, apply_integer(g, OP_multiply, row, columns), coordinates(g, &b->shape, 1));
    struct shape planes = {.rank = 3, .size = {copies + sets_apart, n_classes + 1, columns}};
    struct node *parts = scattered_over(g, &planes, 0, OP_SCATTER_ADD, terms, place, NULL);
    struct node *sums = planes.size[0] > 1 ? reduced(g, REDUCE_SUM, parts, 1) : reshaped(g, parts, &plane);
    if (dtype_is_float(b->dtype))
        sums =
            with_spoilt(g, sums, sets_apart ? reshaped(g, sliced(g, parts, 0, copies, 1, 1), &plane) : sums);
    return cast(g, sliced(g, sums, 0, 0, n_classes, 1), b->dtype);
}
