/* Matrices that are spread over a warp's registers. PTX leaves the order and rounding of a float
   product's sums to the GPU. Here they are made in double precision, and rounded once. */
#pragma once

#include "integers.h"
#include "narrow.h"

enum {
    PTX_F16,
    PTX_BF16,
    PTX_TF32,
    PTX_F32,
    PTX_F64,
    PTX_E4M3,
    PTX_E5M2,
    PTX_S32,
    PTX_S8,
    PTX_S4,
    PTX_U8,
    PTX_U4,
    PTX_B1,
};

/* A matrix is cut into tiles of 8 rows. Four lanes share each row of a tile, and hold a run of
   elements each. Tiles are numbered down the matrix first, or across it. mma.m8n8k4 on float16
   differs: it makes four products, each on two groups of four lanes. */
enum { PTX_DOWN, PTX_ACROSS, PTX_QUAD_ROWS, PTX_QUAD_COLUMNS, PTX_QUAD_SUMS };

typedef struct ptx_fragment {
    int type, bits, rows, columns, run, layout;
} ptx_fragment;

PTX_INLINE int ptx_products(ptx_fragment f) {
    return f.layout >= PTX_QUAD_ROWS ? 4 : 1;
}
PTX_INLINE int ptx_size(ptx_fragment f) {
    return ptx_products(f) * f.rows * f.columns;
}
PTX_INLINE int ptx_packed(ptx_fragment f) {
    return f.bits < 32 ? 32 / f.bits : 1;
}
PTX_INLINE int ptx_slots(ptx_fragment f) {
    return ptx_size(f) / 32 / ptx_packed(f);
}

/* The row-major index of a lane's element i. Four products' matrices lie end to end. */
PTX_INLINE unsigned ptx_index(ptx_fragment f, unsigned lane, unsigned i) {
    unsigned first = lane / 4 % 4 * 8 + lane / 16 * 4;
    if (f.layout == PTX_QUAD_ROWS)
        return (first + lane % 4) * f.columns + i;
    if (f.layout == PTX_QUAD_COLUMNS)
        return (first + i) * f.columns + lane % 4;
    if (f.layout == PTX_QUAD_SUMS)
        return (first + (lane & 1) + (i & 2)) * f.columns + (i & 5) + (lane & 2);
    unsigned tile = i / f.run, high = f.rows / 8, wide = f.columns / 4 / f.run;
    unsigned down = f.layout == PTX_DOWN ? tile % high : tile / wide;
    unsigned across = f.layout == PTX_DOWN ? tile / high : tile % wide;
    return (8 * down + lane / 4) * f.columns + (4 * across + lane % 4) * f.run + i % f.run;
}

/* In bytes, from the start of a matrix in memory. */
PTX_INLINE int64_t ptx_offset(ptx_fragment f, int lane, int i, int by_rows, int64_t stride) {
    unsigned index = ptx_index(f, lane, i), row = index / f.columns, column = index % f.columns;
    return (by_rows ? row * stride + column : column * stride + row) * f.bits / 8;
}

PTX_INLINE double ptx_number(ptx_fragment f, uint64_t word) {
    switch (f.type) {
    case PTX_F16:
        return ptx_f16((uint16_t)word);
    case PTX_BF16:
        return ptx_bf16((uint16_t)word);
    case PTX_TF32:
        return ptx_f32(word & 0xffffe000);
    case PTX_F32:
        return ptx_f32((uint32_t)word);
    case PTX_F64:
        return ptx_f64(word);
    case PTX_E4M3:
        return ptx_e4m3((uint8_t)word);
    case PTX_E5M2:
        return ptx_e5m2((uint8_t)word);
    default:
        return ptx_element((uint32_t)word, 0, f.bits, f.type < PTX_U8);
    }
}

PTX_INLINE uint64_t ptx_word(ptx_fragment f, double number, int how) {
    switch (f.type) {
    case PTX_F16:
        return ptx_to_f16(ptx_round(number, 0, PTX_ODD), PTX_RN);
    case PTX_F32:
        return ptx_bits_f32(ptx_canonical((float)number));
    case PTX_F64:
        return ptx_bits_f64(number);
    default:
        return (uint32_t)(how == PTX_FINITE ? ptx_sat_s32((int64_t)number) : (int64_t)number);
    }
}

