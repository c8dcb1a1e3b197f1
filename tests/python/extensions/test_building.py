"""handrail.cpp_extension: its arguments, the cache, and the choice of headers."""

import importlib
import inspect
import os
import sys
import warnings
from unittest import mock

import pytest

import handrail as hr
from binaries import handrail
from handrail import _native
from handrail._compile import builder, cache
from handrail._compile.binary import symbols
from handrail._compile.light import options
from loading import needs_cxx, needs_nvcc

torch = pytest.importorskip("torch")
from handrail import cpp_extension  # noqa: E402
from handrail.cpp_extension import load, load_inline  # noqa: E402

pytestmark = needs_cxx

TWICE = "torch::Tensor twice(torch::Tensor values) { return values * 2; }"


@pytest.fixture
def pytorchs(monkeypatch):
    """Stands in for PyTorch's builder, which takes a minute."""
    from torch.utils import cpp_extension as theirs

    stand_in = mock.Mock(spec=[], return_value="PyTorch's module")
    monkeypatch.setattr(theirs, "load", stand_in)
    monkeypatch.setattr(theirs, "load_inline", stand_in)
    return stand_in


@pytest.fixture
def builds():
    with mock.patch.object(builder, "build", wraps=builder.build) as spy:
        yield spy


@pytest.mark.parametrize("name", ["load", "load_inline"])
def test_it_takes_pytorchs_arguments(name):
    from torch.utils import cpp_extension as theirs

    wanted, found = (
        inspect.signature(getattr(x, name)).parameters for x in (theirs, cpp_extension)
    )
    assert [(x.name, x.default) for x in found.values() if x.name in wanted] == [
        (x.name, x.default) for x in wanted.values()
    ]


@pytest.mark.parametrize(
    ("gpus", "named", "seen"),
    [(0, None, "9.0"), (0, "", "9.0"), (0, "native", "9.0"), (0, "8.0", "8.0"), (1, None, None)],
)
def test_pytorchs_builder_has_an_architecture_with_no_gpu(pytorchs, monkeypatch, gpus, named, seen):
    variable = "TORCH_CUDA_ARCH_LIST"
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    monkeypatch.delenv(variable, raising=False)
    if named is not None:
        monkeypatch.setenv(variable, named)
    pytorchs.side_effect = lambda **_: os.environ.get(variable)
    assert load_inline("unbuilt", "", "", headers="torch") == seen
    assert os.environ.get(variable) == named


def test_inline_code():
    unincluded = "int least() { std::map<int, int> m{{2, 3}}; return std::min(m[2], INT_MAX); }"
    overloaded = "double size(double x) { return abs(x); }"
    fenced = "#ifndef HANDRAIL\nint major_version() { return TORCH_VERSION_MAJOR; }\n#endif"
    functions = {"twice": 'A "doc"', "least": "", "size": "", "major_version": ""}
    sources = [TWICE, unincluded, overloaded, fenced]
    module = load_inline("built_inline", sources, functions=functions, headers="light")
    assert module.twice(torch.ones(2)).tolist() == [2, 2]
    assert (module.least(), module.size(-1.5)) == (3, 1.5)
    assert module.major_version() == int(torch.__version__.partition(".")[0])
    assert 'A "doc"' in module.twice.__doc__
    assert importlib.import_module("built_inline") is module
    assert len(sources) == 4
    with pytest.raises(TypeError, match="values"):
        module.twice("text")


@pytest.mark.parametrize(
    "code", ["long year() { return __cplusplus; }", "consteval long y() { return 202002; }"]
)
def test_the_standard_is_pytorchs_wherever_that_shows(monkeypatch, code):
    monkeypatch.setattr(torch, "__version__", "2.16.0")
    code += "long year() { return y(); }" * ("consteval" in code)
    assert load_inline("modern", code, functions="year", headers="light").year() == 202002


