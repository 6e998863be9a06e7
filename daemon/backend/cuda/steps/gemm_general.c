/* Products of any size: cuBLAS for floats, an own kernel for integers.
 *
 * cuBLAS's tensor-core kernels add the terms of a sum in blocks. When it also splits a sum among several of
 * the GPU's blocks, it can lose the terms after the last whole one, on shapes that differ from version to
 * version. So it gets either a whole number of blocks, or no leave to split. */
#include "backend/cuda/steps/gemm.h"

#include <cublasLt.h>

enum { TERM_BLOCK = 256 }; /* a multiple of every kernel's */
/* Splitting pays only for long sums, and for a result with too few tiles to fill the GPU. */
enum { SHORTEST_SPLIT = 4096, MOST_SPLIT_SUMS = 1 << 20 };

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

static const char DOING[] = "multiplying matrices";

/* A product as cuBLAS sees it. It is column-major, so it is given c.T = b.T @ a.T for a row-major c. */
struct blas_call {
    const struct matmul *product;
    cudaDataType type, result_type, scale_type;
    cublasComputeType_t compute;
    union slot alpha, beta;
    cublasOperation_t a_order, b_order;
    int64_t a_leading, b_leading, c_leading;
};

static struct blas_call blas_call_of(const struct matmul *p, bool tf32)
{
    bool wide = p->dtype == HM_FLOAT64;
    struct blas_layout a = blas_layout_of(&p->a, p->m, p->k), b = blas_layout_of(&p->b, p->k, p->n);
    return (struct blas_call){.product = p,
                              .type = library_type_of(p->dtype),
                              .result_type = library_type_of(p->dtype),
                              .scale_type = wide ? CUDA_R_64F : CUDA_R_32F,
                              .compute = wide   ? CUBLAS_COMPUTE_64F
                                         : tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                : CUBLAS_COMPUTE_32F,
                              .alpha = wide ? (union slot){.f64 = 1} : (union slot){.f32 = 1},
                              .beta = wide ? (union slot){.f64 = p->accumulates}
                                           : (union slot){.f32 = p->accumulates},
                              .a_order = a.row_major ? CUBLAS_OP_N : CUBLAS_OP_T,
                              .b_order = b.row_major ? CUBLAS_OP_N : CUBLAS_OP_T,
                              .a_leading = a.leading,
                              .b_leading = b.leading,
                              .c_leading = blas_layout_of(&p->c, p->m, p->n).leading};
}

static hm_status call_cublas(cublasHandle_t cublas, const struct blas_call *call, struct error *err)
{
    const struct matmul *p = call->product;
    cublasStatus_t code = cublasSetMathMode(cublas, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
    if (code == CUBLAS_STATUS_SUCCESS && p->batch == 1)
        code = cublasGemmEx_64(cublas, call->b_order, call->a_order, p->n, p->m, p->k, &call->alpha,
                               p->b.data, call->type, call->b_leading, p->a.data, call->type, call->a_leading,
                               &call->beta, p->c.data, call->result_type, call->c_leading, call->compute,
                               CUBLAS_GEMM_DEFAULT);
    else if (code == CUBLAS_STATUS_SUCCESS)
        code = cublasGemmStridedBatchedEx_64(
            cublas, call->b_order, call->a_order, p->n, p->m, p->k, &call->alpha, p->b.data, call->type,
            call->b_leading, p->b.batch_stride, p->a.data, call->type, call->a_leading, p->a.batch_stride,
            &call->beta, p->c.data, call->result_type, call->c_leading, p->c.batch_stride, p->batch,
            call->compute, CUBLAS_GEMM_DEFAULT);
    return check_cublas(code, DOING, err);
}

/* Describes one operand to cuBLASLt, with the alignment that it really has: the default is 256 bytes. */
static cublasStatus_t describe_operand(const struct blas_call *call, const struct matrix_view *view,
                                       int64_t rows, int64_t columns, cublasLtMatrixLayout_t layout,
                                       cublasLtMatmulPreference_t preference,
                                       cublasLtMatmulPreferenceAttributes_t alignment)
{
    struct blas_layout own = blas_layout_of(view, rows, columns);
    int32_t batch = (int32_t)call->product->batch;
    uintptr_t starts = (uintptr_t)view->data | 256 |
                       (batch > 1 ? (uintptr_t)view->batch_stride * dtype_size(call->product->dtype) : 0);
    uint32_t bytes = (uint32_t)(starts & -starts);
    cublasStatus_t code =
        cublasLtMatrixLayoutInit(layout, call->type, (uint64_t)(own.row_major ? columns : rows),
                                 (uint64_t)(own.row_major ? rows : columns), own.leading);
    if (!code)
        code = cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &batch,
                                                sizeof batch);
    if (!code && batch > 1)
        code = cublasLtMatrixLayoutSetAttribute(layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                                &view->batch_stride, sizeof view->batch_stride);
    if (!code)
        code = cublasLtMatmulPreferenceSetAttribute(preference, alignment, &bytes, sizeof bytes);
    if (!code && alignment == CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES)
        code = cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
                                                    &bytes, sizeof bytes);
    return code;
}

