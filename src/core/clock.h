#pragma once

#include <stdint.h>
#include <time.h>

/* A clock's time in nanoseconds, or 0 if there is no such clock. */
static inline int64_t hri_clock_read(clockid_t clock) {
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static inline int64_t hri_nanoseconds(void) {
    return hri_clock_read(CLOCK_MONOTONIC);
}
