"""atom and red."""

from handrail._compile.cpu import instructions
from handrail._compile.cpu.memory import SCOPES, Rule, lanes_of, saw, services, space_of
from handrail._compile.cpu.scope import Scope
from handrail._compile.cpu.spelling import Words, unsigned
from handrail._compile.ptx import model

_FLOATS = ("f16", "f16x2", "bf16", "bf16x2", "f32", "f64")
_INTEGERS = ("b16", "b32", "b64", "b128", "u32", "u64", "s32", "s64")
_NATIVE = ("add", "and", "or", "xor")
_NEW = {
    "add": "old + given",
    "and": "old & given",
    "or": "old | given",
    "xor": "old ^ given",
    "exch": "given",
    "cas": "old == given ? swapped : old",
    "inc": "old >= given ? 0 : old + 1",
    "dec": "old == 0 || old > given ? given : old - 1",
}


def _arithmetic(scope: Scope, op: str) -> str:
    operands = tuple(map(scope.temporary, ("result", "old", "given")))
    code = instructions.statement(model.Instruction(op, operands), scope)
    if code is None:
        raise scope.refusal()
    scope.common.ops.add(op)
    return code


def _change(scope: Scope, op: str, kind: str, space: str) -> str:
    """Sets `result` from `old` and `given`."""
    if op in _NEW and kind in _INTEGERS:
        return f"result = {_NEW[op]};"
    exact = _arithmetic(scope, f"{op}.{kind}")
    if kind != "f32" or space == "shared":
        return exact
    # In global memory, a GPU flushes denormals.
    flushed = _arithmetic(scope, f"{op}.ftz.f32")
    return flushed if space else f"if (hr_is_shared(b, a)) {{ {exact} }} else {{ {flushed} }}"


def _update(scope: Scope, op: str, kind: str, space: str) -> str:
    """Changes `*at`, and sets `old`."""
    change = _change(scope, op, kind, space)
    if space == "shared":
        return f"old = *at; {change} *at = result;"
    if kind == "b128":
        return f"hr_lock_for(at, true); old = *at; {change} *at = result; hr_unlock();"
    if op in _NATIVE and kind in _INTEGERS:
        return f"old = __atomic_fetch_{op}(at, given, __ATOMIC_SEQ_CST);"
    return f"old = HR_PEEK(at); do {{ {change} }} while (!HR_SWAP(at, &old, result));"


def _atomic(scope: Scope, words: Words, operands: tuple[str, ...]) -> str:
    for ignored in (("relaxed", "acquire", "release", "acq_rel"), SCOPES, ("noftz",)):
        words.option(*ignored)
    words.drop_hints()
    space, lanes = space_of(words), lanes_of(words)
    op, kind = words.choice(*_NEW, "min", "max"), words.choice(*_INTEGERS, *_FLOATS)
    has_result = scope.instruction.name == "atom"
    address, given, *more = operands[has_result:]
    results = model.elements(operands[0]) if has_result and operands[0] != "_" else ["_"] * lanes
    is_read = any(each in scope.routine.read_names for each in results)
    size, c_type = model.bits(kind) // 8, unsigned(model.bits(kind))
    access = scope.access(size * lanes, size, flags=["HR_ACQUIRES"] * is_read)
    values = ", ".join(scope.raw(each, kind) for each in model.elements(given))
    swapped = f", swapped = {scope.raw(more[0], kind)}" if op == "cas" else ""
    code = (
        f"const uint64_t a = {scope.address(address)}; {c_type} v[] = {{{values}}}{swapped}; "
        f"{c_type} *at = (void *){services(space)}.update(t, a, {access}); "
        f"for (int i = 0; i < {lanes}; i++, at++) {{ {c_type} old, result, given = v[i]; "
        f"{_update(scope, op, kind, space)} v[i] = old; }}"
    )
    code += saw(scope, "a", "v[0]") if is_read else ""
    return f"{{ {code} {''.join(scope.assign(x, f'v[{at}]') for at, x in enumerate(results))} }}"


RULES: dict[str, Rule] = {"atom": _atomic, "red": _atomic}
