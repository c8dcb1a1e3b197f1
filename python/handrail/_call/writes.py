"""Which of a kernel's pointers it writes through, as its code shows."""

from collections.abc import Container, Iterator, Sequence

from handrail._types.bounds import Checks
from handrail._types.model import CType, Signature


def as_used(signature: Signature, checks: Sequence[Checks]) -> Signature:
    """`signature`, with each pointer const unless the kernel may write through it."""
    if not checks:
        return signature
    surely = {slot for each in checks for slot in each.written}
    perhaps = {slot for each in checks for slot in each.perhaps_written or ()}
    is_blind = any(each.perhaps_written is None for each in checks)
    # What it seems to write through may be a number, which hides the real pointer.
    numbers = [not (each.type.fields or each.type.target) for each in signature.parameters]
    is_blind |= any((index, 0) in surely for index, is_number in enumerate(numbers) if is_number)
    parameters = []
    for index, parameter in enumerate(signature.parameters):
        sure, unsure = ({at for x, at in each if x == index} for each in (surely, perhaps))
        ctype = _as_used(parameter.type, 0, sure, None if is_blind else unsure)
        parameters.append(parameter._replace(type=ctype))
    return signature._replace(parameters=tuple(parameters))


def written(signature: Signature) -> Iterator[str]:
    """The pointers that are not const, such as "y" or "scene.points"."""
    pending = [(each.name, each.type) for each in reversed(signature.parameters)]
    while pending:
        name, ctype = pending.pop()
        if ctype.kind == "struct":
            pending += [(f"{name}.{each.name}", each.type) for each in reversed(ctype.fields)]
        elif ctype.kind == "array" and ctype.target:
            pending.append((name, ctype.target))
        elif _may_write(ctype):
            yield name


def _may_write(ctype: CType) -> bool:
    if ctype.kind in ("pointer", "reference") and ctype.target:
        return not ctype.target.const or _may_write(ctype.target)
    return any(_may_write(each.type) for each in ctype.fields)


def _as_used(ctype: CType, offset: int, sure: set[int], unsure: Container[int] | None) -> CType:
    """`unsure` is None if any pointer may be written."""
    if ctype.dtype or not (ctype.fields or ctype.target):
        return ctype
    if ctype.kind == "struct":
        fields = (
            each._replace(type=_as_used(each.type, offset + each.offset, sure, unsure))
            for each in ctype.fields
        )
        return ctype._replace(fields=tuple(fields))
    assert ctype.target
    if ctype.kind == "array":  # Its elements have one type, so they are all written or none is.
        places = range(offset, offset + ctype.size, 8)
        is_read = unsure is not None and not any(x in sure or x in unsure for x in places)
        return ctype._replace(target=_as_used(ctype.target, 0, set(), () if is_read else None))
    # Unless the kernel is blind, it writes through no pointer that it reads from memory.
    target = ctype.target if unsure is None else _as_used(ctype.target, 0, set(), ())
    is_read = unsure is not None and offset not in unsure
    return ctype._replace(
        target=target._replace(const=offset not in sure and (is_read or target.const))
    )
