"""Products by residues. Small ones are forced to go that way; large ones need a real GPU."""

import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import backends
import driver
import handrail as hr
from backends import route
from driver import DeviceArray
from loading import Stream, capture
from references import assert_equal, assert_product, random, scattered

pytestmark = pytest.mark.cuda
M, K, N = 37, 1100, 45


@pytest.fixture(autouse=True)
def forced():
    with route("residues"):
        yield


@pytest.fixture(params=[backends.Interface, backends.Streamed], ids=["resident", "streamed"])
def place(request):
    return request.param()


@contextlib.contextmanager
def by_residues(expected=True):
    """Only the fake can tell, by its count of cuBLAS's calls."""
    controls = driver.Controls() if driver.FAKE else None
    before = controls and controls.counter("gemms")
    yield
    if controls:
        assert (controls.counter("gemms") - before >= 9) == expected


def product(a, b, place=None, **keywords):
    place = place or backends.Interface()
    return place.get(hr.matmul(place.put(a), place.put(b), device="cuda", **keywords))


def by_cublas(a, b):
    with route(None):
        return product(a, b)


def widened(x):
    return x.astype(np.promote_types(x.dtype, np.float64))


def errors(got, a, b):
    """Relative to the sum of the terms' magnitudes."""
    a, b = widened(a), widened(b)
    return abs(got - a @ b) / np.maximum(abs(a) @ abs(b), 1e-300)


def assert_within_the_bound(got, a, b):
    a, b = widened(a), widened(b)
    exact, parts = a @ b, 2 if got.dtype.kind == "c" else 1
    assert np.all(abs(got - exact) <= 2.0**-24 * (parts * abs(a) @ abs(b) + abs(exact)))


def normal(rng, m, k, n):
    return rng.standard_normal((m, k)), rng.standard_normal((k, n))


def uniform(rng, m, k, n):
    return rng.random((m, k)), rng.random((k, n))


def log_normal(rng, m, k, n):
    return [x * np.exp(1.5 * rng.standard_normal(x.shape)) for x in normal(rng, m, k, n)]


def scaled_outside(rng, m, k, n):
    a, b = normal(rng, m, k, n)
    return a * 10 ** rng.uniform(-12, 12, (m, 1)), b * 10 ** rng.uniform(-12, 12, n)


def scaled_inside(rng, m, k, n):
    (a, b), scales = normal(rng, m, k, n), 10 ** rng.uniform(-12, 12, k)
    return a * scales, b / scales[:, None]


def cancelling(rng, m, k, n):
    a, b = normal(rng, m, k, n)
    a[:, 1::2], b[1::2] = a[:, :-1:2], -b[:-1:2] * (1 + 1e-5 * b[1::2])
    return a, b


def rectified(rng, m, k, n):
    a, b = normal(rng, m, k, n)
    a[::3] = 0
    return np.maximum(a, 0), b


SUITED = [normal, uniform, log_normal, scaled_outside, cancelling, rectified]


def operands(make, shape=(M, K, N), dtype="float32"):
    rng = np.random.default_rng(0)
    a, b = make(rng, *shape)
    if dtype == "complex64":
        x, y = make(rng, *shape)
        a, b = a + 1j * x, b + 1j * y
    return a.astype(dtype), b.astype(dtype)


@pytest.mark.parametrize("make", SUITED)
def test_errors_are_no_worse_than_float32_sums_have(place, make):
    a, b = operands(make)
    with by_residues():
        got = product(a, b, place)
    assert_within_the_bound(got, a, b)
    ours, theirs = errors(got, a, b), errors(a @ b, a, b)
    assert ours.mean() <= theirs.mean()
    assert ours.max() <= theirs.max()


@given(seed=st.integers(0, 2**32), dtype=st.sampled_from(["float32", "complex64"]))
def test_shapes_batches_and_strides(place, seed, dtype):
    rng = np.random.default_rng(seed)
    m, n, k = *rng.integers(1, 50, 2), rng.integers(1, 140)
    left, right = [((), ()), ((2,), (2,)), ((), (2,)), ((2,), ())][rng.integers(4)]
    a, b = random(rng, (*left, m, k), dtype), random(rng, (*right, k, n), dtype)
    out = place.put(scattered(rng, np.zeros_like(a @ b)))
    with by_residues():
        hr.matmul(place.put(scattered(rng, a)), place.put(scattered(rng, b)), out, device="cuda")
    assert_within_the_bound(place.get(out), a, b)


