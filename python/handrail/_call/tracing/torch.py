"""Kernels and host functions in a graph that PyTorch is tracing.

torch.compile reads this file, except for the functions whose results it takes for constants.
"""

import ctypes
import hashlib
import inspect
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.fx.experimental import symbolic_shapes

from handrail._call import outputs
from handrail._call.escapes import Output, Strided
from handrail._call.overloads import Overloads
from handrail._call.tracing import torch_operators as operators
from handrail._call.tracing.rehearsal import rehearse
from handrail._call.tracing.trees import Node, Step, applied, built, leaves
from handrail._frameworks.stand_in import StandIn
from handrail.errors import ArgumentError, Error

F = TypeVar("F")
constant: Callable[[F], F] = torch.compiler.assume_constant_result
_disabled: Callable[[F], F] = torch.compiler.disable

# The compiler of an earlier one may fail on this file, rather than break the graph.
COMPILES = tuple(map(int, torch.__version__.split(".")[:2])) >= (2, 11)
TOO_OLD = "torch.compile needs PyTorch 2.11 or later to put this call in a graph."
NO_TENSOR = "A traced call needs a tensor, or hr.output(like=x), to say where it runs."
_CHOOSING = ("declare", "specialize")
_BREAK_SAYS_WHY = "msg" in inspect.signature(torch._dynamo.graph_break).parameters
is_static = getattr(symbolic_shapes, "has_static_value", None) or (
    lambda x: isinstance(x, int | float)
)
_guarded: dict[int, object] = {}
"""Compiled code knows these by their addresses, which must never be used again."""


@constant
def never_compile(*functions: Any) -> None:
    """Between two graphs, torch.compile would compile these for each call, up to its limit."""
    frames = torch._C._dynamo.eval_frame
    if hasattr(frames, "set_code_exec_strategy"):
        skip = frames._FrameAction.SKIP
        for each in functions:
            frames.set_code_exec_strategy(each.__code__, frames._FrameExecStrategy(skip, skip))


_members = ModuleType("members")


def object_at(address: int) -> Any:
    """One that the trace holds. An older PyTorch can give a constant function only its `id`."""
    return _guarded.setdefault(address, ctypes.cast(address, ctypes.py_object).value)


@constant
def _make_member(address: int, name: str) -> str:
    try:
        value = object_at(address)[name]
    except Error as error:
        return str(error)
    setattr(_members, place := f"at_{address}_{name.encode().hex()}", value)
    return place


@_disabled
def _untraced_member(namespace: Any, name: str) -> Any:
    return namespace[name]


def member(namespace: Any, name: str, missing: type[Exception]) -> Any:
    """It is made outside the trace, and read from where torch.compile can guard it."""
    if not COMPILES:
        return _untraced_member(namespace, name)
    place = _make_member(id(namespace), name)
    if not place.startswith("at_"):
        raise missing(place)
    return getattr(_members, place)


@constant
def _type_name(dtype: Any) -> Any:
    return outputs.type_name(dtype)


def _plan(function: Any, choices: Node, tree: Node, dtypes: Any, bases: Any, scalars: int) -> Any:
    """The call's key, the tensors that it writes, and the dtype of its result."""
    function = applied(function, built(choices, {}))
    lists: dict[str, Sequence[Any]] = {
        "tensor": [StandIn(at, str(x).removeprefix("torch.")) for at, x in enumerate(dtypes)],
        "integer": [1] * scalars,
        "real": [1.0] * scalars,
    }
    steps, arguments, named = built(tree, lists)
    rehearsal = rehearse(applied(function, steps), arguments, named)
    # A compiler may copy what is written. A view of the same memory must move with it.
    changed = {bases[at] for at in rehearsal.written}
    old, written = function._overloads, tuple(at for at, x in enumerate(bases) if x in changed)
    passed = [*(at for at in range(len(dtypes)) if at not in written), *written]
    digest = hashlib.sha256(rehearsal.key + repr((tree, written)).encode())
    key = f"{old.name}@{digest.hexdigest()[:32]}"
    if key not in operators.calls:
        chosen = function._with(Overloads(old.name, [rehearsal.overload], old.declared))
        operators.calls[key] = operators.Call(
            chosen, tree, tuple(map(passed.index, range(len(dtypes))))
        )
    return key, written, rehearsal.result


@constant
def _plan_or_refusal(address: int, *rest: Any) -> Any:
    try:
        return _plan(object_at(address), *rest)
    except Error as error:
        return f"{type(error).__name__}: {error}"


