/* Long rows, one at a time, by CUB's radix sort. */
#include "kernels/order/sort.cuh"

#define CCCL_DISABLE_NVTX
#include <cub/device/device_radix_sort.cuh>

namespace
{

constexpr int PER_THREAD = 4, MOST_ROTATING_BLOCKS = 1024;

/* With no positions, a key must give its value back. So values keep their type, whose zeros CUB ties and
 * leaves signed. */
template <class K> struct radix_arguments {
    sorting<K> s;
    i64 row;
    K *keys;
    u64 *positions; /* or NULL */

    __device__ __forceinline__ K reversible_mask() const
    {
        return s.if_float ? s.if_descending & s.SIGN : s.if_descending;
    }
};

DEVICE_FN i64 index_of(int item)
{
    return ((i64)blockIdx.x * PER_THREAD + item) * THREADS + threadIdx.x;
}

template <class K> __global__ void make_keys(const __grid_constant__ radix_arguments<K> in)
{
    const sorting<K> &s = in.s;
    K bits[PER_THREAD];
#pragma unroll
    for (int item = 0; item < PER_THREAD; item++)
        bits[item] = index_of(item) < s.length ? s.in[in.row * s.length + index_of(item)] : 0;
#pragma unroll
    for (int item = 0; item < PER_THREAD; item++) {
        i64 i = index_of(item);
        bool is_nan = (bits[item] & ~s.SIGN & s.if_float) > s.INFINITE;
        if (i < s.length && in.positions)
            in.keys[i] = s.key_of(bits[item]), in.positions[i] = i;
        else if (i < s.length)
            in.keys[i] = (is_nan ? ~s.SIGN : bits[item]) ^ in.reversible_mask();
    }
}

template <class K> __global__ void emit_sorted(const __grid_constant__ radix_arguments<K> in)
{
    const sorting<K> &s = in.s;
    K keys[PER_THREAD] = {};
    u64 positions[PER_THREAD] = {};
#pragma unroll
    for (int item = 0; item < PER_THREAD; item++)
        if (i64 i = index_of(item); i < s.keep)
            keys[item] = in.keys[i], positions[item] = in.positions ? in.positions[i] : 0;
#pragma unroll
    for (int item = 0; item < PER_THREAD; item++) {
        i64 i = index_of(item);
        if (i < s.keep && in.positions)
            s.emit(in.row, i, keys[item], positions[item]);
        else if (i < s.keep)
            s.values[in.row * s.keep + i] = keys[item] ^ in.reversible_mask();
    }
}

/* CUB leaves the NaNs whose sign is set at the start. One launch copies the row to `keys` with those moved to
 * its end, and the next copies it back. Without any, they only pass on that there are none. */
template <class K> struct rotate_arguments {
    sorting<K> s;
    K *row, *keys;
    i64 *count; /* of those NaNs */
};

template <class K> __global__ void rotate_nans(const __grid_constant__ rotate_arguments<K> in)
{
    const i64 length = in.s.length, first = (i64)blockIdx.x * THREADS + threadIdx.x;
    auto is_early_nan = [&](i64 i) { return in.row[i] > (in.s.SIGN | in.s.INFINITE); };
    i64 count = 0;
    for (i64 high = is_early_nan(0) ? length : 0; count < high;) {
        i64 middle = (count + high) / 2;
        if (is_early_nan(middle))
            count = middle + 1;
        else
            high = middle;
    }
    if (first == 0)
        *in.count = count;
    for (i64 i = first; count && i < length; i += (i64)gridDim.x * THREADS)
        in.keys[i] = in.row[i + count - (i + count < length ? 0 : length)];
}

template <class K> __global__ void copy_rotated(const __grid_constant__ rotate_arguments<K> in)
{
    const i64 end = *in.count ? in.s.length : 0;
    for (i64 i = (i64)blockIdx.x * THREADS + threadIdx.x; i < end; i += (i64)gridDim.x * THREADS)
        in.row[i] = in.keys[i];
}

/* The usual sort needs no keys: CUB reads the input, and writes the result. */
template <class Sorted, class K> void sort_rows_as_they_are(const sorting<K> &s, sort_launcher &launcher)
{
    size_t bytes = 0;
    auto call_cub = [&](void *storage, const K *from, K *to) {
        return cub::DeviceRadixSort::SortKeys(storage, bytes, (const Sorted *)from, (Sorted *)to, s.length, 0,
                                              sorting<K>::BITS, launcher.stream);
    };
    if (launcher.code == cudaSuccess)
        launcher.code = call_cub(nullptr, nullptr, nullptr);
    K *storage = launcher.take<K>(max64(divide_up(bytes, sizeof(K)), s.length));
    rotate_arguments<K> in = {s, nullptr, storage, launcher.take<i64>(1)};
    const i64 blocks = min64(divide_up(s.length, THREADS), MOST_ROTATING_BLOCKS);
    for (i64 row = 0; row < s.rows && launcher.launches(); row++) {
        in.row = s.values + row * s.length;
        launcher.code = call_cub(storage, s.in + row * s.length, in.row);
        if (s.if_float) {
            launcher.launch(rotate_nans<K>, blocks, 0, in);
            launcher.launch(copy_rotated<K>, blocks, 0, in);
        }
    }
}

template <class Sorted, bool PAIRS, class K> void sort_rows(const sorting<K> &s, sort_launcher &launcher)
{
    const bool is_whole = s.keep == s.length;
    if constexpr (!PAIRS)
        if (is_whole && !s.if_descending)
            return sort_rows_as_they_are<Sorted>(s, launcher);
    cub::DoubleBuffer<Sorted> keys(launcher.take<Sorted>(s.length), launcher.take<Sorted>(s.length));
    u64 *const spare = PAIRS ? launcher.take<u64>(s.length) : nullptr;
    u64 *const scratch = PAIRS && !is_whole ? launcher.take<u64>(s.length) : nullptr;
    cub::DoubleBuffer<u64> positions(scratch, spare);
    size_t bytes = 0;
    auto call_cub = [&](void *storage) {
        constexpr int BITS = sorting<K>::BITS;
        if constexpr (PAIRS)
            return cub::DeviceRadixSort::SortPairs(storage, bytes, keys, positions, s.length, 0, BITS,
                                                   launcher.stream);
        else
            return cub::DeviceRadixSort::SortKeys(storage, bytes, keys, s.length, 0, BITS, launcher.stream);
    };
    if (launcher.code == cudaSuccess)
        launcher.code = call_cub(nullptr);
    void *storage = launcher.take<char>(bytes);
    for (i64 row = 0; row < s.rows && launcher.launches(); row++) {
        /* After an even number of passes, the positions are where they started. */
        u64 *const result = PAIRS && is_whole ? (u64 *)s.positions + row * s.length : nullptr;
        positions = cub::DoubleBuffer<u64>(result ? result : scratch, spare);
        auto arguments = [&] { return radix_arguments<K>{s, row, (K *)keys.Current(), positions.Current()}; };
        launcher.launch(make_keys<K>, divide_up(s.length, PER_THREAD * THREADS), 0, arguments());
        if (launcher.launches())
            launcher.code = call_cub(storage);
        if (s.values || s.origins || positions.Current() != result)
            launcher.launch(emit_sorted<K>, divide_up(s.keep, PER_THREAD * THREADS), 0, arguments());
    }
}

} // namespace

template <class K> void sort_by_radix(const sorting<K> &s, sort_launcher &launcher)
{
    if (s.wants_positions)
        sort_rows<K, true>(s, launcher);
    else if (s.if_float)
        sort_rows<std::conditional_t<sizeof(K) == 4, float, double>, false>(s, launcher);
    else
        sort_rows<std::make_signed_t<K>, false>(s, launcher);
}

template <class K> cudaError_t load_radix()
{
    return load_kernels(make_keys<K>, emit_sorted<K>, rotate_nans<K>, copy_rotated<K>);
}

template cudaError_t load_radix<u32>();
template cudaError_t load_radix<u64>();
template void sort_by_radix(const sorting<u32> &, sort_launcher &);
template void sort_by_radix(const sorting<u64> &, sort_launcher &);
