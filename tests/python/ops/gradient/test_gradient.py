"""rgb_gradient against OpenCV, on every back end."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import handrail as hr
from backends import bfloat16
from driver import DeviceArray
from references import FLOATS, assert_equal, gradient, random, scattered

TYPES = [np.dtype("uint8"), np.dtype("uint16"), *FLOATS]


def run(backend, images, **options):
    return [
        backend.get(x)
        for x in hr.rgb_gradient(backend.put(images), device=backend.device, **options)
    ]


def assert_gradient(results, images, **options):
    *expected, decided = gradient(images, **options)
    dtype = np.dtype("float32") if images.dtype.kind == "u" else images.dtype
    eps = float(ml_dtypes.finfo(dtype).eps)
    noise = 1000 * min(eps, 2.0**-23) * abs(images.astype(np.float64)).max()
    for got, want, where in zip(results, expected, (decided, decided, ...), strict=True):
        assert (got.dtype, got.shape) == (dtype, want.shape)
        np.testing.assert_allclose(got.astype(np.float64)[where], want[where], rtol=eps, atol=noise)
    return decided


def check(backend, images, **options):
    return assert_gradient(run(backend, images, **options), images, **options)


def planar(images):
    return np.ascontiguousarray(images.transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1)


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_every_type_and_layout(backend, dtype):
    images = random(np.random.default_rng(1), (2, 31, 44, 3), dtype)
    for layout in (images, planar(images), images[:, :, 1:]):
        assert check(backend, layout).mean() > 0.9


@pytest.mark.parametrize("combine", ["max", "luma", "dizenzo"])
@pytest.mark.parametrize("kernel", ["sobel", "scharr", "central"])
def test_every_option(backend, kernel, combine):
    images = random(np.random.default_rng(2), (2, 13, 24, 3), "float32")
    for border in ("replicate", "reflect101"):
        assert check(backend, images, kernel=kernel, combine=combine, border=border).mean() > 0.9


@given(
    shape=st.tuples(
        st.integers(1, 3), st.integers(1, 9), st.integers(1, 12), st.sampled_from([1, 2, 3, 4, 7])
    ),
    combine=st.sampled_from(["max", "dizenzo"]),
    border=st.sampled_from(["replicate", "reflect101"]),
    dense=st.booleans(),
    seed=st.integers(0, 2**32),
)
def test_shapes_and_strides(backend, shape, combine, border, dense, seed):
    rng = np.random.default_rng(seed)
    images = random(rng, shape, "float32")
    check(backend, images if dense else scattered(rng, images), combine=combine, border=border)


@pytest.mark.parametrize(
    "shape", [(1, 1201, 1280, 3), (1, 700, 1999, 1), (5, 600, 1600, 1)], ids=str
)
def test_images_large_enough_for_strips(backend, shape):
    images = random(np.random.default_rng(3), shape, "uint8")
    for got, want in zip(run(backend, images)[:2], gradient(images), strict=False):
        np.testing.assert_array_equal(got, want)


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("shape", "dtype", "options"),
    [
        ((7, 601, 1001, 3), "uint8", {}),
        ((1, 2051, 2050, 3), "float16", {"border": "reflect101"}),
        ((250, 129, 131, 1), "float32", {"kernel": "scharr"}),
        pytest.param((3, 1079, 1919, 4), bfloat16, {"combine": "dizenzo"}, marks=pytest.mark.gpu),
        pytest.param((3, 1080, 1366, 3), "uint16", {"combine": "luma"}, marks=pytest.mark.gpu),
        pytest.param((3, 1079, 1917, 3), "float32", {}, marks=pytest.mark.gpu),
    ],
    ids=str,
)
def test_a_large_batch_whose_rows_are_not_aligned(shape, dtype, options):
    images = random(np.random.default_rng(10), shape, dtype)
    expected = hr.rgb_gradient(images, device="cpu", **options)
    out = [DeviceArray.of(np.full_like(plane, np.nan)) for plane in expected]
    hr.rgb_gradient(DeviceArray.of(images), out=out, **options)
    assert_equal(np.stack([plane.get() for plane in out]), np.stack(expected))


@pytest.mark.parametrize("axis", [0, 1, -3, -2, 3])
def test_channel_axis_and_single_images(backend, axis):
    images = random(np.random.default_rng(4), (2, 6, 8, 3), "float32")
    assert_gradient(run(backend, np.moveaxis(images, -1, axis).copy(), channel_axis=axis), images)
    single = run(backend, np.moveaxis(images[0], -1, 0).copy(), channel_axis=0)
    assert_gradient([x[None] for x in single], images[:1])


def test_x_is_to_the_right_and_y_is_downward(backend):
    y, x = np.mgrid[:5, :8].astype(np.float32)
    ix, iy, magnitude = run(backend, (3 * x + 4 * y)[..., None])
    assert (ix[2, 2], iy[2, 2], magnitude[2, 2]) == (24, 32, 40)


def test_the_first_channel_wins_a_tie(backend):
    y, x = np.mgrid[:5, :8].astype(np.float32)
    ix, iy, _ = run(backend, np.stack([-y, x, y], -1))
    assert (ix[2, 2], iy[2, 2]) == (0, -8)


def test_dizenzo_signs(backend):
    y, x = np.mgrid[:5, :8].astype(np.float32)
    for plane, expected in [(-y, (0, 8)), (-x, (8, 0)), (4 * y - 3 * x, (24, -32))]:
        ix, iy, _ = run(backend, np.stack([plane, 0 * x, 0 * x], -1), combine="dizenzo")
        assert (ix[2, 2], iy[2, 2]) == pytest.approx(expected)


@pytest.mark.parametrize("combine", ["max", "luma", "dizenzo"])
def test_a_constant_image_has_no_edges(backend, combine):
    for border in ("replicate", "reflect101"):
        results = run(
            backend, np.full((2, 9, 12, 3), 0.7, np.float32), combine=combine, border=border
        )
        assert not np.any(results)


@pytest.mark.parametrize("combine", ["max", "luma", "dizenzo"])
def test_nan_reaches_its_neighbours_from_any_channel(backend, combine):
    for channel in range(3):
        images = random(np.random.default_rng(5), (7, 8, 3), "float32")
        images[3, 4, channel] = np.nan
        expected = np.zeros((7, 8), bool)
        expected[2:5, 3:6] = True
        expected[3, 4] = False
        assert (np.isnan(run(backend, images, combine=combine)[2]) == expected).all()


@pytest.mark.parametrize("combine", ["max", "dizenzo"])
@pytest.mark.parametrize("dtype", ["float32", bfloat16], ids=str)
def test_squares_neither_overflow_nor_vanish(backend, dtype, combine):
    for scale in (1e30, 1e-30):
        images = (random(np.random.default_rng(6), (1, 9, 12, 3), "float64") * scale).astype(dtype)
        check(backend, images, combine=combine)


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("dtype", "least", "most"),
    [("float16", -25, 16), (bfloat16, -134, 124), ("float32", -150, 124)],
)
@pytest.mark.parametrize("width", [7, 8])
def test_a_gpu_gives_the_cpus_results_at_every_magnitude(dtype, least, most, width):
    rng = np.random.default_rng(9)
    scales = 2.0 ** np.arange(least, most).repeat(2)
    images = rng.uniform(-1, 1, (len(scales), 6, width, 3))
    images[::2] = np.round(2 * images[::2]) / 2  # ties
    images[:, :3, :3] = 0
    images[::7, -1, -1, 1], images[::5, -1, -2, 0] = np.inf, np.nan
    images = (images * scales[:, None, None, None]).astype(dtype)
    results = (np.stack(hr.rgb_gradient(images, device=device)) for device in ("cuda", "cpu"))
    assert_equal(*results)


def test_empty_images(backend):
    for shape in [(0, 4, 4, 3), (2, 0, 4, 3), (4, 0, 3)]:
        assert [x.shape for x in run(backend, np.ones(shape, np.float32))] == [shape[:-1]] * 3


def test_out_is_written_and_returned(mutable):
    rng = np.random.default_rng(7)
    images = random(rng, (2, 6, 8, 3), "float32")
    out = [mutable.put(scattered(rng, np.zeros((2, 6, 8), np.float32))) for _ in range(3)]
    results = hr.rgb_gradient(mutable.put(images), out=out, device=mutable.device)
    assert all(result is given for result, given in zip(results, out, strict=True))
    assert_gradient([mutable.get(x) for x in out], images)


def test_out_may_be_the_channels_of_the_images(mutable):
    images = random(np.random.default_rng(8), (2, 6, 8, 3), "float32")
    x = mutable.put(images)
    hr.rgb_gradient(x, out=[x[..., c] for c in range(3)], device=mutable.device)
    assert_gradient(np.moveaxis(mutable.get(x), -1, 0), images)


def test_ctrl_c_stops_a_long_gradient_on_the_cpu(run_python):
    printed = run_python("""
        import os, signal, threading, time, numpy as np, handrail as hr
        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        images = np.broadcast_to(np.float32(1), (4000, 64, 64, 4000))
        out = np.ones((3, 4000, 64, 64), np.float32)

        def interrupt_once_begun():
            while out[0, 0, 0, 0]:
                time.sleep(0.001)
            os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt_once_begun, daemon=True).start()
        try:
            hr.rgb_gradient(images, out=tuple(out))
        except KeyboardInterrupt as stop:
            print(out[0, -1].all(), *stop.__notes__)
    """)
    assert printed == "True The work was cancelled. Part of out may have been written.\n"
