"""The area, the moment and the bisector of a Mamdani output, from the cells of `_cells`.

Under min and max, the sets of a cell lie one above another. Each shows only between the strength of those above it
and its own, so the area is a sum of differences of clipped sets, whatever their shapes.
"""

import math

from fuzzyctl._jit import Array, index, inlined, inner
from fuzzyctl.fuzzy._cell_rows import Call, every_row, gather, next_cell
from fuzzyctl.fuzzy._cells import (
    BOUNDS,
    CELL_A,
    CELL_B,
    DEGREES,
    ENTRIES,
    ENTRY,
    GROUP,
    LAST_DEGREE,
    LEAST,
    LENGTH,
    MEAN,
    MOST,
    N_ENTRIES,
    OF_SET,
    TILT,
)
from fuzzyctl.fuzzy._layout import (
    CENTROID,
    RULES_END,
    RULES_START,
    SET,
    Codes,
)
from fuzzyctl.fuzzy._membership import (
    MAX,
    MIN,
    PROBOR,
    PROD,
    SUM,
)
from fuzzyctl.fuzzy._quadrature import (
    N_NODES,
    clipped,
    clipped_line,
    everywhere,
    is_smooth,
    mean_of,
    smooth_cell,
)
from fuzzyctl.fuzzy._sweep import (
    AREA,
    AT_A,
    FIRST,
    GOAL,
    HALVE,
    LAST,
    MODE,
    MOMENT,
    ORIGIN,
    OVER,
    ROW,
    START,
    STRENGTH,
    UNDER,
    aggregate,
    curved_cell,
    keeps_lines_straight,
    straight_cell,
    tolerance_for,
)

#: The result where the table is not accurate enough, and the sets themselves must be swept.
UNDECIDED = math.inf
_THIN = 1e-3  # of the mean height. Where the set is lower, an error in the area moves the bisector far.
_CLEAR_LEAD = 1.02  # A curve that leads by this factor at every node does so between them too.
# The share by which the two rules of quadrature may differ.
_CURVES_AGREE = 5e-4
_LINES_AGREE = 1e-9
_UNSEEN = 1e-10  # of the mean height: what may be left out of a centroid or a bisector.


@inlined
def _layers(p: Array, call: Call, cell: int, levels: Array) -> tuple[float, float]:
    """Under min and max."""
    mean = tilt = covered = 0.0
    hidden = _UNSEEN * call.rough_height
    for entry in range(cell + ENTRIES, next_cell(p, cell), ENTRY):
        if max(p[entry + DEGREES], p[entry + LAST_DEGREE]) <= hidden:
            break
        s = index(p[entry + OF_SET])
        if levels[s] > hidden:
            upper = clipped(p, entry, levels[s])
            lower = clipped(p, entry, covered)
            mean = mean + upper[0] - lower[0]
            tilt = tilt + upper[1] - lower[1]
            covered = hidden = levels[s]
    return mean, tilt


@inlined
def _layers_of_lines(p: Array, cell: int, levels: Array) -> tuple[float, float]:
    """`_layers` without a branch that depends on the input."""
    mean = tilt = covered = 0.0
    for entry in range(cell + ENTRIES, next_cell(p, cell), ENTRY):
        left = p[entry + DEGREES]
        right = p[entry + LAST_DEGREE]
        level = max(covered, levels[index(p[entry + OF_SET])])
        upper = clipped_line(left, right, level)
        lower = clipped_line(left, right, covered) if entry > cell + ENTRIES else (0.0, 0.0)
        mean = mean + (upper[0] - lower[0])
        tilt = tilt + (upper[1] - lower[1])
        covered = level
    return mean, tilt


@inlined
def _summed(p: Array, call: Call, cell: int, strengths: Array, levels: Array) -> tuple[float, float]:
    """Under min and sum."""
    mean = tilt = 0.0
    for entry in range(cell + ENTRIES, next_cell(p, cell), ENTRY):
        s = index(p[entry + OF_SET])
        if levels[s] == 0.0:
            continue
        own = call.sets + SET * s
        for j in range(index(p[own + RULES_START]), index(p[own + RULES_END])):
            more = clipped(p, entry, strengths[index(p[j])])
            mean = mean + more[0]
            tilt = tilt + more[1]
    return mean, tilt


