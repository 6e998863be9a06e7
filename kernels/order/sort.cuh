/* What the methods of sorting share. Values become unsigned keys whose ascending order is the one asked for,
 * so the kernels differ only by width. */
#ifndef KERNELS_ORDER_SORT_CUH
#define KERNELS_ORDER_SORT_CUH

#include "kernels/common/block.cuh"
#include "kernels/order/order.h"

/* A tile is what a block holds at a time. */
constexpr int ITEMS = 16, TILE = THREADS * ITEMS;
constexpr int MOST_DRAWN = 64, MOST_SIEVED = 4096, LEAST_LENGTH_PER_SIEVED = 64;
/* A radix select gives one block a whole row of this length. */
constexpr i64 LONGEST_UNCUT = 4 * TILE;

template <class K> struct sorting {
    static constexpr int BITS = 8 * sizeof(K);
    static constexpr K SIGN = K(1) << (BITS - 1);
    static constexpr K FRACTION = (K(1) << (BITS == 32 ? 23 : 52)) - 1;
    static constexpr K INFINITE = ~SIGN & ~FRACTION;

    i64 rows, length, keep;
    K if_float, if_descending; /* all ones, or 0 */
    bool wants_positions;
    const K *in;
    const u32 *origins; /* the position that each value stands for, if not its own */
    K *values;
    i64 *positions;

    /* A key that gives the bits back. Negative NaNs wrap around to the top, and -0 is just below 0. */
    __device__ __forceinline__ K exact_key(K bits) const
    {
        K if_negative = K(0) - (bits >> (BITS - 1));
        return ((bits ^ ((if_negative & if_float) | SIGN)) - (FRACTION & if_float)) ^ if_descending;
    }

    __device__ __forceinline__ K bits_of(K key) const
    {
        K ordered = (key ^ if_descending) + (FRACTION & if_float);
        K if_negative = (ordered >> (BITS - 1)) - 1;
        return ordered ^ ((if_negative & if_float) | SIGN);
    }

    __device__ __forceinline__ K nan_key() const
    {
        return exact_key(if_float ? INFINITE + 1 : ~SIGN);
    }

    /* Here -0 ties with 0, and every NaN with every other. */
    __device__ __forceinline__ K key_of(K bits) const
    {
        K key = exact_key(bits == (SIGN & if_float) ? 0 : bits);
        return lesser<K>(key ^ if_descending, nan_key() ^ if_descending) ^ if_descending;
    }

    __device__ __forceinline__ i64 origin_of(i64 row, i64 position) const
    {
        return origins ? origins[row * length + position] : position;
    }

    /* Only a key that stands for several values sends it back to the input. */
    __device__ __forceinline__ void emit(i64 row, i64 rank, K key, i64 position) const
    {
        i64 from = row * length + position, to = row * keep + rank;
        if (values)
            values[to] = if_float && (key == exact_key(0) || key == nan_key()) ? in[from] : bits_of(key);
        if (positions)
            positions[to] = origin_of(row, position);
    }
};

template <class K, class P> DEVICE_FN bool precedes(K key, P place, K other_key, P other_place)
{
    return key < other_key || (key == other_key && place < other_place);
}

/* Hands out scratch and launches kernels, or only measures the scratch. After a failure it launches nothing.
 */
struct sort_launcher {
    bool only_measures;
    char *scratch;
    cudaStream_t stream;
    size_t used;
    cudaError_t code;

    bool launches() const
    {
        return !only_measures && code == cudaSuccess;
    }

    template <class T> T *take(i64 count)
    {
        size_t start = used;
        used += round_up(count * sizeof(T), 256);
        return only_measures ? nullptr : (T *)(scratch + start);
    }

    template <class Arguments>
    void launch(void (*kernel)(Arguments), i64 blocks, size_t shared_bytes, const Arguments &arguments)
    {
        if (launches())
            code = launch_kernel(kernel, dim3((unsigned)blocks), shared_bytes, stream, arguments);
    }
};

/* Each of these exists for u32 and u64. */

/* For rows of under 2^30 values. */
template <class K> void sort_by_merging(const sorting<K> &s, sort_launcher &launcher);
template <class K> cudaError_t load_merging();

template <class K> void sort_by_radix(const sorting<K> &s, sort_launcher &launcher);
template <class K> cudaError_t load_radix();

/* For a `keep` of at most MOST_DRAWN. */
template <class K> void sort_by_drawing(const sorting<K> &s, sort_launcher &launcher);
template <class K> cudaError_t load_drawing();

/* Gathers the values that are kept, from rows of under 2^31. Returns the sort of those, which is still to do.
 */
template <class K> sorting<K> select_by_radix(const sorting<K> &s, sort_launcher &launcher);
template <class K> cudaError_t load_selecting();

/* For rows of under 2^31 values, and at least LEAST_LENGTH_PER_SIEVED for each that is kept, which `in` holds
 * as T: that is K, or a half type. The first returns a sort of groups. Once that is done, the second returns
 * the sort of the values in the groups that it has kept. */
template <class T, class K> sorting<K> rank_groups(const sorting<K> &s, sort_launcher &launcher);
template <class T, class K>
sorting<K> gather_groups(const sorting<K> &s, const sorting<K> &groups, sort_launcher &launcher);
i64 sieve_group_size(i64 length, i64 keep, int value_bytes);
/* The same sort, of a copy in float32. */
template <class Half> sorting<u32> widened(const sorting<u32> &s, sort_launcher &launcher);
cudaError_t load_sieving();

#endif
