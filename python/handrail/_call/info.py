"""What `kernel.info` gives."""

from typing import NamedTuple

from handrail import _native
from handrail._call import writes
from handrail._call.overload import Overload
from handrail.errors import NoDeviceError


class KernelInfo(NamedTuple):
    """What the compilers made of a kernel. A figure is None where its device has none."""

    registers: int | None
    """For each thread."""
    spills: int | None
    """The bytes of each thread's local memory: spilled registers and local arrays."""
    shared: int | None
    """The bytes of shared memory that it declares."""
    occupancy: float | None
    """The share of a multiprocessor's threads that its blocks can fill, as it is configured."""
    bounds: str
    writes: tuple[str, ...]
    """The pointers that it may write through."""
    unchecked: tuple[str, ...]
    """Each access that could not be given a bounds check, with its line."""


def of(function: _native.Function, overload: Overload) -> KernelInfo:
    assert overload.owner and overload.program
    symbol, binaries = overload.signature.symbol, overload.owner.with_bounds(function._bounds)
    try:
        loaded: tuple[int | None, float | None] = function._occupancy(overload.program, symbol)
    except NoDeviceError:
        loaded = None, None
    used = next((x for each in binaries for x in each.resources if x.symbol == symbol), None)
    checks = [x for each in binaries for x in each.checks if x.symbol == symbol]
    return KernelInfo(
        used and used.registers,
        used and used.local,
        *loaded,
        binaries[0].bounds,
        tuple(dict.fromkeys(writes.written(writes.as_used(overload.signature, overload.checks)))),
        tuple(dict.fromkeys(line for each in checks for line in each.unchecked)),
    )
