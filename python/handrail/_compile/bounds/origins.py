"""Follows addresses back to the parameters, variables and loads that they came from.

PTX has no pointer type, so what is a pointer and what is an index is inferred from their uses.
"""

from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import NamedTuple

from handrail._compile.bounds.values import Graph, Value, is_global_conversion
from handrail._compile.ptx import model
from handrail._compile.ptx.model import Instruction, Variable

_ALL_BITS = 64
_ADDRESS_MASKS = range(1 << 40, 1 << 57)


class Kind(IntEnum):
    NUMBER = 0
    EITHER = 1
    """64 bits from a parameter or from memory, which nothing has shown to be a pointer."""
    POINTER = 2
    LOST = 3
    """It mixes pointers, so a sum with it may lie in any array."""


class Fact(NamedTuple):
    kind: Kind
    origins: frozenset[Value]
    """The number 0 stands for NULL, and Origins.unknown for whatever cannot be followed."""
    zeros: int
    """How many of its low bits are zero, if those of its origin are."""
    rounded: bool = False
    """Whether it depends on a pointer's low bits, as when a byte is reached through its word."""
    narrow: bool = False
    """Whether 32 bits hold it, as they do an address in shared memory."""
    reduced: bool = False
    """Whether something that may be a pointer has been subtracted from it."""


class Origins:
    """`addresses` are surely pointers, and `others` may be."""

    def __init__(
        self,
        values: Graph,
        variables: Mapping[str, Variable],
        addresses: list[Value],
        others: list[Value],
        is_kernel: bool,
    ) -> None:
        self._values, self._variables, self.is_kernel = values, variables, is_kernel
        self.unknown = values.new("unknown", 64)
        self._nowhere = frozenset((self.unknown,))
        self._facts: dict[Value, Fact] = {}
        self._same_extent: dict[Value, Value] = {}
        self._slice = _slice([*addresses, *others])
        self._pointers = {each.inputs[0] for each in self._slice if each.name == "cvta"}
        self.converted = frozenset(self._pointers)
        """Those that the compiler treats as pointers, as it does most pointer parameters."""
        self._solve()
        alone = {origin for each in addresses if (origin := self.only(each))}
        if any(self._facts.get(each, self[self.unknown]).kind == Kind.EITHER for each in alone):
            self._pointers |= alone
            self._solve()
        self._find_sources()

    def __getitem__(self, value: Value) -> Fact:
        return self._facts.get(value) or Fact(Kind.NUMBER, self._nowhere, 0)

    def of(self, value: Value) -> frozenset[Value]:
        """Empty if it cannot be followed."""
        fact = self[value]
        found = fact.origins - {self._values.undefined}
        is_pointer = fact.kind in (Kind.EITHER, Kind.POINTER)
        return found if is_pointer and found != self._nowhere else frozenset()

    def only(self, value: Value) -> Value | None:
        found = self.of(value)
        return next(iter(found)) if len(found) == 1 else None

    def source(self, value: Value) -> Value:
        """The origin that gives its extent, or else the merge, choice or sum that picks one."""
        only = self.only(value)
        if value.number == 0:
            return value
        if not self.of(value) or (only and not only.home):
            return only or self.unknown
        while value in self._same_extent:
            value = self._same_extent[value]
        return value

    def variable(self, origin: Value) -> Variable | None:
        return self._variables.get(str(origin.detail)) if origin.op == "symbol" else None

    def _solve(self) -> None:
        facts = self._facts = {}
        changed = True
        while changed:
            changed = False
            for value in self._slice:
                fact = self._merged(value) if value.op == "merge" else self._fact(value)
                if fact and facts.get(value) != fact:
                    facts[value], changed = fact, True

    def _merged(self, value: Value) -> Fact | None:
        """It includes its own earlier fact, so that the iteration ends."""
        known = [self._facts[x] for x in (value, *value.inputs) if x in self._facts]
        return _joined(known) if known else None

    def _fact(self, value: Value) -> Fact | None:
        if not value.inputs or value.bits == 1:
            return self._leaf(value)
        if not all(each in self._facts for each in value.inputs):
            return None
        facts = [self._facts[each] for each in value.inputs]
        a, b, name = facts[0], facts[-1], value.name
        rounded = any(each.rounded for each in facts)
        if name == "selp":
            return _joined(facts[:2])
        if name in ("add", "sub"):
            reduced = a.reduced or b.reduced or (name == "sub" and b.kind == Kind.EITHER != a.kind)
            zeros = min(a.zeros, b.zeros)
            return self._sum(name, a, b)._replace(zeros=zeros, rounded=rounded, reduced=reduced)
        if name == "cvta":
            narrow = ".to." in value.op and not is_global_conversion(value)
            origins = a.origins if a.kind else self._nowhere
            return a._replace(kind=max(a.kind, Kind.POINTER), origins=origins, narrow=narrow)
        if name == "cvt" and (a.narrow or not a.kind):
            return a
        if name in ("min", "max") and max(a.kind, b.kind) >= Kind.POINTER:
            return _joined(facts)._replace(kind=a.kind if _is_one_array(a, b) else Kind.LOST)
        mask = value.inputs[-1].number
        if name == "xor" and a.kind == b.kind == Kind.EITHER:  # It may turn one into another.
            return Fact(Kind.EITHER, self._nowhere, 0)
        if name in ("and", "or", "xor") and (a.kind or b.kind):
            if name != "and" or (mask or 0) < 0:
                return self._sum("add", a, b)._replace(zeros=0, rounded=True)
            if mask is None and max(a.kind, b.kind) >= Kind.POINTER:
                return Fact(Kind.LOST, a.origins | b.origins, 0)
        rounded |= name in ("and", "rem", "cvt", "bfe") and max(a.kind, b.kind) >= Kind.POINTER
        kind = Kind.EITHER if _may_build_address(value) else Kind.NUMBER
        return Fact(kind, self._nowhere, _zeros(value, a, b), rounded)

    def _sum(self, name: str, a: Fact, b: Fact) -> Fact:
        if not a.kind and not b.kind:
            return Fact(Kind.NUMBER, self._nowhere, 0)
        if name == "sub" and _is_one_array(a, b):
            return Fact(Kind.NUMBER, self._nowhere, 0)
        if b.kind >= Kind.POINTER and (name == "sub" or a.kind >= Kind.POINTER):
            return Fact(Kind.LOST, a.origins | b.origins, 0)
        if name == "add" and a.kind and b.kind and any(map(_may_be_distance, (a, b))):
            return Fact(Kind.LOST, a.origins | b.origins, 0)
        if name == "add" and a.kind == b.kind:
            return a._replace(origins=a.origins | b.origins)
        return b if name == "add" and b.kind > a.kind else a

    def _leaf(self, value: Value) -> Fact:
        own = frozenset((value,))
        if value.number == 0 or value.op == "undefined":
            return Fact(Kind.NUMBER, own, _ALL_BITS)
        if value.number is not None:
            return Fact(Kind.NUMBER, self._nowhere, (value.number & -value.number).bit_length() - 1)
        if variable := self.variable(value):
            origins = own if has_extent(variable) else self._nowhere
            return Fact(Kind.POINTER, origins, _ALL_BITS, narrow=variable.space != "global")
        if value.bits != 64 or not (value.op == "parameter" or _may_carry_pointer(value.detail)):
            return Fact(Kind.EITHER if _may_build_address(value) else Kind.NUMBER, self._nowhere, 0)
        if value in self._pointers:
            return Fact(Kind.POINTER, own, _ALL_BITS)
        return Fact(Kind.EITHER, own, 0)

    def _find_sources(self) -> None:
        merges = []
        for value in self._slice:
            kinds = [self[each].kind for each in value.inputs]
            if value.op == "merge":
                merges.append(value)
            elif kinds and self[value].kind and value.name != "selp":
                first = value.name not in ("add", "and", "or", "xor") or kinds[0] > kinds[1]
                if first or kinds[0] != kinds[1]:
                    self._same_extent[value] = value.inputs[0 if first else 1]
        while True:  # A pointer that only steps round a loop keeps the extent that it came in with.
            count = len(merges)
            for value in merges:
                sources = {self.source(each) for each in value.inputs} - {value}
                if len(sources) == 1:
                    self._same_extent[value] = sources.pop()
            merges = [each for each in merges if each not in self._same_extent]
            if len(merges) == count:
                return


