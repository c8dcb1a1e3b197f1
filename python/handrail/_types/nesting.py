"""Keeps types small enough for all that walks them recursively: hashing, pickling, converting."""

from handrail._types.model import CType, opaque, unsupported

MAX_DEPTH = 64
MAX_PARTS = 1 << 16

_TOO_DEEP = f"which nests more than {MAX_DEPTH} levels of structs, arrays and pointers"
_TOO_LARGE = f"which has more than {MAX_PARTS:,} fields, counting nested ones"
PROBLEMS = (_TOO_DEEP, _TOO_LARGE)


def bounded(ctype: CType) -> CType:
    """`ctype` within the limits. What its pointers lead to goes first, since C does without it."""
    if not _problem(ctype):
        return ctype
    pruned = _pruned(ctype, False) if ctype.depth <= MAX_DEPTH + 1 else ctype
    problem = _problem(pruned)
    if not problem:
        return pruned
    if ctype.target and ctype.kind != "array":
        return _with_opaque_target(ctype, ctype.target)
    refused = unsupported(ctype.spelling, ctype.size, problem)
    return refused._replace(identity=ctype.identity, const=ctype.const)


def _problem(ctype: CType) -> str:
    return _TOO_DEEP if ctype.depth > MAX_DEPTH else _TOO_LARGE if ctype.parts > MAX_PARTS else ""


def _pruned(ctype: CType, in_struct: bool) -> CType:
    """With each field that points to a struct or a function made a pointer to an opaque one."""
    if ctype.fields:
        fields = (each._replace(type=_pruned(each.type, True)) for each in ctype.fields)
        return ctype.holding(fields=tuple(fields))
    if ctype.target is None:
        return ctype
    if in_struct and ctype.kind != "array" and _is_rich(ctype.target):
        return _with_opaque_target(ctype, ctype.target)
    return ctype.holding(_pruned(ctype.target, in_struct))


def _is_rich(target: CType) -> bool:
    return target.kind == "struct" or bool(target.prototype)


def _with_opaque_target(pointer: CType, target: CType) -> CType:
    hidden = opaque(target.spelling)._replace(identity=target.identity, const=target.const)
    return pointer.holding(hidden)
