"""Splits source text at its outermost braces, to name what no compiler will describe.

That is templates with no instance yet, default arguments, and what a compiler would drop as unused.
No type is ever taken from here.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from handrail._compile.source.text import decode

_NOT_CODE = re.compile(
    r"""//(?:\\\n|[^\n])*|/\*.*?(?:\*/|\Z)|R"(\w*)\(.*?(?:\)\1"|\Z)"""
    r"""|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'""",
    re.DOTALL,
)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|[^\n])*", re.MULTILINE)
_SCOPE = re.compile(r"(?:inline\s+)?namespace\b\s*([\w:]*)|extern")
_ATTRIBUTE = re.compile(
    r"\b(?:__launch_bounds__|__attribute__|__cluster_dims__|__maxnreg__|__declspec|decltype|requires"
    r"|alignas|_Alignas|__align__|__builtin_align__)\s*"
    r"\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\)|\[\[.*?\]\]"
)
_FUNCTION_NAME = re.compile(r"(?<![\w:~])([A-Za-z_][\w:]*+)\s*$")
_RECORD = re.compile(
    r"(?:typedef )?(struct|class|union) (?:\w+ ?\([^()]*\) ?)?(\w+)(?: final)? ?(?::.*)?"
)
_ACCESS = re.compile(r"\b(public|private|protected)\s*:")
_PUNCTUATION = re.compile(r"<<|->|[<>=!]=|[()<>\[\]{},=]")
_FENCE = re.compile(r"#\s*(?:ifndef\s+HANDRAIL\b|if\s*!\s*defined\s*\(?\s*HANDRAIL\b|if\s+0\b)")


class Definition(NamedTuple):
    name: str
    """Of a function, with its namespaces; "" for anything else."""
    head: str
    """The text before the body, on one line."""
    text: str
    line: int
    scope: str = ""
    """Its namespaces."""
    owner: str = ""
    """The class that it is a member of, with the classes around that."""
    start: int = 0
    """Where `text` is in the file's."""
    is_unnamed: bool = False
    """Whether one of its namespaces is."""


class Declared(NamedTuple):
    """A function's parameters, as the text has them."""

    parameters: list[str]
    uncertain: set[str]
    """Names that may mean something else at the file's end, such as a template's parameters."""
    generic: list[str]
    """The template's parameters, in order."""
    prototype: Callable[[], list[str]] = list
    """Gives the parameters of a declaration with no body."""


def _blank(match: re.Match[str]) -> str:
    return re.sub(r"[^\n]", " ", match[0])


def uncommented(content: bytes) -> str:
    """Lines keep their places."""
    return _NOT_CODE.sub(lambda m: _blank(m) if m[0][0] == "/" else m[0], decode(content))


def unfenced(content: bytes) -> str:
    """The text without comments, and without what `#ifndef HANDRAIL` hides. Lines keep place."""
    lines = []
    hidden: list[bool] = []
    for line in uncommented(content).split("\n"):
        directive = re.match(r"\s*#\s*(if|el|endif|)", line)
        if directive and directive[1] == "if":
            hidden.append(bool(_FENCE.search(line)))
        elif directive and directive[1] and hidden:
            hidden[-1:] = [False] if directive[1] == "el" else []
        lines.append("" if any(hidden) else line)
    return "\n".join(lines)


def definitions(text: str) -> Iterator[Definition]:
    """Whatever stands at namespace level in `text`, which comes from `unfenced`."""
    return _split(_DIRECTIVE.sub(_blank, _NOT_CODE.sub(_blank, text)), Definition("", "", "", 1))


def _split(code: str, around: Definition) -> Iterator[Definition]:
    scopes: list[str | None] = [around.scope or None]
    start = depth = counted = 0
    line, head_end = around.line, None
    for mark in re.finditer(r"[{};]", code):
        if mark[0] == "{" and depth == 0:
            head = code[start : mark.start()]
            if scope := _SCOPE.fullmatch(head.strip()):
                scopes.append(scope[1])
                start = mark.end()
                continue
            head_end = mark.start() if head.count("(") <= head.count(")") else None
        depth += {"{": 1, "}": -1, ";": 0}[mark[0]]
        if depth < 0:
            depth, start, scopes = 0, mark.end(), scopes[:-1]
        elif depth == 0 and (mark[0] == ";" or head_end is not None):  # Not in a default argument.
            head = code[start : head_end if mark[0] == "}" else mark.start()]
            first = start + len(head) - len(head.lstrip())
            line, counted = line + code.count("\n", counted, first), first
            head, namespace = " ".join(head.split()), "::".join(filter(None, scopes))
            name = function_in(head)[0]
            name = name and "::".join(filter(None, [namespace, around.owner, name]))
            text, place = code[first : mark.end()], around.start + first
            yield Definition(name, head, text, line, namespace, around.owner, place, "" in scopes)
            start = mark.end()


def plain(head: str) -> str:
    """With blanks for its attributes."""
    return _ATTRIBUTE.sub(_blank, head)


def function_in(head: str) -> tuple[str, int]:
    """The name of the function that `head` declares, and where its parameters open; or "" and 0."""
    if "(" not in head or re.search(r"\boperator\b", head):
        return "", 0
    head, opened = plain(head), ""
    for mark in _PUNCTUATION.finditer(head):
        if not opened and mark[0] in ("(", "="):
            found = _FUNCTION_NAME.search(head, 0, mark.start()) if mark[0] == "(" else None
            is_record = _RECORD.fullmatch(" ".join(head[_after_template(head) :].split()))
            is_pointer = head[mark.end() :].lstrip().startswith(("*", "&"))  # int (*f)(int)
            return (found[1], mark.start()) if found and not (is_record or is_pointer) else ("", 0)
        opened = _nested(opened, mark[0])
    return "", 0


