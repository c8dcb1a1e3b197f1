"""Tells a mistake in the user's code from a gap in the light headers.

A wrong "mistake" refuses code that PyTorch builds, and a wrong "gap" only costs time. So in doubt
it is a gap. Only the first error counts, since the later ones may follow from it.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path

from handrail._compile.light import declared, headers, wrapping
from handrail._compile.light.declared import Declared
from handrail._compile.source import outline
from handrail._compile.tools import link_errors
from handrail._compile.tools.workspace import Workspace
from handrail.errors import CompileError

MOST_LINES = 20

_Lookup = Callable[[Declared, str], bool]

_ERROR = re.compile(
    r"^(?P<file>[^\n]+?)(?:\((?P<line>\d+)\)|:(?P<row>\d+)(?::\d+)?): "
    r"(?:fatal |catastrophic )?error(?: #[\w-]+)?: (?P<text>.*)",
    re.MULTILINE,
)
_UNDECLARED = re.compile(
    r"'(\w+)' (?:was not declared in this scope|does not name a type|has not been declared"
    r"|is not a member of)|identifier '(\w+)' is undefined|undeclared identifier '(\w+)'"
    r"|unknown type name '(\w+)'|has no member (?:named )?'(\w+)'|no member named '(\w+)'"
)
_SYNTAX = re.compile(
    r"expected (?:a )?'[;,)\]}]'|missing terminating|missing closing quote|unterminated|stray '"
)
_NO_HEADER = re.compile(r"(\S+): No such file|'(\S+)' file not found|open source file '(\S+)'")
_OF_TENSOR = re.compile(r"at::Tensor' has no member|no member named '\w+' in 'at::Tensor'")
_OF_NAMESPACE = re.compile(
    r"(is not a member of|' in( namespace)?) '(at|torch|c10)'|namespace '(at|torch|c10)' has no"
)
_UNQUALIFIED = re.compile(r"not declared in this scope|' is undefined|undeclared identifier")
_DERIVES = re.compile(r"\b(class|struct)\b[^;{}()]*[^:]:[^:][^;{}]*\{")
_TYPE_OR_MACRO = re.compile(r"(?<=::)\w+|\b[A-Z]\w+|\b\w+_t\b")
_FOREIGN = re.compile(r"\b(at|c10|torch|caffe2|pybind11|handrail|std|fmt|google)::")


def is_users_mistake(space: Workspace, messages: str) -> bool:
    if space.sources[0].path == wrapping.PATH:
        return False
    texts = {
        os.path.realpath(path): outline.uncommented(text)
        for index in range(len(space.sources))
        for path, text in space.own_texts(index).items()
    }
    first = _ERROR.search(messages)
    if not first:
        return not space.flags.libraries and _lacks_own_function(messages, list(texts.values()))
    path = os.path.realpath(first["file"])
    code, said = texts.get(path), re.sub(r'[\u2018\u2019"]', "'", first["text"])
    if code is None:
        return False
    if found := _NO_HEADER.search(said):
        name = found[found.lastindex or 0]
        return not any(Path(folder, name).exists() for folder in declared.folders())
    if found := _UNDECLARED.search(said):
        name = found[found.lastindex or 0]
        return _are_unknown(space, path, {name}, _lookup(said, name, "\n".join(texts.values())))
    if _SYNTAX.match(said):  # A type or macro that is missing can look like one.
        lines = code.split("\n")[: int(first["line"] or first["row"])]
        near = "\n".join([each for each in lines if each.strip()][-2:])
        unexplained = set(_TYPE_OR_MACRO.findall(near)) - _light_words(space)
        return not unexplained or _are_unknown(space, path, unexplained, Declared.anywhere)
    return False


def _lacks_own_function(messages: str, texts: list[str]) -> bool:
    """A C function, which has no parameters in its symbol, may be in a library of PyTorch's."""
    missing = re.findall(rf"{link_errors.UNDEFINED}([^(\n]+)\(", messages)
    own = (re.sub("<.*", "", each).split()[-1] for each in missing)
    names = [each.rpartition("::")[2] for each in own if not _FOREIGN.search(each)]
    return any(re.search(rf"\b{re.escape(name)}\b", text) for name in names for text in texts)


def _light_words(space: Workspace) -> set[str]:
    generated = [Path(each) for folders in space.system_dirs for each in folders]
    files = [each for folder in {*generated, headers.INCLUDE} for each in folder.glob("handrail/*")]
    return {
        word
        for each in files
        for word in re.findall(r"\w+", outline.uncommented(each.read_bytes()))
    }


def _lookup(said: str, name: str, code: str) -> _Lookup:
    """The narrowest search that finds whatever the user's `code` may mean by the name."""
    if _OF_TENSOR.search(said):
        return Declared.in_tensor
    if _OF_NAMESPACE.search(said):
        return Declared.in_a_namespace
    if not _UNQUALIFIED.search(said) or _DERIVES.search(code):
        return Declared.anywhere
    # A call also looks in the namespaces of its arguments.
    if re.search(rf"\bnamespace\b|\b{name}\s*(\(|<[^;]*>\s*\()", code):
        return Declared.in_a_namespace
    return Declared.globally


def _are_unknown(space: Workspace, path: str, names: set[str], lookup: _Lookup) -> bool:
    """Whether PyTorch's headers would give the file none of the names."""
    for index in range(len(space.sources)):
        texts = space.own_texts(index)
        if path not in map(os.path.realpath, texts):
            continue
        used = declared.words("\n".join(map(outline.uncommented, texts.values())))
        lacking = used - _light_words(space)
        try:
            for each in declared.by_headers(space, index):
                # A macro that only PyTorch has may change what the user's own code declares.
                if lacking & each.pytorchs_macros or names & each.by_macros(used):
                    return False
                if any(lookup(each, name) for name in names):
                    return False
        except CompileError:
            return False
    return True


def is_lasting(messages: str) -> bool:
    """Whether another try would fail too, which it might not after a full disk or a kill."""
    passing = re.search("No space left|Killed|memory|quota|could not be started", messages)
    return not passing and bool(_ERROR.search(messages) or link_errors.UNDEFINED in messages)


def shortened(messages: str) -> str:
    """From the first error on."""
    first = _ERROR.search(messages)
    lines = messages[first.start() if first else 0 :].splitlines()
    more = [f"There are {len(lines) - MOST_LINES} more lines."] * (len(lines) > MOST_LINES)
    return "\n".join([*(each[:400] for each in lines[:MOST_LINES]), *more])
