"""The edits to one function's body."""

import collections
from typing import NamedTuple

from handrail._compile.bounds.reading import Reading
from handrail._compile.bounds.values import Holder, Value, fold
from handrail._compile.ptx.flow import Block
from handrail._compile.ptx.model import Body, Directive, Statement


class Point(NamedTuple):
    """A place between statements. Each has two: `2 * at` before it and `2 * at + 1` after it."""

    block: Block
    slot: int


def before(block: Block, at: int) -> Point:
    return Point(block, 2 * at)


def after(block: Block, at: int) -> Point:
    return Point(block, 2 * at + 1)


def type_of(bits: int) -> str:
    return "pred" if bits == 1 else f"b{bits}"


class Code:
    def __init__(self, body: Body, values: Reading) -> None:
        self._body, self._values = body, values
        self._registers = dict(body.registers)
        self._added: dict[int, list[str]] = collections.defaultdict(list)
        self._replaced: dict[int, list[Statement]] = {}
        self._at_end: list[str] = []
        self._computed: dict[Value, list[tuple[Point, str]]] = collections.defaultdict(list)
        self._copies: dict[Holder, str] = {}
        self._changing = set(values.reassigned)
        self._count = 0

    def register(self, bits: int, changes: bool = False) -> str:
        name = f"%hr${len(self._registers)}"
        self._registers[name] = type_of(bits)
        if changes:
            self._changing.add(name)
        return name

    def label(self) -> str:
        self._count += 1
        return f"$hr${self._count}"

    def add(self, point: Point, *lines: str) -> None:
        self._added[point.slot] += lines

    def add_at_end(self, *lines: str) -> None:
        self._at_end += lines

    def replace(self, at: int, *statements: Statement | str) -> None:
        self._replaced[at] = [Directive(x) if isinstance(x, str) else x for x in statements]

    def held(self, point: Point, register: str, bits: int) -> Value:
        """The value that a register has at a point after a statement."""
        value = self._values.new("opaque", bits)
        value.home = point.block
        value.holders.append(Holder(point.block, point.slot // 2, register))
        return value

    def operand(self, value: Value, point: Point) -> str:
        """A register or a literal that has the value there. It is computed if none does yet."""
        known: dict[Value, str] = {}

        def needs(each: Value) -> tuple[Value, ...]:
            found = self._available(each, point)
            if found:
                known[each] = found
            return () if found else each.computed_from

        return fold(value, known, lambda x: known.get(x) or self._compute(x, known, point), needs)

    def body(self) -> Body:
        statements: list[Statement] = []
        waiting: list[str] = []
        for at, each in enumerate(self._body.statements):
            # A loop's pragma must stay first in its block.
            if not (isinstance(each, Directive) and each.text.startswith(".pragma")):
                statements += map(Directive, waiting)
                waiting = []
            statements += map(Directive, self._added.get(2 * at, ()))
            statements += self._replaced.get(at, (each,))
            waiting += self._added.get(2 * at + 1, ())
        return Body(self._registers, [*statements, *map(Directive, waiting + self._at_end)])

    def _available(self, value: Value, point: Point) -> str:
        if value.number is not None and value.bits > 1:
            return str(value.number)
        for place, register in reversed(self._computed.get(value, ())):
            if _precedes(place, point):
                return register
        for holder in reversed(value.holders):
            place = after(holder.block, holder.at)
            if not _precedes(place, point):
                continue
            if holder.register not in self._changing:
                return holder.register
            if holder not in self._copies:
                self._copies[holder] = copy = self.register(value.bits)
                self.add(place, f"mov.{type_of(value.bits)} {copy}, {holder.register};")
            return self._copies[holder]
        return ""

    def _compute(self, value: Value, known: dict[Value, str], point: Point) -> str:
        result, detail = self.register(value.bits or 64), value.detail
        if value.op == "parameter":
            assert isinstance(detail, tuple)
            line = f"ld.param.b{value.bits} {result}, [{detail[0]}+{detail[1]}];"
        elif value.op in ("symbol", "number"):
            line = f"mov.{'pred' if value.bits == 1 else f'u{value.bits}'} {result}, {detail};"
        else:
            assert value.computed_from, f"{value.op} is used where it has not been computed"
            line = f"{value.op} {result}, {', '.join(known[each] for each in value.inputs)};"
        self.add(point, line)
        self._computed[value].append((point, result))
        return result


def _precedes(earlier: Point, later: Point) -> bool:
    if earlier.block is later.block:
        return earlier.slot <= later.slot
    return earlier.block.dominates(later.block)
