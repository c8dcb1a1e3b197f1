"""Random inputs, and references that share no code with handrail."""

import cv2
import ml_dtypes
import numpy as np

from backends import bfloat16

INTEGERS = [np.dtype(f"{sign}int{bits}") for bits in (8, 16, 32, 64) for sign in ("", "u")]
FLOATS = [np.dtype("float16"), bfloat16, np.dtype("float32"), np.dtype("float64")]
COMPLEXES = [np.dtype("complex64"), np.dtype("complex128")]
TYPES = [np.dtype(bool), *INTEGERS, *FLOATS, *COMPLEXES]


def random(rng, shape, dtype, low=None, high=None):
    """Random values. Integers fill their type by default, with both extremes over-represented."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.15)
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        low, high = info.min if low is None else low, info.max if high is None else high
        values, draw = rng.integers(low, high, shape, dtype, endpoint=True), rng.random(shape)
        return np.where(
            draw < 0.05, dtype.type(low), np.where(draw > 0.95, dtype.type(high), values)
        )
    values = rng.standard_normal(shape)
    if dtype.kind == "c":
        values = values + 1j * rng.standard_normal(shape)
    return np.asarray(values).astype(dtype)


def scattered(rng, array):
    """The same values with random strides: permuted, spaced out, reversed and offset."""
    order = rng.permutation(array.ndim)
    steps = rng.choice([1, 1, 1, 2, -1], array.ndim)
    pads = rng.integers(0, 3, array.ndim)
    room = [n * abs(step) + pad for n, step, pad in zip(array.shape, steps, pads, strict=True)]
    base = np.zeros([room[axis] for axis in order], array.dtype).transpose(np.argsort(order))
    view = base[(*(slice(pad, None) for pad in pads), ...)][
        (*(slice(None, None, s) for s in steps), ...)
    ]
    view[...] = array
    return view


def round_once(integers, dtype):
    """Python integers rounded to a float type, to nearest even, in integer arithmetic."""
    bits = ml_dtypes.finfo(dtype).nmant + 1

    def rounded(value):
        unit = 1 << max(abs(value).bit_length() - bits, 0)
        kept, rest = divmod(value, unit)
        return float((kept + (2 * rest > unit or (2 * rest == unit and kept % 2))) * unit)

    with np.errstate(over="ignore"):
        return np.vectorize(rounded, otypes=[float])(integers).astype(dtype)


def exact_product(a, b):
    """a @ b as Python integers, from 16-bit halves whose sums of products float64 holds."""
    assert a.shape[-1] <= 2**21
    a, b = a.astype(np.int64), b.astype(np.int64)
    halves = [[(x >> 16, 16), (x & 0xFFFF, 0)] for x in (a, b)]
    return sum(
        np.asarray(x.astype(float) @ y.astype(float), np.int64).astype(object) * (1 << (s + t))
        for x, s in halves[0]
        for y, t in halves[1]
    )


def assert_equal(got, expected):
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
    wide = np.float32 if got.dtype == bfloat16 else got.dtype
    np.testing.assert_array_equal(got.astype(wide), expected.astype(wide))


def assert_product(got, a, b, dtype):
    """Integers must match to the bit, and floats within the bound for their type."""
    dtype = np.dtype(dtype)
    if dtype.kind in "biu":
        assert_equal(got, np.asarray(np.matmul(a, b, dtype=dtype, casting="unsafe")))
    elif all(x.dtype.kind in "biu" and x.itemsize < 8 for x in (a, b)):
        assert_equal(got, round_once(exact_product(a, b), dtype))
    else:
        a, b = a.astype(np.complex128), b.astype(np.complex128)
        expected, eps = np.asarray(a @ b), float(ml_dtypes.finfo(dtype).eps)
        assert (got.dtype, got.shape) == (dtype, expected.shape)
        summing = 4 * min(eps, 2.0**-23) * np.sqrt(a.shape[-1] + 1) * (abs(a) @ abs(b))
        bound = eps * abs(expected) + summing + float(ml_dtypes.finfo(dtype).smallest_subnormal)
        assert np.all(abs(got.astype(np.complex128) - expected) <= bound)


def derivatives(images, kernel, border):
    """OpenCV's derivatives of (N, H, W, C) images, in float64."""
    size = {"sobel": 3, "scharr": cv2.FILTER_SCHARR, "central": 1}[kernel]
    mode = {"replicate": cv2.BORDER_REPLICATE, "reflect101": cv2.BORDER_REFLECT_101}[border]
    out = np.empty((2, *images.shape))
    for n, c in np.ndindex(images.shape[0], images.shape[3]):
        plane = np.ascontiguousarray(images[n, :, :, c], np.float64)
        for axis in range(2):
            out[axis, n, :, :, c] = cv2.Sobel(
                plane, cv2.CV_64F, 1 - axis, axis, ksize=size, borderType=mode
            )
    return out


def gradient(images, kernel="sobel", combine="max", border="replicate"):
    """(ix, iy, magnitude, decided), where `decided` is False if rounding could flip the choice."""
    images = images.astype(np.float64)
    if combine == "luma":
        images = (images @ [0.299, 0.587, 0.114])[..., None]
    gx, gy = derivatives(images, kernel, border)
    if combine == "dizenzo":
        vectors = np.stack([gx, gy], -1)
        values, axes = np.linalg.eigh(vectors.swapaxes(-1, -2) @ vectors)
        ix, iy = np.moveaxis(axes[..., 1] * np.sqrt(values[..., 1:]), -1, 0)
        sign = np.where((ix < 0) | ((ix == 0) & (iy < 0)), -1, 1)
        gap = values[..., 1] - values[..., 0]
        decided = (gap > 0.05 * values[..., 1]) & (abs(ix) > 1e-3 * abs(iy))
        return ix * sign, iy * sign, np.hypot(ix, iy), decided
    strength = gx**2 + gy**2
    best = strength.argmax(-1)[..., None]
    ix, iy = (np.take_along_axis(g, best, -1)[..., 0] for g in (gx, gy))
    rivals = strength > np.take_along_axis(strength, best, -1) * (1 - 1e-4)
    return ix, iy, np.hypot(ix, iy), rivals.sum(-1) <= 1
