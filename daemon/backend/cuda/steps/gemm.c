/* GEMM steps: which kernel takes a product, and how a batch of jobs becomes few launches. */
#include "backend/cuda/steps/gemm.h"

/* With more vectors than this, the skinny kernel wins only where the matrix outweighs the result. */
enum { FEW_VECTORS = 4, DEPTH_PER_VECTOR = 16 };
/* A batch that needs more skinny launches than this is one cuBLAS call instead, if it can be, unless each job
 * has a large matrix of its own. */
enum { FEW_PASSES = 2, LARGE_MATRIX_BYTES = 8 << 20 };

static struct matrix_view view_of(const struct operand *operand)
{
    return (struct matrix_view){NULL, operand->stride[0], operand->stride[1], operand->stride[2]};
}

/* By the plan alone, so that it is known before the memory is. A vector is one line. */
static bool is_misaligned(const struct gemm_step *gemm, const struct operand *operand, int64_t rows,
                          int64_t columns)
{
    struct matrix_view view = view_of(operand);
    int64_t leading = min64(rows, columns) > 1 ? blas_layout_of(&view, rows, columns).leading : 0;
    return (operand->offset | leading | (gemm->batch > 1 ? view.batch_stride : 0)) % HALVES_IN_PACK != 0;
}

static struct matmul shape_of(const struct gemm_step *gemm)
{
    return (struct matmul){.dtype = gemm->c.dtype,
                           .batch = gemm->batch,
                           .m = gemm->m,
                           .n = gemm->n,
                           .k = gemm->k,
                           .a = view_of(&gemm->a),
                           .b = view_of(&gemm->b),
                           .c = view_of(&gemm->c),
                           .is_misaligned = dtype_is_half(gemm->c.dtype) &&
                                            (is_misaligned(gemm, &gemm->a, gemm->m, gemm->k) ||
                                             is_misaligned(gemm, &gemm->b, gemm->k, gemm->n) ||
                                             is_misaligned(gemm, &gemm->c, gemm->m, gemm->n))};
}

static struct matmul product_of(const struct launch *launch, int job)
{
    const struct gemm_step *gemm = &launch->step->gemm;
    const union slot *slots = launch_slots(launch, job);
    struct matmul product = shape_of(gemm);
    product.a.data = operand_address(&gemm->a, slots);
    product.b.data = operand_address(&gemm->b, slots);
    product.c.data = operand_address(&gemm->c, slots);
    return product;
}

static hm_status launch_small(struct launch *launch, struct error *err)
{
    const struct gemm_step *gemm = &launch->step->gemm;
    struct matmul shape = shape_of(gemm);
    struct small_gemm_job jobs[SMALL_GEMM_JOBS];
    struct small_gemm small = {.shape = &shape,
                               .a_mapped = launch->plan->slots[gemm->a.slot].mapped,
                               .b_mapped = launch->plan->slots[gemm->b.slot].mapped,
                               .jobs = jobs,
                               .early_blocks = launch->early_blocks};
    launch->signalled = launch->signal && launch->n_jobs <= MOST_JOBS_THAT_SIGNAL;
    for (int first = 0; first < launch->n_jobs; first += small.n_jobs) {
        small.n_jobs = (int)min64(launch->n_jobs - first, SMALL_GEMM_JOBS);
        for (int i = 0; i < small.n_jobs; i++) {
            const union slot *slots = launch_slots(launch, first + i);
            jobs[i] =
                (struct small_gemm_job){operand_address(&gemm->a, slots), operand_address(&gemm->b, slots),
                                        operand_address(&gemm->c, slots)};
        }
        if (launch->signalled && first + small.n_jobs == launch->n_jobs)
            small.signal = *launch->signal;
        cudaError_t code = small_gemm_launch(&small, launch->gpu->multiprocessors,
                                             launch->gpu->shared_bytes_per_block, launch->stream->handle);
        if (code != cudaSuccess)
            return check_cuda(code, "multiplying small matrices", err);
    }
    return HM_OK;
}

