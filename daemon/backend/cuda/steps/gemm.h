/* Dense products on CUDA. gemm_runner picks a method; a benchmark can name one. */
#ifndef BACKEND_CUDA_STEPS_GEMM_H
#define BACKEND_CUDA_STEPS_GEMM_H

#include "backend/cuda/steps/runner.h"
#include "base/common.h"
#include "kernels/dense/gemm.h"

/* Signalling costs each block a fence across the host link, which throttles a large batch. */
enum { MOST_JOBS_THAT_SIGNAL = 16 };

enum gemm_method {
    GEMM_SMALL,   /* only where gemm_is_small(), and the result has no gaps */
    GEMM_SKINNY,  /* only for a step with a batch of 1; its time grows with the shorter of m and n */
    GEMM_GENERAL, /* cuBLAS, or the tiled kernel for integers */
    GEMM_TINY,    /* only where gemm_choose() picks it */
    GEMM_TALL     /* only where neither m nor n is over TALL_SIDE */
};

enum { HALVES_IN_PACK = 8 }; /* in 16 bytes */

enum gemm_method gemm_choose(const struct launch *launch);
/* Needs the scratch that gemm_runner asks for, or gemm_skinny_scratch_bytes() for that method. */
hm_status gemm_launch(struct launch *launch, enum gemm_method method, struct error *err);
int64_t gemm_skinny_scratch_bytes(const struct launch *launch);

/* By cuBLAS or the tiled kernel. Each view, c too, is row-major or column-major. Only half types need
 * scratch.
 */
hm_status gemm_general(const struct stream *stream, const struct matmul *product, bool tf32, void *scratch,
                       struct error *err);
/* Enough for the product, and for a batch of any `copies` of it or fewer. */
int64_t gemm_general_scratch_bytes(const struct matmul *product, int64_t copies);
/* The product as that call sees it: a batch with one operand in common becomes one item, if its layout
 * allows. */
struct matmul gemm_general_merged(const struct matmul *product);
hm_status gemm_general_warm(const struct stream *stream, void *zeros, struct error *err);

/* A view as the libraries want it described. */
struct blas_layout {
    bool row_major;
    int64_t leading;
};

struct blas_layout blas_layout_of(const struct matrix_view *view, int64_t rows, int64_t columns);
cudaDataType library_type_of(hm_dtype dtype);

static inline struct matrix_view view_transposed(struct matrix_view view)
{
    return (struct matrix_view){view.data, view.batch_stride, view.column_stride, view.row_stride};
}

/* The same product, written as c.T = b.T @ a.T. */
static inline struct matmul matmul_transposed(const struct matmul *product)
{
    return (struct matmul){.dtype = product->dtype,
                           .batch = product->batch,
                           .m = product->n,
                           .n = product->m,
                           .k = product->k,
                           .a = view_transposed(product->b),
                           .b = view_transposed(product->a),
                           .c = view_transposed(product->c),
                           .accumulates = product->accumulates,
                           .is_misaligned = product->is_misaligned};
}

#endif
