"""Affine arithmetic, with rounding.

A form stands for the numbers `centre + sum(terms[j] * symbol[j]) + slack * t`. Each symbol lies in [-1, 1] and is the
same in all forms; t lies there too, but is the form's own. Each operation writes a form that holds every result of the
operation, exact or rounded, on the numbers of its operands. A form with NaN in it decides nothing.

The first symbols are a box's parameters. The next stand for `_polynomials` in those, so that a form is a Taylor model
of the third degree, and a product errs only in the fourth. All later symbols are errors.
"""

from typing import NamedTuple, Self

import numpy as np

from fuzzyctl._jit import Array, Indices, aligned, in_any_order, inlined, inner
from fuzzyctl.analysis.proof._polynomials import CONSTANT, Products, products

N_PARAMETERS, N_POLYNOMIAL, N_FIXED, N_POOLED, N_SYMBOLS, N_KINKS, N_TERMS = range(7)  # of `Forms.counts`
SIZE, SLANT, SQUARE, N_CAUSES = range(4)  # of `Forms.causes`
ROUNDING = 2.0**-44  # of each operand's size: 512 times a double's, which also covers sums in another order
OUTWARD = 1 + 2.0**-36  # covers the rounding in a sum of `MAX_SYMBOLS` sizes
MAX_SYMBOLS = 8000
UNDERFLOW = 1e-300
WORTH_A_SYMBOL = 1e-10  # of a form's size
KINKS_KEPT = 24
_LANES = 8  # doubles in a cache line, and in the widest vectors
_KINK_BLAME = 2.0  # beside a smooth error's, which a cut lessens sooner
_WORTH_INHERITING = 0.01
SPARE, OTHER_SPARE, HINGE, FIRST_KINK = range(-1, -5, -1)  # the last forms, which operations keep for themselves
_N_OWN_FORMS = -FIRST_KINK - 1 + 2 * KINKS_KEPT


@inlined
def padded(length: int) -> int:
    """Rounded up to whole vectors. A loop over so many terms needs no slow end, and each form has room for them."""
    return (length + _LANES - 1) & -_LANES


class Forms(NamedTuple):
    """Some forms, by their places.

    Attributes
    ----------
    lengths : how many of its terms each form has; the others are 0
    radii : the sum of the sizes of each form's terms and its slack, rounded up
    lows, highs : bounds on each, which interval arithmetic may know better than the radius does
    counts : how many symbols are parameters; those or their products; those or errors that last; those or
        errors from before the last pooling; and in use. Then how many kinks there have been, and how many
        terms their constraints have taken to compute.
    causes : for each error, and for each parameter in turn, how much of it that parameter caused; and that times the
        first parameter's share, with their signs, and times its own. They guide cuts, and no bound depends on them.
    """

    centres: Array
    terms: Array
    slacks: Array
    lengths: Indices
    radii: Array
    lows: Array
    highs: Array
    counts: Indices
    causes: Array
    products: Products

    @classmethod
    def zeros(cls, n_forms: int, max_symbols: int, max_parameters: int) -> Self:
        n_forms += _N_OWN_FORMS
        centres, slacks, radii, lows, highs = np.zeros((5, n_forms))
        max_symbols = padded(max_symbols)
        terms = aligned((n_forms, max_symbols))
        lengths = np.zeros(n_forms, np.int64)
        counts = np.zeros(N_TERMS + 1, np.int64)
        causes = np.zeros((max_symbols, N_CAUSES * max_parameters))
        return cls(centres, terms, slacks, lengths, radii, lows, highs, counts, causes, products(max_parameters))


@inlined
def size(f: Forms, a: int) -> float:
    return abs(f.centres[a]) + f.radii[a]


@inlined
def set_radius(f: Forms, a: int, radius: float) -> None:
    """Rounding keeps the order of numbers, so no double in the form lies beyond these bounds."""
    f.radii[a] = radius
    f.lows[a] = f.centres[a] - radius
    f.highs[a] = f.centres[a] + radius


