"""Failure sweeps of the Python API. tests/c has those of the operators' many routes.

Run as a script, this sweeps each operation whose name it reads from standard input.
"""

import functools
import json
import os
import subprocess
import sys
import tempfile
import threading
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import binding
import driver
import faulting
import handrail as hr
import loading
from loading import SOURCES, device, needs_cxx, needs_nvcc
from sweeps import Case, Sweeper

pytestmark = [pytest.mark.fake, needs_cxx]

HOST = ("allocation",)
GPU = (*HOST, "CUDA")
OPERATIONS = {}

A = np.arange(16, dtype=np.float32).reshape(4, 4)
VARIABLES = """
    __device__ int table[3] = {1, 2, 3};
    template <typename T> __global__ void look_up(T **rows) { *rows[0] = table[0]; }
"""


def operation(*kinds, warm=True, marks=()):
    def register(function):
        OPERATIONS[function.__name__] = SimpleNamespace(
            function=function, kinds=kinds, warm=warm, marks=marks
        )
        return function

    return register


@functools.cache
def elements():
    return hr.load(SOURCES / "elements.c")


@functools.cache
def variables():
    return hr.load(source=VARIABLES)


@functools.cache
def shapes():
    return hr.bind(binding.shapes_path(), header=binding.HEADER)


@operation(*HOST, "allocations", "thread")
def matmul_on_the_cpu():
    a = np.ones((200, 200), np.int32)
    return Case(lambda: hr.matmul(a, a, progress=lambda done, total: None), 200 * a, (a,))


@operation(*GPU, "libraries")
def matmul_on_the_device():
    a, out = device(A, stream=2), device(A)
    call = functools.partial(hr.matmul, a, a, out, memory_limit=1 << 16)
    return Case(call, A @ A, (a, out), lambda result: result.get())


@operation(*GPU, "libraries")
def gemm_streamed():
    a, c = A.copy(), A.copy()
    call = functools.partial(hr.gemm, a, a, c, beta=2, device="cuda", memory_limit=1 << 16)
    return Case(call, A @ A + 2 * A, (a, c))


@operation(*HOST)
def gradient_on_the_cpu():
    ramp = np.arange(3, dtype=np.float32).reshape(1, 3, 1)
    expected = [[[4, 8, 4]], [[0, 0, 0]], [[4, 8, 4]]]
    return Case(lambda: hr.rgb_gradient(ramp), np.array(expected), (ramp,), np.array)


@operation(*GPU)
def gradient_on_the_device():
    ramp, out = device([[[0], [1], [2]]]), tuple(device([[9, 9, 9]]) for _ in range(3))
    return Case(
        lambda: hr.rgb_gradient(ramp, out=out),
        np.array([[[4, 8, 4]], [[0, 0, 0]], [[4, 8, 4]]]),
        (ramp, *out),
        lambda results: np.array([each.get() for each in results]),
    )


@operation(*GPU)
def view_of_a_column():
    x = device(A)
    return Case(lambda: hr.view(x)[:, 1].to_numpy(), A[:, 1], (x,))


@operation(*GPU)
def view_assignment():
    x = device([1, 2])
    return Case(lambda: hr.view(x).__setitem__(1, 5), np.array([1, 5]), (x,), lambda _: x.get())


@operation("CUDA")
def view_of_pinned_memory_that_is_being_written():
    x = driver.pinned(np.zeros(2, np.uint8))
    with driver.context():
        driver.call("cuMemsetD8Async", x.ctypes.data, 7, 2, 0)
    return Case(lambda: hr.view(x)[1], 7, (x,))


# A load that cannot read the cache builds again. Code is never unloaded, so a warm one would grow.
@operation(*HOST, warm=False)
def load_of_host_code():
    x = np.float32([3])
    return Case(lambda: hr.load(SOURCES / "elements.c").exchange(x, 0, 1), 3, (x,))


@operation(*GPU, "libraries", warm=False)
def load_of_a_kernel():
    return Case(lambda: hr.variable(hr.load(source=VARIABLES), "table")[2], 3)


@operation(*GPU)
def variable_on_the_current_gpu():
    module = variables()
    hr.variable(module, "table", "cuda:1")[0] = 9
    return Case(lambda: hr.variable(module, "table")[0], 9, around=driver.context(1))


@operation(*GPU)
def launch():
    kernels, x, y = faulting.strays(), device([1, 2], stream=2), driver.pinned(np.float32([3, 4]))
    return Case(lambda: kernels.running_sum[1, 1](x, y, n=2), np.array([4, 6]), (x, y), lambda _: y)


