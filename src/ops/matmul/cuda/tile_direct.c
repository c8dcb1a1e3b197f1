/* Integer tiles that a kernel multiplies straight from the operands. See kernels/dot.cu, block.cu
 * and fused.cu. */
#include "ops/matmul/cuda/tile.h"

#define LEAST_TERMS_PER_THREAD 64
#define LEAST_TERMS_PER_BLOCK 256
#define MAX_SLICES 1024

/* Whether a warp should share each sum: b runs along k, or its rows are too short to fill a warp.
 */
static bool by_warps(const hri_product *p) {
    bool thin = p->m < HRI_WARP;
    return p->k >= (int64_t)2 * HRI_WARP && thin && (hri_runs_down(&p->b) || p->n < HRI_WARP);
}

/* The most slices of k, up to `wanted`, whose sums fit the method's spare memory. */
static int64_t affordable(const hri_method *method, const hri_product *p, int64_t wanted) {
    int64_t bytes = p->batch * p->m * p->n * hri_type_size(method->sum);
    return hri_max(hri_min(hri_min(wanted, MAX_SLICES), method->spare / bytes), 1);
}

static hri_matrix planes_at(char *partial, const hri_method *method, const hri_product *p) {
    return (hri_matrix){partial, method->sum, p->c.gpu, p->m * p->n, p->n, 1};
}

/* Queues a kernel that stores the results, or else each slice's sums, which are then added up. */
static hr_status launch_sliced(hri_queue queue, const hri_kernel *kernel, int64_t blocks,
                               unsigned threads, const hri_product *p, hri_matrix planes,
                               int64_t slices) {
    int64_t results = p->batch * p->m * p->n;
    hri_product first = slices > 1 ? hri_tile_into(p, planes, false) : *p;
    hri_dot_arguments dot = {hri_view_of(p->a),
                             hri_view_of(p->b),
                             hri_output_of(&first),
                             {p->batch, p->m, p->n},
                             p->k,
                             slices,
                             results};
    HRI_TRY(hri_kernel_launch_sized(queue, kernel, blocks, threads, &dot));
    if (slices == 1)
        return HR_OK;
    hri_combine_arguments combine = {
        .planes = hri_view_of(planes), .plane_stride = results, .plane_count = slices};
    return hri_tile_combine(queue, p, planes.type, 0, &combine);
}

hr_status hri_tile_by_dots(hri_queue queue, const hri_method *method, const hri_product *tile,
                           hri_arena *arena) {
    char *partial = hri_arena_take(arena, method->spare);
    if (!arena->base)
        return HR_OK;
    /* Adjacent threads take adjacent columns, so those should be the long side. */
    hri_product p = tile->m > 8 * tile->n ? hri_product_transposed(tile) : *tile;
    int lanes = by_warps(&p) ? HRI_WARP : 1;
    int64_t results = p.batch * p.m * p.n;
    int64_t slices =
        (int64_t)queue.gpu->multiprocessors * HRI_THREADS_PER_MULTIPROCESSOR / (results * lanes);
    slices = affordable(method, &p, hri_min(slices, p.k / lanes / LEAST_TERMS_PER_THREAD));
    hri_kernel kernel = {"ops/matmul/kernels/dot.cu",
                         {{"A", p.a.type},
                          {"B", p.b.type},
                          {"SUM", method->sum},
                          {"OUT", (int)(slices > 1 ? method->sum : p.c.type)},
                          {"LANES", lanes}}};
    return launch_sliced(queue, &kernel, hri_ceil_div(results * slices * lanes, HRI_BLOCK),
                         HRI_BLOCK, &p, planes_at(partial, method, &p), slices);
}

hri_fused_grid hri_fused_grid_for(const hri_product *p, int multiprocessors) {
    /* A block can have fewer rows than columns, so a short side should be the rows. */
    bool turns = hri_min(p->m, p->n) < HRI_FUSED_COLS ? p->m > p->n : hri_runs_down(&p->c);
    int64_t m = turns ? p->n : p->m, n = turns ? p->m : p->n, rows = HRI_FUSED_ROWS(m);
    int64_t parts = p->batch * hri_ceil_div(m, rows) * hri_ceil_div(n, HRI_FUSED_COLS),
            resident = (int64_t)multiprocessors * HRI_FUSED_RESIDENT(rows);
    int64_t slices = hri_min(resident / parts, p->k / LEAST_TERMS_PER_BLOCK);
    return (hri_fused_grid){turns, (int)rows, parts, hri_max(slices, 1), resident};
}

static bool is_aligned(const hri_matrix *matrix, int64_t stride, int64_t run) {
    return (uintptr_t)matrix->data % (uintptr_t)(run * hri_type_size(matrix->type)) == 0 &&
           stride % run == 0 && matrix->batch_stride % run == 0;
}

/* For an operand whose rows are the lines. */
static hri_runs runs_of(hri_matrix matrix, int64_t lines) {
    if (matrix.col_stride == 1 && is_aligned(&matrix, matrix.row_stride, 4))
        return HRI_RUNS_OF_TERMS;
    return matrix.row_stride == 1 && lines % 2 == 0 && is_aligned(&matrix, matrix.col_stride, 2)
               ? HRI_RUNS_OF_LINES
               : HRI_NO_RUNS;
}

hr_status hri_tile_by_fused_limbs(hri_queue queue, const hri_method *method,
                                  const hri_product *tile, hri_arena *arena) {
    char *partial = hri_arena_take(arena, method->spare);
    if (!arena->base)
        return HR_OK;
    hri_fused_grid grid = hri_fused_grid_for(tile, queue.gpu->multiprocessors);
    hri_product p = grid.turns ? hri_product_transposed(tile) : *tile;
    int64_t slices = affordable(method, &p, grid.slices);
    hri_kernel kernel = {"ops/matmul/kernels/fused.cu",
                         {{"A", p.a.type},
                          {"B", p.b.type},
                          {"OUT", (int)(slices > 1 ? method->sum : p.c.type)},
                          {"ROWS", grid.rows},
                          {"A_RUNS", runs_of(p.a, p.m)},
                          {"B_RUNS", runs_of(hri_matrix_transposed(p.b), p.n)}}};
    return launch_sliced(queue, &kernel, hri_min(grid.parts * slices, grid.resident),
                         HRI_FUSED_THREADS, &p, planes_at(partial, method, &p), slices);
}

hr_status hri_tile_by_blocks(hri_queue queue, const hri_method *method, const hri_product *tile,
                             hri_arena *arena) {
    hri_arena_take(arena, method->spare);
    if (!arena->base)
        return HR_OK;
    hri_product p = hri_runs_down(&tile->c) ? hri_product_transposed(tile) : *tile;
    hri_dot_arguments arguments = {
        hri_view_of(p.a), hri_view_of(p.b), hri_output_of(&p), {p.batch, p.m, p.n}, p.k, 1, 0};
    /* Wider sums would spill from the registers that a shallow block has. */
    bool shallow = p.k <= HRI_BLOCK_DEPTH && method->sum == HRI_INT32;
    hri_kernel kernel = {"ops/matmul/kernels/block.cu",
                         {{"A", p.a.type},
                          {"B", p.b.type},
                          {"SUM", method->sum},
                          {"OUT", p.c.type},
                          {"SHALLOW", shallow}}};
    int64_t rows = HRI_BLOCK_ROWS(hri_type_size(method->sum));
    return hri_kernel_launch(queue, &kernel,
                             p.batch * hri_ceil_div(p.m, rows) * hri_ceil_div(p.n, HRI_BLOCK_COLS),
                             &arguments);
}
