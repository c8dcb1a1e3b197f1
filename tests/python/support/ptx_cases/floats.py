"""Floating-point instructions and conversions, computed exactly and then rounded."""

import itertools
import math
import operator
from fractions import Fraction
from functools import partial

import numpy as np

from ptx_cases.integers import KINDS, RELATIONS, clamp, packed, parts
from ptx_cases.numbers import FORMATS, whole
from ptx_cases.table import Case, size

MODES = ("rn", "rz", "rm", "rp")
SCALARS = ("f16", "bf16", "f32", "f64")


def _ops(*choices):
    """Every op that takes one word from each choice, such as "rn rz". "-" stands for none."""
    for words in itertools.product(*map(str.split, choices)):
        yield ".".join(word for word in words if word != "-")


def _sum(mode, *factors_and_term):
    *factors, term = factors_and_term
    if not all(map(math.isfinite, factors)):
        return math.prod(factors) + term
    if not math.isfinite(term):
        return term
    signs = {math.prod(math.copysign(1, x) for x in factors), math.copysign(1, term)}
    zero = math.copysign(0, min(signs) if mode == "rm" else max(signs))
    return math.prod(map(Fraction, factors)) + Fraction(term) or zero


def _exact(f, *values):
    if all(math.isfinite(x) and x for x in values):
        return f(*map(Fraction, values))
    with np.errstate(all="ignore"):
        return float(f(*map(np.float64, values)))


def _root(a):
    if not 0 < a < math.inf:
        return math.nan if a < 0 else a
    scaled = int(Fraction(a) * 4**700)
    root = math.isqrt(scaled)
    return Fraction(2 * root + (root * root != scaled), 2**701)


def _extreme(choose, words, *values):
    numbers = [abs(x) if "abs" in words else x for x in values if x == x]
    if len(numbers) < (len(values) if "NaN" in words else 1):
        return math.nan
    found = choose(numbers, key=lambda x: (x, math.copysign(1, x)))
    return math.prod(math.copysign(1, x) for x in values) * found if "xorsign" in words else found


def _finished(value, kind, words):
    if "sat" in words:
        value = min(value, 1.0) if value > 0 else 0.0
    if "relu" in words and value <= 0:
        value = 0.0
    mode = next((each for each in words if each in (*MODES, "rna")), "rn")
    return FORMATS[kind].bits(value, mode, "ftz" in words, "satfinite" in words)


def _values(bits, kind, ftz=False):
    element = kind.removesuffix("x2")
    found = parts(bits, f"u{size(element)}", 1 + (element != kind))
    return [FORMATS[element].value(each, ftz) for each in found]


