"""Adapters for the array frameworks. None imports a framework that the program has not."""

import ctypes
import sys
from typing import Any

from handrail._frameworks.base import Framework
from handrail.errors import ArgumentError


def is_a(x: object, module: str, name: str) -> bool:
    """isinstance, for a class of a module that the program may not have imported."""
    return isinstance(x, getattr(sys.modules.get(module), name, ()))


def offers(x: object, attribute: str) -> bool:
    """True also for a property that fails, whose error the adapter reports."""
    try:
        return hasattr(x, attribute)
    except Exception:
        return True


def framework_of(x: Any, name: str) -> Framework:
    """The adapter for x's type. `name` is the argument's, for a refusal."""
    from handrail._frameworks import cupy, generic, jax, numpy, stand_in, torch

    if isinstance(x, stand_in.StandIn):
        return stand_in.StandIns()
    if is_a(x, "numpy.ma", "MaskedArray"):
        raise ArgumentError(
            f"{name} is a masked array, and its mask would be ignored. Pass its .filled(value)."
        )
    if is_a(x, "jax.core", "Tracer"):
        raise ArgumentError(
            f"{name} is a JAX tracer, which has no memory. Call outside jit, grad and vmap."
        )
    if is_a(x, "torch.fx", "Proxy"):
        raise ArgumentError(
            f"{name} is a proxy of torch.fx.symbolic_trace, which has no memory. Make the call in "
            "a function that torch.fx.wrap names, or in a torch.library.custom_op."
        )
    if is_a(x, "dask.array", "Array"):
        raise ArgumentError(f"{name} is a Dask Array, not an array in memory. Pass its .compute().")
    if is_a(x, "numpy", "ndarray") or is_a(x, "numpy", "generic"):
        return numpy.NumPy()
    if is_a(x, "torch", "Tensor"):
        return torch.PyTorch(x)
    if is_a(x, "cupy", "ndarray"):
        return cupy.CuPy()
    if is_a(x, "jax", "Array"):
        return jax.Jax()
    if hasattr(x, "__dlpack__") and hasattr(x, "__dlpack_device__"):
        return generic.DLPackProducer()
    if offers(x, "__cuda_array_interface__"):
        return generic.CudaArrayInterface()
    # memoryview would crash on some buffers that the extension goes on to refuse.
    if not ctypes.pythonapi.PyObject_CheckBuffer(ctypes.py_object(x)):
        raise ArgumentError(
            f"{name} is of type {type(x).__name__}, not an array. Pass one that offers DLPack, the "
            "CUDA array interface or the buffer protocol, such as numpy.asarray(...) gives."
        )
    return numpy.Buffer()
