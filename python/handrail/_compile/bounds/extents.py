"""The extent that goes with each pointer, as values that the function can compute."""

import zlib
from collections.abc import Container
from typing import NamedTuple

from handrail._compile.bounds import layout, report
from handrail._compile.bounds.analysis import Analysis, Slot
from handrail._compile.bounds.code import Code, Point, after, type_of
from handrail._compile.bounds.layout import PARAMETER, Lookups
from handrail._compile.bounds.origins import is_dynamic
from handrail._compile.bounds.values import Value, fold
from handrail._compile.ptx import model
from handrail._compile.ptx.model import Instruction, Variable
from handrail._types import bounds
from handrail._types.sites import DeclaredArray

PASSED_SIZE = 24
"""Of an extent that goes into a call, or comes out of one. It follows 8 other bytes."""
_PARTS = ((0, 64), (8, 64), (16, 32))
_ANY_SIZE = 1 << 62


class Extent(NamedTuple):
    begin: Value
    """A generic address."""
    size: Value
    tag: Value


def passed(place: str, index: int) -> list[tuple[str, int]]:
    """The address and the bits of each part of such an extent."""
    return [(f"[{place}+{8 + PASSED_SIZE * index + at}]", bits) for at, bits in _PARTS]


class Extents:
    """`slots` are the parameters whose extents it is given, and `returning` the functions that
    give one with their result."""

    def __init__(
        self, analysis: Analysis, code: Code, slots: list[Slot], returning: Container[str]
    ) -> None:
        self._analysis, self._code, self._values = analysis, code, analysis.values
        self._origins = analysis.origins
        self._slots = {slot: index for index, slot in enumerate(slots)}
        self._results = {x.result: x for x in analysis.calls if x.result}
        self._returning = returning
        self._known: dict[Value, Extent] = {}
        self._shadows: dict[str, list[str]] = {}
        self._unassigned: list[str] = []
        self.lookups = Lookups.NONE
        self.arrays: dict[int, DeclaredArray] = {}

    @property
    def context(self) -> Value:
        """The generic address of the kernel's hidden parameter."""
        values = self._values
        if not self._analysis.function.is_kernel:
            return values.get("parameter", 64, detail=(PARAMETER, 0))
        return values.get("cvta.param.u64", 64, values.get("symbol", 64, detail=PARAMETER))

    def of(self, pointer: Value) -> Extent:
        return fold(self._origins.source(pointer), self._known, self._extent, self._choices)

    def index_of(self, origin: Value | None) -> int | None:
        """Among a kernel's own extents."""
        slot = self._analysis.slot(origin) if origin else None
        return self._slots.get(slot) if slot and self._analysis.function.is_kernel else None

    def tag_of(self, variable: Variable) -> int:
        room = bounds.NULL_TAG - bounds.FIRST_VARIABLE_TAG
        name = variable.name.rstrip("0123456789") if variable.space == "local" else variable.name
        tag = bounds.FIRST_VARIABLE_TAG + zlib.crc32(f"{name} {variable.size}".encode()) % room
        self.arrays[tag] = DeclaredArray(name, variable.space, variable.size or None)
        return tag

    def size_of(self, variable: Variable, bits: int) -> Value:
        values = self._values
        if is_dynamic(variable):
            return values.resized(values.get("symbol", 32, detail="%dynamic_smem_size"), bits)
        return values.number(variable.size or 0, bits)

    def finish(self) -> None:
        """Each assignment to a register that merges pointers also assigns its shadows."""
        while self._unassigned:
            register = self._unassigned.pop()
            for block, at, value in self._values.assignments[register]:
                point = after(block, self._settled(at))
                parts = [(self._code.operand(each, point), each.bits) for each in self.of(value)]
                for shadow, (part, bits) in zip(self._shadows[register], parts, strict=True):
                    self._code.add(point, f"mov.{type_of(bits)} {shadow}, {part};")

    def _choices(self, source: Value) -> tuple[Value, ...]:
        return tuple(map(self._origins.source, source.computed_from[:2]))

    def _extent(self, source: Value) -> Extent:
        values = self._values
        if choices := [self._known[each] for each in self._choices(source)]:
            # Of two numbers that are added, the larger is the pointer.
            larger = values.get(f"setp.gt.s{source.bits}", 1, *source.inputs[:2])
            test = source.inputs[2] if source.name == "selp" else larger
            pairs = zip(choices[0], choices[-1], strict=True)
            return Extent(*(values.get(f"selp.b{a.bits}", a.bits, a, b, test) for a, b in pairs))
        if source.op == "merge":
            return self._merged(source)
        if variable := self._origins.variable(source):
            symbol = values.get("symbol", 64, detail=variable.name)
            begin = values.get(f"cvta.{variable.space}.u64", 64, symbol)
            return Extent(
                begin, self.size_of(variable, 64), values.number(self.tag_of(variable), 32)
            )
        if (slot := self._analysis.slot(source)) in self._slots and slot:
            return self._given(self._slots[slot])
        if source.op == "opaque" and isinstance(source.detail, Instruction):
            return self._loaded(source, source.detail)
        if source.number == 0:
            return self._constant(0, 0, bounds.NULL_TAG)
        return self._constant(bounds.LOWEST_ADDRESS, _ANY_SIZE, bounds.UNKNOWN_TAG)

    def _constant(self, begin: int, size: int, tag: int) -> Extent:
        number = self._values.number
        return Extent(number(begin, 64), number(size, 64), number(tag, 32))

    def _given(self, index: int) -> Extent:
        def read(offset: int, bits: int) -> Value:
            return self._values.get("parameter", bits, detail=(PARAMETER, offset))

        if not self._analysis.function.is_kernel:
            return Extent(*(read(8 + PASSED_SIZE * index + at, bits) for at, bits in _PARTS))
        start = layout.HEAD_SIZE + layout.EXTENT_SIZE * index
        begin, size = read(start + layout.BEGIN, 64), read(start + layout.SIZE, 64)
        return Extent(begin, size, self._values.number(index, 32))

    def _merged(self, merge: Value) -> Extent:
        block, at, register = merge.holders[0]
        if register not in self._shadows:
            self._shadows[register] = [
                self._code.register(bits, changes=True) for _, bits in _PARTS
            ]
            self._unassigned.append(register)
        return self._held(after(block, at), self._shadows[register])

    def _held(self, point: Point, registers: list[str]) -> Extent:
        pairs = zip(registers, _PARTS, strict=True)
        return Extent(*(self._code.held(point, name, bits) for name, (_, bits) in pairs))

    def _settled(self, at: int) -> int:
        """Other code waits until a call's results have been read."""
        return next((x.closes for x in self._analysis.calls if x.at < at < x.closes), at)

    def _loaded(self, value: Value, load: Instruction) -> Extent:
        block, at, _ = value.holders[0]
        registers = [self._code.register(bits) for _, bits in _PARTS]
        base, _ = model.address(load.operands[-1]) or ("", 0)
        call = self._results.get(base)
        if call and call.target in self._returning:
            for register, (address, bits) in zip(registers, passed(base, 0), strict=True):
                self._code.add(after(block, at), f"ld.param.b{bits} {register}, {address};")
            return self._held(after(block, at), registers)
        self.lookups = max(self.lookups, Lookups.GLOBAL if ".global" in load.op else Lookups.ANY)
        point = after(block, self._settled(at))
        self._look_up(point, self._code.operand(value, point), *registers)
        return self._held(point, registers)

    def _look_up(self, point: Point, pointer: str, begin: str, size: str, tag: str) -> None:
        """A binary search, which takes the same steps in every thread."""
        code = self._code
        context, again = code.operand(self.context, point), code.label()
        table, found, probe, word = (code.register(64) for _ in range(4))
        count, half, test = code.register(32), code.register(32), code.register(1)
        code.add(
            point,
            *report.table_address(table, context, test),
            f"ld.u32 {count}, [{context}+{layout.TABLE_COUNT}]; mov.b64 {found}, {table};",
            f'{again}: .pragma "nounroll"; shr.u32 {half}, {count}, 1;',
            f"mad.wide.u32 {probe}, {half}, {layout.EXTENT_SIZE}, {found};",
            f"ld.u64 {word}, [{probe}+{layout.FROM}]; setp.le.u64 {test}, {word}, {pointer};",
            f"selp.b64 {found}, {probe}, {found}, {test}; sub.s32 {count}, {count}, {half};",
            f"setp.gt.u32 {test}, {count}, 1; @{test} bra {again};",
            f"ld.u64 {begin}, [{found}+{layout.BEGIN}]; ld.u64 {size}, [{found}+{layout.SIZE}];",
            f"sub.s64 {word}, {found}, {table}; cvt.u32.u64 {tag}, {word};",
            f"div.u32 {tag}, {tag}, {layout.EXTENT_SIZE};",
            f"add.s32 {tag}, {tag}, {bounds.FIRST_TABLE_TAG};",
            f"min.u32 {tag}, {tag}, {report.LAST_TABLE_TAG};",
            f"sub.s64 {word}, {pointer}, {begin}; max.u64 {probe}, {size}, 1;",
            f"setp.lt.u64 {test}, {word}, {probe};",
            f"selp.b64 {begin}, {begin}, {bounds.LOWEST_ADDRESS}, {test};",
            f"selp.b64 {size}, {size}, {_ANY_SIZE}, {test};",
            f"selp.b32 {tag}, {tag}, {bounds.UNKNOWN_TAG}, {test};",
        )
