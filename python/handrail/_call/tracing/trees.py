"""Arguments as trees of lists, tuples, dicts and hr.strided. torch.compile reads this file."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from handrail._call.escapes import Strided, strided

Step = tuple[str, Any, dict[str, Any]]
"""A method of a function, with its arguments by position and by name."""


Node = tuple[str, Any]
"""An argument as a constant: a kind, and its items, its value or its place in a list."""


def built(node: Node, lists: dict[str, Sequence[Any]]) -> Any:
    kind, content = node
    if kind == "constant":
        return content
    if kind in lists:
        return lists[kind][content]
    if kind == "strided":
        return strided(built(content, lists))
    if kind == "dict":
        return {key: built(each, lists) for key, each in content}
    items = [built(each, lists) for each in content]
    return items if kind == "list" else tuple(items)


def places(node: Node, wanted: str) -> list[int]:
    """Those that a tree of lists and tuples has in one of the lists that `built` takes."""
    kind, content = node
    if kind in ("list", "tuple"):
        return [at for each in content for at in places(each, wanted)]
    return [content] if kind == wanted else []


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
