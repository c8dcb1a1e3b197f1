"""The gradient's derivative on each back end, against PyTorch's autograd of a plain formula."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from backends import Streamed, bfloat16
from handrail._ops.gradient import GRADIENT_BACKWARD
from references import FLOATS, random, scattered

torch = pytest.importorskip("torch")


def reference(images, upstream, kernel, combine, border):
    x = leaf = torch.tensor(images.astype(np.float64), requires_grad=True)
    if combine == "luma":
        x = x @ torch.tensor([[0.299], [0.587], [0.114]], dtype=x.dtype)
    for axis in (1, 2):
        x = x.index_select(
            axis,
            torch.tensor(
                np.pad(np.arange(x.shape[axis]), 1, "edge" if border == "replicate" else "reflect")
            ),
        )
    side, middle = {"sobel": (1, 2), "scharr": (3, 10), "central": (0, 1)}[kernel]
    dx, dy = x[:, :, 2:] - x[:, :, :-2], x[:, 2:] - x[:, :-2]
    g = torch.stack(
        [
            side * (dx[:, :-2] + dx[:, 2:]) + middle * dx[:, 1:-1],
            side * (dy[:, :, :-2] + dy[:, :, 2:]) + middle * dy[:, :, 1:-1],
        ],
        -1,
    )
    if combine == "dizenzo":
        values, axes = torch.linalg.eigh(g.mT @ g)
        vector = axes[..., 1] * values[..., 1:].sqrt()
        flip = (vector[..., :1] < 0) | ((vector[..., :1] == 0) & (vector[..., 1:] < 0))
        vector = torch.where(flip, -vector, vector)
    else:
        vector = g.take_along_dim(g.square().sum(-1).argmax(-1)[..., None, None], -2)[..., 0, :]
    results = vector[..., 0], vector[..., 1], vector.norm(dim=-1)
    torch.autograd.backward(results, [torch.tensor(d.astype(np.float64)) for d in upstream])
    return leaf.grad.numpy()


def pull_back(backend, images, upstream, out, kernel="sobel", combine="max", border="replicate"):
    keywords = {"kernel": kernel, "combine": combine, "border": border, "channel_axis": -1}
    inputs = [backend.put(x) for x in (images, *upstream)]
    result = GRADIENT_BACKWARD.run(inputs, backend.put(out), {**keywords, "device": backend.device})
    return backend.get(result).astype(np.float64)


def check(backend, rng, images, arrange=np.copy, kernel="sobel", combine="max", border="replicate"):
    upstream = [arrange(random(rng, images.shape[:3], images.dtype)) for _ in range(3)]
    got = pull_back(
        backend,
        arrange(images),
        upstream,
        arrange(np.full_like(images, np.nan)),
        kernel,
        combine,
        border,
    )
    eps = float(ml_dtypes.finfo(images.dtype).eps)
    expected = reference(images, upstream, kernel, combine, border)
    np.testing.assert_allclose(got, expected, rtol=eps, atol=1e4 * min(eps, 2.0**-23))


@pytest.mark.parametrize("combine", ["max", "luma", "dizenzo"])
@pytest.mark.parametrize("kernel", ["sobel", "scharr", "central"])
def test_every_option(mutable, kernel, combine):
    rng = np.random.default_rng(1)
    for border in ("replicate", "reflect101"):
        images = random(rng, (2, 11, 63, 3), "float64")
        if combine == "dizenzo" and border == "reflect101":
            continue  # the corners have no direction, where eigh has no derivative; see gradcheck
        check(mutable, rng, images, kernel=kernel, combine=combine, border=border)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_every_type(mutable, dtype):
    rng = np.random.default_rng(2)
    check(mutable, rng, rng.integers(-99, 99, (2, 21, 64, 3)).astype(dtype))


@given(
    shape=st.tuples(
        st.integers(1, 2),
        st.integers(1, 12),
        st.sampled_from([1, 2, 3, 5, 30, 31, 61, 62]),
        st.sampled_from([1, 2, 4, 6]),
    ),
    border=st.sampled_from(["replicate", "reflect101"]),
    seed=st.integers(0, 2**32),
)
def test_shapes_and_strides(mutable, shape, border, seed):
    rng = np.random.default_rng(seed)
    check(mutable, rng, random(rng, shape, "float64"), lambda x: scattered(rng, x), border=border)


@pytest.mark.parametrize("shape", [(11, 62), (12, 61), (12, 62)])
@pytest.mark.parametrize("arrange", [np.copy, np.asfortranarray])
def test_the_least_image_that_has_a_part_clear_of_every_border(mutable, shape, arrange):
    rng = np.random.default_rng(4)
    check(mutable, rng, random(rng, (1, *shape, 3), "float32"), arrange)


def test_images_that_are_cut_into_many_parts(mutable):
    rng = np.random.default_rng(3)
    check(mutable, rng, random(rng, (1, 70, 1500, 3), "float64"))
    check(mutable, rng, random(rng, (1, 40, 200, 9), "float64"), combine="dizenzo")


@pytest.mark.cuda
@pytest.mark.parametrize(("dtype", "border"), [("float16", "replicate"), (bfloat16, "reflect101")])
def test_a_large_batch_gives_what_its_images_give_alone(dtype, border):
    """A thread takes two pixels of such a batch, and otherwise one."""
    rng = np.random.default_rng(5)
    images = random(rng, (2, 13, 124, 3), dtype)
    upstream = [random(rng, images.shape[:3], dtype) for _ in range(3)]
    alone = pull_back(Streamed(), images, upstream, images, border=border)
    many, *planes = (np.concatenate([x] * 132) for x in (images, *upstream))
    together = pull_back(Streamed(), many, planes, many, border=border)
    np.testing.assert_array_equal(together, np.concatenate([alone] * 132))


@pytest.mark.parametrize("combine", ["max", "luma", "dizenzo"])
def test_the_derivative_at_zero_magnitude_is_zero(mutable, combine):
    images, zeros = np.ones((1, 5, 6, 3)), np.zeros((1, 5, 6))
    assert not pull_back(mutable, images, [zeros, zeros, zeros + 1], images, combine=combine).any()
