"""What a call of an extension is protected from, on the CPU and on a GPU."""

import gc
import threading
import weakref

import pytest

import handrail as hr
from extensions import extension

torch = pytest.importorskip("torch")

HOST = """
#include <thread>
#include <map>
static at::Tensor held;
void hold(at::Tensor x) { held = x; }
double first_held() { return held.data_ptr<float>()[held.numel() - 1]; }
at::Tensor same(at::Tensor x) { return x.contiguous(); }
void fail(at::Tensor x, int how) {
    std::vector<at::Tensor> views = {x.view(-1), x + 1};
    if (how == 0) exit(3);
    if (how == 1) *(volatile int *)nullptr = 1;
    if (how == 2) x.view({7, 7});
    TORCH_CHECK(false, "no ", how);
}
std::vector<at::Tensor> statics(at::Tensor x, at::Tensor passing, bool fails) {
    static at::Tensor plain = x + 1, argument = x;
    thread_local at::Tensor own = x + 2;
    static std::vector<at::Tensor> listed = {x + 3};
    static std::map<int, std::vector<at::Tensor>> cache = {{0, {}}, {1, {}}, {2, {x + 4}}};
    static py::list objects(py::make_tuple(x + 5));
    std::vector<at::Tensor> views = {passing.view(-1)};
    if (fails) abort();
    return {argument, plain, own, listed[0], cache[2][0], objects[0].cast<at::Tensor>()};
}
double sum(at::Tensor x) {
    double total = 0;
    for (int i = 0; i < x.numel(); i++) total += x.data_ptr<float>()[i];
    return total;
}
double first_of(py::list xs) { return xs[0].cast<at::Tensor>().data_ptr<float>()[1]; }
double second(at::Tensor x) {
    return x.contiguous(at::MemoryFormat::ChannelsLast).data_ptr<float>()[1];
}
at::Tensor dense(at::Tensor x, at::Tensor w) { return torch::nn::functional::linear(x, w); }
double strided(at::Tensor x) { return x.data_ptr<float>()[x.stride(0)]; }
double grown(at::Tensor x) {
    auto view = x.view(-1);
    x.resize_({1 << 20}).fill_(4);
    return view.data_ptr<float>()[0] + x.size(0);
}
at::Tensor on_a_thread(at::Tensor x) {
    at::Tensor y = x * 2;
    std::thread([&] { y = y + 1; }).join();
    return y;
}
bool is_index_error(at::Tensor x) {
    try { x[9]; } catch (const c10::IndexError &) { return true; }
    return false;
}
void exit_without_grad() { at::NoGradGuard guard; exit(1); }
std::vector<int64_t> shape(at::Tensor x) { return x.sizes().vec(); }
"""
HOST_NAMES = """hold first_held same fail statics sum strided grown on_a_thread
    shape is_index_error exit_without_grad first_of second dense"""


@pytest.fixture(scope="module")
def host():
    return extension(HOST, functions=HOST_NAMES.split())


@pytest.mark.parametrize(
    ("how", "error", "said"),
    [
        (0, hr.AbortError, r"fail: It called exit\(3\)"),
        (1, hr.MemoryFault, "NULL"),
        (2, RuntimeError, r"shape '\[7, 7\]' is invalid"),
        (3, RuntimeError, "no 3"),
    ],
)
def test_a_failed_call_frees_its_tensors(host, how, error, said):
    x = torch.ones(2, 2)
    watched = weakref.ref(x.untyped_storage())
    with pytest.raises(error, match=said) as caught:
        host.fail(x, how)
    del x, caught
    gc.collect()
    assert watched() is None


def test_only_static_variables_outlast_an_abandoned_call(host):
    passing = torch.ones(2)
    watched = weakref.ref(passing.untyped_storage())
    with pytest.raises(hr.AbortError) as caught:
        host.statics(torch.zeros(1), passing, True)
    del passing, caught
    gc.collect()
    assert watched() is None
    found = host.statics(torch.ones(1), torch.ones(1), False)
    assert [each.item() for each in found] == [0, 1, 2, 3, 4, 5]


def test_a_tensor_that_is_held_follows_changes_from_python(host):
    x = torch.ones(2)
    host.hold(x)
    x.resize_(1 << 20).fill_(5)
    assert host.first_held() == 5
    host.hold(torch.ones(1))


def test_views_follow_a_resize(host):
    assert host.grown(torch.ones(2)) == 4 + (1 << 20)


def test_a_tensor_keeps_its_identity(host):
    x = torch.nn.Parameter(torch.ones(2))
    assert host.same(x) is x


def test_a_subclass_is_a_plain_tensor_to_the_code(host):
    class Marked(torch.Tensor):
        pass

    x = torch.ones(2, 3).T.as_subclass(Marked)
    assert (type(host.same(x)), type(x + 1)) == (torch.Tensor, Marked)


def test_the_code_can_catch_an_error_by_its_class(host):
    assert host.is_index_error(torch.ones(2))


def test_an_abandoned_call_leaves_no_mode_behind(host):
    with pytest.raises(hr.AbortError):
        host.exit_without_grad()
    assert torch.is_grad_enabled()


def test_dropped_strides_are_refused(host):
    x = torch.arange(6.0).view(2, 3)
    assert (host.sum(x), host.strided(x.T)) == (15, 1)
    with pytest.raises(hr.ArgumentError, match=r"sum: \w+ is not contiguous \(shape \(2, 2\)"):
        host.sum(x[:, 1:])
    with pytest.raises(hr.ArgumentError, match="is not contiguous"):
        host.first_of([x.T])


def test_a_memory_format_counts_as_looking_at_strides(host):
    x = torch.arange(8.0).view(1, 2, 2, 2)
    assert host.second(x) == host.second(x.contiguous(memory_format=torch.channels_last)) == 4


