"""Host code on the CPU device. What a GPU's runtime must agree with also runs on one."""

import numpy as np
import pytest

import handrail as hr
import loading
from loading import SOURCES, load, needs_nvcc

pytestmark = needs_nvcc

ROUTES = ["CHEVRONS", "PLAIN", "EXTENDED", "COOPERATIVE", "NESTED"]


@pytest.fixture(scope="module")
def mod():
    return load(SOURCES / "runtime.cu", device="cpu")


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def either(request):
    return load(SOURCES / "runtime.cu", device=request.param)


def ints(values):
    return np.array(values, np.int32)


def array_for(module, values):
    return ints(values) if module._request.on_cpu else loading.device(values, np.int32)


@pytest.mark.parametrize("name", ["symbols", "kinds_of_memory", "errors", "events", "properties"])
def test_code_that_checks_itself(either, name):
    assert either[name]() == 0


def test_copies(either):
    out = ints([0] * 100)
    assert either.round_trip(ints(range(100)), out, 100) == 0
    assert out.tolist() == [0, *range(11, 110)]
    assert either.crop(ints(range(20)), out) == 0
    assert out[:6].tolist() == [6, 7, -1, 11, 12, -1]
    volume = ints(range(27)).reshape(3, 3, 3)
    assert either.crop_volume(volume, out) == 0
    assert out[:8].tolist() == volume[1:, 1:, 1:].ravel().tolist()


@pytest.mark.parametrize("route", ROUTES)
def test_every_way_to_launch_runs_and_is_checked(either, route):
    x = array_for(either, [1, 2, 3])
    either.add_by(either[route], x, 10, 3, 32)
    assert hr.view(x).to_numpy().tolist() == [11, 12, 13]
    with pytest.raises(hr.DeviceError, match="The launch of add did not run: block has 2000"):
        either.add_by(either[route], x, 10, 3, 2000)


def test_launches_from_a_thread_and_a_constructor(mod):
    x = ints([1, 2, 3])
    mod.add_by(mod.THREAD, x, 10, 3, 32)
    assert (x.tolist(), mod.launched_while_loading()) == ([11, 12, 13], 42)


@pytest.mark.parametrize("name", ["add_to_stack", "add_to_freed"])
def test_a_pointer_that_no_kernel_could_use(mod, name):
    with pytest.raises(
        hr.ArgumentError, match=r"parameter x is given 0x.*host memory or no memory"
    ):
        mod[name]()


def test_a_race_names_its_launch(mod):
    x = ints(range(64))
    with pytest.raises(hr.RaceError, match=r"race: In its launch of swap_halves: .*staged\["):
        mod.race(x, True)
    with hr.checked(), pytest.raises(hr.RaceError, match=r"bump: Two threads race on x\[0\]"):
        mod.race(x, False)


def test_copies_stay_inside_arrays_and_allocations(mod):
    source, both = ints(range(8)), ints([-1] * 8)
    with pytest.raises(hr.BoundsError, match=r"cudaMemcpy of 20 bytes at to\[0\] leaves to"):
        mod.copy_through(source, both[:4], 32, 20)
    with pytest.raises(hr.BoundsError, match="20 bytes at offset 0 passes the end of a 16-byte"):
        mod.copy_through(source, both, 16, 20)
    assert both.tolist() == [-1] * 8


def test_what_needs_a_gpu_is_refused_by_name(mod):
    with pytest.raises(hr.DeviceError, match="cudaGraphCreate needs a GPU"):
        mod.make_graph()
    with pytest.raises(hr.DeviceError, match="cudaStreamBeginCapture needs a GPU"):
        mod.capture(None)


def test_a_later_instance_shares_the_variables(mod):
    tally = hr.variable(mod, "tally")[0]
    try:
        assert mod.weigh_later.specialize("short")(9) == 9
        assert (hr.variable(mod, "weights")[0], hr.variable(mod, "total")[0]) == (9, 9)
        assert hr.variable(mod, "tally")[0] == tally + 1
    finally:
        hr.variable(mod, "weights")[0] = 1


def test_files_keep_their_namesakes_apart_on_per_thread_streams(tmp_path):
    for name, value in {"first": 1, "second": 2}.items():
        (tmp_path / f"{name}.cu").write_text(f"""
            static __constant__ int base;
            static __global__ void put(int *x) {{ *x = base + {value}; }}
            void {name}(int *x, int given) {{
                if (given) cudaMemcpyToSymbolAsync(base, &given, 4);
                put<<<1, 1>>>(x);
                cudaStreamSynchronize(0);
            }}""")
    files = tmp_path / "first.cu", tmp_path / "second.cu"
    mod, x = load(*files, device="cpu", flags=["--default-stream=per-thread"]), ints([0, 0, 0])
    mod.first(x[0:], 10)
    mod.second(x[1:], 20)
    mod.first(x[2:], 0)
    assert x.tolist() == [11, 22, 11]


def test_device_code_that_is_linked_across_files(tmp_path):
    (tmp_path / "a.cu").write_text(
        "__device__ int base = 4; __device__ int f(int x) { return 2*x; }"
    )
    (tmp_path / "b.cu").write_text("""
        extern __device__ int base;
        __device__ int f(int x);
        __global__ void put(int *x) { *x = f(base); }
        void launch(int *x) { put<<<1, 1>>>(x); }""")
    mod, x = (
        load(tmp_path / "a.cu", tmp_path / "b.cu", device="cpu", flags=["-rdc=true"]),
        ints([0]),
    )
    mod.launch(x)
    assert x[0] == 8


def test_cpp_alone_with_a_vendors_library(tmp_path):
    (tmp_path / "a.cpp").write_text("""
        #include <cuda_runtime.h>
        extern "C" int cublasCreate_v2(void **), cublasSscal_v2(void *, int, float *, float *, int);
        int clear(float *x) { void *h; return cublasCreate_v2(&h) + cudaMemset(x, 0, 4); }
        int scale(float *x) { return cublasSscal_v2(nullptr, 1, x, x, 1); }""")
    mod, x = load(tmp_path / "a.cpp", libraries=["cublas"], device="cpu"), np.ones(2, np.float32)
    assert (mod.clear(x), x.tolist()) == (0, [0, 1])
    with pytest.raises(hr.DeviceError, match="cublasSscal_v2 needs a GPU"):
        mod.scale(x)


def test_thrust():
    mod = load(
        source="""
        #include <thrust/device_vector.h>
        #include <thrust/scan.h>
        int running_total(const int *x, int *out, int n) {
            thrust::device_vector<int> values(x, x + n);
            thrust::inclusive_scan(values.begin(), values.end(), values.begin());
            thrust::copy(values.begin(), values.end(), out);
            return values.back();
        }""",
        device="cpu",
    )
    x = np.random.default_rng(0).integers(-9, 10, 20_000, np.int32)
    out = np.zeros_like(x)
    assert mod.running_total(x, out, len(x)) == x.sum()
    np.testing.assert_array_equal(out, x.cumsum())
