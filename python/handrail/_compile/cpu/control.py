"""Branches, calls and ends."""

from handrail._compile.binary import names
from handrail._compile.cpu.memory import Rule
from handrail._compile.cpu.program import Call, Routine, passing
from handrail._compile.cpu.scope import Scope
from handrail._compile.cpu.spelling import RefusalError, Words

# Each takes its arguments as 64-bit numbers.
_BUILT_IN = {
    "vprintf": "b->services.print(t, (char *){1}, (char *){2})",
    "malloc": "(uint64_t)b->services.allocate(t, {1})",
    "free": "b->services.free(t, {0}, (void *){1})",
    "__assertfail": "b->services.fail_assertion(t, {0}, (char *){1})",
}


def label(name: str) -> str:
    return f"at_{name.replace('_', '__').replace('$', '_s').replace('%', '_p')}"


def end(scope: Scope, reason: str) -> str:
    return "goto ended;" if scope.is_loop else f"return {reason};"


def _lap(scope: Scope) -> str:
    if not scope.routine.flow.closes_loop(scope.at):
        return ""
    if scope.at not in scope.common.waits.spinning(scope.routine):
        return "HR_LAP"
    return f"HR_LAP if ((why = hr_lap_wait(t))) {scope.wait('why')}"


def _branch(scope: Scope, words: Words, operands: tuple[str, ...]) -> str:
    words.option("uni")
    targets = [f"goto {label(each)};" for each in scope.routine.flow.targets(scope.instruction)]
    if not words.option("idx"):
        return f"{_lap(scope)} {targets[0]}"
    cases = "".join(f"case {at}: {each}" for at, each in enumerate(targets))
    return f"{_lap(scope)} switch ({scope.raw(operands[0], 'u32')}) {{ {cases} }} {_trap(scope)}"


def _built_in(scope: Scope, call: Call) -> str:
    if call.callee not in _BUILT_IN:
        raise RefusalError(f"the function {names.demangle(call.callee)}")
    arguments = [f"*(uint64_t *){scope.value(each)}" for each in call.arguments]
    code = _BUILT_IN[call.callee].format(scope.site, *arguments)
    return "".join([*(f"*(uint64_t *){scope.value(each)} = " for each in call.results), code, ";"])


def _call(scope: Scope, words: Words, operands: tuple[str, ...]) -> str:
    words.option("uni")
    call, routine = Call.of(scope.instruction), scope.routine
    words.require(all(each in routine.variables for each in call.results + call.arguments))
    if call.callee in routine.body.registers:
        function = (
            f"hr_callee(t, {scope.value(call.callee)}, {routine.seal_of(call)}u, {scope.site})"
        )
    elif isinstance(callee := routine.find(call.callee), Routine):
        function = callee.name
    else:
        return _built_in(scope, call)
    passed = [routine.variables[each] for each in call.results + call.arguments]
    offsets, size = passing(passed)
    scope.passed_bytes = max(scope.passed_bytes, size)
    frame, before, after = f"frame + {scope.frame_bytes}", "", ""
    for at, (each, offset) in enumerate(zip(passed, offsets, strict=True)):
        own, theirs = f"(char *){scope.value(each.name)}", f"{frame} + {offset}"
        if at < len(call.results):
            after += f"__builtin_memcpy({own}, {theirs}, {each.size});"
        else:
            before += f"__builtin_memcpy({theirs}, {own}, {each.size});"
    if scope.at in scope.waiting:
        note, resumed = scope.resumption()
        before += f"*(uint32_t *)({frame}) = 0; {resumed}"
        otherwise = f"{note} return why;"
    else:
        # Only a pointer into another library can lead to a wait that is not foreseen.
        otherwise = f"if (why != HR_EXITED) b->services.fail(t, {scope.site}, HR_BAD_CALL);"
        otherwise += end(scope, "HR_EXITED")
    return f"{before} if ((why = {function}(t, {frame}))) {{ {otherwise} }} {after}"


def _return(scope: Scope, words: Words, operands: tuple[str, ...]) -> str:
    words.option("uni")
    return end(scope, "HR_RETURNED")


def _exit(scope: Scope, words: Words, operands: tuple[str, ...]) -> str:
    return "continue;" if words.option("again") else end(scope, "HR_EXITED")  # See strides.py.


def _trap(scope: Scope) -> str:
    return f"b->services.fail(t, {scope.site}, HR_TRAP);"


RULES: dict[str, Rule] = {
    "bra": _branch,
    "brx": _branch,
    "call": _call,
    "ret": _return,
    "exit": _exit,
    "trap": lambda scope, *_: _trap(scope),
    "brkpt": lambda scope, *_: _trap(scope),
}
