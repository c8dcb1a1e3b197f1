#include "cpu/machine/order.h"

#include <stdlib.h>

#include "cpu/machine/stop.h"

static hri_time tick(hri_block *block) {
    return ++block->worker->now;
}

static hri_time later(hri_time one, hri_time other) {
    return one > other ? one : other;
}

/* Times only grow, so nothing that an earlier block left here needs clearing. */
static void begin_block(hri_block *block) {
    block->start = block->floor = tick(block);
    block->acquired = block->latest_acquire = 0;
    block->was_parked = false;
}

void hri_order_begin_turn(hri_block *block, bool is_first) {
    hri_worker *worker = block->worker;
    if (is_first)
        begin_block(block);
    if (!block->shown.watch || (!is_first && block->turn + 1 == worker->turn_count))
        return;
    if (worker->turn_count == worker->turn_room) {
        const size_t room = 2 * worker->turn_room + 64, bytes = room * sizeof(hri_turn);
        worker->turns = hri_worker_need(worker, realloc(worker->turns, bytes), bytes);
        worker->turn_room = room;
    }
    const size_t turn = worker->turn_count++;
    worker->turns[turn] = (hri_turn){.start = is_first ? block->start : tick(block),
                                     .block = block->number,
                                     .earlier = is_first ? turn : block->turn};
    block->was_parked = !is_first;
    block->turn = turn;
}

void hri_order_block(hri_block *block) {
    block->floor = tick(block);
    block->acquired = block->latest_acquire;
}

static void share_knowledge(hri_block *block, hri_warp *warp, uint32_t lanes, hri_time now) {
    const size_t bytes = HR_WARP * sizeof *warp->known;
    if (!warp->known)
        warp->known = hri_worker_need(block->worker, calloc(1, bytes), bytes);
    hri_time joined[HR_WARP] = {0};
    HRI_EACH_BIT(lane, lanes & warp->live) {
        for (int other = 0; other < HR_WARP; other++)
            joined[other] = later(joined[other], warp->known[lane][other]);
    }
    HRI_EACH_BIT(lane, lanes) {
        joined[lane] = now;
    }
    HRI_EACH_BIT(lane, lanes & warp->live) {
        memcpy(warp->known[lane], joined, sizeof joined);
    }
}

void hri_order_lanes(hri_block *block, uint32_t number, uint32_t lanes) {
    hri_warp *warp = &block->warps[number];
    hri_lane *states = &block->lanes[(size_t)number * HR_WARP];
    lanes &= warp->present;
    warp->synchronised = tick(block);
    if (lanes == warp->present)
        warp->floor = warp->synchronised;
    else
        share_knowledge(block, warp, lanes, warp->synchronised);
    if (!block->latest_acquire)
        return;
    hri_time acquired = 0;
    HRI_EACH_BIT(lane, lanes) {
        acquired = later(acquired, states[lane].acquired);
    }
    HRI_EACH_BIT(lane, lanes) {
        states[lane].acquired = acquired;
    }
}

void hri_order_release(const hr_thread *thread) {
    hri_block *block = hri_block_of(thread);
    hri_warp *warp = hri_warp_of(thread);
    const hri_time now = block->lanes[thread->index].released = tick(block);
    warp->released = warp->synchronised;
    if (!block->shown.watch)
        return;
    /* Other blocks take it for a release by the whole block. */
    hri_turn *turns = block->worker->turns;
    turns[block->turn].released = now;
    for (size_t at = block->turn; turns[at].earlier != at; at = turns[at].earlier) {
        if (turns[turns[at].earlier].released == UINT64_MAX)
            break;
        turns[turns[at].earlier].released = UINT64_MAX;
    }
}

void hri_order_acquire(const hr_thread *thread) {
    hri_block *block = hri_block_of(thread);
    block->latest_acquire = block->lanes[thread->index].acquired = tick(block);
}

static const hri_turn *turn_at(const hri_worker *worker, hri_time time) {
    size_t low = 0, high = worker->turn_count;
    while (high - low > 1) {
        const size_t middle = (low + high) / 2;
        *(worker->turns[middle].start <= time ? &low : &high) = middle;
    }
    return &worker->turns[low];
}

uint64_t hri_order_block_of(const hri_block *running, hri_stamp stamp) {
    const hri_time time = hri_time_of(stamp);
    return time >= running->start && !running->was_parked ? running->number
                                                          : turn_at(running->worker, time)->block;
}

bool hri_is_ordered(hri_stamp stamp, const hr_thread *thread, bool is_shared) {
    const hri_block *block = hri_block_of(thread);
    const hri_time time = hri_time_of(stamp), acquired = block->lanes[thread->index].acquired;
    if (!is_shared && stamp && hri_order_block_of(block, stamp) != block->number)
        return time < later(acquired, block->acquired) &&
               time < turn_at(block->worker, time)->released;
    const uint32_t other = hri_thread_of(stamp);
    if (time < block->floor || other == thread->index)
        return true;
    const hri_warp *warp = &block->warps[other / HR_WARP];
    if (warp == hri_warp_of(thread) &&
        (time < warp->floor || (warp->known && time < warp->known[thread->lane][other % HR_WARP])))
        return true;
    return time < acquired && time < later(block->lanes[other].released, warp->released);
}
