"""Builds a request for other machines, and packs the result."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from handrail import _native
from handrail._bundles import container, reading, records
from handrail._compile import builder, cache, cpu, devices
from handrail._compile.binary.object_file import ObjectFile
from handrail._compile.light import wrapping
from handrail._compile.products import Binary, Build, Wrapper
from handrail._compile.request import Request, headers_for
from handrail._compile.signatures import trampolines
from handrail._compile.tools.workspace import Workspace
from handrail.errors import ArgumentError, CompileError

_WITHOUT_GPU = ("sm_80", "sm_90")
_SEARCH_PATH_TAGS = (15, 29)  # DT_RPATH and DT_RUNPATH
_IGNORED_TAG = 0x68730000
_EXPRESSION = re.compile(r"([A-Za-z_][\w:]*) *<[\w:<>, *-]*>", re.ASCII)
_NAMER = "hr_instances"
# NVRTC has no host code, and a kernel whose address device code keeps would lose its checks.
_INSTANCES = f"""
#line 1 "instantiation"
%s#ifdef __CUDACC_RTC__
inline __device__ void {_NAMER}_%d() {{ %s }}
#else
__attribute__((used)) static void {_NAMER}(void *volatile *out) {{ %s }}
#endif
"""


class Packed(NamedTuple):
    content: bytes
    bundle: records.Bundle
    warnings: tuple[str, ...]


class Obstacle(CompileError):
    """The light headers cannot serve, and PyTorch's might."""


def architectures(named: Sequence[str]) -> tuple[str, ...]:
    """From the oldest on. Checks are told apart by number, so sm_90a takes the place of sm_90."""
    listed = named or [f"sm_{each}" for each in _native.gpu_architectures()] or _WITHOUT_GPU
    by_number = {devices.number(each): each for each in sorted(listed)}
    return tuple(by_number[each] for each in sorted(by_number))


def build(request: Request, device: str, instances: Sequence[str] = ()) -> Packed:
    """`device` is "cuda", "cpu" or "auto" for both. `instances` are such as "fill<float>"."""
    request = _with_instances(request, instances)._replace(is_bundle=True, lacks_gpu=False)
    targets, for_gpus, for_cpu = request.architectures, None, None
    if device != "cpu" or not targets:
        for_gpus = _portable(request._replace(on_cpu=False), instances)
    if device != "cuda" and targets:
        # The CPU device has none of the instructions that later architectures add.
        known = [x for x in targets if devices.number(x) <= 90 and x[-1].isdigit()]
        newest = (known or targets[:1])[-1]
        try:
            for_cpu = _portable(request._replace(on_cpu=True, architectures=(newest,)), instances)
        except CompileError as error:
            if not for_gpus:
                raise
            raise CompileError(
                "The code builds for GPUs, but not for the CPU. Leave that out with --device cuda, "
                f'or in setup.py with BuildExtension.with_options(device="cuda").\n{error}'
            ) from None
    bundle = records.Bundle(
        _native.version,
        os.uname().machine,
        tuple(os.path.basename(each.path) for each in request.sources),
        targets,
        for_gpus,
        for_cpu,
        reading.cpu_abi(),
        cpu.instruction_set(),
    )
    said = (line for each in (for_gpus, for_cpu) if each for line in each.warnings)
    return Packed(container.packed(records.members_of(bundle)), bundle, tuple(dict.fromkeys(said)))


def _with_instances(request: Request, instances: Sequence[str]) -> Request:
    """Each is named after the file that sees its template, so it is part of the module itself."""
    if not instances:
        return request
    with Workspace(request) as space:
        homes = {each.name: each.source for each in list(builder.templates_in(space))[::-1]}
    wanted: dict[int, list[str]] = {}
    for each in instances:
        found = _EXPRESSION.fullmatch(each)
        if not found or each.count("<") != each.count(">"):
            raise ArgumentError(f"--instantiate has {each!r}. Name an instance, as in 'f<float>'.")
        if found[1] not in homes:
            known = ", ".join(sorted(homes)[:20]) or "none"
            raise ArgumentError(f"There is no template {found[1]}. The files have: {known}.")
        wanted.setdefault(homes[found[1]], []).append(each)
    sources = list(request.sources)
    for at, listed in wanted.items():
        on_device = " ".join(f"(void)&{each};" for each in listed)
        on_host = " ".join(f"*out = (void *)&{each};" for each in listed)
        code = _INSTANCES % (headers_for(on_host), at, on_device, on_host)
        sources[at] = sources[at]._replace(text=sources[at].text + code.encode())
    return request._replace(sources=tuple(sources))


def _portable(request: Request, instances: Sequence[str]) -> Build:
    built = cache.build(request)
    if built.obstacle:
        raise Obstacle(built.obstacle)
    made = {x.name for each in built.binaries for x in each.signatures if x.template_arguments}
    for each in instances:
        if each.partition("<")[0].strip() not in made:
            raise CompileError(
                f"{each} cannot be called from a bundle. Instantiate a kernel, or a host function "
                "that is not static."
            )
    wrappers = _wrappers(request, built) if built.extension and not request.bindings_only else ()
    return built._replace(binaries=tuple(map(_detached, built.binaries)), wrappers=tuple(wrappers))


def _wrappers(request: Request, built: Build) -> Iterator[Wrapper]:
    """What hr.load would compile on the first use of a function that has tensors."""
    signatures = list(filter(wrapping.has_tensors, built.binaries[0].signatures))
    names = dict.fromkeys(each.name for each in signatures)
    alone = [[each for each in signatures if each.name == name] for name in names]
    for listed in [signatures, *alone] if signatures else ():
        if made := cache.build(wrapping.request(request, listed)).binaries:
            yield Wrapper(tuple(each.symbol for each in listed), _detached(made[0]))
            if listed is signatures:
                return


def _detached(binary: Binary) -> Binary:
    """Free of this machine's folders, and of how this release names trampolines."""
    signatures = tuple(each for each in binary.signatures if not each.name.startswith(_NAMER))
    callable_ = [each for each in signatures if not (each.kernel or each.problem)]
    binary = binary._replace(
        signatures=signatures,
        cubins=binary.cubins[::-1],  # A GPU gets the first that it can run.
        trampoline_symbols=tuple((each.symbol, trampolines.symbol(each)) for each in callable_),
    )
    if not binary.library:
        return binary
    library = ObjectFile(binary.library)
    needed = library.dynamic("needed")
    for path in (each for each in needed if "/" in each):
        name = os.path.basename(path)
        raise CompileError(
            f"{path} has no SONAME, so only this path would find it. Link it with "
            f"-Wl,-soname,{name}, or use a static library."
        )
    library.retag(dict.fromkeys(_SEARCH_PATH_TAGS, _IGNORED_TAG))
    own = (each for each in needed if not each.startswith(("libhandrail.so", "ld-linux")))
    return binary._replace(library=bytes(library.content), needed_names=tuple(own))