def test_files_are_cached_until_one_changes(tmp_path, builds):
    (tmp_path / "some headers").mkdir()
    header, source = tmp_path / "some headers" / "n.h", tmp_path / "op.c"
    header.write_text("#include <torch/extension.h>\nconstexpr int n = 1;")
    source.write_text(
        '#include "n.h"\nPYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.attr("n") = n + TEN + SUM; }'
    )

    def built():
        included = [header.parent, f"{torch.__path__[0]}/include"]
        flags = ["-DTEN=10 '-DSUM=(50 + 50)'", "-Wall", "-Werror"]
        return load(
            "edited", source, flags, None, None, ["-lc10 -ltorch"], included, headers="light"
        )

    assert built().n == 111
    assert built() is sys.modules["edited"]
    assert builds.call_count == 1
    header.write_text(header.read_text().replace("1", "2"))
    assert built().n == 112
    with mock.patch.object(torch, "__version__", "2.4.1"):
        assert built().n == 112
    assert builds.call_count == 3


def test_a_cached_load_leaves_pytorchs_builder_alone(run_python):
    script = f"""
        import sys
        from handrail.cpp_extension import load_inline
        load_inline("quick", {TWICE!r}, functions="twice")
        print({{"torch.utils.cpp_extension", "handrail._compile.builder"}} & set(sys.modules))
    """
    assert "cpp_extension" not in run_python(script)
    assert run_python(script) == "set()\n"


def test_a_library_of_operators():
    code = TWICE + 'TORCH_LIBRARY(built_ops, m) { m.def("twice", twice); }'
    path = load_inline("built_ops", code, is_python_module=False, headers="light")
    assert symbols.is_shared_library(path)
    assert torch.ops.built_ops.twice(torch.ones(1)).item() == 2
    assert "built_ops" not in sys.modules


@needs_nvcc
def test_each_compiler_gets_its_own_flags_and_cublas_is_linked():
    cpp = "#include <cuda_runtime.h>\nint in_cuda(); int both() { return 10 * WHO + in_cuda(); }"
    cuda = """
        #include <ATen/cuda/CUDAContext.h>
        #if !defined(__CUDA_NO_HALF2_OPERATORS__) || defined(__CUDA_NO_HALF_OPERATORS__)
        #error The flags are wrong.
        #endif
        __global__ void k(float *x) { *x = std::min(*x, 1.0f); }
        int in_cuda() { return WHO; }
        void unused(float *x) { cublasSscal(at::cuda::getCurrentCUDABlasHandle(), 1, x, x, 1); }
    """
    flags = ["-DWHO=2", "-U__CUDA_NO_HALF_OPERATORS__", "-gencode arch=compute_70,code=sm_70"]
    module = load_inline(
        "two_compilers", cpp, cuda, None, "both", ["-DWHO=1"], flags, headers="light"
    )
    assert module.both() == 12
    assert any("libcublas" in each for each in symbols.dependencies(module.__file__).needed)


@needs_nvcc
@pytest.mark.parametrize(("more", "expected"), [("", True), ("cudaMemsetAsync(x, 0, 4);", False)])
def test_work_that_is_not_a_launch_is_noticed(more, expected):
    code = f"__global__ void k() {{}}\nvoid f(void *x) {{ k<<<1, 1>>>(); {more} }}"
    source = options.Source("a.cu", "/", code.encode(), "cuda")
    (binary,) = cache.build(options.request("a", [source], [], [], [], [], "/", "cuda")).binaries
    assert binary.only_launches == expected


@pytest.mark.parametrize(
    ("flags", "listed", "gpus", "expected"),
    [
        ([], "", [86], "sm_86"),
        (["-arch=sm_80"], "", [86, 90], "sm_80 sm_90"),
        (["-arch", "native"], "", [86], "sm_86"),
        (["-gencode", "arch=compute_90a,code=sm_90a"], "8.0", [90], "sm_90a"),
        (["-gencode=arch=compute_60,code=sm_60"], "", [], "sm_90"),
        ([], "7.0;8.0 9.0a+PTX", [90], "sm_90a"),
        ([], "7.0;8.6", [], "sm_86"),
    ],
)
def test_architectures(monkeypatch, flags, listed, gpus, expected):
    monkeypatch.setenv("TORCH_CUDA_ARCH_LIST", listed)
    monkeypatch.setattr(_native, "gpu_architectures", lambda: gpus)
    source = options.Source("a.cu", "/", b"", "cuda")
    request = options.request("a", [source], [], [*flags, "-O3"], [], [], "/", "cuda")
    assert (" ".join(request.architectures), request.flags) == (expected, ("-O3",))


