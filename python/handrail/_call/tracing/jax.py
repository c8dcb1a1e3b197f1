"""A kernel or host function as an XLA custom call, which ext/call/plan.c runs."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from handrail import _native
from handrail._call import outputs
from handrail._call.escapes import Output
from handrail._call.tracing.rehearsal import rehearse
from handrail._call.tracing.trees import leaves, mapped
from handrail._frameworks import framework_of, is_a, offers
from handrail._frameworks.jax import custom_call
from handrail._frameworks.numpy import numpy_dtype
from handrail._frameworks.stand_in import StandIn
from handrail._ops.frameworks.jax import holds, operand
from handrail.errors import ArgumentError

_PLAN = -2  # as in ext/ops/xla.c


def held(dtype: str, what: str) -> Any:
    if not holds(dtype):
        raise ArgumentError(
            f"{what} is {dtype}, which JAX cannot hold. Enable jax_enable_x64, or use 32 bits."
        )
    return numpy_dtype(dtype)


def start(wanted: Output) -> Any:
    """An output's values before the call."""
    if wanted._is_copy:
        return operand(wanted._like, "copy")
    like, shape, dtype = wanted._like, wanted._shape, outputs.type_name(wanted._dtype)
    if like is not None and not isinstance(like, jax.core.Tracer):
        framework_of(like, "like")
    dtype = dtype or outputs.type_name(like.dtype)
    return jnp.zeros(like.shape if shape is None else shape, held(str(dtype), "hr.output"))


def is_array(x: Any) -> bool:
    if isinstance(x, jax.Array | jax.core.Tracer):
        return True
    is_offered = offers(x, "__dlpack__") or offers(x, "__cuda_array_interface__")
    return is_offered and not is_a(x, "numpy", "generic")


def call(function: _native.Function, arguments: Any, named: dict[str, Any]) -> Any:
    """For arguments of which one is a tracer."""
    given = leaves((arguments, named))
    count = sum(type(x) is Output or is_array(x) for x in given)
    operands: list[Any] = []
    aliases: dict[int, int] = {}

    def stand_in(x: Any) -> Any:
        is_output = type(x) is Output
        if not is_output and not is_array(x):
            return x
        index = count + len(aliases) if is_output else len(operands)  # results follow operands
        if is_output:
            aliases[len(operands)] = len(aliases)
        operands.append(x := start(x) if is_output else operand(x, "An argument"))
        return StandIn(index, x.dtype.name, tuple(x.shape), readonly=not is_output)

    rehearsal = rehearse(function, *mapped((arguments, named), stand_in))
    results = [jax.ShapeDtypeStruct(operands[at].shape, operands[at].dtype) for at in aliases]
    if rehearsal.result:
        dtype = held(rehearsal.result, f"The result of {function._overloads.name}")
        results.append(jax.ShapeDtypeStruct((), dtype))
    own = count + len(aliases) if rehearsal.result else -1
    _native.keep_plan(rehearsal.plan, rehearsal.key, own)
    made = custom_call(
        results,
        [_PLAN, *np.frombuffer(rehearsal.key, np.int64)],
        *operands,
        input_output_aliases=aliases,
        has_side_effect=not aliases,  # It must be there for what it does to variables, or prints.
        vmap_method="sequential",
    )
    return outputs.returned([*made[len(aliases) :], *made[: len(aliases)]])
