/* The CUDA runtime of the CPU device. Host code links with it in place of NVIDIA's.
 *
 * There is one device, all work is complete on return, and device memory is host memory. So streams
 * order nothing, and a copy's direction does not matter. The files of this folder are compiled as
 * one, with the macros ARCHITECTURE and IS_EXTENSION. call/cpu_runtime.h and cpu/allocations.h have
 * the other side.
 */
#pragma once

#include <cuda_runtime_api.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "refusal.h"

#define MOST_THREADS 1024
#define USUAL_SHARED 49152
#define MOST_SHARED 232448

typedef enum hri_memory_type { HRI_PAGEABLE, HRI_PINNED, HRI_DEVICE, HRI_MANAGED } hri_memory_type;

typedef struct hri_cpu_allocation {
    char *begin;
    size_t bytes;
    hri_memory_type memory;
    bool is_registered;
} hri_cpu_allocation;

void *hri_cpu_allocate(size_t bytes, hri_memory_type memory);
bool hri_cpu_register(void *begin, size_t bytes);
bool hri_cpu_release(void *begin);
hri_cpu_allocation hri_cpu_allocation_of(const void *address);

struct hri_program *hri_runtime_file(size_t position);
struct hri_runtime_kernel *hri_runtime_kernel_in(struct hri_program *file, const char *symbol);
void *hri_runtime_variable_in(struct hri_program *file, const char *symbol);
bool hri_runtime_limits(struct hri_runtime_kernel *kernel, int limits[3]);
bool hri_runtime_launch(struct hri_runtime_kernel *kernel, const unsigned grid[3],
                        const unsigned block[3], void **values, size_t shared);
bool hri_runtime_may_access(const char *function, const char *address, size_t bytes, bool writing);
bool hri_runtime_is_argument(const char *address);
int hri_runtime_workers(void);

/* The failure that cudaGetLastError gives. */
extern _Thread_local cudaError_t handrail_kept_error;

static inline cudaError_t fail(cudaError_t error) {
    return handrail_kept_error = error;
}

/* What host code knows by `symbol`. */
cudaError_t handrail_find_variable(const void *symbol, char **address, size_t *bytes);

#define REQUIRE(condition, error) \
    do {                          \
        if (!(condition))         \
            return fail(error);   \
    } while (0)

#define TRY(call)                   \
    do {                            \
        cudaError_t tried = (call); \
        if (tried != cudaSuccess)   \
            return tried;           \
    } while (0)

#define GIVE(pointer, value)                     \
    do {                                         \
        REQUIRE(pointer, cudaErrorInvalidValue); \
        *(pointer) = (value);                    \
        return cudaSuccess;                      \
    } while (0)

/* A second name for a function, such as the one that --default-stream per-thread calls. */
#define ALSO(name, suffix)                                             \
    extern __typeof__(name) also_##name##suffix __asm__(#name #suffix) \
        __attribute__((alias(#name)));
