"""The CUDA driver that the tests run on: the real one if there is a GPU, else the fake."""

import contextlib
import ctypes
import functools
import os
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[3]
FAKE_FOLDER = ROOT / "build" / "fake_cuda"

_PROBE = "import ctypes, sys; sys.exit(ctypes.CDLL('libcuda.so.1').cuInit(0))"
if "HANDRAIL_TEST_CUDA" not in os.environ:
    _probe = subprocess.run([sys.executable, "-c", _PROBE], capture_output=True, check=False)
    os.environ["HANDRAIL_TEST_CUDA"] = "real" if _probe.returncode == 0 else "fake"

REAL = os.environ["HANDRAIL_TEST_CUDA"] == "real"


def _has_nvrtc():
    script = "from handrail import _native; _native.nvrtc_path()"
    changes = {"HANDRAIL_LIBRARY_PATH": "", "PYTHONPATH": str(ROOT / "python")}
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=os.environ | changes, capture_output=True).returncode == 0


# The fake needs the real NVRTC to make its kernels' PTX. Child processes inherit the answer.
if not REAL and "HANDRAIL_TEST_NVRTC" not in os.environ:
    os.environ["HANDRAIL_TEST_NVRTC"] = "1" if _has_nvrtc() else ""
FAKE = (
    not REAL and (FAKE_FOLDER / "libcuda.so.1").exists() and bool(os.environ["HANDRAIL_TEST_NVRTC"])
)


@functools.cache
def library():
    cuda = ctypes.CDLL("libcuda.so.1" if REAL else str(FAKE_FOLDER / "libcuda.so.1"))
    assert cuda.cuInit(0) == 0
    return cuda


def call(name, *arguments):
    """Calls the driver. Python integers pass as 64 bits."""
    wide = [ctypes.c_uint64(each) if isinstance(each, int) else each for each in arguments]
    result = getattr(library(), name)(*wide)
    assert result == 0, f"{name} returned {result}"


def fetch(name, *arguments):
    """Calls a driver function that returns a handle through its first parameter."""
    handle = ctypes.c_void_p()
    call(name, ctypes.byref(handle), *arguments)
    return handle.value or 0


@contextlib.contextmanager
def context(gpu=0):
    call("cuCtxPushCurrent_v2", fetch("cuDevicePrimaryCtxRetain", gpu))
    try:
        yield
    finally:
        fetch("cuCtxPopCurrent_v2")


def new_stream(gpu=0):
    with context(gpu):
        return fetch("cuStreamCreate", 1)  # non-blocking


def _free(name, gpu, address):
    with context(gpu):
        call(name, address)


class Memory:
    """An allocation that is freed with its last reference."""

    def __init__(self, size, gpu=0, pinned=False):
        self.size, self.gpu = max(size, 1), gpu
        with context(gpu):
            if pinned:
                self.address = fetch("cuMemHostAlloc", self.size, 1)
            else:
                self.address = fetch("cuMemAlloc_v2", self.size)
        name = "cuMemFreeHost" if pinned else "cuMemFree_v2"
        weakref.finalize(self, _free, name, gpu, self.address).atexit = False

    @property
    def __array_interface__(self):
        return {
            "data": (self.address, False),
            "shape": (self.size,),
            "typestr": "|u1",
            "version": 3,
        }


def pinned(array):
    """A copy of `array` in pinned memory."""
    copy = np.asarray(Memory(array.nbytes, pinned=True))[: array.nbytes]
    copy = copy.view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def byte_bounds(array):
    return getattr(np.lib, "array_utils", np).byte_bounds(array)  # NumPy 2 moved it


def span(array):
    """The bytes that a NumPy view ranges over, and where its first element is among them."""
    low, high = byte_bounds(array) if array.size else (array.ctypes.data,) * 2
    raw = np.frombuffer((ctypes.c_char * (high - low)).from_address(low), np.uint8).copy()
    return raw, array.ctypes.data - low


class _Namespace:
    def __getattr__(self, name):
        return np.dtype(name)

    def empty(self, shape, dtype, device):
        like = np.empty(shape, dtype)
        return DeviceArray.like(like, Memory(like.nbytes, device))


class DeviceArray:
    """A framework in miniature: device memory behind the CUDA array interface."""

    @classmethod
    def like(cls, array, memory, offset=0, stream=1):
        self = cls()
        self.shape, self.dtype, self.strides = array.shape, array.dtype, array.strides
        self.memory, self.offset, self.stream, self.device = memory, offset, stream, memory.gpu
        return self

    @classmethod
    def of(cls, array, gpu=0, stream=1):
        """A copy of a NumPy view, with the same strides."""
        raw, offset = span(array)
        memory = Memory(raw.size, gpu)
        with context(gpu):
            if raw.size:
                call("cuMemcpyAsync", memory.address, raw.ctypes.data, raw.size, 0)
            call("cuStreamSynchronize", 0)
        return cls.like(array, memory, offset, stream)

    def get(self):
        """The values, after the work on this array's own stream only."""
        raw = np.empty(self.memory.size, np.uint8)
        with context(self.device):
            call("cuMemcpyAsync", raw.ctypes.data, self.memory.address, raw.size, self.stream)
            call("cuStreamSynchronize", self.stream)
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        return np.ndarray(self.shape, self.dtype, raw, self.offset, self.strides).copy()

    def __getitem__(self, index):
        raw = np.empty(self.memory.size, np.uint8)
        part = np.ndarray(self.shape, self.dtype, raw, self.offset, self.strides)[index]
        return self.like(part, self.memory, part.ctypes.data - raw.ctypes.data, self.stream)

    def __array_namespace__(self):
        return _Namespace()

    @property
    def __cuda_array_interface__(self):
        return {
            "version": 3,
            "data": (self.memory.address + self.offset, False),
            "shape": self.shape,
            "strides": self.strides,
            "typestr": self.dtype.str,
            "stream": self.stream,
        }


class Controls:
    """tests/fake_cuda/fake_cuda.h"""

    def __init__(self):
        self.cuda = library()
        self.cuda.fake_cuda_calls.restype = self.cuda.fake_cuda_counter.restype = ctypes.c_int64
        self.reset = self.cuda.fake_cuda_reset

    def fail(self, name, nth=1, code=0):
        self.cuda.fake_cuda_fail(name and name.encode(), nth, code)

    def calls(self, name=None):
        return self.cuda.fake_cuda_calls(name and name.encode())

    def counter(self, name, gpu=-1):
        return self.cuda.fake_cuda_counter(name.encode(), gpu)

    def set_capacity(self, size, gpu=-1):
        self.cuda.fake_cuda_set_capacity(gpu, ctypes.c_size_t(size))


if __name__ == "__main__" and not REAL:
    sys.exit("These tests need a GPU, and the NVIDIA driver finds none. `make test` runs without.")
