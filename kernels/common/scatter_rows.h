#ifndef KERNELS_COMMON_SCATTER_ROWS_H
#define KERNELS_COMMON_SCATTER_ROWS_H

#include "kernels/common/signal.h"

#include <cuda_runtime_api.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

cudaError_t scatter_rows_load(void);
/* Row i of `from` becomes row rows[i] of `to`, unless that is negative; or row i, if there are no `rows`.
 * `signal` may be NULL, and must be if there is nothing to copy. */
cudaError_t scatter_rows_launch(void *to, const void *from, const int64_t *rows, int64_t n_rows,
                                int64_t row_bytes, const struct done_signal *signal, cudaStream_t stream);

#ifdef __cplusplus
}
#endif

#endif
