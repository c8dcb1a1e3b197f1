"""Puts bounds checks into a build's device code, wherever every launch will give them extents."""

import collections
import pickle
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import PurePath
from typing import TYPE_CHECKING, NamedTuple

from handrail._compile.binary import ptx, resources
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
# Past each of these numbers of registers, fewer threads fit on a multiprocessor, or in a block.
_REGISTER_STEPS = (32, 40, 48, 56, 64, 72, 80, 96, 128, 168)
# A limit changes the assembler's schedule even if it is not reached, and large kernels are often
# tuned to that. So those get one only where they need it, which takes a second assembly.
_ALWAYS_LIMITED = 80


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
        self._checks: list[Checks] = []
        self._unchanged: dict[str, str] = {}
        """Why each such kernel must do without."""
        if space.request.bounds == "off":
            return
        from handrail._compile.bounds import module

        reads, names = space.request.bounds == "all", original.users_files
        try:
            self._modules = [
                module.CheckedModule(text, reads, space.request.on_cpu, names.get)
                for text in original.texts
            ]
        except Exception as error:  # PTX that the rewrite does not expect may still be right.
            kernels = (each.name for each in ptx.functions(original.texts[0]) if each.is_kernel)
            self._checks = [Checks(name, 0) for name in kernels]
            self._give_up(error)
        else:
            self._checks = [each for made in self._modules for each in made.kernels.values()]

    @property
    def checks(self) -> tuple[Checks, ...]:
        def final(checks: Checks) -> Checks:
            reason = self._unchanged.get(checks.symbol)
            return (
                checks._replace(layout=b"", sites=b"", unchecked=(f"all: {reason}",))
                if reason
                else checks
            )

        return tuple(map(final, self._checks))

    def launched_on_device(self) -> set[str]:
        return {name for each in self._modules for name in each.launched_on_device()}

    def leave(self, reasons: Mapping[str, str]) -> None:
        self._unchanged |= reasons

    def assembled(
        self, compiler: DeviceCompiler, translation: Translation, then: Callable[[str], str]
    ) -> Translation:
        """`then` is any further rewriting of the PTX."""
        request = self._space.request
        unlimited: list[dict[str, int]] = [{} for _ in self.original.texts]
        if request.on_cpu:
            return translation._replace(ptx=tuple(map(then, self._texts(unlimited))))
        # A limit is refused where a kernel calls a function that has been given more.
        limited = [] if self._space.flags.relocatable else [list(map(_limits, translation.cubins))]

        def made_with(limits: Sequence[Mapping[str, int]]) -> Translation:
            return compiler.assemble(translation, list(map(then, self._texts(limits))))

        for limits in (*limited, unlimited) if self._has_checks() else ():
            try:
                low = [{k: x for k, x in each.items() if x <= _ALWAYS_LIMITED} for each in limits]
                made = made_with(low)
                fits = low == limits or all(map(_fits, made.cubins, limits))
                return made if fits else made_with(limits)
            except CompileError as error:
                if limits is unlimited:
                    self._give_up(error)
        texts = tuple(map(then, self.original.texts))
        return translation if texts == translation.ptx else compiler.assemble(translation, texts)

    def _has_checks(self) -> bool:
        return any(each.layout for each in self.checks)

    def _texts(self, limits: Sequence[Mapping[str, int]]) -> Sequence[str]:
        if not self._has_checks():
            return self.original.texts
        return [
            x.text(self._unchanged, most) for x, most in zip(self._modules, limits, strict=True)
        ]

    def _give_up(self, error: Exception) -> None:
        said = (str(error) if isinstance(error, CompileError) else repr(error)).splitlines()[0]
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


def _fits(cubin: bytes, limits: Mapping[str, int]) -> bool:
    used = resources.of_kernels(cubin).items()
    return all(each.registers <= limits.get(name, each.registers) for name, each in used)


def _limits(cubin: bytes) -> dict[str, int]:
    """The most registers with which each kernel keeps its occupancy and its largest block."""
    return {
        name: next(step for step in _REGISTER_STEPS if step >= each.registers)
        for name, each in resources.of_kernels(cubin).items()
        if each.registers <= _REGISTER_STEPS[-1]
    }