/* Elements from each job's operand to the next job's, or -1 if that varies or is no stride for cuBLAS. */
static int64_t job_stride(const struct launch *launch, const struct operand *operand)
{
    uintptr_t first = (uintptr_t)launch_slots(launch, 0)[operand->slot].address;
    uintptr_t bytes = (uintptr_t)launch_slots(launch, 1)[operand->slot].address - first;
    for (int job = 2; job < launch->n_jobs; job++)
        if ((uintptr_t)launch_slots(launch, job)[operand->slot].address != first + (uintptr_t)job * bytes)
            return -1;
    return bytes > INT32_MAX ? -1 : (int64_t)(bytes / dtype_size(operand->dtype));
}

/* Describes all the jobs as one batched product, if they are evenly spaced. Batching changes the order of
 * sums, so a deterministic plan's jobs stay apart. */
static bool batch_jobs(const struct launch *launch, struct matmul *all)
{
    const struct gemm_step *gemm = &launch->step->gemm;
    if (launch->n_jobs == 1 || gemm->batch > 1 || launch->plan->deterministic)
        return false;
    *all = product_of(launch, 0);
    all->batch = launch->n_jobs;
    all->a.batch_stride = job_stride(launch, &gemm->a);
    all->b.batch_stride = job_stride(launch, &gemm->b);
    all->c.batch_stride = job_stride(launch, &gemm->c);
    return all->a.batch_stride >= 0 && all->b.batch_stride >= 0 && all->c.batch_stride > 0;
}

static hm_status launch_general(const struct launch *launch, bool accumulates, struct error *err)
{
    struct matmul product;
    if (batch_jobs(launch, &product))
        return gemm_general(launch->stream, &product, launch->plan->tf32, launch->scratch, err);
    hm_status status = HM_OK;
    for (int job = 0; job < launch->n_jobs && status == HM_OK; job++) {
        product = product_of(launch, job);
        product.accumulates = accumulates;
        status = gemm_general(launch->stream, &product, launch->plan->tf32, launch->scratch, err);
    }
    return status;
}

/* The product turned so that `a` is the matrix, and the columns of `b` are the vectors. */
static struct matmul upright(struct matmul product)
{
    return product.n > product.m ? matmul_transposed(&product) : product;
}

static struct skinny_gemm skinny_shape_of(const struct gemm_step *gemm)
{
    struct matmul product = upright(shape_of(gemm));
    return (struct skinny_gemm){.dtype = product.dtype,
                                .rows = product.m,
                                .depth = product.k,
                                .matrix = product.a,
                                .x_stride = product.b.row_stride,
                                .y_stride = product.c.row_stride};
}

int64_t gemm_skinny_scratch_bytes(const struct launch *launch)
{
    const struct gemm_step *gemm = &launch->step->gemm;
    struct skinny_gemm pass = skinny_shape_of(gemm);
    pass.n_vectors = (int)min64(min64(gemm->m, gemm->n) * launch->n_jobs, skinny_gemm_width(pass.dtype));
    return skinny_gemm_scratch_bytes(&pass, launch->gpu->multiprocessors);
}

static hm_status flush_pass(const struct launch *launch, struct skinny_gemm *pass, struct error *err)
{
    cudaError_t code = skinny_gemm_launch(pass, launch->gpu->multiprocessors, launch->stream->handle);
    pass->n_vectors = 0;
    return check_cuda(code, "multiplying a matrix by vectors", err);
}