/* CUBLAS_STATUS_NOT_SUPPORTED if every kernel that takes the product would split its sums. */
static cublasStatus_t call_without_splitting(const struct stream *stream, const struct blas_call *call)
{
    const struct matmul *p = call->product;
    if (max64(max64(p->batch, p->k), max64(p->m, p->n)) > INT32_MAX ||
        max64(max64(call->a_leading, call->b_leading), call->c_leading) > INT32_MAX)
        return CUBLAS_STATUS_NOT_SUPPORTED;
    cublasLtHandle_t handle = (cublasLtHandle_t)stream->cublas;
    cublasLtMatmulDescOpaque_t operation;
    cublasLtMatrixLayoutOpaque_t a, b, c;
    cublasLtMatmulPreferenceOpaque_t preference;
    cublasLtMatmulHeuristicResult_t best;
    uint32_t no_reduction = CUBLASLT_REDUCTION_SCHEME_NONE;
    uint64_t workspace = stream->workspace_bytes;
    int32_t found = 0, splits = 0;

    cublasStatus_t code;
    if ((code = cublasLtMatmulDescInit(&operation, call->compute, call->scale_type)) ||
        (code = cublasLtMatmulDescSetAttribute(&operation, CUBLASLT_MATMUL_DESC_TRANSA, &call->b_order,
                                               sizeof call->b_order)) ||
        (code = cublasLtMatmulDescSetAttribute(&operation, CUBLASLT_MATMUL_DESC_TRANSB, &call->a_order,
                                               sizeof call->a_order)) ||
        (code = cublasLtMatmulPreferenceInit(&preference)) ||
        (code = cublasLtMatmulPreferenceSetAttribute(&preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                                     &workspace, sizeof workspace)) ||
        (code = cublasLtMatmulPreferenceSetAttribute(&preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
                                                     &no_reduction, sizeof no_reduction)) ||
        (code = describe_operand(call, &p->b, p->k, p->n, &b, &preference,
                                 CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES)) ||
        (code = describe_operand(call, &p->a, p->m, p->k, &a, &preference,
                                 CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES)) ||
        (code = describe_operand(call, &p->c, p->m, p->n, &c, &preference,
                                 CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES)) ||
        (code = cublasLtMatmulAlgoGetHeuristic(handle, &operation, &b, &a, &c, &c, &preference, 1, &best,
                                               &found)))
        return code;
    if (!found ||
        cublasLtMatmulAlgoConfigGetAttribute(&best.algo, CUBLASLT_ALGO_CONFIG_SPLITK_NUM, &splits,
                                             sizeof splits, NULL) ||
        (splits != 0 && splits != 1))
        return CUBLAS_STATUS_NOT_SUPPORTED;
    return cublasLtMatmul(handle, &operation, &call->alpha, p->b.data, &b, p->a.data, &a, &call->beta,
                          p->c.data, &c, p->c.data, &c, &best.algo, stream->workspace,
                          stream->workspace_bytes, stream->handle);
}

static bool has_ragged_sums(const struct matmul *p, bool tf32)
{
    return (tf32 || dtype_is_half(p->dtype)) && p->k % TERM_BLOCK != 0;
}

static bool gains_by_splitting(const struct matmul *p)
{
    return p->k >= SHORTEST_SPLIT && p->batch * p->m * p->n <= MOST_SPLIT_SUMS;
}

/* Given a half result and lines that are not aligned, cuBLAS would split no sum, and take 100 times as long.
 */
static bool needs_float32_sums(const struct matmul *p, bool tf32)
{
    return gains_by_splitting(p) && (has_ragged_sums(p, tf32) || p->is_misaligned);
}

static struct matmul terms_of(const struct matmul *p, int64_t first, int64_t count)
{
    struct matmul part = *p;
    part.k = count;
    part.a.data = (char *)p->a.data + first * p->a.column_stride * (int64_t)dtype_size(p->dtype);
    part.b.data = (char *)p->b.data + first * p->b.row_stride * (int64_t)dtype_size(p->dtype);
    return part;
}

/* cuBLAS splits a sum into too few parts when it gives float32 for halves. So they go to it as a batch,
 * enough to fill the GPU, and each leaves a plane of sums. */
static int64_t count_parts(const struct matmul *p)
{
    enum { TILE = 128, ENOUGH_TILES = 128 };
    if (!dtype_is_half(p->dtype) || p->batch > 1)
        return 1;
    return max64(min64(ENOUGH_TILES / (divide_up(p->m, TILE) * divide_up(p->n, TILE)), p->k / TERM_BLOCK), 1);
}

