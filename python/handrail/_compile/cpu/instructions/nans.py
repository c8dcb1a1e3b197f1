"""Finds the float32 results whose NaNs need not be given a GPU's bits.

A GPU's arithmetic gives one NaN, 0x7fffffff, while a CPU's keeps payloads. Replacing each NaN
would triple the work, so it is done only where the bits can be seen.
"""

import re
from collections.abc import Iterable

from handrail._compile.ptx.model import Instruction, Statement

_BLIND = re.compile(
    r"(abs|add|cos|div|ex2|fma|lg2|mad|max|min|mul|neg|rcp|r?sqrt|setp?|sin|sub|tanh)\b.*\.f32"
    r"|cvt\b.*\.([su]\d+|b?f16(x2)?|sat\.f32|r.i\.f32)\.f32"
)


def unseen_nans(statements: Iterable[Statement]) -> set[str]:
    """The registers of a function that only reach instructions to which all NaNs are alike."""
    written: set[str] = set()
    copied_from: dict[str, list[str]] = {}
    pending: list[str] = []
    for each in statements:
        if not isinstance(each, Instruction):
            continue
        written.update(each.results)
        if _BLIND.fullmatch(each.op) and "xorsign" not in each.op:
            continue
        read = each.sources
        if each.op in ("mov.f32", "mov.b32", "selp.f32", "selp.b32") and each.operands[0][0] != "{":
            copied_from.setdefault(each.operands[0], []).extend(read)
        else:
            pending += read
    # A register that is not a compiler's temporary may be a function's result.
    pending += [name for name in written if name[0] != "%" or not name[-1].isdigit()]
    while pending:
        name = pending.pop()
        written.discard(name)
        pending += copied_from.pop(name, ())
    return written
