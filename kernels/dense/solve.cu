#include "kernels/common/device.cuh"
#include "kernels/dense/solve.h"
#include "kernels/dense/solve_rows.h"

namespace
{

__device__ long long thread_number()
{
    return (long long)blockIdx.x * THREADS + threadIdx.x;
}

template <typename T, int WIDTH>
__global__ void __launch_bounds__(THREADS) solve_kernel(const small_systems in)
{
    solve_rows<T, WIDTH>(&in, thread_number());
}

template <typename T, int WIDTH = 4> cudaError_t launch_solve(const small_systems &in, cudaStream_t stream)
{
    if constexpr (WIDTH < MOST_SMALL_UNKNOWNS)
        if (in.n > WIDTH)
            return launch_solve<T, 2 * WIDTH>(in, stream);
    return launch_kernel(solve_kernel<T, WIDTH>, (unsigned)divide_up(in.count, THREADS / WIDTH), 0, stream,
                         in);
}

struct address_arguments {
    void **out;
    char *first;
    int64_t bytes_apart;
    int count;
};

__global__ void __launch_bounds__(THREADS) addresses_kernel(const address_arguments in)
{
    const long long i = thread_number();
    if (i < in.count)
        in.out[i] = in.first + i * in.bytes_apart;
}

struct pivot_arguments {
    int *pivots;
    int count, n;
};

__global__ void __launch_bounds__(THREADS) clamp_pivots_kernel(const pivot_arguments in)
{
    const long long i = thread_number();
    if (i < in.count)
        in.pivots[i] = min(max(in.pivots[i], 1), in.n);
}

template <class To, class From> struct cast_arguments {
    To *to;
    const From *from;
    int64_t count;
};

template <class To, class From>
__global__ void __launch_bounds__(THREADS) cast_kernel(const cast_arguments<To, From> in)
{
    const long long i = thread_number();
    if (i < in.count)
        in.to[i] = (To)in.from[i];
}

template <class To, class From>
cudaError_t launch_cast(To *to, const From *from, int64_t count, cudaStream_t stream)
{
    return launch_kernel(cast_kernel<To, From>, (unsigned)divide_up(count, THREADS), 0, stream,
                         cast_arguments<To, From>{to, from, count});
}

} // namespace

cudaError_t small_systems_launch(const small_systems *systems, hm_dtype dtype, cudaStream_t stream)
{
    return dtype == HM_FLOAT32 ? launch_solve<float>(*systems, stream)
                               : launch_solve<double>(*systems, stream);
}

cudaError_t addresses_launch(void **out, void *first, int64_t bytes_apart, int count, cudaStream_t stream)
{
    return launch_kernel(addresses_kernel, (unsigned)divide_up(count, THREADS), 0, stream,
                         address_arguments{out, (char *)first, bytes_apart, count});
}

cudaError_t clamp_pivots_launch(int *pivots, int count, int n, cudaStream_t stream)
{
    return launch_kernel(clamp_pivots_kernel, (unsigned)divide_up(count, THREADS), 0, stream,
                         pivot_arguments{pivots, count, n});
}

cudaError_t widen_launch(double *to, const float *from, int64_t count, cudaStream_t stream)
{
    return launch_cast(to, from, count, stream);
}

cudaError_t narrow_launch(float *to, const double *from, int64_t count, cudaStream_t stream)
{
    return launch_cast(to, from, count, stream);
}
