"""One build's scratch folder, and the paths that compilers are given.

nvcc hands its arguments to a shell, and PTX cannot hold every character. So a path that is not
plain reaches a compiler only through an alias, and is put back in what the compiler says.
"""

import os
import re
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

from handrail._compile.instances import snapshots
from handrail._compile.products import Snapshot
from handrail._compile.request import Request, Source
from handrail._compile.source import paths, stamps
from handrail._compile.source.flags import Flags
from handrail._compile.source.includes import Includes
from handrail._compile.tools import locate
from handrail._compile.tools.jobs import Jobs
from handrail.errors import CompileError

_SUFFIXES = {"cuda": ".cu", "c++": ".cpp", "c": ".c"}


class Unit(NamedTuple):
    """A source file, between two pieces of generated code."""

    source: int
    before: str = ""
    after: str = ""


def is_plain(text: str) -> bool:
    return bool(re.fullmatch(r"[\w./+=:@%-]*", text, re.ASCII))


class Workspace:
    """A context manager. A CompileError that leaves it names the user's own paths.

    With a `snapshot`, compilers see the headers that it holds, and not those on the disk.
    """

    def __init__(self, request: Request, snapshot: Snapshot | None = None) -> None:
        self.request = request
        self.flags = Flags(request)
        self.cxx_flags = self.flags
        """For C and C++ files."""
        if request.cxx_flags is not None:
            self.cxx_flags = Flags(request._replace(flags=request.cxx_flags, architectures=()))
        self.sources = request.sources
        self.cacheable = True
        self.aliases: dict[str, str] = {}
        self.messages: list[str] = []
        """What the compilers said of the code that is to run."""
        self.remarks: list[str] = []
        """Warnings of handrail's own."""
        parent = os.path.realpath(tempfile.gettempdir())
        self._scratch = tempfile.TemporaryDirectory(
            prefix="handrail-",
            dir=parent if is_plain(parent) else "/tmp",
            ignore_cleanup_errors=True,  # A compiler that is being killed may still write.
        )
        self.folder = Path(self._scratch.name)
        self.jobs = Jobs(request.folder, self.folder)
        self._snapshot = snapshot
        if snapshot:
            self._restore(snapshot)
        self.includes = [Includes(each, self.flags_for(each)) for each in self.sources]
        self.stamps = {
            path: stamp
            for each in self.includes
            for path, stamp in each.stamps.items()
            if not path.startswith(str(self.folder))
        }
        self.note_tools(self.flags.named_files())
        self._own = {self.unalias(each.path) for scan in self.includes for each in scan.headers}
        self._own |= {os.path.realpath(each.path) for each in self.sources}
        self._own |= set(snapshot.headers if snapshot else ())
        self.system_dirs: list[list[str]] = [[] for _ in self.sources]
        """For each source, the folders of headers that are not the user's."""
        if request.extension:
            self._add_light_headers()

    def _add_light_headers(self) -> None:
        from handrail._compile.light import headers

        texts = [self.own_texts(at).values() for at in range(len(self.sources))]
        written = headers.write(self.subfolder(), texts, self.flags.macros + self.cxx_flags.macros)
        self.system_dirs = [[self.alias(folder) for folder in each] for each in written]

    def flags_for(self, source: Source) -> Flags:
        return self.flags if source.language == "cuda" else self.cxx_flags

    def _restore(self, snapshot: Snapshot) -> None:
        root = self.folder / "snapshot"
        moved = snapshots.restore(snapshot, root)
        self.aliases[str(root)] = ""
        self.sources = tuple(each._replace(folder=moved[each.folder]) for each in self.sources)
        self.flags.include_dirs = [moved[each] for each in self.flags.include_dirs]
        self.flags.first_headers = [moved.get(each, each) for each in self.flags.first_headers]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.jobs.stop()
        self._scratch.cleanup()
        if self._snapshot and (error is None or isinstance(error, CompileError)):
            snapshots.check_unchanged(self._snapshot, self.stamps)
        if isinstance(error, CompileError):
            error.args = (self.unalias(str(error)),)

    def snapshot(self) -> Snapshot:
        """The headers that this build has read."""
        named = [*(each.folder for each in self.sources), *self.flags.include_dirs]
        named += filter(os.path.isabs, self.flags.first_headers)
        unscanned = self._own - {os.path.realpath(each.path) for each in self.sources}
        return snapshots.take(self.includes, unscanned, named, self.stamps)

    def subfolder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def alias(self, folder: str | Path) -> str:
        """A plain path to `folder`."""
        if is_plain(str(folder)):
            return str(folder)
        link = self.subfolder() / "link"
        link.symlink_to(folder)
        self.aliases[str(link)] = self.unalias(str(folder))
        return str(link)

    def unalias(self, text: str) -> str:
        for alias, real in list(self.aliases.items()):
            text = text.replace(alias, real)
        return text

    def labelled(self, path: str, text: bytes) -> bytes:
        """`text`, with a first line by which compilers attribute it to `path`."""
        label = path
        if not is_plain(path):
            label = str(self.subfolder() / "file")
            Path(label).write_bytes(text)
            self.aliases[label] = self.unalias(path)
        return b'#line 1 "%s"\n%s\n' % (label.encode(), text)

    def text(self, unit: Unit) -> bytes:
        """A source as compilers get it."""
        source, before = self.sources[unit.source], unit.before
        ending = f'\n#line 1 "instantiation"\n{unit.after}\n' if unit.after else ""
        for name in self.flags_for(source).first_headers:
            header = Path(name)
            plain = f"{self.alias(header.parent)}/{header.name}" if header.is_absolute() else name
            before += f'#include "{plain}"\n'
        return os.fsencode(before) + self.labelled(source.path, source.text) + ending.encode()

    def stage(self, unit: Unit) -> Path:
        """Writes `text` to a folder of its own."""
        source = self.sources[unit.source]
        path = self.subfolder() / f"unit{unit.source}{_SUFFIXES[source.language]}"
        path.write_bytes(self.text(unit))
        self.aliases[str(path)] = source.path
        return path

    def own_file(self, path: str) -> str | None:
        """The real path of one of the user's own files; None for any other file."""
        real = os.path.realpath(self.unalias(path))
        return real if real in self._own else None

    def own_texts(self, index: int) -> dict[str, bytes]:
        """A source and the user's headers that it reaches, by their paths."""
        headers = {self.unalias(each.path): each.text for each in self.includes[index].headers}
        return {self.sources[index].path: self.sources[index].text} | headers

    def note_tools(self, paths: Iterable[str]) -> None:
        self.stamps.update({path: stamps.of_metadata(path) for path in paths})

    def note_dependencies(self, rule: Path) -> None:
        """Takes the headers that a compiler read from the make rule that it wrote."""
        listed = os.fsdecode(rule.read_bytes()).replace("\\\n", " ").partition(":")[2]
        roots = ["/usr", sys.prefix, locate.PACKAGE, *locate.cuda_include_dirs()]
        installed = tuple(f"{os.path.realpath(root)}/" for root in roots)
        sources = {each.path for each in self.sources}
        for word in re.findall(r"(?:\\.|\S)+", listed):
            spelled = re.sub(r"\\([ #])", r"\1", word).replace("$$", "$")
            named = self.unalias(spelled)
            if named in sources or os.path.realpath(spelled).startswith(str(self.folder)):
                continue
            # The stamp is of the path as spelled, since a link on it may come to point elsewhere.
            path = paths.absolute(named, self.request.folder)
            real = os.path.realpath(path)
            if path in self.stamps:
                continue
            if real.startswith(installed):
                self.note_tools([path])
            else:
                self.stamps[path] = stamps.of_content(path)
                self._own.add(real)
