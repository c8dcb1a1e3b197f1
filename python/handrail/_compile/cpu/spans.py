"""Makes a loop's bounds checks once for a block, from the least and greatest of each index.

A block for which they cannot all be shown to hold runs in the kernel's other form instead.
"""

import collections

from handrail._compile.cpu import instructions, specials
from handrail._compile.cpu.program import Routine
from handrail._compile.cpu.scope import Scope
from handrail._compile.ptx import model
from handrail._compile.ptx.model import Instruction

_AXES = {"%tid.x": "nx", "%tid.y": "ny", "%tid.z": "nz"}
_TYPES = {kind + bits for kind in "bsu" for bits in ("32", "64")}
_RELATIONS = {
    "ge": "{0}.low >= {1}.high",
    "gt": "{0}.low > {1}.high",
    "le": "{0}.high <= {1}.low",
    "lt": "{0}.high < {1}.low",
}
_OPPOSITES = {"ge": "lt", "gt": "le", "le": "gt", "lt": "ge"}
_UNIFORM = {"mov", "cvt", "cvta", "add", "sub", "mul", "mad", "shl", "shr", "div", "rem", "and"}
_UNIFORM |= {"or", "not", "neg", "min", "max"}
_COMBINED = {
    "add": "hr_sum({}, {}, &fits)",
    "sub": "hr_difference({}, {}, &fits)",
    "mul": "hr_product({}, {}, &fits)",
    "mad": "hr_product({}, {}, &fits)",
    "min": "hr_least({}, {})",
    "max": "hr_greatest({}, {})",
}
_DEEPEST = 40


def is_check(instruction: Instruction) -> bool:
    """Whether it clears a flag if a comparison fails, as a bounds check does."""
    op, operands = instruction.op, instruction.operands
    return op.startswith("setp.") and ".and." in op and operands[0] == operands[-1]


def flags_of(routine: Routine) -> set[str]:
    """The predicates that are true until a bounds check fails."""
    code = routine.instructions.values()
    own = {each.operands[0] for each in code if is_check(each)}
    gathered = [each.operands for each in code if each.op == "and.pred"]
    return own | {result for result, a, b in gathered if result == a and b in own}


class _UnknownError(Exception):
    pass


