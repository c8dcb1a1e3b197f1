"""An extension's functions: keywords, defaults, and the choice among overloads, as in pybind11."""

import ctypes
import functools
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path
from typing import Any

from handrail import _native
from handrail._call.extensions.objects import box_for, unbox
from handrail._call.tracing import extensions as tracing
from handrail._compile.light import pytorch
from handrail._ops.routing import is_compiling
from handrail.errors import ArgumentError

REQUIRED: Any = object()


class Disguise(IntEnum):
    """Which calls see their CPU tensors as CUDA ones, in code that runs on the CPU device."""

    NEVER = 0
    IF_REFUSED = 1
    ALWAYS = 2


class _Named:
    """Pickles by name, as a function does, unless its module cannot be imported elsewhere."""

    __name__: str
    __qualname__: str

    def __reduce__(self) -> str | tuple[Any, ...]:
        return vars(self).get("__handrail_reduced__") or self.__qualname__

    def __repr__(self) -> str:
        return f"<extension function {self.__name__}>"


class _Binding(_native.Binding, _Named):
    _if_recorded = tracing.if_recorded


tracing.show_to_dynamo(_Binding)


@dataclass
class Parameter:
    """With noconvert, `exact_test` is the address of an invoke whose closure is `accepts`."""

    name: str
    type: str
    accepts: int = 0
    default: Any = REQUIRED
    exact_test: int = 0
    takes_none: bool = True

    @property
    def shown_type(self) -> str:
        return self.type.replace("py::", "")


@dataclass
class Overload:
    """One C++ callable, by the addresses that `_native.Binding` takes."""

    accepts: int
    invoke: int
    closure: int
    program: "_native.Program | None"
    parameters: list[Parameter] = field(default_factory=list)
    result: str = "None"
    doc: str = ""
    named: int = 0  # how many of the parameters have had a py::arg
    positional_only: int = 0
    first_keyword_only: int | None = None
    disguise: Disguise = Disguise.NEVER
    owner: Any = None  # the loaded Program that has the user's code
    address: int = 0  # of that code, unless it is a lambda, which is part of `invoke`
    is_constructor: bool = False  # its result is the address of the object
    has_captures: bool = False  # it is a lambda or other object that holds data

    def place(self) -> int:
        """Where its code is in the library, whose handle points at the address of its start."""
        start = ctypes.c_size_t.from_address(self.owner.library._handle).value
        return (self.address or self.invoke) - start

    def obstacle(self) -> str:
        """As in _compile/light/state.py, or ""."""
        return str(dict(self.owner.binary.obstacles).get(self.place(), ""))

    def binding(self, name: str, otherwise: Callable[..., Any]) -> "_native.Binding":
        """If `otherwise` is a Binding, that is the function's next overload."""
        made = _Binding(
            name,
            tuple(sys.intern(p.name) for p in self.parameters),
            {p.name: p.default for p in self.parameters if p.default is not REQUIRED},
            self.positional_only,
            len(self.parameters[: self.first_keyword_only]),
            self.accepts,
            self.invoke,
            self.closure,
            self.program,
            self.disguise,
            otherwise,
        )
        made.__name__ = name
        return made

    def signature(self, name: str) -> str:
        parts = [
            f"{p.name}: {p.shown_type}" + ("" if p.default is REQUIRED else f" = {p.default!r}")
            for p in self.parameters
        ]
        if self.first_keyword_only is not None:
            parts.insert(self.first_keyword_only, "*")
        if self.positional_only:
            parts.insert(self.positional_only, "/")
        return f"{name}({', '.join(parts)}) -> {self.result.replace('py::', '')}"


class _Mismatch(Exception):
    """Why one overload does not take a call."""


def describe_value(value: object) -> str:
    """What an argument is, in a few words."""
    if value is None:
        return "None"
    kind = type(value).__name__
    if isinstance(value, (list, tuple)) and value:
        return f"{kind} of {' and '.join(dict.fromkeys(type(item).__name__ for item in value))}"
    if isinstance(value, float) or (isinstance(value, int) and value.bit_length() <= 128):
        return f"{kind} {value}"
    return kind


_REFUSED = object()


def _refuse(*args: object) -> object:
    return _REFUSED


