"""Mamdani defuzzification of any sets: a sweep over the cells between their knots, or else over a grid.

A cell is cut at every clipping point. Straight pieces are integrated in closed form, and curved ones by adaptive
quadrature. Each piece passes through `visit` as a parabola (a line is one too), which adds it to the running totals.

`fired` has a row for each fired set: where it is stored, its strength, its degrees at the ends of the cell, and room
for two working values.

`singletons` are the knots at which a concluded set is a peak of no width. They count among the maxima like any
other point. Having no area, they decide the centroid and the bisector only where nothing with an area fires.
"""

import math

from fuzzyctl._jit import Array, index, inlined, inner
from fuzzyctl.fuzzy._layout import BISECTOR, CENTROID, FIRST_MOM, LEFTMOST, LOM, MOM, RIGHTMOST, SOM, Codes
from fuzzyctl.fuzzy._membership import MAX, MIN, PROD, SUM, combine, degree, square

WHERE, STRENGTH, AT_A, AT_B, START, END, ROW = range(7)

# Running totals. MODE says what `visit` collects.
MODE, ORIGIN, AREA, MOMENT, HEIGHT, GOAL, FIRST, LAST, LENGTH, COUNT, PLACES, NEAREST, FIRST_END, TOTALS = range(14)
INTEGRATE, HALVE, MEASURE_HEIGHT, FIND_PEAKS = range(4)

LEVEL = 1.0 - 1e-12  # within rounding of the greatest height
# Within rounding of half the area.
UNDER = 1.0 - 1e-13
OVER = 1.0 + 1e-13
_SAME_PEAK = 1e-5  # Peaks within this share of the range count as one.


@inlined
def _vertex(fa: float, fm: float, fb: float) -> tuple[float, float]:
    """Place (0 to 1) and value of the top of a parabola, or of its middle if the top is not inside."""
    slope = 4.0 * fm - 3.0 * fa - fb
    curve = 2.0 * (fa + fb) - 4.0 * fm
    if curve < -1e-12 * fm and 0.0 < slope < -2.0 * curve:
        t = -0.5 * slope / curve
        return t, fa + t * (slope + t * curve)
    return 0.5, fm


@inner
def _halve(total: Array, a: float, b: float, fa: float, fm: float, fb: float) -> None:
    """Track where the area reaches just under and just over half, which differ across an empty stretch."""
    before = total[AREA]
    total[AREA] += (b - a) * (fa + 4.0 * fm + fb) / 6.0
    slope = 4.0 * fm - 3.0 * fa - fb
    curve = 2.0 * (fa + fb) - 4.0 * fm
    for slot, goal in ((FIRST, total[GOAL] * UNDER), (LAST, total[GOAL] * OVER)):
        if not before < goal <= total[AREA]:
            continue
        if fm == 0.5 * (fa + fb):  # Under a line, the area is a quadratic.
            share = (goal - before) / ((b - a) * fm)
            rise = (fb - fa) / fm
            root = math.sqrt(max(square(fa / fm) + 2.0 * rise * share, 0.0))
            total[slot] = a + (b - a) * min(2.0 * share / (fa / fm + root), 1.0)
        else:
            low = 0.0
            high = 1.0
            for _ in range(53):
                t = 0.5 * (low + high)
                if before + (b - a) * t * (fa + t * (slope / 2.0 + t * curve / 3.0)) < goal:
                    low = t
                else:
                    high = t
            total[slot] = a + (b - a) * high


@inner
def peak(total: Array, a: float, b: float) -> None:
    """Record that the set is at its greatest height from `a` to `b`. Calls come from left to right."""
    if total[COUNT] == 0.0:
        total[FIRST] = a
        total[NEAREST] = math.inf
    if total[COUNT] == 0.0 or a - total[LAST] > total[GOAL]:
        total[COUNT] += 1.0
        total[PLACES] += a
    if total[COUNT] == 1.0:
        total[FIRST_END] = b
    total[LAST] = b
    total[LENGTH] += b - a
    total[MOMENT] += (b - a) * 0.5 * (a + b)
    nearest = min(max(0.0, a), b)
    if abs(nearest) < abs(total[NEAREST]):
        total[NEAREST] = nearest


@inner
def visit(total: Array, a: float, b: float, fa: float, fm: float, fb: float) -> None:
    """Add the parabola through the heights at `a`, half way and at `b`."""
    mode = total[MODE]
    if mode == INTEGRATE:
        area = (b - a) * (fa + 4.0 * fm + fb) / 6.0
        total[AREA] += area
        total[MOMENT] += area * (0.5 * (a + b) - total[ORIGIN]) + square(b - a) * (fb - fa) / 12.0
        return
    if mode == HALVE:
        _halve(total, a, b, fa, fm, fb)
        return
    t, top = _vertex(fa, fm, fb)
    if mode == MEASURE_HEIGHT:
        total[HEIGHT] = max(total[HEIGHT], fa, top, fb)
        return
    level = total[HEIGHT] * LEVEL
    if min(fa, fm, fb) >= level:
        peak(total, a, b)
        return
    for x, value in ((a, fa), (a + t * (b - a), top), (b, fb)):
        if value >= level:
            peak(total, x, x)


