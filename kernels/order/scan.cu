/* Running totals. The sizes alone fix the order of the additions, which CUB's scan leaves to timing.
 *
 * Rows are read once, in tiles. The totals of a row's tiles are the leaves of a tree, in which a node is the
 * total of WARP children and is published by the last tile beneath it. What comes before a tile is then the
 * total of the earlier siblings of it and of its ancestors.
 *
 * A thread totals a short line by itself. Columns take two passes: chunks' totals, and then each chunk from
 * the running total of those. */
#include "kernels/common/block.cuh"
#include "kernels/order/order.h"

#include <cuda_pipeline_primitives.h>
#include <limits>

namespace
{

constexpr int IN_FLIGHT = 8, MOST_PACKS = 9, LEVEL_BITS = 5, MOST_POLLS = 1 << 16;
static_assert(1 << LEVEL_BITS == WARP);

template <typename T> struct add {
    T identity = 0;
    __device__ T operator()(T a, T b) const
    {
        return a + b;
    }
};

template <typename T> struct multiply {
    T identity = 1;
    __device__ T operator()(T a, T b) const
    {
        return a * b;
    }
};

/* NaN wins. */
template <typename T> struct extreme {
    T identity;
    bool is_max;
    __device__ T operator()(T a, T b) const
    {
        return (is_max ? a > b : a < b) || a != a ? a : b;
    }
};

int value_bytes(const scan_problem &p)
{
    return p.dtype == HM_INT32 || p.dtype == HM_FLOAT32 ? 4 : 8;
}

/* ---- Columns: a thread to a chunk ---- */

struct cut {
    i64 lines, length, inner, chunks, chunk_length;
};

cut cut_of(const scan_problem &p)
{
    constexpr i64 THREADS_WANTED = 256 * 1024, GRAIN = 64;
    cut c = {p.outer * p.inner, p.length, p.inner, 1, 0};
    c.chunk_length = round_up(divide_up(c.length, divide_up(THREADS_WANTED, c.lines)), GRAIN);
    c.chunks = divide_up(c.length, c.chunk_length);
    return c;
}

/* That of the chunks' totals. They come first in the scratch, and then their running totals. */
scan_problem problem_of_totals(const scan_problem &p, const cut &c)
{
    return {p.dtype, p.kind, 1, c.chunks, c.lines, nullptr, nullptr, nullptr};
}

i64 chunks_scratch_bytes(const scan_problem &p)
{
    const cut c = cut_of(p);
    return c.chunks > 1
               ? 2 * c.lines * c.chunks * value_bytes(p) + chunks_scratch_bytes(problem_of_totals(p, c))
               : 0;
}

/* With no `out`, the launch writes the chunks' totals. Otherwise it reads their running totals. */
template <typename T, typename Op> struct chunk_arguments {
    cut c;
    Op op;
    const T *in;
    T *out, *totals;
};

template <typename T, typename Op>
DEVICE_FN void scan_lines(const cut &c, Op op, const T *__restrict__ in, T *__restrict__ out, T *totals)
{
    for (i64 worker = blockIdx.x * (i64)THREADS + threadIdx.x; worker < c.lines * c.chunks;
         worker += gridDim.x * (i64)THREADS) {
        i64 line = worker % c.lines, chunk = worker / c.lines;
        i64 base = line / c.inner * c.length * c.inner + line % c.inner;
        T sum = out && chunk ? totals[worker - c.lines] : op.identity;
        const i64 end = lesser(c.length, (chunk + 1) * c.chunk_length);
        for (i64 i = chunk * c.chunk_length; i < end; i += IN_FLIGHT) {
            T terms[IN_FLIGHT];
#pragma unroll
            for (int k = 0; k < IN_FLIGHT; k++)
                terms[k] = i + k < end ? in[base + (i + k) * c.inner] : op.identity;
#pragma unroll
            for (int k = 0; k < IN_FLIGHT; k++) {
                sum = op(sum, terms[k]);
                if (out && i + k < end)
                    out[base + (i + k) * c.inner] = sum;
            }
        }
        if (!out)
            totals[worker] = sum;
    }
}

template <typename T, typename Op>
__global__ void scan_chunks(const __grid_constant__ chunk_arguments<T, Op> in)
{
    scan_lines(in.c, in.op, in.in, in.out, in.totals);
}

template <typename T, typename Op>
cudaError_t launch_chunks(const scan_problem &p, Op op, cudaStream_t stream)
{
    chunk_arguments<T, Op> in = {cut_of(p), op, (const T *)p.in, nullptr, (T *)p.scratch};
    const dim3 grid((unsigned)min64(divide_up(in.c.lines * in.c.chunks, THREADS), 1 << 20));
    cudaError_t code = cudaSuccess;
    if (in.c.chunks > 1) {
        code = launch_kernel(scan_chunks<T, Op>, grid, 0, stream, in);
        scan_problem totals = problem_of_totals(p, in.c);
        totals.in = in.totals;
        totals.out = in.totals += in.c.lines * in.c.chunks;
        totals.scratch = in.totals + in.c.lines * in.c.chunks;
        code = code ? code : launch_chunks<T>(totals, op, stream);
    }
    in.out = (T *)p.out;
    return code ? code : launch_kernel(scan_chunks<T, Op>, grid, 0, stream, in);
}

/* ---- Short lines: a block holds many slabs, each of length x inner, and a thread takes a line ---- */

constexpr int LARGEST_SLAB = 160, SLABS_BYTES = 16 << 10;

bool is_in_slabs(const scan_problem &p)
{
    return p.length * p.inner <= LARGEST_SLAB;
}

template <typename T, typename Op> struct slab_arguments {
    Op op;
    const T *in;
    T *out;
    i64 slabs;
    small_divisor size, inner;
    int gap; /* after each slab in shared memory, against bank conflicts */
    int slabs_per_block;
};

template <typename T, typename Op>
__global__ void __launch_bounds__(THREADS) scan_slabs(const __grid_constant__ slab_arguments<T, Op> in)
{
    T *values = &shared_as<T>();
    const i64 first = (i64)blockIdx.x * in.slabs_per_block, offset = first * in.size.value;
    const int slabs = (int)lesser<i64>(in.slabs_per_block, in.slabs - first), count = slabs * in.size.value;
    for (int i = threadIdx.x; i < count; i += THREADS)
        __pipeline_memcpy_async(values + i + in.size.quotient(i) * in.gap, in.in + offset + i, sizeof(T));
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    for (int line = threadIdx.x; line < slabs * in.inner.value; line += THREADS) {
        T *slab = values + in.inner.quotient(line) * (in.size.value + in.gap), total = in.op.identity;
        for (int i = in.inner.remainder(line); i < in.size.value; i += in.inner.value)
            slab[i] = total = in.op(total, slab[i]);
    }
    __syncthreads();
    for (int i = threadIdx.x; i < count; i += THREADS)
        in.out[offset + i] = values[i + in.size.quotient(i) * in.gap];
}

template <typename T, typename Op> cudaError_t launch_slabs(const scan_problem &p, Op op, cudaStream_t stream)
{
    const int size = (int)(p.length * p.inner), gap = p.length % 2 ? 0 : (int)p.inner;
    const int slabs_per_block = SLABS_BYTES / sizeof(T) / (size + gap);
    const slab_arguments<T, Op> in = {op,      (const T *)p.in,  (T *)p.out,
                                      p.outer, divisor_of(size), divisor_of(p.inner),
                                      gap,     slabs_per_block};
    return launch_kernel(scan_slabs<T, Op>, (unsigned)divide_up(p.outer, slabs_per_block), SLABS_BYTES,
                         stream, in);
}

/* ---- Longer rows: a block to a tile, which is several rows or a piece of one ---- */

struct tiling {
    i64 rows, length;
    unsigned tiles; /* in a row */
    int packs;      /* for each thread: an odd number, which keeps neighbours in different banks */
    int row_warps, levels;
    i64 tree_words; /* for a row */
};

tiling tiling_of(const scan_problem &p)
{
    const int size = value_bytes(p);
    const i64 packs = divide_up(p.length, WARP * PACK_BYTES / size), warps = divide_up(packs, MOST_PACKS);
    const i64 tiles = divide_up(warps, BLOCK_WARPS), row_warps = 1 << log2_up(min64(warps, BLOCK_WARPS));
    const int levels = (int)divide_up(log2_up(tiles), LEVEL_BITS);
    return {p.outer,
            p.length,
            (unsigned)tiles,
            (int)divide_up(packs, tiles * row_warps) | 1,
            (int)row_warps,
            levels,
            levels * tiles * (size / 4)};
}

template <typename T, typename Op> struct tile_arguments {
    tiling t;
    Op op;
    const T *in;
    T *out;
    u64 *trees; /* zeros at first */
};

template <typename T> struct tile_memory {
    T warp_totals[BLOCK_WARPS], siblings[BLOCK_WARPS];
    pack<T> packs[THREADS * MOST_PACKS]; /* of which a launch has those that it uses */
};

/* A word has 32 bits of the value and a mark, so that it needs no fence. */
template <typename T> struct tree_node {
    static constexpr int WORDS = sizeof(T) / sizeof(u32);
    volatile u64 words[WORDS];

    __device__ __forceinline__ void publish(T value)
    {
        u32 parts[WORDS];
        memcpy(parts, &value, sizeof value);
#pragma unroll
        for (int i = 0; i < WORDS; i++)
            words[i] = (u64)1 << 32 | parts[i];
    }

    /* False if it takes too long. */
    __device__ __forceinline__ bool await(T *value) const
    {
#pragma unroll 1
        for (int polls = 0; polls < MOST_POLLS; polls++) {
            u32 parts[WORDS], marks = 1;
#pragma unroll
            for (int i = 0; i < WORDS; i++) {
                u64 word = words[i];
                parts[i] = (u32)word, marks &= (u32)(word >> 32);
            }
            if (marks) {
                memcpy(value, parts, sizeof *value);
                return true;
            }
        }
        return false;
    }
};

/* The neighbours that a warp holds in shared memory. Past the first `count` they are anything. */
template <typename T> struct warp_span {
    static constexpr int V = per_pack<T>;
    T *values;
    int count;

    __device__ __forceinline__ void load(const T *from) const
    {
        const int lane = threadIdx.x % WARP, packed = is_pack_aligned(from) ? count / V * V : 0;
        for (int i = lane * V; i < packed; i += WARP * V)
            __pipeline_memcpy_async(values + i, from + i, PACK_BYTES);
        for (int i = packed + lane; i < count; i += WARP)
            __pipeline_memcpy_async(values + i, from + i, sizeof(T));
        __pipeline_commit();
        __pipeline_wait_prior(0);
        __syncwarp();
    }

    __device__ __forceinline__ void store(T *to) const
    {
        const int lane = threadIdx.x % WARP, packed = is_pack_aligned(to) ? count / V * V : 0;
        __syncwarp();
        for (int i = lane * V; i < packed; i += WARP * V)
            *(pack<T> *)(to + i) = load_pack(values + i);
        for (int i = packed + lane; i < count; i += WARP)
            to[i] = values[i];
    }
};

/* Returns the total of a thread's packs. With `before`, it leaves the running totals in them. */
template <typename T, typename Op> DEVICE_FN T scan_packs(pack<T> *packs, int count, Op op, const T *before)
{
    T total = op.identity;
#pragma unroll 3
    for (int p = 0; p < count; p++) {
        pack<T> own = packs[p];
#pragma unroll
        for (T &value : own.words) {
            total = op(total, value);
            value = before ? op(*before, total) : value;
        }
        if (before)
            packs[p] = own;
    }
    return total;
}

/* The warp of each level's number totals the earlier siblings there. If the tile is the last beneath their
 * parent, it publishes that too, without waiting for any higher level. Returns false if it waits too long. */
template <typename T, typename Op>
DEVICE_FN bool look_back(const tile_arguments<T, Op> &in, i64 row, i64 tile, T total, T *siblings)
{
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    tree_node<T> *tree = (tree_node<T> *)(in.trees + row * in.t.tree_words);
    if (threadIdx.x == THREADS - 1)
        tree[tile].publish(total);
    if (warp >= in.t.levels)
        return true;
    const int parent_shift = (warp + 1) * LEVEL_BITS;
    const bool is_last = warp + 1 < in.t.levels && (tile + 1) >> parent_shift != tile >> parent_shift;
    T earlier = in.op.identity;
    for (int level = is_last ? 0 : warp; level <= warp; level++) {
        const i64 node = tile >> level * LEVEL_BITS, sibling = (node & -WARP) + lane;
        earlier = in.op.identity;
        if (__ballot_sync(ALL_LANES,
                          sibling < node && !tree[level * (i64)in.t.tiles + sibling].await(&earlier)))
            return false;
        earlier = __shfl_sync(ALL_LANES, running_over_lanes(earlier, in.op), WARP - 1);
        total = in.op(earlier, total);
    }
    if (lane == 0 && is_last)
        tree[(warp + 1) * (i64)in.t.tiles + (tile >> parent_shift)].publish(total);
    if (lane == 0)
        siblings[warp] = earlier;
    return true;
}

/* Blocks start in order on every GPU so far, but none promises it. So a block that waits too long publishes
 * the row's earlier tiles itself, which gives the same bits. */
template <typename T, typename Op>
__global__ void __launch_bounds__(THREADS, BLOCKS_THAT_FIT(6))
    scan_tiles(const __grid_constant__ tile_arguments<T, Op> in)
{
    auto &shared = shared_as<tile_memory<T>>();
    const tiling &t = in.t;
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, first_warp = warp & -t.row_warps;
    const int span_length = WARP * t.packs * per_pack<T>;
    const i64 row = ((i64)(blockIdx.x / t.tiles) * BLOCK_WARPS + warp) >> (__ffs(t.row_warps) - 1);
    const unsigned own_tile = blockIdx.x % t.tiles;
    pack<T> *packs = shared.packs + threadIdx.x * t.packs;
    for (unsigned tile = own_tile;;) {
        const i64 start = ((i64)tile * BLOCK_WARPS + warp - first_warp) * span_length;
        const int count = row < t.rows ? (int)lesser<i64>(greater<i64>(t.length - start, 0), span_length) : 0;
        const i64 offset = count ? row * t.length + start : 0;
        const warp_span<T> span = {(T *)shared.packs + warp * span_length, count};
        span.load(in.in + offset);
        const T running = running_over_lanes(scan_packs<T>(packs, t.packs, in.op, nullptr), in.op);
        const T earlier_lanes = __shfl_up_sync(ALL_LANES, running, 1);
        if (lane == WARP - 1)
            shared.warp_totals[warp] = running;
        __syncthreads();
        T total = in.op.identity, before = total;
        for (int other = first_warp; other < first_warp + t.row_warps; other++) {
            before = other == warp ? total : before;
            total = in.op(total, shared.warp_totals[other]);
        }
        const bool is_stuck = t.levels && __syncthreads_or(!look_back(in, row, tile, total, shared.siblings));
        if (is_stuck || tile != own_tile) {
            tile = is_stuck ? 0 : tile + 1;
            continue;
        }
        before = lane ? in.op(before, earlier_lanes) : before;
        for (int level = 0; level < t.levels; level++)
            before = in.op(shared.siblings[level], before);
        scan_packs(packs, t.packs, in.op, &before);
        return span.store(in.out + offset);
    }
}

template <typename T, typename Op> cudaError_t launch_tiles(const scan_problem &p, Op op, cudaStream_t stream)
{
    const tile_arguments<T, Op> in = {tiling_of(p), op, (const T *)p.in, (T *)p.out, (u64 *)p.scratch};
    const dim3 grid((unsigned)(divide_up(in.t.rows * in.t.row_warps, BLOCK_WARPS) * in.t.tiles));
    const size_t shared_bytes = sizeof(tile_memory<T>) - (MOST_PACKS - in.t.packs) * THREADS * PACK_BYTES;
    cudaError_t code =
        in.t.levels ? cudaMemsetAsync(p.scratch, 0, scan_scratch_bytes(&p), stream) : cudaSuccess;
    return code ? code : launch_kernel(scan_tiles<T, Op>, grid, shared_bytes, stream, in);
}

template <typename T, typename Op> cudaError_t launch(const scan_problem &p, Op op, cudaStream_t stream)
{
    return (is_in_slabs(p) ? launch_slabs<T, Op>
            : p.inner == 1 ? launch_tiles<T, Op>
                           : launch_chunks<T, Op>)(p, op, stream);
}

/* U is T unsigned, so that integers wrap. */
template <typename T, typename U> cudaError_t launch_kind(const scan_problem &p, cudaStream_t stream)
{
    using limits = std::numeric_limits<T>;
    T highest = limits::has_infinity ? limits::infinity() : limits::max();
    T lowest = limits::has_infinity ? -limits::infinity() : limits::lowest();
    switch (p.kind) {
    case REDUCE_SUM: return launch<U>(p, add<U>{}, stream);
    case REDUCE_PRODUCT: return launch<U>(p, multiply<U>{}, stream);
    case REDUCE_MIN: return launch<T>(p, extreme<T>{highest, false}, stream);
    default: return launch<T>(p, extreme<T>{lowest, true}, stream);
    }
}

template <typename T, typename Op> cudaError_t load()
{
    return load_kernels(scan_chunks<T, Op>, scan_slabs<T, Op>, scan_tiles<T, Op>);
}

template <typename T, typename U> cudaError_t load_kinds()
{
    cudaError_t code = load<U, add<U>>();
    code = code ? code : load<U, multiply<U>>();
    return code ? code : load<T, extreme<T>>();
}

} // namespace

cudaError_t scan_load(void)
{
    cudaError_t code = load_kinds<int, unsigned>();
    code = code ? code : load_kinds<long long, unsigned long long>();
    code = code ? code : load_kinds<float, float>();
    return code ? code : load_kinds<double, double>();
}

long long scan_scratch_bytes(const scan_problem *problem)
{
    if (is_in_slabs(*problem))
        return 0;
    return problem->inner == 1 ? problem->outer * tiling_of(*problem).tree_words * (i64)sizeof(u64)
                               : chunks_scratch_bytes(*problem);
}

cudaError_t scan_launch(const scan_problem *problem, cudaStream_t stream)
{
    switch (problem->dtype) {
    case HM_INT32: return launch_kind<int, unsigned>(*problem, stream);
    case HM_INT64: return launch_kind<long long, unsigned long long>(*problem, stream);
    case HM_FLOAT32: return launch_kind<float, float>(*problem, stream);
    default: return launch_kind<double, double>(*problem, stream);
    }
}
