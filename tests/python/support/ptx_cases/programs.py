"""Random kernels, made by feeding the table's instructions with each other's results."""

import random
import re

from ptx_cases import floats, integers
from ptx_cases.table import Case, expected, size, statements

_INPUTS = ("f32", "f32", "s32", "f16x2")
# ptxas may fuse the first kind, and the others' NaNs have no fixed bits.
_LOOSE = re.compile(r"(add|mul)\.f|(abs|neg)\..*f\d|.*f64")
_STEPS = [
    case
    for case in (*integers.CASES, *floats.ARITHMETIC, *floats.CONVERSIONS)
    if case.architecture == 90
    and not _LOOSE.match(case.code)
    and min(map(size, (case.result, *case.sources))) >= 16
]


def program(seed, length=12):
    draw, kinds, steps = random.Random(seed), list(_INPUTS), []
    while len(steps) < length:
        takers = [case for case in _STEPS if kinds[-1] in case.sources]
        case = draw.choice(takers if takers and draw.random() < 0.8 else _STEPS)
        choices = [
            [at for at, each in enumerate(kinds) if each == kind][-3:]
            or [at for at, each in enumerate(kinds) if size(each) == size(kind)]
            for kind in case.sources
        ]
        if all(choices):
            steps.append((case, [draw.choice(each) for each in choices]))
            kinds.append(case.result)
    used = {at for _, sources in steps for at in sources}
    ends = [at for at in range(len(_INPUTS), len(kinds)) if at not in used]

    def reference(*inputs):
        values = [each % 2**32 for each in inputs]
        for case, sources in steps:
            values.append(expected(case, [values[at] for at in sources]))
        return sum(values[at] * (2 * at + 1) for at in ends)

    lines = [f"unsigned v{at} = in[{at}];" for at in range(len(_INPUTS)) if at in used]
    for at, (case, sources) in enumerate(steps, len(_INPUTS)):
        lines.append(statements(case, f"v{at}", [f"v{each}" for each in sources]))
    lines += [f"result += v{at} * {2 * at + 1}ull;" for at in ends]
    return Case(f"program({seed})", "u64", _INPUTS, reference, cuda="\n".join(lines))
