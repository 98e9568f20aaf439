"""Inference on a Mamdani rule table over triangular partitions, whose body `pack_table` describes.

At most two sets of each input fire, so only the rules at the corners of one cell do. The area of the output is that
of each clipped triangle, less what it shares with its neighbour.
"""

import math

import numpy as np

from fuzzyctl._jit import Array, index, inlined, inner
from fuzzyctl.fuzzy._layout import AND, N_INPUTS, N_OUTPUTS, RANGES, body
from fuzzyctl.fuzzy._membership import MIN

_ByCorner = Array | tuple[float, ...]

# A triangle's record: its node and its width, and its moment as a cubic in the level at which it is clipped. Then the
# gap to the node before, and that gap's moment.
NODE, _WIDTH, _LINEAR, _SQUARE, _CUBE, _GAP, _GAP_MOMENT, TRIANGLE = range(8)
_FEW_CELLS = 16  # are tried in turn. In a loop the processor foresees which it is, and reads its rules meanwhile.


@inlined
def degrees_across(value: float, low: float, high: float, is_flat: bool) -> tuple[float, float]:
    """Of the sets that peak at the two ends of a cell. One that `is_flat` has the same set at both."""
    slope = 1.0 / (high - low)
    within = min(max(value, low), high)
    return (1.0, 0.0) if is_flat else ((high - within) * slope, (within - low) * slope)


@inlined
def _cell(p: Array, at: int, value: float) -> tuple[float, float, int, int]:
    """For the input whose nodes are at `p[at]`: the degrees of two sets, and their steps into the rule table."""
    n = index(p[at])
    k = at + 1
    span = n - 1
    while span > _FEW_CELLS:  # a binary search without branches
        half = span >> 1
        k += half * (value >= p[k + half])
        span -= half
    last = k + span - 1
    while k < last and value >= p[k + 1]:
        k += 1
    left = index(p[k + n])
    right = index(p[k + n + 1])
    falling, rising = degrees_across(value, p[k], p[k + 1], left == right)
    return falling, rising, left, right


@inlined
def after_input(p: Array, at: int) -> int:
    """Where the part of the input at `p[at]` ends."""
    return at + 1 + 2 * index(p[at])


@inlined
def both(degree: float, other: float, use_min: bool) -> float:
    return min(degree, other) if use_min else degree * other


def triangles(nodes: Array) -> Array:
    """A record for each node of an output, for the triangle that peaks there and reaches to its neighbours."""
    gaps = np.diff(nodes, prepend=nodes[0], append=nodes[-1])
    left = gaps[:-1]
    right = gaps[1:]
    width = left + right
    tilt = right**2 - left**2
    moments = nodes * width + tilt / 2, -(nodes * width + tilt) / 2, tilt / 6
    return np.column_stack([nodes, width, *moments, left, (nodes - left / 2) * left])


@inlined
def added_by(p: Array, triangle: int, level: float, level_before: float) -> tuple[float, float]:
    """The area and the moment that the triangle at `p[triangle]` adds to the one before it, when both are clipped."""
    square = level * level
    height = min(level, min(level_before, 0.5))
    shared = height - height * height
    area = p[triangle + _WIDTH] * (level - 0.5 * square)
    moment = p[triangle + _LINEAR] * level + square * (p[triangle + _SQUARE] + p[triangle + _CUBE] * level)
    return area - p[triangle + _GAP] * shared, moment - p[triangle + _GAP_MOMENT] * shared


@inlined
def rules_at(p: Array, at: int) -> int:
    """Where the rule table of the output at `p[at]` starts."""
    return at + 1 + TRIANGLE * index(p[at])


@inlined
def _centroid(p: Array, at: int, strengths: _ByCorner, concluded: _ByCorner) -> float:
    """Of the output at `p[at]`. Each corner has `concluded` a node, or their number for none."""
    node = last = concluded[0]
    for c in range(1, len(concluded)):
        node = min(node, concluded[c])
        last = max(last, concluded[c])
    last = min(last, p[at] - 1.0)
    triangle = at + 1 + TRIANGLE * index(node)
    area = moment = level_before = 0.0
    while node <= last:
        level = strengths[0] * (concluded[0] == node)
        for c in range(1, len(concluded)):
            level = max(level, strengths[c] * (concluded[c] == node))
        more = added_by(p, triangle, level, level_before)
        area += more[0]
        moment += more[1]
        level_before = level
        node += 1.0
        triangle += TRIANGLE
    return moment / area if area > 0.0 else math.nan


@inlined
def _surface(p: Array, x: Array) -> float:
    """The commonest table, of two inputs and one output, whose corners stay in registers."""
    use_min = p[AND] == MIN
    first = RANGES + 2 * (2 + 1)
    second = after_input(p, first)
    at = after_input(p, second) + 1
    table = rules_at(p, at)
    a0, a1, i0, i1 = _cell(p, first, x[0])
    b0, b1, j0, j1 = _cell(p, second, x[1])
    strengths = both(a0, b0, use_min), both(a1, b0, use_min), both(a0, b1, use_min), both(a1, b1, use_min)
    return _centroid(p, at, strengths, (p[table + i0 + j0], p[table + i1 + j0], p[table + i0 + j1], p[table + i1 + j1]))


@inner
def _any_table(p: Array, x: Array, out: Array, work: Array) -> None:
    n_corners = 1 << index(p[N_INPUTS])
    strengths = work[:n_corners]
    places = work[n_corners : 2 * n_corners]
    concluded = work[2 * n_corners : 3 * n_corners]
    use_min = p[AND] == MIN
    strengths[0] = 1.0
    places[0] = 0.0
    at = body(p)
    for i in range(index(p[N_INPUTS])):
        falling, rising, left, right = _cell(p, at, x[i])
        size = 1 << i
        for c in range(size):
            strengths[c + size] = both(strengths[c], rising, use_min)
            strengths[c] = both(strengths[c], falling, use_min)
            places[c + size] = places[c] + right
            places[c] += left
        at = after_input(p, at)
    table_size = index(p[at])
    at += 1
    for o in range(index(p[N_OUTPUTS])):
        table = rules_at(p, at)
        for c in range(n_corners):
            concluded[c] = p[table + index(places[c])]
        out[o] = _centroid(p, at, strengths, concluded)
        at = table + table_size


@inlined
def infer_table(p: Array, x: Array, out: Array, work: Array) -> None:
    """A system on the table path."""
    if p[N_INPUTS] == 2 and p[N_OUTPUTS] == 1:
        out[0] = _surface(p, x)
    else:
        _any_table(p, x, out, work)
