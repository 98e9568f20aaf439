"""Integrals over one tabulated cell, on a scale from 0 to 1 across it: a mean, and a moment about the middle."""

import math

from fuzzyctl._jit import Array, index, inlined, inner
from fuzzyctl.fuzzy._cells import CURVED, DEGREES, LAST_DEGREE, MEAN, NODES, POWERS, ROUGH_WEIGHTS, TILT, WEIGHTS
from fuzzyctl.fuzzy._lanes import Lanes, lanes, least, total
from fuzzyctl.fuzzy._layout import Codes
from fuzzyctl.fuzzy._membership import EINSTEIN_PRODUCT, EINSTEIN_SUM, MIN, PROBOR, PROD, SUM, degree
from fuzzyctl.fuzzy._sweep import END, ROW, START, STRENGTH

N_NODES = len(NODES)
# Precisions of a crossing. An area's error is of the square of it.
_FOR_AREAS = 1e-4
_FOR_PLACES = 1e-13
_AFTER_NEWTON = 0.15  # of a precision, which false position mostly beats by that much
_NOWHERE = -1
_QUICK_STEPS = 6  # After these, every other one is a bisection.
_MAX_STEPS = 100
_TINY = 1e-300
# One lane is left over, and gets no weight.
_PLACES = (*NODES, 0.5)
_MEAN_WEIGHTS = (*WEIGHTS, 0.0)
_ERROR_WEIGHTS = (*(fine - rough for fine, rough in zip(WEIGHTS, ROUGH_WEIGHTS, strict=True)), 0.0)


@inlined
def everywhere(value: float) -> Lanes:
    return lanes((value, value, value, value, value, value, value, value))


@inlined
def at_nodes(p: Array, entry: int) -> Lanes:
    """The degrees of a set. The last lane gets the first of its `POWERS`, which is its degree in the middle."""
    at = index(entry + DEGREES)
    return lanes((p[at], p[at + 1], p[at + 2], p[at + 3], p[at + 4], p[at + 5], p[at + 6], p[at + 7]))


@inlined
def _line(p: Array, at: int, way: Lanes) -> Lanes:
    return everywhere(p[at]) + everywhere(p[at + 1]) * way


@inlined
def _between(p: Array, entry: int, way: Lanes) -> Lanes:
    """Its degrees at some ways from the middle of the cell, closely enough for an area."""
    at = index(entry + POWERS)
    square = way * way
    low = _line(p, at, way) + square * _line(p, at + 2, way)
    return low + (square * square) * (_line(p, at + 4, way) + square * everywhere(p[at + 6]))


@inlined
def _polynomial(p: Array, entry: int, t: float) -> float:
    """The same at one place. Estrin's scheme has the shortest chain of products."""
    at = index(entry + POWERS)
    way = t - 0.5
    square = way * way
    low = (p[at] + p[at + 1] * way) + square * (p[at + 2] + p[at + 3] * way)
    return low + (square * square) * ((p[at + 4] + p[at + 5] * way) + square * p[at + 6])


@inlined
def _slope(p: Array, entry: int, t: float) -> float:
    at = index(entry + POWERS)
    way = t - 0.5
    square = way * way
    low = (p[at + 1] + 2 * p[at + 2] * way) + square * (3 * p[at + 3] + 4 * p[at + 4] * way)
    return low + (square * square) * (5 * p[at + 5] + 6 * p[at + 6] * way)


@inlined
def _curve_crossing(p: Array, entry: int, level: float, where: int, a: float, b: float) -> float:
    """By false position from the neighbouring nodes, with Anderson and Björck's damping of the end that stays.

    It is that of the set which is stored at `where`, in the cell from a to b; or else roughly that of the polynomial,
    for which one step of Newton's method mostly suffices.
    """
    is_below = p[entry + DEGREES] < level
    k = 0
    for node in range(1, N_NODES - 1):
        k += (p[entry + DEGREES + node] < level) == is_below
    kept = NODES[k]
    t = NODES[k + 1]
    at_kept = p[entry + DEGREES + k] - level
    at_t = p[entry + DEGREES + k + 1] - level
    # From a flat foot, the first steps towards a low level are short too.
    precision = _FOR_AREAS * level / (level + max(at_kept, at_t)) if where == _NOWHERE else _FOR_PLACES
    if where == _NOWHERE:
        chord = t - at_t * (t - kept) / (at_t - at_kept)
        slope = _slope(p, entry, chord)
        tangent = chord - (_polynomial(p, entry, chord) - level) / slope
        missed = abs(_polynomial(p, entry, tangent) - level)
        if (kept <= tangent) & (tangent <= t) & (missed <= _AFTER_NEWTON * precision * abs(slope)):
            return tangent
    for step in range(_MAX_STEPS):
        guess = t - at_t * (t - kept) / (at_t - at_kept)
        if step > _QUICK_STEPS and step % 2:
            guess = 0.5 * (t + kept)
        if step and abs(guess - t) <= precision:
            return guess
        if where == _NOWHERE:
            value = _polynomial(p, entry, guess) - level
        else:
            value = degree(p, where, a + (b - a) * guess, 0.5 * (a + b)) - level
        if value == 0.0:
            return guess
        if (value < 0.0) != (at_t < 0.0):
            kept = t
            at_kept = at_t
        else:
            damping = 1.0 - value / at_t
            at_kept *= damping if damping > 0.0 else 0.5
        t = guess
        at_t = value
    return t


@inner
def _rough_crossing(p: Array, entry: int, level: float) -> float:
    return _curve_crossing(p, entry, level, _NOWHERE, 0.0, 1.0)


