"""The order in which a call prefers the functions of one name.

Nothing here says what a parameter accepts. The extension's conversions decide that, and a call goes
to the nearest function that they let it.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from handrail import _native
from handrail._call.escapes import Strided
from handrail._frameworks import is_a, offers
from handrail._types.model import CType, Signature
from handrail.errors import ArgumentError

_EXACT, _WIDENED, _CONVERTED, _FAR = 0, 1, 3, 9
UNRELATED = 1 << 20
_PYTHON_NUMBERS = {"int": "int32", "long": "int64", "float": "float64", "complex": "complex128"}
_NUMBER_GROUPS = ("bool", "int", "float", "complex")
_PAIRS = {"complex64": "float32", "complex128": "float64"}


class Argument(NamedTuple):
    """All that ranking knows of a value. The key in ext/call/choice.c must determine it."""

    form: Literal["array", "number", "cell", "text", "none", "other"]
    name: str
    """A dtype, one of _PYTHON_NUMBERS, the identity of a cell's type, or else a class."""
    refusal: ArgumentError | None = None
    """Why it cannot be read, if it is meant as an array, as a tracer is."""

    def __str__(self) -> str:
        return {"array": "{} array", "cell": "cell of {}"}.get(self.form, "{}").format(self.name)


def _argument(value: Any, name: str) -> Argument:
    match value:
        case bool():
            return Argument("number", "bool")
        case int():
            return Argument("number", "int" if -(1 << 31) <= value < 1 << 31 else "long")
        case float():
            return Argument("number", "float")
        case str() | bytes():
            return Argument("text", "str")
        case None:
            return Argument("none", "None")
        case list() | tuple() | dict():
            return Argument("other", type(value).__name__)
        case _native.Cell():
            return Argument("cell", value._type.identity)
        case Strided():
            value = value._array
    if type(value) is complex:
        return Argument("number", "complex")
    try:
        dtype = _native.dtype_of(value, name)
    except ArgumentError as error:
        is_array = not isinstance(value, type) and offers(value, "ndim")
        return Argument("other", type(value).__name__, error if is_array else None)
    if dtype is None:
        return Argument("other", "structured array")
    return Argument("number" if is_a(value, "numpy", "generic") else "array", dtype)


class Arguments(NamedTuple):
    positional: tuple[Argument, ...]
    named: tuple[tuple[str, Argument], ...]

    @staticmethod
    def of(positional: Sequence[Any], named: Mapping[str, Any]) -> "Arguments":
        return Arguments(
            tuple(_argument(each, "An argument") for each in positional),
            tuple((name, _argument(each, name)) for name, each in named.items()),
        )

    @property
    def refusals(self) -> list[ArgumentError]:
        listed = (*self.positional, *(each for _, each in self.named))
        return [each.refusal for each in listed if each.refusal]

    def ordered(
        self, names: Sequence[str], optional: Collection[str] = ()
    ) -> list[Argument | None] | None:
        """In the order of the parameters `names`; None if the call does not fill exactly those."""
        rest, named = names[len(self.positional) :], dict(self.named)
        if len(self.positional) > len(names) or not set(rest) - set(optional) <= set(named) <= set(
            rest
        ):
            return None
        return [*self.positional, *map(named.get, rest)]

    def distance(self, signature: Signature) -> int:
        """The lower, the more it is preferred. A template comes just before UNRELATED."""
        ordered = self.ordered(
            [each.name for each in signature.parameters],
            [each.parameter for each in signature.defaults],
        )
        if ordered is None:
            return UNRELATED * UNRELATED
        total = sum(map(_distance, ordered, (each.type for each in signature.parameters)))
        return 2 * total + (None in ordered)  # One that needs no default wins a tie.

    def __str__(self) -> str:
        named = (f"{name}={each}" for name, each in self.named)
        return ", ".join([*map(str, self.positional), *named])


def _group(dtype: str) -> int:
    return next(rank for rank, name in enumerate(_NUMBER_GROUPS) if name in dtype)


def _number_distance(name: str, ctype: CType) -> int:
    if ctype.kind != "number":
        return UNRELATED
    dtype = _PYTHON_NUMBERS.get(name, name)
    if dtype == ctype.dtype:
        return _WIDENED if ctype.enumerators else _EXACT
    given, wanted = _group(dtype), _group(ctype.dtype)
    if given > max(wanted, 1):
        return UNRELATED
    if given != wanted:
        return _FAR - (ctype.dtype in ("int32", "float64")) + 2 * abs(wanted - given)
    if ctype.size < 8 and name == "long":
        return _FAR
    return _WIDENED + ctype.dtype.startswith("u") if ctype.size >= 4 else _CONVERTED


def _array_distance(dtype: str, target: CType) -> int:
    if target.dtype == dtype:
        return target.const + (_EXACT if target.kind == "number" else _CONVERTED)
    if len(target.fields) == 2 and target.dtype == _PAIRS.get(dtype):
        return target.const + 2 * _CONVERTED
    if target.identity == "char" and dtype.endswith("int8"):
        return target.const + 2 * _CONVERTED
    return target.const + _FAR if target.kind == "void" else UNRELATED


def _distance(argument: Argument | None, ctype: CType) -> int:
    if argument is None:
        return _EXACT
    target = ctype.target if ctype.kind in ("pointer", "reference") else None
    match argument.form:
        case "array" if target:
            return _array_distance(argument.name, target)
        case "number" if target and target.const:
            return _number_distance(argument.name, target) + 2 * _FAR * (ctype.kind == "pointer")
        case "number":
            return _number_distance(argument.name, ctype)
        case "cell" if argument.name in (ctype.identity, target and target.identity):
            return _EXACT
        case "text" if target and target.identity == "char":
            return _EXACT
        case "none" if ctype.kind in ("pointer", "stream"):
            return _EXACT
        case "other" if argument.name in ("TextureObject", "SurfaceObject"):
            return _EXACT if ctype.dtype == "uint64" else UNRELATED
        case "other" if ctype.kind not in ("number", "unsupported"):
            return _CONVERTED
    return UNRELATED
