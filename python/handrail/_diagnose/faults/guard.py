"""Sets up the fault guard of src/fault/guard/guard.h."""

import ctypes
import os
import sys
from collections.abc import Iterable

from handrail import _native
from handrail.errors import Error


def install() -> None:
    """Due before any host function is called."""
    path = [each for each in sys.path if isinstance(each, str)]
    script = (
        f"import sys; sys.path[:] = {path!a}; "
        "from handrail._diagnose.faults.explain import report_fatal; report_fatal()"
    )
    _native.install_guard(os.fsencode(sys.executable or ""), script.encode())


def open_library(path: str | bytes, name: str, program: int = 0) -> ctypes.CDLL:
    """ctypes.CDLL, under the guard. `name` stands for the library in messages.

    A deferred constructor that exits or faults raises. For any other, that is fatal and explained.
    `program` is the address of the one whose kernels the constructors may launch.
    """
    install()
    task = f"the loading of {name}".encode(errors="backslashreplace").decode()
    try:
        _native.open_guarded(os.fsencode(path), task, program)
    except Error as error:
        error.args = (f"{name} did not load: {error}",)
        raise
    return ctypes.CDLL(os.fsdecode(path))


def add_aliases(aliases: Iterable[tuple[str, str]]) -> None:
    """Makes reports give the user's own paths for those in the debug information."""
    for pair in aliases:
        _native.add_fault_note(f"alias {' '.join(os.fsencode(path).hex() for path in pair)}")
