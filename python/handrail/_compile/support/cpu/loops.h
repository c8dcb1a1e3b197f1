/* A kernel as a loop over a block's threads, whose shape is nx by ny by nz. */
#pragma once

#include "thread.h"

#define HR_EACH_THREAD                    \
    for (uint32_t z = 0; z < nz; z++)     \
        for (uint32_t y = 0; y < ny; y++) \
            for (uint32_t x = 0; x < nx; x++)

/* For a grid-stride loop. `over` says which threads have ended. */
#define HR_EACH_LAP                  \
    bool over[1024];                 \
    uint32_t left = nx * ny * nz;    \
    __builtin_memset(over, 0, left); \
    for (uint64_t lap = 0; left; hr_after_lap(b), lap++)
#define HR_NONE_IS_OVER (left == nx * ny * nz)
#define HR_IS_OVER (over + (z * ny + y) * nx)[x]
#define HR_SKIP_IF_OVER \
    if (HR_IS_OVER)     \
    continue
#define HR_NOTE_OVER HR_IS_OVER = true, left--

HR_INLINE void hr_after_lap(hr_block *b) {
    if (HR_RARELY(--b->fuel < 0))
        b->services.poll(b->threads);
}

HR_INLINE hr_thread *hr_thread_at(const hr_block *b, uint32_t x, uint32_t y, uint32_t z) {
    return &b->threads[(z * b->shape[1] + y) * b->shape[0] + x];
}

/* For a block whose checks may not all hold. */
static __attribute__((noinline, unused)) void hr_run_each(hr_block *b, hr_function *kernel) {
    for (uint32_t at = 0, count = b->shape[0] * b->shape[1] * b->shape[2]; at < count; at++)
        kernel(&b->threads[at], b->threads[at].stack);
}
