"""On a GPU, a report reaches the program after its launch has returned. None is lost."""

import contextlib
import functools
import re

import numpy as np
import pytest

import driver
import faulting
import handrail as hr
import loading
from loading import Stream, capture, device

pytestmark = pytest.mark.cuda

SOURCE = """
__global__ void poke(float *y, long index) { y[index] = 1; }
__global__ void other(float *y, long index) { y[index] = 2; }
__global__ void fresh(float *y, long index) { y[index] = 3; }
__global__ void captured(float *y, long index) { y[index] = 4; }
"""


@functools.cache
def module():
    return loading.load(source=SOURCE)


@pytest.fixture
def kernels():
    """Two that have had their first launches."""
    found = module().poke[1, 1], module().other[1, 1]
    for each in found:
        each(device([0]), 0)
    hr.synchronize()
    return found


def wait():
    """As a framework does, which knows nothing of reports."""
    with driver.context():
        driver.call("cuCtxSynchronize")


@contextlib.contextmanager
def raised(pattern):
    """A quick GPU may have reported by the time that a launch returns."""
    with pytest.raises(hr.BoundsError, match=pattern) as error:
        yield error
    hr.synchronize()


def test_a_first_launch_raises_by_itself():
    with raised(r"^fresh wrote y\[1\] at source.cu:4") as error:
        module().fresh[1, 1](device([0]), 1)
    assert "earlier" not in str(error.value)


def test_a_later_launch_does_not_wait(kernels, fake):
    y = device([0])
    before = fake.calls("cuStreamQuery") + fake.calls("cuStreamSynchronize")
    kernels[0](y, 1)
    assert fake.calls("cuStreamQuery") + fake.calls("cuStreamSynchronize") == before
    with raised("poke wrote"):
        hr.synchronize()


@pytest.mark.fake
@pytest.mark.parametrize("later", ["launch", "operator", "on the CPU", "host function"])
def test_the_next_call_raises_and_does_not_run(kernels, later):
    poke, other = kernels
    y, out, on_host = device([0]), device([[0]]), np.zeros((1, 1), np.float32)
    write_at = faulting.faults().write_at
    calls = {
        "launch": lambda: other(out, 0),
        "operator": lambda: hr.matmul(device([[1]]), device([[1]]), out=out),
        "on the CPU": lambda: hr.matmul(on_host + 1, on_host + 1, out=on_host, device="cpu"),
        "host function": lambda: write_at(on_host, 0, 1),
    }
    poke(y, 1)
    wait()
    with raised(r"(?s)^poke wrote y\[1\].*This call has not run"):
        calls[later]()
    assert out.get() == on_host == 0


def test_a_view_raises(kernels):
    y = device([0])
    with raised(r"poke wrote y\[-3\]"):
        kernels[0](y, -3)
        hr.view(y)[0]
    assert hr.view(y)[0] == 0


@pytest.mark.fake
def test_every_kernel_is_told_of_in_order_and_each_by_its_first_failure(kernels):
    poke, other = kernels
    y = device([0])
    other(y, 5), poke(y, 6), other(y, 7)
    with raised("other wrote") as error:
        hr.synchronize()
    assert re.findall(r"(\w+) wrote y\[(\d)", str(error.value)) == [("other", "5"), ("poke", "6")]


def test_extents_belong_to_a_launch(kernels):
    short, long = device([0]), device([0, 0, 0])
    one, two = (kernels[0].configure(stream=Stream()) for _ in range(2))
    one(long, 2), two(short, 0), one(long, 1)
    hr.synchronize()
    with raised("y has 1 element"):
        one(long, 2), two(short, 2)
        hr.synchronize()


def test_each_replay_of_a_graph_is_checked():
    stream = Stream()
    y = device([0], stream=stream.handle)
    with capture(stream) as replay:
        module().captured.configure(1, 1, stream=stream)(y, 1)
    for _ in range(2):
        replay()
        with raised(r"captured wrote y\[1\]"):
            hr.synchronize()


@pytest.mark.fake
def test_a_report_waits_for_a_capture_to_end(kernels):
    stream = Stream()
    y = device([0], stream=stream.handle)
    kernels[0](device([0]), 1)
    wait()
    with capture(stream) as replay:
        kernels[1].configure(stream=stream)(y, 0)
    replay()
    with raised("poke wrote"):
        hr.synchronize()
    assert y.get() == 2


@pytest.mark.fake
def test_each_gpu_has_its_own_reports(kernels):
    y = device([0], gpu=1)
    kernels[0](y, 0)
    kernels[0](y, 1)
    with raised("poke wrote"):
        hr.synchronize()


@pytest.mark.parametrize(("ending", "status"), [("", 1), ("raise SystemExit(3)", 3)])
def test_what_nobody_has_raised_is_printed_at_exit(ending, status):
    done = faulting.run(f"""
        import loading
        poke, y = loading.load(source={SOURCE!r}).poke[1, 1], device([0])
        poke(y, 0)
        poke(y, 9)
        print("reached", end="")
        {ending}
    """)
    assert done.returncode == status or (driver.REAL and done.returncode == 1)
    assert "BoundsError: poke wrote y[9]" in done.stderr
    assert done.stdout == "reached" or driver.REAL


@pytest.mark.fake
def test_a_reset_loses_the_details_but_not_the_report():
    done = faulting.run(f"""
        import driver, loading
        poke, y = loading.load(source={SOURCE!r}).poke[1, 1], device([0])
        poke(y, 0)
        poke(y, 9)
        y.get()
        driver.call("cuDevicePrimaryCtxReset_v2", 0)
        with pytest.raises(hr.BoundsError, match="could not then be asked"):
            hr.synchronize()
        with pytest.raises(hr.BoundsError, match=r"y\\[2\\]"):
            poke(device([0]), 2)
    """)
    assert done.returncode == 0, done.stderr
