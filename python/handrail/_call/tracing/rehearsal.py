"""Checks a traced call, with stand-ins for its arrays, and finds a name for it."""

import functools
import hashlib
import os
import threading
from typing import Any, NamedTuple

from handrail import _native
from handrail._call.escapes import Address
from handrail._call.overload import Overload
from handrail._call.tracing.trees import leaves, mapped
from handrail._frameworks import is_a
from handrail._frameworks.stand_in import StandIn
from handrail.errors import ArgumentError

_THIS_PROCESS = os.urandom(16)
_owners: dict[bytes, list[object]] = {}
_lock = threading.Lock()


class Rehearsal(NamedTuple):
    overload: Overload
    written: frozenset[int]
    """The indices of the stand-ins that it may write."""
    result: str
    """The dtype of the function's own, or "" if it is void."""
    key: bytes
    """Stands for the code, its options and all but the arrays, in this process or another."""
    plan: object
    """For ext/call/plan.c."""


@functools.cache
def code_of(owner: Any) -> tuple[bytes, int]:
    """Equal binaries of two builds have their own variables, so those are numbered."""
    binary, digest = owner.binary, hashlib.sha256()
    for part in (*binary.cubins, *binary.cpu_libraries, binary.library):
        digest.update(part)
    with _lock:
        alike = _owners.setdefault(digest.digest(), [])
        alike.append(owner)
        return digest.digest(), len(alike)


def _constant(x: Any, name: str) -> Any:
    """x in a form whose repr tells it from any other."""
    if x is None or isinstance(x, StandIn | bool | str | bytes):
        return x
    if is_a(x, "numpy", "number") or is_a(x, "numpy", "bool_"):
        return x.dtype.str, x.tobytes()
    for kind in (int, float, complex):
        if isinstance(x, kind):
            return kind(x)  # type: ignore[arg-type]
    what = "hr.address(...)" if isinstance(x, Address) else f"a {type(x).__name__}"
    raise ArgumentError(
        f"{name}: A trace cannot hold {what}. Pass the framework's own arrays, numbers, strings or "
        "None, alone or in lists and structs, or make this call outside the trace."
    )


def rehearse(function: _native.Function, arguments: Any, named: dict[str, Any]) -> Rehearsal:
    overloads = function._overloads
    constants = [_constant(x, overloads.name) for x in leaves((arguments, named))]
    overload, options, written, plan = function._rehearse(*arguments, **named)
    signature, result = overload.signature, overload.signature.result
    if result.kind not in ("void", "number"):
        raise ArgumentError(
            f"{overloads.name}: It returns {result.spelling}, and a trace can hold only a number. "
            "Make this call outside the trace."
        )
    code = code_of(overload.owner) if overload.owner else (_THIS_PROCESS, overload.address)
    declared = [sorted(x) if isinstance(x, frozenset) else x for x in overloads.declared]
    form = mapped((arguments, named), lambda _: None)
    whole = (_native.version, code, signature.symbol, str(signature), declared, options)
    key = hashlib.sha256(repr((whole, form, constants)).encode()).digest()[:16]
    return Rehearsal(overload, frozenset(x.index for x in written), result.dtype, key, plan)
