/* Attention with a running softmax: a block takes some queries of one head past that head's keys, a tile at a
 * time, and the scores never leave the registers.
 *
 * A warp has 32 queries, as two 16-row operands of the tensor cores. Of each, a thread holds the rows
 * lane / 4 and 8 further on, and of each 8 columns the two from lane % 4 * 2. */
#ifndef KERNELS_ATTENTION_BLOCK_H
#define KERNELS_ATTENTION_BLOCK_H

#include "kernels/attention/arguments.h"
#include "kernels/common/overlap.h"
#include "kernels/tile/points.h"

template <class Half, int WIDTH> struct AttentionBlock {
    static constexpr int KEYS = ATTENTION_KEYS(WIDTH), PITCH = WIDTH + ATTENTION_ROW_PADDING;
    static constexpr int ROWS = 4, WARPS = ATTENTION_THREADS / 32;
    static constexpr bool KEEPS_QUERIES = WIDTH <= 64; /* in registers */
    static constexpr f32 LOG2_E = 1.44269504f;
    static constexpr f32 SLACK = 5;        /* a score may pass its row's peak by this: e^5 fits a half */
    static constexpr f32 LARGE = 1024;     /* up to here, peak * LOG2_E rounds too little to matter */
    static constexpr f32 VANISHING = -110; /* its exponential is 0 */

    const attention_arguments &in;
    const int lane = thread_index() % 32, warp = thread_index() / 32;
    int first_query;
    f32 scale;
    int plain_first, plain_end; /* the keys whose scores are just scaled, for all the warp's queries */
    u32 kept_queries[KEEPS_QUERIES ? WIDTH / 16 : 1][2][4];
    f32 scores[2][KEYS / 8][4], sums[2][WIDTH / 8][4];
    f32 peak[ROWS], total[ROWS]; /* the latter of this thread's columns alone */
    bool has_large_peak;

    DEVICE explicit AttentionBlock(const attention_arguments &arguments) : in(arguments)
    {
    }

    /* Shared memory. */
    DEVICE Half *queries() const
    {
        return SHARED(Half, 0);
    }
    DEVICE Half *keys(int stage) const
    {
        return queries() + (ATTENTION_QUERIES + 2 * stage * KEYS) * PITCH;
    }
    DEVICE Half *values(int stage) const
    {
        return keys(stage) + KEYS * PITCH;
    }
    DEVICE const char **origins() const
    {
        return (const char **)keys(2);
    }
    DEVICE int *words() const
    {
        return (int *)(origins() + N_ATTENTION_ARRAYS);
    }

    /* Of the thread's row r, and its i-th column. */
    DEVICE f32 &score(int r, int i)
    {
        return scores[r / 2][i / 2][r % 2 * 2 + i % 2];
    }
    DEVICE f32 &sum(int r, int i)
    {
        return sums[r / 2][i / 2][r % 2 * 2 + i % 2];
    }
    static DEVICE constexpr int column(int i)
    {
        return i / 2 * 8 + i % 2;
    }
    DEVICE int query(int r) const
    {
        const int thread = unhoisted(thread_index());
        return first_query + thread / 32 * 32 + r * 8 + thread % 32 / 4;
    }

    template <class T> static DEVICE T read(const T *from)
    {
        return load<1, true>(from).at[0];
    }
    DEVICE bool has(int array) const
    {
        return in.arrays[array].address;
    }
    DEVICE f32 scalar(int which) const
    {
        return in.scalars[which].address ? read(in.scalars[which].address) : in.scalars[which].value;
    }
    template <class T> DEVICE T *element(int array, int row, int place) const
    {
        return in_global_memory<T>((u64)origins()[array] + row * in.arrays[array].row_stride +
                                   place * sizeof(T));
    }
    /* A query past the last stands in for that one. */
    template <class T> DEVICE const T *element_for(int array, int query, int key) const
    {
        return element<T>(array, least(query, in.queries - 1), key);
    }
    DEVICE int bound(int array, int query, int otherwise) const
    {
        return has(array) ? read(element_for<int>(array, query, 0)) : otherwise;
    }

    static DEVICE int least_in_warp(int value)
    {
        ALWAYS_UNROLL
        for (int mask = 1; mask < 32; mask *= 2)
            value = least(value, state_of_lane(value, mask));
        return value;
    }
    DEVICE int least_in_block(int value) const
    {
        value = least_in_warp(value);
        if (lane == 0)
            words()[warp] = value;
        sync_block();
        ALWAYS_UNROLL
        for (int other = 0; other < WARPS; other++)
            value = least(value, words()[other]);
        sync_block();
        return value;
    }

    /* Under a causal mask the latest queries take longest, so they start first. */
    DEVICE void find_place(u32 block)
    {
        const u32 tiles = (in.queries + ATTENTION_QUERIES - 1) / ATTENTION_QUERIES;
        const u32 first_head = block / (in.heads_together * tiles) * in.heads_together;
        const u32 together = least(in.heads_together, in.heads - first_head),
                  rest = block - first_head * tiles;
        first_query = (tiles - 1 - rest / together) * ATTENTION_QUERIES;
        if (thread_index() < N_ATTENTION_ARRAYS) {
            const auto &array = in.arrays[thread_index()];
            i64 offset = 0;
            u32 outer = first_head + rest % together;
            ROLLED
            for (int d = in.head_rank - 1; d >= 0; outer /= in.head_shape[d--])
                offset += outer % in.head_shape[d] * array.head_stride[d];
            origins()[thread_index()] = array.address + offset;
        }
        sync_block();
    }

    static DEVICE void copy_slowly(Half *to, const Half *from, int count)
    {
        Pack<Half, 8> pack;
        ALWAYS_UNROLL
        for (int i = 0; i < 8; i++)
            pack.at[i] = i < count ? read(from + i) : Half{};
        store<true>(pack, to);
    }

    /* Starts to copy COUNT rows from `first` on. What lies past `end` or `width` becomes 0. */
    template <int COUNT> DEVICE void fetch(Half *to, int array, int first, int end, int width) const
    {
        constexpr int ACROSS = WIDTH % 64 ? 4 : 8, DOWN = ATTENTION_THREADS / ACROSS;
        const u32 thread = unhoisted(thread_index());
        const int row = thread / ACROSS, place = thread % ACROSS * 8;
        const char *from = (const char *)element<Half>(array, first + row, place);
        const i64 stride = DOWN * in.arrays[array].row_stride;
        to += row * PITCH + place;
        if (in.is_aligned && width == WIDTH && first + COUNT <= end) {
            ALWAYS_UNROLL
            for (int down = 0; down < COUNT; down += DOWN, from += stride) {
                ALWAYS_UNROLL
                for (int across = 0; across < WIDTH; across += ACROSS * 8)
                    start_copy<16>(to + down * PITCH + across, (const Half *)from + across, 16);
            }
            return;
        }
        ROLLED
        for (int down = 0; down < COUNT; down += DOWN, from += stride) {
            const int left = first + row + down < end ? width - place : 0;
            ALWAYS_UNROLL
            for (int across = 0; across < WIDTH; across += ACROSS * 8)
                if (in.is_aligned)
                    copy<8, true>(to + down * PITCH + across, (const Half *)from + across, left - across);
                else
                    copy_slowly(to + down * PITCH + across, (const Half *)from + across, left - across);
        }
    }
    DEVICE void fetch_tile(int tile, int stage) const
    {
        fetch<KEYS>(keys(stage), ATTENTION_K, tile * KEYS, in.keys, in.key_width);
        fetch<KEYS>(values(stage), ATTENTION_V, tile * KEYS, in.keys, in.value_width);
    }

    DEVICE void load_queries(u32 (&to)[2][4], int depth) const
    {
        ALWAYS_UNROLL
        for (int m = 0; m < 2; m++)
            load_matrices<false>(to[m], queries() + (warp * 32 + m * 16 + lane % 16) * PITCH + depth * 16 +
                                            lane / 16 * 8);
    }

    /* Adds a @ b to 16 columns, from 16 * n on. */
    template <int N>
    static DEVICE void multiply(f32 (&to)[2][N][4], int n, const u32 (&a)[2][4], const u32 (&b)[4])
    {
        ALWAYS_UNROLL
        for (int i = 0; i < 4; i++)
            multiply_matrices<Half>(to[i % 2][2 * n + i / 2], a[i % 2], {b[i / 2 * 2], b[i / 2 * 2 + 1]});
    }

    DEVICE void find_scores(int stage)
    {
        const Half *own = keys(stage) + (lane / 16 * 8 + lane % 8) * PITCH + lane / 8 % 2 * 8;
        ALWAYS_UNROLL
        for (int i = 0; i < ROWS * KEYS / 4; i++)
            score(i % ROWS, i / ROWS) = 0;
        ALWAYS_UNROLL
        for (int depth = 0; depth < WIDTH / 16; depth++) {
            u32(&a)[2][4] = kept_queries[KEEPS_QUERIES ? depth : 0];
            if constexpr (!KEEPS_QUERIES)
                load_queries(a, depth);
            ALWAYS_UNROLL
            for (int n = 0; n < KEYS / 16; n++) {
                u32 b[4];
                load_matrices<false>(b, own + n * 16 * PITCH + depth * 16);
                multiply(scores, n, a, b);
            }
        }
    }

    template <class T> DEVICE void add_bias(int own_key)
    {
        ALWAYS_UNROLL
        for (int r = 0; r < ROWS; r++) {
            const T *bias = element_for<T>(ATTENTION_BIAS, query(r), own_key);
            ALWAYS_UNROLL
            for (int i = 0; i < KEYS / 4; i++)
                score(r, i) += widen(column(i) < in.keys - own_key ? read(bias + column(i)) : T{});
        }
    }

    /* Beside a large bias, as in a row that it masks wholly, rounding is what makes the scores equal. */
    DEVICE void round_scores()
    {
        ALWAYS_UNROLL
        for (int r = 0; r < ROWS; r++) {
            ALWAYS_UNROLL
            for (int i = 0; i < KEYS / 4; i += 2) {
                const u32 pair = pair_of_halves<Half>(score(r, i), score(r, i + 1));
                score(r, i) = widen(Half{(u16)pair});
                score(r, i + 1) = widen(Half{(u16)(pair >> 16)});
            }
        }
    }

    /* A bit for each of the thread's columns that lies before the key `end`. */
    static DEVICE u32 columns_before(int end, int own_key)
    {
        const int distance = end > own_key ? least(end - own_key, KEYS) : 0;
        return (1u << (distance / 8 * 2 + least(distance % 8, 2))) - 1;
    }

    DEVICE void hide_scores(int own_key)
    {
        const f32 fill = scalar(ATTENTION_FILL);
        const u32 exist = columns_before(in.keys, own_key);
        u32 seen_in[ROWS];
        ALWAYS_UNROLL
        for (int r = 0; r < ROWS; r++) {
            u32 seen = exist & columns_before(bound(ATTENTION_END, query(r), in.keys), own_key) &
                       ~columns_before(bound(ATTENTION_FIRST, query(r), 0), own_key);
            if (has(ATTENTION_MASK)) {
                const u8 *mask = element_for<u8>(ATTENTION_MASK, query(r), own_key);
                u32 kept = 0;
                ALWAYS_UNROLL
                for (int i = 0; i < KEYS / 4; i++)
                    kept |= (seen >> i & 1 ? read(mask + column(i)) : 0) ? 1u << i : 0;
                seen = kept;
            }
            seen_in[r] = seen;
        }
        if (in.adds_fill) {
            ALWAYS_UNROLL
            for (int i = 0; i < ROWS * KEYS / 4; i++)
                if (!(seen_in[i / (KEYS / 4)] >> i % (KEYS / 4) & 1))
                    score(i / (KEYS / 4), i % (KEYS / 4)) += fill;
            return;
        }
        ALWAYS_UNROLL
        for (int i = 0; i < ROWS * KEYS / 4; i++)
            if (!(seen_in[i / (KEYS / 4)] >> i % (KEYS / 4) & 1))
                score(i / (KEYS / 4), i % (KEYS / 4)) = fill;
    }

    /* For a tile that is not plain. */
    DEVICE void adjust_scores(int first_key)
    {
        const int own_key = first_key + (unhoisted(lane) & 3) * 2;
        ALWAYS_UNROLL
        for (int i = 0; i < ROWS * KEYS / 4; i++)
            score(i % ROWS, i / ROWS) *= scale;
        if (has(ATTENTION_BIAS) && in.bias_is_float32)
            add_bias<f32>(own_key);
        else if (has(ATTENTION_BIAS))
            add_bias<Half>(own_key);
        if (in.rounds)
            round_scores();
        if (has(ATTENTION_MASK) || has(ATTENTION_FIRST) || has(ATTENTION_END))
            hide_scores(own_key);
        if (first_key + KEYS > in.keys) {
            ALWAYS_UNROLL
            for (int i = 0; i < ROWS * KEYS / 4; i++)
                if (column(i / ROWS) >= in.keys - own_key)
                    score(i % ROWS, i / ROWS) = worst<f32, true>();
        }
    }

    DEVICE void raise_peaks(f32 (&highest)[ROWS])
    {
        has_large_peak = false;
        ALWAYS_UNROLL
        for (int r = 0; r < ROWS; r++) {
            f32 raised = fmaxf(peak[r], highest[r]);
            raised = fmaxf(raised, state_of_lane(raised, 1));
            raised = fmaxf(raised, state_of_lane(raised, 2));
            const f32 shrinking = raised == peak[r] ? 1 : rough_power_of_two((peak[r] - raised) * LOG2_E);
            peak[r] = raised;
            has_large_peak |= fabsf(origin(r)) > LARGE;
            total[r] *= shrinking;
            ALWAYS_UNROLL
            for (int i = 0; i < WIDTH / 4; i++)
                sum(r, i) *= shrinking;
        }
        has_large_peak = in_any_lane(has_large_peak);
    }

    /* While a row has only -inf, its weights are 0. */
    DEVICE f32 origin(int r) const
    {
        return peak[r] == worst<f32, true>() ? 0 : peak[r];
    }

    /* Turns each score into exp(score * factor - its row's peak). `factor` is positive. A NaN is passed over
     * in the peak, and reaches the result through its weight. */
    DEVICE void weigh_scores(f32 factor)
    {
        f32 highest[ROWS];
        bool rises = false;
        ALWAYS_UNROLL
        for (int r = 0; r < ROWS; r++) {
            highest[r] = score(r, 0);
            ALWAYS_UNROLL
            for (int i = 1; i < KEYS / 4; i++)
                highest[r] = fmaxf(highest[r], score(r, i));
            highest[r] = rounded_product(highest[r], factor);
            rises |= highest[r] - peak[r] > SLACK;
        }
        if (in_any_lane(rises))
            raise_peaks(highest);
        if (has_large_peak) {
            ALWAYS_UNROLL
            for (int i = 0; i < ROWS * KEYS / 4; i++)
                score(i % ROWS, i / ROWS) =
                    rounded_product(score(i % ROWS, i / ROWS), factor) - origin(i % ROWS);
            factor = 1;
        }
        ALWAYS_UNROLL
        for (int r = 0; r < ROWS; r++)
            highest[r] = has_large_peak ? 0 : origin(r) * -LOG2_E;
        ALWAYS_UNROLL
        for (int i = 0; i < ROWS * KEYS / 4; i++) {
            f32 &own = score(i % ROWS, i / ROWS);
            own = rough_power_of_two(fmaf(own, factor * LOG2_E, highest[i % ROWS]));
            total[i % ROWS] += own;
        }
    }

    DEVICE void add_values(int stage)
    {
        const Half *own = values(stage) + lane % 16 * PITCH + lane / 16 * 8;
        ALWAYS_UNROLL
        for (int depth = 0; depth < KEYS / 16; depth++) {
            u32 a[2][4];
            ALWAYS_UNROLL
            for (int i = 0; i < 8; i++) {
                const int r = i / 4 * 2 + i % 2, first = depth * 4 + i % 4 / 2 * 2;
                a[i / 4][i % 4] = pair_of_halves<Half>(score(r, first), score(r, first + 1));
            }
            ALWAYS_UNROLL
            for (int n = 0; n < WIDTH / 16; n++) {
                u32 b[4];
                load_matrices<true>(b, own + depth * 16 * PITCH + n * 16);
                multiply(sums, n, a, b);
            }
        }
    }

    /* So many tiles from `tile` on, where the first follows the last. No warp still reads shared memory. */
    DEVICE void sweep(int tile, int count, int tiles, bool has_first)
    {
        if (count && !has_first)
            fetch_tile(tile, 0);
        await_copies();
        if constexpr (KEEPS_QUERIES) {
            ALWAYS_UNROLL
            for (int depth = 0; depth < WIDTH / 16; depth++)
                load_queries(kept_queries[depth], depth);
        }
        ROLLED
        for (int stage = 0; count--; stage ^= 1) {
            const int first_key = tile * KEYS;
            tile = tile + 1 < tiles ? tile + 1 : 0;
            if (count)
                fetch_tile(tile, stage ^ 1);
            find_scores(stage);
            const bool is_plain = first_key >= plain_first && first_key + KEYS <= plain_end;
            if (!is_plain)
                adjust_scores(first_key);
            weigh_scores(is_plain ? scale : 1);
            add_values(stage);
            await_copies();
        }
    }

    /* Whether the keys that no query of the block sees would change nothing. */
    DEVICE bool may_skip() const
    {
        const f32 fill = scalar(ATTENTION_FILL);
        bool vanishes = true;
        ALWAYS_UNROLL
        for (int r = 0; r < ROWS; r++)
            vanishes &= fill == worst<f32, true>() || fill - peak[r] < VANISHING;
        return least_in_block(vanishes && scalar(ATTENTION_POISON) == 0);
    }

    DEVICE void write_results()
    {
        ALWAYS_UNROLL
        for (int r = 0; r < ROWS; r++) {
            total[r] += state_of_lane(total[r], 1);
            total[r] += state_of_lane(total[r], 2);
            const f32 share = rough_reciprocal(total[r]);
            const int own = lane % 4 * 2, left = query(r) < in.queries ? in.value_width - own : 0;
            u16 *out = element<u16>(ATTENTION_OUT, query(r), own);
            u32 pairs[WIDTH / 8];
            ALWAYS_UNROLL
            for (int i = 0; i < WIDTH / 8; i++)
                pairs[i] = pair_of_halves<Half>(sum(r, 2 * i) * share, sum(r, 2 * i + 1) * share);
            if (((u64)out | 2 * in.value_width) % 4 == 0) {
                ALWAYS_UNROLL
                for (int i = 0; i < WIDTH / 8; i++)
                    if (column(2 * i) < left)
                        store<true>(Pack<u32, 1>{pairs[i]}, (u32 *)(out + column(2 * i)));
                continue;
            }
            ALWAYS_UNROLL
            for (int i = 0; i < WIDTH / 4; i++)
                if (column(i) < left)
                    store<true>(Pack<u16, 1>{(u16)(pairs[i / 2] >> i % 2 * 16)}, out + column(i));
        }
    }

    DEVICE void run(u32 block)
    {
        find_place(block);
        fetch<ATTENTION_QUERIES>(queries(), ATTENTION_Q, first_query, in.queries, in.key_width);
        /* Most blocks start at the first tile, which then comes while they work out their bounds. */
        const bool starts_at_first = !has(ATTENTION_FIRST);
        if (starts_at_first)
            fetch_tile(0, 0);
        scale = scalar(ATTENTION_SCALE);
        has_large_peak = false;
        ALWAYS_UNROLL
        for (int r = 0; r < ROWS; r++) {
            peak[r] = worst<f32, true>();
            total[r] = 0;
            ALWAYS_UNROLL
            for (int i = 0; i < WIDTH / 4; i++)
                sum(r, i) = 0;
        }

        /* Here each thread speaks for one query. */
        const int own = first_query + thread_index(), tiles = (in.keys + KEYS - 1) / KEYS;
        const int first = bound(ATTENTION_FIRST, own, 0), end = bound(ATTENTION_END, own, in.keys);
        const int clear =
            bound(ATTENTION_CLEAR, own, has(ATTENTION_BIAS) || has(ATTENTION_MASK) ? 0 : in.keys);
        plain_first = -least_in_warp(-first);
        plain_end = scale > 0 && scale < 0x1p100f ? least_in_warp(least(end, clear)) : 0;
        int tile = 0, count = tiles;
        if (has(ATTENTION_FIRST) || has(ATTENTION_END)) {
            tile = starts_at_first ? 0 : least_in_block(first < end ? first : in.keys) / KEYS;
            count = (KEYS - 1 - least_in_block(first < end ? -end : 0)) / KEYS - tile;
            count = count > 0 ? count : 0;
        }
        ROLLED
        for (int left = tiles;; count = left) {
            sweep(tile < tiles ? tile : 0, count, tiles, starts_at_first && left == tiles);
            await_earlier_kernel(); /* which finds POISON, if this one has started early */
            tile += count;
            if (!(left -= count) || may_skip())
                break;
        }
        write_results();
    }
};

#endif
