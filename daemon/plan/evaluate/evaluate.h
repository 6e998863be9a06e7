/* Runs a program on values that stand for arrays, which checks it and builds its graph.
 *
 * The files here, each using only those before it: inputs, edited, results, reader, prelude, evaluate, loops,
 * build.
 */
#ifndef PLAN_EVALUATE_EVALUATE_H
#define PLAN_EVALUATE_EVALUATE_H

#include "plan/syntax/program.h"

struct evaluation {
    struct graph *g;
    const struct program *program;
    const union slot *scalars;
    struct value *locals; /* one for each symbol */
    int *variable;        /* likewise: 0, except while a loop lists what its body assigns */
    struct value *stack;
    int height;
    int n_skippable; /* loops evaluated so far that may make no pass */
};

struct evaluation evaluation_begin(struct graph *g, const struct program *program, const union slot *scalars);
/* Any but a TERM_REPEAT. Outputs go to g->results; and the stores follow them at the end. */
void evaluate_term(struct evaluation *e, const struct term *term);
void evaluation_end(struct evaluation *e);

struct value evaluation_pop(struct evaluation *e);
/* An argument; and a local, else an argument. VALUE_ABSENT if there is none. */
struct value argument_value(struct evaluation *e, int name);
struct value value_of_symbol(struct evaluation *e, int symbol);

#endif
