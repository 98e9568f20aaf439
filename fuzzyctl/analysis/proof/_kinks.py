"""Minima, maxima and comparisons of forms, and the constraints that their kinks put on the symbols.

The form of p = max(d, 0) is a parallelogram, and forgets that p >= 0 and p >= d. A command near its limit would so seem
able to pass it, and the error of each kink would make the next one straddle too. The latest kinks are therefore kept,
as in a constrained zonotope, and narrow the bounds on a difference whose sign is open.
"""

import numpy as np

from fuzzyctl._jit import in_any_order, inlined, inner
from fuzzyctl.analysis.proof._forms import (
    FIRST_KINK,
    HINGE,
    KINKS_KEPT,
    N_KINKS,
    N_TERMS,
    OTHER_SPARE,
    OUTWARD,
    SPARE,
    WORTH_A_SYMBOL,
    Forms,
    close,
    copy,
    looseness,
    masked,
    narrow,
    own_place,
    padded,
    set_interval,
    set_line,
    set_number,
    set_radius,
    set_sum,
    size,
    term,
)

_PASSES_FOR_A_KINK = 4  # over its terms
_WORTH_CANCELLING = 0.01  # of a form's radius
RECENT_KINKS = 4
_SAME_KINK = 0.01  # of the error of a new one
#: With p = max(d, 0), each (a, b, c, e) says that max(a d + b p, 0) = c d + e p.
_KINK_IDENTITIES = (
    (1.0, 0.0, 0.0, 1.0),
    (-1.0, 0.0, -1.0, 1.0),
    (0.0, 1.0, 0.0, 1.0),
    (0.0, -1.0, 0.0, 0.0),
    (-1.0, 1.0, -1.0, 1.0),
    (1.0, -1.0, 0.0, 0.0),
)


@inlined
def kink_place(f: Forms, kink: int) -> int:
    """Where the d of a kink is kept. Its p is in the place before."""
    return own_place(f, FIRST_KINK - 2 * (kink % KINKS_KEPT))


@inlined
def latest_kinks(f: Forms, n: int) -> range:
    return range(f.counts[N_KINKS] - 1, max(f.counts[N_KINKS] - n, 0) - 1, -1)


@inner
def kink_looseness(f: Forms) -> float:
    """The most that a difference had at the last few kinks. Errors that far outgrow a linear range never shrink."""
    found = 0.0
    for kink in latest_kinks(f, RECENT_KINKS):
        found = max(found, looseness(f, kink_place(f, kink)))
    return found


@inner
def forget_kink(f: Forms, kink: int) -> None:
    """What is left is the kink of d = 0, which is true of any symbols."""
    set_number(f, kink_place(f, kink), 0.0, 0.0)
    set_number(f, kink_place(f, kink) - 1, 0.0, 0.0)


@in_any_order
def _best_slope(f: Forms, a: int, weight: float, d: int) -> tuple[float, bool]:
    """That of 0, 1/2 and 1 for which a - weight (p - slope d) has the highest lower bound; and whether it beats a's."""
    p = d - 1
    n_p = f.lengths[p]
    n_d = f.lengths[d]
    as_it_is = 0.0
    flat = -weight * f.centres[p]
    half = flat + weight * f.centres[d] / 2
    steep = flat + weight * f.centres[d]
    for j in range(padded(n_p)):
        own = masked(f.terms[a, j], j < n_p)
        without = own - weight * masked(f.terms[p, j], j < n_p)
        along = weight * masked(f.terms[d, j], j < n_d)
        as_it_is -= abs(own)
        flat -= abs(without)
        half -= abs(without + along / 2)
        steep -= abs(without + along)
    best = max(flat, half, steep)
    return (0.0 if best == flat else 0.5 if best == half else 1.0), best > as_it_is


@inner
def _bound_below(f: Forms, sign: float, a: int) -> float:
    """Of sign a. Once it is positive, no better one is sought.

    Each kink has p - slope d >= 0 for any slope from 0 to 1, so a form less a positive multiple of that lies below it.
    From the latest kink back, the multiple cancels the kink's own symbol, and the slope is the best of a few.
    """
    below = own_place(f, OTHER_SPARE)
    on_the_way = own_place(f, HINGE)  # A sum in place would not run in vector lanes.
    set_sum(f, below, sign, a, 0.0, a)
    for kink in latest_kinks(f, KINKS_KEPT):
        d = kink_place(f, kink)
        p = d - 1
        n = f.lengths[p]
        if not (n and term(f, below, n - 1) > _WORTH_CANCELLING * f.radii[below] and f.terms[p, n - 1] > 0):
            continue
        weight = f.terms[below, n - 1] / f.terms[p, n - 1]
        slope, helps = _best_slope(f, below, weight, d)
        f.counts[N_TERMS] += _PASSES_FOR_A_KINK * n
        if helps:
            set_sum(f, on_the_way, 1.0, below, -weight, p)
            set_sum(f, below, 1.0, on_the_way, weight * slope, d)
        if f.lows[below] > 0:
            break
    return f.lows[below]


