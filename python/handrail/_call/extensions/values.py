"""Tells python/ext/extension about PyTorch's values, and reads the unusual ones for it."""

import functools
import operator
from collections.abc import Sequence
from enum import IntEnum
from types import SimpleNamespace
from typing import Any

import torch

from handrail import _native
from handrail._call.extensions import cpu_device, operations
from handrail._frameworks import framework_of


class Tag(IntEnum):
    """Those of hr_ext_tag that are needed here."""

    PLAIN = -1
    SCALAR_TYPE = 3
    MEMORY_FORMAT = 4
    LAYOUT = 5
    DEVICE = 9
    OBJECT = 15


# In the order of c10's enumerations. A release of PyTorch need not have them all.
_NAMES = {
    Tag.SCALAR_TYPE: (
        "uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128 bool "
        "qint8 quint8 qint32 bfloat16 quint4x2 quint2x4 bits1x8 bits2x4 bits4x2 bits8 bits16 "
        "float8_e5m2 float8_e4m3fn float8_e5m2fnuz float8_e4m3fnuz uint16 uint32 uint64 "
        "uint1 uint2 uint3 uint4 uint5 uint6 uint7 int1 int2 int3 int4 int5 int6 int7 "
        "float8_e8m0fnu float4_e2m1fn_x2"
    ),
    Tag.MEMORY_FORMAT: "contiguous_format preserve_format channels_last channels_last_3d",
    Tag.LAYOUT: "strided sparse_coo sparse_csr _mkldnn sparse_csc sparse_bsr sparse_bsc jagged",
}
_DEVICE_TYPES = [
    "cpu",
    "cuda",
    "mkldnn",
    "opengl",
    "opencl",
    "ideep",
    "hip",
    "fpga",
    "maia",
    "xla",
    "vulkan",
    "metal",
    "xpu",
    "mps",
    "meta",
    "hpu",
    "ve",
    "lazy",
    "ipu",
    "mtia",
    "privateuseone",
]
_NUMBERS = {
    getattr(torch, name): (tag, number)
    for tag, names in _NAMES.items()
    for number, name in enumerate(names.split())
    if hasattr(torch, name)
}
# In the order of abi.h.
_ERROR_CLASSES = (
    Exception,
    IndexError,
    ValueError,
    TypeError,
    NotImplementedError,
    torch.cuda.OutOfMemoryError,
)
libraries: list[int] = []
"""What dlopen gave for each extension, which is the address of its link_map."""
_OF_SIZE = {1: "uint8", 2: "uint16", 4: "uint32", 8: "uint64", 16: "complex128"}


class _Constants(dict[int, Any]):
    """By their number, shifted by a byte, and their tag."""

    def __missing__(self, key: int) -> Any:
        if key & 0xFF != Tag.DEVICE:
            raise TypeError(f"This PyTorch has no {Tag(key & 0xFF).name.lower()} {key >> 8}.")
        name, index = _DEVICE_TYPES[key >> 16], (key >> 8 & 0xFF) - 1
        self[key] = torch.device(name, index) if index >= 0 else torch.device(name)
        return self[key]


def _device_numbers(device: Any) -> tuple[int, int]:
    return _DEVICE_TYPES.index(device.type), -1 if device.index is None else device.index


def _simplify(value: Any) -> tuple[int, Any]:
    """A tag and its number, or a plainer value in its place."""
    if isinstance(value, torch.dtype | torch.memory_format | torch.layout):
        return _NUMBERS[value]
    if isinstance(value, torch.device):
        device_type, index = _device_numbers(value)
        return Tag.DEVICE, device_type << 8 | index + 1
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        plain = value.tolist()
        return (Tag.OBJECT, None) if type(plain) is type(value) else (Tag.PLAIN, plain)
    if isinstance(value, int) or type(value) is torch.SymInt:
        return Tag.PLAIN, int(operator.index(value))
    return (Tag.PLAIN, list(value)) if isinstance(value, Sequence) else (Tag.OBJECT, None)


def _describe(x: Any, name: str) -> tuple[int, int, int, int, str, tuple[int, ...]]:
    """Its address, dtype and device; a dtype of that size that C knows; its sizes and strides."""
    is_dense = x.layout == torch.strided and not x.is_nested
    sizes = () if x.is_nested else tuple(map(int, x.shape))
    strides = tuple(map(int, x.stride())) if is_dense else (0,) * len(sizes)
    framework: Any = framework_of(x, name)
    address = 0
    if is_dense and framework.bytes_held(x):
        framework.check_extent(x, name)
        address = x.data_ptr()
    known = str(x.dtype).removeprefix("torch.")
    stand_in = known if known in ("int64", "float64") else _OF_SIZE[x.element_size()]
    return address, _NUMBERS[x.dtype][1], *_device_numbers(x.device), stand_in, sizes + strides


def _current_stream(gpu: int) -> int:
    return int(torch.cuda.current_stream(None if gpu < 0 else gpu).cuda_stream)


@functools.cache
def prepare() -> None:
    """It must run before an extension's library is opened."""
    _native.prepare_extensions(
        SimpleNamespace(
            tensor_type=torch.Tensor,
            parameter_type=torch.nn.Parameter,
            error_classes=_ERROR_CLASSES,
            has_function_mode=torch._C._is_torch_function_mode_enabled,
            without_overrides=torch._C.DisableTorchFunction,
            set_frame_compiler=torch._C._dynamo.eval_frame.set_eval_frame,
            libraries=libraries,
            sample=torch.Tensor.__new__(torch.Tensor),
            constants=_Constants({n << 8 | tag: each for each, (tag, n) in _NUMBERS.items()}),
            describe=_describe,
            simplify=_simplify,
            resolve=operations.resolve,
            resolve_for_cpu=cpu_device.resolve,
            current_stream=_current_stream,
        )
    )
