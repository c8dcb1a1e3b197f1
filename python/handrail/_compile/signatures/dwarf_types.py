"""Turns DWARF's description of a type into a CType."""

import contextlib
import math
import re
from collections.abc import Callable, Iterator
from typing import Any

from handrail._compile.binary import names
from handrail._compile.signatures import records
from handrail._types import nesting
from handrail._types.model import (
    INTEGER_STORAGE,
    VOID,
    CType,
    Field,
    integer,
    number,
    opaque,
    pointer_to,
    unsupported,
)

Entry = Any
"""A debugging information entry of pyelftools."""

_BOOLEAN, _COMPLEX, _FLOAT = 2, 3, 4
_SIGNED, _UNSIGNED = (5, 6), (7, 8, 16)
_PASSED_BY_REFERENCE = 4
_DEFAULTED_IN_CLASS = 1
_MOST_RECURSIVE = 32

_FLOAT_STORAGE = {2: "_Float16", 4: "float", 8: "double"}
_NARROW_FLOATS = {"__half": "float16", "__nv_bfloat16": "bfloat16"}
_COMPLEX_NAME = re.compile(r"complex<(float|double)>|cu(Float|Double)Complex")
_VECTOR_NAME = re.compile(
    r"(?:u?(?:char|short|int|long|longlong)|float|double|__half|__nv_bfloat16)([24])(?:_(16|32)a)?"
)


def attribute(entry: Entry, name: str, default: Any = None) -> Any:
    """Looks through to the declaration or abstract instance that `entry` completes."""
    owner = holder(entry, name)
    return owner.attributes[name].value if owner else default


def holder(entry: Entry, name: str) -> Entry | None:
    while name not in entry.attributes:
        links = entry.attributes.keys() & {"DW_AT_abstract_origin", "DW_AT_specification"}
        if not links:
            return None
        entry = entry.get_DIE_from_attribute(links.pop())
    return entry


def name_of(entry: Entry) -> str:
    return names.demangle(attribute(entry, "DW_AT_name", b"").decode(errors="replace"))


def children(entry: Entry, *tags: str) -> Iterator[Entry]:
    return (child for child in entry.iter_children() if child.tag in tags)


def _complex(name: str, size: int, alignment: int) -> CType:
    storage = f"_Complex {_FLOAT_STORAGE[size // 2]}"
    return number(name, f"complex{size * 8}", size, storage, alignment)


class _Postponed(Exception):
    """Unwinds Python's stack in a long chain of types."""


