"""How a function is found again in another process. It is plain data, as users may store it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from handrail._call.declarations import Declaration
from handrail.errors import ArgumentError

_LISTS = ("reads", "writes", "device", "host")
Specialization = tuple[Sequence[str], Mapping[str, str]]


class Home(NamedTuple):
    """Where a function came from."""

    scope: Any
    """A module or a library."""
    name: str
    specializations: tuple[Specialization, ...] = ()

    def specialized(self, more: Specialization) -> "Home":
        return self._replace(specializations=(*self.specializations, more))


def reduced(home: Home | None, declared: Declaration, settings: dict[str, Any]) -> tuple[Any, ...]:
    """`settings` are the keywords of `configure`, and the shape that `over` was given."""
    assert home
    if settings.pop("stream") is not None:
        raise ArgumentError(
            f"{home.name} has a stream, which means nothing to another process. Pickle it without "
            "one, and call configure(stream=...) there."
        )
    lists = {key: sorted(getattr(declared, key)) for key in _LISTS}
    return function, (home.scope, home.name, home.specializations, declared.sizes, lists, settings)


def function(
    scope: Any,
    name: str,
    specializations: Sequence[Specialization],
    sizes: Sequence[tuple[str, str]],
    lists: Mapping[str, Sequence[str]],
    settings: Mapping[str, Any],
) -> Any:
    """Pickles hold this function's name, so it must stay where it is."""
    made = scope[name]
    for arguments, named in specializations:
        made = made.specialize(*arguments, **named)
    own = made._overloads.declared
    for size in sizes:
        if size not in own.sizes:
            made = made.declare(sizes=dict([size]))
    made = made.declare(**lists) if any(lists.values()) else made
    made = made if settings["over"] is None else made.over(settings["over"])
    return made.configure(**{key: each for key, each in settings.items() if key != "over"})
