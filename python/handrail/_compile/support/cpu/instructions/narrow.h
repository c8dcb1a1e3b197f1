/* Floats of fewer than 32 bits. ptx_f16 and the like widen exactly; ptx_to_f16 and the like round.
 */
#pragma once

#include "rounding.h"

/* From a format of `e` exponent bits and `m` fraction bits, whose largest finite code is `most`. */
PTX_INLINE float ptx_widen(uint32_t bits, int e, int m, uint32_t most) {
    uint32_t code = bits & ((1u << (e + m)) - 1), bias = (1u << (e - 1)) - 1;
    uint32_t normal = (code << (23 - m)) + ((127 - bias) << 23);
    uint32_t small = ptx_bits_f32((float)(int32_t)code * ptx_f32((128 - bias - m) << 23));
    uint32_t special = code << (23 - m) | 0x7f800000;
    return ptx_f32((code > most ? special : code >> m ? normal : small) | bits >> (e + m) << 31);
}

PTX_INLINE uint32_t ptx_narrow(float a, int e, int m, uint32_t most, int how) {
    uint32_t bits = ptx_bits_f32(a), sign = bits >> 31, magnitude = bits & 0x7fffffff;
    int mode = how & ~PTX_FINITE, least = 129 - (1 << (e - 1)); /* The least normal exponent. */
    int exponent = magnitude >> 23 ? (int)(magnitude >> 23) : 1;
    int kept = e < 8 && exponent < least ? exponent : least, lost = least - kept + 23 - m;
    int shift = lost < 25 ? lost : 25;
    uint32_t scaled = magnitude - ((uint32_t)(kept - 1) << 23), half = 1u << (shift - 1);
    int inward = mode == PTX_RZ || mode == (sign ? PTX_RP : PTX_RM);
    uint32_t nudge = mode == PTX_RN ? half - 1 + (scaled >> shift & 1) : inward ? 0 : 2 * half - 1;
    uint32_t code = (scaled + nudge) >> shift;
    uint32_t limit = most + !(how & PTX_FINITE || (inward && magnitude != 0x7f800000));
    return a == a ? (code < limit ? code : limit) | sign << (e + m) : (1u << (e + m)) - 1;
}

#define PTX_FORMAT(name, e, m, most)                      \
    PTX_INLINE float ptx_##name(uint32_t bits) {          \
        return ptx_widen(bits, e, m, most);               \
    }                                                     \
    PTX_INLINE uint16_t ptx_to_##name(float a, int how) { \
        return ptx_narrow(a, e, m, most, how);            \
    }

PTX_FORMAT(e5m2, 5, 2, 0x7b)
PTX_FORMAT(e4m3, 4, 3, 0x7e)
PTX_FORMAT(e3m2, 3, 2, 0x1f)
PTX_FORMAT(e2m3, 2, 3, 0x1f)
PTX_FORMAT(e2m1, 2, 1, 0x7)

#if defined(__FLT16_MAX__) && (defined(__F16C__) || defined(__aarch64__))
PTX_CAST(ptx_half, _Float16, uint16_t)
PTX_CAST(ptx_bits_half, uint16_t, _Float16)

PTX_INLINE float ptx_f16(uint32_t bits) {
    return ptx_half((uint16_t)bits);
}

PTX_INLINE uint16_t ptx_to_f16(float a, int how) {
    if (how == PTX_RN)
        return a == a ? ptx_bits_half((_Float16)a) : 0x7fff;
    return ptx_narrow(a, 5, 10, 0x7bff, how);
}
#else
PTX_FORMAT(f16, 5, 10, 0x7bff)
#endif

PTX_INLINE float ptx_bf16(uint32_t bits) {
    return ptx_f32(bits << 16);
}
PTX_INLINE uint16_t ptx_to_bf16(float a, int how) {
    return ptx_narrow(a, 8, 7, 0x7f7f, how);
}

/* For ties away from zero this follows ptxas's own code, since that decides the NaNs. */
PTX_INLINE uint32_t ptx_to_tf32(float a, int how) {
    if ((how & ~PTX_FINITE) != PTX_RNA)
        return ptx_narrow(a, 8, 10, 0x3fbff, how) << 13;
    uint32_t bits = (ptx_bits_f32(a) + (__builtin_isfinite(a) ? 0x1000 : 0)) & 0xffffe000;
    return how & PTX_FINITE && !__builtin_isfinite(ptx_f32(bits)) ? bits - 0x2000 : bits;
}

PTX_INLINE uint16_t ptx_ftz_f16(uint16_t bits) {
    return bits & 0x7c00 ? bits : bits & 0x8000;
}
PTX_INLINE uint16_t ptx_ftz_bf16(uint16_t bits) {
    return bits & 0x7f80 ? bits : bits & 0x8000;
}

/* As ptx_unless_tiny, for a float that is about to be rounded to the nearest half. */
PTX_INLINE float ptx_unless_tiny_f16(float a) {
    return __builtin_fabsf(a) < 0x1.ffep-15f ? __builtin_copysignf(0, a) : a;
}

/* A NaN that comes from a double keeps its sign, and the first `m` bits of its payload. */
PTX_INLINE uint16_t ptx_keeping_nan(uint16_t narrowed, float a, int m) {
    uint32_t bits = ptx_bits_f32(a);
    return a == a ? narrowed : (bits >> 16 & 0x8000) | (bits >> (23 - m) & 0x7fff) | 0x7c00;
}

/* A bare exponent, with no sign or zero. */
PTX_INLINE float ptx_ue8m0(uint8_t bits) {
    return ptx_f32(bits == 0xff ? 0x7fffffff : bits ? (uint32_t)bits << 23 : 0x400000);
}

PTX_INLINE uint8_t ptx_to_ue8m0(float a, int how) {
    uint32_t magnitude = ptx_bits_f32(a) & 0x7fffffff, limit = how & PTX_FINITE ? 0xfe : 0xff;
    uint32_t code = (magnitude + ((how & ~PTX_FINITE) == PTX_RP ? 0x7fffff : 0)) >> 23;
    return a != a ? 0xff : magnitude <= 0x400000 ? 0 : code < limit ? code : limit;
}