/* Neighbouring jobs with one matrix share passes over it. */
static hm_status launch_skinny(const struct launch *launch, struct error *err)
{
    struct skinny_gemm pass = skinny_shape_of(&launch->step->gemm);
    int width = skinny_gemm_width(pass.dtype);
    int64_t element = (int64_t)dtype_size(pass.dtype);
    pass.cache_bytes = launch->gpu->l2_bytes;
    pass.scratch = launch->scratch;
    pass.counters = launch->stream->counters;
    for (int job = 0; job < launch->n_jobs; job++) {
        struct matmul product = upright(product_of(launch, job));
        for (int64_t v = 0; v < product.n; v++) {
            bool apart = v == 0 && (product.a.data != pass.matrix.data || launch->plan->deterministic);
            if (pass.n_vectors == width || (pass.n_vectors && apart)) {
                hm_status status = flush_pass(launch, &pass, err);
                if (status != HM_OK)
                    return status;
            }
            pass.matrix.data = product.a.data;
            pass.x[pass.n_vectors] = (char *)product.b.data + v * product.b.column_stride * element;
            pass.y[pass.n_vectors++] = (char *)product.c.data + v * product.c.column_stride * element;
        }
    }
    return flush_pass(launch, &pass, err);
}

static hm_status launch_tiny_or_tall(const struct launch *launch, enum gemm_method method, bool accumulates,
                                     struct error *err)
{
    cudaStream_t stream = launch->stream->handle;
    cudaError_t code = cudaSuccess;
    for (int job = 0; job < launch->n_jobs && code == cudaSuccess; job++) {
        struct matmul product = product_of(launch, job);
        product.accumulates = accumulates;
        /* Only one long matrix has to be on the left. */
        product = product.batch == 1 && method == GEMM_TINY ? upright(product) : product;
        code = method == GEMM_TALL ? tall_gemm_launch(&product, launch->scratch, stream)
                                   : tiny_gemm_launch(&product, stream);
    }
    return check_cuda(code, "multiplying matrices", err);
}

/* The tiny and tall kernels win where cuBLAS's tiles would be mostly empty. They do without the tensor cores,
 * so a dtype that those take goes to cuBLAS sooner. Returns GEMM_GENERAL where neither wins. */
static enum gemm_method method_for_short_sides(const struct launch *launch)
{
    enum { NARROW = 16, LONG = 1 << 14, DEEP = 1 << 12 };
    struct matmul shape = shape_of(&launch->step->gemm), p = upright(shape);
    bool library_gains = has_tensor_cores(&launch->gpu->slowness, p.dtype, launch->plan->tf32);
    bool is_fast = library_gains && p.dtype != HM_FLOAT64;
    int64_t most_results = is_fast ? NARROW * NARROW : library_gains ? TINY_SIDE * TINY_SIDE : INT64_MAX;
    /* A batch of jobs would be one call of cuBLAS's, and is a launch for each here. */
    bool may_batch = p.batch == 1 && launch->n_jobs > FEW_PASSES && !launch->plan->deterministic;
    if (p.k >= (may_batch ? DEEP * NARROW : DEEP) && p.m <= TALL_SIDE && p.m * p.n <= most_results)
        return GEMM_TALL;
    int64_t side = is_fast ? NARROW : TINY_SIDE;
    if (p.batch == 1)
        return p.m >= (may_batch ? LONG * NARROW : LONG) && max64(p.n, p.k) <= NARROW ? GEMM_TINY
                                                                                      : GEMM_GENERAL;
    if (max64(p.m, p.k) <= side)
        return GEMM_TINY;
    /* cuBLAS has kernels of its own for a stack of matrices times vectors. */
    if (p.m > side / 2 || (p.n == 1 && !dtype_is_integer(p.dtype)))
        return GEMM_GENERAL;
    return tiny_gemm_takes(&shape) ? GEMM_TINY : GEMM_TALL;
}

static enum gemm_method method_for_shape(const struct gemm_step *gemm)
{
    int64_t vectors = min64(gemm->m, gemm->n);
    hm_dtype dtype = gemm->c.dtype;
    /* The small kernel needs a contiguous result. */
    if (gemm_is_small(gemm) && (gemm->m == 1 || gemm->c.stride[1] == gemm->n))
        return GEMM_SMALL;
    if (gemm->batch > 1 || vectors > (dtype_is_integer(dtype) ? SKINNY_VECTORS : skinny_gemm_width(dtype)))
        return GEMM_GENERAL;
    return vectors <= FEW_VECTORS || gemm->k >= vectors * DEPTH_PER_VECTOR ? GEMM_SKINNY : GEMM_GENERAL;
}

