"""What the tests of hr.load share: compilers, built modules and the fake's record of launches."""

import contextlib
import ctypes
import functools
import os
import struct
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import driver
import handrail as hr
from handrail._compile.tools import locate, nvrtc

SOURCES = Path(__file__).parent / "sources"

needs_cxx = pytest.mark.skipif(not locate.find_host_compiler("c++"), reason="needs a C++ compiler")
needs_nvcc = pytest.mark.skipif(not locate.find_nvcc(), reason="needs nvcc")


@functools.cache
def _real_nvrtc():
    script = "from handrail import _native; print(_native.nvrtc_path())"
    found = python("-c", script, HANDRAIL_LIBRARY_PATH="")
    return Path(found.stdout.strip()) if found.returncode == 0 else None


def environment(**changes):
    return os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | changes


def python(*arguments, **changes):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(
        command, env=environment(**changes), capture_output=True, text=True, timeout=300
    )


def real_nvrtc():
    """Makes hr.load use the real NVRTC, and gives the environment in which a child does too.

    The built-in kernels go on using the fake one, where that is in force.
    """
    if driver.REAL:
        return {}
    if _real_nvrtc() is None:
        pytest.skip("needs NVRTC")
    folders = f"{driver.FAKE_FOLDER / 'driver_only'}:{_real_nvrtc().parent}"
    changes = {"HANDRAIL_LIBRARY_PATH": folders}
    with mock.patch.dict(os.environ, changes):
        nvrtc._library()
    return changes


def load(*files, **options):
    real_nvrtc()
    return hr.load(*files, **options)


@functools.cache
def kernels(device=None):
    real_nvrtc()
    if not locate.cuda_include_dirs():
        pytest.skip("needs CUDA's headers")
    return hr.load(SOURCES / "kernels.cu", device=device)


def load_with_runtime(path, flags=()):
    """A file with host code, linked to a CUDA runtime that works with the driver in force."""
    if driver.REAL:
        return hr.load(path, flags=flags)
    fake = driver.FAKE_FOLDER / "libcuda.so.1"
    return load(path, SOURCES / "fake_runtime.c", flags=["--no-compress", *flags], libraries=[fake])


@functools.cache
def launchers():
    return load_with_runtime(SOURCES / "launchers.cu")


def device(values, dtype=np.float32, **options):
    return driver.DeviceArray.of(np.array(values, dtype), **options)


def address(array):
    return array.__cuda_array_interface__["data"][0]


class Stream:
    """A stream as the CUDA stream protocol has it."""

    def __init__(self, gpu=0):
        self.handle = driver.new_stream(gpu)

    def __cuda_stream__(self):
        return 0, self.handle


@contextlib.contextmanager
def capture(stream):
    """Captures a graph, and gives a function that replays it afterwards."""
    made = []

    def replay():
        with driver.context():
            executable = driver.fetch("cuGraphInstantiateWithFlags", made[0], 0)
            driver.call("cuGraphLaunch", executable, stream.handle)
            driver.call("cuStreamSynchronize", stream.handle)

    with driver.context():
        driver.call("cuStreamBeginCapture_v2", stream.handle, 2)  # relaxed: arrays may be freed
        try:
            yield replay
        finally:
            graph = ctypes.c_void_p()
            driver.call("cuStreamEndCapture", stream.handle, ctypes.byref(graph))
            made.append(graph.value)


def last_launch():
    """The fake's fake_cuda_launch. `unpack` reads the parameters by a `struct` format."""
    layout = struct.Struct("256s3I3IIiPN4096s")
    record = ctypes.create_string_buffer(layout.size)
    assert driver.library().fake_cuda_recent_launch(0, record)
    name, *axes, shared, gpu, stream, _, parameters = layout.unpack(record.raw)
    return SimpleNamespace(
        name=name.rstrip(b"\0").decode(),
        grid=tuple(axes[:3]),
        block=tuple(axes[3:]),
        shared=shared,
        gpu=gpu,
        stream=stream,
        unpack=lambda format: struct.unpack_from(format, parameters),
    )
