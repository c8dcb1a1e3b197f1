"""Has a compiler evaluate constant expressions, for what debug information leaves out."""

import contextlib
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from handrail._compile.binary.object_file import ObjectFile
from handrail.errors import CompileError

T = TypeVar("T")

Compile = Callable[[str], bytes]
"""Compiles a file with this code after it, to an ELF file."""

_ANSWER = "hr_answer_"
_NO_BITS = 8
LABEL = "handrail-questions"


class Question(NamedTuple):
    expression: str
    scope: str = ""
    """The namespace in which it stands."""
    unless_macro: str = "hr_no_macro"


class Value(NamedTuple):
    """Asks for a constant, converted to a type."""

    expression: str
    type: str
    scope: str = ""
    owner: str = ""
    """The class in which it stands."""


def ask(
    compile_with: Compile, questions: Iterable[Question], qualifier: str = ""
) -> dict[Question, int]:
    """Each answer is the size of an array. What the compiler refuses is left out."""
    asked = dict(enumerate(dict.fromkeys(questions), 1))
    pieces = {number: _code(number, each, qualifier) for number, each in asked.items()}
    with contextlib.suppress(CompileError):
        symbols = ObjectFile(without_refused(compile_with, pieces)).symbols if asked else []
        return {
            asked[int(found[1])]: symbol.size - 1
            for symbol in symbols
            if (found := re.search(rf"{_ANSWER}(\d+)_", symbol.name)) and symbol.size
        }
    return {}


def evaluate(
    compile_with: Compile, values: Iterable[Value], qualifier: str = ""
) -> dict[Value, bytes]:
    """Each as it lies in memory. What is no constant is left out."""
    asked = dict(enumerate(dict.fromkeys(values), 1))
    pieces = {number: _value_code(number, each, qualifier) for number, each in asked.items()}
    with contextlib.suppress(CompileError):
        found = contents(without_refused(compile_with, pieces))
        return {x: found[name] for at, x in asked.items() if (name := f"{_ANSWER}{at}_") in found}
    return {}


def contents(binary: bytes) -> dict[str, bytes]:
    """The first value of each generated variable in an ELF file."""
    file, found = ObjectFile(binary), {}
    for symbol in file.symbols:
        if symbol.name.startswith("hr_") and 0 < symbol.section < len(file.sections):
            section = file.sections[symbol.section]
            start = section.offset + symbol.value - section.address
            is_zero = section.type == _NO_BITS or file.section_name(symbol.section) == ".nv.global"
            found[symbol.name] = (
                bytes(symbol.size) if is_zero else binary[start : start + symbol.size]
            )
    return found


def refused_in(messages: str) -> set[int]:
    return set(map(int, re.findall(rf"{LABEL}[:(](\d+)", messages)))


def without_refused(compile_with: Callable[[str], T], pieces: dict[int, str]) -> T:
    """Compiles the pieces that the compiler takes. Each calls itself line `number` of LABEL."""
    while True:
        try:
            return compile_with("".join(pieces.values()))
        except CompileError as error:
            refused = refused_in(str(error))
            if refused.isdisjoint(pieces):
                raise
            pieces = {number: x for number, x in pieces.items() if number not in refused}


def in_scope(scope: str, code: str) -> str:
    scopes = [each for each in scope.split("::") if each]
    return "".join(f"namespace {each} {{ " for each in scopes) + code + " }" * len(scopes)


def _code(number: int, question: Question, qualifier: str) -> str:
    array = f"{qualifier} char {_ANSWER}{number}_[1 + ({question.expression})];"
    return (
        f'#ifndef {question.unless_macro}\n#line {number} "{LABEL}"\n'
        f"{in_scope(question.scope, array)}\n#endif\n"
    )


def _value_code(number: int, value: Value, qualifier: str) -> str:
    name, base = f"{_ANSWER}{number}_", f" : {value.owner}" * bool(value.owner)
    code = (
        f"struct {name}in{base} {{ static constexpr {value.type} hr_v = {value.expression}; }}; "
        f'extern "C" {{ {qualifier} auto {name} = {name}in::hr_v; }}'
    )
    return f'#line {number} "{LABEL}"\n{in_scope(value.scope, code)}\n'
