/* CUDA's keywords and built-in functions, on the emulator. All shared memory must be `dynamic_shared`. */
#ifndef TESTS_BLOCKS_CUDA_RUNTIME_H
#define TESTS_BLOCKS_CUDA_RUNTIME_H

#include "emulator.h"

#include <math.h>
#include <string.h>

#define __device__
#define __global__
#define __forceinline__ inline
#define __grid_constant__
#define __launch_bounds__(...)
#define __shared__
#define dynamic_shared (*shared_words())
#define threadIdx (machine.thread)
#define blockIdx (machine.block)
#define gridDim (machine.grid)

#define __syncthreads() machine_meet_block(false)
#define __syncthreads_or machine_meet_block
#define __threadfence()
#define __popc __builtin_popcount
#define __ffs __builtin_ffs

/* A function, so that the kernels' declaration of `dynamic_shared` declares it again. */
inline auto shared_words() -> uint4 (*)[]
{
    return (uint4(*)[])machine.shared;
}

inline unsigned __float_as_uint(float value)
{
    unsigned bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

inline unsigned __umulhi(unsigned a, unsigned b)
{
    return (unsigned)((uint64_t)a * b >> 32);
}

template <class T> T value_of_lane(T own, unsigned lane)
{
    memcpy(&own, &machine_meet_warp(&own, sizeof own)[lane], sizeof own);
    return own;
}

inline void __syncwarp()
{
    value_of_lane(0, 0);
}

template <class T> T __shfl_sync(unsigned, T own, unsigned lane)
{
    return value_of_lane(own, lane);
}

template <class T> T __shfl_xor_sync(unsigned, T own, unsigned mask)
{
    return value_of_lane(own, threadIdx.x % 32 ^ mask);
}

template <class T> T __shfl_up_sync(unsigned, T own, unsigned gap)
{
    return value_of_lane(own, threadIdx.x % 32 - (threadIdx.x % 32 >= gap ? gap : 0));
}

inline unsigned __ballot_sync(unsigned, bool vote)
{
    const offer *votes = machine_meet_warp(&vote, sizeof vote);
    unsigned bits = 0;
    for (int lane = 0; lane < 32; lane++)
        bits |= (unsigned)votes[lane].bytes[0] << lane;
    return bits;
}

template <class T> T atomicExch(T *place, T value)
{
    T old = *place;
    *place = value;
    return old;
}

template <class T> T atomicAdd(T *place, T term)
{
    return atomicExch(place, *place + term);
}

inline unsigned atomicOr(unsigned *place, unsigned bits)
{
    return atomicExch(place, *place | bits);
}

inline unsigned atomicMin(unsigned *place, unsigned value)
{
    return atomicExch(place, *place < value ? *place : value);
}

inline unsigned atomicInc(unsigned *place, unsigned most)
{
    return atomicExch(place, *place >= most ? 0 : *place + 1);
}

struct cudaFuncAttributes {
};

template <class Kernel> cudaError_t cudaFuncGetAttributes(cudaFuncAttributes *, Kernel kernel)
{
    emulator_load((const void *)kernel);
    return cudaSuccess;
}

inline cudaError_t cudaMemsetAsync(void *memory, int byte, size_t bytes, cudaStream_t)
{
    memset(memory, byte, bytes);
    return cudaSuccess;
}

#endif
