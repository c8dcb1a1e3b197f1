"""Integer products of device arrays, beside CuPy and JAX."""

import cupy
import jax
import torch

import handrail as hr
from common import (
    THIN_AND_BATCHED,
    Table,
    copy_ms,
    gpu_ms,
    host_ms,
    operand_shapes,
    require,
    shape_name,
)

# ((batch, m, k, n), input type, whether the values are 1 to 9 or the full range, result type)
LARGE = (1, 8192, 8192, 8192)
CASES = [
    (LARGE, torch.int32, True, torch.int32),
    (LARGE, torch.int32, True, torch.float32),
    (LARGE, torch.int32, False, torch.int32),
    (LARGE, torch.int32, False, torch.float32),
    (LARGE, torch.int64, False, torch.int64),
    *(
        ((1, n, n, n), torch.int32, False, torch.int32)
        for n in (4097, 2048, 1536, 1024, 640, 512, 384, 256, 128, 32)
    ),
    ((1, 4097, 4097, 4097), torch.int32, False, torch.float32),
    *(
        (shape, torch.int32, False, torch.int32)
        for shape in ((1, 4, 8192, 8192), (1, 128, 8192, 8192), (1, 8192, 64, 8192))
    ),
    *(((1, n, n, n), torch.int64, False, torch.int64) for n in (1024, 512, 32)),
    *((shape, torch.int32, False, torch.int32) for shape in THIN_AND_BATCHED),
]


def is_exact(result: torch.Tensor, a: torch.Tensor, b: torch.Tensor) -> bool:
    """Whether an 8 x 8 sample of a float32 result is the exact sum to within half a unit."""
    rows, cols = (torch.randint(len(a), (8,)).tolist() for _ in range(2))
    exact = a[rows].cpu().numpy().astype(object) @ b[:, cols].cpu().numpy().astype(object)
    got = result[rows][:, cols].flatten().tolist()
    return all(abs(int(x) - y) * 2**24 <= abs(y) for x, y in zip(got, exact.flat, strict=True))


def measure(
    table: Table, shape: tuple[int, ...], dtype: torch.dtype, small: bool, result: torch.dtype
) -> None:
    low, high = (1, 10) if small else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
    a, b, c = (
        torch.randint(low, high, size, dtype=dtype, device="cuda") for size in operand_shapes(shape)
    )
    out = torch.empty_like(c, dtype=result)
    ours = gpu_ms(lambda: hr.matmul(a, b, out))

    x, y, z = cupy.asarray(a), cupy.asarray(b), cupy.asarray(c)
    peers = {"CuPy": gpu_ms(lambda: cupy.matmul(x, y, out=z), repeats=3 if ours > 1 else 9)}
    if dtype == result == torch.int32:
        p, q = jax.dlpack.from_dlpack(a), jax.dlpack.from_dlpack(b)
        peers["JAX"] = host_ms(lambda: (p @ q).block_until_ready(), repeats=1 if ours > 1 else 5)
    if result == dtype or small:
        require(torch.equal(out, c.to(result)), "the product differs from CuPy's")
    else:
        require(is_exact(out, a, b), "the product is not the exact sum")

    floor = copy_ms(a.nbytes + b.nbytes + out.nbytes)
    if shape[0] == 1 and min(shape[1:]) > 16:
        rows, cols = (
            t[: len(t) // 8 * 8, : shape[2] // 8 * 8].to(torch.int8).contiguous() for t in (a, b.T)
        )
        floor = max(floor, gpu_ms(lambda: torch._int_mm(rows, cols.T)))
    types = " to ".join(str(t).removeprefix("torch.") for t in dict.fromkeys((dtype, result)))
    table.row(f"{types}, {shape_name(shape)}{', 1 to 9' if small else ''}", ours, peers, floor)


def main() -> None:
    table = Table(
        "Integer matmul on the GPU", "the slower of one `torch._int_mm` and a copy of the bytes"
    )
    for case in CASES:
        measure(table, *case)


if __name__ == "__main__":
    main()
