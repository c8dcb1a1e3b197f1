"""Has torch.compile rehearse a call for each new size, before it reuses a graph that holds it."""

import functools
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch._dynamo import guards
from torch._dynamo import source as dynamo_sources
from torch._guards import CompileContext, Guard, TracingContext

from handrail._call.tracing.torch import COMPILES
from handrail._call.tracing.trees import leaves, mapped

_SYMBOLIC = (torch.SymInt, torch.SymFloat)


def are_kept() -> bool:
    """Whether the trace is for torch.compile. No other tracer checks any."""
    is_compiled = TracingContext.try_get() is not None and CompileContext.try_get() is not None
    return is_compiled and COMPILES and not torch.compiler.is_exporting()


def add(name: str, numbers: Any, holds: Callable[[Any], bool]) -> None:
    """The graph is used only where `holds` accepts the values of a tree of symbolic numbers."""
    symbolic = [x for x in leaves(numbers) if isinstance(x, _SYMBOLIC)]
    sources: dict[Any, str] = {}
    for x in symbolic:
        for symbol in x.node.expr.free_symbols:
            named = (_spelled(each) for each in x.node.shape_env.var_to_sources.get(symbol, ()))
            if source := next((each for each in named if "L[" in each or "G[" in each), ""):
                sources[symbol] = source
            else:  # A guard cannot read it, so the graph is for its present value.
                torch.fx.experimental.symbolic_shapes.guard_scalar(x)
    if not sources:
        return
    # The symbols are read now, since they would keep the whole trace alive.
    expressions = mapped(numbers, lambda x: _Expression(x, sources))

    @functools.lru_cache(maxsize=4096)
    def check(*values: Any) -> bool:
        known = dict(zip(sources, values, strict=True))
        try:
            return holds(mapped(expressions, lambda x: x.value(known)))
        except Exception:
            return False

    def create(builder: Any, _: Guard) -> None:
        code = f"handrail_check({', '.join(sources.values())})"
        why = f"{name} gives results of the lengths that were guessed"
        scope = {**guards._get_closure_vars(), "handrail_check": check}
        builder.add_python_lambda_leaf_guard_to_root([code], [why], closure_vars=scope)

    # Guards run in the order of their sources. This one's comes after the shapes'.
    guards.install_guard(Guard(dynamo_sources.BackwardStateSource(), create))


def _spelled(source: Any) -> str:
    return str(source.name() if callable(source.name) else source.name)


class _Expression:
    def __init__(self, x: Any, symbols: Iterable[Any]) -> None:
        self._type: type = float if isinstance(x, (float, torch.SymFloat)) else int
        self._is_symbolic = isinstance(x, _SYMBOLIC) and x.node.expr.free_symbols <= set(symbols)
        self._content = x.node.expr if self._is_symbolic else hint_of(x)

    def value(self, known: dict[Any, Any]) -> Any:
        return self._type(self._content.subs(known)) if self._is_symbolic else self._content


def hint_of(x: Any) -> Any:
    """A number's value in the call that is being traced, or None if only a run shows that."""
    return x.node.hint if isinstance(x, _SYMBOLIC) else x
