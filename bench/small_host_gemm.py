"""Small and thin products of NumPy arrays with device="auto", beside NumPy."""

import numpy as np

import handrail as hr
from common import Table, host_ms, operand_shapes, race, require, shape_name

SHAPES = [
    *((1, n, n, n) for n in (4, 16, 48, 64, 128, 512, 1024, 1448, 2048)),
    (1, 64, 64, 1),
    (1, 4096, 4096, 1),
    (1, 1, 4096, 4096),
    (1, 100_000, 16, 16),
    (1, 16, 100_000, 16),
    (1, 4096, 8, 4096),
    (1, 4096, 256, 4096),
    (1, 4096, 400, 4096),
]


def measure(table: Table, shape: tuple[int, ...], dtype: str) -> None:
    rng = np.random.default_rng(0)
    a, b, out = (rng.standard_normal(size, dtype) for size in operand_shapes(shape))
    hr.matmul(a, b, out)
    theirs = a @ b
    require(np.linalg.norm(out - theirs) < 1e-4 * np.linalg.norm(theirs), "the product differs")
    # They take turns with no pause, as in a program that uses both, and write to one output.
    works = (lambda: hr.matmul(a, b, out), lambda: np.matmul(a, b, out))
    ours, peer = race(host_ms, works, rounds=15, repeats=3)
    source = np.ones((a.nbytes + b.nbytes + out.nbytes) // 2, np.uint8)
    copy = source.copy()
    table.row(
        f"{dtype}, {shape_name(shape)}",
        ours,
        {"NumPy": peer},
        host_ms(lambda: np.copyto(copy, source)),
    )


def main() -> None:
    table = Table("Small and thin GEMM on NumPy arrays", "one thread's copy of the bytes")
    for dtype in ("float32", "float64"):
        for shape in SHAPES:
            measure(table, shape, dtype)


if __name__ == "__main__":
    main()
