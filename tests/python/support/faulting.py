"""What the tests of the fault guard and of checked mode share."""

import functools
import textwrap

import handrail as hr
import loading
from binaries import SOURCES, python

FAULTS, ROWS, STRAYS = (SOURCES / name for name in ("faults.cpp", "rows.cu", "strays.cu"))
ENDINGS = SOURCES / "endings.cpp"

# Some kernels, such as gVisor's, do not say which way an access went.
READ, WROTE = "(?:read|accessed)", "(?:wrote|accessed)"


@functools.cache
def faults():
    return hr.load(FAULTS)


@functools.cache
def endings():
    return hr.load(ENDINGS, flags=["-fopenmp"])


@functools.cache
def rows():
    return loading.load_with_runtime(ROWS)


@functools.cache
def strays():
    return loading.load(STRAYS, bounds="off")


def run(script, *options, **environment):
    """Runs a script in a process of its own, which may die."""
    start = """
        import numpy as np, pytest, handrail as hr
        from faulting import endings, faults, rows, strays
        from loading import device
    """
    return python(*options, "-c", textwrap.dedent(start) + textwrap.dedent(script), **environment)
