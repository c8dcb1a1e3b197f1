#include "ops/matmul/cuda/plan.h"

#include "cuda/link.h"
#include "ops/matmul/cuda/moduli.h"

#define MAX_EDGE (INT64_C(1) << 30)
/* Some cuBLAS kernels put the batch on a grid's z axis. */
#define MAX_BATCH 65535
#define MEBIBYTES(count) ((int64_t)(count) << 20)
/* Moving no more than this, a call gains less from overlap than tiles and a thread cost. */
#define SMALL_BYTES MEBIBYTES(64)
/* With fewer multiply-adds for each byte that moves, the bus limits a product, and not the GPU. */
#define BUS_TERMS_PER_BYTE 512
#define BANDS 16
#define LEAST_BAND 512

hri_tensor hri_operand(const hri_product *p, int operand) {
    return operand == HRI_A   ? hri_matrix_tensor(p->a, p->batch, p->m, p->k)
           : operand == HRI_B ? hri_matrix_tensor(p->b, p->batch, p->k, p->n)
                              : hri_matrix_tensor(p->c, p->batch, p->m, p->n);
}

int64_t hri_relocate(hri_product *tile, int operand, int gpu, char *data) {
    hri_matrix *matrix = operand == HRI_A ? &tile->a : operand == HRI_B ? &tile->b : &tile->c;
    if (matrix->gpu != HRI_HOST)
        return 0;
    hri_tensor host = hri_operand(tile, operand), copy;
    int64_t bytes = hri_tensor_compact_like(&host, &copy);
    copy.data = data;
    copy.gpu = gpu;
    *matrix = hri_tensor_matrix(&copy);
    return hri_round_up(bytes, HRI_WORKSPACE_ALIGNMENT);
}

static hr_status multiply_tile(hri_queue queue, const hri_method *method, const hri_product *tile,
                               hri_arena *arena) {
    switch (method->route) {
    case HRI_BY_BLAS:
        return hri_tile_by_blas(queue, method, tile, arena);
    case HRI_BY_DOTS:
        return hri_tile_by_dots(queue, method, tile, arena);
    case HRI_BY_BLOCKS:
        return hri_tile_by_blocks(queue, method, tile, arena);
    case HRI_BY_FUSED_LIMBS:
        return hri_tile_by_fused_limbs(queue, method, tile, arena);
    case HRI_BY_RESIDUES:
        return hri_tile_by_residues(queue, method, tile, arena);
    default:
        return hri_tile_by_limbs(queue, method, tile, arena);
    }
}

hr_status hri_plan_step(hri_queue queue, const hri_plan *plan, const hri_product *tile,
                        int64_t step, hri_arena *scratch) {
    if (tile->k == 0) {
        hri_matrix zeros = {.type = HRI_BOOL};
        hri_arena_take(scratch, 1); /* an arena needs a base to do more than measure */
        return scratch->base ? hri_tile_store(queue, tile, zeros) : HR_OK;
    }
    if (plan->tiles.k == 1)
        return multiply_tile(queue, &plan->method, tile, scratch);
    hri_matrix sums = hri_arena_matrix(scratch, plan->method.sum, tile->c.gpu,
                                       (hri_shape){tile->batch, tile->m, tile->n});
    hri_product partial = hri_tile_into(tile, sums, step > 0);
    HRI_TRY(multiply_tile(queue, &plan->method, &partial, scratch));
    return scratch->base && step == plan->tiles.k - 1 ? hri_tile_store(queue, tile, sums) : HR_OK;
}

static int64_t total_bytes(const hri_plan *plan) {
    int64_t bytes = plan->lanes * plan->scratch_bytes;
    for (int i = 0; i < HRI_OPERANDS; i++)
        bytes += plan->slots[i] * plan->slot_bytes[i];
    return bytes;
}

/* Fills in the rest of a plan for its tile size, with just enough slots to overlap transfers. */
static void measure(const hri_product *p, hri_plan *plan) {
    hri_extent size = plan->tile;
    plan->tiles = (hri_extent){hri_ceil_div(p->batch, size.batch), hri_ceil_div(p->m, size.m),
                               hri_ceil_div(p->n, size.n), hri_max(hri_ceil_div(p->k, size.k), 1)};
    bool single = plan->tiles.batch * plan->tiles.m * plan->tiles.n * plan->tiles.k == 1;
    hri_product tile = hri_product_part(p, (hri_extent){0}, size);
    for (int i = 0; i < HRI_OPERANDS; i++) {
        plan->slot_bytes[i] = p->k > 0 || i == HRI_C ? hri_relocate(&tile, i, 0, NULL) : 0;
        plan->slots[i] = plan->slot_bytes[i] == 0 ? 0 : single ? 1 : 2;
    }
    hri_arena scratch = {0};
    hri_plan_step((hri_queue){0}, plan, &tile, 0, &scratch);
    plan->lanes = 1;
    plan->scratch_bytes = scratch.used;
    plan->bytes = total_bytes(plan);
}

