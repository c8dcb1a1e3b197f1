/* Chooses how a product is multiplied, from its shape and its operands' ranges. */
#include "ops/matmul/backends.h"
#include "ops/matmul/cuda/moduli.h"

/* cuBLAS takes int dimensions. */
#define MAX_K (INT64_C(1) << 30)
/* An int32 holds this many products of signed bytes: 131,071, rounded down to the padding. */
#define MAX_INT8_TERMS 130944
/* Below this many multiply-adds, one kernel is quicker than scanning and splitting. */
#define FEW_TERMS 0x1p26
#define THIN 4
/* From these sizes on, padded copies of half matrices cost less than cuBLAS loses without them. */
#define LEAST_PADDED_EDGE 512
#define LEAST_PADDED_TERMS 0x1p31
#define LEAST_PADDED_MEMORY (INT64_C(64) << 20)
/* Residues must be estimated this many times as quick as another route, to take its place. */
#define LEAST_GAIN 1.15
/* The same for fused limbs against limbs. Their estimate leaves out a scan that both may need. */
#define LEAST_FUSED_GAIN 1.4
/* Narrower or fewer results than these leave the tensor cores partly idle. */
#define LEAST_RESIDUE_EDGE 1024
#define LEAST_RESIDUE_RESULTS 0x1p22

hri_route hri_forced_route = HRI_BY_BLAS;

/* n signed bytes reach 256^n consecutive values, from -0x80...80 up. A range that is no wider but
 * lies elsewhere, such as uint8's or the whole of int32's, is moved there by an offset.
 * `enough` limbs represent any value modulo the result's range. */
static hri_digits digits_for(hri_range range, int enough) {
    for (int limbs = 1; limbs < enough; limbs++) {
        int64_t count = INT64_C(1) << 8 * limbs, least = -(count - 1) / 255 * 128;
        if (range.min >= least && range.max < least + count)
            return (hri_digits){limbs, 0};
        if ((uint64_t)range.max - (uint64_t)range.min < (uint64_t)count)
            return (hri_digits){limbs, (int64_t)((uint64_t)range.min - (uint64_t)least)};
    }
    return (hri_digits){enough, 0};
}

static double largest(hri_range range) {
    return fmax(fabs((double)range.min), fabs((double)range.max));
}

static hri_type sum_type(const hri_product *p, const hri_range ranges[2]) {
    if (p->arithmetic == HRI_WRAPPING)
        return hri_type_size(p->c.type) <= 4 ? HRI_INT32 : HRI_INT64;
    double bound = largest(ranges[0]) * largest(ranges[1]) * (double)p->k;
    return bound < 0x1p31 ? HRI_INT32 : bound < 0x1p62 ? HRI_INT64 : HRI_INT128;
}

static bool suits_dots(const hri_product *p) {
    return (double)p->batch * hri_terms(p) <= FEW_TERMS ||
           hri_min(hri_min(p->m, p->n), p->k) <= THIN ||
           p->m * p->n <= (int64_t)HRI_WARP * HRI_WARP / 4;
}

/* Rough times in microseconds on an H100. Only their order matters. Those of residues are
 * worked out from the card's rates, and the others are fitted to measurements. */
static double estimate(const hri_product *p, const hri_method *method) {
    const double bytes_per_us = 2.7e6, batch = (double)p->batch, m = (double)p->m, n = (double)p->n,
                 k = (double)p->k;
    const int64_t sum_bytes = hri_type_size(method->sum);
    const double results = batch * m * n, inputs = batch * (m + n) * k,
                 element_bytes = (double)hri_type_size(p->a.type);
    if (method->route == HRI_BY_DOTS)
        return 8 + fmax(results * (k + 8) / (sum_bytes == 4 ? 1.1e6 : 0.6e6),
                        inputs * element_bytes / bytes_per_us);
    if (method->route == HRI_BY_BLOCKS) {
        double rows = HRI_BLOCK_ROWS(sum_bytes),
               blocks = batch * ceil(m / rows) * ceil(n / HRI_BLOCK_COLS);
        double per_term = sum_bytes == 4 ? 0.085 : sum_bytes == 8 ? 0.17 : 0.26;
        return 3 + ceil(blocks / 132) * (double)hri_round_up(p->k, HRI_BLOCK_DEPTH) * per_term;
    }
    if (method->route == HRI_BY_FUSED_LIMBS) {
        hri_fused_grid grid = hri_fused_grid_for(p, 132);
        double steps = ceil(k / (double)grid.slices / HRI_FUSED_DEPTH);
        double per_step = (grid.rows == 64 ? 0.9 : 1.25) * (p->k % 4 ? 1.35 : 1);
        return (grid.slices > 1 ? 9 : 4.5) +
               (double)hri_ceil_div(grid.parts * grid.slices, grid.resident) *
                   (0.8 + per_step * steps);
    }
    if (method->route == HRI_BY_BLAS)
        return 10 + results * k * (hri_type_is_complex(p->a.type) ? 4 : 1) / 2.6e7;
    if (method->route == HRI_BY_RESIDUES) {
        double products =
            method->moduli * (hri_type_is_complex(p->a.type) ? HRI_COMPLEX_PRODUCTS : 1);
        double moved =
            results * (8 * products + element_bytes) + inputs * (2 * element_bytes + products);
        return 60 + 10 * products + moved / bytes_per_us + results * k * products / 7e8;
    }
    double products =
        fmin(method->a.limbs * method->b.limbs, method->diagonals * (method->diagonals + 1) / 2.0);
    double moved = results * (8.0 * method->diagonals + 4) +
                   inputs * (2 * element_bytes + 2.0 * method->a.limbs);
    return 55 + 10.0 * method->diagonals + moved / bytes_per_us + results * k * products / 7e8;
}

