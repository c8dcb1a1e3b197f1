"""A thread's first failure: how it is kept, when it is reported, and how the thread then ends."""

import re
from collections.abc import Iterator
from enum import Enum

from handrail._compile.bounds import layout, report
from handrail._compile.bounds.analysis import Analysis
from handrail._compile.bounds.code import Code, Point, after, before
from handrail._compile.bounds.loops import Turns
from handrail._compile.bounds.values import Value
from handrail._compile.ptx.flow import Block, reached_from
from handrail._compile.ptx.model import Instruction

_COUNTS_THREADS = re.compile(
    r"\b(?:mbarrier|wgmma|tcgen05|setmaxnreg|mapa)\.|\bbar(?:rier)?(?:\.cta)?"
    r"(?:\.arrive|\.sync[^;,]*,|\.red[^;,]*,[^;,]*,[^;,]*,)"
)
_WARP_WIDE = re.compile(r"\b(?:w?mma|ldmatrix|stmatrix|movmatrix)\.")
_SEES_OTHER_THREADS = re.compile(r"atom\.|ld\..*(volatile|acquire|relaxed|shared|\.c[gv]\b)")
_WAITS = re.compile(r"bar|mbarrier|wgmma")
_POLL_EVERY = 256


class Leaving(Enum):
    """Who may end early in a kernel, without making its other threads hang."""

    THREADS = "t"
    """Its barriers do not wait for threads that have ended."""
    WARPS = "w"
    NOBODY = "n"

    @classmethod
    def of(cls, code: str) -> "Leaving":
        if _COUNTS_THREADS.search(code):
            return cls.NOBODY
        return cls.WARPS if _WARP_WIDE.search(code) else cls.THREADS