@inner
def _difference(f: Forms, a: int, b: int) -> tuple[float, float]:
    """The least and the most of a - b. If their bounds leave its sign open, its form goes to the spare place."""
    if a == b and size(f, a) < np.inf:
        return 0.0, 0.0
    low = f.lows[a] - f.highs[b]
    high = f.highs[a] - f.lows[b]
    if low >= 0 or high < 0:
        return low, high
    spare = own_place(f, SPARE)
    set_sum(f, spare, 1.0, a, -1.0, b)
    narrow(f, spare, low * OUTWARD, high * OUTWARD)
    likely = 1.0 if f.centres[spare] > 0 else -1.0
    for sign in (likely, -likely):
        if f.counts[N_KINKS] and f.lows[spare] < 0 < f.highs[spare]:
            least = _bound_below(f, sign, spare)
            narrow(f, spare, least if sign > 0 else -np.inf, np.inf if sign > 0 else -least)
    return f.lows[spare], f.highs[spare]


@inner
def _hinge(f: Forms, out: int, d: int) -> None:
    """max(d, 0), where d may have either sign. It lies between the line `share` d and the same raised by `gap`.

    Anti-windup and a limit meet the same kink in turn. So if d is nearly one that an identity ties to one of the last
    few, the result follows from that one's, and does not err a second time.
    """
    share = f.highs[d] / (f.highs[d] - f.lows[d])
    gap = max((1 - share) * f.highs[d], -share * f.lows[d])
    for kink in latest_kinks(f, RECENT_KINKS):
        known = kink_place(f, kink)
        for a, b, c, e in _KINK_IDENTITIES:
            if abs(f.centres[d] - a * f.centres[known] - b * f.centres[known - 1]) < _SAME_KINK * gap:
                set_sum(f, out, a, known, b, known - 1)
                apart = set_sum(f, own_place(f, OTHER_SPARE), 1.0, d, -1.0, out)
                if apart < _SAME_KINK * gap:
                    close(f, out, set_line(f, out, c, known, e, known - 1, 0.0), apart, d, d, True)
                    return
    close(f, out, set_line(f, out, share, d, 0.0, d, gap / 2), gap / 2, d, d, True)
    known = kink_place(f, f.counts[N_KINKS])
    copy(f, known, f, d)
    copy(f, known - 1, f, out)
    f.counts[N_KINKS] += 1


@inner
def extreme(f: Forms, out: int, a: int, sign: float, b: int) -> None:
    """The larger of a and b for a sign of 1, and the smaller for -1: b + sign max(sign (a - b), 0)."""
    low, high = _difference(f, a, b) if sign > 0 else _difference(f, b, a)
    if low >= 0 or high <= 0:
        copy(f, out, f, a if low >= 0 else b)
    elif not np.isfinite(high - low):
        set_number(f, out, np.nan, np.nan)
    elif high - low < WORTH_A_SYMBOL * size(f, b):
        copy(f, out, f, b)
        f.slacks[out] += high * OUTWARD
        set_radius(f, out, (f.radii[out] + high) * OUTWARD)
    else:
        _hinge(f, own_place(f, HINGE), own_place(f, SPARE))
        set_sum(f, out, 1.0, b, sign, own_place(f, HINGE))
    if sign > 0:
        narrow(f, out, max(f.lows[a], f.lows[b]), max(f.highs[a], f.highs[b]))
    else:
        narrow(f, out, min(f.lows[a], f.lows[b]), min(f.highs[a], f.highs[b]))


@inner
def less(f: Forms, out: int, a: int, b: int) -> None:
    """1 if a < b and else 0; or anything between, if both can be."""
    low, high = _difference(f, a, b)
    if np.isnan(high - low):
        set_number(f, out, np.nan, np.nan)
    else:
        set_interval(f, out, 1.0 if high < 0 else 0.0, 0.0 if low >= 0 else 1.0, own_place(f, SPARE))
