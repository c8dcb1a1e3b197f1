"""The functions and variables of all the modules, with their names resolved."""

import functools
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from handrail._compile.cpu.flow import Flow, reads
from handrail._compile.cpu.sites import Files, Sites
from handrail._compile.cpu.spelling import aligned
from handrail._compile.ptx import model, parser
from handrail._compile.ptx.model import NAME, Body, Function, Instruction, Variable

FRAME_ALIGNMENT = 16


class Datum:
    """A global, constant or shared variable."""

    def __init__(self, variable: Variable, unit: "Unit", number: int) -> None:
        self.variable, self.unit, self.name = variable, unit, f"v{number}"


class Call(NamedTuple):
    results: list[str]
    callee: str
    arguments: list[str]

    @staticmethod
    def of(instruction: Instruction) -> "Call":
        operands = list(instruction.operands)
        results = model.elements(operands.pop(0)) if operands[0][0] == "(" else []
        has_arguments = len(operands) > 1 and operands[1][0] == "("
        return Call(results, operands[0], model.elements(operands[1]) if has_arguments else [])


def passing(variables: Iterable[Variable]) -> tuple[list[int], int]:
    """Where a call's results and then its arguments lie in the callee's frame, and their end."""
    offsets, end = [], FRAME_ALIGNMENT
    for each in variables:
        offsets.append(end)
        end = aligned(end + (each.size or 0), FRAME_ALIGNMENT)
    return offsets, end


def seal(results: Sequence[Variable], arguments: Sequence[Variable]) -> int:
    """The same for functions that can be called alike, and unlikely in other memory."""
    sizes = [[each.size for each in part] for part in (results, arguments)]
    return 0x68726675 << 32 | zlib.crc32(repr(sizes).encode())


class Routine:
    """A function or a kernel. Its body is parsed when it is first needed."""

    def __init__(self, function: Function, unit: "Unit", number: int) -> None:
        self.function, self.unit, self.name = function, unit, f"f{number}"
        self.seal = seal(function.results, function.parameters)

    @functools.cached_property
    def body(self) -> Body:
        return parser.body(self.function)

    def with_body(self, body: Body) -> "Routine":
        other = Routine(self.function, self.unit, 0)
        other.name, other.body = self.name, body
        return other

    @functools.cached_property
    def flow(self) -> Flow:
        return Flow(self.body)

    @functools.cached_property
    def instructions(self) -> dict[int, Instruction]:
        return {at: x for at, x in enumerate(self.body.statements) if isinstance(x, Instruction)}

    @functools.cached_property
    def variables(self) -> dict[str, Variable]:
        """Those of its body."""
        return {each.name: each for each in self.body.statements if isinstance(each, Variable)}

    @functools.cached_property
    def _own_data(self) -> dict[str, Datum]:
        lasting = [x for x in self.variables.values() if x.space not in ("local", "param")]
        return {each.name: self.unit.program.add_datum(each, self.unit) for each in lasting}

    def find(self, name: str) -> "Datum | Routine | None":
        return self._own_data.get(name) or self.unit.find(name)

    @functools.cached_property
    def read_names(self) -> dict[str, None]:
        """In order, less the names of the functions that it calls."""
        names: dict[str, None] = {}
        for each in self.instructions.values():
            is_direct = each.name == "call" and Call.of(each).callee not in self.body.registers
            names.update(dict.fromkeys(NAME.findall(each.guard) if is_direct else reads(each)))
        return names

    @functools.cached_property
    def mentions(self) -> "list[Datum | Routine]":
        names = [name for name in self.read_names if name not in self.body.registers]
        return [found for name in names if (found := self.find(name))]

    @functools.cached_property
    def shared(self) -> list[Datum]:
        return [x for x in self.mentions if isinstance(x, Datum) and x.variable.space == "shared"]

    @functools.cached_property
    def calls(self) -> "dict[int, list[Routine]]":
        """Whom each call may reach."""
        return {at: self._callees(x) for at, x in self.instructions.items() if x.name == "call"}

    def _callees(self, instruction: Instruction) -> "list[Routine]":
        call = Call.of(instruction)
        if call.callee in self.body.registers:
            wanted = self.seal_of(call)
            return [each for each in self.unit.program.pointed_at if each.seal == wanted]
        found = self.find(call.callee)
        return [found] if isinstance(found, Routine) else []

    def seal_of(self, call: Call) -> int:
        results, arguments = (
            [self.variables[name] for name in names if name in self.variables]
            for names in (call.results, call.arguments)
        )
        return seal(results, arguments)

    @functools.cached_property
    def callees(self) -> "list[Routine]":
        return list(dict.fromkeys(each for found in self.calls.values() for each in found))

    @functools.cached_property
    def reach(self) -> "list[Routine]":
        """Itself, and all that it may call, however indirectly."""
        return closure([self], lambda each: each.callees)


def closure(
    roots: Iterable[Routine], more: Callable[[Routine], Iterable[Routine]]
) -> list[Routine]:
    found = list(dict.fromkeys(roots))
    seen = set(found)
    for routine in found:
        new = [each for each in dict.fromkeys(more(routine)) if each not in seen]
        seen.update(new)
        found += new
    return found


class Unit:
    """One module's names."""

    def __init__(self, program: "Program", module: model.Module) -> None:
        self.program, self.files = program, Files(program.sites, module)
        self._names: dict[str, Datum | Routine] = {}
        for function in module.functions.values():
            if function.code is not None:
                self._add(function, lambda x: program.add_routine(x, self))
        for variable in module.variables.values():
            if variable.type and (variable.linkage != "extern" or variable.space == "shared"):
                self._add(variable, lambda x: program.add_datum(x, self))

    def _add(self, item: Function | Variable, make: Callable[..., Datum | Routine]) -> None:
        is_public = item.linkage in ("visible", "weak", "common")
        names = self.program.public if is_public else self._names
        if item.name not in names:
            names[item.name] = make(item)

    def find(self, name: str) -> Datum | Routine | None:
        return self._names.get(name) or self.program.public.get(name)


class Program:
    def __init__(self, sites: Sites, texts: Sequence[str]) -> None:
        self.sites = sites
        self.public: dict[str, Datum | Routine] = {}
        self.data: list[Datum] = []
        self.routines: list[Routine] = []
        for text in texts:
            Unit(self, parser.module(text))
        self.kernels = [each for each in self.routines if each.function.is_kernel]

    def add_datum(self, variable: Variable, unit: Unit) -> Datum:
        self.data.append(Datum(variable, unit, len(self.data)))
        return self.data[-1]

    def add_routine(self, function: Function, unit: Unit) -> Routine:
        self.routines.append(Routine(function, unit, len(self.routines)))
        return self.routines[-1]

    @functools.cached_property
    def pointed_at(self) -> list[Routine]:
        """The functions whose addresses are taken."""

        def functions(found: Iterable[Datum | Routine | None]) -> list[Routine]:
            return [x for x in found if isinstance(x, Routine) and not x.function.is_kernel]

        def named(routine: Routine) -> list[Routine]:
            calls = [Call.of(x) for x in routine.instructions.values() if x.name == "call"]
            return functions([*routine.mentions, *(routine.find(each.callee) for each in calls)])

        stored = functions(
            each.unit.find(name) for each in self.data for name in NAME.findall(each.variable.value)
        )
        used = closure([*self.kernels, *stored], named)
        return list(dict.fromkeys(stored + functions(x for each in used for x in each.mentions)))
