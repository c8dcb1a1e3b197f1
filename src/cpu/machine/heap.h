/* malloc and free, for kernels. What they allocate outlasts the launch. */
#pragma once

#include "cpu/machine/state.h"

void *hri_heap_allocate(hr_thread *thread, uint64_t bytes);
void hri_heap_free(hr_thread *thread, uint32_t site, void *address);
