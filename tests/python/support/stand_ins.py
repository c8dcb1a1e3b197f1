"""Lets the manual's GPU code run on the CPU device, or on the fake CUDA.

PyTorch, CuPy and cuBLAS can use neither. HANDRAIL_DEVICE says which a block is to get.

It changes its process for good, so only page_runner.py installs it.
"""

import os
import sys
import types
from pathlib import Path

import numpy as np

import driver
import handrail as hr
import loading
from handrail._diagnose import drop_ins

_MAKERS = ("ones", "zeros")


class Array(driver.DeviceArray):
    """As much of a tensor or a CuPy array as the pages use."""

    def __len__(self):
        return self.shape[0]

    def numel(self):
        return self.get().size

    def tolist(self):
        return self.get().tolist()

    def double(self):
        return self.of(self.get().astype(np.float64))


def _on_cpu():
    return os.environ.get("HANDRAIL_DEVICE") == "cpu"


def _from_torch(make):
    def on_device(*arguments, device="cpu", **options):
        made = make(*arguments, **options)
        return Array.of(made.numpy()) if device == "cuda" and not _on_cpu() else made

    return on_device


def _from_numpy(make):
    return lambda *arguments: (np.asarray if _on_cpu() else Array.of)(make(*arguments))


def _with_fake_runtime(load):
    def link(*files, **options):
        if not _on_cpu() and any("<<<" in Path(file).read_text() for file in files):
            files += (loading.SOURCES / "fake_runtime.c",)
            options |= {
                "flags": ["--no-compress"],
                "libraries": [driver.FAKE_FOLDER / "libcuda.so.1"],
            }
        return load(*files, **options)

    return link


def _with_drop_in(bind):
    """The fake cuBLAS has no cublasXt GEMM."""
    libraries = {"cublas": drop_ins.paths()["cublasXt"]}
    return lambda library, **options: bind(libraries.get(library, library), **options)


def install(with_fake):
    sys.modules["cupy"] = cupy = types.ModuleType("cupy")
    for name in _MAKERS:
        setattr(cupy, name, _from_numpy(getattr(np, name)))
        if torch := sys.modules.get("torch"):
            setattr(torch, name, _from_torch(getattr(torch, name)))
    if os.environ.get("HANDRAIL_LIBRARY_PATH"):  # which has the fake NVRTC
        loading.real_nvrtc()
    if not with_fake:
        return
    hr.load, hr.bind = _with_fake_runtime(hr.load), _with_drop_in(hr.bind)
