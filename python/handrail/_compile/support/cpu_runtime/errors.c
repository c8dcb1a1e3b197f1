#include "runtime.h"

_Thread_local cudaError_t handrail_kept_error;

cudaError_t cudaPeekAtLastError(void) {
    return handrail_kept_error;
}

cudaError_t cudaGetLastError(void) {
    const cudaError_t error = handrail_kept_error;
    handrail_kept_error = cudaSuccess;
    return error;
}

/* Those that this runtime gives, and those that libraries such as CUB give in its name. */
#define ERRORS(X)                                                               \
    X(cudaSuccess, "no error")                                                  \
    X(cudaErrorInvalidValue, "invalid argument")                                \
    X(cudaErrorMemoryAllocation, "out of memory")                               \
    X(cudaErrorInvalidConfiguration, "invalid configuration argument")          \
    X(cudaErrorInvalidPitchValue, "invalid pitch argument")                     \
    X(cudaErrorInvalidSymbol, "invalid device symbol")                          \
    X(cudaErrorInvalidMemcpyDirection, "invalid copy direction for memcpy")     \
    X(cudaErrorInvalidDeviceFunction, "invalid device function")                \
    X(cudaErrorNoDevice, "no CUDA-capable device is detected")                  \
    X(cudaErrorInvalidDevice, "invalid device ordinal")                         \
    X(cudaErrorUnsupportedLimit, "limit is not supported on this architecture") \
    X(cudaErrorInvalidResourceHandle, "invalid resource handle")                \
    X(cudaErrorSymbolNotFound, "named symbol not found")                        \
    X(cudaErrorNotReady, "device not ready")                                    \
    X(cudaErrorHostMemoryAlreadyRegistered, "the memory is already registered") \
    X(cudaErrorHostMemoryNotRegistered, "the memory is not registered")         \
    X(cudaErrorLaunchFailure, "unspecified launch failure")                     \
    X(cudaErrorNotSupported, "operation not supported")                         \
    X(cudaErrorUnknown, "unknown error")

#define NAME_IF(code, text) error == (code) ? #code:
#define TEXT_IF(code, text) error == (code) ? (text):

const char *cudaGetErrorName(cudaError_t error) {
    return ERRORS(NAME_IF) "unrecognized error code";
}

const char *cudaGetErrorString(cudaError_t error) {
    return ERRORS(TEXT_IF) "unrecognized error code";
}