@inner
def crossing(p: Array, entry: int, where: int, level: float, a: float, b: float) -> float:
    """How far across the cell a set meets a level that lies between its degrees at the two ends."""
    if p[entry + CURVED]:
        return _curve_crossing(p, entry, level, where, a, b)
    return (level - p[entry + DEGREES]) / (p[entry + LAST_DEGREE] - p[entry + DEGREES])


@inlined
def _ways(start: float, end: float) -> Lanes:
    """From the middle of the cell to the nodes of a part of it."""
    return everywhere(start - 0.5) + everywhere(end - start) * lanes(_PLACES)


@inner
def _clipped_curve(p: Array, entry: int, level: float) -> tuple[float, float]:
    """The level, less what the curve lacks of it on its low side."""
    t = _rough_crossing(p, entry, level)
    start, end = (0.0, t) if p[entry + DEGREES] < level else (t, 1.0)
    ways = _ways(start, end)
    lacking = everywhere(level) - least(everywhere(level), _between(p, entry, ways))
    return level - (end - start) * mean_of(lacking), (start - end) * mean_of(lacking * ways)


@inlined
def clipped_line(left: float, right: float, level: float) -> tuple[float, float]:
    """Of a line that is cut off at a level. It has no branches, which would be mispredicted."""
    height = min(level, max(left, right))
    depth = max(height - min(left, right), 0.0)  # It lacks a triangle of this height.
    width = depth / max(abs(right - left), _TINY)
    return height - 0.5 * depth * width, math.copysign(0.5 * depth * width * (0.5 - width * (1 / 3)), right - left)


@inlined
def clipped(p: Array, entry: int, level: float) -> tuple[float, float]:
    """Of a set that is cut off at a level."""
    left = p[entry + DEGREES]
    right = p[entry + LAST_DEGREE]
    if level >= max(left, right):
        return p[entry + MEAN], p[entry + TILT]
    if level <= min(left, right):
        return level, 0.0
    return _clipped_curve(p, entry, level) if p[entry + CURVED] else clipped_line(left, right, level)


@inlined
def with_rule(how: Codes, heights: Lanes, strength: float, degrees: Lanes) -> Lanes:
    """The aggregate with one more rule, under operators that `is_smooth` accepts."""
    level = everywhere(strength)
    if how.implication == MIN:
        implied = least(level, degrees)
    elif how.implication == PROD:
        implied = level * degrees
    else:
        implied = level * degrees / (everywhere(2.0) - level - degrees + level * degrees)
    if how.aggregation == PROBOR:
        return heights * (everywhere(1.0) - implied) + implied
    if how.aggregation == EINSTEIN_SUM:
        return (heights + implied) / (everywhere(1.0) + heights * implied)
    return heights + implied


@inlined
def is_smooth(how: Codes) -> bool:
    """Whether the aggregate has no corners but where a set is clipped, and is no plain sum of the sets' own areas."""
    if how.aggregation == SUM:
        return how.implication == EINSTEIN_PRODUCT
    return how.aggregation in (PROBOR, EINSTEIN_SUM) and how.implication in (MIN, PROD, EINSTEIN_PRODUCT)


@inlined
def mean_of(heights: Lanes) -> float:
    return total(lanes(_MEAN_WEIGHTS) * heights)


@inlined
def _error_of(heights: Lanes) -> float:
    """By how much the mean of the rougher rule differs: a generous estimate."""
    return abs(total(lanes(_ERROR_WEIGHTS) * heights))


@inlined
def _sides(p: Array, entry: int, level: float) -> float:
    """It is negative if a set crosses a level within the cell."""
    return (p[entry + DEGREES] - level) * (p[entry + LAST_DEGREE] - level)


@inlined
def smooth_cell(p: Array, how: Codes, cell: int, fired: Array, n_rows: int) -> tuple[Lanes, Lanes, float]:
    """What has the mean and the moment of a complete cell as its `mean_of`, and the error of that mean.

    It is for operators that `is_smooth` accepts. `every_row` has written `fired`.
    """
    heights = everywhere(0.0)
    sides = 0.0
    for i in range(0, ROW * n_rows, ROW):
        entry = cell + index(fired[i + START])
        sides = min(sides, _sides(p, entry, fired[i + STRENGTH]))
        heights = with_rule(how, heights, fired[i + STRENGTH], at_nodes(p, entry))
    if sides < 0.0 and how.implication == MIN:
        return _clipped_cell(p, how, cell, fired, n_rows)
    return heights, heights * _ways(0.0, 1.0), _error_of(heights)


@inlined
def _clipped_cell(p: Array, how: Codes, cell: int, fired: Array, n_rows: int) -> tuple[Lanes, Lanes, float]:
    """From one crossing of a set and its rule's strength to the next."""
    for i in range(0, ROW * n_rows, ROW):
        entry = cell + index(fired[i + START])
        strength = fired[i + STRENGTH]
        fired[i + END] = _rough_crossing(p, entry, strength) if _sides(p, entry, strength) < 0.0 else 1.0
    means = tilts = everywhere(0.0)
    error = start = 0.0
    while start < 1.0:
        end = 1.0
        for i in range(0, ROW * n_rows, ROW):
            end = min(end, fired[i + END] if fired[i + END] > start else 1.0)
        ways = _ways(start, end)
        heights = everywhere(0.0)
        for i in range(0, ROW * n_rows, ROW):
            heights = with_rule(how, heights, fired[i + STRENGTH], _between(p, cell + index(fired[i + START]), ways))
        share = everywhere(end - start) * heights
        means = means + share
        tilts = tilts + share * ways
        error += _error_of(share)
        start = end
    return means, tilts, error
