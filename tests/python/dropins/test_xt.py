"""libhandrail_xt, called through ctypes, linked and preloaded."""

import contextlib
import ctypes
import itertools
import re
import sys
from ctypes import byref, c_float, c_int, c_size_t

import numpy as np
import pytest

import driver
from drop_ins import DTYPES, UNCHANGED, XT, Problem, address, cc, exports, linking, run, toolkit

SUCCESS, NOT_INITIALIZED, ALLOC_FAILED, INVALID_VALUE, INTERNAL_ERROR = 0, 1, 3, 7, 14
EXECUTION_FAILED, NOT_SUPPORTED = 13, 15


@pytest.fixture(scope="module")
def xt():
    return ctypes.CDLL(str(XT))


@pytest.fixture(params=["ours", pytest.param("nvidia", marks=pytest.mark.gpu)])
def either(request, xt):
    """What a test expects of the drop-in must hold for NVIDIA's library too."""
    if request.param == "ours":
        return xt
    library = (toolkit() / "lib64/libcublas.so").resolve()
    with contextlib.suppress(OSError):  # a framework's copy, if one is loaded
        return ctypes.CDLL(".".join(library.name.split(".")[:3]))
    return ctypes.CDLL(str(library))


def ordinals(*gpus):
    return len(gpus), (c_int * len(gpus))(*gpus)


@contextlib.contextmanager
def opened(library, *gpus):
    handle = ctypes.c_void_p()
    assert library.cublasXtCreate(byref(handle)) == SUCCESS
    try:
        assert not gpus or library.cublasXtDeviceSelect(handle, *ordinals(*gpus)) == SUCCESS
        yield handle
    finally:
        assert library.cublasXtDestroy(handle) == SUCCESS


def test_exports_are_the_headers_functions_and_dlsym():
    declared = re.findall(r"(cublasXt\w+)\(", (toolkit() / "include/cublasXt.h").read_text())
    assert exports(XT) == {*declared, "dlsym"}


@pytest.mark.parametrize("name", ["forward.c", "gemm.c", "handle.c"])
def test_definitions_agree_with_the_header(name):
    folders = [toolkit() / "include", driver.ROOT / "include", driver.ROOT / "src"]
    flags = ["-fsyntax-only", "-Werror", "-include", "cublasXt.h", *(f"-I{f}" for f in folders)]
    cc(*flags, driver.ROOT / "src/dropins/xt" / name)


def test_settings(either):
    value = c_int(-1)
    with opened(either) as handle:
        for name, default, good, bad in [("BlockDim", 1024, 77, 0), ("PinningMemMode", 0, 1, 2)]:
            get, put = (getattr(either, f"cublasXt{verb}{name}") for verb in ("Get", "Set"))
            assert (get(handle, byref(value)), value.value) == (SUCCESS, default)
            assert (put(handle, good), put(handle, bad)) == (SUCCESS, INVALID_VALUE)
            assert (get(handle, byref(value)), value.value) == (SUCCESS, good)
            assert put(None, good) == get(None, byref(value)) == INVALID_VALUE
        shares = {
            (0, 3): SUCCESS,
            (1, 0): NOT_SUPPORTED,
            (12, 0): INVALID_VALUE,
            (0, 4): INVALID_VALUE,
        }
        for share, status in shares.items():
            assert either.cublasXtSetCpuRatio(handle, *share, c_float(0.5)) == status
            assert either.cublasXtSetCpuRoutine(handle, *share, None) == status
    assert either.cublasXtCreate(None) == either.cublasXtDestroy(None) == INVALID_VALUE
    assert (either.cublasXtMaxBoards(byref(value)), value.value) == (SUCCESS, 1024)


@pytest.mark.cuda
def test_choosing_devices(either):
    boards = c_int()
    assert either.cublasXtGetNumBoards(*ordinals(0), byref(boards)) == SUCCESS
    assert boards.value == 1
    with opened(either) as handle:
        assert either.cublasXtDeviceSelect(handle, *ordinals()) == INVALID_VALUE


@pytest.mark.cuda
@pytest.mark.parametrize("gpu", [63, -1])
def test_choosing_a_device_that_does_not_exist(xt, gpu, capfd):
    """NVIDIA's library gives the same statuses, but may crash on this, or fail its next call."""
    assert xt.cublasXtGetNumBoards(*ordinals(63), byref(c_int())) == INVALID_VALUE
    with opened(xt) as handle:
        assert xt.cublasXtDeviceSelect(handle, *ordinals(gpu)) == INTERNAL_ERROR
    assert "the GPUs are numbered 0 to" in capfd.readouterr().err


