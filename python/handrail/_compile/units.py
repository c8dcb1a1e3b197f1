"""Takes one source file of a build through the stages of a device compiler."""

import functools
import os
import re
from collections.abc import Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import NamedTuple

from handrail._compile import checking, cpu
from handrail._compile.binary import names, ptx, resources, symbols
from handrail._compile.instances import device_state
from handrail._compile.products import Binary, Demands, DeviceState, Resources
from handrail._compile.ptx import launching
from handrail._compile.request import Instance, headers_for
from handrail._compile.signatures import defaults, keeping, questions, refinement
from handrail._compile.source import outline
from handrail._compile.tools.device_compiler import DeviceCompiler, Translation
from handrail._compile.tools.workspace import Unit, Workspace
from handrail._types.bounds import Checks
from handrail._types.model import Global, Signature, Variable


class Plan(NamedTuple):
    """What all the files of one build have in common."""

    space: Workspace
    has_templates: bool
    instance: Instance | None = None
    earlier: tuple[Binary, ...] = ()
    """For an instance, the binaries whose variables it shares."""

    def expression(self, index: int) -> str:
        return self.instance.expression if self.instance and self.instance.source == index else ""

    def kept(self, index: int) -> list[keeping.Kept]:
        return [] if self.instance else keeping.candidates(self.space, index)

    def unit(self, index: int) -> Unit:
        after = headers_for(self.expression(index))
        if self.instance and self.space.sources[index].language == "cuda":
            after += device_state.declaration(index)
        return Unit(index, after=after)


class DeviceCode(NamedTuple):
    translation: Translation
    """After all rewriting."""
    kernels: tuple[Signature, ...]
    variables: tuple[Variable, ...]
    state: tuple[DeviceState, ...]
    constants: tuple[Global, ...]
    checks: tuple[Checks, ...]
    original: tuple[int, bytes]
    """As in Binary."""


class _Described(NamedTuple):
    signatures: list[Signature]
    variables: tuple[Variable, ...]
    changeable: list[str]
    constants: tuple[Global, ...]


class DeviceJob:
    """Starts the two compilations of a .cu file, which run side by side. `assemble` comes next.

    `on_host` is what its host code is to keep, or None if it has no such code.
    """

    def __init__(
        self,
        plan: Plan,
        compiler: DeviceCompiler,
        unit: Unit,
        on_host: list[keeping.Kept] | None = None,
    ) -> None:
        self._plan, self._compiler, self._unit = plan, compiler, unit
        expression, jobs = plan.expression(unit.source), plan.space.jobs
        self._copied = plan.kept(unit.source) if on_host is None else []
        translate = functools.partial(compiler.translate, instance=expression)
        describe = functools.partial(compiler.describe, instance=expression)
        self.translation = jobs.submit(keeping.with_pointers, translate, unit, on_host or [], False)
        self._description = jobs.submit(keeping.with_copies, describe, unit, self._copied)
        self.checked = functools.cache(self._check)
        self._described = functools.cache(self._describe)
        self.assembled: Future[Translation]

    def _check(self) -> checking.CheckedFile:
        space = self._plan.space
        return checking.CheckedFile(space, checking.original_of(space, self.translation.result()))

    def start_assembling(self) -> None:
        translation = self.translation.result()
        slots = self._shared_slots(translation) if self._plan.instance else {}
        then = functools.partial(device_state.with_table, index=self._unit.source, slots=slots)
        work = (self.checked().assembled, self._compiler, translation, then)
        self.assembled = self._plan.space.jobs.submit(*work)

    def result(self) -> DeviceCode:
        index, (signatures, variables, changeable, constants) = self._unit.source, self._described()
        kernels = tuple(self.refined(signatures))
        return DeviceCode(
            self.assembled.result(),
            kernels,
            variables,
            tuple(device_state.described(index, x, slot) for slot, x in enumerate(changeable)),
            constants,
            self.checked().checks,
            (index, self.checked().original.packed()),
        )

    def _describe(self) -> _Described:
        from handrail._compile.signatures import dwarf, exposed

        space, index = self._plan.space, self._unit.source
        translation = self.translation.result()
        info = dwarf.DebugInfo(self._description.result(), space.own_file)
        # Local symbols differ between compilations, so names pair them.
        kernels, defined = (
            {names.demangle(symbol): symbol for symbol in table}
            for table in symbols.device_symbols(translation.cubins[0])
        )
        counts = ptx.parameter_counts(translation.ptx[0])
        signatures = [
            _whole(each._replace(symbol=kernels[names.demangle(each.symbol)]), counts)
            for each in info.functions(lambda symbol: names.demangle(symbol) in kernels)
        ]
        described = [each for each in info.variables() if each.name != device_state.table(index)]
        return _Described(
            signatures,
            tuple(x._replace(symbol=defined[x.name]) for x in described if x.name in defined),
            device_state.changeable(translation.ptx[0], described, space.own_texts(index).values()),
            exposed.constants(info, self._description.result(), self._copied),
        )

    def _shared_slots(self, translation: Translation) -> dict[str, int]:
        # The CUDA runtime cannot find a function's static variable, so that stays the instance's.
        by_runtime = translation.host_object is not None
        return {
            symbol: slot
            for slot, symbol in enumerate(self._described().changeable)
            if not (by_runtime and device_state.is_local(symbol))
        }

    def refined(self, signatures: Sequence[Signature]) -> list[Signature]:
        if self._plan.space.request.bindings_only:  # Only calls from Python need more.
            return list(signatures)

        def compile_with(code: str) -> bytes:
            return self._compiler.describe(self._unit._replace(after=self._unit.after + code))

        return refined(self._plan.space, self._unit.source, signatures, compile_with, "__device__")


