"""Generates the code through which host functions are called.

A trampoline is an hri_trampoline of call/host.h. It is written in terms of types with the same
layout as the function's own, so the compiler applies the calling convention, and the user's code
is not compiled a second time. Functions whose types travel alike share one.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from handrail._compile.source import stamps
from handrail._types import unions
from handrail._types.model import CType, Signature

if TYPE_CHECKING:
    from handrail._compile.tools.workspace import Workspace

_PROMOTED = {"float": "double"} | dict.fromkeys(
    ("bool", "signed char", "unsigned char", "signed short", "unsigned short"), "int"
)


class _Types:
    """Spells types, and collects the definitions of the structs among them."""

    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}

    def spell(self, ctype: CType) -> str:
        if ctype.kind == "struct":
            return self._struct(ctype)
        if ctype.kind == "array" and ctype.target:
            return self._define(f"{{ {self.spell(ctype.target)} items[{ctype.length}]; }}", ctype)
        return {"void": "void", "number": ctype.storage}.get(ctype.kind, "void *")

    def _struct(self, ctype: CType) -> str:
        members, end = [], 0
        ctype = ctype._replace(fields=unions.members(ctype))
        for position, (_, field, offset) in enumerate(ctype.fields):
            # The least alignment that puts the field at its offset. Padding members would change
            # which registers the struct travels in.
            alignment = 1 << (offset - end).bit_length()
            alignment = max(
                alignment, min(field.alignment, ctype.alignment, offset & -offset or 64)
            )
            members.append(
                f"{self.spell(field)} f{position} __attribute__((packed, aligned({alignment})));"
            )
            end = 0 if _is_union(ctype) else offset + field.size
        return self._define(f"{{ {' '.join(members)} }}", ctype)

    def _define(self, body: str, ctype: CType) -> str:
        body += f" __attribute__((aligned({ctype.alignment})))"
        keyword = "union" if _is_union(ctype) else "struct"
        name = f"s{_digest(keyword + body)}"
        checks = [f"sizeof({name}) == {ctype.size}"]
        checks += [
            f"__builtin_offsetof({name}, f{position}) == {field.offset}"
            for position, field in enumerate(ctype.fields)
        ]
        self.definitions[name] = (
            f"typedef {keyword} {body} {name};\n"
            f'_Static_assert({" && ".join(checks)}, "a struct has a layout that handrail cannot '
            'reproduce; pass it by pointer");\n'
        )
        return name


def _is_union(ctype: CType) -> bool:
    return bool(ctype.group and ctype.group.is_union)


def _digest(text: str) -> str:
    return stamps.digest(text.encode()).hex()[:16]


def _call(signature: Signature, types: _Types) -> str:
    result = types.spell(signature.result)
    parameters = [types.spell(each.type) for each in signature.parameters]
    values = ", ".join(f"*({each} *)values[{at}]" for at, each in enumerate(parameters))
    received = (
        [_PROMOTED.get(each, each) for each in parameters] if signature.promotes else parameters
    )
    call = f"(({result} (*)({', '.join(received) or 'void'}))function)({values})"
    return call if result == "void" else f"*({result} *)result = {call}"


def symbol(signature: Signature) -> str:
    """The name of the trampoline for `signature`."""
    return f"hr_call_{_digest(_call(signature, _Types()))}"


def build(signatures: Iterable[Signature], space: "Workspace", exceptions: bool) -> bytes:
    """A shared library with a trampoline for each signature that can be called.

    With `exceptions` it catches those of C++, and needs a C++ compiler.
    """
    from pathlib import Path

    from handrail._compile.tools import locate

    types = _Types()
    calls = {symbol(each): _call(each, types) for each in signatures if not each.problem}
    language = "c++" if exceptions else "c"
    source, output = space.folder / "trampolines", space.folder / "trampolines.so"
    source.write_text(
        Path(locate.SUPPORT, "trampoline.h").read_text()
        + "".join(types.definitions.values())
        + "".join(f"HR_TRAMPOLINE({name}, {call})\n" for name, call in calls.items())
    )
    options = ["-O1", "-fno-strict-aliasing", "-fPIC", "-shared", f"-x{language}"]
    space.jobs.run([locate.host_compiler(language), *options, source, "-o", output])
    return output.read_bytes()
