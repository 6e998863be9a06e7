/* A few of very many, in one pass over them. A row is cut into groups of neighbours. Its first `keep` values
 * lie in the `keep` groups whose own first values come first, so only those groups are read again. */
#include "kernels/order/sort.cuh"

namespace
{

constexpr int PACKS = 4, FEWEST_LANES = 2;
template <class T> constexpr int PER_LANE = PACKS *per_pack<T>;

template <class K> struct sieve_arguments {
    sorting<K> s;
    int lane_bits;           /* 2 to this power of a warp's lanes read a group */
    unsigned groups, blocks; /* in a row */
    const i64 *chosen;
    K *out;
    u32 *origins; /* or NULL */
};

template <class K, class T> DEVICE_FN K bits_from(T stored)
{
    if constexpr (is_half<T>)
        return __float_as_uint(widen(stored));
    else
        return stored;
}

template <class T, class K>
__global__ void __launch_bounds__(THREADS) find_firsts(const __grid_constant__ sieve_arguments<K> in)
{
    constexpr int V = per_pack<T>;
    const sorting<K> &s = in.s;
    const unsigned row = blockIdx.x / in.blocks, lanes = 1 << in.lane_bits, lane = threadIdx.x & (lanes - 1);
    const unsigned group = (blockIdx.x % in.blocks * THREADS + threadIdx.x) >> in.lane_bits;
    const unsigned size = lanes * PER_LANE<T>, start = lesser<u32>(group * size, (u32)s.length);
    const unsigned count = lesser<u32>(size, (u32)s.length - start);
    const T *values = (const T *)s.in + row * s.length + start;
    K first = ~K(0);
    if (count == size && is_pack_aligned(values)) {
        pack<T> packs[PACKS];
#pragma unroll
        for (int p = 0; p < PACKS; p++)
            packs[p] = load_pack(values + (p * lanes + lane) * V);
#pragma unroll
        for (int i = 0; i < PER_LANE<T>; i++)
            first = lesser(first, s.exact_key(bits_from<K>(packs[i / V][i % V])));
    } else if (count) {
#pragma unroll
        for (int i = 0; i < PER_LANE<T>; i++)
            first = lesser(first, s.exact_key(bits_from<K>(values[lesser(i * lanes + lane, count - 1)])));
    }
    for (unsigned gap = lanes / 2; gap; gap /= 2)
        first = lesser(first, __shfl_xor_sync(ALL_LANES, first, gap));
    if (lane == 0 && count)
        in.out[(i64)row * in.groups + group] = s.bits_of(first);
}

/* A warp copies a group. They stay in the row's order, for the ties, and the row's last is filled up with the
 * last key of all. */
template <class T, class K>
__global__ void __launch_bounds__(THREADS) copy_groups(const __grid_constant__ sieve_arguments<K> in)
{
    const sorting<K> &s = in.s;
    const i64 number = (i64)blockIdx.x * BLOCK_WARPS + threadIdx.x / WARP, row = number / s.keep;
    if (row >= s.rows)
        return;
    const int lane = threadIdx.x % WARP, size = PER_LANE<T> << in.lane_bits;
    const i64 group = in.chosen[number];
    int earlier = 0;
    for (int other = lane; other < s.keep; other += WARP)
        earlier += in.chosen[row * s.keep + other] < group;
    const i64 to = (row * s.keep + sum_over_lanes(earlier, WARP)) * size;
    for (int i = lane; i < size; i += WARP) {
        const i64 position = lesser(group * size + i, s.length - 1);
        const K bits = bits_from<K>(((const T *)s.in)[row * s.length + position]);
        in.out[to + i] = group * size + i < s.length ? bits : s.bits_of(~K(0));
        if (in.origins)
            in.origins[to + i] = (u32)s.origin_of(row, position);
    }
}

template <class Half> __global__ void widen_all(const __grid_constant__ sieve_arguments<u32> in)
{
    const i64 i = (i64)blockIdx.x * THREADS + threadIdx.x;
    if (i < in.s.rows * in.s.length)
        in.out[i] = bits_from<u32>(((const Half *)in.s.in)[i]);
}

template <class T, class K> sieve_arguments<K> sieve_of(const sorting<K> &s)
{
    sieve_arguments<K> in = {};
    in.s = s;
    const i64 lanes = sieve_group_size(s.length, s.keep, sizeof(T)) / PER_LANE<T>;
    in.lane_bits = log2_up(lanes);
    in.groups = (unsigned)divide_up(s.length, lanes * PER_LANE<T>);
    in.blocks = (unsigned)divide_up(in.groups * lanes, THREADS);
    return in;
}

} // namespace

