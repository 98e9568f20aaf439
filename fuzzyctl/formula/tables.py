"""Look-up tables as formulas: linear interpolation, and scipy's splines of one variable."""

import operator
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, partial
from itertools import pairwise, zip_longest
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeGuard

import numpy as np
from numpy.polynomial import polynomial

from fuzzyctl._jit import Array
from fuzzyctl.formula.value import (
    CONDITIONS,
    Number,
    Value,
    apply,
    as_value,
    clip,
    entry,
    is_zero,
    least,
    most,
    select,
    table_of,
    where,
)

if TYPE_CHECKING:
    from scipy.interpolate import BPoly, BSpline, PPoly, UnivariateSpline, interp1d

Spline: TypeAlias = "PPoly | BPoly | BSpline | UnivariateSpline | interp1d"

FEW_PIECES = 16  #: With more, looking up a piece is quicker than comparing with every breakpoint.
_MOST_BUCKETS = 2**14
_EVEN = 1e-13  # of the span
_ON_WHOLE_NUMBERS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "least": min,
    "most": max,
}
_HIGHEST_DEGREE = 5
_PROBES = np.linspace(0.03, 0.97, 2 * _HIGHEST_DEGREE + 2)  # as shares of a piece
_EXACT = 1e-12  # of a spline's largest value
_JUMP = 1e-9  # of the same
_most_apart = ContextVar("most_apart", default=0)


@contextmanager
def pieces_apart(most_pieces: int) -> Iterator[None]:
    """Write a table of up to so many pieces as a choice among their values, and not among their coefficients.

    That takes more operations, but on a set of places across a breakpoint it is as narrow as the table itself.
    """
    token = _most_apart.set(most_pieces)
    try:
        yield
    finally:
        _most_apart.reset(token)


def count_up_to(knots: Array, x: Value) -> Value:
    """How many of some rising numbers are at most x: those before its even bucket, and then any within that."""
    span = knots[-1] - knots[0]
    gaps = np.diff(knots)
    n_buckets = int(min(2 * span / gaps[gaps > 0].min(), _MOST_BUCKETS))
    width = span / n_buckets
    edges = knots[0] + width * np.arange(n_buckets + 1)
    firsts = np.searchsorted(knots, edges - width / 4)  # with room for rounding
    count = entry(firsts, apply("floor", (x - knots[0]) * (1 / width)))
    for _ in range((np.searchsorted(knots, edges + 1.25 * width) - firsts).max()):
        count += x >= entry(np.append(knots, np.inf), count)
    return count


def whole_range(value: Value) -> tuple[int, int] | None:
    """Bounds on a value that is sure to be whole, such as a place in a table."""
    if value.operation in ("number", "entry"):
        numbers = table_of(value.name) if value.name else np.array([value.number])
        is_whole = np.isfinite(numbers).all() and (numbers == np.round(numbers)).all()
        return (int(numbers.min()), int(numbers.max())) if is_whole else None
    if value.operation in CONDITIONS:
        return 0, 1
    combine = _ON_WHOLE_NUMBERS.get(value.operation)
    if not (combine and (left := whole_range(value.operands[0])) and (right := whole_range(value.operands[1]))):
        return None
    ends = [combine(a, b) for a in left for b in right]
    return min(ends), max(ends)


class Piece(NamedTuple):
    """A polynomial in the distance from an `origin`, with its constant first."""

    origin: Number
    coefficients: Sequence[Number]

    def at(self, x: Value) -> Value:
        distance = x - self.origin
        found = as_value(0.0)
        for coefficient in reversed(self.coefficients):
            found = found * distance + coefficient
        return found


class Table(NamedTuple):
    """Rising breakpoints, with a piece before the first, between each two, and after the last.

    If it `is_continuous`, a place within rounding of a breakpoint may get the piece on its other side.
    """

    breakpoints: Sequence[Number]
    pieces: Sequence[Piece]
    is_continuous: bool = False

    def _place(self, x: Value) -> Value:
        """The number of the piece."""
        knots = np.array(self.breakpoints, dtype=np.float64)
        span = knots[-1] - knots[0]
        if self.is_continuous and np.abs(knots - np.linspace(knots[0], knots[-1], knots.size)).max() <= _EVEN * span:
            return apply("floor", (x - knots[0]) * ((knots.size - 1) / span)) + 1
        return count_up_to(knots, x)

    def at(self, x: Number) -> Value:
        """The formula. It chooses the piece's numbers, so that only one polynomial is computed."""
        x = as_value(x)
        chosen: Callable[[Sequence[Number]], Value] = partial(select, cache(lambda i: x < self.breakpoints[i - 1]))
        if len(self.pieces) <= _most_apart.get():
            return chosen([piece.at(x) for piece in self.pieces])
        if len(self.pieces) > FEW_PIECES:
            place = self._place(x)
            chosen = lambda column: entry(np.array(column), place) if any(column) else as_value(0.0)  # noqa: E731
        origins, polynomials = zip(*self.pieces, strict=True)
        return Piece(chosen(origins), [*map(chosen, zip_longest(*polynomials, fillvalue=0.0))]).at(x)


