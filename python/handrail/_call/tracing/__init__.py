"""Calls that PyTorch or JAX is tracing. A plain call never comes here.

torch.compile reads this file, so what it reaches imports with plain statements.
"""

import sys
from typing import Any

from handrail import _native
from handrail._call import outputs
from handrail._call.escapes import Output
from handrail._call.tracing.trees import Step, applied, leaves, mapped
from handrail._frameworks import is_a
from handrail._frameworks.torch import is_recording
from handrail._ops.routing import is_compiling

_METHODS = ("over", "configure", "declare", "specialize")


class Pending:
    """A function and the methods that were called on it, whose arguments may be symbolic."""

    def __init__(self, function: Any, steps: tuple[Step, ...]) -> None:
        self._function, self._steps = function, steps

    def _then(self, method: str, arguments: tuple[Any, ...], named: dict[str, Any]) -> "Pending":
        return Pending(self._function, (*self._steps, (method, arguments, named)))

    def __getitem__(self, grid_and_block: Any) -> "Pending":
        return self._then("__getitem__", (grid_and_block,), {})

    def over(self, /, *arguments: Any, **named: Any) -> "Pending":
        return self._then("over", arguments, named)

    def configure(self, /, *arguments: Any, **named: Any) -> "Pending":
        return self._then("configure", arguments, named)

    def declare(self, /, *arguments: Any, **named: Any) -> "Pending":
        return self._then("declare", arguments, named)

    def specialize(self, /, *arguments: Any, **named: Any) -> "Pending":
        return self._then("specialize", arguments, named)

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        if is_compiling() or _is_recording():
            from handrail._call.tracing import torch

            torch.never_compile(Pending.__call__, outputs.call)
            return torch.call(self._function, self._steps, arguments, named)
        return applied(self._function, self._steps)(*arguments, **named)


def _is_recording() -> bool:
    """Whether make_fx is. torch.jit.trace gives lengths as tensors, which no parameter takes."""
    torch: Any = sys.modules.get("torch")
    return torch is not None and is_recording() and not torch._C._is_tracing()


def offer(function: _native.Function, method: str, arguments: Any, named: Any) -> Any:
    """Does what the extension has refused, if that is only for want of this. Or NotImplemented."""
    named = named or {}
    try:
        values = leaves((arguments, named))
    except RecursionError:
        return NotImplemented
    if method != "__call__":
        is_symbolic = any(is_a(x, "torch", "SymInt") for x in values) and _is_recording()
        return Pending(function, ((method, arguments, named),)) if is_symbolic else NotImplemented
    wanted = [x for x in values if type(x) is Output]
    values += [x._like for x in wanted]
    if any(is_a(x, "jax.core", "Tracer") for x in values):
        from handrail._call.tracing import jax

        return jax.call(function, arguments, named)
    if any(is_a(x, "torch", "Tensor") for x in values) and _is_recording():
        return Pending(function, ())(*arguments, **named)
    if len(wanted) == sum(type(x) is Output for x in (*arguments, *named.values())):
        return NotImplemented
    made = outputs.Allocations(values)
    filled = mapped((arguments, named), lambda x: made.add(x) if type(x) is Output else x)
    return made.run(function, *filled)


def _call(self: Any, /, *arguments: Any, **named: Any) -> Any:
    if is_compiling():
        return Pending(self, ())(*arguments, **named)
    return _native.Function.__call__(self, *arguments, **named)


def _getitem(self: Any, grid_and_block: Any) -> Any:
    if is_compiling():
        return Pending(self, ())[grid_and_block]
    return _native.Function.__getitem__(self, grid_and_block)


def _getattribute(self: Any, name: str) -> Any:
    if name in _METHODS and is_compiling():
        return getattr(Pending(self, ()), name)
    return object.__getattribute__(self, name)


def show_to_dynamo(cls: type) -> None:
    """torch.compile cannot read C, so it gets these methods. The interpreter goes on using C."""
    _native.set_without_slot(cls, "__call__", _call)
    _native.set_without_slot(cls, "__getitem__", _getitem)
    _native.set_without_slot(cls, "__getattribute__", _getattribute)
