"""Affine arithmetic, with rounding.

A form stands for the numbers `centre + sum(terms[j] * symbol[j]) + slack * t`. Each symbol lies in [-1, 1] and is the
same in all forms; t lies there too, but is the form's own. Each operation writes a form that holds every result of the
operation, exact or rounded, on the numbers of its operands. A form with NaN in it decides nothing.
"""

from typing import NamedTuple, Self

import numpy as np

from fuzzyctl._jit import Array, Indices, in_any_order, inlined

STEP, GAIN, LOAD, N_PARAMETERS = range(4)  # The first symbols. Later ones are errors.
ROUNDING = 2.0**-44  # of each operand's size: 512 times a double's, which also covers sums in another order
OUTWARD = 1 + 2.0**-36  # covers the rounding in a sum of `MAX_SYMBOLS` sizes
MAX_SYMBOLS = 8000
_UNDERFLOW = 1e-300
_WORTH_A_SYMBOL = 1e-10  # of a form's size


class Forms(NamedTuple):
    """Some forms, by their places.

    Attributes
    ----------
    lengths : how many of its terms each form has; the others are 0
    radii : the sum of the sizes of each form's terms and its slack, rounded up
    lows, highs : bounds that are known beside those, as they are for the result of a clip
    n_symbols : how many are in use, as an array of one
    blame, lean : for each parameter, how much of the errors it caused; and the same with its sign beside the step's,
        at the kinks alone. They guide the cutting of boxes, and no bound depends on them.
    """

    centres: Array
    terms: Array
    slacks: Array
    lengths: Indices
    radii: Array
    lows: Array
    highs: Array
    n_symbols: Indices
    blame: Array
    lean: Array

    @classmethod
    def zeros(cls, n_forms: int, max_symbols: int) -> Self:
        centres, slacks, radii, lows, highs = np.zeros((5, n_forms))
        terms = np.empty((n_forms, max_symbols))
        lengths = np.zeros(n_forms, np.int64)
        blame, lean = np.zeros((2, N_PARAMETERS))
        return cls(centres, terms, slacks, lengths, radii, lows, highs, np.array([N_PARAMETERS]), blame, lean)


@inlined
def size(f: Forms, a: int) -> float:
    return abs(f.centres[a]) + f.radii[a]


@inlined
def set_radius(f: Forms, a: int, radius: float) -> None:
    """Rounding keeps the order of numbers, so no double in the form lies beyond these bounds."""
    f.radii[a], f.lows[a], f.highs[a] = radius, f.centres[a] - radius, f.centres[a] + radius


@inlined
def term(f: Forms, a: int, symbol: int) -> float:
    return f.terms[a, symbol] if symbol < f.lengths[a] else 0.0


@inlined
def set_number(f: Forms, out: int, centre: float, slack: float) -> None:
    f.centres[out] = centre
    f.slacks[out] = slack
    f.lengths[out] = 0
    set_radius(f, out, slack)


@inlined
def copy(f: Forms, out: int, source: Forms, a: int) -> None:
    f.centres[out] = source.centres[a]
    f.slacks[out] = source.slacks[a]
    f.radii[out] = source.radii[a]
    f.lengths[out] = source.lengths[a]
    f.lows[out] = source.lows[a]
    f.highs[out] = source.highs[a]
    for j in range(source.lengths[a]):
        f.terms[out, j] = source.terms[a, j]


@inlined
def name_slack(f: Forms, a: int) -> None:
    """Make the slack a new symbol, so that later operations know it for the same number. With none left, it stays."""
    symbol = f.n_symbols[0]
    if f.slacks[a] > 0 and symbol < f.terms.shape[1]:
        for j in range(f.lengths[a], symbol):
            f.terms[a, j] = 0.0
        f.terms[a, symbol] = f.slacks[a]
        f.slacks[a] = 0.0
        f.lengths[a] = f.n_symbols[0] = symbol + 1


@in_any_order
def _add_terms(terms: Array, out: int, wa: float, a: int, n_a: int, wb: float, b: int, n_b: int) -> float:
    """With n_a >= n_b. Returns the sum of their sizes."""
    total = 0.0
    for j in range(n_b):
        terms[out, j] = wa * terms[a, j] + wb * terms[b, j]
        total += abs(terms[out, j])
    for j in range(np.uint64(n_b), np.uint64(n_a)):
        terms[out, j] = wa * terms[a, j]
        total += abs(terms[out, j])
    return total


@inlined
def combine(f: Forms, out: int, wa: float, a: int, wb: float, b: int, shift: float, error: float) -> None:
    """out = wa a + wb b + shift, give or take `error`. Every other operation comes down to this one."""
    if f.lengths[a] < f.lengths[b]:
        wa, a, wb, b = wb, b, wa, a
    rounding = ROUNDING * (abs(wa) * size(f, a) + abs(wb) * size(f, b) + abs(shift) + error) + _UNDERFLOW
    total = _add_terms(f.terms, out, wa, a, f.lengths[a], wb, b, f.lengths[b])
    f.centres[out], f.lengths[out] = wa * f.centres[a] + wb * f.centres[b] + shift, f.lengths[a]
    f.slacks[out] = abs(wa) * f.slacks[a] + abs(wb) * f.slacks[b] + error + rounding
    set_radius(f, out, (total + f.slacks[out]) * OUTWARD)
    if error > _WORTH_A_SYMBOL * size(f, out):
        name_slack(f, out)


