"""Kernels that host code launches."""

import functools

import numpy as np
import pytest

import driver
import handrail as hr
import loading

pytestmark = loading.needs_nvcc

PATH = loading.SOURCES / "overrunning_launchers.cu"


@functools.cache
def _launchers(place):
    return place.load(PATH) if place.device == "cpu" else loading.load_with_runtime(PATH)


@pytest.fixture
def launchers(place):
    return _launchers(place)


def test_a_pointer_into_an_array_is_checked_against_all_of_it(place, launchers):
    y, after, _ = place.in_a_row(np.zeros(6, np.float32), np.zeros(6, np.float32))
    place.run(launchers.launch, y, 4, -3)
    said = r"^poke wrote y\[6\] at overrunning_launchers.cu:7, but y has 6 elements \(.*out\)"
    with pytest.raises(hr.BoundsError, match=said):
        place.run(launchers.launch, y, 4, 2)
    assert place.get(y).tolist() == [0, 1, 0, 0, 0, 0]
    assert not place.get(after).any()


def test_the_end_of_an_array_is_not_taken_for_the_start_of_the_next(place, launchers):
    x, following, _ = place.in_a_row(np.float32([1, 2, 3]), np.float32([4, 5]))
    y = place.zeros(1)
    for other in (following, y):
        place.run(launchers.launch_from_end, y, x, other, 3, 2)
        assert place.get(y)[0] == 2


def test_memory_that_host_code_has_allocated(place, launchers):
    place.run(launchers.allocate, 7, 6)
    with pytest.raises(hr.BoundsError, match=r"out\[7\] .* 7 elements \(as host code allocated"):
        place.run(launchers.allocate, 7, 7)


def test_a_table_that_host_code_has_made(place, launchers):
    y = place.zeros(2)
    for which, name, count in [(0, "y", 2), (1, "pointer", 5)]:
        place.run(launchers.tabulate, y, which, count - 1)
        with pytest.raises(hr.BoundsError, match=rf"through wrote {name}\[{count}\]"):
            place.run(launchers.tabulate, y, which, count)


def test_a_launch_from_the_codes_own_thread(place, launchers):
    place.run(launchers.launch_on_thread, place.zeros(1), 2)
    with pytest.raises(hr.BoundsError, match=r"poke wrote out\[3\]"):
        place.run(launchers.launch_on_thread, place.zeros(1), 3)


def test_configure_reaches_its_launches(place, launchers):
    y, after, _ = place.in_a_row(np.zeros(1, np.float32), np.zeros(1, np.float32))
    place.run(launchers.launch.configure(bounds="off"), y, 0, 1)
    assert place.get(after)[0] == 1


@pytest.mark.gpu
def test_a_graph_that_host_code_builds():
    module = hr.load(
        source="""
        __global__ void poke(float *y, int index) { y[index] = 1; }
        void run(float *y, int index) {
            void *values[] = {&y, &index};
            cudaKernelNodeParams node = {(void *)poke, 1, 1, 0, values};
            cudaGraph_t graph; cudaGraphNode_t added; cudaGraphExec_t ready;
            cudaGraphCreate(&graph, 0);
            cudaGraphAddKernelNode(&added, graph, nullptr, 0, &node);
            cudaGraphInstantiateWithFlags(&ready, graph, 0);
            cudaGraphLaunch(ready, 0);
            cudaDeviceSynchronize();
        }"""
    )
    y = driver.DeviceArray.of(np.zeros(2, np.float32))
    module.run(y, 1)
    with pytest.raises(hr.BoundsError, match=r"y\[2\]"):
        module.run(y, 2)
    assert y.get().tolist() == [0, 1]


def test_kernels_that_could_miss_their_extents_are_left_unchanged(tmp_path):
    for name, code in [("a", "y[0] = 1"), ("b", "y[0] = y[threadIdx.x]")]:
        (tmp_path / f"{name}.cu").write_text(
            f"static __global__ void twin(float *y) {{ {code}; }}\n"
            f"__global__ void own_{name}(float *y) {{ *y = 1; }}\n"
            f"void {name}(float *y) {{ twin<<<1, 1>>>(y); }}\n"
        )
    module = hr.load(tmp_path / "a.cu", tmp_path / "b.cu", device="cpu")
    reasons = {x.symbol: x.unchecked for x in module._build.binaries[0].checks}
    assert reasons.pop("_Z4twinPf") == ("all: another kernel has its name",)
    assert set(reasons.values()) == {()}
    y = np.zeros(1, np.float32)
    module.a(y), module.b(y)
    assert y[0] == 1
    source = """__global__ void k(float *y) { *y = 1; }
        void *handle() { cudaFunction_t f; cudaGetFuncBySymbol(&f, (void *)k); return f; }"""
    (checks,) = hr.load(source=source, device="cuda", arch="sm_90")._build.binaries[0].checks
    assert checks.unchecked == ("all: the host code calls cudaGetFuncBySymbol",)
