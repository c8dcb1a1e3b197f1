"""The C of one function or kernel.

A function runs one thread. It returns when that must wait, and its next call jumps back to the same
place. A kernel whose threads share nothing has a second form too, a loop over a block's threads.
"""

from collections.abc import Container, Mapping
from typing import NamedTuple

from handrail._compile.cpu import (
    atomics,
    control,
    copies,
    instructions,
    memory,
    strides,
    waits,
    warps,
)
from handrail._compile.cpu.doubts import Doubts
from handrail._compile.cpu.program import Routine
from handrail._compile.cpu.scope import Common, Scope
from handrail._compile.cpu.spans import Spans, flags_of, is_check
from handrail._compile.cpu.spelling import RefusalError, Words, unsigned
from handrail._compile.ptx.model import Instruction, Label

_RULES = memory.RULES | atomics.RULES | warps.RULES | copies.RULES | control.RULES
# These change only how fast a GPU runs. Launches never overlap here.
_HINTS = (
    *("prefetch", "applypriority", "discard", "createpolicy", "cp.async.bulk.prefetch"),
    *("pmevent", "setmaxnreg", "griddepcontrol"),
)


class Translated(NamedTuple):
    declaration: str
    text: str
    frame_bytes: int
    passed_bytes: int
    assumed: set[tuple[int, int]]


def translate(routine: Routine, common: Common) -> Translated:
    scope = Scope(routine, common, is_loop=False)
    declared, body = _body(scope)
    return _translated(scope, *_function(scope, declared, body))


def translate_as_loop(kernel: Routine, common: Common) -> Translated:
    lap = strides.one_lap(kernel)
    scope = Scope(lap or kernel, common, is_loop=True)
    spans = Spans(scope)
    proofs = "\n".join(spans.lines)
    if lap:
        code = f"HR_EACH_LAP {{\nbool fits = HR_NONE_IS_OVER;\n{proofs}\n{_lap(scope, spans)}\n}}"
    else:
        quick = _threads(scope, spans.proved)
        code = f"bool fits = true;\n{proofs}\nif (fits) {quick} else hr_run_each(b, {kernel.name});"
    lines = [
        "char *const frame = b->threads->stack; uint32_t laps = HR_LAPS; hr_wait why;",
        "const uint32_t nx = b->shape[0], ny = b->shape[1], nz = b->shape[2];",
        *(f"const __auto_type {name} = {value};" for value, name in scope.hoisted.items()),
        # Only failures and calls need the thread, so it is found where it is used.
        "#define t hr_thread_at(b, x, y, z)",
        code,
        "#undef t",
    ]
    return _translated(scope, f"void {kernel.name}_loop(hr_block *b)", "\n".join(lines))


def _lap(scope: Scope, spans: Spans) -> str:
    """In most laps all threads stay in bounds and go on, and then none needs a test of its own."""
    quick = _threads(scope, spans.proved, after="HR_NOTE_OVER")
    careful = _threads(scope, (), "HR_SKIP_IF_OVER", "HR_NOTE_OVER")
    known = len(spans.lines)
    course = strides.usual_course(scope.routine)
    settled = {name: value for name, value in course.items() if spans.settle(name, value)}
    if not settled:
        return f"if (fits) {quick} else {careful}"
    usual = _threads(scope, spans.proved, after="HR_NOTE_OVER", settled=settled)
    proofs = "\n".join(spans.lines[known:])
    return f"if (fits) {{\n{proofs}\nif (fits) {usual} else {quick} }} else {careful}"


def _translated(scope: Scope, head: str, text: str) -> Translated:
    return Translated(
        f"{head};", f"{head} {{\n{text}\n}}", scope.frame_bytes, scope.passed_bytes, scope.assumed
    )


def _threads(
    scope: Scope,
    left_out: Container[int],
    before: str = "",
    after: str = "",
    settled: Mapping[str, bool] = {},
) -> str:
    declared, body = _body(scope, left_out, settled)
    labels = [control.label(x.name) for x in scope.routine.body.statements if isinstance(x, Label)]
    return (
        f"{{ HR_EACH_THREAD {{ __label__ {', '.join(['ended', *labels])};\n"
        f"{before};\n{declared}\n{body}\nended: {after};\n}} }}"
    )


