"""Turns the bytes of a bundle into a build that this machine can run."""

import os
import struct
from collections.abc import Callable

from handrail._bundles import container, records
from handrail._compile import cpu, devices
from handrail._compile.products import Binary, Build
from handrail._compile.request import Request, Source, bounds_of
from handrail._compile.source import stamps
from handrail._compile.tools import locate
from handrail.errors import ArgumentError, CompileError, Error


def cpu_abi() -> int:
    with open(os.path.join(locate.SUPPORT, "cpu", "abi.h"), "rb") as header:
        return int(header.read().partition(b"#define HR_CPU_ABI ")[2].split(maxsplit=1)[0])


def parsed(content: bytes, path: str, wants_cpu: Callable[[bool], bool]) -> records.Bundle:
    """`wants_cpu` is as for records.bundle_in."""
    try:
        bundle = records.bundle_in(container.unpacked(content, path), wants_cpu)
    except Error:
        raise
    except (LookupError, TypeError, ValueError, RecursionError, struct.error) as error:
        raise container.damaged(path, f"its manifest is not valid ({error!r:.80})") from None
    if not bundle.build.binaries:
        raise container.damaged(path, "it holds no code")
    return bundle


def read(content: bytes, path: str, device: object, bounds: object) -> tuple[Request, Build]:
    """`device` and `bounds` are the caller's arguments. The request names only the bundle."""
    placements = []

    def wants_cpu(has_kernels: bool) -> bool:
        placements.append(devices.place(device, has_kernels))
        return placements[0].on_cpu

    bundle = parsed(content, path, wants_cpu)
    _check_runs(bundle, path, devices.choice_of(device))
    build = bundle.build
    built = build.binaries[0].bounds
    if bounds is not None and bounds_of(bounds) != built:
        raise ArgumentError(
            f'bounds is {bounds!r}, but {path} was built with "{built}". Omit it, or build the '
            f"bundle with --bounds {bounds}."
        )
    source = Source(path, os.path.dirname(path), b"", "cuda")
    request = Request((source,), (), (), (), bundle.architectures, bounds=built, is_bundle=True)
    if not bundle.cpu:
        return request, build
    binaries = [each._replace(lacks_gpu=placements[0].lacks_gpu) for each in build.binaries]
    runs_here = bundle.cpu_instructions in ("baseline", cpu.instruction_set())
    if bundle.cpu_abi != cpu_abi() or not runs_here:
        binaries = [_translated_again(each, path) for each in binaries]
    return request._replace(on_cpu=True), build._replace(binaries=tuple(binaries))


def _check_runs(bundle: records.Bundle, path: str, choice: str) -> None:
    """Under "auto", a bundle for one device gets that device."""
    if bundle.machine != os.uname().machine:
        raise CompileError(
            f"{path} was built for {bundle.machine}, and this machine is {os.uname().machine}. "
            "Build it again here."
        )
    if bundle.architectures and choice == ("cuda" if bundle.cpu else "cpu"):
        raise ArgumentError(
            f'The device is "{choice}", but {path} has no code for it. Build it without --device.'
        )


def _translated_again(binary: Binary, path: str) -> Binary:
    """From the PTX, so that the CPU device's own interface is no part of the format."""
    from handrail._compile import cache

    def make() -> tuple[tuple[bytes, ...], stamps.Stamps]:
        from handrail._compile import units
        from handrail._compile.tools.device_compiler import Translation
        from handrail._compile.tools.workspace import Workspace

        flags = ("-rdc=true",) * binary.relocatable
        request = Request((), (), flags, (), (devices.ARCHITECTURE_WITHOUT_GPU,), on_cpu=True)
        with Workspace(request) as space:
            space.aliases |= dict(binary.aliases)
            files = [Translation((os.fsdecode(each),), ()) for each in binary.ptx]
            return units.cpu_libraries(space, files), {}

    # The old libraries' endings tell apart the builds that must not share variables.
    parts = [stamps.digest(each) for each in (*binary.ptx, *binary.cpu_libraries)]
    try:
        return binary._replace(cpu_libraries=cache.cached((parts, cpu.instruction_set()), make))
    except CompileError as error:
        raise CompileError(
            f"The kernels of {path} must be compiled once more for this CPU or this release of "
            f"handrail, and that failed. {error}"
        ) from None
