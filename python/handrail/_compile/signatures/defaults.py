"""Default arguments, which debug information leaves out.

The text says where they are. A literal is read from there, and the compiler evaluates the rest.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from handrail._compile.signatures.questions import Value
from handrail._compile.source import outline
from handrail._types.model import CType, Default, Parameter, Signature

_MAY_HAVE_ONE = re.compile(rb"(?<![=!<>+*/|&^%-])=(?!=)[^;]{0,400}?[,)]")
_INTEGER = re.compile(r"([-+]?(?:0|[1-9]\d{0,8}))[lL]*")
_REAL = re.compile(r"([-+]?(?:\d+\.\d*|\.\d+|\d+(?=[eE]))(?:[eE][-+]?\d+)?)([fF]?)")
_STRING = re.compile(r'"([^"\\]*)"')
_NULL = ("nullptr", "NULL", "0", "{}")
_UNKNOWN = object()


class _Written(NamedTuple):
    """One declaration of a function."""

    types: tuple[str, ...]
    """Each parameter's words, less its name."""
    defaults: tuple[str, ...]
    definition: outline.Definition
    file: str


def added(
    signatures: Sequence[Signature],
    texts: Mapping[str, bytes],
    uncertain: set[str],
    evaluate: Callable[[Iterable[Value]], Mapping[Value, bytes]],
) -> list[Signature]:
    """`texts` are the files that one source reaches, by their real paths.

    `uncertain` are the macros that may mean something else at its end.
    """
    written = _declarations(texts, {each.name for each in signatures})
    found = [list(_texts(each, written.get(each.name, []))) for each in signatures]
    asked = [value for each in found for _, _, value in each if isinstance(value, Value)]
    answers = evaluate(asked) if asked else {}
    done = []
    for signature, listed in zip(signatures, found, strict=True):
        defaults: list[Default] = []
        for name, text, value in reversed(listed):  # As in C++, only the last ones can have them.
            value = answers.get(value, _UNKNOWN) if isinstance(value, Value) else value
            is_certain = uncertain.isdisjoint(re.findall(r"\w+", text))
            if not (is_certain and isinstance(value, int | float | str | bytes | None)):
                break
            defaults.insert(0, Default(name, text, value))
        done.append(signature._replace(defaults=tuple(defaults)) if defaults else signature)
    return done


def _declarations(texts: Mapping[str, bytes], names: set[str]) -> dict[str, list[_Written]]:
    short = {name.rpartition("::")[2].encode(errors="replace") for name in names}
    naming = {x: text for x, text in texts.items() if short & set(re.findall(rb"\w+", text))}
    if not any(map(_MAY_HAVE_ONE.search, naming.values())):
        return {}
    found: dict[str, list[_Written]] = {}
    for path, content in naming.items():
        text = outline.unfenced(content)
        for each in outline.with_members(outline.definitions(text)):
            if each.name not in names:
                continue
            places = outline.spans(each.text, outline.function_in(each.text)[1])
            whole = text[each.start : each.start + len(each.text)]  # It has the strings too.
            parts = [whole[place].partition("=") for place in places]
            types = tuple(_type_words(declared) for declared, _, _ in parts)
            defaults = tuple(default.strip() for _, _, default in parts)
            found.setdefault(each.name, []).append(_Written(types, defaults, each, path))
    return found


def _type_words(declared: str) -> str:
    """Alike for two declarations of one parameter. Only a const that is pointed to counts."""
    is_array, declared = "[" in declared, declared.partition("[")[0]
    pointed_to = declared if is_array else "".join(re.findall(r".*[*&]", declared, re.DOTALL))
    words = re.findall(r"\w+|[*&]", re.sub(r"\b(const|(__)?restrict(__)?)\b", "", declared))
    has_name = len(words) > 1 and words[-1] not in ("*", "&", "int", "char", "short", "long")
    name = outline.declared_name(declared) if has_name else ""
    words = [*re.findall(r"\bconst\b", pointed_to), *words, *["*"] * is_array]
    return " ".join(each for each in words if each != name)


def _texts(signature: Signature, written: list[_Written]) -> Iterator[tuple[str, str, object]]:
    """Each parameter's name, its default's text, and its value or the question for that."""
    written = [each for each in written if len(each.types) == len(signature.parameters)]
    before = [
        x for x in written if x.file == signature.file and x.definition.line <= signature.line
    ]
    own = before[-1] if before else None
    if own is None or signature.line > own.definition.line + own.definition.text.count("\n"):
        return  # A macro has made it.
    same = [each for each in written if each.types == own.types]
    is_template = signature.template_arguments and own.definition.head.startswith("template")
    generic = outline.slots(own.definition.head)[0] if is_template else []
    given = outline.items(signature.template_arguments) if generic else []
    arguments = {slot.name: each.strip() for slot, each in zip(generic, given, strict=False)}
    for position, parameter in enumerate(signature.parameters):
        # Where declarations differ, a condition chooses among them.
        stated = {each.defaults[position]: each for each in same if each.defaults[position]}
        if len(stated) != 1:
            yield parameter.name, "", _UNKNOWN
            continue
        text, declaration = stated.popitem()
        expression = re.sub(r"\w+", lambda word: arguments.get(word[0], word[0]), text)
        value = _value(parameter, text if '"' in text else expression, declaration.definition)
        yield parameter.name, text if '"' in text else " ".join(text.split()), value


def _value(parameter: Parameter, text: str, declaration: outline.Definition) -> object:
    ctype = parameter.type
    if ctype.kind == "reference" and ctype.target and ctype.target.const:
        ctype = ctype.target
    if ctype.kind in ("pointer", "stream"):
        string = _STRING.fullmatch(text)
        is_null = text in _NULL or re.fullmatch(r"(\(cudaStream_t\) ?0|cudaStreamDefault)", text)
        return None if is_null else string[1] if string else _UNKNOWN
    if ctype.kind == "number" and (literal := _literal(ctype, text)) is not None:
        return literal
    if ctype.kind not in ("number", "struct") or (ctype.has_pointers and text != "{}"):
        return _UNKNOWN
    name = ctype.spelling if ctype.identity in (ctype.dtype, "char") else ctype.identity
    return Value(text.replace("\n", " "), name, declaration.scope, declaration.owner)


def _literal(ctype: CType, text: str) -> int | float | None:
    if ctype.enumerators:
        scope, _, name = text.rpartition("::")
        is_its_own = not scope or f"::{ctype.identity}".endswith(f"::{scope}")
        return dict(ctype.enumerators).get(name) if is_its_own else None
    is_real = "float" in ctype.dtype or "complex" in ctype.dtype
    if text in ("true", "false"):
        return text == "true"
    if found := _INTEGER.fullmatch(text):
        value, bits = int(found[1]), 1 if ctype.dtype == "bool" else 8 * ctype.size
        is_signed = ctype.dtype.startswith("int")
        fits = -(1 << bits - 1) <= value < 1 << bits - 1 if is_signed else 0 <= value < 1 << bits
        return value if fits or is_real else None
    # A float's literal is rounded to a float before it becomes a double.
    found = _REAL.fullmatch(text)
    return float(found[1]) if found and is_real and (ctype.size <= 4 or not found[2]) else None
