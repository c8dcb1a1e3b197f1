"""Each framework and place that the operators run on, behind one interface."""

import contextlib
import ctypes
import importlib

import ml_dtypes
import numpy as np
import pytest

import driver
import handrail as hr

bfloat16 = np.dtype(ml_dtypes.bfloat16)


class NumPy:
    """`put` keeps a view's strides where the framework can, and `get` brings the values back."""

    device = "auto"

    def put(self, array):
        raw, offset = driver.span(array)
        return self.rebuild(array, raw, offset) if array.size else self.fresh(array)

    def rebuild(self, array, raw, offset):
        return np.ndarray(array.shape, array.dtype, raw, offset, array.strides)

    def fresh(self, array):
        return array.copy()

    def get(self, x):
        assert type(x) is np.ndarray
        return x


class Streamed(NumPy):
    """Host arrays, computed on the GPU."""

    device = "cuda"


class Pinned(Streamed):
    def rebuild(self, array, raw, offset):
        return super().rebuild(array, driver.pinned(raw), offset)


class Interface(NumPy):
    def put(self, array):
        return driver.DeviceArray.of(array)

    def get(self, x):
        return x.get()


class Torch(NumPy):
    def __init__(self, place):
        self.torch, self.place = pytest.importorskip("torch"), place

    def rebuild(self, array, raw, offset):
        if min(array.strides, default=0) < 0:
            return self.put(array.copy())
        flat = self.torch.from_numpy(raw).to(self.place).view(getattr(self.torch, array.dtype.name))
        return flat.as_strided(array.shape, [stride // array.itemsize for stride in array.strides])

    def fresh(self, array):
        dtype = getattr(self.torch, array.dtype.name)
        return self.torch.empty(array.shape, dtype=dtype, device=self.place)

    def get(self, x):
        assert x.device.type == self.place
        x = x.cpu()
        if x.dtype == self.torch.bfloat16:
            return x.view(self.torch.int16).numpy().view(bfloat16)
        return x.numpy()


class CuPy(NumPy):
    def __init__(self):
        self.cupy = pytest.importorskip("cupy")

    def rebuild(self, array, raw, offset):
        memory = self.cupy.asarray(raw).data + offset
        return self.cupy.ndarray(array.shape, array.dtype, memory, array.strides)

    def fresh(self, array):
        return self.cupy.empty(array.shape, array.dtype)

    def get(self, x):
        assert isinstance(x, self.cupy.ndarray)
        return x.get()


class Jax(NumPy):
    def __init__(self, platform):
        self.jax = pytest.importorskip("jax")
        self.jax.config.update("jax_enable_x64", True)
        if platform == "gpu" and not importlib.util.find_spec("jax_plugins"):
            pytest.skip("JAX has no CUDA plugin")
        self.place = self.jax.devices(platform)[0]

    def put(self, array):
        return self.jax.device_put(array.copy(), self.place)

    def get(self, x):
        assert x.devices() == {self.place}
        return np.asarray(x)


@contextlib.contextmanager
def route(name):
    """Sends products on a GPU this way, whatever their size. With None, handrail chooses."""
    library = ctypes.CDLL(f"{hr.__path__[0]}/libhandrail.so.0")
    forced = ctypes.c_int.in_dll(library, "hri_forced_route")
    routes = [None, "dots", "blocks", "limbs", "fused limbs", "residues"]
    before, forced.value = forced.value, routes.index(name)
    try:
        yield
    finally:
        forced.value = before


def _param(name, make, *marks):
    return pytest.param(make, id=name, marks=marks)


ALL = [
    _param("numpy", NumPy),
    _param("torch-cpu", lambda: Torch("cpu")),
    _param("jax-cpu", lambda: Jax("cpu")),
    _param("streamed", Streamed, pytest.mark.cuda),
    _param("pinned", Pinned, pytest.mark.cuda),
    _param("interface", Interface, pytest.mark.cuda),
    _param("torch-cuda", lambda: Torch("cuda"), pytest.mark.gpu),
    _param("cupy", CuPy, pytest.mark.gpu),
    _param("jax-cuda", lambda: Jax("gpu"), pytest.mark.gpu),
]
MUTABLE = [each for each in ALL if not each.id.startswith("jax")]
