/* What scalar.def's formulas lean on, and conversions between dtypes. Valid as C, for nvcc and for NVRTC, so
 * that every backend computes a value the same way. TYPED(name) in a formula means name_f32, name_i64... */
#ifndef KERNELS_COMMON_SCALAR_H
#define KERNELS_COMMON_SCALAR_H

#ifdef __CUDACC__
#define SCALAR_FN static __device__ __forceinline__
#define RARE_FN static __device__ __noinline__
#else
#include <string.h>
#include <tgmath.h>
#define SCALAR_FN static inline
#define RARE_FN static inline
#endif

#define NONE 0

typedef float f32;
typedef double f64;
typedef int i32;
typedef long long i64;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;

SCALAR_FN int bit_count(u64 bits)
{
#ifdef __CUDACC__
    return __popcll(bits);
#else
    return __builtin_popcountll(bits);
#endif
}

/* Stein's way, which needs no division, and at most a pass for each bit of the two. */
RARE_FN u64 common_divisor(u64 a, u64 b)
{
    if (!a || !b)
        return a | b;
    int twos = bit_count(~(a | b) & ((a | b) - 1));
    a >>= bit_count(~a & (a - 1));
    while (b) {
        b >>= bit_count(~b & (b - 1));
        u64 least = a < b ? a : b;
        b = (a < b ? b : a) - least;
        a = least;
    }
    return a << twos;
}

/* A number within about m of zero that is congruent to x * y. The first quotient may be a few units off. */
SCALAR_FN i64 product_modulo(i64 x, i64 y, i64 m, f64 reciprocal)
{
    i64 rest = (i64)((u64)x * (u64)y - (u64)(i64)((f64)x * (f64)y * reciprocal) * (u64)m);
    return rest - (i64)((f64)rest * reciprocal) * m;
}

/* fmod for finite a > b > 0. The libraries take a step for each bit between the two exponents, hundreds of
 * times what the scheduler allows for. This squares its way to that power of two in six steps at most. */
RARE_FN f64 distant_remainder(f64 a, f64 b)
{
    int high, low, steps = 0;
    i64 x = (i64)(frexp(a, &high) * 9007199254740992.0), m = (i64)(frexp(b, &low) * 9007199254740992.0);
    f64 reciprocal = 1 / (f64)m;
    int gap = high - low;
    while (gap >> steps > 52)
        steps++;
    i64 power = (i64)1 << (gap >> steps);
    while (steps--)
        power = product_modulo(power, power * (1 + (gap >> steps & 1)), m, reciprocal);
    i64 rest = product_modulo(x, power, m, reciprocal);
    while (rest < 0 || rest >= m)
        rest += rest < 0 ? m : -m;
    return ldexp((f64)rest, low - 53);
}

/* exp2, for results that are not subnormal. On a GPU those would take three more instructions. */
SCALAR_FN f32 normal_power_of_two(f32 exponent)
{
#ifdef __CUDACC__
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(exponent));
    return exponent;
#else
    return exp2(exponent);
#endif
}

#define DEFINE_FLOAT_HELPERS(T)                                                                              \
    SCALAR_FN T truncated_remainder_##T(T a, T b)                                                            \
    {                                                                                                        \
        int distant = fabs(a) > fabs(b) * (1 << 23) && b != 0 && !isinf(a);                                  \
        return distant ? copysign((T)distant_remainder(fabs(a), fabs(b)), a) : fmod(a, b);                   \
    }                                                                                                        \
    SCALAR_FN T floor_remainder_##T(T a, T b)                                                                \
    {                                                                                                        \
        T rest = truncated_remainder_##T(a, b);                                                              \
        if (rest == 0)                                                                                       \
            return copysign((T)0, b);                                                                        \
        return (rest < 0) != (b < 0) ? rest + b : rest;                                                      \
    }                                                                                                        \
    /* Goes through the exact remainder: floor(a / b) is one too many where a / b rounds up to a whole. */   \
    SCALAR_FN T floor_quotient_##T(T a, T b)                                                                 \
    {                                                                                                        \
        if (b == 0)                                                                                          \
            return a / b;                                                                                    \
        T rest = truncated_remainder_##T(a, b);                                                              \
        T quotient = (a - rest) / b - (T)(rest != 0 && (rest < 0) != (b < 0));                               \
        if (quotient == 0)                                                                                   \
            return copysign((T)0, a / b);                                                                    \
        T whole = floor(quotient);                                                                           \
        return quotient - whole > (T)0.5 ? whole + 1 : whole;                                                \
    }                                                                                                        \
    /* CUDA's hypot may be an ulp high, which next to the largest number is infinity. */                     \
    SCALAR_FN T hypotenuse_##T(T a, T b)                                                                     \
    {                                                                                                        \
        T x = fabs(a), y = fabs(b);                                                                          \
        return y <= x * (T)1e-9 ? x : x <= y * (T)1e-9 ? y : hypot(x, y);                                    \
    }                                                                                                        \
    /* A third of erfc's instructions. The polynomial is a minimax fit to log2 of the normal tail's root.    \
     * The tail comes to within 4e-6 * (1 + z * z) of itself, and from 14.5 on it is 0 in a float32. */      \
    SCALAR_FN T rough_gelu_##T(T a)                                                                          \
    {                                                                                                        \
        T z = fmin(fabs(a), (T)14.5), p = (T)-7.1117512e-10;                                                 \
        p = fma(fma(fma(p, z, (T)5.7395347e-8), z, (T)-1.994102375e-6), z, (T)3.94788003e-5);                \
        p = fma(fma(fma(p, z, (T)-4.991167225e-4), z, (T)4.31372598e-3), z, (T)-2.700785175e-2);             \
        p = fma(fma(fma(p, z, (T)-0.229261562), z, (T)-0.57560289), z, (T)-0.5);                             \
        T root = normal_power_of_two((f32)p);                                                                \
        return a * (a > 0 ? fma(-root, root, (T)1) : root * root);                                           \
    }                                                                                                        \
    /* NaN and values out of range give the lowest integer, as NumPy does on x86-64. */                      \
    SCALAR_FN i32 i32_from_##T(T a)                                                                          \
    {                                                                                                        \
        return fabs(a) < (T)2147483648.0 ? (i32)a : -2147483647 - 1;                                         \
    }                                                                                                        \
    SCALAR_FN i64 i64_from_##T(T a)                                                                          \
    {                                                                                                        \
        return fabs(a) < (T)9223372036854775808.0 ? (i64)a : -9223372036854775807LL - 1;                     \
    }

