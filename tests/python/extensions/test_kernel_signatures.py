"""An extension's kernels are described without their bodies, for the checks of launches."""

import pytest

import handrail as hr
from extensions import extension
from handrail._call.load import program
from handrail._compile.tools import locate
from handrail._compile.tools.nvcc import Nvcc

SOURCE = """
struct Large { float *out; int padding[60]; };
template <class A, class B> struct Pair { A a; B b; };
#define KERNEL(name) __global__ void __launch_bounds__(32) name
KERNEL(first)(Large large, unsigned int, const float *__restrict__ x) { *large.out = *x; }
namespace {
template <class... T>
__global__ void second(const __grid_constant__ Pair<Large, int> pair, int row[2], T... rest) {}
}
__global__ void nameless(Large, float *x) {}
void launch() { second<<<1, 1>>>({}, nullptr, Large{}, 1.0); }
"""


def test_every_parameter_is_described_or_none(monkeypatch):
    monkeypatch.delattr(Nvcc, "_debug_ptx")  # The costly way is not needed.
    path = extension("void launch();", SOURCE, functions=["launch"]).__file__
    (binary,) = (
        x.binary for (x, *_) in program._loaded.values() if x.library and x.library._name == path
    )
    found = {each.name: each.parameters for each in binary.signatures}
    assert {name: [each.name for each in found[name]] for name in found} == {
        "first": ["large", "arg1", "x"],
        "second": ["pair", "row", "rest", "arg3"],
        "nameless": [],
    }
    large, _, x = (each.type for each in found["first"])
    assert (large.fields[0].type.target.dtype, x.target.dtype) == ("float32", "float32")


def test_a_kernel_that_calls_host_code_is_refused():
    code = """
    int on_host() { return 1; }
    template <class T> __host__ __device__ int both() { return on_host(); }
    __global__ void kernel(int *x) { *x = both<int>(); }
    """
    with pytest.raises(hr.CompileError, match="calls a host-only function"):
        extension("", code)


@pytest.mark.skipif(not locate.find_nvcc(), reason="needs nvcc")
def test_a_kernel_that_is_described_in_part_cannot_be_launched(tmp_path):
    path = tmp_path / "unused.cu"
    path.write_text("""
    struct Large { int n[60]; };
    __global__ void k(Large large, float *x) {}
    void launch() { k<<<1, 1>>>({}, nullptr); }
    """)
    with pytest.raises(hr.Error, match="never uses a struct parameter"):
        hr.load(path).k[1, 1](None)
