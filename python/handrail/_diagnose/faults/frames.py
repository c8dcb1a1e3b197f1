"""Turns a code address into function, file and line."""

import contextlib
import functools
import os
import re
from pathlib import Path
from typing import NamedTuple

from handrail._compile.binary import names
from handrail._compile.binary.elf import Elf, ElfError
from handrail._diagnose.faults.debug_lines import DebugLines, Line
from handrail._diagnose.faults.memory_map import MemoryMap

_BRACKETS = re.compile(r"<[^<>()]*>|\([^<>()]*\)")
_QUALIFIERS = re.compile(r" (const|volatile|&&?)(?= |::|$)")


class Frame(NamedTuple):
    library: str
    offset: int
    """The address as the library's symbols count it, or the raw one outside any library."""
    function: str | None = None
    file: str | None = None
    line: int = 0


_elf = functools.lru_cache(maxsize=8)(Elf)
_debug_lines = functools.lru_cache(maxsize=8)(DebugLines)


def frames_at(address: int, memory: MemoryMap) -> list[Frame]:
    """At least one frame, and before it one for each inlined call. It says what it can find."""
    region = memory.at(address)
    if region is None:
        return [Frame("", address)]
    position = address - region.begin + region.offset
    try:
        elf = _elf(_file(region.path))
        offset = elf.address_of(position) or position
        symbol = elf.function_at(offset)
        lines = _lines(elf, offset)
    except ElfError:
        return [Frame(region.path, position if region.path else address)]
    return [
        Frame(region.path, offset, _readable(each.inlined or symbol), each.file, each.number)
        for each in lines
    ] or [Frame(region.path, offset, _readable(symbol))]


def _file(path: str) -> Path:
    """With no cache, a library's file has only a descriptor, in this process or in its parent."""
    for process in (os.getpid(), os.getppid()) if path.startswith("/memfd:handrail-") else ():
        for descriptor in Path(f"/proc/{process}/fd").glob("*"):
            with contextlib.suppress(OSError):
                if str(descriptor.readlink()) == path:
                    return descriptor
    return Path(path)


def _lines(elf: Elf, offset: int) -> list[Line]:
    if elf.section(".debug_info"):
        # pyelftools raises many kinds of exception for DWARF that is damaged or new to it.
        with contextlib.suppress(Exception):
            return _debug_lines(elf.path).at(offset)
    return []


def _readable(symbol: str | None) -> str | None:
    """Only the qualified name: in full, a pybind11 function's takes thousands of characters."""
    if symbol is None:
        return None
    # The compiler adds suffixes such as ".cold".
    text = names.demangle(symbol.partition(".")[0]).replace("operator()", "\0")
    while _BRACKETS.search(text):
        text = _BRACKETS.sub("", text)
    text = _QUALIFIERS.sub("", text)
    return (text if "operator " in text else text.rpartition(" ")[2]).replace("\0", "operator()")
