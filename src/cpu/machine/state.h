/* One launch on the CPU. Each worker runs whole blocks, and a block's threads take turns. */
#pragma once

#include <pthread.h>
#include <setjmp.h>

#include "core/device.h"
#include "handrail/_compile/support/cpu/abi.h"

enum { HRI_BARRIERS = 16 };

/* A worker's clock ticks whenever threads synchronise. See order.h. */
typedef uint64_t hri_time;

/* An access: its time, site, kind and thread. 0 is none. */
typedef uint64_t hri_stamp;

/* The history of a stretch of memory, in cells of 1 << shift bytes. */
typedef struct hri_history {
    struct hri_cell *cells;
    uint32_t shift;
} hri_history;

/* A thread's private state. */
typedef struct hri_lane {
    hri_time acquired, released;
    struct hri_copies *copies;
} hri_lane;

typedef struct hri_warp {
    uint32_t present, live, ready, held; /* lanes; held ones have arrived at a barrier */
    uint32_t waiting[HR_WAIT_COUNT];
    hri_time floor, synchronised, released, wrote;
    hri_time (*known)[HR_WARP]; /* by lane, when each other lane last met it; or NULL */
    hr_exchange *exchange;
} hri_warp;

typedef struct hri_barrier {
    uint32_t arrivals, expected; /* in warps */
    uint32_t held;               /* a bit for each warp */
    uint32_t votes, voters;
    bool was_passed; /* by a warp that only arrived */
    const hr_thread *first;
} hri_barrier;

/* A read of shared memory that nothing has written. */
typedef struct hri_unwritten {
    const hr_thread *thread; /* or NULL */
    uint32_t offset;
    hr_access access;
    uint32_t polls; /* since then */
} hri_unwritten;

typedef struct hri_block {
    hr_block shown; /* first, so that a thread leads to its block */
    struct hri_worker *worker;
    struct hri_block *next;
    uint64_t number;
    uint32_t thread_count, warp_count, shared_end;
    uint32_t live_warps; /* a bit for each */
    bool has_run, has_exits, has_copies, was_parked;
    char *memory; /* holds its shared memory, stacks and exchanges */
    hri_lane *lanes;
    hri_warp *warps;
    hri_barrier barriers[HRI_BARRIERS];
    hri_time start, floor, acquired, latest_acquire;
    hri_history history; /* of its shared memory */
    hri_unwritten unwritten;
    uint32_t crossed[2]; /* if these differ, they are the sites of two barriers that met */
    size_t turn;         /* its latest, in the worker's log */
} hri_block;

/* The times at which a block ran, in checked mode. */
typedef struct hri_turn {
    hri_time start, released;
    uint64_t block;
    size_t earlier; /* the block's turn before this, or else this one */
} hri_turn;

typedef struct hri_run {
    const hr_kernel *kernel;
    const hri_geometry *geometry;
    hr_block model;
    uint64_t block_count, batch;
    int workers;
    bool is_loop; /* it uses the kernel's run_block */
    _Atomic uint64_t next_block;
    atomic_int busy;
    atomic_bool has_caller;

    pthread_mutex_t lock; /* for all below */
    _Atomic uint64_t failed_block;
    _Atomic int64_t deadline; /* for the blocks before that one */
    hr_status status;
    char message[HRI_MESSAGE_BYTES];
    struct hri_line *lines;
    size_t line_count, line_room, printed_bytes;
} hri_run;

typedef struct hri_worker {
    hri_run *run;
    int number;
    uintptr_t stack_floor;
    hri_block *running; /* or NULL */
    hri_block *resident, *spare;
    uint64_t next_block, last_block; /* what is left of its batch */
    hri_time now;
    struct hri_pages *pages; /* the history of global memory */
    hri_turn *turns;
    size_t turn_count, turn_room;
    char *text; /* what printf is making */
    size_t text_room;
    const void *volatile fault_address;
    sigjmp_buf landing;
} hri_worker;

static inline hri_block *hri_block_of(const hr_thread *thread) {
    return (hri_block *)thread->block;
}

static inline hri_warp *hri_warp_of(const hr_thread *thread) {
    return &hri_block_of(thread)->warps[thread->index / HR_WARP];
}

static inline uint32_t hri_first_of(uint32_t bits) {
    return (uint32_t)__builtin_ctz(bits);
}

#define HRI_EACH_BIT(bit, bits)                                                                  \
    for (uint32_t bit##_left = (bits), bit; bit##_left && ((bit) = hri_first_of(bit##_left), 1); \
         bit##_left &= bit##_left - 1)
