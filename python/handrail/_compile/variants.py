"""Builds a binary's kernels again with other bounds checks, for configure(bounds=...).

It starts from the PTX that the binary has kept. As in a template instance, the new kernels reach
the module's device variables through a table.
"""

import collections
import functools

from handrail._compile import checking, units
from handrail._compile.binary import names, ptx
from handrail._compile.instances import device_state
from handrail._compile.products import Binary
from handrail._compile.request import Request
from handrail._compile.tools import nvcc, nvrtc
from handrail._compile.tools.device_compiler import DeviceCompiler, Translation
from handrail._compile.tools.workspace import Workspace
from handrail.errors import ArgumentError


def build(request: Request, binary: Binary) -> tuple[Binary, ...]:
    """One for each CUDA file. `request` has the new `bounds`."""
    fix = f'Load the module with bounds="{request.bounds}" instead.'
    if binary.relocatable:
        raise ArgumentError(f"bounds cannot change where device code is linked across files. {fix}")
    if binary.has_shim and (local := next((x for x in binary.state if x.is_local), None)):
        raise ArgumentError(f"bounds cannot change, since {local.name} is a static variable. {fix}")
    with Workspace(request) as space:
        compiler = nvcc.Nvcc(space) if binary.library else nvrtc.Nvrtc(space)
        built = tuple(_file(space, compiler, binary, *each) for each in binary.originals)
    counts = collections.Counter(symbol for each in built for symbol in each.unnamed)
    for name in (names.demangle(symbol) for symbol, count in counts.items() if count > 1):
        if "<" not in name:
            raise ArgumentError(f"bounds cannot change, since two files each have a {name}. {fix}")
    return built


def _file(
    space: Workspace, compiler: DeviceCompiler, binary: Binary, source: int, packed: bytes
) -> Binary:
    file = checking.CheckedFile(space, checking.Original.unpacked(packed))
    checking.agree([file], ())
    state = tuple(each for each in binary.state if each.source == source)
    slots = {each.symbol: each.slot for each in state}
    then = functools.partial(device_state.with_table, index=source, slots=slots)
    plain = Translation((), ())
    if not space.request.on_cpu:
        plain = compiler.assemble(plain, list(map(then, file.original.texts)))
    made = file.assembled(compiler, plain, then)
    symbols = {each.name for each in ptx.functions(made.ptx[0]) if each.is_kernel}
    return Binary(
        (source,),
        tuple(each for each in binary.signatures if each.kernel and each.symbol in symbols),
        binary.variables,
        state,
        cubins=made.cubins,
        on_cpu=binary.on_cpu,
        cpu_libraries=units.cpu_libraries(space, [made]),
        bounds=space.request.bounds,
        checks=file.checks,
        resources=units.resources_of([made]),
        demands=binary.demands,
        unnamed=tuple(sorted(symbols)),
    )
