"""Structs whose fields share bytes. A value gives one member of each union."""

from collections.abc import Collection, Iterator

from handrail._types.model import CType, Field, Group


def names_in(item: str | Group) -> Iterator[str]:
    if isinstance(item, str):
        yield item
    else:
        for each in item.items:
            yield from names_in(each)


def chosen(ctype: CType, given: Collection[object] = ()) -> list[Field]:
    """The fields of a whole value. Of a union, the first member that is `given`, or its first."""
    if ctype.group is None:
        return list(ctype.fields)
    wanted = set(_chosen(ctype.group, given))
    return [each for each in ctype.fields if each.name in wanted]


def _chosen(item: str | Group, given: Collection[object]) -> Iterator[str]:
    if isinstance(item, str):
        yield item
        return
    members = item.items
    if item.is_union:
        named = tuple(each for each in members if any(name in given for name in names_in(each)))
        members = (named or members)[:1]
    for each in members:
        yield from _chosen(each, given)


def members(ctype: CType) -> tuple[Field, ...]:
    """As the source declares them: an anonymous union or struct is one member, with no name."""
    if ctype.group is None:
        return ctype.fields
    named = {each.name: each for each in ctype.fields}

    def member(item: str | Group) -> Field:
        if isinstance(item, str):
            return named[item]
        inside = (named[name] for name in names_in(item))
        fields = tuple(each._replace(offset=each.offset - item.offset) for each in inside)
        group = item._replace(offset=0)
        anonymous = CType("struct", "", "", item.size, item.alignment, fields=fields, group=group)
        return Field("", anonymous, item.offset)

    return tuple(map(member, ctype.group.items))
