"""Where a kernel's parameters and shared variables lie."""

from typing import NamedTuple

from handrail._compile.cpu.program import Datum, Routine
from handrail._compile.cpu.spelling import aligned

RESERVED_SHARED = 1024  # as in abi.h


class Layout(NamedTuple):
    parameters: dict[str, int]
    parameter_bytes: int
    shared: dict[Datum, int]
    shared_bytes: int
    """Up to where the dynamic ones start."""


def of_kernel(kernel: Routine) -> Layout:
    parameters, parameter_bytes = {}, 0
    for parameter in kernel.function.parameters:
        parameters[parameter.name] = aligned(parameter_bytes, parameter.alignment)
        parameter_bytes = parameters[parameter.name] + (parameter.size or 0)
    used = dict.fromkeys(datum for routine in kernel.reach for datum in routine.shared)
    dynamic = [each for each in used if each.variable.size is None]
    shared, end = {}, RESERVED_SHARED
    for each in used:
        if each.variable.size is not None:
            shared[each] = aligned(end, each.variable.alignment)
            end = shared[each] + each.variable.size
    if dynamic:
        end = aligned(end, max(16, *(each.variable.alignment for each in dynamic)))
    shared |= dict.fromkeys(dynamic, end)
    return Layout(parameters, parameter_bytes, shared, end - RESERVED_SHARED)
