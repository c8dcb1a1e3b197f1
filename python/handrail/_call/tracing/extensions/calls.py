"""A traced call of an extension, and what it gives, as plain values."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from handrail._call.tracing.extensions.watching import refusal, span_of
from handrail._call.tracing.trees import Node, built, places

Shape = tuple[int, ...]

_NUMBERS = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}


class Kind(NamedTuple):
    """All of a tensor but its lengths and values."""

    dtype: torch.dtype
    device: torch.device
    rank: int
    requires_grad: bool

    @staticmethod
    def of(x: Tensor) -> "Kind":
        return Kind(x.dtype, x.device, x.dim(), x.requires_grad)


class Modes(NamedTuple):
    """The settings that the code's tensor operations follow. A compiled graph runs under others."""

    default_dtype: torch.dtype
    """It is the process's, so `entered` leaves it alone."""
    grad: bool = False
    autocast: tuple[torch.dtype | None, ...] = (None, None)
    """On the CPU and on GPUs."""

    @staticmethod
    def now() -> "Modes":
        autocast = [
            torch.get_autocast_dtype(each) if torch.is_autocast_enabled(each) else None
            for each in ("cpu", "cuda")
        ]
        return Modes(torch.get_default_dtype(), torch.is_grad_enabled(), tuple(autocast))

    def entered(self) -> contextlib.AbstractContextManager[Any]:
        """They are on from now, until the result is left."""
        if not any(self.autocast) and not torch._C._is_any_autocast_enabled():
            return torch.set_grad_enabled(self.grad)  # type: ignore[no-any-return]
        stack = contextlib.ExitStack()
        stack.enter_context(torch.set_grad_enabled(self.grad))
        for device, dtype in zip(("cpu", "cuda"), self.autocast, strict=True):
            if dtype is not None or torch.is_autocast_enabled(device):
                stack.enter_context(torch.autocast(device, dtype, dtype is not None, False))
        return stack


class Form(NamedTuple):
    """What is the same in each run of a call."""

    function: Any
    tree: Node
    """Of the arguments by position and by name."""
    spelling: str
    """The tree's repr, which tells True from 1.0."""
    kinds: tuple[Kind, ...]
    modes: Modes

    def arguments(self, tensors: Sequence[Any], integers: Any, reals: Any) -> Any:
        return built(self.tree, {"tensor": tensors, "integer": integers, "real": reals})

    def name_of(self, position: int) -> str:
        """That of the parameter which has a tensor."""
        (_, arguments), (_, named) = self.tree[1]
        names = [each.name for each in self.function._overloads[0].parameters]
        given = [*zip(names, arguments, strict=False), *named]
        return next((name for name, x in given if position in places(x, "tensor")), "an argument")


class Numbers(NamedTuple):
    """What may vary between runs, other than the tensors' values."""

    shapes: tuple[Shape, ...]
    strides: tuple[Shape, ...]
    integers: tuple[int, ...]
    reals: tuple[float, ...]


class Effects(NamedTuple):
    """What a graph counts on, besides the results' lengths."""

    tree: Node
    """Of the result. A "tensor" in it is an argument, and the others are "made" or a "number"."""
    kinds: tuple[Kind, ...]
    """Of those others."""
    written: tuple[int, ...]


class Outcome(NamedTuple):
    effects: Effects
    shapes: tuple[Shape, ...]
    orders: tuple[Shape, ...]
    """The axes of each result, from the one with the greatest stride."""
    has_pointer: bool
    """Whether the code did anything that a tracer cannot see."""


def order_of(x: Tensor) -> Shape:
    axes = range(x.dim())
    return tuple(axes if x.is_contiguous() else sorted(axes, key=lambda at: -x.stride(at)))


def taken_apart(function: Any, result: Any, tensors: Sequence[Tensor]) -> tuple[Node, list[Tensor]]:
    """The tree of a result, and its new tensors. A number becomes one, since it may vary."""
    made: list[Tensor] = []

    def node(x: Any) -> Node:
        if x is None:
            return "constant", None
        if type(x) in (list, tuple):
            return type(x).__name__, tuple(map(node, x))
        if type(x) in _NUMBERS:
            made.append(torch.tensor(x, dtype=_NUMBERS[type(x)], device="cpu"))
            return "number", len(made) - 1
        if not isinstance(x, Tensor) or x.layout != torch.strided or x.is_quantized or x.is_nested:
            what = "tensor that is not dense" if isinstance(x, Tensor) else type(x).__name__
            raise refusal(function, f"it returns a {what}")
        for kind, known in ("tensor", tensors), ("made", made):
            for at, each in enumerate(known):
                if each is x:
                    return kind, at
        _check_apart(function, x, tensors, made)
        made.append(x)
        return "made", len(made) - 1

    return node(result), made


def _check_apart(function: Any, x: Tensor, given: Sequence[Tensor], made: list[Tensor]) -> None:
    """A graph takes each result for new memory, so a later write would miss the other view."""
    span = span_of(x)
    for what, others in ("an argument", given), ("another result", made):
        for other in map(span_of, others):
            if max(span.start, other.start) < min(span.stop, other.stop):
                raise refusal(function, f"it returns a view of {what}, and not a clone")
