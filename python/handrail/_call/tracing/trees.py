"""Arguments as trees of lists, tuples, dicts and hr.strided. torch.compile reads this file."""

from collections.abc import Callable, Iterable
from typing import Any

from handrail._call.escapes import Strided, strided

Step = tuple[str, Any, dict[str, Any]]
"""A method of a function, with its arguments by position and by name."""


def mapped(tree: Any, change: Callable[[Any], Any]) -> Any:
    """The tree, with each leaf changed in turn."""
    if isinstance(tree, Strided):
        return strided(mapped(tree._array, change))
    if isinstance(tree, dict):
        return {key: mapped(each, change) for key, each in tree.items()}
    if not isinstance(tree, (list, tuple)):
        return change(tree)
    items = [mapped(each, change) for each in tree]
    if hasattr(type(tree), "_fields"):
        return type(tree)(*items)
    return items if isinstance(tree, list) else tuple(items)


def leaves(tree: Any) -> list[Any]:
    if isinstance(tree, Strided):
        return leaves(tree._array)
    if not isinstance(tree, (list, tuple, dict)):
        return [tree]
    return [x for each in (tree.values() if isinstance(tree, dict) else tree) for x in leaves(each)]


def applied(function: Any, steps: Iterable[Step]) -> Any:
    for method, arguments, named in steps:
        function = getattr(function, method)(*arguments, **named)
    return function