/* For half types, the skinny kernel's time grows with the vectors and cuBLAS's does not. But cuBLAS is only
 * fast where every line starts on 16 bytes, and only known to be for a matrix that is not small or deep. */
static bool suits_tensor_cores(const struct launch *launch, struct matmul product)
{
    enum { SHORTEST_SIDE = 384, MOST_DEPTH_PER_ROW = 4 };
    const struct gemm_step *gemm = &launch->step->gemm;
    int64_t rows = max64(product.m, product.n);
    if (!dtype_is_half(product.dtype) || !has_tensor_cores(&launch->gpu->slowness, product.dtype, false) ||
        product.batch > 1 || min64(product.m, product.n) == 1 || min64(rows, product.k) < SHORTEST_SIDE ||
        product.k > MOST_DEPTH_PER_ROW * rows)
        return false;
    int64_t steps = rows | product.k | gemm->a.offset | gemm->b.offset |
                    blas_layout_of(&product.a, product.m, product.k).leading |
                    blas_layout_of(&product.b, product.k, product.n).leading |
                    blas_layout_of(&product.c, product.m, product.n).leading;
    return steps % HALVES_IN_PACK == 0;
}

static bool library_wins_batch(const struct launch *launch)
{
    struct matmul all;
    if (!batch_jobs(launch, &all) || dtype_is_integer(all.dtype))
        return false;
    /* Arithmetic is then the cost, and cuBLAS would spend it on the empty parts of its tiles too. */
    if (all.dtype == HM_FLOAT64 && launch->gpu->slowness.float64 > 1)
        return false;
    if (suits_tensor_cores(launch, gemm_general_merged(&all)))
        return true;
    all = upright(all);
    if (all.a.batch_stride == 0)
        return all.batch * all.n > FEW_PASSES * skinny_gemm_width(all.dtype);
    return all.batch > FEW_PASSES && all.m * all.k * (int64_t)dtype_size(all.dtype) < LARGE_MATRIX_BYTES;
}

enum gemm_method gemm_choose(const struct launch *launch)
{
    const struct gemm_step *gemm = &launch->step->gemm;
    enum gemm_method method = method_for_shape(gemm);
    if (method == GEMM_GENERAL)
        return method_for_short_sides(launch);
    if (method == GEMM_SMALL)
        return method;
    if (min64(gemm->m, gemm->n) > FEW_VECTORS && method_for_short_sides(launch) == GEMM_TALL)
        return GEMM_TALL;
    bool alone = launch->n_jobs == 1 || launch->plan->deterministic;
    return (alone ? suits_tensor_cores(launch, shape_of(gemm)) : library_wins_batch(launch)) ? GEMM_GENERAL
                                                                                             : GEMM_SKINNY;
}

hm_status gemm_launch(struct launch *launch, enum gemm_method method, struct error *err)
{
    switch (method) {
    case GEMM_SMALL: return launch_small(launch, err);
    case GEMM_SKINNY: return launch_skinny(launch, err);
    case GEMM_TINY:
    case GEMM_TALL: return launch_tiny_or_tall(launch, method, false, err);
    default: return launch_general(launch, false, err);
    }
}

static hm_status warm(const struct gpu *gpu, const struct stream *stream, void *memory, struct error *err)
{
    cudaError_t code = small_gemm_load(gpu->shared_bytes_per_block);
    code = code ? code : skinny_gemm_load();
    code = code ? code : tiny_gemm_load();
    code = code ? code : tall_gemm_load();
    hm_status status = check_cuda(code, "loading the product kernels", err);
    return status == HM_OK ? gemm_general_warm(stream, memory, err) : status;
}

/* A launch whose step is just the section in hand. */
struct narrowed {
    struct launch launch;
    struct step step;
    bool accumulates;
};

