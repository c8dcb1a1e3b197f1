"""Host functions of a .cu file: their <<<>>> launches, their streams, and hr_read."""

import numpy as np
import pytest

import driver
import handrail as hr
import loading
from loading import Stream, address, capture, device, last_launch, needs_nvcc

pytestmark = [pytest.mark.cuda, needs_nvcc]


@pytest.fixture(scope="module")
def mod():
    return loading.launchers()


def test_a_launcher_launches_on_its_arrays_gpu(mod, fake):
    out = device(range(300), gpu=1)
    mod.launch_fill(out, 2, 300, 128, 100 << 10)
    launch = last_launch()
    assert (launch.gpu, launch.grid, launch.shared) == (1, (3, 1, 1), 100 << 10)
    assert launch.unpack("Pfi") == (address(out), 2.0, 300)


def test_its_kernels_launch_from_python_too(mod, fake):
    mod.gather[1, 32](None, None, None, 0)
    assert "gather" in last_launch().name
    mod.fill[1, 32](device([0]), 3, 1)
    assert last_launch().unpack("Pfi")[1:] == (3.0, 1)


def test_a_host_pointer_never_reaches_its_kernel(mod):
    values, out = device([1, 2]), device([0, 0])
    with pytest.raises(hr.ArgumentError, match=r"gather did not run.*indices is in host memory"):
        mod.launch_gather(values, np.zeros(2, np.int32), out, 2)
    with pytest.raises(hr.ArgumentError, match=r"parameter out is given 0x.*host memory"):
        mod.fill_own_stack()
    np.testing.assert_array_equal(out.get(), [0, 0])


@pytest.mark.parametrize(("block", "shared", "match"), [(2048, 0, "1024"), (1, 1 << 20, "shared")])
def test_a_bad_launch_raises_from_that_call(mod, block, shared, match):
    with pytest.raises(hr.DeviceError, match=f"launch_fill: The launch of fill .*{match}"):
        mod.launch_fill(device([0]), 1, 1, block, shared)


def test_a_status_that_the_launcher_ignores_is_read(mod, fake):
    fake.fail("cuLaunchKernel", code=701)
    with pytest.raises(hr.DeviceError, match="OUT_OF_RESOURCES"):
        mod.launch_fill(device([0]), 1, 1, 1, 0)
    assert mod.cudaGetLastError() == 0


def test_zero_blocks_do_nothing(mod, fake):
    mod.launch_fill(device([]), 1, 0, 128, 0)
    assert fake.calls("cuLaunchKernel") == 0


def test_none_is_the_current_stream(mod, fake):
    own, other = Stream(), Stream()
    out = device([0], stream=own.handle)
    mod.fill_on(out, 1, 1, None)
    assert last_launch().stream == own.handle
    mod.fill_on(out, 1, 1, other)
    assert last_launch().stream == other.handle


def test_the_default_stream_is_ordered_both_ways(fake, tmp_path):
    (tmp_path / "copy.c").write_text(
        "int cuMemcpyAsync(void *, const void *, unsigned long, void *);\n"
        "int copy(float *to, const float *from) { return cuMemcpyAsync(to, from, 4, 0); }\n"
    )
    mod = hr.load(tmp_path / "copy.c", libraries=[driver.FAKE_FOLDER / "libcuda.so.1"])
    stream = Stream()
    source, out = device([0], stream=stream.handle), device([0], stream=stream.handle)
    with driver.context():
        driver.call("cuMemsetD8Async", address(source), 0x40, 4, stream.handle)
    assert mod.copy(out, source) == 0
    assert out.get().tobytes() == b"\x40" * 4


def test_capture_needs_the_stream(mod):
    stream = Stream()
    out = device([0, 0], stream=stream.handle)
    with capture(stream) as replay:
        with pytest.raises(hr.ArgumentError, match="unless it takes the stream"):
            mod.launch_fill(out, 1, 2, 2, 0)
        with pytest.raises(hr.ArgumentError, match="default stream"):
            mod.fill_ignoring(out, 2, None)
        mod.fill_on(out, 5, 2, None)
    replay()
    np.testing.assert_array_equal(out.get(), [5, 5])


def test_hr_read_follows_the_calls_stream(mod):
    stream = Stream()
    x = device([1, 2, 3], stream=stream.handle)
    mod.set_element(x, 1, 9)
    with driver.context():
        driver.call("cuMemsetD8Async", address(x), 0, 4, stream.handle)
    assert [mod.element(x, i) for i in range(3)] == [0, 9, 3]
    assert mod.element(np.array([4], np.float32), 0) == 4


@pytest.mark.parametrize("index", [2, 3, -1])
def test_hr_read_knows_the_arrays_bounds(mod, index):
    part = device(range(8))[2:4]
    with pytest.raises(hr.BoundsError, match=rf"hr_read of 4 bytes at x\[{index}\].* 2 elements"):
        mod.element(part, index)
    with pytest.raises(hr.BoundsError, match="hr_write"):
        mod.set_element(part, index, 0)


def test_cuda_types_by_value_and_exceptions(mod):
    assert mod.halve(3, (1, 2, 3), (1, 1, 4)) == 11.5
    with pytest.raises(hr.LibraryError, match=r"std::domain_error: v\.x is negative"):
        mod.halve(3, (-1, 0, 0), (1, 1, 1))


def test_a_host_template_launches_its_own_instance(mod):
    out = device([0, 0], np.int16)
    mod.fill_any(out, 7, 2)
    np.testing.assert_array_equal(out.get(), [7, 7])


def test_variables(mod):
    hr.variable(mod, "offset")[0] = 2
    assert hr.variable(mod, "offset")[0] == 2
    hr.variable(mod, "offset")[0] = 0


def test_with_no_gpu_only_a_launch_fails(run_python):
    script = f"""
        import numpy as np, pytest, handrail as hr
        mod = hr.load({str(loading.SOURCES / "launchers.cu")!r}, device="cuda")
        x = np.ones(2, np.float32)
        assert mod.element(x, 1) == 1
        with pytest.raises(hr.ArgumentError, match="float64"):
            mod.gather[1, 1](np.ones(2), None, x, 2)
        for launch in (lambda: mod.gather[1, 1](x, None, x, 2), lambda: mod.fill_on(x, 1, 2, None)):
            with pytest.raises(hr.NoDeviceError):
                launch()
        print(mod.fill_on.signature)
    """
    shown = run_python(script, HANDRAIL_LIBRARY_PATH="", CUDA_VISIBLE_DEVICES="")
    assert shown == "void fill_on(float *out, float value, int n, cudaStream_t stream)\n"
