"""Kernels that run as plain loops give what their threads would, and stay in bounds."""

import numpy as np
import pytest

import cpu_kernels
import handrail as hr
from cpu_kernels import numbers, zeros


@pytest.fixture
def mod():
    return cpu_kernels.load("loops")


@pytest.mark.parametrize("n", [1, 150, 151, 1499])
def test_a_grid_stride_loop_reaches_each_element_once(mod, n):
    x, y = numbers(n), zeros(n)
    mod.strided[3, 50](x, y, n)
    assert np.array_equal(y, x)


def test_a_grid_stride_loop_ends_at_any_thread_though_its_arrays_go_on(mod):
    x = numbers(100)
    for n in range(1, 50):
        for kernel, end in ((mod.strided, n), (mod.strided_through, n - 1)):
            y = zeros(100)
            kernel[3, 4](x, y, end)
            assert np.array_equal(y, np.where(np.arange(100) < n, x, 0))


@pytest.mark.parametrize("n", [150, 151, 1499])
def test_a_grid_stride_loop_stops_at_the_end_of_an_array(mod, n):
    x, y = numbers(n + 200), zeros(n + 200)
    with pytest.raises(hr.BoundsError):
        mod.strided[3, 50](x, y[:n], n + 200)
    assert np.array_equal(y, np.where(np.arange(n + 200) < n, x, 0))


def test_threads_leave_a_grid_stride_loop_once_and_keep_their_sums(mod):
    x, y, laps = numbers(1500).reshape(10, 150), zeros(10, 150), zeros(150)
    mod.strided_with_an_end[3, 50](x, y, laps, x.size)
    assert np.array_equal(y, x * np.minimum.accumulate(x % 5 != 0))
    assert np.all(laps == 1)
    mod.strided_sum[3, 50](x, y, x.size)
    assert np.array_equal(y, x.cumsum(0))


@pytest.mark.parametrize("scale", [0, 1, -1, 3, 1 << 26, -(1 << 30)])
@pytest.mark.parametrize(("shift", "most"), [(0, 199), (0, 200), (127, 999), (126, 150)])
def test_an_index_is_in_bounds_only_if_it_is_in_every_thread(mod, scale, shift, most):
    x, y = numbers(200), zeros(128)
    indices = np.minimum((np.arange(128) * scale + shift).astype(np.int32), most)
    if indices.min() >= 0 and indices.max() < 200:
        mod.scaled[2, 64](x, y, scale % 2**32, shift, most)
        assert np.array_equal(y, x[indices])
    else:
        with pytest.raises(hr.BoundsError):
            mod.scaled[2, 64](x, y, scale % 2**32, shift, most)