@inlined
def _blame(f: Forms, a: int, error: float, out: int) -> None:
    if error > 0 and 0 < f.radii[a] < np.inf and f.radii[out] < np.inf:
        for j in range(N_PARAMETERS):
            f.blame[j] += abs(term(f, a, j)) / f.radii[a] * error / f.radii[out]


@inlined
def add(f: Forms, out: int, a: int, sign: float, b: int) -> None:
    """out = a + sign b, where the sign is 1 or -1."""
    if size(f, b) == 0:
        copy(f, out, f, a)
    elif f.radii[a] == f.radii[b] == 0 and f.centres[a] == -sign * f.centres[b]:
        set_number(f, out, 0.0, 0.0)
    else:
        combine(f, out, 1.0, a, sign, b, 0.0, 0.0)


@inlined
def multiply(f: Forms, out: int, a: int, b: int) -> None:
    """a b = cb a + ca b - ca cb + (a - ca) (b - cb), for the centres ca and cb."""
    if (size(f, a) == 0 or size(f, b) == 0) and size(f, a) + size(f, b) < np.inf:
        set_number(f, out, 0.0, 0.0)
        return
    error = f.radii[a] * f.radii[b]
    combine(f, out, f.centres[b], a, f.centres[a], b, -f.centres[a] * f.centres[b], error)
    _blame(f, a, error, out)
    _blame(f, b, error, out)


@inlined
def invert(f: Forms, out: int, a: int) -> None:
    """1 / a = 2 / c - a / c^2 + (a - c)^2 / (c^2 a), for the centre c."""
    centre = f.centres[a]
    radius = f.radii[a]
    if not radius < abs(centre):
        set_number(f, out, np.nan, np.nan)
        return
    error = (radius / centre) ** 2 / (abs(centre) - radius)
    combine(f, out, -1 / centre**2, a, 0.0, a, 2 / centre + np.sign(centre) * error / 2, error / 2)
    _blame(f, a, error, out)


@inlined
def _difference(f: Forms, a: int, b: int, spare: int) -> tuple[float, float]:
    """The least and the most of a - b. If their bounds leave its sign open, its form goes to `spare`."""
    low = f.lows[a] - f.highs[b]
    high = f.highs[a] - f.lows[b]
    if low >= 0 or high < 0:
        return low, high
    add(f, spare, a, -1.0, b)
    return max(f.lows[spare], low * OUTWARD), min(f.highs[spare], high * OUTWARD)


@inlined
def extreme(f: Forms, out: int, a: int, sign: float, b: int, spare: int) -> None:
    """The larger of a and b for a sign of 1, and the smaller for -1.

    With d = sign (a - b), it is b + sign max(d, 0). Where d may have either sign, max(d, 0) lies between the line
    `share` d and the same line raised by `gap`.
    """
    low, high = _difference(f, a, b, spare) if sign > 0 else _difference(f, b, a, spare)
    if low >= 0 or high <= 0:
        copy(f, out, f, a if low >= 0 else b)
        return
    if not np.isfinite(high - low):
        set_number(f, out, np.nan, np.nan)
        return
    share = high / (high - low)
    gap = max((1 - share) * high, -share * low)
    combine(f, out, share, a, 1 - share, b, sign * gap / 2, gap / 2)
    _blame(f, spare, gap, out)
    for j in range(N_PARAMETERS):
        f.lean[j] += np.sign(term(f, spare, STEP)) * term(f, spare, j) / f.radii[spare] * gap / f.radii[out]
    if sign > 0:
        f.lows[out], f.highs[out] = max(f.lows[a], f.lows[b]), max(f.highs[a], f.highs[b])
    else:
        f.lows[out], f.highs[out] = min(f.lows[a], f.lows[b]), min(f.highs[a], f.highs[b])


@inlined
def less(f: Forms, out: int, a: int, b: int, spare: int) -> None:
    """1 if a < b and else 0; or anything between, if both can be."""
    low, high = _difference(f, a, b, spare)
    if high < 0:
        set_number(f, out, 1.0, 0.0)
    elif low >= 0:
        set_number(f, out, 0.0, 0.0)
    else:
        set_number(f, out, 0.5, 0.5)
        _blame(f, spare, 0.5, out)


@inlined
def choose(f: Forms, out: int, test: int, a: int, b: int, spare: int) -> None:
    """a if the test is not 0, and else b; or anything between them, if both can be."""
    if size(f, test) == 0:
        copy(f, out, f, b)
    elif f.lows[test] > 0 or f.highs[test] < 0:
        copy(f, out, f, a)
    else:
        add(f, spare, a, -1.0, b)
        combine(f, out, 0.5, a, 0.5, b, 0.0, size(f, spare) / 2)
