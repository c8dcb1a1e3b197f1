"""What `kernel.info` gives."""

from typing import NamedTuple

from handrail._call import writes
from handrail._call.overload import Overload


class KernelInfo(NamedTuple):
    """What the compilers made of a kernel. The figures are None on the CPU."""

    registers: int | None
    """For each thread."""
    spills: int | None
    """The bytes of each thread's local memory: spilled registers and local arrays."""
    bounds: str
    writes: tuple[str, ...]
    """The pointers that it may write through."""
    unchecked: tuple[str, ...]
    """Each access that could not be given a bounds check, with its line."""


def of(overload: Overload, mode: int) -> KernelInfo:
    assert overload.owner
    symbol, binaries = overload.signature.symbol, overload.owner.with_bounds(mode)
    used = next((x for each in binaries for x in each.resources if x.symbol == symbol), None)
    checks = [x for each in binaries for x in each.checks if x.symbol == symbol]
    return KernelInfo(
        used and used.registers,
        used and used.local,
        binaries[0].bounds,
        tuple(dict.fromkeys(writes.written(writes.as_used(overload.signature, overload.checks)))),
        tuple(dict.fromkeys(line for each in checks for line in each.unchecked)),
    )
