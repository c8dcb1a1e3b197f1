"""Finds the value of each integer and predicate register, wherever a function uses it."""

import collections
import functools
import re
from collections.abc import Container

from handrail._compile.bounds.values import Graph, Holder, Value
from handrail._compile.ptx import model
from handrail._compile.ptx.flow import Block, Flow
from handrail._compile.ptx.model import Body, Instruction

_BITS = {"pred": 1} | {f"{letter}{bits}": bits for letter in "bsu" for bits in (32, 64)}
_FIXED_FOR_A_THREAD = re.compile(r"%(n?tid|n?ctaid)\.[xyz]|%laneid|%dynamic_smem_size")
_COMPUTED = re.compile(
    r"(mov|add|sub|neg|not|shl|shr|and|or|xor|selp|min|max|div|rem|bfe|m(?:ul|ad)\.(?:lo|wide|hi)"
    r"|setp\.\w+|cvt\.[su](?:32|64)|cvta(?:\.to)?\.\w+)\.(?:([bsu])(32|64)|pred)"
)


@functools.cache
def _computation(op: str) -> tuple[str, bool, int] | None:
    """Its name, whether it is signed, and its inputs' bits, if it depends on its inputs alone."""
    found = _COMPUTED.fullmatch(op)
    return found and (found[1], found[2] == "s", int(found[3] or 1))


