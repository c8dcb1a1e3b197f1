"""Runs an extension's host code on made-up tensors of the real sizes, without its kernels."""

import contextlib
import ctypes
import functools
import mmap
import threading
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from handrail._call.tracing.extensions.calls import (
    Effects,
    Form,
    Kind,
    Numbers,
    Outcome,
    order_of,
    taken_apart,
)
from handrail._call.tracing.extensions.watching import Watcher, have_same_bits, refusal
from handrail._call.tracing.trees import leaves, mapped
from handrail.errors import ArgumentError

_aten = torch.ops.aten
_INDICES = ("index", "indices", "target")
_LEAST_ADDRESS = 2**40
_PERIOD = 4093  # a prime, so that a tensor's rows differ
_VARYING = "what it returns may depend on the values in its tensors"

history: dict[Form, deque[tuple[Numbers, Outcome]]] = defaultdict(lambda: deque(maxlen=32))
"""The latest rehearsals."""


class _Rehearser(Watcher):
    is_rehearsal = True
    reads_values = False
    refused: ArgumentError | None = None

    def refuse(self, why: str) -> None:
        """C++ may catch this, so it is kept too."""
        self.refused = self.refused or refusal(self.function, why)
        raise self.refused

    def operation(self, operation: Any, arguments: tuple[Any, ...]) -> None:
        name = arguments[0] if arguments and isinstance(arguments[0], str) else ""
        if operation.label == "call" or (operation.label, name) == ("operate", "import"):
            self.refuse("it calls Python")
        if operation.label in ("attribute", "method") and name in ("grad", "backward"):
            self.refuse(f"it uses a tensor's {name}()")
        super().operation(operation, arguments)


class _Operations(TorchDispatchMode):  # type: ignore[misc]
    """Refuses those that a rehearsal cannot stand for."""

    def __init__(self, rehearser: _Rehearser) -> None:
        super().__init__()
        self._rehearser = rehearser

    def __torch_dispatch__(self, operator: Any, _: Any, given: Any = (), named: Any = None) -> Any:
        rehearser, named, name = self._rehearser, named or {}, operator.overloadpacket.__name__
        if torch.Tag.data_dependent_output in operator.tags:
            # An argument that holds a factor is usual. An integer would be a length or a flag.
            if operator is not _aten._local_scalar_dense.default:
                rehearser.refuse(f"{_VARYING}, through {name}()")
            if rehearser.has_launched or not given[0].is_floating_point():
                rehearser.refuse(f"{_VARYING}, through item()")
            rehearser.reads_values = True
        if _has_varying_shape(operator, given, named):
            rehearser.refuse(f"{_VARYING}, through {name}()")
        if torch.Tag.nondeterministic_seeded in operator.tags:
            return self._unless_random(name, lambda: operator(*given, **named))
        # On a GPU, an index that is out of range would be the end of CUDA.
        parameters = (each.name for each in operator._schema.arguments)
        given = [
            mapped(x, _valid_index) if at in _INDICES else x
            for x, at in zip(given, parameters, strict=False)
        ]
        result = operator(*given, **named)
        if "empty" in name:  # No kernel will fill it.
            result.zero_()
        is_copy = name in ("_to_copy", "copy_") and given[name == "copy_"].is_cuda
        if is_copy and result.is_cpu and rehearser.has_launched:
            rehearser.refuse(f"{_VARYING}, which it copies to the CPU")
        return result

    def _unless_random(self, name: str, run: Any) -> Any:
        """Attention has the tag, but draws no numbers unless it has dropout."""
        generators = [torch.default_generator, *torch.cuda.default_generators]
        states = [each.get_state() for each in generators]
        result = run()
        for each, state in zip(generators, states, strict=True):
            if not torch.equal(each.get_state(), state):
                each.set_state(state)
                self._rehearser.refuse(f"it draws random numbers, with {name}()")
        return result


def _valid_index(x: Any) -> Any:
    is_index = isinstance(x, Tensor) and x.dtype in (torch.int32, torch.int64)
    return torch.zeros_like(x) if is_index else x


def _has_varying_shape(operator: Any, given: Any, named: dict[str, Any]) -> bool:
    if operator is _aten.index.Tensor:
        return any(x is not None and x.dtype in (torch.bool, torch.uint8) for x in given[1])
    return torch.Tag.dynamic_output_shape in operator.tags and named.get("output_size") is None


def _varied(x: Tensor, seed: int) -> None:
    """Values that show a write, and that few functions mind: 0 is an index of any tensor."""
    if not (x.is_floating_point() or x.is_complex() or x.dtype == torch.bool):
        x.zero_()
    elif len(x):
        generator = torch.Generator().manual_seed(seed)
        period = torch.rand(min(len(x), _PERIOD), generator=generator, device="cpu")
        period = (period < 0.5 if x.dtype == torch.bool else period / 2 + 0.25).to(x)
        rows, rest = divmod(len(x), len(period))
        x[: len(x) - rest].view(rows, -1).copy_(period)
        x[len(x) - rest :] = period[:rest]


