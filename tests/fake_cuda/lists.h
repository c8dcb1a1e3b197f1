/* The constants and driver calls that the fake knows beyond those of cuda/abi.h.
 * tests/python/cuda/test_abi.py checks them against the real headers. */
#ifndef FAKE_LISTS_H
#define FAKE_LISTS_H

/* X(name, value), here and in the next list. */
#define FAKE_ERRORS(X)                                \
    X(CUDA_SUCCESS, 0)                                \
    X(CUDA_ERROR_INVALID_VALUE, 1)                    \
    X(CUDA_ERROR_OUT_OF_MEMORY, 2)                    \
    X(CUDA_ERROR_NOT_INITIALIZED, 3)                  \
    X(CUDA_ERROR_NO_DEVICE, 100)                      \
    X(CUDA_ERROR_INVALID_DEVICE, 101)                 \
    X(CUDA_ERROR_INVALID_IMAGE, 200)                  \
    X(CUDA_ERROR_INVALID_CONTEXT, 201)                \
    X(CUDA_ERROR_NO_BINARY_FOR_GPU, 209)              \
    X(CUDA_ERROR_INVALID_HANDLE, 400)                 \
    X(CUDA_ERROR_ILLEGAL_STATE, 401)                  \
    X(CUDA_ERROR_NOT_FOUND, 500)                      \
    X(CUDA_ERROR_NOT_READY, 600)                      \
    X(CUDA_ERROR_ILLEGAL_ADDRESS, 700)                \
    X(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, 701)        \
    X(CUDA_ERROR_CONTEXT_IS_DESTROYED, 709)           \
    X(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, 712) \
    X(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, 713)     \
    X(CUDA_ERROR_MISALIGNED_ADDRESS, 716)             \
    X(CUDA_ERROR_LAUNCH_FAILED, 719)                  \
    X(CUDA_ERROR_NOT_PERMITTED, 800)                  \
    X(CUDA_ERROR_NOT_SUPPORTED, 801)                  \
    X(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, 900)     \
    X(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, 901)     \
    X(CUDA_ERROR_STREAM_CAPTURE_MERGE, 902)           \
    X(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED, 903)       \
    X(CUDA_ERROR_STREAM_CAPTURE_UNJOINED, 904)        \
    X(CUDA_ERROR_STREAM_CAPTURE_ISOLATION, 905)       \
    X(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, 906)        \
    X(CUDA_ERROR_CAPTURED_EVENT, 907)                 \
    X(CUDA_ERROR_UNKNOWN, 999)

#define FAKE_CONSTANTS(X)                                 \
    X(CU_POINTER_ATTRIBUTE_DEVICE_POINTER, 3)             \
    X(CU_POINTER_ATTRIBUTE_HOST_POINTER, 4)               \
    X(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 0)         \
    X(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, 1)             \
    X(CU_FUNC_ATTRIBUTE_NUM_REGS, 4)                      \
    X(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, 8) \
    X(CU_MEMORYTYPE_UNIFIED, 4)                           \
    X(CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, 5)            \
    X(CU_MEMPOOL_ATTR_USED_MEM_CURRENT, 7)                \
    X(CU_STREAM_CAPTURE_MODE_GLOBAL, 0)                   \
    X(CU_STREAM_CAPTURE_STATUS_NONE, 0)                   \
    X(CU_STREAM_CAPTURE_STATUS_ACTIVE, 1)                 \
    X(CU_STREAM_CAPTURE_STATUS_INVALIDATED, 2)            \
    X(CUBLAS_STATUS_SUCCESS, 0)                           \
    X(CUBLAS_STATUS_NOT_INITIALIZED, 1)                   \
    X(CUBLAS_STATUS_INVALID_VALUE, 7)                     \
    X(CUBLAS_STATUS_EXECUTION_FAILED, 13)                 \
    X(CUBLAS_OP_C, 2)                                     \
    X(NVRTC_SUCCESS, 0)                                   \
    X(NVRTC_ERROR_OUT_OF_MEMORY, 1)                       \
    X(NVRTC_ERROR_INVALID_INPUT, 3)                       \
    X(NVRTC_ERROR_INVALID_PROGRAM, 4)                     \
    X(NVRTC_ERROR_INVALID_OPTION, 5)                      \
    X(NVRTC_ERROR_COMPILATION, 6)

/* X(name, value, what an H100 reports) */
#define FAKE_DEVICE_ATTRIBUTES(X)                                                    \
    X(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK, 1, FAKE_MAX_THREADS)                \
    X(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X, 2, FAKE_MAX_THREADS)                      \
    X(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y, 3, FAKE_MAX_THREADS)                      \
    X(CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z, 4, FAKE_MAX_BLOCK_Z)                      \
    X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X, 5, INT32_MAX)                              \
    X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y, 6, FAKE_MAX_GRID_YZ)                       \
    X(CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z, 7, FAKE_MAX_GRID_YZ)                       \
    X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK, 8, FAKE_SHARED)               \
    X(CU_DEVICE_ATTRIBUTE_WARP_SIZE, 10, FAKE_WARP)                                  \
    X(CU_DEVICE_ATTRIBUTE_MAX_PITCH, 11, INT32_MAX)                                  \
    X(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK, 12, FAKE_REGISTERS)               \
    X(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 16, 132)                             \
    X(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, 39, 2048)                  \
    X(CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, 41, 1)                                 \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 75, 9)                           \
    X(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, 76, 0)                           \
    X(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS, 88, 0)                             \
    X(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 97, FAKE_SHARED_OPT_IN) \
    X(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 115, 1)

/* X(name, suffix of the exported symbol, parameters) */
#define FAKE_DRIVER_FUNCTIONS(X)                                                                 \
    X(cuMemPoolGetAttribute, , (void *pool, int attribute, void *value))                         \
    X(cuGetExportTable, , (const void **table, const void *id))                                  \
    X(cuDeviceGetName, , (char *name, int capacity, int device))                                 \
    X(cuDevicePrimaryCtxReset, _v2, (int device))                                                \
    X(cuCtxCreate, _v2, (void **context, unsigned flags, int device))                            \
    X(cuCtxDestroy, _v2, (void *context))                                                        \
    X(cuCtxSetCurrent, , (void *context))                                                        \
    X(cuMemAllocManaged, , (void **address, size_t bytes, unsigned flags))                       \
    X(cuMemHostUnregister, , (void *address))                                                    \
    X(cuMemcpy, , (void *dst, const void *src, size_t bytes))                                    \
    X(cuEventQuery, , (void *event))                                                             \
    X(cuStreamBeginCapture, _v2, (void *stream, int mode))                                       \
    X(cuStreamEndCapture, , (void *stream, void **graph))                                        \
    X(cuGraphInstantiateWithFlags, , (void **executable, void *graph, unsigned long long flags)) \
    X(cuGraphLaunch, , (void *executable, void *stream))                                         \
    X(cuGraphDestroy, , (void *graph))                                                           \
    X(cuGraphExecDestroy, , (void *executable))

#endif
