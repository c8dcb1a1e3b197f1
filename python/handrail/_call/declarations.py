"""What `declare` adds to a prototype, and the two together as the extension needs them."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from types import SimpleNamespace
from typing import TYPE_CHECKING, NamedTuple

from handrail._call.access import with_access
from handrail._call.cells import default_of
from handrail._call.statuses import success_of
from handrail._types.model import CType, Parameter, Signature
from handrail.errors import ArgumentError

if TYPE_CHECKING:
    from handrail._call.formulas import Formula


class Choice(NamedTuple):
    key: int
    type: CType


class Typing(NamedTuple):
    """The types that a void pointer stands for, by the value of a formula."""

    parameter: str
    key: str
    choices: tuple[Choice, ...]


class Declaration(NamedTuple):
    sizes: tuple[tuple[str, str], ...] = ()
    reads: frozenset[str] = frozenset()
    writes: frozenset[str] = frozenset()
    device: frozenset[str] = frozenset()
    host: frozenset[str] = frozenset()
    typings: tuple[Typing, ...] = ()
    column_major: str = ""
    """A formula that says whether a call takes Fortran-contiguous arrays."""
    destroys: bool = False
    """Whether it destroys the handle that is its one parameter."""

    def extended(self, sizes: object, **lists: object) -> "Declaration":
        """This declaration with more added, from the arguments of `declare`."""
        if not isinstance(sizes, Mapping) or not all(
            isinstance(size, str | Integral) for size in sizes.values()
        ):
            raise ArgumentError('sizes must map parameters to formulas, as in {"a": "m*k"}.')
        merged = self._replace(
            sizes=(*self.sizes, *((name, _formula(name, size)) for name, size in sizes.items())),
            **{key: getattr(self, key) | _names(key, names) for key, names in lists.items()},
        )
        if both := merged.device & merged.host:
            raise ArgumentError(f"{min(both)} is in both device and host. Keep it in one.")
        return merged


def _formula(name: str, size: str | Integral) -> str:
    if not isinstance(size, str) and abs(int(size)) >= 1 << 63:
        raise ArgumentError(f"The size of {name} does not fit 64 bits. Give a count of elements.")
    return str(size)


def _names(key: str, names: object) -> frozenset[str]:
    listed = [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
    if not all(isinstance(name, str) for name in listed):
        raise ArgumentError(f'{key} must list parameter names, as in {key}=["x"].')
    return frozenset(map(str, listed))


def _check(signature: Signature, declared: Declaration) -> None:
    types = {each.name: each.type for each in signature.parameters}
    unknown = [
        name
        for name in (*dict(declared.sizes), *declared.device, *declared.host)
        if name not in types or not types[name].target
    ]
    for name in (*declared.reads, *declared.writes):
        first, *path = name.split(".")
        if first not in types or not with_access(types[first], path, const=True):
            unknown.append(name)
    if unknown:
        raise ArgumentError(f"declare names {unknown[0]}, which is not a pointer of {signature}.")


def _compiled(text: str, signature: Signature, name: str) -> "Formula":
    from handrail._call.formulas import compile_formula

    return compile_formula(text, signature, name)


def _type(parameter: Parameter, declared: Declaration) -> CType:
    """With the declared access of its fields. A longer name overrides one that contains it."""
    ctype = parameter.type
    for name in sorted(declared.reads | declared.writes):
        first, *path = name.split(".")
        if first == parameter.name and (path or not ctype.target):
            ctype = with_access(ctype, path, const=name not in declared.writes) or ctype
    return ctype


def _parameter(
    parameter: Parameter, signature: Signature, declared: Declaration
) -> SimpleNamespace:
    name = parameter.name
    sizes = [(text, False) for each, text in declared.sizes if each == name]
    sizes += [(parameter.extent, True)] if parameter.extent else []  # `float x[4]` may be NULL
    defaults = (each for each in signature.defaults if each.parameter == name)
    typing = next((each for each in declared.typings if each.parameter == name), None)
    return SimpleNamespace(
        name=name,
        type=_type(parameter, declared),
        access="writes" if name in declared.writes else "reads" if name in declared.reads else "",
        residence="device" if name in declared.device else "host" if name in declared.host else "",
        sizes=tuple(
            SimpleNamespace(text=text, least=_compiled(text, signature, name), allows_null=null)
            for text, null in sizes
        ),
        key=_compiled(typing.key, signature, name) if typing else None,
        choices=typing.choices if typing else (),
        default=next(((default_of(each, parameter),) for each in defaults), None),
    )


def declared_signature(
    signature: Signature, declared: Declaration, bound: bool = False
) -> SimpleNamespace:
    """An hri_signature, for ext/call/signature.c to read."""
    _check(signature, declared)
    order = declared.column_major
    return SimpleNamespace(
        name=signature.name,
        symbol=signature.symbol,
        declaration=str(signature),
        result=signature.result,
        parameters=tuple(_parameter(each, signature, declared) for each in signature.parameters),
        is_kernel=signature.kernel,
        is_bound=bound,
        success=success_of(signature.result) if bound else None,
        column_major=_compiled(order, signature, "") if order else None,
        destroys=declared.destroys and len(signature.parameters) == 1,
    )