def _perform(
    form: Form, numbers: Numbers, fill: Callable[[Tensor, int], object]
) -> tuple[Outcome, _Rehearser]:
    def made_up(at: int) -> Tensor:
        kind, shape, strides = form.kinds[at], numbers.shapes[at], numbers.strides[at]
        last = sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
        flat = torch.empty(last + 1 if all(shape) else 0, dtype=kind.dtype, device=kind.device)
        fill(flat, at)
        # Not a view, which autograd would treat differently.
        return flat.new_empty(0).set_(flat.untyped_storage(), 0, shape, strides)

    tensors = [made_up(at).requires_grad_(x.requires_grad) for at, x in enumerate(form.kinds)]
    rehearser = _Rehearser(form.function, tensors)
    try:
        with form.modes.entered(), _Operations(rehearser):
            result = rehearser.call(*form.arguments(tensors, numbers.integers, numbers.reals))
    finally:
        if rehearser.refused:
            raise rehearser.refused
    tree, made = taken_apart(form.function, result, tensors)
    for at, x in enumerate(tensors):
        if (x.shape, x.stride()) != (numbers.shapes[at], numbers.strides[at]):
            raise refusal(form.function, "it resizes an argument")
        # That finds what host code and libraries write.
        if at not in rehearser.written and not have_same_bits(x.detach(), made_up(at)):
            rehearser.write([at])
    effects = Effects(tree, tuple(map(Kind.of, made)), ())
    shapes, orders = tuple(tuple(x.shape) for x in made), tuple(map(order_of, made))
    is_hidden = rehearser.has_pointer or rehearser.has_launched
    return Outcome(effects, shapes, orders, is_hidden), rehearser


def _outcome(form: Form, numbers: Numbers) -> Outcome:
    outcome, rehearser = _perform(form, numbers, _varied)
    other, written = outcome, rehearser.written
    if rehearser.reads_values or rehearser.has_host_pointer:  # The host can see values.
        one = int(all(n > 1 for shape in numbers.shapes for n in shape))

        def plain(x: Tensor, _: int) -> None:
            x.fill_(0 if x.is_floating_point() or x.is_complex() else one)

        with contextlib.suppress(Exception):  # It may refuse these.
            other, second = _perform(form, numbers, plain)
            written |= second.written
    if (other.shapes, other.effects) != (outcome.shapes, outcome.effects):
        raise refusal(form.function, _VARYING)
    if not (rehearser.has_launched or written or outcome.shapes):
        written = rehearser.pointed_at  # It must work in place, and saw no value to change.
    return outcome._replace(effects=outcome.effects._replace(written=tuple(sorted(written))))


def _check_code(function: Any) -> None:
    for overload in function._overloads:
        if overload.is_constructor or any("py::" in each.type for each in overload.parameters):
            raise refusal(function, "it makes or takes a Python object")
        if overload.has_captures:
            raise refusal(function, "it is a lambda that has captures, which outlast the call")
        if (reached := overload.obstacle()).startswith(("cudaMemcpy", "cuMemcpy")):
            why = f"it can call {reached}, where a trace can follow only a tensor's copy_()"
            raise refusal(function, why)
        if reached.endswith("()"):
            raise refusal(function, f"it can call {reached}, which a trace cannot follow")
        if reached:
            why = f"it uses {reached}, a variable that is not constexpr and outlasts the call"
            raise refusal(function, why)


def _is_address(x: object) -> bool:
    """Whether memory is mapped there. A smaller integer may well be a size."""
    if not isinstance(x, int) or not _LEAST_ADDRESS <= x < 2**64:
        return False
    page, one = ctypes.c_void_p(x - x % mmap.PAGESIZE), ctypes.c_size_t(1)
    return bool(ctypes.CDLL(None).mincore(page, one, ctypes.create_string_buffer(1)) == 0)


@functools.lru_cache(maxsize=4096)
def rehearse(form: Form, numbers: Numbers) -> Outcome:
    """It runs on a thread of its own, where none of the tracer's modes is on."""
    _check_code(form.function)
    if any(
        map(
            _is_address,
            leaves(form.arguments([None] * len(form.kinds), numbers.integers, numbers.reals)),
        )
    ):
        raise refusal(form.function, "it is given an address, and may change what is there")
    future: Future[Outcome] = Future()

    def work() -> None:
        try:
            future.set_result(_outcome(form, numbers))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, name="handrail rehearsal", daemon=True).start()
    history[form].append((numbers, outcome := future.result()))
    return outcome
