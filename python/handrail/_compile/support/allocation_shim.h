/* A part of runtime_shim.c. It tells call/allocations.h of the memory that host code allocates, so
 * that kernels' pointers into it are checked. */
#pragma once

#include <stddef.h>

void hri_allocations_note(const void *begin, size_t bytes);
void hri_allocations_forget(const void *begin);
void hri_bounds_collect(void);

#define INTERNAL __attribute__((visibility("hidden")))
#define WEAK __attribute__((weak))

/* `extra` stands for a third parameter, such as flags or a stream, and is ignored where none is. */
#define WRAP_ALLOCATION(name)                                               \
    WEAK int __real_##name(void **address, size_t bytes, void *extra);      \
    INTERNAL int __wrap_##name(void **address, size_t bytes, void *extra) { \
        const int error = __real_##name(address, bytes, extra);             \
        if (error == 0)                                                     \
            hri_allocations_note(*address, bytes);                          \
        return error;                                                       \
    }

#define WRAP_FREE(name)                                      \
    WEAK int __real_##name(void *address, void *extra);      \
    INTERNAL int __wrap_##name(void *address, void *extra) { \
        if (address)                                         \
            hri_allocations_forget(address);                 \
        return __real_##name(address, extra);                \
    }

WRAP_ALLOCATION(cudaMalloc)
WRAP_ALLOCATION(cudaMallocManaged)
WRAP_ALLOCATION(cudaMallocAsync)
WRAP_ALLOCATION(cudaMallocAsync_ptsz)
WRAP_ALLOCATION(cudaMallocHost)
WRAP_ALLOCATION(cudaHostAlloc)
WRAP_FREE(cudaFree)
WRAP_FREE(cudaFreeAsync)
WRAP_FREE(cudaFreeAsync_ptsz)
WRAP_FREE(cudaFreeHost)

WEAK int __real_cudaMallocPitch(void **address, size_t *pitch, size_t width, size_t height);
INTERNAL int __wrap_cudaMallocPitch(void **address, size_t *pitch, size_t width, size_t height) {
    const int error = __real_cudaMallocPitch(address, pitch, width, height);
    if (error == 0)
        hri_allocations_note(*address, *pitch * height);
    return error;
}

/* It destroys the kernels' reports too. */
WEAK int __real_cudaDeviceReset(void);
WEAK int cudaDeviceSynchronize(void);
INTERNAL int __wrap_cudaDeviceReset(void) {
    cudaDeviceSynchronize();
    hri_bounds_collect();
    hri_allocations_forget(NULL);
    return __real_cudaDeviceReset();
}
