"""A fault on the GPU. It spoils CUDA for its process, so each test has its own."""

import re

import pytest

import handrail as hr
from faulting import rows, run
from loading import device, needs_nvcc

pytestmark = pytest.mark.cuda

WILD = 1 << 40


def messages(script):
    start = """
        def show(work):
            with pytest.raises(hr.DeviceError) as raised:
                work()
            print(raised.value, end="\\0")
        x, y = device([[1, 2], [3, 4]]), device([[0, 0], [0, 0]])
    """
    done = run(start + script)
    assert done.returncode == 0, done.stderr
    return done.stdout.split("\0")[:-1]


def test_later_calls_name_the_recent_launches():
    shown = messages(f"""
        kernels, view = strays(), hr.view(x)
        copy, poke = kernels.copy[1, 4], kernels.poke[1, 1]
        hr.matmul(x, x, out=y)
        poke(y, 0)
        for _ in range(3):
            copy(x, y)
        try:
            poke(y, {WILD})
        except hr.DeviceError:  # A quick GPU has faulted before the call returns.
            pass
        show(lambda: view[0, 0])
        show(lambda: hr.matmul(x, x, out=y))
        show(lambda: hr.matmul(np.ones((4, 4)), np.ones((4, 4)), device="cuda:0"))
        show(lambda: copy(x, y))
        show(lambda: faults().address_of(x))
    """)
    assert len(shown) == 5
    for each in shown:
        assert "CUDA_ERROR_ILLEGAL_ADDRESS" in each and "process must restart" in each
        assert "poke, copy (3 times), poke" in each


def test_checked_mode_names_the_launch():
    first, later = messages(f"""
        with hr.checked():
            strays().copy[1, 4](x, y)
            show(lambda: strays().poke[1, 1](y, {WILD}))
            show(lambda: strays().copy[1, 4](x, y))
    """)
    assert re.match("poke: The GPU stopped in poke with CUDA_ERROR_ILLEGAL_ADDRESS", first)
    assert "process must restart" in first
    assert later.startswith("copy: Earlier work") and "newest first: poke" in later


def test_checked_mode_does_not_blame_a_call_for_earlier_work():
    [shown] = messages(f"""
        import contextlib
        copy = strays().copy[1, 4]
        with contextlib.suppress(hr.DeviceError):
            strays().poke[1, 1](y, {WILD})
        with hr.checked():
            show(lambda: copy(x, y))
    """)
    assert shown.startswith("copy: Earlier work") and "newest first: poke" in shown


@needs_nvcc
def test_checked_mode_names_the_launch_inside_a_launcher():
    [shown] = messages(f"""
        with hr.checked():
            show(lambda: rows().launch_three.configure(bounds="off")(y, {WILD}))
    """)
    assert shown.startswith("launch_three: The GPU stopped in wild with")


def test_a_sticky_error_is_not_mistaken_for_a_bad_argument(fake):
    x = device([0])
    fake.fail("cuPointerGetAttributes", 1, 700)
    with pytest.raises(hr.DeviceError, match="process must restart"):
        hr.view(x)


@needs_nvcc
def test_a_launchers_launches_are_waited_for_one_by_one(fake):
    launch, out = rows().launch_three.configure(guard=False), device([0])
    launch(out, 0)  # Loading a kernel has a wait of its own.
    fake.reset()
    fake.fail("cuStreamSynchronize", 4, 700)  # There is a wait on each side of a launch.
    with hr.checked(), pytest.raises(hr.DeviceError, match="stopped in wild"):
        launch(out, 0)
    assert fake.counter("launches") == 2
    fake.fail("cuCtxSynchronize", 1, 700)
    with pytest.raises(hr.DeviceError, match="newest first: wild, unbounded, launch_three"):
        hr.view(out)[0]
