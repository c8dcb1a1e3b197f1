"""Checked mode: guard zones, and outputs that are only partly written."""

import ml_dtypes
import numpy as np
import pytest

import driver
import handrail as hr
from binaries import host_library
from faulting import faults, rows, run, strays
from loading import Stream, capture, device, last_launch, needs_cxx, needs_nvcc

pytestmark = [needs_cxx, pytest.mark.filterwarnings("error::RuntimeWarning")]
cuda = pytest.mark.cuda

ZONE = 65536 // 4  # in float32 elements


@pytest.fixture(autouse=True)
def checked():
    with hr.checked():
        yield


@pytest.fixture(scope="module")
def host():
    return faults()


@pytest.fixture(scope="module")
def kernels():
    return strays()


@cuda
def test_a_kernel_with_no_bounds_test(kernels):
    """It copies one zone to another, and its output has a neighbour."""
    x, both = device(range(129)), device(np.full(512, -1))
    with pytest.raises(hr.BoundsError, match=r"copy: It wrote y\[129\] and as far as y\[255\], pa"):
        kernels.copy[2, 128](x, both[:129])
    np.testing.assert_array_equal(both.get(), [*range(129), *[-1] * 383])
    kernels.copy[1, 129](x, both[129:258])
    np.testing.assert_array_equal(both.get()[129:258], range(129))


@pytest.mark.gpu
@needs_nvcc
def test_a_launcher_with_no_bounds_test_on_a_side_stream():
    torch = pytest.importorskip("torch")
    with torch.cuda.stream(torch.cuda.Stream()):
        both = torch.zeros(512, device="cuda")
        with pytest.raises(hr.BoundsError, match=r"wrote out\[129\]"):
            rows().launch_unbounded(both[:129], 129)
        assert both.tolist() == [1] * 129 + [0] * 383


@pytest.mark.parametrize("index", [-ZONE, -1, 10, 10 + ZONE])
@pytest.mark.parametrize(
    "place", ["host", *(pytest.param(each, marks=cuda) for each in ("pinned", "device"))]
)
def test_a_write_up_to_64_kib_away(host, place, index):
    whole = np.zeros(2 * ZONE + 20, np.float32)
    whole = {"host": np.array, "pinned": driver.pinned, "device": device}[place](whole)
    side = "before the start" if index < 0 else "past the end"
    with pytest.raises(hr.BoundsError, match=rf"out\[{index}\], {side} of out, which has 10 "):
        if place == "host":
            host.write_at(whole[ZONE + 1 : ZONE + 11], index, 1)
        else:
            strays().poke[1, 1](whole[ZONE + 1 : ZONE + 11], index)
    assert not (whole.get() if place == "device" else whole).any()


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.int64, np.complex64, np.float16])
def test_every_type_has_zones(host, dtype):
    x = np.zeros(5, dtype)
    with pytest.raises(hr.BoundsError, match=r"out\[5\], past"):
        host.fill_bytes(x, 0, 6 * x.itemsize)
    assert x.tobytes() == b"\7" * x.nbytes


def test_quiet_overruns_show(host):
    with pytest.raises(hr.BoundsError, match=r"x\[4\]"):
        host.add_one(np.zeros(4, np.float32), 5)
    x = np.arange(4, dtype=np.int32)
    with pytest.raises(hr.BoundsError, match=r"to\[4\]"):
        host.shift(x, x.copy(), 5)
    with pytest.raises(hr.BoundsError, match=r"out\[0\], past the end of out, which has 0"):
        host.write_at(np.zeros(0, np.float32), 0, 1)
    with pytest.raises(hr.BoundsError, match=r"rows\[1\]\[3\]"):
        host.write_in_list([np.zeros(3, np.float32), np.zeros(3, np.float32)], 1, 3)


