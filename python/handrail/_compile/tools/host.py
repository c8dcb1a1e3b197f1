"""Command lines for the host compiler, the linker and their tools."""

import functools
import subprocess
from collections.abc import Sequence
from pathlib import Path

from handrail import _native
from handrail._compile.binary.object_file import ObjectFile
from handrail._compile.source.flags import Flags
from handrail._compile.tools import cpu_runtime, link_errors, locate
from handrail._compile.tools.workspace import Unit, Workspace
from handrail.errors import CompileError

# Each is replaced by a function of support/runtime_shim.c.
_WRAPPED = (
    "__cudaRegisterFunction",
    "__cudaRegisterVar",
    "__cudaRegisterManagedVar",
    "__cudaGetKernel",
    "__cudaLaunchKernel",
    "__cudaLaunchKernel_ptsz",
    "cudaLaunchKernel",
    "cudaLaunchKernel_ptsz",
    "cudaLaunchKernelExC",
    "cudaLaunchKernelExC_ptsz",
    "cudaLaunchCooperativeKernel",
    "cudaLaunchCooperativeKernel_ptsz",
    "cudaGraphAddKernelNode",
    "cudaGraphKernelNodeSetParams",
    "cudaGraphExecKernelNodeSetParams",
    "cudaMalloc",
    "cudaMallocManaged",
    "cudaMallocAsync",
    "cudaMallocAsync_ptsz",
    "cudaMallocHost",
    "cudaMallocPitch",
    "cudaHostAlloc",
    "cudaFree",
    "cudaFreeAsync",
    "cudaFreeAsync_ptsz",
    "cudaFreeHost",
    "cudaDeviceReset",
    "cudaGetSymbolAddress",
    "cudaMemcpyToSymbol",
    "cudaMemcpyToSymbol_ptds",
    "cudaMemcpyToSymbolAsync",
    "cudaMemcpyToSymbolAsync_ptsz",
    "cudaMemcpyFromSymbol",
    "cudaMemcpyFromSymbol_ptds",
    "cudaMemcpyFromSymbolAsync",
    "cudaMemcpyFromSymbolAsync_ptsz",
    "cudaStreamBeginCapture",
    "cudaStreamBeginCapture_ptsz",
    "cudaStreamEndCapture",
    "cudaStreamEndCapture_ptsz",
)
_CONSTRUCTOR_TAGS = (25, 27)  # DT_INIT_ARRAY and DT_INIT_ARRAYSZ
_DEFERRED_TAGS = 0x68720000  # as in src/call/startup.h
_COMMON = ("-fPIC", "-ffunction-sections")
# These come after the user's flags, because signatures are read from the debug information.
_DEBUG_INFORMATION = ("-g2", "-fno-lto")
_LINES_ONLY = ("-g1", "-fno-lto")
# Two calls of exit(1) stay apart, so that each has its line. Clang would describe a class only in a
# file that has the code of its constructor.
_FOR_GCC = ("-fno-crossjumping", "-fno-tree-tail-merge")
_FOR_CLANG = ("-mllvm", "-enable-tail-merge=0", "-fstandalone-debug")


@functools.cache
def is_clang(compiler: str) -> bool:
    """Its name may be that of a link or a wrapper."""
    try:
        return b"clang" in subprocess.run([compiler, "--version"], capture_output=True).stdout
    except OSError:
        return False


def host_flags(space: Workspace, flags: Flags, compiler: str) -> list[str]:
    own = _FOR_CLANG if is_clang(compiler) else _FOR_GCC
    debug = _LINES_ONLY if space.request.bindings_only else _DEBUG_INFORMATION
    apart = ["-fdata-sections"] if space.request.extension else []  # for light/state.py
    return [*_COMMON, *apart, *flags.host, *debug, *own]


