"""Builds files that have host code into one shared library."""

import functools
import os
import re
from pathlib import Path

from handrail._compile import units
from handrail._compile.binary import symbols
from handrail._compile.instances import host_state
from handrail._compile.light import linking, parameters, state
from handrail._compile.products import Binary
from handrail._compile.signatures import keeping, trampolines
from handrail._compile.tools import cpu_runtime, host, known_libraries, locate, nvcc
from handrail._compile.tools.workspace import Unit, Workspace
from handrail._types.model import Global, Signature
from handrail.errors import CompileError

_NOT_FOR_CALLING = re.compile(r"__device_stub_|\boperator\b")
_IN_EVERY_INSTANCE = re.compile(r"hr_probe|hr_owner_\w+|handrail-.*|__cudaRegisterLinked\w+")
# An optimiser folds or drops a static variable if it sees every use, and an instance adds uses.
_KEEP_IN_GCC = "-fno-toplevel-reorder"
_KEEP_IN_CLANG = (
    '#pragma clang attribute push(__attribute__((annotate(""))), apply_to=variable(is_global))'
)
_ABSOLUTE_ADDRESSES = ("-fno-pic", "-fno-pie", "-mcmodel=large", "-fdata-sections")


def build_library(plan: units.Plan, indices: list[int]) -> Binary:
    kept = {at: plan.kept(at) for at in indices}
    return keeping.linked(functools.partial(_build, plan, indices), kept)


def _build(plan: units.Plan, indices: list[int], kept: dict[int, list[keeping.Kept]]) -> Binary:
    space, token = plan.space, os.urandom(12).hex()
    cuda = [at for at in indices if space.sources[at].language == "cuda"]
    languages: set[str] = {space.sources[at].language for at in indices}
    device_jobs = {at: _start_cuda(plan, at, kept[at]) for at in cuda}
    host_jobs = {
        at: space.jobs.submit(_compile_host, plan, at, kept[at]) for at in indices if at not in cuda
    }
    shims = [each.token for each in plan.earlier if each.has_shim]
    shim = [space.jobs.submit(host.compile_shim, space, token, "".join(shims[-1:]))] if cuda else []
    if cuda and space.request.on_cpu:
        shim.append(space.jobs.submit(cpu_runtime.compile_runtime, space))

    for job in device_jobs.values():  # This overlaps with the compilers that still run.
        job.checked()
    objects = {at: job.result() for at, job in host_jobs.items()}
    units.assemble(list(device_jobs.values()), list(objects.values()))
    of_cuda = {at: job.assembled.result().host_object for at, job in device_jobs.items()}
    objects = {at: path for at, path in (of_cuda | objects).items() if path}
    # The linker runs while signatures are read.
    linker = space.jobs.submit(_link, plan, token, objects, [job.result() for job in shim])
    device = units.device_binary(space, indices, [job.result() for job in device_jobs.values()])
    library, adds_variables = linker.result()
    instance = device.instance
    if plan.instance and not cuda:
        compiled = host_jobs[plan.instance.source].result().read_bytes()
        instance = symbols.probed(compiled, plan.instance.expression.partition("<")[0])
    functions, variables, callers = [], (), b""  # type: list[Signature], tuple[Global, ...], bytes
    if not space.request.bindings_only:
        described, variables = _host_code(space, library, device, instance, kept)
        functions = _refined(plan, indices, device_jobs, described)
        callers = trampolines.build(functions, space, exceptions=languages != {"c"})
    binary = device._replace(
        signatures=(*device.signatures, *functions),
        library=library,
        trampolines=callers,
        needed=tuple(_shared_libraries(space)),
        aliases=tuple(space.aliases.items()),
        instance=instance,
        token=token,
        has_shim=bool(cuda),
        relocatable=bool(cuda) and space.flags.relocatable,
        adds_variables=adds_variables,
        globals=variables,
    )
    if not space.request.extension:
        return binary
    texts = [text for at in indices for text in space.own_texts(at).values()]
    links_more = (
        space.flags.libraries or space.flags.named_files() or "-l" in str(space.flags.linker)
    )
    return binary._replace(
        only_launches=not links_more and linking.only_launches(objects.values()),
        parameter_names=tuple(parameters.by_offset(library, texts)),
        obstacles=tuple(state.obstacles(binary, texts, objects.values())),
    )


def _for_sharing(plan: units.Plan, index: int, compiler: str) -> tuple[Unit, list[str]]:
    """A file and its flags, such that a module and its instances can share the variables."""
    unit, flags = plan.unit(index), list(_ABSOLUTE_ADDRESSES if plan.instance else ())
    if not plan.has_templates or plan.space.sources[index].language == "c":
        return unit, flags
    if not host.is_clang(compiler):
        # Without the last, a call counts on the registers that this copy of a function spares.
        return unit, [*flags, _KEEP_IN_GCC, *["-fno-ipa-ra"] * bool(plan.instance)]
    after = f"#pragma clang attribute pop\n{unit.after}"
    quiet = ["-Wno-pragma-clang-attribute"]
    return unit._replace(before=f"{_KEEP_IN_CLANG}\n", after=after), [*flags, *quiet]


