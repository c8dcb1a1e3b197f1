"""Stored bundles open in every later release, and nothing that they count on changes unseen."""

import difflib
import json
import os
import platform
import re
import shutil
import zipfile

import numpy as np
import pytest

import bundle_format
import bundles
import driver
import handrail as hr
from handrail._bundles import container, records
from loading import needs_nvcc

CURRENT = bundles.SAMPLES / str(container.FORMAT)
RECORDS = bool(os.environ.get("HANDRAIL_TEST_RECORD"))
# What a bundle does without. Any other field of these classes must be stored.
LEFT_OUT = {
    "Binary": "state instance lacks_gpu needed adds_variables originals",
    "Build": "warnings snapshot obstacle headers",
}


def every(name, *marks):
    """That sample in each format, and as it is built today."""
    foreign = pytest.mark.skipif(platform.machine() != "x86_64", reason="it is for x86-64")
    stored = sorted(bundles.SAMPLES.glob(f"*/{name}.handrail"))
    listed = [pytest.param(x, id=f"format {x.parent.name}", marks=foreign) for x in stored]
    return [*listed, pytest.param(None, id="fresh", marks=marks)]


def differences(path, found):
    recorded = path.read_text().splitlines()
    return "\n".join(difflib.unified_diff(recorded, found, str(path), "now", lineterm="", n=0))


def test_the_format_changes_only_with_its_number():
    pytest.importorskip("torch")
    found = bundle_format.lines()
    if RECORDS and not CURRENT.exists():  # Never again, once there is one.
        made = [bundles.fresh(name) for name in bundles.ARGUMENTS]
        CURRENT.mkdir()
        for each in made:
            shutil.copy(each, CURRENT)
        (CURRENT / "format.txt").write_text("".join(f"{line}\n" for line in found))
    changes = differences(CURRENT / "format.txt", found)
    assert not changes, f"{changes}\nSee 'Changing the format' in docs/bundle-format.md."


def test_every_format_has_its_samples():
    for number in range(1, container.FORMAT + 1):
        for name in bundles.ARGUMENTS:
            comment = zipfile.ZipFile(bundles.SAMPLES / f"{number}/{name}.handrail").comment
            assert comment.startswith(b"handrail bundle %04d " % number)


def test_the_cpu_interface_changes_only_with_its_number():
    path, found = bundles.SAMPLES / "cpu_abi.txt", bundle_format.cpu_lines()
    if RECORDS and not (path.exists() and path.read_text().startswith(f"{found[0]}\n")):
        path.write_text("".join(f"{line}\n" for line in found))
    changes = differences(path, found)
    assert not changes, f"{changes}\nRaise HR_CPU_ABI, and run once with HANDRAIL_TEST_RECORD=1."


def test_no_field_is_forgotten():
    for cls, stored in records.RECORDS.items():
        assert set(cls._fields) == {*stored, *LEFT_OUT.get(cls.__name__, "").split()}


def test_built_code_calls_only_symbols_that_outlast_a_release():
    folders = [bundle_format.PACKAGE / "_compile" / each for each in ("support", "light/include")]
    texts = [bundle_format.code(x) for each in folders for x in each.rglob("*.[ch]")]
    used = {name for text in texts for name in re.findall(r"\bhri_\w+(?=\(|;\n\n#ifdef)", text)}
    assert used == {each.partition("@")[0] for each in bundle_format.linked_symbols()}


def test_the_manual_has_every_field():
    page = (bundles.SAMPLES.parents[3] / "docs" / "bundle-format.md").read_text()
    for cls, fields in records.RECORDS.items():
        (row,) = re.findall(rf"^\| {cls.__name__} \|.*", page, re.M)
        assert set(fields) <= set(re.findall(r"`(\w+)`", row)), cls


def test_it_is_a_zip_of_json_and_code():
    with zipfile.ZipFile(bundles.fresh("kernels")) as archive:
        assert archive.testzip() is None
        bundle = json.loads(archive.read("manifest.json"))["bundle"]
        assert bundle["sources"] == ["kernels.cu", "host.cpp"]
        assert b".target sm_90" in archive.read(bundle["cuda"]["binaries"][0]["ptx"][0])


@pytest.mark.parametrize("path", every("kernels"))
def test_kernels_and_host_code_are_whole(path):
    mod = hr.load(path or bundles.fresh("kernels"), device="cpu")
    x, y = np.arange(8, dtype=np.float32), np.ones(8, np.float32)
    before = int(np.asarray(hr.variable(mod, "calls"))[0])
    x.flags.writeable = False
    mod.ops.axpy.over(8)(x, y, 8)
    assert y.tolist() == (1 + 2.5 * x).tolist()
    assert np.asarray(hr.variable(mod, "calls"))[0] == before + 1
    mod.apply[1, 8]({"data": y, "count": 3}, mod.Mode.Set)
    assert y.tolist() == [3] * 8
    assert (mod.TILE, mod.counter.value, mod.total(np.arange(4.0), 4)) == (4, 7, 6)
    assert (mod.ops.axpy.info.writes, mod.ops.axpy.info.unchecked) == (("y",), ())
    assert str(mod.ops.axpy.signature).endswith("(const float *x, float *y, int n, float a = 2.5f)")

    wide = np.zeros(4, np.int64)
    mod.ramp[1, 8](y)
    mod.ramp.specialize(STEP=3)[1, 4](wide)
    assert (y.tolist(), wide.tolist(), mod.twice(0.1)) == (list(range(8)), [0, 3, 6, 9], 0.2)

    with pytest.raises(hr.ArgumentError, match="x has dtype float64"):
        mod.ops.axpy[1, 8](np.zeros(8), y, 8)
    with pytest.raises(
        hr.BoundsError, match=r"wrote span.data\[8\] at kernels.cu:24, but .* has 8"
    ):
        mod.apply[1, 9]({"data": y, "count": 3}, mod.Mode.Set)
    with pytest.raises(hr.RaceError, match=r"race on tile(.|\n)*kernels.cu:32"):
        mod.reverse[1, 64](np.zeros(64, np.float32), False)
    with pytest.raises(hr.MemoryFault, match=r"host.cpp:11"):
        mod.first(None)
    with pytest.raises(hr.LibraryError, match="no luck"):
        mod.fail()


@pytest.mark.cuda
@pytest.mark.parametrize("path", every("kernels"))
def test_kernels_are_whole_on_a_gpu(path):
    mod = hr.load(path or bundles.fresh("kernels"), device="cuda")
    if driver.REAL and hr._native.gpu_architectures()[0] < 90:
        pytest.skip("it is for sm_90 and later")
    y = driver.DeviceArray.of(np.zeros(4, np.float32))
    mod.ramp[1, 4](y)
    assert y.get().tolist() == [0, 1, 2, 3]
    with pytest.raises(hr.BoundsError, match=r"wrote out\[4\] at kernels.cu:36, but out has 4"):
        mod.ramp[1, 5](y)
        hr.synchronize()


@pytest.mark.parametrize("path", every("extension", needs_nvcc))
def test_an_extension_is_whole(path):
    torch = pytest.importorskip("torch")
    mod = hr.load(path or bundles.fresh("extension"), device="cpu")
    x = torch.arange(4.0)
    assert mod.scale(x, 2.0, 4).tolist() == [0, 2, 4, 6]
    assert mod.row_sums(x.reshape(2, 2)).tolist() == [1, 5]
    with pytest.raises(hr.BoundsError, match=r"read x\[4\] at extension.cu:5"):
        mod.scale(x, 2.0, 5)
    with pytest.raises(hr.DeviceError, match="1024"):
        mod.scale(x, 2.0, 2000)
