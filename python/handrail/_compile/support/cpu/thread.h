/* What translated functions are made of. In each, `t` is the thread and `b` is its block. */
#pragma once

#include "abi.h"

#define HR_INLINE static inline __attribute__((always_inline, unused))
#define HR_RARELY(condition) __builtin_expect(!!(condition), 0)
/* Keeps a branch from becoming arithmetic on conditions. It is no instruction. */
#define HR_APART __asm__ volatile("")

#define HR_LANE (t->lane)
#define HR_IN(slot) (t->exchange->in[slot][t->lane])
#define HR_OUT(slot) (t->exchange->out[slot][t->lane])

enum { HR_LAPS = 4096, HR_PATIENCE = 1024 };

typedef unsigned __int128 uint128_t;

/* ---- Memory ---- */

#define HR_ACCESS(...) ((hr_access){__VA_ARGS__})

/* One test finds both a misaligned address and the checked mode. */
HR_INLINE char *hr_read_global(hr_thread *t, uint64_t watch, uint64_t address, hr_access access) {
    if (HR_RARELY((address & (access.bytes - 1u)) | watch))
        t->block->services.generic.read(t, address, access);
    return (char *)address;
}

/* The copy lets the value stay in registers on the usual path. */
HR_INLINE char *hr_write_global(hr_thread *t, uint64_t watch, uint64_t address, hr_access access,
                                const void *value) {
    if (HR_RARELY((address & (access.bytes - 1u)) | watch)) {
        char copy[32];
        __builtin_memcpy(copy, value, access.bytes);
        t->block->services.generic.write(t, address, access, copy);
    }
    return (char *)address;
}

HR_INLINE char *hr_aligned(hr_thread *t, uint64_t address, hr_access access) {
    if (HR_RARELY(address & (access.bytes - 1u)))
        t->block->services.fail_misaligned(t, address, access);
    return (char *)address;
}

HR_INLINE bool hr_is_shared(const hr_block *b, uint64_t address) {
    return address - (uint64_t)b->shared < HR_SHARED_WINDOW;
}

HR_INLINE bool hr_is_local(const hr_thread *t, uint64_t address) {
    return address - (uint64_t)t->stack < t->block->stack_bytes;
}

HR_INLINE char *hr_read_generic(hr_thread *t, uint64_t address, hr_access access) {
    return hr_read_global(t, t->block->watch | -(uint64_t)hr_is_shared(t->block, address), address,
                          access);
}

HR_INLINE char *hr_write_generic(hr_thread *t, uint64_t address, hr_access access,
                                 const void *value) {
    return hr_write_global(t, t->block->watch | -(uint64_t)hr_is_shared(t->block, address), address,
                           access, value);
}

HR_INLINE char *hr_local(hr_thread *t, uint64_t address, hr_access access) {
    if (HR_RARELY(!hr_is_local(t, address) || address & (access.bytes - 1u)))
        t->block->services.fail(t, access.site, HR_BAD_LOCAL);
    return (char *)address;
}

/* A load of shared memory that is checked only if its value is used. */
typedef struct hr_doubt {
    uint32_t offset;
    hr_access access;
} hr_doubt;

static __attribute__((noinline, unused)) void hr_check_doubts(hr_thread *t, const hr_doubt *doubts,
                                                              uint64_t due) {
    for (; due; due &= due - 1) {
        const hr_doubt *doubt = &doubts[__builtin_ctzll(due)];
        t->block->services.shared.read(t, doubt->offset, doubt->access);
    }
}

/* Gives those that are still unchecked. */
HR_INLINE uint64_t hr_settle(hr_thread *t, const hr_doubt *doubts, uint64_t unchecked,
                             uint64_t used) {
    if (unchecked & used)
        hr_check_doubts(t, doubts, unchecked & used);
    return unchecked & ~used;
}

/* ---- Atomics ---- */

#define HR_PEEK(at) __atomic_load_n(at, __ATOMIC_RELAXED)
#define HR_SWAP(at, old, value) \
    __atomic_compare_exchange_n(at, old, value, true, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)

