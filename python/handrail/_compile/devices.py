"""Chooses where kernels run."""

import contextlib
import functools
import os
import sys
from collections.abc import Iterable
from typing import Literal, NamedTuple

from handrail import _native
from handrail.errors import ArgumentError

Choice = Literal["auto", "cuda", "cpu"]

ARCHITECTURE_WITHOUT_GPU = "sm_90"
_VARIABLE = "HANDRAIL_DEVICE"
_CHOICES = ("auto", "cuda", "cpu")


class Placement(NamedTuple):
    on_cpu: bool
    lacks_gpu: bool
    """Whether that is only because no GPU is usable."""


def choice_of(device: object) -> str:
    """The caller's argument, or else the environment's."""
    name, choice = "device", str(device)
    if device is None:
        name, choice = _VARIABLE, os.environ.get(_VARIABLE) or "auto"
    if choice not in _CHOICES:
        which = " The arrays of each call choose among GPUs." if choice.startswith("cuda") else ""
        shown = choice if device is None else device
        raise ArgumentError(f'{name} is {shown!r}. Use "auto", "cuda" or "cpu".{which}')
    return choice


def place(device: object, has_cuda: bool, may_start_cuda: bool = True) -> Placement:
    """`device` is the caller's argument. Without CUDA files, "auto" does not look for a GPU."""
    choice = choice_of(device)
    lacks_gpu = choice == "auto" and has_cuda and bool(_native.missing_gpu(may_start_cuda))
    return Placement(choice == "cpu" or lacks_gpu, lacks_gpu)


@functools.cache
def announce_cpu() -> None:
    """Says once that the CPU stands in. It is no warning, since some programs make those errors."""
    message = (
        f'handrail: kernels run on the CPU. To choose that, pass device="cpu" or set '
        f"{_VARIABLE}=cpu. {_native.missing_gpu(False)}"
    )
    if logging := sys.modules.get("logging"):
        logging.getLogger("handrail").warning("%s", message)
    elif sys.stderr:  # Logging would do just this, after a slow import.
        with contextlib.suppress(OSError, ValueError):
            print(message, file=sys.stderr)


def for_later_gpus(architectures: Iterable[str]) -> str:
    """The one whose PTX they would run, or "". That of sm_90a and its kind serves no later GPU."""
    return max((each for each in architectures if each[-1].isdigit()), key=number, default="")


def number(architecture: str) -> int:
    """90 for "sm_90a"."""
    return int(architecture.removeprefix("sm_").rstrip("af"))
