"""The operators under autograd, torch.compile and CUDA graphs."""

import runpy

import numpy as np
import pytest

import handrail as hr
from backends import bfloat16
from driver import ROOT

torch = pytest.importorskip("torch")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def leaf(request):
    generator = torch.Generator().manual_seed(1)

    def make(*shape, dtype=torch.float64):
        return (
            torch.randn(shape, dtype=dtype, generator=generator).to(request.param).requires_grad_()
        )

    return make


@pytest.mark.parametrize("border", ["replicate", "reflect101"])
@pytest.mark.parametrize("combine", ["max", "luma", "dizenzo"])
@pytest.mark.parametrize("kernel", ["sobel", "scharr", "central"])
def test_gradient_gradcheck(leaf, kernel, combine, border):
    def gradient(images):
        return hr.rgb_gradient(
            images, kernel=kernel, combine=combine, border=border, channel_axis=0
        )

    assert torch.autograd.gradcheck(gradient, leaf(3, 4, 5))


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128], ids=str)
@pytest.mark.parametrize(
    "shapes",
    [
        ((3, 4), (4, 2)),
        ((4,), (4,)),
        ((4,), (2, 4, 3)),
        ((2, 3, 4), (4,)),
        ((2, 1, 3, 4), (3, 4, 2)),
    ],
    ids=str,
)
def test_matmul_gradcheck(leaf, shapes, dtype):
    operands = [leaf(*shape, dtype=dtype) for shape in shapes]
    assert torch.autograd.gradcheck(hr.matmul, operands)
    assert torch.autograd.gradgradcheck(hr.matmul, operands, fast_mode=True)


