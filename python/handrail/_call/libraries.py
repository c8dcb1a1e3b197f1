"""Opens the user's shared libraries, and refuses one whose code would not be the code that runs.

The dynamic loader keeps the first library of each name for as long as the process lives. It gives
that one again after the file has been rebuilt, and in place of a namesake from another folder.
"""

import ctypes
import os
import sys
from collections.abc import Iterable
from typing import NamedTuple

from handrail._call import opening
from handrail._compile.products import Dependencies
from handrail._compile.source import stamps
from handrail._compile.tools import locate
from handrail.errors import CompileError

_LINK_MAP = 2  # RTLD_DI_LINKMAP
_RESTART = (
    "A process keeps one version of a library, so restart Python, or give this one another name."
)


class _LinkMap(ctypes.Structure):
    _fields_ = (("base", ctypes.c_size_t), ("name", ctypes.c_char_p), ("dynamic", ctypes.c_size_t))


class _Version(NamedTuple):
    """The file behind a loaded library, as handrail first saw it."""

    path: str
    metadata: stamps.Stamp
    content: stamps.Stamp


_versions: dict[int, _Version] = {}


def open_bound(path: str) -> ctypes.CDLL:
    check([path], by_path=True)
    try:
        opened = opening.open_file(path, os.path.basename(path))
    except (OSError, UnicodeError) as error:
        raise CompileError(
            f"The library {path} did not load. Give a shared library that was built for this "
            f"machine, and install what it needs. The loader said: {error}"
        ) from None
    check([path], by_path=True)
    return opened


def check(files: Iterable[str], by_path: bool = False) -> None:
    """Checks these libraries, and those of the user's that they need, where they are loaded.

    Call it before they are opened, and again afterwards, which notes their versions. The loader is
    asked for each by its own name, as a dependency is, or else `by_path`.
    """
    pending = [(path, path if by_path else "") for path in files]
    seen = set()
    while pending:
        path, name = pending.pop()
        if path in seen:
            continue
        seen.add(path)
        facts = None if name and _is_installed(path) else _dependencies(path)
        if loaded := _loaded(name or (facts and facts.soname) or path):
            _check_version(loaded, path)
        if facts and not _is_installed(path):
            for needed in facts.needed:
                found = _find(needed, facts, os.path.dirname(path))
                pending += [(found, needed)] if found and not _is_installed(found) else []
            if loaded:
                _check_constants(loaded, path, facts)


def _dependencies(path: str) -> Dependencies:
    from handrail._compile import cache

    def make() -> tuple[Dependencies, stamps.Stamps]:
        from handrail._compile.binary import symbols

        return symbols.dependencies(path), {path: stamps.of_metadata(path)}

    return cache.cached(("dependencies", path), make)


def _is_installed(path: str) -> bool:
    """Installed namesakes stand in for each other, as a toolkit's cuBLAS and a wheel's do."""
    roots = ["/usr", "/lib", "/lib64", sys.prefix, locate.PACKAGE, os.getenv("CONDA_PREFIX")]
    roots += [*locate.wheel_folders(), *locate.toolkit_folders("lib")]
    return os.path.realpath(path).startswith(tuple(f"{os.path.realpath(x)}/" for x in roots if x))


def _find(needed: str, facts: Dependencies, origin: str) -> str | None:
    """The file that a new process would load, where that is known, and else the loaded one."""
    folders = [each.replace("${ORIGIN}", origin).replace("$ORIGIN", origin) for each in facts.rpath]
    folders[facts.searches_first * len(folders) : 0] = os.getenv("LD_LIBRARY_PATH", "").split(":")
    paths = (os.path.join(folder, needed) for folder in folders if folder)
    loaded = _loaded(needed)
    return next(
        filter(os.path.isfile, paths), os.fsdecode(_link_map(loaded).name) if loaded else None
    )


def is_loaded(name: str) -> bool:
    return _loaded(name) is not None


def _loaded(name: str) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(name, os.RTLD_NOLOAD)
    except (OSError, UnicodeError):
        return None


def _link_map(library: ctypes.CDLL) -> _LinkMap:
    found = ctypes.POINTER(_LinkMap)()
    ctypes.CDLL("libdl.so.2").dlinfo(
        ctypes.c_void_p(library._handle), _LINK_MAP, ctypes.byref(found)
    )
    return found.contents


def _version_of(library: ctypes.CDLL) -> _Version:
    if library._handle not in _versions:
        address = _link_map(library).dynamic
        with open("/proc/self/maps", "rb") as maps:
            regions = (line.rstrip(b"\n").split(maxsplit=5) for line in maps)
            mapped = next(x for x in regions if address < int(x[0].partition(b"-")[2], 16))
        path = os.fsdecode(mapped[-1])  # " (deleted)" follows the name of a replaced file.
        content = None if _is_installed(path) else stamps.of_content(path)
        _versions[library._handle] = _Version(
            path, stamps.of_metadata(path, changes=False), content
        )
    return _versions[library._handle]


def _check_version(library: ctypes.CDLL, wanted: str) -> None:
    loaded = _version_of(library)
    path = loaded.path.removesuffix(" (deleted)")
    is_same_file = path == os.path.realpath(wanted)
    if is_same_file and loaded.metadata == stamps.of_metadata(wanted, changes=False):
        return
    if loaded.content is not None and loaded.content == stamps.of_content(wanted):
        return
    if is_same_file:
        raise CompileError(f"{wanted} has been rebuilt since this process loaded it. {_RESTART}")
    if not (_is_installed(path) and _is_installed(wanted)):
        raise CompileError(
            f"{wanted} has the same name as {path}, which this process has loaded and would run "
            f"instead. {_RESTART}"
        )


def _check_constants(library: ctypes.CDLL, path: str, facts: Dependencies) -> None:
    """A constant that GCC marks unique has its first library's value in all later ones."""
    for symbol, value in facts.unique_constants:
        if ctypes.string_at(opening.address_in(library, symbol), len(value)) != value:
            from handrail._compile.binary import names

            raise CompileError(
                f"{path} would use the {names.demangle(symbol)} of another library that this "
                "process has loaded, which differs. Restart Python, or build it with "
                "-fno-gnu-unique."
            )
