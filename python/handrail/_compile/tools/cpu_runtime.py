"""What host code links with on the CPU device, in place of CUDA's runtime and libraries."""

import re
from collections.abc import Iterable
from pathlib import Path

from handrail._compile import devices
from handrail._compile.tools import locate
from handrail._compile.tools.workspace import Workspace

_FOLDER = Path(locate.SUPPORT, "cpu_runtime")
_VENDORS = "cublas|cudnn|cufft|cufile|cupti|curand|cusolver|cusparse|cutensor|nccl|npp|nvjpeg"
_LIBRARY = re.compile(
    rf"(lib)?(cuda|cudart|({_VENDORS})(Lt|Mg|w|c|i[a-z]*|s)?)(_static)?(\.a|\.so[.\d]*)?"
)
_FUNCTION = re.compile(rf"(__)?(cuda|cu|{_VENDORS})([A-Z]|(?<=npp)[is])\w+", re.ASCII)


def replaces(library: str) -> bool:
    """Whether a name or a path is that of a library that needs a GPU."""
    return bool(_LIBRARY.fullmatch(Path(library).name))


def needs_gpu(symbol: str) -> bool:
    return bool(_FUNCTION.fullmatch(symbol))


def compile_runtime(space: Workspace) -> Path:
    """It is compiled with the user's toolkit, whose release decides the layout of some types."""
    architecture = (*space.request.architectures, devices.ARCHITECTURE_WITHOUT_GPU)[0]
    parts = "".join(f'#include "{each.name}"\n' for each in sorted(_FOLDER.glob("*.c")))
    macros = f"#define ARCHITECTURE {devices.number(architecture)}\n"
    macros += f"#define IS_EXTENSION {bool(space.request.extension):d}\n"
    return _compile(space, macros + parts)


def compile_refusals(space: Workspace, symbols: Iterable[str]) -> Path:
    """Functions that fail the call that reaches them. The rest of their file is still of use."""
    lines = [f"{_stand_in(each)}({each})" for each in symbols]
    return _compile(space, "\n".join(['#include "refusal.h"', *lines, ""]))


def _stand_in(symbol: str) -> str:
    """A macro of refusal.h. Programs set cuBLAS up for kernels that never come to use it."""
    if re.fullmatch("cublas(Lt)?Create(_v2)?", symbol):
        return "GIVES_HANDLE"
    if re.fullmatch("cublas(Lt)?(Destroy|Set([A-Z][a-z]+Mode|Stream|Workspace))(_v2)?", symbol):
        return "SUCCEEDS"
    return "DESCRIBES_REFUSAL" if re.search("(Error|Status)(String|Name)", symbol) else "REFUSED"


def _compile(space: Workspace, text: str) -> Path:
    source = space.subfolder() / "cpu_runtime.c"
    source.write_text(text)
    compiler = locate.find_host_compiler("c++") or locate.host_compiler("c")
    command = [compiler, "-xc", "-O1", "-fPIC", "-fvisibility=hidden", "-iquote", str(_FOLDER)]
    command += [f"-idirafter{folder}" for folder in locate.cuda_include_dirs()]
    space.jobs.run([*command, "-c", source, "-o", source.with_suffix(".o")])
    return source.with_suffix(".o")
