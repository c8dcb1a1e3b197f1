"""hr.load, given the files of a PyTorch extension."""

import numpy as np
import pytest

import handrail as hr
from loading import load, needs_cxx, needs_nvcc

torch = pytest.importorskip("torch")

pytestmark = needs_cxx

HOST = """
#include <torch/extension.h>
struct Own { int n; };
torch::Tensor scaled(const torch::Tensor &x, double by) { return x * by; }
torch::Tensor scaled(torch::Tensor x, torch::Tensor by) { return x * by; }
namespace ns {
std::vector<at::Tensor> copies(at::Tensor x, int n) { return std::vector<at::Tensor>(n, x); }
}
std::string label(std::optional<at::Tensor> x, const std::string &text) { return x ? text : ""; }
extern "C" int64_t rank_of(const at::Tensor &x) { return x.dim(); }
void with_own(at::Tensor, Own) {}
void fill(float *x, float value) { *x = value; }
template <class T> T first(const T *x) { return *x; }
TORCH_LIBRARY(loaded_ops, m) { m.def("rank", rank_of); }
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("fill", [] { return "bound"; }); }
"""


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    path = tmp_path_factory.mktemp("extension") / "my-ops.cpp"
    path.write_text(HOST)
    return hr.load(path)


def test_what_it_binds_and_registers(module):
    assert module.fill() == "bound"
    assert torch.ops.loaded_ops.rank(torch.ones(1, 1)) == 2
    assert dir(module) == ["fill", "first", "label", "new", "ns", "rank_of", "scaled", "with_own"]


def test_plain_functions_and_templates_stay(module):
    x = np.zeros(1, np.float32)
    module["::fill"](x, 3)
    assert module.first(x) == 3


def test_functions_of_tensors_need_no_binding(module):
    x = torch.ones(2)
    assert module.scaled(x, by=3.0).tolist() == module.scaled(x, 3 * x).tolist() == [3, 3]
    assert [each.tolist() for each in module.ns.copies(x, 2)] == [[1, 1]] * 2
    assert (module.label(x, "a"), module.label(None, "a"), module.rank_of(x)) == ("a", "", 1)
    with pytest.raises(hr.CompileError, match=r"with_own.*PYBIND11_MODULE"):
        module["with_own"]


def test_a_gap_names_the_way_out(tmp_path):
    (tmp_path / "gap.cpp").write_text("#include <torch/script.h>\ntorch::jit::Module m;")
    with pytest.raises(hr.CompileError, match=r"cpp_extension\.load.*\n.*jit"):
        hr.load(tmp_path / "gap.cpp")


def test_a_wrapper_that_is_fenced_off_is_left_out():
    fenced = "#ifndef HANDRAIL\n#include <torch/extension.h>\nvoid f(at::Tensor) {}\n#endif\n"
    assert dir(load(source=fenced + "__global__ void k() {}")) == ["k", "new"]


KERNEL = """
#include <ATen/ATen.h>
__global__ void add(float *x, float value) { x[threadIdx.x] += value; }
void add_one(at::Tensor x) { add<<<1, x.numel()>>>(x.data_ptr<float>(), 1); }
"""


@needs_nvcc
def test_kernels_keep_their_signatures():
    assert "add(float *x, float value)" in str(load(source=KERNEL).add.signature)


@needs_nvcc
@pytest.mark.gpu
def test_kernels_and_their_wrappers_run():
    module, x = load(source=KERNEL), torch.zeros(2, device="cuda")
    module.add[1, 2](x, 2)
    module.add_one(x)
    assert x.tolist() == [3, 3]
    with pytest.raises(hr.ArgumentError, match="add"):
        module.add_one(torch.zeros(2))
