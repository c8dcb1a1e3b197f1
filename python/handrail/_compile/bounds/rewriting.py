"""Writes the checks into one function."""

import collections
import re
import zlib
from collections.abc import Callable, Mapping
from typing import NamedTuple

from handrail._compile.bounds import extents, layout
from handrail._compile.bounds.accesses import WARP_WIDE, Access
from handrail._compile.bounds.analysis import ASSERT, Analysis, Call, Slot, text_of
from handrail._compile.bounds.checks import Check, Test, start_of
from handrail._compile.bounds.code import Code, Point, before
from handrail._compile.bounds.extents import PASSED_SIZE, Extents
from handrail._compile.bounds.failure import Failure, Leaving
from handrail._compile.bounds.layout import Layout, Limits, Lookups
from handrail._compile.bounds.values import Value, fold
from handrail._compile.ptx import model
from handrail._compile.ptx.model import Body, Instruction, Place, Variable
from handrail._types.bounds import UNKNOWN_TAG
from handrail._types.sites import DeclaredArray, Finding, Site, Touch

_MOST_INDEX_LIMITS = 64
_MANY_SHARED_LOADS = 4
_MANY_LOADS = 16
_REDUCES = re.compile(r"atom(?!.*\.(cas|exch|acquire|acq_rel)\b)")


class Callee(NamedTuple):
    """How the checked copy of a function is called."""

    slots: list[Slot]
    returns_extent: bool


class Rewritten(NamedTuple):
    body: Body
    number: int
    sites: tuple[Site, ...]
    arrays: dict[int, DeclaredArray]
    lookups: Lookups
    layout: Layout


def copy_of(name: str, leaving: Leaving) -> str:
    return f"{name}$checked_{leaving.value}"


def slots_of(analysis: Analysis, callees: Callable[[str], list[Slot] | None]) -> list[Slot]:
    """The parameters whose extents it needs. `callees` gives None where they are not yet known."""
    pointers = [check.first.pointer for check in analysis.checks]
    pointers += [value for _, _, value in analysis.returned]
    for call in analysis.calls:
        wanted = callees(call.target)
        pointers += [x for slot, x in call.arguments.items() if wanted is None or slot in wanted]
    return analysis.slots_behind(pointers)


