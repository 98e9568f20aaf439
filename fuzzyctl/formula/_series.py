"""The commonest functions of the C library as plain arithmetic, which runs in all lanes at once.

They are good to about 1e-9, which serves a search.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce

from fuzzyctl.formula.value import Value, apply, clip, where

_SINE = [(-1) ** i / math.factorial(2 * i + 1) for i in range(7)]
_EXPONENTIAL = [1 / math.factorial(i) for i in range(9)]
_LOGARITHM = [2 / (2 * i + 1) for i in range(6)]
_LARGEST_EXPONENT = 85.0  # within the range of single precision


def _polynomial(coefficients: Sequence[float], x: Value) -> Value:
    return reduce(
        lambda value, coefficient: value * x + coefficient, reversed(coefficients[:-1]), x * 0 + coefficients[-1]
    )


def _sin(x: Value) -> Value:
    half_turns = apply("floor", x * (1 / math.pi) + 0.5)
    rest = x - math.pi * half_turns
    sign = 1 - 2 * (half_turns - 2 * apply("floor", 0.5 * half_turns))
    return sign * rest * _polynomial(_SINE, rest * rest)


def _exp(x: Value) -> Value:
    x = clip(x, -_LARGEST_EXPONENT, _LARGEST_EXPONENT)
    doublings = apply("floor", x * (1 / math.log(2)) + 0.5)
    return apply("power_of_two", doublings) * _polynomial(_EXPONENTIAL, x - math.log(2) * doublings)


def _log(x: Value) -> Value:
    doublings = apply("exponent", math.sqrt(2) * x)
    near_one = x * apply("power_of_two", -doublings)
    ratio = (near_one - 1) / (near_one + 1)
    found = math.log(2) * doublings + ratio * _polynomial(_LOGARITHM, ratio * ratio)
    return where(x > 0, found, where(x >= 0, -math.inf, math.nan))


def _pow(base: Value, power: Value) -> Value:
    is_odd = power - 2 * apply("floor", 0.5 * power)
    if_negative = where(power <= apply("floor", power), 1 - 2 * is_odd, math.nan)
    size = _exp(where(abs(power) > 0, power * _log(abs(base)), 0.0))
    return where(base < 0, if_negative * size, size)


SERIES: Mapping[str, Callable[..., Value]] = {
    "sin": _sin,
    "cos": lambda x: _sin(x + math.pi / 2),
    "exp": _exp,
    "log": _log,
    "pow": _pow,
    "tanh": lambda x: 1 - 2 / (_exp(2 * x) + 1),
}
