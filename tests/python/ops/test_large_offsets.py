"""Offsets above 2^31."""

import contextlib
import mmap
import types

import numpy as np
import pytest

import driver
import handrail as hr
from handrail._ops.gradient import GRADIENT_BACKWARD


def spread(values, step=(1 << 31) + 64):
    """`values` with its first axis `step` elements apart, in memory that is never filled."""
    memory = mmap.mmap(
        -1, step * len(values) * values.itemsize, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
    )
    far = np.ndarray(
        values.shape, values.dtype, memory, 0, (step * values.itemsize, *values.strides[1:])
    )
    far[...] = values
    return far


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_host_arrays_with_large_strides(device):
    images = np.random.default_rng(1).integers(0, 256, (3, 6, 8, 3), np.uint8)
    a = images.reshape(3, -1)
    assert (hr.matmul(spread(a), spread(a).T, device=device) == a @ a.T).all()
    assert np.array_equal(hr.rgb_gradient(spread(images), device=device), hr.rgb_gradient(images))
    assert hr.view(spread(a))[2, 5] == a[2, 5]


@pytest.fixture
def spread_for_a_gpu():
    """Gives `spread(values)`, and the same memory as a device array. Each part must fit a page."""

    def register(values):
        far = spread(values, 1 << 31)
        for part in far:
            driver.call("cuMemHostRegister_v2", part.ctypes.data, mmap.PAGESIZE, 2)  # mapped
            stack.callback(lambda part=part: driver.call("cuMemHostUnregister", part.ctypes.data))
        return far, types.SimpleNamespace(__cuda_array_interface__=far.__array_interface__)

    with driver.context(), contextlib.ExitStack() as stack:
        yield register


@pytest.mark.cuda
@pytest.mark.parametrize("width", [7, 8])
def test_a_gradient_of_device_arrays_with_large_strides(spread_for_a_gpu, width):
    images = np.random.default_rng(2).integers(0, 256, (2, 6, width, 3)).astype(np.float16)
    expected = hr.rgb_gradient(images)
    got = [np.zeros_like(plane) for plane in expected]
    hr.rgb_gradient(spread_for_a_gpu(images)[1], out=got)
    assert np.array_equal(got, expected)

    keywords = {"kernel": "sobel", "combine": "max", "border": "replicate", "channel_axis": -1}
    near, (far, on_gpu) = np.zeros_like(images), spread_for_a_gpu(np.zeros_like(images))
    for out in (near, on_gpu):
        GRADIENT_BACKWARD.run([images, *expected], out, {**keywords, "device": "cuda"})
    assert near.any()
    assert np.array_equal(far, near)


def test_a_sum_of_more_than_2_to_the_31_terms():
    ones = np.broadcast_to(np.int8(1), (1 << 31) + 5)
    assert hr.matmul(ones, ones, dtype="int64", device="cpu") == (1 << 31) + 5


@pytest.mark.gpu
def test_products_of_more_than_2_to_the_31_elements():
    torch = pytest.importorskip("torch")
    rows = (1 << 21) + 16
    a = torch.randint(-3, 4, (rows, 1024), dtype=torch.int8, device="cuda")
    b = torch.randint(-3, 4, (1024, 1024), dtype=torch.int8, device="cuda")
    sample = [0, 1 << 20, (1 << 21) - 1, rows - 1]
    for left, right in [(a, b), (a, b[:, :2]), (a.half(), b.half()), (a, b.half())]:
        got = hr.matmul(left, right, dtype="float16")
        assert torch.equal(got[sample], (left[sample].double() @ right.double()).half())
        assert hr.view(got)[-1, -1] == got[-1, -1]
    del a, left, got
    torch.cuda.empty_cache()
    hr.release_workspace()


@pytest.mark.gpu
def test_a_gradient_of_more_than_2_to_the_31_pixels():
    torch = pytest.importorskip("torch")
    images = torch.rand((2049, 1024, 1024, 1), dtype=torch.float16, device="cuda")
    results = hr.rgb_gradient(images)
    for got, expected in zip(results, hr.rgb_gradient(images[-1].cpu()), strict=True):
        assert torch.equal(got[-1].cpu(), expected)
    del images, results, got
    torch.cuda.empty_cache()