def test_a_longer_run_faults_and_damages_nothing(host):
    whole = np.zeros(1 << 20, np.uint8)
    with pytest.raises(hr.MemoryFault, match="x has 16 elements"):
        host.add_one(whole[:64].view(np.float32), 1 << 18)
    assert not whole[64:].any()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_a_stray_read_gives_nan(host, dtype):
    x, out = np.ones(4, dtype), np.zeros(1000, dtype)
    host.copy_bytes(out, x, out.nbytes)
    with np.errstate(invalid="ignore"):
        assert (out[:4] == 1).all() and np.isnan(out[4:]).all()


@cuda
@pytest.mark.parametrize("index", [-1, 4])
def test_a_kernels_stray_read_gives_nan(kernels, index):
    out = device([0])
    kernels.peek[1, 1](device(range(4)), index, out)
    assert np.isnan(out.get()[0])


@cuda
@pytest.mark.parametrize(("shape", "rest"), [((64, 32), 1024), ((32, 64), 2016)])
def test_swapped_grid_axes(kernels, shape, rest):
    out = device(np.zeros(shape))
    with pytest.warns(RuntimeWarning, match=rf"paint: out .* 50% .* out\[{rest}\] to out\[2047\]"):
        kernels.paint[(shape[0] // 16, shape[1] // 16), (16, 16)](out, *shape)
    out = device(np.zeros(shape))
    kernels.paint.over(shape)(out, *shape)
    np.testing.assert_array_equal(out.get(), 1 + sum(np.indices(shape)))


def test_which_outputs_seem_partly_written(host):
    values = np.random.default_rng(0).integers(-9, 9, 1000, np.int32)
    sparse = np.zeros(1000, np.int32)
    sparse[[100, 500]] = 1
    for complete in (values.clip(0), sparse, np.arange(1000, dtype=np.int32), 0 * values):
        host.shift(complete, np.zeros_like(values), 1000)
    with pytest.warns(RuntimeWarning, match=r"to\[768\] to to\[999\]") as caught:
        host.shift(values, np.zeros_like(values), 768)
    assert caught[0].filename == __file__
    with pytest.warns(RuntimeWarning, match=r"out\[0\] to out\[499\]"):
        host.fill_bytes(np.zeros_like(values), 2000, 2000)


@cuda
@pytest.mark.filterwarnings("ignore:.*partly written")
@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.complex128])
@pytest.mark.parametrize(("start", "count"), [(0, 1), (1, 3), (3, 1001), (0, 4096)])
def test_every_change_comes_back(kernels, dtype, start, count):
    expected = np.arange(start + count + 5).astype(dtype)
    whole, part = device(expected, dtype), expected[start : start + count].view(np.uint8)
    for step in (1, 37):
        flips = len(part[::step])
        kernels.flip_bytes.over(flips)(whole[start : start + count], 0, step, flips)
        part[::step] ^= 1
        assert whole.get().tobytes() == expected.tobytes()


@pytest.mark.gpu
def test_a_large_array_comes_back(kernels):
    torch = pytest.importorskip("torch")
    x = torch.arange(1, 1 + (1 << 24), device="cuda", dtype=torch.float32)
    y = torch.zeros_like(x)
    kernels.copy.over(x.shape)(x, y)
    assert torch.equal(x, y)


@cuda
def test_aliased_arguments_keep_their_aliasing(kernels):
    x = device(np.ones(9))
    kernels.running_sum[1, 1](x[:8], x[1:], 8)
    np.testing.assert_array_equal(x.get(), range(1, 10))


def test_addresses_keep_their_relations(host):
    x = np.arange(9, dtype=np.int32)
    assert host.distance(x[2:], x[5:7]) == 3
    assert host.distance(x[:4], np.ndarray(0, np.int32, x, 16)) == 4
    assert host.distance(x, hr.address(x.ctypes.data + 8)) == 2
    assert host.address_of(x[1:]) % 256 == x[1:].ctypes.data % 256
    third = host.new("int *")
    second = host.second(x, third)
    assert [host.address_of(hr.address(each.value)) for each in (second, third)] == [
        x.ctypes.data + 4,
        x.ctypes.data + 8,
    ]