/* The two sorts that follow are then about as long as each other. */
i64 sieve_group_size(i64 length, i64 keep, int value_bytes)
{
    const i64 per_lane = PACKS * PACK_BYTES / value_bytes;
    i64 size = FEWEST_LANES * per_lane;
    while (size < WARP * per_lane && 2 * keep * size * size < length)
        size *= 2;
    return size;
}

template <class T, class K> sorting<K> rank_groups(const sorting<K> &s, sort_launcher &launcher)
{
    sieve_arguments<K> in = sieve_of<T>(s);
    in.out = launcher.take<K>(s.rows * in.groups);
    launcher.launch(find_firsts<T, K>, s.rows * in.blocks, 0, in);
    sorting<K> groups = s;
    groups.length = in.groups;
    groups.wants_positions = true;
    groups.in = in.out;
    groups.origins = nullptr;
    groups.values = nullptr;
    groups.positions = launcher.take<i64>(s.rows * s.keep);
    return groups;
}

template <class T, class K>
sorting<K> gather_groups(const sorting<K> &s, const sorting<K> &groups, sort_launcher &launcher)
{
    sieve_arguments<K> in = sieve_of<T>(s);
    sorting<K> rest = s;
    rest.length = s.keep * PER_LANE<T> << in.lane_bits;
    in.chosen = groups.positions;
    rest.in = in.out = launcher.take<K>(s.rows * rest.length);
    rest.origins = in.origins = s.wants_positions ? launcher.take<u32>(s.rows * rest.length) : nullptr;
    launcher.launch(copy_groups<T, K>, divide_up(s.rows * s.keep, BLOCK_WARPS), 0, in);
    return rest;
}

template <class Half> sorting<u32> widened(const sorting<u32> &s, sort_launcher &launcher)
{
    sieve_arguments<u32> in = {};
    sorting<u32> wide = in.s = s;
    wide.in = in.out = launcher.take<u32>(s.rows * s.length);
    launcher.launch(widen_all<Half>, divide_up(s.rows * s.length, THREADS), 0, in);
    return wide;
}

cudaError_t load_sieving()
{
    return load_kernels(find_firsts<u32, u32>, find_firsts<u64, u64>, find_firsts<float16, u32>,
                        find_firsts<bfloat16, u32>, copy_groups<u32, u32>, copy_groups<u64, u64>,
                        copy_groups<float16, u32>, copy_groups<bfloat16, u32>, widen_all<float16>,
                        widen_all<bfloat16>);
}

#define INSTANTIATE(T, K)                                                                                    \
    template sorting<K> rank_groups<T>(const sorting<K> &, sort_launcher &);                                 \
    template sorting<K> gather_groups<T>(const sorting<K> &, const sorting<K> &, sort_launcher &)
INSTANTIATE(u32, u32);
INSTANTIATE(u64, u64);
INSTANTIATE(float16, u32);
INSTANTIATE(bfloat16, u32);
template sorting<u32> widened<float16>(const sorting<u32> &, sort_launcher &);
template sorting<u32> widened<bfloat16>(const sorting<u32> &, sort_launcher &);
