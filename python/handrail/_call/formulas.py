"""Compiles a declared size, such as "m*k", to the tree that core/formula.h evaluates."""

import keyword
import re
from typing import NamedTuple

from handrail._types.model import Signature
from handrail.errors import ArgumentError

_TOKEN = re.compile(r"\w+|//|==|[^ \t\r\n]")
_PRECEDENCE = {"==": 1, "<": 1, ">": 1, "+": 2, "-": 2, "*": 3, "//": 3}
MAX_LENGTH = 1500
MAX_DEPTH = 100


class Formula(NamedTuple):
    operator: str
    operands: "tuple[Formula, ...]" = ()
    value: int = 0
    """Of a "constant"; or the position of a "parameter"."""


def compile_formula(text: str, signature: Signature, parameter: str) -> Formula:
    """`text` is the size of `parameter`."""
    if len(text) > MAX_LENGTH:
        raise ArgumentError(
            f"The size of {parameter} has {len(text):,} characters, and the limit is "
            f"{MAX_LENGTH:,}. Simplify it."
        )
    try:
        return _Parser(text, signature).whole()
    except ArgumentError:
        raise
    except RecursionError:
        raise ArgumentError(
            f"The size of {parameter} nests more than {MAX_DEPTH} operations. Simplify it."
        ) from None
    except (SyntaxError, ValueError):
        raise ArgumentError(
            f"The size {text!r} of {parameter} is not a formula. Use integer parameters, integers, "
            "+ - * //, min, max, and `a if x == y else b`."
        ) from None


class _Parser:
    """Of a part of Python's grammar. `ast.parse` is not safe among threads in Python 3.11."""

    def __init__(self, text: str, signature: Signature) -> None:
        self._text, self._signature = text, signature
        self._tokens = ["", *reversed(_TOKEN.findall(text.strip()))]

    def whole(self) -> Formula:
        formula = self._conditional()
        self._expect("")
        if _depth(formula) > MAX_DEPTH:
            raise RecursionError
        return formula

    def _take(self, token: str) -> bool:
        if found := self._tokens[-1] == token:
            self._tokens.pop()
        return found

    def _expect(self, token: str) -> None:
        if not self._take(token):
            raise SyntaxError

    def _conditional(self) -> Formula:
        value = self._binary(1)
        if not self._take("if"):
            return value
        condition = self._binary(1)
        self._expect("else")
        return Formula("if", (condition, value, self._conditional()))

    def _binary(self, least: int) -> Formula:
        left = self._operand()
        while (precedence := _PRECEDENCE.get(self._tokens[-1], 0)) >= least:
            operator, right = self._tokens.pop(), self._binary(precedence + 1)
            left = (
                Formula("<", (right, left)) if operator == ">" else Formula(operator, (left, right))
            )
            if precedence == 1:  # Comparisons do not chain.
                break
        return left

    def _operand(self) -> Formula:
        token = self._tokens.pop()
        if token == "-":
            return Formula("-", (Formula("constant"), self._operand()))
        if token == "(":
            inner = self._conditional()
            self._expect(")")
            return inner
        if token in ("min", "max") and self._take("("):
            first = self._conditional()
            self._expect(",")
            second = self._conditional()
            self._expect(")")
            return Formula(token, (first, second))
        if token.isidentifier() and not keyword.iskeyword(token) and self._tokens[-1] != "(":
            return Formula("parameter", value=_position(token, self._text, self._signature))
        if not token.isascii() or (value := int(token, 0)) >= 1 << 63:
            raise SyntaxError
        return Formula("constant", value=value)


def _depth(formula: Formula) -> int:
    return 1 + max(map(_depth, formula.operands), default=-1)


def _position(name: str, text: str, signature: Signature) -> int:
    integers = {
        each.name: position
        for position, each in enumerate(signature.parameters)
        if each.type.kind == "number" and each.type.dtype.startswith(("int", "uint", "bool"))
    }
    if name not in integers:
        raise ArgumentError(
            f"The size {text!r} uses {name}, which is not an integer parameter of {signature}."
        )
    return integers[name]
