"""Kernels on the CPU device, with their default checks, beside C loops and Numba's simulator."""

import ctypes
import functools
import os
import statistics
import subprocess
import tempfile
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import handrail as hr
from common import Table, child_ms, host_ms, race, require

THREADS = int(os.environ.setdefault("HANDRAIL_NUM_THREADS", str(len(os.sched_getaffinity(0)))))
TILE, BLOCK = 16, 256
# Each is a statement for the element i, or for the row r and the column c of an n by n array.
ELEMENTWISE = {
    "axpy": "y[i] += 2.5f * x[i];",
    "gelu": "float v = x[i]; y[i] = v / 2 * (1 + tanhf(0.79788f * (v + 0.044715f * v * v * v)));",
}
STENCILS = {
    "laplacian": "int i = r * n + c; y[i] = x[i - n] + x[i - 1] - 4 * x[i] + x[i + 1] + x[i + n];",
    "blur": "float sum = 0; for (int a = -1; a < 2; a++) for (int b = -1; b < 2; b++) "
    "sum += x[(r + a) * n + c + b]; y[r * n + c] = sum * (1.0f / 9);",
}
PARAMETERS = "(const float *x, float *y, int n)"
RANK = "blockIdx.{0} * blockDim.{0} + threadIdx.{0}".format
KERNELS = [
    *(
        f"__global__ void {name}{PARAMETERS} {{ int i = {RANK('x')}; if (i < n) {{ {code} }} }}"
        for name, code in ELEMENTWISE.items()
    ),
    *(
        f"__global__ void {name}{PARAMETERS} {{ int r = {RANK('y')}, c = {RANK('x')}; "
        f"if (r > 0 && r < n - 1 && c > 0 && c < n - 1) {{ {code} }} }}"
        for name, code in STENCILS.items()
    ),
    f"__global__ void strided{PARAMETERS} {{ for (int i = {RANK('x')}; i < n; "
    f"i += gridDim.x * blockDim.x) {{ {ELEMENTWISE['axpy']} }} }}",
    f"""
__global__ void matmul(const float *a, const float *b, float *c, int n) {{
    __shared__ float left[{TILE}][{TILE}], right[{TILE}][{TILE}];
    int x = threadIdx.x, y = threadIdx.y, row = {RANK("y")}, column = {RANK("x")};
    float sum = 0;
    for (int start = 0; start < n; start += {TILE}) {{
        left[y][x] = a[row * n + start + x];
        right[y][x] = b[(start + y) * n + column];
        __syncthreads();
        for (int k = 0; k < {TILE}; k++) sum += left[y][k] * right[k][x];
        __syncthreads();
    }}
    c[row * n + column] = sum;
}}
__global__ void reduce(const float *x, float *sums) {{
    __shared__ float parts[{BLOCK}];
    parts[threadIdx.x] = x[{RANK("x")}];
    __syncthreads();
    for (int width = {BLOCK} / 2; width > 0; width /= 2) {{
        if (threadIdx.x < width) parts[threadIdx.x] += parts[threadIdx.x + width];
        __syncthreads();
    }}
    if (threadIdx.x == 0) sums[blockIdx.x] = parts[0];
}}""",
]
PARALLEL = f'_Pragma("omp parallel for num_threads({THREADS})")'
LOOPS = [
    "#include <math.h>",
    *(
        f"void {name}{PARAMETERS} {{ {PARALLEL} for (int i = 0; i < n; i++) {{ {code} }} }}"
        for name, code in ELEMENTWISE.items()
    ),
    *(
        f"void {name}{PARAMETERS} {{ {PARALLEL} for (int r = 1; r < n - 1; r++) "
        f"for (int c = 1; c < n - 1; c++) {{ {code} }} }}"
        for name, code in STENCILS.items()
    ),
    f"""
void matmul(const float *a, const float *b, float *c, int n) {{
    {PARALLEL} for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) {{
        float sum = 0;
        for (int k = 0; k < n; k++) sum += a[i * n + k] * b[k * n + j];
        c[i * n + j] = sum;
    }}
}}
void reduce(const float *x, float *sums, int blocks) {{
    {PARALLEL} for (int block = 0; block < blocks; block++) {{
        float sum = 0;
        for (int i = 0; i < {BLOCK}; i++) sum += x[block * {BLOCK} + i];
        sums[block] = sum;
    }}
}}""",
]


def random(*shape: int) -> np.ndarray:
    return np.random.default_rng().random(shape, np.float32)


def c_loops(folder: Path) -> ctypes.CDLL:
    (folder / "loops.c").write_text("\n".join(LOOPS))
    command = [os.environ.get("CC", "cc"), "-O2", "-fopenmp", "-fPIC", "-shared", "loops.c", "-lm"]
    subprocess.run([*command, "-o", "loops.so"], cwd=folder, check=True)
    os.environ["OMP_WAIT_POLICY"] = "passive"  # or its idle threads take the cores from the others
    return ctypes.CDLL(str(folder / "loops.so"))


