"""Floating-point arithmetic. The 16-bit types are computed as floats, and rounded once."""

from collections.abc import Callable

from handrail._compile.cpu.instructions.reading import (
    HALVES,
    ROUNDINGS,
    Reading,
    Rule,
    call,
    mode,
    width,
)

_SIGNS = {"add": "+", "sub": "-", "mul": "*", "div": "/"}
_ARITY = {"add": 2, "sub": 2, "mul": 2, "div": 2, "fma": 3, "mad": 3, "rcp": 1, "sqrt": 1}
_LIBRARY = {"sin": "sinf", "cos": "cosf", "lg2": "log2f", "ex2": "exp2f", "tanh": "tanhf"}


def lanes(op: Reading, at: int, kind: str, flush: bool = False) -> list[str]:
    """An operand's one or two numbers, low first, as floats or doubles."""
    element = kind.removesuffix("x2")
    if element == kind and kind not in HALVES:
        return [call("ftz", op.get(at, kind)) if flush else op.get(at, kind)]
    whole = op.get(at, kind)
    parts = [whole] if element == kind else [whole, f"{whole} >> {width(element)}"]
    if element == "f32":
        return [call("ftz", call("f32", x)) if flush else call("f32", x) for x in parts]
    return [call(element, call(f"ftz_{element}", x) if flush else x) for x in parts]


def _each_lane(
    op: Reading, kind: str, count: int, compute: Callable[..., str], clamps: tuple[str, ...] = ()
) -> str:
    element = kind.removesuffix("x2")
    flush = element != "f64" and bool(op.option("ftz"))
    clamp = op.option(*clamps)
    results = []
    for sources in zip(*(lanes(op, at + 1, kind, flush) for at in range(count)), strict=True):
        value = call(clamp, compute(*sources)) if clamp else compute(*sources)
        if kind in HALVES:
            value = call("unless_tiny_f16", value) if flush and element == "f16" else value
            value = call(f"to_{element}", value, mode("rn"))
        flusher = f"ftz_{element}" if kind in HALVES else "ftz"
        results.append(call(flusher, value) if flush else value)
    if len(results) == 1:
        return op.put(results[0], kind)
    return op.put(call("pair" if kind in HALVES else "pair_f32", *results), kind)


def _rounded(name: str, element: str, rounding: str, *sources: str) -> str:
    if name == "sub" and rounding != "rn":
        name, sources = "add", (sources[0], f"-{sources[1]}")
    if name == "fma" and element in HALVES:
        return call("fma_f32", *sources, mode("odd"))
    if rounding != "rn":
        return call(f"{name}_{element}", *sources, mode(rounding))
    if name in _SIGNS:
        return f"({sources[0]} {_SIGNS[name]} {sources[1]})"
    return f"__builtin_{name}{'f' * (element != 'f64')}({', '.join(sources)})"


def _arithmetic(op: Reading) -> str:
    name = "fma" if op.name == "mad" else op.name
    is_basic = op.name in ("add", "sub", "mul", "fma")
    kind = op.type("f32", "f64", *((*HALVES, "f32x2") if is_basic else ()))
    element = kind.removesuffix("x2")
    if kind == "f64" and name == "rcp" and op.option("approx"):
        op.choice("ftz")
        return op.put(call("rcp_upper", op.get(1, kind)), kind)
    if kind == "f32" and name == "div" and op.option("approx"):
        return _each_lane(op, kind, 2, lambda a, b: call("div_approx", a, b))
    allowed: tuple[str, ...] = ("rn",) if kind in HALVES else ROUNDINGS
    if kind == "f32" and name in ("div", "rcp", "sqrt"):
        allowed = (*allowed, "full" if name == "div" else "approx")
    rounding = op.option(*allowed) if name in ("add", "sub", "mul") else op.choice(*allowed)
    # Only these can be rounded up to the least normal number, and must then have a GPU's bits.
    is_exact = name in ("mul", "fma") or (name in ("div", "rcp") and rounding in ROUNDINGS)
    may_round_up = is_exact and element == "f32" and op.has("ftz")
    rounding = rounding if rounding in ROUNDINGS else "rn"
    clamps = ("sat",) * (name in ("add", "sub", "mul", "fma") and kind in ("f32", "f16", "f16x2"))
    clamps += ("relu",) * (name == "fma" and kind in HALVES)

    def compute(*sources: str) -> str:
        operation, sources = ("div", ("1", *sources)) if name == "rcp" else (name, sources)
        result = _rounded(operation, element, rounding, *sources)
        if not may_round_up:
            return result
        doubled = (x if at == 1 else f"(2 * {x})" for at, x in enumerate(sources))
        return call("unless_tiny", result, _rounded(operation, element, rounding, *doubled))

    return _each_lane(op, kind, _ARITY[name], compute, clamps)


def _approximate(op: Reading) -> str:
    op.choice("approx")
    kind = op.type("f32", *(HALVES if op.name in ("ex2", "tanh") else ()))
    return _each_lane(op, kind, 1, lambda a: f"__builtin_{_LIBRARY[op.name]}({a})")


def _rsqrt(op: Reading) -> str:
    op.choice("approx")
    kind = op.type("f32", "f64")
    if kind == "f64" and op.option("ftz"):
        return op.put(call("rsqrt_upper", op.get(1, kind)), kind)
    cast = "(float)" * (kind == "f32")
    return _each_lane(op, kind, 1, lambda a: f"{cast}(1 / __builtin_sqrt({a}))")


def _sign(op: Reading) -> str:
    kind = op.type("f32", "f64", *HALVES)
    template = "-{}" if op.name == "neg" else "__builtin_fabsf({})"
    return _each_lane(
        op, kind, 1, (f"ptx_{op.name}_f64({{}})" if kind == "f64" else template).format
    )


def _copysign(op: Reading) -> str:
    kind = op.type("f32", "f64")
    sign = 1 << (width(kind) - 1)
    value = f"({op.raw(1, kind)} & {sign:#x}u) | ({op.raw(2, kind)} & {sign - 1:#x}u)"
    return op.put(value, f"b{width(kind)}")


def _extreme(op: Reading) -> str:
    kind = op.type("f32", "f64", *HALVES)
    if kind == "f64":
        return op.put(call(f"{op.name}_f64", *op.sources(2, kind)), kind)
    function = f"{op.name}_{'nan' if op.option('NaN') else 'f32'}"
    count = 3 if kind == "f32" and len(op.operands) == 4 else 2
    is_absolute = op.option("abs")
    takes_signs = is_absolute and count == 2 and op.choice("xorsign")

    def compute(*sources: str) -> str:
        value, *others = (f"__builtin_fabsf({x})" if is_absolute else x for x in sources)
        for other in others:
            value = call(function, value, other)
        return call("xorsign", value, *sources) if takes_signs else value

    return _each_lane(op, kind, count, compute)


RULES: dict[str, Rule] = {
    **dict.fromkeys(_ARITY, _arithmetic),
    **dict.fromkeys(_LIBRARY, _approximate),
    "rsqrt": _rsqrt,
    "abs": _sign,
    "neg": _sign,
    "copysign": _copysign,
    "min": _extreme,
    "max": _extreme,
}
