"""What the light headers ask of PyTorch about tensors, where no operation's schema covers it."""

import ctypes
import functools
import math
import operator
import re
import warnings
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import torch

_POINTER_DEVICE_ORDINAL = 9

default_dtype = torch.get_default_dtype
is_grad_enabled = torch.is_grad_enabled
is_inference_mode_enabled = torch.is_inference_mode_enabled
set_grad_enabled = torch._C._set_grad_enabled
set_requires_grad = torch.Tensor.requires_grad_
has_storage = torch._C._has_storage
is_alias_of = torch._C._is_alias_of
is_same = operator.is_
item = torch.Tensor.item
data = operator.attrgetter("data")
layout = operator.attrgetter("layout")
parse_device = torch.device
normalize = torch.nn.functional.normalize


def warn(message: str) -> None:
    warnings.warn(message, UserWarning, stacklevel=2)


def reworded(message: str) -> str:
    """An error's text with Python's names for the older tensor types, as PyTorch raises it."""

    def name(found: re.Match[str]) -> str:
        device = "cuda." if found[2] == "CUDA" else ""
        return f"torch.{device}{'sparse.' if found[1] else ''}{found[3]}Tensor"

    return re.sub(
        r"(Sparse)?(CPU|CUDA)(Byte|Char|Short|Int|Long|Half|Float|Double)Type", name, message
    )


def flag(name: str) -> object:
    return getattr(torch._C, f"_get_{name}")()


def set_flag(name: str, value: bool) -> None:
    getattr(torch._C, f"_set_{name}")(value)


def alert_not_deterministic(caller: str) -> None:
    if torch.are_deterministic_algorithms_enabled():
        message = (
            f"{caller} does not have a deterministic implementation, but you set "
            "torch.use_deterministic_algorithms(True)"
        )
        if not torch.is_deterministic_algorithms_warn_only_enabled():
            raise RuntimeError(message)
        warn(message)


def attribute(name: str, tensor: torch.Tensor) -> object:
    return getattr(tensor, name)


def method(name: str, tensor: torch.Tensor, *arguments: object) -> object:
    return getattr(tensor, name)(*arguments)


@functools.cache
def _printer() -> Any:
    script: Any = torch._C.CompilationUnit("def text(x: Tensor) -> str:\n    return str(x)\n")
    return script.text


def text(tensor: torch.Tensor) -> object:
    """As C++ prints it, which TorchScript's `str` does too."""
    return _printer()(tensor)


def check_data(tensor: torch.Tensor, is_typed: bool) -> None:
    """Raises what taking its pointer does, for a tensor that has elements but no data."""
    tensor.data_ptr()
    if is_typed:
        raise RuntimeError(
            "The tensor has a non-zero number of elements, but its data is not allocated yet."
        )


def spread(number: complex, like: torch.Tensor) -> torch.Tensor:
    return torch.empty_like(like, device=like.device).fill_(number)


def _as_integer(value: Any) -> int | None:
    return int(value) if hasattr(value, "__int__") else operator.index(value)


def _as_float(value: Any) -> float | None:
    return float(value) if hasattr(value, "__float__") else float(operator.index(value))


def _as_bool(value: Any) -> bool | None:
    return bool(value) if hasattr(value, "__bool__") else None


def _as_list(value: Any) -> list[object] | None:
    is_sequence = hasattr(value, "__getitem__") and hasattr(value, "__len__")
    return list(value) if is_sequence and not isinstance(value, (Mapping, torch.Tensor)) else None


# In the order of Plain::Kind.
_PLAIN: Sequence[Callable[[Any], object]] = (
    operator.index,
    _as_integer,
    _as_float,
    _as_bool,
    _as_list,
)


def plain(value: object, kind: int) -> object:
    """The number or list that pybind11 would take `value` for, or None."""
    try:
        return _PLAIN[kind](value)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        return None


def _subscript(indices: list[Any], name: str) -> tuple[Any, ...]:
    if not indices:
        raise RuntimeError(f"Passing an empty index list to Tensor::{name}() is not valid syntax")
    return tuple(
        slice(*each) if type(each) is tuple else ... if type(each) is str else each
        for each in indices
    )


