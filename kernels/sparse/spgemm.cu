/* The passes of a product of two sparse matrices.
 *
 * A thread sorts a tiny row's columns by itself. A block holds a short row's in registers, and ranks them
 * with bitmaps in shared memory. A long row's are marked in a bitmap of all the columns, which is in shared
 * memory if it fits. Once the columns are known, each term searches for its place and is added there. */
#include "kernels/common/atomic.h"
#include "kernels/common/block.cuh"
#include "kernels/sparse/sparse.h"

namespace
{

constexpr int TINY_ROW_TERMS = 64, TINY_ROW_THREADS = 64;
constexpr int ITEMS = 16, SHORT_ROW_TERMS = THREADS * ITEMS, IN_FLIGHT = 4;
constexpr int THREADS_PER_MULTIPROCESSOR = 2048, LEAST_SHARE = 1024, MOST_SHARED_BYTES = 48 << 10;
constexpr int BATCH_TERMS = 4096, MOST_SAMPLES = 4096;
constexpr int WORD_SHIFT = 5, WORD_BITS = 1 << WORD_SHIFT;

struct spgemm_arguments {
    spgemm_pass pass;
    int threads; /* in a block */
    u32 *needs;  /* of the rows that are not tiny, as bits, so that a launch with no row need not look */
    /* A bitmap has a bit for each column, after a summary with a bit for each of those words that is not 0.
     */
    u32 *bitmaps;
    i64 summary_words, bitmap_words;
    int shared_words; /* of a bitmap with no summary, a multiple of THREADS; or 0 if that does not fit */
};

/* A short row needs a block of so many threads. */
constexpr u32 NEED_OF_LONG_ROW = 2 * THREADS;

DEVICE_FN u32 need_of(i64 terms)
{
    u32 need = WARP;
    while (need < NEED_OF_LONG_ROW && need * ITEMS < terms)
        need *= 2;
    return need;
}

struct interval {
    i64 first, end;
};

DEVICE_FN interval rows_of_pass(const spgemm_pass &pass)
{
    return {pass.first ? rows_before(&pass, pass.first) : 0,
            pass.end > pass.starts[pass.rows] ? pass.rows : rows_before(&pass, pass.end)};
}

DEVICE_FN i64 terms_in(const spgemm_pass &pass, i64 row)
{
    return pass.starts[row + 1] - pass.starts[row];
}

DEVICE_FN i64 row_of_term(const spgemm_pass &pass, i64 term)
{
    return rows_before(&pass, term + 1) - 1;
}

/* Here terms are numbered modulo 2^32. */
struct row_terms {
    u32 start, first_entry, last_entry;

    /* Of A. */
    __device__ __forceinline__ u32 entry_of(const spgemm_pass &pass, u32 term) const
    {
        u32 low = first_entry;
        for (u32 high = last_entry; low < high;) {
            u32 middle = (low + high) / 2;
            if (pass.running[middle] - start <= term - start)
                low = middle + 1;
            else
                high = middle;
        }
        return low;
    }

