/* Sorts and top-k: which method takes a problem. */
#include "kernels/order/sort.cuh"

namespace
{

constexpr i64 SHORTEST_NARROWED = 512, LONGEST_NARROWED = INT32_MAX, LENGTH_PER_SELECTED = 4;
/* A radix sort takes one row at a time, and only a long one fills the GPU. */
constexpr i64 LONGEST_MERGED = 1 << 21, LONGEST_MERGED_ALONE = 3 << 19;

/* The times are nanoseconds, fitted to those of float32 with positions on an H200. */
struct estimate {
    sort_method method;
    double ns;
};

estimate fastest(i64 rows, i64 length, i64 keep);

estimate whole_sort(i64 rows, i64 length)
{
    if (length > (rows > 1 ? LONGEST_MERGED : LONGEST_MERGED_ALONE))
        return {SORT_BY_RADIX, rows * (45000 + 0.042 * length)};
    const double levels = log2_up(min64(length, TILE)), merges = log2_up(divide_up(length, TILE));
    return {merges ? SORT_BY_MERGING : SORT_IN_TILES,
            1100 * levels + 6000 * merges + (0.00115 * levels + 0.0045 * merges) * rows * length};
}

double drawing_ns(i64 rows, i64 length, i64 keep)
{
    const i64 tiles = divide_up(length, TILE);
    return 2000 + 550 * keep + (8 + 1.4 * keep) * rows * tiles +
           (tiles > 1 ? drawing_ns(rows, tiles * keep, keep) : 0);
}

double selecting_ns(i64 rows, i64 length, i64 keep)
{
    return (length <= LONGEST_UNCUT ? 5000 + 0.45 * length : 17000) + 0.0042 * rows * max64(length, TILE) +
           whole_sort(rows, keep).ns;
}

double sieving_ns(i64 rows, i64 length, i64 keep)
{
    const i64 size = sieve_group_size(length, keep, sizeof(u32));
    return 5000 + (0.0011 * length + 0.006 * keep * size) * rows +
           fastest(rows, divide_up(length, size), keep).ns + fastest(rows, keep * size, keep).ns;
}

estimate fastest(i64 rows, i64 length, i64 keep)
{
    estimate best = whole_sort(rows, length);
    auto consider = [&](sort_method method, double ns) { best = ns < best.ns ? estimate{method, ns} : best; };
    const bool may_narrow = length >= SHORTEST_NARROWED && length <= LONGEST_NARROWED;
    if (keep <= MOST_DRAWN && keep < length)
        consider(SORT_BY_DRAWING, drawing_ns(rows, length, keep));
    if (may_narrow && keep <= length / LENGTH_PER_SELECTED)
        consider(SORT_BY_RADIX_SELECT, selecting_ns(rows, length, keep));
    if (may_narrow && keep <= min64(length / LEAST_LENGTH_PER_SIEVED, MOST_SIEVED))
        consider(SORT_BY_SIEVING, sieving_ns(rows, length, keep));
    return best;
}

template <class K> void sort(const sorting<K> &s, sort_launcher &launcher);

template <class T, class K> void sort_by_sieving(const sorting<K> &s, sort_launcher &launcher)
{
    const sorting<K> groups = rank_groups<T>(s, launcher);
    sort(groups, launcher);
    sort(gather_groups<T>(s, groups, launcher), launcher);
}

template <class K> void sort(const sorting<K> &s, sort_method method, sort_launcher &launcher)
{
    switch (method) {
    case SORT_BY_SIEVING: return sort_by_sieving<K>(s, launcher);
    case SORT_BY_DRAWING: return sort_by_drawing(s, launcher);
    case SORT_BY_RADIX_SELECT: return sort(select_by_radix(s, launcher), launcher);
    case SORT_IN_TILES:
    case SORT_BY_MERGING: return sort_by_merging(s, launcher);
    case SORT_BY_RADIX: return sort_by_radix(s, launcher);
    }
}

template <class K> void sort(const sorting<K> &s, sort_launcher &launcher)
{
    sort(s, fastest(s.rows, s.length, s.keep).method, launcher);
}

template <class Half> void sort_halves(const sorting<u32> &s, sort_method method, sort_launcher &launcher)
{
    if (method == SORT_BY_SIEVING)
        sort_by_sieving<Half>(s, launcher);
    else
        sort(widened<Half>(s, launcher), method, launcher);
}

template <class K> sorting<K> sorting_of(const sort_problem &p)
{
    return {p.rows,
            p.length,
            p.keep,
            p.dtype == HM_INT32 || p.dtype == HM_INT64 ? K(0) : ~K(0),
            p.descending ? ~K(0) : K(0),
            p.wants_positions,
            (const K *)p.in,
            nullptr,
            (K *)p.values,
            p.positions};
}

sort_launcher sort(const sort_problem &p, sort_method method, bool only_measures, cudaStream_t stream)
{
    sort_launcher launcher = {only_measures, (char *)p.scratch, stream, 0, cudaSuccess};
    switch (p.dtype) {
    case HM_FLOAT16: sort_halves<float16>(sorting_of<u32>(p), method, launcher); break;
    case HM_BFLOAT16: sort_halves<bfloat16>(sorting_of<u32>(p), method, launcher); break;
    case HM_INT32:
    case HM_FLOAT32: sort(sorting_of<u32>(p), method, launcher); break;
    default: sort(sorting_of<u64>(p), method, launcher);
    }
    return launcher;
}

} // namespace

cudaError_t sort_load(void)
{
    cudaError_t (*const loads[])() = {load_merging<u32>, load_merging<u64>,   load_drawing<u32>,
                                      load_drawing<u64>, load_selecting<u32>, load_selecting<u64>,
                                      load_radix<u32>,   load_radix<u64>,     load_sieving};
    cudaError_t code = cudaSuccess;
    for (auto load : loads)
        code = code ? code : load();
    return code;
}

sort_method sort_method_for(const sort_problem *p)
{
    return fastest(p->rows, p->length, p->keep).method;
}

long long sort_scratch_bytes(const sort_problem *problem, sort_method method)
{
    return (long long)sort(*problem, method, true, nullptr).used;
}

cudaError_t sort_launch(const sort_problem *problem, sort_method method, cudaStream_t stream)
{
    return sort(*problem, method, false, stream).code;
}
