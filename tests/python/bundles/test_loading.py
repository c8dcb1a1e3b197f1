"""`handrail build`, and hr.load of what it writes."""

import json
import random
import shutil
import subprocess
from unittest import mock

import numpy as np
import pytest

import bundles
import driver
import handrail as hr
from handrail._bundles import container
from handrail._compile import cpu
from handrail._compile.binary.object_file import ObjectFile
from handrail._compile.tools import locate
from loading import needs_nvcc

ONES = "__global__ void ones(float *y) { y[threadIdx.x] = 1; }\n"


def members(path):
    return {k: bytes(v) for k, v in container.unpacked(path.read_bytes(), str(path)).items()}


def edited(folder, change):
    """The sample with another manifest, and a checksum that matches."""
    files = members(bundles.fresh("kernels"))
    manifest = json.loads(files["manifest.json"])
    change(manifest["bundle"])
    path = folder / "edited.handrail"
    path.write_bytes(container.packed(files | {"manifest.json": json.dumps(manifest).encode()}))
    return path


def written(folder, name, text):
    (folder / name).write_text(text)
    return folder / name


def test_it_needs_no_compiler_sources_or_cache(tmp_path, run_python):
    script = f"""
        import sys
        import numpy as np
        import handrail as hr

        def refuse(event, arguments):
            is_source = event == "open" and str(arguments[0]).endswith((".cu", ".cpp"))
            assert not is_source and event != "subprocess.Popen", (event, arguments)

        sys.addaudithook(refuse)
        mod = hr.load({str(shutil.copy(bundles.fresh("kernels"), tmp_path))!r})
        y = np.zeros(4, np.float32)
        mod.ramp[1, 4](y)
        print(y.tolist(), mod.twice(2.0), "nvrtc" in open("/proc/self/maps").read())
        for call in (lambda: mod.ramp[1, 5](y), lambda: mod.first(None)):
            try:
                call()
            except hr.Error as error:
                print(error)
    """
    absent = dict.fromkeys(("PATH", "CUDA_HOME", "HANDRAIL_CACHE_DIR"), "/dev/null/absent")
    said = run_python(script, HANDRAIL_DEVICE="cpu", **absent)
    assert said.startswith("[0.0, 1.0, 2.0, 3.0] 4.0 False\n")
    assert "wrote out[4] at kernels.cu:36" in said
    assert "host.cpp:11" in said


def test_with_no_gpu_it_runs_on_the_cpu(run_python):
    script = f"""
        import numpy as np
        import handrail as hr

        y = np.zeros(2, np.float32)
        hr.load({str(bundles.fresh("kernels"))!r}).ramp[1, 2](y)
        print(y.tolist())
    """
    hidden = {"CUDA_VISIBLE_DEVICES": "", "FAKE_CUDA_DEVICES": "0", "HANDRAIL_DEVICE": "auto"}
    assert run_python(script, **hidden) == "[0.0, 1.0]\n"


def test_any_damage_is_refused(tmp_path):
    whole, path = bundles.fresh("kernels").read_bytes(), tmp_path / "damaged.handrail"
    places = [*random.Random(0).sample(range(len(whole)), 40), *range(len(whole) - 100, len(whole))]
    for at in [0, *places]:
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :])
        with pytest.raises(hr.CompileError, match=r"damaged\.handrail is damaged"):
            hr.load(path)
    for content in (whole[:-1], whole[:4000], whole + b"\n", whole.replace(b"\n", b"\r\n")):
        path.write_bytes(content)
        with pytest.raises(hr.CompileError, match="is damaged"):
            hr.load(path)


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b"", "is not a bundle"),
        (ONES.encode(), "is not a bundle"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (container.packed({"other": b""}, container.FORMAT + 1), "from a newer handrail.*Upgrade"),
        (container.packed({"other": b""}), "manifest is not valid"),
        (container.packed({"manifest.json": b"[1"}), "manifest is not valid"),
    ],
    ids=range(6),
)
def test_other_files_are_refused(tmp_path, content, said):
    (tmp_path / "x.handrail").write_bytes(content)
    with pytest.raises(hr.CompileError, match=said):
        hr.load(tmp_path / "x.handrail")


def test_another_kind_of_machine_is_refused(tmp_path):
    with pytest.raises(hr.CompileError, match="was built for riscv64"):
        hr.load(edited(tmp_path, lambda bundle: bundle.update(machine="riscv64")))


