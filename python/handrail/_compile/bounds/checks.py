"""Decides which checks a function needs, and where: as few, and as seldom run, as can be.

A check is exact. It fails only if one of the accesses that it stands for would have strayed.
"""

import bisect
import collections
import dataclasses
from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from handrail._compile.bounds.accesses import Access
from handrail._compile.bounds.loops import Turns
from handrail._compile.bounds.origins import Origins
from handrail._compile.bounds.ranges import Ranges
from handrail._compile.bounds.reading import Reading
from handrail._compile.bounds.values import Sum, Value
from handrail._compile.ptx.flow import Block, Loop
from handrail._compile.ptx.model import Variable


class Test(Enum):
    RANGE = 0
    ALIGNMENT = 1
    NO_OVERFLOW = 2


class Member(NamedTuple):
    access: Access
    offset: int
    """From its check's address."""
    low: int
    high: int
    """The array must hold the bytes from offset + low up to offset + high."""
    stride: int = 0


@dataclasses.dataclass
class Check:
    test: Test
    block: Block
    at: int
    """The statement that it goes before."""
    value: Value
    """An address, or for NO_OVERFLOW what must be 0."""
    alignment: int
    """For RANGE, what the origin must have for the members to be aligned."""
    members: list[Member]
    guarded: list[Access]
    """Those that must not run if it fails: its members, and any that need no check after it."""
    is_hoisted: bool = False

    @property
    def first(self) -> Access:
        return self.members[0].access

    @property
    def span(self) -> tuple[int, int]:
        return (
            min(each.offset + each.low for each in self.members),
            max(each.offset + each.high for each in self.members),
        )


def start_of(values: Reading, variable: Variable, access: Access) -> Value:
    """A variable's address, in the form that the access's has."""
    if access.space == variable.space:
        return values.get("symbol", access.address.bits, detail=variable.name)
    symbol = values.get("symbol", 64, detail=variable.name)
    return values.get(f"cvta.{variable.space}.u64", 64, symbol)


class Planner:
    """`calls` are the indices of the function's calls, in order."""

    def __init__(
        self,
        values: Reading,
        origins: Origins,
        ranges: Ranges,
        turns: dict[Loop, Turns],
        calls: list[int],
    ) -> None:
        self._values, self._origins, self._ranges = values, origins, ranges
        self._turns, self._calls = turns, calls

    def plan(self, accesses: list[Access]) -> list[Check]:
        checks = self._merged([check for each in accesses for check in self._needed(each)])
        return self._merged([moved for each in checks for moved in self._hoisted(each)])

    def _needed(self, access: Access) -> Iterator[Check]:
        fact, origin = self._origins[access.pointer], self._origins.only(access.pointer)
        variable = origin and self._origins.variable(origin)
        rest = self._values.sum_of(self._values.subtract(access.address, access.pointer))
        is_aligned = (
            origin is not None
            and (variable.alignment >= access.alignment if variable else origin.op == "parameter")
            and not fact.rounded
            and all(x % access.alignment == 0 for x in (1 << fact.zeros, rest.constant))
            and all(count % access.alignment == 0 for count in rest.terms.values())
            and (variable is not None or self._origins.is_kernel)
        )
        # An atomic on a byte takes the whole word around it, which may cross the array's end.
        is_lenient = fact.rounded and not access.only_writes
        member = Member(access, 0, *((access.width - 1, 1) if is_lenient else (0, access.width)))

        def check(test: Test, alignment: int) -> Check:
            return Check(
                test, access.block, access.at, access.address, alignment, [member], [access]
            )

        needs = check(Test.RANGE, access.alignment if is_aligned else 1)
        if not self._is_proven(needs):
            yield needs
        if not is_aligned and access.alignment > 1:
            yield check(Test.ALIGNMENT, access.alignment)

    def _is_proven(self, check: Check) -> bool:
        origin = self._origins.only(check.first.pointer)
        variable = origin and self._origins.variable(origin)
        if check.test != Test.RANGE or not variable or not variable.size:
            return False
        offset = self._values.subtract(check.value, start_of(self._values, variable, check.first))
        known, (low, high) = self._ranges.of_sum(offset), check.span
        return known is not None and known[0] + low >= 0 and known[1] + high <= variable.size

    def _merged(self, checks: list[Check]) -> list[Check]:
        kept: list[Check] = []
        alike: dict[tuple[object, ...], list[tuple[Check, int]]] = collections.defaultdict(list)
        for check in sorted(checks, key=lambda each: (each.block.order, each.at, each.test.value)):
            total = self._values.sum_of(check.value)
            earlier = alike[self._key(check, total)]
            if not any(self._joins(check, x, total.constant - at) for x, at in reversed(earlier)):
                earlier.append((check, total.constant))
                kept.append(check)
        return kept

    def _key(self, check: Check, total: Sum) -> tuple[object, ...]:
        access = check.first
        if check.test == Test.ALIGNMENT:
            step = check.alignment
            terms = frozenset((x, count % step) for x, count in total.terms.items() if count % step)
            return check.test, access.condition, terms, step, total.constant % step
        source = self._origins.source(access.pointer)
        return check.test, access.condition, frozenset(total.terms.items()), source, access.space

    def _joins(self, check: Check, earlier: Check, distance: int) -> bool:
        """Makes `earlier` do for both, if it can."""
        if not earlier.block.dominates(check.block):
            return False
        calls = bisect.bisect(self._calls, earlier.at) != bisect.bisect(self._calls, check.at)
        if check.test == Test.RANGE and earlier.block is check.block and not calls:
            earlier.members += [x._replace(offset=x.offset + distance) for x in check.members]
            earlier.alignment = max(earlier.alignment, check.alignment)
            earlier.is_hoisted |= check.is_hoisted
        elif check.test == Test.RANGE:
            (low, high), (first, last) = check.span, earlier.span
            if low + distance < first or high + distance > last:
                return False
            if check.alignment > earlier.alignment:
                return False
        earlier.guarded += check.guarded
        return True

    def _hoisted(self, check: Check) -> Iterator[Check]:
        """Accesses at steady steps are in range if those of a loop's first and last turn are."""
        loop, access, values = check.block.loop, check.first, self._values
        turns = loop and self._turns[loop]
        fixed = (self._origins.source(access.pointer), access.condition or values.undefined)
        if not (loop and turns and loop.entrance and turns.always_runs(check.block)):
            yield check
            return
        if not all(map(turns.is_fixed, fixed)) or not turns.is_worth_hoisting(check.value):
            yield check
            return
        entrance = loop.entrance

        def moved(test: Test, value: Value, stride: int = 0) -> Iterator[Check]:
            members = [x._replace(stride=x.stride or stride) for x in check.members]
            at, guarded = entrance.closing, list(check.guarded)
            made = Check(test, entrance, at, value, check.alignment, members, guarded, True)
            if not self._is_proven(made):
                yield from self._hoisted(made)

        yield from moved(check.test, turns.at(check.value, values.number(0, 64)))
        if turns.is_fixed(check.value) or not turns.last:
            return
        if check.test == Test.ALIGNMENT:
            second = values.get("min.u64", 64, turns.last, values.number(1, 64))
            yield from moved(check.test, turns.at(check.value, second))
            return
        for each in turns.widened(check.value):
            yield from moved(Test.NO_OVERFLOW, turns.stays_in_type(each))
        yield from moved(check.test, turns.at(check.value, turns.last), turns.stride(check.value))