def test_a_gap_goes_to_pytorch_and_that_is_remembered(pytorchs, builds, tmp_path):
    code = f"// {tmp_path} {tmp_path.stat().st_ctime_ns}\nvoid f() {{ torch::jit::Module m; }}"
    for _ in range(2):
        with pytest.warns(
            hr.CompileWarning, match="gap is built by PyTorch.*not checked.*jit"
        ) as w:
            assert load_inline("gap", code, functions=["f"]) == "PyTorch's module"
        assert "\n" not in str(w[0].message)
        assert w[0].filename == __file__
    pytorchs.assert_called_with(name="gap", cpp_sources=code, functions=["f"])
    with pytest.raises(hr.CompileError, match=r'(?s)jit.*headers="auto"'):
        load_inline("gap", code, functions=["f"], headers="light")
    assert builds.call_count == 1


@pytest.mark.parametrize(
    ("code", "more"),
    [
        ("#include <fmt/format.h>", {}),
        ("#include <c10/util/BFloat16-math.h>", {}),
        ("C10_DECLARE_REGISTRY(a, b) int c;", {}),
        ("#include <ATen/core/Tensor.h>\nvoid f(at::Tensor x) { x.storage(); }", {}),
        ("#include <c10/core/Device.h>\nbool f() { return isValidDeviceType(c10::kCPU); }", {}),
        ('extern "C" void sgemm_(); void f() { sgemm_(); }', {}),
        ("", {"with_sycl": True}),
        ("", {"extra_cflags": ["@flags.txt"]}),
    ],
)
def test_what_pytorch_might_build_is_not_refused(pytorchs, code, more):
    with pytest.warns(hr.CompileWarning, match="built by PyTorch"):
        load_inline("unsure", code, no_implicit_headers=True, **more)
    pytorchs.assert_called_once()


def test_pytorchs_headers_on_request(pytorchs):
    with warnings.catch_warnings(action="error"):
        assert load("theirs", "a.cpp", headers="torch") == "PyTorch's module"
    pytorchs.assert_called_once_with(name="theirs", sources=["a.cpp"])


@pytest.mark.parametrize(
    ("code", "message"),
    [
        (
            "int f(torch::Tensor x) {\n  int n = x.size(0)\n  return n;\n}",
            r"main.cpp:[34].*expected",
        ),
        ("int f(torch::Tensor x) { return x.length(); }", "length"),
        ("int f(torch::Tensor x) { return x.size(idx); }", "idx"),
        ("void f(torch::Tensor x) { x.to(torch::kFlaot32); }", "kFlaot32"),
        ('#include "my_kernels.h"', "my_kernels.h"),
        ("void g(at::Tensor); void f(at::Tensor x) { g(x); }", r"reference to g\(at::Tensor\)$"),
    ],
)
def test_a_mistake_is_the_users(pytorchs, code, message):
    with pytest.raises(hr.CompileError, match=message) as caught:
        load_inline("mistaken", code)
    assert len(str(caught.value).splitlines()) <= 21
    pytorchs.assert_not_called()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"headers": "fast"}, "headers is 'fast'"),
        ({"name": "my-op"}, "name is 'my-op'"),
        ({"cpp_sources": 1}, "cpp_sources must be"),
        ({"functions": [len]}, "functions must be"),
        ({"extra_cflags": "-O3"}, "extra_cflags must be a list"),
        ({"extra_ldflags": ["'"]}, "extra_ldflags has a quote"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(hr.ArgumentError, match=message):
        load_inline(**{"name": "bad", "cpp_sources": ""} | arguments)


def test_run_replaces_pytorchs_builder(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(f"""
import sys
assert not {{"torch", "handrail"}} & set(sys.modules)
import torch
from torch.utils.cpp_extension import load_inline
print(load_inline.__module__)
print(load_inline("quick", {TWICE!r}, functions="twice").twice(torch.ones(1)).item())
print(load_inline.handrail_replaced.__module__)
""")
    done = handrail("run", "--extensions", script)
    assert done.stdout.split() == ["handrail.cpp_extension", "2.0", "torch.utils.cpp_extension"], (
        done.stderr
    )
