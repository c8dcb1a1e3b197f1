#include "cpu/machine/barriers.h"

#include "cpu/machine/order.h"
#include "cpu/machine/report.h"

static hr_thread *thread_in(const hri_block *block, uint32_t warp, uint32_t lanes) {
    return &block->shown.threads[warp * HR_WARP + hri_first_of(lanes)];
}

static uint64_t given(const hr_thread *thread, hr_barrier_slot slot) {
    return thread->exchange->in[slot][thread->lane];
}

static const hr_thread *first_exited(const hri_block *block) {
    for (uint32_t at = 0; at < block->warp_count; at++)
        if (block->warps[at].live != block->warps[at].present)
            return thread_in(block, at, block->warps[at].present & ~block->warps[at].live);
    return NULL;
}

static void open_barrier(hri_block *block, hri_barrier *barrier) {
    const bool is_for_all = barrier->expected == block->warp_count && !barrier->was_passed;
    if (is_for_all) {
        hri_report_any_unwritten(block);
        if (block->has_exits && !block->worker->run->kernel->returns_early)
            hri_report_absence(barrier->first, first_exited(block));
        hri_order_block(block);
    }
    HRI_EACH_BIT(at, barrier->held) {
        hri_warp *warp = &block->warps[at];
        if (!is_for_all) {
            hri_order_acquire(thread_in(block, at, warp->held));
            hri_order_lanes(block, at, warp->present);
        }
        if (barrier->voters) {
            HRI_EACH_BIT(lane, warp->held) {
                warp->exchange->out[0][lane] = barrier->votes;
                warp->exchange->out[1][lane] = barrier->voters;
            }
        }
        warp->ready = warp->held;
        warp->held = 0;
    }
    *barrier = (hri_barrier){0};
}

static void open_if_due(hri_block *block, hri_barrier *barrier) {
    if (barrier->arrivals == barrier->expected ||
        (barrier->expected == block->warp_count && barrier->held == block->live_warps))
        open_barrier(block, barrier);
}

/* CUDA requires all threads of a block to reach the same __syncthreads(). Other barriers may
 * meet from two places, but that can explain a later race. */
static void check_place(const hr_thread *first, const hr_thread *thread) {
    if (thread->site == first->site)
        return;
    if (given(thread, HR_STYLE) & given(first, HR_STYLE) & HR_ALIGNED)
        hri_report_absence(first, thread);
    uint32_t *crossed = hri_block_of(thread)->crossed;
    if (crossed[0] == crossed[1] && !given(thread, HR_EXPECTED)) {
        crossed[0] = first->site;
        crossed[1] = thread->site;
    }
}

bool hri_barrier_arrive(hri_block *block, uint32_t number) {
    hri_warp *warp = &block->warps[number];
    const uint32_t lanes = warp->waiting[HR_AT_BARRIER];
    if (!lanes || lanes != warp->live)
        return false;
    const hr_thread *threads = &block->shown.threads[(size_t)number * HR_WARP];
    const hr_thread *first = &threads[hri_first_of(lanes)];
    const uint64_t id = given(first, HR_NUMBER), count = given(first, HR_EXPECTED);
    const uint64_t style = given(first, HR_STYLE);
    if (id >= HRI_BARRIERS || count % HR_WARP)
        hri_report_bad_barrier(first, id, count);
    hri_barrier *barrier = &block->barriers[id];
    const uint32_t expected = count ? (uint32_t)(count / HR_WARP) : block->warp_count;
    if (barrier->arrivals++ && barrier->expected != expected)
        hri_report_bad_barrier(first, id, count);
    barrier->expected = expected;
    HRI_EACH_BIT(lane, lanes) {
        if (given(&threads[lane], HR_NUMBER) != id)
            hri_report_absence(first, &threads[lane]);
        check_place(first, &threads[lane]);
        if (style & HR_VOTES) {
            barrier->votes += given(&threads[lane], HR_VOTE) != 0;
            barrier->voters++;
        }
    }
    if (count) {
        hri_order_lanes(block, number, warp->present);
        hri_order_release(first);
    } else if (barrier->first && !given(barrier->first, HR_EXPECTED) && id == 0) {
        check_place(barrier->first, first);
    }
    warp->waiting[HR_AT_BARRIER] = 0;
    if (style & HR_ONLY_ARRIVES) {
        barrier->was_passed = true;
        warp->ready = lanes;
    } else {
        barrier->first = barrier->first ? barrier->first : first;
        barrier->held |= 1u << number;
        warp->held = lanes;
    }
    open_if_due(block, barrier);
    return true;
}

void hri_barrier_after_exit(hri_block *block) {
    for (hri_barrier *each = block->barriers; each < block->barriers + HRI_BARRIERS; each++)
        if (each->held)
            open_if_due(block, each);
}

static void report_any_in_warp(const hri_block *block, uint32_t number) {
    const hri_warp *warp = &block->warps[number];
    const uint32_t at_barrier = warp->waiting[HR_AT_BARRIER];
    if (at_barrier)
        hri_report_absence(thread_in(block, number, at_barrier),
                           thread_in(block, number, warp->live & ~at_barrier));
    if (!warp->waiting[HR_MEETS])
        return;
    const hr_thread *waiter = thread_in(block, number, warp->waiting[HR_MEETS]);
    HRI_EACH_BIT(lane, waiter->mask & warp->live) {
        const hr_thread *other = thread_in(block, number, 1u << lane);
        if (other->mask != waiter->mask || other->collective != waiter->collective)
            hri_report_absence(waiter, other);
    }
}

void hri_barrier_report_deadlock(hri_block *block) {
    HRI_EACH_BIT(at, block->live_warps) {
        report_any_in_warp(block, at);
    }
    const hri_barrier *barrier = block->barriers;
    while (!barrier->held)
        barrier++;
    const uint32_t elsewhere = block->live_warps & ~barrier->held;
    if (!elsewhere)
        hri_report_absence(barrier->first, first_exited(block));
    const uint32_t other = hri_first_of(elsewhere);
    hri_report_absence(barrier->first, thread_in(block, other, block->warps[other].live));
}
