"""Integer instructions, as the PTX manual's pseudocode has them."""

import operator
from fractions import Fraction
from functools import partial

from ptx_cases.table import Case, signed, size

KINDS = ("s16", "u16", "s32", "u32", "s64", "u64")
RELATIONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def clamp(value, kind):
    low = -(1 << size(kind) - 1) * (kind[0] == "s")
    return min(max(value, low), low + (1 << size(kind)) - 1)


def parts(word, kind, count):
    bits = size(kind)
    found = [word >> at * bits & (1 << bits) - 1 for at in range(count)]
    return [signed(each, bits) if kind[0] == "s" else each for each in found]


def packed(values, bits):
    return sum(each % (1 << bits) << at * bits for at, each in enumerate(values))


def _extracted(kind, a, start, length):
    bits = size(kind)
    start, length = (start % 256, length % 256) if bits == 32 else (start, length)
    fill = kind[0] == "s" and length and a >> min(start + length - 1, bits - 1) & 1
    return packed(
        [a >> start + i & 1 if i < min(length, bits - start) else fill for i in range(bits)], 1
    )


def _inserted(bits, a, b, start, length):
    start, length = (start % 256, length % 256) if bits == 32 else (start, length)
    return packed(
        [a >> i - start if start <= i < start + length else b >> i for i in range(bits)], 1
    )


def _of_kind(kind):
    bits, is_signed = size(kind), kind[0] == "s"
    table = {
        "add": operator.add,
        "sub": operator.sub,
        "mul.lo": operator.mul,
        "mul.hi": lambda a, b: a * b >> bits,
        "mad.lo": lambda a, b, c: a * b + c,
        "mad.hi": lambda a, b, c: (a * b >> bits) + c,
        "div": lambda a, b: int(Fraction(a, b)) if b else -1,
        "rem": lambda a, b: a - b * int(Fraction(a, b)) if b else -1,
        "sad": lambda a, b, c: abs(a - b) + c,
        "min": min,
        "max": max,
    }
    for op, reference in table.items():
        yield Case(f"{op}.{kind}", kind, (kind,) * (3 if op[1:3] == "ad" else 2), reference)
    yield Case(f"shr.{kind}", kind, (kind, "count"), lambda a, by: a >> min(by, 64))
    for name, relation in RELATIONS.items():
        yield Case(f"set.{name}.u32.{kind}", "u32", (kind, kind), lambda a, b, f=relation: -f(a, b))
    for other in (*KINDS, "s8", "u8"):
        yield Case(f"cvt.{other}.{kind}", other, (kind,), lambda a, to=other: parts(a, to, 1)[0])
        if any(clamp(each, other) != each for each in (clamp(-(2**70), kind), clamp(2**70, kind))):
            yield Case(f"cvt.sat.{other}.{kind}", other, (kind,), partial(clamp, kind=other))
    yield Case(f"cvt.{kind}.s8", kind, ("u16",), lambda a: signed(a, 8))
    if is_signed:
        yield Case(f"abs.{kind}", kind, (kind,), abs)
        yield Case(f"neg.{kind}", kind, (kind,), operator.neg)
    if bits < 64:
        wide = f"{kind[0]}{2 * bits}"
        yield Case(f"mul.wide.{kind}", wide, (kind, kind), operator.mul)
        yield Case(f"mad.wide.{kind}", wide, (kind, kind, wide), table["mad.lo"])
    if bits > 16:
        yield Case(f"bfe.{kind}", kind, (kind, "count", "count"), partial(_extracted, kind))
        yield Case(f"bfind.{kind}", "u32", (kind,), lambda a: max(a, ~a).bit_length() - 1)
        shift = lambda a: bits - max(a, ~a).bit_length() if max(a, ~a) else -1
        yield Case(f"bfind.shiftamt.{kind}", "u32", (kind,), shift)


