"""Float products of device arrays, beside PyTorch, with the errors of the large float32 ones."""

from collections.abc import Callable

import torch

import handrail as hr
from common import (
    THIN_AND_BATCHED,
    Table,
    copy_ms,
    gpu_ms,
    operand_shapes,
    race,
    require,
    shape_name,
)

CASES = [
    *(
        ((1, n, n, n), dtype)
        for dtype in (torch.float32, torch.bfloat16)
        for n in (1024, 2049, 8192)
    ),
    *(((1, 4096, 4096, 4096), dtype) for dtype in (torch.float16, torch.float64, torch.complex64)),
    *(((1, n, n, n), torch.float32) for n in (2560, 3072, 4096, 4097, 6144, 16384)),
    *(((1, n, n, n), torch.complex64) for n in (2048, 8192)),
    ((1, 1024, 8192, 8192), torch.float32),
    ((1, 16384, 2048, 16384), torch.float32),
    *((shape, torch.float32) for shape in THIN_AND_BATCHED),
]
# What becomes of normal values. The last takes SGEMM, and so shows what the survey costs.
KINDS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "normal": lambda x: x,
    "uniform": torch.rand_like,
    "log-normal": lambda x: x * torch.randn_like(x).mul(1.5).exp(),
    "triangular": torch.triu,
}


def measure(table: Table, shape: tuple[int, ...], dtype: torch.dtype) -> None:
    a, b, out = (torch.randn(size, dtype=dtype, device="cuda") for size in operand_shapes(shape))
    theirs = torch.empty_like(out)
    works = (lambda: hr.matmul(a, b, out), lambda: torch.matmul(a, b, out=theirs))
    ours, peer = race(gpu_ms, works, rounds=5, repeats=3)
    wide = torch.complex128 if dtype.is_complex else torch.float64
    expected = a.to(wide) @ b.to(wide)
    error = (out - expected).norm() / expected.norm()
    require(error < max(torch.finfo(dtype).eps, 1e-5), f"the product is off by {error}")
    case = f"{str(dtype).removeprefix('torch.')}, {shape_name(shape)}"
    table.row(case, ours, {"PyTorch": peer}, copy_ms(a.nbytes + b.nbytes + out.nbytes))


def measure_errors(table: Table, kind: str, n: int = 8192) -> None:
    """Errors are relative to |a| @ |b|, in units of 1e-7, as mean / largest."""
    a, b = (KINDS[kind](torch.randn(n, n, device="cuda")) for _ in range(2))
    results = torch.empty_like(a), torch.empty_like(a)
    works = (lambda: hr.matmul(a, b, results[0]), lambda: torch.matmul(a, b, out=results[1]))
    ours, peer = race(gpu_ms, works, rounds=5, repeats=3)
    exact, scale = a.double() @ b.double(), a.double().abs() @ b.double().abs() + 1e-300
    mine, theirs = ((x - exact).abs() / scale * 1e7 for x in results)
    require(mine.mean() <= 1.05 * theirs.mean(), "the product is less accurate than PyTorch's")
    errors = " against ".join(f"{x.mean():.2g} / {x.max():.2g}" for x in (mine, theirs))
    table.row(
        f"float32, n = {n}, {kind}: errors {errors}", ours, {"PyTorch": peer}, copy_ms(3 * a.nbytes)
    )


def main() -> None:
    table = Table("Float matmul on the GPU", "a copy of the bytes, which binds only thin shapes")
    for case in CASES:
        measure(table, *case)
    for kind in KINDS:
        measure_errors(table, kind)


if __name__ == "__main__":
    main()
