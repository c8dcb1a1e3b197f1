"""hr.checked and hr.synchronize, which bring the errors of kernels to light."""

import contextlib
import os
from collections.abc import Iterator

from handrail import _native


@contextlib.contextmanager
def checked() -> Iterator[None]:
    """Runs kernels and host functions with guard zones around every array, on all threads.

    A write up to 64 KiB outside an array raises BoundsError and damages nothing, an output that
    seems only partly written gives a RuntimeWarning, and a fault on the GPU is raised from the
    launch that caused it. Each call works on copies of its arrays, and is complete on return.
    HANDRAIL_CHECK=1 turns it on for a whole process.
    """
    _native.nest_checked(1)
    try:
        yield
    finally:
        _native.nest_checked(-1)


def synchronize() -> None:
    """Waits for the GPUs that handrail has used, and raises what their kernels have reported."""
    _native.synchronize()


if os.environ.get("HANDRAIL_CHECK", "") not in ("", "0"):
    _native.nest_checked(1)
