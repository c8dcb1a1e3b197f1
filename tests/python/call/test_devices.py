"""The choice of where kernels run, and calls of kernels on the CPU."""

import numpy as np
import pytest

import handrail as hr
import loading
from loading import load

TWICE = "__global__ void twice(float *x) { x[threadIdx.x] *= 2; }"
NO_GPU = {"HANDRAIL_LIBRARY_PATH": "", "CUDA_VISIBLE_DEVICES": "", "HANDRAIL_DEVICE": ""}


@pytest.fixture(scope="module")
def mod():
    return loading.kernels("cpu")


def floats(values):
    return np.array(values, np.float32)


def test_with_no_gpu_the_cpu_stands_in_and_that_is_said_once():
    loading.real_nvrtc()
    script = f"""if True:
        import sys, numpy as np, handrail as hr
        x = np.ones(2, np.float32)
        hr.load(source={TWICE!r}, device="cpu").twice[1, 2](x)
        print("chosen", file=sys.stderr)
        hr.load(source={TWICE!r}).twice[1, 2](x)
        hr.load(source={TWICE!r}, arch=["sm_80", "sm_90"]).twice[1, 2](x)
        print(x.tolist())
    """
    done = loading.python(
        "-W", "error", "-c", script, **NO_GPU, CXX="missing", CUDA_HOME="/missing"
    )
    assert done.stdout == "[8.0, 8.0]\n", done.stderr
    first, second = done.stderr.splitlines()
    assert first == "chosen" and "kernels run on the CPU" in second and "No GPU" in second


@pytest.mark.cuda
def test_with_a_gpu_host_arrays_are_refused():
    with pytest.raises(hr.ArgumentError, match=r'x is in host memory.*device="cpu"'):
        load(source=TWICE).twice[1, 2](floats([1, 2]))


@pytest.mark.fake
def test_naming_the_architecture_leaves_cuda_unstarted(run_python):
    script = f"""
        import os, handrail as hr
        assert not hr.load(source={TWICE!r}, arch="sm_90")._request.on_cpu
        if os.fork() == 0:
            import loading
            hr.load(source={TWICE!r}, arch="sm_90").twice[1, 1](loading.device([1]))
            os._exit(0)
        print(os.wait()[1])
    """
    assert run_python(script, **loading.real_nvrtc()) == "0\n"


@pytest.mark.cuda
def test_the_variable_sets_the_default(monkeypatch):
    monkeypatch.setenv("HANDRAIL_DEVICE", "cpu")
    x = floats([1, 2])
    load(source=TWICE).twice[1, 2](x)
    assert x.tolist() == [2, 4]
    with pytest.raises(hr.ArgumentError, match="x is in host memory"):
        load(source=TWICE, device="cuda").twice[1, 2](x)


def test_an_unknown_device(monkeypatch):
    with pytest.raises(hr.ArgumentError, match=r"device is 'cuda:1'.*arrays of each call"):
        hr.load(source=TWICE, device="cuda:1")
    monkeypatch.setenv("HANDRAIL_DEVICE", "gpu")
    with pytest.raises(hr.ArgumentError, match="HANDRAIL_DEVICE is 'gpu'"):
        hr.load(source=TWICE)


@pytest.mark.cuda
def test_the_cpu_refuses_what_is_on_a_gpu(mod, tmp_path):
    y = floats([0, 0])
    with pytest.raises(hr.ArgumentError, match=r'x is on cuda:0, but.*CPU.*device="cuda"'):
        mod.axpy[1, 2](loading.device([1, 2]), y, 2, 2)
    (tmp_path / "a.c").write_text("void clear(float *x) { *x = 0; }")
    with pytest.raises(hr.ArgumentError, match="x is on cuda:0"):
        hr.load(tmp_path / "a.c", device="cpu").clear(loading.device([1]))


def test_arguments_of_every_kind(mod):
    out = np.zeros(11)
    mod.scalars[1, 1](out, True, 255, -2, -(1 << 40), 2, 0.1, 1.5, -2.5, (3, 4), mod.DOWN)
    assert out.tolist() == [1, 255, -2, -(1 << 40), 2, 0.1, 1.5, -2.5, 3, 4, -1]
    x, y = floats([2, 4, 6, 8]), floats([0] * 4)
    mod.run_job[1, 1]((1, 0.5, x, (1, 3), mod.Mode.Negate), y)
    mod.twice4[1, 1](y)
    mod.axpy.declare(device=["x"]).over(2)(x, y, 1, 2)
    assert y.tolist() == [2, 2, -4, 0]


def test_the_limits_are_a_gpus(mod):
    out = np.zeros(200, np.int32)
    mod.narrow.over(200)(out, 200)
    assert out.tolist() == list(range(200))
    with pytest.raises(hr.ArgumentError, match="this kernel's limit is 64"):
        mod.narrow[1, 65](out, 200)


def test_variables_reach_kernels_and_later_instances(mod):
    table, counter, out = hr.variable(mod, "table"), hr.variable(mod, "counter"), floats([0] * 4)
    assert (table.device, table.to_numpy().tolist()) == ("cpu", [[1, 2], [3, 4]])
    table[:], counter[0] = [[5, 6], [7, 8]], 100
    mod.look_up[1, 4](out)
    assert out.tolist() == [5, 6, 7, 8]
    mod.count_by.specialize("float", 32)[1, 4](out)
    assert (out.tolist(), counter[0]) == ([5, 37, 69, 101], 108)
    with pytest.raises(hr.ArgumentError, match="this module runs on the CPU"):
        hr.variable(mod, "table", "cuda:0")


def test_a_list_a_deduced_template_and_variables_of_each_build():
    source = """
        __device__ int calls;
        template <class T> __global__ void put(T *x) { *x = ++calls; }
        __global__ void mark(int **rows) { *rows[threadIdx.x] = threadIdx.x; }
    """
    first, second = (load(source=source, device="cpu", flags=[f"-DX={n}"]) for n in (1, 2))
    rows, x = [np.full(1, 9, np.int32) for _ in range(3)], np.zeros(1, np.int16)
    first.mark[1, 3](rows)
    first.put[1, 1](x)
    assert [*map(int, np.concatenate([*rows, x]))] == [0, 1, 2, 1]
    assert [hr.variable(each, "calls")[0] for each in (first, second)] == [1, 0]
