/* Copies lines of halves to where each starts on 16 bytes, as the fast tensor-core kernels need. */
#include "kernels/dense/gemm.cuh"

namespace
{

constexpr int PACK = HALVES_IN_PACK;

struct alignas(2 * PACK) halves {
    unsigned short at[PACK];
};

__global__ void __launch_bounds__(THREADS) realign_kernel(const realignment in)
{
    const unsigned item = blockIdx.x * THREADS + threadIdx.x, packs = (in.length + PACK - 1) / PACK;
    const unsigned line = item / packs, first = item % packs * PACK;
    if (line >= in.lines)
        return;
    const unsigned short *from = (const unsigned short *)in.from + line * in.line_stride + first;
    halves pack;
#pragma unroll
    for (int i = 0; i < PACK; i++)
        pack.at[i] = first + i < in.length ? from[i] : 0;
    ((halves *)in.to)[item] = pack;
}

} // namespace

cudaError_t realign_load(void)
{
    return load_kernels(realign_kernel);
}

cudaError_t realign_launch(const realignment *copy, cudaStream_t stream)
{
    int64_t packs = copy->lines * divide_up(copy->length, PACK);
    return launch_kernel(realign_kernel, (unsigned)divide_up(packs, THREADS), 0, stream, *copy);
}
