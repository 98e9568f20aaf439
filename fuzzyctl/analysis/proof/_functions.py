"""Elementary functions of a form: Taylor's polynomial of the third degree, with a bound on the fourth derivative.

The maths library is taken to err by at most a hundred units in the last place, which `ROUNDING` covers. The libraries
of Linux, Windows and macOS keep within three.
"""

import math
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array, inlined, inner
from fuzzyctl.analysis.proof._forms import (
    OUTWARD,
    ROUNDING,
    SPARE,
    UNDERFLOW,
    Forms,
    add_product,
    close,
    narrow,
    own_place,
    set_interval,
    set_line,
    set_number,
    set_radius,
)

INVERT, SQRT, POWER, EXP, LOG, SIN, COS, TANH, ATAN, ASIN, N_FUNCTIONS = range(11)


class Expansion(NamedTuple):
    """A function's value and three derivatives at a point; and over a range, the largest size of the fourth."""

    value: float
    first: float
    second: float
    third: float
    fourth: float


@inlined
def _nearest(low: float, high: float) -> float:
    """The least size in a range."""
    return max(low, -high, 0.0)


@inner
def _expansion(function: int, exponent: float, c: float, low: float, high: float) -> Expansion:
    near = _nearest(low, high)
    far = max(-low, high)
    if function == INVERT:
        return Expansion(1 / c, -1 / c**2, 2 / c**3, -6 / c**4, 24 / near**5)
    if function == SQRT:
        root = np.sqrt(c)
        return Expansion(root, 0.5 / root, -0.25 / (c * root), 0.375 / (c * c * root), 0.9375 / np.sqrt(low) ** 7)
    if function == POWER:
        value = c**exponent
        first = exponent * value / c
        second = (exponent - 1) * first / c
        steepest = far if exponent >= 4 else near
        fourth = abs(exponent * (exponent - 1) * (exponent - 2) * (exponent - 3)) * steepest**exponent / steepest**4
        return Expansion(value, first, second, (exponent - 2) * second / c, fourth)
    if function == EXP:
        value = np.exp(c)
        return Expansion(value, value, value, value, np.exp(high))
    if function == LOG:
        return Expansion(np.log(c), 1 / c, -1 / c**2, 2 / c**3, 6 / near**4)
    if function in (SIN, COS):
        value = np.sin(c) if function == SIN else np.cos(c)
        slope = np.cos(c) if function == SIN else -np.sin(c)
        return Expansion(value, slope, -value, -slope, 1.0)
    if function == TANH:
        value = np.tanh(c)
        slope = 1 / np.cosh(c) ** 2
        return Expansion(value, slope, -2 * value * slope, (4 - 6 * slope) * slope, min(4.1, 16 / np.cosh(near) ** 2))
    if function == ATAN:
        slope = 1 / (1 + c * c)
        return Expansion(np.arctan(c), slope, -2 * c * slope**2, (6 - 8 * slope) * slope**2, 6 / (1 + near * near) ** 2)
    slope = 1 / np.sqrt((1 - c) * (1 + c))
    fourth = 15 / np.sqrt((1 - far) * (1 + far)) ** 7
    return Expansion(np.arcsin(c), slope, c * slope**3, (1 + 2 * c * c) * slope**5, fourth)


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
    value, first, second, third, fourth = _expansion(function, exponent, c, low, high)
    bend = own_place(f, SPARE)  # With x = a - c, the polynomial is value + (first + bend) x.
    total = set_line(f, bend, second / 2, a, 0.0, a, -second / 2 * c)
    growth, error = add_product(f, bend, third / 6, a, a)
    f.slacks[bend] += error * OUTWARD
    set_radius(f, bend, (total + growth + f.slacks[bend]) * OUTWARD)
    slope = first + f.centres[bend]
    total = set_line(f, out, slope, a, 0.0, a, value - slope * c)
    growth, error = add_product(f, out, 1.0, bend, a)
    error += fourth * reach**4 / 24 + ROUNDING * abs(first) * reach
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
def look_up(f: Forms, out: int, a: int, table: Array, start: int, end: int) -> None:
    """Of the part of a table from `start` to `end`, the entry at the place a, or the nearest one."""
    if not math.isfinite(f.highs[a] - f.lows[a]):
        set_number(f, out, np.nan, np.nan)
        return
    first = start + int(min(max(f.lows[a], 0.0), end - start - 1.0))
    last = start + int(min(max(f.highs[a], 0.0), end - start - 1.0))
    low = high = table[first]
    for place in range(first + 1, last + 1):
        is_lost = np.isnan(low + table[place])
        low = np.nan if is_lost else min(low, table[place])
        high = max(high, table[place])
    set_interval(f, out, low, high, a)
