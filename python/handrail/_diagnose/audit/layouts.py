"""Compares one ctypes type with a C type."""

import ctypes
from collections.abc import Iterator
from typing import Any, NamedTuple

from handrail._types import unions
from handrail._types.model import CType, number

FunctionPointer: Any = ctypes._CFuncPtr  # type: ignore[attr-defined, unused-ignore]
_RECORDS = (ctypes.Structure, ctypes.Union)
_POINTER_KINDS = ("pointer", "stream")
# By the code that a simple type has in `_type_`.
_CATEGORIES = {
    **dict.fromkeys("bhilq", "signed"),
    **dict.fromkeys("BHILQ", "unsigned"),
    **dict.fromkeys("cu?", "either"),
    **dict.fromkeys("fdg", "float"),
    **dict.fromkeys("FDG", "complex"),
    **dict.fromkeys("PzZO", "pointer"),
}
_INTEGERS = ("signed", "unsigned", "either")


class Mismatch(NamedTuple):
    reason: str
    struct: tuple[type, CType] | None = None
    """The ctypes struct whose fields are at fault, and what it stands for."""


def category(declared: Any) -> str:
    """Empty for what is no ctypes type, such as an object with a `from_param` of its own."""
    if not isinstance(declared, type):
        return ""
    if issubclass(declared, ctypes._SimpleCData):
        return _CATEGORIES.get(getattr(declared, "_type_", ""), "")
    if issubclass(declared, (ctypes._Pointer, ctypes.Array, FunctionPointer)):
        return "pointer"
    return "struct" if issubclass(declared, _RECORDS) else ""


def category_in_c(ctype: CType) -> str:
    if ctype.kind in _POINTER_KINDS:
        return "pointer"
    if ctype.kind != "number":
        return ctype.kind
    if ctype.enumerators or ctype.identity in ("char", "bool"):
        return "either"
    prefixes = {"int": "signed", "uint": "unsigned", "complex": "complex"}
    return prefixes.get(ctype.dtype.rstrip("0123456789"), "float")


def compare(declared: Any, ctype: CType) -> Mismatch | None:
    """For a parameter or a result. As in C, an array stands for a pointer to its elements."""
    given, wanted = category(declared), category_in_c(ctype)
    if not given:
        return None
    if given == wanted == "pointer":
        return _compare_targets(declared, ctype.target) if ctype.target else None
    if "pointer" in (given, wanted):
        pair = ("a pointer", "a value") if given == "pointer" else ("a value", "a pointer")
        return Mismatch(" instead of ".join(pair))
    size = ctypes.sizeof(declared)
    if given == "struct" and wanted in ("struct", "complex"):
        reason = _compare_fields(declared, ctype)
        return Mismatch(reason, (declared, ctype)) if reason else None
    if wanted != "unsupported" and not ctype.group and _noun(given) != _noun(wanted):
        return Mismatch(f"{_noun(given)} instead of {_noun(wanted)}")
    if size != ctype.size:
        return Mismatch(f"{size} bytes instead of {ctype.size}")
    if {given, wanted} == {"signed", "unsigned"}:
        return Mismatch(f"{given} instead of {wanted}")
    return None


def _noun(name: str) -> str:
    return "an integer" if name in _INTEGERS else f"a {name}"


def _compare_targets(pointer: Any, target: CType) -> Mismatch | None:
    if target.kind in ("void", "opaque"):
        return None
    if (dtype := getattr(pointer, "_dtype_", None)) is not None:  # numpy.ctypeslib.ndpointer
        return _compare_dtype(dtype, target)
    element: Any = getattr(pointer, "_type_", None)
    element = ctypes.c_char if element == "z" else element
    while hasattr(element, "_length_"):
        element = element._type_
    if not category(element) or (category(element) == "struct" and not ctypes.sizeof(element)):
        return None  # c_void_p, or a struct that is kept opaque
    while target.kind == "array" and target.target:
        target = target.target
    if category(element) not in ("struct", "complex") and target.dtype:
        target = next(_parts_in_c(target))[2]  # Such as c_float for cuComplex or float4.
    if ctypes.sizeof(element) == target.size == 1:
        return None
    found = compare(element, target)
    return Mismatch(f"it points to {found.reason}") if found and not found.struct else found


def _compare_dtype(dtype: Any, target: CType) -> Mismatch | None:
    from handrail._types.records import matches

    if dtype.names:
        suits = matches(dtype, target)
    elif category_in_c(target) == "either":
        suits = dtype.kind in "iubS" and dtype.itemsize == target.size
    else:
        parts = [part.dtype for _, _, part in _parts_in_c(target)] if target.dtype else []
        suits = dtype.name in (target.dtype or "uint64", *parts[:1])
    return None if suits else Mismatch(f"it points to {dtype} instead of {target.dtype or 'that'}")


def _compare_fields(struct: Any, ctype: CType) -> str:
    """Goes by offsets, so names, nesting and explicit padding are free to differ."""
    given = dict(_parts(struct))
    size = ctypes.sizeof(struct)
    for path, offset, part in _parts_in_c(ctype):
        name = path.removeprefix(".")
        if offset not in given:
            return f"{struct.__name__} has no field at byte {offset}, where {name} is"
        is_byte = part.size == ctypes.sizeof(given[offset]) == 1
        if not is_byte and (found := compare(given[offset], part)):
            return f"{struct.__name__} differs at byte {offset}, where {name} is: {found.reason}"
    return f"{struct.__name__} has {size} bytes instead of {ctype.size}" * (size != ctype.size)


def _parts(declared: Any, start: int = 0) -> Iterator[tuple[int, Any]]:
    """The offset and type of each number and pointer inside."""
    if issubclass(declared, ctypes.Array):
        element: Any = declared._type_
        step = ctypes.sizeof(element)
        for offset in range(0, ctypes.sizeof(declared), step or 1):
            yield from _parts(element, start + offset)
    elif issubclass(declared, _RECORDS):
        for base in declared.__mro__:
            for name, field, *_ in vars(base).get("_fields_", ()):
                yield from _parts(field, start + getattr(base, name).offset)
    else:
        yield start, declared


def _parts_in_c(ctype: CType, path: str = "", start: int = 0) -> Iterator[tuple[str, int, CType]]:
    if ctype.kind == "array" and ctype.target:
        for index in range(ctype.length):
            offset = start + index * ctype.target.size
            yield from _parts_in_c(ctype.target, f"{path}[{index}]", offset)
    elif ctype.group and ctype.group.is_union and not ctype.dtype:
        return  # Any of its members may stand for it.
    elif ctype.kind == "struct":
        for name, field, offset in unions.members(ctype):
            yield from _parts_in_c(field, f"{path}.{name}" if name else path, start + offset)
    elif category_in_c(ctype) == "complex":
        half = ctype.size // 2
        part = number("", f"float{half * 8}", half, "")
        yield from ((f"{path}.real", start, part), (f"{path}.imag", start + half, part))
    else:
        yield path, start, ctype
