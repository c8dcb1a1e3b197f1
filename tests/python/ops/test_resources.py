"""Memory budgets, waits and failures, counted by the fake CUDA."""

import itertools

import numpy as np
import pytest

import handrail as hr
from backends import route
from driver import DeviceArray
from loading import Stream, capture
from references import assert_equal, random

RNG = np.random.default_rng(1)
A, B = (RNG.integers(-9, 9, (600, 600)).astype(np.float32) for _ in range(2))


def test_the_limit_holds_and_workspace_can_be_released(fake):
    assert_equal(hr.matmul(A, B, device="cuda", memory_limit=300_000), A @ B)
    held = fake.counter("device_bytes")
    assert 0 < fake.counter("peak_device_bytes") - held <= 300_000
    hr.release_workspace()
    assert fake.counter("reserved_bytes") == held
    assert fake.counter("cublas_handles") == 0


def test_tiles_shrink_on_a_crowded_gpu(fake):
    fake.set_capacity(fake.counter("device_bytes", 0) + (3 << 20))
    assert_equal(hr.matmul(A, B, device="cuda"), A @ B)


def test_a_full_gpu_is_an_error_when_named_and_avoided_otherwise(fake):
    fake.set_capacity(fake.counter("device_bytes", 0) + 1024)
    a, out = np.ones((1024, 1024), np.float32), np.zeros((1024, 1024), np.float32)
    with pytest.raises(
        hr.DeviceMemoryError, match=r"Out of memory on cuda:0.*Nothing was written to out"
    ):
        hr.matmul(a, a, out, device="cuda")
    assert not out.any()
    assert (hr.matmul(a, a, out) == 1024).all()


@pytest.mark.parametrize(
    ("dtype", "low", "high", "result", "gemms"),
    [
        ("int32", 1, 9, "float32", 1),
        ("uint8", 0, 255, "int32", 1),
        ("int32", -30000, 30000, "int32", 3),
        ("int32", None, None, "int32", 4),
    ],
)
@route("limbs")
def test_integers_take_as_few_limbs_as_their_values_need(fake, dtype, low, high, result, gemms):
    a = random(np.random.default_rng(2), (80, 10496), dtype, low, high)
    x, y, out = DeviceArray.of(a), DeviceArray.of(a.T), DeviceArray.of(np.zeros((80, 80), result))
    fake.reset()
    hr.matmul(x, y, out)
    assert fake.counter("gemms") == gemms
    assert fake.counter("waits") <= 1
    assert_equal(out.get(), np.matmul(a, a.T, dtype="int32").astype(result))


@pytest.mark.parametrize("shape", [(1, 1024, 1024, 1024), (1, 16, 4096, 2048), (64, 256, 256, 256)])
def test_middling_thin_and_batched_integers_need_no_cublas(fake, shape):
    """The graph is never replayed, which spares the fake the work."""
    stream, (batch, m, k, n) = Stream(), shape
    a, b, c = (
        DeviceArray.of(np.zeros((batch, *size), "int32"), stream=stream.handle)
        for size in [(m, k), (k, n), (m, n)]
    )
    fake.reset()
    with capture(stream):
        hr.matmul(a, b, c)
    assert fake.counter("gemms") == 0
    assert fake.counter("launches") == (2 if m == 16 else 1)


def test_small_float_work_on_device_arrays_never_waits_or_copies(fake):
    x, images = DeviceArray.of(A), DeviceArray.of(A.reshape(200, 600, 3))
    fake.reset()
    results = hr.matmul(x, x[::1]), hr.rgb_gradient(images)
    assert [fake.counter(name) for name in ("gemms", "launches", "waits", "bytes_on_device")] == [
        1,
        1,
        0,
        0,
    ]
    assert_equal(results[0].get(), A @ A)


def test_a_failing_library_is_named(fake):
    fake.fail("cublasGemmEx", code=13)
    with pytest.raises(hr.LibraryError, match="cublasGemmEx failed"):
        hr.matmul(A, B, device="cuda")


