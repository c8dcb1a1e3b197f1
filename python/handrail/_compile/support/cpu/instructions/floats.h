/* float and double as a GPU has them. The thread must be in C's default floating-point mode. */
#pragma once

#include "common.h"

/* PTX_ODD sets the last bit of an inexact result, so that a second rounding is still correct. */
enum { PTX_RN, PTX_RZ, PTX_RM, PTX_RP, PTX_RNA, PTX_ODD, PTX_FINITE = 8 };

#define PTX_CAST(name, To, From)                      \
    PTX_INLINE To name(From a) {                      \
        To result;                                    \
        __builtin_memcpy(&result, &a, sizeof result); \
        return result;                                \
    }

PTX_CAST(ptx_f32, float, uint32_t)
PTX_CAST(ptx_f64, double, uint64_t)
PTX_CAST(ptx_bits_f32, uint32_t, float)
PTX_CAST(ptx_bits_f64, uint64_t, double)

PTX_INLINE float ptx_canonical(float a) {
    return a == a ? a : ptx_f32(0x7fffffff);
}

PTX_INLINE uint64_t ptx_pair_f32(float low, float high) {
    return ptx_bits_f32(ptx_canonical(low)) | (uint64_t)ptx_bits_f32(ptx_canonical(high)) << 32;
}

PTX_INLINE float ptx_ftz(float a) {
    uint32_t bits = ptx_bits_f32(a);
    return ptx_f32(bits & 0x7f800000 ? bits : bits & 0x80000000);
}

/* .ftz flushes a result that would be subnormal if it were rounded to a float's full precision.
   `doubled` is the same operation's result for twice the value, which has that precision. */
PTX_INLINE float ptx_unless_tiny(float result, float doubled) {
    return __builtin_fabsf(doubled) < 0x1p-125f ? __builtin_copysignf(0, result) : result;
}

PTX_INLINE float ptx_sat(float a) {
    return a > 0 ? (a < 1 ? a : 1) : 0;
}
PTX_INLINE double ptx_sat_f64(double a) {
    return a > 0 ? (a < 1 ? a : 1) : 0;
}
PTX_INLINE float ptx_relu(float a) {
    return a <= 0 ? 0 : a;
}
PTX_INLINE double ptx_abs_f64(double a) {
    return a == a ? __builtin_fabs(a) : a + a;
}
PTX_INLINE double ptx_neg_f64(double a) {
    return a == a ? -a : a + a;
}

/* A NaN loses to a number, and -0 is less than +0. */
#define PTX_EXTREME(name, type, T, beats, merge)                          \
    PTX_INLINE T ptx_##name##_##type(T a, T b) {                          \
        T tied = ptx_##type(ptx_bits_##type(a) merge ptx_bits_##type(b)); \
        T other = a beats b ? a : b;                                      \
        return a == b ? tied : b == b ? other : a == a ? a : b + b;       \
    }

PTX_EXTREME(min, f32, float, <, |)
PTX_EXTREME(max, f32, float, >, &)
PTX_EXTREME(min, f64, double, <, |)
PTX_EXTREME(max, f64, double, >, &)

PTX_INLINE float ptx_min_nan(float a, float b) {
    return __builtin_isunordered(a, b) ? a + b : ptx_min_f32(a, b);
}

PTX_INLINE float ptx_max_nan(float a, float b) {
    return __builtin_isunordered(a, b) ? a + b : ptx_max_f32(a, b);
}

PTX_INLINE float ptx_xorsign(float magnitude, float a, float b) {
    return __builtin_copysignf(magnitude, ptx_f32(ptx_bits_f32(a) ^ ptx_bits_f32(b)));
}

/* A GPU multiplies by the reciprocal, which underflows for the largest divisors. */
PTX_INLINE float ptx_div_approx(float a, float b) {
    return __builtin_fabsf(b) > 0x1p126f ? a * __builtin_copysignf(0, b) : a / b;
}

/* rcp.approx.ftz.f64 and rsqrt.approx.ftz.f64 read and write only the upper word. */
PTX_INLINE double ptx_upper(double a) {
    uint64_t bits = a == a ? ptx_bits_f64(a) : INT64_MAX;
    return ptx_f64(bits & (bits & 0x7ffull << 52 ? ~0ull << 32 : 1ull << 63));
}

PTX_INLINE double ptx_rcp_upper(double a) {
    return ptx_upper(1 / ptx_upper(a));
}
PTX_INLINE double ptx_rsqrt_upper(double a) {
    return ptx_upper(1 / __builtin_sqrt(ptx_upper(a)));
}

/* Truncates and saturates. `limit` is the first number that is too large. */
#define PTX_TO_INTEGER(name, I, T, least, most, limit, nan)                                       \
    PTX_INLINE I ptx_##name(T a) {                                                                \
        I inside = (I)(a > (T)(least) && a < (T)(limit) ? a : 0);                                 \
        return a != a ? (I)(nan) : a >= (T)(limit) ? (most) : a <= (T)(least) ? (least) : inside; \
    }

#define PTX_TO_INTEGERS(n, type, T, nan)                                                          \
    PTX_TO_INTEGER(s##n##_of_##type, int##n##_t, T, INT##n##_MIN, INT##n##_MAX, 0x1p##n / 2, nan) \
    PTX_TO_INTEGER(u##n##_of_##type, uint##n##_t, T, 0, UINT##n##_MAX, 0x1p##n, nan)

PTX_TO_INTEGERS(8, f32, float, 0)
PTX_TO_INTEGERS(16, f32, float, 0)
PTX_TO_INTEGERS(32, f32, float, 0)
PTX_TO_INTEGERS(64, f32, float, INT64_MIN)
PTX_TO_INTEGERS(8, f64, double, INT8_MIN)
PTX_TO_INTEGERS(16, f64, double, INT16_MIN)
PTX_TO_INTEGERS(32, f64, double, INT32_MIN)
PTX_TO_INTEGERS(64, f64, double, INT64_MIN)