class Rewriter:
    """`callees` are the functions that have checked copies. `describe` spells a line of source."""

    def __init__(
        self,
        analysis: Analysis,
        slots: list[Slot],
        leaving: Leaving,
        callees: Mapping[str, Callee],
        describe: Callable[[Place | None], str],
    ) -> None:
        self._analysis, self._values, self._origins = analysis, analysis.values, analysis.origins
        self._leaving, self._callees, self._describe = leaving, callees, describe
        self._code = Code(analysis.body, analysis.values)
        returning = {name for name, each in callees.items() if each.returns_extent}
        self._extents = Extents(analysis, self._code, slots, returning)
        sure = set(map(analysis.slot, analysis.origins.converted))
        self._layout = Layout([(*each, each in sure) for each in slots])
        function = analysis.function
        self._number = 0 if function.is_kernel else zlib.crc32(function.name.encode()) >> 1 | 1
        self._failure = Failure(analysis, self._code, leaving, self._number)
        self._sites: list[Site] = []
        self._ready: dict[Value, int] = {}
        self._varies: dict[Value, bool] = {}
        self._result = self._failure.ok
        """The predicate that takes the result of the check that is being written."""

    def rewrite(self, on_cpu: bool) -> Rewritten:
        analysis, extents = self._analysis, self._extents
        ok, failing = self._failure.ok, []
        guarded: dict[int, Access] = {}
        tests: dict[int, list[str]] = collections.defaultdict(list)
        for point, checks in self._by_point().items():
            leaves = any(map(self._leaves, checks))
            for check in checks:
                test = self._write(point, check, apart=not leaves and self._is_uniform_load(check))
                for access in () if leaves else check.guarded:
                    guarded[access.at] = access
                    tests[access.at].append(ok if access.writes else test)
            if leaves:
                self._failure.leave(point)
            else:
                failing.append(point.block)
        if any(not each.writes for each in guarded.values()):  # Their zeros may become addresses.
            wild = (x for x in analysis.unchecked if x.width and x.space in ("", "global"))
            for access in (x for x in wild if analysis.instruction(x.at).name not in WARP_WIDE):
                guarded[access.at], tests[access.at] = access, [ok]
        for at, access in guarded.items():
            self._guard(access, tests[at][0] if len(set(tests[at])) == 1 else ok)
        for call in analysis.calls:
            self._call(call, bool(failing))
        if (own := self._callees.get(analysis.function.name)) and own.returns_extent:
            for block, at, value in analysis.returned:
                self._pass(before(block, at), analysis.function.results[0].name, 0, value)
        extents.finish()
        self._failure.finish(failing, on_cpu)
        body, sites = self._code.body(), tuple(self._sites)
        return Rewritten(body, self._number, sites, extents.arrays, extents.lookups, self._layout)

    def _leaves(self, check: Check) -> bool:
        """One branch costs less than a predicate and a zero for each of many loads."""
        if self._leaving == Leaving.NOBODY:
            return False
        loads = [each.space for each in check.guarded if not each.writes]
        are_many = len(loads) >= _MANY_LOADS or loads.count("shared") >= _MANY_SHARED_LOADS
        names = (self._analysis.instruction(each.at).name for each in check.guarded)
        return check.is_hoisted or are_many or any(x in WARP_WIDE for x in names)

    def _is_uniform_load(self, check: Check) -> bool:
        """Guarded by `ok`, its result would seem to differ among threads, and so would all that
        follows from it. The assembler would then lose its uniform registers."""

        def varies(value: Value) -> bool:
            own = value.op == "symbol" and str(value.detail).startswith(("%tid", "%laneid"))
            return own or any(self._varies[each] for each in value.computed_from)

        loads = any(not each.writes for each in check.guarded)
        return loads and not fold(check.value, self._varies, varies)

    def _by_point(self) -> dict[Point, list[Check]]:
        """Checks that branch share one branch, where their values are ready in time."""
        points: dict[Point, list[Check]] = collections.defaultdict(list)
        branch, calls = None, [each.at for each in self._analysis.calls]
        for check in self._analysis.checks:
            point = before(check.block, check.at)
            if self._leaves(check):
                at = branch.slot // 2 if branch and branch.block is check.block else -1
                if (
                    at < 0
                    or not self._is_ready(check, at)
                    or any(at <= x < check.at for x in calls)
                ):
                    branch = point
                point = branch or point
            points[point].append(check)
        return points

    def _is_ready(self, check: Check, at: int) -> bool:
        def last(value: Value) -> int:
            own = [value.holders[0].at] if value.op in ("opaque", "merge") else [-1]
            return max(own + [self._ready[each] for each in value.computed_from])

        access = check.first
        needed = (check.value, self._origins.source(access.pointer), access.condition)
        here = [each for each in needed if each and each.home is check.block]
        return all(fold(each, self._ready, last) < at for each in here)

    def _write(self, point: Point, check: Check, apart: bool) -> str:
        """Gives the predicate that is true if it passes: `ok`, or if `apart`, one of its own."""
        ok = self._failure.ok
        self._result = self._code.register(1) if apart else ok
        self._code.add(point, *[f"mov.pred {self._result}, -1;"] * apart)
        self._test(point, check)
        self._code.add(point, *[f"and.pred {ok}, {ok}, {self._result};"] * apart)
        return self._result

    def _test(self, point: Point, check: Check) -> None:
        values, access = self._values, check.first
        index = self._extents.index_of(self._origins.only(access.pointer))
        tag = self._extents.of(access.pointer).tag
        if check.test == Test.NO_OVERFLOW:
            self._note(point, check, Finding.OVERFLOW, tag, None)
            self._require(point, check, "eq.s64", check.value, values.number(0, 64))
        elif check.test == Test.ALIGNMENT:
            low = values.resized(check.value, 32)
            self._note(point, check, Finding.MISALIGNED, tag, low)
            rest = values.get("and.b32", 32, low, values.number(check.alignment - 1, 32))
            self._require(point, check, "eq.s32", rest, values.number(0, 32))
        elif index is None:
            self._by_offset(point, check, tag)
        else:
            self._by_limits(point, check, index, tag)

    def _by_limits(self, point: Point, check: Check, index: int, tag: Value) -> None:
        """For a kernel's own parameter, the host has done the arithmetic."""
        values, (low, high) = self._values, check.span
        terms, constant = values.sum_of(check.value)
        origin = self._origins.only(check.first.pointer)
        rest = [(term, count) for term, count in terms.items() if term is not origin]
        is_index = origin in terms and terms[origin] == 1 and len(rest) == 1
        is_index = is_index and rest[0][0].name == "cvt" and 0 < rest[0][1] < 1 << 31
        if is_index and abs(constant) < 1 << 62 and len(self._layout.limits) < _MOST_INDEX_LIMITS:
            (extended, scale), bits = rest[0], 32
            value, is_signed = extended.inputs[0], extended.op == "cvt.s64.s32"
            limits = Limits(
                index, low + constant, high + constant, check.alignment, scale, is_signed
            )
            finding = Finding.INDEX if is_signed else Finding.UNSIGNED_INDEX
            self._note(point, check, finding, tag, value, constant, scale)
        else:
            value, is_signed, bits = check.value, True, 64
            limits = Limits(index, low, high, check.alignment)
            self._note(point, check, Finding.ADDRESS, tag, value)
        at, kind = self._layout.offset_of(limits), f"{'s' if is_signed else 'u'}{bits}"
        for relation, offset in (("ge", at), ("le", at + bits // 8)):
            limit = values.get("parameter", bits, detail=(layout.PARAMETER, offset))
            self._require(point, check, f"{relation}.{kind}", value, limit)

    def _by_offset(self, point: Point, check: Check, tag: Value) -> None:
        values, access, (low, high) = self._values, check.first, check.span
        origin, bits = self._origins.only(access.pointer), check.value.bits
        if variable := origin and self._origins.variable(origin):
            begin, size = start_of(values, variable, access), self._extents.size_of(variable, bits)
        else:
            begin, size, _ = self._extents.of(access.pointer)
            if access.space not in ("", "global"):
                begin = values.get(f"cvta.to.{access.space}.u64", 64, begin)
        if access.space not in ("", "global") and not variable:
            bits = 32  # The conversion of an extent that is not in that space gives any number.
        offset = values.subtract(values.resized(check.value, bits), values.resized(begin, bits))
        offset = values.add(offset, values.number(low, bits))
        finding = Finding.SHORT_OFFSET if bits == 32 else Finding.OFFSET
        self._note(point, check, finding, tag, offset, -low)
        count = values.add(size, values.number(low - high + 1, size.bits))
        if count.number is None or count.number < 0:
            count = values.get(f"max.s{size.bits}", size.bits, count, values.number(0, size.bits))
        self._require(point, check, f"lt.u{size.bits}", values.resized(offset, size.bits), count)

    def _note(
        self,
        point: Point,
        check: Check,
        finding: Finding,
        tag: Value,
        value: Value | None,
        shift: int = 0,
        scale: int = 1,
    ) -> None:
        touches = []
        for access, offset, _, _, stride in check.members:
            place = self._describe(self._analysis.instruction(access.at).place)
            sizes = (access.width, access.unit or access.width, access.alignment)
            touches.append(Touch(offset + shift, *sizes, stride, access.writes, place))
        self._failure.note(point, len(self._sites), tag, value)
        self._sites.append(Site(finding, tuple(touches), scale))

    def _require(self, point: Point, check: Check, test: str, a: Value, b: Value) -> None:
        code, ok, condition = self._code, self._result, check.first.condition
        guard = f"@{code.operand(condition, point)} " if condition else ""
        operands = f"{code.operand(a, point)}, {code.operand(b, point)}"
        code.add(point, f"{guard}setp.{test.replace('.', '.and.')} {ok}, {operands}, {ok};")

    def _guard(self, access: Access, test: str) -> None:
        """A skipped load gives zeros."""
        code, point = self._code, before(access.block, access.at)
        instruction = self._analysis.instruction(access.at)
        if _REDUCES.match(instruction.op) and not any(
            map(self._analysis.is_used, instruction.results)
        ):
            # The assembler would do this, but for the guard. Nothing then waits for the result.
            op = instruction.op.replace("atom", "red", 1)
            instruction = instruction._replace(op=op, operands=instruction.operands[1:])
        test = self._failure.whole_warp(point) if instruction.name in WARP_WIDE else test
        skipped = f"!{test}"
        if instruction.guard:
            runs, skipped = code.register(1), code.register(1)
            both = f"{instruction.guard}, {test}"
            code.add(
                point, f"and.pred {runs}, {both}; xor.pred {skipped}, {runs}, {instruction.guard};"
            )
            test = runs
        sources = model.NAME.findall(" ".join(instruction.operands[1:]))
        later = []
        for name in instruction.results:
            bits = model.bits(self._analysis.body.registers.get(name, ""))
            if bits and (instruction.guard or name in sources):
                later.append(f"@{skipped} {_zeroing(name, bits)}")
            elif bits:
                code.add(point, _zeroing(name, bits))
        if "complete_tx" in instruction.op:  # Or those who wait for the copy would wait for ever.
            barrier, size = instruction.operands[3], instruction.operands[2]
            later.append(
                f"@{skipped} mbarrier.complete_tx.relaxed.cta.shared.b64 {barrier}, {size};"
            )
        code.replace(access.at, instruction._replace(guard=test), *later)

    def _call(self, call: Call, may_have_failed: bool) -> None:
        code, opening = self._code, before(call.block, call.opens)
        callee = self._callees.get(call.target)
        if call.target == ASSERT and self._leaving != Leaving.NOBODY:
            self._assertion(call)
        elif may_have_failed and (not call.is_direct or call.target == ASSERT):
            self._failure.leave(opening, alone=True)
        elif may_have_failed and callee and self._leaving != Leaving.NOBODY:
            self._failure.leave(opening)
        if not callee:
            return
        name, point = f"{layout.PARAMETER}_{call.at}", before(call.block, call.at)
        declaration = layout.parameter(name, 8 + PASSED_SIZE * len(callee.slots))
        context = code.operand(self._extents.context, opening)
        code.add(point, f"{declaration} st.param.b64 [{name}], {context};")
        for index, slot in enumerate(callee.slots):
            self._pass(point, name, index, call.arguments.get(slot, self._origins.unknown))
        instruction = self._analysis.instruction(call.at)
        result = instruction.operands[:1] if instruction.operands[0][0] == "(" else ()
        given = [
            x for each in instruction.operands[len(result) + 1 :] for x in model.elements(each)
        ]
        operands = (*result, copy_of(call.target, self._leaving), f"({', '.join([*given, name])})")
        code.replace(call.at, instruction._replace(operands=operands))
        for at in range(call.opens, call.at) if callee.returns_extent else ():
            each = self._analysis.body.statements[at]
            if isinstance(each, Variable) and each.name == call.result:
                code.replace(at, layout.parameter(each.name, 8 + PASSED_SIZE))

    def _pass(self, point: Point, place: str, index: int, pointer: Value) -> None:
        parts = [self._code.operand(each, point) for each in self._extents.of(pointer)]
        for part, (address, bits) in zip(parts, extents.passed(place, index), strict=True):
            self._code.add(point, f"st.param.b{bits} {address}, {part};")

    def _assertion(self, call: Call) -> None:
        """CUDA's own would end the context."""
        values, code = self._values, self._code
        text = values.sum_of(call.arguments.get((0, 0), values.undefined)).terms
        variable = self._origins.variable(next(iter(text))) if len(text) == 1 else None
        place = self._describe(self._analysis.instruction(call.at).place)
        point = before(call.block, call.opens)
        self._failure.note(point, len(self._sites), values.number(UNKNOWN_TAG, 32))
        touch = Touch(0, 0, 1, 1, 0, False, place)
        self._sites.append(Site(Finding.ASSERTION, (touch,), text=text_of(variable)))
        code.add(point, f"mov.pred {self._failure.ok}, 0;")
        self._failure.leave(point, alone=True)
        for at in range(call.opens, call.closes + 1):
            each = self._analysis.body.statements[at]
            if not isinstance(each, Instruction) or each.op.startswith(("call", "st.param")):
                code.replace(at)


def _zeroing(register: str, bits: int) -> str:
    op = "cvt.u8.u32" if bits == 8 else f"mov.b{bits}"
    return f"{op} {register}, {'{0, 0}' if bits == 128 else 0};"
