#include "kernels/attention/attention.h"
#include "kernels/attention/block.h"

namespace
{

enum { FIRST_ARCHITECTURE = 80, WIDTHS = ATTENTION_MOST_WIDTH / ATTENTION_WIDTH_STEP };

template <class Half, int WIDTH>
__global__ void __launch_bounds__(ATTENTION_THREADS, 2) attend(const __grid_constant__ attention_arguments in)
{
#if __CUDA_ARCH__ >= 800
    AttentionBlock<Half, WIDTH>(in).run(in.first_block + blockIdx.x);
#endif
}

void (*const kernels[2][WIDTHS])(attention_arguments) = {
    {attend<f16, 32>, attend<f16, 64>, attend<f16, 96>, attend<f16, 128>},
    {attend<bf16, 32>, attend<bf16, 64>, attend<bf16, 96>, attend<bf16, 128>}};

} // namespace

cudaError_t attention_load(long long shared_bytes, bool *usable)
{
    cudaError_t code = cudaSuccess;
    *usable = shared_bytes >= ATTENTION_SHARED_BYTES(ATTENTION_MOST_WIDTH);
    for (int i = 0; i < 2 * WIDTHS && *usable && code == cudaSuccess; i++) {
        const void *kernel = (const void *)kernels[i / WIDTHS][i % WIDTHS];
        cudaFuncAttributes attributes = {};
        code = cudaFuncGetAttributes(&attributes, kernel);
        if (!(*usable = attributes.ptxVersion >= FIRST_ARCHITECTURE))
            break;
        code = cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    ATTENTION_SHARED_BYTES((i % WIDTHS + 1) * ATTENTION_WIDTH_STEP));
    }
    return code;
}

cudaError_t attention_launch(const attention_arguments *arguments, hm_dtype dtype, int width, unsigned blocks,
                             cudaStream_t stream, bool starts_early)
{
    return launch_overlapping((const void *)kernels[dtype == HM_BFLOAT16][width / ATTENTION_WIDTH_STEP - 1],
                              blocks, ATTENTION_THREADS, arguments, ATTENTION_SHARED_BYTES(width), stream,
                              starts_early ? blocks : 0);
}
