"""16-bit numbers, atomics, streams, guards and cuBLAS, in an extension's CUDA code."""

import pytest

torch = pytest.importorskip("torch")

SOURCE = """
#include <ATen/cuda/Atomic.cuh>
#include <ATen/cuda/CUDAContext.h>
#include <ATen/cuda/ApplyGridUtils.cuh>
#include <ATen/cuda/CUDAEvent.h>
#include <ATen/cuda/DeviceUtils.cuh>
#include <ATen/cuda/detail/IndexUtils.cuh>
#include <ATen/cuda/detail/KernelUtils.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAMathCompat.h>
#include <torch/extension.h>

#include <vector>

using at::Tensor;
template <class T> using Matrix = at::PackedTensorAccessor32<T, 2, at::RestrictPtrTraits>;

template <class T> __global__ void arithmetic_kernel(Matrix<T> x, const Matrix<T> y) {
    T &value = x[blockIdx.x][threadIdx.x];
    value *= __ldg(&y[blockIdx.x][threadIdx.x]);
    value = -value / 2 + y[blockIdx.x][threadIdx.x];
}

void arithmetic(const Tensor &x, const Tensor &y) {
    const at::cuda::OptionalCUDAGuard guard(device_of(x));
    AT_DISPATCH_FLOATING_TYPES_AND2(at::kHalf, at::kBFloat16, x.scalar_type(), "arithmetic", [&] {
        arithmetic_kernel<scalar_t><<<x.size(0), x.size(1), 0, at::cuda::getCurrentCUDAStream()>>>(
            x.packed_accessor32<scalar_t, 2, at::RestrictPtrTraits>(),
            y.packed_accessor32<scalar_t, 2, at::RestrictPtrTraits>());
    });
    C10_CUDA_KERNEL_LAUNCH_CHECK();
}

// Neighbours in `out` share a word in the narrow types.
template <class T> __global__ void reduce_kernel(T *out, const T *in, int count) {
    CUDA_KERNEL_LOOP(i, count) {
        CUDA_KERNEL_ASSERT(i >= 0);
        atomicAdd(out, in[i]);
        gpuAtomicMul(out + 1, in[i]);
        gpuAtomicMax(out + 2, in[i]);
        gpuAtomicMin(out + 3, in[i]);
    }
}

void reduce(const Tensor &out, const Tensor &in) {
    const at::cuda::CUDAGuard guard(in.device());
    AT_DISPATCH_ALL_TYPES_AND2(at::kHalf, at::kBFloat16, in.scalar_type(), "reduce", [&] {
        reduce_kernel<<<2, 16, 0, at::cuda::getCurrentCUDAStream()>>>(
            out.data_ptr<scalar_t>(), in.data_ptr<scalar_t>(), static_cast<int>(in.numel()));
    });
}

__global__ void negate_kernel(at::Half *a, at::BFloat16 *b) {
    const __half first = WARP_SHFL_DOWN(a[threadIdx.x], 1);
    const __nv_bfloat16 second = __float2bfloat16(b[threadIdx.x]);
    a[threadIdx.x] = __hneg(first);
    b[threadIdx.x] = __hneg(second);
}

void shift_and_negate(const Tensor &a, const Tensor &b) {
    negate_kernel<<<1, 32, 0, at::cuda::getCurrentCUDAStream()>>>(a.data_ptr<at::Half>(),
                                                                  b.data_ptr<at::BFloat16>());
}

// The current stream; a guard's, and under it the current one and cuBLAS's; the current one again.
std::vector<int64_t> streams() {
    std::vector<int64_t> seen;
    const auto note = [&](cudaStream_t stream) {
        seen.push_back(reinterpret_cast<int64_t>(stream));
    };
    note(at::cuda::getCurrentCUDAStream());
    {
        const at::cuda::CUDAStream other = at::cuda::getStreamFromPool(true);
        const at::cuda::CUDAStreamGuard guard(other);
        cudaStream_t of_handle = nullptr;
        TORCH_CUDABLAS_CHECK(cublasGetStream(at::cuda::getCurrentCUDABlasHandle(), &of_handle));
        note(other);
        note(at::cuda::getCurrentCUDAStream().stream());
        note(of_handle);
        other.synchronize();
    }
    note(at::cuda::getCurrentCUDAStream());
    return seen;
}

using Info = at::cuda::detail::TensorInfo<float, int>;
using Offset = at::cuda::detail::IndexToOffset<float, int, -1>;

// Where the kept axis went, the sizes, and the elements in order.
auto collapsed(const Tensor &t, int kept) {
    Info info = at::cuda::detail::getTensorInfo<float, int>(t);
    const int axis = info.collapseDims(kept);
    std::vector<float> elements;
    for (int i = 0; i < t.numel(); i++)
        elements.push_back(info.data[Offset::get(i, info)]);
    return std::make_tuple(axis, std::vector<int>(info.sizes, info.sizes + info.dims), elements);
}

__global__ void root_kernel(Info info, int count) {
    CUDA_KERNEL_LOOP(i, count) {
        float &value = info.data[Offset::get(i, info)];
        value = c10::cuda::compat::sqrt(c10::cuda::compat::max(value, 0.0f));
    }
}

void root_on_another_stream(const Tensor &t) {
    C10_CUDA_CHECK(c10::cuda::MaybeSetDevice(t.get_device()));
    const at::cuda::CUDAStream other = at::cuda::getStreamFromPool();
    at::cuda::CUDAEvent ready, done;
    ready.record();
    ready.block(other);
    dim3 grid;
    TORCH_CHECK(at::cuda::getApplyGrid(t.numel(), grid, t.get_device()));
    root_kernel<<<grid, at::cuda::getApplyBlock(), 0, other>>>(
        at::cuda::detail::getTensorInfo<float, int>(t), static_cast<int>(t.numel()));
    t.record_stream(other);
    done.record(at::cuda::CUDAStream(other.unwrap()));
    done.block(at::cuda::getCurrentCUDAStream());
}

PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
    m.def("collapsed", collapsed);
    m.def("root_on_another_stream", root_on_another_stream);
    m.def("is_small", [](const Tensor &t) { return at::cuda::detail::canUse32BitIndexMath(t); });
    m.def("tf32", [] { return at::globalContext().allowTF32CuDNN(); });
    m.def("deterministic", [] { return at::globalContext().deterministicAlgorithms(); });
    m.def("alert", [] { at::globalContext().alertNotDeterministic("mine"); });
    m.def("diagonal", [](const Tensor &t, const Tensor &i) {
        c10::List<std::optional<Tensor>> indices, shared = indices;
        shared.push_back(i);
        shared.push_back(indices.get(0));
        return at::index(t, indices);
    });
    m.def("arithmetic", arithmetic);
    m.def("reduce", reduce);
    m.def("shift_and_negate", shift_and_negate);
    m.def("streams", streams);
    m.def("processors", [] { return at::cuda::getCurrentDeviceProperties()->multiProcessorCount; });
    m.def("check", [](int code) { C10_CUDA_CHECK(static_cast<cudaError_t>(code)); });
    m.def("guard", [](const Tensor &t) { const at::cuda::CUDAGuard guard(t.device()); });
}
"""
FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]


