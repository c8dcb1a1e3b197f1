"""cudaDeviceReset between calls. Each test has its own process, whose GPU memory it destroys."""

import textwrap

import pytest

import loading
from drop_ins import BLAS, XT

PRELUDE = """
import ctypes, numpy as np, driver, handrail as hr
from drop_ins import Problem

def reset():
    driver.call("cuDevicePrimaryCtxReset_v2", 0)  # as cudaDeviceReset does
"""


@pytest.fixture
def run(run_python):
    return lambda script, **settings: run_python(PRELUDE + textwrap.dedent(script), **settings)


@pytest.mark.cuda
def test_operators(run):
    run("""
        a = np.random.default_rng(0).integers(-2, 3, (320, 320))
        image = a.reshape(160, 160, 4).astype("float32")

        def work():
            for dtype in ("float32", "float16"):
                x = a.astype(dtype)  # large enough for the pinned buffers
                assert (hr.matmul(x, x[:, :32], device="cuda") == a @ a[:, :32]).all()
            assert (hr.matmul(a[:9], a[:, :9], device="cuda") == a[:9] @ a[:, :9]).all()
            found = hr.rgb_gradient(image, device="cuda")
            assert (found[0] == hr.rgb_gradient(image, device="cpu")[0]).all()
            x = driver.DeviceArray.of(a[:40, :40].astype("float64"))
            assert (hr.matmul(x, x).get() == a[:40, :40] @ a[:40, :40]).all()

        work()
        reset()
        work()  # handrail is the first to use the GPU again
        reset()
        mine = driver.pinned(a), driver.DeviceArray.of(a)  # perhaps where handrail's memory was
        work()
        hr.release_workspace()
        assert (mine[0] == a).all() and (mine[1].get() == a).all()
        del mine
        work()
        reset()
        hr.release_workspace()
        work()
    """)


@pytest.mark.cuda
def test_drop_ins(run):
    script = f"""
        xt, blas = ctypes.CDLL({str(XT)!r}), ctypes.CDLL({str(BLAS)!r})
        for destroy in (True, False, True):
            handle, problem = ctypes.c_void_p(), Problem("C", "CC")
            assert xt.cublasXtCreate(ctypes.byref(handle)) == 0
            assert xt.cublasXtDeviceSelect(handle, 1, (ctypes.c_int * 1)(0)) == 0
            assert problem.by_xt(xt, handle) == 0
            problem.check()
            assert not destroy or xt.cublasXtDestroy(handle) == 0
            reset()
        import os, tempfile
        with tempfile.TemporaryFile() as warnings:
            saved = os.dup(2)
            os.dup2(warnings.fileno(), 2)
            problem = Problem("Z", "CN")
            problem.by_fortran(blas)
            os.dup2(saved, 2)
            assert warnings.tell() == 0, "it fell back to the CPU"
        problem.check()
    """
    run(script, HANDRAIL_GEMM_DEVICE="cuda")


@pytest.mark.fake
def test_resets_cost_no_memory_and_touch_nothing_stale(run):
    run("""
        fake, a, held = driver.Controls(), np.ones((32, 32), "float16"), set()
        for _ in range(3):
            x = driver.DeviceArray.of(a)
            assert (hr.matmul(x, x).get() == 32).all()
            assert (hr.matmul(a, a[:, ::2], device="cuda") == 32).all()
            del x
            held.add((fake.counter("reserved_bytes"), fake.counter("cublas_descriptors")))
            reset()
        assert len(held) == 1, held
        fake.reset()
        hr.release_workspace()
        assert fake.counter("reserved_bytes") == fake.counter("cublas_descriptors") == 0
        for name in ("cublasDestroy", "cuMemFreeHost", "cuStreamDestroy", "cuEventDestroy"):
            assert fake.calls(name) == 0, name
    """)


@pytest.mark.cuda
def test_loaded_kernels(run):
    source = (
        "__device__ int step = 3;\n__global__ void plain(int *x) { *x += step; }\n"
        "template <class T> __global__ void late(T *x) { *x += step; }"
    )
    script = f"""
        mod = hr.load(source={source!r})
        for _ in range(2):
            x = driver.DeviceArray.of(np.zeros(1, "int32"))
            mod.plain[1, 1](x)
            mod.late[1, 1](x)
            assert x.get() == 6
            del x
            reset()
    """
    run(script, **loading.real_nvrtc())