def _of_bits(bits):
    kind = f"b{bits}"
    for name in ("and", "or", "xor"):
        yield Case(f"{name}.{kind}", kind, (kind, kind), getattr(operator, f"__{name}__"))
    yield Case(f"not.{kind}", kind, (kind,), operator.invert)
    yield Case(f"cnot.{kind}", kind, (kind,), lambda a: int(a == 0))
    yield Case(f"shl.{kind}", kind, (kind, "count"), lambda a, by: a << min(by, 64))
    yield Case(f"slct.{kind}.s32", kind, (kind, kind, "s32"), lambda a, b, c: a if c >= 0 else b)
    if bits == 16:
        return
    yield Case(f"popc.{kind}", "u32", (kind,), int.bit_count)
    yield Case(f"clz.{kind}", "u32", (kind,), lambda a: bits - a.bit_length())
    yield Case(f"brev.{kind}", kind, (kind,), lambda a: int(f"{a:0{bits}b}"[::-1], 2))
    yield Case(f"bfi.{kind}", kind, (kind, kind, "count", "count"), partial(_inserted, bits))
    quarter = f"b{bits // 4}"
    swap = (
        f".reg .{quarter} a, b, c, d; mov.{kind} {{a, b, c, d}}, %1; mov.{kind} %0, {{d, a, a, c}};"
    )
    yield Case(
        swap,
        kind,
        (kind,),
        lambda x: packed([parts(x, quarter, 4)[i] for i in (3, 0, 0, 2)], bits // 4),
    )
    chains = {
        ("add", "addc"): lambda a, b, c, d: c + d + (a + b >> bits),
        ("sub", "subc"): lambda a, b, c, d: c - d - (a < b),
        ("sub", "addc"): lambda a, b, c, d: c + d + (a >= b),
    }
    for (first, second), reference in chains.items():
        start = f".reg .{kind} t; {first}.cc.u{bits} t, %1, %2;"
        yield Case(f"{start} {second}.u{bits} %0, %3, %4;", kind, (kind,) * 4, reference)
    middle = f"mad.lo.cc.u{bits} t, %1, %2, %3; madc.hi.cc.u{bits} t, %1, %2, %4;"
    code = f".reg .{kind} t; {middle} addc.u{bits} %0, t, 0;"
    total = lambda a, b, c, d: sum(parts(a * b + c + (d << bits), kind, 3)[1:])
    yield Case(code, kind, (kind,) * 4, total)


def _of_sign(s):
    kind, pair = f"{s}32", f"{s}16x2"
    product = lambda a, b: parts(a, f"{s}24", 1)[0] * parts(b, f"{s}24", 1)[0]
    yield Case(f"mul24.lo.{kind}", kind, (kind,) * 2, product)
    yield Case(f"mad24.hi.{kind}", kind, (kind,) * 3, lambda a, b, c: (product(a, b) >> 16) + c)
    yield Case(
        f"szext.clamp.{kind}",
        kind,
        (kind, "count"),
        lambda a, n: _extracted(kind, a, 0, min(n, 32)),
    )
    yield Case(
        f"szext.wrap.{kind}", kind, (kind, "count"), lambda a, n: _extracted(kind, a, 0, n % 32)
    )

    def lanes(f, bits, other=s):
        count = 32 // bits
        return lambda a, b: [
            *map(f, parts(a, f"{s}{bits}", count), parts(b, f"{other}{bits}", count))
        ]

    for name, f in {"add": operator.add, "min": min, "max": max}.items():
        yield Case(
            f"{name}.{pair}", kind, (pair, pair), lambda a, b, f=f: packed(lanes(f, 16)(a, b), 16)
        )
    words = ("b32",) * 3
    yield Case(
        f"dp4a.{kind}.s32", kind, words, lambda a, b, c: c + sum(lanes(operator.mul, 8, "s")(a, b))
    )
    for half, by in (("lo", 0), ("hi", 16)):
        dot = lambda a, b, c, by=by: (
            c + sum(map(operator.mul, parts(a, f"{s}16", 2), parts(b >> by, "u8", 2)))
        )
        yield Case(f"dp2a.{half}.{kind}.u32", kind, words, dot)
    for bits in (2, 4, 8):
        pack = lambda a, b, c, to=f"{s}{bits}": (
            packed([clamp(b, to), clamp(a, to)], size(to)) | c << 2 * size(to)
        )
        yield Case(f"cvt.pack.sat.{s}{bits}.s32.b32", "b32", ("s32", "s32", "b32"), pack)
    pack = lambda a, b: packed([clamp(b, f"{s}16"), clamp(a, f"{s}16")], 16)
    yield Case(f"cvt.pack.sat.{s}16.s32", "b32", ("s32", "s32"), pack)
    video = {
        "vadd": operator.add,
        "vsub": operator.sub,
        "vabsdiff": lambda a, b: abs(a - b),
        "vmin": min,
        "vavrg": lambda a, b: (a + b + (a + b >= 0)) // 2,
    }
    types = f"{kind}.{kind}.{kind}"
    for name, f in video.items():
        saturated = lambda a, b, _, f=f: packed(
            [clamp(x, f"{s}16") for x in lanes(f, 16)(a, b)], 16
        )
        yield Case(f"{name}2.{types}.sat", "b32", words, saturated)
        yield Case(
            f"{name}4.{types}.add", "b32", words, lambda a, b, c, f=f: c + sum(lanes(f, 8)(a, b))
        )
    less = lambda a, b, c: packed(lanes(operator.lt, 8)(b, a)[::-1], 8) & 0xFF00FF00 | c & 0xFF00FF
    yield Case(f"vset4.{kind}.{kind}.lt %0.b31, %1.b4567, %2.b0123, %3;", "b32", words, less)
    yield Case(f"vsub.{types}.sat", kind, (kind, kind), lambda a, b: clamp(a - b, kind))
    shifted = lambda a, by, c: (parts(a, f"{s}16", 2)[1] >> min(by, 32)) + c
    yield Case(
        f"vshr.{kind}.{kind}.u32.clamp.add %0, %1.h1, %2, %3;", kind, (kind, "count", kind), shifted
    )


def _permuted(choose, a, b, c):
    found = parts(b << 32 | a, "s8", 8)
    return packed([found[x % 8] >> 7 * (x >= 8) for x in (choose(c, i) for i in range(4))], 8)


def _nth_set(mask, base, offset):
    base, offset = base % 32, offset % 16 - 5
    places = [base] if offset == 0 else range(base, 32) if offset > 0 else range(base, -1, -1)
    return [*[at for at in places if mask >> at & 1][max(abs(offset) - 1, 0) :], -1][0]


def _others():
    words, ints = ("b32",) * 3, ("s32",) * 3
    choices = {
        "": lambda c, i: c >> 4 * i & 15,
        ".f4e": lambda c, i: c % 4 + i,
        ".b4e": lambda c, i: (c % 4 - i) % 8,
        ".rc8": lambda c, i: c % 4,
        ".ecl": lambda c, i: max(c % 4, i),
        ".ecr": lambda c, i: min(c % 4, i),
        ".rc16": lambda c, i: c % 2 * 2 + i % 2,
    }
    for name, choose in choices.items():
        yield Case(f"prmt.b32{name}", "b32", words, partial(_permuted, choose))
    for how, limit in {"wrap": lambda n: n % 32, "clamp": lambda n: min(n, 32)}.items():
        kinds = ("b32", "b32", "count")
        yield Case(
            f"shf.l.{how}.b32", "b32", kinds, lambda a, b, n, f=limit: b << f(n) | a >> 32 - f(n)
        )
        yield Case(
            f"shf.r.{how}.b32", "b32", kinds, lambda a, b, n, f=limit: b << 32 - f(n) | a >> f(n)
        )
        yield Case(
            f"bmsk.{how}.b32", "b32", ("count",) * 2, lambda a, n, f=limit: 2 ** f(n) - 1 << f(a)
        )
    yield Case("lop3.b32 %0, %1, %2, %3, 0xea;", "b32", words, lambda a, b, c: a & b | c)
    yield Case("lop3.b32 %0, %1, %2, %3, 75;", "b32", words, lambda a, b, c: a ^ (~b | c))
    yield Case("add.sat.s32", "s32", ints[:2], lambda a, b: clamp(a + b, "s32"))
    yield Case("sub.sat.s32", "s32", ints[:2], lambda a, b: clamp(a - b, "s32"))
    yield Case("mad.hi.sat.s32", "s32", ints, lambda a, b, c: clamp((a * b >> 32) + c, "s32"))
    yield Case("min.relu.s32", "s32", ints[:2], lambda a, b: max(min(a, b), 0))
    yield Case("mad.lo.s64 %0, %1, -3, 010;", "s64", ("s64",), lambda a: 8 - 3 * a)
    yield Case("add.u32 %0, %1, WARP_SZ;", "u32", ("u32",), lambda a: a + 32)
    code = ".reg .b32 b, n; and.b32 b, %2, 31; rem.u32 n, %3, 16; sub.s32 n, n, 5; "
    code += "fns.b32 %0, %1, b, n;"
    yield Case(code, "b32", ("b32", "count", "count"), _nth_set)
    code = ".reg .pred p, q; setp.hi.u32 p, %3, 9; setp.lt.xor.s32 p|q, %1, %2, !p; .reg .b32 t; "
    code += "selp.b32 t, 1, 2, p; not.pred q, q; selp.b32 %0, t, 7, q;"
    yield Case(
        code, "b32", ("s32", "s32", "count"), lambda a, b, c: 1 if (a < b) != (c <= 9) else 7
    )


CASES = [
    *(case for kind in KINDS for case in _of_kind(kind)),
    *(case for bits in (16, 32, 64) for case in _of_bits(bits)),
    *(case for sign in "su" for case in _of_sign(sign)),
    *_others(),
]
