"""An extension's call on JAX's arrays. The code sees XLA's own buffers as PyTorch tensors."""

import contextlib
import functools
import math
from typing import Any

import jax
import torch
from jax.experimental.buffer_callback import buffer_callback

from handrail._call import outputs
from handrail._call.escapes import Output
from handrail._call.tracing import jax as tracing
from handrail._call.tracing.extensions.calls import Form, Kind, Modes, Numbers, Outcome
from handrail._call.tracing.extensions.rehearsal import rehearse
from handrail._call.tracing.extensions.runs import Run
from handrail._call.tracing.trees import Node, built, places
from handrail._frameworks.numpy import numpy_dtype
from handrail._ops.frameworks.jax import operand
from handrail.errors import ArgumentError

_CONSTANTS = (bool, int, float, complex, str, bytes, torch.dtype, torch.device, type(None))


@functools.lru_cache(maxsize=1024)
def _callback(form: Form, outcome: Outcome, wanted: tuple[int, ...]) -> Any:
    """The same one each time, so that JAX compiles it once. Each output's result comes first."""
    run = Run(form, outcome.effects._replace(written=wanted), outcome.has_pointer)

    def callback(context: Any, results: Any, *operands: Any) -> None:
        targets, tensors = [*map(torch.from_dlpack, results)], [*map(torch.from_dlpack, operands)]
        for at, x in zip(wanted, targets, strict=False):
            tensors[at] = x
        if (device := tensors[0].device) != form.kinds[0].device:
            raise ArgumentError(
                f"{form.function.__name__}: It was traced for {form.kinds[0].device}, and JAX runs "
                f"it on {device}. Trace it under jax.default_device."
            )
        on_stream: Any = contextlib.nullcontext()
        if device.type == "cuda":
            on_stream = torch.cuda.stream(torch.cuda.ExternalStream(context.stream, device))
        with on_stream:
            made = run(tensors, (), (), outcome.shapes)
            for target, x, kind in zip(
                targets[len(wanted) :], made, outcome.effects.kinds, strict=True
            ):
                if target.dtype == kind.dtype:
                    target.copy_(x)
                else:  # A number, which fill_ refuses if it does not fit.
                    target.fill_(x.item())

    return callback


def _device(function: Any) -> torch.device:
    chosen = jax.config.jax_default_device or jax.devices()[0]
    device = jax.devices(chosen)[0] if isinstance(chosen, str) else chosen
    if device.platform == "cpu" or function._overloads[0].owner.binary.on_cpu:
        return torch.device("cpu")
    return torch.device("cuda", device.local_hardware_id)


def call(function: Any, arguments: Any, named: dict[str, Any]) -> Any:
    name, device = function.__name__, _device(function)
    operands: list[Any] = []
    wanted: list[int] = []

    def node(x: Any) -> Node:
        if isinstance(x, dict):
            return "dict", tuple((key, node(each)) for key, each in x.items())
        if isinstance(x, list | tuple):
            return "list" if isinstance(x, list) else "tuple", tuple(map(node, x))
        if type(x) is Output:
            wanted.append(len(operands))
            operands.append(tracing.start(x))
        elif tracing.is_array(x):
            operands.append(operand(x, "An argument"))
        elif isinstance(x := x.item() if hasattr(x, "item") else x, _CONSTANTS):
            return "constant", x
        else:
            raise ArgumentError(
                f"{name}: A trace cannot hold a {type(x).__name__}. Pass JAX's arrays, numbers, "
                "strings or None, alone or in lists."
            )
        return "tensor", len(operands) - 1

    tree = node((arguments, named))
    kinds = tuple(Kind(getattr(torch, x.dtype.name), device, x.ndim, False) for x in operands)
    form = Form(function, tree, repr(tree), kinds, Modes(torch.get_default_dtype()))
    shapes = tuple(tuple(x.shape) for x in operands)
    strides = tuple(tuple(math.prod(x[at + 1 :]) for at in range(len(x))) for x in shapes)
    outcome = rehearse(form, Numbers(shapes, strides, (), ()))
    for at in sorted(set(outcome.effects.written) - set(wanted)):
        raise ArgumentError(
            f"{name}: It writes {form.name_of(at)}, and JAX's arrays are immutable. Pass "
            "hr.output(like=x), or hr.output(copy=x) to start from x."
        )
    results = [jax.ShapeDtypeStruct(operands[at].shape, operands[at].dtype) for at in wanted]
    numbers = places(outcome.effects.tree, "number")
    for at, (kind, shape) in enumerate(zip(outcome.effects.kinds, outcome.shapes, strict=True)):
        dtype = str(kind.dtype).removeprefix("torch.")
        held = (
            jax.dtypes.canonicalize_dtype(numpy_dtype(dtype))
            if at in numbers
            else tracing.held(dtype, f"A result of {name}")
        )
        results.append(jax.ShapeDtypeStruct(shape, held))
    found = buffer_callback(
        _callback(form, outcome, tuple(wanted)),
        results,
        input_output_aliases={at: place for place, at in enumerate(wanted)},
        has_side_effect=not results,  # It must be there for what it checks, or prints.
        vmap_method="sequential",
    )(*operands)
    for at, x in zip(wanted, found, strict=False):
        operands[at] = x
    made = found[len(wanted) :]
    own = built(outcome.effects.tree, {"tensor": operands, "made": made, "number": made})
    return outputs.returned([*([] if own is None else [own]), *found[: len(wanted)]])