@inlined
def _on_line(left: float, right: float, t: float) -> float:
    return right if t == 1.0 else left + (right - left) * t


@inner
def straight_cell(how: Codes, fired: Array, total: Array, a: float, b: float) -> None:
    """Visit a cell in which every set is a line, under max or sum aggregation."""
    clip = how.implication == MIN
    x = a
    while x < b:
        end = b
        if clip:
            for i in range(0, fired.size, ROW):
                va = fired[i + AT_A]
                vb = fired[i + AT_B]
                if min(va, vb) < fired[i + STRENGTH] < max(va, vb):
                    crossing = a + (b - a) * (fired[i + STRENGTH] - va) / (vb - va)
                    if x < crossing < end:
                        end = crossing
        f0 = f1 = 0.0
        t0 = (x - a) / (b - a)
        t1 = (end - a) / (b - a)
        for i in range(0, fired.size, ROW):
            va = fired[i + AT_A]
            vb = fired[i + AT_B]
            strength = fired[i + STRENGTH]
            v0 = _on_line(va, vb, t0)
            v1 = _on_line(va, vb, t1)
            if not clip:
                v0 = v0 * strength
                v1 = v1 * strength
            elif v0 + v1 >= 2.0 * strength:
                v0 = v1 = strength
            else:
                v0 = min(v0, strength)
                v1 = min(v1, strength)
            fired[i + START] = v0
            fired[i + END] = v1
            if how.aggregation == SUM:
                f0 = f0 + v0
                f1 = f1 + v1
            elif v0 > f0 or (v0 == f0 and v1 > f1):
                f0 = v0
                f1 = v1
        t = 0.0
        while t < 1.0:  # Follow the top line, (f0, f1), until a steeper one crosses it.
            until = 1.0
            g0 = f0
            g1 = f1
            if how.aggregation == MAX:
                for i in range(0, fired.size, ROW):
                    v0 = fired[i + START]
                    v1 = fired[i + END]
                    if v1 > f1:
                        crossing = max(t, (f0 - v0) / (f0 - v0 + v1 - f1)) if f0 > v0 else t
                        if crossing < until:
                            until = crossing
                            g0 = v0
                            g1 = v1
            fa = f0 + t * (f1 - f0)
            fb = f0 + until * (f1 - f0)
            if until > t and fa + fb > 0.0:
                visit(total, x + t * (end - x), x + until * (end - x), fa, 0.5 * (fa + fb), fb)
            t = until
            f0 = g0
            f1 = g1
        x = end


@inner
def aggregate(p: Array, how: Codes, fired: Array, x: float, side: float) -> float:
    """The height of the aggregated set."""
    value = 0.0
    for i in range(0, fired.size, ROW):
        implied = combine(how.implication, fired[i + STRENGTH], degree(p, index(fired[i + WHERE]), x, side))
        value = combine(how.aggregation, value, implied)
    return value


@inner
def _clipping_point(p: Array, at: int, strength: float, a: float, b: float) -> float:
    """Where a set that is monotonic from `a` to `b` meets `strength`, on the clipped side; else `b`."""
    side = 0.5 * (a + b)
    va = degree(p, at, a, side)
    vb = degree(p, at, b, side)
    if not min(va, vb) < strength < max(va, vb):
        return b
    below, above = (a, b) if va < vb else (b, a)
    for _ in range(48):
        middle = 0.5 * (below + above)
        if degree(p, at, middle, side) < strength:
            below = middle
        else:
            above = middle
    return above


