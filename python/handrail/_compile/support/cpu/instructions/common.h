#pragma once

#include <stdint.h>

/* Modes and formats are constants at each use, so inlining leaves only one case of each. */
#define PTX_INLINE static inline __attribute__((always_inline, unused))

PTX_INLINE uint32_t ptx_pair(uint16_t low, uint16_t high) {
    return low | (uint32_t)high << 16;
}
