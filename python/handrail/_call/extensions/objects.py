"""The Python half of objects.h: what an extension does with a `py::object`."""

import importlib
import operator
from collections.abc import Callable
from typing import Any


class Box:
    """Carries any object through C++ as itself, where a list or a number would be converted."""

    __slots__ = ("content",)

    def __init__(self, content: object) -> None:
        self.content = content


def unbox(value: Any) -> Any:
    """What C++ meant by `value`, which may be a container that it filled with boxes."""
    if isinstance(value, Box):
        return value.content
    if type(value) in (list, tuple):
        return type(value)(map(unbox, value))
    return value


def box_for(type_name: str, value: Any) -> Any:
    """The argument for a parameter whose type has that name, where `py::` marks an object."""
    if type_name.startswith("py::"):
        return Box(value)
    container, _, inner = type_name[:-1].partition("[")
    if container == "Optional":
        return None if value is None else box_for(inner, value)
    if "py::" in inner and isinstance(value, (list, tuple)):
        if container != "tuple":
            return [box_for(inner, item) for item in value]
        if "[" not in inner and len(parts := inner.split(", ")) == len(value):
            return tuple(map(box_for, parts, value))
    return value


_CLASSES: dict[str, type] = {c.__name__: c for c in (object, str, tuple, list, dict)}


def _is(value: object, class_name: str) -> bool:
    if class_name == "Callable":
        return callable(value)
    return value is None if class_name == "None" else isinstance(value, _CLASSES[class_name])


def is_instance(box: object, class_name: str) -> bool:
    return isinstance(box, Box) and _is(box.content, class_name)


def length(box: Box) -> int:
    return len(unbox(box))


def has_attribute(box: Box, name: str) -> bool:
    return hasattr(unbox(box), name)


def _as(value: object, class_name: str) -> object:
    if _is(value, class_name):
        return value
    if class_name not in _CLASSES:
        raise TypeError(f"expected {class_name}, but got {type(value).__name__}")
    return _CLASSES[class_name](value)


_OPERATIONS: dict[str, Callable[..., object]] = {
    "as": _as,
    "contains": operator.contains,
    "dict": dict,
    "getattr": getattr,
    "getitem": operator.getitem,
    "import": importlib.import_module,
    "is": operator.is_,
    "list": list,
    "print": print,
    "setattr": setattr,
    "setitem": operator.setitem,
    "tuple": lambda *items: items,
    "value": lambda value: value,
}


def call(function: object, *arguments: object) -> Box:
    return Box(unbox(function)(*map(unbox, arguments)))


def operate(operation: str, *operands: object) -> Box:
    return Box(_OPERATIONS[operation](*map(unbox, operands)))
