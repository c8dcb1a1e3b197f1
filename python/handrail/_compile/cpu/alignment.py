"""Finds the addresses that are aligned whenever the kernel's pointer arguments are."""

from typing import NamedTuple

from handrail._compile.cpu.flow import reads
from handrail._compile.cpu.program import Datum, Routine
from handrail._compile.ptx import model
from handrail._compile.ptx.model import Instruction

_ENOUGH = 8
_PLAIN = {"to", "global", "param", "lo", "wide", *(a + b for a in "bsu" for b in ("32", "64"))}


class Form(NamedTuple):
    """A multiple of 2 ** zeros, plus or minus some arguments."""

    zeros: int
    arguments: frozenset[tuple[str, int]] = frozenset()
    """Each is a parameter and an offset in it."""

    @property
    def known_zeros(self) -> int:
        return 0 if self.arguments else self.zeros


def _either(*forms: Form) -> Form:
    return Form(min(x.zeros for x in forms), frozenset().union(*(x.arguments for x in forms)))


def _of_number(number: int) -> Form:
    return Form((number & -number).bit_length() - 1 if number % 2**_ENOUGH else _ENOUGH)


class Alignments:
    """Each register has one form, which holds for all that it is ever set to."""

    def __init__(self, kernel: Routine) -> None:
        self._kernel = kernel
        self._parameters = {each.name for each in kernel.function.parameters}
        self._forms: dict[str, Form] = {}
        users: dict[str, list[Instruction]] = {}
        for each in kernel.instructions.values():
            for register in reads(each):
                users.setdefault(register, []).append(each)
        pending = list(reversed(kernel.instructions.values()))
        while pending:
            each = pending.pop()
            for register in each.results:
                form = _either(self._of(register), self._result(each))
                if form != self._of(register):
                    self._forms[register] = form
                    pending += users.get(register, ())

    def _of(self, operand: str) -> Form:
        if operand in self._kernel.body.registers:
            return self._forms.get(operand, Form(_ENOUGH))
        if (number := model.integer(operand)) is not None:
            return _of_number(number)
        found = self._kernel.find(operand)
        return Form(_ENOUGH if isinstance(found, Datum) and found.variable.space == "global" else 0)

    def _result(self, instruction: Instruction) -> Form:
        name, *words = instruction.op.split(".")
        operands = instruction.operands[1:]
        if "{" in instruction.operands[0] or not _PLAIN.issuperset(words):
            return Form(0)
        if name == "ld":
            place = model.address(operands[0]) or ("", 0)
            is_argument = place[0] in self._parameters and words[-1].endswith("64")
            return Form(_ENOUGH, frozenset([place])) if is_argument else Form(0)
        forms = list(map(self._of, operands))
        if name in ("mov", "cvt", "add", "sub", "neg") or (name == "cvta" and "global" in words):
            return _either(*forms)
        if name == "selp":
            return _either(*forms[:2])
        if name in ("mul", "mad"):
            product = Form(min(forms[0].known_zeros + forms[1].known_zeros, _ENOUGH))
            return _either(product, *forms[2:])
        if name == "shl":
            return Form(min(forms[0].known_zeros + (model.integer(operands[1]) or 0), _ENOUGH))
        if name == "and":
            return Form(max(each.known_zeros for each in forms))
        return Form(0)

    def conditions(self, operand: str, size: int) -> frozenset[tuple[str, int]] | None:
        """The arguments that must be multiples of `size` for this address to be one, if any do."""
        base, offset = model.address(operand) or ("", 1)
        form = _either(self._of(base), _of_number(offset))
        return form.arguments if 2**form.zeros >= size else None
