"""Integer arithmetic, logic and bit fields."""

from handrail._compile.cpu.instructions.reading import (
    INTEGERS,
    SIGNED,
    UNTYPED,
    Reading,
    Rule,
    call,
    width,
)
from handrail._compile.ptx.model import integer

_LONG = ("s32", "u32", "s64", "u64")
_PAIRS = ("s16x2", "u16x2")
_SIGNS = {"add": "+", "sub": "-", "and": "&", "or": "|", "xor": "^"}
_PERMUTATIONS = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def _wrapping(kind: str) -> str:
    """The type in which C's arithmetic on `kind` wraps, and is never undefined."""
    return f"u{max(width(kind), 32)}"


def _doubled(kind: str) -> str:
    if width(kind) == 64:
        return "__int128" if kind[0] == "s" else "unsigned __int128"
    return f"{'u' * (kind[0] == 'u')}int{2 * width(kind)}_t"


def _in_pairs(op: Reading, kind: str, template: str) -> str:
    cast = "(int16_t)" if kind[0] == "s" else "(uint16_t)"
    a, b = op.sources(2, "b32")
    halves = [template.format(f"{cast}({a} >> {by})", f"{cast}({b} >> {by})") for by in (0, 16)]
    return op.put(call("pair", *halves), "b32")


def _sum(op: Reading, kind: str, a: str, b: str) -> str:
    """Finishes an add, sub or mad. A GPU subtracts by adding ~b, so a borrow clears its carry."""
    subtracts, size = op.name.startswith("sub"), width(kind)
    takes, gives = op.name.endswith("c"), op.option("cc")
    if not (takes or gives):
        return op.put(f"{a} {'-' if subtracts else '+'} {b}", kind)
    op.require(kind in _LONG)
    wide = _doubled(f"u{size}")
    total = f"({wide}){a} + {'~' * subtracts}{b} + {op.names.carry if takes else int(subtracts)}"
    carry = f"{op.names.carry} = ptx_t >> {size};" if gives else ""
    return f"{{ {wide} ptx_t = {total}; {carry} {op.put('ptx_t', kind)} }}"


def _add(op: Reading) -> str:
    kind = op.type(*INTEGERS, *(_PAIRS if op.name == "add" else ()))
    if kind in _PAIRS:
        return _in_pairs(op, kind, "{} + {}")
    if kind == "s32" and op.name in _SIGNS and op.option("sat"):
        a, b = op.sources(2, kind)
        return op.put(call("sat_s32", f"(int64_t){a} {_SIGNS[op.name]} {b}"), kind)
    return _sum(op, kind, *op.sources(2, _wrapping(kind)))


def _multiply(op: Reading) -> str:
    is_24 = op.name.endswith("24")
    kind = op.type("s32", "u32") if is_24 else op.type(*INTEGERS)
    size = width(kind)
    part = op.choice("lo", "hi", *(() if is_24 or size == 64 else ("wide",)))
    a, b = op.sources(2, kind)
    if is_24:
        a, b = (call(f"bfe_{kind}", each, 0, 24) for each in (a, b))
        product = f"((int64_t){a} * {b} >> {16 * (part == 'hi')})"
    elif part == "lo":
        product = f"({' * '.join(op.sources(2, _wrapping(kind)))})"
    else:
        product = f"(({_doubled(kind)}){a} * {b} >> {size * (part == 'hi')})"
    if part == "wide":
        kind = f"{kind[0]}{2 * size}"
    if op.name.startswith("mul"):
        return op.put(product, kind)
    if kind == "s32" and part == "hi" and op.name != "madc" and op.option("sat"):
        return op.put(call("sat_s32", f"(int64_t)(int32_t){product} + {op.get(3, kind)}"), kind)
    return _sum(op, kind, f"(uint{width(kind)}_t){product}", op.get(3, _wrapping(kind)))


def _divide(op: Reading) -> str:
    kind = op.type(*INTEGERS)
    return op.put(call(f"{op.name}_{kind[0]}{max(width(kind), 32)}", *op.sources(2, kind)), kind)


def _sad(op: Reading) -> str:
    kind = op.type(*INTEGERS)
    (a, b), (x, y, c) = op.sources(2, kind), op.sources(3, _wrapping(kind))
    return op.put(f"{c} + ({a} < {b} ? {y} - {x} : {x} - {y})", kind)


def _negate(op: Reading) -> str:
    kind = op.type(*SIGNED)
    a = op.get(1, _wrapping(kind))
    return op.put(f"-{a}" if op.name == "neg" else f"{op.get(1, kind)} < 0 ? -{a} : {a}", kind)


def _extreme(op: Reading) -> str:
    kind = op.type(*INTEGERS, *_PAIRS)
    template = f"({{0}} {'<' if op.name == 'min' else '>'} {{1}} ? {{0}} : {{1}})"
    if kind in ("s32", "s16x2") and op.option("relu"):
        template = f"({template} < 0 ? 0 : {template})"
    if kind in _PAIRS:
        return _in_pairs(op, kind, template)
    return op.put(template.format(*op.sources(2, kind)), kind)


