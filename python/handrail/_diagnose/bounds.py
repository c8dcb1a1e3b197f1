"""Explains what the bounds checks in kernels have reported."""

import re
import struct
from collections.abc import Sequence
from typing import NamedTuple

from handrail._compile.binary import names
from handrail._types import bounds
from handrail._types.bounds import Checked
from handrail._types.model import CType
from handrail._types.sites import Finding, Site, Sites, Touch
from handrail.errors import BoundsError, DeviceError, Error

_FAILURE = struct.Struct("Q4qI28sIIq7I12x")
_MOST_SHOWN = 4
_SPACES = {"global": "device", "const": "constant", "shared": "shared"}
_UNKNOWN = (
    "A kernel failed a bounds check, but the GPU could not then be asked which. To have the error "
    "raised from its launch, run it with HANDRAIL_CHECK=1."
)


class _Failure(NamedTuple):
    """An hri_failure of src/core/bounds.h."""

    rank: int
    pointer: int
    begin: int
    size: int
    lead: int
    element_size: int
    name: bytes
    function: int
    site: int
    value: int
    dynamic_shared: int
    block: tuple[int, ...]
    thread: tuple[int, ...]


class _Array(NamedTuple):
    name: str
    size: int | None
    """In bytes, if it is known."""
    element_size: int = 0
    lead: int = 0
    remark: str = ""
    advice: str = ""
    holds: str = ""
    """What to say in place of its length."""


def explain(reports: Sequence[tuple[Checked | None, bytes]], has_run: bool) -> Error | None:
    """One exception for all. `has_run` says whether the call that raises it did its own work."""
    if not reports:
        return None
    told = [_told(kernel, data) if kernel else (BoundsError, _UNKNOWN) for kernel, data in reports]
    lines = [text for _, text in told[:_MOST_SHOWN]]
    lines += [text.partition("\n")[0] for _, text in told[_MOST_SHOWN:]]
    if not has_run:
        lines.append("That launch was an earlier one. This call has not run.")
    error = told[0][0]("\n".join(lines))
    error.__dict__["_names_its_kernel"] = True
    return error


def _told(kernel: Checked, data: bytes) -> tuple[type[Error], str]:
    fields = _FAILURE.unpack(data)
    failure = _Failure._make((*fields[:11], fields[11:14], fields[14:]))
    sites = Sites.unpacked(kernel.checks.sites)
    site = sites.by_function[failure.function][failure.site >> 16]
    name = _kernel_name(kernel)
    who = f"It was thread {_point(failure.thread)} of block {_point(failure.block)}."
    if site.finding == Finding.ASSERTION:
        which = f"the assertion `{site.text}`" if site.text else "an assertion"
        return DeviceError, f"{name} failed {which} at {site.touches[0].place}.\n{who}"
    if not _has_extent(failure):
        failure = failure._replace(pointer=0, begin=0, size=0, lead=0, element_size=0, name=b"")
    array = _array(kernel, sites, failure)
    touch, what, advice = _stray(site, failure, array)
    verb, fate = ("wrote", "write was dropped") if touch.writes else ("read", "read was skipped")
    return BoundsError, f"{name} {verb} {what}.\n{who} The {fate}. {advice}"


def _has_extent(failure: _Failure) -> bool:
    """Otherwise the kernel has left those fields as they were."""
    return failure.site & 0xFFFF < bounds.FIRST_VARIABLE_TAG - 1


def _stray(site: Site, failure: _Failure, array: _Array) -> tuple[Touch, str, str]:
    first = site.touches[0]
    if site.finding == Finding.OVERFLOW:
        what = f"{array.name} at {first.place}, in a loop whose 32-bit index overflows"
        return first, what, "Use a 64-bit index, such as a size_t."
    if site.finding == Finding.MISALIGNED:
        return _misaligned(first, array)
    start = _offset(site, failure) - array.lead
    if array.size is None:
        return first, f"{array.name} at {first.place}{array.remark}", array.advice
    strays = [(_first_stray(start, each, array.size, array.lead), each) for each in site.touches]
    found = [(at, each) for at, each in strays if at is not None]
    if not found:
        return _misaligned(max(site.touches, key=lambda each: each.alignment), array)
    at, touch = min(found, key=lambda pair: abs(pair[0]))
    unit = array.element_size or touch.unit
    count = array.size // unit
    holds = array.holds or f"{array.name} has {count} element{'s' * (count != 1)}"
    what, advice = f"{array.name}[{at // unit}] at {touch.place}, but {holds}", array.advice
    if not touch.writes and not array.holds:
        advice += '\nIf it reads past the end on purpose, load it with bounds="writes".'
    return touch, what + array.remark, advice


def _misaligned(touch: Touch, array: _Array) -> tuple[Touch, str, str]:
    what = (
        f"{touch.alignment} bytes of {array.name} at {touch.place}, at an address that is not a "
        f"multiple of {touch.alignment}{array.remark}"
    )
    return touch, what, "Check any cast to a wider type, the index, and where a slice starts."


