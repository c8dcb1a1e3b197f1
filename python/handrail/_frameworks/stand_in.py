"""What takes the place of a traced array while a call is checked."""

from typing import Any, NoReturn

from handrail._frameworks.base import HOST, TYPE_NAMES, Framework, Layout, Protocol
from handrail.errors import ArgumentError

_ADDRESS = 1 << 32  # aligned for any type, and never followed


class StandIn:
    """`index` numbers it among its call's arrays. With no shape, sizes are left unchecked."""

    def __init__(
        self, index: int, dtype: str, shape: tuple[int, ...] | None = None, readonly: bool = False
    ) -> None:
        self.index, self.dtype, self.readonly = index, dtype, readonly
        self.is_sized, self.lengths = shape is not None, (0,) if shape is None else shape

    def __repr__(self) -> str:
        return f"StandIn({self.index}, {self.dtype})"


class StandIns(Framework):
    name = "a trace"
    protocol = Protocol.ADAPTER
    stands_in = True

    def adapt(
        self, x: Any, name: str, may_copy: bool, records: bool, cause: Exception | None
    ) -> Layout:
        if x.dtype not in TYPE_NAMES:
            raise ArgumentError(
                f"{name} has the unsupported dtype {x.dtype}. Convert it to bool, an integer, "
                "a float of 16 to 64 bits, complex64 or complex128."
            )
        strides = [1] * len(x.lengths)
        for axis in reversed(range(1, len(strides))):
            strides[axis - 1] = strides[axis] * x.lengths[axis]
        return Layout(x, _ADDRESS, HOST, x.dtype, x.lengths, tuple(strides), x.readonly)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("A stand-in has no memory.")

    empty = zeros = copy = _refuse