def test_gemm_needs_devices(either):
    with opened(either) as handle:
        assert Problem("S").by_xt(either, handle) == NOT_INITIALIZED
    assert Problem("S").by_xt(either, None) == NOT_INITIALIZED


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("ops", "sizes"),
    [
        ("?N", (13, 9, 11)),
        ("N?", (13, 9, 11)),
        ("NN", (17, 9, 11)),
        ("NN", (13, 9, 15)),
        ("TN", (13, 9, 15)),
        ("NT", (13, 13, 11)),
    ],
)
def test_bad_arguments_write_nothing(either, ops, sizes):
    problem = Problem("D", ops.replace("?", "N"))
    problem.ops, problem.sizes, problem.expected = ops, sizes, problem.c.copy()
    with opened(either, 0) as handle:
        assert problem.by_xt(either, handle) == INVALID_VALUE
    problem.check()


@pytest.mark.cuda
@pytest.mark.parametrize("sizes", [(0, 9, 11), (13, 0, 11), (13, 9, 0)])
@pytest.mark.parametrize("beta", [0, 1, 3])
def test_empty_products(either, xt, sizes, beta):
    problem = Problem("D", "NN", *sizes, beta)
    if either is not xt and sizes[2] == 0 and beta:
        problem.expected = problem.c.copy()  # NVIDIA's does not scale c, as BLAS says it must
    with opened(either, 0) as handle:
        assert problem.by_xt(either, handle) == SUCCESS
    problem.check()


@pytest.mark.cuda
@pytest.mark.parametrize("size", [1 << 40, 1 << 63])
def test_a_size_with_garbage_in_its_upper_half_is_refused(xt, size, capfd):
    problem = Problem("S")
    problem.sizes = (13, 9, size + 11)
    with opened(xt, 0) as handle:
        assert problem.by_xt(xt, handle) == INVALID_VALUE
    assert "of cublasXtSgemm is invalid" in capfd.readouterr().err


@pytest.mark.cuda
@pytest.mark.parametrize("letter", DTYPES)
def test_every_operation(either, letter):
    with opened(either, 0) as handle:
        for *ops, beta in itertools.product("NTC", "NTC", [0, 3]):
            problem = Problem(letter, ops, beta=beta)
            assert problem.by_xt(either, handle) == SUCCESS
            problem.check()


def to_device(array, gpu=0):
    """Reading it back waits for no earlier work, since it uses a stream of its own."""
    return driver.DeviceArray.of(array, gpu, driver.new_stream(gpu))


PLACES = {"host": lambda x: x, "pinned": lambda x: driver.pinned(x.T).T, "device": to_device}


@pytest.mark.cuda
@pytest.mark.parametrize("ops", ["NN", "CC"])
def test_matrices_anywhere_are_complete_on_return(xt, ops):
    with opened(xt, 0) as handle:
        for a, b, c in itertools.product(PLACES.values(), repeat=3):
            problem = Problem("Z", ops)
            problem.a, problem.b, problem.c = a(problem.a), b(problem.b), c(problem.c)
            assert problem.by_xt(xt, handle) == SUCCESS
            problem.check()


@pytest.mark.gpu
def test_a_large_conjugate_product(xt):
    problem = Problem("C", "CC", 2500, 2100, 1900)
    with opened(xt, 0) as handle:
        assert problem.by_xt(xt, handle) == SUCCESS
    problem.check()


def test_the_selected_gpus_share_the_work_and_get_their_memory_back(xt, fake):
    problem, before = Problem("S"), fake.counter("reserved_bytes", 1)  # bounds checks keep some
    with opened(xt, 1, 2) as handle:
        assert problem.by_xt(xt, handle) == SUCCESS
        assert fake.counter("reserved_bytes", 1) > before
    problem.check()
    assert [fake.counter("gemms", gpu) for gpu in range(4)] == [0, 1, 1, 0]
    assert fake.counter("reserved_bytes", 1) - before == fake.calls("cublasXtCreate") == 0


def test_matrices_on_a_gpu_that_was_not_selected(xt, fake):
    problem = Problem("D")
    problem.a, problem.c = to_device(problem.a, 2), to_device(problem.c, 2)
    with opened(xt, 1) as handle:
        assert problem.by_xt(xt, handle) == SUCCESS
        problem.check()
        problem.b = to_device(problem.b, 3)
        problem.by_xt(xt, handle)
    assert fake.calls("cublasXtDgemm") == 1  # only NVIDIA's takes matrices on two GPUs


@pytest.mark.parametrize(("code", "status"), [(0, ALLOC_FAILED), (13, EXECUTION_FAILED)])
def test_a_failure_has_a_status_and_a_message(xt, fake, capfd, code, status):
    problem = Problem("D")
    with opened(xt, 0) as handle:
        fake.fail("cublasGemmEx", 1, code)
        assert problem.by_xt(xt, handle) == status
        assert "Nothing was written to c" in capfd.readouterr().err
        assert problem.by_xt(xt, handle) == SUCCESS
    problem.check()