def _offset(site: Site, failure: _Failure) -> int:
    """Of what the check tested, from the start of the extent."""
    low = failure.value & 0xFFFFFFFF
    short = low if site.finding == Finding.UNSIGNED_INDEX else low - (low >> 31 << 32)
    if site.finding in (Finding.INDEX, Finding.UNSIGNED_INDEX):
        return failure.pointer - failure.begin + short * site.scale
    if site.finding == Finding.ADDRESS:
        return failure.value - failure.begin
    return short if site.finding == Finding.SHORT_OFFSET else failure.value


def _first_stray(start: int, touch: Touch, size: int, lead: int) -> int | None:
    """The first byte that is out of range. A loop's last access shows where it left the array."""
    at, step = start + touch.offset, abs(touch.stride)
    if at + touch.width > size:
        at -= (at + touch.width - size - 1) // step * step if touch.stride > 0 else 0
        return max(at, size)
    if at < -lead:
        return at + ((-lead - at - 1) // step * step if touch.stride < 0 else 0)
    return None


def _array(kernel: Checked, sites: Sites, failure: _Failure) -> _Array:
    tag = failure.site & 0xFFFF
    if tag in sites.arrays:
        return _variable(kernel, sites, failure, tag)
    path, target = "", None
    if tag < len(sites.parameters):
        path, target = _parameter(kernel, *sites.parameters[tag])
    given = failure.name.rstrip(b"\0").decode(errors="replace")
    name, unit = given or path or "pointer", failure.element_size or (target.size if target else 0)
    has_extent = _has_extent(failure)
    if tag == bounds.NULL_TAG or (has_extent and failure.begin == 0):
        return _Array(
            name, 0, unit, advice="Pass an array, or test for NULL.", holds=f"{name} is NULL"
        )
    if tag == bounds.UNKNOWN_TAG or (has_extent and failure.begin == bounds.LOWEST_ADDRESS):
        remark = ", at an address where no array can be"
        return _Array(
            f"through {path or 'a pointer'}", None, remark=remark, advice="Check for NULL."
        )
    if not has_extent:
        return _Array("outside an array of a list", None, advice="Check the index and the sizes.")
    remark = f" (it is the kernel's {path})" if path and path != name else ""
    if not given:
        remark = " (as host code allocated it)"
    advice = (
        "Check the index and the sizes. Where the grid is rounded up, test the bounds, as in "
        "if (i < n)."
    )
    return _Array(name, failure.size - failure.lead, unit, failure.lead, remark, advice)


def _variable(kernel: Checked, sites: Sites, failure: _Failure, tag: int) -> _Array:
    symbol, space, size = sites.arrays[tag]
    name = names.demangle(re.sub(r"\$in\d+$", "", symbol)).rpartition("::")[2]
    if space == "local":
        remark = ", counting all of the function's local arrays together"
        return _Array("local", size, remark=remark, advice="Check the index.")
    if size is None:
        size = failure.dynamic_shared
        held = f"the launch gave it {size} bytes of dynamic shared memory"
        fix = "Give the size in bytes: configure(shared=bytes), or <<<grid, block, bytes>>>."
        return _Array(name, size, advice=fix, holds=held)
    ctype = next((each.type for each in kernel.variables if each.symbol == symbol), None)
    while ctype and ctype.kind == "array":
        ctype = ctype.target
    remark = f" in {_SPACES[space]} memory"
    return _Array(name, size, ctype.size if ctype else 0, remark=remark, advice="Check the index.")


def _parameter(kernel: Checked, index: int, offset: int) -> tuple[str, CType | None]:
    """The pointer there, such as "scene.points", and what it points to."""
    if not kernel.signature or index >= len(kernel.signature.parameters):
        return f"parameter {index + 1}", None
    name, ctype, _ = kernel.signature.parameters[index]
    while ctype.kind in ("struct", "array"):
        if ctype.kind == "array" and ctype.target and ctype.target.size:
            ctype = ctype.target
            name, offset = f"{name}[{offset // ctype.size}]", offset % ctype.size
            continue
        field = next((x for x in ctype.fields if 0 <= offset - x.offset < x.type.size), None)
        if not field:
            break
        name, ctype, offset = f"{name}.{field.name}", field.type, offset - field.offset
    return name, ctype.target if ctype.kind in ("pointer", "reference") else None


def _kernel_name(kernel: Checked) -> str:
    if kernel.signature:
        return kernel.signature.name + kernel.signature.template_arguments
    return re.split(r"[<(]", names.demangle(kernel.checks.symbol))[0].removeprefix("void ")


def _point(indices: tuple[int, ...]) -> str:
    x, y, z = indices
    return f"({x}, {y}, {z})" if z else f"({x}, {y})" if y else str(x)
