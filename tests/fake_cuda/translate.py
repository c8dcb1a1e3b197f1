"""Builds code for the fake CUDA to run, with the CPU device's translator.

Usage: translate.py KIND INPUT OUTPUT. The input is a run of strings that each end in a NUL. For
"ptx" they are the lines that ptxas keeps in a cubin. For "cuda" they are NVRTC's options, an empty
one, and the name and text of the source and of each header. The output is a shared library.
"""

import os
import re
import sys
from pathlib import Path

from handrail._compile import cpu
from handrail._compile.request import Request
from handrail._compile.tools import nvrtc
from handrail._compile.tools.workspace import Workspace
from handrail.errors import CompileError

# The tests run hundreds of kernels, most of them on a few elements.
QUICK_TO_COMPILE = ("-O0", "-Dalways_inline=unused")


def compiled(space, strings):
    """The PTX for an H100, whatever the device pretends to be."""
    end = strings.index(b"")
    options = [x.decode() for x in strings[:end] if not re.match(rb"-arch|--gpu-architecture", x)]
    (name, text), *headers = zip(strings[end + 1 :: 2], strings[end + 2 :: 2], strict=True)
    by_name = {os.fsdecode(each): content for each, content in headers}
    program = nvrtc._Program(name, text, by_name, [*options, "-lineinfo"])
    return [nvrtc.Nvrtc(space)._compile(program, "compute_90").ptx]


def main(kind, source, output):
    strings = Path(source).read_bytes().split(b"\0")[:-1]
    with Workspace(Request((), (), (), (), ())) as space:
        if kind == "cuda":
            texts = compiled(space, strings)
        else:  # A linked cubin holds several modules.
            texts = re.split(r"(?m)^(?=\.version )", os.fsdecode(b"\n".join(strings)))[1:]
        run = space.jobs.run
        space.jobs.run = lambda command: run([*command, *QUICK_TO_COMPILE])
        Path(output).write_bytes(cpu.build(space, texts).library)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except CompileError as error:
        sys.exit(str(error))
