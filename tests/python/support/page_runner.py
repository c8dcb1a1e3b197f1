"""Runs a page's blocks in FOLDER, as a reader would.

Usage: page_runner.py PAGE FOLDER LINE...

It runs the blocks that start on those lines, and records each one's outcome in LINE.json.
"""

import ast
import contextlib
import functools
import io
import json
import os
import subprocess
import sys
import traceback
from pathlib import Path

import driver
import handrail as hr
import pages


def run_python(block, names):
    """Only the last statement may raise, and only an error of handrail's."""
    module = ast.increment_lineno(ast.parse(block.code), block.line)
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed):
        for statement in module.body:
            try:
                exec(compile(ast.Module([statement], []), str(block.page), "exec"), names)
            except Exception as error:
                if not (isinstance(error, hr.Error) and statement is module.body[-1]):
                    return 1, printed.getvalue() + traceback.format_exc()
                print(f"{type(error).__name__}: {error}")
                return int(block.output is None), printed.getvalue()
    return 0, printed.getvalue()


def run_shell(block):
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", block.code],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return 128 - done.returncode if done.returncode < 0 else done.returncode, done.stdout


def prepare(blocks):
    if any("import torch" in block.code for block in blocks):
        import torch  # before the fake cuBLAS and NVRTC, whose sonames it would take for its own

        # The default back end traces the same graph, then spends a minute in a C++ compiler.
        torch.compile = functools.partial(torch.compile, backend="aot_eager")
    if not driver.REAL and any({"cuda", "kernels"} & set(x.marks) for x in blocks):
        import stand_ins

        stand_ins.install(
            with_fake=any(x.language == "python" and "cuda" in x.marks for x in blocks)
        )


def main(page, folder, *lines):
    blocks = [x for x in pages.blocks(Path(page)) if x.file or str(x.line) in lines]
    prepare(blocks)
    os.chdir(folder)
    sys.path.insert(0, folder)
    names = {"__name__": "__main__"}
    for block in blocks:
        if block.file:
            Path(block.file).write_text(block.code)
            continue
        on_cpu = "kernels" in block.marks and not driver.REAL
        os.environ["HANDRAIL_DEVICE"] = "cpu" if on_cpu else "auto"
        outcome = run_shell(block) if block.language == "sh" else run_python(block, names)
        Path(f"{block.line}.json").write_text(json.dumps(outcome))
    os._exit(0)  # A page may end by spoiling CUDA, and then nothing can be freed.


if __name__ == "__main__":
    main(*sys.argv[1:])