@operation(*GPU)
def launch_of_a_template_with_a_list():
    module, x, fake = variables(), device([0]), driver.Controls()
    before = fake.counter("launches")
    return Case(
        lambda: module.look_up.specialize("float").over(1)([x]),
        1,
        (x,),
        lambda _: fake.counter("launches") - before,
    )


@operation(*GPU, marks=needs_nvcc)
def launcher():
    module, x, fake = faulting.rows(), device([0]), driver.Controls()
    before = fake.counter("launches")
    return Case(
        lambda: module.scale_rows(x, x, 1, False),
        1,
        (x,),
        lambda _: fake.counter("launches") - before,
    )


@operation(*HOST)
def host_call_with_many_arguments():
    module, x, sums = elements(), np.float32([1, 2]), np.zeros(12, np.float32)
    spans = [{"values": x, "count": 2}, *[(x, 2)] * 11]
    add = module.add_spans.declare(sizes={"sums": "count"})
    return Case(lambda: add(spans, 12, sums), np.full(12, 3), (x, sums), lambda _: sums)


@operation(*GPU)
def host_call_on_the_device():
    module, x = elements(), device([1, 2], stream=2)
    return Case(
        lambda: module.exchange(x, 1, 5), (2, [1, 5]), (x,), lambda old: (old, x.get().tolist())
    )


@operation(*HOST)
def bound_call():
    library = shapes()

    def call():
        box = library.new("shapes_box")
        box.value = library.shapes_unit()
        library.shapes_grow(box, 2.0)
        return box.value["width"] - library.shapes_unit()["width"], library.shapes_skip("abc", 1)

    return Case(call, (2, "bc"))


@operation(*GPU, "allocations")
def checked_launch():
    case = launch()
    return case._replace(call=hr.checked()(case.call))


@operation(*HOST, "allocations")
def checked_host_call():
    module, x = elements(), np.float32([1, 2])
    call = hr.checked()(lambda: module.exchange(x, 1, 5))
    return Case(call, (2, [1, 5]), (x,), lambda old: (old, x.tolist()))


def serve():
    """Does beforehand what is slow and is not handrail's first use of anything."""
    loading.real_nvrtc()
    binding.shapes_path()
    sweeper = Sweeper()
    for line in sys.stdin:
        chosen = OPERATIONS[line.strip()]
        try:
            answer = sweeper.sweep(chosen.function, chosen.kinds, chosen.warm)
        except ChildProcessError as error:
            answer = str(error)
        print(json.dumps(answer), flush=True)


@pytest.fixture(scope="module")
def sweep():
    loading.real_nvrtc()
    environment = loading.environment(HANDRAIL_NUM_THREADS="3", OPENBLAS_NUM_THREADS="1")
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            [sys.executable, __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env=environment,
            text=True,
        ) as server,
    ):

        def ask(name):
            start = log.seek(0, os.SEEK_END)
            print(name, file=server.stdin, flush=True)
            answer = json.loads(server.stdout.readline() or '"The process ended."')
            log.seek(start)
            assert isinstance(answer, dict), f"{answer}\n{log.read()}"
            return answer

        yield ask


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=each.marks) for name, each in OPERATIONS.items()]
)
def test_each_request_may_fail(sweep, name):
    counts = sweep(name)
    print(counts)
    assert all(first_use > 0 for first_use, _ in counts.values())
    assert any(warm > 0 for _, warm in counts.values()) == OPERATIONS[name].warm


def test_each_thread_of_a_build_may_fail_to_start(tmp_path, monkeypatch):
    start, scratch = threading.Thread.start, tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setenv("HANDRAIL_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    before = set(threading.enumerate())

    def start_unless_nth(thread):
        starts.append(thread)
        if len(starts) == nth:
            raise RuntimeError("can't start new thread")
        start(thread)

    for nth in range(1, 4):  # Three files need no more threads.
        starts, files = [], [tmp_path / f"{name}{nth}.c" for name in "abc"]
        for file in files:
            file.write_text(f"int {file.stem[0]}(void) {{ return {nth}; }}")
        with mock.patch.object(threading.Thread, "start", start_unless_nth):
            try:
                assert hr.load(*files).a() == nth
            except RuntimeError as error:
                assert "can't start" in str(error)
        assert starts
        assert hr.load(*files).c() == nth
        assert set(threading.enumerate()) <= before and not any(scratch.iterdir())


if __name__ == "__main__":
    serve()