def test_the_gaps_of_a_strided_array_are_left_alone(host):
    x = np.zeros(8, np.float32)
    host.write_both(hr.strided(x[::2]), x.ctypes.data + 4)
    assert x.tolist() == [1, 2, 0, 0, 0, 0, 0, 0]


@cuda
def test_a_strided_array_on_the_gpu(kernels):
    x = device(np.zeros(64))
    kernels.poke[1, 1](hr.strided(x[::2]), 20)
    assert np.flatnonzero(x.get()).tolist() == [20]


def test_const_and_read_only(host):
    x = np.zeros(3, np.float32)
    host.write_through_const(x)
    assert x.tolist() == [0, 5, 0]
    x = np.frombuffer(bytes(12), np.float32)
    with pytest.raises(hr.BoundsError, match=r"x\[1\], but x is read-only"):
        host.write_through_const(x)
    assert not x.any()


def test_the_code_runs_once(host):
    x = np.zeros(4, np.float32)
    assert host.count_calls(x) + 1 == host.count_calls(x)


def test_a_bound_function_is_guarded_only_on_request(host, tmp_path):
    (tmp_path / "put.h").write_text("void put(float *x, int i);\n")
    (tmp_path / "put.c").write_text('extern "C" void put(float *x, int i) { x[i] = 1; }\n')
    library = host_library(tmp_path / "libput.so", tmp_path / "put.c")
    put, x = hr.bind(library, header=tmp_path / "put.h").put, np.zeros(8, np.float32)
    put(x[:4], 4)
    with pytest.raises(hr.BoundsError, match=r"put: It wrote x\[5\]"):
        put.configure(guard=True)(x[:4], 5)
    host.write_at.configure(guard=False)(x[:4], 6, 1)
    assert np.flatnonzero(x).tolist() == [4, 6]
    with pytest.raises(hr.ArgumentError, match="True or False"):
        put.configure(guard="yes")


@pytest.mark.parametrize(("value", "outside"), [("", False), ("0", False), ("1", True)])
def test_the_switches(value, outside):
    script = """
        import contextlib
        x = np.zeros(1)
        def is_on():
            return faults().address_of(x) != x.ctypes.data
        with contextlib.suppress(KeyError), hr.checked():
            with hr.checked():
                pass
            print(is_on())
            raise KeyError
        print(is_on())
    """
    done = run(script, HANDRAIL_CHECK=value)
    assert done.stdout.split() == ["True", str(outside)], done.stderr


@cuda
def test_a_captured_launch_runs_as_it_is(kernels):
    stream = Stream()
    out = device([0, 0], stream=stream.handle)
    kernels.poke[1, 1](device([0]), 0)
    with capture(stream) as replay:
        kernels.poke[1, 1](out, 1)
    replay()
    assert out.get().tolist() == [0, 1]


def test_shadows_live_on_their_arrays_gpu(kernels, fake):
    out = device([0, 0], gpu=2)
    kernels.poke[1, 1](out, 1)
    assert out.get().tolist() == [0, 1] and last_launch().gpu == 2
    assert fake.counter("peak_device_bytes", 0) == fake.counter("device_bytes", 0)


def test_any_failing_driver_call_leaks_nothing(kernels, fake):
    x, y = device([1, 2]), driver.pinned(np.zeros(2, np.float32))
    kernels.copy[1, 2](x, y)
    held = fake.counter("device_bytes"), fake.counter("pinned_bytes")
    names = ["cuMemAllocFromPoolAsync", "cuMemHostAlloc", "cuMemcpyAsync", "cuLaunchKernel"]
    for name in [*names, "cuStreamSynchronize", "cuCtxSynchronize"]:
        fake.reset()
        kernels.copy[1, 2](x, y)
        for nth in range(1, fake.calls(name) + 1):
            fake.fail(name, nth)
            with pytest.raises(hr.DeviceError):
                kernels.copy[1, 2](x, y)
            assert (fake.counter("device_bytes"), fake.counter("pinned_bytes")) == held
