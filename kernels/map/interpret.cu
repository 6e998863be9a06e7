/* Runs any recipe, a point at a time, until its own kernel is ready. */
#include "kernels/map/map_recipe.h"
#include "kernels/map/map_sweep.h"

namespace
{

template <class Visit> DEVICE void with_register_type(int type, Visit visit)
{
    switch (type) {
    case HM_INT32: return visit(i32());
    case HM_INT64: return visit(i64());
    case HM_FLOAT32: return visit(f32());
    default: return visit(f64());
    }
}

template <class Visit> DEVICE void with_dtype(int dtype, Visit visit)
{
    switch (dtype) {
    case HM_BOOL: return visit(b8());
    case HM_INT8: return visit(i8());
    case HM_INT16: return visit(i16());
    case HM_UINT8: return visit(u8());
    case HM_UINT16: return visit(u16());
    case HM_UINT32: return visit(u32());
    case HM_UINT64: return visit(u64());
    case HM_FLOAT16: return visit(f16());
    case HM_BFLOAT16: return visit(bf16());
    default: return with_register_type(dtype, visit);
    }
}

/* A register's contents. Integers keep their value at either width. */
template <class T> DEVICE u64 word_of(T value)
{
    if constexpr (is_float<T>())
        return bits_as<u64>(value);
    else
        return (u64)(i64)value;
}

template <class T> DEVICE u64 apply(int op, T a, T b, T c)
{
    switch (op) {
#define SCALAR(name, ...)                                                                                    \
    case OP_##name:                                                                                          \
        return word_of(op_##name(a, b, c));
#include "kernels/common/scalar.def"
#undef SCALAR
    default: return 0;
    }
}

/* Out of line, so that both kernels share the mathematical library. */
__device__ __noinline__ u64 calculate(instruction in, u64 a, u64 b, u64 c)
{
    u64 result = 0;
    with_register_type(in.type, [&](auto zero) {
        using T = decltype(zero);
        if (in.op == OP_CAST)
            with_dtype(in.arg,
                       [&](auto to) { result = word_of(widen(convert<decltype(to)>(bits_as<T>(a)))); });
        else
            result = apply(in.op, bits_as<T>(a), bits_as<T>(b), bits_as<T>(c));
    });
    return result;
}

template <class T, class Inner> struct GroupAs : Inner {
    DEVICE T value(int i) const
    {
        return bits_as<T>(Inner::value(i));
    }
};

/* Any of the reducers, with its values and its state as bytes. */
struct AnyReducer {
    struct State {
        u64 words[PARTIAL_BYTES / sizeof(u64)];
    };
    int kind, type;

    template <class Visit> DEVICE void with_reducer(Visit visit) const
    {
        with_register_type(type, [&](auto zero) {
            using T = decltype(zero);
            switch (kind) {
            case REDUCE_SUM: return visit(Sum<T>());
            case REDUCE_PRODUCT: return visit(Product<T>());
            case REDUCE_MIN: return visit(Extreme<T, false>());
            case REDUCE_MAX: return visit(Extreme<T, true>());
            case REDUCE_ARGMIN: return visit(ArgExtreme<T, false>());
            case REDUCE_ARGMAX: return visit(ArgExtreme<T, true>());
            default:
                if constexpr (is_float<T>()) {
                    if (kind == REDUCE_NORM)
                        visit(Norm<T>());
                    else if (kind == REDUCE_LOG_EXCESS)
                        visit(LogExcess<T>());
                    else
                        visit(SquaredDeviations<T>());
                }
            }
        });
    }

    DEVICE State identity() const
    {
        State state = {};
        with_reducer([&](auto reducer) { state = bits_as<State>(reducer.identity()); });
        return state;
    }
    template <class G> DEVICE State summarize(const G &group) const
    {
        State state = {};
        with_reducer([&](auto reducer) {
            state = bits_as<State>(reducer.summarize(GroupAs<typename decltype(reducer)::Value, G>{group}));
        });
        return state;
    }
    static __device__ __noinline__ State merge_as(AnyReducer any, State a, State b)
    {
        any.with_reducer([&](auto reducer) {
            using Typed = typename decltype(reducer)::State;
            a = bits_as<State>(reducer.merge(bits_as<Typed>(a), bits_as<Typed>(b)));
        });
        return a;
    }
    DEVICE State merge(State a, State b) const
    {
        return merge_as(*this, a, b);
    }
    DEVICE void write(void *results, i64 offset, State state) const
    {
        with_reducer([&](auto reducer) {
            reducer.write(results, offset, bits_as<typename decltype(reducer)::State>(state));
        });
    }
};

struct AnyRecipe {
    using Index = u64;
    using Offset = i64;
    static constexpr int RANK_LIMIT = HM_MAX_RANK, DEPTH_LIMIT = MAX_DEPTH, IS_GENERATED = false;
    int rank, kept_rank, columns, width, depth, n_views, n_scalars, n_reductions;

    DEVICE int moves(int) const
    {
        return ~0;
    }
    DEVICE bool is_contiguous(int) const
    {
        return false;
    }
};

struct Interpreter : Job<AnyRecipe> {
    struct Inputs {
    };
    struct AnyFold {
        AnyReducer reducer;
        u64 *values;
        AnyReducer::State *totals;
    };

    const map_recipe &recipe;
    u64 *values;
    AnyReducer::State *totals;

    /* In shared memory: a stack of over 1 KiB would make the driver reserve more for every thread. */
    static DEVICE u64 &reg(int number)
    {
        extern __shared__ u64 interpreter_registers[];
        return interpreter_registers[number * MAP_THREADS + threadIdx.x];
    }

    /* An instruction that names an array. */
    template <class S> DEVICE void access(instruction in, S *here) const
    {
        using T = decltype(widen(S()));
        if (in.op == OP_LOAD) {
            reg(in.dst) = word_of(widen(*here));
            return;
        }
        T a = bits_as<T>(reg(in.a));
        i64 b = (i64)reg(in.b);
        bool c = reg(in.c) != 0;
        if (in.op == OP_STORE)
            *here = convert<S>(a);
        else if (in.op == OP_GATHER)
            reg(in.dst) = word_of(gather(here + b, c));
        else if (in.op == OP_SCATTER && c)
            here[b] = convert<S>(a);
        if constexpr (is_same<S, T>()) {
            if (in.op == OP_SCATTER_ADD && c)
                scatter_add(here + b, a);
        }
        if constexpr (is_same<S, T>() && !is_float<T>()) {
            if (in.op == OP_SCATTER_MAX && c)
                atomicMax(here + b, a);
            else if (in.op == OP_SEARCH)
                reg(in.dst) = count_below(here, b, (i64)reg(in.a));
        }
    }

    DEVICE void execute(instruction in, const Place &place, int j) const
    {
        if (in.op >= OP_CAST) {
            reg(in.dst) = calculate(in, reg(in.a), reg(in.b), reg(in.c));
        } else if (in.op == OP_SELECT) {
            reg(in.dst) = reg(reg(in.c) ? in.a : in.b);
        } else if (in.op == OP_REQUIRE) {
            if (!reg(in.a))
                report(in.arg);
        } else if (in.arg >= n_views) {
            reg(in.dst) = in.type == HM_INT32 ? word_of((i32)words[in.arg]) : words[in.arg];
        } else if (i64 here = offset(in.arg, place, j, rank); recipe.dtype[in.arg] == HM_NO_DTYPE) {
            reg(in.dst) = words[in.arg] + here;
        } else {
            with_dtype(recipe.dtype[in.arg],
                       [&](auto zero) { access(in, address<decltype(zero)>(in.arg) + here); });
        }
    }

    template <bool WHOLE> DEVICE void load(const Place &, Inputs &) const
    {
    }
    DEVICE void compute(const Place &place, const Inputs &, int u)
    {
        ROLLED
        for (int j = 0; j < place.count; j++) {
            ROLLED
            for (int i = 0; i < recipe.n_instructions; i++)
                execute(recipe.code[i], place, j);
            each_fold(
                [&](AnyFold &fold, int r) { fold.values[u * width + j] = reg(recipe.reductions[r].source); });
        }
    }
    template <class Visit> DEVICE void each_fold(Visit visit)
    {
        ROLLED
        for (int r = 0; r < n_reductions; r++) {
            AnyReducer reducer = {recipe.reductions[r].kind, recipe.reductions[r].type};
            AnyFold fold = {reducer, values + r * depth * width, totals + r * n_totals()};
            visit(fold, r);
        }
    }
};

template <int WORDS>
__global__ void __launch_bounds__(MAP_THREADS, 2)
    interpret(const __grid_constant__ map_arguments<WORDS> arguments)
{
    const map_recipe &recipe = *(const map_recipe *)(arguments.words + arguments.header.recipe);
    AnyRecipe sizes = {recipe.rank,  recipe.kept_rank, recipe.columns,   recipe.width,
                       recipe.depth, recipe.n_views,   recipe.n_scalars, recipe.n_reductions};
    u64 values[MAX_FOLDED_VALUES];
    AnyReducer::State totals[MAX_TOTALS];
    Interpreter body = {{sizes, arguments.header, arguments.words, blockIdx.z}, recipe, values, totals};
    sweep(body);
}

} // namespace

const void *interpreter_kernel(bool many_words)
{
    return many_words ? (const void *)interpret<INTERPRETER_MANY_WORDS>
                      : (const void *)interpret<INTERPRETER_FEW_WORDS>;
}
