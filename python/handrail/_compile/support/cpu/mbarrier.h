/* An mbarrier, as its 64 bits of shared memory. One host thread runs all of a block. */
#pragma once

#include "thread.h"

typedef struct hr_mbarrier {
    int64_t pending : 21, bytes : 22;
    uint64_t expected : 20, phase : 1;
} hr_mbarrier;

HR_INLINE void hr_mbarrier_settle(hr_mbarrier *m) {
    if (m->pending == 0 && m->bytes == 0) {
        m->phase ^= 1;
        m->pending = m->expected;
    }
}

/* Gives the state before: the phase in bit 0, and above it the pending count. */
HR_INLINE uint64_t hr_mbarrier_arrive(hr_mbarrier *m, uint32_t count, bool drops) {
    const uint64_t state = (uint64_t)m->pending << 1 | m->phase;
    m->expected -= drops ? count : 0;
    m->pending -= count;
    hr_mbarrier_settle(m);
    return state;
}

HR_INLINE void hr_mbarrier_expect(hr_mbarrier *m, int64_t bytes) {
    m->bytes += bytes;
    hr_mbarrier_settle(m);
}
