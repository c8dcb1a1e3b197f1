"""Operations as custom operators, torch.ops.handrail.*, with fake kernels and derivatives."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from handrail import _native
from handrail._frameworks.base import TYPE_NAMES
from handrail._frameworks.torch import is_recording
from handrail._ops.frameworks.operands import checked
from handrail._ops.operation import OPERATIONS, Keywords, Operation, settings_of
from handrail._ops.results import result_of
from handrail._ops.settings import dtype_name
from handrail.errors import ArgumentError, Error

if not hasattr(torch.library, "custom_op"):
    raise Error(f"PyTorch is {torch.__version__}, and handrail needs 2.4 or later. Upgrade it.")

# Users' saved traces hold the schemas, so these must stay as they are.
_DECLARATIONS = {"dtype": "ScalarType? dtype", "memory_limit": "SymInt? limit"}


def _joined(device: Any) -> str:
    """An operator's schema has no lists of strings."""
    if isinstance(device, (list, tuple)):  # torch.compile reads a union only since PyTorch 2.10
        return ",".join([str(each) for each in device])
    return str(device)


def _copy(x: Tensor) -> Tensor:
    return x.clone()


# A compiler would drop a plain clone, and save the original for the backward pass.
_copy_op = torch.library.custom_op("handrail::copy", _copy, mutates_args=())
_copy_op.register_fake(_copy)


def _copy_of_foreign(x: Any, name: str) -> Tensor:
    # asarray would read anything that also has a buffer as flat float32.
    shared = torch.from_dlpack(x) if hasattr(x, "__dlpack__") else torch.asarray(x)
    if not shared.is_cuda:
        return shared.clone()
    stream = torch.cuda.current_stream(shared.device).cuda_stream
    _native.join_streams(x, name, stream)
    copy = shared.clone()
    _native.join_streams(x, name, stream)
    return copy


def _is_tracked(inputs: Sequence[Any]) -> bool:
    tracked = [x for x in inputs if isinstance(x, Tensor) and x.requires_grad]
    return torch.is_grad_enabled() and len(tracked) > 0


def _tensor(x: Any, name: str, inputs: Sequence[Any]) -> Tensor:
    """x, or a copy if it is no tensor: autograd would not notice a change to the original."""
    if isinstance(x, Tensor):
        return x
    if torch.compiler.is_dynamo_compiling() and type(x) is np.ndarray:  # traced as a tensor already
        return _copy_op(torch.asarray(x)) if _is_tracked(inputs) else torch.asarray(x)
    x, dtype = checked(x, name)
    if not isinstance(x, np.ndarray):
        return _copy_of_foreign(x, name)
    unrepeated = x[(*(slice(None if stride else 1) for stride in x.strides), ...)].copy("K")
    if dtype == "bfloat16":
        return torch.from_numpy(unrepeated.view(np.int16)).view(torch.bfloat16).expand(x.shape)
    return torch.from_numpy(unrepeated).expand(x.shape)


# ---- The custom operators ----


def _schema(operation: Operation) -> str:
    declarations = [f"Tensor {name}" for name in operation.inputs] + [
        _DECLARATIONS.get(
            name, f"{'SymInt' if name in operation.integer_keywords else 'str'} {name}"
        )
        for name in operation.keywords
    ]
    results = ", ".join(["Tensor"] * operation.outputs)
    return f"({', '.join(declarations)}) -> {results if operation.outputs == 1 else f'({results})'}"


def _split(operation: Operation, arguments: Sequence[Any]) -> tuple[Sequence[Tensor], Keywords]:
    """A custom operator's arguments, as inputs and keywords."""
    count = len(operation.inputs)
    return arguments[:count], dict(zip(operation.keywords, arguments[count:], strict=True))


def _refuse_duals(inputs: Sequence[Tensor]) -> None:
    """A custom operator would give a tangent of zeros."""
    if any(forward_ad.unpack_dual(x).tangent is not None for x in inputs):
        raise ArgumentError(
            "An operand or its gradient has a tangent, but handrail's operators have no forward "
            "mode. Use reverse mode, as in torch.autograd.grad."
        )


def _apply(operation: Operation, inputs: Sequence[Tensor], keywords: Keywords) -> tuple[Any, ...]:
    """Goes round the dispatcher where it can: that takes longer than the rest of a call."""
    if forward_ad._current_level >= 0:
        _refuse_duals(inputs)
    if _needs_dispatcher(inputs):
        values = [keywords[name] for name in operation.keywords]
        results = _OPERATORS[operation.name](*inputs, *values)
    else:
        results = _compute(operation, inputs, keywords)
    return (results,) if operation.outputs == 1 else tuple(results)


def _compute(operation: Operation, inputs: Sequence[Tensor], keywords: Keywords) -> Any:
    out = torch.empty_like(inputs[0]) if operation.like_first_input else None
    return operation.run(
        inputs, out, {**keywords, "device": keywords.get("device", "auto").split(",")}
    )


def _needs_dispatcher(inputs: Sequence[Tensor]) -> bool:
    """Whether autograd, a tracer or a mode must see the call, or a tensor is more than memory."""
    if torch.compiler.is_compiling() or _is_tracked(inputs) or is_recording():
        return True
    return torch._C._are_functorch_transforms_active() or any(
        torch._C._dispatch_isTensorSubclassLike(x) or x._is_zerotensor() for x in inputs
    )


