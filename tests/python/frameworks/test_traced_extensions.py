"""Extensions' functions under torch.compile, make_fx, torch.export and JAX's transformations."""

import ctypes
import functools
import mmap

import pytest

import extensions
import handrail as hr
from loading import SOURCES, needs_cxx
from traced import DEVICES

torch = pytest.importorskip("torch")
make_fx = pytest.importorskip("torch.fx.experimental.proxy_tensor").make_fx

pytestmark = [needs_cxx, pytest.mark.filterwarnings("ignore")]
devices = pytest.mark.parametrize("device", DEVICES)
close = torch.testing.assert_close


@functools.cache
def extension(device="cpu"):
    return extensions.extension("", (SOURCES / "traced_extension.cu").read_text(), device=device)


@pytest.fixture(autouse=True)
def nothing_compiled():
    torch.compiler.reset()


def compiled(work, graphs=None, **options):
    pytest.importorskip("torch", minversion="2.11")

    def backend(graph, inputs):
        if graphs is not None:
            graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    return torch.compile(work, fullgraph=True, backend=backend, **options)


def everything(ext):
    def work(x, a=0.3):
        y, total = ext.scale(x, a=a) + x, x.new_ones(())
        ext.axpy(x, y, 1 / x.shape[0])
        same, (wide, turned), count = ext.several(y, total, x.shape[0])
        same += 1
        return (
            y,
            total,
            wide,
            turned + x.T,
            count + x.new_zeros(()),
            ext.axpy(x, hr.output(copy=y), 2),
        )

    return work


@devices
def test_one_graph_serves_every_shape_and_scalar(device):
    work, graphs = everything(extension(device)), []
    function = compiled(work, graphs, dynamic=True)
    for shape, a in ((5, 3), 0.3), ((70, 2), 1.7), ((4, 4), -2.1):
        x = torch.randn(shape, device=device)
        close(function(x, a), work(x, a))
        assert x._version == 0
    assert len(graphs) == 1


@devices
def test_a_wrong_guess_of_a_length_is_compiled_again(device):
    ext, graphs = extension(device), []
    function = compiled(lambda x: ext.block_sums(x).cumsum(0), graphs, dynamic=True)
    for n in 5, 32, 33, 7, 500, 64, 65, 1000, 97, 2048, 4097:
        x = torch.ones(n, device=device)
        assert function(x).tolist() == [*range(32, n, 32), n]
    assert len(graphs) <= 3


@pytest.mark.parametrize(
    "length",
    [
        lambda n, m: n * m,
        lambda n, m: n + m,
        lambda n, m: 5 * n,
        lambda n, m: m + 1,
        lambda n, m: (n - 3) // 2 + 1,
        lambda n, m: (n * m + 255) // 256,
        lambda n, m: (m + 7) // 8 * 8,
        lambda n, m: 12,
    ],
)
def test_usual_lengths_are_learnt(length):
    from handrail._call.tracing.extensions.lengths import fit

    samples = [((n, m), length(n, m)) for n, m in ((9, 20), (40, 33), (301, 7), (64, 128))]
    assert fit(samples, [0, 1]).of((1001, 777)) == length(1001, 777)


@devices
@pytest.mark.parametrize("mode", ["real", "symbolic", "export"])
def test_a_recorded_graph_replays(mode, device):
    work, first = everything(extension(device)), torch.randn(5, 3, device=device)
    if mode == "export":
        pytest.importorskip("torch", minversion="2.11")
        module = type("Work", (torch.nn.Module,), {"forward": lambda _, x: work(x)})()
        graph = torch.export.export(module, (first,), strict=False).module()
    else:
        graph = make_fx(lambda x: work(x), tracing_mode=mode)(first)
    x = torch.randn(30 if mode == "symbolic" else 5, 3, device=device)
    close(graph(x), work(x))


