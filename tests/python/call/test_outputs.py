"""hr.output, outside a trace."""

import array
import sys
import weakref

import numpy as np
import pytest

import handrail as hr
from traced import host_functions, kernels

X = np.array([1.5, -2.25, 3.75], np.float32)


def test_each_form_on_each_framework(backend):
    x = backend.put(X)
    mod = kernels("cuda" if hr.view(x).device.startswith("cuda") else "cpu")
    if type(x).__module__ == "producers":
        with pytest.raises(hr.ArgumentError, match="cannot create"):
            mod.axpy[1, 4](x, hr.output(like=x), 2, 3)
        return
    for wanted, expected in [
        (hr.output(like=x), 2 * X),
        (hr.output(copy=x), 3 * X),
        (hr.output((2, 2), "float32"), np.append(2 * X, 0).reshape(2, 2)),
        (hr.output(4, like=x), np.append(2 * X, 0)),
    ]:
        for _ in range(2):
            y = mod.axpy[1, 4](x, wanted, 2, 3)
            assert type(y) is type(x)
            np.testing.assert_array_equal(backend.get(y), expected)
    np.testing.assert_array_equal(backend.get(x), X)


def test_several_come_in_the_order_of_the_call():
    split = kernels("cpu").split[1, 4]
    whole, rest = split(X, hr.output(like=X, dtype=np.int32), hr.output(like=X), 3)
    assert (whole.tolist(), rest.tolist()) == ([1, -2, 3], [0.5, -0.25, 0.75])
    rest, whole = split(X, n=3, rest=hr.output(like=X), whole=hr.output(3, "int32"))
    assert (whole.tolist(), rest.tolist()) == ([1, -2, 3], [0.5, -0.25, 0.75])


def test_in_a_struct_and_for_a_template():
    mod = kernels("cpu")
    job = {"x": X, "y": hr.output(3, "float32"), "a": 2}
    assert mod.job[1, 4](job, 3).tolist() == (2 * X).tolist()
    assert mod.shift[1, 4](X, hr.output(like=X), 3).tolist() == (X + 1).tolist()


def test_it_is_contiguous_whatever_it_is_like():
    torch = pytest.importorskip("torch")
    for x in np.arange(6, dtype=np.float32).reshape(2, 3).T, torch.arange(6.0).reshape(2, 3).T:
        assert kernels("cpu").scale[1, 6](hr.output(copy=x), hr.output(like=x), 2, 6)[
            1
        ].tolist() == ((2 * x).tolist())


def test_tensors_of_any_rank():
    x = pytest.importorskip("torch").ones(1)
    for shape in (), (1,), (2, 1, 3):
        assert kernels("cpu").scale[1, 1](x, hr.output(shape, "float32"), 2, 1).shape == shape


def test_after_a_host_functions_own_result():
    host = host_functions()
    count, y = host.positives(X, hr.output(like=X), 3)
    assert (count, y.tolist()) == (2, [1.5, 3.75, 0])
    pointer, y = host.nowhere(hr.output((), "float32"))
    assert (pointer, y.tolist()) == (None, 1)
    assert host.count(hr.output(3, np.int32), 3).tolist() == [0, 1, 2]
    assert host.positives(X, hr.output(copy=array.array("f", [7] * 3)), 3)[1][2] == 7


def test_a_bound_function():
    libm = hr.bind("m", header="math.h")
    fraction, exponent = libm.frexp(8.0, hr.output(1, "int32"))
    assert (fraction, exponent.tolist()) == (0.5, [4])


def test_a_jax_result_is_immutable_and_nothing_is_kept():
    x = pytest.importorskip("jax.numpy").asarray(X)
    y = kernels("cpu").scale[1, 4](x, hr.output(like=x), 2, 3)
    with pytest.raises(hr.ArgumentError, match=r"y is read-only.*hr\.output"):
        kernels("cpu").scale[1, 4](x, y, 2, 3)
    kept = weakref.ref(kernels("cpu").scale[1, 4](X, hr.output(like=X), 2, 3))
    assert kept() is None


@pytest.mark.parametrize(
    ("make", "error", "said"),
    [
        (lambda: hr.output(3), hr.ArgumentError, "needs a shape and a dtype"),
        (lambda: hr.output(X, "float32"), hr.ArgumentError, r"like=x"),
        (lambda: hr.output(-1, "float32"), hr.ArgumentError, "not negative"),
        (lambda: hr.output(1.5, "float32"), hr.ArgumentError, "must be integers"),
        (lambda: hr.output(3, copy=X), hr.ArgumentError, "takes nothing else"),
        (lambda: hr.output(like=[1.0]), hr.ArgumentError, "like is of type list"),
        (lambda: hr.output(3, "flat"), hr.ArgumentError, "Pass a dtype"),
        (lambda: hr.output(3, object), hr.ArgumentError, "cannot have the dtype"),
        (lambda: hr.output(3, "float64"), hr.ArgumentError, "y has dtype float64"),
        (lambda: hr.output(2, "float32"), hr.BoundsError, r"wrote y\[2\]"),
    ],
)
def test_mistakes(make, error, said):
    with pytest.raises(error, match=said):
        kernels("cpu").scale[1, 4](X, make(), 2, 3)


def test_a_plain_call_runs_no_python():
    scale, y, events = kernels("cpu").scale, np.zeros_like(X), []
    scale[1, 4](X, y, 2.0, 3)
    sys.setprofile(lambda frame, event, _: events.append(event))
    try:
        scale[1, 4](X, y, 2.0, 3)
        scale.over(3)(X, y, 2.0, 3)
    finally:
        sys.setprofile(None)
    assert "call" not in events
