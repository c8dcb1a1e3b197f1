"""Links the libraries of CUDA that code calls, if the user has not named them."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TypeVar

from handrail._compile.binary.object_file import ObjectFile
from handrail._compile.tools import link_errors, locate
from handrail._compile.tools.workspace import Workspace
from handrail.errors import CompileError

T = TypeVar("T")

PREFIXES = {
    "cublas": r"cublas(?!Lt)[A-Z]",
    "cublasLt": r"cublasLt[A-Z]",
    "cudnn": r"cudnn[A-Z]",
    "cufft": r"cufft[A-Z]",
    "curand": r"curand[A-Z]",
    "cusolver": r"cusolver[A-Z]",
    "cusparse": r"cusparse[A-Z]",
    "gomp": r"GOMP_|omp_",
    "nccl": r"nccl[A-Z]",
    "nvJitLink": r"(__)?nvJitLink[A-Z]",
    "nvrtc": r"nvrtc[A-Z]",
}
"""Each one's name, and how its symbols start."""
_MISSING = re.compile(rf"{link_errors.UNDEFINED}(\w+)$", re.MULTILINE)
_OF_DRIVER = re.compile(r"cu[A-Z]\w+", re.ASCII)
_SUFFIXES = re.compile(r"(_v\d+)?(_pt[sd][zs])?$")


def linked(space: Workspace, link: Callable[[list[Path]], T], objects: Iterable[Path]) -> T:
    """`link` takes more inputs. Nothing is added unless the linker finds it missing."""
    more: list[Path] = []
    forwarded: set[str] = set()
    while True:
        try:
            return link(more)
        except CompileError as error:
            said = str(error)
            if link_errors.UNDEFINED not in said:
                raise
        missing = set(_MISSING.findall(said))
        libraries = [
            name
            for name, start in PREFIXES.items()
            if name not in space.flags.libraries and any(re.match(start, x) for x in missing)
        ]
        driver = _of_driver(missing)
        if driver:  # The error names only the first few.
            tables = (ObjectFile(each.read_bytes()).symbols for each in objects)
            driver |= _of_driver(x.name for table in tables for x in table if not x.section)
        if not libraries and driver <= forwarded:
            advice = (
                "The code uses something that nothing defines. Load the file that defines it too, "
                'or name its library, as in libraries=["z"].\n'
            )
            raise CompileError(said if space.request.extension else advice + said)
        for name in libraries:
            _add(space, name, said)
        if not driver <= forwarded:
            forwarded |= driver
            more = [_forwarders(space, forwarded)]


def _add(space: Workspace, name: str, said: str) -> None:
    try:
        locate.library(name, space.flags.library_dirs, space.request.folder)
    except CompileError:
        raise CompileError(
            f"The code calls lib{name}, which was not found. Install it, or give its path, as in "
            f'libraries=["/path/to/lib{name}.so"].\n{said}'
        ) from None
    space.flags.libraries.append(name)


def _of_driver(symbols: Iterable[str]) -> set[str]:
    """Those that cuda.h declares. Any other is the user's own mistake."""
    found = set(filter(_OF_DRIVER.fullmatch, symbols))
    folders = locate.cuda_include_dirs()[:1] if found else []
    headers = (path for each in folders for path in Path(each).glob("cuda*.h"))
    text = "".join(x.read_text(errors="replace") for x in headers if "_" not in x.name)
    declared = set(map(_plain, _OF_DRIVER.findall(text)))
    return {each for each in found if _plain(each) in declared}


def _plain(symbol: str) -> str:
    return _SUFFIXES.sub("", symbol, count=1)


def _forwarders(space: Workspace, symbols: Iterable[str]) -> Path:
    source = space.subfolder() / "driver.c"
    listed = " ".join(f"X({each})" for each in sorted(symbols))
    template = Path(locate.SUPPORT, "driver_forwarders.h").read_text()
    source.write_text(f"#define FUNCTIONS(X) {listed}\n{template}")
    compiler = locate.find_host_compiler("c++") or locate.host_compiler("c")
    space.jobs.run([compiler, "-xc", "-O1", "-fPIC", "-c", source, "-o", source.with_suffix(".o")])
    return source.with_suffix(".o")
