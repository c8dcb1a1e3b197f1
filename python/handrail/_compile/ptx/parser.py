"""Reads PTX text, as the compilers and people's inline assembly write it."""

import math
import os
import re

from handrail._compile.ptx.model import (
    NAME,
    Body,
    Directive,
    Function,
    Instruction,
    Label,
    Module,
    Place,
    Statement,
    Variable,
    bits,
)
from handrail.errors import CompileError

_COMMENT = re.compile(r'("[^"\n]*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
_BRACE = re.compile(r"[{}]")
_ITEM = re.compile(
    r"\s*(?:(?P<line>\.(?:version|target|address_size|file)\b[^\n]*)|(?P<head>[^;{=]+)(?P<end>.))",
    re.DOTALL,
)
_FUNCTION = re.compile(
    r"(?:\.(\w+)\s+)?\.(entry|func)\s*(?:\.attribute\(.*?\)\)?\s*)?(?:\((.*?)\)\s*)?([\w$]+)\s*"
    r"(?:\((.*?)\))?\s*(.*)",
    re.DOTALL,
)
_DECLARATION = re.compile(
    r"((?:\.attribute\(.*?\)\s*|\.align\s+\d+\s*|\.[\w:]+\s*)+)([^=]*?)\s*(?:=\s*(.*))?", re.DOTALL
)
_STATEMENT = re.compile(
    r"\s*(?:\.loc\s+(?P<place>[^\n]*)"
    r"|(?:@\s*(?P<guard>!?\s*[%\w$]+)\s+)?(?P<op>[a-z]\w*(?:\.(?:\w|::)+)*)(?![\w$]|\s*:)\s*"
    r"(?P<operands>[^;]*);"
    r"|(?P<label>[%\w$]+)\s*:(?P<labelled>\s*\.(?:callprototype|calltargets|branchtargets)[^;]*;)?"
    r"|(?P<brace>[{}])|(?P<directive>\.[^;]*);|;|(?P<other>\S[^\n]*))"
)
_OPERAND = re.compile(r"(?:\{[^}]*\}|\[[^\]]*\]|\([^)]*\)|[^,\s])(?:\s*[^,\s])*")
_PLACE = re.compile(r"(\d+)\s+(\d+)\s+(\d+)(?:.*inlined_at\s+(\d+)\s+(\d+)\s+(\d+))?")
_FILE = re.compile(r'\.file\s+(\d+)\s+"((?:[^"\\\n]|\\.)*)"')
_ESCAPE = re.compile(rb"\\([0-7]{3}|.)")
_LINKAGES = ("visible", "weak", "extern", "common")
_SPACES = ("global", "const", "shared", "local", "param", "reg", "tex")


def module(text: str) -> Module:
    """The bodies of its functions are left as text, since many are never needed."""
    text = _COMMENT.sub(r"\1", text)
    items: list[Function | Variable | Directive] = []
    said, at = {}, 0
    while found := _ITEM.match(text, at):
        at, head = found.end(), (found["head"] or "").strip()
        if line := found["line"]:
            word, rest = line.split(maxsplit=1)
            said[word] = rest.strip()
            if word == ".file":
                items.append(Directive(line))
        elif found["end"] == "{":
            start, at = at, _after_braces(text, at)
            code = text[start : at - 1]
            is_section = head.startswith(".section")
            items.append(Directive(f"{head}\n{{{code}}}") if is_section else _function(head, code))
        elif found["end"] == "=":
            start, at = at, text.index(";", at) + 1
            items += _variables(f"{head} = {text[start : at - 1].strip()}")
        elif _FUNCTION.match(head):
            items.append(_function(head, None))
        elif head.startswith((".pragma", ".alias")):
            items.append(Directive(f"{head};"))
        elif head:
            items += _variables(head)
    major, minor = said[".version"].split(".")
    return Module((int(major), int(minor)), said[".target"], items, files(text))


def files(text: str) -> dict[int, str]:
    return {int(number): _unquoted(path) for number, path in _FILE.findall(text)}


def body(function: Function) -> Body:
    return _BodyReader(function.code or "").body


def _unquoted(text: str) -> str:
    def value(escape: re.Match[bytes]) -> bytes:
        return bytes([int(escape[1], 8)]) if len(escape[1]) == 3 else escape[1]

    return os.fsdecode(_ESCAPE.sub(value, os.fsencode(text)))


def _after_braces(text: str, at: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(text, at):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.end()
    raise _unreadable(text[at : at + 80])


def _unreadable(text: str) -> CompileError:
    return CompileError(f"handrail cannot read this PTX: {' '.join(text.split())[:200]}")


def _function(head: str, code: str | None) -> Function:
    found = _FUNCTION.fullmatch(head)
    if not found:
        raise _unreadable(head)
    linkage, kind, results, name, parameters, attributes = found.groups("")

    def listed(text: str) -> tuple[Variable, ...]:
        return tuple(_variables(each.strip())[0] for each in text.split(",") if each.strip())

    return Function(
        name, kind == "entry", linkage, listed(results), listed(parameters), attributes, code
    )


def _variables(text: str) -> list[Variable]:
    found = _DECLARATION.fullmatch(text)
    if not found:
        raise _unreadable(text)
    qualifiers, names, value = found.groups("")
    words = re.findall(r"\.(\w+)", qualifiers)
    kind = next((word for word in words if bits(word) or word == "pred"), "")
    lanes = next((int(word[1]) for word in words if word in ("v2", "v4", "v8")), 1)
    alignment = re.search(r"\.align\s+(\d+)", qualifiers.partition(".ptr")[0])
    variables = []
    for declared in map(str.strip, names.split(",")):
        lengths = re.findall(r"\[\s*(\d*)\s*\]", declared)
        variables.append(
            Variable(
                declared.partition("[")[0].strip(),
                next((word for word in words if word in _SPACES), ""),
                kind,
                lanes * math.prod(map(int, lengths)) if all(lengths) else None,
                int(alignment[1]) if alignment else max(lanes * bits(kind) // 8, 1),
                next((word for word in words if word in _LINKAGES), ""),
                value,
                f"{qualifiers.strip()} {declared}{value and f' = {value}'}",
            )
        )
    return variables


class _BodyReader:
    def __init__(self, code: str) -> None:
        self.body = Body({}, [])
        self._places: dict[tuple[str, ...], Place] = {}
        self._scopes: list[tuple[int, dict[str, str]]] = []
        """Where each open scope starts, and its new name for each thing that it declares."""
        self._renamed = 0
        statements, place = self.body.statements, None
        for found in _STATEMENT.findall(code):
            where, guard, op, operands, label, labelled, brace, directive, other = found
            if op:
                parts = tuple(_OPERAND.findall(operands))
                statements.append(Instruction(op, parts, guard.replace(" ", ""), place))
            elif where:
                place = self._place(where) or place
            elif label:
                name = self._declared(label)
                statements.append(Directive(f"{name}:{labelled}") if labelled else Label(name))
            elif brace == "{":
                self._scopes.append((len(statements), {}))
            elif brace:
                self._close()
            elif directive:
                self._directive(directive)
            elif other:
                raise _unreadable(other)

    def _place(self, text: str) -> Place | None:
        found = _PLACE.match(text)
        if not found or found[2] == "0":
            return None
        own, caller = found.groups()[:3], found.groups()[3:]
        outer = self._places.get(caller) or (caller[0] and Place(int(caller[0]), int(caller[1])))
        self._places[own] = Place(int(own[0]), int(own[1]), outer or None)
        return self._places[own]

    def _declared(self, name: str) -> str:
        if not self._scopes:
            return name
        self._renamed += 1
        return self._scopes[-1][1].setdefault(name, f"{name}$in{self._renamed}")

    def _directive(self, text: str) -> None:
        if text.startswith(".pragma"):
            self.body.statements.append(Directive(f"{text};"))
            return
        for each in _variables(text):
            if each.space != "reg":
                name = self._declared(each.name)
                head, _, tail = each.text.rpartition(f" {each.name}")
                self.body.statements.append(each._replace(name=name, text=f"{head} {name}{tail}"))
                continue
            kind = f"v{each.length}.{each.type}" if each.length != 1 else each.type
            stem, _, count = each.name.rstrip(">").partition("<")
            names = [f"{stem}{at}" for at in range(int(count))] if count else [stem]
            self.body.registers.update(dict.fromkeys(map(self._declared, names), kind))

    def _close(self) -> None:
        start, names = self._scopes.pop()
        inner = self.body.statements[start:]

        def renamed(text: str) -> str:
            return NAME.sub(lambda name: names.get(name[0], name[0]), text)

        def statement(each: Statement) -> Statement:
            if isinstance(each, Instruction):
                operands = tuple(map(renamed, each.operands))
                return each._replace(operands=operands, guard=renamed(each.guard))
            return Directive(renamed(each.text)) if isinstance(each, Directive) else each

        if names:
            self.body.statements[start:] = map(statement, inner)
        if any(isinstance(each, Variable) and each.space == "param" for each in inner):
            self.body.statements.insert(start, Directive("{"))
            self.body.statements.append(Directive("}"))