def bound(loop: Any, *arguments: Any) -> Callable[[], object]:
    plain = (x if isinstance(x, int) else ctypes.c_void_p(x.ctypes.data) for x in arguments)
    return functools.partial(loop, *plain)


def beside_loops(mod: hr.Module, loops: ctypes.CDLL) -> None:
    print(f"\n### Kernels on the CPU\n\nTimes are in ms, on {THREADS} threads.\n")
    print("| Kernel | Elements | handrail | C loop at -O2 | Ratio |\n|---|---|---|---|---|")
    for name in [*ELEMENTWISE, "strided", *STENCILS]:
        for side in (512, 4096):
            shape = (side, side) if name in STENCILS else (side * side,)
            x, y, expected = random(*shape), *np.zeros((2, *shape), np.float32)
            kernel = mod.strided[128, 256] if name == "strided" else getattr(mod, name).over(shape)
            works = [
                functools.partial(kernel, x, y, shape[0]),
                bound(loops["axpy" if name == "strided" else name], x, expected, shape[0]),
            ]
            for work in works:
                work()
            require(np.allclose(y, expected, atol=1e-5), name)
            ours, floor = race(host_ms, works, rounds=5, repeats=3)
            print(f"| {name} | {x.size} | {ours:.3g} | {floor:.3g} | {ours / floor:.2f}x |")


def simulated() -> tuple[Any, Any]:
    global cuda  # The simulator replaces this name while a kernel runs.
    os.environ["NUMBA_ENABLE_CUDASIM"] = "1"
    from numba import cuda, float32

    @cuda.jit
    def matmul(a: Any, b: Any, c: Any, n: int) -> None:
        left = cuda.shared.array((TILE, TILE), float32)
        right = cuda.shared.array((TILE, TILE), float32)
        x, y, (column, row) = cuda.threadIdx.x, cuda.threadIdx.y, cuda.grid(2)
        total = float32(0)
        for start in range(0, n, TILE):
            left[y, x], right[y, x] = a[row, start + x], b[start + y, column]
            cuda.syncthreads()
            for k in range(TILE):
                total += left[y, k] * right[k, x]
            cuda.syncthreads()
        c[row, column] = total

    @cuda.jit
    def reduce(x: Any, sums: Any) -> None:
        parts, me, width = cuda.shared.array(BLOCK, float32), cuda.threadIdx.x, BLOCK // 2
        parts[me] = x[cuda.grid(1)]
        cuda.syncthreads()
        while width > 0:
            if me < width:
                parts[me] += parts[me + width]
            cuda.syncthreads()
            width //= 2
        if me == 0:
            sums[cuda.blockIdx.x] = parts[0]

    return matmul, reduce


def beside_simulator(mod: hr.Module, loops: ctypes.CDLL) -> None:
    table = Table("Kernels with barriers on the CPU, checked for races", "a C loop at -O2")
    their_matmul, their_reduce = simulated()

    def row(case: str, works: list[Callable[[], object]], out: Any, expected: Any) -> None:
        times = []
        for work, is_quick in zip(works, (True, False, True), strict=True):
            out[...] = 0
            times.append(host_ms(work, repeats=9 if is_quick else 1, warm=is_quick))
            require(np.allclose(out, expected, rtol=1e-4), case)
        table.row(case, times[0], {"Numba's simulator": times[1]}, times[2])

    n, blocks = 64, 32
    a, b, c, shape = random(n, n), random(n, n), random(n, n), ((n // TILE,) * 2, (TILE, TILE))
    works = [functools.partial(each[shape], a, b, c, n) for each in (mod.matmul, their_matmul)]
    row(f"Tiled matmul, n = {n}", [*works, bound(loops.matmul, a, b, c, n)], c, a @ b)
    x, sums = random(blocks * BLOCK), random(blocks)
    works = [functools.partial(each[blocks, BLOCK], x, sums) for each in (mod.reduce, their_reduce)]
    works.append(bound(loops.reduce, x, sums, blocks))
    row(f"Reduction, {blocks} blocks of {BLOCK}", works, sums, x.reshape(blocks, -1).sum(1))


def cold_load_ms() -> float:
    source = f"// {uuid.uuid4()}\n{KERNELS[0]}"
    return child_ms(
        (
            "import numpy as np, handrail as hr; x, y = np.ones((2, 9), np.float32)",
            f"hr.load(source={source!r}, device='cpu').axpy[1, 32](x, y, 9)",
            "assert (y == 3.5).all()",
        )
    )


def main() -> None:
    mod = hr.load(source="\n".join(KERNELS), device="cpu")
    with tempfile.TemporaryDirectory() as folder:
        loops = c_loops(Path(folder))
    beside_loops(mod, loops)
    beside_simulator(mod, loops)
    cold = statistics.median(cold_load_ms() for _ in range(5))
    print(f"\nA cold load of axpy for the CPU, with its first launch, takes {cold:.0f} ms.")


if __name__ == "__main__":
    main()
