"""Makes typed cells."""

import ctypes
import re
from collections.abc import Iterable, Iterator
from typing import Any

from handrail import _native
from handrail._types.model import (
    VOID,
    CType,
    Default,
    Parameter,
    Signature,
    integer,
    number,
    pointer_to,
)
from handrail._types.nesting import MAX_DEPTH, bounded
from handrail.errors import ArgumentError

_INTEGERS = {"char": 1, "short": 2, "int": 4, "long": 8, "long long": 8}


def _built_in() -> Iterator[CType]:
    yield from (VOID, number("bool", "bool", 1, "bool"), integer("size_t", 8, False))
    yield from (number("float", "float32", 4, "float"), number("double", "float64", 8, "double"))
    yield from (integer("unsigned", 4, False), integer("signed char", 1, True))
    for name, size in _INTEGERS.items():
        yield from (integer(name, size, True), integer(f"unsigned {name}", size, False))
        yield integer(f"int{size * 8}_t", size, True)
        yield integer(f"uint{size * 8}_t", size, False)


def types_in(signatures: Iterable[Signature]) -> Iterator[CType]:
    """Every type that the signatures mention, however deep."""
    pending = [
        ctype
        for signature in signatures
        for ctype in (signature.result, *(each.type for each in signature.parameters))
    ]
    seen = set()
    while pending:
        ctype = pending.pop()
        if id(ctype) not in seen:
            seen.add(id(ctype))
            yield ctype
            pending += [each.type for each in ctype.fields]
            pending += [ctype.target] if ctype.target else []


def cell_holding(ctype: CType, content: bytes) -> _native.Cell:
    """`content` is a value as it lies in memory."""
    memory = ctypes.create_string_buffer(content, max(ctype.size, len(content)))
    cell = _native.Cell(ctype)
    cell.value = _native.Cell(ctype, ctypes.addressof(memory))
    return cell


def default_of(default: Default, parameter: Parameter) -> Any:
    """What stands in for the argument."""
    if not isinstance(default.value, bytes):
        return default.value
    ctype = parameter.type
    cell = cell_holding(ctype.target or ctype, default.value)  # It may be a const reference.
    return cell.value if cell._type.kind == "number" else cell


def new_cell(type_name: str, value: Any, known: Iterable[CType]) -> _native.Cell:
    """A cell of a built-in type, of one of the `known` types, or of a pointer to either."""
    if not isinstance(type_name, str):
        raise ArgumentError(f'type_name must be a string, such as "int", not {type_name!r}.')
    if type_name.count("*") > MAX_DEPTH:
        raise ArgumentError(
            f"type_name has {type_name.count('*'):,} levels of pointers, and the limit is "
            f'{MAX_DEPTH}. Make a cell of "void *".'
        )
    # A struct that points to itself is also listed as opaque, so the defined ones come last.
    listed = sorted((*_built_in(), *known), key=lambda each: each.kind != "opaque")
    types = {each.spelling.removeprefix("const "): each for each in listed}
    words = re.sub(r"\b(const|struct|enum)\b|\*", " ", type_name).split()
    ctype = types.get(" ".join(words))
    if ctype is None:
        raise ArgumentError(
            f"The type {type_name!r} is unknown. Name a built-in type, or one that a function uses."
        )
    ctype = ctype._replace(spelling=" ".join(words), const=False)
    if "*" in type_name and type_name.lstrip().startswith("const"):
        ctype = ctype._replace(spelling=f"const {ctype.spelling}", const=True)
    for _ in range(type_name.count("*")):
        ctype = bounded(pointer_to(ctype))
    if ctype.size == 0:
        raise ArgumentError(f'{type_name} has no known size. Make a cell of "{type_name} *".')
    cell = _native.Cell(ctype)
    if value is not None:
        cell.value = value
    return cell