def index(tensor: torch.Tensor, indices: list[Any]) -> torch.Tensor:
    return torch.Tensor.__getitem__(tensor, _subscript(indices, "index"))


def index_put(tensor: torch.Tensor, indices: list[Any], value: Any) -> None:
    torch.Tensor.__setitem__(tensor, _subscript(indices, "index_put_"), value)


def _gpu_of(address: int) -> int:
    gpu = ctypes.c_int()
    if ctypes.CDLL("libcuda.so.1").cuPointerGetAttribute(
        ctypes.byref(gpu), _POINTER_DEVICE_ORDINAL, ctypes.c_uint64(address)
    ):
        raise RuntimeError("from_blob: the options say CUDA, but the pointer is not to GPU memory")
    return gpu.value


def from_blob(
    address: int,
    sizes: Sequence[int],
    strides: Sequence[int] | None,
    dtype: torch.dtype | None,
    device: torch.device,
) -> torch.Tensor:
    if device.type == "cuda" and address:
        gpu = _gpu_of(address)
        if device.index not in (None, gpu):
            raise RuntimeError(
                f"Specified device {device} does not match device of data cuda:{gpu}"
            )
        device = torch.device("cuda", gpu)
    if strides is None:
        strides = [math.prod(max(n, 1) for n in sizes[axis + 1 :]) for axis in range(len(sizes))]
    result = torch.empty(0, dtype=dtype, device=device)
    last = sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
    length = (last + 1) * result.itemsize if all(sizes) else 0
    storage = torch._C._construct_storage_from_data_pointer(address, result.device, length)
    return result.set_(storage, 0, sizes, strides)


def _described(written: Any) -> tuple[torch.dtype, tuple[int, ...]]:
    """The C++ type and the shape of a Literal."""
    if type(written) is tuple:
        return written[0], written[2:]
    if not written:
        return torch.get_default_dtype(), (0,)
    (dtype, shape), *others = map(_described, written)
    for other_dtype, other_shape in others:
        if other_shape != shape:
            raise RuntimeError(
                f"Expected all sub-lists to have sizes: {list(shape)}, "
                f"but got a sub-list with sizes: {list(other_shape)}"
            )
        if other_dtype != dtype:
            raise RuntimeError(
                f"Expected all elements of the tensor to have the same scalar type: {dtype}, "
                f"but got element of scalar type: {other_dtype}"
            )
    return dtype, (len(written), *shape)


def _fill(target: torch.Tensor, written: Any) -> None:
    if type(written) is list:
        for row, each in zip(target, written, strict=True):
            _fill(row, each)
    elif len(written) == 2:
        target.fill_(written[1])
    else:
        dtype, address, count = written
        target.copy_(from_blob(address, (count,), None, dtype, target.device))


def literal(
    written: Any, dtype: torch.dtype | None, device: torch.device, is_pinned: bool
) -> torch.Tensor:
    """torch::tensor."""
    given, shape = _described(written)
    if dtype is None and given not in (torch.float32, torch.float64):
        dtype = torch.int64 if given == torch.int32 else given
    result = torch.empty(shape, dtype=dtype, device="cpu", pin_memory=is_pinned)
    _fill(result, written)
    return result.to(device)


_MODES: Mapping[str, Callable[[bool], AbstractContextManager[Any]]] = {
    "grad": torch.set_grad_enabled,
    "inference": torch.inference_mode,
    "below autograd": lambda _: torch._C._AutoDispatchBelowAutograd(),
    "below views": lambda _: torch._C._AutoDispatchBelowADInplaceOrView(),
}


def enter(mode: str, flag: bool) -> Generator[None, None, None]:
    """The mode lasts until `leave`, or until the result is freed, as after a fault."""

    def inside() -> Generator[None, None, None]:
        with _MODES[mode](flag):
            yield

    entered = inside()
    next(entered)
    return entered


def leave(entered: Generator[None, None, None]) -> None:
    entered.close()
