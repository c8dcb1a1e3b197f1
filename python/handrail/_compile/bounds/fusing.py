"""Keeps a check from changing a result's last bits.

The assembler fuses a multiplication with the additions that use it, but only within a basic block,
and to it a guarded access ends one. So a product that it would have fused moves down to its sums.
"""

import collections
import functools
import re
from collections.abc import Callable, Iterator, Mapping

from handrail._compile.ptx import model
from handrail._compile.ptx.model import Body, Instruction, Label, Statement

_FLOAT = r"(\.ftz)?\.(f32|f64|b?f16(x2)?)"
# With a rounding modifier, neither is ever fused. The rough quotients end in a multiplication.
_PRODUCT = re.compile(rf"(mul|div\.approx|div\.full|rcp\.approx){_FLOAT}")
_SUM = re.compile(r"(add|sub)(\.ftz|\.sat)*\.(f32|f64|b?f16(x2)?)")
_PASSES_ON = re.compile(rf"neg{_FLOAT}|mov\.[bf]\d+")
# The assembler expands exact divisions, remainders and roots into code with branches.
_ENDS_BLOCK = re.compile(
    r"(bra|brx|call|ret|exit|trap|membar|fence)\b|(div|rem)\.[su]|(div|rcp|sqrt)\.r|rsqrt.*f64"
)

Way = tuple[int, ...]
"""The statements from a product to one sum."""


def with_products_at_sums(body: Body) -> Body:
    statements = body.statements
    mentions = functools.cache(lambda: model.mentions(statements))
    moved: set[int] = set()
    added: dict[int, list[int]] = collections.defaultdict(list)
    for run in _runs(statements):
        for way in _parted(run, mentions):
            moved.update(way[:-1])
            added[way[-1]] += [at for at in way[:-1] if at not in added[way[-1]]]
    if not moved:
        return body
    kept: list[Statement] = []
    for at, each in enumerate(statements):
        kept += (statements[product] for product in added.get(at, ()))
        if at not in moved:
            kept.append(each)
    return body._replace(statements=kept)


def _runs(statements: list[Statement]) -> Iterator[dict[int, Instruction]]:
    """The assembler's basic blocks, from the first product of each."""
    run: dict[int, Instruction] = {}
    for at, each in enumerate(statements):
        if isinstance(each, Instruction):
            ends = _ENDS_BLOCK.match(each.op) or (each.guard and _accesses(each))
            if not ends and (run or _PRODUCT.fullmatch(each.op)):
                run[at] = each
        else:
            ends = isinstance(each, Label)
        if ends and run:
            yield run
            run = {}
    yield run


def _accesses(instruction: Instruction) -> bool:
    return "[" in "".join(instruction.operands) and not instruction.op.startswith("ld.param")


def _parted(
    run: dict[int, Instruction], mentions: Callable[[], Mapping[str, int]]
) -> Iterator[Way]:
    """The ways that an access interrupts, and the others of the same products."""
    accesses, before = 0, {}
    for at, each in run.items():
        before[at] = accesses
        accesses += _accesses(each) or each.name in ("bar", "barrier")  # A thread may leave there.
    if not accesses:
        return
    readers: dict[str, list[int]] = collections.defaultdict(list)
    writers: dict[str, list[int]] = collections.defaultdict(list)
    for at, each in run.items():
        for name in each.sources:
            readers[name].append(at)
        for name in each.results:
            writers[name].append(at)

    def ways_from(at: int) -> list[Way]:
        """There are none unless only sums in this run read its result."""
        result = run[at].operands[0]
        if run[at].guard or mentions().get(result) != 1 + len(readers[result]):
            return []
        ways: list[Way] = []
        for reader in readers[result]:
            if reader <= at:
                return []
            passes = _PASSES_ON.fullmatch(run[reader].op) and run[reader].operands[1] == result
            rest = ways_from(reader) if passes else [(reader,)]
            if not rest or not (passes or _SUM.fullmatch(run[reader].op)):
                return []
            ways += [(at, *each) for each in rest]
        return ways

    found = {at: ways_from(at) for at, each in run.items() if _PRODUCT.fullmatch(each.op)}
    products = collections.Counter(way[-1] for ways in found.values() for way in ways)
    for at, ways in found.items():
        last = max((way[-1] for way in ways), default=at)
        changes = (x for name in run[at].sources for x in writers.get(name, ()))
        if before[at] == before[last] or any(at < x < last for x in changes):
            continue
        # Of two products in a sum, the one with no other use is fused. Copies could change which.
        if len(ways) == 1 or all(products[way[-1]] == 1 for way in ways):
            yield from ways
