"""Checks src/cuda/abi.h, and the fake CUDA's additions to it, against the toolkit's headers.

The headers' X lists drive a C++ program that prints each fact as we declare it and as NVIDIA does.
"""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]

PROGRAM = r"""
#include <cstdio>
#include <string>
#include <type_traits>

// cuBLAS as C sees it, without the overloads that C++ gets. What it includes comes first.
#include <cuComplex.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <library_types.h>
#pragma push_macro("__cplusplus")
#undef __cplusplus
#include <cublas_v2.h>
#pragma pop_macro("__cplusplus")

#include <cublasLt.h>
#include <cuda.h>
#include <nvrtc.h>

#include "cuda/abi.h"
#include "fake_cuda/lists.h"
#include "ops/matmul/cuda/blas_abi.h"

using std::string, std::to_string;

void report(const char *group, const char *name, string ours, string theirs) {
    std::printf("%s|%s|%s|%s\n", group, name, ours.c_str(), theirs.c_str());
}

// Size and kind. Handles and device addresses are pointers, and enums are integers. What a pointer
// leads to is described too, unless we declare that as void.
template <class T, class Ours> string describe() {
    using Target = std::remove_cv_t<std::remove_pointer_t<T>>;
    using OurTarget = std::remove_cv_t<std::remove_pointer_t<Ours>>;
    if constexpr (std::is_pointer_v<T> && std::is_pointer_v<Ours> && std::is_object_v<OurTarget>)
        return "pointer to " + describe<Target, OurTarget>();
    else if constexpr (std::is_pointer_v<T> ||
                       (std::is_same_v<T, CUdeviceptr> && std::is_pointer_v<Ours>))
        return "pointer";
    else if constexpr (std::is_void_v<T>)
        return "void";
    else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>)
        return "integer" + to_string(sizeof(T));
    else
        return (std::is_floating_point_v<T> ? "float" : "struct") + to_string(sizeof(T));
}

template <class... Ours, class Result, class... Theirs>
void compare(const char *name, int (*)(Ours...), Result (*)(Theirs...)) {
    report("result", name, describe<int, int>(), describe<Result, int>());
    report("count", name, to_string(sizeof...(Ours)), to_string(sizeof...(Theirs)));
    if constexpr (sizeof...(Ours) == sizeof...(Theirs))
        report("parameters", name, (string() + ... + (describe<Ours, Ours>() + ", ")),
               (string() + ... + (describe<Theirs, Ours>() + ", ")));
}

#define EXPANDED(name) #name
#define CONSTANT(name, value) report("constant", #name, to_string(value), to_string(name));
#define ATTRIBUTE(name, value, reported) report("constant", #name, #value, to_string(name));
#define FUNCTION(name, suffix, parameters)                  \
    report("symbol", #name, #name #suffix, EXPANDED(name)); \
    compare(#name, (int(*) parameters) nullptr, decltype(&name)());

#define PLACE(type, field) \
    to_string(offsetof(type, field)) + "+" + to_string(sizeof(((type *)nullptr)->field))
#define FIELD(ours, our_field, theirs, their_field) \
    report("layout", #ours "." #our_field, PLACE(ours, our_field), PLACE(theirs, their_field));
#define SIZE(ours, theirs) \
    report("layout", #ours, to_string(sizeof(ours)), to_string(sizeof(theirs)));
#define COPY(ours, theirs) FIELD(hri_cu_copy_2d, ours, CUDA_MEMCPY2D, theirs)
#define POOL(ours, theirs) FIELD(hri_cu_pool_props, ours, CUmemPoolProps, theirs)
#define SIDE(side)                                                     \
    COPY(side.x_bytes, side##XInBytes) COPY(side.y, side##Y)           \
    COPY(side.memory_type, side##MemoryType) COPY(side.host, side##Host) \
    COPY(side.device, side##Device) COPY(side.array, side##Array) COPY(side.pitch, side##Pitch)

// CUDA 13's header declares only a later version, though the driver exports this one.
extern "C" CUresult cuCtxCreate_v2(CUcontext *, unsigned, CUdevice);
#undef cuCtxCreate
#define cuCtxCreate cuCtxCreate_v2

int main() {
    HRI_CUDA_CONSTANTS(CONSTANT)
    HRI_CUBLAS_CONSTANTS(CONSTANT)
    FAKE_ERRORS(CONSTANT)
    FAKE_CONSTANTS(CONSTANT)
    FAKE_DEVICE_ATTRIBUTES(ATTRIBUTE)
    HRI_DRIVER_FUNCTIONS(FUNCTION)
    HRI_NVRTC_FUNCTIONS(FUNCTION)
    HRI_CUBLAS_FUNCTIONS(FUNCTION)
    FAKE_DRIVER_FUNCTIONS(FUNCTION)

    SIZE(hri_cu_copy_2d, CUDA_MEMCPY2D)
    SIDE(src) SIDE(dst) COPY(width_bytes, WidthInBytes) COPY(height, Height)
    SIZE(hri_cublas_algorithm, cublasLtMatmulAlgo_t)
    SIZE(hri_cublas_heuristic, cublasLtMatmulHeuristicResult_t)
    FIELD(hri_cublas_heuristic, algorithm, cublasLtMatmulHeuristicResult_t, algo)
    SIZE(hri_cu_launch_attribute, CUlaunchAttribute)
    FIELD(hri_cu_launch_attribute, value, CUlaunchAttribute, value)
    SIZE(hri_cu_launch, CUlaunchConfig)
    FIELD(hri_cu_launch, block[0], CUlaunchConfig, blockDimX)
    FIELD(hri_cu_launch, shared_bytes, CUlaunchConfig, sharedMemBytes)
    FIELD(hri_cu_launch, stream, CUlaunchConfig, hStream)
    FIELD(hri_cu_launch, attributes, CUlaunchConfig, attrs)
    FIELD(hri_cu_launch, attribute_count, CUlaunchConfig, numAttrs)
    SIZE(hri_cu_pool_props, CUmemPoolProps)
    POOL(allocation_type, allocType) POOL(handle_types, handleTypes)
    POOL(location_type, location.type) POOL(location_id, location.id)
    POOL(security_attributes, win32SecurityAttributes)
}
"""


def find_headers():
    for home in filter(None, [os.environ.get("CUDA_HOME"), "/usr/local/cuda", "/usr"]):
        folder = Path(home, "include")
        if all((folder / name).exists() for name in ["cuda.h", "nvrtc.h", "cublas_api.h"]):
            return folder
    pytest.skip("no CUDA toolkit with cuda.h, nvrtc.h and cublas_api.h; set CUDA_HOME")


@pytest.fixture(scope="module")
def facts(tmp_path_factory):
    """Rows of group, name, ours, theirs."""
    folders = [find_headers(), ROOT / "src", ROOT / "tests"]
    compiler = shutil.which("c++") or pytest.skip("no C++ compiler")
    program = tmp_path_factory.mktemp("abi") / "facts"
    command = [compiler, "-std=c++17", *(f"-I{f}" for f in folders), "-xc++", "-", "-o", program]
    built = subprocess.run(command, input=PROGRAM, text=True, capture_output=True)
    assert built.returncode == 0, built.stderr
    lines = subprocess.check_output([program], text=True).splitlines()
    return [line.split("|") for line in lines]


@pytest.mark.parametrize("group", ["constant", "layout", "symbol", "result", "count", "parameters"])
def test_declarations_match_the_toolkit(facts, group):
    ours = {name: value for kind, name, value, _ in facts if kind == group}
    theirs = {name: value for kind, name, _, value in facts if kind == group}
    assert ours
    assert ours == theirs
