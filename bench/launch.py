"""The host time of one checked launch, beside CuPy's unchecked one and the bare driver call.

With no GPU, it times only what a template and hr.output add, on the CPU device.
"""

import importlib.util
import statistics
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import handrail as hr
from common import require
from handrail import _native

AXPY = "{ int i = threadIdx.x; if (i < n) y[i] += a * x[i]; }"
KERNEL = f'extern "C" __global__ void axpy(const float *x, float *y, float a, int n) {AXPY}'
TEMPLATE = f"template <class T> __global__ void any_axpy(const T *x, T *y, T a, int n) {AXPY}"
N = 256
BATCH = 200  # too few to fill the driver's queue, which would make the host wait
ROUNDS = 101
FLOOR = "Bare cuLaunchKernel from C (the floor)"
OURS = "handrail `[grid, block]`, PyTorch tensors"
PEER = "CuPy RawKernel, CuPy arrays (unchecked)"


def ways(x: Any, y: Any) -> dict[str, Callable[[], object]]:
    """Each launches the kernel BATCH times."""
    import cupy

    mod, raw = hr.load(source=f"{KERNEL}\n{TEMPLATE}"), cupy.RawKernel(KERNEL, "axpy")
    floor = hr.load(Path(__file__).with_name("launch_floor.cpp")).launch_many
    cx, cy, a, n = cupy.from_dlpack(x), cupy.from_dlpack(y), np.float32(1), np.int32(N)
    sized = mod.axpy.declare(sizes={"x": "n", "y": "n"})

    def bare() -> None:
        status = floor(hr.address(raw.kernel.ptr), x, y, 1.0, N, BATCH)
        require(status == 0, f"cuLaunchKernel returned {status}")

    def batch(launch: Callable[[], object]) -> Callable[[], object]:
        return lambda: [launch() for _ in range(BATCH)]

    return {
        FLOOR: bare,
        OURS: batch(lambda: mod.axpy[1, N](x, y, 1.0, N)),
        "handrail `over`": batch(lambda: mod.axpy.over(N)(x, y, 1.0, N)),
        "handrail, with declared sizes": batch(lambda: sized[1, N](x, y, 1.0, N)),
        "handrail, a template": batch(lambda: mod.any_axpy[1, N](x, y, 1.0, N)),
        "handrail, CuPy arrays": batch(lambda: mod.axpy[1, N](cx, cy, 1.0, N)),
        PEER: batch(lambda: raw((1,), (N,), (cx, cy, a, n))),
    }


def on_gpu() -> None:
    import torch

    x, y = torch.ones(N, device="cuda"), torch.zeros(N, device="cuda")
    batches = ways(x, y)
    times: dict[str, list[float]] = {name: [] for name in batches}
    for _ in range(ROUNDS):  # interleaved, so that every way sees the same machine
        for name, batch in batches.items():
            y.zero_()
            torch.cuda.synchronize()
            start = time.perf_counter()
            batch()
            times[name].append(1e6 * (time.perf_counter() - start) / BATCH)
            require(bool((y == BATCH).all()), name)
    median = {name: statistics.median(each) for name, each in times.items()}
    print("\n### Host time of a launch\n\n| Way | Median, µs | Over the floor, µs |\n|---|---|---|")
    for name, each in median.items():
        print(f"| {name} | {each:.2f} | {each - median[FLOOR]:.2f} |")
    print(f"\nCuPy's unchecked launch takes {median[PEER] / median[OURS]:.2f}x as long.")


def on_cpu(name: str, framework: Any) -> None:
    """Each launch has one thread, so nearly all of its time is the call's."""
    mod = hr.load(source=f"{KERNEL}\n{TEMPLATE}", device="cpu")
    x, y = (framework.ones(1, dtype=framework.float32) for _ in range(2))
    launches: list[Callable[[], Any]] = [
        lambda: mod.axpy[1, 1](x, y, 1.0, 1),
        lambda: mod.any_axpy[1, 1](x, y, 1.0, 1),
        lambda: mod.axpy[1, 1](x, hr.output(like=x), 1.0, 1),
        lambda: mod.axpy[1, 1](x, hr.output(1, "float32"), 1.0, 1),
    ]
    rounds = [[timeit.timeit(each, number=BATCH) for each in launches] for _ in range(ROUNDS)]
    require(y[0] == 1 + 2 * BATCH * ROUNDS and launches[-1]()[0] == 1, name)
    plain, *others = (1e6 * min(times) / BATCH for times in zip(*rounds, strict=True))
    print(f"| {name} | {plain:.2f} |", *(f"+{each - plain:.2f} |" for each in others))


def main() -> None:
    found = [each for each in ("torch", "cupy") if importlib.util.find_spec(each)]
    if len(found) == 2 and not _native.missing_gpu(True):
        on_gpu()
        return
    print("\n### Host time of a launch on the CPU device, at best, in µs\n")
    print("| Arrays | Plain | A template | hr.output(like=x) | hr.output(shape, dtype) |")
    print("|---|---|---|---|---|")
    on_cpu("NumPy", np)
    if "torch" in found:
        on_cpu("PyTorch", importlib.import_module("torch"))


if __name__ == "__main__":
    main()
