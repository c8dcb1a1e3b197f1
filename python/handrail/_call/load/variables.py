"""Views of __device__ and __constant__ variables."""

from typing import Any

import numpy as np

from handrail._call.load.program import Program
from handrail._frameworks.base import LEGACY_STREAM, UNCHOSEN
from handrail._frameworks.numpy import numpy_dtype
from handrail._frameworks.view import View
from handrail._ops.settings import settings
from handrail._types.model import CType
from handrail.errors import ArgumentError

_MOST_NAMED = 40


class _Memory:
    def __init__(self, address: int, ctype: CType, on_cpu: bool) -> None:
        shape = []
        while ctype.kind == "array" and ctype.target:
            shape.append(ctype.length)
            ctype = ctype.target
        self.dtype = numpy_dtype(ctype.dtype or ("uint64" if ctype.target else "uint8"))
        if ctype.size != self.dtype.itemsize or not shape:
            shape.append(ctype.size // self.dtype.itemsize)
        interface: dict[str, Any] = {
            "version": 3,
            "shape": tuple(shape),
            "typestr": self.dtype.str,
            "data": (address, False),
        }
        if on_cpu:
            self.__array_interface__ = interface
        else:
            self.__cuda_array_interface__ = interface | {"stream": LEGACY_STREAM}


def view_variable(programs: list[Program], name: str, device: str | None) -> View:
    known = [(program, each) for program in programs for each in program.binary.variables]
    for program in (later for each in programs for later in list(each.instances.values())):
        taken = {each.name for _, each in known}
        known += [(program, each) for each in program.binary.variables if each.name not in taken]
    found = [(program, each) for program, each in known if each.name == name]
    if not found:
        names = ", ".join(each.name for _, each in known[:_MOST_NAMED]) or "none"
        names += ", and more" * (len(known) > _MOST_NAMED)
        raise ArgumentError(
            f"There is no __device__ or __constant__ variable {name!r}. The module has: {names}."
        )
    if len(found) > 1:
        raise ArgumentError(f"{len(found)} files each have their own {name}. Load them one by one.")
    program, variable = found[0]
    if program.binary.on_cpu:
        if str(device) not in ("None", "cpu"):
            raise ArgumentError(f"device is {device!r}, but this module runs on the CPU. Omit it.")
        memory = _Memory(program.native.variable(variable.symbol, UNCHOSEN), variable.type, True)
        return View(np.asarray(memory).view(memory.dtype))
    gpus = () if device is None else settings(device).gpus
    if len(gpus) != 1 and str(device) not in ("None", "cuda"):
        raise ArgumentError(f"device is {device!r}. Name one GPU, such as 'cuda:1'.")
    address = program.native.variable(variable.symbol, gpus[0] if gpus else UNCHOSEN)
    return View(_Memory(address, variable.type, False))