/* As `parts` sums of equal length, into planes from `first_plane` on. */
static hm_status sum_parts(const struct stream *stream, struct matmul p, int64_t parts, int64_t first_plane,
                           bool tf32, struct error *err)
{
    p.c.data = (float *)p.c.data + first_plane * p.c.batch_stride;
    if (parts > 1) {
        p.batch = parts;
        p.k /= parts;
        p.a.batch_stride = p.k * p.a.column_stride;
        p.b.batch_stride = p.k * p.b.row_stride;
    }
    struct blas_call call = blas_call_of(&p, tf32);
    call.result_type = CUDA_R_32F;
    return call_cublas(stream->cublas, &call, err);
}

/* cuBLAS sums the whole blocks of terms in float32. The tiled kernel adds the rest, and rounds once. */
static hm_status multiply_blocks_then_rest(const struct stream *stream, const struct matmul *product,
                                           bool tf32, void *scratch, struct error *err)
{
    struct matmul p = *product;
    int64_t pitch = p.batch == 1 ? round_up(p.n, HALVES_IN_PACK) : p.n;
    if (dtype_is_half(p.dtype))
        p.c = (struct matrix_view){scratch, p.m * pitch, pitch, 1};
    /* Each block that is left over from equal parts is a part too. */
    int64_t blocks = p.k / TERM_BLOCK, parts = count_parts(&p), odd = blocks % parts;
    int64_t shared = (blocks - odd) * TERM_BLOCK;
    hm_status status = sum_parts(stream, terms_of(&p, 0, shared), parts, 0, tf32, err);
    if (status == HM_OK && odd)
        status = sum_parts(stream, terms_of(&p, shared, odd * TERM_BLOCK), odd, parts, tf32, err);
    if (status != HM_OK)
        return status;
    struct matmul rest = terms_of(product, blocks * TERM_BLOCK, p.k % TERM_BLOCK);
    return check_cuda(tiled_gemm_launch(&rest, &p.c, (int)(parts + odd), stream->handle), DOING, err);
}

/* Copies and batches may merge into one product, either way up. That has no more parts than an item has. */
int64_t gemm_general_scratch_bytes(const struct matmul *product, int64_t copies)
{
    if (!needs_float32_sums(product, false))
        return 0;
    struct matmul item = *product;
    item.batch = 1;
    int64_t padded = round_up(item.m, HALVES_IN_PACK) * round_up(item.n, HALVES_IN_PACK);
    int64_t planes = min64(2 * count_parts(&item) - 1, item.k / TERM_BLOCK);
    int64_t sums =
        min64(planes * copies * product->batch * padded, (int64_t)HALVES_IN_PACK * MOST_SPLIT_SUMS);
    return sums * (int64_t)sizeof(float);
}

struct matmul gemm_general_merged(const struct matmul *product)
{
    /* A shared a merges as the b of the transposed product. */
    struct matmul flipped = matmul_transposed(product);
    merge_batch(&flipped);
    struct matmul merged = matmul_transposed(&flipped);
    merge_batch(&merged);
    return merged;
}

hm_status gemm_general(const struct stream *stream, const struct matmul *product, bool tf32, void *scratch,
                       struct error *err)
{
    struct matmul merged = gemm_general_merged(product);
    if (!blas_layout_of(&merged.c, merged.m, merged.n).row_major)
        merged = matmul_transposed(&merged);
    if (!dtype_is_integer(merged.dtype)) {
        tf32 &= merged.dtype == HM_FLOAT32;
        struct blas_call call = blas_call_of(&merged, tf32);
        if (needs_float32_sums(&merged, tf32))
            return multiply_blocks_then_rest(stream, &merged, tf32, scratch, err);
        if (!has_ragged_sums(&merged, tf32))
            return call_cublas(stream->cublas, &call, err);
        cublasStatus_t code = call_without_splitting(stream, &call);
        if (code != CUBLAS_STATUS_NOT_SUPPORTED)
            return check_cublas(code, DOING, err);
    }
    return check_cuda(tiled_gemm_launch(&merged, NULL, 0, stream->handle), DOING, err);
}

/* cuBLAS loads each of its kernels at first use. These calls load what all of them need, and the likeliest.
 */
hm_status gemm_general_warm(const struct stream *stream, void *zeros, struct error *err)
{
    static const int64_t sides[] = {256, 384, 1024};
    static const struct {
        hm_dtype dtype;
        bool tf32;
    } modes[] = {{HM_FLOAT32, false},
                 {HM_FLOAT32, true},
                 {HM_FLOAT64, false},
                 {HM_FLOAT16, false},
                 {HM_BFLOAT16, false}};

    hm_status status = check_cuda(tiled_gemm_load(), "loading the tiled product kernels", err);
    for (size_t mode = 0; mode < COUNT_OF(modes); mode++) {
        for (size_t i = 0; i < COUNT_OF(sides) && status == HM_OK; i++) {
            int64_t side = sides[i];
            struct matrix_view in = {zeros, 0, side, 1}, out = {(double *)zeros + side * side, 0, side, 1};
            struct matmul product = {modes[mode].dtype, 1, side, side, side, in, in, out, false, false};
            status = gemm_general(stream, &product, modes[mode].tf32, NULL, err);
        }
    }
    return status;
}
