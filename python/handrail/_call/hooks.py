"""The uncommon conversions, which the extension leaves to Python. It finds them here by name."""

import numbers
import reprlib
from collections.abc import Mapping
from typing import Any

from handrail import _native
from handrail._call.escapes import Address, Strided
from handrail._call.fields import fields_of  # noqa: F401
from handrail._call.statuses import raise_status  # noqa: F401
from handrail._call.streams import stream_of  # noqa: F401
from handrail._frameworks import is_a
from handrail._frameworks.stand_in import StandIn
from handrail._types import unions
from handrail._types.model import CType
from handrail._types.records import check_records  # noqa: F401
from handrail.errors import ArgumentError


def describe(value: Any) -> str:
    """What a refused argument is, without reading any array."""
    if value is None or isinstance(value, _native.Cell | Strided | Address):
        return repr(value)
    if isinstance(value, int) and value.bit_length() > 128:
        return "a huge int"
    if isinstance(value, int | float | complex | str) or is_a(value, "numpy", "number"):
        return f"the {type(value).__name__} {reprlib.repr(value)}"
    if isinstance(value, type):
        return f"the class {value.__name__}"
    if isinstance(value, _native.Function):
        return "a function"
    if isinstance(value, StandIn):
        return "a traced array"
    if hasattr(value, "shape") and hasattr(value, "dtype"):
        return f"an array of shape {tuple(value.shape)}"
    return f"a {type(value).__name__}"


def as_number(value: Any) -> int | float | complex | None:
    """None for an array too, even with one element: reading it could wait for the GPU."""
    if is_a(value, "numpy", "generic") and not is_a(value, "numpy", "timedelta64"):
        value = value.item() if value.dtype.kind != "M" else None
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    return complex(value) if isinstance(value, numbers.Complex) else None


def encode(text: str, name: str) -> bytes:
    if "\0" in text:
        raise ArgumentError(f"{name} has a NUL character, which would end it early. Pass bytes.")
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise ArgumentError(f"{name} cannot be encoded as UTF-8. Pass bytes.") from None


def _fields_in(value: Mapping[Any, Any], ctype: CType, name: str) -> tuple[Any, ...]:
    known = [each.name for each in ctype.fields]
    wanted = [each.name for each in unions.chosen(ctype, value)]
    problems = [f"lacks {each}" for each in wanted if each not in value]
    problems += [f"has the unknown field {each}" for each in value if each not in known]
    if problems:
        raise ArgumentError(
            f"{name} {' and '.join(problems)}. {ctype.spelling} has {', '.join(known)}."
        )
    if extra := [each for each in value if each not in wanted]:
        raise ArgumentError(
            f"{name} has {extra[0]} and another member of the same union. Give only one of them."
        )
    return tuple(value.get(each, NotImplemented) for each in known)


def texture_handle(value: Any, ctype: CType) -> int | None:
    """That of CuPy's object, where a parameter is of the same kind."""
    kind = "Surface" if "surf" in ctype.spelling.lower() else "Texture"
    # Debug information may have only the integer type that the typedef stands for.
    kinds = ("Texture", "Surface") if "long" in ctype.spelling else (kind,)
    is_one = any(is_a(value, "cupy.cuda.texture", f"{each}Object") for each in kinds)
    return int(value.ptr) if is_one and ctype.dtype == "uint64" else None


def function_pointer(*arguments: Any) -> int:
    from handrail._call import callbacks

    return callbacks.function_pointer(*arguments)


def callback_failure() -> BaseException | None:
    from handrail._call import callbacks

    return callbacks.take_failure()


def follow(method: str, *arguments: Any) -> Any:
    from handrail._call import pointed

    return getattr(pointed, method)(*arguments)


def parts_of(value: Any, ctype: CType, name: str) -> tuple[Any, ...]:
    """The values of a struct's fields or of an array's elements, in order.

    A member of a union that is not given is NotImplemented.
    """
    if is_a(value, "numpy", "void") and value.dtype.names:
        value = {field: value[field] for field in value.dtype.names}
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if ctype.kind == "struct" and isinstance(value, Mapping):
        return _fields_in(value, ctype, name)
    fields = [each.name for each in unions.chosen(ctype)]
    if ctype.target and ctype.target.identity == "char" and isinstance(value, str | bytes):
        text = (encode(value, name) + b"\0") if isinstance(value, str) else value
        value = memoryview(text.ljust(ctype.length, b"\0")).cast("b").tolist()
    if is_a(value, "numpy", "ndarray") and value.ndim:
        value = list(value)
    count = len(fields) or ctype.length
    if isinstance(value, list | tuple) and len(value) == count:
        return (
            _fields_in(dict(zip(fields, value, strict=True)), ctype, name)
            if fields
            else tuple(value)
        )
    given = (
        f"has {len(value)} items" if isinstance(value, list | tuple) else f"is {describe(value)}"
    )
    wanted = f"a dict or a tuple of {', '.join(fields)}" if fields else f"a list of {count}"
    raise ArgumentError(f"{name} {given}, but its type is {ctype.spelling}. Pass {wanted}.")
