"""Sums up the sanitizer's log, which repeats an error with its whole stack for every thread."""

import re
from typing import NamedTuple

_PREFIX = "========= "
_TOTAL = re.compile(r"(?:ERROR|RACECHECK) SUMMARY: ([\d,]+) (?:error|hazard)")
_RACE = re.compile(r"(?:Error|Warning): (?=Race reported|.*hazard detected)", re.IGNORECASE)
_UNPRINTED = re.compile(r"([\d,]+) errors were not printed")
_TOOL_ERROR = re.compile(r"(Internal Sanitizer )?Error: ")
_NOT_ON_GPU = re.compile(rf"{_TOOL_ERROR.pattern}|Warning: |Program hit ")
_FAILED_CALL = re.compile(r"Program hit (\w+) .* call to (\w+)")
_CODE_OFFSET = re.compile(r"\+0x[0-9a-f]+|(?<=at )0x[0-9a-f]+ in ")
_PYTHON_FRAME = re.compile(r"Host Frame: ?(.+) in (.+\.py):(\d+)")
_INSTALLED = re.compile(r"/(site|dist)-packages/|/lib/python[\d.]+/")
_NO_CUDA = "terminated before first instrumented"
_MOST_GROUPS = 10


class Summary(NamedTuple):
    text: str
    failed: bool
    """Whether there were errors on the GPU, or the check did not work."""


class _Entry(NamedTuple):
    title: str
    body: list[str]

    def is_race(self) -> bool:
        return self.title.startswith("Race reported") or "hazard detected" in self.title

    def place(self) -> str:
        """Such as "at scale(float *) in scale.cu:4"."""
        return _CODE_OFFSET.sub("", next((x for x in self.body if x.startswith("at ")), ""))

    def details(self) -> list[str]:
        starts = ("by thread", "Address", "Access", "and is")
        return [line for line in self.body if line.startswith(starts)]

    def other_accesses(self) -> list[str]:
        """Of a race."""
        found = (
            _CODE_OFFSET.sub("", x) for x in self.body if x.startswith(("and ", "Read", "Write"))
        )
        return list(dict.fromkeys(found))[:3] if self.is_race() else []

    def python_line(self) -> str:
        frames = [found for line in self.body if (found := _PYTHON_FRAME.match(line))]
        own = [each for each in frames if not _INSTALLED.search(each[2])] or frames
        return f"{own[0][2]}:{own[0][3]}, in {own[0][1]}" if own else ""


def _entries(log: str) -> list[_Entry]:
    entries: list[_Entry] = []
    for line in log.splitlines():
        text = line.removeprefix(_PREFIX)
        if not line.startswith(_PREFIX) or not text.strip():
            continue
        if text.startswith(" ") and entries:
            entries[-1].body.append(text.strip())
        else:
            entries.append(_Entry(_title(text.strip()), []))
    return entries


def _title(line: str) -> str:
    """A race is a finding, although it starts as the tool's own errors and warnings do."""
    found = _RACE.match(line)
    return _CODE_OFFSET.sub("", line[found.end() :]) if found else line


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _device_errors(errors: list[_Entry], log: str) -> list[str]:
    groups: dict[tuple[str, str, str], list[_Entry]] = {}
    for each in errors:
        groups.setdefault((each.title, each.place(), each.python_line()), []).append(each)
    lines = [f"compute-sanitizer found {_count(len(errors), 'error')} on the GPU."]
    if unprinted := _UNPRINTED.search(log):
        lines[0] += f" It left {unprinted[1]} more out of its report."
    for (title, place, python), group in list(groups.items())[:_MOST_GROUPS]:
        lines += ["", f"{title} {place}".strip() + f", {_count(len(group), 'time')}"]
        lines += [f"  {each}" for each in group[0].other_accesses()]
        if details := group[0].details():
            lines.append(f"  first {details[0]}")
            lines += [f"  {' '.join(details[1:])}"] if details[1:] else []
        lines += [f"  launched from {python}"] if python else []
    if len(groups) > _MOST_GROUPS:
        lines += ["", f"There are errors in {_count(len(groups) - _MOST_GROUPS, 'more place')}."]
    places = (each.title if each.is_race() else each.place() for each in errors)
    if any(place and not re.search(r":\d+$", place) for place in places):
        lines += ["", "For source lines, build the kernels with -lineinfo."]
    return lines


def _failed_calls(entries: list[_Entry]) -> list[str]:
    """They are no failure by themselves: frameworks make calls that they expect to fail."""
    calls = dict.fromkeys(
        f"  {found[2]} gave {found[1]}" + (f" at {line}" if (line := each.python_line()) else "")
        for each in entries
        if (found := _FAILED_CALL.match(each.title))
    )
    heading = "These CUDA calls failed, which matters only if the caller did not check:"
    return [heading, *list(calls)[:_MOST_GROUPS]] if calls else []


def summarise(log: str) -> Summary:
    entries = _entries(log)
    if errors := [
        each
        for each in entries
        if each.is_race() or (each.body and not _NOT_ON_GPU.match(each.title))
    ]:
        return Summary("\n".join(_device_errors(errors, log)), True)
    refusals = [f"  {each.title}" for each in entries if _TOOL_ERROR.match(each.title)]
    if _NO_CUDA in log and all(_NO_CUDA in each for each in refusals):
        return Summary("compute-sanitizer saw no CUDA call, so nothing was checked.", False)
    total, calls = _TOTAL.search(log), _failed_calls(entries)
    if refusals or not total or (total[1] != "0" and not calls) or _UNPRINTED.search(log):
        lines = ["compute-sanitizer could not check everything.", *dict.fromkeys(refusals), *calls]
        return Summary("\n".join(lines), True)
    return Summary("\n".join(["compute-sanitizer found no errors on the GPU.", *calls]), False)
