/* Checks that the fake CUDA does right work, and exposes the mistakes that it is there for. */
#include "c/check.h"
#include "fake_cuda/api.h"

#include <dlfcn.h>
#include <limits.h>
#include <math.h>
#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define ALL_FUNCTIONS(X) \
    HRI_DRIVER_FUNCTIONS(X) FAKE_DRIVER_FUNCTIONS(X) HRI_NVRTC_FUNCTIONS(X) HRI_CUBLAS_FUNCTIONS(X)

static struct { ALL_FUNCTIONS(HRI_FUNCTION_POINTER) } api;
static void *driver, *contexts[2];

#define CONTROL(name) ((__typeof__(&fake_cuda_##name))dlsym(driver, "fake_cuda_" #name))
#define EXPECT(expected, call)                                         \
    do {                                                               \
        int status = api.call;                                         \
        CHECK_THAT(status == (expected), "%s gave %d", #call, status); \
    } while (0)
#define OK(call) EXPECT(0, call)

static const char kernels[] =
    "struct job { const int *in; long count; int *out; };\n"
    "extern \"C\" __global__ void __launch_bounds__(2 * WARP) sum(char times, job job) {\n"
    "    __shared__ int parts[2];\n"
    "    long i = blockIdx.x * blockDim.x + threadIdx.x;\n"
    "    int value = i < job.count ? job.in[i] : 0;\n"
    "    for (int by = WARP / 2; by; by /= 2) value += __shfl_down_sync(~0U, value, by);\n"
    "    if (threadIdx.x % WARP == 0) parts[threadIdx.x / WARP] = value;\n"
    "    __syncthreads();\n"
    "    if (threadIdx.x == 0) atomicAdd(job.out, times * (parts[0] + parts[1]));\n"
    "}\n"
    "extern \"C\" __global__ void move(uint4 *to, const uint4 *from) { *to = *from; }\n"
    "extern \"C\" __global__ void race(int *out) {\n"
    "    __shared__ int seen[64];\n"
    "    seen[threadIdx.x] = threadIdx.x;\n"
    "    out[threadIdx.x] = seen[63 - threadIdx.x];\n"
    "}\n";

static void *open_library(const char *name) {
    char path[PATH_MAX];
    const char *folder = getenv("HANDRAIL_LIBRARY_PATH");
    CHECK(folder);
    snprintf(path, sizeof path, "%s/%s", folder, name);
    void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
    CHECK_THAT(library, "%s", dlerror());
    return library;
}

static void *find(const char *name) {
    void *function = dlsym(RTLD_DEFAULT, name);
    CHECK_THAT(function, "%s is missing", name);
    return function;
}

static void *upload(const void *data, size_t bytes) {
    void *address;
    OK(cuMemAlloc(&address, bytes));
    OK(cuMemcpy(address, data, bytes));
    return address;
}

static int read_int(const void *address, void *stream) {
    int value;
    OK(cuMemcpyAsync(&value, address, sizeof value, stream));
    return value;
}

static void *new_stream(unsigned flags) {
    void *stream;
    OK(cuStreamCreate(&stream, flags));
    return stream;
}

static void expect_fault(int error, const char *words) {
    EXPECT(error, cuCtxSynchronize());
    EXPECT(error, cuStreamQuery(NULL));
    CHECK_THAT(strstr(CONTROL(fault)(), words), "the fault was: %s", CONTROL(fault)());
    CONTROL(reset)();
}

static void test_start(void) {
    void *address;
    EXPECT(CUDA_ERROR_NOT_INITIALIZED, cuMemAlloc(&address, 1));
    CHECK(!CONTROL(counter)("initialized", -1));
    OK(cuInit(0));
    EXPECT(CUDA_ERROR_INVALID_CONTEXT, cuMemAlloc(&address, 1));
    for (int i = 0; i < 2; i++)
        OK(cuDevicePrimaryCtxRetain(&contexts[i], i));
    OK(cuCtxPushCurrent(contexts[0]));
    if (!fork())
        _Exit(api.cuCtxSynchronize());
    int exit_status;
    CHECK(wait(&exit_status) > 0 && WEXITSTATUS(exit_status) == CUDA_ERROR_NOT_INITIALIZED);
}

static void test_memory(void) {
    CONTROL(set_capacity)(0, 100);
    char host[61] = {0};
    void *address = upload(host, 60), *other;
    int ends[2];
    CHECK(!pipe(ends) && write(ends[1], host, 1) == 1 && read(ends[0], address, 1) < 0);
    EXPECT(CUDA_ERROR_INVALID_VALUE, cuMemcpyAsync(host, address, 61, NULL));
    EXPECT(CUDA_ERROR_OUT_OF_MEMORY, cuMemAlloc(&other, 41));
    CONTROL(fail)("cuMemFree", 1, CUDA_ERROR_UNKNOWN);
    EXPECT(CUDA_ERROR_UNKNOWN, cuMemFree(address));
    OK(cuMemFree(address));
    CHECK(CONTROL(calls)("cuMemFree") == 2 && CONTROL(counter)("bytes_to_device", 0) == 60);
    CHECK(!CONTROL(counter)("device_bytes", 0) && CONTROL(counter)("peak_device_bytes", 0) == 60);
    CONTROL(set_capacity)(0, 0);
}

static void test_ordering(void) {
    void *cell = upload(&(int){1}, 4), *event;
    void *first = new_stream(HRI_CU_STREAM_NON_BLOCKING), *second = new_stream(0);
    OK(cuEventCreate(&event, 0));
    OK(cuMemcpyAsync(cell, &(int){2}, 4, first));
    OK(cuEventRecord(event, first));
    OK(cuMemcpyAsync(cell, &(int){3}, 4, first));
    CHECK(read_int(cell, second) == 1 && read_int(cell, NULL) == 1);
    OK(cuStreamWaitEvent(second, event, 0));
    CHECK(read_int(cell, NULL) == 2);
    EXPECT(CUDA_ERROR_NOT_READY, cuStreamQuery(first));
    CHECK(read_int(cell, first) == 3);
    OK(cuCtxPushCurrent(contexts[1]));
    EXPECT(CUDA_ERROR_INVALID_HANDLE, cuEventRecord(event, NULL));
    OK(cuCtxPopCurrent(NULL));
}

static void test_pools_and_graphs(void) {
    void *stream = new_stream(HRI_CU_STREAM_NON_BLOCKING), *cell = upload(&(int){0}, 4);
    void *pool, *scratch, *graph, *executable;
    hri_cu_pool_props props = {.allocation_type = HRI_CU_MEM_ALLOCATION_TYPE_PINNED,
                               .location_type = HRI_CU_MEM_LOCATION_TYPE_DEVICE};
    OK(cuMemPoolCreate(&pool, &props));
    OK(cuMemAllocFromPoolAsync(&scratch, 4, pool, NULL));
    OK(cuMemsetD8Async(scratch, 0, 4, stream));
    OK(cuMemFreeAsync(scratch, NULL));
    expect_fault(CUDA_ERROR_ILLEGAL_ADDRESS, "freed");

    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(cuMemAllocFromPoolAsync(&scratch, 4, pool, stream));
    OK(cuMemsetD8Async(scratch, 1, 4, stream));
    OK(cuMemcpyAsync(cell, scratch, 4, stream));
    OK(cuMemFreeAsync(scratch, stream));
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiateWithFlags(&executable, graph, 0));
    for (int i = 0; i < 2; i++) {
        CHECK(read_int(cell, stream) == 0);
        OK(cuGraphLaunch(executable, stream));
        CHECK(read_int(cell, stream) == 0x01010101);
        OK(cuMemsetD8Async(cell, 0, 4, stream));
    }
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    EXPECT(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, cuStreamSynchronize(stream));
    EXPECT(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, cuStreamEndCapture(stream, &graph));
}

