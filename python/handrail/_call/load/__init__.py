"""hr.load: the user's own source files, as a module of checked functions."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from handrail.errors import ArgumentError

if TYPE_CHECKING:
    from handrail._call.bind.library import Library
    from handrail._call.load.module import Module
    from handrail._compile.devices import Choice
    from handrail._compile.request import PathLike
    from handrail._types.bounds import Bounds

# The rest is imported on first use, to keep `import handrail` quick.


def load(
    *files: "PathLike",
    source: str | bytes | None = None,
    include_dirs: "Iterable[PathLike]" = (),
    flags: Iterable[str] = (),
    libraries: "Iterable[PathLike]" = (),
    arch: str | Sequence[str] | None = None,
    device: "Choice | None" = None,
    bounds: "Bounds | None" = None,
) -> "Module":
    """Compiles .cu, .cpp and .c files, or the CUDA code in `source`, and loads them.

    Each kernel and host function becomes an attribute, and every call to it is checked against the
    signature that the compiler saw. `flags` go to the compilers, and `libraries` are names or paths
    to link with. `arch`, such as "sm_90", defaults to the GPUs of this machine. Builds are cached.

    `device` is where kernels run: "cuda", "cpu", or "auto" for the CPU only if no GPU is usable.
    The default is HANDRAIL_DEVICE, or else "auto".

    `bounds` says which of the kernels' accesses are checked: "all", "writes" or "off". The default
    is HANDRAIL_BOUNDS, or else "all".

    A .handrail file from `handrail build` loads by itself, with no compiler. It is machine code:
    trust it as you would a shared library.
    """
    from handrail._call.load import origins
    from handrail._call.load.module import Module
    from handrail._compile.request import BUNDLE_SUFFIX, make_request, strings

    if any(each.endswith(BUNDLE_SUFFIX) for each in strings(files, "files")):
        from handrail._call.load import bundles

        others = {"include_dirs": include_dirs, "flags": flags, "libraries": libraries}
        path = bundles.path_of(files, source=source, arch=arch, **others)
        content = bundles.content_of(path)
        request, build = bundles.prepare(content, path, device, bounds)
        return Module(request, build, origins.of_bundle(content, path, build, device))
    from handrail._call.load import warning
    from handrail._compile import cache

    request = make_request(files, source, include_dirs, flags, libraries, arch, device, bounds)
    build = cache.build(request)
    warning.warn(build.warnings)
    return Module(request, build, origins.of_sources(request, build, arch, device))


def variable(module: "Module | Library", name: str, device: str | None = None) -> Any:
    """A view of a global variable. A device's is that on `device` or else the current GPU."""
    from handrail._call.bind.library import Library
    from handrail._call.globals import view_of
    from handrail._call.load.members import view_at
    from handrail._call.load.module import Module
    from handrail._call.load.variables import view_variable

    if isinstance(module, Library):
        return view_of(*module._variable(name))
    if not isinstance(module, Module):
        raise ArgumentError(
            f"module must come from hr.load or hr.bind, and is a {type(module).__name__}."
        )
    if isinstance(name, str) and name in module._globals:
        return view_at(module._globals[name])
    return view_variable(module._programs, name, device)