def has_extent(variable: Variable) -> bool:
    return is_dynamic(variable) or (variable.space != "param" and bool(variable.size))


def is_dynamic(variable: Variable) -> bool:
    """Whether it is the shared memory whose size the launch gives."""
    return variable.space == "shared" and variable.linkage == "extern" and not variable.size


def _may_carry_pointer(instruction: object) -> bool:
    return (
        isinstance(instruction, Instruction)
        and instruction.name in ("ld", "ldu", "atom", "mov")
        and model.bits(instruction.op.rpartition(".")[2]) >= 64
    )


def _may_build_address(value: Value) -> bool:
    """Taken for a number, it would make an offset that is added to it seem to be the pointer."""
    if value.bits != 64:
        return False
    if value.op == "opaque":
        made = value.detail
        return not isinstance(made, Instruction) or made.name in ("bfi", "mapa", "alloca")
    number = (value.inputs and value.inputs[-1].number) or 0
    return number in _ADDRESS_MASKS if value.name == "and" else number == 1 << 32


def _may_be_distance(fact: Fact) -> bool:
    return fact.kind == Kind.POINTER and fact.reduced


def _is_one_array(a: Fact, b: Fact) -> bool:
    return a.kind == b.kind == Kind.POINTER and a.origins == b.origins and len(a.origins) == 1


def _joined(facts: list[Fact]) -> Fact:
    return Fact(
        max(each.kind for each in facts),
        frozenset().union(*(each.origins for each in facts)),
        min(each.zeros for each in facts),
        any(each.rounded for each in facts),
        any(each.narrow for each in facts),
        any(each.reduced for each in facts),
    )


def _zeros(value: Value, a: Fact, b: Fact) -> int:
    left, right = (0 if each.kind else each.zeros for each in (a, b))
    if value.op.startswith("mul.lo"):
        return min(left + right, _ALL_BITS)
    if value.name in ("or", "xor", "min", "max"):
        return min(left, right)
    return {"and": max(left, right), "shl": left}.get(value.name, 0)


def _slice(wanted: Iterable[Value]) -> list[Value]:
    """They and all that they come from. Each follows its inputs, except round a loop."""
    found, pending = set(), list(wanted)
    while pending:
        if (value := pending.pop()) not in found:
            found.add(value)
            pending += value.inputs if value.bits > 1 else ()
    return sorted(found, key=lambda x: (x.home.order if x.home else -1, x.index))