@inner
def curved_cell(p: Array, how: Codes, fired: Array, total: Array, a: float, b: float, tolerance: float) -> None:
    """Visit a cell by adaptive Simpson quadrature, cut where a set is clipped."""
    side = 0.5 * (a + b)
    for i in range(0, fired.size, ROW):
        clipped = how.implication == MIN
        fired[i + END] = _clipping_point(p, index(fired[i + WHERE]), fired[i + STRENGTH], a, b) if clipped else b
    x = a
    f0 = aggregate(p, how, fired, a, side)
    width = b - a
    while x < b:
        end = min(b, x + width)
        if end <= x:  # The step is below the spacing of floats here.
            end = b
        for i in range(0, fired.size, ROW):
            if x < fired[i + END] < end:
                end = fired[i + END]
        h = 0.25 * (end - x)
        f2 = aggregate(p, how, fired, x + 2.0 * h, side)
        f4 = aggregate(p, how, fired, end, side)
        while True:
            f1 = aggregate(p, how, fired, x + h, side)
            f3 = aggregate(p, how, fired, x + 3.0 * h, side)
            left = f0 - 3.0 * (f1 - f2) - f3
            right = f1 - 3.0 * (f2 - f3) - f4
            # An integral is exact for a cubic; the other modes read each half as a parabola.
            misfit = abs(left - right) if total[MODE] == INTEGRATE else abs(left) + abs(right)
            if misfit * h <= tolerance or h < 1e-9 * (b - a) or x + h == x:
                break
            end, h, f2, f4 = x + 2.0 * h, 0.5 * h, f1, f2
            width = 2.0 * h
        if total[MODE] == INTEGRATE:  # Boole's rule, two orders better than the error estimate.
            area = (7.0 * (f0 + f4) + 32.0 * (f1 + f3) + 12.0 * f2) * h / 22.5
            total[AREA] += area
            tilt = (14.0 * (f4 - f0) + 32.0 * (f3 - f1)) * h * h / 22.5
            total[MOMENT] += area * (x + 2.0 * h - total[ORIGIN]) + tilt
        else:
            visit(total, x, x + 2.0 * h, f0, f1, f2)
            visit(total, x + 2.0 * h, end, f2, f3, f4)
        x = end
        f0 = f4
        width = max(2.0 * width, 8.0 * h)


@inlined
def keeps_lines_straight(how: Codes) -> bool:
    """Whether straight-sided sets make a straight-sided aggregate."""
    return how.implication <= PROD and (how.aggregation == MAX or how.aggregation == SUM)


@inlined
def tolerance_for(area: float, is_tight: bool) -> float:
    """The error that quadrature may make in a step. The tight one integrates a polynomial to rounding error."""
    return max(area, 1e-290) * (1e-11 if is_tight else 1e-7)


@inlined
def start(total: Array, low: float, high: float) -> None:
    """Clear the totals, to integrate over a range."""
    for i in range(TOTALS):
        total[i] = 0.0
    total[ORIGIN] = 0.5 * (low + high)


@inlined
def start_peaks(total: Array, span: float) -> None:
    """Go on to find where the set has the height that was measured."""
    total[MODE] = FIND_PEAKS
    total[GOAL] = _SAME_PEAK * span


@inlined
def chosen_peak(method: int, total: Array, span: float) -> float:
    """What a defuzzifier makes of the peaks that were found."""
    if method == MOM:
        is_plateau = total[LENGTH] > 1e-9 * span
        return total[MOMENT] / total[LENGTH] if is_plateau else total[PLACES] / total[COUNT]
    if method == FIRST_MOM:
        return 0.5 * (total[FIRST] + total[FIRST_END])
    if method == SOM:
        return total[NEAREST]
    if method in (LEFTMOST, RIGHTMOST):
        return total[FIRST] if method == LEFTMOST else total[LAST]
    return total[FIRST] if abs(total[FIRST]) > abs(total[LAST]) else total[LAST]


_ON_GRID = 1e-9  # A singleton within this share of the range from a point of the grid stands on that point.


@inner
def _tolerance(p: Array, how: Codes, fired: Array, knots: Array, linear: bool) -> float:
    """The error that quadrature may make in a step."""
    rough_area = 0.0
    for k in range(knots.size - 1):
        middle = 0.5 * (knots[k] + knots[k + 1])
        rough_area += (knots[k + 1] - knots[k]) * aggregate(p, how, fired, middle, middle)
    return tolerance_for(rough_area, linear or how.defuzzifier != CENTROID)


@inner
def _visit_cells(
    p: Array, how: Codes, fired: Array, knots: Array, straight: bool, tolerance: float, total: Array
) -> None:
    for k in range(knots.size - 1):
        a = knots[k]
        b = knots[k + 1]
        if not a < 0.5 * (a + b) < b:  # Between neighbouring floats, a singleton would pass for a wide set.
            continue
        if straight:
            for i in range(0, fired.size, ROW):
                at = index(fired[i + WHERE])
                side = 0.5 * (a + b)
                fired[i + AT_A] = degree(p, at, a, side)
                fired[i + AT_B] = degree(p, at, b, side)
            straight_cell(how, fired, total, a, b)
        else:
            curved_cell(p, how, fired, total, a, b, tolerance)


