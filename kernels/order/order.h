/* Launchers for running totals (scan.cu) and sorts (sort*.cu). */
#ifndef KERNELS_ORDER_ORDER_H
#define KERNELS_ORDER_ORDER_H

#include "kernels/common/bytecode.h"

#include <hotmat/types.h>

#include <cuda_runtime_api.h>
#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Over a contiguous outer x length x inner array that is not empty. */
struct scan_problem {
    hm_dtype dtype;
    enum reduction_kind kind; /* a sum, a product, a minimum or a maximum */
    long long outer, length, inner;
    const void *in;
    void *out, *scratch;
};

cudaError_t scan_load(void);
long long scan_scratch_bytes(const struct scan_problem *problem);
cudaError_t scan_launch(const struct scan_problem *problem, cudaStream_t stream);

/* Over the rows of a contiguous array that is not empty; 1 <= keep <= length. */
struct sort_problem {
    hm_dtype dtype; /* a register type; or a half type, which gives float32 values */
    long long rows, length, keep;
    bool descending;
    const void *in;
    void *values;         /* or NULL */
    long long *positions; /* or NULL */
    bool wants_positions; /* known before the addresses are */
    void *scratch;
};

enum sort_method {
    SORT_BY_SIEVING,
    SORT_BY_DRAWING,
    SORT_BY_RADIX_SELECT,
    SORT_IN_TILES,
    SORT_BY_MERGING,
    SORT_BY_RADIX
};

cudaError_t sort_load(void); /* all but CUB's kernels, which only a launch loads */
enum sort_method sort_method_for(const struct sort_problem *problem); /* the fastest */
/* sort.cuh says which problems each method takes. */
long long sort_scratch_bytes(const struct sort_problem *problem, enum sort_method method);
cudaError_t sort_launch(const struct sort_problem *problem, enum sort_method method, cudaStream_t stream);

#ifdef __cplusplus
}
#endif

#endif