#define DEFINE_INTEGER_HELPERS(T, U)                                                                         \
    SCALAR_FN T floor_remainder_##T(T a, T b)                                                                \
    {                                                                                                        \
        T rest = b == 0 || b == -1 ? 0 : a % b;                                                              \
        return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;                                         \
    }                                                                                                        \
    SCALAR_FN T floor_quotient_##T(T a, T b)                                                                 \
    {                                                                                                        \
        if (b == 0 || b == -1)                                                                               \
            return (T)((U)a * (U)b);                                                                         \
        return a / b - (a % b != 0 && (a < 0) != (b < 0));                                                   \
    }                                                                                                        \
    /* The exponent is unsigned: the planner fails the job on a negative one. */                             \
    SCALAR_FN T integer_power_##T(T base, T exponent)                                                        \
    {                                                                                                        \
        U power = 1;                                                                                         \
        for (U square = (U)base, left = (U)exponent; left; left >>= 1, square *= square)                     \
            power *= left & 1 ? square : 1;                                                                  \
        return (T)power;                                                                                     \
    }

DEFINE_FLOAT_HELPERS(f32)
DEFINE_FLOAT_HELPERS(f64)
DEFINE_INTEGER_HELPERS(i32, u32)
DEFINE_INTEGER_HELPERS(i64, u64)

/* Philox 2x32 with ten rounds (Salmon et al., 2011); the seed's upper half perturbs the counter's. */
SCALAR_FN i64 random_bits(i64 counter, i64 seed)
{
    u32 low = (u32)counter, key = (u32)seed;
    u32 high = (u32)((u64)counter >> 32) ^ (u32)((u64)seed >> 32) * 0x85EBCA6Bu;
    for (int pass = 0; pass < 10; pass++, key += 0x9E3779B9u) {
        u64 product = (u64)low * 0xD256D193u;
        low = (u32)(product >> 32) ^ key ^ high;
        high = (u32)product;
    }
    return (i64)((u64)high << 32 | low);
}

SCALAR_FN u32 bits_of_f32(f32 value)
{
    u32 bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

SCALAR_FN f32 f32_of_bits(u32 bits)
{
    f32 value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* Rounds to odd, so that rounding the result again to a half type equals rounding once. */
SCALAR_FN f32 f32_toward_half(f64 value)
{
    f32 nearest = (f32)value;
    if ((f64)nearest == value || value != value)
        return nearest;
    return f32_of_bits((bits_of_f32(nearest) - (fabs((f64)nearest) > fabs(value))) | 1);
}

SCALAR_FN f32 f32_from_bf16(u16 half)
{
    return f32_of_bits((u32)half << 16);
}

SCALAR_FN u16 bf16_from_f32(f32 value)
{
#if defined __CUDA_ARCH__ && __CUDA_ARCH__ >= 800
    u16 half;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(half) : "f"(value));
    return half;
#else
    u32 bits = bits_of_f32(value);
#ifdef __CUDACC__
    u32 nan = 0x7FFF; /* as the instruction gives, since one card may run the code of both */
#else
    u32 nan = bits >> 16 | 0x40;
#endif
    return (u16)(value != value ? nan : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
#endif
}

SCALAR_FN f32 f32_from_f16(u16 half)
{
#ifdef __CUDACC__
    f32 value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
    return value;
#else
    u32 magnitude = (u32)(half & 0x7FFF) << 13;
    u32 finite = bits_of_f32(f32_of_bits(magnitude) * 0x1p112f);
    return f32_of_bits((magnitude >= 0x0F800000 ? magnitude | 0x7F800000 : finite) | (u32)(half & 0x8000)
                                                                                         << 16);
#endif
}

SCALAR_FN u16 f16_from_f32(f32 value)
{
#ifdef __CUDACC__
    u16 half;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half) : "f"(value));
    return half;
#else
    u32 sign = bits_of_f32(value) >> 16 & 0x8000, magnitude = bits_of_f32(value) & 0x7FFFFFFF;
    if (magnitude >= 0x47800000)
        return (u16)(sign | (magnitude > 0x7F800000 ? 0x7E00 : 0x7C00));
    if (magnitude < 0x38800000) /* subnormal: beside 0.5, a float's last bit is worth the half's */
        return (u16)(sign | (bits_of_f32(f32_of_bits(magnitude) + 0.5f) - 0x3F000000));
    return (u16)(sign | (magnitude - 0x38000000 + 0xFFF + (magnitude >> 13 & 1)) >> 13);
#endif
}

#endif
