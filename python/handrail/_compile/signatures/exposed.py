"""Describes a binary's global variables, and what keeping.py has kept in it."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from handrail._compile.binary import elf, names
from handrail._compile.binary.object_file import ObjectFile
from handrail._compile.signatures import questions
from handrail._compile.signatures.dwarf import DebugInfo, symbol_of
from handrail._compile.signatures.dwarf_types import Entry, attribute, name_of
from handrail._compile.signatures.keeping import Kept
from handrail._compile.source import outline
from handrail._types.model import CType, Global, Signature

_MAY_BE_FOR_HOST = re.compile(r"__host__|HOST")  # or a macro for it


def _variables(info: DebugInfo) -> dict[str, Entry]:
    return {
        symbol_of(entry): entry
        for entry in info.entries
        if entry.tag == "DW_TAG_variable" and "DW_AT_declaration" not in entry.attributes
    }


def _data(library: bytes) -> set[str]:
    table = ObjectFile(library, elf.DYNAMIC_SYMBOL_TABLE).symbols
    return {each.name for each in table if each.section and each.type == elf.OBJECT}


def _targets(info: DebugInfo, library: bytes, kept: Sequence[Kept]) -> Iterator[tuple[Kept, CType]]:
    variables, exported = (_variables(info), _data(library)) if kept else ({}, set())
    for each in kept:
        is_there = each.symbol in variables and each.symbol in exported
        if is_there and (target := info.types.type_of(variables[each.symbol]).target):
            yield each, target


def _is_plain(ctype: CType) -> bool:
    return bool(ctype.size) and not ctype.problem


def _types(signature: Signature) -> tuple[str, ...]:
    return tuple(each.type.identity for each in signature.parameters)


def functions(
    info: DebugInfo, library: bytes, kept: Sequence[Kept], public: Iterable[Signature]
) -> list[Signature]:
    """The kept ones, less those that would only hide or repeat one that is `public`."""
    kept = [each for each in kept if each.kind == "function"]
    definitions: dict[str, list[Entry]] = {}
    for entry in info.entries if kept else ():
        if entry.tag == "DW_TAG_subprogram" and "DW_AT_declaration" not in entry.attributes:
            definitions.setdefault(name_of(entry), []).append(entry)
    taken = {(each.name, _types(each)) for each in public}
    found: dict[object, Signature] = {}
    for each, function in _targets(info, library, kept):
        described = [
            info.signature(entry, each.symbol)._replace(name=each.name)
            for entry in definitions.get(each.name.rpartition("::")[2], ())
            if info.file_of(entry) == each.file
            and 0
            <= attribute(entry, "DW_AT_decl_line", 0) - each.definition.line
            <= each.definition.text.count("\n")
        ]
        wanted = tuple(x.identity for x in function.prototype[1:])
        for signature in described:
            is_it = _types(signature) == wanted or not function.prototype or len(described) == 1
            if is_it and (signature.name, _types(signature)) not in taken:
                found.setdefault((each.name, each.file, _types(signature)), signature)
                break
    return list(found.values())


def without_device_functions(
    signatures: list[Signature], texts: Mapping[str, bytes]
) -> list[Signature]:
    """nvcc gives each __device__ function a stand-in on the host, which only exits."""
    files = {each.file for each in signatures}
    places = {
        (file, each.name, line)
        for path, text in texts.items()
        if b"__device__" in text and (file := os.path.realpath(path)) in files
        for each in outline.with_members(outline.definitions(outline.unfenced(text)))
        if "__device__" in each.head and not _MAY_BE_FOR_HOST.search(each.head)
        for line in range(each.line, each.line + each.text.partition("{")[0].count("\n") + 1)
    }
    return [each for each in signatures if (each.file, each.name, each.line) not in places]


def host_variables(
    info: DebugInfo, library: bytes, kept: Sequence[Kept], on_device: Iterable[str]
) -> tuple[Global, ...]:
    """Host code has a stand-in for each variable `on_device`, which is left out."""
    exported, hidden = _data(library), set(on_device)
    found = [
        Global(names.demangle(symbol), symbol, info.types.type_of(entry))
        for symbol, entry in _variables(info).items()
        if symbol in exported and info.file_of(entry) and names.demangle(symbol) not in hidden
    ]
    hidden |= {each.name for each in found}
    seen = set()
    for each, ctype in _targets(info, library, [x for x in kept if x.kind != "function"]):
        # Each file has its own copy of a header's static variable.
        key = (each.name, each.file if ctype.const else each.symbol.rpartition("_")[0])
        if each.name not in hidden and key not in seen:
            seen.add(key)
            found.append(Global(each.name, each.symbol, ctype))
    return tuple(each for each in found if _is_plain(each.type))


def constants(info: DebugInfo, cubin: bytes, kept: Sequence[Kept]) -> tuple[Global, ...]:
    """Those of which `with_copies` has made a copy."""
    if not kept:
        return ()
    variables, contents = _variables(info), questions.contents(cubin)
    found = {
        each.name: Global(
            each.name, "", info.types.type_of(variables[each.symbol]), contents[each.symbol]
        )
        for each in kept
        if each.symbol in variables and each.symbol in contents
    }
    return tuple(x for x in found.values() if _is_plain(x.type) and not x.type.has_pointers)