@pytest.mark.parametrize("work", ["streamed", "resident", "gradient"])
def test_each_cuda_call_may_fail(fake, work):
    a, images = A[:24, :24].copy(), A[:9, :24].reshape(9, 8, 3).copy()
    x, out = DeviceArray.of(a.astype(np.int32)), DeviceArray.of(a.astype(np.int32))
    call, expected = {
        "streamed": (lambda: hr.matmul(a, a.T, device="cuda", memory_limit=8000), a @ a.T),
        "resident": (lambda: hr.view(hr.matmul(x, x, out)).to_numpy(), a @ a),
        "gradient": (lambda: hr.rgb_gradient(images, device="cuda")[2], hr.rgb_gradient(images)[2]),
    }[work]
    call()
    hr.release_workspace()
    held, failures = fake.counter("device_bytes"), 0
    for nth in itertools.count(1):
        fake.reset()
        fake.fail(None, nth, code=1)
        try:
            assert (call() == expected).all()
        except hr.Error:
            failures += 1
        if not fake.counter("injected_failures"):
            break
        fake.reset()
        assert (call() == expected).all()
    fake.reset()
    hr.release_workspace()
    assert failures > 10
    # A free that is made to fail is the one way to lose memory.
    assert fake.counter("device_bytes") - held <= 40_000


@pytest.mark.parametrize(
    ("given", "result"), [("int64", "int64"), ("int32", "float32"), ("complex128", "complex128")]
)
def test_slow_types_on_one_cpu_thread_can_stop_soon(run_python, given, result):
    printed = run_python(
        f"""
        import sys, numpy as np, handrail as hr
        def stop(done, total):
            print(done)
            sys.exit()
        a = np.ones((4096, 1024), "{given}")
        hr.matmul(a, a.T, dtype="{result}", device="cpu", progress=stop)
        """,
        HANDRAIL_NUM_THREADS="1",
    )
    assert 0 < int(printed) * 1024 <= 2**32


def half_product(n):
    """Small integers, so that it is exact."""
    a = A[:n, :16].astype(np.float16)
    return hr.matmul(a, B[:16, :16].astype(np.float16), device="cuda", memory_limit=1 << 16)


def test_kernels_for_half_types_are_chosen_once_and_few_are_kept(fake):
    half_product(16)
    fake.fail("cublasLtMatmulAlgoGetHeuristic", code=13)
    half_product(16)
    with pytest.raises(hr.LibraryError, match="cublasLtMatmulAlgoGetHeuristic failed"):
        half_product(17)
    for n in [*range(17, 60), 16]:
        assert_equal(half_product(n), (A[:n, :16] @ B[:16, :16]).astype(np.float16))
    assert fake.counter("cublas_descriptors") == 4 * 32
    hr.release_workspace()
    assert fake.counter("cublas_descriptors") == 0


@pytest.mark.parametrize(
    ("call", "count"),
    [
        ("cublasLtMatmulDescCreate", 1),
        ("cublasLtMatmulDescSetAttribute", 2),
        ("cublasLtMatrixLayoutCreate", 3),
        ("cublasLtMatmulPreferenceCreate", 1),
        ("cublasLtMatmulPreferenceSetAttribute", 2),
        ("cublasLtMatmulAlgoGetHeuristic", 1),
    ],
)
def test_a_choice_that_fails_keeps_nothing(fake, call, count):
    for nth in range(1, count + 1):
        fake.fail(call, nth, code=3)
        with pytest.raises(hr.DeviceMemoryError, match=call):
            half_product(16)
        assert fake.counter("cublas_descriptors") == 0
    assert_equal(half_product(16), (A[:16, :16] @ B[:16, :16]).astype(np.float16))


@pytest.mark.parametrize("namings", [1, 2])
def test_a_limit_leaves_space_for_cublas(fake, namings):
    a = np.ones((6000, 1))
    assert hr.matmul(a, a.T, device=["cuda:0"] * namings, memory_limit=256 << 20).all()
    peak = fake.counter("peak_device_bytes") - fake.counter("device_bytes")
    assert 16 << 20 < peak <= (256 - 96 * namings) << 20


def test_many_small_products_in_one_call_are_cut_so_that_they_overlap(fake):
    a, b = np.ones((3, 4, 1000, 1))[:, :3], np.ones((3, 4, 1, 1000))[:, :3]
    assert hr.matmul(a, b, device="cuda").all()
    assert fake.counter("gemms") == 9