class TypeReader:
    """Reads the types of one binary. `device` says that it is a cubin."""

    def __init__(self, device: bool, is_own: Callable[[Entry], object] = bool) -> None:
        self._device, self._is_own = device, is_own
        self._known: dict[int, CType] = {}
        self._unfinished: list[Entry] = []
        """Each needs the one after it."""
        self._resumed_at = 0

    def type_of(self, entry: Entry) -> CType:
        """The type of a parameter, field or variable, or the result of a function."""
        owner = holder(entry, "DW_AT_type")
        return self.read(owner.get_DIE_from_attribute("DW_AT_type")) if owner else VOID

    def read(self, entry: Entry) -> CType:
        if entry.offset not in self._known:
            self._unfinished.append(entry)
            if len(self._unfinished) == 1:
                self._finish_all()
            elif len(self._unfinished) > self._resumed_at + _MOST_RECURSIVE:
                raise _Postponed
            else:
                self._finish_last()
        return self._known[entry.offset]

    def _finish_all(self) -> None:
        """Converts again what was postponed, from the innermost type outward."""
        while self._unfinished:
            self._resumed_at = len(self._unfinished)
            with contextlib.suppress(_Postponed):
                self._finish_last()

    def _finish_last(self) -> None:
        entry = self._unfinished[-1]
        self._known[entry.offset] = nesting.bounded(self._convert(entry))
        self._unfinished.pop()

    def _convert(self, entry: Entry) -> CType:
        match entry.tag.removeprefix("DW_TAG_"):
            case "base_type":
                return self._base(entry)
            case "typedef":
                return self._typedef(entry)
            case "const_type":
                return self._const(self.type_of(entry))
            case "volatile_type" | "restrict_type" | "atomic_type":
                return self.type_of(entry)
            case "pointer_type":
                return pointer_to(self.type_of(entry))
            case "reference_type" | "rvalue_reference_type":
                return self._reference(self.type_of(entry))
            case "enumeration_type":
                return self._enum(entry)
            case "array_type":
                return self._array(entry)
            case "structure_type" | "class_type" | "union_type":
                return self._record(entry)
            case "subroutine_type":
                return self._function(entry)
            case "unspecified_type" if name_of(entry) == "void":
                return VOID
        return unsupported(name_of(entry) or "auto", 0, "which has no Python counterpart")

    def _function(self, entry: Entry) -> CType:
        types = tuple(map(self.type_of, (entry, *children(entry, "DW_TAG_formal_parameter"))))
        function = opaque(f"{types[0].spelling} ({', '.join(x.spelling for x in types[1:])})")
        depth, parts = 1 + max(x.depth for x in types), sum(1 + x.parts for x in types)
        is_large = depth > nesting.MAX_DEPTH // 2 or parts > nesting.MAX_PARTS // 8
        if is_large or any(children(entry, "DW_TAG_unspecified_parameters")):
            return function
        return function._replace(prototype=types, depth=depth, parts=parts)

    def _base(self, entry: Entry) -> CType:
        name, size = name_of(entry), attribute(entry, "DW_AT_byte_size", 0)
        encoding = attribute(entry, "DW_AT_encoding")
        if encoding == _BOOLEAN and size == 1:
            return number("bool", "bool", 1, "bool")
        if encoding in _SIGNED + _UNSIGNED and size in INTEGER_STORAGE:
            return integer(_usual_spelling(name), size, encoding in _SIGNED)
        if name == "__bf16":
            return number(name, "bfloat16", size, name)
        if encoding == _FLOAT and size in _FLOAT_STORAGE:
            return number(name, f"float{size * 8}", size, _FLOAT_STORAGE[size])
        if encoding == _COMPLEX and size in (8, 16):
            return _complex(name, size, size // 2)
        return unsupported(name, size, "which has no Python counterpart")

    def _typedef(self, entry: Entry) -> CType:
        name, named = name_of(entry), self.type_of(entry)
        if _COMPLEX_NAME.fullmatch(name) and named.size in (8, 16):
            return _complex(name, named.size, named.size)
        alignment = attribute(entry, "DW_AT_alignment", named.alignment)
        identity = name if named.identity.startswith("unnamed ") else named.identity
        return named._replace(spelling=name, identity=identity, alignment=alignment)

    def _const(self, plain: CType) -> CType:
        if plain.const:
            return plain
        after = plain.spelling.endswith("*")
        spelling = f"{plain.spelling}const" if after else f"const {plain.spelling}"
        return plain._replace(spelling=spelling, const=True)

    def _reference(self, target: CType) -> CType:
        reference = pointer_to(target, "&")
        if target.kind == "unsupported":
            return reference._replace(problem=target.problem)
        return reference

    def _enum(self, entry: Entry) -> CType:
        name, size = _record_name(entry), attribute(entry, "DW_AT_byte_size", 4)
        values = [
            (name_of(each).rpartition("::")[2], attribute(each, "DW_AT_const_value"))
            for each in children(entry, "DW_TAG_enumerator")
        ]
        if size not in INTEGER_STORAGE:
            return unsupported(name, size, "which has no Python counterpart")
        if "DW_AT_type" in entry.attributes:
            signed = self.type_of(entry).dtype.startswith("int")
        else:  # Device code does not give the underlying type.
            negative = any(value < 0 for _, value in values)
            signed = negative or (size >= 4 and all(v < 1 << size * 8 - 1 for _, v in values))
        return integer(name, size, signed)._replace(
            identity=name, enumerators=tuple(values), foreign=not self._is_own(entry)
        )

    def _array(self, entry: Entry) -> CType:
        array = self.type_of(entry)
        for axis in reversed(list(children(entry, "DW_TAG_subrange_type"))):
            bound = axis.attributes.get("DW_AT_count") or axis.attributes.get("DW_AT_upper_bound")
            if bound is None or not ("data" in bound.form or "const" in bound.form):
                return opaque(f"{array.spelling}[]")
            length = bound.value + (bound.name == "DW_AT_upper_bound")
            element, bracket, axes = array.spelling.partition("[")
            array = CType(
                "array",
                f"{element}[{length}]{bracket}{axes}",
                f"{array.identity}[{length}]",
                array.size * length,
                array.alignment,
                array.const,
                array.dtype,
                length=length,
                problem=array.problem,
            ).holding(array)
        if "DW_AT_GNU_vector" in entry.attributes:
            return array._replace(alignment=array.size, problem="which is a SIMD register type")
        return array

    def _record(self, entry: Entry) -> CType:
        name, size = _record_name(entry), attribute(entry, "DW_AT_byte_size", 0)
        short_name = name.rpartition("::")[2]
        if "DW_AT_declaration" in entry.attributes:
            return opaque(name)
        if name in _NARROW_FLOATS:
            return number(name, _NARROW_FLOATS[name], size, "unsigned short")
        if _COMPLEX_NAME.fullmatch(short_name):
            return _complex(name, size, size if self._device else size // 2)
        if name.startswith(("std::", "thrust::")) and not name.startswith("std::array<"):
            return unsupported(name, size, "which is a C++ library class")
        self._known[entry.offset] = opaque(name)  # A field may point back at its own struct.
        fields, problem = self._fields(entry)
        if problem:
            return unsupported(name, size, problem)
        alignment = attribute(entry, "DW_AT_alignment") or _alignment(name, size, fields)
        struct = CType("struct", name, name, size, alignment)
        struct = records.laid_out(struct, fields, entry.tag == "DW_TAG_union_type")
        if not self._device and not _is_plain(entry):
            problem = "which C++ copies or destroys with code of its own"
        problem = problem or next((f.type.problem for f in fields if f.type.problem), "")
        return struct._replace(problem=problem)

    def _fields(self, entry: Entry) -> tuple[list[Field], str]:
        """A base class and an anonymous member have no name."""
        fields: list[Field] = []
        for member in children(entry, "DW_TAG_member", "DW_TAG_inheritance"):
            if "DW_AT_declaration" in member.attributes:
                continue
            if "DW_AT_bit_size" in member.attributes:
                return [], "which has bit fields"
            name, ctype = name_of(member), self.type_of(member)
            if "DW_AT_virtuality" in member.attributes or name.startswith(("_vptr", "__vptr")):
                return [], "which has virtual members"
            if ctype.problem in nesting.PROBLEMS:
                return [], ctype.problem
            if ctype.kind in ("unsupported", "opaque", "reference"):
                return [], f"which holds a {ctype.spelling}"
            is_anonymous = ctype.kind == "struct" and (not name or name.startswith("__b_"))
            if is_anonymous and ctype.problem and not ctype.group:
                return [], ctype.problem
            if not is_anonymous or ctype.fields:
                fields.append(Field("" if is_anonymous else name or "base", ctype, _offset(member)))
        return fields, ""


def _usual_spelling(name: str) -> str:
    """GCC says "long unsigned int" for "unsigned long"."""
    words = name.split()
    if len(words) > 1 and words[0] in ("long", "short"):
        words = sorted((word for word in words if word != "int"), key=lambda w: w != "unsigned")
    return " ".join(words)


def _record_name(entry: Entry) -> str:
    name = name_of(entry)
    if not name:
        return f"unnamed {entry.tag.split('_')[2]} {entry.offset}"
    while (entry := entry.get_parent()) and entry.tag != "DW_TAG_compile_unit":
        if (scope := name_of(entry)) and not scope.startswith("__cxx"):
            name = f"{scope}::{name}"
    return name


def _offset(member: Entry) -> int:
    location = attribute(member, "DW_AT_data_member_location", 0)
    if isinstance(location, int):
        return location
    # DWARF 2 has an expression: DW_OP_plus_uconst and a little-endian base 128 number.
    return sum((byte & 0x7F) << 7 * place for place, byte in enumerate(location[1:]))


def _alignment(name: str, size: int, fields: list[Field]) -> int:
    """Device code gives no alignments, so those of CUDA's vector types are known by name."""
    if vector := _VECTOR_NAME.fullmatch(name):
        return int(vector[2] or min(size, 16))
    natural = max((field.type.alignment for field in fields), default=1)
    packed = size % natural or any(field.offset % field.type.alignment for field in fields)
    return math.gcd(natural, size, *(field.offset for field in fields)) if packed else natural


def _is_plain(record: Entry) -> bool:
    """Whether C++ passes it as C would: it has no destructor or copy constructor of its own."""
    if attribute(record, "DW_AT_calling_convention") == _PASSED_BY_REFERENCE:
        return False
    constructor = name_of(record).partition("<")[0]
    for method in children(record, "DW_TAG_subprogram"):
        if attribute(method, "DW_AT_artificial"):
            continue
        if attribute(method, "DW_AT_defaulted") == _DEFAULTED_IN_CLASS:
            continue
        name = name_of(method)
        if name.startswith("~") or (name == constructor and _takes_own_type(method, record)):
            return False
    return True


def _takes_own_type(method: Entry, record: Entry) -> bool:
    for entry in list(children(method, "DW_TAG_formal_parameter"))[1:2]:
        while entry.tag != "DW_TAG_pointer_type" and "DW_AT_type" in entry.attributes:
            entry = entry.get_DIE_from_attribute("DW_AT_type")
        return bool(entry.offset == record.offset)
    return False
