"""The operators of PyTorch that stand for every traced call. Each looks its call up by a key."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._higher_order_ops import effects

from handrail._call.escapes import strided
from handrail._call.tracing.trees import applied
from handrail.errors import Error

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


class Call(NamedTuple):
    function: Any
    """With just the overload that the graph was made for."""
    tree: Node
    """Of the steps that are left, and the arguments by position and by name."""
    order: tuple[int, ...]
    """Where each tensor is among those that are read, and then those that are written."""


calls: dict[str, Call] = {}


def _run(key: str, tensors: list[Tensor], integers: list[int], reals: list[Tensor]) -> Any:
    if key not in calls:
        raise Error(
            f"This graph calls {key.partition('@')[0]}, which this process has not traced, or "
            "whose code has changed since. Load the code, and trace the function again."
        )
    function, tree, order = calls[key]
    lists: dict[str, Sequence[Any]] = {
        "tensor": [tensors[at] for at in order],
        "integer": integers,
        "real": [x.item() for x in reals],
    }
    steps, arguments, named = built(tree, lists)
    return applied(function, steps)._run(*arguments, **named)


def _write(key: str, read: Any, written: Any, integers: Any, reals: Any) -> None:
    for result in _run(key, read + written, integers, reals):
        written[-1].fill_(result)


def _read(key: str, read: Any, integers: Any, reals: Any, dtype: torch.dtype) -> Tensor:
    (result,) = _run(key, read, integers, reals) or (0,)
    return torch.tensor(result, dtype=dtype, device="cpu")


# At import, which torch.compile carries out instead of tracing.
_library = torch.library.Library("handrail", "FRAGMENT")


def _define(schema: str, strides: Any, run: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    name = _library.define(schema, tags=(strides, torch.Tag.pt2_compliant_tag))
    _library.impl(name, torch.compiler.disable(run), "CompositeExplicitAutograd")
    torch.library.register_fake(f"handrail::{name}", fake, lib=_library)
    return getattr(torch.ops.handrail, name).default


# Their order keeps a tensor contiguous. Inductor can fail to copy one whose strides must be exact.
_ORDER = torch.Tag.needs_fixed_stride_order
_EXACT = getattr(torch.Tag, "needs_exact_strides", _ORDER)
_WRITING = "(str key, Tensor[] read, Tensor(a!)[] written, SymInt[] integers, Tensor[] reals) -> ()"
_READING = "(str key, Tensor[] read, SymInt[] integers, Tensor[] reals, ScalarType dtype) -> Tensor"

WRITE = _define("call" + _WRITING, _ORDER, _write, lambda *_: None)
WRITE_STRIDED = _define("call_strided" + _WRITING, _EXACT, _write, lambda *_: None)
READ = _define(
    "call_in_order" + _READING, _EXACT, _read, lambda *x: torch.empty((), dtype=x[-1], device="cpu")
)
# A call that writes no tensor must be there for what it does to variables, or prints.
effects._register_effectful_op(READ, effects._EffectType.ORDERED)
torch.fx.node.has_side_effect(READ)
