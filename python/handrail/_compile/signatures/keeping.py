"""Keeps what a compiler would drop as unused: static and inline functions, constants, variables.

The text suggests names, and a line after the source takes the address of each. Types come from the
debug information of those pointers. A line that the compiler refuses is left out.
"""

import collections
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from handrail._compile.signatures import questions
from handrail._compile.source import outline
from handrail._compile.tools.workspace import Unit, Workspace
from handrail._types.model import KEPT
from handrail.errors import CompileError

T = TypeVar("T")

_MAY_HAVE_ANY = re.compile(
    rb"\b(?:static|inline|__(?:force)?inline__|constexpr|namespace\s*\{)|^[ \t]*const\b",
    re.MULTILINE,
)
_INLINE = {"inline", "__inline", "__inline__", "__forceinline__", "constexpr"}
_NOT_ON_HOST = {"__global__", "__constant__", "__shared__", "__managed__"}
_NEVER = {"template", "typedef", "using", "friend", "thread_local", "__thread", "_Thread_local"}
_NEVER |= {"operator", "consteval", "static_assert", "_Static_assert", "namespace"}
_QUALIFYING_MACRO = re.compile(
    r"^[ \t]*#[ \t]*define[ \t]+(\w+)[ \t]+(.*(?:static|inline|constexpr|__[a-z]+__).*)",
    re.MULTILINE,
)
_VISIBLE = '__attribute__((used, visibility("default")))'


class Kept(NamedTuple):
    symbol: str
    """Of the pointer to it."""
    name: str
    kind: str
    """One of "function", "constant" and "variable"."""
    file: str
    definition: outline.Definition

    def is_blamed_by(self, messages: str) -> bool:
        first = self.definition.line
        named = re.findall(rf"{re.escape(Path(self.file).name)}[:(](\d+)", messages)
        return any(0 <= int(each) - first <= self.definition.text.count("\n") for each in named)


def candidates(space: Workspace, index: int) -> list[Kept]:
    """Of a source, and of the headers that are beside it or that it names in quotes."""
    if space.request.extension:
        return []
    source, texts = space.sources[index], space.own_texts(index)
    quoted = set(map(os.fsdecode, re.findall(rb'#\s*include\s*"([^"\n]+)"', source.text)))
    near = {
        each.path: each.text
        for each in space.includes[index].headers
        if each.name in quoted or Path(each.path).parent == Path(source.folder).resolve()
    }
    files = {source.path: source.text} | near
    files = {path: text for path, text in files.items() if _MAY_HAVE_ANY.search(text)}
    macros: dict[str, set[str]] = {}
    for text in texts.values() if files else ():
        for name, body in _QUALIFYING_MACRO.findall(text.decode("latin-1")):
            macros.setdefault(name, set()).update(re.findall(r"\w+", body))
    found = (
        (name, kind, os.path.realpath(path), each)
        for path, text in files.items()
        for each in outline.with_members(outline.definitions(outline.unfenced(text)))
        for name, kind in _declared(each, macros, source.language == "c")
    )
    return [Kept(f"{KEPT}{index}_{number}", *each) for number, each in enumerate(found, 1)]


def _declared(
    definition: outline.Definition, macros: dict[str, set[str]], is_c: bool
) -> Iterator[tuple[str, str]]:
    head = outline.plain(definition.head)
    opening = outline.function_in(head)[1]
    words = set(re.findall(r"\w+", head[:opening] if opening else head.partition("=")[0]))
    words = words.union(*(macros.get(each, ()) for each in words))
    if words & (_NEVER | _NOT_ON_HOST) or ("__device__" in words and "__host__" not in words):
        return
    is_private = "static" in words or definition.is_unnamed
    if opening:
        if definition.text.endswith("}") and (is_private or words & _INLINE):
            yield definition.name, "function"
        return
    is_constant = "constexpr" in words or ("const" in words and not is_c)
    has_value = "=" in head or definition.text.endswith("}")
    if "extern" in words or not (is_private or is_constant or "inline" in words):
        return
    if definition.owner and not has_value:  # Its definition is elsewhere, and is exported.
        return
    if re.fullmatch(r"[\w ]*\b(struct|class|union|enum)( \w+)? ?(:[^=]*)?", head):
        return
    for item in outline.items(f"({head})"):
        if name := outline.declared_name(item):
            scoped = "::".join(filter(None, [definition.scope, definition.owner, name]))
            yield scoped, "constant" if is_constant else "variable"


