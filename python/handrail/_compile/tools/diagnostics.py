"""Sorts what the compilers said of code that compiled: what to show, and what to refuse."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from handrail._compile.binary import names, ptx
from handrail._compile.source import outline
from handrail._compile.tools.workspace import Workspace
from handrail.errors import CompileError

MOST_SHOWN = 20

# nvcc and NVRTC write "a.cu(3): warning #177-D: ...", and host compilers "a.c:3:5: warning: ...".
_WARNING = re.compile(
    r"^(?:(?P<file>[^\n]+?)(?:\((?P<line>\d+)\)|:\d+(?::\d+)?): |ptxas )warning"
    r"(?: #(?P<number>\d+)-D)?\s*:[^\n]*(?:\n[ \t]+\S[^\n]*)*",
    re.MULTILINE,
)
_CALLER = re.compile(r'from a [_a-z ]+function\("(?:.*?::)??([^:<("]+)[<("]')
_MACRO = re.compile(
    r"^[^(]*?(?<![\w<])[A-Z_][A-Z\d_]+\s+[\w:]+[\s*&<]+\w"
)  # before the result type
_HOST_CALLS = (20011, 20013)
_UNNAMED_HOST_CALLS = (20014, 20015)
_DEVICE_VARIABLE_ON_HOST = (20091, 20092)


class _Warning(NamedTuple):
    file: str | None
    line: int
    number: int
    text: str


def _warnings(messages: str) -> Iterator[_Warning]:
    for found in _WARNING.finditer(messages):
        yield _Warning(found["file"], int(found["line"] or 0), int(found["number"] or 0), found[0])


def _distinct(warnings: Iterable[_Warning]) -> list[str]:
    """A file is compiled for the host and for each GPU, and each pass may repeat a warning."""
    return list({each.text.partition("\n")[0]: each.text for each in warnings}.values())


def to_show(space: Workspace) -> tuple[str, ...]:
    """The warnings about the user's own files."""
    found = _warnings("" if space.flags.quiet else "\n".join(space.messages))
    own = _distinct(each for each in found if each.file is None or space.own_file(each.file))
    more = [f"There are {len(own) - MOST_SHOWN} more."] if len(own) > MOST_SHOWN else []
    return tuple(map(space.unalias, [*own[:MOST_SHOWN], *more, *space.remarks]))


def may_call_host(messages: str) -> bool:
    return any(each.number in _HOST_CALLS + _UNNAMED_HOST_CALLS for each in _warnings(messages))


def refuse_host_calls(messages: str, debug_ptx: str) -> None:
    """nvcc only warns where device code calls a host function."""
    if calls := _calls_that_run(list(_warnings(messages)), debug_ptx):
        relaxed = any("--expt-relaxed-constexpr" in each for each in calls)
        raise CompileError(
            "Device code calls a host-only function, which would give garbage on the GPU. "
            + ('Pass flags=["--expt-relaxed-constexpr"], or mark' if relaxed else "Mark")
            + " that function __host__ __device__.\n"
            + "\n".join(calls[:MOST_SHOWN])
        )


def refuse_device_variables(space: Workspace, messages: str) -> None:
    """Nor does it stop at host code that reads or writes a device variable."""
    found = (each for each in _warnings(messages) if each.number in _DEVICE_VARIABLE_ON_HOST)
    if uses := _distinct(each for each in found if _is_host_only(space, each)):
        raise CompileError(
            "Host code uses a device variable, and would get an unrelated copy of it. Use "
            "cudaMemcpyToSymbol or cudaMemcpyFromSymbol, or make the variable __managed__.\n"
            + "\n".join(uses[:MOST_SHOWN])
        )


def _is_host_only(space: Workspace, warning: _Warning) -> bool:
    """A function that is also __device__, perhaps by a macro, may be meant for kernels alone."""
    path = warning.file and space.own_file(warning.file)
    if not path:
        return False
    texts = (each for at in range(len(space.sources)) for each in space.own_texts(at).items())
    text = next((text for name, text in texts if os.path.realpath(name) == path), b"")
    definitions = outline.definitions(outline.unfenced(text))
    enclosing = [each for each in definitions if each.line <= warning.line][-1:]
    return not any("__device__" in each.text or _MACRO.search(each.head) for each in enclosing)


def _calls_that_run(found: list[_Warning], debug_ptx: str) -> list[str]:
    """A __host__ __device__ function that no kernel reaches may call what it likes."""
    named = [each for each in found if each.number in _HOST_CALLS]
    calls = named or [each for each in found if each.number in _UNNAMED_HOST_CALLS]
    broken = (
        [each.name for each in ptx.reachable(debug_ptx) if ptx.calls_null(each)] if calls else []
    )
    callers = {names.split(each)[0].rpartition("::")[2] for each in broken}
    theirs = [each for each in calls if callers.intersection(_CALLER.findall(each.text))]
    return _distinct(theirs or calls) if broken else []
