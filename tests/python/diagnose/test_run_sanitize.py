"""`handrail run --sanitize`. With no GPU, a stand-in runs the command and writes a given log."""

import importlib.util
import signal
from pathlib import Path

import pytest

from binaries import SOURCES, handrail, line_of, nvcc, program
from handrail._diagnose.run.sanitizer_log import summarise

STAND_IN = """
import os, subprocess, sys
words, options = sys.argv[1:], {}
while words[0].startswith("--"):
    options[words[0]], words = words[1], words[2:]
if "REFUSE" not in os.environ:
    subprocess.run(words, env=os.environ | {"OPTIONS": str(options)})
with open(options["--log-file"] % (), "w") as log:
    log.write(os.environ["LOG"])
"""


def log(*lines):
    return "".join(f"========= {line}\n" for line in ["COMPUTE-SANITIZER", *lines])


def overrun(thread, place="scale(float *)+0x70 in /src/scale.cu:3"):
    return [
        "Invalid __global__ write of size 4 bytes",
        f"    at {place}",
        f"    by thread ({thread},0,0) in block (3,0,0)",
        "    Access to 0x7f2e00000190 is out of bounds",
        "    and is 1 bytes after the nearest allocation at 0x7f2e00000000 of size 400 bytes",
        "    Saved host backtrace up to driver entry point at kernel launch time",
        "        Host Frame: launch(float*) [0x9544] in /src/scale.so",
        "        Host Frame: __call__ in /env/lib/python3.12/site-packages/torch/_ops.py:1255",
        "        Host Frame: step in /src/train.py:12",
        "        Host Frame: <module> in /src/train.py:20",
        "",
    ]


def race(severity):
    return [
        f"{severity}: Race reported between Write access at sum(int *)+0x70 in a.cu:4",
        "    and Read access at sum(int *)+0x90 in a.cu:5 [124 hazards]",
        "",
        "RACECHECK SUMMARY: 1 hazard displayed (1 error, 0 warnings)",
    ]


FAILED_CALL = [
    'Program hit cudaErrorInvalidConfiguration (error 9) due to "invalid configuration argument" '
    "on CUDA API call to cudaLaunchKernel.",
    "    Saved host backtrace up to driver entry point at error",
    "        Host Frame: <module> in /src/train.py:7",
    "",
]
CLEAN = log("ERROR SUMMARY: 0 errors")
OVERRUNS = log(*overrun(4), *overrun(5), *FAILED_CALL, "ERROR SUMMARY: 3 errors")


def test_errors_are_grouped_by_place():
    assert summarise(OVERRUNS) == (
        "compute-sanitizer found 2 errors on the GPU.\n\n"
        "Invalid __global__ write of size 4 bytes at scale(float *) in /src/scale.cu:3, 2 times\n"
        "  first by thread (4,0,0) in block (3,0,0)\n"
        "  Access to 0x7f2e00000190 is out of bounds and is 1 bytes after the nearest allocation "
        "at 0x7f2e00000000 of size 400 bytes\n"
        "  launched from /src/train.py:12, in step",
        True,
    )


@pytest.mark.parametrize(
    ("text", "expected", "failed"),
    [
        (CLEAN, "found no errors", False),
        (log(*overrun(0, "scale(float *)+0x70")), "-lineinfo", True),
        (log(*overrun(0, "0x70 in /src/a.cu:3:scale(float *)")), "at /src/a.cu:3:scale", True),
        (log(*overrun(0), "ERROR SUMMARY: 9 errors were not printed. Use"), "left 9 more", True),
        (
            log(*FAILED_CALL, "ERROR SUMMARY: 1 error"),
            "cudaLaunchKernel gave cudaErrorInvalidConfiguration at /src/train.py:7",
            False,
        ),
        (
            log("Error: Target application terminated before first instrumented API call"),
            "saw no CUDA call",
            False,
        ),
        (log("Error: Device not supported.", "ERROR SUMMARY: 1 error"), "not supported", True),
        (
            log("Error: process didn't terminate successfully", "    The application may have"),
            "could not check everything",
            True,
        ),
        (log("A kind of error that is new", "ERROR SUMMARY: 1 error"), "could not check", True),
        ("", "could not check", True),
        (log("RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)"), "no errors", False),
        (log("RACECHECK SUMMARY: 1 hazard displayed (1 error, 0 warnings)"), "could not", True),
        (log(*race("Warning")), "Race reported between Write access at sum(int *) in", True),
        (log(*race("Error")), "a.cu:4, 1 time\n  and Read access at sum(int *) in a.cu:5", True),
        (
            log("Barrier error detected. Divergent thread(s) in warp.", *overrun(0)[1:3]),
            "in warp. at scale(float *) in /src/scale.cu:3, 1 time\n  first by thread (0,0,0)",
            True,
        ),
    ],
)
def test_summaries(text, expected, failed):
    summary = summarise(text)
    assert expected in summary.text
    assert summary.failed == failed


