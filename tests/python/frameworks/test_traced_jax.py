"""Kernels and host functions under jax.jit and vmap."""

import ctypes
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import handrail as hr
from handrail._frameworks.jax import custom_call
from loading import SOURCES, load, needs_cxx, needs_nvcc, python
from traced import DEVICES, LAUNCHER, host_functions, kernels

jax = pytest.importorskip("jax")
jnp = jax.numpy

pytestmark = needs_cxx
X = np.array([1.5, -2.25, 3.75, 4], np.float32)


@pytest.fixture(params=DEVICES)
def device(request):
    with jax.default_device(jax.devices(request.param)[0]):
        yield request.param


@pytest.fixture
def on_cpu():
    with jax.default_device(jax.devices("cpu")[0]):
        yield


def test_jit_and_vmap(device):
    mod = kernels(device)

    def work(x):
        n = x.size
        y = mod.scale.over(n)(x, hr.output(like=x), 2.0, n)
        z = mod.axpy[1, 32](X, hr.output(copy=y), a=1, n=n)
        whole, rest = mod.split.over(n)(z, hr.output(n, jnp.int32), hr.output(like=z), n)
        job = mod.job.over(n)({"x": x, "y": hr.output(like=x), "a": 3}, n)
        pointed = mod.pointed.over(n)((x, hr.output(like=x), 4), n)
        added = mod.add.over(n)([x, y], hr.output(like=x), n)
        return y, whole + rest, job, pointed, added, mod.shift.over(n)(x, hr.output(like=x), n)

    batch = jnp.array([X, 2 * X, -X])
    for function, x in (jax.jit(work), batch[1]), (jax.jit(jax.vmap(work)), batch):
        for _ in range(2):
            np.testing.assert_array_equal(
                function(x), [2 * x, 2 * x + X, 3 * x, 4 * x, 3 * x, x + 1]
            )
    np.testing.assert_array_equal(jax.vmap(work)(batch)[0], 2 * batch)
    assert "callback" not in jax.jit(work).lower(X).as_text()


def test_outputs_share_memory_with_nothing(device):
    both = kernels(device).both[1, 4]

    def work(x):
        y = x + 1
        copies = both(y, hr.output(copy=y), hr.output(copy=y), 4)
        return *copies, *both(x, hr.output(like=x), hr.output(like=x), 4)

    np.testing.assert_array_equal(jax.jit(work)(X), [2 * X + 3, X + 3, X + 1, [2] * 4])
    for donated in (), 0:
        alone = jax.jit(
            lambda x: both(x, hr.output(copy=x), hr.output(like=x), 4)[0], donate_argnums=donated
        )
        np.testing.assert_array_equal(alone(jnp.array(X)), 2 * X + 1)


def test_a_backward_pass(device):
    mod = kernels(device)

    @jax.custom_vjp
    def square(x):
        return mod.square.over(x.size)(x, hr.output(like=x), x.size)

    def backward(x, dy):
        return (mod.square_back.over(x.size)(x, dy, hr.output(like=x), x.size),)

    square.defvjp(lambda x: (square(x), x), backward)
    slope, batch = jax.grad(lambda x: 3 * square(x).sum()), jnp.array([X, 2 * X])
    np.testing.assert_array_equal(jax.jit(jax.vmap(slope))(batch), 6 * batch)
    np.testing.assert_array_equal(slope(batch[0]), 6 * X)


def test_host_functions(on_cpu):
    host = host_functions()

    def work(x):
        host.remember(x + 1)
        count, y = host.positives(x, hr.output(like=x), 4)
        return count, y, host.total(y, 4), host.weigh(x, [2, 4], "-", hr.output(2, like=x))

    assert [x.tolist() for x in jax.jit(work)(X)] == [3, [1.5, 3.75, 4, 0], 9.25, [-3, 9]]
    assert host.recalled() == 2.5


@needs_nvcc
def test_a_host_function_that_launches(device):
    launch = load(source=LAUNCHER, device=device).launch
    function = jax.jit(lambda x: launch(x, hr.output(like=x), 4, None))
    np.testing.assert_array_equal(function(X), 2 * X)