@given(seed=st.integers(0, 2**32))
def test_the_bound_holds_where_large_elements_meet_small_ones_or_zeros(seed):
    rng = np.random.default_rng(seed)
    a, b = normal(rng, 4, 96, 4)
    scales, hidden = 2 ** (rng.uniform(0, 24) * rng.random(96)), rng.integers(0, 60)
    a, b = a * scales, b / scales[:, None] ** rng.random()
    b[np.argsort(-scales)[:hidden]] = 0
    a, b = a.astype("float32"), b.astype("float32")
    got = product(a, b)
    if not np.array_equal(got, by_cublas(a, b)):
        assert_within_the_bound(got, a, b)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_small_integers_are_exact_and_gemm_scales_them(place, dtype):
    rng = np.random.default_rng(1)
    a, b, c = (np.round(9 * random(rng, shape, dtype)) for shape in [(M, K), (K, N), (M, N)])
    alpha, beta = (2 - 1j, 3j) if dtype == "complex64" else (2, -3)
    x = place.put(c)
    with by_residues():
        hr.gemm(place.put(a), place.put(b), x, alpha=alpha, beta=beta, device="cuda")
    assert_equal(place.get(x), (alpha * (widened(a) @ b) + beta * c).astype(dtype))


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_sums_as_large_as_the_lines_allow(dtype):
    """Parallel lines, just shorter than a power of two, use all the room that the moduli give."""
    line = np.full(256, 1 - 2.0**-24, "float32").view(dtype)
    a = np.stack([line, -line, line / 8]).astype(dtype)
    with by_residues():
        assert_equal(product(a, a.T), (widened(a) @ a.T).astype(dtype))


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_a_product_with_the_identity_is_exact(place, dtype):
    a, eye = operands(log_normal, (M, 200, N), dtype)[0], np.eye(200, dtype=dtype)
    assert_equal(product(a, eye, place), a)
    assert_equal(product(eye, a.T, place), a.T)


def with_one(value):
    def make(rng, *shape):
        a, b = normal(rng, *shape)
        b[-1, -1] = value
        return a, b

    return make


UNSUITED = {
    "infinity": with_one(-np.inf),
    "nan": with_one(np.nan),
    "nan times zero": lambda rng, *shape: (np.zeros(shape[:2]), with_one(np.nan)(rng, *shape)[1]),
    "near overflow": lambda rng, *shape: [x * 3e18 for x in normal(rng, *shape)],
    "denormal results": lambda rng, *shape: [x * 1e-21 for x in normal(rng, *shape)],
    "denormal inputs": lambda rng, *s: (normal(rng, *s)[0] * 1e-41, normal(rng, *s)[1] * 1e30),
    "triangular": lambda rng, *shape: [np.triu(x) for x in normal(rng, *shape)],
    "scaled inside": scaled_inside,
}


@pytest.mark.parametrize("kind", UNSUITED)
def test_other_data_gets_the_bits_of_cublas(kind):
    a, b = operands(UNSUITED[kind])
    for x, y in ((a, b), (b.T, a.T)):
        with by_residues(False):
            got = product(x, y)
        assert_equal(got, by_cublas(x, y))


def test_zeros_times_anything_finite():
    a, b = operands(normal)
    assert not product(np.zeros_like(a), b).any()


def test_a_sum_too_long_for_int32_is_cut():
    a, b = np.full((2, 140000), 0.5, "float32"), np.full((140000, 3), 3, "float32")
    with by_residues():
        assert (product(a, b) == 210000).all()


def test_a_graph_serves_any_values():
    stream, (a, b) = Stream(), operands(normal)
    x, y, z = (DeviceArray.of(each, stream=stream.handle) for each in (a, b, np.zeros_like(a @ b)))
    hr.matmul(x, y, z)
    with capture(stream) as replay:
        hr.matmul(x, y, z)
    hr.view(x)[0, 0] = np.inf
    replay()
    assert np.isinf(z.get()[0]).all()
    assert_product(z.get()[1:], a[1:], b, "float32")


@pytest.mark.parametrize("limit", [300_000, 900_000])
def test_the_memory_limit_holds(fake, limit):
    a, b = operands(normal)
    x, y, z = map(DeviceArray.of, (a, b, np.zeros_like(a @ b)))
    fake.reset()
    before = fake.counter("device_bytes")
    with by_residues():
        hr.matmul(x, y, z, memory_limit=limit)
    assert fake.counter("peak_device_bytes") - before <= limit
    assert_product(z.get(), a, b, "float32")


@pytest.mark.parametrize(
    ("left", "right", "dtype"),
    [("int32", "int32", "float32"), ("uint32", "int32", "int64"), ("bool", "int8", "float64")],
)
def test_integers_are_exact(place, left, right, dtype):
    rng = np.random.default_rng(2)
    a, b = random(rng, (2, M, 700), left), scattered(rng, random(rng, (700, N), right))
    if left != "bool":
        a[0, 0], b[:, 0], b[:, 1] = np.iinfo(left).max, np.iinfo(right).min, np.iinfo(right).max
    assert_product(product(a, b, place, dtype=dtype), a, b, dtype)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("k", [64, 3001, 8192])
@pytest.mark.parametrize("make", [*SUITED, scaled_inside])
def test_large_products_are_no_worse_than_cublas(make, k, dtype):
    torch = pytest.importorskip("torch")
    a, b = (torch.from_numpy(x).cuda() for x in operands(make, (4096, k, 4100), dtype))
    with route(None):
        got = hr.matmul(a, b)
        assert torch.equal(got, hr.matmul(a, b))
    wide = torch.promote_types(a.dtype, torch.float64)
    exact, scale = a.to(wide) @ b.to(wide), a.abs().double() @ b.abs().double() + 1e-300
    ours, theirs = ((x - exact).abs() / scale for x in (got, a @ b))
    if make in (normal, uniform) and k == 8192:
        assert ours.mean() < theirs.mean() / 4  # so it went by residues
    # Where handrail takes cuBLAS too, its workspace may lead to another order of adding.
    assert ours.mean() <= 1.05 * theirs.mean()
    assert ours.max() <= 1.5 * theirs.max()
