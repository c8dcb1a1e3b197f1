"""What an adapter provides to the extension."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

from handrail import _native
from handrail.errors import ArgumentError, DeviceMemoryError, OutOfMemoryError

HOST, UNCHOSEN = -1, -2
LEGACY_STREAM = 1
MAX_RANK = 32

TYPE_NAMES = frozenset(
    [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
    + ["bool", "float16", "bfloat16", "float32", "float64", "complex64", "complex128"]
)


class Protocol(IntEnum):
    """How the extension reads the common case by itself; hrpy_protocol in C."""

    ADAPTER = 0
    BUFFER = 1
    DLPACK = 2
    TORCH = 3
    CUPY = 4


class Layout(NamedTuple):
    """An array, spelled out for the extension."""

    owner: object  # kept alive for the call
    address: int
    gpu: int | None  # HOST, an ordinal, or None to ask the driver
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements
    readonly: bool = False
    stream: int = LEGACY_STREAM
    record_bytes: int = 0


def check_axes(name: str, values: Sequence[int]) -> None:
    """Refuses a shape or strides that the extension cannot hold."""
    if len(values) > MAX_RANK:
        raise ArgumentError(
            f"{name} has {len(values)} axes, and handrail takes at most {MAX_RANK}. Merge or "
            "drop some."
        )
    if values and not -(2**63) < min(values) <= max(values) < 2**63:
        raise ArgumentError(
            f"{name} has an impossible shape or strides, beyond 64 bits. Correct them."
        )


def layout_of(
    owner: object,
    name: str,
    records: bool,
    *,
    address: int,
    gpu: int | None,
    dtype: str,
    itemsize: int,
    shape: Sequence[int],
    byte_strides: Sequence[int],
    readonly: bool = False,
    stream: int = LEGACY_STREAM,
) -> Layout:
    """A layout from strides in bytes. With `records`, any other dtype becomes rows of bytes."""
    shape, record_bytes = tuple(shape), 0
    if dtype not in TYPE_NAMES:
        if not records or itemsize <= 0:
            raise ArgumentError(
                f"{name} has the unsupported dtype {dtype}. Convert it to bool, an integer, "
                "a float of 16 to 64 bits, complex64 or complex128."
            )
        shape, byte_strides = (*shape, itemsize), (*byte_strides, 1)
        dtype, record_bytes, itemsize = "uint8", itemsize, 1
    check_axes(name, shape)
    check_axes(name, byte_strides)
    if len(shape) != len(byte_strides):
        raise ArgumentError(
            f"{name} has the shape {shape} but {len(byte_strides)} strides. Give one for each axis."
        )
    if any(n > 1 and stride % itemsize for n, stride in zip(shape, byte_strides, strict=True)):
        raise ArgumentError(
            f"{name} has strides {tuple(byte_strides)} in bytes, which are not whole {dtype} "
            "elements. Pass a contiguous copy."
        )
    strides = tuple(stride // itemsize for stride in byte_strides)
    return Layout(owner, address, gpu, dtype, shape, strides, readonly, stream, record_bytes)


class Framework(ABC):
    """One framework's arrays. The extension reads these attributes and calls these methods."""

    name: str
    protocol: Protocol
    immutable = False
    unpublished: set[int] | None = None  # if so, the ids of new arrays that may yet be written
    stands_in = False  # for the arrays of a trace
    stream_ordered = False  # device memory is freed in order on a current stream
    mark_written: Callable[[Any], object] | None = None  # hears of each changed array
    trace_probes: tuple[Callable[[], object], ...] | None = None  # one is true if a tracer may run
    has_dtype = False  # each array has a hashable `dtype`, equal for equal types

    @abstractmethod
    def adapt(
        self, x: Any, name: str, may_copy: bool, records: bool, cause: Exception | None
    ) -> Layout:
        """Describes or refuses an array that `protocol` could not read, perhaps for `cause`."""

    @abstractmethod
    def empty(self, like: Any, shape: tuple[int, ...], dtype: str, gpu: int) -> Any:
        """A new array beside `like`."""

    def allocate(self, like: Any, shape: tuple[int, ...], dtype: str, gpu: int) -> Any:
        """`empty`, with the framework's failures as handrail's."""
        try:
            return self.empty(like, shape, dtype, gpu)
        except ArgumentError:
            raise
        except (MemoryError, RuntimeError, ValueError, OverflowError) as error:
            text = str(error).lower()
            signs = ("memory", "allocate", "exhausted", "too big", "overflow")
            if not isinstance(error, MemoryError) and not any(sign in text for sign in signs):
                raise
            place = "host memory" if gpu == HOST else f"memory on cuda:{gpu}"
            raise (OutOfMemoryError if gpu == HOST else DeviceMemoryError)(
                f"Out of {place}: {self.name} could not allocate the {dtype} result of shape "
                f"{shape}. Free some, or pass an out that is elsewhere, such as a memory map."
            ) from error

    def gpu_of(self, x: Any) -> int:
        """Its ordinal, or HOST."""
        return _native.layout(x, "An argument")[1]

    @abstractmethod
    def zeros(self, like: Any, shape: tuple[int, ...] | None, dtype: str | None) -> Any:
        """A contiguous array beside `like`, whose shape and dtype are the defaults."""

    @abstractmethod
    def copy(self, x: Any) -> Any:
        """A contiguous copy, beside x."""

    def cannot_hold(self, dtype: str, fix: str = "Choose another dtype") -> ArgumentError:
        """The refusal of a result type."""
        return ArgumentError(
            f"The result's dtype is {dtype}, which {self.name} cannot hold. {fix}."
        )
