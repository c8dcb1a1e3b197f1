// Kernels for the tests of bounds checks. A test names a line by its comment.
#include <assert.h>
#include <cuda_fp16.h>
#include <mma.h>

#define INDEX (blockIdx.x * blockDim.x + threadIdx.x)

__device__ float table[10];
__constant__ int weights[4] = {1, 2, 3, 4};

struct scene {
    float *out;
    int count;
    float *layers[3];
};

__global__ void fill(float *y) {
    y[INDEX] = 1; // fill
}

__global__ void poke(float *y, long index) {
    y[index] = 1;
}

__global__ void matmul(float *c, const float *a, const float *b, int k, int n) {
    const int row = blockIdx.y * blockDim.y + threadIdx.y, column = INDEX;
    float sum = 0;
    for (int i = 0; i < k; i++)
        sum += a[row * k + i] * b[i * n + column]; // matmul
    c[row * n + column] = sum;
}

__global__ void total(float *y, float *x, int n) {
    float sum = 0;
    for (int i = 0; i < n; i++)
        sum += x[i];
    *y = sum;
}

__global__ void count(int *bins, const int *keys) {
    atomicAdd(&bins[keys[INDEX]], 1);
}

// As PyTorch adds to a byte.
__global__ void add_byte(unsigned char *bytes, int index) {
    const size_t address = (size_t)(bytes + index);
    atomicAdd((unsigned *)(address & ~(size_t)3), 1u << 8 * (address & 3));
}

__global__ void vector(float *y, int index) {
    *(float4 *)(y + index) = make_float4(1, 2, 3, 4);
}

__global__ void tile(float *y, int shift) {
    __shared__ float values[32];
    values[threadIdx.x + shift] = threadIdx.x;
    __syncthreads();
    y[threadIdx.x] = values[31 - threadIdx.x];
}

__global__ void dynamic(float *y) {
    extern __shared__ float values[];
    values[threadIdx.x] = threadIdx.x;
    __syncthreads();
    y[threadIdx.x] = values[blockDim.x - 1 - threadIdx.x];
}

__global__ void globals(int to, int from) {
    table[to] = weights[from];
}

__global__ void local(float *y, int index) {
    float own[8];
    for (int i = 0; i < 8; i++)
        own[i] = y[i];
    own[index] += 1;
    y[0] = own[(int)y[1]];
}

__global__ void sine(float *y) {
    y[INDEX] = sinf(y[INDEX]);
}

__global__ void layer(scene s, int which, int index) {
    s.out[0] = s.layers[which][index];
}

__global__ void choose(float *a, float *b, int first, int index) {
    (first ? a : b)[index] = 1;
}

__global__ void either_space(float *y, int in_shared, int index) {
    __shared__ float values[4];
    float *volatile chosen = in_shared ? values : y;
    chosen[index] = 1;
}

__noinline__ __device__ float *moved(float *p, int by) {
    return p + by;
}

__device__ float depth(const float *p, int n) {
    return n < 2 ? p[0] : depth(p + 1, n - 1) + depth(p + 2, n - 2); // depth
}

__global__ void calls(float *y, const float *x, int by, int n) {
    *moved(y, by) = depth(x, n);
}

__global__ void rows(float **list, int which, int index) {
    list[which][index] = 1;
}

__global__ void by_address(const long *addresses, const float *part, int index) {
    ((float *)addresses[0])[index] = part[0];
}

__global__ void bytes_apart(float *y, size_t offset) {
    *(float *)((char *)y + offset) = 1;
}

__global__ void between(float *y, const float *first, const float *last) {
    for (const float *p = first; p != last; p++)
        y[p - first] = *p;
}

__global__ void mirrored(char **to, const char *first, const char *p) {
    to[0][p - first] = *p;
}

__global__ void backwards(char **ends) {
    char *to = ends[0], *first = ends[1];
    for (char *p = ends[2]; p > first; p--)
        to[p - first] = *p + to[p - first - 1];
}

__global__ void unpacked(const size_t *tagged, const unsigned *halves, const long *offsets) {
    ((char *)(*tagged & 0xFFFFFFFFFFFF))[offsets[0]] += 1;
    ((char *)((size_t)halves[1] << 32 | halves[0]))[offsets[1]] += 2;
}

__global__ void scaled(char *y, size_t unit, size_t offset) {
    ((char *)((size_t)y / unit * (unit | 1)))[offset] = 1;
}

__global__ void rebuilt(unsigned high, unsigned low, long index) {
    ((float *)((size_t)high * 0x100000000 + low))[index] = 1; // rebuilt
}

__global__ void search(int *where, const int *x, int wanted) {
    int i = 0;
    while (x[i] != wanted)
        i++;
    *where = i;
}

