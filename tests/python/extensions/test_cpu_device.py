"""Extensions whose kernels run on the CPU, on tensors that pass for CUDA ones."""

import signal
from unittest import mock

import pytest

import extensions
import handrail as hr
from handrail import _native

torch = pytest.importorskip("torch")

CUDA = """
#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/CUDAEvent.h>
#include <c10/cuda/CUDAGuard.h>
#include <torch/extension.h>

using at::Tensor;

__global__ void scale_kernel(const float *x, float *y, float factor) {
    y[threadIdx.x] = factor * x[threadIdx.x];
}

Tensor launch(const Tensor &x, float factor) {
    auto y = torch::empty(x.sizes(), torch::device(torch::kCUDA));
    scale_kernel<<<1, x.numel(), 0, at::cuda::getCurrentCUDAStream()>>>(
        (float *)x.data_ptr(), y.data_ptr<float>(), factor);
    C10_CUDA_KERNEL_LAUNCH_CHECK();
    return y;
}

Tensor checked(const Tensor &x) {
    TORCH_CHECK(x.is_cuda(), "x must be a CUDA tensor");
    TORCH_CHECK(x.dim() == 1, "x must have one axis");
    const at::cuda::CUDAGuard guard(x.device());
    return launch(x, 2);
}

Tensor asserted(const Tensor &x) { assert(x.is_cuda()); return launch(x, 2); }
Tensor unchecked(const Tensor &x) { cudaSetDevice(x.get_device()); return launch(x, 2); }
Tensor dispatched(const Tensor &x) { return x.is_cuda() ? launch(x, 2) : x * 3; }
Tensor on_host(const Tensor &x) { return x * (x.is_cuda() ? 0 : 3); }
Tensor checked_late(Tensor x) { return checked(x.add_(1)); }

std::vector<bool> places(const Tensor &x, const std::vector<Tensor> &more) {
    static Tensor kept = x.clone();
    Tensor host = x.cpu(), pinned = torch::empty({1}, at::TensorOptions().pinned_memory(true));
    host.zero_();
    std::vector<bool> found;
    for (const Tensor &each : {more[0], x + 1, x.unbind()[0], at::cat({x, x}), at::empty_like(x),
                               at::ones({1}, x.options()), host.cuda(), kept, (x + 0).resize_(9),
                               host, host + 1, at::ones({1}), pinned, host.pin_memory()})
        found.push_back(each.is_cuda() && each.device() == x.device());
    return found;
}

bool surroundings(const Tensor &x) {
    const auto first = at::cuda::getCurrentCUDAStream(), side = at::cuda::getStreamFromPool();
    at::cuda::CUDAEvent done;
    {
        const at::cuda::CUDAStreamGuard guard(side);
        TORCH_CHECK(at::cuda::getCurrentCUDAStream() == side && side != first);
        x.record_stream(side);
        done.record();
    }
    done.block(first);
    torch::cuda::synchronize();
    return at::cuda::getCurrentCUDAStream() == first && done.query() &&
           at::cuda::getCurrentDeviceProperties()->warpSize == 32 && at::cuda::getNumGPUs() == 1;
}

__global__ void spin_kernel(volatile float *x) { while (*x > 0) {} }
Tensor spin(const Tensor &x) { spin_kernel<<<1, 1>>>(x.data_ptr<float>()); return x + 1; }

void second_gpu() { at::empty({1}, at::Device(at::kCUDA, 1)); }

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
#define DEF(name) m.def(#name, name);
    DEF(checked) DEF(asserted) DEF(unchecked) DEF(dispatched) DEF(checked_late) DEF(places)
    DEF(surroundings) DEF(second_gpu) DEF(spin)
}
TORCH_LIBRARY(SPACE, m) {
    for (const char *name : {"only_cuda", "both", "cpu_later"}) {
        m.def(std::string(name) + "(Tensor x) -> Tensor");
        m.impl(name, torch::kCUDA, checked);
    }
    m.impl("both", torch::kCPU, on_host);
}
"""


def build(device):
    return extensions.extension(
        "", CUDA.replace("SPACE", f"on_{device}"), device=device, no_implicit_headers=True
    )


@pytest.fixture(scope="module")
def chosen():
    return build("cpu")


@pytest.fixture(scope="module")
def automatic():
    with mock.patch.object(_native, "missing_gpu", return_value="No GPU is usable."):
        return build("auto")


def ones():
    return torch.ones(2)


@pytest.mark.parametrize("name", ["checked", "asserted", "unchecked"])
def test_cpu_tensors_reach_the_kernel(chosen, automatic, name):
    for module in (chosen, automatic, automatic):
        result = getattr(module, name)(ones())
        assert (result.tolist(), result.device.type) == ([2, 2], "cpu")


def test_the_checks_hold(chosen, automatic):
    for module in (chosen, automatic):
        with pytest.raises(RuntimeError, match="x must have one axis"):
            module.checked(torch.ones(2, 2))
        with pytest.raises(hr.ArgumentError, match="x has dtype float64, but its pointer was cast"):
            module.checked(ones().double())
        with pytest.raises(hr.DeviceError, match="block has 2000 threads"):
            module.checked(torch.ones(2000))


def test_an_extensions_own_cpu_code_stays_unless_the_cpu_is_chosen(chosen, automatic):
    assert automatic.dispatched(ones()).tolist() == [3, 3]
    assert chosen.dispatched(ones()).tolist() == [2, 2]
    assert torch.ops.on_auto.both(ones()).tolist() == [3, 3]
    assert torch.ops.on_cpu.both(ones()).tolist() == [2, 2]


@pytest.mark.filterwarnings("ignore:Warning only once")
def test_an_operator_for_cuda_serves_until_python_has_its_own(automatic):
    assert torch.ops.on_auto.only_cuda(ones()).tolist() == [2, 2]
    torch.library.register_kernel("on_auto::cpu_later", "cpu", lambda x: x * 5)
    assert torch.ops.on_auto.cpu_later(ones()).tolist() == [5, 5]


def test_a_call_that_has_written_is_not_repeated(automatic):
    x = ones()
    with pytest.raises(RuntimeError, match="x must be a CUDA tensor"):
        automatic.checked_late(x)
    assert x.tolist() == [2, 2]


def test_tensors_are_where_they_would_be_with_a_gpu(chosen):
    x = ones()
    for _ in range(2):
        assert chosen.places(x, [x]) == [True] * 9 + [False] * 5
    assert x.tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="There is no cuda:1"):
        chosen.second_gpu()


def test_streams_guards_events_and_properties(chosen):
    assert chosen.surroundings(ones())


def test_ctrl_c_is_not_lost_in_a_later_operation(chosen):
    earlier = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            chosen.spin(ones())
    finally:
        signal.signal(signal.SIGALRM, earlier)


def test_code_with_no_cuda_sees_cpu_tensors():
    code = "bool is_cuda(at::Tensor x) { return x.is_cuda(); }"
    assert not extensions.extension(code, functions=["is_cuda"], device="cpu").is_cuda(ones())


def test_pytorchs_builder_cannot_serve():
    with pytest.raises(hr.ArgumentError, match="only with the light headers"):
        extensions.extension("", "// a kernel", headers="torch", device="cpu")
    with pytest.raises(hr.CompileError, match="only with the light headers"):
        extensions.extension("", "// a kernel", headers="auto", device="cpu", with_sycl=True)
