/* A MAP or REDUCE step without its sizes, addresses and scalars' values. The interpreter runs a recipe, the
 * generator turns one into source, and its bytes are the generated kernel's key. */
#ifndef KERNELS_MAP_MAP_RECIPE_H
#define KERNELS_MAP_MAP_RECIPE_H

#include "kernels/common/bytecode.h"
#include "kernels/map/map_arguments.h"

#include <hotmat/types.h>

enum {
    MAX_DEPTH = 4,
    /* Over all reductions, a thread holds this many values in one pass, and this many running totals. */
    MAX_FOLDED_VALUES = 16,
    MAX_TOTALS = 8
};

/* Has no padding, and what is unused is 0. */
struct map_recipe {
    unsigned char rank, kept_rank;
    unsigned char columns : 1;    /* packs lie along the last kept dimension, not the last swept one */
    unsigned char must_match : 1; /* its kernel is of use only if it rounds just as the interpreter does */
    unsigned char is_narrow : 1;  /* its kernel counts items and offsets in 32 bits */
    unsigned char
        is_batch : 1;    /* its kernel takes many jobs, and so has arguments that cost more to launch */
    unsigned char width; /* points in a pack */
    unsigned char depth; /* packs that a thread loads before it computes */
    unsigned char n_views, n_scalars, n_reductions;
    unsigned short n_instructions;
    unsigned short loaded, stored;           /* a bit for each array that OP_LOAD or OP_STORE names */
    unsigned short contiguous;               /* a bit for each view with stride 1 along a pack */
    unsigned char moves[MAX_ARRAY_OPERANDS]; /* for each view, a bit for each dimension with a stride */
    unsigned char dtype[MAX_ARRAY_OPERANDS]; /* HM_NO_DTYPE for an index */
    struct {
        unsigned char kind, type, source, unused;
    } reductions[MAX_REDUCTIONS];
    /* An `arg` that named an operand is now a place among the job's words: a view if below n_views. */
    struct instruction code[];
};

/* The words that the two interpreter kernels take. The larger holds the largest step. */
enum { INTERPRETER_FEW_WORDS = 96, INTERPRETER_MANY_WORDS = 1024 };

#ifdef __cplusplus
extern "C" {
#endif
/* For cudaLaunchKernel, with 8 bytes of shared memory for each thread and register. */
const void *interpreter_kernel(bool many_words);
#ifdef __cplusplus
}
#endif

#endif
