"""Translates PTX to C, and builds it into a library for src/cpu/machine to run."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from handrail import _native

if TYPE_CHECKING:
    from handrail._compile.tools.workspace import Workspace


class CpuCode(NamedTuple):
    library: bytes
    refusals: dict[str, str]
    """Why a kernel cannot run on the CPU, by its symbol."""


def instruction_set() -> str:
    """What the CPU must have to run a library that is built here."""
    return "avx2" if _native.cpu_has_avx2() else "baseline"


def build(space: "Workspace", ptx: Sequence[str]) -> CpuCode:
    """Several texts are linked together."""
    from handrail._compile.cpu import compiler, library

    needs_avx2 = instruction_set() == "avx2"
    source = library.translate(space, ptx, needs_avx2)
    return CpuCode(compiler.build(space, source, needs_avx2), source.refusals)
