"""Puts bounds checks into a build's device code, wherever every launch will give them extents."""

import collections
import pickle
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING, NamedTuple

from handrail._compile.binary import resources
from handrail._compile.tools.device_compiler import DeviceCompiler, Translation
from handrail._compile.tools.workspace import Workspace
from handrail._types.bounds import Checks
from handrail.errors import CompileError

if TYPE_CHECKING:
    from handrail._compile.bounds.module import CheckedModule

# Through these, host code can launch a kernel without support/runtime_shim.c.
_OTHER_ROUTES = (
    "cudaGetFuncBySymbol",
    "cudaGetKernel",
    "cudaGraphAddNode",
    "cudaGraphAddNode_v2",
    "cudaGraphNodeSetParams",
    "cudaGraphExecNodeSetParams",
    "cudaLaunchCooperativeKernelMultiDevice",
)
# A kernel that passes one of these numbers of registers can have fewer threads in a block.
_REGISTER_STEPS = (64, 72, 80, 96, 128, 168, 255)
_USUAL_GROWTH = 16


class Original(NamedTuple):
    """A file's PTX for each architecture, as the compiler made it."""

    texts: tuple[str, ...]
    users_files: dict[str, str]
    """The name for messages of each of the user's files, by its path in the PTX."""

    def packed(self) -> bytes:
        return zlib.compress(pickle.dumps(self), 1)

    @staticmethod
    def unpacked(data: bytes) -> "Original":
        original: Original = pickle.loads(zlib.decompress(data))
        return original


def original_of(space: Workspace, translation: Translation) -> Original:
    from handrail._compile.ptx import parser

    paths = {path for text in translation.ptx for path in parser.files(text).values()}
    own = (path for path in sorted(paths) if space.own_file(path) or path.endswith("source.cu"))
    return Original(translation.ptx, {x: PurePath(space.unalias(x)).name for x in own})


class CheckedFile:
    """One file's kernels, with their checks."""

    def __init__(self, space: Workspace, original: Original) -> None:
        self._space, self.original = space, original
        self._modules: list[CheckedModule] = []
        self._unchanged: dict[str, str] = {}
        """Why each such kernel must do without."""
        if space.request.bounds == "off":
            return
        from handrail._compile.bounds import module

        reads, names = space.request.bounds == "all", original.users_files
        try:
            self._modules = [module.CheckedModule(x, reads, names.get) for x in original.texts]
        except CompileError as error:
            self._give_up(error)

    @property
    def checks(self) -> tuple[Checks, ...]:
        def final(checks: Checks) -> Checks:
            reason = self._unchanged.get(checks.symbol)
            return (
                checks._replace(layout=b"", sites=b"", unchecked=(f"all: {reason}",))
                if reason
                else checks
            )

        return tuple(final(each) for module in self._modules for each in module.kernels.values())

    def launched_on_device(self) -> set[str]:
        return {name for each in self._modules for name in each.launched_on_device()}

    def leave(self, reasons: Mapping[str, str]) -> None:
        self._unchanged |= reasons

    def assembled(
        self, compiler: DeviceCompiler, translation: Translation, then: Callable[[str], str]
    ) -> Translation:
        """`then` is any further rewriting of the PTX."""
        if self._space.request.on_cpu:
            return translation._replace(ptx=tuple(map(then, self._texts({}))))
        before = self._registers(translation)
        most = {name: _step_above(count) for name, count in before.items()}
        limits = {x: most[x] for x, count in before.items() if count + _USUAL_GROWTH > most[x]}
        while (texts := tuple(map(then, self._texts(limits)))) != translation.ptx:
            try:
                made = compiler.assemble(translation, texts)
            except CompileError as error:
                if not any(each.layout for each in self.checks):
                    raise
                self._give_up(error)
                continue
            # The checks must not make a launch fail that worked without them.
            grown = {x for x, count in self._registers(made).items() if count > most.get(x, count)}
            if grown <= limits.keys():
                return made
            limits |= {name: most[name] for name in grown}
        return translation

    def _texts(self, most_registers: Mapping[str, int]) -> Sequence[str]:
        if not any(each.layout for each in self.checks):
            return self.original.texts
        return [each.text(self._unchanged, most_registers) for each in self._modules]

    def _registers(self, translation: Translation) -> dict[str, int]:
        """Of the kernels whose blocks have no declared limit. The linker decides for the others."""
        free = {name for each in self._modules for name in each.without_launch_bounds()}
        counts: dict[str, int] = {}
        for cubin in () if self._space.flags.relocatable else translation.cubins:
            for name, each in resources.of_kernels(cubin).items():
                if name in free:
                    counts[name] = max(counts.get(name, 0), each.registers)
        return counts

    def _give_up(self, error: CompileError) -> None:
        said = str(error).splitlines()[0]
        self._space.remarks.append(f"These kernels run without bounds checks: {said}")
        self.leave({each.symbol: said for each in self.checks})


def agree(files: Sequence[CheckedFile], called: Iterable[str]) -> None:
    """For the files of one program, whose host code calls the functions `called`."""
    layouts: dict[tuple[str, int], set[bytes]] = collections.defaultdict(set)
    for checks in (each for file in files for each in file.checks):
        layouts[checks.symbol, checks.architecture].add(checks.layout)
    reasons = {
        symbol: "another kernel has its name" for (symbol, _), x in layouts.items() if len(x) > 1
    }
    for file in files:
        reasons |= dict.fromkeys(file.launched_on_device(), "a kernel launches it")
    if route := min(set(called).intersection(_OTHER_ROUTES), default=""):
        reasons |= {symbol: f"the host code calls {route}" for symbol, _ in layouts}
    for file in files:
        file.leave(reasons)


def _step_above(registers: int) -> int:
    return next(each for each in _REGISTER_STEPS if each >= registers)