def _joined(results, kind):
    return results[0] if len(results) == 1 else packed(results, size(kind) // 2)


def _arithmetic(op, count, architecture=90):
    name, *words, kind = op.split(".")
    mode = "rm" if "rm" in words else "rn"
    compute = {
        "add": partial(_sum, mode),
        "sub": lambda a, b: _sum(mode, a, -b),
        "fma": partial(_sum, mode),
        "mad": partial(_sum, mode),
        "mul": partial(_exact, operator.mul),
        "div": partial(_exact, operator.truediv),
        "rcp": partial(_exact, operator.truediv, 1.0),
        "sqrt": _root,
        "abs": abs,
        "neg": operator.neg,
        "min": partial(_extreme, min, words),
        "max": partial(_extreme, max, words),
    }[name]

    def reference(*sources):
        lanes = map(compute, *(_values(each, kind, "ftz" in words) for each in sources))
        return _joined([_finished(x, kind.removesuffix("x2"), words) for x in lanes], kind)

    return Case(op, kind, (kind,) * count, reference, architecture)


def _all_arithmetic():
    modes, halves, brains = " ".join(MODES), "f16 f16x2", "bf16 bf16x2"
    for count, names in ((2, "add sub mul"), (3, "fma")):
        for op in (
            *_ops(names, modes, "- ftz sat", "f32"),
            *_ops(names, modes, "f64"),
            *_ops(names, "rn", "- ftz sat", halves),
            *_ops(names, "rn", brains),
        ):
            yield _arithmetic(op, count)
        yield from (_arithmetic(op, count, 100) for op in _ops(names, "rn rm.ftz", "f32x2"))
    for count, ops in (
        (3, _ops("fma.rn.relu", f"{halves} {brains}")),
        (3, _ops("mad", "rn rp", "f32 f64")),
        (2, _ops("add mul", "f16 f32 f64")),
        (2, _ops("div", modes, "f32 ftz.f32 f64")),
        (1, _ops("rcp sqrt", modes, "f32 ftz.f32 f64")),
        (1, _ops("abs neg", f"f32 ftz.f32 f64 ftz.f16 {halves} {brains}")),
        (2, _ops("min max", "- NaN xorsign.abs", "f32 ftz.f32 f16 ftz.f16x2 bf16x2")),
        (2, _ops("min max", "f64")),
    ):
        yield from (_arithmetic(op, count) for op in ops)
    yield from (_arithmetic(op, 3, 100) for op in _ops("min max", "- NaN.abs", "f32"))


def _comparison(op):
    _, name, *words, result, kind = op.split(".")
    relation = RELATIONS.get(name[:2], lambda a, b: name == "num")
    true = FORMATS[result.removesuffix("x2")].bits(1.0) if "f" in result else -1

    def holds(a, b):
        return relation(a, b) if a == a and b == b else name == "nan" or name[2:] == "u"

    def reference(*sources):
        lanes = map(holds, *(_values(each, kind, "ftz" in words) for each in sources))
        return _joined([true * each for each in lanes], result)

    return Case(op, result, (kind, kind), reference)


def _tests():
    names = " ".join([*RELATIONS, *(f"{each}u" for each in RELATIONS), "num", "nan"])
    yield from map(_comparison, _ops("set", names, "u32.f32 f32.f64 f16x2.f16x2"))
    others = "ftz.s32.f32 ftz.f16.f16 u16.bf16 u32.bf16x2 bf16x2.bf16x2 bf16.f32"
    yield from map(_comparison, _ops("set", "eq ltu", others))
    code = ".reg .pred p, q; .reg .b32 t; setp.lt.f16x2 p|q, %1, %2; selp.b32 t, 1, 0, p; "
    less = lambda a, b: packed(map(operator.lt, _values(a, "f16x2"), _values(b, "f16x2")), 1)
    yield Case(f"{code}@q add.s32 t, t, 2; mov.b32 %0, t;", "b32", ("f16x2",) * 2, less)
    for kind in ("f32", "f64"):
        form = FORMATS[kind]
        small = lambda x, form=form: 0 < abs(x) < 2.0 ** (1 - form.bias)
        classes = {
            "finite": math.isfinite,
            "infinite": math.isinf,
            "number": lambda x: x == x,
            "notanumber": math.isnan,
            "normal": lambda x, small=small: math.isfinite(x) and not small(x),
            "subnormal": small,
        }
        for name, test in classes.items():
            code = f".reg .pred p; testp.{name}.{kind} p, %1; selp.b32 %0, 1, 0, p;"
            yield Case(code, "b32", (kind,), lambda a, f=test, form=form: f(form.value(a)))
        copy = lambda a, b, form=form: a & form.sign | b & form.nan
        yield Case(f"copysign.{kind}", kind, (kind, kind), copy)
    chosen = lambda a, b, c: a if FORMATS["f32"].value(c, ftz=True) >= 0 else b
    yield Case("slct.ftz.f32.f32", "f32", ("f32",) * 3, chosen)
    scaled = lambda a: _finished(_sum("rn", *_values(a, "f32"), -1.5, 0.25), "f32", ())
    yield Case("fma.rn.f32 %0, %1, -1.5, 0d3FD0000000000000;", "f32", ("f32",), scaled)


def _nan_between(a, result, source):
    """To and from doubles, and from bfloat16 to float, a NaN keeps its sign and payload."""
    if source == "bf16" and result == "f32":
        return a << 16
    form = FORMATS[result]
    if source == "f64" != result:
        payload = (a | 1 << 51) % 2**52 >> 52 - form.fraction
        return (a >> 63) * form.sign | form.most + 1 | payload
    return form.bits(math.nan)


def _converted(op, a):
    _, *words, result, source = op.split(".")
    if source not in FORMATS:
        return _finished(Fraction(a), result, words)
    flushes = "ftz" in words and result != "f16"
    value = FORMATS[source].value(a, flushes and source == "f32")
    to_whole = next((word[:2] for word in words if word[2:] == "i"), None)
    if to_whole and math.isfinite(value):
        value = math.copysign(whole(value, to_whole), value)
    if result not in FORMATS:
        if value != value:
            return (
                -(1 << size(result) - 1)
                % (1 << 64 if result[0] == "s" else 1 << size(result))
                * (source == "f64" or size(result) == 64)
            )
        return int(clamp(value, result))
    if value != value and "sat" not in words:
        return _nan_between(a, result, source)
    return _finished(value, result, [each for each in words if each != "ftz" or source == "f64"])


def _conversions():
    modes, wholes = " ".join(MODES), " ".join(f"{each}i" for each in MODES)
    scalars = " ".join(SCALARS)
    for op in (
        *_ops("cvt", modes, scalars, "s16 s32 u32 s64 u64"),
        *_ops("cvt", wholes, "s32 u64", scalars),
        *_ops("cvt", "rzi", "s16 u16 u32 s64", scalars),
        *_ops("cvt", "rni", "s8 u8", "f16 f32 f64"),
        *_ops("cvt", "rpi.ftz", " ".join(KINDS), "f32"),
        *_ops("cvt", wholes, "f16.f16 bf16.bf16 f32.f32 ftz.f32.f32 f64.f64"),
        *_ops("cvt", modes, "f16.f32 bf16.f32 f16.f64 bf16.f64 f32.f64 ftz.f32.f64"),
        *_ops("cvt", "rp", "ftz.f16.f32 ftz.bf16.f32 sat.f16.f32 sat.f32.f64 f16.bf16 bf16.f16"),
        *_ops("cvt", "rn rz", "relu satfinite", "f16 bf16", "f32"),
        *_ops("cvt", "f32.f16 f32.bf16 f64.f16 f64.bf16 f64.f32 ftz.f64.f32 ftz.f32.f32"),
        *_ops("cvt", "sat", "f16.f16 f32.f32 f64.f64 f64.f32"),
        *_ops("cvt.rn", "f32.u8 f16.s8 sat.f32.s32"),
    ):
        *_, result, source = op.split(".")
        yield Case(op, result, (source,), partial(_converted, op))


def _to_tf32(words, a):
    [value] = _values(a, "f32")
    if value != value and "rna" in words:
        return (a & 0xFFFFE000) - 0x2000 * ("satfinite" in words)
    return _finished(value, "tf32", words) << 13


def _pair(op, architecture=90):
    _, *words, result, source = op.split(".")

    def reference(*sources):
        values = [x for each in sources[::-1] for x in _values(each, source)]
        return _joined([_finished(x, result[:-2], words) for x in values], result)

    sources, code = (source,) * (2 if source == "f32" else 1), op
    if result == "e2m1x2":
        code = f".reg .b8 t; {op} t, %1, %2; cvt.u16.u8 %0, t;"
    elif source == "e2m1x2":
        code = f".reg .b8 t; cvt.u8.u16 t, %1; {op} %0, t;"
    return Case(code, result, sources, reference, architecture)


def _pairs():
    for op in _ops("cvt", "rna rna.satfinite rn rz.relu", "tf32.f32"):
        yield Case(op, "b32", ("f32",), partial(_to_tf32, op.split(".")))
    yield from map(_pair, _ops("cvt", "rn rz", "- relu satfinite", "f16x2 bf16x2", "f32"))
    yield from map(_pair, _ops("cvt.rn.satfinite", "- relu", "e4m3x2 e5m2x2", "f32 f16x2"))
    yield from map(_pair, _ops("cvt.rn", "- relu", "f16x2", "e4m3x2 e5m2x2"))
    for kind in ("e3m2x2", "e2m3x2", "e2m1x2"):
        yield _pair(f"cvt.rn.satfinite.{kind}.f32", 100)
        yield _pair(f"cvt.rn.f16x2.{kind}", 100)


ARITHMETIC = [*_all_arithmetic(), *_tests()]
CONVERSIONS = [*_conversions(), *_pairs()]
