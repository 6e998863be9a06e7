/* A radix select. Histograms of one digit after another narrow down the bucket of keys in which a row's last
 * kept value lies. Then the keys below the bucket are gathered, and as many of its own as there is room for.
 * Both stay in order of position, so a stable sort finishes the work.
 *
 * Where rows are many or short, one block does all this for a row. Otherwise a row is cut into chunks, a
 * block to each, and each pass is a launch. */
#include "kernels/order/sort.cuh"

namespace
{

constexpr int DIGIT_BITS = 11, BINS = 1 << DIGIT_BITS, BINS_PER_THREAD = BINS / THREADS;
constexpr i64 ENOUGH_BLOCKS = 1024, SHORTEST_CHUNK = 2 * TILE;

template <class K> constexpr int DIGITS = (8 * sizeof(K) + DIGIT_BITS - 1) / DIGIT_BITS;

/* The keys with key & mask == prefix. Zeros make it every key. */
template <class K> struct bucket {
    K mask, prefix;
    u32 below;     /* how many of the row's keys are */
    bool is_final; /* all of it is kept */
};

/* A count of keys below the bucket, and in its high half a count of those inside. */
using tally = u64;

/* A bit for each of a thread's items. */
struct item_marks {
    u32 below, inside;

    __device__ __forceinline__ tally count() const
    {
        return (tally)__popc(inside) << 32 | __popc(below);
    }
};

/* What the chunks of a row share. It starts as zeros. */
template <class K> struct row_state {
    bucket<K> last;
    unsigned finished_chunks;
    u32 bins[BINS];
};

template <class K> struct select_arguments {
    sorting<K> s;
    unsigned chunks; /* in a row */
    u32 chunk_length;
    int digit;
    row_state<K> *states;
    tally *tallies; /* of each chunk */
    K *kept;
    u32 *origins; /* or NULL */
};

template <class K> struct select_memory {
    u32 bins[BINS];
    tally warp_sums[BLOCK_WARPS];
    bucket<K> found;
};

struct block_sums {
    tally before_thread, before_warp, of_warp, total;
};

/* The block's chunk. Every thread of the block calls each method. */
template <class K> struct chunk {
    const select_arguments<K> &in;
    select_memory<K> &shared;
    i64 row;
    u32 begin, end;

    __device__ __forceinline__ chunk(const select_arguments<K> &arguments)
        : in(arguments), shared(shared_as<select_memory<K>>()), row(blockIdx.x / in.chunks),
          begin(blockIdx.x % in.chunks * in.chunk_length),
          end((u32)lesser<i64>((i64)begin + in.chunk_length, in.s.length))
    {
    }

    /* A warp's items are neighbours, so that it can keep their order. */
    static __device__ __forceinline__ u32 position_of(u32 tile, int item)
    {
        return tile + threadIdx.x / WARP * (WARP * ITEMS) + item * WARP + threadIdx.x % WARP;
    }

    __device__ __forceinline__ void load(u32 tile, K *bits) const
    {
        const K *first = in.s.in + row * in.s.length + position_of(tile, 0);
#pragma unroll
        for (int item = 0; item < ITEMS; item++)
            bits[item] = position_of(tile, item) < end ? first[item * WARP] : 0;
    }

    __device__ __forceinline__ block_sums add_up(tally own) const
    {
        const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
        const tally running = running_sum_over_lanes(own);
        if (lane == WARP - 1)
            shared.warp_sums[warp] = running;
        __syncthreads();
        block_sums sums = {0, 0, shared.warp_sums[warp], 0};
#pragma unroll
        for (int other = 0; other < BLOCK_WARPS; other++) {
            sums.before_warp += other < warp ? shared.warp_sums[other] : 0;
            sums.total += shared.warp_sums[other];
        }
        sums.before_thread = sums.before_warp + running - own;
        __syncthreads();
        return sums;
    }

    /* The last digit overlaps the one before it. */
    static __device__ __forceinline__ int shift_of(int digit)
    {
        return greater(sorting<K>::BITS - (digit + 1) * DIGIT_BITS, 0);
    }

    __device__ __forceinline__ void count_digits(const bucket<K> &last, int digit) const
    {
        const int shift = shift_of(digit);
#pragma unroll
        for (int i = 0; i < BINS_PER_THREAD; i++)
            shared.bins[i * THREADS + threadIdx.x] = 0;
        __syncthreads();
#pragma unroll 1
        for (u32 tile = begin; tile < end; tile += TILE) {
            K bits[ITEMS];
            load(tile, bits);
#pragma unroll
            for (int item = 0; item < ITEMS; item++) {
                K key = in.s.key_of(bits[item]);
                if (position_of(tile, item) < end && (key & last.mask) == last.prefix)
                    atomicAdd(&shared.bins[(key >> shift) % BINS], 1u);
            }
        }
        __syncthreads();
    }

    /* From the whole row's counts, which are in shared memory. */
    __device__ __forceinline__ bucket<K> narrowed(const bucket<K> &last, int digit) const
    {
        const u32 keep = (u32)in.s.keep, first = threadIdx.x * BINS_PER_THREAD;
        u32 counts[BINS_PER_THREAD], own = 0;
#pragma unroll
        for (int i = 0; i < BINS_PER_THREAD; i++)
            own += counts[i] = shared.bins[first + i];
        u32 below = last.below + (u32)add_up(own).before_thread;
#pragma unroll
        for (int i = 0; i < BINS_PER_THREAD; below += counts[i++])
            if (below < keep && keep <= below + counts[i])
                shared.found = {last.mask | K(BINS - 1) << shift_of(digit),
                                last.prefix | K(first + i) << shift_of(digit), below,
                                keep == below + counts[i]};
        __syncthreads();
        return shared.found;
    }

    __device__ __forceinline__ item_marks mark(const bucket<K> &last, u32 tile, const K *bits) const
    {
        item_marks marks = {0, 0};
#pragma unroll
        for (int item = 0; item < ITEMS; item++) {
            K known = in.s.key_of(bits[item]) & last.mask;
            marks.below |= (u32)(known < last.prefix) << item;
            marks.inside |= (u32)(known == last.prefix) << item;
        }
        u32 left = end - lesser(position_of(tile, 0), end);
        u32 present = (1u << lesser<u32>((left + WARP - 1) / WARP, ITEMS)) - 1;
        return {marks.below & present, marks.inside & present};
    }

    /* `earlier` is for the row's chunks before this one. */
    __device__ __forceinline__ void gather(const bucket<K> &last, tally earlier) const
    {
        const u32 keep = (u32)in.s.keep, lower_lanes = (1u << threadIdx.x % WARP) - 1;
#pragma unroll 1
        for (u32 tile = begin; tile < end; tile += TILE) {
            K bits[ITEMS];
            load(tile, bits);
            const item_marks marks = mark(last, tile, bits);
            const block_sums sums = add_up(marks.count());
            tally before = earlier + sums.before_warp;
            u32 next_below = (u32)before, next_inside = last.below + (u32)(before >> 32);
            earlier += sums.total;
            if (!sums.of_warp)
                continue;
#pragma unroll
            for (int item = 0; item < ITEMS; item++) {
                const bool is_below = marks.below >> item & 1, is_inside = marks.inside >> item & 1;
                u32 below = __ballot_sync(ALL_LANES, is_below), inside = __ballot_sync(ALL_LANES, is_inside);
                u32 to =
                    (is_below ? next_below : next_inside) + __popc((is_below ? below : inside) & lower_lanes);
                if ((is_below || is_inside) && to < keep) {
                    in.kept[row * keep + to] = bits[item];
                    if (in.origins)
                        in.origins[row * keep + to] = (u32)in.s.origin_of(row, position_of(tile, item));
                }
                next_below += __popc(below), next_inside += __popc(inside);
            }
        }
    }
};

template <class K> constexpr int BLOCKS_PER_MULTIPROCESSOR = sizeof(K) == 4 ? 4 : 2;

#define SELECT_KERNEL(name)                                                                                  \
    template <class K>                                                                                       \
    __global__ void __launch_bounds__(THREADS, BLOCKS_PER_MULTIPROCESSOR<K>)                                 \
        name(const __grid_constant__ select_arguments<K> in)

SELECT_KERNEL(select_in_row)
{
    const chunk<K> own(in);
    bucket<K> last = {};
#pragma unroll 1
    for (int digit = 0; digit < DIGITS<K> && !last.is_final; digit++) {
        own.count_digits(last, digit);
        last = own.narrowed(last, digit);
    }
    own.gather(last, 0);
}

/* The last of a row's blocks to finish narrows the bucket, and leaves the row's bins 0. */
SELECT_KERNEL(narrow_buckets)
{
    const chunk<K> own(in);
    row_state<K> &state = in.states[own.row];
    bucket<K> last = state.last;
    if (last.is_final)
        return;
    own.count_digits(last, in.digit);
#pragma unroll
    for (int i = 0; i < BINS_PER_THREAD; i++)
        if (u32 count = own.shared.bins[i * THREADS + threadIdx.x])
            atomicAdd(&state.bins[i * THREADS + threadIdx.x], count);
    if (!is_last_block(&state.finished_chunks, in.chunks))
        return;
#pragma unroll
    for (int i = 0; i < BINS_PER_THREAD; i++)
        own.shared.bins[i * THREADS + threadIdx.x] = atomicExch(&state.bins[i * THREADS + threadIdx.x], 0u);
    __syncthreads();
    last = own.narrowed(last, in.digit);
    if (threadIdx.x == 0)
        state.last = last;
}

SELECT_KERNEL(tally_chunks)
{
    const chunk<K> own(in);
    const bucket<K> last = in.states[own.row].last;
    tally sum = 0;
#pragma unroll 1
    for (u32 tile = own.begin; tile < own.end; tile += TILE) {
        K bits[ITEMS];
        own.load(tile, bits);
        sum += own.mark(last, tile, bits).count();
    }
    sum = own.add_up(sum).total;
    if (threadIdx.x == 0)
        in.tallies[blockIdx.x] = sum;
}

SELECT_KERNEL(gather_chunks)
{
    const chunk<K> own(in);
    const bucket<K> last = in.states[own.row].last;
    if (!in.tallies[blockIdx.x])
        return;
    tally earlier = 0;
    for (unsigned other = (unsigned)own.row * in.chunks + threadIdx.x; other < blockIdx.x; other += THREADS)
        earlier += in.tallies[other];
    own.gather(last, own.add_up(earlier).total);
}

} // namespace

