"""The time to import handrail and to load code, beside nvcc, CuPy and PyTorch.

With no GPU, it times only the import and bundles.
"""

import compileall
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import handrail as hr
from common import child_ms, host_ms, require
from handrail import _native
from handrail._compile.tools.locate import find_nvcc

KERNEL = """
extern "C" __global__ void axpy(const float *x, float *y, float a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}
"""
LAUNCHER = """
void launch(const float *x, float *y, float a, int n) {
    axpy<<<(n + 255) / 256, 256>>>(x, y, a, n);
}
"""
WRAPPER = """
#include <torch/extension.h>
void launch(const float *x, float *y, float a, int n);
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
    m.def("launch", [](at::Tensor x, at::Tensor y, double a) {
        launch(x.data_ptr<float>(), y.data_ptr<float>(), a, x.numel());
    });
}
"""
# Programs that have arrays have imported NumPy and started CUDA, so that is not timed.
STARTED = "import ctypes, sys, numpy; ctypes.CDLL('libcuda.so.1').cuInit(0)"
IMPORT = ("", "import handrail", "assert 'libcuda.so' not in open('/proc/self/maps').read()")
LOAD = (f"{STARTED}; import handrail", "handrail.load(sys.argv[1]).axpy", "")
CUPY = (
    "import sys, cupy; cupy.empty(1)",
    "cupy.RawKernel(open(sys.argv[1]).read(), 'axpy').compile()",
    "",
)


def fresh(folder: Path, text: str, suffix: str = ".cu") -> Path:
    """A file that no compiler has cached."""
    name = f"file_{uuid.uuid4().hex}"
    path = folder / f"{name}{suffix}"
    path.write_text(text + (f"__global__ void {name}() {{}}\n" if suffix == ".cu" else ""))
    return path


def check(name: str, axpy: Callable[[Any, Any], object]) -> None:
    import torch

    x, y = torch.arange(1000.0, device="cuda"), torch.ones(1000, device="cuda")
    axpy(x, y)
    require(torch.equal(y, 2 * x + 1), name)


def row(case: str, ours: list[float], peers: dict[str, float]) -> None:
    ms = statistics.median(ours)
    others = ", ".join(f"{name} {each:.4g} ({each / ms:.2f}x ours)" for name, each in peers.items())
    print(f"| {case} | {ms:.4g} | {others} |", flush=True)


def kernel_only(folder: Path) -> None:
    files = [fresh(folder, KERNEL) for _ in range(3)]
    peers = {"CuPy RawKernel, with no signature": child_ms(CUPY, fresh(folder, KERNEL))}
    row("Cold, kernel only", [child_ms(LOAD, file) for file in files], peers)
    row("Cached, kernel only", [child_ms(LOAD, file) for file in files], {})
    check("kernel only", lambda x, y: hr.load(files[0]).axpy.over(1000)(x, y, 2, 1000))


def bundle(folder: Path, case: str, text: str, has_gpu: bool) -> None:
    """Each load has an empty cache, as on a machine that has only been sent the bundle."""
    path = (source := fresh(folder, text)).with_suffix(".handrail")
    build = [sys.executable, "-m", "handrail", "build", source, "-o", path]
    subprocess.run(build, check=True, stdout=subprocess.DEVNULL)
    source.unlink()
    for device, title in {"cuda": "a GPU", "cpu": "the CPU"}.items():
        before = STARTED if has_gpu else "import sys, numpy"
        before += "; import os, handrail; os.environ['HANDRAIL_CACHE_DIR'] = sys.argv[2]"
        script = (before, f"handrail.load(sys.argv[1], device={device!r}).axpy", "")
        times = [child_ms(script, path, folder / uuid.uuid4().hex) for _ in range(15)]
        row(f"Bundle, {case}, for {title}", times, {})
    x, y = np.arange(1000, dtype=np.float32), np.ones(1000, np.float32)
    hr.load(path, device="cpu").axpy.over(1000)(x, y, 2, 1000)
    require(np.array_equal(y, 2 * x + 1), case)


def pytorch_ms(folder: Path, file: Path) -> float:
    import torch.utils.cpp_extension

    sources = [str(file), str(fresh(folder, WRAPPER, ".cpp"))]
    start = time.perf_counter()
    extension = torch.utils.cpp_extension.load("peer", sources, build_directory=str(folder))
    elapsed = time.perf_counter() - start
    check("PyTorch's extension", lambda x, y: extension.launch(x, y, 2))
    return 1e3 * elapsed


def with_host_code(folder: Path) -> None:
    import torch.utils.cpp_extension

    major, minor = torch.cuda.get_device_capability()
    os.environ["TORCH_CUDA_ARCH_LIST"] = f"{major}.{minor}"
    files = [fresh(folder, KERNEL + LAUNCHER) for _ in range(2)]
    nvcc = [find_nvcc(), f"-arch=sm_{major}{minor}", "-shared", "-Xcompiler=-fPIC", files[0], "-o"]
    plain = host_ms(lambda: subprocess.run([*nvcc, folder / "plain.so"], check=True), 2, warm=False)
    cold = [child_ms(LOAD, file) for file in files]
    check("host code", lambda x, y: hr.load(files[0]).launch(x, y, 2, 1000))

    peers = {"plain nvcc (the floor)": plain}
    if torch.utils.cpp_extension.is_ninja_available():
        peers["PyTorch load"] = pytorch_ms(folder, files[0])
    else:
        print("PyTorch's load is left out: it needs ninja.", file=sys.stderr)
    row("Cold, with host code", cold, peers)
    row("Cached, with host code", [child_ms(LOAD, file) for file in files], {})


def main() -> None:
    compileall.compile_dir(Path(hr.__file__).parent, quiet=1)  # as pip does
    has_gpu = not _native.missing_gpu(True)
    print(f"\n### Loading, in a new process that has NumPy{' and has started CUDA' * has_gpu}\n")
    print("| Case | handrail, ms | Peers, ms |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        os.environ.update(HANDRAIL_CACHE_DIR=f"{name}/handrail", CUPY_CACHE_DIR=f"{name}/cupy")
        row("`import handrail`, which starts no CUDA", [child_ms(IMPORT) for _ in range(9)], {})
        bundle(Path(name), "kernel only", KERNEL, has_gpu)
        if find_nvcc():
            bundle(Path(name), "with host code", KERNEL + LAUNCHER, has_gpu)
        if has_gpu and all(map(importlib.util.find_spec, ("torch", "cupy"))):
            kernel_only(Path(name))
            with_host_code(Path(name))
        else:
            print("\nLoads of source files are left out: they need a GPU, with torch and cupy.")


if __name__ == "__main__":
    main()