static hri_method by_limbs(const hri_product *p, const hri_range ranges[2], hri_type sum) {
    int width = p->arithmetic == HRI_WRAPPING ? (int)hri_type_size(p->c.type) : 8;
    hri_digits a = digits_for(ranges[0], width), b = digits_for(ranges[1], width);
    return (hri_method){.route = HRI_BY_LIMBS,
                        .sum = sum,
                        .max_k = MAX_INT8_TERMS / hri_max(hri_min(a.limbs, b.limbs), 1),
                        .a = a,
                        .b = b,
                        .diagonals = (int)hri_min(a.limbs + b.limbs - 1, width)};
}

static hri_method quicker(const hri_product *p, hri_method best, hri_method rival, double gain) {
    if (best.route == hri_forced_route || rival.route == hri_forced_route)
        return best.route == hri_forced_route ? best : rival;
    return estimate(p, &rival) * gain < estimate(p, &best) ? rival : best;
}

static bool has_narrow_operands(const hri_product *p) {
    return hri_type_size(p->a.type) <= 4 && hri_type_size(p->b.type) <= 4;
}

static hri_method for_integers(const hri_gpu *gpu, const hri_product *p,
                               const hri_range ranges[2]) {
    hri_type sum = sum_type(p, ranges);
    hri_method best = suits_dots(p) && hri_forced_route != HRI_BY_LIMBS
                          ? (hri_method){.route = HRI_BY_DOTS, .sum = sum, .max_k = MAX_K}
                          : by_limbs(p, ranges, sum);
    best = quicker(p, best, (hri_method){.route = HRI_BY_BLOCKS, .sum = sum, .max_k = MAX_K}, 1);
    if (!has_narrow_operands(p) || sum != HRI_INT32 || gpu->arch < 80 ||
        hri_fused_grid_for(p, gpu->multiprocessors).parts > INT32_MAX)
        return best;
    hri_method fused = {.route = HRI_BY_FUSED_LIMBS, .sum = sum, .max_k = MAX_K};
    return quicker(p, best, fused, best.route == HRI_BY_LIMBS ? LEAST_FUSED_GAIN : 1);
}

bool hri_cuda_wants_ranges(const hri_gpu *gpu, const hri_product *p) {
    bool one_limb = (hri_type_size(p->a.type) == 1 && hri_type_size(p->b.type) == 1) ||
                    hri_type_size(p->c.type) == 1;
    if (p->arithmetic == HRI_FLOATING || one_limb || suits_dots(p))
        return false;
    /* A scan is pointless if a single kernel beats cuBLAS even on the smallest values. */
    hri_method unscanned =
        for_integers(gpu, p, (hri_range[]){hri_type_range(p->a.type), hri_type_range(p->b.type)});
    hri_method best = {
        .route = HRI_BY_LIMBS, .sum = HRI_INT32, .a = {1, 0}, .b = {1, 0}, .diagonals = 1};
    return unscanned.route == HRI_BY_LIMBS || estimate(p, &best) < estimate(p, &unscanned);
}

