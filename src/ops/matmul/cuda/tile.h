/* One tile of a product, with all three matrices on the GPU.
 *
 * Each way of multiplying takes its temporary memory from an arena. Given an arena with no base, it
 * queues nothing, and only measures: a smaller tile of the same layout never needs more. */
#pragma once

#include "cuda/kernel.h"
#include "cuda/workspace.h"
#include "ops/matmul/kernels/arguments.h"
#include "ops/matmul/product.h"

/* An integer operand, less `offset`, fits `limbs` signed bytes. */
typedef struct hri_digits {
    int limbs;
    int64_t offset;
} hri_digits;

typedef enum hri_route {
    HRI_BY_BLAS,
    HRI_BY_DOTS,
    HRI_BY_BLOCKS,
    HRI_BY_LIMBS,
    HRI_BY_FUSED_LIMBS,
    HRI_BY_RESIDUES
} hri_route;

/* How all the tiles of one product are multiplied. */
typedef struct hri_method {
    hri_route route;
    hri_type sum;  /* holds a sum over any part of k */
    int64_t max_k; /* for one tile */
    int64_t spare; /* the bytes that a tile may take just to go faster */
    bool pads;     /* cuBLAS gets aligned copies, with m, n and k rounded up */
    hri_digits a, b;
    int diagonals; /* the powers of 256 that reach the result */
    int moduli;    /* for floats, the most that a tile may take */
} hri_method;

/* Narrows ranges[0] and [1] to the values of those of a and b that are on the GPU. It waits once.
 */
hr_status hri_scan_ranges(hri_queue queue, const hri_stack *stack, hri_range ranges[2]);

/* It never gives residues, whose worth depends on the tiles that they leave room for. */
hri_method hri_method_for(const hri_gpu *gpu, const hri_product *product, const hri_range ranges[2],
                          int64_t budget);

/* Makes `method` one by residues, if that would be quicker for this product as a single tile. */
bool hri_method_try_residues(const hri_gpu *gpu, const hri_product *product,
                             const hri_range ranges[2], hri_method *method);

/* Whether a product is clearly quicker in tiles like `tile` with this many moduli, than in tiles
 * like `rival_tile` by `rival`. */
bool hri_residues_beat(const hri_product *tile, int moduli, const hri_product *rival_tile,
                       const hri_method *rival);

/* Whether a tile of floats is clearly quicker with this many moduli than by cuBLAS. */
HRI_EXPORT bool hri_residues_repay(const hri_product *tile, int moduli);

/* Whether int8 products of this size reach the rate that those estimates assume. */
bool hri_fills_tensor_cores(hri_extent tile);

/* Tests set this, so that small products take a route that only large ones would. With
 * HRI_BY_BLAS, the estimates decide. */
HRI_EXPORT extern hri_route hri_forced_route;

/* How fused.cu covers a product, or its transpose if it `turns`. */
typedef struct hri_fused_grid {
    bool turns;
    int rows;
    int64_t parts, slices; /* each slice of k has that many parts */
    int64_t resident;      /* the blocks that run at once, and share all the parts */
} hri_fused_grid;

hri_fused_grid hri_fused_grid_for(const hri_product *product, int multiprocessors);

/* One for each hri_route. */
hr_status hri_tile_by_blas(hri_queue queue, const hri_method *method, const hri_product *tile,
                           hri_arena *arena);
hr_status hri_tile_by_dots(hri_queue queue, const hri_method *method, const hri_product *tile,
                           hri_arena *arena);
hr_status hri_tile_by_blocks(hri_queue queue, const hri_method *method, const hri_product *tile,
                             hri_arena *arena);
hr_status hri_tile_by_limbs(hri_queue queue, const hri_method *method, const hri_product *tile,
                            hri_arena *arena);
hr_status hri_tile_by_fused_limbs(hri_queue queue, const hri_method *method,
                                  const hri_product *tile, hri_arena *arena);
hr_status hri_tile_by_residues(hri_queue queue, const hri_method *method, const hri_product *tile,
                               hri_arena *arena);

/* tile->c = alpha * src + beta * tile->c, converting the type. NULL data in src reads as zeros. */
hr_status hri_tile_store(hri_queue queue, const hri_product *tile, hri_matrix src);
/* The same, from a src of this size with zeros beyond it, or from its complex conjugate. */
hr_status hri_tile_store_padded(hri_queue queue, const hri_product *tile, hri_matrix src,
                                hri_shape size, bool conjugate);

/* Queues combine.cu, which stores into tile->c. */
hr_status hri_tile_combine(hri_queue queue, const hri_product *tile, hri_type sum, int diagonals,
                           hri_combine_arguments *arguments);

/* A batch of row-major matrices from the arena. */
hri_matrix hri_arena_matrix(hri_arena *arena, hri_type type, int gpu, hri_shape shape);

/* `tile` with c replaced, alpha 1 and beta 0 or 1. */
hri_product hri_tile_into(const hri_product *tile, hri_matrix c, bool accumulate);

hri_output hri_output_of(const hri_product *tile);

static inline hri_view hri_view_of(hri_matrix matrix) {
    return (hri_view){matrix.data, matrix.batch_stride, matrix.row_stride, matrix.col_stride};
}

/* How many different matrices an operand of a batched product has. */
static inline int64_t hri_distinct(const hri_matrix *matrix, int64_t batch) {
    return matrix->batch_stride ? batch : 1;
}

/* Whether neighbours in memory lie along the matrix's columns. */
static inline bool hri_runs_down(const hri_matrix *matrix) {
    return matrix->row_stride &&
           (!matrix->col_stride || hri_abs(matrix->row_stride) < hri_abs(matrix->col_stride));
}