static int64_t moved_bytes(const hri_plan *plan) {
    return plan->slot_bytes[HRI_A] + plan->slot_bytes[HRI_B] + plan->slot_bytes[HRI_C];
}

/* k stays whole as long as it reasonably can: then each row of a and column of b is sent once. */
static bool halve(hri_extent *tile) {
    int64_t *longer = tile->m >= tile->n ? &tile->m : &tile->n;
    int64_t *edge = tile->batch > 1                          ? &tile->batch
                    : tile->k > 16 * *longer || *longer == 1 ? &tile->k
                                                             : longer;
    if (*edge == 1)
        return false;
    *edge = hri_round_up(hri_ceil_div(*edge, 2), *edge > 512 ? 128 : 1);
    return true;
}

/* Floats by residues need wide tiles, so they give up a long k first. */
static bool shrink(hri_plan *plan) {
    hri_extent *tile = &plan->tile, half = *tile;
    if (!halve(&half))
        return false;
    if (hri_plan_waits(plan) && hri_fills_tensor_cores(*tile) && !hri_fills_tensor_cores(half) &&
        tile->k > 2 * hri_min(tile->m, tile->n))
        tile->k = hri_round_up(hri_ceil_div(tile->k, 2), 128);
    else
        *tile = half;
    return true;
}

/* Nothing overlaps the first tile's upload or the last one's download, so a tile should be a small
 * part of the whole, yet large enough to fill the GPU. */
static bool too_coarse(const hri_plan *plan, int64_t whole) {
    int64_t moved = moved_bytes(plan);
    /* Each tile by residues reduces its operands anew, which larger tiles do less often. */
    int64_t edge = plan->method.route == HRI_BY_RESIDUES ? 4096 : 2048;
    bool wide = hri_max(plan->tile.m, plan->tile.n) > edge || plan->tile.batch > 1;
    return moved > MEBIBYTES(8) && (moved > whole / 5 || moved > MEBIBYTES(wide ? 128 : 1024));
}

/* `plan` has one tile so far. A complex term is four real ones, which only residues count: they
 * need square tiles, and cuBLAS does as well on bands. */
static bool is_limited_by_bus(const hri_product *p, const hri_plan *plan) {
    bool fourfold = plan->method.route == HRI_BY_RESIDUES && hri_type_is_complex(p->a.type);
    return hri_terms(p) * (double)plan->tile.batch * (fourfold ? 4 : 1) <
           BUS_TERMS_PER_BYTE * (double)moved_bytes(plan);
}

/* Where the bus is the limit, one operand goes up whole and the other follows in bands. Their rows
 * are long, which copies quickest, and little is left to do after the last upload. `plan` has one
 * tile so far, and keeps it if bands do not suit. */
static bool cut_into_bands(const hri_product *p, int64_t budget, hri_plan *plan) {
    if (p->batch > 1 || plan->tiles.k > 1)
        return false;
    hri_plan bands = *plan;
    bool by_rows = p->m == p->n ? !hri_runs_down(&p->c) : p->m > p->n;
    int64_t *edge = by_rows ? &bands.tile.m : &bands.tile.n;
    if (*edge < INT64_C(4) * LEAST_BAND)
        return false;
    *edge = hri_max(hri_round_up(*edge / BANDS, 128), LEAST_BAND);
    measure(p, &bands);
    int64_t band_bytes = moved_bytes(&bands) - bands.slot_bytes[by_rows ? HRI_B : HRI_A];
    if (bands.bytes > budget || moved_bytes(&bands) > MEBIBYTES(1024) ||
        band_bytes > MEBIBYTES(128))
        return false;
    *plan = bands;
    return true;
}

static void add_slots(hri_plan *plan, int operand, int64_t wanted, int64_t budget) {
    if (plan->slots[operand] == 0)
        return;
    int64_t affordable = plan->slots[operand] + (budget - plan->bytes) / plan->slot_bytes[operand];
    plan->slots[operand] =
        (int)hri_max(plan->slots[operand], hri_min(hri_min(wanted, affordable), HRI_MAX_SLOTS));
    plan->bytes = total_bytes(plan);
}

