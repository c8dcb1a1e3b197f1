"""Launches of real cubins, as the driver sees them. test_kernels.py has the results."""

import numpy as np
import pytest

import driver
import handrail as hr
import loading
from loading import Stream, address, capture, device, last_launch

pytestmark = pytest.mark.cuda


@pytest.fixture(scope="module")
def mod():
    return loading.kernels()


def refused(match):
    return pytest.raises(hr.ArgumentError, match=match)


def test_arguments_arrive_in_the_kernels_layout(mod, fake):
    x, y = device([1, 2]), device([0, 0])
    mod.axpy[(2, 3), [4, 5, 6]](x, y, n=2, a=2.0)
    launch = last_launch()
    assert (launch.name, launch.grid, launch.block) == ("axpy", (2, 3, 1), (4, 5, 6))
    assert launch.unpack("PPfi") == (address(x), address(y), 2.0, 2)

    out = device(range(11), np.float64)
    mod.scalars[1, 1](out, True, 255, -2, -(1 << 40), 2, 0.1, 1.5, 1.5, (3, 4), mod.DOWN)
    expected = (True, 255, -2, -(1 << 40), 2, 0.1, 1.5, 0x3FC0, 3, 4, -1)
    assert last_launch().unpack("P?BhqfdeH0qffi")[1:] == expected

    job = {"tag": 1, "scale": 0.5, "in": x, "window": (0, 2), "mode": mod.Mode.Negate}
    mod.run_job[1, 1](job, y)
    assert last_launch().unpack("bdP2iBP") == (1, 0.5, address(x), 0, 2, 200, address(y))


def test_mistakes_are_refused_before_anything_runs(mod):
    x, square = device(range(8)), np.ones((2, 2), np.float32)
    transposed = driver.DeviceArray.of(square.T)
    for launch, arguments, match in [
        (mod.axpy[1, 1], (square, x, 1, 1), "x is in host memory"),
        (mod.run_job[1, 1], ((0, 0, square, (0, 0), 0), x), r"job\.in is in host memory"),
        (mod.axpy[1, 1], (x, x), r"a is missing.\n  __global__ void axpy\(const float \*x"),
        (mod.axpy[1, 1], ([1.0], x, 1, 1), "Pass an array on the GPU"),
        (mod.axpy[1, 1], (device([1], np.float64), x, 1, 1), "float64.*const float.*float32"),
        (mod.copy[1, 1], (x, x, -1), "n is -1, which does not fit size_t"),
        (mod.copy[1, 4], (transposed, x, 4), "from is not contiguous"),
        (mod.twice4[1, 1], (x[1:5],), "not aligned to the 16 bytes"),
        (mod.twice4[1, 1], (x[:6],), "each float4 takes 4"),
        (mod.axpy, (x, x, 1, 1), r"axpy\[grid, block\]"),
        (mod.axpy[1, 1056], (x, x, 1, 1), "1056 threads.*1024"),
        (mod.axpy[1, (32, 33)], (x, x, 1, 1), "1056 threads.*1024"),
        (mod.axpy[1, (1, 1, 65)], (x, x, 1, 1), "axis z.*64"),
        (mod.axpy[1, 0], (x, x, 1, 1), "0 threads"),
        (mod.axpy[(1, 65536), 1], (x, x, 1, 1), "65536 blocks on axis y.*65535"),
        (mod.axpy[1 << 32, 1], (x, x, 1, 1), "4294967296 blocks"),
        (mod.hungry[1, 512], (x, 1), r"512 threads.*limit is \d+, from its \d{3} registers"),
        (mod.narrow[1, 65], (device([0], np.int32), 1), "limit is 64"),
        (mod.reverse.configure(1, 1, shared=1 << 20), (x, 1), "shared is 1048576 bytes.*limit"),
    ]:
        with refused(match):
            launch(*arguments)
    np.testing.assert_array_equal(x.get(), range(8))


@pytest.mark.parametrize("index", [1, (1, 2, 3), (1.5, 1), (-1, 1), (1, (1, 1, 1, 1)), ("1", 1)])
def test_malformed_launch_shapes(mod, index):
    with refused("grid|block"):
        mod.axpy[index]


@pytest.mark.parametrize(
    ("shape", "block", "expected"),
    [
        (1000, None, ((4, 1, 1), (256, 1, 1))),
        ((), None, ((1, 1, 1), (256, 1, 1))),
        ((64, 33), None, ((2, 8, 1), (32, 8, 1))),
        ((3, 5, 32), None, ((1, 2, 2), (32, 4, 2))),
        ((64, 32), (16, 2), ((2, 32, 1), (16, 2, 1))),
    ],
)
def test_over_puts_the_last_axis_on_x(mod, fake, shape, block, expected):
    mod.image.index2d.over(shape, block)(None, 0, 0)
    assert (last_launch().grid, last_launch().block) == expected


def test_a_default_block_shrinks_to_the_kernels_limit(mod, fake):
    mod.narrow.over(1000)(None, 0)
    assert (last_launch().grid, last_launch().block) == ((16, 1, 1), (64, 1, 1))


def test_empty_work_does_nothing(mod, fake):
    empty = device(np.empty((0, 3)))
    mod.axpy[0, 256](empty, empty, 1, 0)
    mod.axpy.over(empty.shape)(empty, empty, 1, 0)
    assert fake.counter("launches") == 0


def test_large_shared_memory_is_opted_in(mod, fake):
    mod.reverse.configure(grid=1, block=32, shared=100 << 10)(device([1]), 1)
    assert last_launch().shared == 100 << 10


