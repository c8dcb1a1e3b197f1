"""hr.output: arrays that a call allocates and returns."""

import functools
from collections.abc import Iterable, Sequence
from typing import Any

from handrail import _native
from handrail._call.escapes import Output, Strided
from handrail._frameworks import framework_of, is_a
from handrail._frameworks.base import HOST, TYPE_NAMES, Framework
from handrail._ops.settings import dtype_name
from handrail.errors import ArgumentError


def output(
    shape: int | Sequence[int] | None = None,
    dtype: Any = None,
    *,
    like: Any = None,
    copy: Any = None,
) -> Output:
    """Stands in for a pointer argument. The call allocates a contiguous array, and returns it.

    `output(shape, dtype)` is zeros, in the framework and on the device of the call's other arrays.
    `output(like=x)` is zeros beside x, with its shape and dtype unless others are given.
    `output(copy=x)` starts with the values of x, which is left as it is.

    Several come as a tuple, in the order that they are passed, after a host function's own result.
    """
    if copy is not None and not (shape is None and dtype is None and like is None):
        raise ArgumentError("hr.output(copy=x) takes nothing else. Reshape or convert x first.")
    if copy is None and like is None and (shape is None or dtype is None):
        raise ArgumentError("hr.output needs a shape and a dtype, or like=x, or copy=x.")
    made = Output()
    made._like, made._is_copy = like if copy is None else copy, copy is not None
    made._shape, made._dtype = None if shape is None else _lengths(shape), dtype
    return made


def _lengths(shape: Any) -> tuple[int, ...]:
    """None is converted, since that would fix a symbolic one."""
    if type(shape) is int and shape >= 0:
        return (shape,)
    lengths = tuple(shape) if isinstance(shape, (tuple, list)) else (shape,)
    for n in lengths:
        is_integer = isinstance(n, int) or (hasattr(n, "__index__") and not getattr(n, "ndim", 0))
        if not is_integer or isinstance(n, bool) or n < 0:
            raise ArgumentError(
                "The shape of hr.output must be integers that are not negative. To take an "
                "array's shape and dtype, use hr.output(like=x)."
            )
    return lengths


@functools.lru_cache(maxsize=256)
def _named(dtype: Any) -> str | None:
    name = dtype_name(dtype)
    if name is not None and name not in TYPE_NAMES:
        raise ArgumentError(
            f"hr.output cannot have the dtype {name}. Pass that of a number, or use like=x."
        )
    return name


def type_name(dtype: Any) -> str | None:
    """The name of an output's dtype, if it was given one."""
    return _named(dtype) if type(dtype).__hash__ is not None else _named.__wrapped__(dtype)


_adapters: dict[type, Framework | None] = dict.fromkeys(
    [Output, _native.Cell, type(None), bool, int, float, complex, str, bytes, list, tuple, dict]
)


def _adapter(x: Any) -> Framework | None:
    """None for what is no array."""
    if type(x) not in _adapters:
        try:
            _adapters[type(x)] = None if is_a(x, "numpy", "generic") else framework_of(x, "")
        except ArgumentError:
            return None
    return _adapters[type(x)]


def _model(values: Iterable[Any]) -> Any:
    """The first array on a GPU, or else the first array, or else None."""
    first = None
    for each in values:
        x = each._like if type(each) is Output else each
        if x is None or type(x) is int or type(x) is float:
            continue
        if (adapter := _adapters.get(type(x))) is None:
            x = x._array if type(x) is Strided else x
            if isinstance(x, (list, tuple, dict)):
                x = _model(x.values() if isinstance(x, dict) else x)
            adapter = _adapter(x)
        if adapter is not None:
            if adapter.gpu_of(x) != HOST:
                return x
            first = x if first is None else first
    return first


class Allocations:
    """The outputs of one call outside a trace."""

    __slots__ = ("_arguments", "_frozen", "_made")

    def __init__(self, arguments: Iterable[Any]) -> None:
        self._arguments = arguments
        self._made: list[Any] = []
        self._frozen: list[tuple[int, Any, Any]] = []

    def add(self, wanted: Output) -> Any:
        like = wanted._like
        if like is None and (like := _model(self._arguments)) is None:
            import numpy as np

            like = np.empty(0)
        if (adapter := _adapters.get(type(like)) or _adapter(like)) is None:
            adapter = framework_of(like, "copy" if wanted._is_copy else "like")
        if wanted._is_copy:
            made = adapter.copy(like)
        else:
            dtype = None if wanted._dtype is None else type_name(wanted._dtype)
            made = adapter.zeros(like, wanted._shape, dtype)
        if adapter.immutable:
            self._frozen.append((len(self._made), adapter, like))
        self._made.append(made)
        return made

    def run(self, function: Any, arguments: Any, named: Any) -> Any:
        """Calls it with arguments that hold what `add` gave, and gives what the user gets."""
        made = self._made
        for at, adapter, _ in self._frozen:
            adapter.unpublished.add(id(made[at]))
        try:
            own = function._run(*arguments, **named)
        finally:
            for at, adapter, _ in self._frozen:
                adapter.unpublished.discard(id(made[at]))
        for at, adapter, like in self._frozen:
            made[at] = adapter.publish(made[at], like, adapter.gpu_of(like))
        return made[0] if not own and len(made) == 1 else (*own, *made)


def returned(values: Sequence[Any]) -> Any:
    """What a call with these results gives."""
    return None if not values else values[0] if len(values) == 1 else tuple(values)


def call(function: _native.Function, arguments: tuple[Any, ...], named: Any = None) -> Any:
    """The extension leaves a call to this if one of its arguments is an Output."""
    outputs = Allocations((*arguments, *named.values()) if named else arguments)
    passed = list(arguments)
    for at, each in enumerate(arguments):
        if type(each) is Output:
            passed[at] = outputs.add(each)
    if named:
        named = {key: outputs.add(x) if type(x) is Output else x for key, x in named.items()}
    return outputs.run(function, passed, named or {})
