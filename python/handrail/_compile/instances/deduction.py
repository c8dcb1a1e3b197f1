"""Has the compiler deduce a template's arguments, by compiling a call to it.

Arrays appear in that call as typed pointers. Every other argument appears as `{}`, from which C++
deduces nothing, so that scalars convert afterwards.
"""

from handrail._compile.binary import symbols
from handrail._compile.products import Build
from handrail._compile.request import TWIN, Probe, Request, headers_for
from handrail._compile.source.stamps import Stamps
from handrail._compile.tools import host
from handrail._compile.tools.nvcc import Nvcc
from handrail._compile.tools.nvrtc import Nvrtc
from handrail._compile.tools.workspace import Unit, Workspace
from handrail.errors import CompileError

# NVRTC cannot launch a kernel from a kernel, so it is shown every kernel as a device function.
_KERNELS_AS_FUNCTIONS = """\
#undef __global__
#undef __grid_constant__
#undef __launch_bounds__
#undef __cluster_dims__
#undef __maxnreg__
#define __global__ __device__ __noinline__
#define __grid_constant__
#define __launch_bounds__(...)
#define __cluster_dims__(...)
#define __maxnreg__(...)
"""


def deduce(request: Request, module: Build, probe: Probe) -> tuple[str, Stamps | None]:
    """The symbol of the instance that the call selects. `<>` leaves plain functions out."""
    values = ", ".join(f"({each})0" if each else "{}" for each in probe.arguments)
    with Workspace(request, module.snapshot) as space:
        if any(each.relocatable for each in module.binaries):
            space.flags.cuda.append("-rdc=true")
        compile_call = _by_nvrtc if probe.by_nvrtc else _by_compiler
        if probe.twin:
            probe = probe._replace(name=f"{probe.name.rpartition('::')[0]}::{TWIN}", kernel=False)
        symbol = symbols.probed(compile_call(space, probe, values), probe.name)
        if not symbol:
            raise CompileError(f"The compiler inlined {probe.name}. Use its specialize(...).")
        return symbol, space.stamps if space.cacheable else None


def _caller(probe: Probe, attribute: str, call: str) -> str:
    twin = probe.twin and f"{probe.twin} {{}}"
    if attribute:
        twin = twin.replace(f"void {TWIN}", f"__device__ __noinline__ void {TWIN}")
    for scope in reversed(probe.name.split("::")[:-1] if twin else []):
        twin = f"namespace {scope} {{ {twin} }}" if scope else twin
    caller = f'extern "C" {attribute} void {symbols.PROBE}() {{ {call}; }}'
    return f"{headers_for(call + twin)}{twin}\n{caller}"


def _by_nvrtc(space: Workspace, probe: Probe, values: str) -> bytes:
    caller = _caller(probe, "__attribute__((global))", f"{probe.name}<>({values})")
    return Nvrtc(space).describe(Unit(probe.source, _KERNELS_AS_FUNCTIONS, caller))


def _by_compiler(space: Workspace, probe: Probe, values: str) -> bytes:
    caller = _caller(probe, "", f"{probe.name}<>{' <<<1, 1>>>' if probe.kernel else ''}({values})")
    unit = Unit(probe.source, after=caller)
    if space.sources[probe.source].language != "cuda":
        return host.compile_object(space, unit, ["-O0"])[0].read_bytes()
    compiled = Nvcc(space, ["-O0"]).translate(unit).host_object
    assert compiled
    return compiled.read_bytes()
