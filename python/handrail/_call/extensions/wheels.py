"""What setup.py needs: builds each extension into a bundle, with a module that imports it."""

import contextlib
import re
import sys
from pathlib import Path
from typing import Any

import torch
from setuptools import Extension, errors
from torch.utils import cpp_extension

from handrail._bundles import building
from handrail._call.extensions import fallback
from handrail._compile import devices
from handrail._compile.light import options
from handrail._compile.request import (
    BUNDLE_SUFFIX,
    LANGUAGES,
    Request,
    bounds_of,
    read_file,
)
from handrail._compile.source import paths
from handrail.errors import ArgumentError, CompileError, Error

_HEAD = "# Made by handrail's BuildExtension. It loads the bundle of the same name.\n"
# Wheels hold this text, so every later release must have the function that it calls.
_MODULE = f"""{_HEAD}from handrail.cpp_extension import _import_bundle

_import_bundle(__name__, __file__)
"""
_HAS_MODULE = re.compile(rb"PYBIND11_MODULE|PyInit_")


def CppExtension(name: str, sources: list[str], *args: Any, **kwargs: Any) -> Any:
    """A setuptools.Extension with C++ files, as in torch.utils.cpp_extension."""
    return cpp_extension.CppExtension(name, sources, *args, **kwargs)


def CUDAExtension(name: str, sources: list[str], *args: Any, **kwargs: Any) -> Any:
    """The same with CUDA files. The PyTorch that builds it need not have CUDA."""
    if cpp_extension.CUDA_HOME or cpp_extension.ROCM_HOME:
        return cpp_extension.CUDAExtension(name, sources, *args, **kwargs)
    kwargs.pop("dlink", None)
    return CppExtension(name, sources, *args, **kwargs)


