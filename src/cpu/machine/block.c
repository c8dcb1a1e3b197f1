#include "cpu/machine/block.h"

#include <stdlib.h>

#include "cpu/machine/barriers.h"
#include "cpu/machine/order.h"
#include "cpu/machine/report.h"
#include "cpu/machine/stop.h"

/* A turn ends when its rounds have cost this much. */
enum { TURN = 256, SPINNING_ROUND = 32, LINGERING_ROUND = 1 };

/* ---- A block's memory, which later blocks use again ---- */

static size_t whole_lines(size_t bytes) {
    return (bytes + 127) / 128 * 128;
}

static void *allocate(hri_worker *worker, size_t bytes) {
    return hri_worker_need(worker, aligned_alloc(128, whole_lines(bytes)), bytes);
}

static void *allocate_zeros(hri_worker *worker, size_t bytes) {
    return memset(allocate(worker, bytes), 0, bytes);
}

static void set_up_threads(hri_block *block, char *stacks, size_t stride) {
    hr_block *shown = &block->shown;
    hr_thread *thread = shown->threads;
    uint32_t index = 0;
    for (uint32_t z = 0; z < shown->shape[2]; z++)
        for (uint32_t y = 0; y < shown->shape[1]; y++)
            for (uint32_t x = 0; x < shown->shape[0]; x++, index++) {
                hri_warp *warp = &block->warps[index / HR_WARP];
                warp->present |= 1u << index % HR_WARP;
                thread[index] = (hr_thread){.block = shown,
                                            .exchange = warp->exchange,
                                            .stack = stacks + index * stride,
                                            .index = index,
                                            .lane = index % HR_WARP,
                                            .id = {x, y, z}};
            }
}

/* The block is listed first, so that all is freed if memory runs out. */
static void add_spare(hri_worker *worker) {
    const hri_run *run = worker->run;
    hri_block *block = worker->spare = allocate_zeros(worker, sizeof *block);
    hr_block *shown = &block->shown;
    *shown = run->model;
    shown->worker = (uint32_t)worker->number;
    shown->host_stack_floor = worker->stack_floor;
    block->worker = worker;
    const uint32_t threads = shown->shape[0] * shown->shape[1] * shown->shape[2];
    const uint32_t warps = (threads + HR_WARP - 1) / HR_WARP;
    const bool waits = !run->is_loop;
    block->shared_end = HR_RESERVED_SHARED + shown->shared_bytes;
    block->lanes = allocate_zeros(worker, threads * sizeof(hri_lane));
    block->warps = allocate_zeros(worker, warps * sizeof(hri_warp));
    block->thread_count = threads;
    block->warp_count = warps;
    shown->threads = allocate(worker, threads * sizeof(hr_thread));
    /* Nothing else may lie in the window of shared addresses. Most of it is never touched. */
    const size_t stride = waits ? whole_lines(shown->stack_bytes) : 0;
    const size_t stacks = waits ? threads * stride : whole_lines(shown->stack_bytes);
    block->memory = allocate(worker, HR_SHARED_WINDOW + HR_RESERVED_SHARED + stacks +
                                         (waits ? warps * sizeof(hr_exchange) : 0));
    /* Swizzled layouts count on the alignment of generic addresses too. */
    shown->shared = block->memory + (-(uintptr_t)block->memory % HR_RESERVED_SHARED);
    char *after = shown->shared + HR_SHARED_WINDOW;
    for (uint32_t at = 0; waits && at < warps; at++)
        block->warps[at].exchange = (hr_exchange *)(after + stacks) + at;
    set_up_threads(block, after, stride);
}

void hri_blocks_free(hri_block *blocks) {
    for (hri_block *block = blocks, *next; block; block = next) {
        next = block->next;
        for (uint32_t at = 0; at < block->warp_count; at++)
            free(block->warps[at].known);
        for (uint32_t at = 0; block->has_copies && at < block->thread_count; at++)
            free(block->lanes[at].copies);
        free(block->lanes);
        free(block->warps);
        free(block->shown.threads);
        free(block->memory);
        free(block->history.cells);
        free(block);
    }
}

static void reset_threads(hri_block *block) {
    for (uint32_t at = 0; at < block->thread_count; at++) {
        hr_thread *thread = &block->shown.threads[at];
        *(uint32_t *)thread->stack = 0;
        thread->seen = thread->seen_before = thread->patience = 0;
    }
    for (uint32_t at = 0; block->has_copies && at < block->thread_count; at++) {
        free(block->lanes[at].copies);
        block->lanes[at].copies = NULL;
    }
    for (uint32_t at = 0; at < block->warp_count; at++)
        block->warps[at].live = block->warps[at].ready = block->warps[at].present;
    block->live_warps = (uint32_t)((UINT64_C(1) << block->warp_count) - 1);
    block->has_exits = block->has_copies = false;
    memset(block->barriers, 0, sizeof block->barriers);
    memset(block->crossed, 0, sizeof block->crossed);
}

