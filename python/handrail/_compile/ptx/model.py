"""A PTX module as plain values. parser.py makes them, and `str` gives each back as PTX."""

import collections
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

NAME = re.compile(r"(?<![\w$.%])[%A-Za-z_$][\w$]*")
"""Finds the registers, variables, functions and labels in an operand."""

_ADDRESS = re.compile(r"\[\s*([^\s+,\]]+)\s*(?:\+?\s*(-?\s*\w+)\s*)?\]")
_INTEGER = re.compile(r"(-?)(0[xX][0-9a-fA-F]+|0[bB][01]+|\d+)U?")
_TYPE = re.compile(r"(?:[bsuf]|bf|tf)(\d+)(?:x(\d))?")
# These read their first operand, though it is not an address.
_WITHOUT_RESULT = frozenset(
    ("bar", "barrier", "bra", "brx", "call", "nanosleep", "pmevent", "setmaxnreg", "stackrestore")
)


class Place(NamedTuple):
    """A line of source. `file` is a key of Module.files."""

    file: int
    line: int
    inlined_at: "Place | None" = None


class Instruction(NamedTuple):
    op: str
    """With its modifiers, such as "ld.global.nc.f32"."""
    operands: tuple[str, ...] = ()
    """Each as it is written: "%r1", "[%rd1+4]", "{%f1, %f2}", "%r1|%p1" or "(param0, param1)"."""
    guard: str = ""
    """Such as "%p1" or "!%p1"."""
    place: Place | None = None

    @property
    def name(self) -> str:
        return self.op.partition(".")[0]

    @property
    def has_result(self) -> bool:
        """Whether it writes the registers of its first operand."""
        if not self.operands or self.operands[0][0] in "[-0123456789":
            return False
        return self.name not in _WITHOUT_RESULT or ".red." in self.op

    @property
    def results(self) -> list[str]:
        return NAME.findall(self.operands[0]) if self.has_result else []

    @property
    def sources(self) -> list[str]:
        """The names that its operands read."""
        return NAME.findall(" ".join(self.operands[self.has_result :]))

    def __str__(self) -> str:
        return f"{self.guard and f'@{self.guard} '}{self.op} {', '.join(self.operands)};"


class Label(NamedTuple):
    name: str

    def __str__(self) -> str:
        return f"{self.name}:"


class Directive(NamedTuple):
    """A .pragma, a labelled .branchtargets or .callprototype, or a brace around a call."""

    text: str

    def __str__(self) -> str:
        return self.text


class Variable(NamedTuple):
    name: str
    space: str
    """Such as "global", "const", "shared", "local", "param", or "reg" for some parameters."""
    type: str
    """Of an element, such as "b8". It is empty for a texture or a surface."""
    length: int | None
    """Its elements, or None for an array of unknown size."""
    alignment: int
    linkage: str
    """"visible", "weak", "extern", "common", or empty."""
    value: str
    """Its initialiser as it is written, or empty."""
    text: str
    """Its declaration, with no semicolon."""

    @property
    def size(self) -> int | None:
        return None if self.length is None else self.length * bits(self.type) // 8

    def __str__(self) -> str:
        return f"{self.text};"


Statement = Instruction | Label | Directive | Variable


class Body(NamedTuple):
    """Inner scopes are flattened: every name that is declared in it is declared once."""

    registers: dict[str, str]
    """The type of each, such as "b32", "pred" or "v4.f32"."""
    statements: list[Statement]

    def text(self, with_places: bool = False) -> str:
        by_type: dict[str, list[str]] = {}
        for name, kind in self.registers.items():
            by_type.setdefault(kind, []).append(name)
        lines = [f".reg .{kind} {', '.join(names)};" for kind, names in by_type.items()]
        place = None
        for each in self.statements:
            if with_places and isinstance(each, Instruction) and each.place not in (None, place):
                place = each.place
                lines.append(f".loc {place.file} {place.line} 0" if place else "")
            lines.append(str(each))
        return "\n".join(lines)


class Function(NamedTuple):
    name: str
    is_kernel: bool
    linkage: str
    results: tuple[Variable, ...]
    parameters: tuple[Variable, ...]
    attributes: str
    """What follows the parameters, such as ".maxntid 256, 1, 1"."""
    code: str | None
    """The text between its braces, for parser.body; or None if it is only declared."""

    def __str__(self) -> str:
        head = f"{self.linkage and f'.{self.linkage} '}.{'entry' if self.is_kernel else 'func'} "
        head += f"({_listed(self.results)}) " if self.results else ""
        head += f"{self.name}(\n{_listed(self.parameters)}\n)\n{self.attributes}"
        return f"{head};" if self.code is None else f"{head}\n{{\n{self.code}\n}}"


class Module(NamedTuple):
    version: tuple[int, int]
    target: str
    """Such as "sm_90a", or "sm_90, debug"."""
    items: list[Function | Variable | Directive]
    """In their order. A function may be declared before it is defined."""
    files: dict[int, str]

    @property
    def architecture(self) -> int:
        return int(re.findall(r"\d+", self.target)[0])

    @property
    def functions(self) -> dict[str, Function]:
        found = [each for each in self.items if isinstance(each, Function)]
        return {each.name: each for each in sorted(found, key=lambda x: x.code is not None)}

    @property
    def variables(self) -> dict[str, Variable]:
        return {each.name: each for each in self.items if isinstance(each, Variable)}

    def __str__(self) -> str:
        head = f".version {self.version[0]}.{self.version[1]}\n.target {self.target}"
        return "\n".join([head, ".address_size 64", *map(str, self.items), ""])


def _listed(variables: Sequence[Variable]) -> str:
    return ",\n".join(each.text for each in variables)


def mentions(statements: Iterable[Statement]) -> collections.Counter[str]:
    """How often their instructions read or write each name."""
    texts = (" ".join((x.guard, *x.operands)) for x in statements if isinstance(x, Instruction))
    return collections.Counter(NAME.findall(" ".join(texts)))


def bits(kind: str) -> int:
    """Of a type such as "f32" or "bf16x2"; or 0 if it is not a type of numbers."""
    found = _TYPE.fullmatch(kind)
    return int(found[1]) * int(found[2] or 1) if found else 0


def integer(operand: str) -> int | None:
    """The value of an integer literal."""
    found = _INTEGER.fullmatch(operand)
    if not found:
        return None
    is_octal = found[2][0] == "0" and found[2].isdigit()
    return int(found[1] + found[2], 8 if is_octal else 0)


def address(operand: str) -> tuple[str, int] | None:
    """The base and the offset of an operand such as "[%rd1+4]"; or None for any other."""
    found = _ADDRESS.fullmatch(operand)
    offset = integer(found[2].replace(" ", "")) if found and found[2] else 0
    return (found[1], offset) if found and offset is not None else None


def elements(operand: str) -> list[str]:
    """The items of "{a, b}" or "(a, b)", or else the operand alone."""
    if operand[0] not in "{(":
        return [operand]
    return [each.strip() for each in operand[1:-1].split(",") if each.strip()]