def syrk(library, handle):
    a, c, one = (
        np.asfortranarray(np.arange(12.0).reshape(4, 3)),
        np.zeros((4, 4), order="F"),
        np.ones(1),
    )
    n, k = c_size_t(4), c_size_t(3)
    status = library.cublasXtDsyrk(
        handle, 0, 0, n, k, address(one), address(a), n, address(one), address(c), n
    )
    np.testing.assert_array_equal(c, np.tril(a @ a.T) * (status == SUCCESS))
    return status


@pytest.mark.cuda
def test_forwarded_routines_mix_with_gemm(xt):
    with opened(xt, 0) as handle:
        for _ in range(2):
            problem = Problem("D")
            assert problem.by_xt(xt, handle) == syrk(xt, handle) == SUCCESS
            problem.check()


def test_nvidias_handle_is_lazy_and_follows_the_settings(xt, fake):
    settings = ctypes.CDLL(str(driver.FAKE_FOLDER / "libcublas.so.13")).fake_xt_settings
    settings.restype = ctypes.POINTER(c_int)
    with opened(xt, 1, 3) as handle:
        xt.cublasXtSetBlockDim(handle, 99)
        assert fake.calls("cublasXtCreate") == 0
        fake.fail("cublasXtDeviceSelect")
        assert syrk(xt, handle) == ALLOC_FAILED
        assert (syrk(xt, handle), settings()[:4]) == (SUCCESS, [2, 3, 99, 0])
        xt.cublasXtSetPinningMemMode(handle, 1)
        assert (syrk(xt, handle), settings()[:4]) == (SUCCESS, [2, 3, 99, 1])
        xt.cublasXtDeviceSelect(handle, *ordinals(2))
        assert (syrk(xt, handle), settings()[:4]) == (SUCCESS, [1, 2, 99, 1])
    assert fake.calls("cublasXtCreate") == fake.calls("cublasXtDestroy") == 3


def runs_on_ours(command, **environment):
    """Whether a program succeeds, and reads a variable that only the drop-in knows."""
    return "=? is ignored" in run(command, HANDRAIL_GEMM_MEMORY_LIMIT="?", **environment).stderr


@pytest.mark.cuda
@pytest.mark.parametrize("how", ["linked", "preloaded"])
def test_an_unchanged_c_program(tmp_path, how):
    program, home = tmp_path / "program", toolkit()
    library = XT if how == "linked" else home / "lib64/libcublas.so"
    cc(UNCHANGED / "gemm.c", f"-I{home / 'include'}", "-o", program, *linking(library))
    assert runs_on_ours([program, "70"], LD_PRELOAD="" if how == "linked" else XT)


@pytest.mark.cuda
def test_an_unchanged_ctypes_script():
    command = [sys.executable, UNCHANGED / "gemm.py", "70", toolkit() / "lib64/libcublas.so"]
    assert runs_on_ours(command, LD_PRELOAD=XT)


LOOK_UPS = """
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <string.h>

static int is_in(void *address, const char *name) {
    Dl_info info;
    return dladdr(address, &info) && strstr(info.dli_fname, name);
}

int main(int argc, char **argv) {
    /* What follows this program is the drop-in. Asked by the drop-in, there would be none. */
    assert(is_in(dlsym(RTLD_NEXT, "cublasXtCreate"), "libhandrail_xt"));
    assert(is_in(dlsym(RTLD_NEXT, "dlsym"), "libhandrail_xt"));
    void *cublas = dlopen(argv[1], RTLD_NOW), *maths = dlopen("libm.so.6", RTLD_NOW);
    assert(is_in(dlsym(cublas, "cublasXtDgemm"), "libhandrail_xt") && !dlerror());
    assert(is_in(dlsym(cublas, "cublasGemmEx"), "libcublas"));
    assert(!dlsym(maths, "cublasXtDgemm") && strstr(dlerror(), "libm"));
}
"""


@pytest.mark.fake
def test_other_look_ups_are_left_alone(tmp_path):
    cc("-o", tmp_path / "program", "-ldl", source=LOOK_UPS)
    done = run([tmp_path / "program", driver.FAKE_FOLDER / "libcublas.so.13"], LD_PRELOAD=XT)
    assert done.stderr == ""


BESIDE_A_FRAMEWORK = """
import runpy, sys, {framework} as xp
def multiply():
    x = xp.ones((64, 64), {where})
    assert float((x @ x).sum()) == 64**3
multiply()
assert runpy.run_path(sys.argv[1])["main"](300, sys.argv[2]) == 0
multiply()
"""


@pytest.mark.gpu
@pytest.mark.parametrize(("framework", "where"), [("torch", "device='cuda'"), ("cupy", "")])
def test_preloading_leaves_a_framework_working(framework, where):
    pytest.importorskip(framework)
    script = BESIDE_A_FRAMEWORK.format(framework=framework, where=where)
    arguments = [UNCHANGED / "gemm.py", toolkit() / "lib64/libcublas.so"]
    assert runs_on_ours([sys.executable, "-c", script, *arguments], LD_PRELOAD=XT)
