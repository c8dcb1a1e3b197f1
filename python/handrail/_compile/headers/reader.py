"""Reads a header's functions, types and constants from the debug information of its probes."""

import os
import struct
from collections.abc import Iterator
from pathlib import Path

from handrail._compile.headers import probes
from handrail._compile.headers.packed import Packed
from handrail._compile.headers.probes import MACRO, REAL, VARIABLE
from handrail._compile.products import Header
from handrail._compile.request import Request, Source
from handrail._compile.signatures import questions, refinement, trampolines
from handrail._compile.signatures.dwarf import DebugInfo
from handrail._compile.signatures.dwarf_types import Entry, TypeReader, attribute, children, name_of
from handrail._compile.source import outline, reading
from handrail._compile.source.includes import Includes
from handrail._compile.source.stamps import Stamps
from handrail._compile.tools.workspace import Workspace
from handrail._types.model import CType, Global, Parameter, Signature, pointer_to
from handrail.errors import CompileError

_NAMED_TYPES = ("DW_TAG_typedef", "DW_TAG_structure_type", "DW_TAG_enumeration_type")


class _HeaderTypes(TypeReader):
    def _typedef(self, entry: Entry) -> CType:
        """A void * that is called a handle becomes a type of its own."""
        ctype = super()._typedef(entry)
        is_void = ctype.target is not None and ctype.target.kind == "void"
        if is_void and "handle" in ctype.spelling.lower():
            target = CType("opaque", f"*{ctype.spelling}", f"*{ctype.spelling}")
            return pointer_to(target)._replace(spelling=ctype.spelling)
        return ctype


def read(path: str, root: str, request: Request) -> tuple[Header, Stamps]:
    with Workspace(request) as space:
        empty_places = _empty_places(space, path)  # First, since it refuses endless headers.
        try:
            probed = probes.probe(space, path, root)
        except CompileError as error:
            raise CompileError(
                f"The header {path} did not compile as C. If it needs a folder, a macro or another "
                f"header first, pass include_dirs or flags.\n{error}"
            ) from None
        info = DebugInfo(probed.binary, lambda _: None)
        info.types = _HeaderTypes(device=False)
        entries = {name_of(each): each for each in info.entries if each.tag == "DW_TAG_subprogram"}
        functions = {
            name: _signature(info, entries[name], parameters)
            for name, parameters in probed.functions.items()
            if name in entries
        }
        building = space.jobs.submit(trampolines.build, list(functions.values()), space, False)
        refined = refinement.refined(
            list(functions.values()),
            lambda each: outline.Declared(
                outline.items(probed.lists.get(each.name, "")), set(), []
            ),
            lambda asked: questions.ask(probed.compile_with, asked),
        )
        types = {
            name_of(entry): info.types.read(entry)
            for entry in info.entries
            if entry.tag in _NAMED_TYPES and name_of(entry)[:1].isalpha()
        }
        header = Header(
            path,
            Packed(dict(zip(functions, refined, strict=True))),
            {name: to for name, to in probed.macros.items() if to in functions and to != name},
            dict(_constants(info, probed)),
            Packed(types),
            building.result(),
            Packed(dict(_variables(info))),
        )
        return header, empty_places | space.stamps


def _empty_places(space: Workspace, path: str) -> Stamps:
    """Where a new file would hide one that the header includes."""
    try:
        source = Source(path, str(Path(path).parent), reading.read(path), "c")
    except OSError as error:
        raise CompileError(f"The header {path} cannot be read: {error.strerror}.") from None
    return {
        place: None for place, stamp in Includes(source, space.flags).stamps.items() if not stamp
    }


def _signature(info: DebugInfo, function: Entry, names: list[str]) -> Signature:
    signature = info.signature(function, name_of(function))
    parameters = signature.parameters
    if len(names) == len(parameters):
        parameters = tuple(
            Parameter(name if name and names.count(name) == 1 else unnamed, ctype)
            for name, (unnamed, ctype, _) in zip(names, parameters, strict=True)
        )
    label = os.fsdecode(attribute(function, "DW_AT_linkage_name", b""))  # from asm("...")
    exported = attribute(function, "DW_AT_external")
    return signature._replace(
        symbol=label.removeprefix("*") or signature.symbol,
        parameters=parameters,
        variadic=signature.variadic and bool(parameters),  # As in C23, f() is f(void).
        unavailable="" if exported else "it is static, so no library exports it",
    )


def _variables(info: DebugInfo) -> Iterator[tuple[str, Global]]:
    entries = {name_of(each): each for each in info.entries if each.tag == "DW_TAG_variable"}
    for probe, entry in entries.items():
        name = probe.removeprefix(VARIABLE)
        ctype = info.types.type_of(entry).target if name != probe else None
        if ctype and ctype.spelling.endswith("[]") and name in entries:  # It has no stated length.
            array = entries[name]
            while array.tag != "DW_TAG_array_type":
                array = array.get_DIE_from_attribute("DW_AT_type")
            element = info.types.type_of(array)
            ctype = ctype._replace(kind="array", problem="").holding(element)
        if ctype and not ctype.problem:
            label = attribute(entries.get(name, entry), "DW_AT_linkage_name", b"")
            yield name, Global(name, os.fsdecode(label).removeprefix("*") or name, ctype)


def _constants(info: DebugInfo, probed: probes.Probed) -> Iterator[tuple[str, int | float | str]]:
    """Macros come last, since they hide enumerators of the same name."""
    values = {
        name_of(each): attribute(each, "DW_AT_const_value")
        for entry in info.entries
        if entry.tag == "DW_TAG_enumeration_type"
        for each in children(entry, "DW_TAG_enumerator")
    }
    yield from (each for each in values.items() if not each[0].startswith((MACRO, "__")))
    reals = questions.contents(probed.binary)
    for name, expansion in probed.macros.items():
        value = values.get(MACRO + name, probes.string_in(expansion))
        if isinstance(value, int | str):
            yield name, value
        elif REAL + name in reals:
            yield name, struct.unpack("d", reals[REAL + name])[0]
