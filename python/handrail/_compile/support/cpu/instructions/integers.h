/* The integer instructions that C has no operator for, or leaves undefined at the edges. */
#pragma once

#include "common.h"

PTX_INLINE int32_t ptx_sat_s32(int64_t a) {
    return a < INT32_MIN ? INT32_MIN : a > INT32_MAX ? INT32_MAX : (int32_t)a;
}

/* PTX leaves division by zero to the machine. The code that ptxas emits sets every bit. */
#define PTX_DIVISIONS(n, U, S)                                \
    PTX_INLINE U ptx_div_u##n(U a, U b) {                     \
        return b ? a / b : ~(U)0;                             \
    }                                                         \
    PTX_INLINE U ptx_rem_u##n(U a, U b) {                     \
        return b ? a % b : ~(U)0;                             \
    }                                                         \
    PTX_INLINE S ptx_div_s##n(S a, S b) {                     \
        return b == 0 ? -1 : b == -1 ? (S)(0 - (U)a) : a / b; \
    }                                                         \
    PTX_INLINE S ptx_rem_s##n(S a, S b) {                     \
        return b == 0 ? -1 : b == -1 ? 0 : a % b;             \
    }

#define PTX_FIELDS(n, U, S)                                                                 \
    PTX_INLINE U ptx_low_b##n(uint32_t length) {                                            \
        return length < n ? ((U)1 << length) - 1 : ~(U)0;                                   \
    }                                                                                       \
    PTX_INLINE U ptx_bfe_u##n(U a, uint32_t start, uint32_t length) {                       \
        return start < n ? a >> start & ptx_low_b##n(length) : 0;                           \
    }                                                                                       \
    PTX_INLINE S ptx_bfe_s##n(S a, uint32_t start, uint32_t length) {                       \
        S field = a >> (start < n ? start : n - 1);                                         \
        uint32_t spare = length < n ? n - length : 0;                                       \
        return length ? (S)((U)field << spare) >> spare : 0;                                \
    }                                                                                       \
    PTX_INLINE U ptx_bfi_b##n(U field, U into, uint32_t start, uint32_t length) {           \
        return start < n ? into ^ ((into ^ field << start) & ptx_low_b##n(length) << start) \
                         : into;                                                            \
    }

PTX_DIVISIONS(32, uint32_t, int32_t)
PTX_DIVISIONS(64, uint64_t, int64_t)
PTX_FIELDS(32, uint32_t, int32_t)
PTX_FIELDS(64, uint64_t, int64_t)

PTX_INLINE uint32_t ptx_popc_b32(uint32_t a) {
    return __builtin_popcount(a);
}
PTX_INLINE uint32_t ptx_popc_b64(uint64_t a) {
    return __builtin_popcountll(a);
}
PTX_INLINE uint32_t ptx_clz_b32(uint32_t a) {
    return a ? __builtin_clz(a) : 32;
}
PTX_INLINE uint32_t ptx_clz_b64(uint64_t a) {
    return a ? __builtin_clzll(a) : 64;
}

PTX_INLINE uint32_t ptx_brev_b32(uint32_t a) {
    a = (a & 0x55555555) << 1 | (a >> 1 & 0x55555555);
    a = (a & 0x33333333) << 2 | (a >> 2 & 0x33333333);
    return __builtin_bswap32((a & 0x0f0f0f0f) << 4 | (a >> 4 & 0x0f0f0f0f));
}

PTX_INLINE uint64_t ptx_brev_b64(uint64_t a) {
    return (uint64_t)ptx_brev_b32((uint32_t)a) << 32 | ptx_brev_b32(a >> 32);
}

PTX_INLINE uint32_t ptx_fns(uint32_t mask, uint32_t base, int32_t offset) {
    if (offset == 0)
        return base < 32 && mask >> base & 1 ? base : ~0u;
    int32_t step = offset > 0 ? 1 : -1;
    for (uint32_t at = base; at < 32; at += step) {
        if (mask >> at & 1 && (offset -= step) == 0)
            return at;
    }
    return ~0u;
}

PTX_INLINE uint32_t ptx_lop2(uint32_t b, uint32_t c, uint32_t table) {
    return (table & 1 ? ~b & ~c : 0) | (table & 2 ? ~b & c : 0) | (table & 4 ? b & ~c : 0) |
           (table & 8 ? b & c : 0);
}

PTX_INLINE uint32_t ptx_lop3(uint32_t a, uint32_t b, uint32_t c, uint32_t table) {
    return (a & ptx_lop2(b, c, table >> 4)) | (~a & ptx_lop2(b, c, table));
}

PTX_INLINE uint32_t ptx_picked_byte(uint64_t bytes, uint32_t selector) {
    uint32_t byte = bytes >> 8 * (selector & 7) & 0xff;
    return selector & 8 ? (byte >> 7) * 0xff : byte;
}

PTX_INLINE uint32_t ptx_prmt(uint32_t a, uint32_t b, uint32_t selector) {
    uint64_t bytes = (uint64_t)b << 32 | a;
    return ptx_picked_byte(bytes, selector) | ptx_picked_byte(bytes, selector >> 4) << 8 |
           ptx_picked_byte(bytes, selector >> 8) << 16 |
           ptx_picked_byte(bytes, selector >> 12) << 24;
}

/* Element `at` of a word of `size`-bit integers. */
PTX_INLINE int32_t ptx_element(uint32_t word, int at, int size, int is_signed) {
    return is_signed ? ptx_bfe_s32((int32_t)word, at * size, size)
                     : (int32_t)ptx_bfe_u32(word, at * size, size);
}

PTX_INLINE uint32_t ptx_dp4a(uint32_t a, uint32_t b, int a_signed, int b_signed) {
    uint32_t sum = 0;
    for (int at = 0; at < 4; at++) {
        sum += ptx_element(a, at, 8, a_signed) * ptx_element(b, at, 8, b_signed);
    }
    return sum;
}

PTX_INLINE uint32_t ptx_dp2a(uint32_t a, uint32_t b, int a_signed, int b_signed) {
    return ptx_element(a, 0, 16, a_signed) * ptx_element(b, 0, 8, b_signed) +
           ptx_element(a, 1, 16, a_signed) * ptx_element(b, 1, 8, b_signed);
}