def _body(
    scope: Scope, left_out: Container[int] = (), settled: Mapping[str, bool] = {}
) -> tuple[str, str]:
    """Its declarations, and its statements. `settled` has the values of some predicates."""
    routine, doubts = scope.routine, Doubts(scope, _is_pure)
    unseen = instructions.unseen_nans(routine.body.statements)
    flags = flags_of(routine)
    lines = []
    for scope.at, each in enumerate(routine.body.statements):
        if isinstance(each, Label):
            lines.append(f"{control.label(each.name)}:;")
        if not isinstance(each, Instruction) or scope.at in left_out:
            continue
        scope.instruction = each
        if each.name == "setp" and each.operands[0] in settled:
            lines.append(scope.assign(each.operands[0], str(int(settled[each.operands[0]]))))
            continue
        try:
            if scope.at in doubts.loads:
                code = doubts.load(each)
            else:
                code = doubts.before(each) + _statement(scope, each, unseen)
        except RefusalError as error:
            raise RefusalError(f"{error}{routine.unit.files.described(each.place)}") from None
        if each.guard:
            condition = scope.raw(each.guard, "pred")
            if each.guard.lstrip("!") in flags:
                condition = f"(__builtin_expect({condition}, {int(each.guard in flags)}))"
            code = f"{doubts.before_guard(each)} if {condition} {{ {code} }}"
        lines.append(code)
    return "\n".join(_registers(scope) + doubts.declarations()), "\n".join(lines)


def _check(scope: Scope, instruction: Instruction) -> str:
    """As a rare branch, it costs a CPU least."""
    flag, a, b, _ = instruction.operands
    test = Instruction(instruction.op.replace(".and", ""), (scope.temporary("holds"), a, b))
    code = _statement(scope, test, set())
    return (
        f"{{ bool holds; {code} if (HR_RARELY(!holds)) {{ HR_APART; {scope.assign(flag, '0')} }} }}"
    )


def _is_pure(instruction: Instruction) -> bool:
    return instruction.name not in _RULES and instruction.name not in waits.MATRICES


def _statement(scope: Scope, instruction: Instruction, unseen: set[str]) -> str:
    scope.common.ops.add(instruction.op)
    if instruction.op.startswith(_HINTS):
        return "".join(scope.assign(each, "0") for each in instruction.results)
    if is_check(instruction):
        return _check(scope, instruction)
    if rule := _RULES.get(instruction.name):
        words = Words(instruction)
        code = rule(scope, words, instruction.operands)
        words.finish()
        return code
    found = instructions.statement(instruction, scope, unseen)
    if found is None:
        raise scope.refusal()
    if waits.MATRIX_MOVES.match(instruction.op):  # Its lanes use each other's memory.
        return f"{scope.exchange('0')} {found} {scope.exchange('0')}"
    return found


def _registers(scope: Scope) -> list[str]:
    """PTX may read a register that nothing wrote, but C may not."""
    unwritten = set(scope.unwritten)
    return [
        f"{unsigned(scope.bits(register))} {name}{' = 0' * (register in unwritten)};"
        for register, name in scope.locals.items()
    ]


def _function(scope: Scope, declared: str, body: str) -> tuple[str, str]:
    routine = scope.routine
    lines = ["hr_block *const b = t->block; uint32_t laps = HR_LAPS; hr_wait why;", declared]
    if scope.resumptions:
        cases = "".join(f"case {n}: goto resume{n};" for n in range(1, scope.resumptions + 1))
        lines.append(f"switch (*(uint32_t *)frame) {{ {cases} }}")
    if not routine.function.is_kernel:
        place = next((each.place for each in routine.instructions.values() if each.place), None)
        site = routine.unit.files.site(place)
        lines.append(f"hr_enter(t, frame + {scope.frame_bytes + scope.passed_bytes}, {site});")
    lines += [body, "return HR_RETURNED;"]
    return f"hr_wait {routine.name}(hr_thread *t, char *frame)", "\n".join(lines)
