/* The kernels and variables that nvcc's generated code registers, and launches. */
#include "runtime.h"

#define MOST_NESTED_LAUNCHES 16

typedef struct registered {
    struct registered *next;
    struct hri_program *file;
    const char *symbol;
    const void *host;
    size_t bytes;
    void *_Atomic found; /* the kernel, or the variable's address */
} registered;

/* Written only while the library loads. */
static registered *kernels, *variables;

/* Files register in the order that they were linked in. */
void **__cudaRegisterFatBinary(void *binary) {
    static size_t count;
    return (void **)hri_runtime_file(count++);
}

SUCCEEDS(__cudaRegisterFatBinaryEnd)
SUCCEEDS(__cudaUnregisterFatBinary)

char __cudaInitModule(void **file) {
    return 1;
}

static registered *add(registered **list, void **file, const char *symbol, const void *host,
                       size_t bytes) {
    registered *added = malloc(sizeof *added);
    if (added) {
        *added = (registered){*list, (struct hri_program *)file, symbol, host, bytes};
        *list = added;
    }
    return added;
}

void __cudaRegisterFunction(void **file, const char *host, char *device, const char *symbol) {
    add(&kernels, file, symbol, host, 0);
}

void __cudaRegisterVar(void **file, char *host, char *device, const char *symbol, int external,
                       size_t bytes) {
    add(&variables, file, symbol, host, bytes);
}

/* Host code reaches such a variable through the pointer at `host`. */
void __cudaRegisterManagedVar(void **file, void **host, char *device, const char *symbol,
                              int external, size_t bytes) {
    *host = hri_runtime_variable_in((struct hri_program *)file, symbol);
    add(&variables, file, symbol, *host, bytes);
}

static registered *find(registered *each, const void *host) {
    while (each && each->host != host)
        each = each->next;
    return each;
}

cudaError_t handrail_find_variable(const void *symbol, char **address, size_t *bytes) {
    registered *variable = find(variables, symbol);
    if (variable && !variable->found)
        variable->found = hri_runtime_variable_in(variable->file, variable->symbol);
    REQUIRE(variable && variable->found, cudaErrorInvalidSymbol);
    *address = variable->found;
    *bytes = variable->bytes;
    return cudaSuccess;
}

static cudaError_t find_kernel(const void *host, struct hri_runtime_kernel **found) {
    registered *kernel = find(kernels, host);
    if (kernel && !kernel->found)
        kernel->found = hri_runtime_kernel_in(kernel->file, kernel->symbol);
    REQUIRE(kernel && kernel->found, cudaErrorInvalidDeviceFunction);
    *found = kernel->found;
    return cudaSuccess;
}

/* A <<<>>> comes before its arguments, which may launch too. An exception there leaves one behind,
 * so the stack is a ring. */
static _Thread_local cudaLaunchConfig_t pending[MOST_NESTED_LAUNCHES];
static _Thread_local unsigned depth;

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
    pending[depth++ % MOST_NESTED_LAUNCHES] = (cudaLaunchConfig_t){grid, block, shared, stream};
    return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared,
                                       cudaStream_t *stream) {
    const cudaLaunchConfig_t *shape = &pending[--depth % MOST_NESTED_LAUNCHES];
    *grid = shape->gridDim, *block = shape->blockDim;
    *shared = shape->dynamicSmemBytes, *stream = shape->stream;
    return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void *host, dim3 grid, dim3 block, void **values, size_t shared,
                             cudaStream_t stream) {
    struct hri_runtime_kernel *kernel;
    TRY(find_kernel(host, &kernel));
    REQUIRE(hri_runtime_launch(kernel, (unsigned[]){grid.x, grid.y, grid.z},
                               (unsigned[]){block.x, block.y, block.z}, values, shared),
            cudaErrorLaunchFailure);
    return cudaSuccess;
}

cudaError_t cudaLaunchCooperativeKernel(const void *host, dim3 grid, dim3 block, void **values,
                                        size_t shared, cudaStream_t stream) {
    return cudaLaunchKernel(host, grid, block, values, shared, stream);
}

