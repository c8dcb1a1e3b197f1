/* The routes that products of real sizes take on an H100. Planning calls no CUDA function. */
#include "c/check.h"
#include "ops/matmul/cuda/moduli.h"
#include "ops/matmul/cuda/plan.h"

#define MEBIBYTES(count) ((int64_t)(count) << 20)

/* int32 gives exact float32 results. */
static hri_product square(hri_type type, int gpu, int64_t n) {
    static _Alignas(256) char never_read[1];
    bool exact = type == HRI_INT32;
    hri_matrix operand = {never_read, type, gpu, 0, n, 1};
    hri_product p = {.batch = 1,
                     .m = n,
                     .n = n,
                     .k = n,
                     .a = operand,
                     .b = operand,
                     .c = operand,
                     .alpha = {1, 0, 1},
                     .arithmetic = exact ? HRI_EXACT : HRI_FLOATING};
    p.compute = p.c.type = exact ? HRI_FLOAT32 : type;
    return p;
}

static hri_plan plan_for(hri_product p, int64_t budget) {
    static const hri_gpu h100 = {.arch = 90, .multiprocessors = 132};
    const hri_range ranges[] = {hri_type_range(HRI_INT32), hri_type_range(HRI_INT32)};
    hri_plan plan;
    CHECK(hri_plan_product(&h100, &(hri_stack){.first = p}, ranges, budget, true, &plan));
    CHECK(plan.bytes <= budget);
    return plan;
}

/* Even the last tile, which is the smallest, goes by residues. */
static void check_floats(hri_type type, int gpu, int64_t n, int64_t budget) {
    hri_product p = square(type, gpu, n);
    hri_plan plan = plan_for(p, budget);
    hri_product last = p;
    last.m -= (plan.tiles.m - 1) * plan.tile.m;
    last.n -= (plan.tiles.n - 1) * plan.tile.n;
    last.k -= (plan.tiles.k - 1) * plan.tile.k;
    CHECK_THAT(plan.method.route == HRI_BY_RESIDUES && hri_residues_repay(&last, HRI_USUAL_MODULI),
               "%s with n = %d goes by cuBLAS", hri_type_name(type), (int)n);
}

static hri_route route_of(hri_type type, int gpu, int64_t n, int64_t budget) {
    return plan_for(square(type, gpu, n), budget).method.route;
}

int main(void) {
    const int64_t resident = MEBIBYTES(4096), streamed = MEBIBYTES(16384);
    for (int64_t n = 4000; n <= 40000; n += 4000) {
        check_floats(HRI_FLOAT32, 0, n, resident);
        check_floats(HRI_COMPLEX64, 0, n, resident);
    }
    for (int64_t n = 8000; n <= 32000; n += 4000)
        check_floats(HRI_FLOAT32, HRI_HOST, n, streamed);
    CHECK(route_of(HRI_FLOAT32, 0, 2048, resident) == HRI_BY_BLAS);
    CHECK(route_of(HRI_FLOAT32, 0, 8192, MEBIBYTES(256)) == HRI_BY_BLAS);
    CHECK(route_of(HRI_FLOAT32, HRI_HOST, 4096, streamed) == HRI_BY_BLAS);

    CHECK(route_of(HRI_INT32, 0, 8192, resident) == HRI_BY_RESIDUES);
    CHECK(route_of(HRI_INT32, HRI_HOST, 16384, streamed) == HRI_BY_RESIDUES);
    CHECK(route_of(HRI_INT32, 0, 8192, MEBIBYTES(128)) == HRI_BY_LIMBS);
    CHECK(route_of(HRI_INT32, HRI_HOST, 8192, MEBIBYTES(256)) == HRI_BY_LIMBS);
    CHECK(route_of(HRI_INT32, HRI_HOST, 4096, streamed) == HRI_BY_LIMBS);
    return 0;
}
