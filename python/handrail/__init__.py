"""Call CUDA from Python without segfaults."""

import atexit as _atexit
import os as _os
import sys as _sys
import typing as _typing

try:
    from handrail import _native
except ImportError as _error:
    _error.add_note(
        "This process has loaded another release's libhandrail, as a preloaded drop-in does. Use "
        "the drop-ins that `handrail doctor` names, or install the same release of both."
        if "HANDRAIL_PRIVATE" in str(_error)
        else f"The extension in {__path__[0]} is missing or does not load. Install handrail again "
        "with pip, or in a checkout run `make build`."
    )
    raise
from handrail._call.bind import bind
from handrail._call.escapes import address, strided
from handrail._call.load import load, variable
from handrail._call.outputs import output
from handrail._diagnose.audit import audit
from handrail._diagnose.checked import checked, synchronize
from handrail._frameworks.view import View, view
from handrail._native import Cell
from handrail._ops.gradient import rgb_gradient
from handrail._ops.matmul import gemm, matmul
from handrail._ops.workspace import release_workspace
from handrail.errors import (
    AbortError,
    ArgumentError,
    BoundsError,
    CompileError,
    CompileWarning,
    DeviceError,
    DeviceMemoryError,
    Error,
    LibraryError,
    MemoryFault,
    NoDeviceError,
    OutOfMemoryError,
    RaceError,
)

if _typing.TYPE_CHECKING:
    from handrail._call.bind.library import Library
    from handrail._call.function import Function
    from handrail._call.load.module import Module
    from handrail._call.namespace import Namespace

_IMPORTED_ON_USE = {
    "Function": "handrail._call.function",
    "Library": "handrail._call.bind.library",
    "Module": "handrail._call.load.module",
    "Namespace": "handrail._call.namespace",
}

__all__ = [
    "AbortError",
    "ArgumentError",
    "BoundsError",
    "Cell",
    "CompileError",
    "CompileWarning",
    "DeviceError",
    "DeviceMemoryError",
    "Error",
    "Function",
    "Library",
    "LibraryError",
    "MemoryFault",
    "Module",
    "Namespace",
    "NoDeviceError",
    "OutOfMemoryError",
    "RaceError",
    "View",
    "address",
    "audit",
    "bind",
    "checked",
    "gemm",
    "load",
    "matmul",
    "output",
    "release_workspace",
    "rgb_gradient",
    "strided",
    "synchronize",
    "variable",
    "view",
]
__version__: str = _native.version


if not _typing.TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        if name not in _IMPORTED_ON_USE:
            raise AttributeError(f"module 'handrail' has no attribute {name!r}")
        return getattr(__import__(_IMPORTED_ON_USE[name], fromlist=[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


# OpenBLAS, NVRTC and cuBLAS may come as wheels.
for _folder in _sys.path:
    if isinstance(_folder, str | _os.PathLike) and _os.path.isabs(_folder):  # noqa: PTH117
        _native.add_library_root(_os.fsencode(_folder))
_atexit.register(_native.prepare_for_exit)
_atexit.register(_native.report_at_exit)
