/* The memory that loaded host code has from cudaMalloc and its kind. The driver knows allocations
 * too, but cannot list them, and cannot tell one array from a framework's pool of many. */
#pragma once

#include "core/bounds.h"

/* _compile/support/runtime_shim.c calls these. Forgetting NULL forgets all. */
HRI_EXPORT void hri_allocations_note(const void *begin, size_t bytes);
HRI_EXPORT void hri_allocations_forget(const void *begin);

/* Writes the extents of up to `room` of them that hold or touch the addresses from `low` to `high`,
 * and gives the number of all that do. */
size_t hri_allocations_list(int64_t low, int64_t high, hri_region *extents, size_t room);
