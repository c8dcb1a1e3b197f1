"""Barriers, and what the lanes of a warp do together."""

from handrail._compile.cpu.memory import Rule
from handrail._compile.cpu.scope import Scope
from handrail._compile.cpu.spelling import Words

_VOTES = {
    "ballot": "HR_OUT(0)",
    "any": "HR_OUT(0) != 0",
    "all": "HR_OUT(0) == HR_OUT(1)",
    "uni": "HR_OUT(0) == 0 || HR_OUT(0) == HR_OUT(1)",
}
_TALLIES = {"popc": _VOTES["ballot"], "or": _VOTES["any"], "and": _VOTES["all"]}
_REDUCTIONS = {
    "add": "all + one",
    "min": "one < all ? one : all",
    "max": "one > all ? one : all",
    "and": "all & one",
    "or": "all | one",
    "xor": "all ^ one",
}


def _results(scope: Scope, operand: str, *values: str) -> str:
    """For "d" or "d|p"."""
    return "".join(map(scope.assign, map(str.strip, operand.split("|")), values))


def _barrier(scope: Scope, words: Words, operands: tuple[str, ...]) -> str:
    if words.option("warp"):
        words.choice("sync")
        return scope.meet(scope.raw(operands[0], "b32"))
    words.option("cta")
    style = ["HR_ALIGNED"] * bool(words.option("aligned") or scope.instruction.name == "bar")
    action, before, after = words.choice("sync", "arrive", "red"), "", ""
    if action == "arrive":
        style.append("HR_ONLY_ARRIVES")
    elif action == "red":
        style.append("HR_VOTES")
        words.choice("u32", "pred")
        before = f"HR_IN(HR_VOTE) = {scope.raw(operands[-1], 'pred')};"
        after = scope.assign(operands[0], _TALLIES[words.choice(*_TALLIES)])
        operands = operands[1:-1]
    number, expected, *_ = (scope.raw(each, "u32") for each in (*operands, "0"))
    return (
        f"{before} HR_IN(HR_NUMBER) = {number}; HR_IN(HR_EXPECTED) = {expected}; "
        f"HR_IN(HR_STYLE) = {' | '.join(style) or 0}; {scope.wait('HR_AT_BARRIER')} {after}"
    )


def _meeting(scope: Scope, words: Words, given: str, mask: str, collective: str) -> str:
    words.choice("sync")
    return f"HR_IN(0) = {given}; {scope.meet(scope.raw(mask, 'b32'), collective)}"


def _shuffle(scope: Scope, words: Words, operands: tuple[str, ...]) -> str:
    mode = words.choice("up", "down", "bfly", "idx").upper()
    words.choice("b32")
    value, step, limits = (scope.raw(each, "b32") for each in operands[1:4])
    return (
        f"HR_IN(1) = hr_source_lane(HR_{mode}, HR_LANE, {step}, {limits});"
        + _meeting(scope, words, value, operands[-1], "hr_shuffle")
        + _results(scope, operands[0], "HR_OUT(0)", "HR_OUT(1)")
    )


def _vote(scope: Scope, words: Words, operands: tuple[str, ...]) -> str:
    words.choice("pred", "b32")
    meeting = _meeting(scope, words, scope.raw(operands[1], "pred"), operands[-1], "hr_ballot")
    return meeting + scope.assign(operands[0], _VOTES[words.choice(*_VOTES)])


def _match(scope: Scope, words: Words, operands: tuple[str, ...]) -> str:
    value = scope.raw(operands[1], words.choice("b32", "b64"))
    meeting = _meeting(scope, words, value, operands[-1], "hr_match")
    if words.choice("any", "all") == "any":
        return meeting + scope.assign(operands[0], "HR_OUT(0)")
    return meeting + _results(scope, operands[0], f"{_VOTES['all']} ? HR_OUT(1) : 0", _VOTES["all"])


def _reduce(scope: Scope, words: Words, operands: tuple[str, ...]) -> str:
    op, kind = words.choice(*_REDUCTIONS), words.choice("u32", "s32", "b32")
    name, c_type = f"hr_{op}_{kind}", "int32_t" if kind == "s32" else "uint32_t"
    scope.define(f"HR_REDUCTION({name}, {c_type}, {_REDUCTIONS[op]})")
    meeting = _meeting(scope, words, scope.raw(operands[1], kind), operands[-1], name)
    return meeting + scope.assign(operands[0], "HR_OUT(0)")


def _elect(scope: Scope, words: Words, operands: tuple[str, ...]) -> str:
    leader = "(uint32_t)__builtin_ctz(HR_OUT(1))"
    meeting = _meeting(scope, words, "0", operands[-1], "hr_ballot")
    return meeting + _results(scope, operands[0], leader, f"{leader} == HR_LANE")


def _active_mask(scope: Scope, words: Words, operands: tuple[str, ...]) -> str:
    words.choice("b32")
    return scope.step() + scope.assign(operands[0], "t->exchange->lanes")


RULES: dict[str, Rule] = {
    "bar": _barrier,
    "barrier": _barrier,
    "shfl": _shuffle,
    "vote": _vote,
    "match": _match,
    "redux": _reduce,
    "elect": _elect,
    "activemask": _active_mask,
}