class _Candidate:
    """An overload, ready to be tried."""

    def __init__(self, name: str, overload: Overload) -> None:
        self.overload = overload
        self.binding = replace(overload, first_keyword_only=None).binding(name, _refuse)
        parameters = overload.parameters
        self.exact = {
            at: Overload(0, p.exact_test, p.accepts, None, [p]).binding(name, _refuse)
            for at, p in enumerate(parameters)
            if p.exact_test
        }
        self.has_boxes = any("py::" in t for t in (overload.result, *(p.type for p in parameters)))
        self.not_none = [at for at, p in enumerate(parameters) if not p.takes_none]
        self.positional = len(parameters[: overload.first_keyword_only])
        self.keywords = {
            p.name: at for at, p in enumerate(parameters) if at >= overload.positional_only
        }
        # Whether the Binding alone can judge the arguments.
        self.is_plain = not (self.exact or self.has_boxes or self.not_none)
        self.defaults = tuple(p.default for p in parameters)

    def _arrange(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        count = len(args)
        if count > self.positional:
            plural = "" if self.positional == 1 else "s"
            raise _Mismatch(f"takes {self.positional} positional argument{plural}, not {count}")
        arranged = [*args, *self.defaults[count:]]
        for name, value in kwargs.items():
            if (at := self.keywords.get(name)) is None:
                raise _Mismatch(f"has no keyword argument '{name}'")
            if at < count:
                raise _Mismatch(f"got argument '{name}' twice")
            arranged[at] = value
        for at in range(count, len(arranged)):
            if arranged[at] is REQUIRED:
                raise _Mismatch(f"is missing argument '{self.overload.parameters[at].name}'")
        return tuple(arranged)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any], convert: bool) -> Any:
        given = passed = self._arrange(args, kwargs)
        parameters = self.overload.parameters
        if self.has_boxes:
            passed = tuple(box_for(p.type, v) for p, v in zip(parameters, given, strict=True))
        refused = self.binding.refuses(passed, convert)
        for at, test in self.exact.items():
            if refused < 0 and not test(passed[at]):
                refused = at
        for at in self.not_none:
            if refused < 0 and given[at] is None:
                refused = at
        if refused < 0:
            if (result := self.binding(*passed)) is _REFUSED:
                raise _Mismatch("got an argument that changed while it was being converted")
            return unbox(result) if self.has_boxes else result
        parameter, value = parameters[refused], given[refused]
        if parameter.type == "int" and type(value) is int:
            problem = "is out of the range of its C++ type"
        else:
            problem = f"must be {parameter.shown_type}, not {describe_value(value)}"
        raise _Mismatch(f"argument '{parameter.name}' {problem}")


class Function(_Named):
    """Chooses an overload for a call. Like a built-in function, it does not bind as a method."""

    def __init__(self, name: str, overloads: Sequence[Overload]) -> None:
        self.__name__, self._overloads = name, overloads
        self._candidates = [_Candidate(name, overload) for overload in overloads]
        self._rounds = (False, True) if len(overloads) > 1 else (True,)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if is_compiling():
            return tracing.compiled(self, args, kwargs, Function.__call__)
        if (result := tracing.if_recorded(self, args, kwargs)) is not NotImplemented:
            return result
        for convert in self._rounds:
            reasons = []
            for candidate in self._candidates:
                try:
                    return candidate.call(args, kwargs, convert)
                except _Mismatch as mismatch:
                    reasons.append(str(mismatch))
        if (result := tracing.offer(self, args, kwargs)) is not NotImplemented:
            return result
        name = self.__name__
        signatures = [candidate.overload.signature(name) for candidate in self._candidates]
        if len(signatures) == 1:
            raise ArgumentError(f"{name}() {reasons[0]}\n  {signatures[0]}")
        lines = (f"\n  {s}\n    {reason}" for s, reason in zip(signatures, reasons, strict=True))
        raise ArgumentError(f"no overload of {name}() takes these arguments:{''.join(lines)}")


@functools.cache
def ints_are_exact_floats() -> bool:
    """Whether an int passes for a float in the first round, as in PyTorch's pybind11 from 3.1."""
    header = Path(pytorch.folder(), "include/pybind11/detail/common.h")
    found = re.findall(r"define PYBIND11_VERSION_M\w+ (\d+)", header.read_text("utf-8"))
    return tuple(map(int, found[:2])) >= (3, 1)


def function(name: str, *overloads: Overload, module: str | None = None) -> Callable[..., Any]:
    """A function with these overloads. If all are plain, Python only explains a refusal."""
    general = Function(name, overloads)
    made: Any = general
    if all(each.is_plain for each in general._candidates):
        for overload in reversed(overloads):
            made = overload.binding(name, made)
    vars(made).update(
        __name__=name,
        __qualname__=name,
        __module__=module,
        __doc__="\n".join(
            f"{o.signature(name)}\n" + (f"\n{o.doc}\n" if o.doc else "") for o in overloads
        ),
        _overloads=overloads,
    )
    return made  # type: ignore[no-any-return]


def overloads_of(function: object) -> tuple[Overload, ...]:
    """Those that `function` was made from, or none if it is some other object."""
    return vars(function)["_overloads"] if isinstance(function, _Named) else ()
