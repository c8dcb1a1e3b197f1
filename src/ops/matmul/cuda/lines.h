/* Operands as digits for int8 products: what the routes by limbs and by residues share. */
#pragma once

#include "ops/matmul/cuda/tile.h"

/* Tensor-core kernels need 16-byte rows. */
#define HRI_ROW_MULTIPLE 16

typedef struct hri_split_operand {
    hri_lines lines;
    hri_type type;
    int gpu;
    int digits; /* for each element */
} hri_split_operand;

/* Takes room for the digits of `source`, whose columns run along k. */
hri_split_operand hri_split_place(hri_matrix source, hri_shape shape, int digits, hri_arena *arena);

/* How many lines it has, with the padding. */
static inline int64_t hri_split_lines(const hri_split_operand *o) {
    return o->lines.shape.batch * o->lines.padded_rows;
}

/* The batch stride of an array with a value for each of those lines. */
static inline int64_t hri_split_line_stride(const hri_split_operand *o) {
    return o->lines.shape.batch > 1 ? o->lines.padded_rows : 0;
}

/* The grid of a kernel that uses kernels/lines.cuh. */
int64_t hri_split_blocks(const hri_split_operand *o);

/* The digits, from the one stored at `place` on. */
hri_matrix hri_split_digits(const hri_split_operand *o, int64_t place);
