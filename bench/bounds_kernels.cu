// Kernels of the usual kinds, for the cost of bounds checks. The first argument is the output.
#include <cuda_fp16.h>
#include <cuda_pipeline_primitives.h>
#include <mma.h>

#define COLUMN (blockIdx.x * blockDim.x + threadIdx.x)
#define ROW (blockIdx.y * blockDim.y + threadIdx.y)

using input = const float *__restrict__;

__device__ float warp_total(float value) {
    for (int distance = 16; distance > 0; distance /= 2)
        value += __shfl_xor_sync(~0u, value, distance);
    return value;
}

__global__ void axpy(float *y, input x, float a, int n) {
    const int i = COLUMN;
    if (i < n)
        y[i] += a * x[i];
}

__global__ void wide_copy(float4 *y, const float4 *x, long n) {
    for (long i = COLUMN; i < n; i += gridDim.x * blockDim.x)
        y[i] = x[i];
}

__global__ void naive_matmul(float *c, input a, input b, int n) {
    const int row = ROW, column = COLUMN;
    if (row >= n || column >= n)
        return;
    float sum = 0;
    for (int k = 0; k < n; k++)
        sum += a[row * n + k] * b[k * n + column];
    c[row * n + column] = sum;
}

__global__ void tiled_matmul(float *c, input a, input b, int n) {
    __shared__ float left[32][32], right[32][32];
    const int row = ROW, column = COLUMN, x = threadIdx.x, y = threadIdx.y;
    float sum = 0;
    for (int start = 0; start < n; start += 32) {
        left[y][x] = a[row * n + start + x];
        right[y][x] = b[(start + y) * n + column];
        __syncthreads();
        for (int k = 0; k < 32; k++)
            sum += left[y][k] * right[k][x];
        __syncthreads();
    }
    c[row * n + column] = sum;
}

// A block of 16 x 16 threads makes 128 x 128 results, which stay in registers.
__global__ void __launch_bounds__(256) blocked_matmul(float *c, input a, input b, int n) {
    __shared__ float left[8][128], right[8][128];
    const int x = threadIdx.x, y = threadIdx.y, thread = y * 16 + x;
    const int top = blockIdx.y * 128, edge = blockIdx.x * 128;
    float sums[8][8] = {};
    for (int start = 0; start < n; start += 8) {
#pragma unroll
        for (int part = 0; part < 4; part++) {
            const int at = part * 256 + thread;
            left[at % 8][at / 8] = a[(top + at / 8) * n + start + at % 8];
            right[at / 128][at % 128] = b[(start + at / 128) * n + edge + at % 128];
        }
        __syncthreads();
#pragma unroll
        for (int step = 0; step < 8 * 64; step++)
            sums[step / 8 % 8][step % 8] +=
                left[step / 64][y + step / 8 % 8 * 16] * right[step / 64][x + step % 8 * 16];
        __syncthreads();
    }
#pragma unroll
    for (int step = 0; step < 64; step++)
        c[(top + y + step / 8 * 16) * n + edge + x + step % 8 * 16] = sums[step / 8][step % 8];
}

__global__ void stencil(float *out, input image, input weights, int n) {
    const int row = ROW, column = COLUMN;
    if (row >= n - 2 || column >= n - 2)
        return;
    float sum = 0;
    for (int tap = 0; tap < 9; tap++)
        sum += weights[tap] * image[(row + tap / 3) * n + column + tap % 3];
    out[row * (n - 2) + column] = sum;
}

// A warp for each row.
__global__ void layer_norm(float *y, input x, input gain, int width) {
    const size_t start = (size_t)ROW * width;
    float mean = 0, spread = 0;
    for (int i = threadIdx.x; i < width; i += 32)
        mean += x[start + i];
    mean = warp_total(mean) / width;
    for (int i = threadIdx.x; i < width; i += 32)
        spread += (x[start + i] - mean) * (x[start + i] - mean);
    const float scale = rsqrtf(warp_total(spread) / width + 1e-5f);
    for (int i = threadIdx.x; i < width; i += 32)
        y[start + i] = (x[start + i] - mean) * scale * gain[i];
}

__global__ void total(float *sum, input x, int n) {
    float own = 0;
    for (int i = COLUMN; i < n; i += gridDim.x * blockDim.x)
        own += x[i];
    own = warp_total(own);
    if (threadIdx.x % 32 == 0)
        atomicAdd(sum, own);
}

__global__ void embedding(float *out, input table, const int *rows, int width) {
    const size_t from = (size_t)rows[blockIdx.x] * width, to = (size_t)blockIdx.x * width;
    for (int i = threadIdx.x; i < width; i += blockDim.x)
        out[to + i] = table[from + i];
}

__global__ void histogram(float *bins, const int *keys, int n) {
    const int i = COLUMN;
    if (i < n)
        atomicAdd(bins + keys[i], 1.0f);
}

__global__ void transpose(float *out, input x, int n) {
    __shared__ float tile[32][33];
    const int top = blockIdx.y * 32, edge = blockIdx.x * 32;
    for (int y = threadIdx.y, part = 0; part < 4; part++, y += 8)
        tile[y][threadIdx.x] = x[(top + y) * n + edge + threadIdx.x];
    __syncthreads();
    for (int y = threadIdx.y, part = 0; part < 4; part++, y += 8)
        out[(edge + y) * n + top + threadIdx.x] = tile[threadIdx.x][y];
}

// Four warps make 64 x 64 results, from tiles that are copied ahead in two stages. b is transposed.
__global__ void __launch_bounds__(128)
    tensor_matmul(float *c, const half *a, const half *b, int n) {
    using namespace nvcuda::wmma;
    __shared__ __align__(32) half tiles[2][2][64][40];
    const int thread = threadIdx.x, top = thread / 64 * 32, edge = thread / 32 % 2 * 32;
    const half *sides[2] = {a + (size_t)blockIdx.y * 64 * n, b + (size_t)blockIdx.x * 64 * n};
    const auto fetch = [&](int start) {
#pragma unroll
        for (int part = 0; part < 4 && start < n; part++) {
            const int row = part % 2 * 32 + thread / 4, column = thread % 4 * 8;
            __pipeline_memcpy_async(&tiles[start / 32 % 2][part / 2][row][column],
                                    sides[part / 2] + row * n + start + column, 16);
        }
        __pipeline_commit();
    };
    fragment<accumulator, 16, 16, 16, float> sums[4];
    for (auto &each : sums)
        fill_fragment(each, 0);
    fetch(0);
    for (int start = 0; start < n; start += 32) {
        fetch(start + 32);
        __pipeline_wait_prior(1);
        __syncthreads();
#pragma unroll
        for (int part = 0; part < 8; part++) {
            fragment<matrix_a, 16, 16, 16, half, row_major> left;
            fragment<matrix_b, 16, 16, 16, half, col_major> right;
            const auto &stage = tiles[start / 32 % 2];
            load_matrix_sync(left, &stage[0][top + part / 2 % 2 * 16][part / 4 * 16], 40);
            load_matrix_sync(right, &stage[1][edge + part % 2 * 16][part / 4 * 16], 40);
            mma_sync(sums[part % 4], left, right, sums[part % 4]);
        }
        __syncthreads();
    }
    c += ((size_t)blockIdx.y * 64 + top) * n + blockIdx.x * 64 + edge;
#pragma unroll
    for (int part = 0; part < 4; part++)
        store_matrix_sync(c + part / 2 * 16 * n + part % 2 * 16, sums[part], n, mem_row_major);
}