__global__ void count_down(float *y, unsigned n) {
    for (unsigned i = n - 1; i != 0xFFFFFFF0; i--)
        y[i] = 1;
}

__global__ void past_zero(float *y, size_t n) {
    for (size_t i = n; i > 2; i -= 4)
        y[i] = 1;
}

__global__ void awaited(float *y, volatile int *flag, int index) {
    if (threadIdx.x == 0) {
        y[index] = 1;
        *flag = 1;
    } else {
        while (*flag == 0) {
        }
    }
    __syncthreads();
    y[0] = 2;
}

__global__ void steps(float *y, int step, int n) {
    int index = 0;
#pragma unroll 2
    for (int i = 0; i < n; i++, index = (int)((unsigned)index + step))
        y[index] += 1;
}

// The second block waits for a flag that the first sets only if it has not strayed.
__global__ void hand_over(float *y, volatile int *flag, int index) {
    if (blockIdx.x == 0) {
        y[index] = 1;
        *flag = 1;
    }
    while (blockIdx.x == 1 && !*flag)
        ;
}

__global__ void positive(const int *x) {
    assert(x[INDEX] > 0); // positive
}

__global__ void tiles(float *c, const half *a, const half *b, int stride) {
    using namespace nvcuda::wmma;
    fragment<matrix_a, 16, 16, 16, half, row_major> left;
    fragment<matrix_b, 16, 16, 16, half, row_major> right;
    fragment<accumulator, 16, 16, 16, float> sum;
    fill_fragment(sum, 0);
    load_matrix_sync(left, a, stride);
    load_matrix_sync(right, b, 16);
    mma_sync(sum, left, right, sum);
    store_matrix_sync(c, sum, 16, mem_row_major);
}

// Threads from `valid` on read nothing, and get zeros.
__global__ void staged(float *y, const float *x, int valid) {
    __shared__ __align__(16) float stage[128];
    const int at = 4 * threadIdx.x;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;\n cp.async.wait_all;"
                 :
                 : "r"((unsigned)__cvta_generic_to_shared(stage + at)), "l"(x + at),
                   "r"(threadIdx.x < valid ? 16 : 0)
                 : "memory");
    __syncthreads();
    y[threadIdx.x] = stage[at];
}

__global__ void guarded(float *y, const float *x, int n) {
    float value = 9;
    asm("{ .reg .pred p; setp.lt.s32 p, %2, %3; @p ld.global.f32 %0, [%1]; }"
        : "+f"(value)
        : "l"(x + threadIdx.x), "r"(threadIdx.x), "r"(n));
    y[threadIdx.x] = value;
}

__global__ void keep(float **where, float *kept) {
    *where = kept;
}

template <class T> __global__ void set(T *y, int index) {
    y[index] = table[0];
}

__global__ void up_to(float *y, unsigned last) {
    unsigned i = threadIdx.x;
    do
        y[i] = i;
    while (i++ <= last);
}

__global__ void hop(char *y, int n) {
    for (int i = threadIdx.x; i < n; i += 1 << 24)
        y[i] = 1;
}

// Each may replace its pointer, under a guard.
__global__ void reloaded(float *y, float **list, int replace, int index) {
    y += index;
    asm("{ .reg .pred p; setp.ne.s32 p, %2, 0; @p ld.u64 %0, [%1]; }"
        : "+l"(y)
        : "l"(list), "r"(replace));
    y[2] = 1;
}

__global__ void moved(float *y, float *other, int replace, int index) {
    y += index;
    asm("{ .reg .pred p; setp.eq.s32 p, %2, 0; @!p add.s64 %0, %1, 4; }"
        : "+l"(y)
        : "l"(other), "r"(replace));
    y[2] = 1;
}

__global__ void either_sum(float *a, float *b, int first, long bytes) {
    float *chosen;
    asm("{ .reg .pred p; setp.ne.s32 p, %3, 0; @p add.s64 %0, %1, %4; @!p add.s64 %0, %2, %4; }"
        : "=l"(chosen)
        : "l"(a), "l"(b), "r"(first), "l"(bytes));
    *chosen = 1;
}

// The register holds a pointer first, and an index afterwards.
__global__ void index_or_zero(float **list, const long *index, int reads) {
    long at = (long)index;
    asm("{ .reg .pred p; setp.ne.s32 p, %1, 0; @p ld.u64 %0, [%0]; @!p mov.b64 %0, 0; }"
        : "+l"(at)
        : "r"(reads));
    *(float *)((char *)list[0] + at) = 1;
}

__global__ void last_or_null(float *y, int count, int index) {
    float *last = nullptr;
    for (int i = 0; i < count; i++)
        *(last = y + i) = 2;
    last[index] = 1;
}
