"""Elementary functions of a form: Taylor's polynomial of the second degree, with a bound on the third derivative.

The maths library is taken to err by at most a hundred units in the last place, which `ROUNDING` covers. The libraries
of Linux, Windows and macOS keep within three.
"""

import math
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array, inlined, inner
from fuzzyctl.analysis.proof._forms import (
    ROUNDING,
    UNDERFLOW,
    Forms,
    add_product,
    close,
    narrow,
    set_interval,
    set_line,
    set_number,
)

INVERT, SQRT, POWER, EXP, LOG, SIN, COS, TANH, ATAN, ASIN, N_FUNCTIONS = range(11)


class Expansion(NamedTuple):
    """A function's value and two derivatives at a point; and over a range, the largest size of the third."""

    value: float
    first: float
    second: float
    third: float


@inlined
def _nearest(low: float, high: float) -> float:
    """The least size in a range."""
    return max(low, -high, 0.0)


@inner
def _expansion(function: int, exponent: float, c: float, low: float, high: float) -> Expansion:
    near = _nearest(low, high)
    far = max(-low, high)
    if function == INVERT:
        return Expansion(1 / c, -1 / c**2, 2 / c**3, 6 / near**4)
    if function == SQRT:
        root = np.sqrt(c)
        return Expansion(root, 0.5 / root, -0.25 / (c * root), 0.375 / (low * low * np.sqrt(low)))
    if function == POWER:
        falling = exponent * (exponent - 1)
        third = abs(falling * (exponent - 2)) * (far if exponent >= 3 else near) ** exponent
        third /= (far if exponent >= 3 else near) ** 3
        return Expansion(c**exponent, exponent * c**exponent / c, falling * c**exponent / c**2, third)
    if function == EXP:
        value = np.exp(c)
        return Expansion(value, value, value, np.exp(high))
    if function == LOG:
        return Expansion(np.log(c), 1 / c, -1 / c**2, 2 / near**3)
    if function in (SIN, COS):
        sine = np.sin(c)
        cosine = np.cos(c)
        return Expansion(sine, cosine, -sine, 1.0) if function == SIN else Expansion(cosine, -sine, -cosine, 1.0)
    if function == TANH:
        slope = 1 / np.cosh(c) ** 2
        return Expansion(np.tanh(c), slope, -2 * np.tanh(c) * slope, min(2.0, 4 / np.cosh(near) ** 2))
    if function == ATAN:
        slope = 1 / (1 + c * c)
        return Expansion(np.arctan(c), slope, -2 * c * slope**2, min(2.0, 6 / (1 + near * near) ** 2))
    slope = 1 / np.sqrt((1 - c) * (1 + c))
    return Expansion(np.arcsin(c), slope, c * slope**3, 3 / np.sqrt((1 - far) * (1 + far)) ** 5)


@inner
def _monotone(function: int, exponent: float, x: float) -> float:
    if function == INVERT:
        return 1 / x
    if function == SQRT:
        return np.sqrt(x)
    if function == POWER:
        return x**exponent
    if function == EXP:
        return np.exp(x)
    if function == LOG:
        return np.log(x)
    if function == TANH:
        return np.tanh(x)
    return np.arctan(x) if function == ATAN else np.arcsin(x)


@inlined
def _image(function: int, exponent: float, low: float, high: float) -> tuple[float, float]:
    """Bounds on a function over a range. They are not finite if that leaves its domain."""
    if not math.isfinite(high - low):
        return np.nan, np.nan
    if function in (SIN, COS):
        return -1.0, 1.0
    at_low = _monotone(function, exponent, low)
    at_high = _monotone(function, exponent, high)
    at_zero = _monotone(function, exponent, 0.0) if function in (INVERT, POWER) and low < 0 < high else at_low
    if not math.isfinite(at_low + at_high + at_zero):
        return np.nan, np.nan
    least = min(at_low, at_high, at_zero)
    most = max(at_low, at_high, at_zero)
    below = least - ROUNDING * abs(least) - UNDERFLOW
    is_positive = function in (SQRT, EXP) or (function == POWER and low >= 0)
    return max(below, 0.0) if is_positive else below, most + ROUNDING * abs(most) + UNDERFLOW


@inner
def apply_function(f: Forms, out: int, function: int, exponent: float, a: int) -> None:
    """Where the polynomial would say less than the bounds do, as at the end of a domain, the result is the bounds."""
    least, most = _image(function, exponent, f.lows[a], f.highs[a])
    c = f.centres[a]
    low = min(f.lows[a], c)
    high = max(f.highs[a], c)
    reach = max(high - c, c - low)
    value, first, second, third = _expansion(function, exponent, c, low, high)
    total = set_line(f, out, first, a, 0.0, a, value - first * c)
    growth, error = add_product(f, out, second / 2, a, a)
    error += third * reach**3 / 6
    if error < (most - least) / 2 and math.isfinite(total + f.centres[out]):
        close(f, out, total + growth, error, a, a, False)
        narrow(f, out, least, most)
    else:
        set_interval(f, out, least, most, a)


@inner
def floor(f: Forms, out: int, a: int) -> None:
    """Across one jump it is either whole number, and across more, a less up to 1."""
    low = np.floor(f.lows[a])
    high = np.floor(f.highs[a])
    if high - low > 1:
        close(f, out, set_line(f, out, 1.0, a, 0.0, a, -0.5), 0.5, a, a, False)
        narrow(f, out, low, high)
    else:
        set_interval(f, out, low, high, a)


@inner
def look_up(f: Forms, out: int, a: int, table: Array) -> None:
    """The entry at the place a, or the nearest one."""
    if not math.isfinite(f.highs[a] - f.lows[a]):
        set_number(f, out, np.nan, np.nan)
        return
    first = int(min(max(f.lows[a], 0.0), table.size - 1.0))
    last = int(min(max(f.highs[a], 0.0), table.size - 1.0))
    low = high = table[first]
    for place in range(first + 1, last + 1):
        is_lost = np.isnan(low + table[place])
        low = np.nan if is_lost else min(low, table[place])
        high = max(high, table[place])
    set_interval(f, out, low, high, a)
