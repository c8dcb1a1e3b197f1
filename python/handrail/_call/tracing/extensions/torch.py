"""An extension's call in a graph that PyTorch is tracing.

torch.compile reads this file, except for the functions that it runs while it compiles.
"""

import threading
from typing import Any

import torch
from torch import Tensor
from torch._dynamo.comptime import comptime

from handrail._call import outputs
from handrail._call.tracing import torch as tracing
from handrail._call.tracing.extensions import planning
from handrail._call.tracing.extensions.watching import Watcher, refusal
from handrail._call.tracing.trees import Node, built, leaves
from handrail.errors import ArgumentError

_CONSTANTS = (str, bytes, torch.dtype, torch.device, torch.memory_format, torch.layout)
_NUMBERS = (int, float, complex, torch.SymInt, torch.SymFloat, torch.SymBool)
_NOT_ASKED = "An extension's call goes into a graph only with fullgraph=True."
_compiling = threading.local()


class _Parts(tracing.Parts):
    """Every integer is listed, since a result's length may follow from it."""

    def __init__(self, like: Tensor) -> None:
        super().__init__(like)
        self.floats: list[Any] = []

    def number(self, x: Any, fixed: bool) -> Node:
        if (
            isinstance(x, int)
            and not isinstance(x, bool)
            and tracing.is_static(x)
            and abs(x) < 2**62
        ):
            self.integers.append(x)
            return "integer", len(self.integers) - 1
        node = super().number(x, fixed)
        if node[0] == "real":
            self.floats.append(x)
        return node


def _obstacle(values: list[Any]) -> str:
    for x in [tracing.source_of(each) for each in values]:
        if not (x is None or isinstance(x, (Tensor, *_NUMBERS, *_CONSTANTS))):
            return (
                f"A trace cannot hold a {type(x).__name__}. Pass tensors, Python's numbers, "
                "strings, dtypes, devices or None, alone or in lists."
            )
    return "" if tracing.model_of(values) is not None else tracing.NO_TENSOR


def _added(plan: Any, parts: _Parts) -> Any:
    """Adds the call to the graph, and gives its result."""
    name, key, changed, tree, differentiable, _ = plan
    tensors = parts.tensors
    if not any(differentiable):
        tensors = [x.detach() if x.requires_grad else x for x in tensors]
    read = [x for at, x in enumerate(tensors) if at not in changed]
    written = [tensors[at] for at in changed]
    operator = getattr(torch.ops.handrail, name).default
    found = operator(key, read, written, parts.integers, parts.reals)
    made = [found] if len(differentiable) == 1 else list(found) if differentiable else []
    made = [
        x.detach() if x.requires_grad and not differentiable[at] else x for at, x in enumerate(made)
    ]
    own = built(tree, {"tensor": parts.tensors, "made": made, "number": made})
    return outputs.returned(([] if own is None else [own]) + parts.outputs)


def _explained(function: Any, error: Exception) -> Exception:
    if isinstance(error, ArgumentError):
        return error
    return refusal(function, f'on made-up values of these sizes it raises "{error}"')


def _look(context: Any) -> None:
    """Runs while torch.compile reads `compiled`, and sees its fake tensors and symbols."""
    _compiling.values = [
        [x.node.meta["example_value"] if isinstance(x, torch.fx.Proxy) else x for x in each]
        for each in context.get_local("varying").as_proxy()
    ]


@tracing.constant
def _plan_or_refusal(address: int, tree: Node) -> Any:
    function, (tensors, integers, floats) = (
        tracing.object_at(address),
        vars(_compiling).pop("values"),
    )
    try:
        return tuple(planning.plan(function, tree, tensors, integers, floats))
    except Exception as error:
        return f"{type(error).__name__}: {_explained(function, error)}"


@tracing.constant
def _may_break_graph() -> bool:
    tracer = torch._dynamo.symbolic_convert.InstructionTranslator.current_tx()
    return not (tracer.one_graph or torch._dynamo.utils._get_error_on_graph_break())


def compiled(function: Any, arguments: Any, named: dict[str, Any]) -> Any:
    if not tracing.COMPILES:
        return tracing.between_graphs(tracing.TOO_OLD, function, (), arguments, named)
    if _may_break_graph():  # That is always right, and a rehearsal can miss what the code does.
        return tracing.between_graphs(_NOT_ASKED, function, (), arguments, named)
    values = leaves((arguments, named))
    if why := _obstacle(values):
        return tracing.between_graphs(why, function, (), arguments, named)
    parts = _Parts(tracing.model_of(values))
    tree = parts.node((arguments, named))
    varying = [parts.tensors, parts.integers, parts.floats]  # noqa: F841 - for _look
    comptime(_look)
    plan = _plan_or_refusal(id(function), tree)
    if isinstance(plan, str):
        return tracing.between_graphs(plan, function, (), arguments, named)
    return _added(plan, parts)


def recorded(function: Any, arguments: Any, named: dict[str, Any]) -> Any:
    """For make_fx, torch.export, torch.jit.trace and fake tensors."""
    values = leaves((arguments, named))
    if (like := tracing.model_of(values)) is None:
        return NotImplemented
    is_real = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.FAKE) is None
    is_real &= not any(map(torch._subclasses.fake_tensor.is_fake, values))
    try:
        if torch._C._is_tracing():
            raise refusal(function, "torch.jit.trace cannot see what it does through a pointer")
        if why := _obstacle(values):
            raise ArgumentError(f"{function.__name__}: {why}")
        parts = _Parts(like)
        tree = parts.node((arguments, named))
        plan = planning.plan(function, tree, parts.tensors, parts.integers, parts.floats)
    except Exception as error:
        if not is_real:
            raise
        # The tracer sees the code's tensor operations, which may be all that it does.
        result = (watcher := Watcher(function, ())).call(arguments, named)
        if watcher.has_pointer or watcher.has_launched:
            raise _explained(function, error) from None
        return result
    if is_real and not plan.has_pointer:
        return Watcher(function, ()).call(arguments, named)
    return _added(plan, parts)
