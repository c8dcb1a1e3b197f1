"""A function as `inspect.signature` shows it."""

import inspect
import keyword
from collections.abc import Iterator
from typing import Any, NamedTuple

from handrail._call.cells import default_of
from handrail._call.overloads import Overloads
from handrail._types.model import Signature

_Parameter = inspect.Parameter
_ANYTHING = inspect.Signature(
    [
        _Parameter("arguments", _Parameter.VAR_POSITIONAL),
        _Parameter("named", _Parameter.VAR_KEYWORD),
    ]
)


class _Entry(NamedTuple):
    name: str
    annotation: str
    default: Any


class _Expression(str):
    """A default argument that has no value until there is an instance."""

    __slots__ = ()
    __repr__ = str.__str__


def _entries(signature: Signature) -> Iterator[_Entry]:
    defaults = {each.parameter: each for each in signature.defaults}
    for each in signature.parameters:
        default = defaults.get(each.name)
        value = default_of(default, each) if default else _Parameter.empty
        yield _Entry(each.name, each.type.spelling, value)


def _forms(overloads: Overloads) -> Iterator[tuple[list[_Entry], str]]:
    for each in overloads.listed:
        yield list(_entries(each.signature)), each.signature.result.spelling
    for _, slots in overloads.template.slots if overloads.template else ():
        if any("..." in each.text for each in slots):
            yield [_Entry("...", "", None)], ""
            continue
        yield (
            [
                _Entry(name, text.removesuffix(name).strip(), _Expression(x) or _Parameter.empty)
                for name, text, x in slots
            ],
            "",
        )


def _annotation(spellings: list[str]) -> Any:
    return " | ".join(dict.fromkeys(spellings)) if all(spellings) else _Parameter.empty


def signature_of(overloads: Overloads) -> inspect.Signature:
    """Annotations are C types. Overloads whose parameters have other names take anything."""
    forms = list(_forms(overloads))
    names = [each.name for each in forms[0][0]]
    if any([each.name for each in entries] != names for entries, _ in forms):
        return _ANYTHING
    # One that is called `in` or `lambda` cannot be named in a call, nor can those before it here.
    unnamed = max((at + 1 for at, name in enumerate(names) if keyword.iskeyword(name)), default=0)
    try:
        parameters = [
            _Parameter(
                name + "_" * keyword.iskeyword(name),
                _Parameter.POSITIONAL_ONLY if at < unnamed else _Parameter.POSITIONAL_OR_KEYWORD,
                default=forms[0][0][at].default,
                annotation=_annotation([entries[at].annotation for entries, _ in forms]),
            )
            for at, name in enumerate(names)
        ]
        result = _annotation([spelling for _, spelling in forms])
        return inspect.Signature(parameters, return_annotation=None if result == "void" else result)
    except ValueError:  # A template has a pack, or parameters with no names.
        return _ANYTHING
