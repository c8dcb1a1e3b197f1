"""Guesses how a result's length follows from the arguments', since C++ computes with plain numbers.

A wrong guess costs another compilation, and nothing more: see guards.py.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

Sample = tuple[Sequence[int], int]
"""A call's measures, which are its tensors' lengths and its integers, and the length it gave."""

Terms = tuple[tuple[int, ...], ...]

_DIVISORS = (1, 2, 3, 4, *(1 << n for n in range(3, 13)), 5, 6, 7)
_MOST_MEASURES, _MOST_OFFSET = 12, 16


class Formula(NamedTuple):
    """(scale * the sum of the terms + offset) // divisor * unit."""

    terms: Terms
    """Each is a product of measures, by their positions."""
    scale: int = 1
    offset: int = 0
    divisor: int = 1
    unit: int = 1

    def of(self, measures: Sequence[Any]) -> Any:
        """They may be symbolic."""
        value = self.offset
        for term in self.terms:
            value += self.scale * math.prod(measures[at] for at in term)
        return (value if self.divisor == 1 else value // self.divisor) * self.unit


def fit(samples: Sequence[Sample], varying: Sequence[int]) -> Formula:
    """One that gives the last length, and as many before it as can be. It uses only `varying`."""
    count = len(samples)
    while True:
        latest = samples[-count:]
        for formula in _candidates(latest, varying):
            if all(formula.of(measures) == length for measures, length in reversed(latest)):
                return formula
        count //= 2


def _candidates(samples: Sequence[Sample], varying: Sequence[int]) -> Iterator[Formula]:
    """The likeliest come first."""
    measures, length = samples[-1]
    constant = Formula((), offset=length)
    columns = {tuple(x[at] for x, _ in samples): at for at in varying[::-1] if measures[at] > 1}
    used = sorted(columns.values())[:_MOST_MEASURES]
    if length <= 1:
        yield constant
    products = (itertools.combinations_with_replacement(used, n) for n in range(1, 5))
    sums: list[Terms] = [(each,) for each in itertools.chain(*products)]
    sums[len(used) : len(used)] = [((a,), (b,)) for a, b in itertools.combinations(used, 2)]
    if len(samples) == 1:  # One number fits too much.
        sums = [each for each in sums if len(set(each[0])) == len(each[0]) or len(each[0]) == 2]
    sums.sort(key=lambda each: sum(map(len, each)) + len(each) / 2)
    yield from map(Formula, sums)
    if len(samples) == 1:
        yield from (Formula(((at,),), scale) for scale in (2, 3, 4) for at in used)
    yield constant
    fixed = sorted({n for n in measures if n > 1})
    divisors = list(dict.fromkeys([*_DIVISORS, *fixed]))
    for terms in sums:
        total = Formula(terms).of(measures)
        yield Formula(terms, length // total)
        for divisor, is_up in itertools.product(divisors[1:], (True, False)):
            rounded = Formula(terms, 1, (divisor - 1) * is_up, divisor)
            yield rounded._replace(unit=length // (rounded.of(measures) or 1))
    for terms in sums[: len(used) ** 2]:
        for divisor, scale in itertools.product(divisors[:5], range(1, 9)):
            # Each sample allows `divisor` offsets.
            least = max(n * divisor - Formula(terms, scale).of(x) for x, n in samples)
            if abs(least) <= _MOST_OFFSET * divisor:
                yield Formula(terms, scale, least, divisor)
