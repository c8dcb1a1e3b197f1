"""The video instructions, which __vsadu4 and the like become. They work on parts of words."""

from handrail._compile.cpu.instructions.conversions import clamped
from handrail._compile.cpu.instructions.reading import Reading, Rule, call, raw

_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_FORMULAS = {
    "vadd": "({0} + {1})",
    "vsub": "({0} - {1})",
    "vabsdiff": "({0} < {1} ? {1} - {0} : {0} - {1})",
    "vmin": "({0} < {1} ? {0} : {1})",
    "vmax": "({0} > {1} ? {0} : {1})",
}
_AVERAGE = "(({0} + {1} + ({0} + {1} >= 0)) >> 1)"
_SIZES = {"b": 8, "h": 16}


def _split(op: Reading, at: int) -> tuple[str, str]:
    """An operand such as "%r1.b3210", and its selector."""
    register, _, selector = op.operand(at).partition(".")
    op.require(not selector or (selector[0] in _SIZES and selector[1:].isdigit()))
    return register, selector


def _part(word: str, at: int, size: int, kind: str) -> str:
    return f"(int64_t){call(f'bfe_{kind}', word, at * size, size)}"


def _formula(op: Reading, name: str) -> tuple[str, str]:
    """And the result's type."""
    if name == "vset":
        return f"({{0}} {_COMPARISONS[op.choice(*_COMPARISONS)]} {{1}})", "u32"
    result = op.type("s32", "u32")
    if name in ("vshl", "vshr"):
        by = "({1} & 31)" if op.choice("wrap", "clamp") == "wrap" else "({1} < 32 ? {1} : 32)"
        return f"((uint64_t){{0}} << {by})" if name == "vshl" else f"({{0}} >> {by})", result
    return _FORMULAS.get(name, _AVERAGE), result


def _scalar(op: Reading) -> str:
    formula, result = _formula(op, op.name)
    sources = []
    for register, selector in (_split(op, 1), _split(op, 2)):
        at, size = (int(selector[1:]), _SIZES[selector[0]]) if selector else (0, 32)
        sources.append(_part(raw(register, "b32", op.names), at, size, op.type("s32", "u32")))
    value = formula.format(*sources)
    if op.name in _FORMULAS and op.option("sat"):
        value = clamped(value, "s64", result)
    op.require(not _split(op, 0)[1])
    return op.put(f"{value} + {op.get(3, 'u32')}" if op.option("add") else value, "b32")


def _simd(op: Reading) -> str:
    count = int(op.name[-1])
    size = 32 // count
    formula, result = _formula(op, op.name[:-1])
    (target, mask), *sources = (_split(op, at) for at in range(3))
    words = [raw(register, "b32", op.names) for register, _ in sources]
    parts = []
    for side, (_, selector) in enumerate(sources):
        kind = op.type("s32", "u32")
        chosen = [*map(int, selector[:0:-1])] or range(side * count, (side + 1) * count)
        op.require(len(chosen) == count and max(chosen) < 2 * count)
        parts.append([_part(words[at // count], at % count, size, kind) for at in chosen])
    sums, saturates, value = op.option("add"), op.option("sat"), op.get(3, "u32")
    for at, pair in enumerate(zip(*parts, strict=True)):
        if mask and str(at) not in mask:
            continue
        lane = formula.format(*pair)
        lane = clamped(lane, "s64", f"{result[0]}{size}") if saturates else lane
        value = f"{value} + {lane}" if sums else call("bfi_b32", lane, value, at * size, size)
    return op.assign(target, f"(uint32_t)({value})")


RULES: dict[str, Rule] = {
    **dict.fromkeys((*_FORMULAS, "vset", "vshl", "vshr"), _scalar),
    **{f"{name}{count}": _simd for name in (*_FORMULAS, "vset", "vavrg") for count in (2, 4)},
}
