"""What the files of an extension add to the module that hr.load returns."""

import ctypes
import functools
import operator
import threading
from collections.abc import Callable
from typing import Any

from handrail._call import opening
from handrail._call.extensions import binding, loading
from handrail._call.load.program import Program
from handrail._compile import cache
from handrail._compile.light import wrapping
from handrail._compile.products import Build
from handrail._compile.request import Request
from handrail._types.model import Signature
from handrail.errors import CompileError

_filling = threading.Lock()


def of(request: Request, build: Build, owner: object) -> dict[str, Callable[[], Any]]:
    """Functions with tensors, which are bound on first use, and what the extension itself binds."""
    program = loading.open_program(request, build)
    signatures = list(filter(wrapping.has_tensors, program.binary.signatures))
    members: dict[str, Callable[[], Any]] = {
        each.name: functools.partial(_function, request, build, program, signatures, each.name)
        for each in signatures
    }
    # An edited file replaces its earlier operators, and another of the same name does not.
    title = ", ".join(each.path for each in request.sources)
    module = loading.start(title, program, importable=False)
    bound = [name for name in dir(module) if module and not name.startswith("__")]
    members |= {name: functools.partial(getattr, module, name) for name in bound}

    def member(name: str) -> Any:
        return binding.pickled_as(members[name](), operator.getitem, owner, name)

    return {name: functools.partial(member, name) for name in members}


def _function(
    request: Request, module: Build, program: Program, signatures: list[Signature], name: str
) -> Any:
    """One compilation serves all the functions, unless one has a type that cannot be passed."""
    for listed in (signatures, [each for each in signatures if each.name == name]):
        build = _wrapper(request, module, listed)
        if build.binaries:
            return getattr(_bound(request, build, program, listed), name)
    raise CompileError(
        f"{listed[0]} has a type that only its own files know, or that Python cannot pass. Bind it "
        "in a PYBIND11_MODULE, or wrap it in a function of tensors, numbers and strings."
    )


def _wrapper(request: Request, module: Build, signatures: list[Signature]) -> Build:
    if not request.is_bundle:
        return cache.build(wrapping.request(request, signatures))
    symbols = tuple(each.symbol for each in signatures)
    found = tuple(each.binary for each in module.wrappers if each.symbols == symbols)
    return Build(found, token="".join(each.token for each in found))


def _bound(request: Request, build: Build, program: Program, signatures: list[Signature]) -> Any:
    bindings = loading.open_program(request, build)
    assert bindings.library and program.library
    table = (ctypes.c_void_p * len(signatures)).in_dll(bindings.library, wrapping.ADDRESSES)
    with _filling:  # Modules with the same signatures share the library.
        table[:] = [opening.address_in(program.library, each.symbol) for each in signatures]
        name = f"handrail_{program.binary.token}_{build.token}"
        return loading.start(name, bindings, importable=False, kernels=program)
