"""CuPy arrays."""

import sys
from typing import Any

from handrail._frameworks.base import Framework, Layout, Protocol, layout_of
from handrail._frameworks.numpy import dtype_label, numpy_dtype


class CuPy(Framework):
    name = "CuPy"
    protocol = Protocol.CUPY
    stream_ordered = has_dtype = True

    def __init__(self) -> None:
        self._cupy: Any = sys.modules["cupy"]
        self.current_stream = self._cupy.cuda.get_current_stream

    def adapt(
        self, x: Any, name: str, may_copy: bool, records: bool, cause: Exception | None
    ) -> Layout:
        return layout_of(
            x,
            name,
            records,
            address=x.data.ptr,
            gpu=x.device.id,
            dtype=dtype_label(x.dtype, name),
            itemsize=x.itemsize,
            shape=x.shape,
            byte_strides=x.strides,
            stream=self.current_stream(x.device.id).ptr,
        )

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str, gpu: int) -> Any:
        if dtype == "bfloat16" and int(self._cupy.__version__.split(".")[0]) < 14:
            raise self.cannot_hold(dtype)
        with like.device:
            return self._cupy.empty(shape, numpy_dtype(dtype))

    def gpu_of(self, x: Any) -> int:
        return int(x.device.id)

    def zeros(self, like: Any, shape: tuple[int, ...] | None, dtype: str | None) -> Any:
        with like.device:
            return self._cupy.zeros(
                like.shape if shape is None else shape, numpy_dtype(dtype) if dtype else like.dtype
            )

    def copy(self, x: Any) -> Any:
        with x.device:
            return x.copy(order="C")
