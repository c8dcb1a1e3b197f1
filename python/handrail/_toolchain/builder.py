"""Builds a request: by NVRTC if its CUDA files hold only device code, and else by nvcc."""

import re
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path

from handrail._toolchain import compilers, locate, names, nvrtc, outline, trampolines, wrappers
from handrail._toolchain.model import Binary, Build, Signature, Template, Variable
from handrail._toolchain.request import Request, headers_for
from handrail._toolchain.stamps import Stamps
from handrail._toolchain.workspace import Workspace
from handrail.errors import CompileError

# `dwarf` and `symbols` are imported while the compilers run, since pyelftools is slow to import.

_NOT_FOR_CALLING = re.compile(r"__device_stub_|\boperator\b")
_MISSING_CUDA_HEADER = re.compile(
    r'open source file "(cuda([/.]|_(fp|bf)\d)|nv/|crt/|cooperative_groups|mma\.h)'
)


def build(request: Request) -> tuple[Build, Stamps | None]:
    with Workspace(request) as space:
        try:
            binaries = _binaries(space)
        except CompileError as error:
            files = {path: text for at in _all(space) for path, text in _own_files(space, at)}
            if advice := wrappers.advice(files.items()):
                raise CompileError(f"{advice}\n\nThe compiler said:\n{error}") from None
            raise
        built = Build(tuple(binaries), tuple(dict.fromkeys(_templates(space))))
        return built, space.stamps if space.cacheable else None


def _all(space: Workspace) -> range:
    return range(len(space.request.sources))


def _own_files(space: Workspace, index: int) -> list[tuple[str, bytes]]:
    source = space.request.sources[index]
    headers = [(each.path, each.text) for each in space.includes[index].headers]
    return [(source.path, source.text), *headers]


def _templates(space: Workspace) -> Iterator[Template]:
    sources = space.request.sources
    seen = set()
    for index in sorted(_all(space), key=lambda at: sources[at].language != "cuda"):
        for path, text in _own_files(space, index):
            if path not in seen and sources[index].language != "c":
                seen.add(path)
                for each in outline.templates(text):
                    yield Template(each.name, each.head, index, outline.parameters(each))


def _binaries(space: Workspace) -> list[Binary]:
    sources, instance = space.request.sources, space.request.instance
    cuda = [at for at in _all(space) if sources[at].language == "cuda"]
    host = [at for at in _all(space) if at not in cuda]
    if space.flags.relocatable:
        return [_library(space, cuda + host)]
    if any(outline.launches_kernels(sources[at].text) for at in cuda) and locate.find_nvcc():
        return [_library_with_cuda(space, cuda + host)]  # NVRTC would take 0.1 s to refuse it.
    try:
        cubins = [_cubin(space, at) for at in cuda]
    except CompileError as refusal:
        if locate.find_nvcc() is None:
            raise CompileError(f"{refusal}\n\n{_advice_without_nvcc(str(refusal))}") from None
        return [_library_with_cuda(space, cuda + host)]
    needs_host = host and (instance is None or instance.source in host)
    return [*cubins, _library(space, host)] if needs_host else cubins


def _advice_without_nvcc(refusal: str) -> str:
    if _MISSING_CUDA_HEADER.search(refusal):  # The wheels that frameworks install have only some.
        return (
            "One of CUDA's headers is missing. Install them all with: pip install "
            '"handrail[cu13]" (cu12 with a CUDA 12 driver), or point CUDA_HOME at a toolkit.'
        )
    return (
        "NVRTC compiles device code only. Host code in a .cu file, and headers that NVRTC "
        f"refuses, need nvcc. {locate.missing_nvcc()}"
    )


def _cubin(space: Workspace, index: int) -> Binary:
    request = space.request
    wanted = request.instance and request.instance.source == index
    expression = request.instance.expression if request.instance and wanted else ""
    program = nvrtc.Program(space, index, after=headers_for(expression))
    debug = space.pool.submit(program.compile, request.architectures[0], True, expression)
    jobs = [
        space.pool.submit(program.compile, each, False, expression)
        for each in request.architectures
    ]
    from handrail._toolchain import dwarf  # noqa: F401

    compiled = [job.result() for job in jobs]
    kernels, variables = _device_code(space, debug.result().cubin, compiled[0].cubin)
    cubins = tuple(each.cubin for each in compiled)
    return Binary((index,), tuple(kernels), tuple(variables), cubins, instance=compiled[0].instance)