@pytest.fixture(scope="module")
def module(extension):
    return extension("", SOURCE)


def test_a_cuda_error_is_raised_as_pytorch_raises_it(module, extension):
    if extension.keywords["headers"] == "torch" and not torch.cuda.is_available():
        pytest.skip("PyTorch's own check needs a real GPU")
    module.check(0)
    with pytest.raises(RuntimeError, match=r"^CUDA error: "):
        module.check(1)


def test_a_cuda_guard_refuses_a_cpu_tensor(module):
    with pytest.raises(RuntimeError, match="CUDA"):
        module.guard(torch.empty(1))


def test_tensor_info_collapses_axes_and_finds_elements(module):
    x = torch.arange(24.0).view(2, 1, 3, 4)
    for t, kept, axis, sizes in [
        (x, -1, -1, [24]),
        (x, 1, 1, [2, 1, 12]),
        (x, 2, 1, [2, 3, 4]),
        (x[..., :3], -1, -1, [6, 3]),
        (x[1, :, :1, 2], -1, 0, [1]),
    ]:
        assert module.collapsed(t, kept) == (axis, sizes, t.flatten().tolist())


def test_32_bit_indices_need_few_elements_and_near_ones(module):
    assert module.is_small(torch.empty(2**31 - 2, device="meta"))
    assert not module.is_small(torch.empty(1).expand(2**31))
    assert not module.is_small(torch.empty_strided((2,), (2**31,), device="meta"))


def test_the_global_context_follows_pytorchs_settings(module, monkeypatch, request):
    for allowed in (False, True):
        monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", allowed)
        assert module.tf32() is allowed
    assert not module.deterministic()
    module.alert()
    request.addfinalizer(lambda: torch._C._set_deterministic_algorithms(False))
    torch._C._set_deterministic_algorithms(True)
    assert module.deterministic()
    with pytest.raises(RuntimeError, match="mine does not have a deterministic implementation"):
        module.alert()


def test_copies_of_a_list_share_their_items(module):
    assert module.diagonal(torch.arange(4).view(2, 2), torch.arange(2)).tolist() == [0, 3]


@pytest.mark.gpu
def test_events_order_work_on_another_stream(module):
    x = torch.randn(50, 60, device="cuda").t()
    expected = x.relu().sqrt()
    module.root_on_another_stream(x)
    torch.testing.assert_close(x, expected)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", FLOATS)
def test_arithmetic_through_packed_accessors(module, dtype):
    x = torch.randn(40, 9, dtype=dtype, device="cuda").t()
    y = torch.randn(9, 40, dtype=dtype, device="cuda")
    expected = -(x * y) / 2 + y
    module.arithmetic(x, y)
    torch.testing.assert_close(x, expected, **({"rtol": 0, "atol": 0} if x.itemsize == 2 else {}))


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_atomics_leave_their_neighbours_alone(module, dtype):
    values = torch.tensor([1] * 50 + [2, 3, 5] + [1] * 47, dtype=dtype, device="cuda")
    out = torch.tensor([77, 0, 1, 0, 9, 77], dtype=dtype, device="cuda")
    module.reduce(out[1:5], values)
    assert out.tolist() == [77, 107, 30, 5, 1, 77]


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", FLOATS)
def test_atomics_keep_nan(module, dtype):
    out = torch.ones(4, dtype=dtype, device="cuda")
    module.reduce(out, torch.tensor([2, torch.nan, 0], dtype=dtype, device="cuda"))
    assert out.isnan().all()


@pytest.mark.gpu
def test_halves_convert_to_and_from_cudas_own(module):
    a = torch.arange(32, dtype=torch.float16, device="cuda")
    b = a.bfloat16()
    module.shift_and_negate(a, b)
    assert (-a).tolist() == [*range(1, 32), 31]
    assert (-b).tolist() == [*range(32)]


@pytest.mark.gpu
def test_a_stream_guard_moves_pytorch_and_cublas_and_puts_the_stream_back(module):
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        before, other, inside, of_handle, after = module.streams()
        assert torch.cuda.current_stream() == stream
    assert before == after == stream.cuda_stream != other
    assert other == inside == of_handle


@pytest.mark.gpu
def test_device_properties(module):
    assert module.processors() == torch.cuda.get_device_properties(0).multi_processor_count
