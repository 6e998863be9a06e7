/* Sorts and top-k: which method takes a problem. */
#include "kernels/order/sort.cuh"

namespace
{

constexpr i64 SHORTEST_DRAWN = 256, SHORTEST_SELECTED = 2048, LONGEST_SELECTED = INT32_MAX;
constexpr i64 LENGTH_PER_SELECTED = 4;
/* A radix sort takes one row at a time, and only a long one fills the GPU. */
constexpr i64 LONGEST_MERGED = 1 << 22, LONGEST_MERGED_ALONE = 4 * TILE;

/* Drawing takes the fewest launches, but a round in every tile for each value that it keeps. The times are
 * nanoseconds on a large GPU, reckoned from counts of instructions and launches. */
bool drawing_wins(i64 rows, i64 length, i64 keep)
{
    if (keep > MOST_DRAWN || length < SHORTEST_DRAWN)
        return false;
    i64 tiles = divide_up(length, TILE), values = rows * length;
    i64 round = (tiles > 1 ? 1000 : 500) + rows * tiles;
    i64 otherwise =
        length < SHORTEST_SELECTED ? 6000 + values / 75 : (tiles > 1 ? 30000 : 12000) + values / 200;
    return keep * round <= otherwise;
}

/* A sieve reads the values once, but leaves two smaller sorts. */
bool sieving_wins(i64 rows, i64 length, i64 keep)
{
    return keep <= 2048 && length >= 4 * LEAST_LENGTH_PER_SIEVED * keep && length > TILE &&
           length <= LONGEST_SELECTED && rows * length >= 1 << 22;
}

sort_method method_for(i64 rows, i64 length, i64 keep, bool wants_positions)
{
    if (sieving_wins(rows, length, keep))
        return SORT_BY_SIEVING;
    if (drawing_wins(rows, length, keep))
        return SORT_BY_DRAWING;
    if (length >= SHORTEST_SELECTED && length <= LONGEST_SELECTED && keep <= length / LENGTH_PER_SELECTED)
        return SORT_BY_RADIX_SELECT;
    if (length <= TILE)
        return SORT_IN_TILES;
    if (length <= (rows > 1 ? LONGEST_MERGED : LONGEST_MERGED_ALONE))
        return SORT_BY_MERGING;
    return wants_positions ? SORT_PAIRS_BY_RADIX : SORT_KEYS_BY_RADIX;
}

template <class K> void sort(const sorting<K> &s, sort_launcher &launcher);

template <class T, class K> void sort_by_sieving(const sorting<K> &s, sort_launcher &launcher)
{
    const sorting<K> groups = rank_groups<T>(s, launcher);
    sort(groups, launcher);
    sort(gather_groups<T>(s, groups, launcher), launcher);
}

template <class K> void sort(const sorting<K> &s, sort_launcher &launcher)
{
    switch (method_for(s.rows, s.length, s.keep, s.wants_positions)) {
    case SORT_BY_SIEVING: return sort_by_sieving<K>(s, launcher);
    case SORT_BY_DRAWING: return sort_by_drawing(s, launcher);
    case SORT_BY_RADIX_SELECT: return sort(select_by_radix(s, launcher), launcher);
    case SORT_IN_TILES:
    case SORT_BY_MERGING: return sort_by_merging(s, launcher);
    case SORT_KEYS_BY_RADIX:
    case SORT_PAIRS_BY_RADIX: return sort_by_radix(s, launcher);
    }
}

template <class Half> void sort_halves(const sorting<u32> &s, sort_launcher &launcher)
{
    if (sieving_wins(s.rows, s.length, s.keep))
        sort_by_sieving<Half>(s, launcher);
    else
        sort(widened<Half>(s, launcher), launcher);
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

sort_launcher sort(const sort_problem &p, bool only_measures, cudaStream_t stream)
{
    sort_launcher launcher = {only_measures, (char *)p.scratch, stream, 0, cudaSuccess};
    switch (p.dtype) {
    case HM_FLOAT16: sort_halves<float16>(sorting_of<u32>(p), launcher); break;
    case HM_BFLOAT16: sort_halves<bfloat16>(sorting_of<u32>(p), launcher); break;
    case HM_INT32:
    case HM_FLOAT32: sort(sorting_of<u32>(p), launcher); break;
    default: sort(sorting_of<u64>(p), launcher);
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
    return method_for(p->rows, p->length, p->keep, p->wants_positions);
}

long long sort_scratch_bytes(const sort_problem *problem)
{
    return (long long)sort(*problem, true, nullptr).used;
}

cudaError_t sort_launch(const sort_problem *problem, cudaStream_t stream)
{
    return sort(*problem, false, stream).code;
}