/* The other attributes only tune a launch, or let it overlap with another. */
static const char *refusal_of(const cudaLaunchAttribute *attribute) {
    const cudaLaunchAttributeValue *value = &attribute->val;
    if (attribute->id == cudaLaunchAttributeClusterDimension &&
        (value->clusterDim.x > 1 || value->clusterDim.y > 1 || value->clusterDim.z > 1))
        return "A launch with clusters of blocks";
    return attribute->id == cudaLaunchAttributeProgrammaticEvent
               ? "cudaLaunchAttributeProgrammaticEvent"
               : NULL;
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t *shape, const void *host, void **values) {
    REQUIRE(shape && (shape->attrs || shape->numAttrs == 0), cudaErrorInvalidValue);
    for (unsigned i = 0; i < shape->numAttrs; i++) {
        if (refusal_of(&shape->attrs[i])) {
            hri_runtime_refuse(refusal_of(&shape->attrs[i]));
            return fail(cudaErrorNotSupported);
        }
    }
    return cudaLaunchKernel(host, shape->gridDim, shape->blockDim, values, shape->dynamicSmemBytes,
                            shape->stream);
}

ALSO(cudaLaunchKernel, _ptsz)
ALSO(cudaLaunchCooperativeKernel, _ptsz)
ALSO(cudaLaunchKernelExC, _ptsz)
/* Only the driver could use the result. */
REFUSED(cudaGetFuncBySymbol)

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *host) {
    struct hri_runtime_kernel *kernel;
    int limits[3];
    TRY(find_kernel(host, &kernel));
    REQUIRE(hri_runtime_limits(kernel, limits), cudaErrorInvalidDeviceFunction);
    GIVE(attributes,
         ((struct cudaFuncAttributes){.maxThreadsPerBlock = limits[0],
                                      .sharedSizeBytes = limits[1],
                                      .maxDynamicSharedSizeBytes = limits[2] - limits[1],
                                      .numRegs = 32,
                                      .ptxVersion = ARCHITECTURE,
                                      .binaryVersion = ARCHITECTURE,
                                      .preferredShmemCarveout = -1}));
}

cudaError_t cudaFuncSetAttribute(const void *host, enum cudaFuncAttribute attribute, int value) {
    struct cudaFuncAttributes limits;
    TRY(cudaFuncGetAttributes(&limits, host));
    if (attribute == cudaFuncAttributeMaxDynamicSharedMemorySize)
        REQUIRE(value >= 0 && value <= limits.maxDynamicSharedSizeBytes, cudaErrorInvalidValue);
    if (value > 1 && (attribute == cudaFuncAttributeRequiredClusterWidth ||
                      attribute == cudaFuncAttributeRequiredClusterHeight ||
                      attribute == cudaFuncAttributeRequiredClusterDepth)) {
        hri_runtime_refuse("A kernel with clusters of blocks");
        return fail(cudaErrorNotSupported);
    }
    return cudaSuccess;
}

SUCCEEDS(cudaFuncSetCacheConfig)
SUCCEEDS(cudaFuncSetSharedMemConfig)

/* A multiprocessor is one thread of the CPU, which runs one block at a time. */
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, const void *host,
                                                          int threads, size_t shared) {
    struct cudaFuncAttributes limits;
    TRY(cudaFuncGetAttributes(&limits, host));
    REQUIRE(threads > 0, cudaErrorInvalidValue);
    GIVE(blocks, threads <= limits.maxThreadsPerBlock &&
                     shared <= (size_t)limits.maxDynamicSharedSizeBytes);
}

ALSO(cudaOccupancyMaxActiveBlocksPerMultiprocessor, WithFlags)

cudaError_t cudaOccupancyAvailableDynamicSMemPerBlock(size_t *shared, const void *host, int blocks,
                                                      int threads) {
    struct cudaFuncAttributes limits;
    TRY(cudaFuncGetAttributes(&limits, host));
    REQUIRE(blocks > 0 && threads > 0, cudaErrorInvalidValue);
    GIVE(shared, (size_t)limits.maxDynamicSharedSizeBytes / blocks);
}
