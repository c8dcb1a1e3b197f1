"""What a value will be in a later turn of a loop, and which turn is the last."""

from handrail._compile.bounds.reading import Reading
from handrail._compile.bounds.values import Sum, Value, fold
from handrail._compile.ptx.flow import Block, Loop
from handrail._compile.ptx.model import Body, Instruction

# No array outlasts this many steps, and a product with it does not overflow.
_MOST_TURNS = 1 << 40
# What is left over from an unrolled loop has a few turns, of about this many instructions at most.
_SHORT = 32
_OPPOSITE = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "gt": "le", "le": "gt"}
_MIRRORED = {"lt": "gt", "gt": "lt", "le": "ge", "ge": "le"}
_UNSIGNED = {"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}


class Turns:
    def __init__(self, loop: Loop, body: Body, values: Reading) -> None:
        self.loop, self._values = loop, values
        self.instructions = [
            each
            for block in loop.blocks
            for each in body.statements[block.start : block.end]
            if isinstance(each, Instruction)
        ]
        self._has_call = any(each.name == "call" for each in self.instructions)
        head = body.statements[loop.header.start : loop.header.start + 2]
        self._is_remainder = "nounroll" in str(head[-1]) and len(self.instructions) < _SHORT
        self._steady: dict[Value, bool] = {}
        self._later: dict[Value, dict[Value, Value]] = {}
        self.counted = self._counted()
        """The number of the last turn, from 0, if each turn compares a counter with a limit."""
        self.last = self.counted if len(loop.exits) == 1 else None
        """The same, if it has no other exit."""

    def is_fixed(self, value: Value) -> bool:
        return value.home not in self.loop.blocks

    def always_runs(self, block: Block) -> bool:
        """Whether it runs in every turn that starts."""
        ends = (*self.loop.latches, *self.loop.exits)
        return not self._has_call and all(map(block.dominates, ends))

    def is_steady(self, value: Value) -> bool:
        """Whether it changes by the same amount in each turn."""
        return fold(value, self._steady, self._is_steady, self._changing_inputs)

    def is_worth_hoisting(self, value: Value) -> bool:
        if self.is_fixed(value):
            return True
        return not self._is_remainder and self.is_steady(value) and self.last is not None

    def stays_in_type(self, widened: Value) -> Value:
        """It is 0 unless the 32-bit value overflows before the last turn."""
        assert self.last
        values, narrow = self._values, widened.inputs[0]
        zero, one = values.number(0, 64), values.number(1, 64)
        step = values.subtract(self.at(narrow, one), self.at(narrow, zero))
        step = values.resized(values.value_of(values.sum_of(step), 32), 64, is_signed=True)
        travel = values.subtract(self.at(widened, self.last), self.at(widened, zero))
        return values.subtract(travel, values.multiply(self.last, step))

    def at(self, value: Value, turn: Value) -> Value:
        """A steady value in that turn, as it can be computed before the loop."""
        values, known = self._values, self._later.setdefault(turn, {})

        def compute(each: Value) -> Value:
            if self.is_fixed(each):
                return each
            if each.op != "merge":
                return values.like(each, [known[part] for part in each.inputs])
            step = values.value_of(self._step(each) or Sum({}, 0), each.bits)
            start = each.inputs[1 - self._latch]
            return values.add(start, values.multiply(values.resized(turn, each.bits), step))

        return fold(value, known, compute, self._changing_inputs)

    def stride(self, value: Value) -> int:
        """What a turn adds to a steady value, or 0 if that is not a constant."""
        values = self._values
        first, second = (self.at(value, values.number(turn, 64)) for turn in (0, 1))
        total = values.sum_of(values.subtract(second, first))
        return 0 if total.terms else total.constant

    def widened(self, value: Value) -> list[Value]:
        """The changing 32-bit values that are extended on the way to it, and so might overflow."""
        parts: dict[Value, None] = {}
        fold(value, parts, lambda _: None, self._changing_inputs)
        return [x for x in parts if x.name == "cvt" and x.bits == 64 and not self.is_fixed(x)]

    def depends_on_data(self) -> bool:
        """Whether anything but parameters and indices decides when it ends."""
        tests = [self._test(block) for block in self.loop.exits]
        seen, pending = set(), [each or self._values.undefined for each in tests]
        while pending:
            if (value := pending.pop()) not in seen:
                seen.add(value)
                pending += value.inputs
        return any(each.op in ("opaque", "undefined") for each in seen)

    def _counted(self) -> Value | None:
        end = self.loop.latches[0]
        if end.closing == end.start and len(end.predecessors) == 1:  # It only jumps back.
            end = end.predecessors[0]
        test = self._test(end)
        if not test or test.name != "setp" or len(self.loop.header.predecessors) != 2:
            return None
        if not end.last or end not in self.loop.exits or end.loop is not self.loop:
            return None
        (counter, limit), (_, relation, kind) = test.inputs, test.op.split(".")
        is_signed, relation = kind[0] == "s", _UNSIGNED.get(relation, relation)
        if (end.last.guard[0] == "!") == (end.successors[0] in self.loop.blocks):
            relation = _OPPOSITE[relation]
        if self.is_fixed(counter):
            counter, limit, relation = limit, counter, _MIRRORED.get(relation, relation)
        if not self.is_fixed(limit) or not self.is_steady(counter) or self.widened(counter):
            return None
        step = self.stride(counter)
        if not step or relation not in (("ne", "lt", "le") if step > 0 else ("ne", "gt", "ge")):
            return None
        least = (limit.number or 0) + (relation == "gt")
        if relation in ("gt", "ge") and not is_signed and least < -step:  # It may step over 0.
            return None
        start = self.at(counter, self._values.number(0, 64))
        return self._count(start, limit, step, relation, is_signed)

    def _count(
        self, start: Value, limit: Value, move: int, relation: str, is_signed: bool
    ) -> Value:
        values, bits, step = self._values, start.bits, abs(move)
        low, high = (start, limit) if move > 0 else (limit, start)
        distance = values.subtract(high, low)
        zero, one = values.number(0, bits), values.number(1, bits)
        all_round = values.number(((1 << bits) - 1) // step, bits)
        has_room = limit.number is not None and 0 <= limit.number < (1 << bits - 1) - step
        least, most = low.number, high.number
        if has_room and least is not None and most is not None and 0 <= least <= most:
            whole, rest = divmod(most - least, step)
            if relation != "ne" or not rest:
                return values.number(whole + (rest > 0 or relation in ("le", "ge")), 64)

        def by_step(op: str, value: Value) -> Value:
            """The assembler divides slowly even by a constant."""
            if step & step - 1:
                return values.get(f"{op}.u{bits}", bits, value, values.number(step, bits))
            if op == "rem":
                return values.get(f"and.b{bits}", bits, value, values.number(step - 1, bits))
            return values.get(f"shr.u{bits}", bits, value, values.number(step.bit_length() - 1, 32))

        if relation == "ne":  # A counter that steps over its limit goes all the way round.
            works = values.get(f"setp.eq.u{bits}", 1, by_step("rem", distance), zero)
            turns = values.get(f"selp.b{bits}", bits, by_step("div", distance), all_round, works)
        else:
            strict = relation in ("lt", "gt")
            test = f"setp.{'lt' if strict else 'le'}.{'s' if is_signed else 'u'}{bits}"
            inside = values.subtract(distance, one) if strict else distance
            turns = values.add(by_step("div", inside), one)
            turns = values.get(f"selp.b{bits}", bits, turns, zero, values.get(test, 1, low, high))
            if not has_room and (step > 1 or not strict):  # So does one that overflows.
                end = values.add(start, values.multiply(turns, values.number(move, bits)))
                goes_on = values.get(test, 1, *((end, limit) if move > 0 else (limit, end)))
                turns = values.get(f"selp.b{bits}", bits, all_round, turns, goes_on)
        if bits == 32:
            return values.resized(turns, 64)
        return values.get("min.u64", 64, turns, values.number(_MOST_TURNS, 64))

    def _test(self, block: Block) -> Value | None:
        if not block.last or not block.last.guard or block.last.name != "bra":
            return None
        return self._values.operand(block.end - 1, block.last.guard.lstrip("!"), 1)

    @property
    def _latch(self) -> int:
        return self.loop.header.predecessors.index(self.loop.latches[0])

    def _changing_inputs(self, value: Value) -> tuple[Value, ...]:
        return () if self.is_fixed(value) else value.computed_from

    def _step(self, merge: Value) -> Sum | None:
        if merge.home is not self.loop.header or len(merge.inputs) != 2 or merge.bits == 1:
            return None
        terms, constant = self._values.sum_of(merge.inputs[self._latch])
        others = {term: count for term, count in terms.items() if term is not merge}
        is_step = terms.get(merge) == 1 and all(map(self.is_fixed, others))
        is_defined = self._values.undefined not in (*merge.inputs, *others)
        return Sum(others, constant) if is_step and is_defined else None

    def _is_steady(self, value: Value) -> bool:
        if self.is_fixed(value):
            return True
        if value.op == "merge":
            return self._step(value) is not None
        if value.op.startswith("mul.lo"):
            is_linear = any(map(self.is_fixed, value.inputs))
        elif value.name == "shl":
            is_linear = self.is_fixed(value.inputs[1])
        else:
            is_linear = value.name in ("add", "sub", "cvt", "cvta")
        return is_linear and all(self._steady[each] for each in value.inputs)