@inner
def _sweep(p: Array, how: Codes, fired: Array, knots: Array, singletons: Array, linear: bool, total: Array) -> None:
    """Visit the cells up to each singleton, then the singleton, and at last the remaining cells."""
    straight = linear and keeps_lines_straight(how)
    tolerance = 0.0 if straight else _tolerance(p, how, fired, knots, linear)
    first = last = 0
    for place in singletons:
        while knots[last] < place:
            last += 1
        _visit_cells(p, how, fired, knots[first : last + 1], straight, tolerance, total)
        height = aggregate(p, how, fired, place, place)
        visit(total, place, place, height, height, height)
        first = last
    _visit_cells(p, how, fired, knots[first:], straight, tolerance, total)


@inner
def _balance_singletons(p: Array, how: Codes, fired: Array, singletons: Array) -> float:
    """The mean (for the centroid) or median of the singletons, weighted by height; NaN if none has a height."""
    weight = moment = 0.0
    for place in singletons:
        height = aggregate(p, how, fired, place, place)
        weight = weight + height
        moment = moment + height * place
    if weight == 0.0:
        return math.nan
    if how.defuzzifier == CENTROID:
        return moment / weight
    running = 0.0
    under = singletons[0]
    over = singletons[0]
    for place in singletons:
        if 2.0 * running < weight * UNDER:
            under = place
        if 2.0 * running <= weight * OVER:
            over = place
        running += aggregate(p, how, fired, place, place)
    return 0.5 * (under + over)


@inlined
def _is_preferred(method: int, x: float, chosen: float) -> bool:
    """Whether a maximum replaces the one chosen so far, which lies to its left."""
    if method == SOM:
        return abs(x) < abs(chosen)
    return abs(x) > abs(chosen) if method == LOM else method == RIGHTMOST


@inlined
def _on_grid(
    p: Array, how: Codes, fired: Array, singletons: Array, n_singletons: int, low: float, high: float
) -> float:
    """MATLAB's way: plain sums over evenly spaced points. A singleton between two of them is a further point."""
    n = how.resolution
    method = how.defuzzifier
    near = _ON_GRID * (high - low)
    area = moment = height = running = places = count = 0.0
    chosen = last = math.nan
    for second in range(2):
        k = s = 0  # the next point of the grid, and the next singleton
        while k < n or s < n_singletons:
            x = low + (high - low) * k / (n - 1)
            if s < n_singletons and singletons[s] <= x + near:
                if singletons[s] >= x - near:
                    k += 1
                x = singletons[s]
                s = s + 1
            else:
                k += 1
            value = aggregate(p, how, fired, x, x)
            if not second:
                area = area + value
                moment = moment + x * value
                height = max(height, value)
                continue
            running += value
            if method == BISECTOR and running >= 0.5 * area:
                return x
            if method == FIRST_MOM and count and value < height:
                break
            if value == height:
                places = places + x
                count = count + 1.0
                last = x
                if count == 1.0 or _is_preferred(method, x, chosen):
                    chosen = x
        if method == CENTROID or area == 0.0:
            return moment / area
    if method == FIRST_MOM:
        return 0.5 * (chosen + last)
    return places / count if method == MOM else chosen


@inner
def _sampled(p: Array, how: Codes, fired: Array, singletons: Array, low: float, high: float) -> float:
    if singletons.size == 0:  # Told so by a constant, the compiler drops the tests for them from the loop.
        return _on_grid(p, how, fired, singletons, 0, low, high)
    return _on_grid(p, how, fired, singletons, singletons.size, low, high)


@inlined
def defuzzify(p: Array, how: Codes, fired: Array, knots: Array, singletons: Array, linear: bool, total: Array) -> float:
    """The crisp value of the aggregated set between the first and last knot; NaN if the set is empty."""
    method = how.defuzzifier
    if how.resolution:
        return _sampled(p, how, fired, singletons, knots[0], knots[-1])
    start(total, knots[0], knots[-1])
    if method == CENTROID:
        _sweep(p, how, fired, knots, singletons, linear, total)
        if total[AREA] > 0.0:
            return total[ORIGIN] + total[MOMENT] / total[AREA]
        return _balance_singletons(p, how, fired, singletons)
    if method == BISECTOR:
        total[MODE] = HALVE
        _sweep(p, how, fired, knots, singletons, linear, total)
        total[GOAL] = 0.5 * total[AREA]
        total[AREA] = 0.0
        _sweep(p, how, fired, knots, singletons, linear, total)
        return (
            0.5 * (total[FIRST] + total[LAST]) if total[GOAL] > 0.0 else _balance_singletons(p, how, fired, singletons)
        )
    total[MODE] = MEASURE_HEIGHT
    _sweep(p, how, fired, knots, singletons, linear, total)
    if total[HEIGHT] <= 0.0:
        return math.nan
    start_peaks(total, knots[-1] - knots[0])
    _sweep(p, how, fired, knots, singletons, linear, total)
    return chosen_peak(method, total, knots[-1] - knots[0])
