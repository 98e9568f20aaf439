"""Integrals over one tabulated cell, on a scale from 0 to 1 across it: a mean, and a moment about the middle."""

import math

from fuzzyctl._jit import Array, index, inlined, inner
from fuzzyctl.fuzzy._cells import CURVED, DEGREES, LAST_DEGREE, MEAN, NODES, ROUGH_WEIGHTS, TILT, WEIGHTS
from fuzzyctl.fuzzy._layout import Codes
from fuzzyctl.fuzzy._membership import EINSTEIN_PRODUCT, EINSTEIN_SUM, MIN, PROBOR, PROD, SUM, combine, degree
from fuzzyctl.fuzzy._sweep import AT_A, AT_B, END, ROW, START, STRENGTH, WHERE

N_NODES = len(NODES)
# Precisions of a crossing. An area's error is of the square of it.
FOR_AREAS = 1e-4
FOR_PLACES = 1e-13
_MAX_STEPS = 60
# Lobatto's rule of five points, without the last: that is a crossing, where a correction is 0.
_STEPS = (0.0, 0.5 - math.sqrt(3 / 28), 0.5, 0.5 + math.sqrt(3 / 28))
_STEP_WEIGHTS = (1 / 20, 49 / 180, 16 / 45, 49 / 180)
_NO_CROSSING = -1.0
_TINY = 1e-300

Nodes = tuple[float, float, float, float, float, float, float]
NO_HEIGHTS: Nodes = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


@inner
def _curve_crossing(p: Array, entry: int, where: int, level: float, a: float, b: float, precision: float) -> float:
    """By false position from the neighbouring nodes, with Anderson and Björck's damping of the end that stays."""
    is_below = p[entry + DEGREES] < level
    k = 1
    while k < N_NODES - 1 and (p[entry + DEGREES + k] < level) == is_below:
        k += 1
    kept = NODES[k - 1]
    t = NODES[k]
    at_kept = p[entry + DEGREES + k - 1] - level
    at_t = p[entry + DEGREES + k] - level
    for step in range(_MAX_STEPS):
        guess = t - at_t * (t - kept) / (at_t - at_kept)
        if step and abs(guess - t) <= precision:
            return guess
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


@inlined
def crossing(p: Array, entry: int, where: int, level: float, a: float, b: float, precision: float) -> float:
    """How far across the cell a set meets a level that lies between its degrees at the two ends."""
    if p[entry + CURVED]:
        return _curve_crossing(p, entry, where, level, a, b, precision)
    return (level - p[entry + DEGREES]) / (p[entry + LAST_DEGREE] - p[entry + DEGREES])


@inlined
def _short_side(t: float) -> tuple[float, float]:
    """The end of the cell that is nearer to a place, and the signed way from there to the place."""
    return (0.0, t) if t < 0.5 else (1.0, t - 1.0)


@inner
def _clipped_curve(p: Array, entry: int, where: int, level: float, a: float, b: float) -> tuple[float, float]:
    """The whole curve or the whole level, less what that has too much on the short side of the crossing."""
    end, way = _short_side(_curve_crossing(p, entry, where, level, a, b, FOR_AREAS))
    at_end = p[entry + (LAST_DEGREE if end else DEGREES)]
    mean, tilt = (level, 0.0) if at_end < level else (p[entry + MEAN], p[entry + TILT])
    for k in range(len(_STEPS)):
        t = end + way * _STEPS[k]
        value = degree(p, where, a + (b - a) * t, 0.5 * (a + b)) if k else at_end
        excess = _STEP_WEIGHTS[k] * abs(way * (value - level))
        mean = mean - excess
        tilt = tilt - excess * (t - 0.5)
    return mean, tilt


@inlined
def clipped_line(left: float, right: float, level: float) -> tuple[float, float]:
    """Of a line that is cut off at a level. It has no branches, which would be mispredicted."""
    height = min(level, max(left, right))
    depth = max(height - min(left, right), 0.0)  # It lacks a triangle of this height.
    width = depth / max(abs(right - left), _TINY)
    return height - 0.5 * depth * width, math.copysign(0.5 * depth * width * (0.5 - width * (1 / 3)), right - left)


@inlined
def clipped(p: Array, entry: int, where: int, level: float, a: float, b: float) -> tuple[float, float]:
    """Of a set that is cut off at a level."""
    left = p[entry + DEGREES]
    right = p[entry + LAST_DEGREE]
    if level >= max(left, right):
        return p[entry + MEAN], p[entry + TILT]
    if level <= min(left, right):
        return level, 0.0
    return _clipped_curve(p, entry, where, level, a, b) if p[entry + CURVED] else clipped_line(left, right, level)


@inlined
def _added(aggregation: int, heights: Nodes, more: Nodes) -> Nodes:
    """Tuples stay in registers."""
    return (
        combine(aggregation, heights[0], more[0]), combine(aggregation, heights[1], more[1]),
        combine(aggregation, heights[2], more[2]), combine(aggregation, heights[3], more[3]),
        combine(aggregation, heights[4], more[4]), combine(aggregation, heights[5], more[5]),
        combine(aggregation, heights[6], more[6]),
    )  # fmt: skip