/* Not every CPU can move 16 bytes at once. */
extern bool hr_is_locked;

/* A bad address must fault before the lock is held. */
HR_INLINE void hr_lock_for(const void *at, bool writes) {
    if (writes)
        __atomic_fetch_or((volatile char *)at, 0, __ATOMIC_RELAXED);
    (void)*(const volatile char *)at;
    while (__atomic_test_and_set(&hr_is_locked, __ATOMIC_ACQUIRE))
        continue;
}

HR_INLINE void hr_unlock(void) {
    __atomic_clear(&hr_is_locked, __ATOMIC_RELEASE);
}

#define HR_IF_SIZED(type, ...)   \
    if (bytes == sizeof(type)) { \
        typedef type whole;      \
        whole value;             \
        __VA_ARGS__;             \
        return;                  \
    }
#define HR_BY_SIZE(...)                \
    HR_IF_SIZED(uint8_t, __VA_ARGS__)  \
    HR_IF_SIZED(uint16_t, __VA_ARGS__) \
    HR_IF_SIZED(uint32_t, __VA_ARGS__) \
    HR_IF_SIZED(uint64_t, __VA_ARGS__)

/* A volatile vector is not torn, since CUB keeps a value and its flag in one. */
HR_INLINE void hr_load_whole(void *to, const void *from, uint64_t bytes) {
    HR_BY_SIZE(value = __atomic_load_n((const whole *)from, __ATOMIC_ACQUIRE);
               __builtin_memcpy(to, &value, sizeof value))
    hr_lock_for(from, false);
    __builtin_memcpy(to, from, bytes);
    hr_unlock();
}

HR_INLINE void hr_store_whole(void *to, const void *from, uint64_t bytes) {
    HR_BY_SIZE(__builtin_memcpy(&value, from, sizeof value);
               __atomic_store_n((whole *)to, value, __ATOMIC_RELEASE))
    hr_lock_for(to, true);
    __builtin_memcpy(to, from, bytes);
    hr_unlock();
}

/* ---- Loops ---- */

#define HR_LAP                    \
    if (HR_RARELY(--laps == 0)) { \
        laps = HR_LAPS;           \
        b->services.poll(t);      \
    }

HR_INLINE void hr_saw(hr_thread *t, uint64_t address, uint64_t value) {
    t->seen = (t->seen * 0x9e3779b97f4a7c15u + address * 0x100000001b3u + value * 2) | 1;
}

/* For each lap of a loop that may be waiting for another thread. HR_RETURNED means to go on. */
HR_INLINE hr_wait hr_lap_wait(hr_thread *t) {
    const uint64_t seen = t->seen, before = t->seen_before;
    if (!seen)
        return HR_RETURNED;
    t->seen_before = seen;
    t->seen = 0;
    return seen == before ? HR_SPINS : ++t->patience % HR_PATIENCE ? HR_RETURNED : HR_LINGERS;
}

/* ---- Calls ---- */

HR_INLINE void hr_enter(hr_thread *t, const char *frame_end, uint32_t site) {
    hr_block *b = t->block;
    if (HR_RARELY((uint64_t)(frame_end - t->stack) > b->stack_bytes ||
                  (uintptr_t)__builtin_frame_address(0) < b->host_stack_floor))
        b->services.fail(t, site, HR_STACK_OVERFLOW);
    if (HR_RARELY(--b->fuel < 0))
        b->services.poll(t);
}

/* What a pointer to a function points to. `seal` stands for the sizes of its parameters. */
typedef struct hr_callable {
    uint64_t seal;
    hr_function *function;
} hr_callable;

HR_INLINE hr_function *hr_callee(hr_thread *t, uint64_t address, uint64_t seal, uint32_t site) {
    const hr_callable *callable = (const hr_callable *)address;
    if (!callable || callable->seal != seal)
        t->block->services.fail(t, site, HR_BAD_CALL);
    return callable->function;
}
