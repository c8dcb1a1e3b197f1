// Threads that work together correctly.
#include <cooperative_groups.h>
#include <cooperative_groups/memcpy_async.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuda/barrier>
#include <cuda_pipeline.h>

namespace cg = cooperative_groups;

#define ME threadIdx.x
#define RANK (blockIdx.x * blockDim.x + threadIdx.x)

__global__ void reverse(const int *x, int *y) {
    __shared__ char low[96];
    extern __shared__ int high[];
    low[ME] = x[RANK] & 127, high[ME] = x[RANK] & ~127;
    __syncthreads();
    y[RANK] = low[blockDim.x - 1 - ME] + high[blockDim.x - 1 - ME];
}

__global__ void tallies(const int *x, int *y) {
    y[3 * ME] = __syncthreads_count(x[ME] % 3 == 0);
    y[3 * ME + 1] = __syncthreads_and(x[ME] >= 0) + 2 * __syncthreads_and(ME != 70);
    y[3 * ME + 2] = __syncthreads_or(x[ME] < 0) + 2 * __syncthreads_or(ME == 70);
}

__global__ void producer_and_consumer(const int *x, int *y) {
    __shared__ int slot[32];
    for (int round = 0; round < 4; round++) {
        if (ME >= 64) {
            slot[ME % 32] = x[32 * round + ME % 32];
            asm volatile("bar.arrive 1, 64;");
            asm volatile("bar.sync 2, 64;");
        } else if (ME < 32) {
            asm volatile("bar.sync 1, 64;");
            y[32 * round + ME] = slot[31 - ME];
            asm volatile("bar.arrive 2, 64;");
        }
    }
}

__global__ void early_return(const int *x, int *y, int n) {
    __shared__ int values[128];
    if (ME >= n)
        return;
    values[ME] = x[ME];
    __syncthreads();
    y[ME] = values[n - 1 - ME];
}

__global__ void warp_operations(const int *x, int *y) {
    const int v = x[ME];
    int *out = y + ME, same;
    const int results[] = {
        __shfl_sync(~0u, v, 5),
        __shfl_sync(~0u, v, 11, 8),
        __shfl_up_sync(~0u, v, 3, 16),
        __shfl_down_sync(~0u, v, 3),
        __shfl_xor_sync(~0u, v, 9),
        (int)__ballot_sync(~0u, v & 1),
        __any_sync(~0u, ME == 7) + 2 * __all_sync(~0u, ME != 7) + 4 * __uni_sync(~0u, v < 0),
        (int)__match_any_sync(~0u, v % 4),
        (int)__match_all_sync(~0u, ME / 32, &same) + same,
        __reduce_add_sync(~0u, v),
        __reduce_min_sync(~0u, v - 500),
        (int)__reduce_xor_sync(ME < 16 ? 0xffff : 0xffff0000, v),
    };
    for (int result : results)
        *out = result, out += 32;
    if (v % 3 == 0)
        *out = __activemask();
    out[32] = __activemask();
}

__global__ void shuffles_in_two_branches(const int *x, int *y) {
    if (ME % 2)
        y[ME] = __shfl_xor_sync(~0u, x[ME], 1);
    else
        y[ME] = -__shfl_xor_sync(~0u, 2 * x[ME], 1);
}

__global__ void volatile_sum(const int *x, int *y) {
    __shared__ int values[64];
    values[ME] = x[ME];
    __syncthreads();
    volatile int *v = values;
    if (ME < 32)
        for (int width = 32; width; width /= 2)
            v[ME] += v[ME + width];
    if (ME == 0)
        *y = values[0];
    if (ME < 32)
        v[ME] = x[ME];
    if (ME == 0)
        y[1] = values[31];
}

__global__ void synchronised_halves(const int *x, int *y) {
    __shared__ int values[32], same, common[2];
    const unsigned half = ME < 16 ? 0xffff : 0xffff0000;
    values[ME] = x[ME], same = 7, common[0] = 1;
    __syncwarp(half);
    const int got = values[ME ^ 15] + same + common[0];
    __syncwarp(half);
    values[ME] = got;
    __syncwarp();
    y[ME] = values[ME ^ 16];
}

__global__ void histogram(const int *x, int *y) {
    __shared__ int bins[8];
    __shared__ float greatest;
    if (ME < 8)
        bins[ME] = 0, greatest = 0;
    __syncthreads();
    atomicAdd(&bins[x[RANK] % 8], 1);
    int *bits = (int *)&greatest, old = *bits, assumed;
    do {
        assumed = old;
        old = atomicCAS(bits, assumed, __float_as_int(fmaxf(x[RANK], __int_as_float(assumed))));
    } while (old != assumed);
    __syncthreads();
    if (ME < 8)
        atomicAdd(&y[ME], bins[ME]), atomicMax(&y[8], (int)greatest);
}