@devices
def test_backward_passes(device):
    ext = extension(device)

    class Triple(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return ext.scale(x, 3.0)

        @staticmethod
        def backward(ctx, dy):
            return ext.scale(dy, 3.0)

    def loss(x, w):
        return Triple.apply(ext.layer(x, w)).sum() + ext.scale(x).sum()

    function = compiled(loss, dynamic=True)
    for n in 4, 9:
        inputs = [torch.randn(x, device=device, requires_grad=True) for x in ((n, 3), (3, 2))]
        close(*(torch.autograd.grad(each(*inputs), inputs) for each in (function, loss)))


@devices
def test_made_up_indices_are_harmless(device):
    pick, x = extension(device).pick, torch.arange(4.0, device=device)
    assert compiled(lambda at: pick(x, at))(torch.tensor([4, 2], device=device)).tolist() == [3, 1]


def test_autocast_reaches_the_code():
    layer, x = extension().layer, torch.randn(3, 3)
    with torch.autocast("cpu", torch.bfloat16):
        close(compiled(lambda x: layer(x, x))(x), (x @ x).tanh())


def test_host_code():
    ext = extension()

    def work(x):
        ext.check(x)
        before = ext.total(x)
        ext.relu(x)
        return before, ext.total(x)

    function, x = compiled(work), torch.tensor([1.0, -2, 3])
    assert [each.item() for each in function(x)] == [2, 4]
    assert x.tolist() == [1, 0, 3]
    with pytest.raises(RuntimeError, match="it is negative"):
        function(-x)


def test_a_function_from_hr_load(tmp_path):
    source = """#include <ATen/ATen.h>
    int count;
    at::Tensor row_sums(const at::Tensor &x) { return x.sum(1); }
    at::Tensor counted(const at::Tensor &x) { return x + ++count; }"""
    (path := tmp_path / "sums.cpp").write_text(source)
    mod = hr.load(path)
    function = compiled(lambda x: mod.row_sums(x) + 1, dynamic=True)
    assert function(torch.ones(2, 3)).tolist() == [4, 4]
    with pytest.raises(torch._dynamo.exc.Unsupported, match="it uses count, a variable"):
        compiled(lambda x: mod.counted(x))(torch.ones(1))
    assert make_fx(lambda x: mod.counted(x))(torch.ones(1))(torch.zeros(1)).item() == 1


def test_the_checks_hold():
    ext, x = extension(), torch.ones(4)
    with pytest.raises(hr.BoundsError, match=r"axpy_kernel"):
        compiled(lambda x: ext.axpy(x, hr.output(3, like=x), 2))(x)
    with pytest.raises(torch._dynamo.exc.Unsupported, match="is not contiguous"):
        compiled(lambda x: ext.block_sums(x[::2]))(x)
    with pytest.raises(RuntimeError, match="expected scalar type Float but found Double"):
        make_fx(lambda x: ext.block_sums(x))(x.double())


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("counted", "it uses calls, a variable"),
        ("captured", "it is a lambda that has captures"),
        ("shared", "it is a lambda that has captures"),
        ("tick", "it uses ticks, a variable"),
        ("own_tick", "it uses own_ticks, a variable"),
        ("read_back", r"it can call cudaMemcpy\(\)"),
        ("item", r"may depend on the values in its tensors, through item\(\)"),
        ("nonzero", r"through nonzero\(\)"),
        ("noisy", "it draws random numbers"),
        ("view", "it returns a view of an argument"),
        ("resize", "it resizes an argument"),
        ("above", "may depend on the values in its tensors"),
    ],
)
def test_what_cannot_be_known_is_refused(name, said):
    function, state = getattr(extension(), name), torch.get_rng_state()
    rest = (0.1,) if name == "above" else ()
    with pytest.raises(hr.ArgumentError, match=f"{name}: .*{said}.*custom_op"):
        make_fx(lambda x: function(x, *rest), tracing_mode="fake")(torch.ones(4))
    assert torch.equal(torch.get_rng_state(), state)


def test_what_is_refused_runs_between_two_graphs():
    ext, x = extension(), torch.ones(4)
    with pytest.raises(torch._dynamo.exc.Unsupported, match="it uses calls"):
        compiled(lambda x: ext.counted(x))(x)
    first = ext.counted(x)
    function = torch.compile(lambda x: (ext.counted(x), ext.read_back(x + 1)), backend="eager")
    close(function(x), (first + 1, torch.zeros(8)))
    with pytest.raises(hr.ArgumentError, match="A graph cannot hold this call"):
        make_fx(lambda x: ext.nonzero(x))(x)


def test_without_fullgraph_a_call_is_as_it_is_outside():
    ext, x = extension(), torch.arange(4.0)

    def work(x):
        y = ext.axpy(x, hr.output(copy=x), 2)
        return ext.above(y, 2.0), x.long() * ext.total(x), ext.relu_and_total(-x)

    found = torch.compile(work, backend="aot_eager")(x)
    close(found, work(x))
    assert type(found[2]) is float


def test_only_the_callers_code_is_compiled_around_a_call():
    axpy, x = extension().axpy, torch.ones(4)

    def work(x):
        return axpy(x.sin(), hr.output(copy=x), 2).cos()

    (frames := torch._dynamo.utils.counters["frames"]).clear()
    close(torch.compile(work, backend="eager")(x), work(x))
    assert frames["total"] == 2  # before the call, and after it


def test_a_kernel_may_read_constants():
    step, x = extension().step, torch.zeros(2)
    compiled(lambda x: step(x))(x)
    assert x.tolist() == [1, 2]


def test_an_address_is_not_rehearsed():
    ext, x, counter = extension(), torch.zeros(1), mmap.mmap(-1, 8)
    address = ctypes.addressof(ctypes.c_int64.from_buffer(counter))
    with pytest.raises(hr.ArgumentError, match="it is given an address"):
        make_fx(lambda x: ext.count_at(x, address), tracing_mode="fake")(x)
    assert ext.count_at(x, address).item() == 1


