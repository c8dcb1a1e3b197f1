"""setp, set and testp."""

from handrail._compile.cpu.instructions.floats import lanes
from handrail._compile.cpu.instructions.reading import (
    HALVES,
    INTEGERS,
    UNTYPED,
    Reading,
    Rule,
    width,
)

_COMPARED = (*INTEGERS, *UNTYPED, *HALVES, "f32", "f64")
_ORDERED = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_UNSIGNED = {"lo": "<", "ls": "<=", "hi": ">", "hs": ">="}
_FLOAT = {name: f"{{0}} {sign} {{1}}" for name, sign in _ORDERED.items()} | {
    "ne": "({0} < {1}) | ({0} > {1})",
    "equ": "!(({0} < {1}) | ({0} > {1}))",
    "neu": "{0} != {1}",
    "ltu": "!({0} >= {1})",
    "leu": "!({0} > {1})",
    "gtu": "!({0} <= {1})",
    "geu": "!({0} < {1})",
    "num": "!__builtin_isunordered({0}, {1})",
    "nan": "__builtin_isunordered({0}, {1})",
}
_COMBINED = {"and": "&", "or": "|", "xor": "^"}
_ONE = {"f16": 0x3C00, "bf16": 0x3F80, "f32": 0x3F800000}
_CLASSES = {
    "finite": "__builtin_isfinite({0})",
    "infinite": "__builtin_isinf({0}) != 0",
    "number": "{0} == {0}",
    "notanumber": "{0} != {0}",
    "normal": "__builtin_isnormal({0}) || {0} == 0",
    "subnormal": "__builtin_isfinite({0}) && !__builtin_isnormal({0}) && {0} != 0",
}


def _tests(op: Reading, kind: str) -> list[str]:
    """One for each lane."""
    if "f" in kind:
        test = _FLOAT[op.choice(*_FLOAT)]
        flush = kind in ("f32", "f16", "f16x2") and bool(op.option("ftz"))
        pairs = zip(lanes(op, 1, kind, flush), lanes(op, 2, kind, flush), strict=True)
        return [f"({test.format(*pair)})" for pair in pairs]
    signs = _ORDERED | _UNSIGNED if kind[0] == "u" else _ORDERED
    sign = signs[op.choice("eq", "ne") if kind[0] == "b" else op.choice(*signs)]
    return [f"({op.get(1, kind)} {sign} {op.get(2, kind)})"]


def _combined(op: Reading, tests: list[str]) -> list[str]:
    how = op.option(*_COMBINED)
    return [f"({x} {_COMBINED[how]} {op.raw(3, 'pred')})" for x in tests] if how else tests


def _setp(op: Reading) -> str:
    tests = _tests(op, op.type(*_COMPARED))
    targets = [each.strip() for each in op.operand(0).split("|")]
    if len(targets) == 1 == len(tests):
        return op.assign(targets[0], _combined(op, tests)[0])
    op.require(len(targets) == 2)
    first, second = _combined(op, tests if len(tests) == 2 else [tests[0], f"!{tests[0]}"])
    stores = op.assign(targets[0], "ptx_p") + op.assign(targets[1], "ptx_q")
    return f"{{ uint8_t ptx_p = {first}, ptx_q = {second}; {stores} }}"


def _set(op: Reading) -> str:
    result = op.type("u16", "s16", "u32", "s32", "f32", *HALVES)
    tests = _combined(op, _tests(op, op.type(*_COMPARED)))
    step = width(result) // len(tests)
    op.require(step >= 16 and ("f" not in result or ("x2" in result) == (len(tests) == 2)))
    true = _ONE.get(result.removesuffix("x2"), (1 << step) - 1)
    parts = [f"({test} ? {true << (at * step):#x}u : 0)" for at, test in enumerate(tests)]
    return op.put(" | ".join(parts), f"b{width(result)}")


def _testp(op: Reading) -> str:
    value = op.get(1, op.type("f32", "f64"))
    return op.put(_CLASSES[op.choice(*_CLASSES)].format(value), "pred")


RULES: dict[str, Rule] = {"setp": _setp, "set": _set, "testp": _testp}
