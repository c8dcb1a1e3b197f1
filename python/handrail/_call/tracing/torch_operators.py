"""The operators of PyTorch that stand for every traced call. Each looks its call up by a key."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor
from torch._higher_order_ops import effects

from handrail._call.tracing.trees import Node, applied, built
from handrail.errors import Error

T = TypeVar("T")


class Call(NamedTuple):
    function: Any
    """With just the overload that the graph was made for."""
    tree: Node
    """Of the steps that are left, and the arguments by position and by name."""
    order: tuple[int, ...]
    """Where each tensor is among those that are read, and then those that are written."""


calls: dict[str, Call] = {}


def look_up(known: dict[str, T], key: str) -> T:
    if key not in known:
        raise Error(
            f"This graph calls {key.partition('@')[0]}, which this process has not traced, or "
            "whose code has changed since. Load the code, and trace the function again."
        )
    return known[key]


def _run(key: str, tensors: list[Tensor], integers: list[int], reals: list[Tensor]) -> Any:
    function, tree, order = look_up(calls, key)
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
library = torch.library.Library("handrail", "FRAGMENT")


def define(schema: str, strides: Any, run: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    name = library.define(schema, tags=(strides, torch.Tag.pt2_compliant_tag))
    library.impl(name, torch.compiler.disable(run), "CompositeExplicitAutograd")
    torch.library.register_fake(f"handrail::{name}", fake, lib=library)
    return getattr(torch.ops.handrail, name).default


def keep_in_order(operator: Any) -> None:
    """A call that writes no tensor must be there for what it does to variables, or prints."""
    effects._register_effectful_op(operator, effects._EffectType.ORDERED)
    torch.fx.node.has_side_effect(operator)


# Their order keeps a tensor contiguous. Inductor can fail to copy one whose strides must be exact.
ORDER = torch.Tag.needs_fixed_stride_order
EXACT = getattr(torch.Tag, "needs_exact_strides", ORDER)
_WRITING = "(str key, Tensor[] read, Tensor(a!)[] written, SymInt[] integers, Tensor[] reals) -> ()"
_READING = "(str key, Tensor[] read, SymInt[] integers, Tensor[] reals, ScalarType dtype) -> Tensor"

WRITE = define("call" + _WRITING, ORDER, _write, lambda *_: None)
WRITE_STRIDED = define("call_strided" + _WRITING, EXACT, _write, lambda *_: None)
READ = define(
    "call_in_order" + _READING, EXACT, _read, lambda *x: torch.empty((), dtype=x[-1], device="cpu")
)
keep_in_order(READ)
