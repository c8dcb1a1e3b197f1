"""Works out what a graph of PyTorch's needs to hold a call of an extension."""

import hashlib
from typing import Any, NamedTuple

import torch
from torch import Tensor

from handrail import _native
from handrail._call.tracing.extensions import guards, lengths, operators
from handrail._call.tracing.extensions.calls import Form, Kind, Modes, Numbers, Outcome
from handrail._call.tracing.extensions.rehearsal import history, rehearse
from handrail._call.tracing.extensions.runs import Run
from handrail._call.tracing.extensions.watching import refusal
from handrail._call.tracing.rehearsal import code_of
from handrail._call.tracing.trees import Node, leaves, mapped
from handrail.errors import ArgumentError

_TYPES = ("Tensor", "Parameter", "FakeTensor", "FunctionalTensor")


class Plan(NamedTuple):
    operator: str
    key: str
    written: tuple[int, ...]
    tree: Node
    differentiable: tuple[bool, ...]
    """For each new tensor."""
    has_pointer: bool


def plan(function: Any, tree: Node, tensors: list[Tensor], integers: Any, reals: Any) -> Plan:
    for x in tensors:
        is_dense = x.layout == torch.strided and not (x.is_nested or x.is_quantized)
        if type(x).__name__ not in _TYPES or not is_dense or not (x.is_cpu or x.is_cuda):
            raise refusal(function, "it is given a tensor that is not a plain, dense one")
    form = Form(function, tree, repr(tree), tuple(map(Kind.of, tensors)), Modes.now())
    shapes, strides = tuple(tuple(x.shape) for x in tensors), tuple(x.stride() for x in tensors)
    symbolic = Numbers(shapes, strides, tuple(integers), tuple(reals))
    numbers = mapped(symbolic, guards.hint_of)
    if None in leaves(numbers):
        raise refusal(function, "an argument's size or value is known only when the graph runs")
    outcome = rehearse(form, numbers)
    effects = outcome.effects
    differentiable = tuple(each.requires_grad for each in effects.kinds)
    if form.modes.grad and any(form.kinds[at].requires_grad for at in effects.written):
        raise ArgumentError(
            f"{function.__name__}: It writes a tensor that requires grad, which autograd would not "
            "see. Pass its .detach(), or call under torch.no_grad()."
        )
    if effects.written and any(differentiable):
        raise refusal(function, "it both writes an argument and gives a result that requires grad")
    formulas = _formulas(form, symbolic, numbers, outcome)

    def holds(numbers: Numbers) -> bool:
        found = rehearse(form, numbers)
        guessed = operators.shapes_of(formulas, numbers.shapes, numbers.integers)
        return found.effects == effects and list(found.shapes) == guessed

    if guards.are_kept():
        # An optimizer's step has a new rate in each call, and no result to guess.
        guards.add(
            function.__name__,
            symbolic if formulas else symbolic._replace(reals=numbers.reals),
            holds,
        )
    # A compiler may copy what is written. A view of the same memory must move with it.
    storages = [x.untyped_storage()._cdata for x in tensors]
    changed = {storages[at] for at in effects.written}
    written = tuple(at for at, x in enumerate(storages) if x in changed)
    code = [
        (code_of(x.owner), x.signature(function.__name__), x.place()) for x in function._overloads
    ]
    whole = (_native.version, code, form[2:], outcome._replace(shapes=()), formulas, written)
    key = f"{function.__name__}@{hashlib.sha256(repr(whole).encode()).hexdigest()[:32]}"
    run = Run(form, effects._replace(written=written), outcome.has_pointer)
    operators.calls.setdefault(key, operators.Call(run, formulas, outcome.orders))
    is_exact = not written or not all(map(_is_dense, *numbers[:2]))
    name = operators.define(len(formulas), bool(written), is_exact)
    return Plan(name, key, written, effects.tree, differentiable, outcome.has_pointer)


def _is_dense(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    count = 1
    for stride, n in sorted(zip(strides, shape, strict=True)):
        if n > 1 and stride != count:
            return False
        count *= n
    return True


def _formulas(
    form: Form, symbolic: Numbers, numbers: Numbers, outcome: Outcome
) -> operators.Formulas:
    def measures(each: Numbers) -> list[Any]:
        return operators.measures(each.shapes, each.integers)

    now = measures(numbers)
    varying = [at for at, x in enumerate(measures(symbolic)) if isinstance(x, torch.SymInt)]
    fixed = [at for at in range(len(now)) if at not in varying]
    earlier = ((measures(x), found) for x, found in [*history[form]] if x != numbers)
    alike = [
        (x, found.shapes)
        for x, found in earlier
        if found.effects == outcome.effects and all(x[at] == now[at] for at in fixed)
    ]
    samples = [*alike, (now, outcome.shapes)]
    return tuple(
        tuple(
            lengths.fit([(x, shapes[at][axis]) for x, shapes in samples], varying)
            for axis in range(len(shape))
        )
        for at, shape in enumerate(outcome.shapes)
    )