class Parts:
    """Takes arguments apart, into a constant tree and the values that vary between runs."""

    def __init__(self, like: Tensor) -> None:
        self.like, self.has_strides = like, False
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
            self.has_strides = True
            return "strided", self.node(x._array)
        if isinstance(x, torch.Size):
            x = tuple(x)
        if isinstance(x, tuple) and type(x) is not tuple and hasattr(type(x), "_fields"):
            x = {name: getattr(x, name) for name in type(x)._fields}  # type: ignore[attr-defined]
        if isinstance(x, dict):
            return "dict", tuple([(key, self.node(each, fixed)) for key, each in x.items()])
        if isinstance(x, (list, tuple)):
            kind = "list" if isinstance(x, list) else "tuple"
            return kind, tuple([self.node(each, fixed) for each in x])
        if isinstance(x, (int, float, torch.SymInt, torch.SymFloat, torch.SymBool)):
            return self.number(x, fixed)
        return "constant", x

    def bases(self) -> tuple[int, ...]:
        """For each tensor, the first that is a view of the same one."""
        wholes = [x if x._base is None else x._base for x in self.tensors]
        return tuple([[each is x for each in wholes].index(True) for x in wholes])

    def _place(self, x: Tensor) -> int:
        """One that is passed twice must stay one, even where a compiler copies what is written."""
        for at, each in enumerate(self.tensors):
            if each is x:
                return at
        self.tensors.append(x)
        return len(self.tensors) - 1

    def number(self, x: Any, fixed: bool) -> Node:
        if fixed or isinstance(x, (bool, torch.SymBool)) or is_static(x):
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


def source_of(x: Any) -> Any:
    return x._like if isinstance(x, Output) else x


def model_of(values: list[Any]) -> Any:
    """The first tensor on a GPU, or else the first tensor, or else None."""
    tensors = [source_of(x) for x in values if isinstance(source_of(x), Tensor)]
    return ([x for x in tensors if x.is_cuda] + tensors + [None])[0]


def _obstacle(values: list[Any]) -> str:
    """Why no trace can hold a call with these arguments, or ""."""
    numbers = (int, float, complex, torch.SymInt, torch.SymFloat, torch.SymBool)
    for each in values:
        x = source_of(each)
        if isinstance(x, Tensor):
            is_passed = not isinstance(each, Output) or each._is_copy
            if is_passed and x.requires_grad and torch.is_grad_enabled():
                return (
                    "A tensor requires grad, and this call would cut it from the graph. Pass its "
                    ".detach(), or call under torch.no_grad() or inside a torch.autograd.Function."
                )
        elif not (x is None or isinstance(x, (str, bytes, *numbers))):
            return (
                f"A trace cannot hold a {type(x).__name__}. Pass tensors, Python's numbers, "
                "strings or None, alone or in lists and structs."
            )
    return NO_TENSOR if model_of(values) is None else ""


@_disabled
def _untraced(function: Any, steps: Any, arguments: Any, named: dict[str, Any]) -> Any:
    return applied(function, steps)(*arguments, **named)


def between_graphs(why: str, function: Any, steps: Any, arguments: Any, named: Any) -> Any:
    """Ends torch.compile's graph. With fullgraph=True, its error says `why`."""
    if _BREAK_SAYS_WHY:
        torch._dynamo.graph_break(msg=why)
    return _untraced(function, steps, arguments, named)


def _refuse(why: str, function: Any, steps: Any, arguments: Any, named: dict[str, Any]) -> Any:
    """torch.compile can still make the call between two graphs, and so raise what it raises."""
    if not torch.compiler.is_dynamo_compiling():
        raise ArgumentError(f"{function._overloads.name}: {why}")
    return between_graphs(why, function, steps, arguments, named)


def call(function: Any, steps: tuple[Step, ...], arguments: Any, named: dict[str, Any]) -> Any:
    """Adds the call to the graph that is being traced."""
    if not COMPILES and torch.compiler.is_dynamo_compiling():
        return between_graphs(TOO_OLD, function, steps, arguments, named)
    choices = [each for each in steps if each[0] in _CHOOSING]
    launch = [each for each in steps if each[0] not in _CHOOSING]
    values = leaves((launch, arguments, named))
    if why := _obstacle(values):
        return _refuse(why, function, steps, arguments, named)
    parts = Parts(model_of(values))
    trees = parts.node(choices, fixed=True), parts.node((launch, arguments, named))
    dtypes, scalars = tuple([x.dtype for x in parts.tensors]), len(parts.integers + parts.reals)
    if torch.compiler.is_dynamo_compiling():
        plan = _plan_or_refusal(id(function), *trees, dtypes, parts.bases(), scalars)
    else:
        plan = _plan(function, *trees, dtypes, parts.bases(), scalars)
    if isinstance(plan, str):
        return _refuse(plan, function, steps, arguments, named)
    key, changed, result = plan
    read = [x for at, x in enumerate(parts.tensors) if at not in changed]
    written = [parts.tensors[at] for at in changed]
    dtype = getattr(torch, result or "bool")
    if written:
        own = [torch.zeros((), dtype=dtype, device="cpu")] if result else []
        write = operators.WRITE_STRIDED if parts.has_strides else operators.WRITE
        write(key, read, written + own, parts.integers, parts.reals)
    else:
        own = [operators.READ(key, read, parts.integers, parts.reals, dtype)][: 1 if result else 0]
    return outputs.returned(own + parts.outputs)
