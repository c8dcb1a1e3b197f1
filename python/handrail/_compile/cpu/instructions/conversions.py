"""cvt, between every kind of number."""

from handrail._compile.cpu.instructions.floats import lanes
from handrail._compile.cpu.instructions.reading import (
    HALVES,
    INTEGERS,
    ROUNDINGS,
    Reading,
    Rule,
    call,
    mode,
    width,
)

_INTEGERS = (*INTEGERS, "s8", "u8")
_FLOATS = ("f16", "bf16", "f32", "f64")
_SMALL_PAIRS = ("e4m3x2", "e5m2x2", "e2m3x2", "e3m2x2", "e2m1x2", "ue8m0x2")
_TO_WHOLE = {"rni": "rint", "rzi": "trunc", "rmi": "floor", "rpi": "ceil"}


def _range(kind: str) -> tuple[int, int]:
    size = width(kind)
    return (-(1 << size - 1), (1 << size - 1) - 1) if kind[0] == "s" else (0, (1 << size) - 1)


def clamped(value: str, source: str, result: str) -> str:
    (least, most), (low, high) = _range(source), _range(result)
    below = f"{value} < {low}ll ? {low}ll : " if low > least else ""
    above = f"{value} > {high}ll ? {high}ll : " if high < most else ""
    return f"({below}{above}{value})"


def _whole(value: str, source: str, rounding: str) -> str:
    return f"__builtin_{_TO_WHOLE[rounding]}{'f' * (source != 'f64')}({value})"


def _to_integer(op: Reading, result: str, source: str) -> str:
    saturates = op.option("sat")
    if source in _INTEGERS:
        value = op.get(1, source)
        return op.put(clamped(value, source, result) if saturates else value, result)
    [value] = lanes(op, 1, source, source == "f32" and bool(op.option("ftz")))
    rounding = op.choice(*_TO_WHOLE)
    value = value if rounding == "rzi" else _whole(value, source, rounding)
    return op.put(call(f"{result}_of_{'f64' if source == 'f64' else 'f32'}", value), result)


def _narrowed(op: Reading, values: list[str], element: str, rounding: str) -> list[str]:
    """From floats to the bits of a narrower type."""
    if op.option("relu"):
        values = [call("relu", each) for each in values]
    is_finite = op.option("satfinite")
    op.require(is_finite or element in ("f16", "bf16", "tf32", "ue8m0"))
    how = mode(rounding) + " | PTX_FINITE" * bool(is_finite)
    return [call(f"to_{element}", each, how) for each in values]


def _finished(op: Reading, value: str, result: str, rounding: str, is_exact: bool = False) -> str:
    """`value` is a float or a double. If it `is_exact`, a NaN needs no replacing."""
    if op.option("sat"):
        value = call("sat_f64" if result == "f64" else "sat", value)
    if result in HALVES:
        return op.put(_narrowed(op, [value], result, rounding)[0], result)
    if is_exact and result == "f32":
        return op.put(call("bits_f32", value), "b32")
    return op.put(value, result)


def _of_integer(op: Reading, result: str, source: str) -> str:
    value, rounding = op.get(1, source), op.choice(*ROUNDINGS)
    if result == "f32":
        op.option("ftz")  # No integer is subnormal.
    if result == "f64" and (rounding == "rn" or width(source) < 64):
        value = f"(double){value}"
    elif width(source) < 32 or (result, rounding) == ("f32", "rn"):
        value = f"(float){value}"
    else:
        how = mode("odd" if result in HALVES else rounding)
        value = call(f"{'f64' if result == 'f64' else 'f32'}_of_{source[0]}64", value, how)
    return _finished(op, value, result, rounding, is_exact=True)


def _of_double(op: Reading, result: str) -> str:
    value, rounding = op.get(1, "f64"), op.choice(*ROUNDINGS)
    if result == "f32" and op.option("ftz"):
        value = call("round_ftz", value, mode(rounding))
    elif (result, rounding) == ("f32", "rn"):
        value = f"(float){value}"
    else:
        value = call("round", value, 0, mode("odd" if result in HALVES else rounding))
    if result in HALVES and not op.option("sat"):
        [narrowed] = _narrowed(op, [value], result, rounding)
        return op.put(call("keeping_nan", narrowed, value, 10 if result == "f16" else 7), result)
    return _finished(op, value, result, rounding, is_exact=True)


def _of_float(op: Reading, result: str, source: str) -> str:
    [value] = lanes(op, 1, source)
    # Whatever the manual says, ptxas drops .ftz from a conversion to f16.
    flush = "f32" in (result, source) and op.option("ftz") and result != "f16"
    if flush:
        value = call("canonical", call("ftz", value))
    if result != source:
        is_narrower = width(result) < width(source)
        rounding = op.choice(*ROUNDINGS) if is_narrower else op.option(*ROUNDINGS) or "rn"
        return _finished(op, value, result, rounding, is_exact=source == "bf16")
    if whole := op.option(*_TO_WHOLE):
        value = _whole(value, source, whole)
    return _finished(op, value, result, "rn", is_exact=not whole)


def _to_pair(op: Reading, result: str) -> str:
    element = result.removesuffix("x2")
    if result in HALVES and op.types[-1] in _SMALL_PAIRS:
        source = op.type(*(["ue8m0x2"] if element == "bf16" else _SMALL_PAIRS[:-1]))
        values, rounding = lanes(op, 1, source), op.choice("rn")
    else:
        source = op.type("f32", *(() if result in HALVES else ("f16x2", "bf16x2")))
        values = [op.get(2, source), op.get(1, source)] if source == "f32" else lanes(op, 1, source)
        allowed = ("rn", "rz") if result in HALVES else ("rn",)
        rounding = op.choice(*(("rz", "rp") if element == "ue8m0" else allowed))
    low, high = _narrowed(op, values, element, rounding)
    return op.put(f"{low} | (uint32_t){high} << {width(element)}", result)


def _pack(op: Reading) -> str:
    op.choice("sat")
    result, source = op.type("u16", "s16", "u8", "s8", "u4", "s4", "u2", "s2"), op.type("s32")
    size = width(result)
    high, low = (
        f"((uint32_t){clamped(each, source, result)} & {(1 << size) - 1})"
        for each in op.sources(2, source)
    )
    rest = f" | {op.get(3, op.type('b32'))} << {2 * size}" if size < 16 else ""
    return op.put(f"{low} | {high} << {size}{rest}", "b32")


def _cvt(op: Reading) -> str:
    if op.option("pack"):
        return _pack(op)
    result = op.type(*_INTEGERS, *_FLOATS, *HALVES, *_SMALL_PAIRS, "tf32")
    if result.endswith("x2"):
        return _to_pair(op, result)
    if result == "tf32":
        values = op.sources(1, op.type("f32"))
        return op.put(_narrowed(op, values, result, op.choice("rna", "rn", "rz"))[0], "b32")
    source = op.type(*_INTEGERS, *_FLOATS)
    if result in _INTEGERS:
        return _to_integer(op, result, source)
    if source in _INTEGERS:
        return _of_integer(op, result, source)
    return _of_double(op, result) if source == "f64" != result else _of_float(op, result, source)


RULES: dict[str, Rule] = {"cvt": _cvt}
