/* Products of any size: cuBLAS for floats, an own kernel for integers. */
#include "backend/cuda/gemm.h"

struct blas_layout blas_layout_of(const struct matrix_view *view, int64_t rows, int64_t columns)
{
    /* The stride along a side of 1 means nothing. */
    if ((view->column_stride == 1 || columns == 1) && (rows == 1 || view->row_stride >= columns))
        return (struct blas_layout){true, rows == 1 ? columns : view->row_stride};
    return (struct blas_layout){false, columns == 1 ? rows : view->column_stride};
}

cudaDataType library_type_of(hm_dtype dtype)
{
    switch (dtype) {
    case HM_FLOAT16: return CUDA_R_16F;
    case HM_BFLOAT16: return CUDA_R_16BF;
    case HM_FLOAT32: return CUDA_R_32F;
    default: return CUDA_R_64F;
    }
}

/* Whether the items of a batch, `rows` each, follow one another as the rows of one matrix. If so, describes
 * it.
 */
static bool stack_rows(struct matrix_view *view, int64_t rows, int64_t columns)
{
    struct blas_layout layout = blas_layout_of(view, rows, columns);
    if (!layout.row_major)
        return false;
    view->row_stride = rows == 1 ? view->batch_stride : layout.leading;
    view->column_stride = 1;
    return view->row_stride >= columns && view->batch_stride == rows * view->row_stride;
}

/* A batch with one b is a single taller product, if its layout allows. */
static void merge_batch(struct matmul *product)
{
    struct matmul merged = *product;
    if (merged.batch == 1 || merged.b.batch_stride || !stack_rows(&merged.a, merged.m, merged.k) ||
        !stack_rows(&merged.c, merged.m, merged.n))
        return;
    merged.m *= merged.batch;
    merged.batch = 1;
    *product = merged;
}

/* cuBLAS is column-major, so it is given c.T = b.T @ a.T for a row-major c. */
static hm_status call_cublas(cublasHandle_t cublas, const struct matmul *p, bool tf32, struct error *err)
{
    static const float floats[] = {0, 1};
    static const double doubles[] = {0, 1};
    bool wide = p->dtype == HM_FLOAT64;
    const void *zero = wide ? (const void *)&doubles[0] : &floats[0];
    const void *one = wide ? (const void *)&doubles[1] : &floats[1];
    cudaDataType type = library_type_of(p->dtype);
    cublasComputeType_t compute = wide ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
    if (tf32 && p->dtype == HM_FLOAT32)
        compute = CUBLAS_COMPUTE_32F_FAST_TF32;

    struct blas_layout a = blas_layout_of(&p->a, p->m, p->k), b = blas_layout_of(&p->b, p->k, p->n);
    int64_t c_leading = blas_layout_of(&p->c, p->m, p->n).leading;
    cublasOperation_t a_order = a.row_major ? CUBLAS_OP_N : CUBLAS_OP_T;
    cublasOperation_t b_order = b.row_major ? CUBLAS_OP_N : CUBLAS_OP_T;

    cublasStatus_t code = cublasSetMathMode(cublas, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    if (code == CUBLAS_STATUS_SUCCESS && p->batch == 1)
        code = cublasGemmEx_64(cublas, b_order, a_order, p->n, p->m, p->k, one, p->b.data, type, b.leading,
                               p->a.data, type, a.leading, zero, p->c.data, type, c_leading, compute,
                               CUBLAS_GEMM_DEFAULT);
    else if (code == CUBLAS_STATUS_SUCCESS)
        code = cublasGemmStridedBatchedEx_64(cublas, b_order, a_order, p->n, p->m, p->k, one, p->b.data, type,
                                             b.leading, p->b.batch_stride, p->a.data, type, a.leading,
                                             p->a.batch_stride, zero, p->c.data, type, c_leading,
                                             p->c.batch_stride, p->batch, compute, CUBLAS_GEMM_DEFAULT);
    return check_cublas(code, "multiplying matrices", err);
}

struct matmul gemm_general_merged(const struct matmul *product)
{
    /* A shared a merges as the b of the transposed product. */
    struct matmul turned = matmul_transposed(product);
    merge_batch(&turned);
    struct matmul merged = matmul_transposed(&turned);
    merge_batch(&merged);
    return merged;
}

hm_status gemm_general(const struct lane *lane, const struct matmul *product, bool tf32, struct error *err)
{
    struct matmul merged = gemm_general_merged(product);
    if (!blas_layout_of(&merged.c, merged.m, merged.n).row_major)
        merged = matmul_transposed(&merged);
    if (dtype_is_integer(merged.dtype))
        return check_cuda(integer_gemm_launch(&merged, lane->stream), "multiplying integer matrices", err);
    return call_cublas(lane->cublas, &merged, tf32, err);
}

/* cuBLAS loads each of its kernels at first use. These calls load what all of them need, and the likeliest.
 */
hm_status gemm_general_warm(const struct lane *lane, void *zeros, struct error *err)
{
    static const int64_t sides[] = {256, 1024};
    static const struct {
        hm_dtype dtype;
        bool tf32;
    } modes[] = {{HM_FLOAT32, false},
                 {HM_FLOAT32, true},
                 {HM_FLOAT64, false},
                 {HM_FLOAT16, false},
                 {HM_BFLOAT16, false}};

    hm_status status = check_cuda(integer_gemm_load(), "loading the integer product kernels", err);
    for (size_t mode = 0; mode < COUNT_OF(modes); mode++) {
        for (size_t i = 0; i < COUNT_OF(sides) && status == HM_OK; i++) {
            int64_t side = sides[i];
            struct matrix_view in = {zeros, 0, side, 1}, out = {(double *)zeros + side * side, 0, side, 1};
            struct matmul product = {modes[mode].dtype, 1, side, side, side, in, in, out};
            status = gemm_general(lane, &product, modes[mode].tf32, err);
        }
    }
    return status;
}
