/* The memory that host code gets from the CUDA runtime of the CPU device. One library may free what
 * another has allocated, so the record is the process's. */
#pragma once

#include "core/device.h"

typedef struct hri_cpu_allocation {
    char *begin;
    size_t bytes;
    hri_memory_type memory; /* HRI_PAGEABLE if there is none */
    bool is_registered;     /* the caller's own memory, which it has pinned */
} hri_cpu_allocation;

/* NULL if memory is short. `bytes` is not 0. */
HRI_EXPORT void *hri_cpu_allocate(size_t bytes, hri_memory_type memory);

/* Fails if memory is short, or part of the range is recorded already. */
HRI_EXPORT bool hri_cpu_register(void *begin, size_t bytes);

/* Frees or unregisters the one that starts at `begin`. Fails if there is none. */
HRI_EXPORT bool hri_cpu_release(void *begin);

HRI_EXPORT hri_cpu_allocation hri_cpu_allocation_of(const void *address);

/* As in hri_device. */
hr_status hri_cpu_locate(int gpu, const char *name, const char *address, hri_memory_type *memory);
