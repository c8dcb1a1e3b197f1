"""matmul and gemm against NumPy and Python's integers, on every back end."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import driver
import handrail as hr
from backends import bfloat16, route
from driver import DeviceArray
from references import (
    COMPLEXES,
    FLOATS,
    INTEGERS,
    TYPES,
    assert_equal,
    assert_product,
    exact_product,
    random,
    round_once,
    scattered,
)

# Just past the size from which a GPU uses tensor cores, and no multiple of any tile.
M, N, K = 67, 83, 12100


def check(backend, a, b, dtype=None, result=None, **keywords):
    got = hr.matmul(backend.put(a), backend.put(b), dtype=dtype, device=backend.device, **keywords)
    assert_product(backend.get(got), a, b, dtype or result or np.result_type(a, b))


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_every_type(backend, dtype):
    rng = np.random.default_rng(1)
    check(backend, random(rng, (37, 70), dtype), random(rng, (70, 45), dtype))


@given(
    shapes=mutually_broadcastable_shapes(
        signature=np.matmul.signature, min_side=0, max_side=6, max_dims=3
    ),
    dtype=st.sampled_from(["int32", "float32", "complex128"]),
    seed=st.integers(0, 2**32),
)
def test_shapes_and_strides(backend, shapes, dtype, seed):
    rng = np.random.default_rng(seed)
    check(backend, *(scattered(rng, random(rng, shape, dtype)) for shape in shapes.input_shapes))


@pytest.mark.parametrize("dtype", ["int32", "float32"])
@pytest.mark.parametrize(
    "shapes",
    [
        ((3, 1, 5, 4), (2, 4, 6)),
        ((4, 3, 5, 7), (7, 2)),
        ((5, 7), (3, 7, 2)),
        ((7,), (3, 7, 2)),
        ((3, 5, 7), (7,)),
        ((70000,), (70000,)),
        ((300, 900), (900,)),
        ((900,), (900, 300)),
        ((2, 9000), (9000, 3)),
        ((70000, 2, 2), (70000, 2, 2)),
    ],
    ids=str,
)
def test_batches_and_thin_shapes(backend, shapes, dtype):
    rng = np.random.default_rng(2)
    a, b = (random(rng, shape, dtype) for shape in shapes)
    check(backend, a, b)
    check(backend, np.asfortranarray(a), np.asfortranarray(b))


def test_broadcast_operands(backend):
    rng = np.random.default_rng(3)
    for dtype in ("int32", "float32"):
        row, column = random(rng, 9, dtype), random(rng, (9, 1), dtype)
        check(backend, np.broadcast_to(row, (2, 5, 9)), np.broadcast_to(column, (9, 4)))


def test_promotion_follows_numpy():
    for left, right in itertools.product(TYPES, TYPES):
        a, b = np.ones((1, 2), left), np.ones((2, 1), right)
        kinds = left.kind + right.kind
        if bfloat16 in (left, right):
            other = right if left == bfloat16 else left
            narrow = other == bfloat16 or other.itemsize == 1
            expected = bfloat16 if narrow else np.result_type(other, np.float32)
        else:
            expected = np.result_type(left, right)
        assert_equal(hr.matmul(a, b), np.full((1, 1), True if kinds == "bb" else 2, expected))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("left", TYPES, ids=str)
def test_mixed_types_give_numpys_values(left, device):
    rng = np.random.default_rng(5)
    for right in TYPES:
        # Each pair of integer types has its own kernel, which the fake is slow to build.
        integers = left.kind in "biu" and right.kind in "biu"
        if (
            device == "cuda"
            and driver.FAKE
            and integers
            and np.result_type(left, right).kind != "f"
        ):
            continue
        a, b = random(rng, (5, 9), left), random(rng, (9, 4), right)
        got = hr.matmul(a, b, device=device)
        assert_product(got, a, b, got.dtype)


@pytest.mark.parametrize("shape", [(70, 80, 90), (1, 900, 400), (400, 900, 1)], ids=str)
@pytest.mark.parametrize("wide", ["int64", "uint64"])
def test_64_bit_integers_are_multiplied_in_float64(backend, wide, shape):
    rng = np.random.default_rng(6)
    for other, dtype in [("float64", None), ("int8", "float64"), ("complex64", None)]:
        check(backend, random(rng, shape[:2], wide), random(rng, shape[1:], other), dtype)
    a, b = np.array([[2**53, 2**40 + 1, 2**40]], wide), np.array([[0], [1], [-1]], "float32")
    got = hr.matmul(backend.put(a), backend.put(b), dtype="float32", device=backend.device)
    assert backend.get(got) == 1


@pytest.mark.parametrize(
    ("left", "right", "dtype"),
    [
        ("int8", "uint16", "int64"),
        ("int64", "uint64", "int16"),
        ("bool", "bool", "int32"),
        ("uint8", "int32", "uint64"),
        ("int32", "float32", "float64"),
        ("float16", "float16", "float32"),
        ("float16", bfloat16, "float32"),
        ("float64", "float64", "float16"),
        ("float32", "float32", "float64"),
        ("float32", "float32", bfloat16),
        ("float32", "complex64", "complex128"),
        ("complex128", "int8", "complex64"),
        ("uint32", "uint32", "float64"),
        ("int32", "int32", "complex64"),
        ("int8", "int8", "float16"),
        ("int32", "uint32", bfloat16),
        ("int64", "int64", "float64"),
    ],
    ids=str,
)
def test_dtype_selects_the_result_and_inputs_are_not_rounded(backend, left, right, dtype):
    rng = np.random.default_rng(4)
    check(backend, random(rng, (19, 33), left), random(rng, (33, 21), right), dtype)


@pytest.mark.parametrize(
    ("left", "right", "dtype"),
    [
        (("int32", 1, 9), ("int32", 1, 9), "float32"),
        (("int32",), ("int32",), "int32"),
        (("int32",), ("int32",), "float32"),
        (("uint32",), ("int16",), "float64"),
        (("uint8",), ("uint8",), "int32"),
        (("int32", 10**9, 10**9 + 200), ("int32", -129, 127), "float64"),
        (("int64", -(2**40), 2**40), ("uint64", 2**63, 2**63 + 70000), "int64"),
        (("int16",), ("int64",), "uint8"),
        (("bool",), ("bool",), "bool"),
    ],
    ids=str,
)
@route("limbs")
def test_large_integer_products(backend, left, right, dtype):
    rng = np.random.default_rng(5)
    check(backend, random(rng, (M, K), *left), random(rng, (K, N), *right), dtype)


@route("limbs")
def test_large_batched_and_transposed_integers(mutable):
    rng = np.random.default_rng(6)
    a = random(rng, (3, K // 3 + 1, 64), "int32", 0, 300).swapaxes(1, 2)
    b = random(rng, (96, K // 3 + 1), "int32", -5, 250).T
    for operands in ((a, b), (b.T, a.swapaxes(1, 2)), (a % 10, b % 10)):
        out = mutable.put(np.asfortranarray(np.zeros_like(operands[0] @ operands[1])))
        hr.matmul(*map(mutable.put, operands), out, device=mutable.device)
        assert_product(mutable.get(out), *operands, "int32")
        check(mutable, *operands)


def test_int64_above_2_to_the_53_is_exact(backend):
    a, b = np.array([[2**53 + 1, 1]]), np.array([[3], [2**60 + 1]])
    assert backend.get(hr.matmul(backend.put(a), backend.put(b), device=backend.device)).item() == (
        3 * (2**53 + 1) + 2**60 + 1
    )
    rng = np.random.default_rng(7)
    check(backend, random(rng, (M, K), "int64"), random(rng, (K, N), "int64"))


@pytest.mark.parametrize("dtype", ["int8", "int32"])
def test_long_sums_of_extremes_outgrow_int32_and_int64(backend, dtype):
    least, k = np.iinfo(dtype).min, 140000
    a, b = np.full((20, k), least, dtype), np.full((k, 25), least, dtype)
    a[0, 0] = b[0, 0] = np.iinfo(dtype).max
    check(backend, a, b, "float64")


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
def test_exact_sums_round_once(backend, dtype):
    # Each sum is a tie in the result's type plus 1, which a first rounding to float64 would lose.
    half_unit = {bfloat16: 2**52, np.dtype("float32"): 2**36, np.dtype("float64"): 2**7}[dtype]
    a = np.array([[2**30, 2**30, 1, 1]], np.int32)
    b = np.array([2**30, half_unit >> 30, half_unit % 2**30, 1], np.int32)
    b = np.stack([b, -b], 1)
    got = backend.get(hr.matmul(backend.put(a), backend.put(b), dtype=dtype, device=backend.device))
    assert [int(x) for x in got[0]] == [2**60 + 2 * half_unit, -(2**60) - 2 * half_unit]


def test_float32_is_not_tf32_unless_asked(backend):
    a = np.full((256, 256), 1 + 2**-12, np.float32)
    operands = backend.put(a), backend.put(np.eye(256, dtype=np.float32))
    assert_equal(backend.get(hr.matmul(*operands, device=backend.device)), a)
    rough = backend.get(hr.matmul(*operands, precision="tf32", device=backend.device))
    np.testing.assert_allclose(rough, a, rtol=2**-10)


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_half_types_accumulate_in_float32(backend, dtype):
    ones = backend.put(np.ones((8, 8192), dtype)), backend.put(np.ones((8192, 8), dtype))
    assert_equal(backend.get(hr.matmul(*ones, device=backend.device)), np.full((8, 8), 8192, dtype))


@pytest.mark.cuda
@pytest.mark.parametrize("orders", ["CCC", "FCF"])
def test_large_half_matrices_of_odd_sizes(orders):
    """These are padded, in workspace that the product before leaves full of NaN."""
    rng, dtype = np.random.default_rng(0), np.float16
    shapes = [(1283, 1291), (1291, 1297), (1283, 1297)]
    a, b, c = (rng.integers(-2, 3, shape).astype(np.float32) for shape in shapes)
    spoilt = DeviceArray.of(np.full((1344, 1344), np.nan, dtype))
    hr.gemm(spoilt[:, 1:], spoilt[1:], DeviceArray.of(np.zeros(spoilt.shape, dtype)))
    x, y, z = (
        DeviceArray.of(np.asarray(each, dtype, order))
        for each, order in zip((a, b, c), orders, strict=True)
    )
    hr.gemm(x, y, z, alpha=2, beta=3)
    assert_equal(z.get(), (2 * a @ b + 3 * c).astype(dtype))


def test_order_comes_from_the_strides(backend):
    a, x = np.arange(6, dtype=np.float32).reshape(2, 3), np.array([1, 10, 100], np.float32)
    for matrix in (a, np.asfortranarray(a)):
        got = hr.matmul(backend.put(matrix), backend.put(x), device=backend.device)
        assert backend.get(got).tolist() == [210, 543]


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_empty_work(backend, dtype):
    for m, k, n in [(0, 3, 4), (3, 4, 0), (3, 0, 4)]:
        check(backend, np.ones((m, k), dtype), np.ones((k, n), dtype))


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_out_may_be_an_input(mutable, dtype):
    a = random(np.random.default_rng(8), (70, 70), dtype)
    x = mutable.put(a)
    assert hr.matmul(x, x, x, device=mutable.device) is x
    assert_product(mutable.get(x), a, a, dtype)


@given(seed=st.integers(0, 2**32), dtype=st.sampled_from(["int32", "float32"]))
def test_strided_out_is_written_and_its_gaps_are_not(mutable, seed, dtype):
    rng = np.random.default_rng(seed)
    a, b = random(rng, (2, 5, 6), "int32", -99, 99), random(rng, (6, 7), dtype)
    out = mutable.put(scattered(rng, np.ones((2, 5, 7), dtype)))
    hr.matmul(mutable.put(a), mutable.put(b), out, device=mutable.device)
    assert_product(mutable.get(out), a, b, dtype)
    if isinstance(out, np.ndarray):
        out[...] = 0
        assert not out.base.any()


@pytest.mark.parametrize("dtype", [*FLOATS, *COMPLEXES, INTEGERS[0], INTEGERS[4]], ids=str)
def test_gemm_scales_and_accumulates(mutable, dtype):
    rng = np.random.default_rng(9)
    a, b, c = (rng.integers(-2, 3, shape).astype(dtype) for shape in [(9, 11), (11, 13), (9, 13)])
    alpha, beta = (2 - 1j, 3j) if dtype.kind == "c" else (2, -3)
    expected = alpha * (a.astype(complex) @ b.astype(complex)) + beta * c.astype(complex)
    expected = (expected if dtype.kind == "c" else expected.real).astype(dtype)
    for layout in (c, scattered(rng, c), np.repeat(c, 2, 1)[:, ::2]):
        x = mutable.put(layout)
        assert (
            hr.gemm(
                mutable.put(a), mutable.put(b), x, alpha=alpha, beta=beta, device=mutable.device
            )
            is x
        )
        assert_equal(mutable.get(x), expected)


def test_gemm_on_integers_is_exact(mutable):
    rng = np.random.default_rng(10)
    a, b, c = (random(rng, shape, "int64") for shape in [(9, 11), (11, 13), (9, 13)])
    alpha, x = 2**62 + 1, mutable.put(c)
    hr.gemm(mutable.put(a), mutable.put(b), x, alpha=alpha, beta=-1, device=mutable.device)
    assert_equal(mutable.get(x), alpha * (a @ b) - c)

    a, b, x = a.astype(np.int32), b.astype(np.int32), mutable.put(np.ones((9, 13)))
    hr.gemm(mutable.put(a), mutable.put(b), x, alpha=0.5, beta=2, device=mutable.device)
    assert_equal(mutable.get(x), 0.5 * round_once(exact_product(a, b), np.float64) + 2)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_gemm_does_not_read_what_a_zero_factor_multiplies(mutable, dtype):
    ones, nans = np.ones((4, 4), np.float32), np.full((4, 4), np.nan, dtype)
    c = mutable.put(nans)
    hr.gemm(mutable.put(ones), mutable.put(ones), c, device=mutable.device)
    assert (mutable.get(c) == 4).all()
    hr.gemm(mutable.put(nans), mutable.put(nans), c, alpha=0, beta=2, device=mutable.device)
    assert (mutable.get(c) == 8).all()


@pytest.mark.parametrize(
    ("dtype", "result"),
    [("float32", None), ("float16", None), ("int32", None), ("int32", "float32"), ("bool", None)],
)
@pytest.mark.parametrize("shapes", [((150, 130), (130, 170)), ((3, 9, 5000), (5000, 11))], ids=str)
def test_small_memory_limit(backend, shapes, dtype, result):
    rng = np.random.default_rng(11)
    a, b = (scattered(rng, random(rng, shape, dtype)) for shape in shapes)
    check(backend, a, b, result, memory_limit=48 << 10)


def test_progress_rises_to_the_total(backend):
    a, reports = backend.put(np.ones((200, 200), np.float32)), []
    hr.matmul(
        a, a, device=backend.device, memory_limit=100_000, progress=lambda *r: reports.append(r)
    )
    assert reports == sorted(reports)
    assert reports[-1] == (40000, 40000)
    assert reports.count(reports[-1]) == 1


def test_progress_bar(capsys):
    hr.matmul(np.ones((9, 9)), np.ones((9, 9)), progress=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("dtype", "result"),
    [("int32", "int32"), ("int64", "int64"), ("uint32", "float32"), ("bool", "bool")],
)
@pytest.mark.parametrize("k", [13, 16, 17, 37])
@route("blocks")
def test_shallow_and_middling_integer_products(backend, dtype, result, k):
    rng = np.random.default_rng(12)
    a, b = random(rng, (2, 131, k), dtype), random(rng, (2, k, 259), dtype)
    check(backend, a, b, result)
    check(backend, scattered(rng, a), np.asfortranarray(b), result)


@pytest.mark.cuda
@given(seed=st.integers(0, 2**32))
@route("fused limbs")
def test_fused_limbs_on_any_shape_and_strides(seed):
    rng = np.random.default_rng(seed)
    m, n = rng.permutation([rng.choice([1, 9, 16, 17, 64, 70]), rng.choice([5, 128, 131])])
    k, batch = rng.choice([1, 31, 32, 45, 530]), [(), (2,)][rng.integers(2)]
    a, b = random(rng, (*batch, m, k), "int32"), random(rng, (k, n), "int32")
    c = random(rng, (*batch, m, n), "int32")
    x, y, z = (DeviceArray.of(scattered(rng, each)) for each in (a, b, c))
    alpha, beta = [(1, 0), (-3, 5)][rng.integers(2)]
    hr.gemm(x, y, z, alpha=alpha, beta=beta)
    assert_equal(z.get(), alpha * (a @ b) + beta * c)


@pytest.mark.cuda
@pytest.mark.parametrize("orders", ["CC", "CF", "FC"])
@pytest.mark.parametrize("shape", [(132, 76, 70), (30, 64, 68), (67, 36, 65)], ids=str)
@route("fused limbs")
def test_fused_limbs_on_aligned_runs(shape, orders):
    rng, (m, k, n) = np.random.default_rng(16), shape
    a, b = random(rng, (m, k), "int32"), random(rng, (k, n), "int32")
    x, y = (DeviceArray.of(np.asarray(v, order=o)) for v, o in zip((a, b), orders, strict=True))
    assert_equal(hr.matmul(x, y).get(), a @ b)


@pytest.mark.cuda
@pytest.mark.parametrize("shape", [(1100, 3, 33, 5), (150, 70, 8, 66)], ids=str)
@route("fused limbs")
def test_fused_limbs_on_more_parts_than_blocks(shape):
    rng, (batch, m, k, n) = np.random.default_rng(17), shape
    a, b = random(rng, (batch, m, k), "int32"), random(rng, (batch, k, n), "int32")
    assert_equal(hr.matmul(*map(DeviceArray.of, (a, b))).get(), a @ b)


@pytest.mark.cuda
@pytest.mark.parametrize(("left", "right", "dtype"), [("int8", "uint16", "float16"), ("bool",) * 3])
@pytest.mark.parametrize(("m", "n"), [(9, 21), (16, 24)])
@route("fused limbs")
def test_fused_limbs_on_narrow_types(left, right, dtype, m, n):
    rng = np.random.default_rng(14)
    a, b = random(rng, (m, 40), left), random(rng, (40, n), right)
    assert_product(hr.matmul(a, b, dtype=dtype, device="cuda"), a, b, dtype)


@pytest.mark.gpu
@pytest.mark.parametrize(
    "shape", [(1, 1024, 1024, 1024), (1, 16, 8192, 8192), (64, 256, 256, 256), (1, 64, 9**6, 64)]
)
def test_integer_products_of_the_sizes_that_fused_limbs_take(shape):
    rng, (batch, m, k, n) = np.random.default_rng(15), shape
    a, b = random(rng, (batch, m, k), "int32"), random(rng, (batch, k, n), "int32")
    assert_equal(hr.matmul(*map(DeviceArray.of, (a, b))).get(), hr.matmul(a, b, device="cpu"))


@pytest.mark.parametrize("dtype", [np.dtype("float16"), bfloat16], ids=str)
@pytest.mark.parametrize("shape", [(24, 40, 32), (17, 41, 35)], ids=str)
def test_half_types_of_one_shape_in_every_order(backend, dtype, shape):
    """They must not share the kernel that is kept for a shape."""
    rng, (m, k, n) = np.random.default_rng(13), shape
    for left, right, result in itertools.product("CF", "CF", [dtype, np.dtype("float32")]):
        a, b = random(rng, (m, k), dtype), random(rng, (k, n), dtype)
        check(backend, np.asarray(a, order=left), np.asarray(b, order=right), result)


def test_half_types_add_up_in_float32(backend):
    """cuBLAS would cut so long a sum into parts, and each is too large for a float16."""
    a, b = np.ones((16, 1 << 15), np.float16), np.full((1 << 15, 16), 128, np.float16)
    b[1 << 14 :] *= -1
    assert not backend.get(hr.matmul(backend.put(a), backend.put(b), device=backend.device)).any()
