/* The parameters of this folder's kernels. */
#pragma once

#include "cuda/kernels/arguments.h"

/* Where results go: view = alpha * result + beta * view. */
typedef struct hri_output {
    hri_view view;
    double alpha[2], beta[2]; /* real and imaginary, for float outputs */
    int64_t alpha_integer, beta_integer;
    int32_t scales;      /* alpha is not 1 */
    int32_t accumulates; /* beta is not 0 */
} hri_output;

/* A thread of the elementwise kernels takes this many elements, HRI_BLOCK apart. */
#define HRI_SPREAD 4
#define HRI_RANGE_SPREAD 16

typedef struct hri_convert_arguments {
    hri_view src;
    int64_t src_rows, src_cols; /* beyond these, src reads as zeros */
    hri_output out;
    hri_shape shape;
    int32_t conjugates;
} hri_convert_arguments;

/* Both fields only grow from zero: they hold max and ~min, each with its sign bit flipped. */
typedef struct hri_range_cell {
    unsigned long long high, low;
} hri_range_cell;

typedef struct hri_range_arguments {
    hri_view src;
    hri_shape shape;
    hri_range_cell *cell;
} hri_range_arguments;

#define HRI_SPLIT_ROWS 32
#define HRI_SPLIT_COLS 128

/* An operand as lines along k, which are a's rows or b's columns, and the signed bytes that stand
 * for its elements. */
typedef struct hri_lines {
    hri_view src;
    hri_shape shape;
    int8_t *digits; /* [batch][padded_rows][digit][padded_cols], with zeros for padding */
    int64_t padded_rows, padded_cols;
} hri_lines;

typedef struct hri_split_arguments {
    hri_lines lines;
    int64_t offset;           /* subtracted from each value */
    unsigned long long *sums; /* [batch][padded_rows], zeroed, or NULL */
    int32_t reversed;         /* the most significant limb comes first */
} hri_split_arguments;

/* Adds weight * sums[batch * batch_stride + index] to a result, if sums is not NULL. */
typedef struct hri_correction {
    const int64_t *sums;
    int64_t batch_stride, weight;
} hri_correction;

typedef struct hri_combine_arguments {
    hri_view planes; /* the first of them */
    int64_t plane_stride, plane_count;
    hri_correction by_row, by_col;
    int64_t k; /* k * by_row.weight * by_col.weight is added too */
    hri_output out;
    hri_shape shape;
} hri_combine_arguments;

#define HRI_BLOCK_ROWS(sum_bytes) ((sum_bytes) == 4 ? 64 : 32)
#define HRI_BLOCK_COLS 128
#define HRI_BLOCK_DEPTH 16

#define HRI_FUSED_THREADS 128
#define HRI_FUSED_ROWS(rows) ((rows) <= 16 ? 16 : (rows) <= 32 ? 32 : 64)
#define HRI_FUSED_COLS 64
#define HRI_FUSED_DEPTH 32
/* The blocks of fused.cu whose registers fit one multiprocessor. */
#define HRI_FUSED_RESIDENT(rows) ((rows) <= 16 ? 4 : (rows) <= 32 ? 3 : 2)

/* What one aligned load can bring from an operand of fused.cu: 4 terms, or a term of 2 lines. */
typedef enum hri_runs { HRI_NO_RUNS, HRI_RUNS_OF_TERMS, HRI_RUNS_OF_LINES } hri_runs;

/* Also for fused.cu, and for block.cu, which does not slice k. */
typedef struct hri_dot_arguments {
    hri_view a, b;
    hri_output out;
    hri_shape shape;
    int64_t k, slices;
    int64_t slice_stride; /* between the outputs of slices of k */
} hri_dot_arguments;
