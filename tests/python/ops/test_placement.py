"""Where work runs, and operands in any mix of memories."""

import contextlib
import itertools

import numpy as np
import pytest

import driver
import handrail as hr
from driver import DeviceArray
from references import assert_equal, assert_product, random

pytestmark = pytest.mark.cuda
RNG = np.random.default_rng(1)
A, B = random(RNG, (90, 70), "int32"), random(RNG, (70, 110), "int32")
REDIRECT = driver.ROOT / "build" / "tests" / "c" / "failures" / "libredirect.so"


def values(x):
    return x.get() if isinstance(x, DeviceArray) else x


@pytest.mark.parametrize("limit", [None, 40_000])
@pytest.mark.parametrize("device", ["auto", "cuda", "cpu"])
def test_any_mix_of_memories(device, limit):
    c = random(np.random.default_rng(2), (90, 110), "int32")
    for places in itertools.product([np.copy, driver.pinned, DeviceArray.of], repeat=3):
        operands = [place(x) for place, x in zip(places, (A, B, c), strict=True)]
        hr.gemm(*operands, beta=2, device=device, memory_limit=limit)
        assert_equal(values(operands[2]), A @ B + 2 * c)


def test_the_result_follows_the_first_device_operand():
    assert_equal(hr.matmul(A, DeviceArray.of(B)).get(), A @ B)


def test_the_gradient_in_any_mix_of_memories():
    images = random(np.random.default_rng(3), (3, 8, 12, 3), "uint8")
    expected = hr.rgb_gradient(images, device="cpu")
    for device, source, sink in itertools.product(
        ["auto", "cpu"], *[[np.copy, DeviceArray.of]] * 2
    ):
        out = [
            sink(np.zeros_like(expected[0])),
            np.zeros_like(expected[0]),
            sink(np.zeros_like(expected[0])),
        ]
        hr.rgb_gradient(source(images), out=out, device=device)
        assert_equal(np.stack([values(x) for x in out]), np.stack(expected))


@pytest.mark.parametrize(("capacity", "batches"), [(0, 2), (10 << 20, 6)])
def test_host_images_go_in_batches_that_fit(fake, capacity, batches):
    images = random(np.random.default_rng(3), (6, 420, 512, 1), "float64")
    hr.release_workspace()
    fake.set_capacity(capacity and capacity + fake.counter("reserved_bytes", 0), 0)
    results = hr.rgb_gradient(images, device="cuda")
    assert fake.counter("launches") == batches
    assert fake.counter("pageable_bytes") == 0
    assert_equal(np.stack(results), np.stack(hr.rgb_gradient(images, device="cpu")))


def test_an_overlapping_input_larger_than_the_limit():
    x = DeviceArray.of(A[:70])
    hr.matmul(x, x, x, memory_limit=20_000)
    assert_equal(x.get(), A[:70] @ A[:70])


def test_one_gpu_named_twice():
    for a, b in [(A, B), (B.T, A.T), (np.stack([A, -A, A]), B[:, :1])]:
        assert_equal(hr.matmul(a, b, device=["cuda:0", "cuda:0"]), a @ b)


def test_no_share_is_refused_after_another_has_written(fake):
    x, outcomes = np.ones((6, 6), np.float32), set()
    for limit in range(500, 5000, 250):
        out = np.zeros_like(x)
        with contextlib.suppress(hr.ArgumentError):
            hr.matmul(x, x, out, device=["cuda:1", "cuda:0", "cuda:0"], memory_limit=limit)
        outcomes.add(out.mean())
    assert outcomes == {0, 6}


def test_tiles_in_every_order():
    """The limits take the plan from operands that stay, through bands, to a cut along k."""
    rng = np.random.default_rng(4)
    for shapes in [((1500, 40), (40, 3300)), ((3300, 40), (40, 1500))]:
        a, b = (rng.integers(-9, 9, shape).astype(np.float32) for shape in shapes)
        for limit, place in itertools.product((None, 4 << 20, 400_000), (np.copy, driver.pinned)):
            out = place(np.zeros((len(a), b.shape[1]), np.float32))
            hr.matmul(place(a), place(b), out, device="cuda", memory_limit=limit)
            assert_equal(out, a @ b)


def test_an_exception_in_progress_stops_the_work_and_leaves_all_usable():
    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    out = np.zeros((90, 110), np.int32)
    with pytest.raises(KeyboardInterrupt):
        hr.matmul(A, B, out, device="cuda", memory_limit=10_000, progress=interrupt)
    assert 0 < np.count_nonzero(out) < out.size
    assert_equal(hr.matmul(A, B, device="cuda"), A @ B)


def test_every_array_has_its_own_stream():
    first, second, third = (driver.new_stream() for _ in range(3))
    ones = np.ones((40, 40), np.int32)
    a, out = DeviceArray.of(ones, stream=first), DeviceArray.of(ones, stream=third)
    b = DeviceArray.of(ones, stream=second)
    with driver.context():
        driver.call("cuMemsetD8Async", b.memory.address, 1, ones.nbytes, second)
    hr.matmul(a, b, out)
    del a, b
    assert (out.get() == 40 * 0x01010101).all()