def _after_template(head: str) -> int:
    return spans(head, head.index("<"))[-1].stop + 1 if re.match(r"template\s*<.*>", head) else 0


def with_members(found: Iterable[Definition]) -> Iterator[Definition]:
    """Adds the public static members of each class that is no template."""
    for each in found:
        record = each.text.endswith("}") and _RECORD.fullmatch(" ".join(plain(each.head).split()))
        if not record or "static" not in each.text:
            yield each
            continue
        opening = each.text.index("{") + 1
        around = each._replace(
            owner="::".join(filter(None, [each.owner, record[2]])),
            line=each.line + each.text.count("\n", 0, opening),
            start=each.start + opening,
        )
        members = _split(_public(each.text[opening:-1], record[1] != "class"), around)
        yield from (x for x in with_members(members) if re.search(r"\bstatic\b", x.head))


def _public(body: str, is_public: bool) -> str:
    """A class's body, with blanks for its labels and for what is not public."""
    parts, start = [], 0
    for label in _ACCESS.finditer(body + " public:"):
        part = body[start : label.start()]
        if part.count("{") == part.count("}"):  # Otherwise it is a nested class's.
            parts += [part if is_public else re.sub(r"[^\n]", " ", part), _blank(label)]
            start, is_public = label.end(), label[1] == "public"
    return "".join(parts)


def launches_kernels(content: bytes) -> bool:
    """Whether `content` has a launch that no macro or condition can hide from the compiler."""
    if b"<<<" not in content:
        return False
    depth = 0
    for line in _NOT_CODE.sub(_blank, decode(content)).replace("\\\n", "").split("\n"):
        if directive := re.match(r"\s*#\s*(if|endif|)", line):
            depth += {"if": 1, "endif": -1, "": 0}[directive[1]]
        elif depth == 0 and re.search(r"(?<!operator)<<<", line):
            return True
    return False


def templates(content: bytes) -> Iterator[Definition]:
    """The templates of kernels and host functions that `content` defines."""
    if b"template" not in content:
        return
    for each in with_members(definitions(unfenced(content))):
        device_only = "__device__" in each.head and "__host__" not in each.head
        is_template = re.match(r"template ?<(?! ?>)", each.head) and each.text.endswith("}")
        if each.name and is_template and not device_only:
            yield each


class Declarations:
    """Finds the parameter lists in one file."""

    def __init__(self, content: bytes) -> None:
        self._code = _DIRECTIVE.sub(_blank, _NOT_CODE.sub(_blank, decode(content)))
        self._lines = [0, 0, *(found.end() for found in re.finditer("\n", self._code))]

    def find(self, name: str, line: int) -> Declared | None:
        """Of the function whose name stands on that line."""
        code, start = self._code, self._lines[min(line, len(self._lines) - 1)]
        found = re.compile(rf"[^\n]*?\b{re.escape(name)}\s*(?=\()").match(code, start)
        if not found:
            return None
        head = code[max(code.rfind(mark, 0, found.end()) for mark in ";}") + 1 : found.end()]
        generic = items(head, head.index("<")) if re.search(r"\btemplate\s*<", head) else []
        generic = [declared_name(each) for each in generic]
        return Declared(items(code, found.end()), set(generic), generic)

    def prototype(self, name: str) -> list[str]:
        found = re.search(rf"^[\w \t*]*\b{re.escape(name)}\s*(?=\([^;{{]*\)\s*;)", self._code, re.M)
        return items(self._code, found.end()) if found else []


def _nested(opened: str, mark: str) -> str:
    """The brackets that are open after `mark`."""
    if mark in (")", "]", "}") or (mark == ">" and opened.endswith("<")):
        return (opened.rstrip("<") if mark != ">" else opened)[:-1]
    if mark in ("(", "[", "{") or (mark == "<" and not opened.endswith("[")):
        return opened + mark
    return opened


def spans(text: str, start: int = 0) -> list[slice]:
    """Where each comma-separated item is, in the bracket that opens at `start`."""
    found, opened, begin = [], "", start + 1
    for mark in _PUNCTUATION.finditer(text, start):
        opened = _nested(opened, mark[0])
        if not opened or (mark[0] == "," and len(opened) == 1):
            found.append(slice(begin, mark.start()))
            begin = mark.end()
        if not opened:
            break
    return found or [slice(begin, len(text))] * bool(opened)


def items(text: str, start: int = 0) -> list[str]:
    """Those items, less their defaults."""
    return [text[each].partition("=")[0] for each in spans(text, start)]


def declared_name(item: str) -> str:
    inner = re.search(r"\(\s*[*&]\s*(?:const\s+)?(\w+)\s*[)\[]", item)  # as in int (*f)(int x)
    words = re.findall(r"[A-Za-z_]\w*", item.partition("=")[0].partition("[")[0])
    return inner[1] if inner else str(["", *words][-1])


class Slot(NamedTuple):
    """A parameter of a template, or of its function."""

    name: str
    text: str
    """Without its default."""
    default: str

    def mentions(self, names: Iterable[str]) -> bool:
        return not set(names).isdisjoint(re.findall(r"\w+", self.text))


def slots(head: str) -> tuple[list[Slot], list[Slot]]:
    """The parameters of a function template, and then those of the function."""

    def listed(start: int) -> list[Slot]:
        found = (head[each].partition("=") for each in spans(head, start))
        return [
            Slot(declared_name(text), text.strip(), default.strip())
            for text, _, default in found
            if text.strip() not in ("", "void")
        ]

    return listed(head.index("<")), listed(function_in(head)[1])
