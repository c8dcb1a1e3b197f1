"""Loads of shared memory that the source may not make.

The compiler turns `if (i < n) sum += s[3]` into a load and a select, since that address cannot
fault. Such a load is checked only once its value is used. Until then each register that depends on
it has a bit set for it, in a mask beside the register.
"""

import re
from collections.abc import Callable

from handrail._compile.cpu.flow import reads
from handrail._compile.cpu.program import Datum
from handrail._compile.cpu.scope import Scope
from handrail._compile.ptx import model
from handrail._compile.ptx.model import Instruction

_BITS = 64
_RELEASES = re.compile(r"(?:atom|red|call|mbarrier)\b|st\b.*\.(?:volatile|relaxed|release)")


def _selects(instruction: Instruction) -> bool:
    return instruction.name == "selp" or instruction.op in ("and.pred", "or.pred")


class Doubts:
    def __init__(self, scope: Scope, is_pure: Callable[[Instruction], bool]) -> None:
        self._scope, self._is_pure = scope, is_pure
        self._slots: dict[tuple[int, str], int] = {}
        """For each result of such a load."""
        routine = scope.routine
        fixed = {at for at, each in routine.instructions.items() if self._has_fixed_address(each)}
        self._lasting = set(routine.flow.live(self._may_order)[1] if fixed else ())
        """A load cannot be checked after its thread has synchronised, so these count as used."""
        self.loads = self._less_the_sure(fixed) if fixed else fixed
        for at in sorted(self.loads):
            for register in scope.routine.instructions[at].results:
                self._slots[at, register] = len(self._slots)
        self._masks: dict[str, dict[int, str]] = {}
        """The names of a register's masks, by their groups of slots."""
        self._spread()

    def _has_fixed_address(self, load: Instruction) -> bool:
        if not load.op.startswith("ld.shared."):
            return False
        base, offset = model.address(load.operands[1]) or ("", 0)
        found = self._scope.routine.find(base)
        size = model.bits(load.op.rpartition(".")[2]) // 8 * len(model.elements(load.operands[0]))
        return isinstance(found, Datum) and 0 <= offset <= (found.variable.size or 0) - size

    def _may_order(self, at: int) -> bool:
        each = self._scope.routine.instructions.get(at)
        return at in self._scope.waiting or bool(each and _RELEASES.match(each.op))

    def _lasts(self, instruction: Instruction) -> bool:
        return not self._lasting.isdisjoint(instruction.results)

    def _uses(self, instruction: Instruction) -> bool:
        return not self._is_pure(instruction) or self._lasts(instruction)

    def _less_the_sure(self, loads: set[int]) -> set[int]:
        """Leaves out those whose values are sure to be used before the next branch."""
        routine, used = self._scope.routine, set[str]()
        for at in reversed(range(len(routine.body.statements))):
            each = routine.instructions.get(at)
            if not each or each.name == "bra":
                used = set()
            if not each:
                continue
            if self._lasts(each) or used.issuperset(each.results):
                loads.discard(at)
            matters = self._uses(each) or not used.isdisjoint(each.results)
            used.difference_update(each.results)
            if matters and not each.guard and not _selects(each):
                used.update(reads(each))
        return loads

    def _spread(self) -> None:
        users: dict[str, list[str]] = {}
        for each in self._scope.routine.instructions.values() if self.loads else ():
            for register in [] if self._uses(each) else reads(each):
                users.setdefault(register, []).extend(each.results)
        pending = [(register, slot // _BITS) for (_, register), slot in self._slots.items()]
        for number, (register, group) in enumerate(pending):
            masks = self._masks.setdefault(register, {})
            if group not in masks:
                masks[group] = f"d{number}"
                pending += [(each, group) for each in users.get(register, ())]

    def declarations(self) -> list[str]:
        if not self._slots:
            return []
        groups = -(-len(self._slots) // _BITS)
        masks = [name for each in self._masks.values() for name in each.values()]
        masks += [f"unchecked{group}" for group in range(groups)]
        return [f"hr_doubt doubts[{len(self._slots)}];", *(f"uint64_t {x} = 0;" for x in masks)]

    def load(self, instruction: Instruction) -> str:
        scope, kind = self._scope, instruction.op.rpartition(".")[2]
        size, code = model.bits(kind) // 8, self._inherit(instruction.results, {})
        c_type = f"{'' if kind[0] == 's' else 'u'}int{8 * size}_t"
        for at, register in enumerate(model.elements(instruction.operands[0])):
            if register == "_":
                continue
            slot = self._slots[scope.at, register]
            group, bit = divmod(slot, _BITS)
            offset = f"{scope.address(instruction.operands[1])} + {at * size}"
            code += (
                f"doubts[{slot}] = (hr_doubt){{{offset}, {scope.access(size)}}}; "
                f"unchecked{group} |= {self._masks[register][group]} = 1ull << {bit}; "
                + scope.assign(register, f"*({c_type} *)(b->shared + {offset})")
            )
        return code

    def before(self, instruction: Instruction) -> str:
        """Checks the loads that it uses, or passes them on to its results. Due under its guard."""
        if not self._masks:
            return ""
        found: dict[int, list[str]] = {}
        for register, condition in self._sources(instruction):
            for group, mask in self._masks.get(register, {}).items():
                found.setdefault(group, []).append(f"({condition} ? {mask} : 0)")
        masks = {group: " | ".join(each) for group, each in found.items()}
        if self._uses(instruction):
            return self._check(masks) + self._inherit(instruction.results, {})
        return self._inherit(instruction.results, masks)

    def before_guard(self, instruction: Instruction) -> str:
        return self._check(self._masks.get(instruction.guard.lstrip("!"), {}))

    def _sources(self, instruction: Instruction) -> list[tuple[str, str]]:
        """What it reads, each with the condition under which that matters."""
        if not _selects(instruction):
            return [(each, "1") for each in reads(instruction._replace(guard=""))]
        _, one, other, *chooser = instruction.operands
        if chooser:
            chosen = self._scope.raw(chooser[0], "pred")
            return [(one, chosen), (other, f"!{chosen}"), (chooser[0], "1")]
        sign = "!" * (instruction.name == "or")
        return [(a, sign + self._scope.raw(b, "pred")) for a, b in ((one, other), (other, one))]

    def _inherit(self, results: list[str], masks: dict[int, str]) -> str:
        return "".join(
            f"{name} = {masks.get(group, 0)};"
            for each in results
            for group, name in self._masks.get(each, {}).items()
        )

    def _check(self, masks: dict[int, str]) -> str:
        return "".join(
            f"unchecked{group} = hr_settle(t, doubts + {group * _BITS}, unchecked{group}, {mask});"
            for group, mask in masks.items()
        )
