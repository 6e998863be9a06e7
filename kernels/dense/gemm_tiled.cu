/* Products of any size, for what cuBLAS lacks or cannot be trusted with. A block takes square tiles of the
 * result in turn. */
#include "kernels/dense/gemm.cuh"

namespace
{

constexpr int SIDE = 16;     /* threads along each side of a tile */
constexpr int STAGED = 1024; /* values of each operand in shared memory */
/* Results that a thread keeps, each way. Where large tiles would leave most of the GPU idle, a block's time
 * is that of its loads, and small tiles wait for a quarter as many. */
constexpr int MANY = 4, ONE = 1, FEWEST_LARGE_TILES = 48;
constexpr int MAX_BLOCKS = 1 << 20, ENOUGH_BLOCKS = 1024, SHORTEST_SPLIT = 512;

struct tiled_arguments {
    matmul product;
    matrix_view earlier; /* sums to start from */
    int planes;
};

/* Copies TILE lines of an operand, with neighbouring threads along its contiguous side. */
template <int TILE, class T>
DEVICE_FN void stage(sum_type<T> (*to)[TILE + 1], const T *from, int64_t stride, int64_t k_stride,
                     int64_t width, int64_t depth)
{
    constexpr int DEPTH = STAGED / TILE;
#pragma unroll
    for (int first = 0; first < STAGED; first += THREADS) {
        int item = first + threadIdx.x;
        int i = k_stride == 1 ? item / DEPTH : item % TILE, k = k_stride == 1 ? item % DEPTH : item / TILE;
        to[k][i] = i < width && k < depth ? widen(from[i * stride + k * k_stride]) : 0;
    }
}

template <class T> DEVICE_FN T *element_at(const matrix_view &view, int64_t item, int64_t row, int64_t column)
{
    return (T *)view.data + item * view.batch_stride + row * view.row_stride + column * view.column_stride;
}

/* Blocks along y divide the terms, and add to the result with atomics: for integers, any order is exact. */
template <class T, int EACH>
__global__ void __launch_bounds__(THREADS) tiled_gemm_kernel(const tiled_arguments arguments)
{
    using S = sum_type<T>;
    constexpr int TILE = SIDE * EACH, DEPTH = STAGED / TILE;
    __shared__ S left[DEPTH][TILE + 1], right[DEPTH][TILE + 1];
    const matmul &in = arguments.product;
    const int64_t down = (in.m + TILE - 1) / TILE, across = (in.n + TILE - 1) / TILE;
    const int x = threadIdx.x % SIDE, y = threadIdx.x / SIDE;
    for (int64_t tile = blockIdx.x; tile < in.batch * down * across; tile += gridDim.x) {
        int64_t column = tile % across * TILE, row = tile / across % down * TILE, item = tile / across / down;
        S sums[EACH][EACH] = {};
        for (int64_t at = blockIdx.y * DEPTH; at < in.k; at += gridDim.y * DEPTH) {
            stage<TILE>(left, element_at<T>(in.a, item, row, at), in.a.row_stride, in.a.column_stride,
                        in.m - row, in.k - at);
            stage<TILE>(right, element_at<T>(in.b, item, at, column), in.b.column_stride, in.b.row_stride,
                        in.n - column, in.k - at);
            __syncthreads();
#pragma unroll 4
            for (int k = 0; k < DEPTH; k++)
#pragma unroll
                for (int i = 0; i < EACH; i++)
#pragma unroll
                    for (int j = 0; j < EACH; j++)
                        sums[i][j] = multiply_add(left[k][y + i * SIDE], right[k][x + j * SIDE], sums[i][j]);
            __syncthreads();
        }
#pragma unroll
        for (int i = 0; i < EACH; i++)
#pragma unroll
            for (int j = 0; j < EACH; j++) {
                int64_t down_at = row + y + i * SIDE, across_at = column + x + j * SIDE;
                if (down_at >= in.m || across_at >= in.n)
                    continue;
                T *c = element_at<T>(in.c, item, down_at, across_at);
                if constexpr (std::is_integral_v<T>) {
                    if (gridDim.y > 1) {
                        atomicAdd(c, sums[i][j]);
                        continue;
                    }
                }
                S start = 0;
#pragma unroll(EACH == ONE ? 16 : 2)
                for (int plane = 0; plane < arguments.planes; plane++)
                    start += *element_at<S>(arguments.earlier, plane * in.batch + item, down_at, across_at);
                *c = narrow<T>(start + sums[i][j]);
            }
    }
}

int64_t count_tiles(const matmul &product, int each)
{
    return product.batch * divide_up(product.m, SIDE * each) * divide_up(product.n, SIDE * each);
}

} // namespace

cudaError_t tiled_gemm_load(void)
{
    return for_each_element([](auto zero) {
        return load_kernels(tiled_gemm_kernel<decltype(zero), ONE>, tiled_gemm_kernel<decltype(zero), MANY>);
    });
}

cudaError_t tiled_gemm_launch(const matmul *product, const matrix_view *earlier, int planes,
                              cudaStream_t stream)
{
    int64_t tiles = count_tiles(*product, MANY);
    bool is_exact = product->dtype == HM_INT32 || product->dtype == HM_INT64;
    int64_t splits = is_exact ? max64(min64(ENOUGH_BLOCKS / tiles, product->k / SHORTEST_SPLIT), 1) : 1;
    int each = tiles * splits < FEWEST_LARGE_TILES ? ONE : MANY;
    if (splits > 1 && !product->accumulates) {
        matmul zeros = *product;
        zeros.k = 0;
        if (cudaError_t code = tiled_gemm_launch(&zeros, nullptr, 0, stream))
            return code;
    }
    tiled_arguments arguments = {*product, planes ? *earlier : product->c,
                                 planes ? planes : product->accumulates};
    dim3 grid((unsigned)min64(count_tiles(*product, each), MAX_BLOCKS), (unsigned)splits);
    return with_element(product->dtype, [&](auto zero) {
        using T = decltype(zero);
        return launch_kernel(each == ONE ? tiled_gemm_kernel<T, ONE> : tiled_gemm_kernel<T, MANY>, grid, 0,
                             stream, arguments);
    });
}