@pytest.fixture
def sanitize(tmp_path):
    """Runs a script under the real compute-sanitizer, or under the stand-in if LOG is given."""
    temporary = tmp_path / "100%"
    temporary.mkdir()

    def run(text, *arguments, before=(), **options):
        if "LOG" in options:
            stand_in = program(tmp_path / "bin" / "compute-sanitizer", STAND_IN)
            options["CUDA_HOME"] = stand_in.parents[1]
            options["TMPDIR"] = temporary
        (tmp_path / "script.py").write_text(text)
        options.setdefault("TMPDIR", tmp_path)
        return handrail("run", "--sanitize", *before, tmp_path / "script.py", *arguments, **options)

    return run


def test_streams_and_arguments_pass_with_caching_off(sanitize, tmp_path):
    (tmp_path / "cupy").mkdir()
    (tmp_path / "cupy" / "__init__.py").write_text("class cuda:\n    set_allocator = print")
    done = sanitize(
        "import importlib.util, os, sys\n"
        "importlib.util.find_spec('cupy')\n"
        "import cupy\n"
        "print(sys.argv[1:], input(), os.environ['PYTORCH_NO_CUDA_MEMORY_CACHING'])\n"
        "print(os.environ['XLA_PYTHON_CLIENT_ALLOCATOR'])",
        "--tool",
        "a b",
        stdin="input",
        LOG=CLEAN,
    )
    assert (done.returncode, done.stdout) == (0, "None\n['--tool', 'a b'] input 1\nplatform\n")
    assert not list((tmp_path / "100%").iterdir())


@pytest.mark.parametrize(
    ("text", "status"),
    [("pass", 1), ("raise SystemExit(7)", 7), ("import os; os.abort()", -signal.SIGABRT)],
)
def test_errors_keep_the_log_and_fail_a_script_that_succeeded(sanitize, text, status):
    done = sanitize(text, LOG=OVERRUNS)
    assert done.returncode == status
    assert "found 2 errors" in done.stderr
    assert ("handrail: SIGABRT" in done.stderr) == (status < 0)
    assert Path(done.stderr.rpartition("report is in ")[2].strip()).read_text() == OVERRUNS


def test_another_tool(sanitize):
    script = "import os; print(os.environ['OPTIONS'])"
    done = sanitize(script, before=["--tool", "racecheck"], LOG=log(*race("Error")))
    assert "'--tool': 'racecheck'" in done.stdout
    assert "--padding" not in done.stdout
    assert (done.returncode, "racecheck.log" in done.stderr) == (1, True)
    done = sanitize(script, before=["racecheck"], LOG=CLEAN)
    assert (done.returncode, "--tool racecheck" in done.stderr) == (2, True)


def test_a_sanitizer_that_skips_the_script_is_a_failure(sanitize):
    done = sanitize("pass", LOG=CLEAN, REFUSE=1)
    assert done.returncode == 1
    assert "did not run the script" in done.stderr


def test_a_missing_sanitizer(sanitize, tmp_path):
    done = sanitize("pass", PATH=tmp_path, CUDA_HOME=tmp_path)
    assert done.returncode == 1
    assert "--sanitize needs compute-sanitizer" in done.stderr


ALLOCATIONS = {
    "torch": "import torch; x = torch.ones(100, device='cuda'); address = x.data_ptr()",
    "cupy": "import cupy; x = cupy.empty(100, 'float32'); address = x.data.ptr",
}


@pytest.mark.gpu
@pytest.mark.parametrize(("framework", "count"), [("torch", 100), ("cupy", 100), ("cupy", 96)])
def test_the_real_sanitizer_sees_through_the_allocator(sanitize, tmp_path, framework, count):
    """100 elements take 128 threads, whose excess stays inside a cached block."""
    if not importlib.util.find_spec(framework):
        pytest.skip(f"needs {framework}")
    source = SOURCES / "scale.cu"
    library = nvcc(tmp_path / "scale.so", "-shared", "-lineinfo", "-arch=native", source)
    done = sanitize(
        f"{ALLOCATIONS[framework]}\n"
        "import ctypes, os, sys\n"
        "scale = ctypes.CDLL(sys.argv[1]).scale\n"
        "lost = scale(ctypes.c_void_p(address), ctypes.c_float(2), int(input()))\n"
        "print('finished', flush=True)\n"
        "if lost: os._exit(0)  # freeing fails once the context is lost\n",
        library,
        stdin=str(count),
    )
    assert done.stdout == "finished\n", done.stderr
    if count % 32 == 0:
        assert (done.returncode, "found no errors" in done.stderr) == (0, True), done.stderr
        return
    assert done.returncode == 1, done.stderr
    assert "Invalid __global__ read of size 4 bytes at scale_kernel" in done.stderr
    assert line_of(source, "the kernel's access") in done.stderr
    assert "of size 400 bytes" in done.stderr
    assert "script.py:4" in done.stderr
