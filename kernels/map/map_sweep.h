/* The loops of every MAP and REDUCE kernel. They alone fix the order in which values are folded, so the
 * interpreter and a generated kernel give the same bits. A Body is a Job with:
 *
 *   load<WHOLE>(place, inputs)    starts a pack's loads, into a Body::Inputs
 *   compute(place, inputs, u)     runs the code on a pass's pack u, and sets each fold's values there
 *   each_fold(visit)              calls visit(fold, r) for each reduction r
 *
 * A fold has a `reducer`, the `values` of one pass and the thread's running `totals`. */
#ifndef KERNELS_MAP_MAP_SWEEP_H
#define KERNELS_MAP_MAP_SWEEP_H

#include "kernels/common/overlap.h"
#include "kernels/map/map_job.h"
#include "kernels/map/reduce.h"

template <class Reducer, int VALUES, int TOTALS> struct Fold {
    Reducer reducer;
    typename Reducer::Value values[VALUES];
    typename Reducer::State totals[TOTALS];
};

/* The values of one pass that go to one total. */
template <class Body, class Value> struct Group {
    const Body &body;
    const typename Body::Place *places;
    const bool *exists; /* for each pack */
    const Value *values;
    int column;
    bool is_full; /* all are known to be valid, which spares a generated kernel their tests */

    DEVICE int size() const
    {
        return body.columns ? body.depth : body.depth * body.width;
    }
    DEVICE int pack(int i) const
    {
        return body.columns ? i : i / body.width;
    }
    DEVICE int point(int i) const
    {
        return body.columns ? column : i % body.width;
    }
    DEVICE bool valid(int i) const
    {
        return is_full || (exists[pack(i)] & (body.columns || !point(i) || point(i) < places[pack(i)].count));
    }
    DEVICE Value value(int i) const
    {
        return values[pack(i) * body.width + point(i)];
    }
    DEVICE auto position(int i) const
    {
        return body.offset(body.position_row(), places[pack(i)], point(i), body.rank);
    }
};

/* A thread's place in its block. Neighbouring threads differ along the packed dimension. */
struct ThreadRole {
    int low_bit, high_bit; /* the bits of the thread's number that are its lane */
    int lane, lanes;       /* along the sweep */
    int kept, kept_in_block;

    DEVICE ThreadRole(bool columns, int lane_bits)
    {
        int thread = (int)threadIdx.x;
        low_bit = columns ? MAP_THREAD_BITS - lane_bits : 0;
        high_bit = low_bit + lane_bits;
        lanes = 1 << lane_bits;
        lane = thread >> low_bit & (lanes - 1);
        kept_in_block = MAP_THREADS >> lane_bits;
        kept = columns ? thread & (kept_in_block - 1) : thread >> lane_bits;
    }
};

template <class Body, class Visit> DEVICE void each_total(Body &body, Visit visit)
{
    body.each_fold([&](auto &fold, int r) {
        UNROLL
        for (int column = 0; column < body.n_totals(); column++)
            visit(fold, r, column);
    });
}

/* Runs the code on the items first, first + step, ..., as many as the body's depth. */
template <class Body, class Index>
DEVICE void run_pass(Body &body, const typename Body::Place &origin, Index first, Index step)
{
    typename Body::Place places[Body::DEPTH_LIMIT];
    typename Body::Inputs inputs[Body::DEPTH_LIMIT];
    bool exists[Body::DEPTH_LIMIT], are_whole = true, all_exist = true;
    UNROLL
    for (int u = 0; u < body.depth; u++) {
        exists[u] = u == 0 || first + u * step < (Index)body.header.swept;
        places[u] = origin;
        body.locate(places[u], exists[u] ? first + u * step : first, body.kept_rank, body.rank);
        are_whole &= places[u].count == body.width;
        all_exist &= exists[u];
    }

    /* One branch for all loads, so that all are in flight before the first is needed. */
    if (are_whole & body.header.loads_aligned) {
        UNROLL
        for (int u = 0; u < body.depth; u++) {
            inputs[u] = {};
            if (exists[u])
                body.template load<true>(places[u], inputs[u]);
        }
    } else {
        UNROLL
        for (int u = 0; u < body.depth; u++)
            body.template load<false>(places[u], inputs[u]);
    }

    body.each_fold([&](auto &fold, int) {
        UNROLL
        for (int i = 0; i < body.depth * body.width; i++)
            fold.values[i] = 0;
    });
    UNROLL
    for (int u = 0; u < body.depth; u++)
        if (exists[u])
            body.compute(places[u], inputs[u], u);

    each_total(body, [&](auto &fold, int, int column) {
        Group<Body, decltype(+fold.values[0])> group = {body, places, exists, fold.values, column, false};
        auto full = group;
        full.is_full = true;
        bool is_full = Body::IS_GENERATED && !body.columns && (are_whole & all_exist);
        fold.totals[column] = fold.reducer.merge(
            fold.totals[column], is_full ? fold.reducer.summarize(full) : fold.reducer.summarize(group));
    });
}

template <class State> DEVICE State from_other_lane(State state, int lane_mask)
{
    struct Words {
        unsigned at[sizeof(State) / sizeof(unsigned)];
    } words = bits_as<Words>(state);
    for (unsigned &word : words.at)
        word = __shfl_xor_sync(~0u, word, lane_mask);
    return bits_as<State>(words);
}

