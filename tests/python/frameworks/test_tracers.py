"""Each tracer records a call or refuses it. None leaves it out."""

import functools

import numpy as np
import pytest

import handrail as hr
from loading import SOURCES, needs_cxx

torch = pytest.importorskip("torch")
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx
FlopCounterMode = pytest.importorskip("torch.utils.flop_counter").FlopCounterMode

pytestmark = [needs_cxx, pytest.mark.filterwarnings("ignore")]
HOST = np.ones((2, 2), np.float32)


@functools.cache
def loaded():
    return hr.load(SOURCES / "scaling.cpp")


@pytest.fixture(scope="module")
def functions():
    """Calls of loaded and bound functions that write a 2 x 2 tensor."""
    twice, thrice, libc = loaded().twice, loaded().thrice, hr.bind("c", header="strings.h")
    return [lambda x: twice(x), lambda x: thrice(x), lambda x: libc.bzero(x, 8)]


@pytest.fixture(scope="module")
def calls():
    """Calls that do so too, and that PyTorch knows nothing of."""
    return [
        lambda x: hr.view(x).__setitem__(0, 5),
        lambda x: hr.gemm(HOST, HOST, x),
        lambda x: hr.matmul(HOST, HOST, x),
    ]


def after(call):
    def work(x):
        y = x + 1
        call(y)
        return y + 1

    return work


def module_of(work):
    return type("Work", (torch.nn.Module,), {"forward": lambda _, x: work(x)})()


def jit_traced(work, x):
    if not hasattr(torch.jit, "trace"):
        pytest.skip("this PyTorch has no torch.jit.trace")
    return torch.jit.trace(work, x)


RECORDERS = {
    "jit.trace": jit_traced,
    "make_fx": lambda work, x: make_fx(work)(x),
    "pre-dispatch make_fx": lambda work, x: make_fx(work, pre_dispatch=True)(x),
    "fake make_fx": lambda work, x: make_fx(work, tracing_mode="fake")(x),
    "symbolic make_fx": lambda work, x: make_fx(work, tracing_mode="symbolic")(x),
    "export": lambda work, x: torch.export.export(module_of(work), (x,), strict=False).module(),
}
WHOLE_GRAPHS = {
    "strict export": lambda work, x: torch.export.export(
        module_of(work), (x,), strict=True
    ).module(),
    "compile": lambda work, _: torch.compile(work, fullgraph=True, backend="aot_eager"),
}
TRACERS = RECORDERS | WHOLE_GRAPHS


@pytest.fixture(autouse=True)
def nothing_compiled():
    torch.compiler.reset()


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("tracer", TRACERS)
def test_the_operators_replay_on_other_values(tracer, device):
    def work(images):
        ix, iy, _ = hr.rgb_gradient(images)
        out = torch.empty_like(ix)
        hr.matmul(hr.matmul(ix, iy), iy, out)
        return out

    first, second = torch.randn(2, 4, 4, 3, dtype=torch.float64, device=device)
    assert torch.equal(TRACERS[tracer](work, first)(second), work(second))


@pytest.mark.parametrize("tracer", TRACERS)
def test_loaded_and_bound_functions_replay_on_other_values(tracer, functions):
    if tracer in (*WHOLE_GRAPHS, "export"):
        pytest.importorskip("torch", minversion="2.11")
    first, second = torch.randn(2, 2, 2)
    for work in map(after, functions):
        if tracer == "jit.trace":
            with pytest.raises(hr.ArgumentError, match=r"leave this call out.*custom_op"):
                jit_traced(work, first)
        else:
            assert torch.equal(TRACERS[tracer](work, first)(second), work(second))