/* cuBLAS's quick kernels for half types need rows that both start and end on 16-byte boundaries. */
static bool is_ragged(const hri_matrix *matrix, int64_t rows, int64_t cols) {
    return (uintptr_t)matrix->data % 16 || (hri_runs_down(matrix) ? rows : cols) % 8 ||
           hri_max(hri_abs(matrix->row_stride), hri_abs(matrix->col_stride)) % 8;
}

static bool repays_padding(const hri_product *p, int64_t budget) {
    return p->a.type == p->b.type && hri_type_size(p->a.type) == 2 &&
           hri_min(hri_min(p->m, p->n), p->k) >= LEAST_PADDED_EDGE &&
           (double)p->batch * hri_terms(p) >= LEAST_PADDED_TERMS && budget >= LEAST_PADDED_MEMORY &&
           (is_ragged(&p->a, p->m, p->k) || is_ragged(&p->b, p->k, p->n) ||
            is_ragged(&p->c, p->m, p->n));
}

static hri_method for_floats(const hri_product *p, int64_t budget) {
    return (hri_method){.route = HRI_BY_BLAS,
                        .sum = hri_type_promote(p->compute, HRI_FLOAT32),
                        .max_k = MAX_K,
                        .pads = repays_padding(p, budget)};
}

bool hri_fills_tensor_cores(hri_extent tile) {
    return hri_min(tile.m, tile.n) >= LEAST_RESIDUE_EDGE &&
           (double)tile.batch * (double)tile.m * (double)tile.n >= LEAST_RESIDUE_RESULTS;
}

static double time_per_term(const hri_product *tile, const hri_method *method) {
    return estimate(tile, method) / ((double)tile->batch * hri_terms(tile));
}

bool hri_residues_beat(const hri_product *tile, int moduli, const hri_product *rival_tile,
                       const hri_method *rival) {
    hri_method residues = {.route = HRI_BY_RESIDUES, .moduli = moduli};
    return hri_forced_route == HRI_BY_RESIDUES ||
           time_per_term(tile, &residues) * LEAST_GAIN < time_per_term(rival_tile, rival);
}

bool hri_residues_repay(const hri_product *tile, int moduli) {
    return hri_residues_beat(tile, moduli, tile, &(hri_method){.route = HRI_BY_BLAS});
}

/* The A100, H100, H200, B200 and their kin multiply int8 about 30 times as fast as float32, or
 * more. Other GPUs reach 16 times at most. The H20 is one of those, and has 78 multiprocessors. */
static bool favours_int8(const hri_gpu *gpu) {
    return gpu->arch == 80 || gpu->arch == 100 || (gpu->arch == 90 && gpu->multiprocessors > 78);
}

/* The most that a tile may take, or 0 where residues have no chance. */
static int moduli_for(const hri_gpu *gpu, const hri_product *p, const hri_range ranges[2],
                      const hri_method *rival) {
    if (p->arithmetic == HRI_FLOATING) {
        bool single = (p->compute == HRI_FLOAT32 || p->compute == HRI_COMPLEX64) && !p->tf32 &&
                      p->a.type == p->compute && p->b.type == p->compute;
        return single && favours_int8(gpu) && hri_residues_repay(p, HRI_USUAL_MODULI)
                   ? HRI_MOST_MODULI
                   : 0;
    }
    bool against_limbs = rival->route == HRI_BY_LIMBS && hri_forced_route != HRI_BY_LIMBS;
    if (!has_narrow_operands(p) || !(against_limbs || hri_forced_route == HRI_BY_RESIDUES))
        return 0;
    int moduli = hri_moduli_for_sums(largest(ranges[0]) * largest(ranges[1]) *
                                     (double)hri_min(p->k, MAX_INT8_TERMS));
    return hri_residues_beat(p, moduli, p, rival) ? moduli : 0;
}

bool hri_method_try_residues(const hri_gpu *gpu, const hri_product *p, const hri_range ranges[2],
                             hri_method *method) {
    int moduli = p->k > 0 ? moduli_for(gpu, p, ranges, method) : 0;
    if (!moduli)
        return false;
    method->route = HRI_BY_RESIDUES;
    method->max_k = MAX_INT8_TERMS;
    method->moduli = moduli;
    return true;
}

hri_method hri_method_for(const hri_gpu *gpu, const hri_product *p, const hri_range ranges[2],
                          int64_t budget) {
    hri_method method =
        p->arithmetic == HRI_FLOATING ? for_floats(p, budget) : for_integers(gpu, p, ranges);
    method.spare = hri_min(HRI_KEPT_BYTES, hri_round_up(budget / 16 + 1, HRI_WORKSPACE_ALIGNMENT));
    return method;
}