def test_kernels_for_another_cpu_interface_are_translated_again(tmp_path):
    def age(bundle):
        bundle["cpu_abi"], bundle["cpu"]["token"] = 0, "older"
        bundle["cpu"]["binaries"][0]["cpu_libraries"] = ["manifest.json"]

    mod, y = hr.load(edited(tmp_path, age), device="cpu"), np.zeros(64, np.float32)
    mod.ramp[1, 64](y)
    mod.reverse[1, 64](y, True)
    assert y.tolist() == list(range(64))[::-1]
    with pytest.raises(hr.BoundsError, match=r"wrote out\[64\] at kernels.cu:36"):
        mod.ramp[1, 65](y)
    with pytest.raises(hr.RaceError, match=r"kernels\.cu:32"):
        mod.reverse[1, 64](y, False)


def test_what_a_bundle_cannot_change_is_refused(tmp_path):
    path = bundles.fresh("kernels")
    for options in ({"flags": ["-O3"]}, {"arch": "sm_80"}, {"source": ONES}, {"libraries": ["m"]}):
        with pytest.raises(hr.ArgumentError, match=f"{next(iter(options))} cannot change"):
            hr.load(path, **options)
    with pytest.raises(hr.ArgumentError, match="loads by itself"):
        hr.load(path, bundles.SAMPLES / "host.cpp")
    with pytest.raises(hr.ArgumentError, match="cannot be read"):
        hr.load(tmp_path / "missing.handrail")
    with pytest.raises(hr.ArgumentError, match="--bounds off"):
        hr.load(path, bounds="off")
    mod, y = hr.load(path, device="cpu", bounds="all"), np.zeros(4, np.float32)
    with pytest.raises(hr.ArgumentError, match="--bounds writes"):
        mod.ramp.configure(bounds="writes")[1, 4](y)
    only_cpu = edited(tmp_path, lambda bundle: bundle.update(cuda=None))
    with pytest.raises(hr.ArgumentError, match=r'"cuda", but .* has no code for it'):
        hr.load(only_cpu, device="cuda")
    only_gpu = edited(tmp_path, lambda bundle: bundle.update(cpu=None))
    with pytest.raises(hr.ArgumentError, match=r'"cpu", but .* has no code for it'):
        hr.load(only_gpu, device="cpu")


def test_a_template_has_only_its_instances():
    ramp = hr.load(bundles.fresh("kernels"), device="cpu").ramp
    wide = np.zeros(2, np.int64)
    for each in (ramp.specialize(np.int64, 3), ramp.specialize("long", STEP=3)):
        wide[:] = 0
        each[1, 2](wide)
        assert wide.tolist() == [0, 3]
    assert str(ramp.specialize("float")[1, 1].signature).startswith("__global__ void ramp<float")
    with pytest.raises(hr.ArgumentError, match=r"--instantiate 'ramp<double, 2>'. It has:\n"):
        ramp.specialize("double", 2)
    for array in (wide, np.zeros(2)):  # The first has an instance, but not for the default STEP.
        with pytest.raises(hr.ArgumentError, match="bundle has no instance of ramp for"):
            ramp[1, 2](array)


@pytest.mark.cuda
def test_later_gpus_run_the_ptx_with_its_checks(tmp_path):
    if driver.REAL and hr._native.gpu_architectures()[0] < 90:
        pytest.skip("needs sm_90 or later")
    # Each architecture has other checks, so those of the wrong one would not do.
    source = """__global__ void ones(float *x, float *y) {
        #if __CUDA_ARCH__ < 800
        x[threadIdx.x] = 75;
        #endif
        y[threadIdx.x] = __CUDA_ARCH__;
    }"""
    arguments = written(tmp_path, "ones.cu", source), "--arch=sm_80,sm_75", "--device=cuda"
    mod = hr.load(bundles.build(tmp_path / "x.handrail", *arguments))
    x, y = (driver.DeviceArray.of(np.zeros(each, np.float32)) for each in (1, 2))
    mod.ones[1, 2](x, y)
    assert y.get().tolist() == [800, 800]
    with pytest.raises(hr.BoundsError, match=r"wrote y\[2\] at ones.cu:5"):
        mod.ones[1, 3](x, y)
        hr.synchronize()


@pytest.mark.fake
def test_an_earlier_gpu_is_refused(tmp_path):
    arguments = written(tmp_path, "ones.cu", ONES), "--arch=sm_100", "--device=cuda"
    mod = hr.load(bundles.build(tmp_path / "x.handrail", *arguments))
    with pytest.raises(hr.DeviceError, match=r"not built for cuda:0, which is sm_90.*--arch"):
        mod.ones[1, 1](driver.DeviceArray.of(np.zeros(1, np.float32)))


