"""NumPy arrays, and anything else with the buffer protocol."""

import ctypes
from typing import Any, cast

import numpy as np

from handrail import _native
from handrail._frameworks.base import HOST, TYPE_NAMES, Framework, Layout, Protocol, layout_of
from handrail.errors import ArgumentError, OutOfMemoryError

_CTYPES_POINTERS = (ctypes.c_void_p, ctypes.c_char_p, ctypes._Pointer)


def numpy_dtype(name: str) -> np.dtype[Any]:
    """The dtype of this name."""
    if name == "bfloat16":
        import ml_dtypes

        return np.dtype(cast(type[np.generic], ml_dtypes.bfloat16))
    return np.dtype(name)


def dtype_label(dtype: np.dtype[Any], name: str) -> str:
    """The name of a dtype that can be read in place."""
    if dtype.hasobject:
        raise ArgumentError(
            f"{name} holds Python objects. Convert it with .astype(a numeric dtype)."
        )
    if not dtype.isnative:
        raise ArgumentError(
            f"{name} has swapped byte order ({dtype.str}). Convert it with "
            ".astype(x.dtype.newbyteorder('='))."
        )
    return dtype.name if dtype.names is None else str(dtype)


def _plain_copy(array: Any, name: str) -> Any:
    """Aligned and in this machine's byte order; or `array` itself, if its dtype is of no use."""
    if array.dtype.name not in TYPE_NAMES:
        return array
    # NumPy follows any strides, so the extension first checks those of the elements' first bytes.
    first_byte = np.dtype({"names": ["byte"], "formats": ["u1"], "itemsize": array.itemsize})
    _native.layout(array.view(first_byte)["byte"], name)
    try:
        return array.astype(array.dtype.newbyteorder("="))
    except MemoryError:
        raise OutOfMemoryError(
            f"Out of host memory: {name} of shape {array.shape} is unaligned or byte-swapped, and "
            "could not be copied. Pass an aligned array in this machine's byte order."
        ) from None


class NumPy(Framework):
    name = "NumPy"
    protocol = Protocol.BUFFER
    has_dtype = True

    def adapt(
        self, x: Any, name: str, may_copy: bool, records: bool, cause: Exception | None
    ) -> Layout:
        array = np.asarray(x)
        whole = all(stride % max(array.itemsize, 1) == 0 for stride in array.strides)
        if may_copy and not (array.dtype.isnative and array.flags.aligned and whole):
            array = _plain_copy(array, name)
        address, readonly = array.__array_interface__["data"]
        return layout_of(
            array,
            name,
            records,
            address=address,
            gpu=HOST,
            dtype=dtype_label(array.dtype, name),
            itemsize=array.itemsize,
            shape=array.shape,
            byte_strides=array.strides,
            readonly=readonly or isinstance(x, np.generic),
        )

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str, gpu: int) -> Any:
        return np.empty(shape, numpy_dtype(dtype) if dtype == "bfloat16" else dtype)

    def gpu_of(self, x: Any) -> int:
        return HOST

    def zeros(self, like: Any, shape: tuple[int, ...] | None, dtype: str | None) -> Any:
        like = np.asarray(memoryview(like) if isinstance(like, bytes) else like)
        return np.zeros(
            like.shape if shape is None else shape, numpy_dtype(dtype) if dtype else like.dtype
        )

    def copy(self, x: Any) -> Any:
        return np.array(memoryview(x) if isinstance(x, bytes) else x, order="C")


class Buffer(NumPy):
    """array.array, memoryview, ctypes arrays and the like. Their results are NumPy arrays."""

    has_dtype = False

    def adapt(
        self, x: Any, name: str, may_copy: bool, records: bool, cause: Exception | None
    ) -> Layout:
        try:
            array = np.asarray(memoryview(x))
        except (TypeError, ValueError, BufferError, RuntimeError) as error:
            if isinstance(x, _CTYPES_POINTERS):
                raise ArgumentError(
                    f"{name} is a ctypes pointer, whose size is unknown. Pass the array that it "
                    "points to. A loaded or bound function also takes a cell, or, unchecked, "
                    "hr.address(ctypes.cast(p, ctypes.c_void_p).value)."
                ) from None
            raise ArgumentError(f"{name} has a buffer that cannot be read: {error}.") from error
        return super().adapt(array, name, may_copy, records, cause)
