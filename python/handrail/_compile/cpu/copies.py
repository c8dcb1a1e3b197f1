"""Asynchronous copies, and the mbarriers that wait for them."""

from handrail._compile.cpu.memory import SCOPES, Rule, saw, services, space_of
from handrail._compile.cpu.scope import Scope
from handrail._compile.cpu.spelling import Words
from handrail._compile.ptx import model

_AWAIT_ALL = "b->services.await_copies(t, -1);"


def _with_mbarrier(scope: Scope, space: str, operand: str, code: str, deed: str = "update") -> str:
    """Runs `code` on the mbarrier `m`. An update releases, and a read acquires."""
    access = scope.access(8, flags=["HR_VOLATILE", *["HR_ACQUIRES"] * (deed == "read")])
    arguments = f"t, {scope.address(operand)}, {access}{', 0' * (deed == 'write')}"
    return f"{{ hr_mbarrier *m = (void *){services(space)}.{deed}({arguments}); {code} }}"


def _arrive(scope: Scope, words: Words, operands: tuple[str, ...], drops: bool) -> str:
    words.option("noComplete")
    count = scope.raw(operands[2], "u32") if len(operands) > 2 else "1"
    code = ""
    if words.option("expect_tx"):
        code, count = f"hr_mbarrier_expect(m, {count});", "1"
    code += f"const uint64_t state = hr_mbarrier_arrive(m, {count}, {int(drops)});"
    return code + scope.assign(operands[0], "state")


def _mbarrier(scope: Scope, words: Words, operands: tuple[str, ...]) -> str:
    words.option("release", "acquire", "relaxed")
    words.option(*SCOPES)
    words.choice("b64")
    space = space_of(words)
    action = words.choice(
        *("init", "inval", "arrive", "arrive_drop", "expect_tx", "complete_tx"),
        *("test_wait", "try_wait", "pending_count"),
    )
    if action == "pending_count":
        return scope.assign(operands[0], f"{scope.raw(operands[1], 'b64')} >> 1")
    if action.startswith("arrive"):
        code = _arrive(scope, words, operands, action == "arrive_drop")
        return _with_mbarrier(scope, space, operands[1], code)
    if action.endswith("wait"):
        words.option("parity")
        code = scope.assign(operands[0], f"m->phase != ({scope.raw(operands[2], 'b64')} & 1)")
        code += saw(scope, "(uint64_t)m", "m->phase")
        return _with_mbarrier(scope, space, operands[1], code, "read")
    if action == "inval":
        return ""
    count = scope.raw(operands[1], "u32")
    if action == "init":
        code = f"*m = (hr_mbarrier){{.pending = {count}, .expected = {count}}};"
        return _with_mbarrier(scope, space, operands[0], code, "write")
    sign = "-" if action == "complete_tx" else ""
    code = f"hr_mbarrier_expect(m, {sign}(int64_t){count});"
    return _with_mbarrier(scope, space, operands[0], code)


def _bulk(scope: Scope, words: Words, operands: tuple[str, ...]) -> str:
    """Such a copy is made at once, which is one of the things that a GPU may do."""
    if words.option("commit_group", "wait_group"):
        words.option("read")
        return ""
    target, source = space_of(words), space_of(words)
    signals = words.choice("mbarrier::complete_tx::bytes", "bulk_group") != "bulk_group"
    size, access = scope.raw(operands[2], "u32"), scope.access(16)
    read = scope.checked("read", source, f"({scope.address(operands[1])} + i)", access)
    write = scope.checked("write", target, f"({scope.address(operands[0])} + i)", access, "&v")
    code = (
        f"for (uint32_t i = 0; i < {size}; i += 16) "
        f"{{ const uint128_t v = *(uint128_t *){read}; *(uint128_t *){write} = v; }}"
    )
    if signals:
        done = f"hr_mbarrier_expect(m, -(int64_t){size});"
        code += _with_mbarrier(scope, "shared", operands[3], done)
    return code


def _copy(scope: Scope, words: Words, operands: tuple[str, ...]) -> str:
    words.choice("async")
    words.require(".tensor" not in scope.instruction.op)
    if "L2::cache_hint" in scope.instruction.op:
        operands = operands[:-1]
    words.drop_hints()
    if words.option("bulk"):
        return _bulk(scope, words, operands)
    if words.option("mbarrier"):
        words.choice("arrive")
        words.choice("b64")
        code = "hr_mbarrier_arrive(m, 1, 0);" if words.option("noinc") else ""
        return _AWAIT_ALL + _with_mbarrier(scope, space_of(words), operands[0], code)
    action = words.choice("ca", "cg", "commit_group", "wait_group", "wait_all")
    if action == "commit_group":
        return "b->services.commit_copies(t);"
    if action == "wait_all":
        return _AWAIT_ALL
    if action == "wait_group":
        return f"b->services.await_copies(t, {scope.raw(operands[0], 'u32')});"
    size = model.integer(operands[2]) or 0
    words.require((space_of(words), space_of(words)) == ("shared", "global") and size in (4, 8, 16))
    filled = scope.raw(operands[-1], "u32")
    if scope.routine.body.registers.get(operands[-1].lstrip("!")) == "pred":
        filled = f"{filled} ? 0 : {size}"
    target, source = map(scope.address, operands[:2])
    return f"b->services.copy(t, {target}, {source}, {filled}, {scope.access(size, 4)});"


RULES: dict[str, Rule] = {"cp": _copy, "mbarrier": _mbarrier}
