"""Structured arrays and other dtypes that reach the extension only as bytes."""

import contextlib
import sys
from typing import Any

from handrail._types import unions
from handrail._types.model import CType
from handrail.errors import ArgumentError

_NARROW_FLOATS = {"float8_e4m3fn": "__nv_fp8_e4m3", "float8_e5m2": "__nv_fp8_e5m2"}


def check_records(array: Any, target: CType, name: str) -> None:
    """Refuses an array, of no dtype that handrail computes with, unless it holds `target`s."""
    if target.kind == "void":
        return
    dtype = getattr(array, "dtype", None)
    if dtype is None and (numpy := sys.modules.get("numpy")):  # It has read any such buffer.
        with contextlib.suppress(TypeError):
            dtype = numpy.asarray(memoryview(array)).dtype
    if dtype is None or not hasattr(dtype, "names"):
        label = str(dtype).removeprefix("torch.")
        if target.identity == _NARROW_FLOATS.get(label):
            return
    elif target.identity == _NARROW_FLOATS.get(dtype.name) or matches(dtype, target):
        return
    fix = f"Use np.dtype({layout(target)!r})." if target.fields else "Convert the array."
    raise ArgumentError(
        f"{name} has dtype {dtype}, which is not the layout of {target.spelling}. {fix}"
    )


def layout(ctype: CType) -> Any:
    """What `numpy.dtype` needs to describe `ctype`."""
    if ctype.kind == "array" and ctype.target:
        return layout(ctype.target), (ctype.length,)
    if ctype.kind != "struct":
        return ctype.dtype or "uintp"
    fields = unions.chosen(ctype)
    return {
        "names": [each.name for each in fields],
        "formats": [layout(each.type) for each in fields],
        "offsets": [each.offset for each in fields],
        "itemsize": ctype.size,
    }


def matches(dtype: Any, ctype: CType) -> bool:
    if dtype.itemsize != ctype.size:
        return False
    if ctype.dtype and not dtype.base.names:
        is_text = dtype.base.kind == "S" and ctype.dtype in ("int8", "uint8")
        return bool(is_text or (dtype.base.name == ctype.dtype and dtype.base.isnative))
    if ctype.kind == "array":
        while ctype.kind == "array" and ctype.target:
            ctype = ctype.target
        return matches(dtype.base, ctype)
    if ctype.kind != "struct":
        return bool(ctype.target and dtype.kind in "ui" and dtype.isnative)
    fields = unions.chosen(ctype, dtype.names or ())
    return set(dtype.names or ()) == {each.name for each in fields} and all(
        dtype.fields[name][1] == offset and matches(dtype.fields[name][0], field)
        for name, field, offset in fields
    )