    __device__ __forceinline__ u32 column_of(const spgemm_pass &pass, u32 term) const
    {
        return pass.b_indices[pass.shifts[entry_of(pass, term)] + term];
    }
};

DEVICE_FN row_terms terms_of(const spgemm_pass &pass, i64 row)
{
    return {(u32)pass.starts[row], (u32)pass.a_indptr[row], (u32)pass.a_indptr[row + 1] - 1};
}

/* The whole block visits its part of the rows that have more than `too_few` terms, and at most `most`. Each
 * warp looks at the block's next WARP rows. */
template <class Visit>
DEVICE_FN void for_rows_between(const spgemm_pass &pass, i64 too_few, i64 most, Visit visit)
{
    const interval rows = rows_of_pass(pass);
    for (i64 first = rows.first + blockIdx.x; first < rows.end; first += (i64)gridDim.x * WARP) {
        const i64 row = first + threadIdx.x % WARP * (i64)gridDim.x,
                  terms = row < rows.end ? terms_in(pass, row) : -1;
        const bool is_taken = terms > too_few && terms <= most;
        const row_terms seen = is_taken ? terms_of(pass, row) : row_terms{};
        for (unsigned left = __ballot_sync(ALL_LANES, is_taken); left; left &= left - 1) {
            const int lane = __ffs(left) - 1;
            auto of_lane = [&](u32 value) { return __shfl_sync(ALL_LANES, value, lane); };
            const row_terms own = {of_lane(seen.start), of_lane(seen.first_entry), of_lane(seen.last_entry)};
            visit(first + lane * (i64)gridDim.x, own, (int)of_lane((u32)terms));
        }
    }
}

struct block_count {
    int before, total;
};

/* Every thread calls it, and the block meets again before the next call. */
DEVICE_FN block_count count_up(int own, int threads, int *warp_sums)
{
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    const int running = running_sum_over_lanes(own);
    if (lane == WARP - 1)
        warp_sums[warp] = running;
    __syncthreads();
    block_count count = {running - own, 0};
#pragma unroll 1
    for (int other = 0; other < threads / WARP; other++) {
        count.before += other < warp ? warp_sums[other] : 0;
        count.total += warp_sums[other];
    }
    return count;
}

/* ---- Tiny rows: an insertion sort ---- */

__global__ void __launch_bounds__(TINY_ROW_THREADS)
    list_tiny_rows(const __grid_constant__ spgemm_arguments in)
{
    const spgemm_pass &pass = in.pass;
    const interval rows = rows_of_pass(pass);
    auto sorted = [](int i) -> u32 & { return (&shared_as<u32>())[i * TINY_ROW_THREADS + threadIdx.x]; };
    for (i64 row = rows.first + blockIdx.x * TINY_ROW_THREADS + threadIdx.x; row < rows.end;
         row += gridDim.x * TINY_ROW_THREADS) {
        if (terms_in(pass, row) > TINY_ROW_TERMS) {
            if (const u32 need = need_of(terms_in(pass, row)); !(*(volatile u32 *)in.needs & need))
                atomicOr(in.needs, need);
            continue;
        }
        const row_terms own = terms_of(pass, row);
        const int terms = (int)terms_in(pass, row);
#pragma unroll 4
        for (int i = 0; i < terms; i++)
            sorted(i) = own.column_of(pass, own.start + i);
        for (int i = 1; i < terms; i++) {
            const u32 column = sorted(i);
            int place = i;
            for (; place && sorted(place - 1) > column; place--)
                sorted(place) = sorted(place - 1);
            sorted(place) = column;
        }
        u32 *out = pass.result == SPGEMM_COLUMNS ? (u32 *)pass.out + pass.c_indptr[row] : nullptr;
        int count = 0;
        for (int i = 0; i < terms; i++) {
            if (i && sorted(i) == sorted(i - 1))
                continue;
            if (out)
                out[count] = sorted(i);
            count++;
        }
        if (pass.result == SPGEMM_COUNTS)
            ((int *)pass.out)[row] = count;
    }
}

/* ---- Short rows ---- */

size_t ranking_bytes(int threads)
{
    return BLOCK_WARPS * sizeof(int) + threads * ITEMS * (sizeof(u32) + sizeof(u16));
}

/* Turns each of a row's columns into its rank among the distinct ones. The leading bits of each are marked in
 * a bitmap, and replaced by the number of marks before theirs. That leaves no more of them than there are
 * terms, so the next round has room for WORD_SHIFT more bits. */
struct ranking {
    int threads, terms;
    int *warp_sums;
    u32 *words;
    u16 *marks_before; /* each word */
    u32 keys[ITEMS];

    __device__ __forceinline__ ranking(int block_threads, int row_terms)
        : threads(block_threads), terms(row_terms), warp_sums(&shared_as<int>()),
          words((u32 *)warp_sums + BLOCK_WARPS), marks_before((u16 *)(words + threads * ITEMS))
    {
    }

    template <class Visit> __device__ __forceinline__ void for_own_terms(Visit visit) const
    {
#pragma unroll
        for (int item = 0; item < ITEMS; item++) {
            const int term = item * threads + threadIdx.x;
            if (term >= terms)
                break;
            visit(item, term);
        }
    }

