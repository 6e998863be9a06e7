/* What a MAP or REDUCE kernel is passed. Valid as C, for nvcc and for NVRTC.
 *
 * A step's dimensions come in two groups. Each thread stays at one item of the `kept` group and sweeps over
 * its share of the other; reductions fold along the sweep. The last dimension of one group is counted in
 * packs, each a few neighbouring points that one access can reach. That is the swept group, unless the kernel
 * works in `columns`. Where one access cannot serve, some neighbouring packs are interleaved instead, so that
 * neighbouring threads still reach neighbouring points.
 *
 * A launch covers a window of both groups: all of them, unless the step is done in sections.
 * The grid is (blocks of kept items, splits of the sweep, jobs). */
#ifndef KERNELS_MAP_MAP_ARGUMENTS_H
#define KERNELS_MAP_MAP_ARGUMENTS_H

#include "kernels/common/signal.h"

#ifndef __cplusplus
#include <stdbool.h>
#endif

enum {
    MAP_THREAD_BITS = 8,
    MAP_THREADS = 1 << MAP_THREAD_BITS,
    REDUCE_BLOCKS = 4, /* at once on each multiprocessor */
    PARTIAL_BYTES = 32 /* holds any reduction's state */
};

/* item / extent is (high half of item * magic, plus item) >> shift, in the kernel's type of index. */
enum { DIMENSION_EXTENT, DIMENSION_MAGIC, DIMENSION_SHIFT, DIMENSION_WORDS };

/* Followed by 64-bit words:
 *   DIMENSION_WORDS for each dimension
 *   a row of strides for each view (an array or an index), for each result, and for argmin's position
 *   for each job: where each view and each result starts, the scalars, and the address of its fault */
struct map_header {
    struct done_signal signal;
    unsigned *counters; /* one for each job and block of kept items, when the sweep is split */
    char *partials;
    char *carried; /* NULL, or the totals of each kept item, from one window of the sweep to the next */
    long long first_kept, first_swept, kept,
        swept;                  /* the window's items: from the first two, to below the others */
    long long length;           /* points along the packed dimension */
    unsigned spacing;           /* so many packs are interleaved, and a pack's points lie that far apart */
    unsigned char spacing_bits; /* its logarithm */
    unsigned char lane_bits;    /* 1 << lane_bits threads of a block share a kept item */
    bool loads_aligned;         /* every whole pack of every contiguous view, in every job */
    bool stores_aligned;
    bool unfinished; /* the sweep goes on in a later window */
    short recipe;    /* the word where the interpreter finds its struct map_recipe */
};

#ifdef __CUDACC__
template <int WORDS> struct map_arguments {
    map_header header;
    long long words[WORDS];
};
#endif

#endif
