"""The warp-wide matrix instructions. matrices.h says which lane holds which element."""

import itertools
from typing import NamedTuple

from handrail._compile.cpu.instructions.reading import (
    ROUNDINGS,
    Reading,
    Rule,
    call,
    mode,
    raw,
    width,
)
from handrail._compile.ptx.model import elements

_SHAPES = {
    f"m{m}n{n}k{k}": (m, n, k)
    for m, n, k in itertools.product((8, 16, 32), (8, 16, 32), (4, 8, 16, 32, 64, 128, 256))
    if m * n <= 256 and max(m, n) * k <= 4096
}
_INTEGERS = ("s8", "u8", "s4", "u4", "b1")
_FACTORS = ("f16", "bf16", "tf32", "f64", "e4m3", "e5m2", *_INTEGERS)
_SUMS = ("f16", "f32", "f64", "s32")


class _Fragment(NamedTuple):
    """A lane's share of matrix "a", "b" or "c". B is held transposed, as n by k."""

    role: str
    kind: str
    shape: tuple[int, int, int]
    products: int = 1

    @property
    def sides(self) -> tuple[int, int]:
        m, n, k = self.shape
        return {"a": (m, k), "b": (n, k), "c": (m, n)}[self.role]

    @property
    def packed(self) -> int:
        """The elements in a register."""
        return max(32 // width(self.kind), 1)

    @property
    def registers(self) -> int:
        return self.products * self.sides[0] * self.sides[1] // 32 // self.packed

    def c(self, layout: str = "") -> str:
        run = 2 if self.role == "c" else self.packed
        layout = layout or ("PTX_ACROSS" if self.role == "b" else "PTX_DOWN")
        fields = (f"PTX_{self.kind.upper()}", width(self.kind), *self.sides, run, layout)
        return f"((ptx_fragment){{{', '.join(map(str, fields))}}})"


def _registers(op: Reading, at: int, fragment: _Fragment) -> list[str]:
    """wmma gives every float16 factor eight registers, so that some are repeats."""
    found = elements(op.operand(at))
    repeats = op.name == "wmma" and fragment.kind == "f16" and fragment.role != "c"
    op.require(0 < len(found) == (8 if repeats else fragment.registers))
    return found


def _space(op: Reading) -> str:
    return op.option("shared", "shared::cta", "global").partition(":")[0]


def _exchange(op: Reading, inputs: list[str], function: str, outputs: list[str]) -> str:
    stores = "".join(f"HR_IN({at}) = {value};" for at, value in enumerate(inputs))
    loads = "".join(op.assign(each, f"HR_OUT({at})") for at, each in enumerate(outputs))
    return f"{stores} {op.names.exchange(function)} {loads}"


def _product(op: Reading) -> str:
    shape = _SHAPES[op.choice(*_SHAPES)]
    layouts = op.choice("row", "col"), op.choice("row", "col")
    d = op.type(*_SUMS)
    a, b = ("f16", "f16") if len(op.types) == 2 else (op.type(*_FACTORS), op.type(*_FACTORS))
    c = op.type(*_SUMS)
    op.require(width(a) == width(b) and (a in _INTEGERS) == (c == "s32") == (d == "s32"))
    products = 4 if shape == (8, 8, 4) and a == "f16" else 1
    fragments = [_Fragment(*x, shape, products) for x in zip("cabc", (d, a, b, c), strict=True)]
    arranged = [each.c() for each in fragments]
    if products > 1:
        by_rows = (d == "f16", layouts[0] == "row", layouts[1] == "col", c == "f16")
        others = ("PTX_QUAD_SUMS", "PTX_QUAD_COLUMNS", "PTX_QUAD_COLUMNS", "PTX_QUAD_SUMS")
        choices = zip(fragments, by_rows, others, strict=True)
        arranged = [x.c("PTX_QUAD_ROWS" if rows else other) for x, rows, other in choices]
    else:
        op.require(op.name == "wmma" or layouts == ("row", "col"))
    if a == "b1":
        op.choice("popc")
        how = str(int(op.choice("and", "xor") == "xor"))
    elif d == "s32":
        how = "PTX_FINITE" if op.option("satfinite") else "0"
    else:
        how = mode((op.option(*ROUNDINGS) if d == "f64" else "") or "rn")
    results, *sources = (_registers(op, at, x) for at, x in enumerate(fragments))
    inputs = [
        raw(register, "f64" if fragment.kind == "f64" else "b32", op.names)
        for fragment, registers in zip(fragments[1:], sources, strict=True)
        for register in registers[: fragment.registers]
    ]
    function = "_".join(("ptx", op.name, *map(str, shape), *layouts, d, a, b, c, how))
    body = call("product", "x", *arranged, how)
    op.names.define(f"static void {function}(hr_exchange *x) {{ {body}; }}")
    return _exchange(op, inputs, function, results)


def _transfer(op: Reading, is_load: bool) -> str:
    """wmma.load or wmma.store. Each lane moves its own elements."""
    role = op.choice("a", "b", "c") if is_load else op.choice("d").replace("d", "c")
    shape, space = _SHAPES[op.choice(*_SHAPES)], _space(op)
    fragment = _Fragment(role, op.type(*(_SUMS if role == "c" else _FACTORS)), shape)
    registers = _registers(op, 0 if is_load else 1, fragment)
    size, by_rows = width(fragment.kind), (op.choice("row", "col") == "row") != (role == "b")
    op.require(by_rows or size >= 8)
    stride = op.get(2, "s32") if len(op.operands) > 2 else fragment.sides[by_rows]
    base = op.names.address(op.operand(1 if is_load else 0))
    bits = max(size, 32) if by_rows else size
    pieces = max(32 // bits, 1)
    first = f"ptx_i * {fragment.packed // pieces}"
    address = f"({base} + {call('offset', fragment.c(), 'HR_LANE', first, int(by_rows), stride)})"
    loop = f"for (int ptx_i = 0; ptx_i < {fragment.registers * pieces}; ptx_i++)"
    word, shift = f"ptx_t[ptx_i / {pieces}]", f"ptx_i % {pieces} * {bits}"
    if not is_load:
        values = ", ".join(raw(each, f"b{max(size, 32)}", op.names) for each in registers)
        store = op.names.store(space, address, bits, f"(uint{bits}_t)({word} >> {shift})")
        return f"{{ uint64_t ptx_t[] = {{{values}}}; {loop} {{ {store} }} }}"
    load = f"{word} |= (uint64_t)({op.names.load(space, address, bits)}) << {shift};"
    sets = "".join(
        op.assign(x, f"ptx_t[{at % fragment.registers}]") for at, x in enumerate(registers)
    )
    return f"{{ uint64_t ptx_t[{fragment.registers}] = {{0}}; {loop} {load} {sets} }}"


def _synchronises(op: Reading) -> None:
    op.choice("sync")
    op.choice("aligned")


def _mma(op: Reading) -> str:
    _synchronises(op)
    step = op.choice("load", "store", "mma") if op.name == "wmma" else "mma"
    return _product(op) if step == "mma" else _transfer(op, step == "load")


def _rows(op: Reading) -> str:
    """ldmatrix or stmatrix. Each of the first lanes moves one row of 16 bytes."""
    _synchronises(op)
    op.choice("m8n8")
    op.type("b16")
    is_load, count, space = op.name == "ldmatrix", int(op.choice("x1", "x2", "x4")[1]), _space(op)
    registers = elements(op.operand(0 if is_load else 1))
    op.require(len(registers) == count)
    base = op.names.address(op.operand(1 if is_load else 0))
    function = f"ptx_{op.name}{'_trans' if op.option('trans') else ''}"
    halves = list(enumerate((base, f"({base} + 8)")))
    if is_load:
        loads = "".join(f"HR_IN({at}) = {op.names.load(space, x, 64)};" for at, x in halves)
        return f"if (HR_LANE < {8 * count}) {{ {loads} }} {_exchange(op, [], function, registers)}"
    stores = "".join(op.names.store(space, x, 64, f"HR_OUT({at})") for at, x in halves)
    inputs = [raw(each, "b32", op.names) for each in registers]
    return f"{_exchange(op, inputs, function, [])} if (HR_LANE < {8 * count}) {{ {stores} }}"


def _movmatrix(op: Reading) -> str:
    _synchronises(op)
    op.choice("m8n8")
    op.choice("trans")
    op.type("b16")
    return _exchange(op, [op.raw(1, "b32")], "ptx_movmatrix", [op.operand(0)])


RULES: dict[str, Rule] = {
    "mma": _mma,
    "wmma": _mma,
    "ldmatrix": _rows,
    "stmatrix": _rows,
    "movmatrix": _movmatrix,
}
