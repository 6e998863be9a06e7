/* What each instruction does at one point, for the interpreter and for generated kernels alike. */
#ifndef KERNELS_MAP_MAP_VALUES_H
#define KERNELS_MAP_MAP_VALUES_H

#include "kernels/common/atomic.h"
#include "kernels/common/cast.h"

#define DEVICE __device__ __forceinline__
#define ROLLED _Pragma("unroll 1")
/* For loops whose bounds come from the recipe. Only a generated kernel knows them; nvcc would unroll the
 * interpreter's as far as a byte can count. */
#ifdef __CUDACC_RTC__
#define UNROLL _Pragma("unroll")
#else
#define UNROLL ROLLED
#endif

/* The dtypes that C has no type for. */
struct b8 {
    unsigned char bits;
};
struct f16 {
    u16 bits;
};
struct bf16 {
    u16 bits;
};

template <class A, class B> struct Comparison {
    enum { same = false };
};
template <class A> struct Comparison<A, A> {
    enum { same = true };
};

/* Functions, because NVRTC would give each variable template a place in the GPU's memory. */
template <class A, class B> DEVICE constexpr bool is_same()
{
    return Comparison<A, B>::same;
}

template <class T> DEVICE constexpr bool is_float()
{
    return is_same<T, f32>() || is_same<T, f64>();
}

/* The value whose bytes are the first of `from`'s, followed by zeros if it has too few. */
template <class To, class From> DEVICE To bits_as(From from)
{
    To to = {};
    memcpy(&to, &from, sizeof to < sizeof from ? sizeof to : sizeof from);
    return to;
}

/* From a dtype to its register type. */
template <class S> DEVICE auto widen(S stored)
{
    if constexpr (is_same<S, b8>())
        return (i32)(stored.bits != 0);
    else if constexpr (is_same<S, f16>())
        return f32_from_f16(stored.bits);
    else if constexpr (is_same<S, bf16>())
        return f32_from_bf16(stored.bits);
    else if constexpr (sizeof(S) < sizeof(i32))
        return (i32)stored;
    else if constexpr (is_same<S, u32>() || is_same<S, u64>())
        return (i64)stored;
    else
        return stored;
}

/* The compiler must not see that it is a bool. Two such float64s would share the register of their low half,
 * and the assembler of CUDA 13.0 can then take the float32 of one for that of the other. */
template <class T> DEVICE f64 f64_from_integer(T a)
{
#ifdef __CUDACC__
    if constexpr (is_same<T, i32>())
        asm("" : "+r"(a));
    else
        asm("" : "+l"(a));
#endif
    return (f64)a;
}

/* Whether it rounds to the half type S as its float32 does. */
template <class S, class T> DEVICE bool is_plain_in_f32(T a)
{
    return !is_float<T>() && (is_same<S, f16>() || (a > -(1 << 24) && a < 1 << 24));
}

/* From a register type to any dtype, as astype does. */
template <class S, class T> DEVICE S convert(T a)
{
    if constexpr (is_same<S, b8>())
        return {a != 0};
    else if constexpr ((is_same<S, f16>() || is_same<S, bf16>()) && !is_same<T, f32>())
        return convert<S>(is_plain_in_f32<S>(a) ? (f32)a : f32_toward_half(convert<f64>(a)));
    else if constexpr (is_same<S, f64>() && (is_same<T, i32>() || is_same<T, i64>()))
        return f64_from_integer(a);
    else if constexpr (is_same<S, f16>())
        return {f16_from_f32(a)};
    else if constexpr (is_same<S, bf16>())
        return {bf16_from_f32(a)};
    else if constexpr (is_float<S>() || !is_float<T>())
        return (S)a;
    else if constexpr (is_same<S, u64>())
        return is_same<T, f32>() ? u64_from_f32((f32)a) : u64_from_f64(a);
    else if constexpr (is_same<decltype(widen(S())), i32>())
        return (S)(is_same<T, f32>() ? i32_from_f32((f32)a) : i32_from_f64(a));
    else
        return (S)(is_same<T, f32>() ? i64_from_f32((f32)a) : i64_from_f64(a));
}

template <class S> DEVICE auto gather(const S *place, bool wanted)
{
    S stored = {};
    if (wanted)
        stored = *place;
    return widen(stored);
}

template <class S, class T> DEVICE void scatter(S *place, T a)
{
    *place = convert<S>(a);
}

template <class T> DEVICE void scatter_add(T *place, T a)
{
    if constexpr (is_same<T, i64>())
        atomicAdd((u64 *)place, (u64)a);
    else
        atomic_add(place, a);
}

template <class T> DEVICE i64 count_below(const T *ascending, i64 count, i64 a)
{
    i64 low = 0;
    while (low < count) {
        i64 middle = low + (count - low) / 2;
        if (ascending[middle] < a)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

/* op_NAME(a, b, c) for each row of scalar.def and each register type. */
#define GIVES_SAME REGISTER
#define GIVES_TRUTH i32
#define SCALAR(name, arity, takes, gives, for_floats, for_integers, summary)                                 \
    SCALAR_FN GIVES_##gives op_##name(REGISTER a, REGISTER b, REGISTER c)                                    \
    {                                                                                                        \
        using T [[maybe_unused]] = REGISTER;                                                                 \
        using U [[maybe_unused]] = decltype(unsigned_like(a));                                               \
        return (GIVES_##gives)(FORMULA(for_floats, for_integers));                                           \
    }
#define PASTE(name, type) name##_##type
#define WITH_TYPE(name, type) PASTE(name, type)
#define TYPED(name) WITH_TYPE(name, REGISTER)

template <class T> DEVICE auto unsigned_like(T)
{
    if constexpr (sizeof(T) == sizeof(u32))
        return u32();
    else
        return u64();
}

#define FORMULA(for_floats, for_integers) for_floats
#define REGISTER f32
#include "kernels/common/scalar.def"
#undef REGISTER
#define REGISTER f64
#include "kernels/common/scalar.def"
#undef REGISTER
#undef FORMULA

#define FORMULA(for_floats, for_integers) for_integers
#define REGISTER i32
#include "kernels/common/scalar.def"
#undef REGISTER
#define REGISTER i64
#include "kernels/common/scalar.def"
#undef REGISTER
#undef FORMULA
#undef SCALAR

#endif
