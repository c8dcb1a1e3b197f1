"""What one function accesses and calls, and the checks that it therefore needs."""

import collections
import functools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from handrail._compile.bounds.accesses import Access, AccessReader
from handrail._compile.bounds.checks import Planner
from handrail._compile.bounds.loops import Turns
from handrail._compile.bounds.origins import Kind, Origins
from handrail._compile.bounds.ranges import Ranges
from handrail._compile.bounds.reading import Reading
from handrail._compile.bounds.values import Value
from handrail._compile.ptx import model
from handrail._compile.ptx.flow import Block, Flow
from handrail._compile.ptx.model import Body, Directive, Function, Instruction, Variable

ASSERT = "__assertfail"
# These write nothing that their callers can reach.
_HARMLESS = (ASSERT, "vprintf", "malloc", "free")
_PUBLISHES = re.compile(r"(st|atom)(?!.*\.(shared|local))(\..*)?\.[bsu]64")

Slot = tuple[int, int]
"""A parameter's index, and an offset in it."""


class Call(NamedTuple):
    block: Block
    at: int
    opens: int
    closes: int
    """The braces around it."""
    target: str
    is_direct: bool
    result: str
    arguments: dict[Slot, Value]
    """Those that are integers."""


class Analysis:
    def __init__(
        self, function: Function, body: Body, variables: Mapping[str, Variable], reads: bool
    ) -> None:
        self.function, self.body = function, body
        statements = self.body.statements
        self.flow = Flow(statements)
        self._indices = {each.name: at for at, each in enumerate(function.parameters)}
        self.values = values = Reading(self.body, self.flow, self._indices)
        own = {each.name: each for each in statements if isinstance(each, Variable)}
        self.variables = collections.ChainMap(own, dict(variables))
        self.accesses: list[Access] = []
        self.calls: list[Call] = []
        self.returned: list[tuple[Block, int, Value]] = []
        """Where it stores a result that may be a pointer."""
        self._published: list[Value] = []
        """What it stores where a later kernel could find it."""
        self._read(AccessReader(values, self.is_used))
        passed = [value for each in self.calls for value in each.arguments.values()]
        self.origins = Origins(
            values,
            self.variables,
            [each.pointer for each in self.accesses],
            [*passed, *self._published, *(value for _, _, value in self.returned)],
            function.is_kernel,
        )
        self.turns = {loop: Turns(loop, self.body, values) for loop in self.flow.loops}
        wanted = [each for each in self.accesses if reads or each.writes]
        self.unchecked = [each for each in wanted if not self._is_followed(each)]
        self.followed = [each for each in wanted if self._is_followed(each)]
        calls = sorted(each.at for each in self.calls)
        planner = Planner(
            values, self.origins, Ranges(values, function.attributes), self.turns, calls
        )
        self.checks = planner.plan(self.followed)

    def instruction(self, at: int) -> Instruction:
        found = self.body.statements[at]
        assert isinstance(found, Instruction)
        return found

    def is_used(self, result: str) -> bool:
        return result != "_" and self._mentions[result] != 1

    def slot(self, origin: Value) -> Slot | None:
        """Which of the function's parameters it is, if any."""
        if origin.op != "parameter" or not isinstance(origin.detail, tuple):
            return None
        return self._indices[origin.detail[0]], origin.detail[1]

    def slots_behind(self, pointers: list[Value]) -> list[Slot]:
        origins = {origin for each in pointers for origin in self.origins.of(each)}
        return sorted(filter(None, map(self.slot, origins)))

    def returns_pointer(self) -> bool:
        return any(self.origins[x].kind and self.origins.of(x) for _, _, x in self.returned)

    def written(self) -> tuple[set[Slot], set[Slot] | None]:
        """The parameters that it surely writes through, and those that it may; None for any."""
        surely: set[Slot] = set()
        perhaps = set(self.slots_behind(self._published))
        is_blind = False
        for access in self.accesses:
            if not access.writes or access.space not in ("", "global"):
                continue
            origins = self.origins.of(access.pointer)
            slots = [self.slot(x) for x in origins if x.op != "symbol" and x.number is None]
            is_blind |= not origins or None in slots
            is_sure = len(origins) == 1 and self.origins[access.pointer].kind == Kind.POINTER
            (surely if is_sure else perhaps).update(filter(None, slots))
        return surely, None if is_blind else perhaps - surely

    def opaque_calls(self, is_defined: Callable[[str], bool]) -> Iterator[Call]:
        return (x for x in self.calls if x.target not in _HARMLESS and not is_defined(x.target))

    def _is_followed(self, access: Access) -> bool:
        origins = self.origins.of(access.pointer)
        spaces = {getattr(self.origins.variable(each), "space", "") for each in origins}
        if len(origins) == 1 and access.width and access.space not in ("", "global", *spaces):
            return not self.function.is_kernel or next(iter(origins)).op != "parameter"
        return bool(origins and access.width)

    @functools.cached_property
    def _mentions(self) -> collections.Counter[str]:
        returned = collections.Counter(each.name for each in self.function.results)
        return model.mentions(self.body.statements) + returned

    def _read(self, reader: AccessReader) -> None:
        results = self.function.results
        returns = results[0].name if results and results[0].size == 8 else ""
        stored: dict[str, dict[int, Value]] = collections.defaultdict(dict)
        for block in self.flow.blocks:
            for at in range(block.start, block.end):
                each = self.body.statements[at]
                if not isinstance(each, Instruction):
                    continue
                if each.op.startswith("st.param"):
                    name, offset = model.address(each.operands[0]) or ("", 0)
                    stored[name] |= (found := dict(self._stored(at, each, offset)))
                    if name == returns and 0 in found and found[0].bits == 64:
                        self.returned.append((block, at, found[0]))
                elif each.name == "call":
                    self.calls.append(self._call(block, at, each, stored))
                else:
                    self.accesses += reader.read(block, at, each)
                    if _PUBLISHES.fullmatch(each.op):
                        texts = model.elements(each.operands[-1 - ("cache_hint" in each.op)])
                        self._published += [self.values.operand(at, text, 64) for text in texts]

    def _stored(self, at: int, store: Instruction, offset: int) -> Iterator[tuple[int, Value]]:
        bits = model.bits(store.op.rpartition(".")[2])
        for lane, text in enumerate(model.elements(store.operands[1])):
            value = self.values.operand(at, text, bits)
            if value.bits == bits >= 32:
                yield offset + lane * bits // 8, value

    def _call(
        self, block: Block, at: int, call: Instruction, stored: Mapping[str, dict[int, Value]]
    ) -> Call:
        operands = list(call.operands)
        result = "".join(model.elements(operands.pop(0))) if operands[0][0] == "(" else ""
        names = model.elements(operands[1]) if operands[1:] and operands[1][0] == "(" else []
        arguments = {
            (index, offset): value
            for index, name in enumerate(names)
            for offset, value in stored.get(name, {}).items()
        }
        statements, opens, closes = self.body.statements, at, at
        if names or result:
            earlier, later = range(at, block.start - 1, -1), range(at, block.end)
            opens = next((x for x in earlier if statements[x] == Directive("{")), at)
            closes = next((x for x in later if statements[x] == Directive("}")), at)
        is_direct = operands[0] not in self.body.registers
        return Call(block, at, opens, closes, operands[0], is_direct, result, arguments)


def text_of(variable: Variable | None) -> str:
    """Of a string constant."""
    numbers = re.findall(r"\d+", variable.value) if variable and variable.type == "b8" else []
    return bytes(map(int, numbers)).decode(errors="replace").rstrip("\0")
