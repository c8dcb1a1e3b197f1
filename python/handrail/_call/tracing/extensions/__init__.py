"""An extension's functions in a trace. torch.compile reads this file.

A graph holds the whole call, so it must know what that returns and writes. A rehearsal shows both,
and every run is watched, in case it then does something else.
"""

from types import SimpleNamespace
from typing import Any

from handrail import _native
from handrail._call import outputs
from handrail._call.escapes import Output
from handrail._call.tracing.trees import leaves, mapped
from handrail._frameworks import is_a
from handrail._frameworks.torch import is_recording
from handrail._ops.routing import is_compiling


def compiled(function: Any, arguments: Any, named: dict[str, Any], *callers: Any) -> Any:
    """For a call that torch.compile is reading, in `callers`."""
    from handrail._call.tracing.extensions import torch
    from handrail._call.tracing.torch import never_compile

    never_compile(*callers)
    return torch.compiled(function, arguments, named)


def if_recorded(function: Any, arguments: Any, named: dict[str, Any] | None) -> Any:
    """Makes a call that another of PyTorch's tracers is following. Otherwise NotImplemented."""
    if _native.is_watching() or not is_recording() or not hasattr(function, "_overloads"):
        return NotImplemented
    from handrail._call.tracing.extensions import torch

    return torch.recorded(function, arguments, named or {})


def offer(function: Any, arguments: Any, named: dict[str, Any]) -> Any:
    """Makes a call that was refused only for hr.output or JAX's arrays. Or NotImplemented."""
    try:
        values = leaves((arguments, named))
    except RecursionError:
        return NotImplemented
    wanted = [x for x in values if type(x) is Output]
    values += [x._like for x in wanted]
    if any(is_a(x, "jax", "Array") or is_a(x, "jax.core", "Tracer") for x in values):
        from handrail._call.tracing.extensions import jax

        return jax.call(function, arguments, named)
    if not wanted:
        return NotImplemented

    def run(*arguments: Any, **named: Any) -> tuple[Any, ...]:
        result = function(*arguments, **named)
        return () if result is None else (result,)

    made = outputs.Allocations(values)
    filled = mapped((arguments, named), lambda x: made.add(x) if type(x) is Output else x)
    return made.run(SimpleNamespace(_run=run), *filled)


def _call(self: Any, /, *arguments: Any, **named: Any) -> Any:
    if is_compiling():
        return compiled(self, arguments, named)
    return _native.Binding.__call__(self, *arguments, **named)


def show_to_dynamo(cls: type) -> None:
    """torch.compile cannot read C, so it gets this method. The interpreter goes on using C."""
    _native.set_without_slot(cls, "__call__", _call)
