"""Source files, flags and compilers: what loads, and what is said of the rest."""

import codecs
import os
import resource
import subprocess
from pathlib import Path
from unittest import mock

import pytest

import driver
import handrail as hr
import loading
from handrail._compile.source import outline
from handrail._compile.tools import locate
from loading import load, needs_cxx, needs_nvcc

KERNEL = (
    '#include "größe.h"\n// café\n#define TWICE(x) \\\n  2 * x\n__global__ void k(real *x) {}\n'
)
HOST = "const char *file() { return __FILE__; }\nint answer() { return TWICE(21); }\n"
HEADER = "// naïve\ntypedef double real;\n"
AWKWARD = "my kernels, é $(touch x) `y` 'q' \"d\" #1"
SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "utf16": lambda text: text.encode("utf-16"),
    "latin1": lambda text: (
        text.replace("größe", "\0").encode("latin-1").replace(b"\0", "größe".encode())
    ),
    "no-final-newline": lambda text: text.rstrip().encode(),
}


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_file


@pytest.fixture
def no_nvcc(monkeypatch, tmp_path):
    loading.real_nvrtc()
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))


@pytest.mark.parametrize("way", SAVED)
def test_kernels_as_people_save_them(write, no_nvcc, way):
    write(f"{AWKWARD}/größe.h", SAVED[way](HEADER))
    mod = load(write(f"{AWKWARD}/{AWKWARD}.cu", SAVED[way](KERNEL)))
    assert str(mod.k.signature) == "__global__ void k(real *x)"
    assert (mod.k.signature.line, mod.k.signature.parameters[0].type.target.dtype) == (5, "float64")


