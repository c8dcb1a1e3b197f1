"""Empties the kernels of a preprocessed CUDA file, for a compilation that only describes them."""

import re
from collections.abc import Iterator

_KERNEL = re.compile(r"__attribute__\(\(global\)\)")
_TOKEN = re.compile(
    r"""^#[^\n]*|R"([^\s()\\]*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'|\w+|\S""",
    re.DOTALL | re.MULTILINE,
)
_NO_LINE_MARKER = re.compile(r"^(?!# \d).+", re.MULTILINE)
_NESTING = {"(": 1, "{": 1, "[": 1, ")": -1, "}": -1, "]": -1}
_TEMPLATE_ARGUMENTS = re.compile(r"<[^<>]*>")
_QUALIFIERS = {"__attribute__", "const", "volatile", "struct", "typename"}
_BUILT_IN = {"char", "short", "int", "long", "double"}  # as the end of a type of several words
# Debug information leaves out a large parameter that nothing uses.
_USE = "template <class... T> __attribute__((device)) inline void hr_use(T &...) {}\n"


def emptied(text: str) -> str:
    """Lines keep their places. A kernel whose body does not follow a parenthesis stays whole."""
    pieces, end = [_USE], 0
    for kernel in _KERNEL.finditer(text):
        if kernel.start() >= end and (found := _definition(text, kernel.end())):
            parameters, body = found
            pieces += [text[end : body.start], f"::hr_use({', '.join(_by_value(parameters))});"]
            pieces.append(_NO_LINE_MARKER.sub("", text[body]))
            end = body.stop
    return "".join([*pieces, text[end:]])


def _definition(text: str, at: int) -> tuple[list[str], slice] | None:
    """The outermost tokens of the parameters, and the inside of the body."""
    depth, start, previous = 0, 0, ""
    parameters: list[str] = []
    for found in _TOKEN.finditer(text, at):
        token = found[0]
        if token[0] == "#":
            continue
        if depth == 0 and token == "{" and previous == ")":
            start = found.end()
        elif depth == 0 and token in ("{", "}", ";", ")"):
            return None
        elif depth == 0 and token == "(":
            parameters = []
        elif depth == 1 and not start and token not in _NESTING:
            parameters.append(token)
        depth, previous = depth + _NESTING.get(token, 0), token
        if start and depth == 0:
            return parameters, slice(start, found.start())
    return None


def _by_value(tokens: list[str]) -> Iterator[str]:
    """The names of the parameters that may be structs."""
    text, count = " ".join(each for each in tokens if each not in _QUALIFIERS), 1
    while count:
        text, count = _TEMPLATE_ARGUMENTS.subn("", text)
    for parameter in text.split(","):
        found = re.search(r"\w\s+(\. \. \. )?(\w+)$", parameter.partition("=")[0].strip())
        if found and found[2] not in _BUILT_IN:
            yield found[2] + ("..." if found[1] else "")
