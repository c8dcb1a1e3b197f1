"""Which pointers a kernel of an extension writes through."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from handrail._call import writes
from handrail._types.model import CType

Slot = tuple[int, int]
"""A parameter's index, and the offset of a pointer in it."""


class Access(NamedTuple):
    written: tuple[Slot, ...]
    read: tuple[Slot, ...]
    is_blind: bool
    """Whether it may also write through pointers that are in neither."""


@functools.cache
def access_of(owner: Any, symbol: str) -> Access:
    checks = [each for each in owner.binary.checks if each.symbol == symbol]
    signature = next((x for x in owner.binary.signatures if x.kernel and x.symbol == symbol), None)
    found = {slot for each in checks for slot in (*each.written, *(each.perhaps_written or ()))}
    is_blind = any(each.perhaps_written is None for each in checks)
    if signature is None:  # a library's, such as CUB's
        return Access(tuple(found), (), is_blind or not checks)
    read = []
    for index, parameter in enumerate(writes.as_used(signature, checks).parameters):
        is_blind |= not checks and parameter.type.kind in ("opaque", "unsupported")
        for offset, target in _pointers(parameter.type, 0):
            is_blind |= not checks and target.has_pointers
            if target.const:
                read.append((index, offset))
            else:
                found.add((index, offset))
    return Access(tuple(found), tuple(read), is_blind)


def _pointers(ctype: CType, offset: int) -> Iterator[tuple[int, CType]]:
    """The offset and target of each."""
    if ctype.kind in ("pointer", "reference") and ctype.target:
        yield offset, ctype.target
    elif ctype.kind == "array" and ctype.target and ctype.target.has_pointers:
        for at in range(ctype.length):
            yield from _pointers(ctype.target, offset + at * ctype.target.size)
    for field in ctype.fields:
        yield from _pointers(field.type, offset + field.offset)
