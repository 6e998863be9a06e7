/* Launches of the attention kernels, which need compute capability 8.0. */
#ifndef KERNELS_ATTENTION_ATTENTION_H
#define KERNELS_ATTENTION_ATTENTION_H

#include "kernels/attention/arguments.h"

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

/* `usable` says whether they were built for tensor cores, and fit so much shared memory. */
cudaError_t attention_load(long long shared_bytes, bool *usable);
/* `width` is that of one of the kernels. */
/* If it starts early, it waits for the kernel before it only to read POISON and to write. */
cudaError_t attention_launch(const struct attention_arguments *arguments, hm_dtype dtype, int width,
                             unsigned blocks, cudaStream_t stream, bool starts_early);

#ifdef __cplusplus
}
#endif

#endif
