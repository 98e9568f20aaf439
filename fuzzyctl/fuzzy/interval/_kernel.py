"""Compiled inference of an interval type-2 system. `packing` describes the body that is read here."""

import math

from fuzzyctl._jit import Array, index, inner, tiered
from fuzzyctl.fuzzy._layout import N_INPUTS, N_OUTPUTS, N_RULES, body, input_value
from fuzzyctl.fuzzy._membership import DEGREE_STEPS, MAX, MIN, apply_hedge, combine, degree

# A stored edge of a footprint: the lags on either side of the peak, the height, and the hedges. A type-1 set follows.
LEFT_LAG, RIGHT_LAG, PEAK, SCALE, POWER, NEGATED, BASE = range(7)
# A rule is a program for a stack. Each step is one of these, and then what it acts on.
LOAD, JOIN, HEDGE = range(3)
# An output's block. Its conclusions follow, and then for a Mamdani output its knots.
IS_MAMDANI, IMPLICATION, AGGREGATION, RESOLUTION, N_CONCLUSIONS, N_KNOTS, CONCLUSIONS = range(7)
# A conclusion: its rule, and the places of its lower and upper edge, or twice that of its coefficients.
RULE, LOWER, UPPER, CONCLUSION = range(4)
# A fired conclusion: for each edge, the strength and the place. A number has its value in both places.
LOWER_STRENGTH, LOWER_PLACE, UPPER_STRENGTH, UPPER_PLACE, FIRED = range(5)
LOWER_EDGE = LOWER_STRENGTH
UPPER_EDGE = UPPER_STRENGTH
# A cell between two knots: for each edge, the area and the moment about the cell's left end.
CELL = 4

_TOLERANCE = 1e-10  # of a stretch's area, for each step of quadrature
_FINEST = 1e-9  # of a stretch: the shortest step
_CONVERGED = 1e-13  # of an output's range
_MOST_ROUNDS = 1000
_HALVINGS = 40
_QUADRATURE_STEPS = 20  # microseconds that plain Python takes at one point, for each number of a system


def _reduction_steps(p: Array, x: Array, *_: Array) -> float:
    blocks = [index(p[body(p) + 1 + o]) for o in range(index(p[N_OUTPUTS]))]
    grids = sum(DEGREE_STEPS * p[block + RESOLUTION] for block in blocks)
    return len(x) * p.size * (grids + (_QUADRATURE_STEPS if p[blocks[0] + IS_MAMDANI] else 1))


@inner
def edge(p: Array, at: int, x: float, side: float) -> float:
    """The degree of `x` on a stored edge. `side` is as for `degree`."""
    value = degree(p, at + BASE, x, side)
    if value < 1.0:
        lag = p[at + LEFT_LAG] if side < p[at + PEAK] else p[at + RIGHT_LAG]
        value = (value - lag) / (1.0 - lag) if value > lag else 0.0
    value *= p[at + SCALE]
    if p[at + POWER] != 1.0:
        value **= p[at + POWER]
    return 1.0 - value if p[at + NEGATED] else value


@tiered(lambda record, x, out: DEGREE_STEPS * x.size)
def edge_degrees(record: Array, x: Array, out: Array) -> None:
    """`edge` of every value of `x`."""
    for i in range(x.size):
        out[i] = x[i] if math.isnan(x[i]) else edge(record, 0, x[i], x[i])


@inner
def _fire(p: Array, x: Array, strengths: Array, work: Array) -> None:
    """Write the lower and the upper strength of each rule."""
    at = index(p[body(p)])
    n_edges = index(p[at])
    at += 1
    for e in range(n_edges):
        value = input_value(p, x, index(p[at]))
        work[e] = edge(p, index(p[at + 1]), value, value)
        at += 2
    for s in range(strengths.size):
        weight = p[at]
        end = at + 2 + index(p[at + 1])
        top = n_edges
        work[top] = 1.0  # for a rule with no premise
        for step in range(at + 2, end, 2):
            if p[step] == LOAD:
                top += 1
                work[top] = work[index(p[step + 1])]
            elif p[step] == JOIN:
                top -= 1
                work[top] = combine(index(p[step + 1]), work[top], work[top + 1])
            else:
                work[top] = apply_hedge(index(p[step + 1]), work[top])
        strengths[s] = weight * work[top]
        at = end


@inner
def _height(p: Array, block: int, fired: Array, which: int, x: float, side: float) -> float:
    """Of the lower or the upper edge of the aggregated footprint."""
    value = 0.0
    for i in range(which, fired.size, FIRED):
        if fired[i] > 0.0:
            implied = combine(index(p[block + IMPLICATION]), fired[i], edge(p, index(fired[i + 1]), x, side))
            value = combine(index(p[block + AGGREGATION]), value, implied)
    return value


