"""A .pyi file that describes what hr.load gives for a build."""

import keyword
from collections.abc import Iterator
from typing import NamedTuple

from handrail._call.cells import types_in
from handrail._compile.products import Build, Template
from handrail._compile.source import outline
from handrail._types.model import CType, Global, Signature

_START = '''\
"""Made by `handrail inspect --stubs`. Use it as: mod = cast("NAME.Module", hr.load(...))"""

from collections.abc import Callable
from typing import Any, overload

import handrail as hr
'''
_NUMBERS = ("bool", "int", "float", "complex")


class _Form(NamedTuple):
    parameters: list[tuple[str, str, bool]]
    """Each one's name and annotation, and whether it has a default."""
    result: str
    declaration: str


def _value(ctype: CType) -> str:
    """What Python gets for one."""
    if ctype.kind == "number":
        return next(each for each in _NUMBERS if each in ctype.dtype)
    if ctype.kind == "pointer" and ctype.target:
        is_text = ctype.target.const and ctype.target.identity == "char"
        return "str | None" if is_text else "hr.Cell | None"
    others = {
        "void": "None",
        "struct": "dict[str, Any]",
        "reference": "hr.Cell",
        "stream": "hr.Cell",
    }
    return others.get(ctype.kind, "Any")


def _argument(ctype: CType) -> str:
    if ctype.kind == "number" and "Object_t" not in ctype.spelling:
        return f"{_value(ctype)} | hr.Cell"
    is_function = ctype.target and ctype.target.prototype
    return "Callable[..., Any] | hr.Cell | None" if is_function else "Any"


def _of_signature(signature: Signature) -> _Form:
    optional = {each.parameter for each in signature.defaults}
    parameters = [(x.name, _argument(x.type), x.name in optional) for x in signature.parameters]
    return _Form(parameters, _value(signature.result), str(signature))


def _of_template(template: Template) -> _Form:
    slots = outline.slots(template.declaration)[1]
    parameters = [(each.name, "Any", bool(each.default)) for each in slots]
    is_plain = len({x.name for x in slots}) == len(slots) and not any(
        "..." in x.text for x in slots
    )
    anything = [("*arguments", "Any", False)]
    return _Form(parameters if is_plain else anything, "Any", template.declaration)


def _method(form: _Form) -> str:
    names = [name for name, _, _ in form.parameters]
    listed = ["self_" if "self" in names else "self"]
    for name, annotation, is_optional in form.parameters:
        listed.append(
            f"{name}{'_' * keyword.iskeyword(name)}: {annotation}{' = ...' * is_optional}"
        )
    by_position = max((at + 1 for at, x in enumerate(names) if keyword.iskeyword(x)), default=0)
    listed.insert(by_position + 1, "/")
    return f"def __call__({', '.join(listed)}) -> {form.result}:"


def _function(title: str, forms: list[_Form]) -> Iterator[str]:
    distinct: dict[str, list[str]] = {}
    for each in forms:
        distinct.setdefault(_method(each), []).append(each.declaration)
    yield f"\nclass {title}(hr.Function):"
    for method, declarations in distinct.items():
        yield from ["    @overload"] * (len(distinct) > 1)
        yield f"    {method}"
        yield f"        {chr(10).join(dict.fromkeys(declarations))!r}"


def _global(variable: Global) -> str:
    ctype = variable.type
    if not (ctype.const or variable.content):
        return "hr.Cell"
    return _value(ctype)


def _is_name(name: str) -> bool:
    return all(each.isidentifier() and not keyword.iskeyword(each) for each in name.split("::"))


def text(build: Build) -> str:
    signatures = [each for binary in build.binaries for each in binary.signatures]
    members: dict[str, str] = {}
    for ctype in (each for each in types_in(signatures) if not each.foreign):
        scopes = [ctype.identity.rpartition("::")[0], ctype.identity]
        for name, _ in ctype.enumerators:
            members |= {f"{each}::{name}".removeprefix("::"): "int" for each in scopes}
    members |= {x.name: _global(x) for binary in build.binaries for x in binary.globals}
    forms: dict[str, list[_Form]] = {}
    for signature in (each for each in signatures if not each.template_arguments):
        forms.setdefault(signature.name, []).append(_of_signature(signature))
    for template in build.templates:
        forms.setdefault(template.name, []).append(_of_template(template))
    lines = [
        '# mypy: disable-error-code="override, overload-cannot-match, overload-overlap"',
        _START.rstrip(),
    ]
    for number, name in enumerate(filter(_is_name, forms)):
        members[name] = f"_Function{number}"
        lines += _function(members[name], forms[name])
    return "\n".join([*lines, *_scope("Module", {k: v for k, v in members.items() if _is_name(k)})])


def _scope(title: str, members: dict[str, str]) -> Iterator[str]:
    inner: dict[str, dict[str, str]] = {}
    for name, annotation in members.items():
        first, _, rest = name.partition("::")
        if rest and first not in members:
            inner.setdefault(first, {})[rest] = annotation
    titles = {name: f"_{title.lstrip('_')}_{name}" for name in inner}
    for name, inside in inner.items():
        yield from _scope(titles[name], inside)
    yield f"\nclass {title}(hr.{'Module' if title == 'Module' else 'Namespace'}):"
    own = {name: each for name, each in members.items() if "::" not in name} | titles
    yield from [f"    {name}: {each}" for name, each in own.items()] or ["    ..."]
