/* Finds the stored matrices that a program only edits: it never looks at their values or at their length, so
 * one plan serves however many rows they have. */
#ifndef PLAN_EVALUATE_EDITED_H
#define PLAN_EVALUATE_EDITED_H

#include "plan/syntax/program.h"

void edited_begin(struct graph *g, const struct program *program);
/* After each term that gives a value. `latest` was g->edits before it. */
void note_operands(struct graph *g, const struct term *term, const struct value *operands,
                   const struct value *result, const struct edit *latest);
/* For any other use. */
void note_value_used(struct graph *g, const struct value *value);
void note_whole_use(struct graph *g, int base);
bool is_only_edited(const struct graph *g, int base);
/* Sets `fits_any_base` in the results. */
void edited_end(struct graph *g);

#endif
