"""The operators of PyTorch that stand for extensions' calls. Each looks its call up by a key."""

import contextlib
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from handrail._call.tracing import torch_operators as shared
from handrail._call.tracing.extensions.calls import Shape, taken_apart
from handrail._call.tracing.extensions.lengths import Formula
from handrail._call.tracing.extensions.runs import Run
from handrail._call.tracing.extensions.watching import Watcher
from handrail.errors import Error

Formulas = tuple[tuple[Formula, ...], ...]
"""For each axis of each new tensor."""

_ALIGNMENT = 16  # which Inductor counts on
_AUTOGRAD = ("AutogradFunctionality", "AutogradOther", "AutogradNestedTensor", "ADInplaceOrView")


class Call(NamedTuple):
    run: Run
    formulas: Formulas
    orders: tuple[Shape, ...]

    def merged(self, read: list[Tensor], written: list[Tensor]) -> list[Tensor]:
        tensors = list(read)
        for at, x in zip(self.run.effects.written, written, strict=True):
            tensors.insert(at, x)
        return tensors


calls: dict[str, Call] = {}


def measures(shapes: Sequence[Sequence[Any]], integers: Sequence[Any]) -> list[Any]:
    return [*(n for shape in shapes for n in shape), *integers]


def shapes_of(formulas: Formulas, shapes: Any, integers: Any) -> list[Shape]:
    known = measures(shapes, integers)
    return [tuple([each.of(known) for each in axes]) for axes in formulas]


def _laid_out(x: Tensor, order: Shape) -> Tensor:
    """With just the strides that the graph was told of."""
    x = x.detach() if x.requires_grad else x
    strides, count = [0] * len(order), 1
    for axis in reversed(order):
        strides[axis], count = count, count * max(x.shape[axis], 1)
    is_unusual = x.storage_offset() or x.data_ptr() % _ALIGNMENT or x.is_conj() or x.is_neg()
    if not is_unusual and x.stride() == tuple(strides):
        return x
    return x.new_empty_strided(x.shape, strides).copy_(x)


def _returned(made: list[Tensor]) -> Any:
    return None if not made else made[0] if len(made) == 1 else tuple(made)


def _run(key: str, read: Any, written: Any, integers: Any, reals: Any) -> Any:
    call = shared.look_up(calls, key)
    tensors = call.merged(read, written)
    shapes = shapes_of(call.formulas, [x.shape for x in tensors], integers)
    made = call.run(tensors, integers, [x.item() for x in reals], shapes)
    return _returned(list(map(_laid_out, made, call.orders)))


def _fake(key: str, read: Any, written: Any, integers: Any, _: Any) -> Any:
    call = shared.look_up(calls, key)
    shapes = shapes_of(call.formulas, [x.shape for x in call.merged(read, written)], integers)
    described = zip(shapes, call.orders, call.run.effects.kinds, strict=True)
    return _returned(
        [
            torch.empty_permuted(n, order, dtype=x.dtype, device=x.device)
            for n, order, x in described
        ]
    )


def _gradients(key: str, read: Any, integers: Any, reals: Any, upstream: Any, wanted: Any) -> Any:
    """Autograd follows the code's tensor operations, as in a plain call. So this makes it again."""
    form = shared.look_up(calls, key).run.form
    with contextlib.ExitStack() as stack:
        for name in _AUTOGRAD:
            dispatch_key = getattr(torch._C.DispatchKey, name)
            stack.enter_context(torch._C._SetExcludeDispatchKeyGuard(dispatch_key, False))
        tensors = [x.detach().requires_grad_(at in wanted) for at, x in enumerate(read)]
        arguments = form.arguments(tensors, integers, [x.item() for x in reals])
        with form.modes._replace(grad=True).entered():
            result = Watcher(form.function, ()).call(*arguments)
        made = taken_apart(form.function, result, tensors)[1]
        used = [(y, dy) for y, dy in zip(made, upstream, strict=True) if y.requires_grad]
        leaves = [tensors[at] for at in wanted]
        results, slopes = [y for y, _ in used], [dy for _, dy in used]
        found = torch.autograd.grad(results, leaves, slopes, allow_unused=True) if used else ()
    gradients = [x.new_zeros(x.shape) for x in leaves]
    for total, each in zip(gradients, found, strict=False):
        if each is not None:
            total.add_(each)
    return gradients


def _keep(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.key, read, _, ctx.integers, reals = inputs
    ctx.count, ctx.wanted = len(read), [at for at, x in enumerate(read) if x.requires_grad]
    ctx.save_for_backward(*read, *reals)


def _backward(ctx: Any, *upstream: Tensor) -> Any:
    saved = list(ctx.saved_tensors)
    read, reals = saved[: ctx.count], saved[ctx.count :]
    found = _GRADIENTS(ctx.key, read, ctx.integers, reals, list(upstream), ctx.wanted)
    by_position = dict(zip(ctx.wanted, found, strict=True))
    gradients = [by_position.get(at) for at in range(ctx.count)]
    # PyTorch takes an empty list for one of tensors.
    return None, gradients, [], None if ctx.integers else [], [None] * len(reals)


def _refuse_second(*_: Any) -> None:
    raise Error(
        "A traced call of an extension has only first derivatives. Make it outside the trace."
    )


_GRADIENTS = shared.define(
    "extension_backward(str key, Tensor[] read, SymInt[] integers, Tensor[] reals, "
    "Tensor[] upstream, int[] wanted) -> Tensor[]",
    shared.EXACT,
    _gradients,
    lambda _, read, *rest: [read[at].new_empty(read[at].shape) for at in rest[-1]],
)
torch.library.register_autograd(_GRADIENTS, _refuse_second, lib=shared.library)


@functools.cache
def define(count: int, writes: bool, is_exact: bool) -> str:
    """The name of the operator with that many results. One that writes cannot give a list."""
    name = f"extension{'_writing' * writes}{'_strided' * (writes and is_exact)}_{count}"
    parameters = (
        f"str key, Tensor[] read, Tensor{'(a!)' * writes}[] written, SymInt[] integers, "
        "Tensor[] reals"
    )
    schema = f"{name}({parameters}) -> ({', '.join(['Tensor'] * count)})"
    operator = shared.define(schema, shared.EXACT if is_exact else shared.ORDER, _run, _fake)
    if count and not writes:
        torch.library.register_autograd(
            operator, _backward, setup_context=_keep, lib=shared.library
        )
    elif not writes:
        shared.keep_in_order(operator)
    return name
