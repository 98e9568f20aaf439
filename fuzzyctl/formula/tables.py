"""Look-up tables as formulas: linear interpolation, and scipy's splines of one variable."""

import sys
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, TypeGuard

import numpy as np
from numpy.polynomial import polynomial

from fuzzyctl._jit import Array
from fuzzyctl.formula.value import Number, Value, as_value, is_zero, least, most, select, where

if TYPE_CHECKING:
    from scipy.interpolate import BPoly, BSpline, PPoly, UnivariateSpline, interp1d

Spline: TypeAlias = "PPoly | BPoly | BSpline | UnivariateSpline | interp1d"

_HIGHEST_DEGREE = 5
_PROBES = np.linspace(0.03, 0.97, 2 * _HIGHEST_DEGREE + 2)  # as shares of a piece
_EXACT = 1e-12  # of a spline's largest value


class Piece(NamedTuple):
    """A polynomial in the distance from an `origin`, with its constant first."""

    origin: Number
    coefficients: Sequence[Number]


class Table(NamedTuple):
    """Rising breakpoints, with a piece before the first, between each two, and after the last."""

    breakpoints: Sequence[Number]
    pieces: Sequence[Piece]

    def at(self, x: Number) -> Value:
        """The formula. It chooses the piece's numbers, so that only one polynomial is computed."""
        is_before = cache(lambda piece: as_value(x) < self.breakpoints[piece - 1])
        distance = as_value(x) - select(is_before, [piece.origin for piece in self.pieces])
        found = as_value(0.0)
        for power in reversed(range(max(len(piece.coefficients) for piece in self.pieces))):
            entries = [own[power] if power < len(own) else 0.0 for _, own in self.pieces]
            found = found * distance + select(is_before, entries)
        return found


def interpolated(
    x: Number, xp: Sequence[Number], fp: Sequence[Number], left: Number | None = None, right: Number | None = None
) -> Value:
    """As `np.interp`. It is a sum of hinges, whose corners an optimiser can round."""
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
    return Table(closed, [piece for piece in pieces if piece])