@inlined
def narrow(f: Forms, a: int, low: float, high: float) -> None:
    """Take in bounds that are known otherwise. A NaN in the form stays."""
    f.lows[a] = max(f.lows[a], low)
    f.highs[a] = min(f.highs[a], high)


@inlined
def masked(number: float, counts: bool) -> float:
    return number if counts else 0.0


@inlined
def term(f: Forms, a: int, symbol: int) -> float:
    return f.terms[a, symbol] if symbol < f.lengths[a] else 0.0


@in_any_order
def spread(f: Forms, a: int, n_symbols: int) -> float:
    """The part of a form's radius that is in its first so many symbols."""
    found = 0.0
    n = min(n_symbols, f.lengths[a])
    for j in range(padded(n)):
        found += abs(masked(f.terms[a, j], j < n))
    return found


@inner
def looseness(f: Forms, a: int) -> float:
    """The part of a form's radius that is no polynomial in the parameters."""
    return f.radii[a] - spread(f, a, f.counts[N_POLYNOMIAL])


@inlined
def set_number(f: Forms, out: int, centre: float, slack: float) -> None:
    f.centres[out] = centre
    f.slacks[out] = slack
    f.lengths[out] = 0
    set_radius(f, out, slack)


@inner
def copy(f: Forms, out: int, source: Forms, a: int) -> None:
    f.centres[out] = source.centres[a]
    f.slacks[out] = source.slacks[a]
    f.radii[out] = source.radii[a]
    f.lengths[out] = source.lengths[a]
    f.lows[out] = source.lows[a]
    f.highs[out] = source.highs[a]
    for j in range(padded(source.lengths[a])):
        f.terms[out, j] = source.terms[a, j]


@inner
def lengthen(f: Forms, a: int, length: int) -> None:
    for j in range(f.lengths[a], length):
        f.terms[a, j] = 0.0
    f.lengths[a] = max(f.lengths[a], length)


@inner
def drop_errors(f: Forms, a: int, slack: float) -> None:
    """Leave a form's polynomial, give or take a slack."""
    f.lengths[a] = min(f.lengths[a], f.counts[N_POLYNOMIAL])
    f.slacks[a] = slack
    set_radius(f, a, (spread(f, a, f.lengths[a]) + slack) * OUTWARD)


@inner
def _add_causes(f: Forms, symbol: int, a: int, weight: float, is_kink: bool) -> None:
    """Those of an error that comes from the form a. Only at a kink are all of a's own errors looked at."""
    n = f.counts[N_PARAMETERS]
    per_radius = weight / (f.radii[a] + UNDERFLOW)
    per_spread = 1 / (spread(f, a, n) + UNDERFLOW)
    for j in range(min(n, f.lengths[a])):
        own = f.terms[a, j] * per_radius * (_KINK_BLAME if is_kink else 1.0)
        f.causes[symbol, N_CAUSES * j + SIZE] += abs(own)
        f.causes[symbol, N_CAUSES * j + SLANT] += own * f.terms[a, 0] * per_spread
        f.causes[symbol, N_CAUSES * j + SQUARE] += own * f.terms[a, j] * per_spread
    for earlier in range(max(f.counts[N_POLYNOMIAL], 0 if is_kink else f.lengths[a] - 1), f.lengths[a]):
        share = abs(f.terms[a, earlier]) * per_radius
        if share > weight * _WORTH_INHERITING:
            for j in range(N_CAUSES * n):
                f.causes[symbol, j] += share * f.causes[earlier, j]


@inner
def name_slack(f: Forms, out: int, a: int, b: int, is_kink: bool) -> None:
    """Make the slack a new symbol, so that later operations know it for the same number. With none left, it stays.

    The forms a and b have caused it.
    """
    symbol = f.counts[N_SYMBOLS]
    if not (f.slacks[out] > 0 and symbol < f.terms.shape[1]):
        return
    for j in range(f.causes.shape[1]):
        f.causes[symbol, j] = 0.0
    _add_causes(f, symbol, a, 2.0 if a == b else 1.0, is_kink)
    if a != b:
        _add_causes(f, symbol, b, 1.0, is_kink)
    lengthen(f, out, symbol + 1)
    f.terms[out, symbol] = f.slacks[out]
    f.slacks[out] = 0.0
    f.counts[N_SYMBOLS] = symbol + 1


