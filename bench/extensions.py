"""PyTorch extensions: the time to build, load and call them, beside PyTorch's own builder."""

import compileall
import os
import statistics
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.utils.cpp_extension

import handrail.cpp_extension
from common import child_ms, require

CUDA = """
#include <ATen/cuda/CUDAContext.h>
#include <torch/types.h>

template <class T> __global__ void axpy_kernel(const T *x, const T *y, T *out, T a, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = a * x[i] + y[i];
}

void axpy_into(torch::Tensor x, torch::Tensor y, double a, torch::Tensor out) {
    TORCH_CHECK(x.is_cuda() && x.is_contiguous() && x.sizes() == y.sizes(), "x and y must match");
    const int n = x.numel();
    AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "axpy", [&] {
        axpy_kernel<scalar_t><<<(n + 255) / 256, 256, 0, at::cuda::getCurrentCUDAStream()>>>(
            x.data_ptr<scalar_t>(), y.data_ptr<scalar_t>(), out.data_ptr<scalar_t>(), a, n);
    });
}

torch::Tensor axpy(torch::Tensor x, torch::Tensor y, double a) {
    auto out = torch::empty_like(x);
    axpy_into(x, y, a, out);
    return out;
}
"""
DECLARED = """
void axpy_into(torch::Tensor x, torch::Tensor y, double a, torch::Tensor out);
torch::Tensor axpy(torch::Tensor x, torch::Tensor y, double a);
"""
CPP = f"""#include <torch/extension.h>
{DECLARED}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {{
    m.def("axpy", &axpy);
    m.def("axpy_into", &axpy_into);
}}
"""
ON_THE_CPU = """
#include <torch/extension.h>

void add(const at::Tensor &x, double a, const at::Tensor &out) {
    *out.data_ptr<float>() = *x.data_ptr<float>() + a;
}
void add_tensor(const at::Tensor &x, const at::Tensor &y, const at::Tensor &out) {
    add(x, *y.data_ptr<float>(), out);
}
at::Tensor added(const at::Tensor &x, double a) {
    auto out = at::empty_like(x);
    add(x, a, out);
    return out;
}
std::vector<at::Tensor> kept;

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
    m.def("add", &add, py::arg("x"), py::arg("a"), py::arg("out"));
    m.def("added", &added);
    m.def("either", &add);
    m.def("either", &add_tensor);
    m.def("keep", [](const at::Tensor &x) { kept.push_back(x); });
}
#define LIBRARY(name, m) TORCH_LIBRARY(name, m)
LIBRARY(TORCH_EXTENSION_NAME, m) {
    m.def("add(Tensor x, float a, Tensor(a!) out) -> ()");
    m.impl("add", c10::kCPU, &add);
    m.def("added(Tensor x, float a) -> Tensor");
    m.impl("added", c10::kCPU, &added);
}
"""
BUILDERS = {"handrail": handrail.cpp_extension, "torch.utils": torch.utils.cpp_extension}
BATCH = 200  # too few to fill the driver's queue, which would make the host wait
ROUNDS = 101


def row(case: str, ours: float, theirs: float) -> None:
    print(f"| {case} | {ours:.3g} | {theirs:.3g} | {theirs / ours:.2f}x |", flush=True)


def first_call(build: Callable[[Any, str], Any], builder: Any) -> tuple[float, Any]:
    """The seconds until a new extension has given its first result, and the extension."""
    x, y = torch.rand(2, 1000, device="cuda")
    start = time.perf_counter()
    extension = build(builder, f"extension_{uuid.uuid4().hex}")
    found = extension.axpy(x, y, 2.0).cpu()
    seconds = time.perf_counter() - start
    require(torch.allclose(found, (2 * x + y).cpu()), builder.__name__)
    return seconds, extension


def cached_ms(package: str, name: str, files: list[Path]) -> float:
    """In a process that has imported PyTorch and started CUDA. It includes the builder's import."""
    before = "import sys, torch; torch.ones(1, device='cuda')"
    timed = f"from {package}.cpp_extension import load; load({name!r}, sys.argv[1:]).axpy"
    return min(child_ms((before, timed, ""), *files) for _ in range(2))


