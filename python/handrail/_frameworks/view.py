"""Element access wherever the memory is."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from handrail import _native
from handrail._frameworks.base import MAX_RANK, check_axes
from handrail.errors import ArgumentError, BoundsError

_SHOWN = 3  # the elements that repr shows at each end of a long axis


class View:
    """Reads and writes an array's elements, after all the work queued on its GPU.

    Made by `view`. An index of integers gives a Python number; any other gives another view.
    """

    __slots__ = ("_address", "_array", "_check", "_gpu", "_shape", "_strides", "_type")

    def __init__(self, array: Any, check: Callable[[], object] = tuple) -> None:
        """`check` raises if the memory has been freed."""
        self._array, self._check = array, check
        self._address, self._gpu, self._type, self._shape, self._strides = _native.layout(
            array, "x"
        )

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self._shape

    @property
    def dtype(self) -> Any:
        """The elements' type, as a NumPy dtype."""
        from handrail._frameworks.numpy import numpy_dtype

        return numpy_dtype(self._type)

    @property
    def device(self) -> str:
        """Where the memory is: "cpu" or "cuda:0"."""
        return "cpu" if self._gpu < 0 else f"cuda:{self._gpu}"

    def to_numpy(self) -> Any:
        """A copy in host memory."""
        from handrail._frameworks.numpy import NumPy

        host = NumPy().allocate(None, self._shape, self._type, -1)
        self._check()
        _native.copy(self._array, self._address, self._strides, host, False)
        return host

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if copy is False:
            raise ArgumentError("A view becomes a NumPy array only as a copy. Leave copy unset.")
        return self.to_numpy().astype(self.dtype if dtype is None else dtype, copy=False)

    def __len__(self) -> int:
        if not self._shape:
            raise ArgumentError("A view with no axes has no length. Read it with v[()].")
        return self._shape[0]

    def __getitem__(self, index: Any) -> Any:
        part = self._select(index)
        return part if part._shape else part.to_numpy().item()

    def __setitem__(self, index: Any, value: Any) -> None:
        from handrail._frameworks.values import converted

        part = self._select(index)
        if len(getattr(value, "shape", ())) > 0:
            value = view(value)
        _check_nesting(value)
        host = converted(value, part.dtype, part._shape)
        self._check()
        _native.copy(self._array, part._address, part._strides, host, True)

    def __repr__(self) -> str:
        import numpy as np

        shown, cut = self._corners() if math.prod(self._shape) > 1000 else (self.to_numpy(), 1000)
        text = np.array2string(
            shown, separator=", ", prefix="view(", threshold=cut, edgeitems=_SHOWN
        )
        return f"view({text}, shape={self._shape}, dtype={self._type}, device={self.device!r})"

    def _corners(self) -> tuple[Any, int]:
        """Just the elements that a summary shows, with a stand-in for the rest of each axis."""
        import numpy as np

        def fetch(part: View, axis: int) -> Any:
            if axis == len(part._shape):
                return part.to_numpy()
            if part._shape[axis] <= 2 * _SHOWN:
                return fetch(part, axis + 1)
            ends = slice(_SHOWN + 1), slice(-_SHOWN, None)
            halves = [fetch(part._select((slice(None),) * axis + (end,)), axis + 1) for end in ends]
            return np.concatenate(halves, axis)

        return fetch(self, 0), 0

    def _select(self, index: Any) -> View:
        entries = list(index) if isinstance(index, tuple) else [index]
        indexed = sum(entry is not None and entry is not ... for entry in entries)
        ellipses = [at for at, entry in enumerate(entries) if entry is ...] or [len(entries)]
        if indexed > len(self._shape) or len(ellipses) > 1:
            raise BoundsError(f"The index {index!r} has too many entries for shape {self._shape}.")
        entries[ellipses[0] : ellipses[0] + 1] = [slice(None)] * (len(self._shape) - indexed)

        offset, axes, kept = 0, iter(enumerate(zip(self._shape, self._strides, strict=True))), []
        for entry in entries:
            if entry is None:
                kept.append((1, 0))
                continue
            axis, (length, stride) = next(axes)
            positions = _positions(entry, axis, length)
            if isinstance(positions, range):
                kept.append((len(positions), stride * positions.step if len(positions) > 1 else 0))
            offset += stride * (positions.start if isinstance(positions, range) else positions)

        check_axes("The indexed view", [length for length, _ in kept])
        part = object.__new__(View)
        part._array, part._gpu, part._type = self._array, self._gpu, self._type
        part._check = self._check
        part._address = self._address + offset * self.dtype.itemsize
        part._shape = tuple(length for length, _ in kept)
        part._strides = tuple(stride for _, stride in kept)
        return part


def _check_nesting(value: Any) -> None:
    """NumPy would search a list that holds itself twice for ever. Its first items set the rank."""
    for _ in range(MAX_RANK + 1):
        if not isinstance(value, list | tuple):
            return
        value = value[0] if value else None
    raise ArgumentError(
        f"The value has lists nested more than {MAX_RANK} deep, or a list that holds itself. Pass "
        "one of the view's shape."
    )


def _positions(entry: Any, axis: int, length: int) -> int | range:
    try:
        if isinstance(entry, bool):
            raise TypeError("NumPy reads a bool as a mask")
        return range(length)[entry if isinstance(entry, slice) else operator.index(entry)]
    except IndexError:
        raise BoundsError(f"Index {entry} is outside axis {axis}, of length {length}.") from None
    except (TypeError, ValueError) as error:
        raise ArgumentError(
            f"The index {entry!r} cannot be used ({error}). A view takes integers, slices, ... "
            "and None; for anything else, index v.to_numpy()."
        ) from None


def view(x: Any) -> View:
    """A view of an array of any framework, in host or GPU memory, with checked indices."""
    if isinstance(x, _native.Cell):
        raise ArgumentError("x is a cell. For what a pointer leads to, use x.view(length).")
    return x if isinstance(x, View) else View(x)