def _start_cuda(plan: units.Plan, index: int, kept: list[keeping.Kept]) -> units.DeviceJob:
    unit, flags = _for_sharing(plan, index, nvcc.host_compiler(plan.space))
    return units.DeviceJob(plan, nvcc.Nvcc(plan.space, flags), unit, kept)


def _compile_host(plan: units.Plan, index: int, kept: list[keeping.Kept]) -> Path:
    space = plan.space
    unit, flags = _for_sharing(plan, index, locate.host_compiler(space.sources[index].language))
    unit = symbols.with_probe(unit, plan.expression(index))
    compiled, messages = keeping.with_pointers(
        lambda each: host.compile_object(space, each, flags),
        unit,
        kept,
        space.sources[index].language == "c",
    )
    space.messages.append(messages)
    return compiled


def _shared_libraries(space: Workspace) -> list[str]:
    named = [*host.libraries(space), *space.flags.named_files()]
    return [each for each in named if symbols.is_shared_library(each)]


def _calls_runtime(objects: list[Path]) -> bool:
    return any(re.match("cuda[A-Z]", each) for each in symbols.undefined(objects))


def _link(
    plan: units.Plan, token: str, objects: dict[int, Path], shim: list[Path]
) -> tuple[bytes, bool]:
    """The library, and whether later instances must share its variables or archive members."""
    space = plan.space
    languages: set[str] = {space.sources[at].language for at in objects}
    inputs = [*objects.values(), *shim]
    if shim and space.flags.relocatable:
        cuda = [path for at, path in objects.items() if space.sources[at].language == "cuda"]
        inputs.append(nvcc.Nvcc(space).link_device_code(cuda))
    if not shim and space.request.on_cpu:
        inputs += [cpu_runtime.compile_runtime(space)] if _calls_runtime(inputs) else []
    elif not shim and any(b"cudaStreamBeginCapture" in each.read_bytes() for each in inputs):
        inputs.append(host.compile_shim(space, token, ""))  # It tells the guard of a capture.
    # With versions, an instance gets its module's `step` or `gamma`, and not the C library's.
    options = [f"-soname=handrail-{token}.so", *["--default-symver"] * plan.has_templates]
    earlier = [each for each in plan.earlier if each.library]
    known = {name for each in earlier for name in host_state.exported(each.library)}
    for index, path in objects.items():
        if plan.instance:
            host_state.share(space, index, path, known)
        elif plan.has_templates and space.sources[index].language != "c":
            host_state.export(space, index, path)
    if plan.instance:
        for each in earlier:
            inputs.append(space.folder / f"{each.token}.so")
            inputs[-1].write_bytes(each.library)
        options += ["-z,notext", "--gc-sections"]
    if space.request.extension:
        named, on_cpu = _shared_libraries(space), space.request.on_cpu
        inputs += map(Path, linking.implicit_libraries(objects.values(), named, on_cpu))
    try:
        library = known_libraries.linked(
            space,
            lambda more: host.link(space, [*inputs, *more], languages, options),
            objects.values(),
        )
    except CompileError as error:
        if plan.instance and re.search("TPOFF|TLSLE", str(error)):
            raise host_state.refusal("It uses a thread_local variable") from None
        raise
    added = host_state.exported(library) - known if plan.instance else ()
    adds = not all(map(_IN_EVERY_INSTANCE.fullmatch, added))
    return host_state.made_private(library, _shared_libraries(space)), adds


def _host_code(
    space: Workspace,
    library: bytes,
    device: Binary,
    instance: str,
    kept: dict[int, list[keeping.Kept]],
) -> tuple[list[Signature], tuple[Global, ...]]:
    from handrail._compile.signatures import dwarf, exposed

    # The stub that launches a kernel has its name.
    stubs = {kernel.symbol for kernel in device.signatures}
    exported = host_state.exported(library) - stubs
    info = dwarf.DebugInfo(library, space.own_file)
    functions = info.functions(exported.__contains__, "" if instance in stubs else instance)
    functions = [each for each in functions if not _NOT_FOR_CALLING.search(each.name)]
    if device:
        texts = {path: text for at in kept for path, text in space.own_texts(at).items()}
        functions = exposed.without_device_functions(functions, texts)
    pointed_at = [each for listed in kept.values() for each in listed]
    on_device = (variable.name for variable in device.variables)
    return (
        functions + exposed.functions(info, library, pointed_at, functions),
        exposed.host_variables(info, library, pointed_at, on_device),
    )


def _refined(
    plan: units.Plan,
    indices: list[int],
    device_jobs: dict[int, units.DeviceJob],
    functions: list[Signature],
) -> list[Signature]:
    """Each function is refined by the first file that sees it."""
    space = plan.space
    done: dict[str, Signature] = {}
    for index in indices:
        files = set(map(os.path.realpath, space.own_texts(index)))
        seen = [each for each in functions if each.file in files and each.symbol not in done]

        def compile_with(code: str, index: int = index) -> bytes:
            return host.compile_object(space, Unit(index, after=code), ["-O0"])[0].read_bytes()

        job = device_jobs.get(index)
        found = job.refined(seen) if job else units.refined(space, index, seen, compile_with)
        done |= {each.symbol: each for each in found}
    return [done.get(each.symbol, each) for each in functions]
