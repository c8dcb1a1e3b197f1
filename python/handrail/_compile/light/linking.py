"""The libraries that an extension gets through libtorch, and so may not name by itself."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from handrail._compile.binary import symbols
from handrail._compile.tools import cpu_runtime, known_libraries, locate
from handrail.errors import CompileError

_OF_CUDA = re.compile(r"cu[a-z]*[A-Z]|npp|nccl|dlv?sym")
# Without a handle of its own, cuBLAS works on PyTorch's stream.
_SEEN = re.compile(
    r"cuda(LaunchKernel(_ptsz)?$|(Get|PeekAt)LastError|GetError|[GS]etDevice|Func|Occupancy"
    r"|Device(GetAttribute|Synchronize))|cublas([A-Z]gem[mv](_v2|\w*Batched)|Gemm\w*Ex|GetStatus)"
)


def implicit_libraries(objects: Iterable[Path], named: list[str], on_cpu: bool) -> list[str]:
    """The files of those that `objects` use. `named` are the user's shared libraries."""
    for path in named:
        if any(
            each.startswith(("libc10", "libtorch")) for each in symbols.dependencies(path).needed
        ):
            raise CompileError(f"error: {path} is built with PyTorch's own headers")
    used = symbols.undefined(objects)
    needed = (
        name
        for name, start in known_libraries.PREFIXES.items()
        if any(re.match(start, x) for x in used)
    )
    return [_file(name) for name in needed if not (on_cpu and cpu_runtime.replaces(name))]


def only_launches(objects: Iterable[Path]) -> bool:
    """Whether they can give a stream no work that handrail does not see, such as a copy."""
    return not any(_OF_CUDA.match(x) and not _SEEN.match(x) for x in symbols.undefined(objects))


def _file(name: str) -> str:
    """PyTorch's own copy comes first, since its handles mean nothing to another."""
    mapped = os.fsdecode(Path("/proc/self/maps").read_bytes())
    if loaded := re.findall(rf" (/.*/lib{name}(?:-\w+)?\.so[.\d]*)$", mapped, re.MULTILINE):
        import torch

        home = os.path.realpath(torch.__path__[0])
        return str(max(loaded, key=lambda path: len(os.path.commonpath([path, home]))))
    return locate.library(name)
