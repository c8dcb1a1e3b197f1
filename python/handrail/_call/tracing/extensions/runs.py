"""Makes a call that a graph holds, and raises if it does not do what the graph counts on."""

from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor

from handrail._call.tracing.extensions.calls import Effects, Form, Shape, taken_apart
from handrail._call.tracing.extensions.watching import Watcher, have_same_bits
from handrail.errors import Error

_MOST_CLEARED = 4096


def _surprise(function: Any, what: str) -> Error:
    return Error(
        f"{function.__name__}: It {what} when it was traced. Trace it again for these arguments. "
        "If their values decide that, make the call outside the trace, or wrap it in a "
        "torch.library.custom_op, with its mutates_args and register_fake."
    )


class _Inspector(Watcher):
    def __init__(self, run: "Run", tensors: Sequence[Tensor]) -> None:
        super().__init__(run.form.function, tensors, run.effects.written)
        self._run = run

    def write(self, positions: Collection[int]) -> None:
        for at in positions:
            if at not in self._run.effects.written:
                name = self._run.form.name_of(at)
                raise _surprise(self.function, f"writes {name}, which it only read")


class Run:
    def __init__(self, form: Form, effects: Effects, has_pointer: bool) -> None:
        self.form, self.effects, self._has_pointer = form, effects, has_pointer
        read = [at for at in range(len(form.kinds)) if has_pointer and at not in effects.written]
        self._on_cpu = [at for at in read if form.kinds[at].device.type == "cpu"]
        self._on_gpu = [at for at in read if at not in self._on_cpu]
        self._cleared: set[Any] = set()

    def __call__(
        self, tensors: list[Tensor], integers: Any, reals: Any, shapes: Sequence[Shape]
    ) -> list[Tensor]:
        """Gives the new tensors, which must have `shapes`."""
        form, function = self.form, self.form.function
        tensors = [
            x
            if x.requires_grad == kind.requires_grad
            else x.detach().requires_grad_(kind.requires_grad)
            for x, kind in zip(tensors, form.kinds, strict=True)
        ]
        sizes = (*integers, *(x.shape for x in tensors))
        # Only a comparison shows what host code or a library writes. A GPU's values cannot steer
        # host code, so one comparison for each case is enough there.
        case = (*sizes, *((x > 0) - (x < 0) for x in reals))
        is_new = (
            self._on_gpu
            and case not in self._cleared
            and not torch.cuda.is_current_stream_capturing()
        )
        compared = self._on_cpu + self._on_gpu if is_new else self._on_cpu
        before = [tensors[at].detach().clone() for at in compared]
        inspector = _Inspector(self, tensors)
        with form.modes.entered():
            result = inspector.call(*form.arguments(tensors, integers, reals))
        if sizes != (*integers, *(x.shape for x in tensors)):
            raise _surprise(function, "resizes an argument, which it did not")
        for at, old in zip(compared, before, strict=True):
            if at in inspector.pointed_at and not have_same_bits(tensors[at].detach(), old):
                inspector.write([at])
        # An integer tensor of zeros, as in the rehearsal, would not have shown a cudaMemset.
        if is_new and all(
            old.is_floating_point() or at not in inspector.pointed_at or old.any()
            for at, old in zip(compared, before, strict=True)
            if not function._overloads[0].owner.binary.only_launches
        ):
            if len(self._cleared) == _MOST_CLEARED:
                self._cleared.clear()
            self._cleared.add(case)
        if (inspector.has_pointer or inspector.has_launched) and not self._has_pointer:
            raise _surprise(function, "takes a tensor's pointer, which it did not")
        tree, made = taken_apart(function, result, tensors)
        if tree != self.effects.tree:
            raise _surprise(function, "returns other tensors or numbers than it did")
        for x, kind, shape in zip(made, self.effects.kinds, shapes, strict=True):
            if x.shape != shape or x.dtype != kind.dtype or x.device != kind.device:
                found, expected = _described(x, tuple(x.shape)), _described(kind, shape)
                raise _surprise(function, f"returns {found}, where {expected} was expected")
        return made


def _described(x: Any, shape: Shape) -> str:
    return f"{str(x.dtype).removeprefix('torch.')} of shape {shape} on {x.device}"
