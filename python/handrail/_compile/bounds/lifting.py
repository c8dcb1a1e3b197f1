"""Lifts the loads out of short conditional blocks, and guards them instead.

The assembler does the same, so that they overlap with the loads before them. With their checks,
such blocks would be too long for it.
"""

import functools
import re
from collections.abc import Callable, Mapping

from handrail._compile.ptx import model
from handrail._compile.ptx.model import Body, Instruction, Label, Statement

_LONGEST = 8
# A 64-bit integer may be a pointer, whose array would then be looked up on both ways.
_LOAD = re.compile(r"ld\.global(\.nc)?(\.v\d)?\.([bsuf](8|16|32)|f64)")
_FINDS_ADDRESS = re.compile(
    r"(add|sub|shl|shr|and|or|m(ul|ad)\.(lo|wide)|cvt\.[su]\d+|cvta\.to\.global|ld\.param)"
    r"\.[bsu](32|64)"
)


def with_loads_lifted(body: Body) -> Body:
    statements = list(body.statements)
    mentions = functools.cache(lambda: model.mentions(body.statements))
    for at, branch in enumerate(body.statements):
        if isinstance(branch, Instruction) and branch.guard and branch.name == "bra":
            skipped = _skipped(body.statements[at + 1 : at + _LONGEST + 2], branch)
            guard = branch.guard[1:] if branch.guard[0] == "!" else f"!{branch.guard}"
            lifted = _lifted(skipped, guard, mentions)
            statements[at : at + len(lifted) + 1] = [*lifted, branch]
    return body._replace(statements=statements)


def _skipped(following: list[Statement], branch: Instruction) -> list[Instruction]:
    """Nothing, unless it is one block, with no store or call."""
    skipped: list[Instruction] = []
    for each in following:
        if isinstance(each, Label) and each.name == branch.operands[0]:
            return skipped
        if not isinstance(each, Instruction) or each.guard or not each.has_result:
            break
        skipped.append(each)
    return []


def _lifted(
    skipped: list[Instruction], guard: str, mentions: Callable[[], Mapping[str, int]]
) -> list[Instruction]:
    """Its start, up to the last load whose address can be found whether or not it runs."""
    if not any(_LOAD.fullmatch(each.op) for each in skipped):
        return []
    here, loaded = model.mentions(skipped), set[str]()
    lifted: list[Instruction] = []
    count = 0
    for each in skipped:
        result = each.operands[0]
        if not loaded.isdisjoint(each.sources):
            break
        if _LOAD.fullmatch(each.op):
            loaded.update(each.results)
            lifted.append(each._replace(guard=guard))
            count = len(lifted)
        elif each.name == "ld" and each.operands[1].startswith("[%"):
            break  # An indexed parameter: the branch may be what keeps its index in range.
        elif _FINDS_ADDRESS.fullmatch(each.op) and _is_new(result, skipped, here, mentions()):
            lifted.append(each)
        else:
            break
    return lifted[:count]


def _is_new(
    name: str, skipped: list[Instruction], here: Mapping[str, int], everywhere: Mapping[str, int]
) -> bool:
    """Whether the block writes the register before it reads it, and nothing else uses it."""
    first = next(each for each in skipped if name in model.mentions([each]))
    is_written = first.operands[0] == name and model.mentions([first])[name] == 1
    return is_written and here[name] == everywhere[name]
