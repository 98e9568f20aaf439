"""The centroid of straight-sided sets under min and max, as polynomials in the strengths.

The area of a union is that of each set, less that of each overlap of two, plus that of each overlap of three. An
overlap is clipped at the least strength of its members. Between the heights of two of its corners it is a band with
straight sides, whose area is a quadratic in the height to which it is filled, and whose moment is a cubic.
"""

import math
from collections.abc import Iterator
from itertools import combinations, pairwise
from typing import NamedTuple

from fuzzyctl._jit import Array, index, inlined
from fuzzyctl.fuzzy._firing import level_of
from fuzzyctl.fuzzy._layout import BANDS_END, BANDS_START, KNOTS, N_KNOTS, N_SETS, SET, SETS

MAX_MEMBERS = 3  # An output in which more sets overlap has no bands.
# A band: three members, with repeats; its foot and height; the coefficients of area and moment, from the first power.
MEMBERS = 0
FOOT = 3
HEIGHT = 4
AREAS = 5
MOMENTS = 7
BAND = 10
_STRAIGHT = 1e-14  # A corner by which a degree changes less is none.
_MAX_LINES = 64  # of one overlap; more are no faster than the cells


class Line(NamedTuple):
    """A set's degrees at the two ends of a stretch."""

    a: float
    b: float
    left: float
    right: float


def _extend(lines: list[Line], new: Line) -> None:
    """Add a line, as part of the last one if it continues that."""
    if lines and (lines[-1].b, lines[-1].right) == (new.a, new.left):
        both = Line(lines[-1].a, new.b, lines[-1].left, new.right)
        if abs(both.left + (both.right - both.left) * (new.a - both.a) / (both.b - both.a) - new.left) < _STRAIGHT:
            lines[-1] = both
            return
    lines.append(new)


def _bands(lines: list[Line], origin: float) -> Iterator[list[float]]:
    """Foot, height and coefficients of each band under some lines, with moments about `origin`."""
    heights = {max(degree, 0.0) for line in lines for degree in (line.left, line.right)}
    for foot, top in pairwise(sorted({0.0, *heights})):
        width = narrowing = moment = bend = twist = 0.0
        for a, b, left, right in lines:
            if max(left, right) <= foot:
                continue
            for x, side, degree in ((a, -1, left), (b, 1, right)):  # the ends of the stretch in which it is higher
                slope = (b - a) / (right - left) if degree <= foot else 0.0
                start = x + slope * (foot - degree) - origin
                width = width + side * start
                narrowing = narrowing + side * slope / 2
                moment = moment + side * start * start / 2
                bend = bend + side * start * slope / 2
                twist += side * slope * slope / 6
        yield [foot, top - foot, width, narrowing, moment, bend, twist]


def bands(cells: list[dict[int, Line]], origin: float) -> list[float]:
    """The records for cells that hold their sets by number, the highest first. There may be none."""
    if max(map(len, cells), default=0) > MAX_MEMBERS:
        return []
    overlaps: dict[tuple[int, ...], list[Line]] = {}
    for cell in cells:
        for members in (own for size in range(len(cell)) for own in combinations(cell, size + 1)):
            _extend(overlaps.setdefault(tuple(sorted(members)), []), cell[members[-1]])
    if max(map(len, overlaps.values()), default=0) > _MAX_LINES:
        return []
    records: list[float] = []
    for members, lines in overlaps.items():
        sign = 1 if len(members) % 2 else -1
        for foot, height, *coefficients in _bands(lines, origin):
            records += [*(members * MAX_MEMBERS)[:MAX_MEMBERS], foot, height, *(sign * c for c in coefficients)]
    return records if all(map(math.isfinite, records)) else []


@inlined
def _area_and_moment(p: Array, start: int, end: int, levels: Array) -> tuple[float, float]:
    """Of the bands in a stretch of `p`, given the strength of each set."""
    area = moment = 0.0
    for at in range(start, end, BAND):
        band = index(at)
        level = min(levels[index(p[band + MEMBERS])], levels[index(p[band + MEMBERS + 1])])
        level = min(level, levels[index(p[band + MEMBERS + 2])])
        filled = min(max(level - p[band + FOOT], 0.0), p[band + HEIGHT])
        area += filled * (p[band + AREAS] + filled * p[band + AREAS + 1])
        moment += filled * (p[band + MOMENTS] + filled * (p[band + MOMENTS + 1] + filled * p[band + MOMENTS + 2]))
    return area, moment


@inlined
def origin_of(p: Array, at: int) -> float:
    """The middle of an output's range, about which its bands take their moments."""
    knots = index(p[at + KNOTS])
    return 0.5 * (p[knots] + p[knots + index(p[at + N_KNOTS]) - 1])


@inlined
def from_bands(p: Array, at: int, strengths: Array, levels: Array) -> float:
    """The centroid of the output whose block is at `p[at]`; NaN if its set is empty."""
    for s in range(index(p[at + N_SETS])):
        levels[s] = level_of(p, index(at + SETS + SET * s), False, strengths)
    area, moment = _area_and_moment(p, index(p[at + BANDS_START]), index(p[at + BANDS_END]), levels)
    return origin_of(p, at) + moment / area if area > 0.0 else math.nan
