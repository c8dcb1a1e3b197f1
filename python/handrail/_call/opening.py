"""Loads shared libraries into this process, under the fault guard."""

import contextlib
import ctypes
import functools
import os

from handrail import _native
from handrail._compile.source import stamps
from handrail._compile.tools.float_modes import float_modes_kept
from handrail._diagnose.faults import guard
from handrail.errors import CompileError


def open_file(path: str, name: str, program: int = 0) -> ctypes.CDLL:
    """As guard.open_library. Raises OSError with what the loader said."""
    with float_modes_kept():
        return guard.open_library(path, name, program)


def open_built(content: bytes, name: str = "the module", program: int = 0) -> ctypes.CDLL:
    """Loads a library from a file named after its content, so no edit is ever missed."""
    key = b"library" + stamps.digest(content)
    if _native.cache_holds(key, content) or _native.cache_put(key, content):
        # The entry may just have been evicted, or its file system may forbid execution.
        with contextlib.suppress(OSError):
            return open_file(_native.cache_path(key), name, program)
    try:
        return open_file(_memory_file(content), name, program)
    except OSError as error:
        raise CompileError(f"The code compiled, but did not load: {error}") from None


def address_in(library: ctypes.CDLL, symbol: str) -> int:
    """Raises AttributeError if the library does not export the symbol."""
    return ctypes.cast(library[symbol], ctypes.c_void_p).value or 0


@functools.cache
def _memory_file(content: bytes) -> str:
    """The descriptor stays open, because the loader knows a library by its path."""
    descriptor = os.memfd_create(f"handrail-{stamps.digest(content).hex()[:24]}")
    with os.fdopen(descriptor, "wb", closefd=False) as file:
        file.write(content)
    return f"/proc/self/fd/{descriptor}"
