"""What the checks in a kernel need at a launch."""

from typing import Literal, NamedTuple

from handrail._types.model import Signature, Variable

Bounds = Literal["all", "writes", "off"]
"""Which accesses are checked, in the order of hri_bounds_mode."""

# A tag says which extent a check used. src/core/bounds.h lays out the extents of the first two.
FIRST_PARAMETER_TAG, FIRST_TABLE_TAG, FIRST_VARIABLE_TAG = 0, 0x4000, 0x8000
NULL_TAG, UNKNOWN_TAG = 0xFFFE, 0xFFFF
LOWEST_ADDRESS = 1 << 20
"""A pointer of unknown extent is still checked against this, which catches most uses of NULL."""


class Checks(NamedTuple):
    """Those of one kernel, for one architecture."""

    symbol: str
    architecture: int
    layout: bytes = b""
    """An hri_bounds_layout; or empty, if the kernel is as the compiler made it."""
    sites: bytes = b""
    """The Sites of sites.py, packed, since they are many and are needed only after a failure."""
    written: tuple[tuple[int, int], ...] = ()
    """The pointers that it surely writes through: a parameter's index, and an offset in that."""
    perhaps_written: tuple[tuple[int, int], ...] | None = None
    """Others that it may write through. None stands for any pointer that it can reach."""
    unchecked: tuple[str, ...] = ()
    """A line for each access that has no check."""


class Checked(NamedTuple):
    """A kernel's checks, with what gives names to the things that they report."""

    checks: Checks
    signature: Signature | None
    """None for a library's kernel, such as Thrust's."""
    variables: tuple[Variable, ...]
