"""The least and the greatest that an index can be, where its computation shows that."""

import math
import re

from handrail._compile.bounds.values import Graph, Value, fold

Range = tuple[int, int] | None

_MOST_THREADS = 1024
_LIMIT = 1 << 31


class Ranges:
    """`attributes` are those of the function, which may limit its blocks."""

    def __init__(self, values: Graph, attributes: str) -> None:
        self._values = values
        self._known: dict[Value, Range] = {}
        sizes = re.search(r"\.(?:max|req)ntid([\s\d,]+)", attributes)
        threads = math.prod(map(int, sizes[1].split(","))) if sizes else _MOST_THREADS
        self._symbols = {f"%tid.{axis}": (0, threads - 1) for axis in "xyz"} | {"%laneid": (0, 31)}

    def of_sum(self, value: Value) -> Range:
        """Its terms may cancel, as an address and the start of its array do."""
        terms, constant = self._values.sum_of(value)
        low = high = constant
        for term, count in terms.items():
            known = fold(term, self._known, self._range)
            if not known:
                return None
            ends = (count * known[0], count * known[1])
            low, high = low + min(ends), high + max(ends)
        return low, high

    def _range(self, value: Value) -> Range:
        """Only a range from 0 to under 2**31 counts, so signs and widths do not matter."""
        found = self._unlimited(value) if value.bits > 1 else None
        return found if found and found[0] >= 0 and found[1] < _LIMIT else None

    def _unlimited(self, value: Value) -> Range:
        if value.number is not None:
            return value.number, value.number
        if not value.computed_from:
            return self._symbols.get(str(value.detail)) if value.op == "symbol" else None
        a, b = self._known[value.inputs[0]], self._known[value.inputs[:2][-1]]
        name = value.name
        if name == "and" and (a or b):
            return 0, min(each[1] for each in (a, b) if each)
        if value.op.startswith("rem.u") and b and b[0] > 0:
            return 0, b[1] - 1
        if not a or not b:
            return None
        if name in ("add", "sub"):
            return (a[0] + b[0], a[1] + b[1]) if name == "add" else (a[0] - b[1], a[1] - b[0])
        if value.op.startswith("mul.lo"):
            return a[0] * b[0], a[1] * b[1]
        if name in ("or", "xor"):
            return 0, (1 << max(a[1], b[1]).bit_length()) - 1
        if name == "shr":
            return a[0] >> b[1], a[1] >> b[0]
        if name in ("cvt", "selp", "min", "max"):
            return min(a[0], b[0]), max(a[1], b[1])
        return None
