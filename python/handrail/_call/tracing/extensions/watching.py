"""Follows one call of an extension. python/ext/extension/watch.c reports to it."""

import ctypes
from collections.abc import Collection, Sequence
from typing import Any

import torch
from torch import Tensor

from handrail import _native
from handrail._call.tracing.extensions.launches import Slot, access_of
from handrail._call.tracing.trees import leaves
from handrail.errors import ArgumentError

_word_at = ctypes.c_size_t.from_address


def refusal(function: Any, why: str) -> ArgumentError:
    return ArgumentError(
        f"{function.__name__}: A graph cannot hold this call, since {why}. Make it outside the "
        "trace, or wrap it in a torch.library.custom_op, with its mutates_args and register_fake."
    )


def span_of(x: Tensor) -> range:
    """The addresses from its first element to its last."""
    begin = x.data_ptr()
    if x.is_contiguous():
        return range(begin, begin + x.nbytes)
    last = sum((n - 1) * stride for n, stride in zip(x.shape, x.stride(), strict=True))
    return range(begin, begin + (last + 1) * x.element_size())


def have_same_bits(x: Tensor, y: Tensor) -> bool:
    if x.is_complex():
        x, y = torch.view_as_real(x), torch.view_as_real(y)
    bits = (torch.int8, torch.int16, torch.int32, torch.int64)[x.element_size().bit_length() - 1]
    return bool(torch.equal(x.view(bits), y.view(bits)))


class Watcher:
    """Notes what the call does to `tensors`, by their positions.

    Where some overlap, an address counts as that of one in `preferred`.
    """

    is_rehearsal = False

    def __init__(
        self, function: Any, tensors: Sequence[Tensor], preferred: Collection[int] = ()
    ) -> None:
        self.function = function
        order = [*preferred, *(at for at in range(len(tensors)) if at not in preferred)]
        self._spans = [(at, span_of(tensors[at])) for at in order]
        self.written: set[int] = set()
        self.pointed_at: set[int] = set()
        self._read: set[int] = set()
        self._is_blind = self.has_launched = self.has_pointer = self.has_host_pointer = False

    def call(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> Any:
        result = _native.watch(self, self.is_rehearsal, self.function, arguments, named)
        if self._is_blind:
            self.write(self.pointed_at - self._read)
        return result

    def write(self, positions: Collection[int]) -> None:
        """Called beforehand, where that can be known."""
        self.written.update(positions)

    def _holders(self, *addresses: int) -> list[int]:
        found = (next((at for at, span in self._spans if x in span), -1) for x in addresses)
        return [at for at in found if at >= 0]

    def _passed(self, values: int, slots: Sequence[Slot]) -> list[int]:
        places = (_word_at(values + 8 * index).value + offset for index, offset in slots)
        return self._holders(*(_word_at(place).value for place in places))

    def launch(self, symbol: str, values: int) -> bool:
        """`values` is the address of the arguments' addresses. Gives whether the kernel runs."""
        self.has_launched = True
        if values and self._spans:
            access = access_of(self.function._overloads[0].owner, symbol)
            self.write(self._passed(values, access.written))
            if access.is_blind:
                self._is_blind = True
                self._read.update(self._passed(values, access.read))
        return not self.is_rehearsal

    def operation(self, operation: Any, arguments: tuple[Any, ...]) -> None:
        """Before one that writes, or is not ATen's."""
        if not (operation.written and self._spans):
            return
        changed = leaves([arguments[at] for at in operation.written if at < len(arguments)])
        dense = (x for x in changed if isinstance(x, Tensor) and x.layout == torch.strided)
        self.write(self._holders(*(x.data_ptr() for x in dense)))

    def pointer(self, address: int, is_on_host: int) -> None:
        """After the code has taken it."""
        self.has_pointer = True
        self.has_host_pointer |= bool(is_on_host)
        self.pointed_at.update(self._holders(address))