def test_a_library_that_would_follow_made_up_pointers_is_refused(tmp_path):
    source = """#include <ATen/ATen.h>
    extern "C" __attribute__((weak)) void ncclAllReduce();
    void reduce(const at::Tensor &) { ncclAllReduce(); }"""
    (path := tmp_path / "reduce.cpp").write_text(source)
    reduce = hr.load(path).reduce
    with pytest.raises(hr.ArgumentError, match=r"it can call ncclAllReduce\(\)"):
        make_fx(lambda x: reduce(x), tracing_mode="fake")(torch.ones(1))


def test_a_new_default_dtype_is_rehearsed_again():
    ones, x = extension().ones, torch.ones(2)
    function = compiled(lambda x: ones(x))
    assert function(x).dtype == torch.float32
    torch.set_default_dtype(torch.float64)
    try:
        assert function(x).dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


def test_an_object_is_made_between_two_graphs():
    holder, x = extension().Holder, torch.ones(2)
    close(torch.compile(lambda x: holder(x + 1).plus(x) * 2, backend="aot_eager")(x), 6 * x)


@pytest.mark.skipif(not hasattr(torch.jit, "trace"), reason="this PyTorch has no torch.jit.trace")
def test_jit_trace_sees_operations_and_refuses_pointers():
    ext, x = extension(), torch.ones(2, 2)
    close(torch.jit.trace(lambda x: ext.layer(x, x), x)(x / 2), (x / 2).tanh())
    with pytest.raises(hr.ArgumentError, match="cannot see what it does through a pointer"):
        torch.jit.trace(lambda x: ext.scale(x.T), x)


def test_a_run_that_differs_from_its_rehearsal_raises():
    ext, x = extension(), torch.ones(4)
    for work, first, later, said in [
        (lambda x: ext.above(x, 2.0), x, 3 * x, r"returns float32 of shape \(4,\) on cpu, where"),
        (lambda x: ext.relu_and_total(x), x, -x, "writes arg0, which it only read"),
        (lambda x: ext.late_write(x, x + 1), x, kept := torch.ones(9), "writes x, which it only"),
    ]:
        graph = make_fx(work, tracing_mode="symbolic")(first)
        graph(first)
        with pytest.raises(hr.Error, match=said):
            graph(later)
    assert kept.tolist() == [1] * 9


@pytest.mark.parametrize(("first", "flag"), [(0, 1.0), (1, 0.0)])
def test_a_later_memset_is_seen_where_runs_are_seldom_compared(first, flag, monkeypatch):
    from handrail._call.tracing.extensions import calls, rehearsal, runs

    def arguments(count):
        return [torch.full((1,), count), torch.ones(1)]

    tree = "tuple", (("tuple", (("tensor", 0), ("tensor", 1), ("real", 0))), ("dict", ()))
    kinds = tuple(map(calls.Kind.of, arguments(0)))
    form = calls.Form(extension().clear, tree, repr(tree), kinds, calls.Modes.now())
    outcome = rehearsal.rehearse(form, calls.Numbers(((1,), (1,)), ((1,), (1,)), (), (flag,)))
    run = runs.Run(form, outcome.effects, outcome.has_pointer)
    run._on_gpu, run._on_cpu = run._on_cpu, []
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
    run(arguments(first), (), (flag,), outcome.shapes)
    with pytest.raises(hr.Error, match="writes arg0, which it only read"):
        run(arguments(5), (), (1.0,), outcome.shapes)


def test_an_older_pytorch_makes_the_call_between_two_graphs(monkeypatch):
    monkeypatch.setattr("handrail._call.tracing.torch.COMPILES", False)
    scale, sums, x = extension().scale, extension().block_sums, torch.ones(3)
    assert torch.compile(lambda x: sums(scale(x + 1)) + 1, backend="eager")(x).tolist() == [13]


@devices
def test_jax(device):
    jax, ext = pytest.importorskip("jax"), extension(device)
    try:
        place = jax.devices(device)[0]
    except RuntimeError:
        pytest.skip("JAX has no GPU")
    triple = jax.custom_vjp(lambda x: ext.scale(x, 3.0))
    triple.defvjp(lambda x: (triple(x), None), lambda _, dy: (ext.scale(dy, 3.0),))

    def work(x):
        y = ext.axpy(x, hr.output(copy=x), 2.0)
        return y, ext.block_sums(y), jax.grad(lambda x: (triple(x) ** 2).sum())(x)

    with jax.default_device(place):
        x = jax.numpy.array([[1.0, 2.0], [3.0, 4.0]])
        found = [each.tolist() for each in jax.jit(jax.vmap(work))(x)]
        assert found == [[[3, 6], [9, 12]], [[9], [21]], [[18, 36], [54, 72]]]
        assert ext.scale(x).tolist() == [[2, 4], [6, 8]]
        with pytest.raises(hr.ArgumentError, match="It writes y, and JAX's arrays are immutable"):
            jax.jit(lambda x: ext.axpy(x, x + 1, 2.0))(x)
        if device == "cpu":
            assert jax.jit(ext.total)(x).item() == 10
            with pytest.raises(Exception, match="BoundsError"):
                jax.jit(lambda x: ext.axpy(x, hr.output(3, like=x), 2.0))(x).block_until_ready()