PTX_INLINE void ptx_gather(hr_exchange *x, int slot, ptx_fragment f, double *matrix) {
    for (int i = 0; i < ptx_size(f) / 32; i++)
        for (int lane = 0; lane < 32; lane++)
            matrix[ptx_index(f, lane, i)] =
                ptx_number(f, x->in[slot + i / ptx_packed(f)][lane] >> i % ptx_packed(f) * f.bits);
}

/* The registers of a, b and c come in that order. `how` is a rounding for doubles, PTX_FINITE for
   integers that saturate, or 1 for bits that are combined by xor. Doubles hold every integer sum.
 */
PTX_INLINE void ptx_product(hr_exchange *x, ptx_fragment d, ptx_fragment a, ptx_fragment b,
                            ptx_fragment c, int how) {
    double left[ptx_size(a)], right[ptx_size(b)], turned[ptx_size(b)], sums[ptx_size(c)];
    int m = a.rows, n = b.rows, depth = a.columns, width = ptx_products(b) * n;
    ptx_gather(x, 0, a, left);
    ptx_gather(x, ptx_slots(a), b, right);
    ptx_gather(x, ptx_slots(a) + ptx_slots(b), c, sums);
    for (int k = 0; k < depth; k++)
        for (int j = 0; j < width; j++)
            turned[k * width + j] = right[j * depth + k];
    for (int i = 0; i < ptx_products(a) * m; i++)
        for (int k = 0; k < depth; k++)
            for (int j = 0; j < n; j++) {
                double p = left[i * depth + k], q = turned[k * width + i / m * n + j];
                double *sum = &sums[i * n + j];
                if (a.type == PTX_F64)
                    *sum = how == PTX_RN ? __builtin_fma(p, q, *sum) : ptx_fma_f64(p, q, *sum, how);
                else
                    *sum += a.type == PTX_B1 && how ? p != q : p * q;
            }
    for (int i = 0; i < ptx_size(d) / 32; i++)
        for (int lane = 0; lane < 32; lane++) {
            uint64_t word = ptx_word(d, sums[ptx_index(d, lane, i)], how);
            uint64_t *out = &x->out[i / ptx_packed(d)][lane];
            *out = i % ptx_packed(d) ? *out | word << d.bits : word;
        }
}

/* Element (row, column) of an 8 by 8 matrix of 16 bits that takes one register of each lane. */
PTX_INLINE uint64_t ptx_held(const uint64_t *lanes, int row, int column) {
    return (uint16_t)(lanes[4 * row + column / 2] >> column % 2 * 16);
}

/* The same, where a lane has a whole row in two slots. */
PTX_INLINE uint64_t ptx_in_row(const hr_exchange *x, int lane, int column) {
    return (uint16_t)(x->in[column / 4][lane] >> column % 4 * 16);
}

static inline void ptx_ldmatrix(hr_exchange *x) {
    for (int matrix = 0; matrix < 4; matrix++)
        for (int lane = 0; lane < 32; lane++)
            x->out[matrix][lane] =
                (uint32_t)(x->in[lane / 2 % 2][8 * matrix + lane / 4] >> lane % 2 * 32);
}

static inline void ptx_ldmatrix_trans(hr_exchange *x) {
    for (int matrix = 0; matrix < 4; matrix++)
        for (int lane = 0; lane < 32; lane++) {
            int row = 8 * matrix + lane % 4 * 2;
            x->out[matrix][lane] = ptx_in_row(x, row, lane / 4) | ptx_in_row(x, row + 1, lane / 4)
                                                                      << 16;
        }
}

PTX_INLINE void ptx_to_rows(hr_exchange *x, int transposes) {
    for (int lane = 0; lane < 32; lane++) {
        x->out[0][lane] = x->out[1][lane] = 0;
        for (int at = 0; at < 8; at++)
            x->out[at / 4][lane] |= (transposes ? ptx_held(x->in[lane / 8], at, lane % 8)
                                                : ptx_held(x->in[lane / 8], lane % 8, at))
                                    << at % 4 * 16;
    }
}

static inline void ptx_stmatrix(hr_exchange *x) {
    ptx_to_rows(x, 0);
}
static inline void ptx_stmatrix_trans(hr_exchange *x) {
    ptx_to_rows(x, 1);
}

static inline void ptx_movmatrix(hr_exchange *x) {
    for (int lane = 0; lane < 32; lane++)
        x->out[0][lane] = ptx_held(x->in[0], lane % 4 * 2, lane / 4) |
                          ptx_held(x->in[0], lane % 4 * 2 + 1, lane / 4) << 16;
}