/* Leaves in lane 0 the totals of all the lanes that share its kept item. */
template <class Body> DEVICE void merge_lanes(Body &body, const ThreadRole &role)
{
    constexpr int WARP_BITS = 5;
    ROLLED
    for (int bit = role.low_bit; bit < role.high_bit && bit < WARP_BITS; bit++)
        each_total(body, [&](auto &fold, int, int column) {
            auto &total = fold.totals[column];
            total = fold.reducer.merge(total, from_other_lane(total, 1 << bit));
        });

    int apart = 1 << (role.low_bit > WARP_BITS ? role.low_bit : WARP_BITS), span = 1 << role.high_bit;
    if (apart >= span)
        return;
    __shared__ u64 exchange[MAP_THREADS * PARTIAL_BYTES / sizeof(u64)];
    each_total(body, [&](auto &fold, int, int column) {
        auto total = fold.totals[column];
        auto *mine = (decltype(total) *)exchange + threadIdx.x;
        *mine = total;
        __syncthreads();
        if (role.lane == 0) {
            ROLLED
            for (int other = apart; other < span; other += apart)
                total = fold.reducer.merge(total, mine[other]);
        }
        fold.totals[column] = total;
        __syncthreads();
    });
}

/* Whether every other split has arrived. If so, what they wrote is visible, and the counter is 0 again. */
DEVICE bool arrives_last(unsigned *counter)
{
    bool last = false;
    __syncthreads();
    if (threadIdx.x == 0) {
        __threadfence();
        last = atomicInc(counter, gridDim.y - 1) == gridDim.y - 1;
        __threadfence();
    }
    return __syncthreads_or(last);
}

template <class Body> DEVICE void reset_totals(Body &body)
{
    each_total(body, [](auto &fold, int, int column) { fold.totals[column] = fold.reducer.identity(); });
}

/* Joins a total to that of the earlier windows, and returns whether it is left for a later one. */
template <class Body, class Fold>
DEVICE bool carry(Body &body, const ThreadRole &role, Fold &fold, int r, int column)
{
    i64 carry_index =
        (((i64)blockIdx.x * role.kept_in_block + role.kept) * body.n_reductions + r) * body.n_totals() +
        column;
    auto *carried = (decltype(+fold.totals))(body.header.carried + carry_index * PARTIAL_BYTES);
    if (body.header.first_swept)
        fold.totals[column] = fold.reducer.merge(*carried, fold.totals[column]);
    *carried = fold.totals[column];
    return body.header.unfinished;
}

/* Merges the threads' totals and writes the results. When the sweep is split, each block leaves its totals in
 * scratch, and whichever comes last merges them all, in an order that does not depend on which it is. */
template <class Body>
DEVICE void finish(Body &body, const ThreadRole &role, const typename Body::Place &origin)
{
    i64 team = (i64)blockIdx.z * gridDim.x + blockIdx.x;
    auto partial = [&](auto &fold, int r, int column, unsigned split) {
        i64 row = (team * body.n_reductions + r) * body.n_totals() + column;
        char *start = body.header.partials + row * gridDim.y * role.kept_in_block * PARTIAL_BYTES;
        return (decltype(+fold.totals))start + (split * role.kept_in_block + role.kept);
    };
    ROLLED
    for (bool complete = gridDim.y == 1;; complete = true) {
        merge_lanes(body, role);
        if (complete)
            break;
        if (role.lane == 0)
            each_total(body, [&](auto &fold, int r, int column) {
                *partial(fold, r, column, blockIdx.y) = fold.totals[column];
            });
        if (!arrives_last(body.header.counters + team))
            return;
        reset_totals(body);
        ROLLED
        for (unsigned split = role.lane; split < gridDim.y; split += role.lanes)
            each_total(body, [&](auto &fold, int r, int column) {
                fold.totals[column] =
                    fold.reducer.merge(fold.totals[column], *partial(fold, r, column, split));
            });
    }
    each_total(body, [&](auto &fold, int r, int column) {
        int row = body.n_views + r;
        if (role.lane == 0 && column < origin.count &&
            !(body.header.carried && carry(body, role, fold, r, column)))
            fold.reducer.write(body.template address<char>(row),
                               body.offset(row, origin, column, body.kept_rank), fold.totals[column]);
    });
}

template <class Body> DEVICE void sweep(Body &body)
{
    using Index = typename Body::Index;
    bool is_plain = !body.kept_rank && !body.n_reductions; /* so that a generated kernel knows its lanes */
    ThreadRole role(body.columns, is_plain ? MAP_THREAD_BITS : body.header.lane_bits);
    unsigned kept_block = blockIdx.x, split = blockIdx.y;
    /* Tiles that share cache lines should run at about one time, so blocks go along the shorter side first.
     */
    if (body.kept_rank && !body.n_reductions && gridDim.y < gridDim.x) {
        Index block = (Index)blockIdx.y * gridDim.x + blockIdx.x;
        kept_block = (unsigned)(block / gridDim.y);
        split = (unsigned)(block % gridDim.y);
    }
    Index kept = (Index)body.header.first_kept + (Index)kept_block * role.kept_in_block + role.kept;
    typename Body::Place origin = {{}, 1};
    body.locate(origin, kept, 0, body.kept_rank);
    reset_totals(body);

    await_earlier_kernel();
    if (is_plain || kept < (Index)body.header.kept) {
        Index step = gridDim.y * role.lanes;
        ROLLED
        for (Index item = (Index)body.header.first_swept + split * role.lanes + role.lane;
             item < (Index)body.header.swept; item += step * body.depth)
            run_pass(body, origin, item, step);
    } else {
        origin.count = 0;
    }
    if (body.n_reductions)
        finish(body, role, origin);
    raise_when_all_done(body.header.signal);
}

#endif
