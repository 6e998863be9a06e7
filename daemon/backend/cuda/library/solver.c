#include "backend/cuda/library/solver.h"

#include "backend/cuda/library/load.h"
#include "backend/cuda/library/method.h"
#include "kernels/dense/solve.h"

#include <cusolverDn.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>

/* clang-format off */
#define EACH_TYPE(X, real, complex) \
    X(cusolverDnS##real) X(cusolverDnD##real) X(cusolverDnC##complex) X(cusolverDnZ##complex)
#define EACH_TYPE_SIZED(X, real, complex) \
    EACH_TYPE(X, real, complex) EACH_TYPE(X, real##_bufferSize, complex##_bufferSize)
#define SIZED(X, name) X(cusolverDnX##name) X(cusolverDnX##name##_bufferSize)
#define FUNCTIONS(X) \
    X(cusolverDnCreate) X(cusolverDnDestroy) X(cusolverDnSetStream) \
    X(cusolverDnCreateParams) X(cusolverDnDestroyParams) \
    X(cusolverDnCreateSyevjInfo) X(cusolverDnDestroySyevjInfo) \
    X(cusolverDnCreateGesvdjInfo) X(cusolverDnDestroyGesvdjInfo) \
    EACH_TYPE(X, getrs, getrs) EACH_TYPE(X, potrfBatched, potrfBatched) \
    EACH_TYPE_SIZED(X, getrf, getrf) EACH_TYPE_SIZED(X, orgqr, ungqr) \
    EACH_TYPE_SIZED(X, syevjBatched, heevjBatched) EACH_TYPE_SIZED(X, gesvdjBatched, gesvdjBatched) \
    SIZED(X, potrf) SIZED(X, geqrf) SIZED(X, syevd) SIZED(X, geev) SIZED(X, gesvd) SIZED(X, gesvdp)

struct solver {
    struct { FUNCTIONS(DECLARE_FUNCTION) } api;
    cusolverDnHandle_t handle;
    cusolverDnParams_t params;
    syevjInfo_t syevj;   /* with their defaults, these two sort their results */
    gesvdjInfo_t gesvdj;
    cublasHandle_t blas;
};
/* clang-format on */

/* Some releases of cuBLAS put a triangular solve's columns along a grid's second axis. */
enum { MOST_COLUMNS = 65536 };

static hm_status check_cusolver(cusolverStatus_t code, struct error *err)
{
    if (code == CUSOLVER_STATUS_SUCCESS)
        return HM_OK;
    cudaGetLastError();
    if (code == CUSOLVER_STATUS_ALLOC_FAILED)
        return fail(err, HM_OUT_OF_MEMORY, "cuSOLVER has run out of memory");
    return fail(err, HM_INTERNAL, "cuSOLVER error %d", (int)code);
}

void solver_close(struct solver *s)
{
    if (!s)
        return;
    if (s->blas)
        cublasDestroy(s->blas);
    if (s->gesvdj)
        s->api.cusolverDnDestroyGesvdjInfo(s->gesvdj);
    if (s->syevj)
        s->api.cusolverDnDestroySyevjInfo(s->syevj);
    if (s->params)
        s->api.cusolverDnDestroyParams(s->params);
    if (s->handle)
        s->api.cusolverDnDestroy(s->handle);
    free(s);
}

static hm_status solver_open(cudaStream_t stream, struct solver **out, struct error *err)
{
    static const char *const names[] = {FUNCTIONS(NAME_FUNCTION)};
    struct solver *s = calloc(1, sizeof *s);
    if (!s)
        return fail_no_memory(err);
    if (load_library("cusolver", CUSOLVER_VER_MAJOR, names, COUNT_OF(names), &s->api, err) ||
        check_cusolver(s->api.cusolverDnCreate(&s->handle), err) ||
        check_cusolver(s->api.cusolverDnSetStream(s->handle, stream), err) ||
        check_cusolver(s->api.cusolverDnCreateParams(&s->params), err) ||
        check_cusolver(s->api.cusolverDnCreateSyevjInfo(&s->syevj), err) ||
        check_cusolver(s->api.cusolverDnCreateGesvdjInfo(&s->gesvdj), err) ||
        check_cublas(cublasCreate(&s->blas), "starting cuSOLVER", err) ||
        check_cublas(cublasSetStream(s->blas, stream), "starting cuSOLVER", err)) {
        solver_close(s);
        return err->status;
    }
    *out = s;
    return HM_OK;
}

/* These take the solver `s` and the chunk `c` from where they stand. ASK calls while a chunk is measured too.
 */
#define ASK(code) (chunk_is_well(c) ? (void)check_cusolver(code, c->err) : (void)0)
#define RUN(code) (chunk_runs(c) ? (void)check_cusolver(code, c->err) : (void)0)
#define BY_PRECISION(fs, fd, fc, fz, ...)                                                                    \
    (routine_precision(c->call) == PRECISION_S   ? fs(__VA_ARGS__)                                           \
     : routine_precision(c->call) == PRECISION_D ? fd(__VA_ARGS__)                                           \
     : routine_precision(c->call) == PRECISION_C ? fc(__VA_ARGS__)                                           \
                                                 : fz(__VA_ARGS__))
#define TYPED(real, complex, ...)                                                                            \
    BY_PRECISION(s->api.cusolverDnS##real, s->api.cusolverDnD##real, s->api.cusolverDnC##complex,            \
                 s->api.cusolverDnZ##complex, s->handle, __VA_ARGS__)
#define BLAS(name, ...)                                                                                      \
    (chunk_runs(c) ? (void)check_cublas(BY_PRECISION(cublasS##name, cublasD##name, cublasC##name,            \
                                                     cublasZ##name, s->blas, __VA_ARGS__),                   \
                                        #name, c->err)                                                       \
                   : (void)0)

/* A function of the 64-bit interface. `after` has what follows its workspaces, in brackets. */
#define UNBRACKETED(...) __VA_ARGS__
#define GENERIC(name, after, ...)                                                                            \
    do {                                                                                                     \
        size_t on_device = 0, on_host = 0;                                                                   \
        ASK(s->api.cusolverDnX##name##_bufferSize(s->handle, s->params, __VA_ARGS__, &on_device, &on_host)); \
        void *device = take_zeros(c, (int64_t)on_device), *host = take_host(c, on_host);                     \
        RUN(s->api.cusolverDnX##name(s->handle, s->params, __VA_ARGS__, device, on_device, host, on_host,    \
                                     UNBRACKETED after));                                                    \
        release_host(c, host);                                                                               \
    } while (0)

/* Some releases of cuSOLVER read parts of a workspace that they have not written. */
static void *take_zeros(struct chunk *c, int64_t bytes)
{
    void *memory = take_scratch(c, bytes);
    if (bytes)
        CHUNK_CUDA(c, cudaMemsetAsync(memory, 0, (size_t)bytes, c->stream));
    return memory;
}

static void *take_host(struct chunk *c, size_t bytes)
{
    if (!bytes || !chunk_runs(c))
        return NULL;
    void *memory = calloc(1, bytes);
    if (!memory)
        (void)fail_no_memory(c->err);
    return memory;
}

/* An error in waiting comes again when the task ends. */
static void release_host(const struct chunk *c, void *memory)
{
    if (memory)
        cudaStreamSynchronize(c->stream);
    free(memory);
}

static void *take_numbers(struct chunk *c, int64_t count)
{
    return take_zeros(c, count * routine_number_bytes(c->call));
}

/* For a function that can fail only on its arguments, which it also says by what it returns. */
static int *unread_status(struct chunk *c)
{
    return take_scratch(c, sizeof(int));
}

static void copy_on_device(struct chunk *c, void *to, const void *from, int64_t bytes)
{
    CHUNK_CUDA(c, cudaMemcpyAsync(to, from, (size_t)bytes, cudaMemcpyDeviceToDevice, c->stream));
}

static void download(struct chunk *c, void *to, const void *from, size_t bytes)
{
    CHUNK_CUDA(c, cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, c->stream));
    CHUNK_CUDA(c, cudaStreamSynchronize(c->stream));
}

static void *addresses_of(struct chunk *c, int array)
{
    void **list = take_scratch(c, c->count * (int64_t)sizeof *list);
    CHUNK_CUDA(
        c, addresses_launch(list, c->arrays[array], routine_item_bytes(c->call, array), c->count, c->stream));
    return list;
}

static void give_blas_workspace(struct solver *s, struct chunk *c)
{
    void *workspace = take_scratch(c, BLAS_WORKSPACE);
    if (chunk_runs(c))
        check_cublas(cublasSetWorkspace(s->blas, workspace, BLAS_WORKSPACE), "giving cuBLAS its workspace",
                     c->err);
}

static const void *scalar(const struct chunk *c, bool is_one)
{
    static const cuComplex singles[] = {{0, 0}, {1, 0}};
    static const cuDoubleComplex doubles[] = {{0, 0}, {1, 0}};
    return c->call->dtype == HM_FLOAT32 ? (const void *)&singles[is_one] : &doubles[is_one];
}

static cudaDataType real_type(const struct chunk *c)
{
    return c->call->dtype == HM_FLOAT32 ? CUDA_R_32F : CUDA_R_64F;
}

static cudaDataType number_type(const struct chunk *c)
{
    return !c->call->is_complex ? real_type(c) : c->call->dtype == HM_FLOAT32 ? CUDA_C_32F : CUDA_C_64F;
}

static cusolverEigMode_t vectors_wanted(const struct chunk *c)
{
    enum routine routine = c->call->routine;
    return routine == ROUTINE_EIGH || routine == ROUTINE_EIG || routine == ROUTINE_SVD
               ? CUSOLVER_EIG_MODE_VECTOR
               : CUSOLVER_EIG_MODE_NOVECTOR;
}

static cublasFillMode_t triangle(const struct chunk *c)
{
    return c->call->routine == ROUTINE_SOLVE_UPPER ? CUBLAS_FILL_MODE_UPPER : CUBLAS_FILL_MODE_LOWER;
}

static void *column_of(const struct chunk *c, int array, int64_t column)
{
    return (char *)c->arrays[array] + column * c->call->n * routine_number_bytes(c->call);
}

/* No library promises where its pivots point once a matrix holds NaN. */
static void clamp_pivots(struct chunk *c)
{
    CHUNK_CUDA(c, clamp_pivots_launch(c->arrays[2], c->count * (int)c->call->n, (int)c->call->n, c->stream));
}

static void plain_lu(struct solver *s, struct chunk *c)
{
    int n = (int)c->call->n, k = (int)c->call->k, n_work = 0, *status = unread_status(c);
    ASK(TYPED(getrf_bufferSize, getrf_bufferSize, n, n, c->arrays[0], n, &n_work));
    void *work = take_numbers(c, n_work);
    RUN(TYPED(getrf, getrf, n, n, c->arrays[0], n, work, c->arrays[2], c->arrays[1]));
    if (c->call->routine == ROUTINE_LU)
        return;
    clamp_pivots(c);
    for (int first = 0; first < k; first += MOST_COLUMNS)
        RUN(TYPED(getrs, getrs, CUBLAS_OP_N, n, (int)min64(k - first, MOST_COLUMNS), c->arrays[0], n,
                  c->arrays[2], column_of(c, 3, first), n, status));
}

static void plain_triangular_solve(struct solver *s, struct chunk *c)
{
    int n = (int)c->call->n, k = (int)c->call->k;
    give_blas_workspace(s, c);
    for (int first = 0; first < k; first += MOST_COLUMNS)
        BLAS(trsm, CUBLAS_SIDE_LEFT, triangle(c), CUBLAS_OP_N, CUBLAS_DIAG_NON_UNIT, n,
             (int)min64(k - first, MOST_COLUMNS), scalar(c, 1), c->arrays[1], n, column_of(c, 0, first), n);
}

static void plain_qr(struct solver *s, struct chunk *c)
{
    int64_t m = c->call->m;
    cudaDataType type = number_type(c);
    int *status = unread_status(c);
    GENERIC(geqrf, (status), m, c->call->n, type, c->arrays[0], m, type, c->arrays[1], type);
}

static void plain_form_q(struct solver *s, struct chunk *c)
{
    int m = (int)c->call->m, n = (int)c->call->n, k = (int)c->call->k, n_work = 0, *status = unread_status(c);
    ASK(TYPED(orgqr_bufferSize, ungqr_bufferSize, m, n, k, c->arrays[0], m, c->arrays[1], &n_work));
    void *work = take_numbers(c, n_work);
    RUN(TYPED(orgqr, ungqr, m, n, k, c->arrays[0], m, c->arrays[1], work, n_work, status));
}

static void plain_svd(struct solver *s, struct chunk *c)
{
    int m = (int)c->call->m, n = (int)c->call->n;
    bool has_vectors = c->call->routine == ROUTINE_SVD;
    signed char job = !has_vectors ? 'N' : c->call->k == m ? 'A' : 'S';
    cudaDataType type = number_type(c);
    void *adjoint = has_vectors ? take_numbers(c, (int64_t)n * n) : NULL;
    int64_t taken = c->taken;
    GENERIC(gesvd, (c->arrays[1]), job, job, m, n, type, c->arrays[0], m, real_type(c), c->arrays[2], type,
            c->arrays[3], m, type, adjoint, n, type);
    if (!has_vectors)
        return;
    c->taken = taken; /* the stream is done with that workspace by then */
    give_blas_workspace(s, c);
    BLAS(geam, CUBLAS_OP_C, CUBLAS_OP_C, n, n, scalar(c, 1), adjoint, n, scalar(c, 0), adjoint, n,
         c->arrays[4], n);
}

static void run_plain(struct solver *s, struct chunk *c)
{
    int64_t n = c->call->n;
    void *const *arrays = c->arrays;
    cudaDataType type = number_type(c);
    switch (c->call->routine) {
    case ROUTINE_LU:
    case ROUTINE_SOLVE: plain_lu(s, c); break;
    case ROUTINE_SOLVE_LOWER:
    case ROUTINE_SOLVE_UPPER: plain_triangular_solve(s, c); break;
    case ROUTINE_CHOLESKY: GENERIC(potrf, (arrays[1]), triangle(c), n, type, arrays[0], n, type); break;
    case ROUTINE_QR: plain_qr(s, c); break;
    case ROUTINE_FORM_Q: plain_form_q(s, c); break;
    case ROUTINE_EIGH:
    case ROUTINE_EIGVALSH:
        GENERIC(syevd, (arrays[1]), vectors_wanted(c), triangle(c), n, type, arrays[0], n, real_type(c),
                arrays[2], type);
        break;
    case ROUTINE_EIG:
    case ROUTINE_EIGVALS:
        GENERIC(geev, (arrays[1]), CUSOLVER_EIG_MODE_NOVECTOR, vectors_wanted(c), n, type, arrays[0], n, type,
                arrays[2], type, NULL, n, type, arrays[3], n, type);
        break;
    default: plain_svd(s, c);
    }
}

static void run_batched(struct solver *s, struct chunk *c)
{
    int m = (int)c->call->m, n = (int)c->call->n, k = (int)c->call->k, unread;
    void *first = addresses_of(c, 0), *second;
    give_blas_workspace(s, c);
    switch (c->call->routine) {
    case ROUTINE_CHOLESKY:
        RUN(TYPED(potrfBatched, potrfBatched, triangle(c), n, first, n, c->arrays[1], c->count));
        break;
    case ROUTINE_QR:
        second = addresses_of(c, 1);
        BLAS(geqrfBatched, m, n, first, m, second, &unread, c->count);
        break;
    case ROUTINE_SOLVE_LOWER:
    case ROUTINE_SOLVE_UPPER:
        second = addresses_of(c, 1);
        BLAS(trsmBatched, CUBLAS_SIDE_LEFT, triangle(c), CUBLAS_OP_N, CUBLAS_DIAG_NON_UNIT, n, k,
             scalar(c, 1), second, n, first, n, c->count);
        break;
    default:
        BLAS(getrfBatched, n, first, n, c->arrays[2], c->arrays[1], c->count);
        if (c->call->routine == ROUTINE_LU)
            break;
        second = addresses_of(c, 3);
        clamp_pivots(c);
        BLAS(getrsBatched, CUBLAS_OP_N, n, k, first, n, c->arrays[2], second, n, &unread, c->count);
    }
}

static void jacobi_eigh(struct solver *s, struct chunk *c)
{
    int n = (int)c->call->n, n_work = 0;
    ASK(TYPED(syevjBatched_bufferSize, heevjBatched_bufferSize, vectors_wanted(c), triangle(c), n,
              c->arrays[0], n, c->arrays[2], &n_work, s->syevj, c->count));
    void *work = take_numbers(c, n_work);
    RUN(TYPED(syevjBatched, heevjBatched, vectors_wanted(c), triangle(c), n, c->arrays[0], n, c->arrays[2],
              work, n_work, c->arrays[1], s->syevj, c->count));
}

/* It wants room for all of u and v, whatever is asked of it. */
static void jacobi_svd(struct solver *s, struct chunk *c)
{
    int m = (int)c->call->m, n = (int)c->call->n, n_work = 0;
    bool has_vectors = c->call->routine == ROUTINE_SVD;
    void *u = has_vectors && c->call->k == m ? c->arrays[3] : take_numbers(c, c->count * m * m);
    void *v = has_vectors ? c->arrays[4] : take_numbers(c, c->count * n * n);
    ASK(TYPED(gesvdjBatched_bufferSize, gesvdjBatched_bufferSize, vectors_wanted(c), m, n, c->arrays[0], m,
              c->arrays[2], u, m, v, n, &n_work, s->gesvdj, c->count));
    void *work = take_numbers(c, n_work);
    RUN(TYPED(gesvdjBatched, gesvdjBatched, vectors_wanted(c), m, n, c->arrays[0], m, c->arrays[2], u, m, v,
              n, work, n_work, c->arrays[1], s->gesvdj, c->count));
    if (!has_vectors || u == c->arrays[3])
        return;
    size_t kept = (size_t)routine_item_bytes(c->call, 3),
           whole = (size_t)(m * m * routine_number_bytes(c->call));
    CHUNK_CUDA(c, cudaMemcpy2DAsync(c->arrays[3], kept, u, whole, kept, (size_t)c->count,
                                    cudaMemcpyDeviceToDevice, c->stream));
}

/* Returns by how much it has perturbed the matrix, as it does one that is nearly singular. */
static double polar_svd(struct solver *s, struct chunk *c)
{
    int64_t m = c->call->m, n = c->call->n;
    cudaDataType type = number_type(c);
    double perturbation = 0;
    GENERIC(gesvdp, (c->arrays[1], &perturbation), CUSOLVER_EIG_MODE_VECTOR, c->call->k < m, m, n, type,
            c->arrays[0], m, real_type(c), c->arrays[2], type, c->arrays[3], m, type, c->arrays[4], n, type);
    return perturbation;
}

/* In float32, even a random matrix of 2048 x 2048 is too near to singular for the polar method. */
static double polar_svd_in_float64(struct solver *s, struct chunk *c)
{
    enum { MATRIX = 0, FIRST_RESULT = 2, N_ARRAYS = 5 };
    struct routine_call call = *c->call;
    call.dtype = HM_FLOAT64;
    struct chunk wide = *c;
    wide.call = &call;
    int64_t reals[N_ARRAYS];
    for (int array = MATRIX; array < N_ARRAYS; array = array == MATRIX ? FIRST_RESULT : array + 1) {
        reals[array] = routine_item_bytes(&call, array) / (int64_t)sizeof(double);
        wide.arrays[array] = take_scratch(&wide, routine_item_bytes(&call, array));
    }
    CHUNK_CUDA(c, widen_launch(wide.arrays[MATRIX], c->arrays[MATRIX], reals[MATRIX], c->stream));
    double perturbation = polar_svd(s, &wide);
    for (int array = FIRST_RESULT; array < N_ARRAYS; array++)
        CHUNK_CUDA(c, narrow_launch(c->arrays[array], wide.arrays[array], reals[array], c->stream));
    c->most_taken = wide.most_taken;
    return perturbation;
}

static bool works_in_float64(const struct chunk *c)
{
    return c->call->dtype == HM_FLOAT64 || c->has_fast_float64;
}

static double real_at(const struct chunk *c, const void *reals, int64_t index)
{
    return c->call->dtype == HM_FLOAT32 ? ((const float *)reals)[index] : ((const double *)reals)[index];
}

/* By one item's eigenvalues or singular values. cuSOLVER may give NaN and report no failure, and the polar
 * method's vectors of a nearly singular matrix are not orthogonal. */
static bool can_be_trusted(const struct chunk *c, enum method method, const void *values, double perturbation)
{
    int64_t n = c->call->n;
    for (int64_t i = 0; i < n; i++)
        if (!isfinite(real_at(c, values, i)))
            return false;
    double largest = real_at(c, values, 0);
    double wanted = c->call->dtype == HM_FLOAT32 ? FLT_EPSILON : DBL_EPSILON;
    double used = works_in_float64(c) ? DBL_EPSILON : FLT_EPSILON;
    return method != METHOD_POLAR ||
           (perturbation <= wanted / 8 * largest && real_at(c, values, n - 1) > 8 * used * largest);
}

static void run_with_second_try(struct solver *s, struct chunk *c, enum method method)
{
    int64_t matrix_bytes = routine_item_bytes(c->call, 0);
    char *originals = take_scratch(c, c->count * matrix_bytes);
    int64_t taken = c->taken;
    copy_on_device(c, originals, c->arrays[0], c->count * matrix_bytes);
    double perturbation = 0;
    if (method == METHOD_POLAR)
        perturbation = c->call->dtype == HM_FLOAT32 && works_in_float64(c) ? polar_svd_in_float64(s, c)
                                                                           : polar_svd(s, c);
    else if (c->call->routine == ROUTINE_SVD || c->call->routine == ROUTINE_SVDVALS)
        jacobi_svd(s, c);
    else
        jacobi_eigh(s, c);

    int statuses[MOST_JACOBI_ITEMS] = {0};
    int64_t values_bytes = routine_item_bytes(c->call, 2);
    char *values = take_host(c, (size_t)(c->count * values_bytes));
    download(c, statuses, c->arrays[1], (size_t)c->count * sizeof *statuses);
    download(c, values, c->arrays[2], (size_t)(c->count * values_bytes));
    /* One second try is measured, since each takes the same scratch. */
    for (int i = 0; i < (c->is_measured ? 1 : c->count); i++) {
        if (values && !statuses[i] && can_be_trusted(c, method, values + i * values_bytes, perturbation))
            continue;
        struct chunk item = *c;
        item.count = 1;
        item.taken = taken;
        for (int array = 0; array < routine_n_arrays(c->call); array++)
            item.arrays[array] = (char *)c->arrays[array] + i * routine_item_bytes(c->call, array);
        copy_on_device(c, item.arrays[0], originals + i * matrix_bytes, matrix_bytes);
        CHUNK_CUDA(c, cudaMemsetAsync(item.arrays[1], 0, sizeof(int), c->stream));
        run_plain(s, &item);
        c->most_taken = item.most_taken;
    }
    free(values);
}

void solver_run(struct solver **solver, struct chunk *c)
{
    const struct routine_call *call = c->call;
    enum method method = method_for(call);
    if (method == METHOD_SMALL) {
        struct small_systems systems = {c->arrays[0], c->arrays[3], c->arrays[1],
                                        c->count,     (int)call->n, (int)call->k};
        CHUNK_CUDA(c, small_systems_launch(&systems, call->dtype, c->stream));
        return;
    }
    if (!*solver && solver_open(c->stream, solver, c->err) != HM_OK)
        return;
    if (routine_array(call, 1)->element == ELEMENT_INT32)
        CHUNK_CUDA(c, cudaMemsetAsync(c->arrays[1], 0, (size_t)c->count * sizeof(int), c->stream));
    if (method == METHOD_PLAIN)
        run_plain(*solver, c);
    else if (method == METHOD_BATCHED)
        run_batched(*solver, c);
    else
        run_with_second_try(*solver, c, method);
}
