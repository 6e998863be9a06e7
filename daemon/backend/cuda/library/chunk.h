/* A LIBRARY step's batch goes to the libraries in chunks, which bounds their workspace and their grids.
 *
 * The files here, each using only those before it: chunk, load, method, solver, fft, lanes. */
#ifndef BACKEND_CUDA_LIBRARY_CHUNK_H
#define BACKEND_CUDA_LIBRARY_CHUNK_H

#include "backend/cuda/gpu.h"

/* Only a library knows how much workspace it wants. So a chunk is first `measured`: the same code then asks
 * and takes scratch, but launches nothing. Once `err` is set, further calls on a chunk do nothing. */
struct chunk {
    const struct routine_call *call;
    void *arrays[MAX_ROUTINE_ARRAYS]; /* from its first item on */
    int count;
    cudaStream_t stream;
    bool is_measured, has_fast_float64;
    char *scratch;
    int64_t scratch_bytes, taken, most_taken;
    struct error *err;
};

static inline bool chunk_is_well(const struct chunk *chunk)
{
    return chunk->err->status == HM_OK;
}

static inline bool chunk_runs(const struct chunk *chunk)
{
    return chunk_is_well(chunk) && !chunk->is_measured;
}

static inline void *take_scratch(struct chunk *chunk, int64_t bytes)
{
    char *start = chunk->scratch + (chunk->is_measured ? 0 : chunk->taken);
    chunk->taken += round_up(bytes, 256);
    chunk->most_taken = max64(chunk->most_taken, chunk->taken);
    if (chunk_runs(chunk) && chunk->taken > chunk->scratch_bytes)
        (void)fail(chunk->err, HM_INTERNAL, "a CUDA library wants more workspace than it first said");
    return start;
}

#define CHUNK_CUDA(chunk, code)                                                                              \
    (chunk_runs(chunk) ? (void)check_cuda(code, routine_row((chunk)->call->routine)->name, (chunk)->err)     \
                       : (void)0)

#endif