def test_linear_needs_no_bias(host):
    assert host.dense(torch.ones(1, 2), torch.ones(3, 2)).tolist() == [[2, 2, 2]]


def test_a_shrunk_storage_is_refused(host):
    x = torch.ones(100)
    x.untyped_storage().resize_(8)
    with pytest.raises(hr.ArgumentError, match="was shrunk"):
        host.sum(x)


@pytest.mark.parametrize(
    "x",
    [
        torch.ones(0, 3),
        torch.ones(()),
        torch.ones((1, 2) * 6),
        torch.ones(2, 3, device="meta"),
        torch.ones(2, 3).to_sparse(),
        torch.ones(4).to(torch.float8_e4m3fn),
    ],
    ids=["empty", "scalar", "many axes", "meta", "sparse", "float8"],
)
def test_unusual_tensors_have_their_shape(host, x):
    assert host.shape(x) == list(x.shape)


def test_threads(host):
    found = []

    def work():
        found.append(all(host.on_a_thread(torch.ones(2)).tolist() == [3, 3] for _ in range(200)))

    threads = [threading.Thread(target=work) for _ in range(4)]
    for each in threads:
        each.start()
    for each in threads:
        each.join()
    assert found == [True] * 4


DEVICE = """
#include <ATen/cuda/CUDAContext.h>
#include <c10/cuda/CUDAGuard.h>
__global__ void add_one(const float *in, float *out, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) out[i] = in[i] + 1;
}
__global__ void copy_four(const float4 *in, float4 *out) { *out = *in; }
at::Tensor next(at::Tensor x, int threads, bool on_current) {
    auto y = at::zeros_like(x);
    add_one<<<(x.numel() + 255) / 256, threads, 0,
              on_current ? at::cuda::getCurrentCUDAStream().stream() : nullptr>>>(
        (const float *)x.data_ptr(), (float *)y.data_ptr(), x.numel());
    return y * 2;
}
at::Tensor packed(at::Tensor x) {
    auto y = at::empty_like(x);
    copy_four<<<1, 1>>>((const float4 *)x.data_ptr(), (float4 *)y.data_ptr());
    return y;
}
double peek(at::Tensor x) {
    at::cuda::CUDAStreamGuard guard(at::cuda::getStreamFromPool());
    auto scratch = at::empty({1 << 20}, x.options());
    return x.data_ptr<float>()[3];
}
"""
DECLARED = """
at::Tensor next(at::Tensor x, int threads, bool on_current);
at::Tensor packed(at::Tensor x);
double peek(at::Tensor x);
"""
COPYING = """
at::Tensor copied(at::Tensor x) {
    auto y = at::zeros_like(x), z = x * 2;
    cudaMemcpyAsync(y.data_ptr(), z.data_ptr(), z.nbytes(), cudaMemcpyDeviceToDevice);
    return y + 1;
}
"""


@pytest.fixture(scope="module")
def device():
    return extension(DECLARED, DEVICE, functions=["next", "packed", "peek"])


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("change", "said"),
    [
        (lambda x: x.cpu(), "x is in host memory"),
        (lambda x: x.double(), r"x has dtype float64, but its pointer was cast to const float \*"),
        (lambda x: x.long(), "x has dtype int64"),
        (lambda x: x.T, "x is not contiguous"),
        (lambda x: x[:, ::2], "x is not contiguous"),
    ],
)
def test_a_slip_is_refused_at_the_launch(device, change, said):
    x = torch.rand(8, 4, device="cuda")
    with pytest.raises(hr.ArgumentError, match=f"next: The launch of add_one did not run.*{said}"):
        device.next(change(x), 256, False)
    assert torch.equal(device.next(x, 256, False), 2 * (x + 1))


@pytest.mark.gpu
def test_a_bad_launch(device):
    with pytest.raises(hr.DeviceError, match="2048 threads"):
        device.next(torch.rand(4, device="cuda"), 2048, True)


@pytest.mark.gpu
@pytest.mark.parametrize(("dtype", "count"), [(torch.float16, 8), (torch.int64, 2)])
def test_packing_passes(device, dtype, count):
    x = torch.arange(count, device="cuda").to(dtype)
    assert torch.equal(device.packed(x), x)


@pytest.mark.gpu
def test_a_host_read_names_the_tensor_and_frees_what_was_made(device):
    x = torch.rand(4, device="cuda")
    before = torch.cuda.memory_allocated()
    with pytest.raises(hr.MemoryFault, match=r"x\[3\].*GPU memory"):
        device.peek(x)
    assert torch.cuda.memory_allocated() == before
    assert torch.cuda.current_stream() == torch.cuda.default_stream()


@pytest.mark.gpu
def test_the_default_stream_is_ordered_with_the_callers(device):
    copying = extension("at::Tensor copied(at::Tensor x);", COPYING, functions=["copied"])
    cases = [(lambda x: device.next(x, 256, False), 8), (copying.copied, 7)]
    for call, expected in cases * 2:
        with torch.cuda.stream(torch.cuda.Stream()):
            x = torch.zeros(1 << 24, device="cuda")
            torch.cuda._sleep(50_000_000)
            assert call(x.fill_(3)).unique().tolist() == [expected]


@pytest.mark.gpu
def test_graph_capture(device):
    x, graph = torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph()
    device.next(x, 256, True)
    with torch.cuda.graph(graph):
        y = device.next(x, 256, True)
        with pytest.raises(hr.ArgumentError, match="getCurrentCUDAStream"):
            device.next(x, 256, False)
    x.fill_(2)
    graph.replay()
    assert y.tolist() == [6] * 4
