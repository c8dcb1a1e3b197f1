"""How the C of one function spells registers, variables, accesses and waits."""

import itertools
import re
from collections.abc import Iterable

from handrail._compile.binary import names
from handrail._compile.cpu import instructions, layout, specials
from handrail._compile.cpu.alignment import Alignments
from handrail._compile.cpu.program import FRAME_ALIGNMENT, Datum, Routine, passing
from handrail._compile.cpu.spelling import RefusalError, aligned, unsigned
from handrail._compile.cpu.waits import MATRIX_MOVES, Waits
from handrail._compile.ptx import model
from handrail._compile.ptx.model import Instruction

_THREAD_AXES = {"%tid.x": "x", "%tid.y": "y", "%tid.z": "z"}


class Common:
    """What the functions of one library share."""

    def __init__(self) -> None:
        self.waits = Waits()
        self.definitions: dict[str, None] = {}
        self.ops: set[str] = set()
        self.shared_slots: dict[Datum, int] = {}
        """Each kernel has a table of where it keeps the shared variables that functions use."""
        self.positions = 0


class Scope:
    """An instructions.Names. Registers that outlast a wait are kept in the frame."""

    carry = "t->carry"

    def __init__(self, routine: Routine, common: Common, is_loop: bool) -> None:
        self.routine, self.common = routine, common
        self.at, self.instruction = 0, Instruction("")
        """The one that is being translated."""
        function = routine.function
        self.waiting = common.waits.places(routine)
        self.is_loop = is_loop
        """Whether it becomes a plain loop over a block's threads."""
        self._alignments = Alignments(routine) if is_loop else None
        self.assumed: set[tuple[int, int]] = set()
        """The offsets of the arguments that the loop takes to be aligned, each with to what."""
        self.layout = layout.of_kernel(routine) if function.is_kernel else None
        self.hoisted: dict[str, str] = {}
        """The names of values that are found once, before the loop."""
        self.resumptions = 0
        self.passed_bytes = 0
        """The most that a call puts beyond the frame."""
        self.locals: dict[str, str] = {}
        self._in_frame: dict[str, str] = {}
        self.unwritten, kept = routine.flow.live(self.waiting.__contains__)
        for each in routine.instructions.values():
            kept += each.results if MATRIX_MOVES.match(each.op) else []
        self.frame_bytes = self._lay_out_frame(dict.fromkeys(kept))
        order = sorted(self.waiting, key=lambda at: (routine.flow.loop(at), at))
        self.positions = dict(zip(order, itertools.count(common.positions)))
        common.positions += len(order)

    def _lay_out_frame(self, kept: Iterable[str]) -> int:
        function = self.routine.function
        passed = [] if function.is_kernel else [*function.results, *function.parameters]
        if any(each.space != "param" for each in passed):
            raise RefusalError("a function with parameters in registers")
        offsets, end = passing(passed)
        self._addresses = {x.name: f"(frame + {at})" for x, at in zip(passed, offsets, strict=True)}
        for register in sorted(kept, key=self.bits, reverse=True):
            self._in_frame[register] = f"(*({unsigned(self.bits(register))} *)(frame + {end}))"
            end += max(self.bits(register) // 8, 1)
        for each in self.routine.variables.values():
            if each.space in ("local", "param"):
                end = aligned(end, FRAME_ALIGNMENT)
                slack = max(each.alignment - FRAME_ALIGNMENT, 0)
                rounded = f"((char *)((uint64_t)frame + {end + slack} & -{each.alignment}ull))"
                self._addresses[each.name] = rounded if slack else f"(frame + {end})"
                end += slack + (each.size or 0)
        return aligned(end, FRAME_ALIGNMENT)

    # ---- Registers and symbols ----

    def bits(self, register: str, /) -> int:
        kind = self.routine.body.registers.get(register, "")
        if kind != "pred" and not model.bits(kind):
            raise RefusalError(f"the register {register}")
        return model.bits(kind) or 1

    def temporary(self, name: str) -> str:
        """An operand that stands for a C variable."""
        return f"%${name}"

    def target(self, register: str, /) -> str:
        if register.startswith("%$"):
            return register[2:]
        self.bits(register)
        return self._in_frame.get(register) or self.locals.setdefault(
            register, f"r{len(self.locals)}"
        )

    def value(self, operand: str, /) -> str:
        if operand in self.routine.body.registers or operand.startswith("%$"):
            return self.target(operand)
        if self.is_loop and operand in _THREAD_AXES:
            return _THREAD_AXES[operand]
        if operand in specials.FOR_BLOCK:
            return self.hoist(specials.FOR_BLOCK[operand])
        if operand in specials.FOR_THREAD:
            return specials.FOR_THREAD[operand]
        if found := re.fullmatch(r"([\w$]+)\s*\+\s*(-?\w+)", operand):
            return f"({self.value(found[1])} + {self.raw(found[2], 's64')})"
        return self._symbol(operand)

    def _symbol(self, name: str) -> str:
        if name in self._addresses:
            return f"(uint64_t){self._addresses[name]}"
        if self.is_kernel_parameter(name) and self.layout:
            return f"((uint64_t){self.hoist('b->parameters')} + {self.layout.parameters[name]})"
        found = self.routine.find(name)
        if isinstance(found, Routine) and not found.function.is_kernel:
            return f"(uint64_t)&{found.name}_callable"
        if not isinstance(found, Datum):
            kind = "kernel" if found else "register" if name[0] == "%" else "symbol"
            raise RefusalError(f"the {kind} {names.demangle(name)}")
        if found.variable.space != "shared":
            return f"(uint64_t){found.name}"
        if self.layout:
            return f"{self.layout.shared[found]}ull"
        slots = self.common.shared_slots
        return f"(uint64_t)b->offsets[{slots.setdefault(found, len(slots))}]"

    def is_kernel_parameter(self, name: str) -> bool:
        return self.layout is not None and name in self.layout.parameters

    def hoist(self, expression: str) -> str:
        """For one that is the same all through a block. The C compiler cannot know that."""
        if not self.is_loop:
            return expression
        return self.hoisted.setdefault(expression, f"h{len(self.hoisted)}")

    def raw(self, operand: str, kind: str) -> str:
        return instructions.raw(operand, kind, self)

    def assign(self, register: str, value: str) -> str:
        return "" if register == "_" else f"{self.target(register)} = {value};"

    def define(self, text: str, /) -> None:
        self.common.definitions[text] = None

    def refusal(self) -> RefusalError:
        return RefusalError(f"the instruction {self.instruction.op}")

    @property
    def site(self) -> int:
        return self.routine.unit.files.site(self.instruction.place)

    # ---- Memory ----

    def address(self, operand: str, /) -> str:
        found = model.address(operand)
        if not found:
            raise self.refusal()
        base = f"(uint64_t){self.raw(found[0], 'u64')}"
        return f"({base} + {found[1]}ll)" if found[1] else base

    def access(
        self, size: int, element: int = 0, unused: int = 0, flags: Iterable[str] = ()
    ) -> str:
        if self.routine.unit.files.is_in_library(self.instruction.place):
            flags = [*flags, "HR_MAY_BE_UNWRITTEN"]  # CUB reads padding, and then ignores it.
        fields = [self.site, size, element or size, unused, " | ".join(flags) or 0]
        return f"HR_ACCESS({', '.join(map(str, fields))})"

    def checked(self, deed: str, space: str, address: str, access: str, *value: str) -> str:
        """The host address for a "read" or a "write", which is plain and not atomic."""
        if space in ("param", "const"):
            return f"(char *){address}"
        if space == "local":
            return f"hr_local(t, {address}, {access})"
        arguments = ", ".join([address, access, *value])
        if space == "shared":
            return f"b->services.shared.{deed}(t, {arguments})"
        if self.is_loop:  # which has no shared memory, and does not run in checked mode
            return f"hr_aligned(t, {address}, {access})"
        if space == "global":
            return f"hr_{deed}_global(t, b->watch, {arguments})"
        return f"hr_{deed}_generic(t, {arguments})"

    def assumes_aligned(self, operand: str, size: int) -> bool:
        """Whether that is checked once, at the launch."""
        found = self._alignments.conditions(operand, size) if self._alignments else None
        if found is None or not self.layout:
            return False
        self.assumed |= {(self.layout.parameters[name] + offset, size) for name, offset in found}
        return True

    def load(self, space: str, address: str, bits: int, /) -> str:
        pointer = self.checked("read", space, address, self.access(bits // 8))
        return f"(*({unsigned(bits)} *){pointer})"

    def store(self, space: str, address: str, bits: int, value: str, /) -> str:
        pointer = self.checked("write", space, address, self.access(bits // 8), "&stored")
        return f"{{ {unsigned(bits)} stored = {value}; *({unsigned(bits)} *){pointer} = stored; }}"

    # ---- Waits ----

    def resumption(self) -> tuple[str, str]:
        """A statement that notes where to resume, and the label of that place."""
        assert self.at in self.waiting
        self.resumptions += 1
        return f"*(uint32_t *)frame = {self.resumptions};", f"resume{self.resumptions}:;"

    def wait(self, reason: str) -> str:
        note, label = self.resumption()
        return f"{{ t->site = {self.site}; {note} return {reason}; {label} }}"

    def meet(self, mask: str, collective: str = "0") -> str:
        return f"{{ t->mask = {mask}; t->collective = {collective}; {self.wait('HR_MEETS')} }}"

    def exchange(self, function: str, /) -> str:
        return self.meet("UINT32_MAX", function)

    def step(self, is_after: bool = False) -> str:
        return f"t->mask = {2 * self.positions[self.at] + is_after}; {self.wait('HR_STEPS')}"
