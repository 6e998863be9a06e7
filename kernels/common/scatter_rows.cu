/* Copies rows to the places that a list gives. */
#include "kernels/common/device.cuh"
#include "kernels/common/scatter_rows.h"

namespace
{

struct scatter_arguments {
    void *to;
    const void *from;
    const int64_t *rows;
    int64_t n_words, row_words;
    done_signal signal;
};

template <class Word>
__global__ void __launch_bounds__(THREADS) scatter_rows_kernel(const scatter_arguments in)
{
    const int64_t stride = (int64_t)gridDim.x * THREADS;
    for (int64_t word = (int64_t)blockIdx.x * THREADS + threadIdx.x; word < in.n_words; word += stride) {
        const Word value = ((const Word *)in.from)[word];
        int64_t place = word;
        if (in.rows)
            place = in.rows[word / in.row_words] * in.row_words + word % in.row_words;
        if (place >= 0)
            ((Word *)in.to)[place] = value;
    }
    raise_when_all_done(in.signal);
}

template <class Word>
cudaError_t launch_for(scatter_arguments in, int64_t n_rows, int64_t row_bytes, cudaStream_t stream)
{
    const int64_t most = in.signal.flag ? 64 : 1 << 16; /* each block that signals pays for a fence */
    in.row_words = row_bytes / (int64_t)sizeof(Word);
    in.n_words = n_rows * in.row_words;
    const int64_t blocks = (in.n_words + THREADS - 1) / THREADS;
    return launch_kernel(scatter_rows_kernel<Word>, (unsigned)(blocks < most ? blocks : most), 0, stream, in);
}

} // namespace

cudaError_t scatter_rows_load(void)
{
    return load_kernels(scatter_rows_kernel<uint4>, scatter_rows_kernel<uint32_t>,
                        scatter_rows_kernel<uint8_t>);
}

cudaError_t scatter_rows_launch(void *to, const void *from, const int64_t *rows, int64_t n_rows,
                                int64_t row_bytes, const done_signal *signal, cudaStream_t stream)
{
    if (n_rows == 0 || row_bytes == 0)
        return cudaSuccess;
    const scatter_arguments in = {to, from, rows, 0, 0, signal ? *signal : done_signal{}};
    const uintptr_t offsets = (uintptr_t)to | (uintptr_t)from | (uintptr_t)row_bytes;
    return offsets % sizeof(uint4) == 0      ? launch_for<uint4>(in, n_rows, row_bytes, stream)
           : offsets % sizeof(uint32_t) == 0 ? launch_for<uint32_t>(in, n_rows, row_bytes, stream)
                                             : launch_for<uint8_t>(in, n_rows, row_bytes, stream);
}
