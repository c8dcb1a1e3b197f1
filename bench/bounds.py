"""What bounds checks cost a kernel, and a cold load."""

import functools
import os
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch

import handrail as hr
from common import child_ms, gpu_ms, race, require

KERNELS = Path(__file__).with_name("bounds_kernels.cu")
SMALL = (
    "__global__ void scale(float *x, float a) { x[blockIdx.x * blockDim.x + threadIdx.x] *= a; }"
)
LOADS = {
    "One kernel": SMALL,
    "With host code": SMALL + "void run(float *x) { scale<<<1, 32>>>(x, 2); }",
    "The kernels above": KERNELS.read_text(),
}


class Case(NamedTuple):
    kernel: str
    grid: int | tuple[int, int]
    block: int | tuple[int, int]
    expected: torch.Tensor
    arguments: tuple[Any, ...]
    """Those after the output."""


def cases(side: int = 4096, device: str = "cuda") -> Iterator[Case]:
    """Small whole numbers keep sums exact in any order."""

    def numbers(*shape: int) -> torch.Tensor:
        return torch.randint(-2, 3, shape, device=device).float()

    n, width, half = 2 * side * side, side // 4, side // 2
    x, rows, strided = numbers(n), n // width, max(1, n // 16384)
    yield Case("axpy", n // 256, 256, 2 * x, (x, 2.0, n))
    yield Case("wide_copy", strided, 256, x, (x, n // 4))
    a, b = numbers(half, half), numbers(half, half)
    yield Case("naive_matmul", (half // 32, half // 8), (32, 8), a @ b, (a, b, half))
    yield Case("tiled_matmul", (half // 32, half // 32), (32, 32), a @ b, (a, b, half))
    a, b, weights = numbers(side, side), numbers(side, side), numbers(3, 3)
    yield Case("blocked_matmul", (side // 128, side // 128), (16, 16), a @ b, (a, b, side))
    taps = (
        weights[i, j] * a[i : side - 2 + i, j : side - 2 + j] for i in range(3) for j in range(3)
    )
    stencil = functools.reduce(torch.add, taps)
    yield Case("stencil", (side // 32, side // 8), (32, 8), stencil, (a, weights, side))
    table, gain = x.view(rows, width), numbers(width)
    normal = torch.nn.functional.layer_norm(table, [width], gain)
    yield Case("layer_norm", (1, rows // 4), (32, 4), normal, (table, gain, width))
    yield Case("total", strided, 256, x.sum().view(1), (x, n))
    keys = torch.randint(0, rows, (n // 4,), device=device, dtype=torch.int32)
    yield Case("embedding", rows, 256, table[keys[:rows]], (table, keys[:rows], width))
    counts = torch.bincount(keys, minlength=rows).float()
    yield Case("histogram", n // 1024, 256, counts, (keys, n // 4))
    yield Case("transpose", (side // 32, side // 32), (32, 8), a.T.contiguous(), (a, side))
    yield Case("tensor_matmul", (side // 64, side // 64), 128, a @ b.T, (a.half(), b.half(), side))


def launcher(module: hr.Module, case: Case) -> functools.partial[Any]:
    out = torch.zeros_like(case.expected)
    launch = functools.partial(module[case.kernel][case.grid, case.block], out, *case.arguments)
    launch()
    require(torch.allclose(out, case.expected, rtol=1e-4, atol=1e-4), case.kernel)
    return launch


def cold_ms(source: str, bounds: str) -> float:
    load = f"hr.load(source={source!r}, bounds={bounds!r}, device='cuda', arch='sm_90')"
    with tempfile.TemporaryDirectory() as cache:
        os.environ["HANDRAIL_CACHE_DIR"] = cache
        return child_ms(("import handrail as hr", load, ""))


def main() -> None:
    modules = [hr.load(KERNELS, bounds=each) for each in ("off", "all", "writes")]
    print("\n### Bounds checks\n\nThe floor is the unchecked kernel.\n")
    print('| Kernel | Unchecked, ms | "all" | "writes" |\n|---|---|---|---|')
    ratios = []
    for case in cases():
        plain, *checked = race(gpu_ms, [launcher(x, case) for x in modules], rounds=5, repeats=5)
        ratios.append([each / plain for each in checked])
        print(f"| {case.kernel} | {plain:.3g} | {ratios[-1][0]:.3f}x | {ratios[-1][1]:.3f}x |")
    hr.synchronize()
    means = (f"{statistics.geometric_mean(each):.3f}x" for each in zip(*ratios, strict=True))
    print(f"| Geometric mean | | {' | '.join(means)} |")
    print("\n| Cold load | Unchecked, ms | Checked |\n|---|---|---|")
    for name, source in LOADS.items():
        rounds = [[cold_ms(source, bounds) for bounds in ("off", "all")] for _ in range(3)]
        plain, with_checks = map(min, zip(*rounds, strict=True))
        print(f"| {name} | {plain:.0f} | {with_checks / plain:.2f}x |")


if __name__ == "__main__":
    main()
