/* Exact sums on int8 tensor cores, by the Chinese remainder theorem.
 *
 * Both operands are reduced by a few moduli of at most 256. One int8 product for each modulus gives
 * the sums' residues, and kernels/join.cu finds the sums from those. Floats are first rounded to
 * integers, line by line. Where a survey of them shows that this loses too much, cuBLAS takes over.
 */
#include "ops/matmul/cuda/blas.h"
#include "ops/matmul/cuda/moduli.h"

/* A tile whose planes would take more is multiplied in bands of rows. This holds ten planes of
 * 4096 x 8192, which are large enough for cuBLAS's best speed. */
#define PLANE_BYTES (INT64_C(1280) << 20)
#define INTEGER_BITS 32

typedef struct work {
    hri_product p;
    hri_split_operand operands[2];
    int32_t *tops[2]; /* for floats */
    int moduli, bits;
    char *workspace, *planes;
    int64_t workspace_bytes, plane_bytes;
} work;

static int digits_for(const hri_product *p, int moduli) {
    return moduli * (hri_type_is_complex(p->a.type) ? HRI_COMPLEX_PRODUCTS : 1);
}

/* What one row of the result takes in all its planes. */
static int64_t row_bytes(const work *w) {
    return w->p.batch * w->operands[1].lines.padded_rows * w->operands[0].digits * 4;
}

static work place(const hri_method *method, const hri_product *tile, hri_arena *arena) {
    work w = {.p = hri_runs_down(&tile->c) ? hri_product_transposed(tile) : *tile,
              .moduli = method->moduli,
              .bits = INTEGER_BITS,
              .workspace = hri_arena_take(arena, method->spare),
              .workspace_bytes = method->spare};
    const hri_product *p = &w.p;
    int digits = digits_for(p, method->moduli);
    w.operands[0] = hri_split_place(p->a, (hri_shape){p->batch, p->m, p->k}, digits, arena);
    w.operands[1] = hri_split_place(hri_matrix_transposed(p->b), (hri_shape){p->batch, p->n, p->k},
                                    digits, arena);
    for (int i = 0; i < 2 && p->arithmetic == HRI_FLOATING; i++)
        w.tops[i] = (int32_t *)hri_arena_take(arena, hri_split_lines(&w.operands[i]) * 4);
    /* Either side may be the rows of a smaller tile. */
    int64_t rows = w.operands[0].lines.padded_rows, cols = w.operands[1].lines.padded_rows;
    int64_t least = p->batch * HRI_ROW_MULTIPLE * hri_max(rows, cols) * digits * 4;
    int64_t most = hri_forced_route == HRI_BY_RESIDUES ? 2 * least : hri_max(PLANE_BYTES, least);
    w.plane_bytes = hri_min(rows * row_bytes(&w), most);
    w.planes = hri_arena_take(arena, w.plane_bytes);
    return w;
}

static hr_status reduce(hri_queue queue, const work *w, int operand, bool conjugate) {
    const hri_split_operand *o = &w->operands[operand];
    hri_reduce_arguments arguments = {o->lines, w->tops[operand], conjugate};
    hri_kernel kernel = {"ops/matmul/kernels/reduce.cu",
                         {{"SRC", o->type}, {"MODULI", w->moduli}, {"BITS", w->bits}}};
    return hri_kernel_launch(queue, &kernel, hri_split_blocks(o), &arguments);
}

static hr_status multiply_band(hri_queue queue, const work *w, int64_t top, int64_t rows) {
    const hri_split_operand *a = &w->operands[0], *b = &w->operands[1];
    hri_product band = hri_product_part(&w->p, (hri_extent){.m = top},
                                        (hri_extent){w->p.batch, rows, w->p.n, w->p.k});
    int64_t cols = b->lines.padded_rows, plane = band.batch * rows * cols;
    hri_matrix planes = {w->planes, HRI_INT32, band.c.gpu, rows * cols, cols, 1};
    for (int digit = 0; digit < a->digits; digit++) {
        hri_product one = hri_tile_into(&band, planes, false);
        one.a = hri_matrix_at(hri_split_digits(a, digit), 0, top, 0);
        one.b = hri_matrix_transposed(hri_split_digits(b, digit));
        one.c.data += digit * plane * 4;
        one.m = rows;
        one.n = cols;
        one.k = a->lines.padded_cols;
        HRI_TRY(hri_blas_product(queue, &one, w->workspace, w->workspace_bytes));
    }
    hri_join_arguments arguments = {hri_view_of(planes),
                                    plane,
                                    w->tops[0] ? w->tops[0] + top : NULL,
                                    w->tops[1],
                                    hri_split_line_stride(a),
                                    hri_split_line_stride(b),
                                    hri_output_of(&band),
                                    {band.batch, band.m, band.n}};
    hri_kernel kernel = {
        "ops/matmul/kernels/join.cu",
        {{"SRC", a->type}, {"OUT", band.c.type}, {"MODULI", w->moduli}, {"BITS", w->bits}}};
    int64_t per_block = (int64_t)HRI_BLOCK * (hri_type_is_complex(a->type) ? 1 : HRI_SPREAD);
    return hri_kernel_launch(queue, &kernel, hri_ceil_div(band.batch * band.m * band.n, per_block),
                             &arguments);
}

static hr_status multiply(hri_queue queue, const work *w) {
    HRI_TRY(reduce(queue, w, 0, w->p.conjugate_a));
    HRI_TRY(reduce(queue, w, 1, w->p.conjugate_b));
    int64_t all = w->operands[0].lines.padded_rows, rows = all;
    while (rows * row_bytes(w) > w->plane_bytes)
        rows = hri_round_up(rows / 2, HRI_ROW_MULTIPLE);
    for (int64_t top = 0; top < all; top += rows)
        HRI_TRY(multiply_band(queue, w, top, hri_min(rows, all - top)));
    return HR_OK;
}

/* Room is taken for the most moduli, and the survey says how many to use. */
static hr_status multiply_floats(hri_queue queue, const hri_method *method, const hri_product *tile,
                                 hri_arena *arena) {
    hri_arena for_blas = *arena;
    work w = place(method, tile, arena);
    w.moduli = 0;
    if (!arena->base || hri_residues_repay(tile, HRI_USUAL_MODULI))
        HRI_TRY(hri_survey(queue, w.operands, w.tops, arena, &w.moduli));
    if (w.moduli && hri_residues_repay(tile, w.moduli)) {
        w.bits = hri_moduli_bits(w.moduli);
        w.operands[0].digits = w.operands[1].digits = digits_for(tile, w.moduli);
        return multiply(queue, &w);
    }
    hr_status status = hri_tile_by_blas(queue, method, tile, &for_blas);
    arena->used = hri_max(arena->used, for_blas.used);
    return status;
}

hr_status hri_tile_by_residues(hri_queue queue, const hri_method *method, const hri_product *tile,
                               hri_arena *arena) {
    if (tile->arithmetic == HRI_FLOATING)
        return multiply_floats(queue, method, tile, arena);
    work w = place(method, tile, arena);
    return arena->base ? multiply(queue, &w) : HR_OK;
}
