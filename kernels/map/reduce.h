/* The kinds of reduction. Each has a State with an identity, makes one from a group of values, merges two and
 * writes one out. A group has size(), and valid(i), value(i) and position(i); its first value is valid. */
#ifndef KERNELS_MAP_REDUCE_H
#define KERNELS_MAP_REDUCE_H

#include "kernels/common/squares.h"
#include "kernels/map/map_values.h"

template <class Reducer, class Group> DEVICE auto merge_in_order(const Reducer &reducer, const Group &group)
{
    auto state = reducer.of(group.value(0), group.position(0));
    UNROLL
    for (int i = 1; i < group.size(); i++)
        if (group.valid(i))
            state = reducer.merge(state, reducer.of(group.value(i), group.position(i)));
    return state;
}

/* The value that every other one beats, in a search for the largest or the smallest. */
template <class T, bool LARGEST> DEVICE T worst()
{
    if constexpr (is_float<T>())
        return f32_of_bits(LARGEST ? 0xFF800000 : 0x7F800000);
    else
        return (T)(((u64)1 << (8 * sizeof(T) - 1)) - !LARGEST);
}

/* For the kinds whose state is one value. */
template <class Kind, class T> struct Simple {
    using Value = T;
    using State = T;

    DEVICE T of(T value, i64) const
    {
        return value;
    }
    template <class Group> DEVICE T summarize(const Group &group) const
    {
        return merge_in_order(Kind(), group);
    }
    DEVICE void write(void *results, i64 offset, T state) const
    {
        ((T *)results)[offset] = state;
    }
};

template <class T> struct Sum : Simple<Sum<T>, T> {
    DEVICE T identity() const
    {
        return 0;
    }
    DEVICE T merge(T a, T b) const
    {
        return op_add(a, b, b);
    }
};

template <class T> struct Product : Simple<Product<T>, T> {
    DEVICE T identity() const
    {
        return 1;
    }
    DEVICE T merge(T a, T b) const
    {
        return op_multiply(a, b, b);
    }
};

template <class T, bool LARGEST> struct Extreme : Simple<Extreme<T, LARGEST>, T> {
    DEVICE T identity() const
    {
        return worst<T, LARGEST>();
    }
    DEVICE T merge(T a, T b) const
    {
        return LARGEST ? op_maximum(a, b, b) : op_minimum(a, b, b);
    }
};

template <class T, bool LARGEST> struct ArgExtreme {
    using Value = T;
    struct State {
        T value;
        i64 position;
    };

    DEVICE State identity() const
    {
        return {worst<T, LARGEST>(), worst<i64, false>()};
    }
    /* Finding the value first, and then where it is, takes half the instructions of merging states. */
    template <class Group> DEVICE State summarize(const Group &group) const
    {
        T best = merge_in_order(Extreme<T, LARGEST>(), group);
        const auto none = worst<decltype(group.position(0)), false>();
        auto first = none;
        UNROLL
        for (int i = 0; i < group.size(); i++) {
            T value = group.value(i);
            auto position = group.position(i);
            position = group.valid(i) & ((value == best) | (value != value)) ? position : none;
            first = position < first ? position : first;
        }
        return {best, first};
    }
    DEVICE State merge(State a, State b) const
    {
        bool a_is_nan = a.value != a.value, b_is_nan = b.value != b.value;
        bool beats = (LARGEST ? b.value > a.value : b.value < a.value) | (b_is_nan & !a_is_nan);
        bool ties = (a.value == b.value) | (a_is_nan & b_is_nan);
        bool wins = beats | (ties & (b.position < a.position));
        return {wins ? b.value : a.value, wins ? b.position : a.position};
    }
    DEVICE void write(void *results, i64 offset, State state) const
    {
        ((i64 *)results)[offset] = state.position;
    }
};

/* Two passes over each group while it is in registers, and Chan's formula between groups. The mean is kept as
 * its distance from one of the values, so a large common offset costs no digits. */
