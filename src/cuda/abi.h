/* The parts of the CUDA driver's and NVRTC's interfaces that handrail calls, declared from
 * their specifications so that the build needs no toolkit. Handles are void *, enums are int, and
 * device addresses are pointers. tests/python/cuda/test_abi.py checks all of it against the real
 * headers. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* X(name, value): each becomes HRI_<name>. */
#define HRI_CUDA_CONSTANTS(X)                                    \
    X(CUDA_ERROR_INVALID_VALUE, 1)                               \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                               \
    X(CUDA_ERROR_NOT_INITIALIZED, 3)                             \
    X(CUDA_ERROR_INVALID_CONTEXT, 201)                           \
    X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209)                         \
    X(CUDA_ERROR_UNSUPPORTED_PTX_VERSION, 222)                   \
    X(CUDA_ERROR_NOT_READY, 600)                                 \
    X(CUDA_ERROR_ILLEGAL_ADDRESS, 700)                           \
    X(CUDA_ERROR_LAUNCH_TIMEOUT, 702)                            \
    X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709)                      \
    X(CUDA_ERROR_ASSERT, 710)                                    \
    X(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, 712)            \
    X(CUDA_ERROR_HARDWARE_STACK_ERROR, 714)                      \
    X(CUDA_ERROR_LAUNCH_FAILED, 719)                             \
    X(CUDA_ERROR_UNKNOWN, 999)                                   \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16)              \
    X(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 39)    \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75)          \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76)          \
    X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97) \
    X(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0)                \
    X(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1)                    \
    X(CU_FUNC_ATTRIBUTE_NUM_REGS, 4)                             \
    X(CU_FUNC_ATTRIBUTE_PTX_VERSION, 5)                          \
    X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8)        \
    X(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 14)   \
    X(CU_LAUNCH_ATTRIBUTE_COOPERATIVE, 2)                        \
    X(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, 4)                  \
    X(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2)                       \
    X(CU_POINTER_ATTRIBUTE_IS_MANAGED, 8)                        \
    X(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9)                    \
    X(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, 11)                 \
    X(CU_POINTER_ATTRIBUTE_RANGE_SIZE, 12)                       \
    X(CU_MEMORYTYPE_HOST, 1)                                     \
    X(CU_MEMORYTYPE_DEVICE, 2)                                   \
    X(CU_MEMHOSTALLOC_PORTABLE, 1)                               \
    X(CU_MEMHOSTREGISTER_DEVICEMAP, 2)                           \
    X(CU_MEM_ALLOCATION_TYPE_PINNED, 1)                          \
    X(CU_MEM_LOCATION_TYPE_DEVICE, 1)                            \
    X(CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, 4)                      \
    X(CU_STREAM_NON_BLOCKING, 1)                                 \
    X(CU_STREAM_CAPTURE_MODE_RELAXED, 2)                         \
    X(CU_EVENT_DISABLE_TIMING, 2)

enum {
#define X(name, value) HRI_##name = (value),
    HRI_CUDA_CONSTANTS(X)
#undef X
};

typedef struct hri_cu_copy_side {
    size_t x_bytes, y;
    int memory_type;
    const void *host, *device, *array;
    size_t pitch;
} hri_cu_copy_side;

/* CUDA_MEMCPY2D */
typedef struct hri_cu_copy_2d {
    hri_cu_copy_side src, dst;
    size_t width_bytes, height;
} hri_cu_copy_2d;

/* CUmemPoolProps */
typedef struct hri_cu_pool_props {
    int allocation_type, handle_types, location_type, location_id;
    void *security_attributes;
    unsigned char reserved[64];
} hri_cu_pool_props;

/* CUlaunchAttribute */
typedef struct hri_cu_launch_attribute {
    int id;
    __attribute__((aligned(8))) unsigned value[16];
} hri_cu_launch_attribute;

/* CUlaunchConfig */
typedef struct hri_cu_launch {
    unsigned grid[3], block[3], shared_bytes;
    void *stream;
    hri_cu_launch_attribute *attributes;
    unsigned attribute_count;
} hri_cu_launch;

