"""Kernels and host functions under torch.compile, make_fx and torch.export."""

import numpy as np
import pytest

import handrail as hr
from loading import load, needs_cxx, needs_nvcc
from traced import DEVICES, LAUNCHER, host_functions, kernels

torch = pytest.importorskip("torch")
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx

pytestmark = [needs_cxx, pytest.mark.filterwarnings("ignore")]
devices = pytest.mark.parametrize("device", DEVICES)


@pytest.fixture(autouse=True)
def nothing_compiled():
    torch.compiler.reset()


def compiled(work, backend="aot_eager", **options):
    pytest.importorskip("torch", minversion="2.11")
    return torch.compile(work, fullgraph=True, backend=backend, **options)


def everything(mod):
    def work(x, a=0.3):
        n = x.shape[0]
        y = mod.scale.over(x.shape)(x, hr.output(like=x), a, n)
        mod.axpy[(n + 31) // 32, 32](x, y, 1 / n, n=n)
        z = mod["axpy"].configure(grid=n, block=1)(y, hr.output(copy=x), 2.0, n)
        whole, rest = mod.split.over(n)(z, hr.output(n, torch.int32), hr.output(like=z), n)
        job = {"x": rest, "y": hr.output((n + 1,), "float32"), "a": 2}
        shifted = mod.shift.specialize("float", 5).over(n)(y, hr.output(like=y), n)
        return (
            y,
            mod.shift.over(n)(whole, hr.output(like=whole), n),
            mod.job.over(n)(job, n),
            shifted,
        )

    return work


@devices
@pytest.mark.parametrize("backend", ["aot_eager", "inductor"])
def test_one_graph_serves_every_shape_and_scalar(backend, device):
    work = everything(kernels(device))
    function = compiled(work, backend, dynamic=True)
    for n, a in (5, 0.3), (70, 1.7), (300, -2.1):
        x = 9 * torch.randn(n, device=device)
        kept, expected = x.clone(), work(x, a)
        with torch._dynamo.config.patch(error_on_recompile=True):
            torch.testing.assert_close(function(x, a), expected, rtol=0, atol=0)
        assert torch.equal(x, kept)


@devices
@pytest.mark.parametrize("mode", ["real", "fake", "symbolic", "export", "strict export"])
def test_a_recorded_graph_replays(mode, device):
    work, first = everything(kernels(device)), torch.randn(5, device=device)
    if "strict" in mode:
        pytest.importorskip("torch", minversion="2.11")
    if "export" in mode:
        module = type("Work", (torch.nn.Module,), {"forward": lambda _, x: work(x)})()
        graph = torch.export.export(module, (first,), strict="strict" in mode).module()
    else:
        graph = make_fx(lambda x: work(x), tracing_mode=mode)(first)
    x = 9 * torch.randn(300 if mode == "symbolic" else 5, device=device)
    torch.testing.assert_close(graph(x), work(x), rtol=0, atol=0)


@devices
def test_writes_are_mutations_and_reads_are_not(device):
    mod = kernels(device)

    def work(x, y, matrix):
        before = y + 1
        mod.scale[1, 4](x, y[1:], 2.0, 3)
        mod.both[1, 4](before, before, torch.zeros_like(y), 4)
        mod.add[1, 4]([x, x], matrix[0], 3)
        return before, mod.column[1, 4](hr.strided(matrix.T), 3, hr.output(2, like=x), 2)

    x, y, matrix = (torch.ones(each, device=device) for each in (3, 4, (2, 3)))
    before, column = compiled(work)(x, y, matrix)
    assert (y.tolist(), before.tolist(), column.tolist()) == ([1, 2, 2, 2], [6] * 4, [2, 1])
    assert x._version == 0 < y._version


@devices
def test_a_backward_pass(device):
    mod = kernels(device)

    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return mod.square.over(x.numel())(x, hr.output(like=x), x.numel())

        @staticmethod
        def backward(ctx, dy):
            (x,) = ctx.saved_tensors
            n = x.numel()
            return mod.square_back.over(n)(x, dy.contiguous(), hr.output(like=x), n)

    function = compiled(lambda x: (3 * Square.apply(x)).sum(), dynamic=True)
    for n in 4, 9:
        x = torch.randn(n, device=device, requires_grad=True)
        function(x).backward()
        torch.testing.assert_close(x.grad, 6 * x)
    with pytest.raises(torch._dynamo.exc.Unsupported, match="requires grad"):
        compiled(lambda x: mod.square[1, 4](x, hr.output(like=x), 4))(x)


def test_host_functions():
    host = host_functions()

    def work(x):
        host.remember(x + 1)
        count, y = host.positives(x, hr.output(like=x), len(x))
        return count, y, host.total(y, len(y)), host.weigh(x, [2, 3], "-", hr.output(2, like=x))

    results = compiled(work)(torch.tensor([1.0, -2, 3]))
    assert [each.tolist() for each in results] == [2, [1, 3, 0], 4, [-2, 6]]
    assert host.recalled() == 2


def test_views_of_one_tensor_still_overlap():
    carry = host_functions().carry

    def work(x):
        y = x + 1
        carry(y[:-1], y[1:], len(y) - 1)
        return y

    for x in torch.zeros(4), torch.zeros(2, 4)[1]:
        assert compiled(work, dynamic=True)(x).tolist() == [1, 2, 3, 4]


@needs_nvcc
@devices
def test_a_host_function_that_launches(device):
    launch, x = load(source=LAUNCHER, device=device).launch, torch.randn(70, device=device)
    function = compiled(lambda x: launch(x, hr.output(like=x), len(x), None))
    assert torch.equal(function(x), 2 * x)


def test_the_checks_hold():
    mod, x = kernels("cpu"), torch.ones(4)
    sized = mod.scale.declare(sizes={"y": "n"})
    for work, error, said in [
        (lambda: mod.scale[1, 4](x, hr.output(3, like=x), 2, 4), hr.BoundsError, r"wrote y\[3\]"),
        (lambda: mod.race[1, 4](x, hr.output(like=x)), hr.RaceError, "tile"),
        (lambda: sized[1, 4](x, hr.output(3, like=x), 2, 4), hr.ArgumentError, "needs n = 4"),
        (lambda: mod.scale[1, 4](x[::2], hr.output(like=x), 2, 2), hr.ArgumentError, "contiguous"),
    ]:
        with pytest.raises(error, match=said):
            compiled(work)()

    def mistaken(x):
        return mod.scale[1, 4](x.double(), hr.output(like=x), 2, 4)

    with pytest.raises(torch._dynamo.exc.Unsupported, match="x has dtype float64"):
        compiled(mistaken)(x)
    for tracer in make_fx(mistaken), torch.compile(mistaken, backend="aot_eager"):
        with pytest.raises(hr.ArgumentError, match="x has dtype float64"):
            tracer(x)


def test_what_a_graph_cannot_hold_runs_between_two():
    host = host_functions()
    cell, kernels_on_cpu = host.new("float"), kernels("cpu")

    def work(x):
        host.positives(x + 1, cell, 1)
        y = kernels_on_cpu.scale[1, 1](np.ones(1, np.float32), hr.output(like=x), 2, 1)
        return x * y

    assert torch.compile(work, backend="aot_eager")(torch.ones(1)).item() == 2 == cell.value
    with pytest.raises(hr.ArgumentError, match="cannot hold a Cell"):
        make_fx(work)(torch.ones(1))


def test_an_older_pytorch_makes_the_call_between_two_graphs(monkeypatch):
    monkeypatch.setattr("handrail._call.tracing.torch.COMPILES", False)
    work, x = everything(kernels("cpu")), torch.randn(5)
    torch.testing.assert_close(torch.compile(work, backend="eager")(x), work(x), rtol=0, atol=0)


def test_a_graph_never_runs_other_code():
    source = "__global__ void k(const float *x, float *y) {{ *y = *x + {}; }}"
    one, two = (load(source=source.format(n), device="cpu") for n in (1, 2))
    x = torch.zeros(1)
    by_module = compiled(lambda mod: mod.k[1, 1](x, hr.output(like=x)))
    by_function = compiled(lambda k: k(x, hr.output(like=x)))
    assert [by_module(mod).item() for mod in (one, two, one)] == [1, 2, 1]
    assert [by_function(mod.k[grid, 1]).item() for mod, grid in ((one, 1), (two, 1), (two, 0))] == [
        1,
        2,
        0,
    ]
    first, again, other = (
        make_fx((lambda k: lambda x: k[1, 1](x, x))(mod.k))(x).code for mod in (one, one, two)
    )
    assert first == again != other
    with pytest.raises(hr.Error, match="calls k, which this process has not traced"):
        torch.ops.handrail.call("k@0", [], [x], [], [])
