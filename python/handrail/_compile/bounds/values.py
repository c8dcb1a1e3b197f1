"""Integers and predicates as a graph of values, in which equal computations are one value."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from handrail._compile.ptx.flow import Block

T = TypeVar("T")


class Holder(NamedTuple):
    """A register that has a value just after the statement `at`."""

    block: Block
    at: int
    register: str


class Value:
    """`op` is one of these, or else a PTX operation that computes it from `inputs`:

    - "number" and "symbol": `detail` is a constant, or the name of a variable or special register
    - "parameter": `detail` is a parameter's name and an offset in it
    - "merge": one of `inputs`, by the way that control came
    - "opaque": the result of the instruction `detail`, such as a load
    - "undefined"
    """

    __slots__ = ("bits", "detail", "holders", "home", "index", "inputs", "op", "zeros")

    def __init__(
        self, index: int, op: str, bits: int, inputs: tuple["Value", ...], detail: object
    ) -> None:
        self.index, self.op, self.bits, self.inputs, self.detail = index, op, bits, inputs, detail
        self.holders: list[Holder] = []
        self.home: Block | None = None
        """The last block that must have run before it can be computed."""
        for each in inputs:
            if each.home and (not self.home or each.home.order > self.home.order):
                self.home = each.home
        self.zeros = self._zeros()
        """How many of its low bits are sure to be zero."""

    def _zeros(self) -> int:
        if isinstance(self.detail, int):
            return (self.detail & -self.detail).bit_length() - 1 if self.detail else self.bits
        known = [each.zeros for each in self.inputs]
        if self.op.startswith("mul.lo"):
            return sum(known)
        if self.op.startswith(("add", "sub", "cvt.")):
            return min(known)
        return max(known) if self.op.startswith("and") else 0

    @property
    def name(self) -> str:
        return self.op.partition(".")[0]

    @property
    def number(self) -> int | None:
        return self.detail if isinstance(self.detail, int) else None

    @property
    def computed_from(self) -> tuple["Value", ...]:
        return () if self.op == "merge" else self.inputs


class Sum(NamedTuple):
    """A value as a constant plus multiples of other values, with the wrapping of its type."""

    terms: dict[Value, int]
    constant: int


def signed(number: int, bits: int) -> int:
    half = 1 << bits - 1
    return (number + half) % (2 * half) - half


def fold(
    value: Value,
    known: dict[Value, T],
    compute: Callable[[Value], T],
    needs: Callable[[Value], tuple[Value, ...]] = lambda value: value.computed_from,
) -> T:
    """Fills `known` from the inputs up. Unrolled code is too deep for recursion."""
    pending = [value]
    while pending:
        top = pending[-1]
        if top in known:
            pending.pop()
        elif missing := [each for each in needs(top) if each not in known]:
            pending += missing
        else:
            known[pending.pop()] = compute(top)
    return known[value]


class Graph:
    def __init__(self) -> None:
        self._values: dict[tuple[object, ...], Value] = {}
        self._sums: dict[Value, Sum] = {}
        self._count = 0
        self.undefined = self.new("undefined", 0)

    def new(
        self, op: str, bits: int, inputs: tuple[Value, ...] = (), detail: object = None
    ) -> Value:
        """A value that equals no other."""
        self._count += 1
        return Value(self._count, op, bits, inputs, detail)

    def get(self, op: str, bits: int, *inputs: Value, detail: object = None) -> Value:
        key = (op, bits, inputs, detail)
        found = self._values.get(key)
        if found is None:
            found = self._values[key] = self.new(op, bits, inputs, detail)
        return found

    def number(self, number: int, bits: int) -> Value:
        return self.get("number", bits, detail=signed(number, bits) if bits > 1 else number & 1)

    def add(self, a: Value, b: Value) -> Value:
        bits = max(a.bits, b.bits)
        if a.number is not None and b.number is not None:
            return self.number(a.number + b.number, bits)
        return b if a.number == 0 else a if b.number == 0 else self.get(f"add.s{bits}", bits, a, b)

    def subtract(self, a: Value, b: Value) -> Value:
        if b.number is not None:
            return self.add(a, self.number(-b.number, b.bits))
        bits = max(a.bits, b.bits)
        return self.get(f"sub.s{bits}", bits, a, b)

    def multiply(self, a: Value, b: Value) -> Value:
        a, b = (b, a) if a.number is not None else (a, b)
        if a.number is not None and b.number is not None:
            return self.number(a.number * b.number, b.bits)
        bits = max(a.bits, b.bits)
        return (
            b if b.number == 0 else a if b.number == 1 else self.get(f"mul.lo.s{bits}", bits, a, b)
        )

    def resized(self, a: Value, bits: int, is_signed: bool = False) -> Value:
        """To 32 or 64 bits."""
        if a.bits == bits:
            return a
        if a.number is not None:
            return self.number(a.number if is_signed else a.number % (1 << a.bits), bits)
        op = "cvt.u32.u64" if bits == 32 else "cvt.s64.s32" if is_signed else "cvt.u64.u32"
        return self.get(op, bits, a)

    def like(self, value: Value, inputs: list[Value]) -> Value:
        """The same computation on other inputs."""
        if value.name == "cvt":
            return self.resized(inputs[0], value.bits, value.op == "cvt.s64.s32")
        if value.name in ("add", "sub"):
            return self.add(*inputs) if value.name == "add" else self.subtract(*inputs)
        if value.op.startswith("mul.lo"):
            return self.multiply(*inputs)
        return self.get(value.op, value.bits, *inputs)

    def sum_of(self, value: Value) -> Sum:
        return fold(value, self._sums, self._sum, _linear_inputs)

    def _sum(self, value: Value) -> Sum:
        parts = [self._sums[each] for each in _linear_inputs(value)]
        if not parts:
            return Sum({value: 1}, 0) if value.number is None else Sum({}, value.number)
        factors = {"mul": (value.inputs[-1].number or 0,), "sub": (1, -1)}.get(value.name, (1, 1))
        terms: dict[Value, int] = {}
        constant = 0
        for part, factor in zip(parts, factors, strict=False):
            constant += factor * part.constant
            for term, count in part.terms.items():
                terms[term] = signed(terms.get(term, 0) + factor * count, value.bits)
        return Sum({x: count for x, count in terms.items() if count}, signed(constant, value.bits))

    def value_of(self, total: Sum, bits: int) -> Value:
        value = self.number(total.constant, bits)
        for term, count in total.terms.items():
            value = self.add(self.multiply(term, self.number(count, bits)), value)
        return value


def is_global_conversion(value: Value) -> bool:
    """A global address and its generic form are the same number."""
    return value.op in ("cvta.to.global.u64", "cvta.global.u64")


def _linear_inputs(value: Value) -> tuple[Value, ...]:
    if value.op.startswith("mul.lo"):
        return value.inputs[:1] if value.inputs[1].number is not None else ()
    return value.inputs if value.name in ("add", "sub") or is_global_conversion(value) else ()