@in_any_order
def _add_terms(terms: Array, out: int, wa: float, a: int, n_a: int, wb: float, b: int, n_b: int) -> float:
    """With n_a >= n_b. Returns the sum of their sizes. A masked read of a page that was never used would be slow."""
    total = 0.0
    for j in range(padded(n_b)):
        terms[out, j] = wa * masked(terms[a, j], j < n_a) + wb * masked(terms[b, j], j < n_b)
        total += abs(terms[out, j])
    for j in range(padded(n_b), padded(n_a)):
        terms[out, j] = wa * masked(terms[a, j], j < n_a)
        total += abs(terms[out, j])
    return total


@inner
def set_line(f: Forms, out: int, wa: float, a: int, wb: float, b: int, shift: float) -> float:
    """out = wa a + wb b + shift, with which every operation begins. Returns the sum of the sizes of its terms."""
    if f.lengths[a] < f.lengths[b]:
        wa, a, wb, b = wb, b, wa, a
    rounding = ROUNDING * (abs(wa) * size(f, a) + abs(wb) * size(f, b) + abs(shift)) + UNDERFLOW
    total = _add_terms(f.terms, out, wa, a, f.lengths[a], wb, b, f.lengths[b])
    f.centres[out] = wa * f.centres[a] + wb * f.centres[b] + shift
    f.lengths[out] = f.lengths[a]
    f.slacks[out] = abs(wa) * f.slacks[a] + abs(wb) * f.slacks[b] + rounding
    return total


@inner
def add_product(f: Forms, out: int, weight: float, a: int, b: int) -> tuple[float, float]:
    """Add weight (a - its centre) (b - its centre), as far as that is a polynomial that forms keep.

    Returns the growth in the sizes of the terms, and a bound on what is left out.
    """
    growth = kept = 0.0
    if f.lengths[a] and f.lengths[b]:
        n = f.counts[N_POLYNOMIAL]
        lengthen(f, out, n)
        lengthen(f, a, n)
        lengthen(f, b, n)
        growth -= spread(f, out, n)
        table = f.products
        n_parameters = f.counts[N_PARAMETERS]
        for row in range(table.edges[n_parameters], table.edges[n_parameters + 1]):
            i = table.symbols[row, 0]
            j = table.symbols[row, 1]
            k = table.symbols[row, 2]
            one = table.weights[row] * f.terms[a, i] * f.terms[b, j]
            other = table.weights[row] * f.terms[a, j] * f.terms[b, i]
            kept += abs(one) + abs(other)
            if k == CONSTANT:
                f.centres[out] += weight * (one + other)
            else:
                f.terms[out, k] += weight * (one + other)
        growth += spread(f, out, n)
    return growth, abs(weight) * (f.radii[a] * f.radii[b] * OUTWARD - kept)


@inner
def close(f: Forms, out: int, total: float, error: float, a: int, b: int, is_kink: bool) -> None:
    """End an operation, whose terms have a `total` size, and which errs through the forms a and b."""
    f.slacks[out] += error * (1 + ROUNDING)
    set_radius(f, out, (total + f.slacks[out]) * OUTWARD)
    if error > WORTH_A_SYMBOL * size(f, out):
        name_slack(f, out, a, b, is_kink)


@inner
def set_interval(f: Forms, out: int, low: float, high: float, a: int) -> None:
    """Any number from low to high, for which the form a is the cause."""
    if low == high:
        set_number(f, out, low, 0.0)
        return
    set_number(f, out, 0.5 * low + 0.5 * high, ROUNDING * (abs(low) + abs(high)))
    close(f, out, 0.0, 0.5 * high - 0.5 * low, a, a, True)
    narrow(f, out, low, high)


@inlined
def _is_exact(weight: float, number: float) -> bool:
    return abs(weight) == 1 or abs(number) == 1 or number == 0


