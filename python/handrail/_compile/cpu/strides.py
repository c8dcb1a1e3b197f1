"""Turns a grid-stride loop inside out, so that a block's threads all make one lap before the next.

A thread that made all its laps at once would use one element of each cache line that it loads.
"""

from handrail._compile.cpu.flow import reads
from handrail._compile.cpu.program import Routine
from handrail._compile.cpu.spans import flags_of
from handrail._compile.ptx.model import NAME, Body, Instruction, Label, Statement

LAP = "%$lap"
_REPEATABLE = {"mov", "cvt", "cvta", "add", "sub", "mul", "mad", "shl", "shr", "and", "or", "not"}
_REPEATABLE |= {"min", "max", "neg", "selp", "setp", "bra", "exit", "ret"}
_LONGEST_START = 80
# A longer lap gains too little from being spared its tests to be worth compiling once more.
_LONGEST_SHORT_LAP = 150


def one_lap(kernel: Routine) -> Routine | None:
    """The kernel's start and the lap LAP of its loop, if it has such a loop and nothing else lasts
    from lap to lap. `exit.again` ends a thread that has another lap to make."""
    statements, code = kernel.body.statements, kernel.instructions
    head = next((at for at, each in enumerate(statements) if isinstance(each, Label)), 0)
    start = [each for at, each in code.items() if at < head]
    labels = {each.name: at for at, each in enumerate(statements) if isinstance(each, Label)}
    jumps = [(at, labels[x]) for at, each in code.items() for x in kernel.flow.targets(each)]
    latches = [at for at, to in jumps if to == head]
    if len(latches) != 1 or len(start) > _LONGEST_START or code[latches[0]].name != "bra":
        return None
    (latch,) = latches
    if (
        latch < head
        or not code[latch].guard
        or any(head < to <= latch and not head < at < latch for at, to in jumps)
        or any(x.name not in _REPEATABLE and not x.op.startswith("ld.param") for x in start)
        or any(each.space == "local" for each in kernel.variables.values())
    ):
        return None
    loop = {at: each for at, each in code.items() if head < at <= latch}
    # A thread whose bounds check has failed leaves at the top of the next lap. What it reports
    # there lasts no longer, so it can leave at the bottom of its lap instead.
    top = next(at for at, each in loop.items() if each.name == "bra")
    leave = [loop[top]] if loop[top].guard[1:] in flags_of(kernel) else []
    first = top + 1 if leave else head
    lasting = set(kernel.flow.live(lambda at: at == first)[1])
    for at in reversed(range(head + 1, first - 1)):
        if at not in loop or loop[at].guard or loop[at].name != "mov":
            return None
        lasting = lasting - set(loop[at].results) | set(reads(loop[at]))
    steps = _steps(kernel, loop, lasting)
    if not steps or not _follows_launch(start, steps):
        return None
    if any(at > latch and not steps.keys().isdisjoint(reads(x)) for at, x in code.items()):
        return None
    again = code[latch]._replace(op="exit.again", operands=())
    return kernel.with_body(_rewritten(kernel.body, head, latch, steps, leave, again))


def usual_course(lap: Routine) -> dict[str, bool]:
    """The predicates' values in a thread that enters the loop, and then has another lap to make."""
    if len(lap.instructions) > _LONGEST_SHORT_LAP:
        return {}
    head = next(at for at, each in enumerate(lap.body.statements) if isinstance(each, Label))
    return {
        each.guard.lstrip("!"): (each.op == "exit.again") != each.guard.startswith("!")
        for at, each in lap.instructions.items()
        if each.guard
        and (each.op == "exit.again" or (at < head and each.name in ("bra", "exit", "ret")))
    }


def _steps(
    kernel: Routine, loop: dict[int, Instruction], lasting: set[str]
) -> dict[str, Instruction]:
    """The addition for each register that lasts from lap to lap; or none, if any has no such."""
    statements = kernel.body.statements
    last_label = max(at for at in range(max(loop)) if isinstance(statements[at], Label))
    written = {name for each in loop.values() for name in each.results}
    steps = {}
    for name in lasting & written:
        writes = {at: each for at, each in loop.items() if name in each.results}
        at, step = writes.popitem()
        is_sum = step.op in ("add.s32", "add.s64") and step.operands[1] == name and not step.guard
        if writes or at < last_label or not is_sum or step.operands[2] in written:
            return {}
        if any(each.name == "bra" for later, each in loop.items() if at < later < max(loop)):
            return {}
        steps[name] = step
    return dict(sorted(steps.items()))


def _follows_launch(start: list[Instruction], steps: dict[str, Instruction]) -> bool:
    """Whether a step depends on the number of threads. Other loops are best left as they are."""
    sources = {each.operands[2] for each in steps.values()}
    for each in reversed(start):
        if not sources.isdisjoint(each.results):
            sources.update(reads(each))
    return not sources.isdisjoint(("%ntid", "%nctaid"))


def _renamed(statement: Statement, names: dict[str, str]) -> Statement:
    if not isinstance(statement, Instruction):
        return statement
    operands = (NAME.sub(lambda x: names.get(x[0], x[0]), each) for each in statement.operands)
    return statement._replace(operands=tuple(operands))


def _rewritten(
    body: Body,
    head: int,
    latch: int,
    steps: dict[str, Instruction],
    leave: list[Instruction],
    again: Instruction,
) -> Body:
    firsts = {name: f"{name}$first" for name in steps}
    statements = [_renamed(each, firsts) for each in body.statements[:head]]
    for name, step in steps.items():
        operands = (name, LAP, step.operands[2], firsts[name])
        statements.append(Instruction(step.op.replace("add", "mad.lo"), operands))
    nexts: dict[str, str] = {}
    for each in body.statements[head:latch]:
        if isinstance(each, Instruction) and each in steps.values():
            name = each.operands[0]
            nexts[name] = f"{name}$next"
            statements.append(each._replace(operands=(nexts[name], *each.operands[1:])))
        else:
            statements.append(_renamed(each, nexts))
    statements += [*leave, again, *body.statements[latch + 1 :]]
    added = {new: body.registers[old] for each in (firsts, nexts) for old, new in each.items()}
    return Body(body.registers | added, statements)