def _lines(xp: Array, fp: Array) -> Table:
    """Level beyond the ends."""
    gaps = np.diff(xp)
    slopes = np.diff(fp) / np.where(gaps > 0, gaps, np.inf)
    pieces = [Piece(x0, (y0, slope)) for x0, y0, slope in zip(xp, fp, [*slopes, 0.0], strict=True)]
    return Table(xp.tolist(), [Piece(xp[0], (fp[0],)), *pieces], is_continuous=bool((gaps > 0).all()))


def _hinges(x: Number, xp: Sequence[Number], fp: Sequence[Number]) -> Value:
    """A sum of hinges, whose corners an optimiser can round."""
    points = [(as_value(knot), as_value(value)) for knot, value in zip(xp, fp, strict=True)]
    within = least(x, xp[-1])
    found = as_value(fp[0])
    slope = as_value(0.0)
    for (x0, y0), (x1, y1) in pairwise(points):
        if is_zero(x1 - x0):
            found += where(x0 <= x, y1 - y0, 0.0)
            continue
        next_slope = (y1 - y0) / (x1 - x0)
        found += (next_slope - slope) * (most(within, x0) - x0)
        slope = next_slope
    return found


def interpolated(
    x: Number, xp: Sequence[Number], fp: Sequence[Number], left: Number | None = None, right: Number | None = None
) -> Value:
    """As `np.interp`."""
    if len(xp) > FEW_PIECES and not any(isinstance(number, Value) for number in (*xp, *fp)):
        found = _lines(np.array(xp, dtype=np.float64), np.array(fp, dtype=np.float64)).at(clip(x, xp[0], xp[-1]))
    else:
        found = _hinges(x, xp, fp)
    found = found if left is None else where(as_value(x) < xp[0], left, found)
    return found if right is None else where(as_value(x) > xp[-1], right, found)


def is_spline(thing: object) -> TypeGuard[Spline]:
    """There is none until someone has imported scipy's module, which takes long."""
    if "scipy.interpolate" not in sys.modules:
        return False
    from scipy.interpolate import BPoly, BSpline, PPoly, UnivariateSpline, interp1d

    return isinstance(thing, PPoly | BPoly | BSpline | UnivariateSpline | interp1d)


def breakpoints_of(spline: Spline) -> Array:
    """Where its pieces meet."""
    from scipy.interpolate import BSpline, UnivariateSpline

    if isinstance(spline, UnivariateSpline):
        return np.unique(spline.get_knots())
    return np.unique(spline.t if isinstance(spline, BSpline) else spline.x)


def _piece(spline: Callable[[Array], Array], origin: float, width: float, size: float) -> Piece | None:
    """The polynomial of the lowest degree that gives the spline's values. Outside its domain, it is NaN."""
    try:
        values = np.asarray(spline(origin + width * _PROBES), dtype=np.float64)
    except ValueError:
        values = np.full(_PROBES.size, np.nan)
    if np.isnan(values).all():
        return Piece(origin, (np.nan,))
    if values.ndim > 1 or not np.isfinite(values).all():
        return None
    for degree in range(_HIGHEST_DEGREE + 1):
        fitted = polynomial.polyfit(_PROBES, values, degree)
        if np.abs(polynomial.polyval(_PROBES, fitted) - values).max() <= _EXACT * max(size, np.abs(values).max()):
            return Piece(origin, (fitted / width ** np.arange(degree + 1)).tolist())
    return None


def spline_table(spline: Spline) -> Table | None:
    """From its values, which every class of spline gives alike. None unless they are one polynomial in each piece."""
    breakpoints = breakpoints_of(spline)
    span = breakpoints[-1] - breakpoints[0]
    size = float(np.nanmax(np.abs(spline(breakpoints))))
    origins = [breakpoints[0], *breakpoints]
    widths = [-span, *np.diff(breakpoints), span]
    pieces = [_piece(spline, origin, width, size) for origin, width in zip(origins, widths, strict=True)]
    if None in pieces:
        return None
    closed = [*breakpoints[:-1], np.nextafter(breakpoints[-1], np.inf)]  # The last piece holds both its ends.
    nudges = _EXACT * span * np.array([[-1], [1]])
    is_defined = not any(piece and np.isnan(piece.coefficients[0]) for piece in pieces)  # type: ignore[arg-type]
    is_continuous = is_defined and np.ptp(spline(breakpoints + nudges), axis=0).max() <= _JUMP * size
    return Table(closed, [piece for piece in pieces if piece], bool(is_continuous))