def test_a_call_runs_while_another_thread_holds_the_gil(tmp_path, on_cpu):
    (tmp_path / "meet.c").write_text("""
        #include <unistd.h>
        static _Atomic int stage;
        static int await(int wanted) {
            for (int i = 0; i < 20000 && stage < wanted; i++) usleep(1000);
            return stage >= wanted;
        }
        void first(const float *x, float *y) { stage = 1; await(2); *y = *x; }
        void second(const float *x, float *y) { stage = 3; *y = *x; }
        int started(void) { return await(1); }
        static int hold(void) { stage = 2; return await(3); }
        long holder(void) { return (long)hold; }""")
    mod = hr.load(tmp_path / "meet.c")
    function = jax.jit(lambda x: mod.second(mod.first(x, hr.output(like=x)), hr.output(like=x)))
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(function.lower(X).compile(), X)
        assert mod.started()
        assert ctypes.PYFUNCTYPE(ctypes.c_int)(mod.holder())()
        assert result.result()[0] == X[0]


def test_mistakes_are_refused_while_tracing(on_cpu):
    host = host_functions()
    mod = kernels("cpu")
    sized = mod.scale.declare(sizes={"y": "n"})[1, 4]
    for work, said in [
        (lambda x: mod.scale[1, 4](x, x, 2, 4), r"y is read-only or immutable.*hr\.output"),
        (lambda x: mod.scale[1, 4](x, hr.output(4, "int32"), 2, 4), "y has dtype int32"),
        (lambda x: mod.scale[1, 4](x, hr.output(like=x), x[0], 4), "a is a traced array"),
        (lambda x: mod.scale(x, hr.output(like=x), 2, 4), "needs a grid"),
        (lambda x: sized(x, hr.output(3, like=x), 2, 4), "needs n = 4"),
        (lambda x: mod.wide[1, 1](x, hr.output(1, "float64"), 2), "jax_enable_x64"),
        (lambda x: mod.scale[1, 4](x, hr.address(8), 2, 4), "cannot hold hr.address"),
        (lambda x: host.positives(x, host.new("float"), 1), "cannot hold a Cell"),
        (lambda x: host.nowhere(hr.output(like=x)), r"returns float \*"),
        (lambda x: sized.configure(stream=hr.address(1))(x, x, 2, 4), "stream cannot be chosen"),
    ]:
        with pytest.raises(hr.ArgumentError, match=said):
            jax.jit(work)(X)


def test_a_stray_write_fails_the_program(device):
    scale = kernels(device).scale[1, 4]
    with pytest.raises((jax.errors.JaxRuntimeError, hr.BoundsError), match=r"scale wrote y\[3\]"):
        jax.jit(lambda x: scale(x, hr.output(3, like=x), 2, 4))(X).block_until_ready()
        hr.synchronize()
    assert jax.jit(lambda x: scale(x, hr.output(like=x), 2, 4))(X).tolist() == (2 * X).tolist()


def test_other_failures_do_too(on_cpu):
    host = host_functions()
    race, large = kernels("cpu").race[1, 4], jnp.ones((300, 300))
    for work, said in [
        (lambda x: race(x, hr.output(like=x)), "RaceError: race: Two threads race on tile"),
        (lambda x: host.crash(x, hr.output(like=x), None), "MemoryFault: .*crash"),
        (lambda x: custom_call(jax.ShapeDtypeStruct((), x.dtype), [-2, 1, 2], x), "has not traced"),
    ]:
        for x in X, large:  # JAX gives larger work to another thread.
            with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=said):
                jax.jit(lambda x, work=work: work(x @ x.T + x))(x).block_until_ready()


def test_programs_differ_if_their_code_or_arguments_do(on_cpu):
    source = "__global__ void k(const float *x, float *y, float a) {{ *y = a * {}; }}"
    one, two = (load(source=source.format(n), device="cpu").k[1, 1] for n in (1, 2))

    def lowered(k, a):
        return jax.jit(lambda x: k(x, hr.output(1, like=x), a)).lower(X)

    programs = [lowered(k, a) for k, a in [(one, 3), (two, 3), (one, 4), (one, 3)]]
    assert [each.compile()(X).item() for each in programs] == [3, 6, 4, 3]
    assert len({each.as_text() for each in programs}) == 3


def test_another_process_names_the_code_alike():
    script = f"""if True:
        import handrail as hr
        from handrail._call.tracing.rehearsal import StandIn, rehearse
        total = hr.load({str(SOURCES / "traced.c")!r}).total
        print(rehearse(total, (StandIn(0, "float32"), 3), {{}}).key)"""
    host_functions()
    first, second = (python("-c", script) for _ in range(2))
    assert first.stdout == second.stdout != "", first.stderr
