"""Fits what a compiler said to a screen."""

import re

from handrail.errors import CompileError

MOST_LINES = 22
_LONGEST_LINE = 320
_START = re.compile(r"(?:\S.*?: |ptxas )(?:fatal |catastrophic )?(error|warning|note)\b")
_CONTEXT = re.compile(r"In file included from |\s+from \S+:\d+[:,]$|Remark: The warnings can be")


def shorten(error: CompileError) -> None:
    """Its `output` keeps the whole text."""
    whole = str(error)
    lines = whole.splitlines()
    if error.output or (
        len(lines) <= MOST_LINES and all(len(x) <= 2 * _LONGEST_LINE for x in lines)
    ):
        error.output = error.output or whole
        return
    shown = [_cut(each) for each in _of_errors(lines)[:MOST_LINES]]
    ending = (
        f"For all {len(lines):,} lines, see the error's .output, or handrail inspect --verbose."
    )
    error.args, error.output = ("\n".join([*shown, ending]),), whole


def _of_errors(lines: list[str]) -> list[str]:
    """Less warnings and chains of includes. A long way to an error keeps only its two ends."""
    kept: list[str] = []
    kind, has_errors = "", any((x := _START.match(line)) and x[1] == "error" for line in lines)
    for line in lines:
        if found := _START.match(line):
            if found[1] == "error" and kind == "" and len(kept) > 8:
                del kept[3:-4]
            kind = kind if found[1] == "note" else found[1]
        elif kind == "warning" and line[:1].strip():
            kind = ""
        if line.strip() and not _CONTEXT.match(line) and not (has_errors and kind == "warning"):
            kept.append(line)
    return kept


def _cut(line: str) -> str:
    """The reason is as likely to be at the end of a line as at its start."""
    half = _LONGEST_LINE // 2
    return line if len(line) <= 2 * _LONGEST_LINE else f"{line[:half]} ... {line[-half:]}"
