/* How many indices name each column of a sparse matrix, or each bin.
 *
 * Atomics on shared memory are many times faster than on global memory. So a block counts one range of
 * columns there, over its share of the entries. Blocks that read the same entries are neighbours, and meet
 * in the L2 cache. */
#include "kernels/common/device.cuh"
#include "kernels/sparse/sparse.h"

namespace
{

constexpr int COUNT_THREADS = 1024, LOADS = 4;
/* Each range reads every entry, and each block ends by adding its whole range to the result. */
constexpr int MAX_RANGES = 8, MIN_ENTRIES_PER_COLUMN = 16;

struct column_counts_arguments {
    const void *indices;
    int32_t *out;
    unsigned entries, columns, range;
};

/* Calls `count` for each index in the share blockIdx.y, and perhaps for -1. */
template <class Index, class Count>
DEVICE_FN void for_each_index(const column_counts_arguments &in, Count count)
{
    constexpr int V = per_pack<Index>;
    const Index *indices = static_cast<const Index *>(in.indices);
    const unsigned packs = is_pack_aligned(indices) ? in.entries / V : 0;
    const unsigned first = blockIdx.y * blockDim.x + threadIdx.x, step = gridDim.y * blockDim.x;
    for (unsigned at = first; at < packs; at += LOADS * step) {
        pack<Index> loaded[LOADS];
#pragma unroll
        for (int u = 0; u < LOADS; u++)
            loaded[u] = load_pack(indices + lesser(at + u * step, packs - 1) * V);
#pragma unroll
        for (int u = 0; u < LOADS; u++)
#pragma unroll
            for (int i = 0; i < V; i++)
                count(at + u * step < packs ? loaded[u][i] : -1);
    }
    for (unsigned entry = packs * V + first; entry < in.entries; entry += step)
        count(indices[entry]);
}

template <class Index>
__global__ void __launch_bounds__(COUNT_THREADS) range_kernel(const column_counts_arguments in)
{
    extern __shared__ uint4 shared_counts[];
    int32_t *counts = (int32_t *)shared_counts;
    const unsigned first = blockIdx.x * in.range, width = lesser(in.range, in.columns - first);
    for (unsigned i = threadIdx.x; i < width; i += blockDim.x)
        counts[i] = 0;
    __syncthreads();
    for_each_index<Index>(in, [&](unsigned column) {
        if (column - first < width)
            atomicAdd(counts + (column - first), 1);
    });
    __syncthreads();
    for (unsigned i = threadIdx.x; i < width; i += blockDim.x)
        if (counts[i])
            atomicAdd(in.out + first + i, counts[i]);
}

/* Atomics on one address wait for each other. So the first column to hash to each of a block's places is
 * counted there, and a frequent column is likely to be first. */
template <class Index>
__global__ void __launch_bounds__(COUNT_THREADS) direct_kernel(const column_counts_arguments in)
{
    constexpr unsigned PLACE_BITS = 12, PLACES = 1 << PLACE_BITS, FREE = ~0u;
    __shared__ unsigned owners[PLACES];
    __shared__ int32_t counts[PLACES];
    for (unsigned i = threadIdx.x; i < PLACES; i += COUNT_THREADS)
        owners[i] = FREE, counts[i] = 0;
    __syncthreads();
    for_each_index<Index>(in, [&](unsigned column) {
        if (column >= in.columns)
            return;
        const unsigned place = column * 2654435761u >> (32 - PLACE_BITS);
        unsigned owner = *(volatile unsigned *)&owners[place];
        if (owner == FREE)
            owner = atomicCAS(&owners[place], FREE, column);
        if (owner == FREE || owner == column)
            atomicAdd(&counts[place], 1);
        else
            atomicAdd(in.out + column, 1);
    });
    __syncthreads();
    for (unsigned i = threadIdx.x; i < PLACES; i += COUNT_THREADS)
        if (counts[i])
            atomicAdd(in.out + owners[i], counts[i]);
}

template <class Index> cudaError_t load(int64_t shared_bytes)
{
    cudaError_t code = cudaFuncSetAttribute(range_kernel<Index>, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                            (int)shared_bytes);
    return code ? code : load_kernels(range_kernel<Index>, direct_kernel<Index>);
}

template <class Index>
cudaError_t launch(const void *indices, int64_t entries, int64_t columns, int32_t *out, int multiprocessors,
                   int64_t shared_bytes, cudaStream_t stream)
{
    constexpr int V = per_pack<Index>, PASS_ENTRIES = COUNT_THREADS * LOADS * V;
    cudaError_t code = cudaMemsetAsync(out, 0, columns * sizeof *out, stream);
    if (code || entries == 0)
        return code;
    int64_t ranges = divide_up(columns, shared_bytes / (int64_t)sizeof *out);
    column_counts_arguments in = {indices, out, (unsigned)entries, (unsigned)columns,
                                  (unsigned)divide_up(columns, ranges)};
    void *arguments[] = {&in};
    if (ranges > MAX_RANGES || entries < MIN_ENTRIES_PER_COLUMN * columns) {
        dim3 grid(1, (unsigned)min64(divide_up(entries, COUNT_THREADS * V), 2 * multiprocessors));
        return cudaLaunchKernel(direct_kernel<Index>, grid, dim3(COUNT_THREADS), arguments, 0, stream);
    }
    int64_t shares = min64(entries / max64(columns, PASS_ENTRIES), multiprocessors / ranges);
    return cudaLaunchKernel(range_kernel<Index>, dim3((unsigned)ranges, (unsigned)max64(shares, 1)),
                            dim3(COUNT_THREADS), arguments, in.range * sizeof *out, stream);
}

} // namespace

cudaError_t column_counts_load(int64_t shared_bytes)
{
    cudaError_t code = load<int32_t>(shared_bytes);
    return code ? code : load<uint16_t>(shared_bytes);
}

cudaError_t column_counts_launch(const void *indices, bool are_narrow, int64_t entries, int64_t columns,
                                 int32_t *out, int multiprocessors, int64_t shared_bytes, cudaStream_t stream)
{
    if (columns == 0)
        return cudaSuccess;
    return (are_narrow ? launch<uint16_t> : launch<int32_t>)(indices, entries, columns, out, multiprocessors,
                                                             shared_bytes, stream);
}
