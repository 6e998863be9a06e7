/* What a block needs to work on a tile in shared memory. */
#ifndef KERNELS_COMMON_BLOCK_CUH
#define KERNELS_COMMON_BLOCK_CUH

#include "kernels/common/device.cuh"

constexpr int BLOCK_WARPS = THREADS / WARP;

extern __shared__ uint4 dynamic_shared[];

template <class T> DEVICE_FN T &shared_as()
{
    return *(T *)dynamic_shared;
}

/* Each lane gets `op` of the values up to its own. The whole warp must call it. */
template <typename T, typename Op> DEVICE_FN T running_over_lanes(T value, Op op)
{
#pragma unroll
    for (unsigned gap = 1; gap < WARP; gap *= 2) {
        T earlier = __shfl_up_sync(ALL_LANES, value, gap);
        value = threadIdx.x % WARP >= gap ? op(earlier, value) : value;
    }
    return value;
}

template <typename T> DEVICE_FN T running_sum_over_lanes(T value)
{
    return running_over_lanes(value, [](T earlier, T own) { return earlier + own; });
}

/* Divides by multiplying. It is exact while the number times the divisor is under 2^31. */
struct small_divisor {
    int value;
    u32 reciprocal;

    __device__ __forceinline__ int quotient(int number) const
    {
        return (int)__umulhi(2 * (u32)number, reciprocal);
    }

    __device__ __forceinline__ int remainder(int number) const
    {
        return number - quotient(number) * value;
    }
};

static inline small_divisor divisor_of(int64_t value)
{
    return {(int)value, (u32)divide_up((int64_t)1 << 31, value)};
}

#endif
