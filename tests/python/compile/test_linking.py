"""What a build links, or switches on, by itself. And what its errors look like."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import handrail as hr
from binaries import handrail
from binding import real_path
from handrail._compile.tools import locate
from loading import SOURCES, device, environment, load, needs_cxx, needs_nvcc, python, real_nvrtc

pytestmark = needs_cxx

DRIVER = """
#include <cuda.h>
int version(void) { int found = 0; return cuDriverGetVersion(&found) ? -1 : found; }
const char *reason(void) { const char *text = 0; cuGetErrorString(cuInit(0), &text); return text; }
"""


def needs_header(name):
    found = any(Path(each, name).is_file() for each in locate.cuda_include_dirs())
    return pytest.mark.skipif(not found, reason=f"needs {name}")


@pytest.mark.cuda
@needs_header("cuda.h")
def test_calls_reach_the_driver(tmp_path):
    (tmp_path / "driver.c").write_text(DRIVER)
    device([0])  # It loads the driver in force.
    assert hr.load(tmp_path / "driver.c", libraries=["cuda"], device="cuda").version() >= 12000


@needs_header("cuda.h")
def test_the_driver_api_loads_with_no_driver(tmp_path):
    (tmp_path / "driver.c").write_text(DRIVER)
    script = (
        "import ctypes, sys, handrail as hr\n"
        "try: ctypes.CDLL('libcuda.so.1'); sys.exit(77)\n"
        "except OSError: mod = hr.load(sys.argv[1], device='cuda')\n"
        "print(mod.version(), mod.reason())"
    )
    done = python("-c", script, tmp_path / "driver.c", HANDRAIL_LIBRARY_PATH="")
    if done.returncode == 77:
        pytest.skip("needs a machine with no driver")
    assert done.stdout == "-1 there is no CUDA driver\n", done.stderr


@needs_header("curand.h")
def test_a_library_of_cuda_is_linked_unasked(tmp_path):
    real_path("curand")
    (tmp_path / "random.c").write_text(
        "#include <curand.h>\n"
        "int fill(float *x, int n) {\n"
        "    curandGenerator_t generator;\n"
        "    return curandCreateGeneratorHost(&generator, CURAND_RNG_PSEUDO_DEFAULT) ||\n"
        "           curandGenerateUniform(generator, x, n) || curandDestroyGenerator(generator);\n"
        "}\n"
    )
    script = (
        "import sys, numpy as np, handrail as hr\n"
        "x = np.zeros(1000, np.float32)\n"
        "print(hr.load(sys.argv[1], device='cuda').fill(x, 1000), round(float(x.mean()), 1))"
    )
    done = python("-c", script, tmp_path / "random.c", HANDRAIL_LIBRARY_PATH="")
    assert done.stdout == "0 0.5\n", done.stderr


def test_what_is_undefined_gets_advice_first(tmp_path, monkeypatch):
    (tmp_path / "own.c").write_text("int cuSomething(void); int f(void) { return cuSomething(); }")
    with pytest.raises(hr.CompileError, match=r"^The code uses.*libraries=.*\n.*cuSomething"):
        hr.load(tmp_path / "own.c", device="cuda")

    def absent(name, *_):
        raise hr.CompileError(name)

    monkeypatch.setattr(locate, "library", absent)
    (tmp_path / "fft.c").write_text("int cufftPlan1d(void); int f(void) { return cufftPlan1d(); }")
    with pytest.raises(hr.CompileError, match=r'^The code calls.*libraries=\["/path/to/libcufft'):
        hr.load(tmp_path / "fft.c", device="cuda")


NESTED = """
__global__ void child(int *x) { x[threadIdx.x] = threadIdx.x; }
__global__ void parent(int *x) { child<<<1, 4>>>(x); }
"""


@needs_nvcc
def test_a_kernel_that_launches_kernels_builds():
    assert {"child", "parent"} <= set(dir(load(source=NESTED, device="cuda")))


@needs_nvcc
@pytest.mark.gpu
def test_a_kernel_that_launches_kernels_runs():
    x = device([0] * 4, np.int32)
    hr.load(source=NESTED).parent[1, 1](x)
    assert hr.view(x).to_numpy().tolist() == [0, 1, 2, 3]


def test_a_missing_nvcc_is_named_first(tmp_path):
    (tmp_path / "host.cu").write_text("".join(f"void f{at}() {{}}\n" for at in range(200)))
    done = handrail("inspect", tmp_path / "host.cu", CUDA_HOME=tmp_path, **real_nvrtc())
    lines = done.stderr.splitlines()
    assert "point CUDA_HOME at it" in lines[0]
    assert 2 < len(lines) <= 24


def test_errors_fit_a_screen_and_warnings_give_way(tmp_path):
    noise = "".join(f"#warning noise {at}\n" for at in range(50))
    (tmp_path / "bad.c").write_text(noise + "".join(f"int f{x} = no{x};\n" for x in range(50)))
    with pytest.raises(hr.CompileError) as raised:
        hr.load(tmp_path / "bad.c")
    lines = str(raised.value).splitlines()
    assert ("no0" in lines[0], len(lines) <= 24, "noise" in str(raised.value)) == (1, 1, 0)
    assert "no49" in raised.value.output
    assert "no49" in handrail("inspect", "--verbose", tmp_path / "bad.c").stderr


def test_stubs_let_a_type_checker_find_mistakes(tmp_path):
    pytest.importorskip("mypy")
    done = handrail("inspect", "--stubs", "--flag=-w", SOURCES / "members.cpp")
    (tmp_path / "members.pyi").write_text(done.stdout)
    (tmp_path / "use.py").write_text(
        "import members\n"
        "def use(mod: members.Module) -> int:\n"
        "    mod.ramp.specialize(STEP=2)([0.0], n=mod.TILE + mod.Mode.Fast)\n"
        "    mod.counter.value = mod.physics.fall(1.0) + mod.either('a') + mod.either(1, b=2)\n"
        "    mod.Math.add(1.5)\n"
        "    mod.square(y=1)\n"
        "    return mod.Math.Inner.depth()\n"
    )
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", "use.py", "members.pyi"]
    found = subprocess.run(command, cwd=tmp_path, env=environment(), capture_output=True, text=True)
    places = {x.partition(": error")[0] for x in found.stdout.splitlines() if ": error" in x}
    assert places == {"use.py:5", "use.py:6"}, found.stdout