def call_us(calls: list[Callable[[], object]], on_gpu: bool = True) -> list[float]:
    """With no GPU to wait for, whatever is above the least time is noise."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):  # interleaved, so that both see the same machine
        for call, each in zip(calls, times, strict=True):
            if on_gpu:
                torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(BATCH):
                call()
            each.append(1e6 * (time.perf_counter() - start) / BATCH)
    return list(map(statistics.median if on_gpu else min, times))


def cpu_calls(module: Any, x: Any, y: Any, out: Any) -> dict[str, Callable[[], object]]:
    """Each adds 2 to x."""
    operators = getattr(torch.ops, module.__name__)
    return {
        "A call": lambda: module.add(x, 2.0, out),
        "A call that allocates": lambda: module.added(x, 2.0),
        "A call with keywords": lambda: module.add(x, a=2.0, out=out),
        "The first of two overloads": lambda: module.either(x, 2.0, out),
        "The second": lambda: module.either(x, y, out),
        "`torch.ops`": lambda: operators.add(x, 2.0, out),
        "`torch.ops` that allocates": lambda: operators.added(x, 2.0),
    }


def measure_on_the_cpu(folder: Path) -> None:
    file = folder / "calls.cpp"
    file.write_text(ON_THE_CPU)
    built = [each.load(f"calls_{uuid.uuid4().hex}", [str(file)]) for each in BUILDERS.values()]
    x, y, out = torch.rand(1), torch.full((1,), 2.0), torch.empty(1)
    cases = [cpu_calls(module, x, y, out) for module in built]

    def compare(title: str, case: str) -> None:
        calls = [each[case] for each in cases]
        for call in calls:
            out.zero_()
            result: Any = call()
            require(torch.allclose(out if result is None else result, x + 2), title)
        row(f"{title}, CPU, µs", *call_us(calls, on_gpu=False))

    for case in cases[0]:
        compare(case, case)
    for module in built * 1000:
        module.keep(torch.rand(1))
    compare("A call while C++ keeps 1,000 tensors", "A call")


def measure(folder: Path) -> None:
    files = [folder / "axpy.cpp", folder / "kernel.cu"]
    for file, text in zip(files, (CPP, CUDA), strict=True):
        file.write_text(text)

    def from_files(builder: Any, name: str) -> Any:
        return builder.load(name, list(map(str, files)))

    def inline(builder: Any, name: str) -> Any:
        return builder.load_inline(name, DECLARED, CUDA, functions=["axpy"])

    seconds, built = zip(*(first_call(from_files, x) for x in BUILDERS.values()), strict=True)
    row("Cold `load` of a .cpp and a .cu, and a call, s", *seconds)
    row("The same with `load_inline`, s", *(first_call(inline, x)[0] for x in BUILDERS.values()))
    names = [each.__name__ for each in built]
    row("Cached `load`, ms", *(cached_ms(*x, files) for x in zip(BUILDERS, names, strict=True)))
    x, y, out = torch.rand(3, 256, device="cuda")
    row("A call, µs", *call_us([lambda m=m: m.axpy_into(x, y, 2.0, out) for m in built]))
    row("A call that allocates, µs", *call_us([lambda m=m: m.axpy(x, y, 2.0) for m in built]))


def main() -> None:
    compileall.compile_dir(Path(handrail.__file__).parent, quiet=1)  # as pip does
    print("\n### PyTorch extensions\n\n| Case | handrail | PyTorch | Ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        os.environ.update(
            HANDRAIL_CACHE_DIR=f"{name}/handrail", TORCH_EXTENSIONS_DIR=f"{name}/torch"
        )
        if torch.cuda.is_available():
            os.environ["TORCH_CUDA_ARCH_LIST"] = "{}.{}".format(*torch.cuda.get_device_capability())
            measure(Path(name))
        else:
            print("| Builds, and calls on a GPU | no GPU | no GPU | |")
        measure_on_the_cpu(Path(name))


if __name__ == "__main__":
    main()