def test_a_backward_pass_takes_the_dispatcher_only_where_it_is_needed(leaf):
    from torch.utils._python_dispatch import TorchDispatchMode

    seen = []

    class Watching(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            seen.append(str(function))
            return function(*arguments, **(keywords or {}))

    images, upstream = leaf(4, 5, 3), leaf(2, 4, 5).detach()
    magnitude = hr.rgb_gradient(images)[2]

    def pulled(result, given, **options):
        return torch.autograd.grad(result, images, given, retain_graph=True, **options)[0]

    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        plain = torch.stack([pulled(magnitude, each) for each in upstream])
    assert "handrail::rgb_gradient_backward" not in {each.name for each in profile.events()}
    with Watching():
        assert torch.equal(pulled(magnitude, upstream[0]), plain[0])
    assert "handrail.rgb_gradient_backward.default" in seen
    assert torch.equal(pulled(magnitude, upstream, is_grads_batched=True), plain)
    # The derivative of sgn is a tensor of zeros with no memory.
    assert not pulled(magnitude.sgn(), upstream[0]).any()


def test_matmul_of_mixed_types_and_memories(leaf):
    a, counts = leaf(3, 4), np.arange(8, dtype=np.int32).reshape(4, 2)
    assert torch.autograd.gradcheck(lambda x: hr.matmul(x, counts), a)
    assert torch.autograd.gradcheck(hr.matmul, (a, leaf(4, 2, dtype=torch.complex128)))
    half, host = leaf(3, 4, dtype=torch.bfloat16), torch.ones(4, 2, requires_grad=True)
    hr.matmul(half, host, dtype="float64").sum().backward()
    assert (half.grad.dtype, host.grad.device.type) == (torch.bfloat16, "cpu")
    assert (half.grad == 2).all()


def test_opcheck(leaf):
    images = leaf(2, 5, 6, 3, dtype=torch.float32)
    planes = [plane.detach() for plane in hr.rgb_gradient(images)]
    options = "scharr", "dizenzo", "replicate", -1, "auto"
    for op, arguments in [
        (torch.ops.handrail.matmul, (leaf(2, 3, 4), leaf(4, 5), None, "full", "auto", None)),
        (torch.ops.handrail.rgb_gradient, (images, *options)),
        (torch.ops.handrail.rgb_gradient_backward, (images.detach(), *planes, *options)),
    ]:
        assert set(torch.library.opcheck(op, arguments).values()) == {"SUCCESS"}


def test_the_schemas_that_saved_traces_hold(leaf):
    hr.matmul(leaf(2), leaf(2))
    options = "str kernel, str combine, str border, SymInt channel_axis, str device"
    for name, schema in {
        "matmul": "(Tensor a, Tensor b, ScalarType? dtype, str precision, str device, "
        "SymInt? limit) -> Tensor",
        "rgb_gradient": f"(Tensor images, {options}) -> (Tensor, Tensor, Tensor)",
        "rgb_gradient_backward": "(Tensor images, Tensor ix, Tensor iy, Tensor magnitude, "
        f"{options}) -> Tensor",
    }.items():
        assert str(getattr(torch.ops.handrail, name).default._schema) == f"handrail::{name}{schema}"


def test_meta_tensors_of_which_one_is_tracked():
    a, b = torch.empty(2, 3, device="meta"), torch.empty(3, 4, device="meta", requires_grad=True)
    for _ in range(2):  # the second time, the extension knows the type
        assert hr.matmul(a, b).shape == (2, 4)
        hr.matmul(torch.ones(1), torch.ones(1))


@pytest.mark.parametrize("a", [(4,), (3, 4), (2, 1, 3, 4)], ids=str)
@pytest.mark.parametrize("b", [(4,), (4, 5), (6, 4, 5)], ids=str)
def test_symbolic_shapes_are_the_real_ones(a, b):
    make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx
    trace = make_fx(lambda x, y: x.new_ones(hr.matmul(x, y).shape), tracing_mode="symbolic")
    traced = trace(torch.ones(a), torch.ones(b))
    larger = [torch.ones([n + 5 * (n > 1) for n in shape]) for shape in (a, b)]
    assert traced(*larger).shape == torch.matmul(*larger).shape


def loss(images, weights):
    ix, _, magnitude = hr.rgb_gradient(images.permute(0, 3, 1, 2), channel_axis=1, combine="luma")
    return hr.matmul(magnitude + ix, weights, dtype="float32").square().sum()


def test_compile_with_the_full_graph(leaf):
    compiled = torch.compile(loss, fullgraph=True)
    for rows in (6, 7):  # the second size makes it symbolic
        inputs = leaf(2, rows, 8, 3, dtype=torch.float32), leaf(8, 4, dtype=torch.float32)
        torch.testing.assert_close(
            torch.autograd.grad(compiled(*inputs), inputs),
            torch.autograd.grad(loss(*inputs), inputs),
        )


def test_compile_as_the_very_first_use(run_python):
    printed = run_python("""
        import torch, handrail as hr
        def work(a, out):
            hr.matmul(a, a, out)
            return hr.rgb_gradient(a[..., None].to(torch.uint8))[2].dtype, out.sum()
        compiled = torch.compile(work, fullgraph=True, backend="aot_eager")
        print(*compiled(torch.ones((3, 3), dtype=torch.int32), torch.zeros(3, 3)))
    """)
    assert printed.split() == ["torch.float32", "tensor(27.)"]


def test_the_gradients_out_compiles():
    images, out = torch.rand(4, 5, 3), tuple(torch.zeros(4, 5) for _ in range(3))
    work = torch.compile(lambda x, y: hr.rgb_gradient(x, out=y), fullgraph=True, backend="eager")
    work(images, out)
    assert all(map(torch.equal, out, hr.rgb_gradient(images)))


def test_refusals_under_autograd(leaf):
    with pytest.raises(hr.ArgumentError, match="3 columns"):
        hr.matmul(leaf(2, 3), leaf(2, 3))
    for keyword in ({"precision": 3}, {"progress": True}, {"dtype": "U1"}, {"memory_limit": "1"}):
        with pytest.raises(hr.ArgumentError, match=next(iter(keyword))):
            hr.matmul(leaf(2, 2), leaf(2, 2), **keyword)
    images = leaf(4, 4, 3)
    (first,) = torch.autograd.grad(hr.rgb_gradient(images)[2].sum(), images, create_graph=True)
    with pytest.raises(RuntimeError, match="no autograd formula"):
        first.sum().backward()


def test_transforms_of_a_backward_pass(leaf):
    a, b = leaf(2, 2), leaf(2, 2).detach()
    product = hr.matmul(a, b)

    def pulled(upstream):
        return torch.autograd.grad(product, a, upstream, retain_graph=True)[0]

    torch.testing.assert_close(torch.func.functionalize(lambda x: x + pulled(b))(b), b + b @ b.T)
    torch.testing.assert_close(torch.vmap(pulled)(b[None])[0], b @ b.T)
    with pytest.raises(hr.ArgumentError, match="no forward mode"):
        torch.func.jvp(pulled, (b,), (b,))


@pytest.mark.gpu
def test_a_training_step_replays_in_a_cuda_graph_with_the_same_bits():
    inputs = [
        torch.randn(shape, device="cuda", requires_grad=True)
        for shape in [(2, 90, 128, 3), (128, 4)]
    ]
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        torch.autograd.grad(loss(*inputs), inputs)
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=stream):
        captured = torch.autograd.grad(loss(*inputs), inputs)
    for _ in range(2):
        inputs[0].data.normal_()
        graph.replay()
        assert all(map(torch.equal, captured, torch.autograd.grad(loss(*inputs), inputs)))


