"""Makes an extension's Python module. All but `start` is called by binding.h and pybind.h."""

import importlib
import sys
import threading
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, TypeVar

from handrail._call.extensions import library
from handrail._call.extensions.objects import Box
from handrail._call.extensions.overloads import (
    Disguise,
    Overload,
    Parameter,
    function,
    overloads_of,
)

__all__ = ["Overload", "Parameter", "function", "start"]

T = TypeVar("T")
NamesAt = Callable[[int], "tuple[str, ...] | None"]


@dataclass
class _Extension:
    address: int
    owner: Any
    names_at: NamesAt | None
    modules: list[ModuleType]  # its own, then its submodules
    disguise: Disguise


_starting: ContextVar[_Extension] = ContextVar("starting")
_latest: dict[str, _Extension] = {}
_lock = threading.RLock()


def start(
    name: str,
    address: int,
    owner: Any,
    names_at: NamesAt | None = None,
    *,
    importable: bool = True,
    disguise: Disguise = Disguise.NEVER,
) -> ModuleType:
    """Runs the `hr_extension_start` at `address`, and returns the module that it fills.

    `owner` is the loaded Program that has the user's code.

    Its operators replace those of an earlier extension of that name. `names_at` gives the names of
    the parameters of the function at an address. If `importable`, `import name` then finds the
    module, unless that is the name of another that has been imported.
    """
    with _lock:
        earlier = extension = _latest.get(name)
        if extension is None or extension.address != address:
            extension = _Extension(address, owner, names_at, [_new_module(name)], disguise)
            token = _starting.set(extension)
            try:
                with library.registering(name):
                    function(name, Overload(0, address, 0, owner.native))()
            finally:
                _starting.reset(token)
            _latest[name] = extension
        present = sys.modules.get(name)
        if importable and (present is None or (earlier and present is earlier.modules[0])):
            sys.modules.update({module.__name__: module for module in extension.modules})
        return extension.modules[0]


class _Module(ModuleType):
    def __reduce__(self) -> Any:
        return vars(self).get("__handrail_reduced__") or (importlib.import_module, (self.__name__,))


def pickled_as(value: T, load: Callable[..., Any], *arguments: object) -> T:
    """Has a function, or a module and all in it, be unpickled as `load(*arguments)`."""
    if isinstance(value, _Module) or overloads_of(value):
        vars(value)["__handrail_reduced__"] = load, arguments
    for name, member in list(vars(value).items()) if isinstance(value, _Module) else ():
        pickled_as(member, getattr, value, name)
    return value


def _new_module(name: str, doc: str = "") -> ModuleType:
    module = _Module(name, doc or None)
    module.__spec__ = ModuleSpec(name, None)
    return module


def starting_module() -> Box:
    return Box(_starting.get().modules[0])


def define_submodule(parent: Box, name: str, doc: str) -> Box:
    owner: Any = parent.content
    if not isinstance(getattr(owner, name, None), ModuleType):
        setattr(owner, name, _new_module(f"{owner.__name__}.{name}", doc))
        _starting.get().modules.append(getattr(owner, name))
    return Box(getattr(owner, name))


@dataclass
class _Described(Overload):
    source_names: tuple[str, ...] = ()


def describe(
    accepts: int, invoke: int, closure: int, address: int, result: str, has_captures: bool
) -> Overload:
    extension = _starting.get()
    names = extension.names_at(address) if address and extension.names_at else None
    return _Described(
        accepts,
        invoke,
        closure,
        extension.owner.native,
        result=result,
        disguise=extension.disguise,
        owner=extension.owner,
        address=address,
        has_captures=has_captures,
        source_names=names or (),
    )


def add_parameter(overload: _Described, type_name: str, accepts: int) -> None:
    at, names = len(overload.parameters), overload.source_names
    name = names[at] if at < len(names) else ""
    overload.parameters.append(Parameter(name or f"arg{at}", type_name, accepts))


def add_doc(overload: Overload, doc: str) -> None:
    overload.doc = doc


def add_name(
    overload: Overload, name: str, exact_test: int, takes_none: bool, default: Box | None
) -> None:
    parameter = overload.parameters[overload.named]
    overload.named += 1
    parameter.name = name or parameter.name
    parameter.exact_test, parameter.takes_none = exact_test, takes_none
    if default is not None:
        parameter.default = default.content


def start_keyword_only(overload: Overload) -> None:
    overload.first_keyword_only = overload.named


def end_positional_only(overload: Overload) -> None:
    overload.positional_only = overload.named


def define(scope: Box, name: str, overload: Overload) -> None:
    """Adds an overload to a module's function, or to a class's static method."""
    owner: Any = scope.content
    is_class = isinstance(owner, type)
    module = owner.__module__ if is_class else owner.__name__
    made = function(name, *overloads_of(vars(owner).get(name)), overload, module=module)
    if is_class:
        made.__qualname__ = f"{owner.__qualname__}.{name}"
    setattr(owner, name, made)
