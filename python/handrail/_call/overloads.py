"""Everything that one name can call, and the choice among it."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any

from handrail import _native
from handrail._call.declarations import Declaration
from handrail._call.overload import Overload
from handrail.errors import ArgumentError, Error

if TYPE_CHECKING:
    from handrail._call.load.templates import Instances
    from handrail._call.pickling import Home

_MOST_SHOWN = 12


class Overloads:
    """The extension calls `only`, or else what `chosen` has, and asks `choose` as a last resort."""

    def __init__(
        self,
        name: str,
        listed: Sequence[Overload],
        declared: Declaration,
        template: "Instances | None" = None,
        home: "Home | None" = None,
    ) -> None:
        self.home = home
        self.name, self.listed, self.declared, self.template = name, listed, declared, template
        self._native: Callable[[Overload], _native.Overload] = functools.cache(
            lambda overload: overload.native(declared)
        )
        is_alone = not template and len(listed) == 1 and not listed[0].signature.problem
        self.only = listed[0].native(declared) if is_alone else None
        self.chosen: dict[Hashable, _native.Overload] = {}
        """Only ever added to, since calls borrow from it."""
        self.latest: list[tuple[Hashable, _native.Overload] | None] = [None]
        """The item of `chosen` that the extension used last, which it can find without hashing."""
        self.specialized: dict[Hashable, Overloads] = {}
        """By the template's arguments, as text."""

    @property
    def declarations(self) -> list[str]:
        listed = [str(each.signature) for each in self.listed]
        return [*listed, *self.template.declarations] if self.template else listed

    def choose(
        self, key: Hashable, launched: bool, positional: Any, named: Any
    ) -> _native.Overload:
        """The nearest that accepts these values. `key` stands for all that ranks them alike."""
        named = named or {}
        listed = [each for each in self.listed if each.signature.kernel == launched]
        if not self.template and len(listed := listed or list(self.listed)) == 1:
            return self.chosen.setdefault(key, self._native(listed[0]))

        from handrail._call.ranking import UNRELATED, Arguments

        arguments = Arguments.of(positional, named)
        ranks: dict[int, list[Overload]] = {UNRELATED - 1: []} if self.template else {}
        for each in listed:
            ranks.setdefault(arguments.distance(each.signature), []).append(each)
        refusals: list[Error] = [*arguments.refusals]
        try:
            for distance, tied in sorted(ranks.items()):
                is_first = not refusals
                if not tied and self.template and not arguments.refusals:
                    try:
                        tied.append(self.template.deduce(arguments, launched))
                    except Error as error:
                        refusals.append(error)
                accepting = []
                for each in tied:
                    try:
                        self._native(each).check(*positional, **named)
                        accepting.append(each)
                    except ArgumentError as error:
                        refusals.append(error)
                if len(accepting) > 1:
                    signatures = (each.signature for each in accepting)
                    shown = "".join(f'\n  module["{each.symbol}"]  # {each}' for each in signatures)
                    raise ArgumentError(
                        f"{self.name}({arguments}) is ambiguous. Pass NumPy scalars of the exact "
                        f"types, or choose one:{shown}"
                    )
                if accepting:
                    if is_first and len(tied) == 1:  # Nothing is nearer, whatever the values are.
                        self.chosen.setdefault(key, self._native(accepting[0]))
                    return self._native(accepting[0])
                if distance < UNRELATED and tied:
                    self._native(tied[0])  # A farther one must not stand in for one that is broken.

            if arguments.refusals or min(ranks) < UNRELATED:
                raise refusals[0]
        finally:
            refusals.clear()  # Their tracebacks lead back here, and would keep the arrays alive.
        nearest = sorted(listed, key=lambda each: arguments.distance(each.signature))
        some = listed if len(listed) <= _MOST_SHOWN else nearest[:_MOST_SHOWN]
        shown = "".join(f"\n  {each.signature}" for each in some)
        if len(some) < len(listed):
            shown += f"\nand {len(listed) - len(some)} more, which help() lists."
        raise ArgumentError(f"No overload of {self.name} takes ({arguments}). There are:{shown}")
