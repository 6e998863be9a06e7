/* A solver for small systems, and what the libraries' routines need around them. They load at first use. */
#ifndef KERNELS_DENSE_SOLVE_H
#define KERNELS_DENSE_SOLVE_H

#include "kernels/dense/small_systems.h"

#include <cuda_runtime_api.h>
#include <hotmat/types.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

cudaError_t small_systems_launch(const struct small_systems *systems, hm_dtype dtype, cudaStream_t stream);
/* out[i] = first + i * bytes_apart */
cudaError_t addresses_launch(void **out, void *first, int64_t bytes_apart, int count, cudaStream_t stream);
/* Brings each pivot into the range from 1 to n. */
cudaError_t clamp_pivots_launch(int *pivots, int count, int n, cudaStream_t stream);
cudaError_t widen_launch(double *to, const float *from, int64_t count, cudaStream_t stream);
cudaError_t narrow_launch(float *to, const double *from, int64_t count, cudaStream_t stream);

#ifdef __cplusplus
}
#endif

#endif
