// Threads that fail to work together. Comments mark the lines that the errors name.
#include <cuda_fp16.h>

#define ME threadIdx.x

__global__ void read_before_write(const float *x, float *y) {
    __shared__ float tile[64];
    tile[ME] = x[ME];      // fills
    y[ME] = tile[63 - ME]; // reverses
}

__global__ void read_after_write(const float *x, float *y) {
    extern __shared__ __half halves[];
    halves[ME] = x[ME];                     // narrows
    y[ME] = halves[ME < 32 ? ME : ME - 32]; // widens
}

__global__ void write_after_read(const float *x, float *y) {
    __shared__ float tile[64];
    for (int round = 0; round < 2; round++) {
        tile[ME] = x[ME] + round; // refills
        __syncthreads();
        y[ME] += tile[ME ^ 32]; // swaps
    }
}

__global__ void two_writes(const float *x, float *y) {
    __shared__ float winner;
    winner = x[ME]; // competes
    __syncthreads();
    y[ME] = winner;
}

__global__ void unsynchronised_warp(const float *x, float *y) {
    __shared__ float tile[64];
    tile[ME] = x[ME]; // shares
    __syncwarp(ME % 32 < 16 ? 0xffff : 0xffff0000);
    y[ME] = tile[ME ^ 16]; // crosses
}

__global__ void unfinished_count(const float *x, float *y) {
    __shared__ float total;
    if (ME == 0)
        total = 0;
    __syncthreads();
    atomicAdd(&total, x[ME]); // adds
    if (ME == 0)
        *y = total; // reports
}

__global__ void unstarted_count(const float *x, float *y) {
    __shared__ int count;
    if (ME == 0)
        count = 0;                   // clears
    y[atomicAdd(&count, 1)] = x[ME]; // counts
}

__device__ __noinline__ void put(float *to, float value) {
    *to = value; // puts
}

__global__ void through_a_pointer(const float *x, float *y) {
    __shared__ float tile[64];
    put(y + ME, 0), put(tile + ME / 2, x[ME]);
}

__global__ void unwritten(const float *x, float *y) {
    __shared__ float tile[64];
    if (blockIdx.x == 0 || ME != 9)
        tile[ME] = x[ME];
    __syncthreads();
    y[64 * blockIdx.x + ME] = tile[63 - ME]; // trusts
}

__global__ void unwritten_scalar(const float *x, float *y) {
    __shared__ float scale;
    if (x[0] < 0)
        scale = x[1];
    __syncthreads();
    y[ME] = x[ME] > 9 ? scale : 1; // scales
}

__global__ void last_barrier() {
    if (ME < 16)
        __syncthreads(); // strands
}

__global__ void two_barriers(float *y) {
    if (ME < 32) {
        y[ME] = 1;
        __syncthreads(); // one
        y[ME + 64] = 3;
    } else {
        __syncthreads(); // other
        y[ME] += 2;
    }
}

__global__ void uneven_loop(float *y) {
    for (int i = ME; i < 100; i += blockDim.x) {
        y[i] = 1;
        __syncthreads(); // laps
    }
}

__global__ void missed_shuffle(float *y) {
    if (ME < 16)
        y[ME] = __shfl_down_sync(~0u, y[ME], 1); // shuffles
    __syncthreads();                             // gathers
}

__global__ void too_many() {
    asm volatile("bar.sync 1, 96;"); // expects
}

__global__ void shift(float *x, int n) {
    const int i = blockIdx.x * blockDim.x + ME;
    if (i + 1 < n)
        x[i] = x[i + 1]; // shifts
}

__device__ int total;

__global__ void plain_sum() {
    if (ME == 0)
        total += blockIdx.x + 1; // sums
}

__global__ void neighbours(char *bytes, int *flag) {
    bytes[blockIdx.x * blockDim.x + ME] += 1;
    *flag = 1;
}

__global__ void reverse_and_wait(const float *x, float *y) {
    __shared__ float tile[64];
    tile[threadIdx.x] = x[threadIdx.x];
    __syncthreads();
    const float other = tile[63 - threadIdx.x];
    __syncthreads();
    y[threadIdx.x] = other;
}

// This is the barrier of cooperative groups, which PTX lets threads reach from different places.
__global__ void crossed_rounds(float *y, int n, int rounds) {
    __shared__ float tile[64];
    if (blockIdx.x >= rounds)
        return;
    for (int round = 0; round < rounds; round++) {
        tile[threadIdx.x] = round + threadIdx.x;
        __barrier_sync(0); // always
        const float other = tile[63 - threadIdx.x];
        __barrier_sync(0);
        if (threadIdx.x < n) {
            y[round * n + threadIdx.x] = other;
            __barrier_sync(0); // sometimes
        }
    }
}
