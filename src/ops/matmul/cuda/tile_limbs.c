/* Integer tiles on int8 tensor cores.
 *
 * Both operands are split into signed bytes: a = sum(a_i * 256^i), and b likewise. The products
 * a_i @ b_j with i + j = d all count 256^d times. Each row of a holds its limbs side by side, and
 * each column of b holds them in reverse, so one int8 product over a longer k adds up a whole
 * diagonal d. kernels/combine.cu then adds the diagonals. */
#include "ops/matmul/cuda/blas.h"
#include "ops/matmul/cuda/lines.h"

typedef struct operand {
    hri_split_operand split;
    int64_t offset;
    char *sums;
} operand;

static operand place(hri_matrix source, hri_digits digits, hri_shape shape, bool summed,
                     hri_arena *arena) {
    operand o = {hri_split_place(source, shape, digits.limbs, arena), digits.offset, NULL};
    if (summed)
        o.sums = hri_arena_take(arena, hri_split_lines(&o.split) * (int64_t)sizeof(int64_t));
    return o;
}

static hr_status split(hri_queue queue, const operand *o, bool reversed) {
    if (o->sums)
        HRI_TRY(HRI_CU(cuMemsetD8Async, o->sums, 0,
                       (size_t)hri_split_lines(&o->split) * sizeof(int64_t), queue.stream));
    hri_split_arguments arguments = {o->split.lines, o->offset, (unsigned long long *)o->sums,
                                     reversed};
    hri_kernel kernel = {"ops/matmul/kernels/split.cu",
                         {{"SRC", o->split.type}, {"LIMBS", o->split.digits}}};
    return hri_kernel_launch(queue, &kernel, hri_split_blocks(&o->split), &arguments);
}

static hri_correction correction(const operand *summed, const operand *other) {
    return (hri_correction){(const int64_t *)summed->sums, hri_split_line_stride(&summed->split),
                            other->offset};
}

/* Whether the one int8 product is the result, and cuBLAS can write it in place. */
static bool lands_in_c(const hri_method *method, const hri_product *p) {
    const hri_matrix *c = &p->c;
    int64_t misaligned =
        (int64_t)(uintptr_t)c->data | p->m | p->n | 4 * c->row_stride | 4 * c->batch_stride;
    return method->diagonals == 1 && !method->a.offset && !method->b.offset &&
           (c->type == HRI_INT32 || c->type == HRI_UINT32) && hri_factor_is(p->alpha, 1) &&
           hri_factor_is(p->beta, 0) && misaligned % HRI_ROW_MULTIPLE == 0 &&
           hri_blas_accepts(c, p->m, p->n);
}

hr_status hri_tile_by_limbs(hri_queue queue, const hri_method *method, const hri_product *tile,
                            hri_arena *arena) {
    bool turn = hri_runs_down(&tile->c);
    hri_product p = turn ? hri_product_transposed(tile) : *tile;
    hri_digits a_digits = turn ? method->b : method->a, b_digits = turn ? method->a : method->b;
    char *workspace = hri_arena_take(arena, method->spare);
    operand a = place(p.a, a_digits, (hri_shape){p.batch, p.m, p.k}, b_digits.offset != 0, arena);
    operand b = place(hri_matrix_transposed(p.b), b_digits, (hri_shape){p.batch, p.n, p.k},
                      a_digits.offset != 0, arena);
    int64_t rows = a.split.lines.padded_rows, cols = b.split.lines.padded_rows,
            plane = p.batch * rows * cols;
    /* The planes are set aside even where c will do, since another tile's c may not. */
    hri_matrix planes = {hri_arena_take(arena, method->diagonals * plane * 4),
                         HRI_INT32,
                         p.c.gpu,
                         rows * cols,
                         cols,
                         1};
    if (!arena->base)
        return HR_OK;

    HRI_TRY(split(queue, &a, false));
    HRI_TRY(split(queue, &b, true));
    bool in_place = lands_in_c(method, &p);
    for (int d = 0; d < method->diagonals; d++) {
        int64_t first = hri_max(d - (b_digits.limbs - 1), 0), last = hri_min(d, a_digits.limbs - 1);
        hri_product diagonal = hri_tile_into(&p, in_place ? p.c : planes, false);
        diagonal.c.type = HRI_INT32;
        diagonal.c.data += d * plane * 4;
        diagonal.a = hri_split_digits(&a.split, first);
        diagonal.b =
            hri_matrix_transposed(hri_split_digits(&b.split, b_digits.limbs - 1 - (d - first)));
        diagonal.m = rows;
        diagonal.n = cols;
        diagonal.k = (last - first + 1) * a.split.lines.padded_cols;
        HRI_TRY(hri_blas_product(queue, &diagonal, workspace, method->spare));
    }
    if (in_place)
        return HR_OK;
    hri_combine_arguments arguments = {.planes = hri_view_of(planes),
                                       .plane_stride = plane,
                                       .by_row = correction(&a, &b),
                                       .by_col = correction(&b, &a),
                                       .k = p.k};
    return hri_tile_combine(queue, &p, method->sum, method->diagonals, &arguments);
}
