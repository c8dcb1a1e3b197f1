"""setup.py with handrail's import, and the wheel that it makes."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import bundles
from handrail import _native
from handrail._compile.tools import locate

torch = pytest.importorskip("torch")
pytest.importorskip("setuptools")

SETUP = """
from setuptools import setup
from handrail.cpp_extension import BuildExtension, CppExtension, CUDAExtension, CUDA_HOME

flags = {"cxx": ["-O1"], "nvcc": ["-O3", "-gencode", "arch=compute_80,code=sm_80"]}
macros = [("GREETING", '"two words"')]
setup(
    name="shipped",
    version="1",
    packages=["shipped"],
    ext_modules=[
        CUDAExtension("shipped._C", ["extension.cu"], extra_compile_args=flags),
        CppExtension("plain", ["plain.cpp"], define_macros=macros),
    ],
    cmdclass={"build_ext": BuildExtension.with_options(use_ninja=False)},
)
"""
PLAIN = """
#include <Python.h>
#include <torch/library.h>
#include <ATen/ATen.h>

extern "C" PyObject *PyInit_plain(void) {
    static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "plain", NULL, -1, NULL};
    return PyModule_Create(&definition);
}

TORCH_LIBRARY(shipped, m) {
    m.def("greeting", []() -> std::string { return GREETING; });
    m.def("attend", [](at::Tensor x) { return at::scaled_dot_product_attention(x, x, x); });
}
"""
USE = """
import pickle, torch, handrail as hr
import plain
from shipped import _C

x = torch.arange(4.0)
print(pickle.loads(pickle.dumps(_C.scale))(x, 2.0, 4).tolist(), _C.__name__)
print(torch.ops.shipped.greeting(), torch.ops.shipped.attend(x.reshape(1, 1, 4)).tolist())
try:
    _C.scale(x, 2.0, 5)
except hr.BoundsError as error:
    print(str(error).partition(",")[0])
"""
USED = """[0.0, 2.0, 4.0, 6.0] shipped._C
two words [[[0.0, 1.0, 2.0, 3.0]]]
scale_kernel read x[4] at extension.cu:5
"""


def python(folder, *arguments, program=sys.executable, **environment):
    environment = os.environ | {"PYTHONPATH": str(Path(locate.PACKAGE).parent)} | environment
    command = [program, *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    if not locate.find_nvcc():
        pytest.skip("needs nvcc")
    folder = tmp_path_factory.mktemp("project")
    (folder / "shipped").mkdir()
    files = {"setup.py": SETUP, "plain.cpp": PLAIN, "shipped/__init__.py": ""}
    files["extension.cu"] = (bundles.SAMPLES / "extension.cu").read_text()
    files["shipped/_C.abi3.so"] = "an earlier build"
    for name, text in files.items():
        (folder / name).write_text(text)
    python(folder, "setup.py", "build_ext", "--inplace", "bdist_wheel")
    return folder


@pytest.fixture(scope="module")
def installed(project, tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    zipfile.ZipFile(*project.glob("dist/*.whl")).extractall(folder)
    return folder


def test_the_wheel_is_for_any_python_and_needs_no_compiler(project, installed):
    (wheel,) = project.glob("dist/*.whl")
    assert wheel.name == f"shipped-1-py3-none-linux_{os.uname().machine}.whl"
    assert not list(installed.rglob("*.so"))
    absent = dict.fromkeys(("PATH", "CUDA_HOME", "HANDRAIL_CACHE_DIR"), "/dev/null/absent")
    assert python(installed, "-c", USE, HANDRAIL_DEVICE="cpu", **absent) == USED


def test_a_build_in_place_takes_over_from_an_earlier_one(project, installed):
    assert not list(project.glob("shipped/*.so"))
    for name in ("shipped/_C.py", "shipped/_C.handrail", "plain.py", "plain.handrail"):
        assert (project / name).read_bytes() == (installed / name).read_bytes()


def test_the_wheel_serves_another_pytorch_and_python(installed):
    other = os.environ.get("HANDRAIL_TEST_OTHER_PYTHON")
    if not other:
        pytest.skip("set HANDRAIL_TEST_OTHER_PYTHON to a Python that has another PyTorch")
    version = python(installed, "-c", "import torch; print(torch.__version__)", program=other)
    assert version.strip() != torch.__version__
    assert python(installed, "-c", USE, program=other, HANDRAIL_DEVICE="cpu") == USED


def test_an_operation_is_called_as_the_building_pytorch_declared_it():
    from handrail._call.extensions.operations import resolve

    x = torch.ones(2, 2)
    older = resolve("aten::sum.dim_IntList(self;dim;keepdim=False)")
    assert older.keywords == () and older.function(x, [0], True).tolist() == [[2, 2]]
    newer = resolve("aten::add.Tensor(self;other;alpha=1;saturate=False)")
    assert newer.keywords == ("alpha", "saturate")
    assert newer.function(x, x, alpha=2, saturate=False).tolist() == [[3, 3], [3, 3]]
    with pytest.raises(RuntimeError, match=r"has no parameter saturate in aten::add\.Tensor"):
        newer.function(x, x, alpha=2, saturate=True)
    with pytest.raises(RuntimeError, match="has no operation invented"):
        resolve("aten::invented(self)")


@pytest.fixture
def build(tmp_path, monkeypatch):
    """Runs build_ext on one file. Gives the extensions that reached PyTorch's command."""
    from setuptools import Distribution
    from torch.utils import cpp_extension

    from handrail.cpp_extension import BuildExtension, CppExtension

    reached = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        cpp_extension.BuildExtension, "build_extensions", lambda x: reached.extend(x.extensions)
    )

    def run(text, **options):
        (tmp_path / "one.cpp").write_text(text)
        settings = {"ext_modules": [CppExtension("one", ["one.cpp"])]}
        command = BuildExtension.with_options(**options)(Distribution(settings))
        command.build_lib = str(tmp_path)
        command.ensure_finalized()
        command.run()
        return [each.name for each in reached]

    return run


def test_other_code_goes_to_pytorch(build, capsys):
    from setuptools.errors import CompileError

    heavy = "#include <ATen/cpu/vec/vec.h>\n// PYBIND11_MODULE"
    with pytest.raises(CompileError, match=r"one: .*vec\.h"):
        build(heavy, headers="light")
    assert build(heavy) == ["one"]
    assert "one is built by PyTorch, so its calls are not checked" in capsys.readouterr().err
    assert build("// TORCH_LIBRARY alone") == ["one", "one"]
    assert "must be loaded as a shared library" in capsys.readouterr().err


def test_pytorchs_builder_has_architectures_with_no_gpu(build, monkeypatch):
    import torch
    from torch.utils import cpp_extension

    variable, seen = "TORCH_CUDA_ARCH_LIST", []
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(_native, "gpu_architectures", tuple)
    monkeypatch.delenv(variable, raising=False)
    monkeypatch.setattr(
        cpp_extension.BuildExtension, "build_extensions", lambda _: seen.append(os.getenv(variable))
    )
    build("", headers="torch")
    assert seen == ["8.0;9.0"]
    assert variable not in os.environ


def test_a_module_of_the_users_is_not_overwritten(build, tmp_path):
    from setuptools.errors import FileError

    (tmp_path / "one.py").write_text("mine = 1")
    with pytest.raises(FileError, match="has the name of an extension"):
        build("// PyInit_one")
    assert (tmp_path / "one.py").read_text() == "mine = 1"
