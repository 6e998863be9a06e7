/* What CUB's radix sort promises: it is stable, ties the zeros of floats, orders NaNs by their signs, and may
 * leave its result in either buffer. */
#include <algorithm>
#include <cuda_runtime.h>
#include <math.h>

namespace cub
{

template <class T> struct DoubleBuffer {
    T *current, *other;

    DoubleBuffer(T *first, T *second) : current(first), other(second)
    {
    }

    T *Current() const
    {
        return current;
    }

    void permute(const long long *order, long long count)
    {
        for (long long i = 0; i < count; i++)
            other[i] = current[order[i]];
        std::swap(current, other);
    }
};

struct DeviceRadixSort {
    template <class K>
    static cudaError_t SortKeys(void *storage, size_t &bytes, DoubleBuffer<K> &keys, long long count, int,
                                int, cudaStream_t)
    {
        bytes = count * sizeof(long long);
        if (!storage)
            return cudaSuccess;
        long long *order = (long long *)storage;
        for (long long i = 0; i < count; i++)
            order[i] = i;
        auto side = [](K key) { return key == key ? 0 : signbit((double)key) ? -1 : 1; };
        std::sort(order, order + count, [&](long long i, long long j) {
            K a = keys.current[i], b = keys.current[j];
            return side(a) != side(b) ? side(a) < side(b) : a < b || (!(b < a) && i < j);
        });
        keys.permute(order, count);
        return cudaSuccess;
    }

    template <class K>
    static cudaError_t SortKeys(void *storage, size_t &bytes, const K *from, K *to, long long count,
                                int first_bit, int end_bit, cudaStream_t stream)
    {
        DoubleBuffer<K> keys(const_cast<K *>(from), to);
        return SortKeys(storage, bytes, keys, count, first_bit, end_bit, stream);
    }

    template <class K, class V>
    static cudaError_t SortPairs(void *storage, size_t &bytes, DoubleBuffer<K> &keys, DoubleBuffer<V> &values,
                                 long long count, int first_bit, int end_bit, cudaStream_t stream)
    {
        SortKeys(storage, bytes, keys, count, first_bit, end_bit, stream);
        if (storage)
            values.permute((const long long *)storage, count);
        return cudaSuccess;
    }
};

} // namespace cub
