"""The names of a module that are not functions: enumerators, constants and host variables."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from handrail._call import globals as host_globals
from handrail._call.load.program import Program
from handrail._types.model import CType, Global
from handrail.errors import ArgumentError

Places = list[tuple[Program, Global]]


def enumerators(types: Iterable[CType]) -> Iterator[tuple[str, Callable[[], int]]]:
    for ctype in {each.identity: each for each in types if each.enumerators}.values():
        scope = ctype.identity.rpartition("::")[0]
        for name, value in ctype.enumerators:
            yield f"{scope}::{name}".removeprefix("::"), functools.partial(int, value)
            if " " not in ctype.identity:
                yield f"{ctype.identity}::{name}", functools.partial(int, value)


def globals_in(programs: Iterable[Program]) -> dict[str, Places]:
    found: dict[str, Places] = {}
    for program in programs:
        for each in program.binary.globals:
            found.setdefault(each.name, []).append((program, each))
    return found


def _located(places: Places) -> list[tuple[Global, int]]:
    return [
        (each, host_globals.address_of(program.library, each.symbol) if program.library else 0)
        for program, each in places
    ]


def _ambiguous(places: Places) -> ArgumentError:
    name = places[0][1].name
    return ArgumentError(f"{len(places)} files each have their own {name}. Load them one by one.")


def value_at(places: Places) -> Any:
    """Several files may have a constant, if they agree."""
    first, *others = (host_globals.value_of(*each) for each in _located(places))
    if any(each != first for each in others):
        raise _ambiguous(places)
    return first


def view_at(places: Places) -> Any:
    if len(places) > 1:
        raise _ambiguous(places)
    return host_globals.view_of(*_located(places)[0])
