"""One instruction's modifiers and operands, as C. Whatever a rule leaves unread is refused."""

import re
import struct
from collections.abc import Callable, Container
from typing import Protocol

from handrail._compile.ptx import model

ROUNDINGS = ("rn", "rz", "rm", "rp")
SIGNED = ("s16", "s32", "s64")
INTEGERS = (*SIGNED, "u16", "u32", "u64")
UNTYPED = ("b16", "b32", "b64")
HALVES = ("f16", "f16x2", "bf16", "bf16x2")

_TYPE = re.compile(r"pred|(?:[bsuf]|bf|tf)\d+(?:x\d)?|u?e\dm\d(?:x\d)?")
_DECIMAL = re.compile(r"-?(?:\d+\.\d*|\.\d+|\d+(?=e))(?:e[-+]?\d+)?", re.IGNORECASE)
_HEXADECIMAL = re.compile(r"(-?)0(?:f([0-9a-f]{8})|d([0-9a-f]{16}))", re.IGNORECASE)


class Names(Protocol):
    """How the C code around a statement spells things. Every register holds raw bits."""

    @property
    def carry(self) -> str:
        """An lvalue for the thread's carry flag."""

    def value(self, operand: str, /) -> str:
        """An unsigned expression for a register, a special register or a symbol."""

    def target(self, register: str, /) -> str:
        """An lvalue."""

    def address(self, operand: str, /) -> str:
        """An expression for an operand such as "[%r1+16]"."""

    def load(self, space: str, address: str, bits: int, /) -> str:
        """An expression. `space` is empty for a generic address."""

    def store(self, space: str, address: str, bits: int, value: str, /) -> str:
        """A statement."""

    def exchange(self, function: str, /) -> str:
        """A statement that waits for the warp, and runs `function` once from HR_IN to HR_OUT."""

    def define(self, text: str, /) -> None:
        """Puts C at file scope, once."""


class UnsupportedError(Exception):
    pass


def width(kind: str) -> int:
    if small := re.fullmatch(r"u?e\dm\d(?:x(\d))?", kind):
        return (4 if kind.startswith("e2m1") else 8) * int(small[1] or 1)
    return 1 if kind == "pred" else model.bits(kind)


def c_type(kind: str) -> str:
    """Narrow floats and packed types stay as raw bits."""
    if kind in ("f32", "f64"):
        return "float" if kind == "f32" else "double"
    if width(kind) == 128:
        return "unsigned __int128"
    return f"{'' if kind[0] == 's' and 'x' not in kind else 'u'}int{max(width(kind), 8)}_t"


def _literal(operand: str, kind: str) -> int | None:
    number: float | None = 32 if operand == "WARP_SZ" else model.integer(operand)
    if isinstance(number, int) and kind not in ("f32", "f64"):
        return int(number != 0) if kind == "pred" else number % (1 << min(width(kind), 64))
    if found := _HEXADECIMAL.fullmatch(operand):
        digits = found[2] or found[3]
        if 4 * len(digits) == width(kind):
            return int(digits, 16) ^ (len(found[1]) << (width(kind) - 1))
        number = struct.unpack(">f" if found[2] else ">d", bytes.fromhex(digits))[0]
        number = -number if found[1] else number
    elif _DECIMAL.fullmatch(operand):
        number = float(operand)
    if number is None:
        return None
    if kind not in ("f32", "f64", "b32", "b64"):
        raise UnsupportedError
    try:
        return int.from_bytes(struct.pack(">f" if width(kind) == 32 else ">d", number))
    except OverflowError:
        return 0xFF800000 if number < 0 else 0x7F800000


def raw(operand: str, kind: str, names: Names) -> str:
    """The bits of a register, symbol or literal, read as the type `kind`, such as "f32"."""
    if operand[0] == "!":
        return f"(!{raw(operand[1:].strip(), kind, names)})"
    number = _literal(operand, kind)
    if number is None:
        return f"({names.value(operand)})"
    return f"{number:#x}{'ull' if width(kind) > 32 else 'u'}"


class Reading:
    def __init__(
        self, instruction: model.Instruction, names: Names, unseen: Container[str] = ()
    ) -> None:
        self.name, *words = instruction.op.split(".")
        self.names = names
        self.operands = instruction.operands
        self.types = [word for word in words if _TYPE.fullmatch(word)]
        self._modifiers = [word for word in words if word not in self.types]
        self._unread = set(range(len(self.operands)))
        self._types_read = 0
        self._unseen = unseen

    @property
    def has_floats(self) -> bool:
        return any("f" in kind for kind in self.types)

    @property
    def is_all_read(self) -> bool:
        return not self._modifiers and not self._unread and self._types_read == len(self.types)

    def type(self, *allowed: str) -> str:
        """The next of its types."""
        self.require(self._types_read < len(self.types) and self.types[self._types_read] in allowed)
        self._types_read += 1
        return self.types[self._types_read - 1]

    def has(self, modifier: str) -> bool:
        """Unlike `option`, this leaves the modifier to be read."""
        return modifier in self._modifiers

    def option(self, *allowed: str) -> str:
        """Whichever of these modifiers it has, or ""."""
        found = next((word for word in self._modifiers if word in allowed), "")
        if found:
            self._modifiers.remove(found)
        return found

    def choice(self, *allowed: str) -> str:
        found = self.option(*allowed)
        self.require(found)
        return found

    @staticmethod
    def require(condition: object) -> None:
        if not condition:
            raise UnsupportedError

    def operand(self, at: int) -> str:
        self.require(at < len(self.operands))
        self._unread.discard(at)
        return self.operands[at]

    def raw(self, at: int, kind: str) -> str:
        self.require(self.operand(at)[0] not in "{[")
        return raw(self.operand(at), kind, self.names)

    def get(self, at: int, kind: str) -> str:
        """An operand, as an expression of c_type(kind)."""
        if kind in ("f32", "f64"):
            return f"ptx_{kind}({self.raw(at, kind)})"
        return f"(({c_type(kind)}){self.raw(at, kind)})"

    def sources(self, count: int, kind: str) -> list[str]:
        return [self.get(at + 1, kind) for at in range(count)]

    def assign(self, register: str, value: str) -> str:
        return "" if register == "_" else f"{self.names.target(register)} = {value};"

    def put(self, value: str, kind: str) -> str:
        """Sets the result from an expression of c_type(kind). A wider register is extended."""
        register = self.operand(0)
        self.require(register[0] not in "{[" and "|" not in register)
        if kind == "f32" and register not in self._unseen:
            value = f"ptx_canonical({value})"
        cast = f"ptx_bits_{kind}" if kind in ("f32", "f64") else f"({c_type(kind)})"
        return self.assign(register, f"{cast}({value})")


Rule = Callable[[Reading], str]


def call(function: str, *arguments: object) -> str:
    return f"ptx_{function}({', '.join(map(str, arguments))})"


def mode(rounding: str) -> str:
    return f"PTX_{rounding.upper()}"
