"""Chooses between the light headers and PyTorch's own builder."""

import contextlib
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from handrail._call.extensions import binding, loading
from handrail._call.load import origins, warning
from handrail._compile import cache, devices
from handrail._compile.request import Request
from handrail.errors import ArgumentError, CompileError

_NOT_LIGHT = ("sycl_sources", "with_sycl", "is_standalone")
_ARCHITECTURES = "TORCH_CUDA_ARCH_LIST"
_ONLY_LIGHT = "Kernels run on the CPU only with the light headers."


class Unsupported(Exception):
    """The light headers cannot serve, and PyTorch's might. The first line says why."""


def load(
    builder: str,
    arguments: Mapping[str, Any],
    headers: str,
    request: Callable[[], Request],
    *,
    needs_cpu_device: bool,
) -> Any:
    """`builder` names PyTorch's function, and `arguments` are those that were given for it."""
    if headers not in ("auto", "light", "torch"):
        raise ArgumentError(f'headers is {headers!r}. Pass "auto", "light" or "torch".')
    if headers == "torch" and needs_cpu_device:
        raise ArgumentError(f'{_ONLY_LIGHT} Pass headers="auto", or device="cuda".')
    if headers != "torch":
        try:
            return _with_light_headers(arguments, request)
        except Unsupported as obstacle:
            if needs_cpu_device:
                raise CompileError(
                    f'{obstacle}\n{_ONLY_LIGHT} If the code is right, pass device="cuda".'
                ) from None
            if headers == "light":
                raise CompileError(
                    f'{obstacle}\nIf the code is right, pass headers="auto" to use PyTorch\'s '
                    "own headers where the light ones fall short."
                ) from None
            why = re.sub(r"^\S*/|(fatal )?error: ", "", str(obstacle).partition("\n")[0])
        warning.at_caller(
            f"{arguments['name']} is built by PyTorch, so its calls and launches are not checked. "
            f"With the light headers: {why}"
        )
    from torch.utils import cpp_extension

    function = getattr(cpp_extension, builder)
    # `handrail run --extensions` hides PyTorch's function.
    copies = {name: _for_pytorch(each) for name, each in arguments.items()}
    with architectures_without_gpu([devices.ARCHITECTURE_WITHOUT_GPU]):
        return getattr(function, "handrail_replaced", function)(**copies)


@contextlib.contextmanager
def architectures_without_gpu(architectures: Sequence[str]) -> Iterator[None]:
    """With no GPU to ask and none named, PyTorch's builder raises a bare IndexError."""
    import torch

    named = os.environ.get(_ARCHITECTURES)
    if named not in (None, "", "native") or torch.cuda.device_count():
        yield
        return
    os.environ[_ARCHITECTURES] = ";".join(f"{devices.number(x) / 10}" for x in architectures)
    try:
        yield
    finally:
        if named is None:
            os.environ.pop(_ARCHITECTURES, None)
        else:
            os.environ[_ARCHITECTURES] = named


def _for_pytorch(argument: object) -> object:
    """It takes only lists and strings, and edits the lists."""
    if isinstance(argument, list | tuple):
        return list(map(_for_pytorch, argument))
    return os.fspath(argument) if isinstance(argument, os.PathLike) else argument


def _with_light_headers(arguments: Mapping[str, Any], make_request: Callable[[], Request]) -> Any:
    import torch

    if torch.version.hip:
        raise Unsupported("ROCm is not supported")
    for name in filter(arguments.get, _NOT_LIGHT):
        raise Unsupported(f"{name} is not supported")
    request, verbose = make_request(), arguments.get("verbose")
    if verbose:
        print(f"Building {request.extension} with handrail's light headers", file=sys.stderr)
    try:
        build = cache.build(request)
    except ArgumentError as error:  # A flag that only PyTorch's builder takes.
        raise Unsupported(str(error)) from None
    if build.obstacle:
        raise Unsupported(build.obstacle)
    if verbose:
        warning.warn(build.warnings)
    wants_module = arguments.get("is_python_module", True)
    program = loading.open_program(request, build)
    module = loading.start(request.extension, program, importable=wants_module)
    if wants_module and module is None:
        raise Unsupported("there is no PYBIND11_MODULE")
    if not wants_module:
        return loading.path_of(program)
    device = "auto" if request.lacks_gpu else "cpu" if request.on_cpu else "cuda"
    origin = origins.of_sources(request, build, request.architectures, device)
    _by_token[build.token] = binding.pickled_as(module, unpickled, origin)
    return module


_by_token: dict[str, Any] = {}


def unpickled(origin: origins.Origin) -> Any:
    """Pickles hold this function's name, so it must stay where it is."""
    if origin["token"] not in _by_token:
        request, build = origins.rebuilt(origin)
        program = loading.open_program(request, build)
        module = loading.start(request.extension, program, importable=True)
        _by_token[origin["token"]] = binding.pickled_as(module, unpickled, origin)
    return _by_token[origin["token"]]
