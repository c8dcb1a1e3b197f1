"""What hr.load returns."""

import functools
import os
from collections.abc import Callable, Iterator
from typing import Any

from handrail import _native
from handrail._call.cells import new_cell, types_in
from handrail._call.declarations import Declaration
from handrail._call.function import Function
from handrail._call.load import origins
from handrail._call.load.members import enumerators, globals_in, value_at
from handrail._call.load.program import Program, load_programs
from handrail._call.namespace import Members, Namespace
from handrail._call.overloads import Overloads
from handrail._call.pickling import Home
from handrail._compile.products import Build, Template
from handrail._compile.request import Request
from handrail._types.model import Signature

Defined = list[tuple[Program, Signature]]


class Module(Namespace):
    """What `load` returns: the files' kernels, host functions, constants and host variables.

    Each is an attribute, as in `module.ns.name`, or `module["ns::name"]`. `dir` lists the names,
    and `help` the signatures. What a PYBIND11_MODULE defines is an attribute too, and a kernel that
    it hides is `module["::name"]`.
    """

    def __init__(self, request: Request, build: Build, origin: origins.Origin) -> None:
        self._origin = origin
        self._request, self._build = request._replace(extension=build.extension), build
        bound: Members = {}
        if build.extension:
            from handrail._call.extensions import members

            bound = members.of(request, build, self)
        self._bound = bound.keys()
        self._programs = load_programs(self._request, build)
        self._signatures = [each for binary in build.binaries for each in binary.signatures]
        title = "module " + ", ".join(os.path.basename(source.path) for source in request.sources)
        self._globals = globals_in(self._programs)
        types = list(types_in(self._signatures))
        foreign = dict(enumerators(each for each in types if each.foreign))
        own: dict[str, Callable[[], Any]] = dict(enumerators(x for x in types if not x.foreign))
        own |= {name: functools.partial(value_at, x) for name, x in self._globals.items()}
        plain = foreign | own | dict(self._functions(build))
        hidden = {f"::{name}": plain[name] for name in bound if name in plain}
        super().__init__(
            title,
            {**plain, **hidden, **bound},
            unlisted=foreign.keys() - own.keys(),
            variables=self._globals,
        )
        self.__doc__ = str(build)

    def new(self, type_name: str, value: Any = None) -> _native.Cell:
        """A typed cell, with `.value`. It passes as a pointer to its type, or as its value."""
        return new_cell(type_name, value, types_in(self._signatures))

    def __reduce__(self) -> tuple[Any, ...]:
        _pickled.setdefault(self._origin["token"], self)
        return unpickled, (self._origin,)

    def _functions(self, build: Build) -> Iterator[tuple[str, Callable[[], Function]]]:
        templates: dict[str, list[Template]] = {}
        for each in build.templates:
            templates.setdefault(each.name, []).append(each)
        defined: dict[str, Defined] = {name: [] for name in templates}
        for program in self._programs:
            for signature in program.binary.signatures:
                names = {signature.name, signature.name + signature.template_arguments}
                for name in names | {signature.symbol}:
                    defined.setdefault(name, []).append((program, signature))
        for name, found in defined.items():
            yield name, functools.partial(self._function, name, found, templates.get(name, []))

    def _function(self, name: str, found: Defined, templates: list[Template]) -> Function:
        template = None
        if templates:
            from handrail._call.load.bundled_templates import BundledInstances
            from handrail._call.load.templates import Instances

            kind = BundledInstances if self._request.is_bundle else Instances
            template = kind(self._request, self._build, templates, self._programs)
            found = [(program, each) for program, each in found if not each.template_arguments]
        listed = [program.overload(each) for program, each in _without_repeats(found)]
        home = Home(self, f"::{name}" if name in self._bound else name)
        return Function(Overloads(name, listed, Declaration(), template, home))


_pickled: dict[str, Module] = {}
"""By their tokens. A worker unpickles a module for each of its tasks."""


def unpickled(origin: origins.Origin) -> Module:
    """Pickles hold this function's name, so it must stay where it is."""
    if origin["token"] not in _pickled:
        _pickled.setdefault(origin["token"], Module(*origins.rebuilt(origin), origin))
    return _pickled[origin["token"]]


def _without_repeats(found: Defined) -> Defined:
    """A header's function is in each file that includes it. Other namesakes are ambiguous."""
    kept: dict[str, tuple[Program, Signature]] = {}
    for program, signature in found:
        first_program, first = kept.setdefault(signature.symbol, (program, signature))
        if first.file != signature.file:
            problem = f"both {first.file} and {signature.file} define it"
            kept[signature.symbol] = first_program, first._replace(unavailable=problem)
    return list(kept.values())
