"""Builds bundles from the sources of the stored samples."""

import contextlib
import functools
import io
import tempfile
from pathlib import Path

import loading
from handrail import _cli

SAMPLES = Path(__file__).parents[1] / "bundles" / "samples"
ARGUMENTS = {
    "kernels": [
        *(SAMPLES / name for name in ("kernels.cu", "host.cpp")),
        "--arch=sm_90",
        *(f"--instantiate={x}" for x in ("ramp<float>", "ramp<int64_t, 3>", "twice<double>")),
    ],
    "extension": [SAMPLES / "extension.cu", "--device=cpu"],
}
_folder = tempfile.TemporaryDirectory(prefix="handrail-bundles-")


def command(*arguments):
    """The exit status of `handrail`, and all that it printed."""
    loading.real_nvrtc()
    said = io.StringIO()
    with contextlib.redirect_stdout(said), contextlib.redirect_stderr(said):
        return _cli.main(list(map(str, arguments))), said.getvalue()


def build(output, *arguments):
    status, said = command("build", *arguments, "-o", output)
    assert status == 0, said
    return Path(output)


@functools.cache
def fresh(name):
    """A sample, as this release builds it."""
    return build(Path(_folder.name, f"{name}.handrail"), *ARGUMENTS[name])
