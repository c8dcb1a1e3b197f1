"""Constants and host variables, as attributes of a module or library."""

import ctypes
from typing import Any

from handrail import _native
from handrail._call import opening
from handrail._call.cells import cell_holding
from handrail._types.model import KEPT, CType, Global, pointer_to
from handrail.errors import ArgumentError

_cells: dict[tuple[int, CType], _native.Cell] = {}
"""A variable outlives its module, and so must what Python has made it point to."""


def address_of(library: ctypes.CDLL, symbol: str) -> int:
    """Of a function or variable, which may be one that only a generated pointer leads to."""
    address = opening.address_in(library, symbol)
    return ctypes.c_size_t.from_address(address).value if symbol.startswith(KEPT) else address


def value_of(variable: Global, address: int) -> Any:
    """A constant's value, or else a cell that is the variable itself."""
    ctype = variable.type
    if not address:
        return _copy(cell_holding(ctype, variable.content))
    if ctype.kind == "array" and ctype.target and not ctype.length:
        return _native.pointer_value(pointer_to(ctype.target), address)
    if not ctype.const:
        return _cells.setdefault((address, ctype), _native.Cell(ctype, address))
    if ctype.kind in ("pointer", "stream"):
        return _native.pointer_value(ctype, ctypes.c_size_t.from_address(address).value)
    if ctype.kind == "array" and ctype.target and ctype.target.identity == "char":
        text, ending, rest = ctypes.string_at(address, ctype.size).partition(b"\0")
        if ending and not any(rest):
            return text.decode(errors="surrogateescape")
    return _copy(_native.Cell(ctype, address))


def _copy(cell: _native.Cell) -> Any:
    value = cell.value
    return value.copy() if isinstance(value, dict | list) else value


def view_of(variable: Global, address: int) -> Any:
    """With the shape that a device variable's has."""
    ctype, shape = variable.type, []
    if not address or not ctype.size:
        raise ArgumentError(
            f"{variable.name} has no memory of a known size. Read it as an attribute."
        )
    while ctype.kind == "array" and ctype.target:
        shape.append(ctype.length)
        ctype = ctype.target
    pointer = pointer_to(ctype._replace(const=variable.type.const, identity=""))
    cell = _native.pointer_value(pointer, address)
    if ctype.dtype:
        return cell.view(shape or ([1] if ctype.kind == "number" else []))
    return (
        cell.view(shape or [1], "uint64")
        if ctype.target
        else cell.view([*shape, ctype.size], "uint8")
    )
