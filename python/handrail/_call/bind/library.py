"""What hr.bind returns."""

import contextlib
import ctypes
import functools
import os
from collections.abc import Callable
from typing import Any

from handrail import _native
from handrail._call import globals as host_globals
from handrail._call import opening
from handrail._call.bind import destructors, gemm_rules, layouts, type_arguments
from handrail._call.cells import new_cell
from handrail._call.function import Function
from handrail._call.namespace import Namespace, UnknownNameError
from handrail._call.overload import Overload
from handrail._call.overloads import Overloads
from handrail._call.pickling import Home
from handrail._compile.products import Header
from handrail._compile.signatures import trampolines
from handrail._compile.tools import locate
from handrail._types.model import Global, Signature
from handrail.errors import ArgumentError, CompileError


def find_library(name: str) -> str:
    if name.endswith((".h", ".hpp", ".cuh")):
        raise ArgumentError(
            f"library is {name!r}, which is a header. The library comes first, as in "
            'hr.bind("cublas", header="cublasXt.h").'
        )
    try:
        return locate.library(name)
    except CompileError as error:
        if "/" in name or "." in name:
            raise
        if name.startswith("lib") and name != "lib":
            return locate.library(name.removeprefix("lib"))
        raise CompileError(
            f'{error} Or name it as the linker\'s -l does: "z" stands for libz.so.'
        ) from None


class Library(Namespace):
    """What `bind` returns: the functions, constants and variables that a header declares.

    Each is an attribute, or `library["name"]`, and `dir` lists them.
    """

    _ADVICE = "dir() lists its names. Macros with parameters, and C++ declarations, are left out."

    def __init__(
        self, path: str, opened: ctypes.CDLL, header: Header, bind_again: Callable[[], "Library"]
    ) -> None:
        self._bind_again = bind_again
        self._path, self._opened, self._header = path, opened, header
        self._trampolines = opening.open_built(header.trampolines)
        names = (*header.constants, *header.variables, *header.functions, *header.aliases)
        members = {name: functools.partial(self._member, name) for name in names}
        title = f"library {os.path.basename(path)} with {os.path.basename(header.path)}"
        super().__init__(title, members, variables=header.variables)

    def new(self, type_name: str, value: Any = None) -> _native.Cell:
        """A typed cell, with `.value`. It passes as a pointer to its type, or as its value."""
        return new_cell(type_name, value, self._header.types.values())

    def __reduce__(self) -> tuple[Any, ...]:
        return self._bind_again, ()

    def _member(self, name: str) -> Any:
        if name in self._header.constants:
            return self._header.constants[name]
        if name in self._header.variables:
            return host_globals.value_of(*self._variable(name))
        signature = self._header.functions[self._header.aliases.get(name, name)]
        declared = gemm_rules.declaration(signature)._replace(
            typings=type_arguments.typings(signature),
            column_major=layouts.column_major(signature, self._path),
            destroys=destructors.destroys(signature, self._header.functions),
        )
        return Function(
            Overloads(name, [self._overload(signature)], declared, None, Home(self, name))
        )

    def _variable(self, name: str) -> tuple[Global, int]:
        if name not in self._header.variables:
            raise ArgumentError(
                f"{self._header.path} declares no variable {name!r}. dir() lists its names."
            )
        variable = self._header.variables[name]
        try:
            address = opening.address_in(self._opened, variable.symbol)
        except AttributeError:
            raise UnknownNameError(
                f"{self._header.path} declares {name}, but {self._path} does not export it."
            ) from None
        # A program that uses a library's variable has a copy of it, which the library uses too.
        with contextlib.suppress(AttributeError):
            address = opening.address_in(ctypes.CDLL(None), variable.symbol)
        return variable, address

    def _overload(self, signature: Signature) -> Overload:
        if signature.problem:
            return Overload(signature)
        try:
            address = opening.address_in(self._opened, signature.symbol)
        except AttributeError:
            missing = f"{self._header.path} declares it, but {self._path} does not export it"
            return Overload(signature._replace(unavailable=missing))
        trampoline = opening.address_in(self._trampolines, trampolines.symbol(signature))
        return Overload(signature, None, address, trampoline, bound=True)