def test_a_private_context_is_restored():
    x = DeviceArray.of(A)
    private = driver.fetch("cuCtxCreate_v2", 0, 0)
    try:
        result = hr.matmul(x, B)
        assert hr.view(result)[0, 0] == (A @ B)[0, 0]
        assert driver.fetch("cuCtxGetCurrent") == private
    finally:
        driver.call("cuCtxDestroy_v2", private)


def test_work_runs_on_the_arrays_gpu(fake):
    with driver.context(0):
        current = driver.fetch("cuCtxGetCurrent")
        result = hr.matmul(DeviceArray.of(A, gpu=1), DeviceArray.of(B, gpu=1))
        assert driver.fetch("cuCtxGetCurrent") == current
    assert result.device == 1
    assert fake.counter("launches", 1) == fake.counter("launches") > 0
    assert_equal(result.get(), A @ B)
    with pytest.raises(hr.ArgumentError, match="a is on cuda:0 but b is on cuda:1"):
        hr.matmul(DeviceArray.of(A), DeviceArray.of(B, gpu=1))


def test_a_named_gpu_computes_for_arrays_on_another(fake):
    result = hr.matmul(DeviceArray.of(A, gpu=1), B, device="cuda:2")
    assert fake.counter("launches", 2) == fake.counter("launches") > 0
    assert_equal(result.get(), A @ B)


def test_several_gpus_share_a_product(fake):
    assert_equal(hr.matmul(A, B, device=[f"cuda:{gpu}" for gpu in range(4)]), A @ B)
    assert all(fake.counter("launches", gpu) for gpu in range(4))


def test_the_size_rule_and_each_operand_crosses_once(fake):
    a = random(np.random.default_rng(5), (1024, 1024), "float32")
    hr.matmul(a[1:], a)
    assert fake.counter("gemms") == 0
    b = a.copy()
    assert_product(hr.matmul(a, b), a, b, "float32")
    assert fake.counter("gemms") == 1
    assert fake.counter("bytes_to_device") == 2 * a.nbytes
    assert fake.counter("bytes_to_host") == a.nbytes
    assert fake.counter("pageable_bytes") == 0


@pytest.mark.fake
@pytest.mark.parametrize(
    ("threads", "dtype", "on_gpu"), [(2, "f4", True), (16, "f4", False), (16, "i4", True)]
)
def test_shallow_floats_stay_on_a_cpu_with_many_threads(run_python, threads, dtype, on_gpu):
    script = f"""
        import contextlib, numpy as np, driver, handrail as hr
        def stop(done, total):
            if driver.Controls().counter("device_bytes"):
                print("on a GPU")
                raise KeyError
        a = np.ones((2400, 200), "{dtype}")
        with contextlib.suppress(KeyError):
            hr.matmul(a, a.T, progress=stop)
    """
    assert bool(run_python(script, HANDRAIL_NUM_THREADS=str(threads))) == on_gpu


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(("m", "n"), [(3000, 3000), (2900, 3100), (3100, 2900)])
def test_bands_of_a_product_that_the_bus_limits(m, n, order):
    rng = np.random.default_rng(8)
    a, b, c = (rng.integers(-9, 9, shape).astype("f8", order) for shape in [(m, 5), (5, n), (m, n)])
    expected = a @ b + 2 * c
    assert_equal(hr.gemm(a, b, c, beta=2, device="cuda"), expected)


def test_each_band_crosses_once(fake):
    a, b = np.ones((3072, 5)), np.ones((5, 2900))
    out = hr.matmul(a, b, device="cuda")
    assert fake.counter("gemms") == 3072 // 512
    assert fake.counter("bytes_to_device") == a.nbytes + b.nbytes
    assert fake.counter("bytes_to_host") == out.nbytes


@pytest.mark.parametrize("threads", [1, 5])
def test_staging_wraps_round_its_buffers(run_python, threads):
    """Pieces and tasks end within rows, and each row starts at another place in a cache line."""
    script = f"""
        import ctypes, numpy as np, handrail as hr
        ctypes.CDLL({str(REDIRECT)!r}).failures_pretend_load(0)
        a = np.random.default_rng(9).standard_normal((1500, 1502))[:, 1:]
        out = np.zeros((1500, 1504))
        hr.matmul(a[..., None], np.ones(1), out[:, 3:], device="cuda")
        print((out[:, 3:] == a).all(), out[:, :3].any())
    """
    assert run_python(script, HANDRAIL_NUM_THREADS=str(threads)).split() == ["True", "False"]