    __device__ __forceinline__ void mark(int n_words, int shift)
    {
        for (int i = threadIdx.x; i < n_words; i += threads)
            words[i] = 0;
        __syncthreads();
        for_own_terms([&](int item, int) {
            const u32 at = keys[item] >> shift;
            atomicOr(&words[at / WORD_BITS], 1u << at % WORD_BITS);
        });
        __syncthreads();
    }

    /* Returns how many marks there are. */
    __device__ __forceinline__ int replace(int n_words, int shift, bool only_counts)
    {
        /* An odd number keeps neighbouring threads in different banks. */
        const int each = (n_words + threads - 1) >> (__ffs(threads) - 1) | 1, first = threadIdx.x * each;
        const int end = lesser(first + each, n_words);
        int own = 0;
        for (int i = first; i < end; i++)
            own += __popc(words[i]);
        block_count count = count_up(own, threads, warp_sums);
        if (only_counts)
            return count.total;
        for (int i = first; i < end; count.before += __popc(words[i++]))
            marks_before[i] = (u16)count.before;
        __syncthreads();
        for_own_terms([&](int item, int) {
            const u32 at = keys[item] >> shift, word = at / WORD_BITS;
            const u32 rank = marks_before[word] + __popc(words[word] & ((1u << at % WORD_BITS) - 1));
            keys[item] -= (at - rank) << shift;
        });
        __syncthreads();
        return count.total;
    }

    /* Returns how many columns are distinct. */
    __device__ __forceinline__ int rank(u32 last_column, bool only_counts)
    {
        const u32 most_words = lesser(2 * greater(threads, terms), threads * ITEMS);
        int shift = 0;
        while (last_column >> shift >= most_words * WORD_BITS)
            shift += WORD_SHIFT;
        int count = (last_column >> shift) / WORD_BITS + 1;
#pragma unroll 1
        for (; shift >= 0; shift -= WORD_SHIFT) {
            mark(count, shift);
            count = replace(count, shift, only_counts && shift == 0);
        }
        return count;
    }
};

template <spgemm_result RESULT>
DEVICE_FN void list_short_row(const spgemm_arguments &in, i64 row, const row_terms &own, int terms)
{
    const spgemm_pass &pass = in.pass;
    ranking r(in.threads, terms);
    u32 columns[ITEMS];
    r.for_own_terms([&](int item, int term) { columns[item] = own.column_of(pass, own.start + term); });
    r.for_own_terms([&](int item, int) { r.keys[item] = columns[item]; });
    const int count = r.rank((u32)pass.columns - 1, RESULT == SPGEMM_COUNTS);
    if (RESULT == SPGEMM_COUNTS) {
        if (threadIdx.x == 0)
            ((int *)pass.out)[row] = count;
        return;
    }
    u32 *out = (u32 *)pass.out + pass.c_indptr[row];
    r.for_own_terms([&](int item, int) { r.words[r.keys[item]] = columns[item]; });
    __syncthreads();
    /* A thread reads only the words that it will clear. */
    for (int i = threadIdx.x; i < count; i += in.threads)
        out[i] = r.words[i];
}

/* A launch takes the rows that need its size of block. */
template <spgemm_result RESULT>
__global__ void __launch_bounds__(THREADS, 4) list_short_rows(const __grid_constant__ spgemm_arguments in)
{
    if (!(*in.needs & in.threads))
        return;
    const int most = in.threads * ITEMS;
    for_rows_between(
        in.pass, in.threads > WARP ? most / 2 : TINY_ROW_TERMS, most,
        [&](i64 row, const row_terms &own, int terms) { list_short_row<RESULT>(in, row, own, terms); });
}

/* ---- Long rows ---- */

/* The terms of the pass's rows are shared equally among the blocks. A long row that is longer than a share is
 * *huge*. It belongs to the block in whose share it starts, and the blocks after that one help. */
struct shares {
    i64 origin, size;
    interval own;