template <class K> sorting<K> select_by_radix(const sorting<K> &s, sort_launcher &launcher)
{
    constexpr size_t shared_bytes = sizeof(select_memory<K>);
    i64 chunks =
        s.length <= LONGEST_UNCUT ? 1 : max64(min64(ENOUGH_BLOCKS / s.rows, s.length / SHORTEST_CHUNK), 1);
    select_arguments<K> in = {};
    in.s = s;
    in.chunk_length = (u32)round_up(divide_up(s.length, chunks), TILE);
    in.chunks = (unsigned)divide_up(s.length, in.chunk_length);
    in.kept = launcher.take<K>(s.rows * s.keep);
    in.origins = s.wants_positions ? launcher.take<u32>(s.rows * s.keep) : nullptr;
    if (in.chunks == 1) {
        launcher.launch(select_in_row<K>, s.rows, shared_bytes, in);
    } else {
        const i64 blocks = s.rows * in.chunks;
        in.states = launcher.take<row_state<K>>(s.rows);
        in.tallies = launcher.take<tally>(blocks);
        if (launcher.launches())
            launcher.code = cudaMemsetAsync(in.states, 0, s.rows * sizeof *in.states, launcher.stream);
        for (; in.digit < DIGITS<K>; in.digit++)
            launcher.launch(narrow_buckets<K>, blocks, shared_bytes, in);
        launcher.launch(tally_chunks<K>, blocks, shared_bytes, in);
        launcher.launch(gather_chunks<K>, blocks, shared_bytes, in);
    }
    sorting<K> rest = s;
    rest.length = s.keep;
    rest.in = in.kept;
    rest.origins = in.origins;
    return rest;
}

template <class K> cudaError_t load_selecting()
{
    return load_kernels(select_in_row<K>, narrow_buckets<K>, tally_chunks<K>, gather_chunks<K>);
}

template sorting<u32> select_by_radix(const sorting<u32> &, sort_launcher &);
template sorting<u64> select_by_radix(const sorting<u64> &, sort_launcher &);
template cudaError_t load_selecting<u32>();
template cudaError_t load_selecting<u64>();
