"""Reads signatures and variables from the debug information of a cubin or a shared library."""

import io
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

from handrail._compile.binary import names
from handrail._compile.signatures.dwarf_types import (
    Entry,
    TypeReader,
    attribute,
    children,
    holder,
    name_of,
)
from handrail._types.model import Parameter, Signature, Variable

_CONSTANT_SPACE, _GLOBAL_SPACE = 4, 5
_PUBLIC, _PRIVATE = 1, 3
_VERSIONS_OF_C = (0x01, 0x02, 0x0C, 0x1D, 0x2C, 0x3E)
_LIBRARY_NAMESPACES = ("std", "__gnu_cxx", "cuda", "thrust", "cub", "c10", "handrail", "pybind11")
_RECORDS = ("DW_TAG_structure_type", "DW_TAG_class_type", "DW_TAG_union_type")


class DebugInfo:
    """`own_file` maps a compiler's path to the user's, or to None if the file is not theirs."""

    def __init__(self, content: bytes, own_file: Callable[[str], str | None]) -> None:
        elf: Any = ELFFile(io.BytesIO(content))  # type: ignore[no-untyped-call, unused-ignore]
        self._elf = elf
        self._device = elf["e_machine"] == "EM_CUDA"
        self._own_file = own_file
        self._files: dict[int, list[str | None]] = {}
        self.types = TypeReader(self._device, self.file_of)
        self.entries: list[Entry] = []
        """Those at file or namespace level."""
        if elf.get_section_by_name(".debug_info"):
            self._dwarf = elf.get_dwarf_info(relocate_dwarf_sections=False)
            for unit in self._dwarf.iter_CUs():
                self.entries += _flatten(unit.get_top_DIE())

    def functions(self, wanted: Callable[[str], bool], local: str = "") -> list[Signature]:
        """The functions that the user's files define, and whose symbols are `wanted`.

        `local` is the symbol of one more, which may be static. GCC describes those without it.
        """
        table = self._elf.get_section_by_name(".symtab") if local else None
        starts = [each["st_value"] for each in table.get_symbol_by_name(local)] if table else []
        found: dict[str, Signature] = {}
        for entry in self.entries:
            if entry.tag != "DW_TAG_subprogram" or "DW_AT_declaration" in entry.attributes:
                continue
            is_local = starts and self._start(entry) in starts
            symbol = local if is_local else symbol_of(entry)
            if symbol in found or not (is_local or wanted(symbol)):
                continue
            if self.file_of(entry) and not _is_method(entry):
                found[symbol] = self.signature(entry, symbol)
        return sorted(found.values(), key=lambda each: (each.file, each.line, each.symbol))

    def signature(self, entry: Entry, symbol: str) -> Signature:
        """Of a function's definition, declaration or type."""
        while "DW_AT_abstract_origin" in entry.attributes:
            entry = entry.get_DIE_from_attribute("DW_AT_abstract_origin")
        name, template_arguments = names.split(symbol)
        parameters: dict[str, Parameter] = {}
        for position, each in enumerate(_parameters(entry)):
            label = name_of(each)
            label = label if label.isidentifier() and label not in parameters else f"arg{position}"
            parameters[label] = Parameter(label, self.types.type_of(each))
        return Signature(
            name,
            symbol,
            tuple(parameters.values()),
            self.types.type_of(entry),
            kernel=self._device,
            template_arguments=template_arguments,
            variadic=any(children(entry, "DW_TAG_unspecified_parameters")),
            promotes=_is_unprototyped(entry),
            file=self.file_of(entry) or "",
            line=attribute(entry, "DW_AT_decl_line", 0),
        )

    def variables(self) -> Iterator[Variable]:
        """The user's __device__ and __constant__ variables."""
        for entry in self.entries:
            space = attribute(entry, "DW_AT_address_class")
            in_memory = space in (_CONSTANT_SPACE, _GLOBAL_SPACE)
            if entry.tag == "DW_TAG_variable" and in_memory and self.file_of(entry):
                symbol, ctype = symbol_of(entry), self.types.type_of(entry)
                yield Variable(names.demangle(symbol), symbol, ctype, space == _CONSTANT_SPACE)

    def _start(self, function: Entry) -> int | None:
        if ranges := function.attributes.get("DW_AT_ranges"):  # It has a hot and a cold part.
            parts = self._dwarf.range_lists().get_range_list_at_offset(ranges.value, function.cu)
            return getattr(parts[0], "begin_offset", None) or getattr(
                parts[0], "base_address", None
            )
        start = function.attributes.get("DW_AT_low_pc")
        return start.value if start else None

    def file_of(self, entry: Entry) -> str | None:
        """The user's file that declares it, if any does."""
        owner = holder(entry, "DW_AT_decl_file")
        if owner is None:
            return None
        if owner.cu.cu_offset not in self._files:
            paths = file_table(owner.cu, self._dwarf.line_program_for_CU(owner.cu))
            self._files[owner.cu.cu_offset] = [self._own_file(x) if x else None for x in paths]
        return self._files[owner.cu.cu_offset][int(attribute(owner, "DW_AT_decl_file"))]


def file_table(unit: Any, program: Any) -> list[str]:
    """Before DWARF 5, files count from 1 and the list of folders omits the unit's own."""
    home = attribute(unit.get_top_DIE(), "DW_AT_comp_dir", b"")
    from_one = program["version"] < 5
    folders = [home] * from_one + list(program["include_directory"])
    parts = ((home, folders[file.dir_index], file.name) for file in program["file_entry"])
    return [""] * from_one + [str(Path(*map(os.fsdecode, each))) for each in parts]


def _flatten(scope: Entry) -> Iterator[Entry]:
    for entry in scope.iter_children():
        if entry.tag != "DW_TAG_namespace":
            yield entry
        elif name_of(entry) not in _LIBRARY_NAMESPACES:
            yield from _flatten(entry)


def symbol_of(entry: Entry) -> str:
    return os.fsdecode(
        attribute(entry, "DW_AT_linkage_name")
        or attribute(entry, "DW_AT_MIPS_linkage_name")
        or attribute(entry, "DW_AT_name", b"")
    )


def _is_unprototyped(function: Entry) -> bool:
    is_c = attribute(function.cu.get_top_DIE(), "DW_AT_language") in _VERSIONS_OF_C
    return is_c and not attribute(function, "DW_AT_prototyped")


def _is_method(entry: Entry) -> bool:
    """False for one that is static and public, which is called as a free function is."""
    declaration = holder(entry, "DW_AT_name")
    if declaration is None or (record := declaration.get_parent()).tag not in _RECORDS:
        return declaration is None
    usual = _PRIVATE if record.tag == "DW_TAG_class_type" else _PUBLIC
    has_this = any(attribute(each, "DW_AT_artificial") for each in _parameters(declaration))
    return has_this or attribute(declaration, "DW_AT_accessibility", usual) != _PUBLIC


def _parameters(function: Entry) -> Iterator[Entry]:
    for entry in children(function, "DW_TAG_formal_parameter", "DW_TAG_GNU_formal_parameter_pack"):
        yield from [entry] if entry.tag == "DW_TAG_formal_parameter" else _parameters(entry)
