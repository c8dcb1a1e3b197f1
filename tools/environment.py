"""Prints the path of a Python that has what a make target needs.

That is this interpreter if it already has it all, which needs no network. Otherwise it is .venv,
which is created and filled with pip as required. Usage: environment.py [GROUP ...], where a group
is one of pyproject.toml's dependency groups.
"""

import ctypes.util
import importlib.metadata
import operator
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"


def requirements(groups: list[str]) -> list[str]:
    """The package's own requirements, those of the groups, and the build's."""
    import tomllib

    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wanted: list[str] = [*project["project"]["dependencies"], "cmake"]
    for group in groups:
        wanted += project["dependency-groups"][group]
    if has_driver() and not any(map(is_installed, ("nvidia-cublas", "nvidia-cublas-cu12"))):
        has_toolkit = shutil.which("nvcc") and ctypes.util.find_library("cublas")
        wanted += [] if has_toolkit else project["project"]["optional-dependencies"][cuda_extra()]
    elif {"demo", "test"} & set(groups) and not (has_driver() or has_nvrtc()):
        extra = project["project"]["optional-dependencies"]["cu13"]  # for kernels on the CPU
        wanted += [each for each in extra if "cublas" not in each]
    return wanted


def has_nvrtc() -> bool:
    """Whether a wheel or a toolkit provides it."""
    in_wheel = any(map(is_installed, ("nvidia-cuda-nvrtc", "nvidia-cuda-nvrtc-cu12")))
    return in_wheel or bool(ctypes.util.find_library("nvrtc"))


def has_driver() -> bool:
    """Whether this machine has an NVIDIA driver."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def cuda_extra() -> str:
    """The extra that suits the driver."""
    version = ctypes.c_int()
    ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    return "cu13" if version.value >= 13000 else "cu12"


def satisfies(version: str, bounds: str) -> bool:
    """For bounds such as ">=13,<14". `packaging` would do this, but may not be installed yet."""
    comparisons = {">=": operator.ge, "<": operator.lt, "==": operator.eq}
    have = [int(number) for number in re.findall(r"\d+", version)]
    for sign, bound in re.findall(r"([<>=!~]+)([\d.]+)", bounds):
        wanted = [int(number) for number in bound.split(".")]
        if not comparisons[sign]((have + [0] * len(wanted))[: len(wanted)], wanted):
            return False
    return True


def is_installed(requirement: str) -> bool:
    """Whether this interpreter has a requirement, or the system has what stands in for it."""
    name = re.split(r"[<>=!~ ]", requirement)[0]
    stand_ins: dict[str, Callable[[], object]] = {
        "cmake": lambda: shutil.which("cmake"),
        "scipy-openblas32": lambda: ctypes.util.find_library("openblas"),
        "opencv-python-headless": lambda: is_installed("opencv-python"),
    }
    try:
        version = importlib.metadata.version(name)
    except importlib.metadata.PackageNotFoundError:
        return name in stand_ins and bool(stand_ins[name]())
    return satisfies(version, requirement.removeprefix(name))


def main(groups: list[str]) -> int:
    """Prints the interpreter, or explains on standard error why there is none."""
    if sys.version_info < (3, 11):  # noqa: UP036 - this runs before anything has checked
        sys.exit("handrail needs Python 3.11 or later. Name one: make PYTHON=python3.12 ...")
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        sys.exit("Python's headers are missing. Install them (Debian: apt install python3-dev).")
    missing = [each for each in requirements(groups) if not is_installed(each)]
    if missing and Path(sys.prefix) != VENV:
        python = VENV / "bin" / "python"
        if not (VENV / "bin" / "pip").exists():
            subprocess.run([sys.executable, "-m", "venv", VENV], check=True, stdout=sys.stderr)
        return subprocess.run([python, __file__, *groups], check=False).returncode
    if missing:
        print("Installing into .venv:", *missing, file=sys.stderr)
        install = [sys.executable, "-m", "pip", "install", "--quiet", *missing]
        if subprocess.run(install, check=False, stdout=sys.stderr).returncode:
            sys.exit("pip could not install them. With no network, install them beforehand.")
    print(sys.executable)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
