"""Shortens what a linker says. It repeats itself for every use of a symbol."""

import re

from handrail._compile.binary import names

MOST_SHOWN = 10
UNDEFINED = "undefined reference to "

_UNDEFINED = re.compile(
    r"undefined reference to [`'](.+)'$|undefined (?:hidden )?symbol: (.+)$", re.MULTILINE
)
_PLACE = re.compile(r"([^\s:]+:\d+):")
_NOISE = re.compile(r"in function [`']|ld returned|linker command failed|^>>>|more undefined ref")
_LONGEST_LINE = 400


def undefined(messages: str) -> list[str]:
    return sorted({first or second for first, second in _UNDEFINED.findall(messages)})


def shortened(messages: str) -> str:
    """One line for each symbol that is missing, with the first place that uses it."""
    lines: dict[str, str] = {}
    for line in messages.splitlines():
        if found := _UNDEFINED.search(line):
            name, place = (
                names.demangle(found[1] or found[2]),
                _PLACE.search(line, 0, found.start()),
            )
            lines.setdefault(name, f"{place[0] + ' ' if place else ''}{UNDEFINED}{name}")
        elif line.strip() and not _NOISE.search(line):
            lines[line] = re.sub(r"\b_Z\w+", lambda symbol: names.demangle(symbol[0]), line)
    shown = [each[:_LONGEST_LINE] for each in list(lines.values())[:MOST_SHOWN]]
    more = [f"There are {len(lines) - MOST_SHOWN} more."] if len(lines) > MOST_SHOWN else []
    return "\n".join([*shown, *more]) or messages
