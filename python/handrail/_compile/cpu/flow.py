"""A function's control flow: its loops, and where its registers are live."""

import itertools
from collections.abc import Callable, Iterable, Sequence

from handrail._compile.ptx.model import NAME, Body, Directive, Instruction, Label, Statement


def reads(instruction: Instruction) -> list[str]:
    """The names in its guard and in the operands that it reads."""
    operands = instruction.operands[instruction.has_result :]
    return NAME.findall(" ".join((instruction.guard, *operands)))


def components(successors: Sequence[Sequence[int]]) -> list[int]:
    """Numbers each node's strongly connected component, so that no edge leads to a lower one."""
    finished: list[int] = []
    seen: set[int] = set()
    for root in range(len(successors)):
        path = [] if root in seen else [(root, iter(successors[root]))]
        seen.add(root)
        while path:
            node = next((each for each in path[-1][1] if each not in seen), None)
            if node is None:
                finished.append(path.pop()[0])
            else:
                seen.add(node)
                path.append((node, iter(successors[node])))
    predecessors: list[list[int]] = [[] for _ in successors]
    for node, targets in enumerate(successors):
        for target in targets:
            predecessors[target].append(node)
    numbers = [-1] * len(successors)
    for number, root in enumerate(reversed(finished)):
        pending = [root]
        while pending:
            if numbers[node := pending.pop()] < 0:
                numbers[node] = number
                pending += predecessors[node]
    return numbers


class Flow:
    """Statements are known by their positions."""

    def __init__(self, body: Body) -> None:
        self._statements, self._registers = body.statements, list(body.registers)
        self._tables = {
            each.text.partition(":")[0]: NAME.findall(each.text.partition(".branchtargets")[2])
            for each in body.statements
            if isinstance(each, Directive) and ".branchtargets" in each.text
        }
        self._labels = {x.name: at for at, x in enumerate(body.statements) if isinstance(x, Label)}
        ends = [at + 1 for at, each in enumerate(body.statements) if _ends_block(each)]
        starts = sorted({0, *self._labels.values(), *ends, len(body.statements)})
        self._blocks = [range(*pair) for pair in itertools.pairwise(starts)]
        self._block_at = [number for number, block in enumerate(self._blocks) for _ in block]
        self._successors = [self._follow(block[-1]) for block in self._blocks]
        self._components = components(self._successors)

    def targets(self, branch: Instruction) -> list[str]:
        if branch.name == "brx":
            return self._tables[branch.operands[1]]
        return [branch.operands[0]] if branch.name == "bra" else []

    def _follow(self, last: int) -> list[int]:
        statement, after = self._statements[last], self._block_at[last + 1 : last + 2]
        if not isinstance(statement, Instruction) or not _ends_block(statement):
            return after
        found = [self._block_at[self._labels[each]] for each in self.targets(statement)]
        return found + after * bool(statement.guard)

    def loop(self, at: int) -> int:
        """The same for all of an outermost loop. Code that runs later has a higher number."""
        return self._components[self._block_at[at]]

    def closes_loop(self, at: int) -> bool:
        statement = self._statements[at]
        return isinstance(statement, Instruction) and any(
            self._labels[each] <= at and self.loop(self._labels[each]) == self.loop(at)
            for each in self.targets(statement)
        )

    def live(self, waits: Callable[[int], bool]) -> tuple[list[str], list[str]]:
        """The registers that may be read before they are written; and those that outlast a wait."""
        bit = {name: 1 << at for at, name in enumerate(self._registers)}

        def mask(names: Iterable[str]) -> int:
            return sum(bit.get(name, 0) for name in set(names))

        effects = [
            (mask(reads(each)), 0 if each.guard else mask(each.results))
            if isinstance(each, Instruction)
            else (0, 0)
            for each in self._statements
        ]
        summaries = []
        for block in self._blocks:
            used = written = 0
            for at in reversed(block):
                used, written = used & ~effects[at][1] | effects[at][0], written | effects[at][1]
            summaries.append((used, written))
        entering, leaving = [0] * len(summaries), [0] * len(summaries)
        changed = True
        while changed:
            changed = False
            for number, (used, written) in reversed(list(enumerate(summaries))):
                for successor in self._successors[number]:
                    leaving[number] |= entering[successor]
                found = leaving[number] & ~written | used
                changed |= found != entering[number]
                entering[number] = found
        kept = 0
        for block, now in zip(self._blocks, leaving, strict=True):
            for at in reversed(block):
                now = now & ~effects[at][1] | effects[at][0]
                kept |= now if waits(at) else 0
        first = entering[0] if entering else 0
        return [x for x in bit if bit[x] & first], [x for x in bit if bit[x] & kept]


def _ends_block(statement: Statement) -> bool:
    return isinstance(statement, Instruction) and statement.name in ("bra", "brx", "ret", "exit")