static void *load_kernels(void) {
    void *program, *module;
    const char *options[] = {"--gpu-architecture=sm_90", "-DWARP=32"};
    OK(nvrtcCreateProgram(&program, kernels, "test.cu", 0, NULL, NULL));
    int failed = api.nvrtcCompileProgram(program, 2, options);
    static char output[1 << 18];
    size_t log_bytes, cubin_bytes;
    OK(nvrtcGetProgramLogSize(program, &log_bytes));
    OK(nvrtcGetCUBINSize(program, &cubin_bytes));
    CHECK(log_bytes + cubin_bytes <= sizeof output);
    OK(nvrtcGetProgramLog(program, output));
    CHECK_THAT(!failed, "%s", output);
    OK(nvrtcGetCUBIN(program, output));
    OK(nvrtcDestroyProgram(&program));
    OK(cuModuleLoadData(&module, output));
    return module;
}

static void *sum_many_times(void *module) {
    int values[100];
    for (int i = 0; i < 100; i++)
        values[i] = i;
    OK(cuCtxSetCurrent(contexts[0]));
    struct {
        void *in;
        long count;
        void *out;
    } job = {upload(values, sizeof values), 100, upload(&(int){0}, 4)};
    void *sum, *parameters[] = {&(char){3}, &job};
    OK(cuModuleGetFunction(&sum, module, "sum"));
    EXPECT(CUDA_ERROR_INVALID_VALUE,
           cuLaunchKernel(sum, 1, 1, 1, 65, 1, 1, 0, NULL, parameters, NULL));
    for (int i = 1; i <= 50; i++) {
        OK(cuLaunchKernel(sum, 2, 1, 1, 64, 1, 1, 0, FAKE_STREAM_PER_THREAD, parameters, NULL));
        CHECK(read_int(job.out, FAKE_STREAM_PER_THREAD) == i * 3 * 4950);
    }
    return NULL;
}

