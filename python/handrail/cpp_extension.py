"""PyTorch extensions, built with light headers and checked as they run.

Each name takes the arguments of its namesake in torch.utils.cpp_extension. Any other name of that
module, such as CUDA_HOME, can be imported from here too.
"""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from handrail._call.extensions import fallback, loading
from handrail._compile.devices import Choice, place
from handrail._compile.light import inline, options
from handrail._compile.request import (
    BUNDLE_SUFFIX,
    LANGUAGES,
    PathLike,
    Request,
    Source,
    bounds_of,
    read_file,
    strings,
)
from handrail._compile.source import paths
from handrail._types.bounds import Bounds
from handrail.errors import Error

if TYPE_CHECKING:
    from handrail._call.extensions.wheels import BuildExtension, CppExtension, CUDAExtension

__all__ = ["BuildExtension", "CUDAExtension", "CppExtension", "load", "load_inline"]

_Flags = Sequence[str] | None
_Headers = Literal["auto", "light", "torch"]


def load(
    name: str,
    sources: PathLike | Sequence[PathLike],
    extra_cflags: _Flags = None,
    extra_cuda_cflags: _Flags = None,
    extra_sycl_cflags: _Flags = None,
    extra_ldflags: _Flags = None,
    extra_include_paths: Sequence[PathLike] | None = None,
    build_directory: PathLike | None = None,
    verbose: bool = False,
    with_cuda: bool | None = None,
    with_sycl: bool | None = None,
    is_python_module: bool = True,
    is_standalone: bool = False,
    keep_intermediates: bool = True,
    *,
    headers: _Headers = "auto",
    device: Choice | None = None,
    bounds: Bounds | None = None,
) -> Any:
    """Builds the files in `sources`, and gives the module that they define.

    With `headers="auto"`, code that the light headers cannot compile goes to PyTorch's builder,
    with a warning, and its calls are not checked. "light" raises CompileError instead, and "torch"
    always uses PyTorch's builder. With `is_python_module=False`, the result is the library's path.
    `device` and `bounds` are as for handrail.load. The CPU and the checks need the light headers.
    """
    given = _given(load, locals())
    listed = [sources] if isinstance(sources, str | os.PathLike) else sources
    given["sources"] = files = list(strings(listed, "sources"))

    def request() -> Request:
        return _request(given, list(map(_read, files)), device, bounds)

    has_cuda = any(LANGUAGES.get(Path(each).suffix) == "cuda" for each in files)
    on_cpu = _chose_cpu(device) and has_cuda
    return fallback.load("load", given, headers, request, needs_cpu_device=on_cpu)


def load_inline(
    name: str,
    cpp_sources: str | Sequence[str],
    cuda_sources: str | Sequence[str] | None = None,
    sycl_sources: str | Sequence[str] | None = None,
    functions: str | Sequence[str] | Mapping[str, str] | None = None,
    extra_cflags: _Flags = None,
    extra_cuda_cflags: _Flags = None,
    extra_sycl_cflags: _Flags = None,
    extra_ldflags: _Flags = None,
    extra_include_paths: Sequence[PathLike] | None = None,
    build_directory: PathLike | None = None,
    verbose: bool = False,
    with_cuda: bool | None = None,
    with_sycl: bool | None = None,
    is_python_module: bool = True,
    with_pytorch_error_handling: bool = True,
    keep_intermediates: bool = True,
    use_pch: bool = False,
    no_implicit_headers: bool = False,
    gil_not_used: bool = False,
    *,
    headers: _Headers = "auto",
    device: Choice | None = None,
    bounds: Bounds | None = None,
) -> Any:
    """Builds code that is given as strings, and binds the C++ functions named in `functions`.

    The C++ code starts with torch/extension.h, and the CUDA code with torch/types.h, cuda.h and
    cuda_runtime.h. `headers`, `device` and `bounds` are as for `load`.
    """
    given = _given(load_inline, locals())

    def request() -> Request:
        code = inline.sources(
            name, cpp_sources, cuda_sources, functions, not no_implicit_headers, _folder(given)
        )
        return _request(given, code, device, bounds)

    on_cpu = _chose_cpu(device) and bool(cuda_sources)
    return fallback.load("load_inline", given, headers, request, needs_cpu_device=on_cpu)


if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        """These need setuptools and PyTorch's builder, which are slow to import."""
        if name in __all__:
            from handrail._call.extensions import wheels

            return getattr(wheels, name)
        if not name.startswith("__"):
            from torch.utils import cpp_extension

            if hasattr(cpp_extension, name):
                return getattr(cpp_extension, name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _import_bundle(name: str, file: str) -> None:
    """Puts an extension in the place of the module that BuildExtension wrote for it."""
    from handrail._call.load import bundles

    path = paths.absolute(os.fspath(Path(file).with_suffix(BUNDLE_SUFFIX)))
    try:
        program = loading.open_program(*bundles.prepare(bundles.content_of(path), path, None, None))
    except Error as error:
        raise ImportError(str(error), name=name, path=path) from error
    stand_in = sys.modules.pop(name)
    module = loading.start(name, program, importable=True) or stand_in
    for each in ("__file__", "__loader__", "__package__", "__spec__"):
        setattr(module, each, getattr(stand_in, each))
    sys.modules[name] = module


def _chose_cpu(device: object) -> bool:
    return place(device, has_cuda=False).on_cpu


def _given(function: Any, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Without those that have their defaults, which an older PyTorch may not know."""
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    defaults = dict(zip(reversed(names), reversed(function.__defaults__), strict=False))
    return {x: arguments[x] for x in names if x not in defaults or arguments[x] is not defaults[x]}


def _read(file: str) -> Source:
    path = Path(file)
    if path.suffix not in LANGUAGES and path.is_file():
        raise fallback.Unsupported(f"the language of {path.name} is unknown")
    source = read_file(file)
    return source._replace(language="c++") if source.language == "c" else source


def _folder(given: Mapping[str, Any]) -> str:
    """Where PyTorch would build. Its default folder has none of the user's files."""
    return paths.absolute(os.fspath(given.get("build_directory") or "/"))


def _request(
    given: Mapping[str, Any], sources: list[Source], device: object, bounds: object
) -> Request:
    lists = ("extra_cflags", "extra_cuda_cflags", "extra_ldflags", "extra_include_paths")
    cflags, cuda_cflags, ldflags, included = (given.get(each) or () for each in lists)
    return options.request(
        given["name"], sources, cflags, cuda_cflags, ldflags, included, _folder(given), device
    )._replace(bounds=bounds_of(bounds))
