"""Floating-point formats, rounded from exact fractions."""

import math
from fractions import Fraction
from typing import NamedTuple


def whole(value, mode):
    """Rounds to an integer."""
    rules = {"rn": round, "rz": math.trunc, "rm": math.floor, "rp": math.ceil}
    if mode == "rna":
        return math.trunc(value + Fraction(1 if value > 0 else -1, 2))
    return rules[mode](value)


class Format(NamedTuple):
    exponent: int
    fraction: int
    most: int
    """The bits of the largest finite number."""
    size: int

    @property
    def sign(self):
        return 1 << self.exponent + self.fraction

    @property
    def bias(self):
        return (1 << self.exponent - 1) - 1

    @property
    def nan(self):
        return self.sign - 1

    def value(self, bits, ftz=False):
        code = bits & self.nan
        exponent, fraction = divmod(code, 1 << self.fraction)
        if code > self.most:
            magnitude = math.nan if fraction else math.inf
        elif exponent:
            magnitude = math.ldexp(
                fraction + (1 << self.fraction), exponent - self.bias - self.fraction
            )
        else:
            magnitude = 0.0 if ftz else math.ldexp(fraction, 1 - self.bias - self.fraction)
        return -magnitude if bits & self.sign else magnitude

    def bits(self, value, mode="rn", ftz=False, finite=False):
        """Of a float or a Fraction."""
        if value != value:
            return self.nan
        if value in (0, math.inf, -math.inf):
            sign = self.sign * (math.copysign(1, value) < 0)
            return sign | (self.most + (not finite) if value else 0)
        exact = Fraction(value)
        power = exact.numerator.bit_length() - exact.denominator.bit_length()
        power = max(power - (abs(exact) < Fraction(2) ** power), 1 - self.bias)
        steps = abs(whole(exact / Fraction(2) ** (power - self.fraction), mode))
        code = (power + self.bias - 1 << self.fraction) + steps
        stays_finite = finite or mode in ("rz", "rp" if value < 0 else "rm")
        code = min(code, self.most + (not stays_finite))
        is_tiny = ftz and self.bits(2 * exact, mode) & self.nan < 2 << self.fraction
        return self.sign * (value < 0) | (0 if is_tiny else code)


FORMATS = {
    "f64": Format(11, 52, (0x7FF << 52) - 1, 64),
    "f32": Format(8, 23, 0x7F7FFFFF, 32),
    "tf32": Format(8, 10, 0x3FBFF, 32),
    "f16": Format(5, 10, 0x7BFF, 16),
    "bf16": Format(8, 7, 0x7F7F, 16),
    "e5m2": Format(5, 2, 0x7B, 8),
    "e4m3": Format(4, 3, 0x7E, 8),
    "e3m2": Format(3, 2, 0x1F, 8),
    "e2m3": Format(2, 3, 0x1F, 8),
    "e2m1": Format(2, 1, 0x7, 4),
}
