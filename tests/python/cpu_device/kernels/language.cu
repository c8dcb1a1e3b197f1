// Variables, calls, atomics and the ways in which a kernel can fail.
#include <cassert>
#include <cstdio>
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define RANK (blockIdx.x * blockDim.x + threadIdx.x)

__global__ void positions(int *out) {
    int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
    int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    int *row = out + 7 * (block * blockDim.x * blockDim.y * blockDim.z + thread);
    row[0] = blockIdx.z, row[1] = blockIdx.y, row[2] = blockIdx.x;
    row[3] = threadIdx.z, row[4] = threadIdx.y, row[5] = threadIdx.x;
    asm("mov.u32 %0, %%laneid;" : "=r"(row[6]));
}

struct Mixed {
    signed char small;
    double wide;
    short list[5];
};

__global__ void by_value(signed char first, Mixed mixed, int at, double *out) {
    out[0] = first, out[1] = mixed.small, out[2] = mixed.wide, out[3] = mixed.list[at];
}

__constant__ float weights[4] = {0.5f, -1.5f, 2.0f, 8.0f};
__device__ short steps[3] = {-7, 300, 5};
__device__ short *second_step = steps + 1;
__device__ const char *words[] = {"ab", "cd"};
__managed__ int launches = 40;

__global__ void variables(int at, float *out) {
    static int calls = 10;
    out[0] = weights[at], out[1] = steps[0], out[2] = *second_step, out[3] = words[at & 1][1];
    out[4] = ++launches, out[5] = ++calls;
}

__device__ __noinline__ int fibonacci(int n) {
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

__device__ __noinline__ Mixed doubled(Mixed given, int *count) {
    given.wide *= 2, given.list[++*count] = -3;
    return given;
}

__device__ int twice(int x) {
    return 2 * x;
}
__device__ int negated(int x) {
    return -x;
}
__device__ int (*operations[])(int) = {twice, negated};

struct Shape {
    __device__ virtual int sides() const = 0;
};
struct Triangle : Shape {
    __device__ int sides() const override {
        return 3;
    }
};
struct Square : Shape {
    __device__ int sides() const override {
        return 4;
    }
};

__global__ void calls(int *out) {
    int i = threadIdx.x, count = i % 4;
    Mixed made = doubled({1, (double)i, {}}, &count);
    Shape *shape = i % 2 ? (Shape *)new Triangle : new Square;
    out[4 * i] = fibonacci(i);
    out[4 * i + 1] = made.wide + made.list[count] + count;
    out[4 * i + 2] = operations[i % 2](i);
    out[4 * i + 3] = shape->sides();
    free(shape);
}

__device__ __noinline__ int sum_down_to(int *values, int width) {
    __syncthreads();
    if (width == 0)
        return values[0];
    if (threadIdx.x < width)
        values[threadIdx.x] += values[threadIdx.x + width];
    return sum_down_to(values, width / 2) + width;
}

__device__ __noinline__ int *scratch() {
    __shared__ int values[64];
    return values;
}

__global__ void recursive_barriers(int *out) {
    scratch()[threadIdx.x] = threadIdx.x;
    out[threadIdx.x] = sum_down_to(scratch(), 32);
}

template <class T> __device__ void integer_atomics(T *at, T value) {
    atomicMin(at, value), atomicMax(at + 1, value), atomicOr(at + 2, value);
    atomicXor(at + 3, value), atomicAnd(at + 4, value | 64);
}

__global__ void atomics(int *ints, long long *longs, unsigned *counts, float *floats,
                        double *doubles, __half *halves, __nv_bfloat16 *brains) {
    int value = (int)RANK - 1000;
    integer_atomics(ints, value);
    integer_atomics(longs, value * (1ll << 33));
    atomicAdd(counts, 3), atomicInc(counts + 1, 99), atomicDec(counts + 2, 99);
    atomicAdd(counts + 4, atomicExch(counts + 3, RANK));
    for (unsigned old = counts[5], seen; (seen = atomicCAS(counts + 5, old, old + 2)) != old;)
        old = seen;
    atomicAdd(floats, 0.5f), atomicAdd(floats + 1, 1e-45f), atomicAdd(doubles, 0.25);
    atomicAdd((float2 *)floats + 1, make_float2(1, 2));
    if (threadIdx.x == 0) {
        atomicAdd(halves + 1, __half(1.5f)), atomicAdd(brains, __nv_bfloat16(2.0f));
        atomicAdd((__half2 *)halves + 1, __floats2half2_rn(1, -1));
    }
}

struct alignas(16) Pair {
    long long low, high;
};

__global__ void wide_atomics(Pair *pair) {
    for (Pair old = {}, seen;; old = seen) {
        seen = atomicCAS(pair, old, Pair{old.low + 1, old.high - 2});
        if (seen.low == old.low && seen.high == old.high)
            break;
    }
}

__global__ void halve(float *x) {
    x[RANK] = x[RANK] * 0.5f + x[RANK] * 0x1p-30f;
}

__global__ void prints() {
    if (threadIdx.x == 1)
        printf("%u|%5.2f|%-3s|%lld|%c|%#x|%*d|%hd|100%%\n", blockIdx.x, 1.5f, "a", -1ll << 40, 'z',
               255, 3, 7, (short)-2);
}

__global__ void asserts(int limit) {
    assert(RANK < limit); // the assertion
}

__global__ void traps() {
    __trap(); // the trap
}

__global__ void wild(unsigned long long address) {
    *(int *)address = RANK;
}

__global__ void misaligned(const char *bytes, int *out) {
    *out = *(const int *)(bytes + 1); // the misaligned load
}

__global__ void recast(const char *bytes, int *out) {
    if (out)
        out[RANK] = ((const int *)bytes)[RANK];
}

__device__ __noinline__ int bottomless(volatile int *stop) {
    return *stop ? 0 : bottomless(stop) ^ *stop;
}

__global__ void overflows(int *stop) {
    bottomless(stop);
}

__global__ void frees(int *memory) {
    free(memory);
}
__global__ void calls_data(int *memory) {
    ((void (*)())memory)();
}

__global__ void endless(volatile int *flag, int block) {
    while (blockIdx.x == block && !*flag) {
    }
}

__global__ void counts_for_ever(unsigned *out, unsigned step) {
    unsigned x = 1;
    while (x % 2)
        x = x * x + step;
    *out = x;
}

__global__ void textured(cudaTextureObject_t texture, float *out) {
    *out = tex1Dfetch<float>(texture, 0); // the texture
}

__global__ void __cluster_dims__(2) clustered() {}

__global__ void counted(unsigned *out) {
    asm volatile("mov.u32 %0, %%pm0;" : "=r"(*out));
}
