"""Operations as XLA custom calls, for jit, grad and vmap. ext/ops/xla.c has their handlers."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from handrail import _native
from handrail._frameworks.jax import custom_call
from handrail._frameworks.numpy import numpy_dtype
from handrail._ops.frameworks.operands import checked
from handrail._ops.operation import Keywords, Operation, settings_of
from handrail._ops.results import result_of
from handrail.errors import ArgumentError


def _refuse_unless_default(**keywords: tuple[Any, Any]) -> None:
    for name, (value, default) in keywords.items():
        if value is not default and not (isinstance(value, str) and value == default):
            raise ArgumentError(
                f"{name} cannot be used under jit, grad or vmap, where JAX places and allocates "
                "the work itself. Leave it out."
            )


def holds(dtype: str) -> bool:
    return bool(jax.dtypes.canonicalize_dtype(numpy_dtype(dtype)).name == dtype)


def operand(x: Any, name: str) -> Any:
    if isinstance(x, jax.Array | jax.core.Tracer):
        return x
    x, dtype = checked(x, name)
    if not holds(dtype):
        raise ArgumentError(
            f"{name} is {dtype}, which JAX would narrow to 32 bits. "
            "Enable jax_enable_x64, or convert it first."
        )
    # JAX takes it for immutable, and may read it as late as the backward pass.
    address, _, _, shape, strides = _native.layout(x, name)
    copy = np.empty(shape, numpy_dtype(dtype))
    _native.copy(x, address, strides, copy, False)
    return jnp.asarray(copy)


def _emit(operation: Operation, inputs: Sequence[Any], keywords: Keywords) -> tuple[Any, ...]:
    shape, dtype = result_of(operation, inputs, keywords, jnp)
    if not holds(dtype.name):
        raise ArgumentError(
            f"The result's dtype is {dtype.name}, which JAX cannot hold. "
            "Enable jax_enable_x64, or pass a 32-bit dtype."
        )
    chosen = settings_of(keywords)
    numbers = [operation.number, chosen.tf32, chosen.memory_limit, *operation.parameters(keywords)]
    results = [jax.ShapeDtypeStruct(shape, dtype)] * operation.outputs
    return tuple(custom_call(results, numbers, *inputs))


def _cotangent(
    operation: Operation, index: int, inputs: Sequence[Any], upstream: Any, keywords: Keywords
) -> Any:
    x = inputs[index]
    if not jnp.issubdtype(x.dtype, jnp.inexact):
        return None

    def apply(other: Operation, *arrays: Any, **changed: Any) -> tuple[Any, ...]:
        # NumPy's promotion could give a 64-bit type, which JAX may not hold.
        return _apply(other, arrays, {**keywords, "dtype": jnp.result_type(x, *arrays), **changed})

    full = operation.derivative(apply, index, inputs, upstream)
    added = full.ndim - x.ndim
    spread = [added + axis for axis, length in enumerate(x.shape) if length == 1]
    full = full.sum([*range(added), *spread]).reshape(x.shape)
    return (full if jnp.iscomplexobj(x) else full.real).astype(x.dtype)


def _apply(operation: Operation, inputs: Sequence[Any], keywords: Keywords) -> tuple[Any, ...]:
    """The custom call, with the operation's rules for vmap and grad."""

    def apply(other: Operation, *arrays: Any, **changed: Any) -> tuple[Any, ...]:
        return _apply(other, arrays, {**keywords, **changed})

    def batch(size: int, mapped: list[bool], *arrays: Any) -> tuple[Any, Any]:
        stacks = [x if is_mapped else x[None] for x, is_mapped in zip(arrays, mapped, strict=True)]
        results = operation.batched(jnp, apply, size, stacks, keywords)
        return results, (True,) * operation.outputs

    def backward(saved: Sequence[Any], upstream: Any) -> tuple[Any, ...]:
        return tuple(_cotangent(operation, i, saved, upstream, keywords) for i in range(len(saved)))

    function: Any = jax.custom_batching.custom_vmap(lambda *x: _emit(operation, x, keywords))
    function.def_vmap(batch)
    if operation.differentiable:
        batchable = function  # custom_vjp would take the attributes of the object itself
        function = jax.custom_vjp(lambda *x: batchable(*x))
        function.defvjp(lambda *x: (function(*x), x), backward)
    return tuple(function(*inputs))


def call(
    operation: Operation, inputs: Sequence[Any], out: Any, keywords: Keywords, progress: Any
) -> Any:
    """For inputs of which one is a tracer."""
    device = keywords.get("device", "auto")
    _refuse_unless_default(
        out=(out, None), device=(device, "auto"), progress=(progress or None, None)
    )
    inputs = [operand(x, name) for x, name in zip(inputs, operation.inputs, strict=True)]
    results = _apply(operation, inputs, keywords)
    return results[0] if operation.outputs == 1 else results