    __device__ __forceinline__ i64 most_unless_huge() const
    {
        return greater<i64>(size, SHORT_ROW_TERMS);
    }
};

DEVICE_FN shares shares_of_pass(const spgemm_pass &pass)
{
    const interval rows = rows_of_pass(pass);
    const i64 origin = pass.starts[rows.first], end = pass.starts[rows.end];
    const i64 size = (end - origin + gridDim.x - 1) / gridDim.x, first = origin + blockIdx.x * size;
    return {origin, size, {first, lesser(first + size, end)}};
}

/* Those of a row's terms that are in the range, which counts from its first. */
DEVICE_FN void mark_columns(const spgemm_arguments &in, const row_terms &own, interval range, u32 *bitmap)
{
    const spgemm_pass &pass = in.pass;
    const u32 end = (u32)range.end;
    for (u32 term = (u32)range.first + threadIdx.x; term < end; term += IN_FLIGHT * THREADS) {
        u32 columns[IN_FLIGHT], before[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            columns[i] = term + i * THREADS < end ? own.column_of(pass, own.start + term + i * THREADS) : 0;
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            before[i] = term + i * THREADS < end
                            ? atomicOr(&bitmap[in.summary_words + columns[i] / WORD_BITS],
                                       1u << columns[i] % WORD_BITS)
                            : 1;
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            if (const u32 word = columns[i] / WORD_BITS; !before[i])
                atomicOr(&bitmap[word / WORD_BITS], 1u << word % WORD_BITS);
    }
}

/* Runs before list_long_rows, with as many blocks. Each marks what it has of a row that is another's. */
__global__ void __launch_bounds__(THREADS) help_long_rows(const __grid_constant__ spgemm_arguments in)
{
    if (!(*in.needs & NEED_OF_LONG_ROW))
        return;
    const shares all = shares_of_pass(in.pass);
    if (all.own.first >= all.own.end)
        return;
    const i64 row = row_of_term(in.pass, all.own.first),
              owner = (in.pass.starts[row] - all.origin) / all.size;
    const i64 start = in.pass.starts[row], terms = terms_in(in.pass, row);
    if (owner != blockIdx.x && terms > all.most_unless_huge())
        mark_columns(in, terms_of(in.pass, row), {all.own.first - start, lesser(all.own.end - start, terms)},
                     in.bitmaps + owner * in.bitmap_words);
}

/* Calls `visit` with the number and the bits of each word that is not 0, under a part of the summary. */
template <class Visit>
DEVICE_FN void for_marked_words(const volatile u32 *summary, const volatile u32 *words, interval part,
                                Visit visit)
{
    constexpr int TOGETHER = 8;
    for (i64 i = part.first; i < part.end; i++) {
        u32 left = summary[i];
        for (u32 word = (u32)i * WORD_BITS; left; left >>= TOGETHER, word += TOGETHER) {
            u32 bits[TOGETHER];
#pragma unroll
            for (int k = 0; k < TOGETHER; k++)
                bits[k] = left >> k & 1 ? words[word + k] : 0;
#pragma unroll
            for (int k = 0; k < TOGETHER; k++)
                if (bits[k])
                    visit(word + k, bits[k]);
        }
    }
}

/* Leaves the bitmap clear. */
DEVICE_FN void list_marked(const spgemm_arguments &in, i64 row, volatile u32 *summary)
{
    const spgemm_pass &pass = in.pass;
    volatile u32 *words = summary + in.summary_words;
    const i64 each = (in.summary_words + THREADS - 1) / THREADS;
    const interval part = {threadIdx.x * each, lesser((threadIdx.x + 1) * each, in.summary_words)};
    int own = 0;
    for_marked_words(summary, words, part, [&](u32 word, u32 bits) {
        own += __popc(bits);
        if (pass.result == SPGEMM_COUNTS)
            words[word] = 0;
    });
    const block_count count = count_up(own, THREADS, &shared_as<int>());
    if (pass.result == SPGEMM_COLUMNS) {
        u32 *out = (u32 *)pass.out + pass.c_indptr[row] + count.before;
        for_marked_words(summary, words, part, [&](u32 word, u32 bits) {
            for (words[word] = 0; bits; bits &= bits - 1)
                *out++ = word * WORD_BITS + __ffs(bits) - 1;
        });
    } else if (threadIdx.x == 0) {
        ((int *)pass.out)[row] = count.total;
    }
    for (i64 i = part.first; own && i < part.end; i++)
        summary[i] = 0;
}

/* Each warp lists a part of the words, with a lane to a bit so that it writes neighbours. */
DEVICE_FN void list_in_shared(const spgemm_pass &pass, i64 row, const row_terms &own, u32 terms, int n_words)
{
    int *warp_sums = &shared_as<int>();
    u32 *words = (u32 *)warp_sums + BLOCK_WARPS;
    const int lane = threadIdx.x % WARP, each = n_words / BLOCK_WARPS, first = threadIdx.x / WARP * each;
    for (int i = first + lane; i < first + each; i += WARP)
        words[i] = 0;
    __syncthreads();
    for (u32 term = threadIdx.x; term < terms; term += IN_FLIGHT * THREADS) {
        u32 columns[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            columns[i] = term + i * THREADS < terms ? own.column_of(pass, own.start + term + i * THREADS) : 0;
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            if (term + i * THREADS < terms)
                atomicOr(&words[columns[i] / WORD_BITS], 1u << columns[i] % WORD_BITS);
    }
    __syncthreads();
    int marks = 0;
    for (int i = first + lane; i < first + each; i += WARP)
        marks += __popc(words[i]);
    const block_count count = count_up(marks, THREADS, warp_sums);
    if (pass.result == SPGEMM_COUNTS) {
        if (threadIdx.x == 0)
            ((int *)pass.out)[row] = count.total;
        return;
    }
    u32 *out = (u32 *)pass.out + pass.c_indptr[row] + __shfl_sync(ALL_LANES, count.before, 0);
#pragma unroll 8
    for (int i = first; i < first + each; i++) {
        const u32 bits = words[i];
        if (bits >> lane & 1)
            out[__popc(bits & ((1u << lane) - 1))] = i * WORD_BITS + lane;
        out += __popc(bits);
    }
    __syncwarp();
}

/* The huge row comes first, since the bitmap already has marks of that one. */
__global__ void __launch_bounds__(THREADS) list_long_rows(const __grid_constant__ spgemm_arguments in)
{
    if (!(*in.needs & NEED_OF_LONG_ROW))
        return;
    const spgemm_pass &pass = in.pass;
    const shares all = shares_of_pass(pass);
    u32 *bitmap = in.bitmaps + blockIdx.x * in.bitmap_words;
    auto list = [&](i64 row, const row_terms &own, i64 terms) {
        mark_columns(in, own, {0, terms}, bitmap);
        __syncthreads();
        list_marked(in, row, bitmap);
        __syncthreads();
    };
    if (all.own.first < all.own.end) {
        const i64 row = row_of_term(pass, all.own.end - 1), start = pass.starts[row];
        if (start >= all.own.first && terms_in(pass, row) > all.most_unless_huge())
            list(row, terms_of(pass, row), all.own.end - start);
    }
    for_rows_between(pass, SHORT_ROW_TERMS, all.most_unless_huge(),
                     [&](i64 row, const row_terms &own, int terms) {
                         if (in.shared_words)
                             list_in_shared(pass, row, own, terms, in.shared_words);
                         else
                             list(row, own, terms);
                     });
}

/* ---- Values, which start as 0 ---- */

template <class T> DEVICE_FN void add_product(const spgemm_pass &pass, u32 in_c, u32 in_a, u32 in_b)
{
    atomic_add((T *)pass.out + in_c, ((const T *)pass.a_values)[in_a] * ((const T *)pass.b_values)[in_b]);
}

/* Some of C's entries, of which every 2^shift-th has its column in shared memory. */
struct sampled_entries {
    u32 first;
    int shift;

    /* Narrows down where a column is, from `low` to `high` inclusive. */
    __device__ __forceinline__ void narrow(int column, u32 &low, u32 &high) const
    {
        const int *samples = &shared_as<int>();
        const u32 lowest = (low - first + (1u << shift) - 1) >> shift, end = ((high - first) >> shift) + 1;
        u32 above = lowest; /* becomes the first sample that is past the column */
        for (u32 bound = end; above < bound;) {
            u32 middle = (above + bound) / 2;
            if (samples[middle] <= column)
                above = middle + 1;
            else
                bound = middle;
        }
        if (above < end)
            high = first + (above << shift) - 1;
        if (above > lowest)
            low = first + ((above - 1) << shift);
    }
};

DEVICE_FN void add_term(const spgemm_pass &pass, i64 row, u32 in_a, u32 in_b, const sampled_entries *sampled)
{
    const int column = pass.b_indices[in_b];
    u32 low = pass.c_indptr[row], high = pass.c_indptr[row + 1] - 1;
    if (sampled)
        sampled->narrow(column, low, high);
    while (low < high) {
        u32 middle = (low + high) / 2;
        if (pass.c_indices[middle] < column)
            low = middle + 1;
        else
            high = middle;
    }
    switch (pass.dtype) {
    case HM_INT32: return add_product<unsigned>(pass, low, in_a, in_b);
    case HM_INT64: return add_product<unsigned long long>(pass, low, in_a, in_b);
    case HM_FLOAT32: return add_product<float>(pass, low, in_a, in_b);
    default: return add_product<double>(pass, low, in_a, in_b);
    }
}

/* It is among the rows from `low` to `high` inclusive. */
DEVICE_FN u32 row_between(const spgemm_pass &pass, i64 term, u32 low, u32 high)
{
    while (low < high) {
        u32 middle = (low + high + 1) / 2;
        if (pass.starts[middle] <= term)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

/* It is `row` or one after it, and likely a near one. */
DEVICE_FN u32 row_from(const spgemm_pass &pass, i64 term, u32 row)
{
    u32 step = 1;
    for (; row + (i64)step < pass.rows && pass.starts[row + step] <= term; step *= 2)
        row += step;
    return row_between(pass, term, row, (u32)lesser<i64>(row + (i64)step, pass.rows) - 1);
}

/* A block takes its share in batches. A search that is spread over global memory is slow, so most of each is
 * done among samples of the batch's rows. */
__global__ void __launch_bounds__(THREADS) add_terms(const __grid_constant__ spgemm_arguments in)
{
    const spgemm_pass &pass = in.pass;
    const interval own = shares_of_pass(pass).own;
    u32 last_row = own.first < own.end ? (u32)row_of_term(pass, own.first) : 0;
    for (i64 first = own.first; first < own.end; first += BATCH_TERMS) {
        const i64 end = lesser(first + BATCH_TERMS, own.end);
        u32 row = row_from(pass, first, last_row);
        last_row = row_from(pass, end - 1, row);
        sampled_entries sampled = {(u32)pass.c_indptr[row], 0};
        const u32 last_entry = pass.c_indptr[last_row + 1] - 1 - sampled.first;
        while (last_entry >> sampled.shift >= MOST_SAMPLES)
            sampled.shift++;
        for (u32 i = threadIdx.x; i <= last_entry >> sampled.shift; i += THREADS)
            (&shared_as<int>())[i] = pass.c_indices[sampled.first + (i << sampled.shift)];
        __syncthreads();
        for (i64 term = first + threadIdx.x; term < end; term += THREADS) {
            if (term >= pass.starts[row + 1])
                row = row_between(pass, term, row + 1, last_row);
            const u32 entry = terms_of(pass, row).entry_of(pass, (u32)term);
            add_term(pass, row, entry, pass.shifts[entry] + (u32)term, &sampled);
        }
        __syncthreads();
    }
}

/* Each sum takes its terms in the order of A's entries. One entry's terms all land apart. */
__global__ void __launch_bounds__(WARP) add_terms_in_order(const __grid_constant__ spgemm_arguments in)
{
    const spgemm_pass &pass = in.pass;
    const interval rows = rows_of_pass(pass);
    for (i64 row = rows.first + blockIdx.x; row < rows.end; row += gridDim.x) {
        for (int entry = pass.a_indptr[row]; entry < pass.a_indptr[row + 1]; entry++) {
            for (u32 met = first_met(&pass, entry) + threadIdx.x; met < end_met(&pass, entry); met += WARP)
                add_term(pass, row, entry, met, nullptr);
            __syncthreads();
        }
    }
}

/* ---- Launching ---- */

spgemm_arguments arguments_of(const spgemm_pass &pass, const spgemm_launching &how)
{
    const i64 summary_words = divide_up(pass.columns, WORD_BITS * WORD_BITS);
    const i64 words = round_up(summary_words * WORD_BITS, THREADS);
    return {pass,
            THREADS,
            (u32 *)how.scratch,
            how.scratch ? (u32 *)how.scratch + 1 : nullptr,
            summary_words,
            summary_words * (1 + WORD_BITS),
            (BLOCK_WARPS + words) * sizeof(u32) <= MOST_SHARED_BYTES ? (int)words : 0};
}

unsigned blocks_for(i64 wanted, int threads, const spgemm_launching &how)
{
    return (unsigned)max64(1, min64(wanted, how.multiprocessors * (THREADS_PER_MULTIPROCESSOR / threads)));
}

unsigned shares_for(const spgemm_arguments &in, const spgemm_launching &how)
{
    i64 wanted = divide_up(in.pass.end - in.pass.first, LEAST_SHARE);
    if (in.pass.result != SPGEMM_VALUES)
        wanted = min64(wanted, how.most_scratch_bytes / max64(in.bitmap_words * sizeof(u32), 1));
    return blocks_for(wanted, THREADS, how);
}

cudaError_t launch_by_row(void (*kernel)(spgemm_arguments), spgemm_arguments in, int threads,
                          size_t shared_bytes, const spgemm_launching &how, cudaStream_t stream)
{
    in.threads = threads;
    const dim3 grid(blocks_for(in.pass.rows, threads, how));
    return launch_overlapping((const void *)kernel, grid, threads, &in, shared_bytes, stream, 0);
}

} // namespace

cudaError_t spgemm_load(void)
{
    return load_kernels(list_tiny_rows, list_short_rows<SPGEMM_COUNTS>, list_short_rows<SPGEMM_COLUMNS>,
                        help_long_rows, list_long_rows, add_terms, add_terms_in_order);
}

int64_t spgemm_scratch_bytes(const spgemm_pass *pass, const spgemm_launching *how)
{
    const spgemm_arguments in = arguments_of(*pass, *how);
    return pass->result == SPGEMM_VALUES ? 0 : (1 + shares_for(in, *how) * in.bitmap_words) * sizeof(u32);
}

cudaError_t spgemm_launch(const spgemm_pass *pass, const spgemm_launching *how, cudaStream_t stream)
{
    const spgemm_arguments in = arguments_of(*pass, *how);
    const dim3 shares(shares_for(in, *how));
    if (pass->result == SPGEMM_VALUES)
        return how->in_order ? launch_by_row(add_terms_in_order, in, WARP, 0, *how, stream)
                             : launch_kernel(add_terms, shares, MOST_SAMPLES * sizeof(int), stream, in);
    const auto list =
        pass->result == SPGEMM_COUNTS ? list_short_rows<SPGEMM_COUNTS> : list_short_rows<SPGEMM_COLUMNS>;
    cudaError_t code = cudaMemsetAsync(how->scratch, 0, (size_t)spgemm_scratch_bytes(pass, how), stream);
    code = code ? code
                : launch_by_row(list_tiny_rows, in, TINY_ROW_THREADS,
                                TINY_ROW_THREADS * TINY_ROW_TERMS * sizeof(u32), *how, stream);
    for (int threads = WARP; threads <= THREADS && !code; threads *= 2)
        code = launch_by_row(list, in, threads, ranking_bytes(threads), *how, stream);
    code = code ? code : launch_kernel(help_long_rows, shares, 0, stream, in);
    return code ? code
                : launch_kernel(list_long_rows, shares, (BLOCK_WARPS + in.shared_words) * sizeof(u32), stream,
                                in);
}
