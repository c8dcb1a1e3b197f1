"""A case is one instruction. A block runs it, on one row of inputs for each thread."""

import functools
import itertools
import random
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ptx_cases.numbers import FORMATS

ROWS = 256
_CONSTRAINTS = {16: ("h", "unsigned short"), 32: ("r", "unsigned"), 64: ("l", "unsigned long long")}


class Case(NamedTuple):
    code: str
    """An op alone, or inline PTX that sets %0 from %1, %2 and so on."""
    result: str
    sources: tuple[str, ...]
    """Types. "count" is a word that is usually small."""
    reference: Callable
    """From the sources to the result. Integers come with their signs, and floats as bits."""
    architecture: int = 90
    cuda: str = ""
    """Statements that set `result` from `in`, for a case of several instructions."""


def size(kind):
    name, _, lanes = kind.partition("x")
    if name in FORMATS:
        return FORMATS[name].size * int(lanes or 1)
    return 32 if kind == "count" else int(name[1:]) * int(lanes or 1)


def signed(value, bits):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


@functools.cache
def _pool(kind):
    """Values of a type, as bits. The first eight are the edges whose pairs matter most."""
    draw, bits = random.Random(kind), size(kind)
    if kind.endswith("x2"):
        parts = _pool(kind[:-2])
        return [x | draw.choice(parts) << bits // 2 for x in parts]
    if kind == "count":
        return [0, 1, 31, 32, 33, 64, 256, 2**32 - 1, 257, 2**16, 2**31, *range(67)]
    if kind not in FORMATS:
        top = 1 << bits - 1
        near = [
            sign * (1 << at) + step for at in range(bits) for step in (-1, 0, 1) for sign in (1, -1)
        ]
        ties = [
            (draw.getrandbits(n) << 1 | 1) << draw.randrange(bits) for n in (8, 11, 24, 53) * 30
        ]
        spread = [draw.getrandbits(bits) >> draw.choice((0, 0, 3, bits // 2)) for _ in range(300)]
        values = [0, 1, -1, 2, top, top - 1, 7, -7, *near, *ties, *(x + 1 for x in ties), *spread]
        return [each % (1 << bits) for each in values]
    form = FORMATS[kind]
    if bits <= 8:
        return list(range(2 * form.sign))
    one, least = form.bits(1.0), 1 << form.fraction
    edges = [
        0,
        form.sign,
        one,
        one | form.sign,
        form.most + 1,
        form.most + 1 | form.sign,
        form.nan,
        1,
    ]
    others = [form.most, form.most + 2, least, least - 1, least + 1, one - 1, one + 1] * 8
    for _ in range(500):
        power = draw.choice(
            (0, 0, 0, 1, -1, 7, 8, 15, 16, 31, 32, 63, 64, 127, -14, -24, -126, -140)
        )
        exponent = min(max(form.bias + power + draw.randint(-1, 1), 0), form.most >> form.fraction)
        kept = draw.choice((0, 1, 2, 3, 4, 8, 11, 24, 52, 52))
        fraction = draw.getrandbits(kept) << form.fraction >> kept
        others.append(max((exponent << form.fraction) + fraction + draw.choice((0, 0, 1, -1)), 0))
    others += [draw.getrandbits(bits - 1) for _ in range(100)]
    return edges + [each | draw.choice((0, form.sign)) for each in others]


def _near_underflow(kind):
    """Rows whose product, quotient or reciprocal is just under the least normal number."""
    form = FORMATS[kind.removesuffix("x2")]
    one, least = form.bits(1.0), 1 << form.fraction
    rows = [[one - 1, least, 0], [one - 2, least + 1, 0], [least, one + 1, 0]]
    rows += [[2 * least - 1, one + least, 0], [2 * one - least + 1, one, 0]]
    return [*rows, *([first | form.sign, *rest] for first, *rest in rows)]


def inputs(case, rows=ROWS):
    draw, pools = random.Random(case.code), [_pool(kind) for kind in case.sources]
    edges = [list(each) for each in itertools.product(*(pool[:8] for pool in pools[:2]))]
    if re.match(r"(mul|fma|div|rcp)\.r.\.ftz", case.code):
        edges += [row[: len(pools)] for row in _near_underflow(case.sources[0])]
    starts = edges + [[] for _ in range(rows - len(edges))]
    return [row + [draw.choice(pool) for pool in pools[len(row) :]] for row in starts]


def expected(case, row):
    values = [
        signed(x, size(kind)) if re.fullmatch(r"s\d+", kind) else x
        for x, kind in zip(row, case.sources, strict=True)
    ]
    return case.reference(*values) % (1 << max(size(case.result), 16))


def statements(case, name, sources):
    """Declares the variable `name`, and sets it."""
    code = case.code
    if " " not in code:
        code += f" {', '.join(f'%{at}' for at in range(len(sources) + 1))};"
    (letter, kind), *others = (_CONSTRAINTS[max(size(x), 16)] for x in (case.result, *case.sources))
    given = ", ".join(
        f'"{x}"(({cast}){each})' for (x, cast), each in zip(others, sources, strict=True)
    )
    return f'{kind} {name}; asm("{{ {code} }}" : "={letter}"({name}) : {given});'


def source(cases):
    def alone(case):
        return (
            statements(case, "r", [f"in[{at}]" for at in range(len(case.sources))]) + "result = r;"
        )

    body = "\n".join(f"case {at}: {{ {x.cuda or alone(x)} break; }}" for at, x in enumerate(cases))
    return f"""
extern "C" __global__ void table(const unsigned long long *rows, unsigned long long *out) {{
    size_t at = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned long long in[4], result = 0;
    for (int i = 0; i < 4; i++) in[i] = rows[4 * at + i];
    switch (blockIdx.x) {{
{body}
    }}
    out[at] = result;
}}"""


def arrays(cases, rows=ROWS):
    """The kernel's two arguments."""
    given = np.zeros((len(cases), rows, 4), np.uint64)
    for at, case in enumerate(cases):
        given[at, :, : len(case.sources)] = np.array(inputs(case, rows), np.uint64)
    return given, np.zeros((len(cases), rows), np.uint64)


def _is_nan(case, result):
    return case.result == "f64" and result % 2**63 > 0x7FF << 52


def differences(cases, given, got, others=None):
    """A line for each case that differs from its reference, or from the `others`' results.

    Which of a double operation's NaNs it passes on is up to the compilers, so all are alike.
    """
    lines = []
    for at, case in enumerate(cases):
        for row, values in enumerate(given[at, :, : len(case.sources)].tolist()):
            result = int(got[at, row])
            right = expected(case, values) if others is None else int(others[at, row])
            if result != right and not (_is_nan(case, result) and _is_nan(case, right)):
                lines.append(f"{case.code} of {[*map(hex, values)]}: {result:#x}, not {right:#x}")
                break
    return lines