@inlined
def _scaled(p: Array, cell: int, levels: Array) -> tuple[float, float]:
    """Under prod and sum."""
    mean = tilt = 0.0
    for entry in range(cell + ENTRIES, next_cell(p, cell), ENTRY):
        level = levels[index(p[entry + OF_SET])]
        mean = mean + level * p[entry + MEAN]
        tilt = tilt + level * p[entry + TILT]
    return mean, tilt


@inlined
def _leader(p: Array, fired: Array, straight: bool) -> int:
    """Under prod, the row that is highest throughout a cell, or -1. Lines need only be compared at their ends."""
    best, step, factor = (0, N_NODES - 1, 1.0) if straight else (0, 1, _CLEAR_LEAD)
    if fired.size == ROW:
        return best
    for i in range(ROW, fired.size, ROW):
        if fired[i + STRENGTH] * fired[i + AT_A] > fired[best + STRENGTH] * fired[best + AT_A]:
            best = i
    for k in range(DEGREES, DEGREES + N_NODES, step):
        lead = fired[best + STRENGTH] * p[index(fired[best + START]) + k]
        for i in range(0, fired.size, ROW):
            if i != best and factor * fired[i + STRENGTH] * p[index(fired[i + START]) + k] > lead:
                return -1
    return best


@inlined
def _add(total: Array, a: float, b: float, mean: float, tilt: float) -> None:
    total[AREA] += (b - a) * mean
    total[MOMENT] += (b - a) * (mean * (0.5 * (a + b) - total[ORIGIN]) + (b - a) * tilt)


@inlined
def _one_piece(p: Array, call: Call, group: int, levels: Array) -> tuple[float, float]:
    """Under min and max, the mean and moment of a group in which one set shows, as its curve or its level; else NaN."""
    highest = second = floor = _UNSEEN * call.rough_height
    shown = 0
    for entry in range(group + ENTRIES, group + ENTRIES + BOUNDS * index(p[group + N_ENTRIES]), BOUNDS):
        if p[entry + MOST] <= floor:
            break
        level = levels[index(p[entry + OF_SET])]
        top = min(level, p[entry + MOST])
        second = max(second, min(top, highest))
        floor = max(floor, min(level, p[entry + LEAST]))
        shown = entry if top > highest else shown
        highest = max(highest, top)
    if not shown:
        return 0.0, 0.0
    if highest == floor:
        return highest, 0.0
    if highest == p[shown + MOST] and second <= max(p[shown + LEAST], _UNSEEN * call.rough_height):
        return p[shown + MEAN], p[shown + TILT]
    return math.nan, math.nan


@inlined
def _add_group(p: Array, call: Call, cell: int, goal: float, levels: Array, total: Array) -> int:
    """Add the largest group from a cell on that is `_one_piece` and stays below the goal. Returns its end, or 0."""
    group = cell
    while p[group + GROUP]:
        group = group + index(p[group + GROUP])
        mean, tilt = _one_piece(p, call, group, levels)
        if total[AREA] + (p[group + CELL_B] - p[group + CELL_A]) * mean < goal:
            _add(total, p[group + CELL_A], p[group + CELL_B], mean, tilt)
            return cell + index(p[group + LENGTH])
    return 0


@inner
def _visit_rows(p: Array, how: Codes, call: Call, cell: int, fired: Array, straight: bool, total: Array) -> None:
    """As the sweep does it."""
    a = p[cell + CELL_A]
    b = p[cell + CELL_B]
    if straight and keeps_lines_straight(how):
        straight_cell(how, fired, total, a, b)
    else:
        is_tight = call.linear or how.defuzzifier != CENTROID
        curved_cell(p, how, fired, total, a, b, tolerance_for(call.rough_height * (call.high - call.low), is_tight))


@inlined
def _add_smooth(
    p: Array, how: Codes, call: Call, cell: int, goal: float, fired: Array, n_rows: int, total: Array
) -> int:
    """Add complete cells from one on. Returns the first that is not accurate or would reach `goal`, or the end."""
    share, floor = (_LINES_AGREE, 0.0) if call.linear else (_CURVES_AGREE, call.rough_height)
    length = next_cell(p, cell) - cell
    areas = moments = everywhere(0.0)
    while cell < call.end_of_cells:
        means, tilts, error = smooth_cell(p, how, cell, fired, n_rows)
        if error > share * floor and error > share * (floor + abs(mean_of(means))):
            break
        width = everywhere(p[cell + CELL_B] - p[cell + CELL_A])
        if goal < math.inf and total[AREA] + mean_of(areas + width * means) >= goal:
            break
        arm = everywhere(0.5 * (p[cell + CELL_A] + p[cell + CELL_B]) - total[ORIGIN])
        areas = areas + width * means
        moments = moments + width * (arm * means + width * tilts)
        cell += length
    total[AREA] += mean_of(areas)
    total[MOMENT] += mean_of(moments)
    return cell