def _device_code(
    space: Workspace, debug: bytes, optimized: bytes
) -> tuple[list[Signature], list[Variable]]:
    """Describes `optimized`. Local symbols differ between compilations, so names pair them."""
    from handrail._toolchain import dwarf, symbols

    kernels, variables = (
        {names.demangle(symbol): symbol for symbol in table}
        for table in symbols.device_symbols(optimized)
    )
    info = dwarf.DebugInfo(debug, space.own_file)
    signatures = info.functions(lambda symbol: names.demangle(symbol) in kernels)
    return (
        [each._replace(symbol=kernels[names.demangle(each.symbol)]) for each in signatures],
        [v._replace(symbol=variables[v.name]) for v in info.variables() if v.name in variables],
    )


def _library_with_cuda(space: Workspace, indices: list[int]) -> Binary:
    try:
        return _library(space, indices)
    except CompileError as error:
        if len(indices) == 1 or "Unresolved extern function" not in str(error):
            raise
    space.flags.cuda.append("-rdc=true")  # One file calls a device function of another.
    return _library(space, indices)


def _stage(space: Workspace, index: int) -> Path:
    instance = space.request.instance
    if instance is None or instance.source != index:
        return compilers.stage(space, index)
    probe = f'extern "C" void *hr_probe() {{ return (void *)&{instance.expression}; }}'
    return compilers.stage(space, index, headers_for(probe) + probe)


def _library(space: Workspace, indices: list[int]) -> Binary:
    sources, pool = space.request.sources, space.pool
    languages: set[str] = {sources[at].language for at in indices}
    staged = {at: _stage(space, at) for at in indices}
    jobs = {at: pool.submit(compilers.compile_object, space, at, staged[at]) for at in indices}
    debug: dict[int, Future[bytes]] = {
        at: pool.submit(compilers.compile_debug_cubin, space, at, staged[at])
        for at in indices
        if sources[at].language == "cuda"
    }
    shim = [pool.submit(compilers.compile_shim, space)] if debug else []
    from handrail._toolchain import symbols

    objects = {at: job.result() for at, job in jobs.items()}
    linked = [*objects.values(), *(job.result() for job in shim)]
    if debug and space.flags.relocatable:
        linked.append(compilers.link_device_code(space, [objects[at] for at in debug]))
    linking = pool.submit(compilers.link, space, linked, languages)

    kernels, variables = [], []
    for at, job in debug.items():
        optimized = min(staged[at].parent.glob("*.cubin")).read_bytes()
        unit_kernels, unit_variables = _device_code(space, job.result(), optimized)
        kernels += unit_kernels
        variables += unit_variables
    instance = ""
    if wanted := space.request.instance:
        name = wanted.expression.partition("<")[0]
        instance = symbols.probed(objects[wanted.source].read_bytes(), name)
    library = linking.result()
    functions = _host_functions(space, library, kernels, instance)
    return Binary(
        tuple(indices),
        (*kernels, *functions),
        tuple(variables),
        library=library,
        trampolines=trampolines.build(functions, space.folder, exceptions=languages != {"c"}),
        aliases=tuple(space.aliases.items()),
        instance=instance,
    )


def _host_functions(
    space: Workspace, library: bytes, kernels: list[Signature], instance: str
) -> list[Signature]:
    from handrail._toolchain import dwarf, symbols

    stubs = {kernel.symbol for kernel in kernels}  # The stub that launches a kernel has its name.
    exported = symbols.exported_functions(library) - stubs
    info = dwarf.DebugInfo(library, space.own_file)
    functions = info.functions(exported.__contains__, "" if instance in stubs else instance)
    return [each for each in functions if not _NOT_FOR_CALLING.search(each.name)]