@pytest.mark.gpu
def test_the_example_of_a_users_own_differentiable_kernel(capsys):
    runpy.run_path(str(ROOT / "examples" / "differentiable_op.py"), run_name="__main__")
    assert "passes gradcheck and opcheck" in capsys.readouterr().out


@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(lambda x: x[::-1].copy()[::-1], id="reversed"),
        pytest.param(lambda x: x.astype(">i4"), id="swapped"),
        pytest.param(lambda x: x.astype(bfloat16), id="bfloat16"),
        pytest.param(memoryview, id="buffer"),
        pytest.param(lambda x: pytest.importorskip("jax.numpy").asarray(x), id="jax"),
    ],
)
def test_the_other_operand_may_be_any_array(leaf, convert):
    a, b = leaf(3, 2), np.arange(8, dtype=np.int32).reshape(2, 4)
    product = hr.matmul(a, convert(b))
    np.testing.assert_allclose(product.detach().cpu(), a.detach().cpu().numpy() @ b)
    product.sum().backward()
    assert a.grad.tolist() == [[6, 22]] * 3


def test_the_other_operand_is_refused_as_in_a_plain_call(leaf):
    for b, message in [
        (np.ma.masked_equal(np.eye(2), 1), "b is a masked array"),
        ([1.0, 2.0], "b is of type list"),
        (np.zeros(2, "datetime64[s]"), "b has the unsupported dtype"),
        (torch.empty(2, device="meta"), "b is a meta tensor"),
    ]:
        with pytest.raises(hr.ArgumentError, match=message):
            hr.matmul(leaf(2, 2), b)


@pytest.mark.parametrize("dtype", ["float", "half", "f4", "bfloat16", float])
def test_dtype_means_the_same_under_autograd(leaf, dtype):
    a = leaf(2, 2)
    assert hr.matmul(a, a, dtype=dtype).dtype == hr.matmul(*[a.detach()] * 2, dtype=dtype).dtype


def test_a_numpy_operand_compiles(leaf):
    a, b = leaf(3, 2), np.arange(8.0).reshape(2, 4)
    compiled = torch.compile(
        lambda x: hr.matmul(x, b, dtype="float32"), fullgraph=True, backend="aot_eager"
    )
    assert torch.equal(compiled(a), hr.matmul(a, b, dtype="float32"))


@pytest.mark.gpu
def test_a_cupy_operand_beside_a_tracked_tensor():
    a = torch.ones((2, 3), device="cuda", requires_grad=True)
    hr.matmul(a, pytest.importorskip("cupy").full((3, 4), 2, "float32")).sum().backward()
    assert (a.grad == 8).all()


def shared(x):
    """A NumPy array's memory, offered through DLPack alone."""
    methods = {name: getattr(x, name) for name in ("__dlpack__", "__dlpack_device__")}
    return type("Shared", (), {name: staticmethod(each) for name, each in methods.items()})()


@pytest.mark.parametrize(
    "offer", [np.asarray, memoryview, shared, lambda x: np.broadcast_to(x[0], x.shape)]
)
def test_an_operand_may_be_reused_before_the_backward_pass(leaf, offer):
    a, batch, total = leaf(2, 2), np.empty((2, 2)), 0
    for value in (1, 10):
        batch[:] = value
        total = total + hr.matmul(a, offer(batch)).sum() + hr.matmul(offer(batch), a).sum()
    batch[:] = np.nan
    total.backward()
    assert (a.grad == 44).all()


def test_a_compiled_calls_operand_may_be_reused_too(leaf):
    a, batch = leaf(2, 2), np.ones((2, 2))
    product = torch.compile(lambda x, y: hr.matmul(x, y), fullgraph=True)(a, batch)
    batch[:] = np.nan
    product.sum().backward()
    assert (a.grad == 2).all()
