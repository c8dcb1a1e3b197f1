"""Kernels and host functions as calls of PyTorch's operators, which look them up by a key.

torch.compile reads this file, except for the functions whose results it takes for constants.
"""

import hashlib
import inspect
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.fx.experimental import symbolic_shapes

from handrail._call import outputs
from handrail._call.escapes import Output, Strided, strided
from handrail._call.overloads import Overloads
from handrail._call.tracing.rehearsal import rehearse
from handrail._call.tracing.trees import Step, applied, leaves
from handrail._frameworks.stand_in import StandIn
from handrail.errors import ArgumentError, Error

Node = tuple[str, Any]
"""An argument as a constant: a kind, and its items, its value or its place in a list."""

_CHOOSING = ("declare", "specialize")
_BREAK_SAYS_WHY = "msg" in inspect.signature(torch._dynamo.graph_break).parameters
_is_static = getattr(symbolic_shapes, "has_static_value", None)


def _built(node: Node, lists: dict[str, Sequence[Any]]) -> Any:
    kind, content = node
    if kind == "constant":
        return content
    if kind in lists:
        return lists[kind][content]
    if kind == "strided":
        return strided(_built(content, lists))
    if kind == "dict":
        return {key: _built(each, lists) for key, each in content}
    items = [_built(each, lists) for each in content]
    return items if kind == "list" else tuple(items)


# ---- When the graph runs ----


class _Call(NamedTuple):
    function: Any
    """With just the overload that the graph was made for."""
    tree: Node
    """Of the steps that are left, and the arguments by position and by name."""
    order: tuple[int, ...]
    """Where each tensor is among those that are read, and then those that are written."""


_calls: dict[str, _Call] = {}
_guarded: dict[int, object] = {}
"""Compiled code knows these by their addresses, which must never be used again."""


def _run(key: str, tensors: list[Tensor], integers: list[int], reals: list[Tensor]) -> Any:
    if key not in _calls:
        raise Error(
            f"This graph calls {key.partition('@')[0]}, which this process has not traced, or "
            "whose code has changed since. Load the code, and trace the function again."
        )
    function, tree, order = _calls[key]
    lists: dict[str, Sequence[Any]] = {
        "tensor": [tensors[at] for at in order],
        "integer": integers,
        "real": [x.item() for x in reals],
    }
    steps, arguments, named = _built(tree, lists)
    return applied(function, steps)._run(*arguments, **named)


def _write(key: str, read: Any, written: Any, integers: Any, reals: Any) -> None:
    for result in _run(key, read + written, integers, reals):
        written[-1].fill_(result)


def _read(key: str, read: Any, integers: Any, reals: Any, dtype: torch.dtype) -> Tensor:
    (result,) = _run(key, read, integers, reals) or (0,)
    return torch.tensor(result, dtype=dtype, device="cpu")


# At import, which torch.compile carries out instead of tracing.
_library = torch.library.Library("handrail", "FRAGMENT")


