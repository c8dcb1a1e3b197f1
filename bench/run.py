"""Runs the named benchmarks, or all of them, each in a process of its own."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

from plot import draw

ROWS = Path(__file__).resolve().parent.parent / "build" / "bench.jsonl"

# What each needs beside NumPy. PyTorch and CuPy stand for a GPU too.
BENCHMARKS = {
    "integer_matmul": ("torch", "cupy", "jax"),
    "float_matmul": ("torch",),
    "gradient": ("torch",),
    "host_gemm": ("torch",),
    "small_host_gemm": (),
    "drop_ins": ("torch",),
    "launch": (),
    "bounds": ("torch",),
    "checked": ("torch",),
    "load": (),
    "extensions": ("torch",),
    "bind": (),
    "cpu": (),
    "cpu_device": (),
}


def gpu_name() -> str:
    if not shutil.which("nvidia-smi"):
        return ""
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader", "--id=0"]
    done = subprocess.run(query, capture_output=True, text=True, check=False)
    return done.stdout.strip() if done.returncode == 0 else ""


def main(names: list[str]) -> int:
    if not set(names) <= set(BENCHMARKS):
        print("The benchmarks are:", *BENCHMARKS, file=sys.stderr)
        return 2
    gpu, failed = gpu_name(), False
    print(f"GPU: {gpu or 'none'}. CPU cores: {len(os.sched_getaffinity(0))}.", flush=True)
    ROWS.unlink(missing_ok=True)
    environment = os.environ | {
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "HANDRAIL_BENCH_ROWS": str(ROWS),
    }
    for name in names or BENCHMARKS:
        missing = [module for module in BENCHMARKS[name] if not importlib.util.find_spec(module)]
        if missing or (BENCHMARKS[name] and not gpu):
            print(
                f"\nSkipped {name}: it needs a GPU, with {', '.join(BENCHMARKS[name])}.", flush=True
            )
            continue
        script = Path(__file__).with_name(f"{name}.py")
        failed |= (
            subprocess.run([sys.executable, script], env=environment, check=False).returncode != 0
        )
    if ROWS.exists():
        draw(ROWS, ROWS.with_suffix(".png"), gpu or "no GPU")
        print(f"\nThe plot is {ROWS.with_suffix('.png')}.")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