def _logic(op: Reading) -> str:
    kind = op.type(*UNTYPED, "pred")
    if op.name in _SIGNS:
        return op.put(f" {_SIGNS[op.name]} ".join(op.sources(2, kind)), kind)
    return op.put(f"{'~' if op.name == 'not' and kind != 'pred' else '!'}{op.get(1, kind)}", kind)


def _lop3(op: Reading) -> str:
    kind, table = op.type("b32"), integer(op.operand(4))
    op.require(table is not None)
    value = call("lop3", *op.sources(3, kind), table)
    how = op.option("and", "or")
    if not how:
        return op.put(value, kind)
    result, _, flag = (each.strip() for each in op.operand(0).partition("|"))
    op.require(flag)
    test = op.assign(flag, f"(ptx_t != 0) {_SIGNS[how]} {op.raw(5, 'pred')}")
    return f"{{ uint32_t ptx_t = {value}; {test} {op.assign(result, 'ptx_t')} }}"


def _shift(op: Reading) -> str:
    kind = op.type(*UNTYPED, *(INTEGERS if op.name == "shr" else ()))
    a, by, size = op.get(1, kind), op.get(2, "u32"), width(kind)
    if kind[0] == "s":
        return op.put(f"{a} >> ({by} < {size} ? {by} : {size - 1})", kind)
    return op.put(f"{by} < {size} ? {a} {'<<' if op.name == 'shl' else '>>'} {by} : 0", kind)


def _amount(op: Reading, at: int, how: str) -> str:
    by = op.get(at, "u32")
    return f"({by} & 31)" if how == "wrap" else f"({by} < 32 ? {by} : 32)"


def _funnel(op: Reading) -> str:
    kind, by = op.type("b32"), _amount(op, 3, op.choice("wrap", "clamp"))
    both = f"((uint64_t){op.get(2, kind)} << 32 | {op.get(1, kind)})"
    return op.put(
        f"{both} << {by} >> 32" if op.choice("l", "r") == "l" else f"{both} >> {by}", kind
    )


def _bmsk(op: Reading) -> str:
    kind, how = op.type("b32"), op.choice("wrap", "clamp")
    return op.put(f"((1ull << {_amount(op, 2, how)}) - 1) << {_amount(op, 1, how)}", kind)


def _szext(op: Reading) -> str:
    kind, length = op.type("s32", "u32"), _amount(op, 2, op.choice("wrap", "clamp"))
    return op.put(call(f"bfe_{kind}", op.get(1, kind), 0, length), kind)


def _count(op: Reading) -> str:
    kind = op.type("b32", "b64")
    value = call(f"{op.name}_{kind}", op.get(1, kind))
    return op.put(value, kind if op.name == "brev" else "u32")


def _bfind(op: Reading) -> str:
    kind = op.type(*_LONG)
    a = op.get(1, kind)
    magnitude = f"({a} < 0 ? ~{a} : {a})" if kind[0] == "s" else a
    zeros = call(f"clz_b{width(kind)}", magnitude)
    found = zeros if op.option("shiftamt") else f"{width(kind) - 1} - {zeros}"
    return op.put(f"{magnitude} ? {found} : ~0u", "u32")


def _fns(op: Reading) -> str:
    return op.put(call("fns", *op.sources(2, op.type("b32")), op.get(3, "s32")), "u32")


def _field(op: Reading) -> str:
    kind, count = (op.type(*_LONG), 1) if op.name == "bfe" else (op.type("b32", "b64"), 2)
    # The manual says that only the low byte counts, but ptxas's 64-bit code uses the whole word.
    place = [op.get(count + at, "u8" if width(kind) == 32 else "u32") for at in (1, 2)]
    return op.put(call(f"{op.name}_{kind}", *op.sources(count, kind), *place), kind)


def _prmt(op: Reading) -> str:
    a, b, selector = op.sources(3, op.type("b32"))
    if how := op.option(*_PERMUTATIONS):
        table = sum(each << (16 * at) for at, each in enumerate(_PERMUTATIONS[how]))
        selector = f"{table:#x}ull >> 16 * ({selector} & 3)"
    return op.put(call("prmt", a, b, selector), "b32")


def _dot(op: Reading) -> str:
    signs = [int(op.type("s32", "u32") == "s32") for _ in range(2)]
    a, b, c = op.sources(3, "b32")
    if op.name == "dp2a" and op.choice("lo", "hi") == "hi":
        b = f"{b} >> 16"
    return op.put(f"{c} + {call(op.name, a, b, *signs)}", "b32")


RULES: dict[str, Rule] = {
    name: rule
    for names, rule in {
        "add sub addc subc": _add,
        "mul mad madc mul24 mad24": _multiply,
        "div rem": _divide,
        "sad": _sad,
        "abs neg": _negate,
        "min max": _extreme,
        "and or xor not cnot": _logic,
        "lop3": _lop3,
        "shl shr": _shift,
        "shf": _funnel,
        "bmsk": _bmsk,
        "szext": _szext,
        "popc clz brev": _count,
        "bfind": _bfind,
        "fns": _fns,
        "bfe bfi": _field,
        "prmt": _prmt,
        "dp4a dp2a": _dot,
    }.items()
    for name in names.split()
}
