"""What a pointer that C code handed out leads to: `view` and `read` of a cell."""

import math
import operator
from pathlib import Path
from typing import Any

import numpy as np

from handrail import _native
from handrail._diagnose.faults.memory_map import MemoryMap
from handrail._frameworks.base import LEGACY_STREAM, TYPE_NAMES, check_axes
from handrail._frameworks.numpy import numpy_dtype
from handrail._frameworks.view import View
from handrail._types.model import CType, number, pointer_to
from handrail.errors import ArgumentError, BoundsError

_TEXT = pointer_to(number("char", "int8", 1, "signed char")._replace(const=True))


class _Memory:
    """Keeps the cell, and so what that points into."""

    def __init__(self, cell: _native.Cell, dtype: str, interface: dict[str, Any]) -> None:
        self._cell, self.dtype = cell, numpy_dtype(dtype)
        name = "__cuda_array_interface__" if "stream" in interface else "__array_interface__"
        setattr(self, name, interface | {"version": 3, "typestr": self.dtype.str})


def _element(cell: _native.Cell, dtype: Any) -> CType:
    pointer = cell._type
    if pointer.kind not in ("pointer", "reference") or pointer.target is None:
        raise ArgumentError(f"This is a cell of {pointer.spelling}, not a pointer. Use its .value.")
    if not cell._pointer():
        raise ArgumentError(f"This {pointer.spelling} is NULL, so there is nothing to see.")
    if dtype is None:
        if not pointer.target.size:
            raise ArgumentError(
                f"What a {pointer.spelling} points to has no known type. Name one, as in "
                'dtype="float32".'
            )
        return pointer.target
    label = (getattr(dtype, "__name__", None) or str(dtype)).removeprefix("torch.")
    if label not in TYPE_NAMES:
        raise ArgumentError(f'dtype is {dtype!r}. Pass a dtype with a width, such as "float32".')
    size = numpy_dtype(label).itemsize
    return number(label, label, size, "")._replace(const=pointer.target.const)


def _lengths(shape: Any, name: str) -> tuple[int, ...]:
    try:
        lengths = tuple(map(operator.index, shape if isinstance(shape, tuple | list) else [shape]))
    except TypeError:
        lengths = (-1,)
    if any(each < 0 for each in lengths):
        raise ArgumentError(f"{name} is {shape!r}. Pass a count of elements that is not negative.")
    return lengths


def _check_room(wanted: int, room: int | None, element: CType) -> None:
    if room is not None and wanted * element.size > room:
        raise BoundsError(
            f"The pointer leads to at most {room // element.size:,} elements, and {wanted:,} were "
            "asked for. Correct the length."
        )


def _host_room(address: int, wanted: int) -> tuple[int, bool]:
    """How many bytes can be read from `address` on, and whether those wanted can be written."""
    regions = MemoryMap(Path("/proc/self/maps").read_text(errors="replace"))
    end, writable = address, True
    while end < address + wanted and (region := regions.at(end)) and region.rights[0] == "r":
        end, writable = region.end, writable and region.rights[1] == "w"
    return end - address, writable


def view(cell: _native.Cell, shape: Any, dtype: Any = None) -> View:
    element, lengths = _element(cell, dtype), _lengths(shape, "shape")
    if not element.dtype:
        raise ArgumentError(
            f"A view holds numbers of one type, and {element.spelling} is not made of such. Copy "
            "the values with read(count)."
        )
    address, count = cell._pointer(), math.prod(lengths)
    room, owner = cell._pointee()
    _check_room(count, room, element)
    if element.kind != "number":
        lengths += (element.size // numpy_dtype(element.dtype).itemsize,)
    check_axes("The view", lengths)
    interface: dict[str, Any] = {"shape": lengths}
    if allocation := _native.device_allocation(address):
        room, writable = allocation[1] + allocation[2] - address, True
        interface["stream"] = LEGACY_STREAM
    else:
        room, writable = _host_room(address, count * element.size)
    _check_room(count, room, element)
    is_frozen = isinstance(owner, bytes) or (isinstance(owner, np.ndarray) and not owner.flags["W"])
    interface["data"] = (address, element.const or is_frozen or not writable)
    memory = _Memory(cell, element.dtype, interface)
    array = memory if allocation else np.asarray(memory).view(memory.dtype)
    return View(array, cell._pointee)


def read(cell: _native.Cell, count: Any = None, dtype: Any = None) -> Any:
    element = _element(cell, "int8" if dtype is str else dtype)
    room, _ = cell._pointee()
    if count is None and (dtype is str or element.identity == "char"):
        text = _native.pointer_value(_TEXT, cell._pointer())
        if not isinstance(text, str):
            raise ArgumentError("It points to no string that the host can read. Give a count.")
        return text
    (length,) = _lengths(1 if count is None else [count], "count")
    _check_room(length, room, element)
    is_text = element.kind == "pointer" and element.target and element.target.identity == "char"
    values = cell._read(_TEXT if is_text else element, length)
    return values[0] if count is None else values