def _pointer(kept: Kept, is_c: bool, is_overloaded: bool) -> str:
    symbol, name, kind, _, definition = kept
    if is_c:
        # C has no code for an inline function until a declaration asks for it.
        is_inline = kind == "function" and not re.search(r"\bstatic\b", definition.head)
        asking = f"extern __typeof__({name}) {name}; " * is_inline
        return f"{asking}{_VISIBLE} __typeof__({name}) *{symbol} = &{name};"
    before, address = "", f"&::{name}"
    if kind == "function" and (is_overloaded or not definition.owner):  # A header may overload it.
        listed = outline.items(definition.head, outline.function_in(definition.head)[1])
        # nvcc goes on after an unknown type in an alias, so one run finds all such lines.
        before = (
            f"template <class R> using {symbol}_t = R (*)({', '.join(listed)}); "
            f"template <class R> constexpr {symbol}_t<R> {symbol}_of({symbol}_t<R> hr_function) "
            "{ return hr_function; } "
        )
        address = f"{symbol}_of({address})"
    elif definition.owner and kind == "constant" and "[" not in definition.head:
        before, address = (
            f"const auto {symbol}_copy = ::{name}; ",
            f"&{symbol}_copy",
        )  # It may have no address.
    return questions.in_scope(
        definition.scope, f'{before}extern "C" {{ {_VISIBLE} auto *{symbol} = {address}; }}'
    )


def with_pointers(
    compile_unit: Callable[[Unit], T], unit: Unit, kept: Sequence[Kept], is_c: bool
) -> T:
    """Compiles host code, with a pointer to each."""
    counts = collections.Counter(each.name for each in kept)
    pieces = (_pointer(each, is_c, counts[each.name] > 1) for each in kept)
    return _with_pieces(compile_unit, unit, dict(zip(kept, pieces, strict=True)))


def with_copies(compile_unit: Callable[[Unit], T], unit: Unit, kept: Iterable[Kept]) -> T:
    """Compiles device code, with a copy of each constant. A kernel's file has no other memory."""
    pieces = {
        each: f'extern "C" {{ __device__ auto {each.symbol} = ::{each.name}; }}'
        for each in kept
        if each.kind == "constant"
        and not re.search(r"[\[*]", each.definition.head.partition("=")[0])
    }
    return _with_pieces(compile_unit, unit, pieces)


def _with_pieces(compile_unit: Callable[[Unit], T], unit: Unit, pieces: dict[Kept, str]) -> T:
    numbered = dict(enumerate(pieces, 1))
    while numbered:
        lines = (f'#line {at} "{questions.LABEL}"\n{pieces[x]}\n' for at, x in numbered.items())
        try:
            return compile_unit(unit._replace(after=unit.after + "".join(lines)))
        except CompileError as error:
            errors = "\n".join(re.findall(r".*\b[Ee]rror\b.*", str(error)))
            refused = questions.refused_in(errors).intersection(numbered) or {
                at for at, each in numbered.items() if each.is_blamed_by(errors)
            }  # Some code compiles only once it is inlined.
            numbered = {at: each for at, each in numbered.items() if refused and at not in refused}
    return compile_unit(unit)


def linked(build: Callable[[dict[int, list[Kept]]], T], kept: dict[int, list[Kept]]) -> T:
    """Builds a library. A function that nothing calls may need a symbol that nothing defines."""
    for attempt in range(2):
        if not any(each.kind == "function" for listed in kept.values() for each in listed):
            break
        try:
            return build(kept)
        except CompileError as error:
            said = str(error)
            if not re.search("undefined reference to |multiple definition of ", said):
                raise
        functions = [x for listed in kept.values() for x in listed if x.kind == "function"]
        dropped = {x for x in functions if x.is_blamed_by(said) and not attempt} or set(functions)
        kept = {at: [x for x in listed if x not in dropped] for at, listed in kept.items()}
    return build(kept)
