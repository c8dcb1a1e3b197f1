"""Opens a bundle, and the shared libraries that its host code needs."""

import os
from collections.abc import Sequence

from handrail._bundles import reading
from handrail._call import libraries
from handrail._compile.products import Build
from handrail._compile.request import PathLike, Request
from handrail._compile.source import paths
from handrail._compile.tools import locate
from handrail.errors import ArgumentError, CompileError


def path_of(files: Sequence[PathLike], **for_compilers: object) -> str:
    """Refuses the arguments of hr.load that a bundle has no use for."""
    if len(files) > 1:
        raise ArgumentError("A bundle loads by itself. Load the other files apart from it.")
    for name in (name for name, value in for_compilers.items() if value):
        raise ArgumentError(f"{name} cannot change a bundle. Give it to `handrail build` instead.")
    return paths.absolute(os.path.expanduser(files[0]))


def content_of(path: str) -> bytes:
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            raise ArgumentError(f"{path} is a folder, a pipe or a device. Name a bundle.")
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise ArgumentError(f"{path} cannot be read: {error.strerror}.") from None


def prepare(content: bytes, path: str, device: object, bounds: object) -> tuple[Request, Build]:
    """All that is left is to load the programs."""
    request, build = reading.read(content, path, device, bounds)
    for name in (name for each in build.binaries for name in each.needed_names):
        _open_needed(name, path)
    return request, build


def _open_needed(name: str, path: str) -> None:
    """The loader then knows it by its name."""
    beside = os.path.join(os.path.dirname(path), name)
    if os.path.isfile(beside):
        libraries.check([beside])
        libraries.open_bound(beside)
    elif not libraries.is_loaded(name):
        try:
            found = locate.library(name, start=os.path.dirname(path))
        except CompileError:
            raise CompileError(
                f"{path} needs {name}, which was not found. Install it, put it beside the bundle, "
                "or name its folder in HANDRAIL_LIBRARY_PATH."
            ) from None
        libraries.open_bound(found)