@pytest.fixture(scope="module")
def launcher(tmp_path_factory):
    folder = tmp_path_factory.mktemp("launcher")
    text = "template <class T> __global__ void fill(T *y) { y[threadIdx.x] = 1; }\n"
    text += "void run(float *y, int n) { fill<<<1, n>>>(y); }\n"
    options = "--arch=sm_75,sm_80", "--device=cuda", "--instantiate=fill<int>"
    return bundles.build(folder / "x.handrail", written(folder, "run.cu", text), *options)


@needs_nvcc
def test_host_code_holds_checked_binaries_and_ptx(launcher, tmp_path):
    library = members(launcher)["0.so"]
    assert ObjectFile(library).dynamic("runpath") == ObjectFile(library).dynamic("rpath") == []
    assert "fill<int>(int *y)" in bundles.command("inspect", launcher)[1]
    tool = shutil.which("cuobjdump") or pytest.skip("needs cuobjdump")
    (tmp_path / "library.so").write_bytes(library)
    listed = subprocess.check_output([tool, "-lelf", tmp_path / "library.so"], text=True)
    ptx = subprocess.check_output([tool, "-ptx", tmp_path / "library.so"], text=True)
    assert "sm_75" in listed and "sm_80" in listed
    assert ptx.count(".target") == 1 and ".target sm_80" in ptx and "__hr_bounds" in ptx


@needs_nvcc
@pytest.mark.gpu
def test_host_code_launches_on_any_later_gpu(launcher):
    mod, y = hr.load(launcher), driver.DeviceArray.of(np.zeros(2, np.float32))
    mod.run(y, 2)
    assert y.get().tolist() == [1, 1]
    with pytest.raises(hr.BoundsError, match=r"wrote y\[2\]"):
        mod.run(y, 3)
        hr.synchronize()


def test_a_shared_library_is_found_beside_the_bundle(tmp_path):
    made, moved = tmp_path / "made", tmp_path / "moved"
    made.mkdir(), moved.mkdir()
    inner = written(made, "inner.c", "int inner(void) { return 42; }")
    outer = written(made, "outer.c", "int inner(void); int outer(void) { return inner(); }")
    command = [locate.host_compiler("c"), "-shared", "-fPIC", inner, "-o", made / "libbeside.so"]
    arguments = outer, "-l", made / "libbeside.so"
    subprocess.run(command, check=True)
    status, said = bundles.command("build", *arguments, "-o", moved / "x.handrail")
    assert status == 1 and "-Wl,-soname,libbeside.so" in said and not list(moved.iterdir())
    subprocess.run([*command, "-Wl,-soname,libbeside.so"], check=True)
    path = bundles.build(moved / "x.handrail", *arguments)
    with pytest.raises(hr.CompileError, match=r"needs libbeside\.so, which was not found"):
        hr.load(path)
    shutil.move(made / "libbeside.so", moved)
    assert hr.load(path).outer() == 42


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["-o", "x.so"], 2, "End its name in .handrail"),
        (["--arch", "sm_80,hopper"], 2, "arch is 'hopper'"),
        (["--instantiate", "twice"], 2, "Name an instance"),
        (["--instantiate", "twice<int>; f<int>"], 2, "Name an instance"),
        (["--instantiate", "thrice<int>"], 2, "There is no template thrice. The files have: twice"),
        (["--instantiate", "twice<Missing>"], 1, "Missing"),
    ],
)
def test_a_failed_build_leaves_the_earlier_file(tmp_path, monkeypatch, arguments, status, said):
    monkeypatch.chdir(tmp_path)
    output = written(tmp_path, "x.handrail", "earlier")
    found = bundles.command("build", bundles.SAMPLES / "host.cpp", "-o", output, *arguments)
    assert found[0] == status and said in found[1]
    assert list(tmp_path.iterdir()) == [output] and output.read_text() == "earlier"


def test_code_that_only_gpus_can_have_names_the_option(tmp_path):
    source = written(tmp_path, "unbuilt.cu", ONES)
    with mock.patch.object(cpu, "build", side_effect=hr.CompileError("no C compiler")):
        status, said = bundles.command(
            "build", source, "--arch=sm_90", "-o", tmp_path / "x.handrail"
        )
    assert status == 1 and "--device cuda" in said and "no C compiler" in said


def test_the_command_says_what_it_made(tmp_path):
    arguments = *bundles.ARGUMENTS["kernels"], "-o", tmp_path / "x.handrail"
    said = bundles.command("build", *arguments)[1]
    assert said.endswith("x.handrail has code for sm_90, any GPU after sm_90, the CPU.\n")
    assert (tmp_path / "x.handrail").read_bytes() == bundles.fresh("kernels").read_bytes()
    said = bundles.command("build", bundles.SAMPLES / "host.cpp", "-o", tmp_path / "x.handrail")[1]
    assert "twice has no instance. To call it, add --instantiate 'twice<...>'" in said
