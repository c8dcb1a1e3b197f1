"""Instructions that copy bits: mov, selp and slct."""

from handrail._compile.cpu.instructions.reading import (
    INTEGERS,
    UNTYPED,
    Reading,
    Rule,
    c_type,
    raw,
    width,
)
from handrail._compile.ptx.model import elements

_TYPES = (*INTEGERS, *UNTYPED, "f32", "f64")


def _mov(op: Reading) -> str:
    kind = op.type(*_TYPES, "pred", "b128")
    targets, sources = elements(op.operand(0)), elements(op.operand(1))
    whole = c_type(f"b{width(kind)}")
    if lanes := op.option("v2", "v4"):
        op.require(len(targets) == len(sources) == int(lanes[1]))
        values = ", ".join(raw(each, kind, op.names) for each in sources)
        stores = "".join(op.assign(each, f"ptx_t[{at}]") for at, each in enumerate(targets))
        return f"{{ {whole} ptx_t[] = {{{values}}}; {stores} }}"
    count = len(targets) * len(sources)
    if count == 1:
        return op.assign(targets[0], f"({whole}){raw(sources[0], kind, op.names)}")
    op.require(kind[0] == "b" and count in (2, 4) and 1 in (len(targets), len(sources)))
    step = width(kind) // count
    part = c_type(f"b{step}")
    if len(sources) > 1:
        parts = [f"({whole})({part}){raw(each, f'b{step}', op.names)}" for each in sources]
        return op.assign(
            targets[0], " | ".join(f"{x} << {at * step}" for at, x in enumerate(parts))
        )
    stores = "".join(
        op.assign(x, f"({part})(ptx_t >> {at * step})") for at, x in enumerate(targets)
    )
    return f"{{ {whole} ptx_t = {op.raw(1, kind)}; {stores} }}"


def _select(op: Reading) -> str:
    kind = op.type(*_TYPES)
    if op.name == "selp":
        condition = op.raw(3, "pred")
    else:
        tested = op.type("s32", "f32")
        flush = "ptx_ftz" if tested == "f32" and op.option("ftz") else ""
        condition = f"{flush}({op.get(3, tested)}) >= 0"
    return op.put(f"{condition} ? {op.raw(1, kind)} : {op.raw(2, kind)}", f"b{width(kind)}")


RULES: dict[str, Rule] = {"mov": _mov, "selp": _select, "slct": _select}
