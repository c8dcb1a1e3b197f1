/* Which accesses are ordered before which.
 *
 * Each access is stamped with the worker's clock, which ticks whenever threads synchronise. A
 * barrier or a warp operation orders all that its threads did earlier. Named barriers, atomics and
 * volatile accesses release and acquire: what one thread did before a release is ordered before
 * what another does after any later acquire. That may hide a race, but never invents one. */
#pragma once

#include "cpu/machine/state.h"

enum { HRI_THREAD_BITS = 10, HRI_KIND_BITS = 2, HRI_SITE_BITS = 17, HRI_TIME_SHIFT = 29 };

static inline hri_time hri_time_of(hri_stamp stamp) {
    return stamp >> HRI_TIME_SHIFT;
}

static inline uint32_t hri_thread_of(hri_stamp stamp) {
    return stamp % (1u << HRI_THREAD_BITS);
}

/* After so many ticks in one launch, stamps say nothing. */
static inline bool hri_clock_has_run_out(const hri_worker *worker) {
    return worker->now >> (64 - HRI_TIME_SHIFT);
}

/* Due whenever the worker starts or resumes a block. */
void hri_order_begin_turn(hri_block *block, bool is_first);

void hri_order_block(hri_block *block);
void hri_order_lanes(hri_block *block, uint32_t warp, uint32_t lanes);
void hri_order_release(const hr_thread *thread);
void hri_order_acquire(const hr_thread *thread);

/* The number of the block that made an access to global memory. */
uint64_t hri_order_block_of(const hri_block *running, hri_stamp stamp);

/* Whether an earlier access is ordered before what the thread does now. */
bool hri_is_ordered(hri_stamp stamp, const hr_thread *thread, bool is_shared);
