"""Makes one list of fields from the members of a struct, a class or a union."""

from handrail._types.model import CType, Field, Group


def laid_out(record: CType, members: list[Field], is_union: bool) -> CType:
    """`record` with its fields. A base class and an anonymous member have no name."""
    fields: list[Field] = []
    items: list[str | Group] = []
    for name, ctype, offset in members:
        if name:
            fields.append(Field(name, ctype, offset))
            items.append(name)
            continue
        ctype = _without_aliases(ctype)
        fields += [each._replace(offset=offset + each.offset) for each in ctype.fields]
        names = tuple(each.name for each in ctype.fields)
        group = ctype.group or Group(False, 0, ctype.size, ctype.alignment, names)
        if is_union or group.is_union:
            items.append(group._replace(offset=offset))
        else:
            items += [
                each if isinstance(each, str) else each._replace(offset=offset + each.offset)
                for each in group.items
            ]
    is_union &= len(items) > 1
    overlaps = is_union or any(isinstance(each, Group) for each in items)
    sizes = [each.type.size for each in members if each.name or each.type.fields]
    dtypes = {each.type.dtype for each in members if each.name or each.type.fields}
    is_gapless = (max(sizes) if is_union else sum(sizes)) == record.size
    return record.holding(fields=tuple(fields))._replace(
        dtype=dtypes.pop() if len(dtypes) == 1 and is_gapless else "",
        group=Group(is_union, 0, record.size, record.alignment, tuple(items)) if overlaps else None,
    )


def _without_aliases(anonymous: CType) -> CType:
    """A union that only gives numbers more names, as in `union { float x, r; }`, is its first."""
    if not (anonymous.group and anonymous.group.is_union and anonymous.dtype):
        return anonymous
    first = anonymous.group.items[0]
    names = (first,) if isinstance(first, str) else first.items
    fields = tuple(each for each in anonymous.fields if each.name in names)
    are_numbers = all(each.type.kind == "number" for each in fields)
    if are_numbers and sum(each.type.size for each in fields) == anonymous.size:
        return anonymous._replace(fields=fields, group=None)
    return anonymous
