/* Just enough of the CUDA runtime to run <<<>>> launches on the fake driver, which the real runtime
 * rejects. Linked in with a test's sources, it takes the place of libcudart_static. */
#include <cuda.h>
#include <string.h>

#define MOST 32

typedef struct dim3 {
    unsigned x, y, z;
} dim3;

typedef struct binary {
    const char *cubin;
    CUmodule modules[MOST];
} binary;

static binary binaries[MOST];
static struct {
    const void *host;
    const char *name;
    binary *home;
} entries[MOST * MOST];
static int binary_count, entry_count, last_error;
static _Thread_local struct {
    dim3 grid, block;
    size_t shared;
    void *stream;
} pending;

binary *__cudaRegisterFatBinary(const char *const *wrapper) {
    binary *added = &binaries[binary_count++];
    for (added->cubin = wrapper[1]; memcmp(added->cubin, "\177ELF", 4) != 0;)
        added->cubin++;
    return added;
}

void __cudaRegisterFatBinaryEnd(void) {}
void __cudaUnregisterFatBinary(void) {}
void __cudaRegisterManagedVar(void) {}
void __cudaInitModule(void) {}

void __cudaRegisterFunction(binary *home, const char *host, char *device, const char *name) {
    entries[entry_count].host = host;
    entries[entry_count].home = home;
    entries[entry_count++].name = name;
}

void __cudaRegisterVar(binary *home, char *host, char *device, const char *name) {
    __cudaRegisterFunction(home, host, device, name);
}

static int position_of(const void *host) {
    int i = 0;
    while (i < entry_count - 1 && entries[i].host != host)
        i++;
    return i;
}

static CUmodule loaded(binary *home) {
    CUdevice device = 0;
    CUcontext context;
    if (cuCtxGetDevice(&device) != 0 && cuDevicePrimaryCtxRetain(&context, 0) == 0)
        cuCtxSetCurrent(context);
    if (!home->modules[device])
        cuModuleLoadData(&home->modules[device], home->cubin);
    return home->modules[device];
}

int cudaGetFuncBySymbol(CUfunction *function, const void *host) {
    int i = position_of(host);
    return cuModuleGetFunction(function, loaded(entries[i].home), entries[i].name);
}

int cudaGetSymbolAddress(CUdeviceptr *address, const void *host) {
    int i = position_of(host);
    return cuModuleGetGlobal(address, NULL, loaded(entries[i].home), entries[i].name);
}

int cudaMemcpyToSymbol(const void *host, const void *from, size_t bytes, size_t offset) {
    CUdeviceptr address;
    int error = cudaGetSymbolAddress(&address, host);
    if (error == 0)
        error = (int)cuMemcpyAsync(address + offset, (CUdeviceptr)from, bytes, NULL);
    return error ? error : (int)cuStreamSynchronize(NULL);
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, void *stream) {
    pending.grid = grid, pending.block = block, pending.shared = shared, pending.stream = stream;
    return 0;
}

int __cudaPopCallConfiguration(dim3 *grid, dim3 *block, size_t *shared, void **stream) {
    *grid = pending.grid, *block = pending.block;
    *shared = pending.shared, *stream = pending.stream;
    return 0;
}

int cudaLaunchKernel(const void *host, dim3 grid, dim3 block, void **values, size_t shared,
                     CUstream stream) {
    CUfunction function = NULL;
    cudaGetFuncBySymbol(&function, host);
    int error = cuLaunchKernel(function, grid.x, grid.y, grid.z, block.x, block.y, block.z,
                               (unsigned)shared, stream, values, NULL);
    last_error = error ? error : last_error;
    return error;
}

int cudaLaunchKernel_ptsz(const void *host, dim3 grid, dim3 block, void **values, size_t shared,
                          CUstream stream) {
    return cudaLaunchKernel(host, grid, block, values, shared, stream);
}

int cudaStreamBeginCapture(CUstream stream, int mode) {
    return cuStreamBeginCapture(stream, (CUstreamCaptureMode)mode);
}

int cudaStreamEndCapture(CUstream stream, CUgraph *graph) {
    return cuStreamEndCapture(stream, graph);
}

int cudaStreamBeginCapture_ptsz(CUstream stream, int mode) {
    return cudaStreamBeginCapture(stream, mode);
}

int cudaStreamEndCapture_ptsz(CUstream stream, CUgraph *graph) {
    return cudaStreamEndCapture(stream, graph);
}

int cudaGetLastError(void) {
    int error = last_error;
    last_error = 0;
    return error;
}

const char *cudaGetErrorName(int error) {
    const char *name = "";
    cuGetErrorName(error, &name);
    return name;
}

const char *cudaGetErrorString(int error) {
    return cudaGetErrorName(error);
}

int cudaMalloc(CUdeviceptr *address, size_t bytes) {
    loaded(entries[0].home);
    return cuMemAlloc(address, bytes);
}

int cudaFree(CUdeviceptr address) {
    return cuMemFree(address);
}

int cudaDeviceSynchronize(void) {
    return cuCtxSynchronize();
}

int cudaMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
    return cuMemcpy(to, from, bytes);
}