@inner
def _integrate_rows(p: Array, how: Codes, call: Call, cell: int, fired: Array, straight: bool, total: Array) -> None:
    """A cell in which sets may cross."""
    best = _leader(p, fired, straight) if how.implication == PROD and how.aggregation == MAX else -1
    if best >= 0:
        entry = index(fired[best + START])
        strength = fired[best + STRENGTH]
        _add(total, p[cell + CELL_A], p[cell + CELL_B], strength * p[entry + MEAN], strength * p[entry + TILT])
    else:
        _visit_rows(p, how, call, cell, fired, straight, total)


@inlined
def _from_the_table(
    p: Array, how: Codes, call: Call, cell: int, strengths: Array, levels: Array
) -> tuple[float, float]:
    """The mean and the moment of a cell from those of its sets, under the operators that allow that; else NaN."""
    if how.aggregation == MAX and how.implication == MIN:
        return _layers_of_lines(p, cell, levels) if call.linear else _layers(p, call, cell, levels)
    if how.aggregation == SUM and how.implication == MIN:
        return _summed(p, call, cell, strengths, levels)
    if how.aggregation == SUM and how.implication == PROD:
        return _scaled(p, cell, levels)
    return math.nan, math.nan


@inner
def integrate(
    p: Array, how: Codes, call: Call, goal: float, strengths: Array, levels: Array, fired: Array, total: Array
) -> int:
    """Add the cells to the totals. Returns the first with which the area would reach `goal`, or the end."""
    cell = call.first_cell
    while cell < call.end_of_cells:
        if is_smooth(how):
            n_rows = every_row(p, how, call, levels.size, strengths, fired)
            if how.implication == MIN and how.aggregation == PROBOR:  # As constants, the commonest need no choice.
                cell = _add_smooth(p, Codes(MIN, PROBOR, how.defuzzifier, 0), call, cell, goal, fired, n_rows, total)
            else:
                cell = _add_smooth(p, how, call, cell, goal, fired, n_rows, total)
            if cell >= call.end_of_cells:
                break
        following = _add_group(p, call, cell, goal, levels, total)
        if following:
            cell = following
            continue
        before = total[AREA]
        mean, tilt = _from_the_table(p, how, call, cell, strengths, levels)
        if not math.isnan(mean):
            _add(total, p[cell + CELL_A], p[cell + CELL_B], mean, tilt)
        else:
            size, straight = gather(p, how, call, cell, strengths, levels, fired)
            if size:
                _integrate_rows(p, how, call, cell, fired[:size], straight, total)
        if total[AREA] >= goal:
            total[AREA] = before
            break
        cell = next_cell(p, cell)
    return cell


@inlined
def bisector(p: Array, how: Codes, call: Call, strengths: Array, levels: Array, fired: Array, total: Array) -> float:
    """After the area has been found. From the cell in which half of it is reached, the pieces are visited."""
    area = total[AREA]
    total[AREA] = 0.0
    cell = integrate(p, how, call, 0.5 * area * UNDER, strengths, levels, fired, total)
    total[MODE] = HALVE
    total[GOAL] = 0.5 * area
    total[FIRST] = UNDECIDED
    total[LAST] = UNDECIDED
    while cell < call.end_of_cells and total[AREA] < 0.5 * area * OVER:
        size, straight = gather(p, how, call, cell, strengths, levels, fired)
        _visit_rows(p, how, call, cell, fired[:size], straight, total)
        if not call.linear and total[LAST] != UNDECIDED:
            height = aggregate(p, how, fired[:size], total[LAST], total[LAST])
            if height * (call.high - call.low) < _THIN * area:
                return UNDECIDED
        cell = next_cell(p, cell)
    return 0.5 * (total[FIRST] + total[LAST])
