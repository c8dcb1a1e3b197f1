"""Reads and rewrites PTX, the stage between a CUDA source and its binary."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

_NAME = r"[\w$]+"
_BRACE = re.compile(r'//[^\n]*|/\*.*?\*/|"[^"\n]*"|[{};]', re.DOTALL)
_HEAD = re.compile(rf"\.(entry|func)\s+(?:\.attribute\(.*?\)\s+)?(?:\([^)]*\)\s*)?({_NAME})")
_KERNEL = re.compile(rf"\.entry\s+({_NAME})\s*\(([^)]*)\)")
_VARIABLE = re.compile(
    rf"^(?:\.(?:visible|weak|extern|common)\s+)?\.(global|const)\s(?:\s*\.\S+|\s*\d+)+\s+({_NAME})"
    r"(.*)$",
    re.MULTILINE,
)
_OPERAND = re.compile(rf"(?<=[\[,])(\s*)({_NAME})")
_CONSTANT_SPACE = re.compile(
    r"(^(?:\.(?:visible|weak|extern|common)\s+)?|\b(?:ld|cvta|cvta\.to|isspacep))\.const\b",
    re.MULTILINE,
)
_NAMED_BY_DEBUG = re.compile(
    r"^(?:\$L__\w+:|\t\.reg \.\w+ \t%\w+(?:<\d+>)?;|\t\.(?:local|shared) [^;\n]*;)$", re.MULTILINE
)
_NULL_CALL = re.compile(
    r"mov\.[ub]64\s+(%\w+), 0;(?:(?!\bbra\b|\bcall\b).)*?\bcall\b[^;]*?\1,", re.S
)


class Function(NamedTuple):
    name: str
    is_kernel: bool
    start: int
    """Of its body, after the brace."""
    body: str


def functions(text: str) -> Iterator[Function]:
    depth = statement = opened = 0
    for mark in _BRACE.finditer(text):
        depth += (mark[0] == "{") - (mark[0] == "}")
        if mark[0] == "{" and depth == 1:
            opened = mark.end()
        elif mark[0] in ("}", ";") and depth == 0:
            if mark[0] == "}" and (head := _HEAD.search(text, statement, opened)):
                yield Function(head[2], head[1] == "entry", opened, text[opened : mark.start()])
            statement = mark.end()


def parameter_counts(text: str) -> dict[str, int]:
    """Of each kernel."""
    return {name: listed.count(".param") for name, listed in _KERNEL.findall(text)}


def variables(text: str) -> dict[str, bool]:
    """Whether each variable of the module is in constant memory."""
    return {name: space == "const" for space, name, _ in _VARIABLE.findall(text)}


def reachable(text: str) -> list[Function]:
    """The kernels, and the functions that they or the values of variables lead to."""
    remaining = {each.name: each for each in functions(text)}
    pending = [name for name, each in remaining.items() if each.is_kernel]
    pending += re.findall(_NAME, " ".join(value for _, _, value in _VARIABLE.findall(text)))
    found = []
    while pending:
        if function := remaining.pop(pending.pop(), None):
            found.append(function)
            pending += set(re.findall(_NAME, function.body))
    return found


def calls_null(function: Function) -> bool:
    """In a debug build, that is what becomes of a call of a host function."""
    return bool(_NULL_CALL.search(function.body))


def without_instructions(text: str) -> str:
    """A debug build with only what its debug information names.

    The assembler takes minutes over large kernels that are not optimised, and seconds over this.
    """
    code, mark, sections = text.partition("\n\t.section\t")
    pieces, end = [], 0
    for function in functions(code):
        kept = dict.fromkeys(_NAMED_BY_DEBUG.findall(function.body))
        pieces += [code[end : function.start], *kept, "exit;"]
        end = function.start + len(function.body)
    return "\n".join([*pieces, code[end:] + mark + sections])


def redirected(text: str, table: str, slots: Mapping[str, int]) -> str:
    """`text`, with each variable of `slots` reached through that element of the array `table`.

    A kernel can reach only its own module's constant memory, but any other by a global address. So
    if one of the variables is __constant__, all constant memory is read as global memory.
    """
    if any(constant for name, constant in variables(text).items() if name in slots):
        text = _CONSTANT_SPACE.sub(lambda m: f"{m[1]}.global{'.nc' * (m[1] == 'ld')}", text)
    pieces, end = [], 0
    for function in functions(text):
        used = {slots[name] for _, name in _OPERAND.findall(function.body) if name in slots}
        pieces.append(text[end : function.start])
        pieces += [
            f"\n\t.reg .b64 %hr_{at};\n\tld.global.nc.u64 %hr_{at}, [{table}+{8 * at}];"
            for at in sorted(used)
        ]
        pieces.append(
            _OPERAND.sub(
                lambda m: f"{m[1]}%hr_{slots[m[2]]}" if m[2] in slots else m[0], function.body
            )
        )
        end = function.start + len(function.body)
    return "".join([*pieces, text[end:]])
