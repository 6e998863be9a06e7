/* Remembers which arrays are a stored matrix with a few rows changed or added. Storing one needs only
 * those rows. */
#ifndef PLAN_GRAPH_EDITS_H
#define PLAN_GRAPH_EDITS_H

#include "plan/graph/patches.h"

enum { MOST_EDITS_SEARCHED = 256 };

/* Ids that the engine can check, with no step. */
struct given_ids {
    struct node *node; /* NULL if steps must */
    const struct error *out_of_range;
};

struct edit {
    const struct node *result; /* of a sparse array, its values; or NULL, on the way to a later edit's */
    const struct node *indptr; /* and its row offsets */
    int base;                  /* the argument */
    struct edit *earlier;      /* of the same array */
    struct node *ids;          /* NULL for an append */
    struct given_ids given_ids;
    struct node *rows;
    struct sparse sparse_rows; /* instead */
    struct node *entries;      /* of a sparse result, whatever its base has */
    bool is_stored;
    struct edit *next;
};

/* Whether changes to its rows are worth noting. */
bool can_be_edited(const struct graph *g, const struct node *array);
/* The argument, the scalar or the constant that the array is in another shape; or NULL. */
struct node *as_given(const struct graph *g, struct node *array);
/* `ids` is a vector of rows in range. */
void note_replaced(struct graph *g, const struct node *result, const struct node *array, struct node *ids,
                   struct given_ids given, struct node *rows);
/* The first part is the array. */
void note_appended(struct graph *g, const struct node *result, struct node *const *parts, int count);
void note_sparse_appended(struct graph *g, const struct sparse *result, const struct sparse *array,
                          struct sparse rows);

/* The last of those that make the array, or NULL. `indptr` is NULL for a dense one. */
struct edit *edit_of(const struct graph *g, const struct node *values, const struct node *indptr);
/* The stored argument that the array is, or is an edit of; or -1. */
int base_of(const struct graph *g, const struct node *values, const struct node *indptr);
/* What RESULT_ROWS and RESULT_ROW_IDS have. Of repeated ids, the last wins. */
void edit_in_order(struct graph *g, const struct edit *edit, struct node **rows, struct node **ids);

#endif