/* X(name, suffix of the exported symbol, parameters). Each returns a status, 0 for success. */
#define HRI_DRIVER_FUNCTIONS(X)                                                                    \
    X(cuInit, , (unsigned flags))                                                                  \
    X(cuDriverGetVersion, , (int *version))                                                        \
    X(cuGetErrorName, , (int error, const char **name))                                            \
    X(cuGetErrorString, , (int error, const char **text))                                          \
    X(cuDeviceGetCount, , (int *count))                                                            \
    X(cuDeviceGet, , (int *device, int ordinal))                                                   \
    X(cuDeviceGetAttribute, , (int *value, int attribute, int device))                             \
    X(cuDevicePrimaryCtxRetain, , (void **context, int device))                                    \
    X(cuCtxGetCurrent, , (void **context))                                                         \
    X(cuCtxGetDevice, , (int *device))                                                             \
    X(cuCtxGetId, , (void *context, unsigned long long *id))                                       \
    X(cuCtxPushCurrent, _v2, (void *context))                                                      \
    X(cuCtxPopCurrent, _v2, (void **context))                                                      \
    X(cuCtxSynchronize, , (void))                                                                  \
    X(cuPointerGetAttributes, ,                                                                    \
      (unsigned count, int *attributes, void **values, const void *address))                       \
    X(cuMemGetInfo, _v2, (size_t * available, size_t * total))                                     \
    X(cuMemAlloc, _v2, (void **address, size_t bytes))                                             \
    X(cuMemFree, _v2, (void *address))                                                             \
    X(cuMemHostRegister, _v2, (void *address, size_t bytes, unsigned flags))                       \
    X(cuMemHostGetDevicePointer, _v2, (void **device, void *host, unsigned flags))                 \
    X(cuMemHostAlloc, , (void **address, size_t bytes, unsigned flags))                            \
    X(cuMemFreeHost, , (void *address))                                                            \
    X(cuMemPoolCreate, , (void **pool, const hri_cu_pool_props *props))                            \
    X(cuMemPoolSetAttribute, , (void *pool, int attribute, void *value))                           \
    X(cuMemPoolTrimTo, , (void *pool, size_t keep))                                                \
    X(cuMemAllocFromPoolAsync, , (void **address, size_t bytes, void *pool, void *stream))         \
    X(cuMemFreeAsync, , (void *address, void *stream))                                             \
    X(cuMemcpyAsync, , (void *dst, const void *src, size_t bytes, void *stream))                   \
    X(cuMemcpy2DAsync, _v2, (const hri_cu_copy_2d *copy, void *stream))                            \
    X(cuMemsetD8Async, , (void *dst, unsigned char value, size_t bytes, void *stream))             \
    X(cuStreamCreate, , (void **stream, unsigned flags))                                           \
    X(cuStreamDestroy, _v2, (void *stream))                                                        \
    X(cuStreamQuery, , (void *stream))                                                             \
    X(cuStreamSynchronize, , (void *stream))                                                       \
    X(cuStreamWaitEvent, , (void *stream, void *event, unsigned flags))                            \
    X(cuStreamGetId, , (void *stream, unsigned long long *id))                                     \
    X(cuStreamIsCapturing, , (void *stream, int *status))                                          \
    X(cuThreadExchangeStreamCaptureMode, , (int *mode))                                            \
    X(cuEventCreate, , (void **event, unsigned flags))                                             \
    X(cuEventDestroy, _v2, (void *event))                                                          \
    X(cuEventRecord, , (void *event, void *stream))                                                \
    X(cuEventSynchronize, , (void *event))                                                         \
    X(cuLaunchHostFunc, , (void *stream, void (*function)(void *), void *argument))                \
    X(cuModuleLoadData, , (void **module, const void *image))                                      \
    X(cuModuleUnload, , (void *module))                                                            \
    X(cuModuleGetFunction, , (void **function, void *module, const char *name))                    \
    X(cuModuleGetGlobal, _v2, (void **address, size_t *bytes, void *module, const char *name))     \
    X(cuFuncGetAttribute, , (int *value, int attribute, void *function))                           \
    X(cuFuncSetAttribute, , (void *function, int attribute, int value))                            \
    X(cuOccupancyMaxActiveBlocksPerMultiprocessor, ,                                               \
      (int *blocks, void *function, int threads, size_t shared_bytes))                             \
    X(cuLaunchKernelEx, ,                                                                          \
      (const hri_cu_launch *launch, void *function, void **parameters, void **extra))              \
    X(cuLaunchKernel, ,                                                                            \
      (void *function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,        \
       unsigned block_y, unsigned block_z, unsigned shared_bytes, void *stream, void **parameters, \
       void **extra))

#define HRI_NVRTC_FUNCTIONS(X)                                                              \
    X(nvrtcVersion, , (int *major, int *minor))                                             \
    X(nvrtcCreateProgram, ,                                                                 \
      (void **program, const char *source, const char *name, int header_count,              \
       const char *const *headers, const char *const *header_names))                        \
    X(nvrtcDestroyProgram, , (void **program))                                              \
    X(nvrtcCompileProgram, , (void *program, int option_count, const char *const *options)) \
    X(nvrtcGetProgramLogSize, , (void *program, size_t *size))                              \
    X(nvrtcGetProgramLog, , (void *program, char *log))                                     \
    X(nvrtcGetCUBINSize, , (void *program, size_t *size))                                   \
    X(nvrtcGetCUBIN, , (void *program, char *cubin))

/* Expands a list into the members of a table of function pointers. */
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define HRI_FUNCTION_POINTER(name, suffix, parameters) int(*name) parameters;