def test_the_status_is_read(mod, fake):
    fake.fail("cuLaunchKernel", code=701)
    with pytest.raises(hr.DeviceError, match=r"axpy: .*LAUNCH_OUT_OF_RESOURCES"):
        mod.axpy[1, 1](None, None, 1, 0)


def test_it_runs_on_the_arrays_gpu_and_restores_the_context(mod, fake):
    x = device([1], gpu=1)
    private = driver.fetch("cuCtxCreate_v2", 0, 0)
    try:
        mod.axpy[1, 1](x, x, 1, 1)
        assert last_launch().gpu == 1
        assert driver.fetch("cuCtxGetCurrent") == private
    finally:
        driver.call("cuCtxDestroy_v2", private)
    with refused("y is on cuda:2, but the kernel runs on cuda:1"):
        mod.axpy[1, 1](x, device([1], gpu=2), 1, 1)


def test_streams(mod, fake):
    own, other = Stream(), Stream()
    x = device([1], stream=own.handle)
    mod.axpy[1, 1](x, x, 1, 1)
    assert (last_launch().stream, fake.calls("cuStreamWaitEvent")) == (own.handle, 0)
    mod.axpy.configure(stream=other)[1, 1](x, None, 1, 0)
    assert (last_launch().stream, fake.calls("cuStreamWaitEvent")) == (other.handle, 2)
    with refused("not a stream"):
        mod.axpy.configure(stream=other.handle)


def test_a_temporary_outlives_its_launch(mod, fake):
    stream = Stream()
    before = fake.counter("device_bytes")
    mod.axpy[1, 1](device(range(1000), stream=stream.handle), None, 1, 0)
    assert fake.counter("device_bytes") >= before + 4000


def test_pinned_memory_is_reached_and_complete_on_return(mod, fake):
    mod.axpy[1, 1](driver.pinned(np.ones(1, np.float32)), None, 1, 0)
    assert (fake.counter("launches"), fake.calls("cuStreamSynchronize")) == (1, 1)


def test_a_launch_is_captured(mod):
    stream, x = Stream(), device([1, 2])
    with capture(stream) as replay:
        mod.axpy.configure(1, 2, stream=stream)(x, x, 1, 2)
    np.testing.assert_array_equal(x.get(), [1, 2])
    replay()
    np.testing.assert_array_equal(x.get(), [2, 4])


def test_overloaded_kernels(mod, fake):
    mod.fill[1, 1](device([0], np.int32), 7)
    assert last_launch().unpack("Pi")[1] == 7
    mod.fill[1, 1](device([0]), 7)
    assert last_launch().unpack("Pf")[1] == 7.0


def test_arrays_deduce_a_template_and_scalars_convert(mod, fake):
    count = device([1], np.int64)
    for dtype, code in [(np.float16, "e"), (np.float64, "d")]:
        x = device([1], dtype)
        mod.scale[1, 1](x, x, count=count, factor=3)
        assert last_launch().unpack(f"PP{code}P")[2:] == (3.0, address(count))
    with refused(r"no instance for \(float32 array, float64 array"):
        mod.scale[1, 1](device([1]), x, 3, count)
    with refused("is a kernel"):
        mod.scale(x, x, 3, count)


def test_specialize(mod):
    instance = mod.count_by.specialize("float", 32)
    assert str(instance.signature) == "__global__ void count_by<float, 32>(float *out)"
    with refused("specialize"):
        mod.count_by[1, 1](device([0]))
    with pytest.raises(hr.CompileError, match="Missing"):
        mod.count_by.specialize("Missing", 1)


def test_variables(mod):
    table = hr.variable(mod, "table")
    assert (table.shape, table.dtype, table[1, 0]) == ((2, 2), np.float32, 3)
    table[1, 0] = 7
    assert hr.variable(mod, "table")[1, 0] == 7
    table[1, 0] = 3
    assert hr.variable(mod, "counter").shape == (1,)
    with refused("table, counter"):
        hr.variable(mod, "missing")


def test_a_list_of_arrays_reaches_a_kernel_as_a_table(fake):
    mod = loading.load(source="__global__ void batch(float **rows) {}")
    rows = [device([1]), device([2])]
    fake.reset()
    mod.batch[1, 1](rows)
    assert (fake.counter("bytes_to_device"), fake.counter("launches")) == (16, 1)
    with refused(r"rows\[1\] is in host memory"):
        mod.batch[1, 1]([rows[0], np.ones(1, np.float32)])


def test_the_wrong_architecture_is_named(fake):
    mod = loading.load(source="__global__ void k() {}", arch="sm_80")
    with pytest.raises(hr.DeviceError, match='arch="sm_90"'):
        mod.k[1, 1]()
    loading.load(source="__global__ void k() {}", arch=["8.0", 90]).k[1, 1]()
    assert fake.counter("launches") == 1


def test_each_driver_failure_is_an_error_and_then_it_recovers(fake):
    mod = loading.load(source="__global__ void fragile(float *x) {}")
    x = device([1])
    for nth in range(1, 20):
        fake.fail(None, nth, code=999)
        try:
            mod.fragile[1, 1](hr.address(address(x)))
        except hr.DeviceError as error:
            assert "CUDA_ERROR_UNKNOWN" in str(error)
    fake.reset()
    mod.fragile[1, 1](None)
    assert fake.counter("launches") == 1


@pytest.mark.cuda
def test_a_table_declared_on_the_device_is_uploaded_with_no_device_array(tmp_path):
    source = tmp_path / "table.c"
    source.write_text("float first(float **rows) { return rows[0] != 0; }")
    first = hr.load(source).first.declare(device=["rows"])
    x = device([1])
    for row in x, hr.address(address(x)):
        with pytest.raises(hr.MemoryFault):  # The host cannot read a table that is on the GPU.
            first([row])
