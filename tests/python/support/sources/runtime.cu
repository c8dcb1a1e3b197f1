// Host code that uses the CUDA runtime. A function that checks itself gives the line that failed.
#include <cuda_runtime.h>

#include <cstring>
#include <thread>
#include <vector>

#define EXPECT(condition) \
    if (!(condition))     \
    return __LINE__
#define OK(call) EXPECT((call) == cudaSuccess)

__constant__ int weights[4] = {1, 2, 3, 4};
__device__ int total;
__managed__ int tally = 5;

__global__ void add(int *x, int amount, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n)
        x[i] += amount;
}

__global__ void bump(int *x) {
    ++*x;
}

__global__ void weigh() {
    atomicAdd(&total, weights[threadIdx.x]);
    atomicAdd(&tally, 1);
}

__global__ void __launch_bounds__(64) stage(int *x) {
    __shared__ int staged[64];
    staged[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    x[threadIdx.x] = staged[blockDim.x - 1 - threadIdx.x];
}

int round_trip(const int *from, int *to, int n) {
    int *first, *second, *pinned;
    cudaStream_t stream;
    OK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    OK(cudaMalloc(&first, n * sizeof(int)));
    OK(cudaMallocAsync(&second, n * sizeof(int), stream));
    OK(cudaMallocHost(&pinned, n * sizeof(int)));
    EXPECT(reinterpret_cast<size_t>(first) % 256 == 0);
    OK(cudaMemcpyAsync(first, from, n * sizeof(int), cudaMemcpyHostToDevice, stream));
    add<<<(n + 31) / 32, 32, 0, stream>>>(first, 10, n);
    OK(cudaMemcpyAsync(second, first, n * sizeof(int), cudaMemcpyDeviceToDevice, stream));
    OK(cudaMemsetAsync(second, 0, sizeof(int), stream));
    OK(cudaMemcpyAsync(pinned, second, n * sizeof(int), cudaMemcpyDefault, stream));
    OK(cudaFreeAsync(second, stream));
    OK(cudaStreamSynchronize(stream));
    std::memcpy(to, pinned, n * sizeof(int));
    OK(cudaFree(first));
    OK(cudaFreeHost(pinned));
    OK(cudaStreamDestroy(stream));
    return cudaGetLastError();
}

// Moves the middle 2 x 3 of a 4 x 5 array through pitched memory.
int crop(const int *from, int *to) {
    int *rows;
    size_t pitch;
    OK(cudaMallocPitch(&rows, &pitch, 3 * sizeof(int), 2));
    OK(cudaMemcpy2D(rows, pitch, from + 6, 20, 12, 2, cudaMemcpyHostToDevice));
    OK(cudaMemset2D(rows + 2, pitch, 0xff, 4, 2));
    OK(cudaMemcpy2D(to, 12, rows, pitch, 12, 2, cudaMemcpyDeviceToHost));
    return cudaFree(rows);
}

// Copies the block from (1, 1, 1) on, of a 3 x 3 x 3 array.
int crop_volume(int *from, int *to) {
    cudaMemcpy3DParms copy = {};
    copy.srcPtr = make_cudaPitchedPtr(from, 12, 3, 3);
    copy.srcPos = make_cudaPos(4, 1, 1);
    copy.dstPtr = make_cudaPitchedPtr(to, 8, 2, 2);
    copy.extent = make_cudaExtent(8, 2, 2);
    copy.kind = cudaMemcpyHostToHost;
    return cudaMemcpy3D(&copy);
}

int symbols() {
    int ten = 10, found = 0, *address;
    size_t bytes;
    OK(cudaMemcpyToSymbol(weights, &ten, sizeof ten, 3 * sizeof ten));
    OK(cudaGetSymbolAddress(reinterpret_cast<void **>(&address), total));
    OK(cudaMemset(address, 0, sizeof(int)));
    tally = 100;
    weigh<<<1, 4>>>();
    OK(cudaMemcpyFromSymbol(&found, total, sizeof found));
    OK(cudaGetSymbolSize(&bytes, weights));
    EXPECT(found == 16 && tally == 104 && bytes == 16);
    EXPECT(cudaMemcpyToSymbol(weights, &ten, sizeof ten, 13) == cudaErrorInvalidValue);
    EXPECT(cudaMemcpyToSymbol(ten, &ten, sizeof ten) == cudaErrorInvalidSymbol);
    cudaGetLastError();
    return 0;
}

int kinds_of_memory() {
    int *managed, *own;
    std::vector<int> host(1024);
    cudaPointerAttributes found;
    OK(cudaMallocManaged(&managed, 8));
    managed[1] = 1;
    OK(cudaHostRegister(host.data(), 4096, cudaHostRegisterMapped));
    OK(cudaHostGetDevicePointer(&own, host.data(), 0));
    add<<<1, 2>>>(managed, 2, 2);
    add<<<1, 2>>>(own, 7, 2);
    OK(cudaDeviceSynchronize());
    EXPECT(managed[1] == 3 && host[1] == 7);
    OK(cudaPointerGetAttributes(&found, managed + 1));
    EXPECT(found.type == cudaMemoryTypeManaged);
    OK(cudaHostUnregister(host.data()));
    OK(cudaPointerGetAttributes(&found, host.data()));
    EXPECT(found.type == cudaMemoryTypeUnregistered);
    return cudaFree(managed);
}

int errors() {
    void *memory;
    EXPECT(cudaMalloc(&memory, size_t{1} << 60) == cudaErrorMemoryAllocation);
    EXPECT(cudaPeekAtLastError() == cudaErrorMemoryAllocation);
    EXPECT(std::strcmp(cudaGetErrorString(cudaGetLastError()), "out of memory") == 0);
    OK(cudaGetLastError());
    OK(cudaMalloc(&memory, 8));
    OK(cudaFree(memory));
    EXPECT(cudaFree(memory) == cudaErrorInvalidValue);
    EXPECT(std::strcmp(cudaGetErrorName(cudaSetDevice(99)), "cudaErrorInvalidDevice") == 0);
    cudaGetLastError();
    return 0;
}

int events() {
    cudaEvent_t start, end;
    cudaStream_t stream;
    float milliseconds = 0;
    int calls = 0, priority;
    OK(cudaEventCreate(&start));
    OK(cudaEventCreate(&end));
    OK(cudaStreamCreateWithPriority(&stream, 0, -1));
    OK(cudaStreamGetPriority(stream, &priority));
    OK(cudaEventRecord(start, stream));
    EXPECT(cudaEventElapsedTime(&milliseconds, start, end) == cudaErrorInvalidResourceHandle);
    cudaGetLastError();
    auto count = [](void *calls) { ++*static_cast<int *>(calls); };
    OK(cudaLaunchHostFunc(stream, count, &calls));
    OK(cudaEventRecord(end, stream));
    OK(cudaStreamWaitEvent(nullptr, end));
    OK(cudaEventSynchronize(end));
    OK(cudaEventElapsedTime(&milliseconds, start, end));
    EXPECT(milliseconds > 0 && calls == 1 && priority == -1);
    OK(cudaEventDestroy(start));
    OK(cudaEventDestroy(end));
    return cudaStreamDestroy(stream);
}

int properties() {
    cudaDeviceProp device;
    cudaFuncAttributes kernel;
    int processors, grid, block;
    OK(cudaGetDeviceProperties(&device, 0));
    OK(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
    EXPECT(processors > 0 && processors == device.multiProcessorCount && device.warpSize == 32);
    OK(cudaFuncGetAttributes(&kernel, stage));
    EXPECT(kernel.maxThreadsPerBlock == 64 && kernel.sharedSizeBytes == 256);
    EXPECT(kernel.binaryVersion == 10 * device.major + device.minor);
    OK(cudaOccupancyMaxPotentialBlockSize(&grid, &block, stage));
    EXPECT(grid >= processors && block == 64);
    OK(cudaFuncSetAttribute(stage, cudaFuncAttributeMaxDynamicSharedMemorySize, 60000));
    EXPECT(cudaFuncSetAttribute(stage, cudaFuncAttributeMaxDynamicSharedMemorySize, 1 << 20) != 0);
    cudaGetLastError();
    return 0;
}

enum Route { CHEVRONS, PLAIN, EXTENDED, COOPERATIVE, NESTED, THREAD };

void add_by(Route route, int *x, int amount, int n, unsigned block) {
    void *values[] = {&x, &amount, &n};
    cudaLaunchConfig_t shape = {1, block};
    if (route == CHEVRONS)
        add<<<1, block>>>(x, amount, n);
    else if (route == PLAIN)
        cudaLaunchKernel(add, 1, block, values);
    else if (route == EXTENDED)
        cudaLaunchKernelEx(&shape, add, x, amount, n);
    else if (route == COOPERATIVE)
        cudaLaunchCooperativeKernel(add, 1, block, values);
    else if (route == NESTED)
        add<<<1, block>>>(x, (add_by(CHEVRONS, x, 0, 1, 1), amount), n);
    else
        std::thread([=] { add_by(CHEVRONS, x, amount, n, block); }).join();
}

__global__ void swap_halves(int *x) {
    __shared__ int staged[64];
    staged[threadIdx.x] = x[threadIdx.x];
    x[threadIdx.x] = staged[threadIdx.x ^ 32];
}

void race(int *x, bool in_shared_memory) {
    if (in_shared_memory)
        swap_halves<<<1, 64>>>(x);
    else
        bump<<<2, 1>>>(x);
}

void add_to_stack() {
    int local[4];
    add<<<1, 4>>>(local, 1, 4);
}

void add_to_freed() {
    int *memory;
    cudaMalloc(&memory, 1 << 20);
    cudaFree(memory);
    add<<<1, 4>>>(memory + 1000, 1, 4);
}

void copy_through(const int *from, int *to, size_t allocated, size_t bytes) {
    void *memory;
    cudaMalloc(&memory, allocated);
    cudaMemcpy(memory, from, bytes, cudaMemcpyHostToDevice);
    cudaMemcpy(to, memory, bytes, cudaMemcpyDeviceToHost);
    cudaFree(memory);
}

void make_graph() {
    cudaGraph_t graph;
    cudaGraphCreate(&graph, 0);
}

void capture(cudaStream_t stream) {
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
}

static int early = [] {
    int *memory, found = 0;
    if (cudaMalloc(&memory, 4) == cudaSuccess && cudaMemset(memory, 0, 4) == cudaSuccess) {
        add<<<1, 1>>>(memory, 42, 1);
        cudaMemcpy(&found, memory, 4, cudaMemcpyDeviceToHost);
    }
    return found;
}();

int launched_while_loading() {
    return early;
}

template <class T> int weigh_later(T first) {
    int value = first, found = 0;
    cudaMemcpyToSymbol(weights, &value, sizeof value);
    cudaMemcpyToSymbol(total, &found, sizeof found);
    weigh<<<1, 1>>>();
    cudaMemcpyFromSymbol(&found, total, sizeof found);
    return found;
}
