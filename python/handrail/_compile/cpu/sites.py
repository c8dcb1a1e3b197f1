"""The lines of source that failures name."""

import os
import re
from collections.abc import Iterable, Iterator

from handrail._compile.cpu.spelling import string
from handrail._compile.ptx.model import Instruction, Module, Place
from handrail._compile.tools.workspace import Workspace

_MOST = 1 << 17  # as HRI_SITE_BITS allows
_LIBRARY = re.compile(r"/(?:cub|thrust|cuda/(?:std|__\w+)|cooperative_groups)[/.]")
_COMMENT = re.compile(rb"//[^\n]*|/\*.*?\*/", re.DOTALL)


def _chain(place: Place | None) -> Iterator[Place]:
    """From the innermost function outward."""
    while place:
        yield place
        place = place.inlined_at


class Sites:
    """Numbers the lines of all the modules. 0 is an unknown one."""

    def __init__(self, space: Workspace) -> None:
        self.space = space
        self._numbers: dict[tuple[str, int], int] = {}

    def number(self, path: str, line: int) -> int:
        number = self._numbers.setdefault((path, line), len(self._numbers) + 1)
        return number if number < _MOST else 0

    def table(self) -> str:
        rows = "".join(f"{{{string(path)}, {line}}},\n" for path, line in self._numbers)
        return f"static const hr_site hr_sites[] = {{{{0}},\n{rows}}};"


class Files:
    """The source files of one module."""

    def __init__(self, sites: Sites, module: Module) -> None:
        space, self._sites = sites.space, sites
        given = {os.path.realpath(each.path): each.path for each in space.sources}
        self._paths = {key: space.unalias(path) for key, path in module.files.items()}
        self._own = {key: x for key, path in module.files.items() if (x := space.own_file(path))}
        self._paths |= {key: given.get(real, self._paths[key]) for key, real in self._own.items()}

    def _users(self, place: Place | None) -> Place | None:
        chain = [each for each in _chain(place) if each.file in self._paths]
        own = [each for each in chain if each.file in self._own and not self._is_library(each)]
        return next(iter(own or chain[-1:]), None)

    def _is_library(self, place: Place) -> bool:
        return bool(_LIBRARY.search(self._paths.get(place.file, "")))

    def site(self, place: Place | None) -> int:
        found = self._users(place)
        return self._sites.number(self._paths[found.file], found.line) if found else 0

    def described(self, place: Place | None) -> str:
        found = self._users(place)
        return f" at {self._paths[found.file]}:{found.line}" if found else ""

    def is_in_library(self, place: Place | None) -> bool:
        """Whether it is in CUB or the like, and not in the user's code that such a one calls."""
        for each in _chain(place):
            if self._is_library(each) or each.file in self._own:
                return self._is_library(each)
        return False

    def returns_early(self, kernel: list[Instruction], barriers: Iterable[Instruction]) -> bool:
        """Whether the source may mean threads to end before a barrier, which CUDA allows.

        In PTX, `if (a) return; __syncthreads();` and `if (!a) __syncthreads();` are the same.
        """
        lines: dict[tuple[int, Place | None], set[int]] = {}
        for place in {x for each in {one.place for one in kernel} for x in _chain(each)}:
            lines.setdefault((place.file, place.inlined_at), set()).add(place.line)
        spans = {(file, min(x), max(x)) for (file, outer), x in lines.items() if not outer}
        if not spans or any(file not in self._own for file, _, _ in spans):
            return True
        for place in {x for each in barriers for x in _chain(each.place) if x.file in self._own}:
            spans.add((place.file, min(lines[place.file, place.inlined_at]), place.line))
        return any(self._may_return(*span) for span in spans)

    def _may_return(self, file: int, first: int, last: int) -> bool:
        space = self._sites.space
        for source in range(len(space.sources)):
            for path, text in space.own_texts(source).items():
                if os.path.realpath(path) == self._own[file]:
                    code = _COMMENT.sub(b"", b"\n".join(text.split(b"\n")[first - 1 : last]))
                    words = set(re.findall(rb"\w+", code))
                    macros = re.findall(rb"#\s*define\s+(\w+)(?:.*\\\n)*.*\breturn\b", text)
                    return bool(words & {b"return", b"exit", *macros})
        return True
