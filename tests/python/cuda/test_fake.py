"""The fake CUDA runs real cubins as a GPU would. tests/c/cuda/test_fake_cuda.c has the rest."""

import numpy as np
import pytest

import driver
import handrail as hr
import loading
from loading import address, device

SOURCE = """
__device__ int table[2] = {3, 4};
__device__ int *second = table + 1;
__global__ void indirect(int *out) {
    int *spare = (int *)malloc(8);
    *(volatile int *)spare = *second;
    *out = *(volatile int *)spare + ++table[0];
    free(spare);
}
__global__ void careless(float *out) {
    __shared__ float seen[64];
    if (threadIdx.x < 32) {
        seen[threadIdx.x] = 1;
        __syncthreads();
        out[threadIdx.x] = seen[2 * threadIdx.x];
    }
}
__global__ void poke(long where) { *(int *)where = 1; }
"""


@pytest.fixture(scope="module")
def mod():
    return loading.load(source=SOURCE)


def test_each_gpu_has_its_own_variables(mod, fake):
    outs = [device([0], np.int32, gpu=gpu) for gpu in (0, 0, 1)]
    for out in outs:
        mod.indirect[1, 1](out)
    assert [out.get()[0] for out in outs] == [8, 9, 8]


def test_a_race_is_no_fault_and_unwritten_memory_is_garbage(mod, fake):
    out = device(np.zeros(32))
    mod.careless[1, 64](out)
    np.testing.assert_array_equal(out.get(), [1] * 16 + [np.nan] * 16)


def test_a_stray_access_is_a_sticky_fault(mod, fake):
    x = device([0])
    mod.poke[1, 1](address(x) + 4)
    with driver.context():
        assert driver.library().cuCtxSynchronize() == 700
    with pytest.raises(hr.DeviceError, match="ILLEGAL_ADDRESS"):
        mod.poke[1, 1](address(x))
    fake.reset()
