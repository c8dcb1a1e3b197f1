"""The sources in cpu_device/kernels, loaded for the CPU."""

import functools
from pathlib import Path

import numpy as np

import loading

FOLDER = Path(__file__).resolve().parents[1] / "cpu_device" / "kernels"


@functools.cache
def load(name):
    bounds = "off" if name == "language" else "all"  # It tests what the checks would hide.
    return loading.load(FOLDER / f"{name}.cu", device="cpu", bounds=bounds)


def line(name, comment):
    """Where the line with that comment is, as an error gives it."""
    path = FOLDER / f"{name}.cu"
    lines = path.read_text().splitlines()
    (number,) = (at + 1 for at, text in enumerate(lines) if text.endswith(f"// {comment}"))
    return f"{path}:{number}"


def numbers(count):
    return np.random.default_rng(count).integers(1, 1000, count, dtype=np.int32)


def zeros(*shape):
    return np.zeros(shape, np.int32)
