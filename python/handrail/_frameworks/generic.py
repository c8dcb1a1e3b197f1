"""Arrays known only by their protocol: DLPack, or the CUDA array interface (as Numba's are)."""

import math
import operator
import sys
from typing import Any

import numpy as np

from handrail import _native
from handrail._frameworks.base import (
    HOST,
    LEGACY_STREAM,
    Framework,
    Layout,
    Protocol,
    check_axes,
    layout_of,
)
from handrail._frameworks.numpy import dtype_label, numpy_dtype
from handrail.errors import ArgumentError

_DLPACK_CUDA = (2, 13)  # device and managed memory


class _Generic(Framework):
    name = "this array type"

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str, gpu: int) -> Any:
        if hasattr(like, "__array_namespace__"):
            namespace = like.__array_namespace__()
            if not hasattr(namespace, dtype):
                raise self.cannot_hold(dtype)
            return namespace.empty(shape, dtype=getattr(namespace, dtype), device=like.device)
        if gpu == HOST:
            return np.empty(shape, numpy_dtype(dtype))
        if type(like).__module__.startswith("numba"):
            if dtype == "bfloat16":
                raise self.cannot_hold(dtype)
            cuda = sys.modules["numba.cuda"]
            with cuda.gpus[gpu]:
                return cuda.device_array(shape, np.dtype(dtype), stream=like.stream)
        raise ArgumentError(
            f"handrail cannot create a {type(like).__name__} for the result. Pass one as out."
        )

    def zeros(self, like: Any, shape: tuple[int, ...] | None, dtype: str | None) -> Any:
        _, gpu, own_dtype, own_shape, _ = _native.layout(like, "like")
        made = self.allocate(like, own_shape if shape is None else shape, dtype or own_dtype, gpu)
        address, _, _, shape, strides = _native.layout(made, "the output")
        _native.copy(made, address, strides, np.zeros(shape, numpy_dtype(dtype or own_dtype)), True)
        return made

    def copy(self, x: Any) -> Any:
        """The protocols have no way to ask for one, so the values visit the host."""
        address, gpu, dtype, shape, strides = _native.layout(x, "copy")
        _native.copy(x, address, strides, values := np.empty(shape, numpy_dtype(dtype)), False)
        made = self.allocate(x, shape, dtype, gpu)
        address, _, _, _, strides = _native.layout(made, "the output")
        _native.copy(made, address, strides, values, True)
        return made


class DLPackProducer(_Generic):
    protocol = Protocol.DLPACK

    def export(self, x: Any) -> object:
        """A capsule whose values are ready on the legacy default stream."""
        stream = LEGACY_STREAM if x.__dlpack_device__()[0] in _DLPACK_CUDA else None
        try:
            return x.__dlpack__(stream=stream, max_version=(1, 3))
        except TypeError:
            return x.__dlpack__(stream=stream)

    def adapt(
        self, x: Any, name: str, may_copy: bool, records: bool, cause: Exception | None
    ) -> Layout:
        reason = cause or "its DLPack version is not 1"
        raise ArgumentError(f"{name} could not be exported through DLPack: {reason}") from cause


def _typestr(value: Any) -> Any:
    if value is None:  # which NumPy takes for float64
        raise TypeError("typestr is None")
    return value


def _integers(values: Any) -> list[int]:
    if not isinstance(values, tuple | list | np.ndarray):
        raise TypeError(f"shape and strides must be tuples, not {type(values).__name__}")
    return list(map(operator.index, values))


def _pointer(value: Any, key: str) -> int:
    address = operator.index(value or 0)
    if not 0 <= address < 1 << 64:
        raise ValueError(f"{key} is not between 0 and 2**64 - 1")
    return address


class CudaArrayInterface(_Generic):
    protocol = Protocol.ADAPTER

    def adapt(
        self, x: Any, name: str, may_copy: bool, records: bool, cause: Exception | None
    ) -> Layout:
        try:
            interface = x.__cuda_array_interface__
            dtype = np.dtype(_typestr(interface["typestr"]))
            shape = _integers(interface["shape"])
            strides = None if interface.get("strides") is None else _integers(interface["strides"])
            address, readonly = _pointer(interface["data"][0], "data"), bool(interface["data"][1])
            stream = _pointer(interface.get("stream"), "stream") or LEGACY_STREAM
        except Exception as error:  # It is the producer's own code, or NumPy's parser of types.
            raise ArgumentError(f"{name} has a broken CUDA array interface: {error!r}.") from error
        if interface.get("mask") is not None:
            raise ArgumentError(f"{name} has a mask, which would be ignored. Fill it in first.")
        if dtype.itemsize == 2 and getattr(getattr(x, "dtype", None), "name", None) == "bfloat16":
            dtype = numpy_dtype("bfloat16")
        if not strides:
            check_axes(name, shape)
            strides = [dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        return layout_of(
            x,
            name,
            records,
            address=address,
            gpu=None,
            dtype=dtype_label(dtype, name),
            itemsize=dtype.itemsize,
            shape=shape,
            byte_strides=strides,
            readonly=readonly,
            stream=stream,
        )
