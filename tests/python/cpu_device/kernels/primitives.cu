// CUB's primitives, with partial tiles, for which it reads memory that it has not written.
#include <cub/block/block_load.cuh>
#include <cub/block/block_merge_sort.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>
#include <cub/warp/warp_reduce.cuh>
#include <cub/warp/warp_scan.cuh>

#define ME threadIdx.x

__global__ void sums(const int *x, int *y, int n) {
    using Raking = cub::BlockReduce<int, 96, cub::BLOCK_REDUCE_RAKING>;
    using Scan = cub::BlockScan<int, 96>;
    __shared__ union {
        Raking::TempStorage raking;
        Scan::TempStorage scan;
    } block;
    __shared__ cub::WarpScan<int, 12>::TempStorage odd;
    __shared__ cub::WarpReduce<int>::TempStorage warps[3];
    const int total = Raking(block.raking).Sum(x[ME], n);
    __syncthreads();
    Scan(block.scan).InclusiveSum(x[ME], y[ME]);
    const int part = cub::WarpReduce<int>(warps[ME / 32]).Sum(x[ME]);
    if (ME < 12)
        cub::WarpScan<int, 12>(odd).InclusiveSum(x[ME], y[96 + ME]);
    if (ME % 32 == 0)
        y[108 + ME / 32] = part;
    if (ME == 0)
        y[111] = total;
}

struct Descending {
    __device__ bool operator()(int a, int b) const {
        return a > b;
    }
};

__global__ void sorts(const int *x, int *up, int *down, int n) {
    using Load = cub::BlockLoad<int, 64, 2, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    using Radix = cub::BlockRadixSort<int, 64, 2>;
    using Merge = cub::BlockMergeSort<int, 64, 2>;
    __shared__ Load::TempStorage load;
    __shared__ Radix::TempStorage radix;
    __shared__ Merge::TempStorage merge;
    int keys[2];
    Load(load).Load(x, keys, n, 1 << 20);
    Radix(radix).Sort(keys);
    cub::StoreDirectBlocked(ME, up, keys, n);
    Merge(merge).Sort(keys, Descending(), n, -1);
    cub::StoreDirectBlocked(ME, down, keys, n);
}

__global__ void reused_too_soon(const int *x, int *y) {
    using Reduce = cub::BlockReduce<int, 96>;
    __shared__ Reduce::TempStorage storage;
    const int first = Reduce(storage).Sum(x[ME]);      // first
    const int second = Reduce(storage).Sum(2 * x[ME]); // second
    if (ME == 0)
        *y = first + second;
}