@inlined
def add(f: Forms, out: int, wa: float, a: int, wb: float, b: int) -> None:
    """out = wa a + wb b. What has no rounding stays exact, so that a degree of 0 or 1 is known for one."""
    if f.radii[a] == f.radii[b] == 0 and _is_exact(wa, f.centres[a]) and _is_exact(wb, f.centres[b]):
        first = wa * f.centres[a]
        second = wb * f.centres[b]
        if first == 0 or second == 0 or first == -second:
            set_number(f, out, first + second, 0.0)
            return
    if (wa == 1 and size(f, b) == 0) or (wb == 1 and size(f, a) == 0):
        copy(f, out, f, a if wa == 1 and size(f, b) == 0 else b)
        return
    total = set_line(f, out, wa, a, wb, b, 0.0)
    set_radius(f, out, (total + f.slacks[out]) * OUTWARD)
    low_a, high_a = (wa * f.lows[a], wa * f.highs[a]) if wa > 0 else (wa * f.highs[a], wa * f.lows[a])
    low_b, high_b = (wb * f.lows[b], wb * f.highs[b]) if wb > 0 else (wb * f.highs[b], wb * f.lows[b])
    low = low_a + low_b - ROUNDING * (abs(low_a) + abs(low_b))
    narrow(f, out, low, high_a + high_b + ROUNDING * (abs(high_a) + abs(high_b)))


@inner
def multiply(f: Forms, out: int, a: int, b: int) -> None:
    """a b = cb a + ca b - ca cb + (a - ca) (b - cb), for the centres ca and cb."""
    if (size(f, a) == 0 or size(f, b) == 0) and size(f, a) + size(f, b) < np.inf:
        set_number(f, out, 0.0, 0.0)
        return
    if f.radii[b] == 0 and f.centres[b] == 1:
        a, b = b, a
    if f.radii[a] == 0 and f.centres[a] == 1:
        copy(f, out, f, b)
        return
    total = set_line(f, out, f.centres[b], a, f.centres[a], b, -f.centres[a] * f.centres[b])
    growth, error = add_product(f, out, 1.0, a, b)
    close(f, out, total + growth, error, a, b, False)
    low_low = f.lows[a] * f.lows[b]
    low_high = f.lows[a] * f.highs[b]
    high_low = f.highs[a] * f.lows[b]
    high_high = f.highs[a] * f.highs[b]
    low = min(low_low, low_high, high_low, high_high)
    high = max(low_low, low_high, high_low, high_high)
    if a == b:
        low = max(low, 0.0)
    narrow(f, out, low - ROUNDING * abs(low), high + ROUNDING * abs(high))


@inlined
def own_place(f: Forms, place: int) -> int:
    return f.centres.size + place


@inner
def set_sum(f: Forms, out: int, wa: float, a: int, wb: float, b: int) -> float:
    """out = wa a + wb b. Returns its size."""
    set_radius(f, out, (set_line(f, out, wa, a, wb, b, 0.0) + f.slacks[out]) * OUTWARD)
    return size(f, out) * OUTWARD


@inner
def between(f: Forms, out: int, a: int, b: int, cause: int) -> None:
    """Any number from a to b."""
    if size(f, a) == size(f, b) == 0:
        set_number(f, out, 0.0, 0.0)
        return
    apart = set_sum(f, own_place(f, SPARE), 1.0, a, -1.0, b)
    close(f, out, set_line(f, out, 0.5, a, 0.5, b, 0.0), apart / 2, cause, cause, False)
    narrow(f, out, min(f.lows[a], f.lows[b]), max(f.highs[a], f.highs[b]))


@inner
def choose(f: Forms, out: int, test: int, a: int, b: int) -> None:
    """a if the test is not 0, and else b; or anything between them, if both can be."""
    if f.lows[test] == f.highs[test] == 0:
        copy(f, out, f, b)
    elif f.lows[test] > 0 or f.highs[test] < 0:
        copy(f, out, f, a)
    elif np.isnan(f.radii[test]):
        set_number(f, out, np.nan, np.nan)
    else:
        between(f, out, a, b, test)
