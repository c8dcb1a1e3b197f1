/* Rounding other than to nearest. */
#pragma once

#include <fenv.h>

#include "floats.h"

/* The units in the last place to add to the nearest magnitude, given whether the exact value is
   above or below the nearest. */
PTX_INLINE int ptx_correction(int is_negative, int is_odd, int above, int below, int mode) {
    int outward = is_negative ? below : above, inward = is_negative ? above : below;
    if (mode == PTX_ODD)
        return is_odd ? 0 : outward - inward;
    return mode != PTX_RZ && is_negative == (mode == PTX_RM) ? outward : -inward;
}

/* Rounds a + tail, where tail is less than a's last place. The math library's expf and roundf come
   here, so it has no branches and leaves the processor's mode alone. */
PTX_INLINE float ptx_round(double a, double tail, int mode) {
    float nearest = (float)a;
    double rest = (a - nearest) + tail;
    uint32_t bits = ptx_bits_f32(nearest);
    return ptx_f32(bits + ptx_correction(bits >> 31, bits & 1, rest > 0, rest < 0, mode));
}

PTX_INLINE float ptx_round_ftz(double a, int mode) {
    float scaled = mode == PTX_RN ? (float)(a * 2) : ptx_round(a * 2, 0, mode);
    float rounded = mode == PTX_RN ? (float)a : ptx_round(a, 0, mode);
    return ptx_unless_tiny(rounded, scaled);
}

PTX_INLINE float ptx_round_sum(double a, double b, int mode) {
    /* Rounding down makes an exact zero negative, unless both terms are +0. */
    double sum = mode == PTX_RM ? ptx_f64(ptx_bits_f64(-a - b) ^ 1ull << 63) : a + b;
    double from_b = sum - a;
    return ptx_round(sum, (a - (sum - from_b)) + (b - from_b), mode);
}

PTX_INLINE float ptx_add_f32(float a, float b, int mode) {
    return ptx_round_sum(a, b, mode);
}
PTX_INLINE float ptx_mul_f32(float a, float b, int mode) {
    return ptx_round((double)a * b, 0, mode);
}

PTX_INLINE float ptx_fma_f32(float a, float b, float c, int mode) {
    return ptx_round_sum((double)a * b, c, mode);
}

/* An inexact quotient or root of floats is never so near a float that a double hides the gap. */
PTX_INLINE float ptx_div_f32(float a, float b, int mode) {
    return ptx_round((double)a / b, 0, mode);
}
PTX_INLINE float ptx_sqrt_f32(float a, int mode) {
    return ptx_round(__builtin_sqrt(a), 0, mode);
}

#define PTX_OF_INTEGER(name, I)                                                                \
    PTX_INLINE float ptx_f32_of_##name(I a, int mode) {                                        \
        return ptx_round_sum((double)(a & ~(I)0xffffffff), (uint32_t)a, a ? mode : PTX_RZ);    \
    }                                                                                          \
    PTX_INLINE double ptx_f64_of_##name(I a, int mode) {                                       \
        double rest = ((double)(a & ~(I)0xffffffff) - (double)a) + (uint32_t)a;                \
        uint64_t bits = ptx_bits_f64((double)a);                                               \
        return ptx_f64(bits + ptx_correction(bits >> 63, bits & 1, rest > 0, rest < 0, mode)); \
    }

PTX_OF_INTEGER(s64, int64_t)
PTX_OF_INTEGER(u64, uint64_t)

/* The volatile operands and result keep the arithmetic between the two changes of mode. */
#define PTX_DIRECTED(name, expression, ...)                                                    \
    static __attribute__((noinline, unused)) double ptx_##name##_f64(__VA_ARGS__, int mode) {  \
        fesetround(mode == PTX_RZ ? FE_TOWARDZERO : mode == PTX_RM ? FE_DOWNWARD : FE_UPWARD); \
        volatile double result = (expression);                                                 \
        fesetround(FE_TONEAREST);                                                              \
        return result;                                                                         \
    }

PTX_DIRECTED(add, a + b, volatile double a, volatile double b)
PTX_DIRECTED(mul, (a * b), volatile double a, volatile double b)
PTX_DIRECTED(div, a / b, volatile double a, volatile double b)
PTX_DIRECTED(fma, __builtin_fma(a, b, c), volatile double a, volatile double b, volatile double c)
PTX_DIRECTED(sqrt, __builtin_sqrt(a), volatile double a)