class Failure:
    """`ok` is true until a check fails. Until then, each check also notes its site and value."""

    def __init__(self, analysis: Analysis, code: Code, leaving: Leaving, function: int) -> None:
        self._analysis, self._code, self.leaving, self._function = analysis, code, leaving, function
        self.ok = code.register(1)
        self._site, self._low, self._high = (code.register(32) for _ in range(3))
        self._start = before(analysis.flow.blocks[0], 0)
        code.add(self._start, self._reset())

    def note(self, point: Point, site: int, tag: Value, value: Value | None = None) -> None:
        code, ok = self._code, self.ok
        lines = [f"@{ok} or.b32 {self._site}, {code.operand(tag, point)}, {site << 16};"]
        if value and value.bits == 32:
            lines.append(f"@{ok} mov.b32 {self._low}, {code.operand(value, point)};")
        elif value:
            lines.append(
                f"@{ok} mov.b64 {{{self._low}, {self._high}}}, {code.operand(value, point)};"
            )
        code.add(point, *lines)

    def leave(self, point: Point, alone: bool = False) -> None:
        """A thread that has failed reports and ends here. Those that go on need no guards."""
        test = self.ok if alone or self.leaving != Leaving.WARPS else self.whole_warp(point)
        self._code.add(point, f"@!{test} bra {self._ending()};", self._reset())

    def whole_warp(self, point: Point) -> str:
        """A predicate that is true if `ok` is in every thread of the warp."""
        mask, test = self._code.register(32), self._code.register(1)
        self._code.add(
            point, f"activemask.b32 {mask}; vote.sync.all.pred {test}, {self.ok}, {mask};"
        )
        return test

    def finish(self, failing: list[Block], on_cpu: bool) -> None:
        """`failing` are the blocks after which a thread may carry a failure."""
        tainted = reached_from(failing)
        polls = False
        for turns in self._analysis.turns.values():
            polls |= self._bound(turns, tainted, not turns.loop.blocks.isdisjoint(failing))
        for block in self._analysis.flow.blocks:
            if polls and block in tainted and self.leaving != Leaving.NOBODY:
                self._leave_barriers(block)
            tangled = any(
                x.order >= block.order and not block.dominates(x) for x in block.predecessors
            )
            if tangled and block in tainted and self.leaving != Leaving.NOBODY:
                self.leave(after(block, block.start))
            if block.last:
                self._end(block, block.last, tainted)
            if on_cpu and block in tainted:
                self._report_at_barriers(block)

    def _bound(self, turns: Turns, tainted: set[Block], has_checks: bool) -> bool:
        """A loop may owe its end to a fault, or to data that a failure has replaced. Says whether
        it may be waiting for another thread."""
        header, count = turns.loop.header, turns.counted
        point = after(header, header.start)
        is_open = not count and turns.depends_on_data()
        if self.leaving == Leaving.NOBODY:
            waits = any(_WAITS.match(each.op) for each in turns.instructions)
            may_spin = is_open and has_checks and not waits
        else:
            may_spin = (has_checks and not (count and count.number is not None)) or is_open
        if may_spin and header in tainted:
            self.leave(point)
        is_innermost = all(each.loop is turns.loop for each in turns.loop.blocks)
        sees_others = any(_SEES_OTHER_THREADS.match(each.op) for each in turns.instructions)
        if polls := is_open and is_innermost and sees_others:
            self._poll(point)
        return polls

    def _leave_barriers(self, block: Block) -> None:
        """Or it would wait there, with its report, for threads that are waiting for it."""
        for point in self._barriers(block):
            self.leave(point)

    def _report_at_barriers(self, block: Block) -> None:
        """The CPU device may stop at a barrier, for a race that is only the effect of a failure."""
        for point in self._barriers(block):
            label = self._code.label()
            self._code.add(point, f"@{self.ok} bra {label};", *self._report(), f"{label}:")

    def _barriers(self, block: Block) -> Iterator[Point]:
        for at in range(block.start, block.end):
            each = self._analysis.body.statements[at]
            if isinstance(each, Instruction) and each.name in ("bar", "barrier"):
                yield before(block, at)

    def _poll(self, point: Point) -> None:
        """Now and then, a thread that may be waiting for another asks if the launch has failed."""
        code = self._code
        turn, rest, test = code.register(32), code.register(32), code.register(1)
        record, launch, back = code.register(64), code.register(64), code.label()
        code.add(self._start, f"mov.b32 {turn}, 0;")
        context, lines = self._own_context()
        code.add(
            point,
            f"add.s32 {turn}, {turn}, 1; and.b32 {rest}, {turn}, {_POLL_EVERY - 1};",
            f"setp.ne.s32 {test}, {rest}, 0; @{test} bra {back};",
            *lines,
            f"ld.u64 {record}, [{context}+{layout.RECORD}];",
            f"ld.u64 {launch}, [{context}+{layout.LAUNCH}];",
            f"ld.volatile.global.u64 {record}, [{record}+{report.FAILED_LAUNCH}];",
            f"setp.eq.u64 {test}, {record}, {launch}; @{test} bra {self._ending()};",
            f"{back}:",
        )

    def _end(self, block: Block, last: Instruction, tainted: set[Block]) -> None:
        code, is_kernel = self._code, self._analysis.function.is_kernel
        if last.name == "trap" and block in tainted:
            self.leave(before(block, block.end - 1), alone=True)
        elif last.name in ("ret", "exit") and block in tainted:
            code.replace(
                block.end - 1, last._replace(op="bra", operands=(self._ending(last.name),))
            )
        elif last.name == "bra" and is_kernel:
            target = block.successors[0]
            if target in tainted and self._only_ends(target):
                way = ("bra", (self._ending(),)) if block in tainted else ("exit", ())
                code.replace(block.end - 1, last._replace(op=way[0], operands=way[1]))

    def _only_ends(self, block: Block) -> bool:
        for _ in self._analysis.flow.blocks:
            statements = self._analysis.body.statements[block.start : block.closing]
            if any(isinstance(x, Instruction) for x in statements) or (
                block.last and block.last.guard
            ):
                return False
            if len(block.successors) != 1:
                return bool(block.last and block.last.name in ("ret", "exit"))
            block = block.successors[0]
        return False

    def _ending(self, op: str = "exit") -> str:
        """The label of code that reports any failure, and then does `op` or ends the thread.

        None is shared. The assembler would have threads wait there for the rest of their warp,
        which may be waiting at a barrier for them.
        """
        label = self._code.label()
        self._code.add_at_end(
            f"{label}: @{self.ok} {op};",
            *self._report(),
            f"{op if self.leaving == Leaving.NOBODY else 'exit'};",
        )
        return label

    def _report(self) -> list[str]:
        context, lines = self._own_context()
        return lines + report.call(context, str(self._function), self._site, self._low, self._high)

    def _own_context(self) -> tuple[str, list[str]]:
        """Computed afresh, so that it takes no register from the code around it."""
        context = self._code.register(64)
        if not self._analysis.function.is_kernel:
            return context, [f"ld.param.b64 {context}, [{layout.PARAMETER}];"]
        address = self._code.register(64)
        return context, [
            f"mov.b64 {address}, {layout.PARAMETER}; cvta.param.u64 {context}, {address};"
        ]

    def _reset(self) -> str:
        zeros = (f"mov.b32 {each}, 0;" for each in (self._site, self._low, self._high))
        return " ".join((f"mov.pred {self.ok}, -1;", *zeros))
