"""How to read what the checks in a kernel report. Only a build or a failure needs this."""

from enum import IntEnum
from typing import Any, NamedTuple


class Finding(IntEnum):
    """What failed, and so what the number in a report is."""

    INDEX = 0
    UNSIGNED_INDEX = 1
    ADDRESS = 2
    OFFSET = 3
    SHORT_OFFSET = 4
    MISALIGNED = 5
    OVERFLOW = 6
    ASSERTION = 7


class Touch(NamedTuple):
    """One of the accesses that a check stands for."""

    offset: int
    """In bytes, from what the check tested."""
    width: int
    unit: int
    """The bytes in each of the numbers that it moves."""
    alignment: int
    stride: int
    """If it is the last of a loop's, how far it is from the one before; or else 0."""
    writes: bool
    place: str


class Site(NamedTuple):
    """A check."""

    finding: Finding
    touches: tuple[Touch, ...]
    scale: int = 1
    """The bytes in a step of an index."""
    text: str = ""
    """Of an assertion."""


class DeclaredArray(NamedTuple):
    symbol: str
    space: str
    size: int | None
    """None for dynamic shared memory."""


class Sites(NamedTuple):
    by_function: dict[int, tuple[Site, ...]]
    """The kernel's own are under 0."""
    arrays: dict[int, DeclaredArray]
    """By their tags."""
    parameters: tuple[tuple[int, int], ...]
    """For each tag from the first, a parameter's index and the pointer's offset in it."""

    def packed(self) -> bytes:
        """Compressed JSON, with each tuple as a list. Bundles store it."""
        import json
        import zlib

        plain = [list(self.by_function.items()), list(self.arrays.items()), self.parameters]
        return zlib.compress(json.dumps(plain, separators=(",", ":")).encode(), 1)

    @staticmethod
    def unpacked(content: bytes) -> "Sites":
        import json
        import zlib

        def site(finding: int, touches: list[Any], *rest: Any) -> Site:
            return Site(Finding(finding), tuple(map(Touch._make, touches)), *rest)

        by_function, arrays, parameters = json.loads(zlib.decompress(content))
        return Sites(
            {number: tuple(site(*each) for each in sites) for number, sites in by_function},
            {tag: DeclaredArray(*each) for tag, each in arrays},
            tuple((index, offset) for index, offset in parameters),
        )
