// Every use of inline PTX in the built-in kernels. With these, they need no CUDA header.
#pragma once

#include "core/portable.h"

HRI_INLINE float half_bits_to_float(uint16_t bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

HRI_INLINE void prefetch(const void *global) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(global));
}

// 1 / sqrt(value) to 2 ulp, in one instruction. A denormal counts as 0.
HRI_INLINE float rough_inverse_root(float value) {
    float inverse;
    asm("rsqrt.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(value));
    return inverse;
}

// sqrtf(value), for finite values of at least 2^-101: the compiler's own steps, without its branch
// for other values. 0 and infinity give NaN.
HRI_INLINE float ordinary_root(float value) {
    const float inverse = rough_inverse_root(value), root = value * inverse;
    return fmaf(fmaf(-root, root, value), 0.5f * inverse, root);
}

// Rounds to nearest even, as does the next.
HRI_INLINE uint16_t float_to_half_bits(float value) {
    uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

HRI_INLINE uint16_t float_to_bfloat_bits(float value) {
#if __CUDA_ARCH__ >= 800
    uint16_t bits;
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
#else
    uint32_t bits = __float_as_uint(value);
    return value != value ? 0x7fff : (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
#endif
}

#if __CUDA_ARCH__ >= 800
// A warp's sums += a @ b, for 16 x 32 and 32 x 8 unsigned bytes. The sums wrap around.
HRI_INLINE void multiply_bytes(uint32_t (&sums)[4], const uint32_t (&a)[4],
                               const uint32_t (&b)[2]) {
    asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.u8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
        "{%8, %9}, {%0, %1, %2, %3};"
        : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}
#endif
