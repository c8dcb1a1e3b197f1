"""The Python half of classes.h: the classes that `py::class_` and `py::enum_` make."""

import operator
import weakref
from collections.abc import Callable
from typing import Any, ClassVar

from handrail._call.extensions.objects import Box
from handrail._call.extensions.overloads import Overload, function, overloads_of
from handrail.errors import ArgumentError


class Instance:
    """Owns the C++ object at the address `_held`."""

    __slots__ = ("__weakref__", "_held")
    _construct: ClassVar[Any] = None
    _destroy: ClassVar[Any]

    def __init__(self, /, *args: Any, **kwargs: Any) -> None:
        if self._construct is None:
            raise ArgumentError(f"{type(self).__name__} has no constructor: bind one with py::init")
        self._adopt(self._construct(*args, **kwargs))

    def _adopt(self, address: int) -> None:
        self._held = address
        weakref.finalize(self, self._destroy, address).atexit = False

    def __reduce__(self) -> str:
        raise TypeError(f"cannot pickle or copy {type(self).__name__}, which is a C++ object")


class Member:
    """A value of a C++ enum, which need not be one of those that have names."""

    __slots__ = ("_held",)
    __members__: ClassVar[dict[str, "Member"]]
    _is_scoped: ClassVar[bool]

    def __init__(self, value: int) -> None:
        self._held = operator.index(value)

    @property
    def value(self) -> int:
        return self._held

    @property
    def name(self) -> str:
        return next((name for name, member in self.__members__.items() if member == self), "???")

    def __index__(self) -> int:
        return self._held

    def __eq__(self, other: object) -> bool:
        if self._is_scoped:
            return isinstance(other, type(self)) and self._held == other._held
        return self._held == (other._held if isinstance(other, Member) else other)

    def __hash__(self) -> int:
        return hash(self._held)

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return type(self), (self._held,)

    def __str__(self) -> str:
        return f"{type(self).__name__}.{self.name}"

    def __repr__(self) -> str:
        return f"<{self}: {self._held}>"


def _define(scope: Box, name: str, doc: str, base: type, **attributes: object) -> Box:
    owner: Any = scope.content
    if isinstance(owner, type):
        attributes.update(__module__=owner.__module__, __qualname__=f"{owner.__qualname__}.{name}")
    else:
        attributes.update(__module__=owner.__name__)
    made = type(name, (base,), {"__slots__": (), "__doc__": doc or None, **attributes})
    setattr(owner, name, made)
    return Box(made)


def define_class(scope: Box, name: str, doc: str, destroy: Overload) -> Box:
    return _define(scope, name, doc, Instance, _destroy=function(f"~{name}", destroy))


def define_constructor(cls: Box, overload: Overload) -> None:
    owner: Any = cls.content
    overload.result, overload.is_constructor = owner.__name__, True
    owner._construct = function(owner.__name__, *overloads_of(owner._construct), overload)


def define_method(cls: Box, name: str, overload: Overload) -> None:
    owner: Any = cls.content
    earlier = overloads_of(getattr(vars(owner).get(name), "function", None))
    unbound = function(name, *earlier, overload, module=owner.__module__)

    def method(*args: Any, **kwargs: Any) -> Any:
        return unbound(*args, **kwargs)

    method.__name__, method.__qualname__ = name, f"{owner.__qualname__}.{name}"
    method.__module__, method.__doc__ = owner.__module__, unbound.__doc__
    vars(method)["function"] = unbound
    setattr(owner, name, method)
    if name == "__eq__" and "__hash__" not in vars(owner):
        owner.__hash__ = None


def define_property(cls: Box, name: str, get: Overload, put: Overload | None, doc: str) -> None:
    setter: Callable[..., Any] | None = function(name, put) if put else None
    setattr(cls.content, name, property(function(name, get), setter, None, doc))


def define_enum(scope: Box, name: str, doc: str, is_scoped: bool) -> Box:
    return _define(scope, name, doc, Member, __members__={}, _is_scoped=is_scoped)


def define_member(cls: Box, name: str, value: int) -> None:
    owner: Any = cls.content
    owner.__members__[name] = owner(value)
    setattr(owner, name, owner.__members__[name])


def export_members(cls: Box, scope: Box) -> None:
    for name, member in vars(cls.content)["__members__"].items():
        setattr(scope.content, name, member)


def holds(box: object, cls: Box | None) -> bool:
    """Whether the box has a constructed instance of the class."""
    if not isinstance(box, Box) or cls is None:
        return False
    owner: Any = cls.content
    return isinstance(box.content, owner) and hasattr(box.content, "_held")


def held(box: Box) -> int:
    instance: Any = box.content
    return int(instance._held)


def wrap(cls: Box | None, value: int) -> Box:
    """An instance for an enum's value, or for the address of an object that it is to own."""
    if cls is None:
        raise TypeError("a C++ value was used before its py::class_ or py::enum_ was defined")
    owner: Any = cls.content
    if issubclass(owner, Member):
        return Box(owner(value))
    instance = owner.__new__(owner)
    instance._adopt(value)
    return Box(instance)


def type_name(cls: Box | None) -> str:
    return f"py::{getattr(cls and cls.content, '__name__', 'object')}"
