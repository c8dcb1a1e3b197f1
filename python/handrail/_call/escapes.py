"""What stands for an argument: the two ways around the checks, and what hr.output gives."""

import operator
from typing import Any

from handrail.errors import ArgumentError


class Strided:
    __slots__ = ("_array",)  # With no __init__, which would double the cost of making one.
    _array: Any

    def __repr__(self) -> str:
        return "hr.strided(...)"


class Address:
    __slots__ = ("_value",)
    _value: int

    def __repr__(self) -> str:
        return f"hr.address({self._value:#x})"


class Output:
    __slots__ = ("_dtype", "_is_copy", "_like", "_shape")
    _like: Any
    _shape: tuple[int, ...] | None
    _dtype: Any
    _is_copy: bool

    def __repr__(self) -> str:
        return "hr.output(...)"


def strided(array: Any) -> Strided:
    """Passes `array` whatever its strides, for code that handles the layout itself.

    The pointer is to element [0, 0, ...]. The dtype, alignment and device are still checked.
    """
    escape = Strided()
    escape._array = array
    return escape


def address(value: int) -> Address:
    """Passes an integer as a pointer. Nothing about it is checked."""
    try:
        value = operator.index(value)
    except TypeError:
        raise ArgumentError(f"An address must be an integer, not {type(value).__name__}.") from None
    if not 0 <= value < 1 << 64:
        raise ArgumentError(f"The address {value} is not between 0 and 2**64 - 1.")
    escape = Address()
    escape._value = value
    return escape
