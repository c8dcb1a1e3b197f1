"""JAX arrays. Work on them runs on the legacy default stream, and JAX's own stream waits for it."""

import functools
import importlib
import math
import sys
from typing import Any

import numpy as np

from handrail import _native
from handrail._frameworks.base import HOST, Layout
from handrail._frameworks.generic import DLPackProducer
from handrail._frameworks.numpy import numpy_dtype
from handrail.errors import ArgumentError

_ALIGNMENT = 64  # JAX adopts host memory that is aligned so, and copies any other
_TARGET = "handrail"
_MARK = -1  # as in ext/ops/xla.c
_unpublished: set[int] = set()


@functools.cache
def _ffi() -> Any:
    ffi = importlib.import_module("jax.ffi")
    for platform, handler in zip(("cpu", "CUDA"), _native.xla_handlers(), strict=True):
        ffi.register_ffi_target(_TARGET, handler, platform=platform)
    return ffi


def custom_call(results: Any, numbers: list[int], *operands: Any, **options: Any) -> Any:
    """Emits a call of ext/ops/xla.c. `numbers` are laid out there."""
    call = _ffi().ffi_call(_TARGET, results, **options)
    return call(*operands, settings=np.array(numbers, np.int64))


@functools.lru_cache(maxsize=256)
def _allocator(shape: tuple[int, ...], dtype: str, device: Any) -> Any:
    """Compiled, because an executable's output is always a buffer that nothing else shares."""
    jax = sys.modules["jax"]
    sharding = jax.sharding.SingleDeviceSharding(device)
    return jax.jit(lambda: jax.numpy.zeros(shape, dtype), out_shardings=sharding).lower().compile()


@functools.lru_cache(maxsize=256)
def _copier(shape: tuple[int, ...], dtype: Any, device: Any) -> Any:
    jax = sys.modules["jax"]
    sharding = jax.sharding.SingleDeviceSharding(device)
    jitted = jax.jit(jax.numpy.copy, in_shardings=sharding, out_shardings=sharding)
    return jitted.lower(jax.ShapeDtypeStruct(shape, dtype)).compile()


@functools.lru_cache(maxsize=256)
def _marker(shape: tuple[int, ...], dtype: Any, device: Any) -> Any:
    """Takes an array's buffer, and gives it back as one that JAX's stream has only now computed."""
    jax = sys.modules["jax"]
    sharding = jax.sharding.SingleDeviceSharding(device)
    like = jax.ShapeDtypeStruct(shape, dtype)

    def mark(x: Any) -> Any:
        return custom_call(like, [_MARK], x, input_output_aliases={0: 0})

    jitted = jax.jit(mark, in_shardings=sharding, out_shardings=sharding, donate_argnums=0)
    return jitted.lower(like).compile()


def _run(executable: Any, *operands: Any) -> Any:
    with sys.modules["jax"].disable_jit(False):  # or it would refuse to
        return executable(*operands)


@functools.cache
def _compute_stream(device: Any, gpu: int) -> int:
    """JAX shows it only to a custom call. It lasts as long as the device, which the cache keeps."""
    _run(
        _marker((1,), np.uint8, device), _run(_allocator((1,), "uint8", device))
    ).block_until_ready()
    return _native.xla_stream(gpu)


class Jax(DLPackProducer):
    name = "JAX"
    immutable = has_dtype = True

    def __init__(self) -> None:
        self._jax: Any = sys.modules["jax"]
        self.unpublished = _unpublished

    def adapt(
        self, x: Any, name: str, may_copy: bool, records: bool, cause: Exception | None
    ) -> Layout:
        if x.is_deleted():
            raise ArgumentError(f"{name} was deleted or donated. Pass an array that holds values.")
        if len(x.devices()) > 1:
            raise ArgumentError(
                f"{name} is sharded over several devices. Gather it with jax.device_put(x, device)."
            )
        return super().adapt(x, name, may_copy, records, cause)

    def compute_stream(self, x: Any, gpu: int) -> int:
        """The handle of the stream on which JAX computes with x."""
        return _compute_stream(*x.devices(), gpu)

    def empty(self, like: Any, shape: tuple[int, ...], dtype: str, gpu: int) -> Any:
        wanted = numpy_dtype(dtype)
        if self._jax.dtypes.canonicalize_dtype(wanted) != wanted:
            raise self.cannot_hold(dtype, "Enable jax_enable_x64, or pass a 32-bit dtype")
        if gpu != HOST:
            result = _run(_allocator(shape, dtype, *like.devices()))
            self.export(result)  # JAX reports a failed allocation only when the buffer is used
            return result
        size = math.prod(shape) * wanted.itemsize
        memory = np.empty(size + _ALIGNMENT, np.uint8)
        start = -memory.ctypes.data % _ALIGNMENT
        return memory[start : start + size].view(wanted).reshape(shape)

    def zeros(self, like: Any, shape: tuple[int, ...] | None, dtype: str | None) -> Any:
        gpu = self.gpu_of(like)
        made = self.empty(
            like, like.shape if shape is None else shape, dtype or like.dtype.name, gpu
        )
        if gpu == HOST:
            made.fill(0)
        return made

    def copy(self, x: Any) -> Any:
        if self.gpu_of(x) != HOST:
            return _run(_copier(x.shape, x.dtype, *x.devices()), x)
        made = self.empty(x, x.shape, x.dtype.name, HOST)
        made[...] = x
        return made

    def publish(self, result: Any, like: Any, gpu: int) -> Any:
        """What `empty` gave, once its work is queued, as an array that JAX waits for."""
        if gpu == HOST:
            return self._jax.device_put(result, *like.devices(), may_alias=True)
        if not result.size:
            return result
        # Not through DLPack: XLA does not own an imported buffer, so that cannot be donated.
        return _run(_marker(result.shape, result.dtype, *like.devices()), result)
