#include "ops/matmul/cuda/lines.h"

/* Tensor-core kernels are quickest where each row starts a cache line. */
#define K_MULTIPLE 128

hri_split_operand hri_split_place(hri_matrix source, hri_shape shape, int digits,
                                  hri_arena *arena) {
    shape.batch = hri_distinct(&source, shape.batch);
    int64_t rows = hri_round_up(shape.rows, HRI_ROW_MULTIPLE),
            cols =
                hri_round_up(shape.cols, shape.cols > K_MULTIPLE ? K_MULTIPLE : HRI_ROW_MULTIPLE);
    char *bytes = hri_arena_take(arena, shape.batch * rows * digits * cols);
    return (hri_split_operand){
        {hri_view_of(source), shape, (int8_t *)bytes, rows, cols}, source.type, source.gpu, digits};
}

int64_t hri_split_blocks(const hri_split_operand *o) {
    return o->lines.shape.batch * hri_ceil_div(o->lines.padded_rows, HRI_SPLIT_ROWS) *
           hri_ceil_div(o->lines.padded_cols, HRI_SPLIT_COLS);
}

hri_matrix hri_split_digits(const hri_split_operand *o, int64_t place) {
    int64_t row = o->digits * o->lines.padded_cols;
    return (hri_matrix){(char *)o->lines.digits + place * o->lines.padded_cols,
                        HRI_INT8,
                        o->gpu,
                        hri_split_line_stride(o) * row,
                        row,
                        1};
}
