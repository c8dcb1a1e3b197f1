"""The control flow of a function: its blocks, their dominators, and its loops."""

from collections.abc import Sequence

from handrail._compile.ptx.model import NAME, Directive, Instruction, Label, Statement

ENDS_THREAD = ("ret", "exit", "trap")
_ENDS_BLOCK = frozenset(("bra", "brx", *ENDS_THREAD))


class Block:
    """The statements from `start` up to `end`. Only the first can be a label."""

    def __init__(self, start: int) -> None:
        self.start = self.end = start
        self.last: Instruction | None = None
        """The branch or return that ends it, if one does."""
        self.successors: list[Block] = []
        self.predecessors: list[Block] = []
        self.order = -1
        """Its index in Flow.blocks."""
        self.dominator = self
        self.dominated: list[Block] = []
        """Those whose nearest dominator it is."""
        self.span = (0, 0)
        """Where a walk of the tree of dominators enters and leaves it."""
        self.loop: Loop | None = None
        """The innermost."""

    @property
    def closing(self) -> int:
        """Code that goes before the statement of this index runs last in the block."""
        return self.end - (self.last is not None)

    def dominates(self, other: "Block") -> bool:
        return self.span[0] <= other.span[0] < self.span[1]


class Loop:
    def __init__(self, header: Block, latches: list[Block]) -> None:
        self.header, self.latches, self.blocks = header, latches, {header}
        pending = list(latches)
        while pending:
            if (block := pending.pop()) not in self.blocks:
                self.blocks.add(block)
                pending += block.predecessors
        self.exits = [
            block
            for block in self.blocks
            if not self.blocks.issuperset(block.successors)
            or (block.last and block.last.name in ENDS_THREAD)
        ]
        outside = [each for each in header.predecessors if each not in self.blocks]
        alone = len(outside) == 1 and len(outside[0].successors) == 1
        self.entrance = outside[0] if alone else None
        """The block that runs once before it and leads nowhere else, if there is one."""


class Flow:
    def __init__(self, statements: Sequence[Statement]) -> None:
        self.blocks = _in_order(_split(statements))
        """Those that can run. Each comes before its successors, except round a cycle."""
        self._find_dominators()
        self.loops: list[Loop] = []
        """Each comes before those inside it."""
        for block in self.blocks:
            if latches := [each for each in block.predecessors if block.dominates(each)]:
                self.loops.append(Loop(block, latches))
                for each in self.loops[-1].blocks:
                    each.loop = self.loops[-1]

    def _find_dominators(self) -> None:
        """By Cooper, Harvey and Kennedy's iteration."""
        entry, changed = self.blocks[0], True
        while changed:
            changed = False
            for block in self.blocks[1:]:
                known = [x for x in block.predecessors if x is entry or x.dominator is not x]
                nearest = known[0]
                for other in known[1:]:
                    while other is not nearest:
                        if other.order < nearest.order:
                            other, nearest = nearest, other
                        other = other.dominator
                changed |= block.dominator is not nearest
                block.dominator = nearest
        sizes = dict.fromkeys(self.blocks, 1)
        for block in reversed(self.blocks[1:]):
            sizes[block.dominator] += sizes[block]
        entry.span = (0, len(self.blocks))
        for block in self.blocks[1:]:
            siblings = block.dominator.dominated
            first = siblings[-1].span[1] if siblings else block.dominator.span[0] + 1
            block.span = (first, first + sizes[block])
            siblings.append(block)


def reached_from(blocks: list[Block]) -> set[Block]:
    """They themselves included."""
    found, pending = set(), list(blocks)
    while pending:
        if (block := pending.pop()) not in found:
            found.add(block)
            pending += block.successors
    return found


def _split(statements: Sequence[Statement]) -> Block:
    """A branch and a label each start a block, so every fall into a label has one of its own."""
    blocks = [Block(0)]
    labelled: dict[str, Block] = {}
    tables: dict[str, list[str]] = {}
    for at, each in enumerate(statements):
        if isinstance(each, Label):
            blocks.append(labelled.setdefault(each.name, Block(at)))
        blocks[-1].end = at + 1
        if isinstance(each, Instruction) and each.name in _ENDS_BLOCK:
            blocks[-1].last = each
            blocks.append(Block(at + 1))
        elif isinstance(each, Directive) and ".branchtargets" in each.text:
            name, *tables[name] = NAME.findall(each.text)
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        last = block.last
        if last and last.name not in ENDS_THREAD:
            targets = tables[last.operands[1]] if last.name == "brx" else last.operands
            block.successors = [labelled[each] for each in dict.fromkeys(targets)]
        if following and (not last or last.guard):
            block.successors.append(following)
    return blocks[0]


def _in_order(entry: Block) -> list[Block]:
    finished, seen, path = [], {entry}, [(entry, iter(entry.successors))]
    while path:
        block = next((each for each in path[-1][1] if each not in seen), None)
        if block:
            seen.add(block)
            path.append((block, iter(block.successors)))
        else:
            finished.append(path.pop()[0])
    finished.reverse()
    for order, block in enumerate(finished):
        block.order = order
        for each in block.successors:
            each.predecessors.append(block)
    return finished