@pytest.mark.fake
@pytest.mark.parametrize(("allowed", "load", "helpers"), [(64, 63, 1), (3, 1, 2)])
def test_staging_takes_only_idle_cpus_that_it_may_use(run_python, tmp_path, allowed, load, helpers):
    script = f"""
        import ctypes, os, numpy as np, handrail as hr
        machine = ctypes.CDLL({str(REDIRECT)!r})
        machine.failures_pretend_machine({bytes(tmp_path)!r}, 64, {allowed})
        a = np.ones((512, 512))
        hr.matmul(a[:2], a[0], device="cuda")
        before = len(os.listdir("/proc/self/task"))
        for runnable in (99, 64, {load}):
            machine.failures_pretend_load(runnable)
            assert (hr.matmul(a, a[0], device="cuda") == 512).all()
            print(len(os.listdir("/proc/self/task")) - before)
    """
    printed = run_python(script, HANDRAIL_NUM_THREADS="8", OPENBLAS_NUM_THREADS="1")
    assert list(map(int, printed.split())) == [0, 0, helpers]


@pytest.mark.parametrize("mode", ["handrail", "driver"])
def test_fork_after_cuda_starts(run_python, mode):
    printed = run_python(f"""
        import os, numpy as np, driver, handrail as hr
        a = np.ones((1024, 1024), np.int32)
        hr.matmul(a, a, device="cpu")
        hr.matmul(a[:2], a, device="cuda") if {mode == "handrail"} else driver.library()
        if os.fork() == 0:
            try:
                hr.matmul(a, a, device="cuda")
            except hr.DeviceError as error:
                print(error, (hr.matmul(a, a) == 1024).all(), hr.view(a)[0, 0], flush=True)
            os._exit(0)
        assert os.wait()[1] == 0
    """)
    assert "spawn" in printed
    assert printed.split()[-2:] == ["True", "1"]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_ctrl_c_stops_a_product_that_would_take_minutes(run_python, device):
    n, k = (1 << 14, 1 << 17) if device == "cpu" else (1 << 11 if driver.REAL else 1 << 7, 1 << 34)
    printed = run_python(f"""
        import os, signal, threading, numpy as np, handrail as hr
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        small = np.ones((9, 9), np.float32)
        hr.matmul(small, small, device="{device}")
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            wide = np.broadcast_to(np.float32(1), ({n}, {k}))
            hr.matmul(wide, wide.T, device="{device}", memory_limit={n * n * 64})
        except KeyboardInterrupt:
            print((hr.matmul(small, small, device="{device}") == 9).all())
    """)
    assert printed.strip() == "True"


@pytest.mark.gpu
def test_the_same_inputs_devices_and_limit_give_the_same_bits():
    a, b = random(np.random.default_rng(6), (2, 3000, 3000), "float32")
    for device, limit in [("cuda:0", None), (["cuda:0", "cuda:0"], 30 << 20)]:
        first, *others = (hr.matmul(a, b, device=device, memory_limit=limit) for _ in range(4))
        assert all(np.array_equal(first, other) for other in others)
        np.testing.assert_allclose(first, a @ b, atol=1e-2)


def test_a_batch_of_images_larger_than_the_gpu(fake):
    images = random(np.random.default_rng(7), (9, 40, 40, 3), "float32")
    fake.set_capacity(fake.counter("device_bytes", 0) + 3 * images[0].nbytes * 2)
    assert np.array_equal(hr.rgb_gradient(images, device="cuda"), hr.rgb_gradient(images))
    assert fake.counter("launches") >= 3


def stop_at_once(done, total):
    raise KeyError(done)


@pytest.mark.parametrize("size", [1, 8, 200])
@pytest.mark.parametrize("dtype", ["int8", "int64", "float16", "float32", "complex128"])
def test_one_long_sum_can_be_stopped(dtype, size):
    wide = np.broadcast_to(np.ones(1, dtype), (size, 1 << 44))
    with pytest.raises(KeyError, match=r"^0\b"):
        hr.matmul(wide, wide.T, device="cpu", progress=stop_at_once)


def test_a_long_sum_that_blas_reads_in_place_is_stopped_or_right():
    a = np.zeros((256, 200_001), np.float32)
    a[:, ::1000] = 1
    with pytest.raises(KeyError, match=r"^0\b"):
        hr.matmul(a, a.T, device="cpu", progress=stop_at_once)
    c = np.ones((256, 256), np.float32)
    assert (hr.gemm(a, a.T, c, alpha=2, beta=3, device="cpu") == 2 * 201 + 3).all()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_long_scan_of_integers_can_be_stopped(device):
    # The rows overlap, so 16 GiB are read from a few MiB.
    a = np.lib.stride_tricks.sliding_window_view(np.ones(1 << 20, np.int64), 1 << 11)
    out = np.zeros((1 << 11, 1 << 11), np.int64)
    with pytest.raises(KeyError, match="Nothing was written"):
        hr.matmul(a.T, a, out, device=device, progress=stop_at_once)
    assert not out.any()


def test_a_stopped_product_says_that_it_wrote():
    def stop(done, total):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        hr.gemm(A, B, A @ B, device="cuda", memory_limit=30000, progress=stop)
    assert caught.value.__notes__ == ["The work was cancelled. Part of c may have been written."]