template <class T> struct SquaredDeviations {
    using Value = T;
    struct State {
        T origin, mean, squares, count;
    };

    DEVICE State identity() const
    {
        return {};
    }
    template <class Group> DEVICE State summarize(const Group &group) const
    {
        T origin = group.value(0), sum = 0, squares = 0;
        int count = 0;
        UNROLL
        for (int i = 0; i < group.size(); i++)
            if (group.valid(i)) {
                sum += group.value(i) - origin;
                count++;
            }
        T mean = sum * (1 / (T)count);
        UNROLL
        for (int i = 0; i < group.size(); i++)
            if (group.valid(i)) {
                T deviation = group.value(i) - origin - mean;
                squares += deviation * deviation;
            }
        return {origin, mean, squares, (T)count};
    }
    DEVICE State merge(State a, State b) const
    {
        if (a.count == 0)
            return b;
        if (b.count == 0)
            return a;
        T count = a.count + b.count;
        T gap = (b.origin - a.origin) + (b.mean - a.mean);
        T pull = gap * (b.count / count);
        return {a.origin, a.mean + pull, a.squares + b.squares + gap * pull * a.count, count};
    }
    DEVICE void write(void *results, i64 offset, State state) const
    {
        ((T *)results)[offset] = state.squares;
    }
};

/* Blue's three sums, with the choice among them made for a whole group, so that most values cost one square.
 */
template <class T> struct Norm {
    using Value = T;
    struct State {
        T small, medium, large; /* of values that were shifted up, left alone, and shifted down */
    };

    DEVICE State identity() const
    {
        return {};
    }
    template <class Group> DEVICE T squares_of(const Group &group, T scale) const
    {
        T squares = 0;
        UNROLL
        for (int i = 0; i < group.size(); i++)
            if (group.valid(i)) {
                T value = group.value(i) * scale;
                squares += value * value;
            }
        return squares;
    }
    template <class Group> DEVICE State summarize(const Group &group) const
    {
        T squares = squares_of(group, (T)1), scale = SCALE_FOR_SQUARES(T, squares);
        if (scale == 1)
            return {0, squares, 0};
        squares = squares_of(group, scale);
        return {scale > 1 ? squares : 0, 0, scale < 1 ? squares : 0};
    }
    DEVICE State merge(State a, State b) const
    {
        return {a.small + b.small, a.medium + b.medium, a.large + b.large};
    }
    DEVICE void write(void *results, i64 offset, State state) const
    {
        const T up = SQUARES_SHIFT(T), down = 1 / up;
        T squares = state.medium + state.small * down * down, unit = 1;
        if (state.large != 0)
            squares = state.large + state.medium * down * down, unit = up;
        else if (state.medium == 0)
            squares = state.small, unit = down;
        ((T *)results)[offset] = sqrt(squares) * unit;
    }
};

/* The peak's own term of 1 is kept out of the sum, where it would round the small terms away. */
template <class T> struct LogExcess {
    using Value = T;
    struct State {
        T peak, rest; /* the sum of exp(x - peak) is 1 + rest */
    };

    DEVICE State identity() const
    {
        return {worst<T, true>(), -1};
    }
    DEVICE State of(T value, i64) const
    {
        return {value, 0};
    }
    template <class Group> DEVICE State summarize(const Group &group) const
    {
        return merge_in_order(*this, group);
    }
    DEVICE State merge(State a, State b) const
    {
        State high = b.peak > a.peak ? b : a, low = b.peak > a.peak ? a : b;
        T gap = low.peak == high.peak ? 0 : low.peak - high.peak;
        return {high.peak, high.rest + (1 + low.rest) * exp(gap)};
    }
    DEVICE void write(void *results, i64 offset, State state) const
    {
        ((T *)results)[offset] = log1p(state.rest);
    }
};

#endif
