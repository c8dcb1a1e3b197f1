"""Names as attributes: functions, enumerators, and the C++ scopes that hold them."""

import operator
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from handrail._ops.routing import is_compiling
from handrail._types.model import KEPT
from handrail.errors import ArgumentError

Members = Mapping[str, Callable[[], Any]]
"""Maps qualified names to what makes each value, on first use."""


class UnknownNameError(ArgumentError, AttributeError, KeyError):
    __str__ = Exception.__str__


class Namespace:
    """A C++ namespace, class or enum of a module. Its names are attributes, or `scope["name"]`."""

    _ADVICE = (
        "dir() lists its names. Device functions, and methods that are not static, are left out."
    )

    def __init__(
        self,
        title: str,
        members: Members,
        prefix: str = "",
        unlisted: Collection[str] = (),
        variables: Collection[str] = (),
    ) -> None:
        """`unlisted` are members that `dir` leaves out."""
        self.__unlisted, self.__variables = unlisted, variables
        self.__title, self.__members, self.__prefix = title, members, prefix
        self.__reduced: tuple[Any, ...] = ()
        self.__made: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if not isinstance(name, str):
            raise ArgumentError(f"A name must be a string, not {type(name).__name__}.")
        if is_compiling():
            from handrail._call.tracing.torch import member

            return member(self, name, UnknownNameError)
        if name not in self.__made:
            self.__made[name] = self.__make(self.__prefix + name)
        return self.__made[name]

    def __make(self, name: str) -> Any:
        if name in self.__members:
            return self.__members[name]()
        if any(each.startswith(f"{name}::") for each in self.__members):
            inner = Namespace(
                self.__title, self.__members, f"{name}::", self.__unlisted, self.__variables
            )
            inner.__reduced = operator.getitem, (self, name.removeprefix(self.__prefix))
            return inner
        raise UnknownNameError(f"{self.__title} has no {name}. {self._hint(name)}")

    def _hint(self, name: str) -> str:
        import difflib

        scoped = [each for each in self.__members if each.endswith(f"::{name}")]
        if similar := scoped or difflib.get_close_matches(name, self.__members, n=1):
            return f"Did you mean {similar[0].replace('::', '.')}?"
        return self._ADVICE

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_Namespace__"):
            raise AttributeError(name)
        if is_compiling():
            return self[name]
        value = vars(self)[name] = self[name]
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        # Otherwise it would only hide the variable, which the code would go on using.
        known = vars(self).get("_Namespace__made") is not None
        if known and not name.startswith("_") and self.__prefix + name in self.__variables:
            raise ArgumentError(
                f"{name} is a variable of the code. Unless it is const, assign to {name}.value."
            )
        super().__setattr__(name, value)

    def __iter__(self) -> Iterator[str]:
        inside = (each for each in self.__members if each.startswith(self.__prefix))
        listed = (each for each in inside if self.__prefix or each not in self.__unlisted)
        return (
            x.removeprefix(self.__prefix) for x in listed if not x.startswith(("_Z", "::", KEPT))
        )

    def __dir__(self) -> list[str]:
        methods = (name for name in dir(type(self)) if not name.startswith("_"))
        names = (name.partition("::")[0] for name in self)
        return sorted({*methods, *filter(str.isidentifier, names)})

    def __reduce__(self) -> tuple[Any, ...]:
        return self.__reduced

    def __copy__(self) -> "Namespace":
        return self

    def __deepcopy__(self, _: object) -> "Namespace":
        return self

    def __repr__(self) -> str:
        return f"<handrail {self.__title}{' ' * bool(self.__prefix)}{self.__prefix}>"
