"""Cooperative launches, and clusters."""

import functools

import numpy as np
import pytest

import driver
import handrail as hr
import loading
import places

SOURCE = """
#include <cooperative_groups.h>
namespace cg = cooperative_groups;

__global__ void rotate(int *x) {
    const cg::grid_group grid = cg::this_grid();
    const int next = x[(grid.thread_rank() + 1) % grid.size()];
    grid.sync();
    x[grid.thread_rank()] = next;
}
__global__ void rank(int *x, int n) {
    if (cg::this_grid().thread_rank() < n) x[cg::this_grid().thread_rank()] = gridDim.x;
}
__global__ void __cluster_dims__(4) in_fours(int *x, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] = gridDim.x;
}
__global__ void tile(int *x) {
    __shared__ int own[10000];
    own[threadIdx.x] = 1;
    __syncthreads();
    *x = own[1];
}
"""
NEIGHBOUR = """
#include <cooperative_groups.h>
__global__ void neighbour(int *x) {
    __shared__ int own;
    const auto cluster = cooperative_groups::this_cluster();
    own = blockIdx.x;
    cluster.sync();
    const int next = (cluster.block_rank() + 1) % cluster.num_blocks();
    x[blockIdx.x] = *cluster.map_shared_rank(&own, next);
    cluster.sync();
}
"""
gpu = places.Gpu()


@functools.cache
def module(device):
    loading.kernels()  # It skips where CUDA's headers are missing.
    return loading.load(source=SOURCE, device=device)


@pytest.mark.parametrize("place", places.ALL)
def test_a_grid_barrier_needs_no_option(place):
    x = place.put(np.arange(128, dtype=np.int32))
    module(place.device).rotate[4, 32](x)
    assert place.get(x).tolist() == [*range(1, 128), 0]


@pytest.mark.cuda
def test_a_grid_that_cannot_be_resident_is_refused():
    x, kernels = gpu.zeros(1, np.int32), module("cuda")
    said = r"grid has 100000 blocks, and .* holds \d+ of these at once"
    with pytest.raises(hr.ArgumentError, match=said):
        kernels.rotate[100_000, 256](x)
    with pytest.raises(hr.ArgumentError, match=said):
        kernels.rank.configure(100_000, 256, cooperative=True)(x, 1)
    assert gpu.get(x)[0] == 0
    kernels.rank[600, 1024](x, 1)  # It only asks for its place in the grid.
    assert gpu.get(x)[0] == 600


@pytest.mark.fake
def test_what_the_driver_is_told(fake):
    x, kernels = gpu.zeros(64, np.int32), module("cuda")
    kernels.rank[2, 32](x, 64)
    assert fake.calls("cuLaunchKernelEx") == 0
    kernels.rotate[2, 32](x)
    kernels.rank.configure(2, 32, cluster=2)(x, 64)
    assert fake.calls("cuLaunchKernelEx") == 2


@pytest.mark.parametrize("place", places.ALL)
def test_a_grid_is_made_of_whole_clusters(place):
    x, kernels = place.zeros(100, np.int32), module(place.device)
    kernels.rank.over(100, block=32).configure(cluster=3)(x, 100)
    assert (place.get(x) == 6).all()
    with pytest.raises(hr.ArgumentError, match=r"grid has 4 blocks on axis x, .* multiple of .* 3"):
        kernels.rank.configure(4, 32, cluster=3)(x, 100)
    for wrong in (0, (4, 8)):
        with pytest.raises(hr.ArgumentError, match=r"cluster .* 1 to 16 blocks"):
            kernels.rank.configure((4, 8), 32, cluster=wrong)(x, 100)
    with pytest.raises(hr.ArgumentError, match=r"cooperative is 1. Pass True or False"):
        kernels.rank.configure(cooperative=1)


@pytest.mark.cuda
def test_a_kernel_with_a_cluster_of_its_own():
    x, kernel = gpu.zeros(33, np.int32), module("cuda").in_fours
    if driver.REAL:
        kernel.over(33, block=32)(x, 33)
        assert (gpu.get(x) == 4).all()
    with pytest.raises(hr.ArgumentError, match=r"multiple of"):
        kernel[2, 32](x, 33)
    with pytest.raises(hr.ArgumentError, match=r"__cluster_dims__"):
        kernel.configure(4, 32, cluster=2)(x, 33)


@pytest.mark.gpu
@pytest.mark.parametrize("size", [2, 16])
def test_blocks_of_a_cluster_share_memory(size):
    x = gpu.zeros(32, np.int32)
    hr.load(source=NEIGHBOUR).neighbour.configure(32, 1, cluster=size)(x)
    assert gpu.get(x).tolist() == [at - at % size + (at + 1) % size for at in range(32)]


@pytest.mark.cuda
@loading.needs_nvcc
def test_host_code_that_launches_a_grid_barrier_plainly(tmp_path):
    path = tmp_path / "rotate.cu"
    path.write_text(SOURCE + "void run(int *x, int blocks) { rotate<<<blocks, 32>>>(x); }")
    run, x = loading.load_with_runtime(path).run, gpu.put(np.arange(64, dtype=np.int32))
    run(x, 2)
    assert gpu.get(x).tolist() == [*range(1, 64), 0]
    with pytest.raises(hr.DeviceError, match=r"holds .* at once"):
        run(x, 100_000)


@pytest.mark.parametrize("place", places.ALL)
def test_info(place):
    info = module(place.device).tile[1, 64].info
    assert info.shared == 40000
    if place.device == "cpu":
        assert info.registers is info.spills is info.occupancy is None
    else:
        assert (info.registers > 0, info.spills) == (True, 0)
        assert 0 < info.occupancy < module("cuda").tile[1, 512].info.occupancy <= 1