class Spans:
    def __init__(self, scope: Scope) -> None:
        self._scope, code = scope, scope.routine.instructions
        counts = collections.Counter(name for each in code.values() for name in each.results)
        counts.update(scope.unwritten)
        self._definitions = {
            each.operands[0]: each
            for each in code.values()
            if each.has_result and counts[each.operands[0]] == 1 and not each.guard
        }
        self._uniform: dict[str, str | None] = {}
        self._spans: dict[str, str] = {}
        self.lines: list[str] = []
        """These leave `fits` true if the checks of `proved` hold in every thread."""
        self.proved = {at for at, each in code.items() if is_check(each) and self._prove(each)}

    def _prove(self, check: Instruction) -> bool:
        _, relation, _, kind, *more = check.op.split(".")
        return not check.guard and not more and self._require(relation, kind, check)

    def settle(self, predicate: str, value: bool) -> bool:
        """Adds lines that clear `fits` unless it has this value in every thread, if it can."""
        test = self._definitions.get(predicate)
        if not test or test.name != "setp" or test.op.count(".") != 2:
            return False
        _, relation, kind = test.op.split(".")
        return self._require(relation if value else _OPPOSITES.get(relation, ""), kind, test)

    def _require(self, relation: str, kind: str, test: Instruction) -> bool:
        if relation not in _RELATIONS or kind not in _TYPES:
            return False
        before = (self._uniform.copy(), self._spans.copy(), self.lines.copy())
        try:
            spans = [self._read(each, kind, 0) for each in test.operands[1:3]]
        except _UnknownError:
            self._uniform, self._spans, self.lines = before
            return False
        self.lines.append(f"fits &= {_RELATIONS[relation].format(*spans)};")
        return True

    def _fixed(self, operand: str, depth: int) -> str | None:
        """An operand that stands for it before the loop, if it is the same in all threads."""
        is_number = model.integer(operand) is not None
        if is_number or operand in specials.FOR_BLOCK or operand.startswith("%$"):
            return operand
        if operand not in self._uniform and operand in self._definitions and depth < _DEEPEST:
            self._uniform[operand] = self._compute(self._definitions[operand], depth + 1)
        return self._uniform.get(operand)

    def _compute(self, instruction: Instruction, depth: int) -> str | None:
        scope, (result, *sources) = self._scope, instruction.operands
        kind = instruction.op.rpartition(".")[2]
        if kind not in _TYPES or ".cc" in instruction.op or ".shared" in instruction.op:
            return None
        if instruction.name == "ld":
            if not scope.is_kernel_parameter((model.address(sources[0]) or [""])[0]):
                return None
            value = f"*({'u' * (kind[0] != 's')}int{kind[1:]}_t *){scope.address(sources[0])}"
            name = f"u{len(self.lines)}"
            self.lines.append(f"const uint{scope.bits(result)}_t {name} = {value};")
            return scope.temporary(name)
        if instruction.name not in _UNIFORM:
            return None
        fixed = [found for each in sources if (found := self._fixed(each, depth))]
        if len(fixed) < len(sources):
            return None
        name, op = (
            f"u{len(self.lines)}",
            "mov.u64" if instruction.name == "cvta" else instruction.op,
        )
        code = instructions.statement(Instruction(op, (scope.temporary(name), *fixed)), scope)
        self.lines.append(f"uint{scope.bits(result)}_t {name}; {code}")
        return scope.temporary(name)

    def _read(self, operand: str, kind: str, depth: int) -> str:
        """The span of its values, as numbers of that type. Bits count as signed."""
        is_unsigned = kind[0] == "u"
        if fixed := self._fixed(operand, depth):
            value = f"({'u' * is_unsigned}int{kind[1:]}_t){self._scope.raw(fixed, kind)}"
            span = f"hr_only({value})"
        elif operand in _AXES:
            span = f"((hr_span){{0, {_AXES[operand]} - 1}})"
        elif operand in self._definitions and depth < _DEEPEST:
            span = self._spans.get(operand) or self._find(self._definitions[operand], depth + 1)
            if self._scope.bits(operand) != int(kind[1:]):
                raise _UnknownError
        else:
            raise _UnknownError
        if is_unsigned:
            self.lines.append(f"fits &= {span}.low >= 0;")
        return span

    def _find(self, instruction: Instruction, depth: int) -> str:
        name, *words, kind = instruction.op.split(".")
        result, *sources = instruction.operands
        if kind not in _TYPES or not {*_TYPES, "lo", "wide", "to", "global"}.issuperset(words):
            raise _UnknownError
        bits = self._scope.bits(result)
        if name == "cvt" and int(words[0][1:]) != bits:
            raise _UnknownError
        if bits <= int(kind[1:]) and name not in ("min", "max"):  # The others ignore the sign.
            kind = f"s{kind[1:]}"
        if name == "shl" and (count := model.integer(sources[1])) is not None and count < 31:
            name, sources = "mul", [sources[0], str(1 << count)]
        if name not in ("mov", "cvt", "cvta", *_COMBINED):
            raise _UnknownError
        value, *others = (self._read(each, kind, depth) for each in sources[:2])
        if others:
            value = _COMBINED[name].format(value, *others)
        if name == "mad":
            value = f"hr_sum({value}, {self._read(sources[2], f's{bits}', depth)}, &fits)"
        span = self._spans[result] = f"s{len(self.lines)}"
        check = f"fits &= {span}.low >= INT32_MIN && {span}.high <= INT32_MAX;" * (bits == 32)
        self.lines.append(f"const hr_span {span} = {value}; {check}")
        return span