/* Spends what is left of the budget, on what helps most first. */
static void enlarge(hri_plan *plan, int64_t budget) {
    const hri_extent tiles = plan->tiles;
    int64_t results = tiles.batch * tiles.m * tiles.n;
    if (results > 1 && tiles.k == 1 &&
        plan->bytes + (HRI_LINK_LANES - 1) * plan->scratch_bytes <= budget) {
        plan->lanes = HRI_LINK_LANES; /* one lane's tile fills the gaps at the end of the other's */
        plan->bytes = total_bytes(plan);
    }
    add_slots(plan, HRI_C, hri_min(results, 4), budget);
    if (tiles.k == 1 && tiles.m > 1 && tiles.n > 1) {
        add_slots(plan, HRI_A, tiles.m, budget);
        if (tiles.n <= HRI_MAX_SLOTS)
            add_slots(plan, HRI_B, tiles.n, budget);
    }
    add_slots(plan, HRI_C, hri_min(results, 16), budget);
}

static bool stays(const hri_plan *plan, int operand, int64_t tiles) {
    return plan->slots[operand] == 0 || plan->slots[operand] >= tiles;
}

/* Whether no part of a or b crosses the bus twice. */
static bool sends_once(const hri_plan *plan) {
    const hri_extent tiles = plan->tiles;
    if (plan->slots[HRI_A] + plan->slots[HRI_B] == 0 || tiles.m * tiles.n == 1)
        return true;
    return tiles.k == 1 && (stays(plan, HRI_A, tiles.m) || stays(plan, HRI_B, tiles.n));
}

static bool cut(const hri_stack *stack, const hri_method *method, int64_t budget, hri_plan *plan) {
    const hri_product *p = &stack->first;
    int64_t k = hri_max(p->k, 1);
    *plan = (hri_plan){.method = *method,
                       .tile = {hri_min(p->batch, MAX_BATCH), hri_min(p->m, MAX_EDGE),
                                hri_min(p->n, MAX_EDGE),
                                hri_ceil_div(k, hri_ceil_div(k, method->max_k))}};
    measure(p, plan);
    int64_t whole = moved_bytes(plan);
    bool small = (double)whole * (double)hri_stack_count(stack) <= SMALL_BYTES;
    bool bus_limits = is_limited_by_bus(p, plan);
    if (small || !bus_limits || !cut_into_bands(p, budget, plan))
        while ((plan->bytes > budget || (!small && too_coarse(plan, whole))) && shrink(plan))
            measure(p, plan);
    if (plan->bytes > budget)
        return false;
    if (whole > 0)
        enlarge(plan, budget);
    plan->needs_the_bus = bus_limits || !sends_once(plan);
    return true;
}

/* Residues take more memory than their rivals, and so may be left with tiles that are too small. */
static bool improves_on(const hri_product *p, const hri_plan *residues, const hri_plan *rival) {
    if (hri_forced_route == HRI_BY_RESIDUES)
        return true;
    if (residues->needs_the_bus)
        return false;
    hri_product tile = hri_product_part(p, (hri_extent){0}, residues->tile),
                rival_tile = hri_product_part(p, (hri_extent){0}, rival->tile);
    if (p->arithmetic == HRI_FLOATING)
        return hri_fills_tensor_cores(residues->tile) &&
               hri_residues_repay(&tile, HRI_USUAL_MODULI);
    return hri_residues_beat(&tile, residues->method.moduli, &rival_tile, &rival->method);
}

bool hri_plan_product(const hri_gpu *gpu, const hri_stack *stack, const hri_range ranges[2],
                      int64_t budget, bool may_wait, hri_plan *plan) {
    const hri_product *p = &stack->first;
    hri_method method = hri_method_for(gpu, p, ranges, budget);
    if (!cut(stack, &method, budget, plan))
        return false;
    hri_plan residues;
    if (hri_method_try_residues(gpu, p, ranges, &method) &&
        cut(stack, &method, budget, &residues) && (may_wait || !hri_plan_waits(&residues)) &&
        improves_on(p, &residues, plan))
        *plan = residues;
    return true;
}

void hri_plan_order(const hri_plan *plan, int64_t index, int64_t *row, int64_t *col) {
    int64_t rows = plan->tiles.m, cols = plan->tiles.n;
    if (!stays(plan, HRI_A, rows) || !stays(plan, HRI_B, cols)) {
        /* A band of a's rows stays on the GPU while all of b passes by. */
        int64_t band = stays(plan, HRI_A, rows) ? rows : plan->slots[HRI_A];
        int64_t top = index / (band * cols) * band, height = hri_min(band, rows - top);
        *row = top + (index - top * cols) % height;
        *col = (index - top * cols) / height;
        return;
    }
    /* Everything stays. The finished part grows as a square, so that each upload brings more work
     * than the last, and computing overtakes the bus as early as it can. */
    int64_t side = hri_min(rows, cols);
    if (index >= side * side) {
        *row = rows > cols ? index / side : index % side;
        *col = rows > cols ? index % side : index / side;
        return;
    }
    int64_t done = (int64_t)sqrt((double)index), along = index - done * done;
    *row = along < done ? done : along - done;
    *col = along < done ? along : done;
}
