"""Modules and functions reach other processes, with their settings."""

import copy
import inspect
import os
import pickle

import numpy as np
import pytest

import bundles
import handrail as hr
import loading

SOURCE = """
#include "step.h"
namespace ns {
__global__ void add(float *x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) x[i] += STEP;
}
}
__global__ void shape(unsigned *out) {
    out[0] = gridDim.x, out[1] = gridDim.y, out[2] = gridDim.z;
    out[3] = blockDim.x, out[4] = blockDim.y, out[5] = blockDim.z;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(out[6]));
}
template <class T, int N> __global__ void fill(T *x) { x[threadIdx.x] = N; }
template __global__ void fill<float, 5>(float *);
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("pickling")
    (made / "step.h").write_text("#define STEP 2\n")
    (made / "add.cu").write_text(SOURCE)
    return made


@pytest.fixture(scope="module")
def mod(folder):
    return loading.load(folder / "add.cu", device="cpu")


def again(value):
    return pickle.loads(pickle.dumps(value))


def elsewhere(run_python, folder, value, script):
    (folder / "sent").write_bytes(pickle.dumps(value))
    start = "import pickle, numpy as np, handrail as hr\n"
    start += f"def received(): return pickle.load(open({str(folder / 'sent')!r}, 'rb'))\n"
    return run_python(start + inspect.cleandoc(script), **loading.real_nvrtc())


@pytest.mark.parametrize(
    "configured",
    [
        lambda f: f[(2, 3), 4],
        lambda f: f.over(300),
        lambda f: f.over((9, 1)),
        lambda f: f.over((1, 1, 40)),
        lambda f: f.over((3, 5), block=(2, 2)),
        lambda f: f.over((9, 1)).configure(grid=2, shared=48),
        lambda f: f.configure(block=7).over(20),
    ],
)
def test_a_launch_keeps_its_shape(mod, configured):
    function, seen = configured(mod.shape), np.zeros((2, 7), np.uint32)
    function(seen[0])
    again(function)(seen[1])
    assert seen[0].any() and seen[0].tolist() == seen[1].tolist()


def test_every_option_of_configure_is_kept(mod):
    given = {"check": False, "guard": False, "bounds": "writes", "cooperative": True}
    given |= {"cluster": (2, 1, 1)}
    settings = again(mod.shape.configure(**given))._settings()
    assert set(settings) == {"over", *inspect.signature(mod.shape.configure).parameters}
    assert settings.items() >= given.items()


def test_a_stream_is_refused_but_copied(mod):
    function = mod.shape.configure(stream=hr.address(64))
    with pytest.raises(hr.ArgumentError, match="shape has a stream"):
        pickle.dumps(function)
    assert copy.deepcopy([function, mod]) == [function, mod]
    assert again(mod.shape.configure(stream=None))._settings()["stream"] is None


def test_another_process_has_the_same_code_and_checks(mod, folder, run_python):
    safe = mod.ns.add.declare(sizes={"x": "n"}).declare(sizes={"x": 2})[1, 4]
    sent = [
        mod,
        mod.ns,
        safe,
        mod.fill.specialize(np.float32, N=5)[1, 1],
        hr.bind("m", "math.h").cos,
    ]
    script = """
        mod, ns, safe, fill, cos = received()
        x = np.zeros(3, np.float32)
        mod.ns.add[1, 4](x, 3), ns.add[1, 4](x, 2), safe(x, 3), fill(x)
        print(x.tolist(), cos(0), received()[0] is mod)
        for arguments in ((x, 4), (x[:1], 1)):
            try:
                safe(*arguments)
            except hr.ArgumentError as error:
                print(str(error).partition(".")[0])
    """
    assert elsewhere(run_python, folder, sent, script).splitlines() == [
        "[5.0, 6.0, 4.0] 1.0 True",
        "ns::add: x has 3 elements, but it needs n = 4",
        "ns::add: x has 1 elements, but it needs 2 = 2",
    ]


def test_the_source_travels_and_a_changed_header_is_refused(tmp_path, run_python):
    (tmp_path / "a.h").write_text("#define A 1\n")
    (tmp_path / "a.c").write_text('#include "a.h"\nint a(void) { return A; }')
    function = hr.load(tmp_path / "a.c").a
    (tmp_path / "a.c").unlink()
    script = f"""
        import pathlib
        header = pathlib.Path({str(tmp_path / "a.h")!r})
        for change in (lambda: header.write_text("#define A 2"), header.unlink):
            change()
            try:
                received()
            except hr.CompileError as error:
                print(str(error).partition("which ")[2].partition(".")[0])
        header.write_text("#define A 1\\n")
        print(received()())
    """
    said = elsewhere(run_python, tmp_path, function, script).splitlines()
    assert said == ["has changed since the module was loaded", "is missing here", "1"]


def test_a_bundle_travels_whole(tmp_path, run_python):
    path = tmp_path / "gone.handrail"
    path.write_bytes(bundles.fresh("kernels").read_bytes())
    twice = hr.load(path, device="cpu").twice
    path.unlink()
    assert elsewhere(run_python, tmp_path, twice, "print(received()(4.0))") == "8.0\n"


def test_a_stored_pickle_opens():
    """It is of hr.load(source=..., device="cpu").fill.specialize(3).declare(...).over(2)."""
    loading.real_nvrtc()
    function = pickle.loads((bundles.SAMPLES / "function.pickle").read_bytes())
    x = np.zeros(2, np.int32)
    function(x, 2)
    assert x.tolist() == [3, 3]
    with pytest.raises(hr.ArgumentError, match="needs n = 3"):
        function(x, 3)


def test_a_kernel_runs_in_map_blocks_on_a_cluster(mod):
    distributed, da = pytest.importorskip("distributed"), pytest.importorskip("dask.array")
    add = mod.ns.add

    def added(block):
        out = block.copy()
        add.over(out.shape)(out, out.size)
        out[0] = os.getpid()
        return out

    x = np.random.default_rng(0).random((4, 100), np.float32)
    options = {"n_workers": 1, "host": "127.0.0.1", "dashboard_address": None}
    options["env"] = loading.real_nvrtc()
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        blocks = da.from_array(x.ravel(), 100).map_blocks(added, meta=x[0, :0])
        found = blocks.compute().reshape(x.shape)
        assert set(found[:, 0]) == set(client.run(os.getpid).values())
    np.testing.assert_array_equal(found[:, 1:], x[:, 1:] + 2)


def test_spawned_data_loaders_get_kernels_and_extensions(mod, folder, run_python):
    pytest.importorskip("torch")
    from handrail.cpp_extension import load_inline

    code = "at::Tensor twice(at::Tensor x) { return x + x; }"
    inline = load_inline("pickled", code, functions=["twice"], headers="light")
    (folder / "samples.py").write_text(
        "import torch\n"
        "class Samples(list):\n"
        "    def __getitem__(self, at):\n"
        "        add, inline, twice = self.code\n"
        "        add(x := torch.full((1,), float(at)), 1)\n"
        "        return twice(inline.twice(x))\n"
    )
    script = f"""
        import sys, torch
        sys.path.append({str(folder)!r})
        from samples import Samples
        samples = Samples(range(3))
        samples.code = received()
        options = dict(num_workers=1, multiprocessing_context="spawn")
        print([each.item() for each in torch.utils.data.DataLoader(samples, **options)])
    """
    sent = mod.ns.add[1, 1], inline, inline.twice
    assert elsewhere(run_python, folder, sent, script) == "[8.0, 12.0, 16.0]\n"
