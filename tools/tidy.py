"""Runs clang-tidy on every C and C++ file of the project. Usage: tidy.py BUILD_FOLDER"""

import concurrent.futures
import importlib.util
import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
FOLDERS = ("src", "python", "tests", "examples", "bench")


def commands(build: Path) -> list[list[str]]:
    """One for each file, with the build's flags, or plain ones if it is built at run time."""
    built: dict[Path, dict[str, str]] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        built[Path(entry["file"])] = entry  # the last has the widest instruction set
    database = build / "tidy"
    database.mkdir(exist_ok=True)
    (database / "compile_commands.json").write_text(json.dumps(list(built.values())))

    cuda = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include")
    plain = ["-D_GNU_SOURCE", f"-I{ROOT / 'include'}", f"-I{ROOT / 'src'}", "-isystem", str(cuda)]
    plain += ["-DARCHITECTURE=90", "-DIS_EXTENSION=1"]  # for the CPU device's runtime
    torch = importlib.util.find_spec("torch")  # for the files of PyTorch extensions
    if torch and torch.origin:
        headers = Path(torch.origin).with_name("include")
        folders = (headers, headers / "torch/csrc/api/include", sysconfig.get_path("include"))
        plain += [f"-isystem{folder}" for folder in folders]
    standards = {".c": "-std=gnu11", ".cpp": "-std=c++20"}
    files = [path for folder in FOLDERS for path in sorted((ROOT / folder).rglob("*.c*"))]
    files.sort(key=lambda path: path.suffix != ".cpp")  # The slowest must not be left till last.
    return [
        [
            "clang-tidy",
            "--quiet",
            str(path),
            *(["-p", str(database)] if path in built else ["--", standards[path.suffix], *plain]),
        ]
        for path in files
        if path.suffix in standards
    ]


def passes(command: list[str]) -> bool:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        print(done.stdout or done.stderr, flush=True)
    return done.returncode == 0


if __name__ == "__main__":
    with concurrent.futures.ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(passes, commands(Path(sys.argv[1]).resolve())))
    print(f"clang-tidy: {sum(results)} of {len(results)} files are clean")
    sys.exit(not all(results))
