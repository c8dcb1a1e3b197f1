"""The size formulas of `declare`, against Python's own arithmetic."""

import ast
import re

import numpy as np
import pytest

import fuzzing
import handrail as hr
import loading

pytestmark = loading.needs_cxx

CODE = """
#include <stdbool.h>
#include <stdint.h>
void f(const char *x, int8_t a, int b, long c, uint64_t d, bool e, float real) {}
"""
RANGES = {"a": (-128, 127), "b": (-(2**31), 2**31 - 1), "c": (-(2**63), 2**63 - 1)}
RANGES |= {"d": (0, 2**64 - 1), "e": (0, 1)}
FORMS = ["{} + {}", "{} - {}", "{} * {}", "{} // {}", "-{}", "min({}, {})", "max({}, {})"]
FORMS += ["({} == {})", "({} < {})", "({} > {})", "({} if {} else {})", "({})"]
PIECES = [*"()[]{},.:;+-*/%<>=!&|~^@#$'\"\\ \n\t\0\x0c", "é", "\udc80", "\uff41", "**", "//", "<="]
PIECES += [
    "x",
    "real",
    "z",
    "min",
    "max",
    " if ",
    " else ",
    "not ",
    "lambda:",
    "None",
    "True",
    ":=",
]
PIECES += [
    "0x",
    "1e3",
    "1j",
    "0_1",
    "9" * 19,
    "9" * 30,
    "f'{a}'",
    "*a",
    "key=",
    "(" * 300,
    "-" * 900,
]
HELD = 40


class Refused(Exception):
    pass


def fits(value):
    if not -(2**63) <= value < 2**63:
        raise Refused
    return value


class _CheckEachStep(ast.NodeTransformer):
    def visit(self, node):
        if isinstance(node, ast.Call):
            node.args = [self.visit(each) for each in node.args]
        else:
            self.generic_visit(node)
        is_value = isinstance(node, ast.expr)
        return ast.Call(ast.Name("fits", ast.Load()), [node], []) if is_value else node


def in_python(text, values):
    """None if a step divides by zero or leaves an int64. `text` is one that handrail accepted."""
    tree = _CheckEachStep().visit(ast.parse(f"({text.strip()})", mode="eval"))
    code = compile(ast.fix_missing_locations(tree), "formula", "eval")
    try:
        return int(eval(code, {"__builtins__": {}, "fits": fits, "min": min, "max": max}, values))
    except (Refused, ZeroDivisionError):
        return None


def in_handrail(declared, values):
    """As `in_python`, but a size that the array covers is just HELD."""
    try:
        declared(np.zeros(HELD, np.int8), real=0, **values)
    except hr.ArgumentError as error:
        if "overflows or divides by zero" in str(error):
            return None
        return int(re.search(r" = (\d+)\. Pass a larger", str(error))[1])
    return HELD


def some_formula(rng, depth):
    if depth == 0 or rng.random() < 0.2:
        constant = rng.choice([0, 1, 2, 7, HELD, abs(fuzzing.edge(rng)) % 2**63])
        return rng.choice([*RANGES, *RANGES, *[str(constant)] * 4])
    return rng.choice(FORMS).format(*(some_formula(rng, depth - 1) for _ in range(3)))


def some_values(rng):
    def within(low, high):
        choices = [low, high, fuzzing.edge(rng), *(rng.randrange(-99, 99) for _ in range(6))]
        return max(low, min(high, rng.choice([-1, 0, *choices])))

    return {name: within(*bounds) for name, bounds in RANGES.items()}


def compare(declared, text, rng):
    values = some_values(rng)
    expected = in_python(text, values)
    expected = None if expected is None else max(expected, HELD)
    assert in_handrail(declared, values) == expected, (text, values)
    return "refused" if expected is None else "covered" if expected == HELD else "too small"


@pytest.fixture(scope="module")
def function(tmp_path_factory):
    path = tmp_path_factory.mktemp("formulas") / "a.c"
    path.write_text(CODE)
    return hr.load(path).f


def test_formulas_mean_what_they_do_in_python(function):
    def case(rng):
        formula = some_formula(rng, rng.randrange(1, 5))
        # A size below HELD is not shown, so each is also tried with the other sign.
        texts = [formula, f"{HELD} - ({formula})", f"{HELD} + ({formula})"]
        return compare(function.declare(sizes={"x": (text := rng.choice(texts))}), text, rng)

    assert set(fuzzing.run(case, 3000)) == {"refused", "covered", "too small"}


@pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")
def test_damaged_formulas_are_refused_or_still_right(function):
    def case(rng):
        text = some_formula(rng, rng.randrange(4))
        for _ in range(rng.choice([1, 1, 2, 5])):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(["", rng.choice(PIECES)]) + text[at + rng.randrange(3) :]
        try:
            declared = function.declare(sizes={"x": text})
        except hr.ArgumentError as error:
            assert str(error).startswith("The size ")
            return "no formula"
        return compare(declared, text, rng)

    assert set(fuzzing.run(case, 3000)) >= {"no formula", "refused", "covered", "too small"}


@pytest.mark.parametrize(
    "size",
    ["a\0", "a # \udc80", 10**5000, -(2**63), "9" * 1499],
    ids=lambda size: type(size).__name__,
)
def test_sizes_that_python_itself_cannot_read(function, size):
    with pytest.raises(hr.ArgumentError, match=r"(?s)^The size .*of x "):
        function.declare(sizes={"x": size})
