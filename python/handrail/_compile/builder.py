"""Builds a request: by NVRTC if its CUDA files hold only device code, and else by nvcc."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from handrail._compile import devices, units
from handrail._compile.library_builder import build_library
from handrail._compile.light import blame, headers, pytorch
from handrail._compile.products import Binary, Build, Template
from handrail._compile.request import Instance, Request
from handrail._compile.source import outline
from handrail._compile.source.stamps import Stamps
from handrail._compile.tools import diagnostics, link_errors, locate
from handrail._compile.tools.nvrtc import Nvrtc
from handrail._compile.tools.workspace import Workspace
from handrail.errors import CompileError

_MISSING_CUDA_HEADER = re.compile(
    r'open source file "(cuda([/.]|_(fp|bf)\d)|nv/|crt/|cooperative_groups|mma\.h)'
)
_LAUNCHES_FROM_DEVICE = re.compile(
    r"requires separate compilation|Unresolved extern function '(__)?cuda[A-Z]"
)
# Code that may mean something else as C++17. To ask if __cplusplus is defined is not such.
_TELLS_CXX_20 = re.compile(
    rb"(?<!def )(?<!defined[ (])(?<!// )(?<!/\* )__cplusplus"
    rb"|__cpp_|__has_(cpp_attribute|include)|\bu8[\"']|<=>"
)


class _MayNeedCxx20(Exception):
    pass


def build(request: Request) -> tuple[Build, Stamps | None]:
    try:
        return _build(request, request.bindings_only)
    except _MayNeedCxx20:
        return _build(request)
    except CompileError as error:
        if request.extension or not headers.is_one_missing(str(error)):
            raise
    stem = Path(request.sources[0].path).stem
    return _build(request._replace(extension=re.sub(r"\W|^(?=\d)", "_", stem, flags=re.ASCII)))


def _build(request: Request, try_cxx_17: bool = False) -> tuple[Build, Stamps | None]:
    version = pytorch.version() if request.extension else ""
    with Workspace(request) as space:
        everything = list(range(len(space.sources)))
        lowered = try_cxx_17 and _lower_standard(space)
        templates = () if request.bindings_only else tuple(dict.fromkeys(templates_in(space)))
        try:
            binaries = _binaries(units.Plan(space, bool(templates)), everything)
        except CompileError as error:
            if old := _too_old(request, str(error)):
                raise CompileError(
                    f"{old} needs CUDA 12, since CUDA 13 starts at sm_75. Install it with: "
                    'pip install "handrail[cu12]". For host code, point CUDA_HOME at a CUDA 12 '
                    "toolkit."
                ) from None
            if not request.extension:
                raise
            said = space.unalias(str(error))
            if lowered and link_errors.UNDEFINED not in said:
                raise _MayNeedCxx20 from None
            refused = Build((), pytorch=version, obstacle=_obstacle(space, said))
            return refused, space.stamps if blame.is_lasting(said) else None
        snapshot = space.snapshot() if templates else None
        token = os.urandom(12).hex()
        built = Build(tuple(binaries), diagnostics.to_show(space), templates, snapshot, token)
        own = tuple((path, x) for path, x in space.stamps.items() if isinstance(x, bytes))
        built = built._replace(extension=request.extension, pytorch=version, headers=own)
        return built, space.stamps if space.cacheable else None


def build_instance(
    request: Request, module: Build, instance: Instance, earlier: tuple[Binary, ...]
) -> tuple[Build, Stamps | None]:
    """`earlier` are the binaries whose variables it must share, from the oldest on."""
    with Workspace(request, module.snapshot) as space:
        plan = units.Plan(space, True, instance, earlier)
        if earlier[0].relocatable:  # Its device code may call that of any file.
            space.flags.cuda.append("-rdc=true")
        cuda = [at for at, each in enumerate(space.sources) if each.language == "cuda"]
        indices = cuda if earlier[0].relocatable and instance.source in cuda else [instance.source]
        binaries = (
            [build_library(plan, indices)] if earlier[0].library else _binaries(plan, indices)
        )
        built = Build(tuple(binaries), diagnostics.to_show(space))
        return built, space.stamps if space.cacheable else None


def _lower_standard(space: Workspace) -> bool:
    """The standard library compiles much sooner as C++17, so that is tried first."""
    texts = (text for at in range(len(space.sources)) for text in space.own_texts(at).values())
    if any(map(_TELLS_CXX_20.search, texts)):
        return False
    in_use = {space.flags_for(each) for each in space.sources}
    return sum(flags.lower_standard() for flags in in_use) > 0


def _obstacle(space: Workspace, said: str) -> str:
    """What to tell a caller that can turn to PyTorch's builder. Raises if that is no help."""
    short = blame.shortened(said)
    if blame.is_users_mistake(space, said):
        raise CompileError(short) from None
    if not space.request.bindings_only:
        raise CompileError(
            "hr.load has light headers in place of PyTorch's. If the code is right, use "
            f"handrail.cpp_extension.load, which turns to PyTorch's own where it must.\n{short}"
        ) from None
    return short