@inlined
def _level(value: float) -> Nodes:
    return value, value, value, value, value, value, value


@inlined
def with_rule(p: Array, how: Codes, entry: int, strength: float, heights: Nodes) -> Nodes:
    """The heights at the nodes with one more rule. Constant operators take the choice of them out of each node."""
    at = index(entry + DEGREES)
    degrees = p[at], p[at + 1], p[at + 2], p[at + 3], p[at + 4], p[at + 5], p[at + 6]
    if how.implication == MIN:
        implied = _added(MIN, _level(strength), degrees)
    elif how.implication == PROD:
        implied = _added(PROD, _level(strength), degrees)
    else:
        implied = _added(EINSTEIN_PRODUCT, _level(strength), degrees)
    return _with_implied(how, heights, implied)


@inlined
def _with_implied(how: Codes, heights: Nodes, implied: Nodes) -> Nodes:
    if how.aggregation == PROBOR:
        return _added(PROBOR, heights, implied)
    return _added(EINSTEIN_SUM, heights, implied) if how.aggregation == EINSTEIN_SUM else _added(SUM, heights, implied)


@inlined
def sums(heights: Nodes) -> tuple[float, float, float]:
    """The mean, the moment, and by how much the rougher rule differs: a generous estimate of the error."""
    mean = tilt = error = 0.0
    for k in range(N_NODES):
        mean += WEIGHTS[k] * heights[k]
        tilt += WEIGHTS[k] * (NODES[k] - 0.5) * heights[k]
        error += (WEIGHTS[k] - ROUGH_WEIGHTS[k]) * heights[k]
    return mean, tilt, abs(error)


@inlined
def _row_degree(p: Array, fired: Array, i: int, t: float, a: float, b: float, slight: float) -> float:
    """A curve that changes by less than `slight` is taken for a line."""
    left = fired[i + AT_A]
    right = fired[i + AT_B]
    if p[index(fired[i + START]) + CURVED] and abs(right - left) > slight and 0.0 < t < 1.0:
        return degree(p, index(fired[i + WHERE]), a + (b - a) * t, 0.5 * (a + b))
    return left + (right - left) * t


@inlined
def _is_mostly_flat(fired: Array, i: int) -> bool:
    """Whether a row is clipped on the long side of its crossing, which is its END."""
    return fired[i + (AT_B if fired[i + END] < 0.5 else AT_A)] > fired[i + STRENGTH]


@inlined
def _correction(p: Array, how: Codes, fired: Array, own: int, t: float, a: float, b: float, slight: float) -> float:
    """What the aggregate gains at `t` if one row is clipped rightly, after the rows that cross nearer the middle."""
    rest = 0.0
    gap = abs(fired[own + END] - 0.5)
    sampled = fired[own + START]
    value = own_degree = _row_degree(p, fired, own, t, a, b, slight)
    for i in range(0, fired.size, ROW):
        strength = fired[i + STRENGTH]
        if i == own:
            continue
        if strength > min(fired[i + AT_A], fired[i + AT_B]):
            if fired[i + START] != sampled:
                value = _row_degree(p, fired, i, t, a, b, slight)
                sampled = fired[i + START]
            is_done = fired[i + END] == _NO_CROSSING or (abs(fired[i + END] - 0.5), i) < (gap, own)
            if is_done:
                strength = min(strength, value)
            elif not _is_mostly_flat(fired, i):
                strength = value
        rest = combine(how.aggregation, rest, strength)
    assumed = fired[own + STRENGTH] if _is_mostly_flat(fired, own) else own_degree
    return combine(how.aggregation, rest, min(fired[own + STRENGTH], own_degree)) - combine(
        how.aggregation, rest, assumed
    )


@inner
def clipped_cell(p: Array, how: Codes, fired: Array, a: float, b: float, slight: float) -> tuple[float, float, float]:
    """The `sums` of a cell in which rules clip their sets. A row's START is the place of its entry.

    Each row is first taken throughout as it is on the long side of its crossing, which is smooth. Then each is put
    right on its short side.
    """
    heights = NO_HEIGHTS
    for i in range(0, fired.size, ROW):
        entry = index(fired[i + START])
        strength = fired[i + STRENGTH]
        fired[i + END] = _NO_CROSSING
        if min(fired[i + AT_A], fired[i + AT_B]) < strength < max(fired[i + AT_A], fired[i + AT_B]):
            fired[i + END] = crossing(p, entry, index(fired[i + WHERE]), strength, a, b, FOR_AREAS)
            if _is_mostly_flat(fired, i):
                heights = _with_implied(how, heights, _level(strength))
                continue
            strength = 1.0
        heights = with_rule(p, how, entry, strength, heights)
    mean, tilt, error = sums(heights)
    for i in range(0, fired.size, ROW):
        if fired[i + END] != _NO_CROSSING:
            end, way = _short_side(fired[i + END])
            for k in range(len(_STEPS)):
                t = end + way * _STEPS[k]
                gain = _STEP_WEIGHTS[k] * abs(way) * _correction(p, how, fired, i, t, a, b, slight)
                mean = mean + gain
                tilt = tilt + gain * (t - 0.5)
    return mean, tilt, error