void hri_block_begin(hri_worker *worker, uint64_t number) {
    if (!worker->spare)
        add_spare(worker);
    hri_block *block = worker->spare, **last = &worker->resident;
    worker->spare = block->next;
    while (*last)
        last = &(*last)->next;
    *last = block;
    block->next = NULL;
    block->number = number;
    const uint32_t *grid = block->shown.grid;
    const uint64_t row = number < grid[0] ? 0 : number / grid[0];
    block->shown.id[0] = (uint32_t)(number - row * grid[0]);
    block->shown.id[1] = (uint32_t)row % grid[1];
    block->shown.id[2] = (uint32_t)row / grid[1];
    block->has_run = false;
    if (!worker->run->is_loop)
        reset_threads(block);
}

/* ---- Taking turns ---- */

static void run_ready_lanes(hri_block *block, uint32_t number) {
    hr_function *const resume = block->worker->run->kernel->resume;
    hri_warp *warp = &block->warps[number];
    hr_thread *threads = &block->shown.threads[(size_t)number * HR_WARP];
    HRI_EACH_BIT(lane, warp->ready) {
        warp->waiting[resume(&threads[lane], threads[lane].stack)] |= 1u << lane;
    }
    warp->ready = 0;
    const uint32_t ended = warp->waiting[HR_RETURNED] | warp->waiting[HR_EXITED];
    if (!ended)
        return;
    warp->waiting[HR_RETURNED] = warp->waiting[HR_EXITED] = 0;
    warp->live &= ~ended;
    block->has_exits = true;
    if (!warp->live) {
        block->live_warps &= ~(1u << number);
        hri_barrier_after_exit(block);
    }
}

/* The lanes may be at different instructions of one kind. Those that have exited are not needed. */
static bool meet(hri_block *block, uint32_t number) {
    hri_warp *warp = &block->warps[number];
    const hr_thread *threads = &block->shown.threads[(size_t)number * HR_WARP];
    for (uint32_t left = warp->waiting[HR_MEETS]; left;) {
        const hr_thread *first = &threads[hri_first_of(left)];
        if (!(first->mask >> first->lane & 1))
            hri_report_bad_mask(first);
        uint32_t lanes = 0;
        HRI_EACH_BIT(lane, first->mask & left) {
            if (threads[lane].mask == first->mask && threads[lane].collective == first->collective)
                lanes |= 1u << lane;
        }
        left &= ~lanes;
        if (lanes != (first->mask & warp->live))
            continue;
        warp->exchange->lanes = lanes;
        if (first->collective)
            first->collective(warp->exchange);
        hri_order_lanes(block, number, first->mask);
        warp->waiting[HR_MEETS] &= ~lanes;
        warp->ready |= lanes;
    }
    return warp->ready;
}

/* The lanes that are furthest behind go first, which brings a warp together again. */
static bool step(hri_block *block, uint32_t number) {
    hri_warp *warp = &block->warps[number];
    const hr_thread *threads = &block->shown.threads[(size_t)number * HR_WARP];
    uint32_t least = UINT32_MAX, lanes = 0;
    HRI_EACH_BIT(lane, warp->waiting[HR_STEPS]) {
        if (threads[lane].mask < least) {
            least = threads[lane].mask;
            lanes = 0;
        }
        lanes |= (uint32_t)(threads[lane].mask == least) << lane;
    }
    warp->exchange->lanes = warp->ready = lanes;
    warp->waiting[HR_STEPS] &= ~lanes;
    return lanes;
}

static void burn(hri_block *block, int32_t fuel) {
    block->shown.fuel -= fuel;
    if (block->shown.fuel < 0)
        hri_worker_poll(block->worker);
}

/* Runs a warp until it needs another. Gives what that adds to the cost of the round. */
static uint32_t run_warp(hri_block *block, uint32_t number) {
    hri_warp *warp = &block->warps[number];
    while (warp->ready) {
        burn(block, 4);
        run_ready_lanes(block, number);
        if (hri_barrier_arrive(block, number)) /* After it, the first warp goes first. */
            return 0;
        if (!meet(block, number))
            step(block, number);
    }
    const uint32_t spinning = warp->waiting[HR_SPINS], lingering = warp->waiting[HR_LINGERS];
    warp->ready = spinning | lingering;
    warp->waiting[HR_SPINS] = warp->waiting[HR_LINGERS] = 0;
    return (spinning ? SPINNING_ROUND : 0) | (lingering ? LINGERING_ROUND : 0);
}

static void take_turn(hri_block *block) {
    for (uint32_t cost = 0; block->live_warps && cost < TURN;) {
        uint32_t round = 0, ran = 0;
        HRI_EACH_BIT(at, block->live_warps) {
            ran |= block->warps[at].ready;
            round |= run_warp(block, at);
        }
        if (!ran)
            hri_barrier_report_deadlock(block);
        cost += round;
    }
}

bool hri_block_run(hri_block *block) {
    const hr_kernel *kernel = block->worker->run->kernel;
    block->worker->running = block;
    hri_order_begin_turn(block, !block->has_run);
    block->has_run = true;
    burn(block, 4);
    if (block->worker->run->is_loop)
        kernel->run_block(&block->shown);
    else
        take_turn(block);
    hri_report_any_unwritten(block);
    return !block->live_warps;
}