class Reading(Graph):
    """`parameters` are the names of the function's own."""

    def __init__(self, body: Body, flow: Flow, parameters: Container[str]) -> None:
        super().__init__()
        self._statements, self._parameters = body.statements, parameters
        self._registers = body.registers
        self._bits = {name: _BITS[kind] for name, kind in body.registers.items() if kind in _BITS}
        self._now: dict[str, Value] = {}
        self._replaced: list[tuple[str, Value]] = []
        self._seen: dict[int, dict[str, Value]] = {}
        self._results: dict[int, list[str]] = {}
        self.reassigned: set[str] = set()
        """The registers that more than one instruction writes."""
        self.assignments: dict[str, list[tuple[Block, int, Value]]] = collections.defaultdict(list)
        """For each of those: each statement that writes it, with its value from then on."""
        self._walk(flow.blocks[0], self._place_merges(flow))

    def operand(self, at: int, text: str, bits: int) -> Value:
        """As a branch, or an instruction that has an address, sees it. A guard may have a "!"."""
        if text[0] == "!":
            return self.get("not.pred", 1, self.operand(at, text[1:], 1))
        return self._seen[at].get(text) or self._constant(text, bits) or self.undefined

    def _constant(self, text: str, bits: int) -> Value | None:
        if (number := model.integer(text)) is not None:
            return self.number(number, bits)
        is_symbol = text[0] != "%" and text not in self._registers and model.NAME.fullmatch(text)
        if is_symbol or _FIXED_FOR_A_THREAD.fullmatch(text):
            return self.get("symbol", bits, detail=text)
        return None

    def _place_merges(self, flow: Flow) -> dict[Block, dict[str, Value]]:
        writers: dict[str, list[Block]] = collections.defaultdict(list)
        frontier: dict[Block, list[Block]] = collections.defaultdict(list)
        for block in flow.blocks:
            for at in range(block.start, block.end):
                if isinstance(each := self._statements[at], Instruction):
                    self._results[at] = [name for name in each.results if name in self._bits]
                    for name in self._results[at]:
                        writers[name] += [block] * (1 + bool(each.guard))
            for runner in block.predecessors if len(block.predecessors) > 1 else ():
                while runner is not block.dominator:
                    frontier[runner].append(block)
                    runner = runner.dominator
        self.reassigned = {name for name, blocks in writers.items() if len(blocks) > 1}
        merges: dict[Block, dict[str, Value]] = collections.defaultdict(dict)
        for name, pending in writers.items():
            while pending and name in self.reassigned:
                for block in frontier[pending.pop()]:
                    if name not in merges[block]:
                        merges[block][name] = self._placed("merge", block, block.start, name)
                        pending.append(block)
        return merges

    def _placed(self, op: str, block: Block, at: int, name: str, detail: object = None) -> Value:
        value = self.new(op, self._bits[name], detail=detail)
        value.home = block
        value.holders.append(Holder(block, at, name))
        return value

    def _walk(self, entry: Block, merges: dict[Block, dict[str, Value]]) -> None:
        arriving: dict[Value, dict[Block, Value]] = collections.defaultdict(dict)
        pending: list[Block | int] = [entry]
        while pending:
            block = pending.pop()
            if isinstance(block, int):
                while len(self._replaced) > block:
                    name, self._now[name] = self._replaced.pop()
                continue
            pending += [len(self._replaced), *block.dominated]
            for name, value in merges[block].items():
                self._set(name, value)
            for at in range(block.start, block.end):
                if isinstance(each := self._statements[at], Instruction):
                    self._read(block, at, each)
            for successor in block.successors:
                for name, value in merges[successor].items():
                    arriving[value][block] = self._now.get(name, self.undefined)
        for value, ways in arriving.items():
            value.inputs = tuple(ways[each] for each in value.holders[0].block.predecessors)

    def _set(self, name: str, value: Value) -> None:
        self._replaced.append((name, self._now.get(name, self.undefined)))
        self._now[name] = value

    def _current(self, name: str, block: Block, at: int) -> Value:
        """A register may be read where its one assignment has only perhaps run."""
        value = self._now.get(name, self.undefined)
        if value is self.undefined:
            value = self._placed("opaque", block, at - 1, name)
        return value

    def _read(self, block: Block, at: int, instruction: Instruction) -> None:
        results, computation = self._results[at], _computation(instruction.op)
        value = None
        if computation and len(results) == 1 and results[0] == instruction.operands[0]:
            value = self._computed(block, at, instruction, *computation)
        elif instruction.guard or "[" in "".join(instruction.operands):
            text = " ".join((instruction.guard, *instruction.operands[instruction.has_result :]))
            names = (name for name in model.NAME.findall(text) if name in self._bits)
            self._seen[at] = {name: self._current(name, block, at) for name in names}
        for name in results:
            made = value or self._parameter(at, instruction, name)
            made = made if made and made.bits == self._bits[name] else None
            if instruction.guard:
                made = self._guarded(block, at, instruction, name, made)
            if made:
                made.holders.append(Holder(block, at, name))
            else:
                made = self._placed("opaque", block, at, name, instruction)
            self._set(name, made)
            if name in self.reassigned:
                self.assignments[name].append((block, at, made))

    def _guarded(
        self, block: Block, at: int, instruction: Instruction, name: str, made: Value | None
    ) -> Value | None:
        """What may be a pointer is a choice between the result and what the register had."""
        old = self._now.get(name, self.undefined)
        if self._bits[name] != 64 or (old is self.undefined and not made):
            return None
        new = made or self._placed("opaque", block, at, name, instruction)
        test = self._current(instruction.guard.lstrip("!"), block, at)
        is_negated = instruction.guard[0] == "!"
        if old is self.undefined:
            old = new
        elif old.name == "selp" and old.inputs[2] is test:
            old = old.inputs[0 if is_negated else 1]
        return self.new("selp.b64", 64, (old, new, test) if is_negated else (new, old, test))

    def _parameter(self, at: int, instruction: Instruction, name: str) -> Value | None:
        if not instruction.op.startswith("ld.param") or instruction.guard:
            return None
        base, offset = model.address(instruction.operands[1]) or ("", 0)
        total, bits = self.sum_of(self.operand(at, base or "0", 64)), self._bits[name]
        symbols = [each.detail for each, count in total.terms.items() if count == 1]
        if len(total.terms) != 1 or not symbols or symbols[0] not in self._parameters:
            return None
        if model.bits(instruction.op.rpartition(".")[2]) != bits:
            return None
        offset += total.constant + model.elements(instruction.operands[0]).index(name) * bits // 8
        return self.get("parameter", bits, detail=(symbols[0], offset))

    def _computed(
        self, block: Block, at: int, instruction: Instruction, name: str, signed: bool, bits: int
    ) -> Value | None:
        inputs = []
        for index, text in enumerate(instruction.operands[1:]):
            wanted = _input_bits(name, index, bits)
            known = text in self._bits
            value = self._current(text, block, at) if known else self._constant(text, wanted)
            if value and name.startswith("cvt.") and value.bits > wanted:
                value = self.resized(value, wanted)
            if not value or value.bits != wanted:
                return None
            inputs.append(value)
        if bits == 1 and name != "mov":
            return self.get(instruction.op, 1, *inputs)
        return self._simplest(name, signed, bits, inputs) or self.get(
            instruction.op, 1 if name.startswith("setp") else bits, *inputs
        )

    def _simplest(self, name: str, signed: bool, bits: int, inputs: list[Value]) -> Value | None:
        """Sums and products have one spelling each."""
        a, b = inputs[0], inputs[min(1, len(inputs) - 1)]
        if name in ("mul.wide", "mad.wide"):
            a, b = self.resized(a, 64, signed), self.resized(b, 64, signed)
        match name.partition(".")[0]:
            case "mov":
                return a
            case "add":
                return self.add(a, b)
            case "or" if b.number is not None and 0 <= b.number < 1 << a.zeros:
                return self.add(a, b)
            case "sub":
                return self.subtract(a, b)
            case "neg" | "not":
                return self.subtract(self.number(-(name == "not"), bits), a)
            case "mul" | "mad" if not name.endswith("hi"):
                product = self.multiply(a, b)
                return self.add(product, inputs[2]) if inputs[2:] else product
            case "shl" if b.number is not None and 0 <= b.number < bits:
                return self.multiply(a, self.number(1 << b.number, bits))
            case "cvt":
                return self.resized(a, int(name[-2:]), signed)
        return None


def _input_bits(name: str, index: int, bits: int) -> int:
    if index > 0 and name in ("shl", "shr", "bfe"):
        return 32
    if index == 2:
        return {"selp": 1, "mad.wide": 64}.get(name, bits)
    return bits
