"""C statements for the PTX instructions that turn registers into registers, and the matrix ones.

Integer and correctly rounded operations give a GPU's bits. Approximate ones, such as ex2.approx,
are at least as accurate as a GPU's. A mul and an add are never fused, though ptxas may fuse two
that have no rounding modifier.
"""

import re
from collections.abc import Container, Iterable

from handrail._compile.cpu.instructions import (
    comparisons,
    conversions,
    floats,
    integers,
    matrices,
    moves,
    video,
)
from handrail._compile.cpu.instructions.nans import unseen_nans
from handrail._compile.cpu.instructions.reading import Names, Reading, UnsupportedError, raw
from handrail._compile.ptx.model import Instruction

__all__ = ["FLAGS", "Names", "headers", "raw", "statement", "unseen_nans"]

FLAGS = ("-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math")
"""For the C compiler. The first keeps results exact, and the others let it vectorise."""

_ANY_TYPE = moves.RULES | comparisons.RULES | conversions.RULES | matrices.RULES
_INTEGER = integers.RULES | video.RULES | _ANY_TYPE
_FLOAT = floats.RULES | _ANY_TYPE
_HEADERS = {
    "integers": "",
    "floats": r"\.f(32|64)",
    "rounding": r"\.r[zmp]\b|ftz\S*\.f32\.f64",
    "narrow": r"f16|tf32|e\dm\d",
    "matrices": r"mma\.|matrix\.",
}


def statement(instruction: Instruction, names: Names, unseen: Container[str] = ()) -> str | None:
    """Without its guard; or None if it is not supported. `unseen` is from unseen_nans."""
    op = Reading(instruction, names, unseen)
    rule = (_FLOAT if op.has_floats else _INTEGER).get(op.name)
    try:
        code = rule(op) if rule else None
    except UnsupportedError:
        return None
    return code if op.is_all_read else None


def headers(ops: Iterable[str]) -> list[str]:
    """Those that the statements for these ops need, as paths under support/cpu."""
    words = " ".join(set(ops))
    return [f"instructions/{name}.h" for name, sign in _HEADERS.items() if re.search(sign, words)]