def compile_object(space: Workspace, unit: Unit, more: Sequence[str] = ()) -> tuple[Path, str]:
    """Compiles C or C++, with `more` flags after the user's. Gives the compiler's messages too."""
    source, flags, staged = space.sources[unit.source], space.cxx_flags, space.stage(unit)
    output, rule = staged.with_suffix(".o"), staged.with_suffix(".d")
    compiler = locate.host_compiler(source.language)
    command = [compiler, "-iquote", source.folder, "-O2"]
    command += [*host_flags(space, flags, compiler), *more]
    command += [f"-I{folder}" for folder in [*flags.include_dirs, locate.PUBLIC_HEADERS]]
    command += [f"-isystem{folder}" for folder in space.system_dirs[unit.source]]
    command += [f"-idirafter{folder}" for folder in locate.cuda_include_dirs()]
    command += [*flags.macros, *flags.standard(source.language)]
    finished = space.jobs.run([*command, "-c", staged, "-o", output, "-MD", "-MF", rule])
    space.note_dependencies(rule)
    return output, finished.messages


def _shim_path(space: Workspace) -> Path:
    return space.folder / "runtime_shim.o"


def compile_shim(space: Workspace, token: str, earlier: str) -> Path:
    """`token` is that of the library, and `earlier` that of the one whose variables it shares."""
    output, source = _shim_path(space), Path(locate.SUPPORT, "runtime_shim.c")
    macros = [f"-DOWN=hr_owner_{token}", *[f"-DEARLIER=hr_owner_{earlier}"] * bool(earlier)]
    compiler = locate.find_host_compiler("c++") or locate.host_compiler("c")
    space.jobs.run([compiler, "-xc", "-O1", *_COMMON, *macros, "-c", source, "-o", output])
    return output


def objcopy(space: Workspace, path: Path, *options: str) -> None:
    found = space.jobs.run([locate.host_compiler("c++"), "-print-prog-name=objcopy"])
    space.jobs.run([found.output.decode().strip(), *options, path])


def libraries(space: Workspace) -> list[str]:
    """The files of the user's libraries."""
    flags = space.flags
    named = [x for x in flags.libraries if not (space.request.on_cpu and cpu_runtime.replaces(x))]
    found = [locate.library(x, flags.library_dirs, space.request.folder) for x in named]
    space.note_tools(found)
    return found


def link(
    space: Workspace, inputs: Sequence[str | Path], languages: set[str], options: Sequence[str]
) -> bytes:
    """Makes a shared library in which every symbol is resolved, and its own come first."""
    flags, output = space.flags, space.folder / "library.so"
    linked = [*libraries(space), _native.library_path()]
    command: list[str | Path] = [locate.host_compiler("c" if languages == {"c"} else "c++")]
    command += ["-shared", "-Wl,-z,defs", "-Wl,-Bsymbolic", *flags.host, *inputs, *linked]
    shared = [each for each in inputs if ".so." in Path(each).name]
    for folder in dict.fromkeys(Path(each).parent for each in [*linked, *shared]):
        command += ["-Xlinker", "-rpath", "-Xlinker", folder]
    if runtime := locate.cuda_runtime_dir():
        command += [f"-L{runtime}"]
    if _shim_path(space) in inputs:
        command += [f"-Wl,--wrap={name}" for name in _WRAPPED]
    if "cuda" in languages:
        command += ["-lcudadevrt"] if flags.relocatable else []
    if (runtime or "cuda" in languages) and not space.request.on_cpu:
        command += ["-lcudart_static"]
    command += [*flags.linker, *(f"-Wl,{each}" for each in options)]
    try:
        space.jobs.run([*command, "-lm", "-lrt", "-ldl", "-pthread", "-o", output])
    except CompileError as error:
        lacking = list(filter(cpu_runtime.needs_gpu, link_errors.undefined(str(error))))
        if not (lacking and space.request.on_cpu):
            raise CompileError(link_errors.shortened(str(error))) from None
        refusals = cpu_runtime.compile_refusals(space, lacking)
        return link(space, [*inputs, refusals], languages, options)
    return defer_constructors(output.read_bytes())


def defer_constructors(content: bytes) -> bytes:
    """The same library, with static constructors that only the fault guard will run."""
    library = ObjectFile(content)
    library.retag({tag: _DEFERRED_TAGS + tag for tag in _CONSTRUCTOR_TAGS})
    return bytes(library.content)
