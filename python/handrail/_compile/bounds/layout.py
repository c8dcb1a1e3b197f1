"""The hidden last parameter of a checked kernel. src/core/bounds.h declares the same layout."""

import struct
from enum import IntEnum
from typing import NamedTuple

from handrail._compile.ptx.model import Variable

PARAMETER = "__hr_bounds"
# Its head, and each extent after that.
RECORD, LAUNCH, FLAG, TABLE, TABLE_COUNT, HEAD_SIZE = 0, 8, 16, 24, 32, 40
FROM, BEGIN, SIZE, EXTENT_SIZE = 0, 8, 16, 64
TABLE_ROOM = 16
"""A table of more extents lies in device memory, and not in the parameter."""


class Lookups(IntEnum):
    """Which pointers the kernel reads from memory, and so must find in the table."""

    NONE = 0
    GLOBAL = 1
    ANY = 2
    """Its own parameters too, which it may have put in local or shared memory."""


class Limits(NamedTuple):
    """Asks the host for the least and greatest value at which some bytes lie in an extent."""

    extent: int
    low: int
    high: int
    alignment: int
    scale: int = 0
    """If it is not 0, the value is a 32-bit index of this many bytes from the pointer."""
    is_signed: bool = False


def parameter(name: str, size: int) -> Variable:
    return Variable(name, "param", "b8", size, 8, "", "", f".param .align 8 .b8 {name}[{size}]")


class Layout:
    """It grows as the checks are written. Its extents must all be known first."""

    def __init__(self, pointers: list[tuple[int, int, bool]]) -> None:
        self.pointers = pointers
        """For each extent, a parameter's index, an offset in it, and if it is sure to be one."""
        self.limits: dict[Limits, int] = {}
        self._end = HEAD_SIZE + EXTENT_SIZE * len(pointers)

    def offset_of(self, limits: Limits) -> int:
        if limits not in self.limits:
            self.limits[limits] = self._end
            self._end += 8 if limits.scale else 16
        return self.limits[limits]

    def size(self, lookups: Lookups) -> int:
        return self._end + TABLE_ROOM * EXTENT_SIZE * bool(lookups)

    def packed(self, parameter_count: int, lookups: Lookups) -> bytes:
        numbers = [
            self.size(lookups),
            parameter_count,
            len(self.pointers),
            len(self.limits),
            lookups,
        ]
        numbers += [number for each in self.pointers for number in each]
        numbers += [number for each, offset in self.limits.items() for number in (offset, *each)]
        return struct.pack(f"{len(numbers)}q", *numbers)