static void test_kernels(void) {
    void *module = load_kernels(), *move;
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, sum_many_times, module));
    sum_many_times(module);
    CHECK(!pthread_join(thread, NULL));

    _Alignas(16) char host[31] = {0};
    char *local = upload(host, sizeof host);
    OK(cuCtxPushCurrent(contexts[1]));
    char *remote = upload(host, sizeof host);
    OK(cuCtxPopCurrent(NULL));
    struct {
        void *from;
        int error;
        const char *words;
    } cases[] = {{host, CUDA_ERROR_ILLEGAL_ADDRESS, "pageable"},
                 {NULL, CUDA_ERROR_ILLEGAL_ADDRESS, "no memory"},
                 {remote, CUDA_ERROR_ILLEGAL_ADDRESS, "another device"},
                 {local + 16, CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds"},
                 {local + 4, CUDA_ERROR_MISALIGNED_ADDRESS, "test.cu:11"}};
    OK(cuModuleGetFunction(&move, module, "move"));
    for (int i = 0; i < COUNT_OF(cases); i++) {
        OK(cuLaunchKernel(move, 1, 1, 1, 1, 1, 1, 0, NULL, (void *[]){&local, &cases[i].from},
                          NULL));
        expect_fault(cases[i].error, cases[i].words);
    }
    void *race, *out = upload((int[64]){0}, 64 * sizeof(int));
    OK(cuModuleGetFunction(&race, module, "race"));
    OK(cuLaunchKernel(race, 1, 1, 1, 64, 1, 1, 0, NULL, (void *[]){&out}, NULL));
    expect_fault(CUDA_ERROR_LAUNCH_FAILED, "test.cu:15");
    sum_many_times(module);
    OK(cuModuleUnload(module));
}

static void test_gemm(void) {
    void *blas;
    OK(cublasCreate(&blas));
    float a[] = {1, 2, 3, 4, 5, 6}, b[] = {1, 10, 100}, c[] = {NAN, NAN};
    void *result = upload(c, sizeof c);
    OK(cublasGemmEx(blas, HRI_CUBLAS_OP_T, HRI_CUBLAS_OP_N, 2, 1, 3, &(float){2},
                    upload(a, sizeof a), HRI_CUDA_R_32F, 3, upload(b, sizeof b), HRI_CUDA_R_32F, 3,
                    &(float){0}, result, HRI_CUDA_R_32F, 2, HRI_CUBLAS_COMPUTE_32F, -1));
    OK(cuMemcpy(c, result, sizeof c));
    CHECK(c[0] == 642 && c[1] == 1308);

    enum { DEPTH = 1 << 17 }; /* times 128 squared, one more than an int32 holds */
    static char bytes[4 * DEPTH];
    void *input = upload(memset(bytes, -128, sizeof bytes), sizeof bytes),
         *sums = upload(bytes, 16);
    for (int m = 3; m <= 4; m++)
        EXPECT(m == 4 ? 0 : HRI_CUBLAS_STATUS_NOT_SUPPORTED,
               cublasGemmEx(blas, HRI_CUBLAS_OP_T, HRI_CUBLAS_OP_N, m, 1, DEPTH, &(int){1}, input,
                            HRI_CUDA_R_8I, DEPTH, input, HRI_CUDA_R_8I, DEPTH, &(int){0}, sums,
                            HRI_CUDA_R_32I, 4, HRI_CUBLAS_COMPUTE_32I, -1));
    CHECK(read_int(sums, NULL) == INT32_MAX);
}

int main(void) {
    driver = open_library("libcuda.so.1");
    open_library("libnvrtc.so.13");
    open_library("libcublas.so.13");
#define X(name, suffix, parameters) *(void **)&api.name = find(#name #suffix);
    ALL_FUNCTIONS(X)
#undef X
    test_start();
    test_memory();
    test_ordering();
    test_pools_and_graphs();
    test_kernels();
    test_gemm();
    return 0;
}