@pytest.mark.parametrize("tracer", RECORDERS)
def test_what_a_trace_would_leave_out_is_refused(tracer, calls):
    kept = torch.ones(2, 2)
    earlier = hr.view(kept)
    for call in [
        *calls,
        lambda _: calls[1](kept),
        lambda _: earlier[0, 0],
        lambda x: hr.gemm(x, HOST, HOST.copy()),
        lambda x: hr.rgb_gradient(HOST[..., None], out=[x, x + 1, x + 2]),
    ]:
        with pytest.raises(hr.ArgumentError, match=r"leave this call out.*custom_op"):
            RECORDERS[tracer](after(call), torch.ones(2, 2))
    with pytest.raises(hr.ArgumentError, match="out must be a tensor"):
        RECORDERS[tracer](lambda x: hr.matmul(x, x, HOST), torch.ones(2, 2))
    assert (kept == 1).all()


@pytest.mark.parametrize("tracer", WHOLE_GRAPHS)
def test_a_whole_graph_cannot_hold_such_a_call(tracer, calls):
    for call in calls[:-1]:
        with pytest.raises(torch._dynamo.exc.TorchDynamoException):
            WHOLE_GRAPHS[tracer](after(call), x := torch.ones(2, 2))(x)


def test_compile_makes_such_a_call_between_its_graphs(calls):
    for call in calls:
        torch.compiler.reset()
        compiled = torch.compile(after(call), backend="aot_eager")
        for x in torch.randn(2, 2, 2):
            assert torch.equal(compiled(x), after(call)(x))


def test_symbolic_trace_is_refused(calls, functions):
    for call in [*calls, *functions, lambda x: hr.matmul(x, x), hr.rgb_gradient]:
        with pytest.raises(hr.ArgumentError, match="symbolic_trace"):
            torch.fx.symbolic_trace(after(call))


@pytest.mark.parametrize("transform", ["vmap", "jacrev", "jacfwd", "functionalize"])
def test_function_transforms_are_refused(transform, calls, functions):
    for call in calls + functions:
        work = after(lambda x, call=call: call(x[1]))
        with pytest.raises(hr.ArgumentError, match=r"no data|requires grad"):
            getattr(torch.func, transform)(work)(torch.ones(2, 2, 2, 2))


def test_jax_tracers_are_refused(calls):
    jax = pytest.importorskip("jax")
    for call in calls:
        with pytest.raises(hr.ArgumentError, match="JAX tracer"):
            jax.jit(after(call))(HOST)


@pytest.fixture(scope="module")
def doubled():
    @torch.library.custom_op("test_tracers::doubled", mutates_args=())
    def operator(x: torch.Tensor) -> torch.Tensor:
        loaded().twice(y := x.clone())
        return y

    operator.register_fake(lambda x: torch.empty_like(x))
    return operator


@pytest.mark.parametrize("tracer", [*TRACERS, "symbolic_trace"])
def test_a_custom_operator_is_recorded(tracer, doubled):
    trace = TRACERS.get(tracer, lambda work, _: torch.fx.symbolic_trace(work))
    first, second = torch.randn(2, 2, 2)
    assert torch.equal(trace(lambda x: doubled(x) + 1, first)(second), 2 * second + 1)


def test_jit_trace_records_an_autograd_function():
    class Doubled(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            loaded().twice(y := x.clone())
            return y

    first, second = torch.randn(2, 2, 2)
    assert torch.equal(jit_traced(lambda x: Doubled.apply(x), first)(second), 2 * second)


def test_a_mode_that_records_nothing_refuses_nothing(calls, functions):
    x = torch.ones(2, 2)
    for call in calls + functions:
        expected = after(call)(x)
        for mode in FlopCounterMode(display=False), torch.device("cpu"):
            with mode:
                assert torch.equal(after(call)(x), expected)


@pytest.mark.parametrize("recorder", RECORDERS)
def test_a_pytorch_that_exports_no_functions(monkeypatch, recorder):
    class Unseen(torch.Tensor):
        """Its adapter is made now."""

    monkeypatch.setattr("handrail._frameworks.torch._address", lambda library, name: 0)
    out = torch.zeros(2, 2).as_subclass(Unseen)
    assert hr.gemm(HOST, HOST, out).tolist() == [[2, 2], [2, 2]]
    with pytest.raises(Exception, match="the trace would leave this call out"):
        RECORDERS[recorder](after(lambda _: hr.gemm(HOST, HOST, out)), torch.ones(2, 2))
