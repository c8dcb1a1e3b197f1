"""What loaded code computes on a GPU, with each framework's arrays and streams."""

import numpy as np
import pytest

import backends
import handrail as hr
import loading
from loading import needs_nvcc

pytestmark = pytest.mark.cuda

BUSY_CYCLES = 100_000_000  # keeps a stream busy for longer than the host takes to queue a call


@pytest.fixture(scope="module")
def mod():
    return loading.kernels()


def real(name):
    return pytest.param(name, marks=pytest.mark.gpu)


@pytest.fixture(params=[real("torch")])
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=["interface", real("torch"), real("cupy")])
def gpu(request):
    if request.param == "interface":
        return backends.Interface()
    return backends.Torch("cuda") if request.param == "torch" else backends.CuPy()


def floats(values):
    return np.array(values, np.float32)


def test_axpy(mod, gpu):
    x, y = gpu.put(floats(range(1000))), gpu.put(floats([1] * 1000))
    mod.axpy.over(y.shape)(x, y, 2.0, 1000)
    np.testing.assert_array_equal(gpu.get(y), 2 * np.arange(1000) + 1)


def test_jax_arrays_are_only_read(mod, torch):
    x, y = backends.Jax("gpu").put(floats([1, 2])), torch.zeros(2, device="cuda")
    with pytest.raises(hr.ArgumentError, match="to is read-only or immutable"):
        mod.copy[1, 2](y, x, 2)
    mod.copy[1, 2](x, y, 2)
    assert y.tolist() == [1, 2]


def test_scalars_structs_and_vectors(mod, gpu):
    out = gpu.put(np.zeros(11))
    mod.scalars[1, 1](out, True, 255, -2, -(1 << 40), 2, 0.1, 1.5, -2.5, (3, 4), mod.DOWN)
    assert gpu.get(out).tolist() == [1, 255, -2, -(1 << 40), 2, 0.1, 1.5, -2.5, 3, 4, -1]
    x, y = gpu.put(floats([2, 4, 6, 8])), gpu.put(floats([0] * 4))
    mod.run_job[1, 1]((1, 0.5, x, (1, 3), mod.Mode.Negate), y)
    mod.twice4[1, 1](y)
    assert gpu.get(y).tolist() == [0, -2, -4, 0]


def test_over_covers_an_image(mod, gpu):
    out = gpu.put(np.full((64, 33), -1, np.int32))
    mod.image.index2d.over(out.shape)(out, *out.shape)
    np.testing.assert_array_equal(gpu.get(out).ravel(), np.arange(64 * 33))


def test_static_overloads_and_large_shared_memory(mod, gpu):
    n = 25 << 10
    x = gpu.put(floats(range(n)))
    mod.reverse.configure(grid=1, block=256, shared=4 * n)(x, n)
    mod.fill[1, 1](x, 7)
    np.testing.assert_array_equal(gpu.get(x), [7.5, *range(n - 2, -1, -1)])


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float64"])
def test_a_template(mod, torch, name):
    x = torch.arange(8, device="cuda").to(getattr(torch, name))
    out = torch.zeros_like(x)
    mod.scale[1, 32](x, out, 0.5, torch.tensor([8], device="cuda"))
    assert torch.equal(out, x / 2)


def test_variables_reach_kernels_and_instances(mod, torch):
    table, counter = hr.variable(mod, "table"), hr.variable(mod, "counter")
    out = torch.zeros(4, device="cuda")
    try:
        table[:], counter[0] = [[5, 6], [7, 8]], 100
        mod.look_up[1, 4](out)
        assert out.tolist() == [5, 6, 7, 8]
        mod.count_by.specialize("float", 32)[1, 4](out)
        assert (out.tolist(), counter[0]) == ([5, 37, 69, 101], 108)
    finally:
        table[:] = [[1, 2], [3, 4]]


def test_a_list_of_arrays_and_pinned_memory(torch):
    mod = hr.load(source="__global__ void mark(int **rows) { *rows[threadIdx.x] = threadIdx.x; }")
    rows = [torch.full((1,), 9, dtype=torch.int32, device="cuda") for _ in range(2)]
    rows.append(torch.zeros(1, dtype=torch.int32).pin_memory())
    mod.mark[1, 3](rows)
    assert [row.item() for row in reversed(rows)] == [2, 1, 0]


def test_a_side_stream_with_a_temporary(mod, torch):
    x, y = torch.zeros(2, 256, device="cuda")
    mod.axpy[1, 256](x, y, 0, 256)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(BUSY_CYCLES)
        x.fill_(3)
        mod.axpy[1, 256](x + 1, y, 2, 256)
        torch.full_like(x, -1)  # takes the temporary's memory
        assert y.tolist() == [8] * 256


def test_a_named_stream_is_ordered_with_the_current_one(mod, torch):
    cupy = pytest.importorskip("cupy")
    for stream in (torch.cuda.Stream(), cupy.cuda.Stream(non_blocking=True)):
        x, y = torch.zeros(2, 4, device="cuda")
        torch.cuda._sleep(BUSY_CYCLES)
        x.fill_(3)
        mod.axpy.configure(1, 4, stream=stream)(x, y, 1, 4)
        assert y.tolist() == [3] * 4


def test_a_graph_captures_the_first_launch(torch):
    mod = hr.load(source="__global__ void bump(float *x) { x[threadIdx.x] += 1; }")
    x, graph = torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        mod.bump[1, 4](x)
    graph.replay()
    graph.replay()
    assert x.tolist() == [2] * 4


@needs_nvcc
def test_a_launcher_on_a_side_stream(torch):
    mod = loading.launchers()
    values, out = torch.zeros(2, 3, device="cuda")
    indices = torch.tensor([2, 0, 1], dtype=torch.int32, device="cuda")
    ramp = torch.arange(3.0, device="cuda")
    hr.variable(mod, "offset")[0] = 10
    try:
        mod.launch_gather(values, indices, out, 3)
        torch.cuda.synchronize()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(BUSY_CYCLES)
            values.copy_(ramp)
            mod.launch_gather(values, indices, out, 3)
            assert mod.element(out, 0) == 12
            assert out.tolist() == [12, 10, 11]
            mod.gather[1, 3](out, indices, values, 3)
            assert values.tolist() == [21, 22, 20]
    finally:
        hr.variable(mod, "offset")[0] = 0


@needs_nvcc
def test_a_launcher_opts_in_and_is_captured(torch):
    mod, out, graph = loading.launchers(), torch.zeros(4, device="cuda"), torch.cuda.CUDAGraph()
    mod.launch_fill(out, 1, 4, 4, 100 << 10)
    with torch.cuda.graph(graph):
        mod.fill_on(out, 2, 4, None)
    assert out.tolist() == [1] * 4
    graph.replay()
    assert out.tolist() == [2] * 4
    with pytest.raises(hr.BoundsError, match=r"x\[5\]"):
        mod.element(out, 5)
