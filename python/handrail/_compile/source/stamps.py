"""Tells whether the files behind a build have changed."""

import os

from handrail import _native
from handrail._compile.source import reading
from handrail.errors import ArgumentError

Stamp = bytes | tuple[int, ...] | None
Stamps = dict[str, Stamp]


def digest(content: bytes | memoryview) -> bytes:
    """Its SHA-256."""
    if found := _native.sha256(content):
        return found
    import hashlib

    return hashlib.sha256(content).digest()


def of_content(path: str) -> Stamp:
    """For the user's files. None, for a missing file, notices when one appears."""
    try:
        return digest(reading.read(path))
    except OSError:
        return None
    except ArgumentError:  # It is too large to read, or no longer a file.
        return of_metadata(path)


def of_metadata(path: str, changes: bool = True) -> Stamp:
    """For compilers and their headers, which are many or large. Every write changes it.

    With `changes`, so does a new link or mode, and a write that hides its time.
    """
    try:
        info = os.stat(path)
    except OSError:
        return None
    return info.st_size, info.st_mtime_ns, info.st_ctime_ns if changes else info.st_ino


def are_current(stamps: Stamps) -> bool:
    return all(
        (of_metadata(path) if isinstance(stamp, tuple) else of_content(path)) == stamp
        for path, stamp in stamps.items()
    )
