"""Virtual environments that know nothing of the checkout, and the programs that run in them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import driver

HERE = Path(__file__).parent
UV = [sys.executable, "-m", "uv"]
# For the builds beside the wheel's, which test only what is installed where. It is 5x as quick.
UNOPTIMISED = "-DCMAKE_C_FLAGS_RELEASE=-O0 -Dalways_inline=unused"
_HIDDEN = ("PYTHON", "HANDRAIL_", "LD_", "CONDA_", "VIRTUAL_ENV", "MYPYPATH", "MAKE", "MFLAGS")


def run(*command, cwd=None, statuses=(0,), **changes):
    """Runs a program, which must end with one of `statuses`."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(_HIDDEN)}
    changes = {name: str(value) for name, value in changes.items()}
    done = subprocess.run(
        command,
        cwd=cwd,
        env=inherited | {"UV_PYTHON_DOWNLOADS": "never", "UV_HTTP_TIMEOUT": "300"} | changes,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=1800,
        check=False,
    )
    assert done.returncode in statuses, f"{command}\n{done.stdout}{done.stderr}"
    return done


def program(name):
    return shutil.which(name) or pytest.skip(f"needs {name}")


def some_gpu():
    """The variables that give a process a GPU that computes: a real one, or else the fake."""
    if not driver.REAL and not driver.FAKE:
        pytest.skip("needs a GPU, or a C++ compiler for the fake CUDA")
    return {} if driver.REAL else {"HANDRAIL_LIBRARY_PATH": driver.FAKE_FOLDER}


class Environment:
    """A new virtual environment, with a working folder that holds a copy of user/."""

    def __init__(self, folder, python=None):
        self.prefix, self.work = folder / "venv", folder / "work"
        self.python = self.prefix / "bin" / "python"
        run(
            *UV,
            "venv",
            "--no-project",
            "--python",
            python or sys.executable,
            self.prefix,
            cwd=folder,
        )
        shutil.copytree(HERE / "user", self.work)

    @property
    def site(self):
        [folder] = self.prefix.glob("lib/python*/site-packages")
        return folder

    def install(self, *arguments, pins="newest.txt"):
        """Installs with uv, which links large wheels from its cache."""
        constraints = ["--constraints", HERE / "pins" / pins]
        self.run(*UV, "pip", "install", "--python", self.python, *constraints, *arguments)
        return self

    def pip_install(self, requirement):
        self.install("pip")
        command = [self.python, "-m", "pip", "install", "--no-compile", requirement]
        self.run(*command, SKBUILD_CMAKE_ARGS=UNOPTIMISED)
        return self

    def run(self, *command, **options):
        cache = {"HANDRAIL_CACHE_DIR": self.work / "cache"}
        return run(*command, cwd=self.work, **cache | options)

    def handrail(self, *arguments, **options):
        return self.run(self.prefix / "bin" / "handrail", *arguments, **options)

    def main_job(self, device="cpu", launcher=(), **options):
        """Runs user/main_job.py, and gives the files that were in its memory."""
        done = self.run(*launcher, self.python, "main_job.py", device, **options)
        return {Path(line) for line in done.stdout.splitlines()}


def named(files, start):
    return {each for each in files if each.name.startswith(start)}
