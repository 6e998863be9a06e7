/* Launchers of the dense products' kernels. None synchronises or allocates, and an address need only be
 * aligned to its element. The order of every sum follows from sizes alone. */
#ifndef KERNELS_DENSE_GEMM_H
#define KERNELS_DENSE_GEMM_H

#include "kernels/common/matrix_view.h"
#include "kernels/common/signal.h"

#include <cuda_runtime_api.h>
#include <hotmat/types.h>

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

/* c[i] = a[i] @ b[i], for a of m x k and b of k x n. */
struct matmul {
    hm_dtype dtype;
    int64_t batch, m, n, k;
    struct matrix_view a, b, c;
    bool accumulates;   /* adds to c; not in a half type */
    bool is_misaligned; /* of a half type: in some operand, the lines don't all start on 16 bytes */
};

enum { SMALL_GEMM_JOBS = 128 };

struct small_gemm_job {
    const void *a, *b;
    void *c;
};

/* Up to SMALL_GEMM_JOBS products of one shape, with no side over 128, and contiguous results. */
struct small_gemm {
    const struct matmul *shape; /* its addresses are not used */
    bool a_mapped, b_mapped;
    int n_jobs;
    const struct small_gemm_job *jobs;
    struct done_signal signal;
    int early_blocks; /* for launch_overlapping() */
};

/* `shared_limit` is the most shared memory that a block may have. */
cudaError_t small_gemm_load(int64_t shared_limit); /* must come before a launch */
cudaError_t small_gemm_launch(const struct small_gemm *gemm, int multiprocessors, int64_t shared_limit,
                              cudaStream_t stream);

enum { SKINNY_VECTORS = 16 };

/* y[v] = matrix @ x[v], for a matrix of rows x depth, one of whose strides is 1. */
struct skinny_gemm {
    hm_dtype dtype;
    int n_vectors; /* at most skinny_gemm_width() */
    int64_t rows, depth;
    struct matrix_view matrix;
    int64_t x_stride, y_stride;
    int64_t cache_bytes; /* the GPU's L2 */
    const void *x[SKINNY_VECTORS];
    void *y[SKINNY_VECTORS];
    void *scratch;
    unsigned *counters; /* two for each multiprocessor; 0 before and after */
};

cudaError_t skinny_gemm_load(void);
int skinny_gemm_width(hm_dtype dtype);
/* Enough for fewer vectors too. Looks at no address. */
int64_t skinny_gemm_scratch_bytes(const struct skinny_gemm *gemm, int multiprocessors);
cudaError_t skinny_gemm_launch(const struct skinny_gemm *gemm, int multiprocessors, cudaStream_t stream);

enum { TINY_SIDE = 32, TINY_DEPTH = 256 };

cudaError_t tiny_gemm_load(void);
/* Whether the sizes are within those limits, and an item fits in shared memory. Looks at no address. */
bool tiny_gemm_takes(const struct matmul *product);
/* Also takes a batch of 1 with any m, if neither n nor k is over TINY_SIDE. */
cudaError_t tiny_gemm_launch(const struct matmul *product, cudaStream_t stream);

enum { TALL_SIDE = 64 };

/* For an m and an n of at most TALL_SIDE. */
cudaError_t tall_gemm_load(void);
int64_t tall_gemm_scratch_bytes(const struct matmul *product);
cudaError_t tall_gemm_launch(const struct matmul *product, void *scratch, cudaStream_t stream);

/* Takes any product, and a k of 0. It starts from the sum of `planes` stacks of earlier sums, which follow
 * one another in `earlier`. Those of a half type are in float32. */
cudaError_t tiled_gemm_load(void);
cudaError_t tiled_gemm_launch(const struct matmul *product, const struct matrix_view *earlier, int planes,
                              cudaStream_t stream);

#ifdef __cplusplus
}
#endif

#endif