def _whole(kernel: Signature, counts: dict[str, int]) -> Signature:
    """With a parameter missing, the later ones would be taken for others."""
    if len(kernel.parameters) >= counts.get(kernel.symbol, 0):
        return kernel
    problem = "it never uses a struct parameter, which the compiler then does not describe"
    return kernel._replace(parameters=(), unavailable=f"{problem}. Use or remove that parameter")


def assemble(jobs: Sequence[DeviceJob], others: Sequence[Path] = ()) -> None:
    """Starts the last step for the files of one program. `others` are its other host objects."""
    files = [each.checked() for each in jobs]
    own = filter(None, (each.translation.result().host_object for each in jobs))
    checking.agree(files, symbols.undefined([*own, *others]))
    for each in jobs:
        each.start_assembling()


def device_binary(space: Workspace, sources: Sequence[int], files: Sequence[DeviceCode]) -> Binary:
    """All but the machine code for a GPU, and whatever host code there is."""
    translations = [each.translation for each in files]
    checks = tuple(each for file in files for each in file.checks)
    keeps_ptx = space.request.is_bundle and space.request.on_cpu
    return Binary(
        tuple(sources),
        tuple(kernel for each in files for kernel in each.kernels),
        tuple(variable for each in files for variable in each.variables),
        tuple(variable for each in files for variable in each.state),
        instance="".join(each.instance for each in translations),
        ptx=tuple(os.fsencode(each.ptx[0]) for each in translations if keeps_ptx),
        on_cpu=space.request.on_cpu,
        lacks_gpu=space.request.lacks_gpu,
        globals=tuple(constant for each in files for constant in each.constants),
        cpu_libraries=cpu_libraries(space, translations),
        bounds=space.request.bounds,
        checks=checks,
        resources=() if space.request.on_cpu else resources_of(translations),
        demands=() if space.request.on_cpu else demands_of(translations),
        originals=tuple(each.original for each in files),
        unnamed=tuple(dict.fromkeys(each.symbol for each in checks if each.layout)),
    )


def demands_of(files: Sequence[Translation]) -> tuple[Demands, ...]:
    texts = (text for each in files for text in each.ptx)
    return tuple(dict.fromkeys(each for text in texts for each in launching.demands(text)))


def resources_of(files: Sequence[Translation]) -> tuple[Resources, ...]:
    cubins = (cubin for each in files for cubin in each.cubins[:1])
    return tuple(each for cubin in cubins for each in resources.of_kernels(cubin).values())


def cpu_libraries(space: Workspace, files: Sequence[Translation]) -> tuple[bytes, ...]:
    """As in Binary."""
    if not (files and space.request.on_cpu):
        return ()
    texts = [each.ptx[0] for each in files]
    groups = [texts] if space.flags.relocatable else [[each] for each in texts]
    # The loader would give equal files one set of variables, so each gets an ending of its own.
    return tuple(cpu.build(space, each).library + os.urandom(12) for each in groups)


def refined(
    space: Workspace,
    index: int,
    signatures: Sequence[Signature],
    compile_with: questions.Compile,
    qualifier: str = "",
) -> list[Signature]:
    """`signatures` of source `index`, with what their debug information leaves out."""
    texts = {os.path.realpath(path): text for path, text in space.own_texts(index).items()}
    files = functools.cache(lambda path: outline.Declarations(texts.get(path, b"")))
    redefined = set(re.findall(r"#\s*undef\s+(\w+)", b"\n".join(texts.values()).decode("latin-1")))

    def declared(signature: Signature) -> outline.Declared | None:
        name = signature.name.rpartition("::")[2]

        def prototype() -> list[str]:
            return next(filter(None, (files(path).prototype(name) for path in texts)), [])

        found = files(signature.file).find(name, signature.line)
        return found and found._replace(uncertain=found.uncertain | redefined, prototype=prototype)

    said = [*texts.values(), *map(os.fsencode, space.request.flags)]
    if space.sources[index].language != "c":
        signatures = defaults.added(
            signatures, texts, redefined, lambda x: questions.evaluate(compile_with, x, qualifier)
        )
    return refinement.refined(
        signatures,
        declared,
        lambda asked: questions.ask(compile_with, asked, qualifier),
        alignments=any(map(refinement.MENTIONS_ALIGNMENT.search, said)),
    )