@inner
def _until_clipped(p: Array, fired: Array, which: int, a: float, b: float, side: float) -> float:
    """The first place after `a` at which a set meets its strength, or `b`. A dip could hide in a step across one."""
    for i in range(which, fired.size, FIRED):
        at = index(fired[i + 1])
        strength = fired[i]
        first = edge(p, at, a, side) - strength
        last = edge(p, at, b, side) - strength
        if min(first, last) >= 0.0 or max(first, last) <= 0.0:
            continue
        # For a straight set, this is the place.
        before = a
        after = b
        x = a + (b - a) * first / (first - last)
        for _ in range(_HALVINGS):
            miss = edge(p, at, x, side) - strength
            if abs(miss) <= _TOLERANCE * strength:
                break
            before, after = (x, after) if (miss < 0.0) == (first < 0.0) else (before, x)
            x = 0.5 * (before + after)
        if x - a > _FINEST * (b - a):
            b = x
    return b


@inner
def _integrate(p: Array, block: int, fired: Array, which: int, a: float, b: float) -> tuple[float, float]:
    """The area of an edge within one cell, and its moment about `a`, by Boole's rule in steps that adapt."""
    side = 0.5 * (a + b)
    x = a
    width = b - a
    f0 = _height(p, block, fired, which, a, side)
    tolerance = _TOLERANCE * width * max(f0, _height(p, block, fired, which, b, side))
    area = 0.0
    moment = 0.0
    cut = a
    while x < b and tolerance > 0.0:  # Each set is monotonic in a cell, so one that is 0 at both ends is empty.
        if x >= cut:
            cut = _until_clipped(p, fired, which, x, b, side) if p[block + IMPLICATION] == MIN else b
            width = cut - x
        end = min(cut, x + width) if x + width > x else cut
        h = 0.25 * (end - x)
        f2 = _height(p, block, fired, which, x + 2.0 * h, side)
        f4 = _height(p, block, fired, which, end, side)
        while True:
            f1 = _height(p, block, fired, which, x + h, side)
            f3 = _height(p, block, fired, which, x + 3.0 * h, side)
            misfit = abs(f0 - 3.0 * (f1 - f2) - f3) + abs(f1 - 3.0 * (f2 - f3) - f4)
            if misfit * h <= tolerance or h < _FINEST * (b - a) or x + h == x:
                break
            end, h, f2, f4 = x + 2.0 * h, 0.5 * h, f1, f2
        piece = (7.0 * (f0 + f4) + 32.0 * (f1 + f3) + 12.0 * f2) * h / 22.5
        area += piece
        moment += piece * (x + 2.0 * h - a) + (14.0 * (f4 - f0) + 32.0 * (f3 - f1)) * h * h / 22.5
        x = end
        f0 = f4
        width = 16.0 * h
    return area, moment


@inner
def _of_cells(
    p: Array, block: int, fired: Array, knots: Array, cells: Array, switch: float, left: int, right: int
) -> tuple[float, float]:  # fmt: skip
    """The area, and the moment about `switch`, of the set that follows one edge left of there and one right of it."""
    area = moment = 0.0
    for k in range(knots.size - 1):
        a = knots[k]
        b = knots[k + 1]
        if a < switch < b:
            before, turn_before = _integrate(p, block, fired, left, a, switch)
            after, turn_after = _integrate(p, block, fired, right, switch, b)
            area += before + after
            moment += turn_before + before * (a - switch) + turn_after
        else:
            at = CELL * k + (left if b <= switch else right)
            area += cells[at]
            moment += cells[at + 1] + cells[at] * (a - switch)
    return area, moment


