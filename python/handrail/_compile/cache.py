"""Keeps the results of compilers in the cache of core/cache.h.

An entry's key holds what is known beforehand: the request, the environment and the tools. The
entry lists the files that the compilers went on to read, and is used only while they are unchanged.
"""

import contextlib
import functools
import os
import pickle
import sys
from collections.abc import Callable
from typing import TypeVar, cast

from handrail import _native
from handrail._compile import cpu
from handrail._compile.light import pytorch
from handrail._compile.products import Binary, Build
from handrail._compile.request import Instance, Probe, Request
from handrail._compile.source import stamps
from handrail._compile.tools import locate
from handrail.errors import CompileError

T = TypeVar("T")

_ENVIRONMENT = (
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "LIBRARY_PATH",
    "LD_LIBRARY_PATH",
    "HANDRAIL_LIBRARY_PATH",
    "CONDA_PREFIX",
    "CUDA_HOME",
    "NVCC_CCBIN",
    "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS",
)


@functools.cache
def _own_stamps() -> list[stamps.Stamp]:
    files = [
        f"{folder}/{name}"
        for part in ("_compile", "_types")
        for folder, _, names in os.walk(f"{locate.PACKAGE}/{part}")
        if not folder.endswith("__pycache__")
        for name in names
    ]
    return [stamps.of_metadata(file) for file in sorted(files)]


def _key(subject: object) -> bytes:
    tools = [locate.find_nvcc(), locate.find_host_compiler("c"), locate.find_host_compiler("c++")]
    context = (
        [(tool, stamps.of_metadata(tool)) for tool in tools if tool],
        [os.environ.get(name) for name in _ENVIRONMENT],
        (sys.prefix, locate.PACKAGE, _own_stamps()),
    )
    return stamps.digest(ascii((subject, context)).encode())


def cached(subject: object, make: Callable[[], tuple[T, stamps.Stamps | None]]) -> T:
    """The value for `subject`, whose repr must name it in full.

    `make` returns the value with the stamps of the files that it read, or with None if it must not
    be kept. Entries are pickled: the folder is private, and holds machine code in any case.
    """
    key = _key(subject)
    with contextlib.suppress(Exception):  # There is no entry, or it is a newer Python's.
        kept, files = pickle.loads(_native.cache_get(key) or b"")
        if stamps.are_current(files):
            return cast(T, kept)
    try:
        value, read = make()
    except CompileError as error:
        from handrail._compile.tools import brevity

        brevity.shorten(error)
        raise
    if read is not None:
        _native.cache_put(key, pickle.dumps((value, read)))
    return value


def subject_of(request: Request) -> object:
    machine = os.uname()
    native = any("native" in flag for flag in request.flags)  # as in -march=native
    instructions = cpu.instruction_set() if request.on_cpu else None
    return request, machine.machine, machine.nodename if native else None, instructions


def build(request: Request) -> Build:
    def make() -> tuple[Build, stamps.Stamps | None]:
        from handrail._compile import builder

        return builder.build(request)

    built = cached(subject_of(request), make)
    if built.pytorch and built.pytorch != pytorch.version():
        return cached((subject_of(request), pytorch.version()), make)
    return built


def build_instance(
    request: Request, module: Build, instance: Instance, earlier: tuple[Binary, ...]
) -> Build:
    """`earlier` are the binaries whose variables it must share, from the oldest on."""

    def make() -> tuple[Build, stamps.Stamps | None]:
        from handrail._compile import builder

        return builder.build_instance(request, module, instance, earlier)

    return cached((module.token, instance, [each.token for each in earlier]), make)


def deduce(request: Request, module: Build, probe: Probe) -> str:
    def make() -> tuple[str, stamps.Stamps | None]:
        from handrail._compile.instances import deduction

        return deduction.deduce(request, module, probe)

    return cached((module.token, probe), make)


def build_variant(request: Request, binary: Binary) -> tuple[Binary, ...]:
    """The binary's kernels with the request's `bounds`."""

    def make() -> tuple[tuple[Binary, ...], stamps.Stamps | None]:
        from handrail._compile import variants

        return variants.build(request, binary), {}

    kept = stamps.digest(b"".join(packed for _, packed in binary.originals))
    return cached((subject_of(request), kept, binary.state), make)
