"""The commonest functions of the C library as plain arithmetic, which runs in all lanes at once.

They are good to about 1e-9, which serves a search.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import reduce

from fuzzyctl.formula.value import Value, apply, clip

_SINE = [(-1) ** i / math.factorial(2 * i + 1) for i in range(7)]
_EXPONENTIAL = [1 / math.factorial(i) for i in range(9)]
_HALVINGS = 8
_LARGEST_EXPONENT = 100.0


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
    value = _polynomial(_EXPONENTIAL, clip(x, -_LARGEST_EXPONENT, _LARGEST_EXPONENT) * 2.0**-_HALVINGS)
    for _ in range(_HALVINGS):
        value *= value
    return value


SERIES: Mapping[str, Callable[[Value], Value]] = {
    "sin": _sin,
    "cos": lambda x: _sin(x + math.pi / 2),
    "exp": _exp,
    "tanh": lambda x: 1 - 2 / (_exp(2 * x) + 1),
}