def _define(name: str, schema: str, run: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    strides = getattr(torch.Tag, "needs_exact_strides", torch.Tag.needs_fixed_stride_order)
    _library.define(name + schema, tags=(strides, torch.Tag.pt2_compliant_tag))
    _library.impl(name, torch.compiler.disable(run), "CompositeExplicitAutograd")
    torch.library.register_fake(f"handrail::{name}", fake, lib=_library)
    return getattr(torch.ops.handrail, name).default


_WRITE = _define(
    "call",
    "(str key, Tensor[] read, Tensor(a!)[] written, SymInt[] integers, Tensor[] reals) -> ()",
    _write,
    lambda *_: None,
)
_READ = _define(
    "call_in_order",
    "(str key, Tensor[] read, SymInt[] integers, Tensor[] reals, ScalarType dtype) -> Tensor",
    _read,
    lambda *x: torch.empty((), dtype=x[-1], device="cpu"),
)


def _keep_in_order(operator: Any) -> None:
    """A call that writes no tensor must be there for what it does to variables, or prints."""
    from torch._higher_order_ops import effects

    effects._register_effectful_op(operator, effects._EffectType.ORDERED)
    torch.fx.node.has_side_effect(operator)


_keep_in_order(_READ)


# ---- While it is traced ----


_members = ModuleType("members")


@torch.compiler.assume_constant_result
def _make_member(namespace: Any, address: int, name: str) -> str:
    """`address` is there to be guarded."""
    _guarded[address] = namespace
    try:
        value = namespace[name]
    except Error as error:
        return str(error)
    setattr(_members, place := f"at_{address}_{name.encode().hex()}", value)
    return place


def member(namespace: Any, name: str, missing: type[Exception]) -> Any:
    """It is made outside the trace, and read from where torch.compile can guard it."""
    place = _make_member(namespace, id(namespace), name)
    if not place.startswith("at_"):
        raise missing(place)
    return getattr(_members, place)


@torch.compiler.assume_constant_result
def _type_name(dtype: Any) -> Any:
    return outputs.type_name(dtype)


def _plan(function: Any, choices: Node, tree: Node, dtypes: Any, scalars: int) -> Any:
    """The call's key, the tensors that it writes, and the dtype of its result."""
    function = applied(function, _built(choices, {}))
    lists: dict[str, Sequence[Any]] = {
        "tensor": [StandIn(at, str(x).removeprefix("torch.")) for at, x in enumerate(dtypes)],
        "integer": [1] * scalars,
        "real": [1.0] * scalars,
    }
    steps, arguments, named = _built(tree, lists)
    rehearsal = rehearse(applied(function, steps), arguments, named)
    old, written = function._overloads, tuple(sorted(rehearsal.written))
    passed = [*(at for at in range(len(dtypes)) if at not in written), *written]
    digest = hashlib.sha256(rehearsal.key + repr((tree, written)).encode())
    key = f"{old.name}@{digest.hexdigest()[:32]}"
    if key not in _calls:
        chosen = function._with(Overloads(old.name, [rehearsal.overload], old.declared))
        _calls[key] = _Call(chosen, tree, tuple(map(passed.index, range(len(dtypes)))))
    return key, written, rehearsal.result


@torch.compiler.assume_constant_result
def _plan_or_refusal(function: Any, address: int, *rest: Any) -> Any:
    _guarded[address] = function
    try:
        return _plan(function, *rest)
    except Error as error:
        return f"{type(error).__name__}: {error}"


class _Parts:
    """Takes arguments apart, into a constant tree and the values that vary between runs."""

    def __init__(self, like: Tensor) -> None:
        self.like = like
        self.tensors: list[Tensor] = []
        self.outputs: list[Tensor] = []
        self.integers: list[Any] = []
        self.reals: list[Tensor] = []

    def node(self, x: Any, fixed: bool = False) -> Node:
        """With `fixed`, the graph holds only for a number's present value."""
        if isinstance(x, Output):
            self.outputs.append(x := self._start(x))
        if isinstance(x, Tensor):
            return "tensor", self._place(x)
        if isinstance(x, Strided):
            return "strided", self.node(x._array)
        if isinstance(x, tuple) and hasattr(type(x), "_fields"):
            x = {name: getattr(x, name) for name in type(x)._fields}  # type: ignore[attr-defined]
        if isinstance(x, dict):
            return "dict", tuple([(key, self.node(each, fixed)) for key, each in x.items()])
        if isinstance(x, (list, tuple)):
            kind = "list" if isinstance(x, list) else "tuple"
            return kind, tuple([self.node(each, fixed) for each in x])
        if isinstance(x, (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)):
            return self._number(x, fixed)
        return "constant", x

    def _place(self, x: Tensor) -> int:
        """One that is passed twice must stay one, even where a compiler copies what is written."""
        for at, each in enumerate(self.tensors):
            if each is x:
                return at
        self.tensors.append(x)
        return len(self.tensors) - 1

    def _number(self, x: Any, fixed: bool) -> Node:
        if fixed or isinstance(x, (bool, torch.SymBool)) or (_is_static and _is_static(x)):
            return "constant", symbolic_shapes.guard_scalar(x)
        if isinstance(x, (int, torch.SymInt)):
            self.integers.append(x)
            return "integer", len(self.integers) - 1
        # An operator's own float would have the graph compiled again for each value.
        self.reals.append(torch.ones((), dtype=torch.float64, device="cpu") * x)
        return "real", len(self.reals) - 1

    def _start(self, wanted: Output) -> Tensor:
        like = self.like if wanted._like is None else wanted._like
        if wanted._is_copy:
            return like.clone(memory_format=torch.contiguous_format)
        dtype = like.dtype if wanted._dtype is None else getattr(torch, _type_name(wanted._dtype))
        return like.new_zeros(like.shape if wanted._shape is None else wanted._shape, dtype=dtype)


def _obstacle(values: list[Any]) -> str:
    """Why no trace can hold a call with these arguments, or ""."""
    numbers = (int, float, complex, torch.SymInt, torch.SymFloat, torch.SymBool)
    for x in values:
        if isinstance(x, Tensor):
            if x.requires_grad and torch.is_grad_enabled():
                return (
                    "A tensor requires grad, and this call would cut it from the graph. Pass its "
                    ".detach(), or call under torch.no_grad() or inside a torch.autograd.Function."
                )
        elif not (x is None or isinstance(x, (str, bytes, *numbers))):
            return (
                f"A trace cannot hold a {type(x).__name__}. Pass tensors, Python's numbers, "
                "strings or None, alone or in lists and structs."
            )
    if not any(isinstance(x, Tensor) for x in values):
        return "A traced call needs a tensor, or hr.output(like=x), to say where it runs."
    return ""


@torch.compiler.disable
def _untraced(function: Any, steps: Any, arguments: Any, named: dict[str, Any]) -> Any:
    return applied(function, steps)(*arguments, **named)


def _refuse(why: str, function: Any, steps: Any, arguments: Any, named: dict[str, Any]) -> Any:
    """torch.compile can still make the call between two graphs, and so raise what it raises."""
    if not torch.compiler.is_dynamo_compiling():
        raise ArgumentError(f"{function._overloads.name}: {why}")
    if _BREAK_SAYS_WHY:
        torch._dynamo.graph_break(msg=why)
    return _untraced(function, steps, arguments, named)


def call(function: Any, steps: tuple[Step, ...], arguments: Any, named: dict[str, Any]) -> Any:
    """Adds the call to the graph that is being traced."""
    choices = [each for each in steps if each[0] in _CHOOSING]
    launch = [each for each in steps if each[0] not in _CHOOSING]
    values = leaves((launch, arguments, named))
    values = [x._like if isinstance(x, Output) else x for x in values]
    if why := _obstacle(values):
        return _refuse(why, function, steps, arguments, named)
    tensors = [x for x in values if isinstance(x, Tensor)]
    parts = _Parts(([x for x in tensors if x.is_cuda] + tensors)[0])
    trees = parts.node(choices, fixed=True), parts.node((launch, arguments, named))
    dtypes, scalars = tuple([x.dtype for x in parts.tensors]), len(parts.integers + parts.reals)
    if torch.compiler.is_dynamo_compiling():
        plan = _plan_or_refusal(function, id(function), *trees, dtypes, scalars)
    else:
        plan = _plan(function, *trees, dtypes, scalars)
    if isinstance(plan, str):
        return _refuse(plan, function, steps, arguments, named)
    key, changed, result = plan
    read = [x for at, x in enumerate(parts.tensors) if at not in changed]
    written = [parts.tensors[at] for at in changed]
    dtype = getattr(torch, result or "bool")
    if written:
        own = [torch.zeros((), dtype=dtype, device="cpu")] if result else []
        _WRITE(key, read, written + own, parts.integers, parts.reals)
    else:
        own = [_READ(key, read, parts.integers, parts.reals, dtype)][: 1 if result else 0]
    return outputs.returned(own + parts.outputs)
