"""The C of a whole library: its functions, its variables, and the tables of abi.h."""

import functools
import math
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from handrail._compile.binary import names
from handrail._compile.cpu import functions, instructions, layout, variables
from handrail._compile.cpu.program import Call, Program, Routine, closure
from handrail._compile.cpu.scope import Common
from handrail._compile.cpu.sites import Sites
from handrail._compile.cpu.spelling import RefusalError, string
from handrail._compile.tools.workspace import Workspace

_MOST_THREADS = 1024
_LONGEST_LOOP = 1500  # instructions; for more, a second form costs more time than it saves


class Source(NamedTuple):
    declarations: str
    pieces: list[str]
    """Each can be compiled apart, after the declarations."""
    refusals: dict[str, str]


def translate(space: Workspace, texts: Sequence[str], needs_avx2: bool) -> Source:
    return _Library(Program(Sites(space), texts)).source(needs_avx2)


def _regions(regions: Iterable[tuple[str, int, int | None]]) -> str:
    rows = "".join(f"{{{string(name)}, {offset}, {size or 0}}}, " for name, offset, size in regions)
    return f"(const hr_region[]){{{rows}{{0}}}}"


def _most_threads(kernel: Routine) -> int:
    found = re.search(r"\.(?:maxntid|reqntid)\s+([\d,\s]+)", kernel.function.attributes)
    return min(math.prod(map(int, found[1].split(","))), _MOST_THREADS) if found else _MOST_THREADS


def _may_recurse(kernel: Routine) -> bool:
    """A call through a pointer may, by way of another library."""
    return any(
        any(routine in callee.reach for callee in callees)
        or Call.of(routine.instructions[at]).callee in routine.body.registers
        for routine in kernel.reach
        for at, callees in routine.calls.items()
    )


class _Library:
    def __init__(self, program: Program) -> None:
        self._program, self._common = program, Common()
        self._translated: dict[Routine, functions.Translated] = {}
        self._loops: dict[Routine, functions.Translated] = {}
        self._own_obstacle = functools.cache(self._translate)
        self._stack_bytes: dict[Routine, int] = {}

    def _translate(self, routine: Routine) -> str:
        if re.search(r"\.(?:explicitcluster|reqnctapercluster)", routine.function.attributes):
            return "a cluster of blocks"
        try:
            self._translated[routine] = functions.translate(routine, self._common)
        except RefusalError as error:
            return str(error)
        return ""

    def _obstacle(self, routine: Routine) -> str:
        """What it needs that the CPU device lacks, or ""."""
        return next(filter(None, map(self._own_obstacle, routine.reach)), "")

    def _add_loop(self, kernel: Routine) -> None:
        if len(kernel.instructions) > _LONGEST_LOOP or self._common.waits.is_resumable(kernel):
            return
        if not any(each.shared for each in kernel.reach):
            self._loops[kernel] = functions.translate_as_loop(kernel, self._common)

    def _stack(self, routine: Routine) -> int:
        """With each function counted once, if it recurses."""
        if routine not in self._stack_bytes:
            own = self._translated[routine]
            self._stack_bytes[routine] = 0
            deepest = max([own.passed_bytes, *map(self._stack, routine.callees)])
            self._stack_bytes[routine] = own.frame_bytes + deepest
        return self._stack_bytes[routine]

    def _returns_early(self, kernel: Routine) -> bool:
        code = list(kernel.instructions.values())
        barriers = [each for each in code if each.name in ("bar", "barrier", "call")]
        return kernel.unit.files.returns_early(code, barriers)

    def _entry(self, kernel: Routine) -> str:
        places, slots = layout.of_kernel(kernel), self._common.shared_slots
        loop = self._loops.get(kernel)
        offsets = "".join(f"{places.shared.get(each, 0)}, " for each in slots)
        fields = {
            "name": string(names.split(kernel.function.name)[0]),
            "resume": kernel.name,
            "run_block": f"{kernel.name}_loop" if loop else 0,
            "aligned": _regions(("", *each) for each in sorted(loop.assumed if loop else ())),
            "sites": "hr_sites",
            "variables": "hr_variables",
            "parameters": _regions(
                ("", places.parameters[each.name], each.size) for each in kernel.function.parameters
            ),
            "shared": _regions(
                (variables.short_name(each.variable.name), offset, each.variable.size)
                for each, offset in places.shared.items()
            ),
            "offsets": f"(const uint32_t[]){{{offsets}0}}",
            "parameter_bytes": places.parameter_bytes,
            "static_shared_bytes": places.shared_bytes,
            "most_threads": _most_threads(kernel),
            "stack_bytes": self._stack(kernel),
            "recurses": int(_may_recurse(kernel)),
            "spins": int(any(map(self._common.waits.spinning, kernel.reach))),
            "returns_early": int(not loop and self._returns_early(kernel)),
        }
        return ", ".join(f".{name} = {value}" for name, value in fields.items())

    def _kernels(self, refusals: dict[str, str]) -> str:
        rows = []
        for kernel in self._program.kernels:
            refusal = refusals.get(kernel.function.name)
            fields = f".refusal = {string(refusal)}" if refusal else self._entry(kernel)
            rows.append(f"{{{string(kernel.function.name)}, {fields}}},\n")
        return f"static const hr_kernel hr_kernels[] = {{\n{''.join(rows)}{{0}}}};"

    def source(self, needs_avx2: bool) -> Source:
        program = self._program
        refusals = {
            each.function.name: f"The CPU device cannot run {names.split(each.function.name)[0]}, "
            f"which uses {obstacle}. Run it on a GPU."
            for each in program.kernels
            if (obstacle := self._obstacle(each))
        }
        roots = [each for each in program.kernels + program.pointed_at if not self._obstacle(each)]
        code = [self._translated[each] for each in closure(roots, lambda each: each.callees)]
        for kernel in program.kernels:
            if kernel.function.name not in refusals:
                self._add_loop(kernel)
        code += self._loops.values()
        stored = [variables.Storage(x) for x in program.data if x.variable.space != "shared"]
        headers = [
            "thread.h",
            "warp.h",
            "mbarrier.h",
            "spans.h",
            "loops.h",
            *instructions.headers(self._common.ops),
        ]
        declarations = [
            *(f'#include "{each}"' for each in headers),
            *self._common.definitions,
            *(each.declaration for each in code),
            *(each.declaration for each in stored),
            *(f"extern const hr_callable {each.name}_callable;" for each in program.pointed_at),
        ]
        tables = [
            *(each.definition for each in stored),
            *(
                f"const hr_callable {each.name}_callable = "
                + (f"{{{each.seal}u, {each.name}}};" if each in roots else "{0};")
                for each in program.pointed_at
            ),
            "__attribute__((constructor)) static void hr_store_addresses(void) {",
            *(patch for each in stored for patch in each.patches),
            "}\nstatic const hr_variable hr_variables[] = {",
            *(each.entry for each in stored),
            "{0}};\nbool hr_is_locked;",
            program.sites.table(),
            self._kernels(refusals),
            '__attribute__((visibility("default"))) const hr_library hr_cpu_library = '
            f"{{HR_CPU_ABI, {int(needs_avx2)}, hr_kernels, hr_variables}};",
        ]
        pieces = [*(each.text for each in code), "\n".join(tables)]
        return Source("\n".join(declarations), pieces, refusals)
