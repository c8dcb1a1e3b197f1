/* The one device, and what it says of itself. */
#include "runtime.h"

#define KILOHERTZ 1000000

/* X(attribute, field of cudaDeviceProp, value). All others are 0: the device lacks what they
 * describe, such as textures or clusters. */
#define PROPERTIES(X)                                                            \
    X(ComputeCapabilityMajor, major, ARCHITECTURE / 10)                          \
    X(ComputeCapabilityMinor, minor, ARCHITECTURE % 10)                          \
    X(MultiProcessorCount, multiProcessorCount, hri_runtime_workers())           \
    X(WarpSize, warpSize, 32)                                                    \
    X(MaxThreadsPerBlock, maxThreadsPerBlock, MOST_THREADS)                      \
    X(MaxBlockDimX, maxThreadsDim[0], MOST_THREADS)                              \
    X(MaxBlockDimY, maxThreadsDim[1], MOST_THREADS)                              \
    X(MaxBlockDimZ, maxThreadsDim[2], 64)                                        \
    X(MaxGridDimX, maxGridSize[0], INT32_MAX)                                    \
    X(MaxGridDimY, maxGridSize[1], 65535)                                        \
    X(MaxGridDimZ, maxGridSize[2], 65535)                                        \
    X(MaxThreadsPerMultiProcessor, maxThreadsPerMultiProcessor, MOST_THREADS)    \
    X(MaxBlocksPerMultiprocessor, maxBlocksPerMultiProcessor, 1)                 \
    X(MaxSharedMemoryPerBlock, sharedMemPerBlock, USUAL_SHARED)                  \
    X(MaxSharedMemoryPerBlockOptin, sharedMemPerBlockOptin, MOST_SHARED)         \
    X(MaxSharedMemoryPerMultiprocessor, sharedMemPerMultiprocessor, MOST_SHARED) \
    X(MaxRegistersPerBlock, regsPerBlock, 65536)                                 \
    X(MaxRegistersPerMultiprocessor, regsPerMultiprocessor, 65536)               \
    X(TotalConstantMemory, totalConstMem, 65536)                                 \
    X(MaxPitch, memPitch, INT32_MAX)                                             \
    X(TextureAlignment, textureAlignment, 512)                                   \
    X(TexturePitchAlignment, texturePitchAlignment, 32)                          \
    X(L2CacheSize, l2CacheSize, 1 << 20)                                         \
    X(GlobalMemoryBusWidth, memoryBusWidth, 64)                                  \
    X(Integrated, integrated, 1)                                                 \
    X(CanMapHostMemory, canMapHostMemory, 1)                                     \
    X(UnifiedAddressing, unifiedAddressing, 1)                                   \
    X(ManagedMemory, managedMemory, 1)                                           \
    X(ConcurrentManagedAccess, concurrentManagedAccess, 1)                       \
    X(HostNativeAtomicSupported, hostNativeAtomicSupported, 1)                   \
    X(HostRegisterSupported, hostRegisterSupported, 1)                           \
    X(CanUseHostPointerForRegisteredMem, canUseHostPointerForRegisteredMem, 1)   \
    X(MemoryPoolsSupported, memoryPoolsSupported, 1)                             \
    X(StreamPrioritiesSupported, streamPrioritiesSupported, 1)                   \
    X(CooperativeLaunch, cooperativeLaunch, 1)

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
    REQUIRE(properties, cudaErrorInvalidValue);
    REQUIRE(device == 0, cudaErrorInvalidDevice);
    *properties = (struct cudaDeviceProp){.name = "CPU (handrail)"};
#define X(attribute, field, value) properties->field = value;
    PROPERTIES(X)
#undef X
#if CUDART_VERSION < 13000
    properties->clockRate = properties->memoryClockRate = KILOHERTZ;
#endif
    return cudaMemGetInfo(NULL, &properties->totalGlobalMem);
}

cudaError_t cudaDeviceGetAttribute(int *answer, enum cudaDeviceAttr asked, int device) {
    REQUIRE(device == 0, cudaErrorInvalidDevice);
    REQUIRE(asked > 0 && asked < cudaDevAttrMax, cudaErrorInvalidValue);
#define X(attribute, field, value)       \
    if (asked == cudaDevAttr##attribute) \
        GIVE(answer, value);
    PROPERTIES(X)
#undef X
    /* Programs divide by these. clock64() counts nanoseconds. */
    const bool is_rate = asked == cudaDevAttrClockRate || asked == cudaDevAttrMemoryClockRate;
    GIVE(answer, is_rate ? KILOHERTZ : 0);
}

cudaError_t cudaGetDeviceCount(int *count) {
    GIVE(count, 1);
}

cudaError_t cudaGetDevice(int *device) {
    GIVE(device, 0);
}

cudaError_t cudaChooseDevice(int *device, const struct cudaDeviceProp *wanted) {
    GIVE(device, 0);
}

/* -1 is what a CPU tensor gives for its device. */
cudaError_t cudaSetDevice(int device) {
    REQUIRE(device == 0 || (IS_EXTENSION && device == -1), cudaErrorInvalidDevice);
    return cudaSuccess;
}

cudaError_t cudaInitDevice(int device, unsigned device_flags, unsigned flags) {
    return cudaSetDevice(device);
}

cudaError_t cudaGetDeviceFlags(unsigned *flags) {
    GIVE(flags, cudaDeviceMapHost);
}

cudaError_t cudaDeviceCanAccessPeer(int *can, int device, int peer) {
    REQUIRE(device == 0 && peer == 0, cudaErrorInvalidDevice);
    GIVE(can, 0);
}

cudaError_t cudaRuntimeGetVersion(int *version) {
    GIVE(version, CUDART_VERSION);
}

cudaError_t cudaDriverGetVersion(int *version) {
    GIVE(version, CUDART_VERSION);
}

/* A kernel's stack, heap and output have no such limits here, so these are only remembered. */
static _Atomic size_t limits[cudaLimitPersistingL2CacheSize + 1] = {
    [cudaLimitStackSize] = 1024,
    [cudaLimitPrintfFifoSize] = 1 << 20,
    [cudaLimitMallocHeapSize] = 8 << 20};

cudaError_t cudaDeviceSetLimit(enum cudaLimit limit, size_t value) {
    REQUIRE((unsigned)limit < sizeof limits / sizeof *limits, cudaErrorUnsupportedLimit);
    limits[limit] = value;
    return cudaSuccess;
}

cudaError_t cudaDeviceGetLimit(size_t *value, enum cudaLimit limit) {
    REQUIRE((unsigned)limit < sizeof limits / sizeof *limits, cudaErrorUnsupportedLimit);
    GIVE(value, limits[limit]);
}

SUCCEEDS(cudaDeviceSynchronize)
SUCCEEDS(cudaThreadSynchronize)
SUCCEEDS(cudaDeviceReset)
SUCCEEDS(cudaSetDeviceFlags)
SUCCEEDS(cudaDeviceSetCacheConfig)
SUCCEEDS(cudaDeviceSetSharedMemConfig)
SUCCEEDS(cudaCtxResetPersistingL2Cache)
SUCCEEDS(cudaProfilerStart)
SUCCEEDS(cudaProfilerStop)