__global__ void locked_sum(const int *x, int *y) {
    __shared__ int lock, total;
    if (ME == 0)
        lock = total = 0;
    __syncthreads();
    while (atomicCAS(&lock, 0, 1)) {
    }
    __threadfence_block();
    total += x[ME] + __popc(__activemask()) - 1;
    __threadfence_block();
    atomicExch(&lock, 0);
    __syncthreads();
    *y = total;
}

// Each thread waits for the one after it, through all the warps and blocks.
__global__ void relay(volatile int *flags, int *y) {
    const bool is_last = RANK + 1 == gridDim.x * blockDim.x;
    while (!is_last && !flags[RANK + 1]) {
    }
    __threadfence();
    y[RANK] = is_last ? 1 : y[RANK + 1] + 1;
    __threadfence();
    flags[RANK] = 1;
}

__global__ void last_block_adds(const int *x, int *parts, unsigned *done, int *y) {
    parts[blockIdx.x] = x[blockIdx.x];
    __threadfence();
    if (atomicInc(done, gridDim.x) == gridDim.x - 1)
        for (int block = 0; block < gridDim.x; block++)
            *y += parts[block];
}

__global__ void whole_grid(int *x, int *y) {
    cg::grid_group grid = cg::this_grid();
    for (int round = 0; round < 3; round++) {
        y[RANK] = x[grid.size() - 1 - RANK] + 1;
        grid.sync();
        x[RANK] = y[RANK];
        grid.sync();
    }
}

__global__ void groups(const int *x, int *y) {
    cg::thread_block block = cg::this_thread_block();
    auto eight = cg::tiled_partition<8>(block);
    auto wide = cg::tiled_partition<64>(block);
    y[ME] = cg::reduce(eight, x[ME], cg::plus<int>());
    y[128 + ME] = cg::inclusive_scan(eight, x[ME]);
    y[256 + ME] = cg::reduce(wide, x[ME], cg::greater<int>());
    if (x[ME] % 2)
        y[384 + ME] = cg::reduce(cg::coalesced_threads(), x[ME], cg::plus<int>());
}

__global__ void pipelined(const int *x, int *y, int left) {
    __shared__ int4 stages[2][32];
    for (int stage = 0; stage < 2; stage++) {
        __pipeline_memcpy_async(&stages[stage][ME], (const int4 *)x + 32 * stage + ME, 16, 4);
        __pipeline_commit();
    }
    left ? __pipeline_wait_prior(1) : __pipeline_wait_prior(0);
    __syncthreads();
    ((int4 *)y)[ME] = stages[0][31 - ME];
    ((int4 *)y)[32 + ME] = stages[1][31 - ME];
}

__global__ void copied_with_a_barrier(const int *x, int *y) {
    __shared__ alignas(16) int values[128];
#pragma nv_diag_suppress static_var_with_dynamic_init
    __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
    cg::thread_block block = cg::this_thread_block();
    if (ME == 0)
        init(&barrier, blockDim.x);
    block.sync();
    cuda::memcpy_async(block, values, x, cuda::aligned_size_t<16>(256), barrier);
    cuda::memcpy_async(block, values + 64, x + 64, cuda::aligned_size_t<4>(256), barrier);
    barrier.arrive_and_wait();
    const int got = values[127 - ME];
    barrier.arrive_and_wait();
    values[ME] = got + 1;
    barrier.arrive_and_wait();
    y[ME] = values[ME ^ 64];
}

// The compiler loads these early, or whole, though only some threads use them.
__global__ void unused_loads(const int *x, int *y, int is_used) {
    __shared__ alignas(16) int values[4];
    __shared__ int maybe;
    if (ME == 0) {
        values[0] = values[1] = values[3] = x[0];
        if (is_used)
            maybe = x[1];
    }
    __syncthreads();
    int sum = values[0] + values[1] + values[3];
    for (int i = 0; i < 128; i += 1 + x[i] % 2)
        if (is_used * x[i])
            sum += maybe;
    y[ME] = is_used ? maybe : sum;
}

__global__ void partial_sum(const int *x, int *y, int n) {
    __shared__ int values[80];
    if (ME < n)
        values[ME] = x[ME];
    __syncthreads();
    int sum = 0;
#pragma unroll
    for (int i = 0; i < 80; i++)
        if (i < x[99])
            sum += values[i];
    y[ME] = sum;
}

__global__ void tickets(int *y) {
    __shared__ int lock, next;
    if (ME == 0)
        lock = next = 0;
    __syncthreads();
    while (atomicCAS(&lock, 0, 1)) {
    }
    __threadfence_block();
    const int ticket = next;
    next = ME + 1;
    __threadfence_block();
    atomicExch(&lock, 0);
    if (y[ME] == 0)
        y[ME] = ticket;
}
