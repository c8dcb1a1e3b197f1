/* Allocations. */
#include <unistd.h>

#include "runtime.h"

#define PITCH_ALIGNMENT 512

static size_t bytes_of_pages(int name) {
    return (size_t)sysconf(name) * (size_t)sysconf(_SC_PAGESIZE);
}

cudaError_t cudaMemGetInfo(size_t *available, size_t *total) {
    if (available)
        *available = bytes_of_pages(_SC_AVPHYS_PAGES);
    if (total)
        *total = bytes_of_pages(_SC_PHYS_PAGES);
    return cudaSuccess;
}

/* The system may promise more than it has, and then end the process that uses it. */
static cudaError_t allocate(void **address, size_t bytes, hri_memory_type memory) {
    REQUIRE(address, cudaErrorInvalidValue);
    const bool fits = bytes < (size_t)1 << 28 || bytes < bytes_of_pages(_SC_PHYS_PAGES);
    *address = bytes && fits ? hri_cpu_allocate(bytes, memory) : NULL;
    REQUIRE(*address || bytes == 0, cudaErrorMemoryAllocation);
    return cudaSuccess;
}

cudaError_t cudaMalloc(void **address, size_t bytes) {
    return allocate(address, bytes, HRI_DEVICE);
}

ALSO(cudaMalloc, Async)
ALSO(cudaMalloc, Async_ptsz)

cudaError_t cudaMallocManaged(void **address, size_t bytes, unsigned flags) {
    return allocate(address, bytes, HRI_MANAGED);
}

cudaError_t cudaMallocHost(void **address, size_t bytes) {
    return allocate(address, bytes, HRI_PINNED);
}

cudaError_t cudaHostAlloc(void **address, size_t bytes, unsigned flags) {
    return allocate(address, bytes, HRI_PINNED);
}

cudaError_t cudaMallocPitch(void **address, size_t *pitch, size_t width, size_t height) {
    size_t bytes;
    REQUIRE(pitch, cudaErrorInvalidValue);
    *pitch = (width + PITCH_ALIGNMENT - 1) / PITCH_ALIGNMENT * PITCH_ALIGNMENT;
    REQUIRE(*pitch >= width && !__builtin_mul_overflow(*pitch, height, &bytes),
            cudaErrorMemoryAllocation);
    return allocate(address, bytes, HRI_DEVICE);
}

cudaError_t cudaMalloc3D(struct cudaPitchedPtr *made, struct cudaExtent extent) {
    size_t rows;
    REQUIRE(made, cudaErrorInvalidValue);
    REQUIRE(!__builtin_mul_overflow(extent.height, extent.depth, &rows), cudaErrorMemoryAllocation);
    *made = (struct cudaPitchedPtr){.xsize = extent.width, .ysize = extent.height};
    return cudaMallocPitch(&made->ptr, &made->pitch, extent.width, rows);
}

static cudaError_t release(void *address, bool is_pinned) {
    const hri_cpu_allocation found = hri_cpu_allocation_of(address);
    REQUIRE(!address || ((found.memory == HRI_PINNED) == is_pinned && !found.is_registered &&
                         hri_cpu_release(address)),
            cudaErrorInvalidValue);
    return cudaSuccess;
}

cudaError_t cudaFree(void *address) {
    return release(address, false);
}

ALSO(cudaFree, Async)
ALSO(cudaFree, Async_ptsz)

cudaError_t cudaFreeHost(void *address) {
    return release(address, true);
}

cudaError_t cudaHostRegister(void *address, size_t bytes, unsigned flags) {
    REQUIRE(address && bytes, cudaErrorInvalidValue);
    REQUIRE(hri_cpu_register(address, bytes), cudaErrorHostMemoryAlreadyRegistered);
    return cudaSuccess;
}

cudaError_t cudaHostUnregister(void *address) {
    REQUIRE(hri_cpu_allocation_of(address).is_registered && hri_cpu_release(address),
            cudaErrorHostMemoryNotRegistered);
    return cudaSuccess;
}

/* The arrays of a call serve as host memory and as device memory, as managed memory does. */
static hri_memory_type memory_at(const void *address) {
    const hri_memory_type memory = hri_cpu_allocation_of(address).memory;
    return memory == HRI_PAGEABLE && hri_runtime_is_argument(address) ? HRI_MANAGED : memory;
}

cudaError_t cudaHostGetDevicePointer(void **address, void *host, unsigned flags) {
    REQUIRE(memory_at(host) == HRI_PINNED || memory_at(host) == HRI_MANAGED, cudaErrorInvalidValue);
    GIVE(address, host);
}

cudaError_t cudaPointerGetAttributes(struct cudaPointerAttributes *found, const void *address) {
    static const enum cudaMemoryType types[] = {cudaMemoryTypeUnregistered, cudaMemoryTypeHost,
                                                cudaMemoryTypeDevice, cudaMemoryTypeManaged};
    const hri_memory_type memory = memory_at(address);
    GIVE(found, ((struct cudaPointerAttributes){
                    .type = types[memory],
                    .device = memory == HRI_PAGEABLE ? cudaInvalidDeviceId : 0,
                    .devicePointer = memory == HRI_PAGEABLE ? NULL : (void *)address,
                    .hostPointer = memory == HRI_DEVICE ? NULL : (void *)address}));
}

cudaError_t cudaGetSymbolAddress(void **address, const void *symbol) {
    char *found;
    TRY(handrail_find_variable(symbol, &found, &(size_t){0}));
    GIVE(address, found);
}

cudaError_t cudaGetSymbolSize(size_t *bytes, const void *symbol) {
    size_t found;
    TRY(handrail_find_variable(symbol, &(char *){NULL}, &found));
    GIVE(bytes, found);
}

/* The default pool is the only one, and keeps nothing back. */
cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t *pool, int device) {
    REQUIRE(device == 0, cudaErrorInvalidDevice);
    GIVE(pool, (cudaMemPool_t)1);
}

cudaError_t cudaDeviceGetMemPool(cudaMemPool_t *pool, int device) {
    return cudaDeviceGetDefaultMemPool(pool, device);
}

SUCCEEDS(cudaMemPoolSetAttribute)
SUCCEEDS(cudaMemPoolTrimTo)
SUCCEEDS(cudaMemAdvise)
SUCCEEDS(cudaMemAdvise_v2)
SUCCEEDS(cudaMemPrefetchAsync)
SUCCEEDS(cudaMemPrefetchAsync_ptsz)
SUCCEEDS(cudaMemPrefetchAsync_v2)
SUCCEEDS(cudaMemPrefetchAsync_v2_ptsz)