def _fake(operation: Operation, *arguments: Any) -> Any:
    inputs, keywords = _split(operation, arguments)
    if operation.like_first_input:
        return torch.empty_like(inputs[0])
    shape, dtype = result_of(operation, inputs, keywords, torch)
    like = next((x for x in inputs if x.is_cuda), inputs[0])
    results = [
        like.new_empty(shape, dtype=getattr(torch, dtype.name)) for _ in range(operation.outputs)
    ]
    return results[0] if operation.outputs == 1 else tuple(results)


def _save(operation: Operation, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
    tensors, ctx.keywords = _split(operation, inputs)
    ctx.save_for_backward(*tensors)
    ctx.shape = (output if operation.outputs == 1 else output[0]).shape
    ctx.set_materialize_grads(False)  # an unused result's zeros need take no memory


def _fit(gradient: Tensor, x: Tensor) -> Tensor:
    """Sums over the axes that were broadcast, and takes x's type and device."""
    if gradient.is_complex():
        gradient = gradient.conj_physical() if x.is_complex() else gradient.real
    return gradient.sum_to_size(x.shape).to(x)


def _backward(operation: Operation, ctx: Any, *upstream: Tensor | None) -> tuple[Any, ...]:
    def apply(other: Operation, *tensors: Tensor, **changed: Any) -> tuple[Any, ...]:
        return _apply(other, tensors, {**ctx.keywords, "dtype": None, **changed})

    used = [x for x in upstream if x is not None]
    if not used:
        return (None,) * len(ctx.needs_input_grad)
    # PyTorch's complex derivatives are the conjugates of the rule's, both here and in `_fit`.
    filled = [used[0].new_zeros(()).expand(ctx.shape) if x is None else x.conj() for x in upstream]
    inputs = ctx.saved_tensors
    return tuple(
        _fit(operation.derivative(apply, i, inputs, filled), inputs[i]) if is_needed else None
        for i, is_needed in enumerate(ctx.needs_input_grad)
    )


def _register(operation: Operation) -> Any:
    name, schema = f"handrail::{operation.name}", _schema(operation)
    operator = torch.library.custom_op(
        name, lambda *x: _compute(operation, *_split(operation, x)), mutates_args=(), schema=schema
    )
    operator.register_fake(lambda *x: _fake(operation, *x))
    if operation.differentiable:
        operator.register_autograd(
            partial(_backward, operation), setup_context=partial(_save, operation)
        )
    return operator


# At import, which torch.compile carries out instead of tracing.
_OPERATORS = {operation.name: _register(operation) for operation in OPERATIONS}


# ---- A user's call ----


def _torch_dtype(dtype: Any) -> torch.dtype | None:
    if dtype is None or isinstance(dtype, torch.dtype):
        return dtype
    # Other spellings are NumPy's, whose "float" and "int" are wider than PyTorch's.
    name = dtype if isinstance(dtype, str) and dtype in TYPE_NAMES else dtype_name(dtype)
    found = getattr(torch, str(name), None)
    if not isinstance(found, torch.dtype):
        raise ArgumentError(f"dtype is {dtype!r}, which PyTorch cannot hold. Choose another.")
    return found


def _check_out(outputs: Sequence[Any], inputs: Sequence[Tensor]) -> None:
    if outputs and _is_tracked(inputs):
        raise ArgumentError(
            "out cannot be used when an operand requires grad, since the graph would be cut. "
            "Use the returned result, or call under torch.no_grad()."
        )
    if not all(isinstance(x, Tensor) for x in outputs):
        raise ArgumentError("out must be a tensor while PyTorch traces the call. Pass one.")


def _write(out: Tensor, result: Tensor) -> Tensor:
    if out.shape != result.shape or out.dtype != result.dtype:
        raise ArgumentError("out must have the shape and dtype of the result.")
    return out.copy_(result)


def call(
    operation: Operation, inputs: Sequence[Any], out: Any, keywords: Keywords, progress: Any
) -> Any:
    """For inputs of which autograd or a tracer is following one."""
    tensors = [_tensor(inputs[i], name, inputs) for i, name in enumerate(operation.inputs)]
    meta = [name for i, name in enumerate(operation.inputs) if tensors[i].is_meta]
    if 0 < len(meta) < len(tensors):  # the fake kernel would run, and return unwritten memory
        raise ArgumentError(
            f"{meta[0]} is a meta tensor, which has no data. Pass one that holds values."
        )
    outputs = () if out is None else (out,) if operation.outputs == 1 else out
    _check_out(outputs, tensors)
    if progress:
        raise ArgumentError(
            "progress cannot be used under autograd or while PyTorch traces. Leave it out."
        )
    values = {**keywords, "device": _joined(keywords.get("device", "auto"))}
    if not torch.compiler.is_compiling():  # the schema would refuse these less clearly
        values["memory_limit"] = settings_of(keywords).memory_limit or None
    dtype = keywords.get("dtype")
    values["dtype"] = outputs[0].dtype if dtype is None and outputs else _torch_dtype(dtype)
    results = _apply(operation, tensors, values)
    if outputs:  # PyTorch 2.4 cannot trace a map over two sequences
        results = tuple([_write(x, results[i]) for i, x in enumerate(outputs)])
    return results[0] if operation.outputs == 1 else results