@needs_nvcc
def test_awkward_paths_and_macros_stay_text_under_nvcc(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    header = write(f"{AWKWARD} headers/größe.h", SAVED["bom"](HEADER))
    text = KERNEL + HOST + "const char *macro() { return TEXT; }\n"
    source = write(f"{AWKWARD}/{AWKWARD}.cu", codecs.BOM_UTF8 + SAVED["crlf"](text))
    mod = load(source, include_dirs=[header.parent], flags=['-DTEXT="a, $(touch x) b"'])
    assert (mod.answer(), mod.macro()) == (42, "a, $(touch x) b")
    assert mod.k.signature.file == mod.answer.signature.file == str(source)
    assert not (tmp_path / "x").exists()
    with pytest.raises(hr.ArgumentError, match="shell"):
        load(source, include_dirs=[header.parent], flags=["--keep-dir=$(touch x)"])


@needs_cxx
def test_c_and_cpp_together_with_flags_and_a_library(write):
    c = write("a.c", "#include <math.h>\ndouble root(double x) { return cbrt(x) * SCALE; }\n")
    cpp = write("b.cpp", 'extern "C" double root(double);\ndouble new_root() { return root(8); }\n')
    mod = hr.load(c, cpp, flags=["-D", "SCALE=3", "-std=c11", "-std=c++17"], libraries=["m"])
    assert mod.new_root() == mod.root(8) == 6


@needs_cxx
def test_a_library_by_path_and_names_that_collide(write, tmp_path):
    library = tmp_path / AWKWARD / "libseven.so"
    source = write(f"{AWKWARD}/seven.c", "int seven(void) { return 7; }")
    subprocess.run([locate.host_compiler("c"), "-shared", "-o", library, source], check=True)
    text = (
        "int seven(void);\nint getpid(void) { return seven(); }\nint new(void) { return getpid(); }"
    )
    assert hr.load(write("a.c", text), libraries=[library])["new"]() == 7
    with pytest.raises(hr.CompileError, match=r"undefined reference to seven"):
        hr.load(write("a.c", text))
    with pytest.raises(hr.CompileError, match=r"libno_such_thing\.so was not found"):
        hr.load(write("a.c", text), libraries=["no_such_thing"])


@needs_nvcc
def test_a_device_function_of_another_file(write):
    helper = write("a.cu", "__device__ int helper() { return 1; }")
    user = write("b.cu", "__device__ int helper();\n__global__ void k(int *x) { *x = helper(); }")
    assert str(load(helper, user).k.signature) == "__global__ void k(int *x)"


@pytest.mark.parametrize(
    ("text", "certain"),
    [
        ("void f() { k<<<1, 1>>>(); }", True),
        ("#if A\n#else\n#endif\nvoid f() { k<<<1, 1>>>(); }", True),
        ("// k<<<1, 1>>>();\n/* k<<<1, 1>>>(); */", False),
        ('__global__ void k() { printf("<<<"); }', False),
        ("#ifdef MAIN\n#if A\n#endif\nint main() { k<<<1, 1>>>(); }\n#endif", False),
        ("#define LAUNCH \\\n k<<<1, 1>>>()", False),
    ],
)
def test_only_a_certain_launch_goes_straight_to_nvcc(text, certain):
    assert outline.launches_kernels(text.encode()) == certain


def test_common_headers_need_no_nvcc(no_nvcc):
    folders = locate.cuda_include_dirs(beside=str(loading._real_nvrtc()))
    if not any(Path(each, "nv/target").exists() for each in folders):
        pytest.skip("needs all the CUDA headers of the cu12 or cu13 extra")
    headers = "cuda_runtime.h cstdint cmath assert.h limits.h cuda_fp16.h cooperative_groups.h"
    source = "".join(f"#include <{name}>\n" for name in headers.split()) + (
        "__global__ void k(std::int64_t *x, __half2 *h) {"
        '  assert(x); printf("%d", INT_MAX); *x = fabsf(INFINITY) + M_PI; }'
    )
    flags = ["-O3", "-Xptxas", "-O3", "--use_fast_math", "-lineinfo", "--expt-relaxed-constexpr"]
    assert "int64_t *x, __half2 *h" in str(load(source=source, flags=flags).k.signature)


@pytest.mark.parametrize(
    ("suffix", "before"),
    [
        (".cu", "__global__ "),
        pytest.param(".cu", "", marks=needs_nvcc),
        pytest.param(".c", "", marks=needs_cxx),
    ],
)
def test_an_error_has_the_users_file_and_line(write, suffix, before):
    path = write(f"é dir/bad{suffix}", f"\n{before}void k(int *x) {{\n  *x = missing;\n}}\n")
    with pytest.raises(hr.CompileError, match="missing") as caught:
        load(path)
    assert f"{path}(3)" in str(caught.value) or f"{path}:3:" in str(caught.value)


def test_a_missing_compiler_is_named(write, no_nvcc, monkeypatch):
    with pytest.raises(hr.CompileError, match=r"^[^\n]*needs nvcc.*CUDA_HOME.*Install"):
        load(source="void launch() {}")
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(hr.CompileError, match=r"gcc is not on PATH\. Install"):
        hr.load(write("a.c", "void f(void) {}"))


def test_an_old_gpu_is_pointed_to_cuda_12():
    if ".so.12" in str(loading._real_nvrtc()):
        pytest.skip("needs CUDA 13")
    with pytest.raises(hr.CompileError, match=r"sm_70 needs CUDA 12.*handrail\[cu12\]"):
        load(source="__global__ void k() {}", arch="sm_70")


def test_a_missing_header_of_cudas_points_to_the_extra(no_nvcc):
    with pytest.raises(hr.CompileError, match=r"handrail\[cu13\].*\n.*nv/absent"):
        load(source="#include <nv/absent>\n__global__ void k() {}")
    with pytest.raises(hr.CompileError, match="cuda_utils") as caught:
        load(source='#include "cuda_utils.h"\n__global__ void k() {}')
    assert "handrail[" not in str(caught.value)


@pytest.mark.parametrize(
    ("files", "options", "match"),
    [
        ((), {}, "nothing to load"),
        (("missing.cu",), {}, "missing.cu cannot be read"),
        ((__file__,), {}, "language"),
        (("__global__ void k() {}",), {}, "source="),
        ((["a.cu"],), {}, "Unpack"),
        ((), {"source": 1}, "source must be"),
        ((), {"source": "\0"}, "NUL"),
        ((), {"source": "", "flags": "-O3"}, r"flags=\['-O3'\]"),
        ((), {"source": "", "flags": ["-arch=sm_90"]}, "arch="),
        ((), {"source": "", "flags": ["-I"]}, "value"),
        ((), {"source": "", "include_dirs": ["missing"]}, "not a folder"),
        ((), {"source": "", "arch": "hopper"}, "sm_90"),
    ],
)
def test_bad_arguments_run_nothing(files, options, match):
    with mock.patch("subprocess.run") as run, pytest.raises(hr.ArgumentError, match=match):
        hr.load(*files, **options)
    run.assert_not_called()


def test_importing_loads_no_compiler_and_no_cuda(run_python):
    script = """
        import sys, handrail
        print([x for x in ("handrail._compile", "elftools", "numpy") if x in sys.modules])
        print("libcuda" in open("/proc/self/maps").read())
    """
    assert run_python(script) == "[]\nFalse\n"


@needs_cxx
def test_inspect(write):
    path = write("a.c", "TYPE twice(TYPE x) { return 2 * x; }\nvoid log_all(int n, ...) {}")
    done = loading.python("-m", "handrail", "inspect", path, "-DTYPE=long")
    assert done.returncode == 0
    assert done.stdout.startswith("long twice(long x);\nvoid log_all(int n, ...);  // cannot be")
    for arguments, status, said in [([path], 1, "TYPE"), (["no.cu"], 2, "no.cu"), ([], 2, "usage")]:
        done = loading.python("-m", "handrail", "inspect", *arguments)
        assert (done.returncode, said in done.stderr) == (status, True)


@pytest.mark.parametrize("host", ["", pytest.param("void f() {}", marks=needs_nvcc)])
def test_a_load_with_an_arch_does_not_start_cuda(tmp_path, host):
    source = f"template <class T> __global__ void k(T *x) {{}}\n{host}"
    script = (
        f"import handrail; handrail.load(source={source!r}, arch='sm_90').k.specialize('int')\n"
        "import ctypes as c; context = c.byref(c.c_void_p())\n"
        "print(c.CDLL('libcuda.so.1').cuCtxGetCurrent(context) != 3)"  # NOT_INITIALIZED
    )
    changes = loading.real_nvrtc() | {"HANDRAIL_CACHE_DIR": str(tmp_path / "cache")}
    if not driver.REAL:  # NVRTC asks the loader for the driver.
        folders = [str(driver.FAKE_FOLDER / "driver_only"), os.getenv("LD_LIBRARY_PATH")]
        changes["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, folders))
    done = loading.python("-c", script, **changes)
    assert done.stdout == "False\n", done.stderr


def test_std_math_needs_no_nvcc_and_keeps_its_precision(no_nvcc):
    unary = (
        "abs acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 fabs "
        "floor log log10 log1p log2 rint round sin sinh sqrt tan tanh trunc"
    )
    body = "".join(f"same(x, std::{name}(x));" for name in unary.split())
    body += "x = std::isnan(x) + std::isinf(x) + std::isfinite(x) + std::signbit(x);"
    source = "#include <cmath>\ntemplate <class T> __device__ void same(T, T) {}\n" + "".join(
        f"__global__ void of_{name}({name} x) {{ {body} }}\n" for name in ("float", "double")
    )
    assert dir(load(source=source)) == ["new", "of_double", "of_float"]


def test_a_fatal_error_in_nvrtc_leaves_the_stack_limit_alone():
    before = resource.getrlimit(resource.RLIMIT_STACK)
    with pytest.raises(hr.CompileError, match=r"absent\.h"):
        load(source="#include <absent.h>\n__global__ void k() {}")
    assert resource.getrlimit(resource.RLIMIT_STACK) == before


@needs_cxx
def test_a_link_error_names_each_symbol_once_and_is_short(write):
    calls = "".join(f"void g{at}(int); void f{at}() {{ g0(1); g{at}(2); }}\n" for at in range(50))
    with pytest.raises(hr.CompileError) as caught:
        load(write("calls.cpp", calls))
    _advice, *lines = str(caught.value).splitlines()
    assert lines[0].endswith("calls.cpp:1: undefined reference to g0(int)")
    assert lines[10:] == ["There are 40 more."]