@inner
def _of_points(
    p: Array, block: int, fired: Array, knots: Array, switch: float, left: int, right: int, end: int
) -> tuple[float, float]:  # fmt: skip
    """As `_of_cells`, for numbers or for the points of a grid. One at the switch counts with its upper weight."""
    area = moment = 0.0
    n = index(p[block + RESOLUTION])
    for k in range(n if n else fired.size // FIRED):
        x = knots[0] + (knots[-1] - knots[0]) * k / (n - 1) if n else fired[FIRED * k + end]
        which = UPPER_EDGE if x == switch else left if x < switch else right
        weight = _height(p, block, fired, which, x, x) if n else fired[FIRED * k + which]
        area += weight
        moment += weight * (x - switch)
    return area, moment


@inner
def _extreme(p: Array, block: int, fired: Array, knots: Array, cells: Array, towards: float) -> float:
    """The least (`towards` -1) or greatest (1) centroid of any set within the footprint; NaN if it is empty.

    This is Karnik and Mendel's iteration. It starts from the centroid of the upper edge, and moves one way only.
    """
    left = right = UPPER_EDGE
    end = LOWER_PLACE if towards < 0.0 else UPPER_PLACE  # of a conclusion that is an interval
    switch, close = (knots[0], _CONVERGED * (knots[-1] - knots[0])) if knots.size else (0.0, 0.0)
    for turn in range(_MOST_ROUNDS):
        if cells.size:
            area, moment = _of_cells(p, block, fired, knots, cells, switch, left, right)
        else:
            area, moment = _of_points(p, block, fired, knots, switch, left, right, end)
        if area <= 0.0:
            return switch if turn else math.nan
        moved = switch + moment / area
        if turn and towards * (moved - switch) <= close:
            break
        switch = moved
        left, right = (UPPER_EDGE, LOWER_EDGE) if towards < 0.0 else (LOWER_EDGE, UPPER_EDGE)
    return switch


@inner
def _gather(p: Array, block: int, x: Array, strengths: Array, fired: Array) -> int:
    """Write the conclusions that fire, and return how much that took. Under max, equal ones become one."""
    size = 0
    n_inputs = index(p[N_INPUTS])
    for at in range(
        block + CONCLUSIONS, block + CONCLUSIONS + CONCLUSION * index(p[block + N_CONCLUSIONS]), CONCLUSION
    ):
        low = strengths[2 * index(p[at + RULE])]
        high = strengths[2 * index(p[at + RULE]) + 1]
        if high == 0.0:
            continue
        lower = p[at + LOWER]
        upper = p[at + UPPER]
        if not p[block + IS_MAMDANI]:
            left = index(lower)
            right = index(upper)
            lower = p[left + n_inputs]
            upper = p[right + n_inputs]
            for i in range(n_inputs):
                lower += p[left + i] * input_value(p, x, i)
                upper += p[right + i] * input_value(p, x, i)
        elif size and p[block + AGGREGATION] == MAX and fired[size - FIRED + UPPER_PLACE] == upper:
            size -= FIRED
            low = max(low, fired[size + LOWER_STRENGTH])
            high = max(high, fired[size + UPPER_STRENGTH])
        fired[size + LOWER_STRENGTH] = low
        fired[size + LOWER_PLACE] = lower
        fired[size + UPPER_STRENGTH] = high
        fired[size + UPPER_PLACE] = upper
        size += FIRED
    return size


@inner
def _reduce(p: Array, output: int, x: Array, strengths: Array, work: Array) -> tuple[float, float]:
    """The ends of an output's centroid."""
    block = index(p[body(p) + 1 + output])
    size = _gather(p, block, x, strengths, work)
    first_knot = block + CONCLUSIONS + CONCLUSION * index(p[block + N_CONCLUSIONS])
    fired = work[:size]
    knots = p[first_knot : first_knot + index(p[block + N_KNOTS])]
    n_cells = knots.size - 1 if p[block + IS_MAMDANI] and not p[block + RESOLUTION] else 0
    cells = work[size : size + CELL * n_cells]
    first = -1
    last = -1
    lower_area = 0.0
    for k in range(n_cells):
        for which in (LOWER_EDGE, UPPER_EDGE):
            at = CELL * k + which
            cells[at], cells[at + 1] = _integrate(p, block, fired, which, knots[k], knots[k + 1])
        lower_area += cells[CELL * k + LOWER_EDGE]
        if cells[CELL * k + UPPER_EDGE] > 0.0:
            first = k if first < 0 else first
            last = k
    if first >= 0 and lower_area == 0.0:  # A sliver at either end is then a set within the footprint.
        return knots[first], knots[last + 1]
    return _extreme(p, block, fired, knots, cells, -1.0), _extreme(p, block, fired, knots, cells, 1.0)


@inner
def infer_type2(p: Array, x: Array, out: Array, work: Array) -> None:
    """As `infer`: each output is the middle of its centroid."""
    strengths = work[: 2 * index(p[N_RULES])]
    rest = work[2 * index(p[N_RULES]) :]
    _fire(p, x, strengths, rest)
    for o in range(index(p[N_OUTPUTS])):
        low, high = _reduce(p, o, x, strengths, rest)
        out[o] = 0.5 * (low + high)


@tiered(lambda p, x, strengths, work: len(x) * p.size)
def fire_rows(p: Array, x: Array, strengths: Array, work: Array) -> None:
    """For each row of `x`, the lower and upper strength of each rule in turn."""
    for k in range(len(x)):
        _fire(p, x[k], strengths[k], work)


@tiered(_reduction_steps)
def reduce_rows(p: Array, x: Array, ends: Array, work: Array) -> None:
    """For each row of `x` and each output, the two ends of the centroid."""
    strengths = work[: 2 * index(p[N_RULES])]
    rest = work[2 * index(p[N_RULES]) :]
    for k in range(len(x)):
        _fire(p, x[k], strengths, rest)
        for o in range(ends.shape[1]):
            ends[k, o, 0], ends[k, o, 1] = _reduce(p, o, x[k], strengths, rest)
