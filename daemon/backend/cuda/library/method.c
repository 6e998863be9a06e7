#include "backend/cuda/library/method.h"

#include "kernels/dense/small_systems.h"

enum method method_for(const struct routine_call *call)
{
    enum { LEAST_POLAR_SIZE = 128, TALLEST_POLAR = 4 };
    if (call->routine == ROUTINE_SOLVE && !call->is_complex && max64(call->n, call->k) <= MOST_SMALL_UNKNOWNS)
        return METHOD_SMALL;
    if (routine_is_batched_on_gpu(call))
        return routine_iterates(call->routine) ? METHOD_JACOBI : METHOD_BATCHED;
    if (call->routine == ROUTINE_SVD && call->n >= LEAST_POLAR_SIZE && call->m <= TALLEST_POLAR * call->n)
        return METHOD_POLAR;
    return METHOD_PLAIN;
}

/* At a length that is not smooth, cuFFT may want eight times the rows' own memory. */
static int64_t fft_workspace_of_row(const struct routine_call *call)
{
    int64_t length = fft_length(call);
    return (is_smooth_length(length) ? 1 : 8) * length * 2 * (int64_t)dtype_size(call->dtype);
}

int method_chunk(const struct routine_call *call)
{
    /* Some batched routines put the items along a grid's second axis, which ends at 65,535. */
    enum { MOST_BATCHED_ITEMS = 32768, MOST_SMALL_ITEMS = 1 << 22 };
    if (routine_is_fft(call->routine))
        return (int)round_up(max64(128 * MIB / fft_workspace_of_row(call), 1), fft_rows_together(call));
    switch (method_for(call)) {
    case METHOD_BATCHED: return MOST_BATCHED_ITEMS;
    case METHOD_SMALL: return MOST_SMALL_ITEMS;
    case METHOD_JACOBI: return MOST_JACOBI_ITEMS;
    default: return 1;
    }
}

int64_t method_scratch_bytes(const struct routine_call *call)
{
    enum { JACOBI_NUMBERS = 8 * 32 * 32 };
    int64_t items = min64(call->batch, method_chunk(call)), matrix = routine_item_bytes(call, 0);
    if (routine_is_fft(call->routine))
        return round_up(items * fft_workspace_of_row(call), 256);
    switch (method_for(call)) {
    case METHOD_SMALL: return 256;
    case METHOD_BATCHED: return BLAS_WORKSPACE + 2 * round_up(items * (int64_t)sizeof(void *), 256);
    case METHOD_JACOBI: return BLAS_WORKSPACE + items * JACOBI_NUMBERS * routine_number_bytes(call);
    case METHOD_POLAR: return BLAS_WORKSPACE + (call->dtype == HM_FLOAT32 ? 20 : 12) * matrix;
    default: return BLAS_WORKSPACE + round_up((routine_iterates(call->routine) ? 5 : 1) * matrix, 256);
    }
}

void method_explain(const struct routine_call *call, struct step_choice *choice)
{
    static const char *const plain[N_ROUTINES] = {
        [ROUTINE_LU] = "cuSOLVER getrf",       [ROUTINE_SOLVE] = "cuSOLVER getrf",
        [ROUTINE_SOLVE_LOWER] = "cuBLAS trsm", [ROUTINE_SOLVE_UPPER] = "cuBLAS trsm",
        [ROUTINE_CHOLESKY] = "cuSOLVER potrf", [ROUTINE_QR] = "cuSOLVER geqrf",
        [ROUTINE_FORM_Q] = "cuSOLVER orgqr",   [ROUTINE_EIGH] = "cuSOLVER syevd",
        [ROUTINE_EIGVALSH] = "cuSOLVER syevd", [ROUTINE_EIG] = "cuSOLVER geev",
        [ROUTINE_EIGVALS] = "cuSOLVER geev",   [ROUTINE_SVD] = "cuSOLVER gesvd",
        [ROUTINE_SVDVALS] = "cuSOLVER gesvd"};
    static const char *const batched[N_ROUTINES] = {
        [ROUTINE_LU] = "cuBLAS getrfBatched",         [ROUTINE_SOLVE] = "cuBLAS getrfBatched",
        [ROUTINE_SOLVE_LOWER] = "cuBLAS trsmBatched", [ROUTINE_SOLVE_UPPER] = "cuBLAS trsmBatched",
        [ROUTINE_CHOLESKY] = "cuSOLVER potrfBatched", [ROUTINE_QR] = "cuBLAS geqrfBatched",
        [ROUTINE_EIGH] = "cuSOLVER syevjBatched",     [ROUTINE_EIGVALSH] = "cuSOLVER syevjBatched",
        [ROUTINE_SVD] = "cuSOLVER gesvdjBatched",     [ROUTINE_SVDVALS] = "cuSOLVER gesvdjBatched"};
    enum method method = method_for(call);
    if (routine_is_fft(call->routine))
        choice_set(choice, "cuFFT", "one call transforms up to %d rows", method_chunk(call));
    else if (method == METHOD_SMALL)
        choice_set(choice, "small solve", "each system fits in the registers of a few threads");
    else if (method == METHOD_POLAR)
        choice_set(choice, "cuSOLVER gesvdp", "it is made of products; gesvd does a singular matrix again");
    else if (method == METHOD_PLAIN)
        choice_set(choice, plain[call->routine], "each matrix has a call of its own");
    else
        choice_set(choice, batched[call->routine], "the matrices are small, so one call takes up to %d",
                   method_chunk(call));
}
