"""Runs a script under one of compute-sanitizer's tools."""

import resource
import shutil
import signal
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from handrail._compile.tools import locate
from handrail._diagnose.run import launch, sanitizer_log, waiter
from handrail.errors import Error

# Inside a framework's large cached block, an access past the end of an array looks valid, and
# a new array looks initialised.
_NO_CACHING = {
    "PYTORCH_NO_CUDA_MEMORY_CACHING": "1",
    "XLA_PYTHON_CLIENT_ALLOCATOR": "platform",
    "TF_GPU_ALLOCATOR": "cuda_malloc",
    "_HANDRAIL_RUN_SANITIZE": "1",  # for CuPy
}
_OPTIONS = {
    "--target-processes": "all",
    "--launch-timeout": "0",  # a script may compile for minutes before it starts CUDA
    "--print-limit": "1000",
    "--strip-paths": "no",
}
_FOR_MEMCHECK = {"--padding": "256"}  # keeps a short overrun out of the next allocation


def _sanitizer() -> str:
    if found := locate.find_sanitizer():
        return found
    raise Error(
        "--sanitize needs compute-sanitizer, which is neither in the toolkit nor on PATH. "
        "Install the CUDA toolkit, or `conda install -c conda-forge cuda-sanitizer-api`."
    )


def run(tool: str, script: str, arguments: Sequence[str], variables: dict[str, str]) -> int:
    """Gives the script's status, or 1 if that is 0 and the check failed or found errors."""
    options = {"--tool": tool, **_OPTIONS, **(_FOR_MEMCHECK if tool == "memcheck" else {})}
    command = [_sanitizer(), *(word for option in options.items() for word in option)]
    environment = variables | (_NO_CACHING if tool in ("memcheck", "initcheck") else {})
    folder = Path(tempfile.mkdtemp(prefix="handrail-sanitize-"))
    log, status_file = folder / f"{tool}.log", folder / "status"
    command += ["--log-file", str(log).replace("%", "%%")]
    command += [sys.executable, "-I", waiter.__file__, str(status_file)]
    own_status = waiter.wait_for([*command, *launch.command(script, arguments)], environment)

    summary = sanitizer_log.summarise(log.read_text(errors="replace") if log.exists() else "")
    print(f"\nhandrail: {summary.text}", file=sys.stderr)
    if status_file.exists():
        status = int(status_file.read_text())
        status_file.unlink()
    else:
        print("compute-sanitizer did not run the script to its end.", file=sys.stderr)
        status = own_status or 1
    if summary.failed and log.exists():
        print(f"The full report is in {log}", file=sys.stderr)
    else:
        shutil.rmtree(folder)
    if status < 0:
        _die_by(-status)
    return status or int(summary.failed)


def _die_by(number: int) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a core of this process would mislead
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
