"""hr.bind: someone else's C library, as checked functions."""

import functools
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from handrail._call.bind.library import Library
    from handrail._compile.request import PathLike


def bind(
    library: "PathLike",
    header: "PathLike",
    *,
    include_dirs: "Iterable[PathLike]" = (),
    flags: Iterable[str] = (),
) -> "Library":
    """Opens a shared library, with the functions, constants and types that its C header declares.

    Each is a path, or a name such as "cublas" and "cublas_v2.h" that is found in wheels, conda, the
    system or the CUDA toolkit. Every call is checked against the signature that the compiler saw,
    and a failing status enum raises LibraryError. `flags` go to the compiler. Headers are cached.
    """
    from handrail._call import libraries
    from handrail._call.bind import versions
    from handrail._call.bind.library import Library, find_library
    from handrail._compile import headers
    from handrail._compile.request import folders, strings

    path = find_library(headers.name_of(library, "library", "cublas"))
    include_dirs, flags = folders(include_dirs), strings(flags, "flags")
    opened = libraries.open_bound(path)
    declared = headers.read(header, path, include_dirs, flags)
    versions.warn_if_different(path, declared)
    # A name is searched for again, since another machine may keep the library elsewhere.
    pairs = (library, path), (header, declared.path)
    named = [found if os.path.exists(given) else given for given, found in pairs]
    again = functools.partial(bind, *named, include_dirs=include_dirs, flags=flags)
    return Library(path, opened, declared, again)