def _too_old(request: Request, error: str) -> str:
    """The architectures that CUDA 13 has dropped, if the compiler refused one."""
    refused = re.search("Unsupported gpu architecture|invalid value for --gpu-architecture", error)
    old = (x for x in request.architectures if 50 <= devices.number(x) < 75 and refused)
    return " and ".join(old)


def templates_in(space: Workspace) -> Iterator[Template]:
    sources = space.sources
    seen = set()
    for index in sorted(range(len(sources)), key=lambda at: sources[at].language != "cuda"):
        for path, text in space.own_texts(index).items():
            if path not in seen and sources[index].language != "c":
                seen.add(path)
                for each in outline.templates(text):
                    yield Template(each.name, each.head, index)


def _binaries(plan: units.Plan, indices: list[int]) -> list[Binary]:
    space, sources = plan.space, plan.space.sources
    cuda = [at for at in indices if sources[at].language == "cuda"]
    host = [at for at in indices if at not in cuda]
    if space.request.extension:
        return [_library_with_cuda(plan, cuda + host)]
    if space.flags.relocatable:
        return [build_library(plan, cuda + host)]
    if any(outline.launches_kernels(sources[at].text) for at in cuda) and locate.find_nvcc():
        return [_library_with_cuda(plan, cuda + host)]  # NVRTC would take 0.1 s to refuse it.
    try:
        compiled = {at: _by_nvrtc(plan, at) for at in cuda}
    except CompileError as refusal:
        if locate.find_nvcc() is None:
            raise CompileError(f"{_advice_without_nvcc(str(refusal))}\n{refusal}") from None
        space.messages.clear()
        return [_library_with_cuda(plan, cuda + host)]
    kernels = [_kernels_alone(space, at, code) for at, code in compiled.items()]
    return [*kernels, build_library(plan, host)] if host else kernels


def _advice_without_nvcc(refusal: str) -> str:
    if _MISSING_CUDA_HEADER.search(refusal):  # The wheels that frameworks install have only some.
        return (
            "One of CUDA's headers is missing. Install them all with: pip install "
            '"handrail[cu13]" (cu12 with a CUDA 12 driver, or a GPU before sm_75), or point '
            "CUDA_HOME at a toolkit."
        )
    return (
        "If the code is right, it needs nvcc, as host code in a .cu file and some headers do. "
        f"{locate.missing_nvcc()} NVRTC, which compiles device code only, said:"
    )


def _by_nvrtc(plan: units.Plan, index: int) -> units.DeviceCode:
    job = units.DeviceJob(plan, Nvrtc(plan.space), plan.unit(index))
    units.assemble([job])
    return job.result()


def _kernels_alone(space: Workspace, index: int, code: units.DeviceCode) -> Binary:
    binary = units.device_binary(space, [index], [code])
    if binary.on_cpu:
        return binary
    texts = dict(zip(space.request.architectures, code.translation.ptx, strict=True))
    later = devices.for_later_gpus(texts) if space.request.is_bundle else ""
    ptx = (os.fsencode(texts[later]),) if later else ()
    return binary._replace(cubins=code.translation.cubins, ptx=ptx)


def _library_with_cuda(plan: units.Plan, indices: list[int]) -> Binary:
    try:
        return build_library(plan, indices)
    except CompileError as error:
        calls_other_file = len(indices) > 1 and "Unresolved extern function" in str(error)
        if not (calls_other_file or _LAUNCHES_FROM_DEVICE.search(str(error))):
            raise
    plan.space.flags.cuda.append("-rdc=true")
    return build_library(plan, indices)
