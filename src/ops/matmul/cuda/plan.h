/* Cuts a product into tiles that fit a memory budget, and orders them. It calls no CUDA function.
 */
#pragma once

#include "ops/matmul/cuda/tile.h"

enum { HRI_A, HRI_B, HRI_C, HRI_OPERANDS };

#define HRI_MAX_SLOTS 32

typedef struct hri_plan {
    hri_method method;
    hri_extent tile, tiles; /* a tile's size, and how many lie along each axis */
    /* A slot is device memory for one tile of a host operand. Device operands have none. */
    int slots[HRI_OPERANDS];
    int64_t slot_bytes[HRI_OPERANDS];
    /* A lane is a stream of tiles, with scratch memory of its own. */
    int lanes;
    int64_t scratch_bytes;
    int64_t bytes; /* in all */
    /* Transfers may take longer than the products, so the host must not pause between them. */
    bool needs_the_bus;
} hri_plan;

/* Chooses the method and the tiles. Unless the host `may_wait` for the GPU, floats do not go by
 * residues. False if even the smallest tiles need more than `budget`; plan->bytes then says how
 * much. */
HRI_EXPORT bool hri_plan_product(const hri_gpu *gpu, const hri_stack *stack,
                                 const hri_range ranges[2], int64_t budget, bool may_wait,
                                 hri_plan *plan);

/* Whether each tile waits for a survey of its values. */
static inline bool hri_plan_waits(const hri_plan *plan) {
    return plan->method.route == HRI_BY_RESIDUES && !hri_type_is_integer(plan->method.sum);
}

/* The row and column of the result's tile that is computed `index`-th. */
void hri_plan_order(const hri_plan *plan, int64_t index, int64_t *row, int64_t *col);

/* One operand of a product, as a tensor. */
hri_tensor hri_operand(const hri_product *product, int operand);

/* Points a host operand of `tile` at a compact copy at `data`, on `gpu`. Returns the copy's bytes.
 */
int64_t hri_relocate(hri_product *tile, int operand, int gpu, char *data);

/* Queues one step along k of a tile that is on the GPU; or measures it, as in tile.h.
 * Where k is cut, the steps add up in scratch memory, and the last one stores the tile's c. */
hr_status hri_plan_step(hri_queue queue, const hri_plan *plan, const hri_product *tile,
                        int64_t step, hri_arena *scratch);