class BuildExtension(cpp_extension.BuildExtension):  # type: ignore[misc]
    """The build_ext command. What the light headers cannot compile goes to PyTorch's own.

    `with_options` also takes `headers` and `bounds`, as for `load`, and `device`: "cuda" or "cpu"
    for a wheel that has code for only that device.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._headers = kwargs.pop("headers", "auto")
        if self._headers not in ("auto", "light", "torch"):
            raise ArgumentError(f'headers is {self._headers!r}. Pass "auto", "light" or "torch".')
        # The environment is not asked: what suits this machine's tests must not reach a wheel.
        self._device = devices.choice_of(kwargs.pop("device", None) or "auto")
        self._bounds = bounds_of(kwargs.pop("bounds", None) or "all")
        self._bundled: list[str] = []
        super().__init__(*args, **kwargs)

    def build_extensions(self) -> None:
        self.check_extensions_list(self.extensions)
        self.extensions: list[Any] = [x for x in self.extensions if not self._bundle(x)]
        for each in self.extensions:
            _remove_bundle(self._built(each.name))
        if self.extensions:
            with fallback.architectures_without_gpu(building.architectures(())):
                super().build_extensions()
            return
        with contextlib.suppress(errors.ModuleError):  # An old setuptools may lack this command.
            wheel = self.distribution.get_command_obj("bdist_wheel")
            usual = wheel.get_tag
            wheel.get_tag = lambda: ("py3", "none", usual()[2])

    def copy_extensions_to_source(self) -> None:
        for name in self._bundled:
            _write(self._in_place(name), _files(self._built(name))[0].read_bytes())
        for each in self.extensions:
            _remove_bundle(self._in_place(each.name))
        super().copy_extensions_to_source()

    def get_output_mapping(self) -> dict[str, str]:
        mapping: dict[str, str] = dict(super().get_output_mapping())
        for name in self._bundled if self.inplace else ():
            pairs = zip(_files(self._built(name)), _files(self._in_place(name)), strict=True)
            mapping |= {str(built): str(copy) for built, copy in pairs}
        return mapping

    def get_outputs(self) -> list[str]:
        own = (str(each) for name in self._bundled for each in _files(self._built(name)))
        return sorted({*super().get_outputs(), *own})

    def _built(self, name: str) -> Path:
        return Path(self.build_lib, *self.get_ext_fullname(name).split("."))

    def _in_place(self, name: str) -> Path:
        package, _, last = self.get_ext_fullname(name).rpartition(".")
        return Path(self.get_finalized_command("build_py").get_package_dir(package), last)

    def _bundle(self, extension: Any) -> bool:
        """False if PyTorch's command must build it."""
        if self._headers == "torch" or "c10" not in extension.libraries:
            return False
        try:
            try:
                packed = building.build(self._request(extension), self._device)
            except ArgumentError as error:  # A flag that only PyTorch's builder takes.
                raise building.Obstacle(str(error)) from None
        except building.Obstacle as obstacle:
            if self._headers == "light":
                raise _failure(extension, obstacle) from None
            why = str(obstacle).partition("\n")[0]
            print(
                f"warning: {extension.name} is built by PyTorch, so its calls are not checked and "
                f"it serves only this PyTorch and Python. With the light headers: {why}",
                file=sys.stderr,
            )
            return False
        except Error as error:
            raise _failure(extension, error) from None
        for warning in packed.warnings:
            print(warning, file=sys.stderr)
        _write(self._built(extension.name), packed.content)
        self._bundled.append(extension.name)
        return True

    def _request(self, extension: Any) -> Request:
        if torch.version.hip:
            raise building.Obstacle("ROCm is not supported")
        for each in extension.sources:
            if Path(each).suffix not in LANGUAGES:
                raise building.Obstacle(f"the language of {each} is unknown")
        try:
            sources = [read_file(str(each)) for each in extension.sources]
        except ArgumentError as error:
            raise CompileError(str(error)) from None
        if not any(_HAS_MODULE.search(each.text) for each in sources):
            raise building.Obstacle("it has no module, so it must be loaded as a shared library")
        given = extension.extra_compile_args
        by_tool = given if isinstance(given, dict) else dict.fromkeys(("cxx", "nvcc"), given)
        macros = [
            f"-D{x}" if value is None else f"-D{x}={value}" for x, value in extension.define_macros
        ]
        macros += [f"-U{each}" for each in extension.undef_macros]
        linked = [f"-L{each}" for each in extension.library_dirs]
        linked += [*extension.extra_objects, *(f"-l{each}" for each in extension.libraries)]
        toolkit = f"{cpp_extension.CUDA_HOME}/include"
        request = options.for_bundle(
            extension.name.rpartition(".")[2],
            sources,
            ["-O0", "-g"] * bool(self.debug) or ["-O2", "-DNDEBUG"],
            [*macros, *by_tool.get("cxx", ())],
            [*macros, *by_tool.get("nvcc", ())],
            [*linked, *extension.extra_link_args],
            [each for each in map(str, extension.include_dirs) if each != toolkit],
            paths.current(),
        )
        has_cuda = any(each.language == "cuda" for each in sources)
        targets = building.architectures(request.architectures) if has_cuda else ()
        return request._replace(architectures=targets, bounds=self._bounds)


def _failure(extension: Extension, error: Exception) -> Exception:
    """setuptools prints this kind with no traceback."""
    failure: Exception = errors.CompileError(f"{extension.name}: {error}")
    return failure


def _files(stem: Path) -> tuple[Path, Path]:
    return stem.with_suffix(BUNDLE_SUFFIX), stem.with_suffix(".py")


def _is_ours(module: Path) -> bool:
    return module.read_bytes().startswith(_HEAD.encode())


def _write(stem: Path, content: bytes) -> None:
    bundle, module = _files(stem)
    if module.exists() and not _is_ours(module):
        raise errors.FileError(f"{module} has the name of an extension. Rename one of the two.")
    stem.parent.mkdir(parents=True, exist_ok=True)
    # Python would import an earlier build of the extension instead.
    for earlier in stem.parent.iterdir():
        if re.fullmatch(rf"{re.escape(stem.name)}(\.abi3|\.cpython-[\w-]+)?\.so", earlier.name):
            earlier.unlink()
    bundle.write_bytes(content)
    module.write_text(_MODULE)


def _remove_bundle(stem: Path) -> None:
    bundle, module = _files(stem)
    if module.exists() and _is_ours(module):
        module.unlink()
        bundle.unlink(missing_ok=True)
