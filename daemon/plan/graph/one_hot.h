/* Sums of, and products with, a matrix such as ids[:, None] == arange(n), which need not be made. */
#ifndef PLAN_GRAPH_ONE_HOT_H
#define PLAN_GRAPH_ONE_HOT_H

#include "plan/graph/memory.h"

/* Whether the matrix is one, with its classes along that axis, and is better multiplied as below. */
bool is_one_hot(const struct graph *g, const struct node *a, int class_axis);
/* How many rows belong to each class. Neither of a's sizes may exceed COUNTED_SIZE. */
struct node *one_hot_counts(struct graph *g, struct node *a, int class_axis);
/* For each class of `a`, the sum of the rows of `b` that belong to it. */
struct node *one_hot_product(struct graph *g, struct node *a, int class_axis, struct node *b);

#endif