/* Returns false if the section is empty. */
static bool narrow_to_section(const struct launch *launch, struct narrowed *out)
{
    struct gemm_section section;
    if (!gemm_section_of(&launch->step->gemm, launch->section, &section))
        return false;
    *out = (struct narrowed){*launch, {.kind = STEP_GEMM, .gemm = section.gemm}, section.accumulates};
    out->launch.step = &out->step;
    out->launch.section = WHOLE_STEP;
    return true;
}

static int64_t scratch_bytes(const struct launch *launch)
{
    struct narrowed section;
    if (launch->section.count > 1)
        return narrow_to_section(launch, &section) ? scratch_bytes(&section.launch) : 0;
    struct matmul product = shape_of(&launch->step->gemm);
    bool is_skinny = method_for_shape(&launch->step->gemm) == GEMM_SKINNY;
    bool is_tall = method_for_short_sides(launch) == GEMM_TALL;
    return max64(max64(is_skinny ? gemm_skinny_scratch_bytes(launch) : 0,
                       is_tall ? tall_gemm_scratch_bytes(&product) : 0),
                 gemm_general_scratch_bytes(&product, launch->n_jobs));
}

static hm_status launch_step(struct launch *launch, struct error *err)
{
    struct narrowed section;
    if (launch->section.count == 1)
        return gemm_launch(launch, gemm_choose(launch), err);
    if (!narrow_to_section(launch, &section))
        return HM_OK;
    /* The small kernel needs a contiguous result, and neither it nor the skinny one adds to a result. */
    enum gemm_method method = gemm_choose(&section.launch);
    if (method == GEMM_SKINNY && !section.accumulates)
        return launch_skinny(&section.launch, err);
    if (method == GEMM_SKINNY)
        method = method_for_short_sides(&section.launch);
    if (method == GEMM_TINY || method == GEMM_TALL)
        return launch_tiny_or_tall(&section.launch, method, section.accumulates, err);
    return launch_general(&section.launch, section.accumulates, err);
}

static void explain(const struct launch *launch, struct step_choice *choice)
{
    const struct gemm_step *gemm = &launch->step->gemm;
    enum gemm_method method = gemm_choose(launch);
    const char *kernel = gemm->batch > 1 ? "cuBLAS batched GEMM" : "cuBLAS GEMM";
    const char *why = "too large for the small and skinny kernels";
    if (method == GEMM_SMALL) {
        kernel = "small_gemm";
        why =
            "no side is over 128, so one launch serves a batch of jobs, straight from host memory if need be";
    } else if (method == GEMM_SKINNY) {
        kernel = "skinny_gemm";
        why =
            "one side is a few vectors, so reading the matrix is the cost; jobs with one matrix share a pass";
    } else if (method == GEMM_TINY) {
        kernel = "tiny_gemm";
        why = "the sides are short, so a block takes many products at once";
    } else if (method == GEMM_TALL) {
        kernel = "tall_gemm";
        why = "the result is small and its sums are long, so each block takes a span of the terms";
    } else if (dtype_is_integer(gemm->c.dtype)) {
        kernel = "tiled_gemm";
        why = "cuBLAS has no products of this dtype";
    } else if (method_for_shape(gemm) == GEMM_SKINNY) {
        why = "the tensor cores take several vectors of this dtype as fast as one";
    } else if (launch->plan->tf32 && gemm->c.dtype == HM_FLOAT32) {
        why = "the job allows TF32, which the tensor cores take";
    } else if (gemm->batch > 1) {
        why = "one call serves the whole stack of matrices";
    }
    choice_set(choice, kernel, "%lldx%lld times %lldx%lld in %s: %s", (long long)gemm->m, (long long)gemm->k,
               (long long)gemm->k, (long long)gemm->n, dtype_name(gemm->c.dtype), why);
}

const struct runner gemm_runner = {
    .warm = warm, .scratch_bytes = scratch_bytes, .launch = launch_step, .explain = explain};
