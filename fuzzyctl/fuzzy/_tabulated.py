"""Any Mamdani output from the strengths of the rules: by its bands, from the cells of `_cells`, or else by `_sweep`.

This takes longer to compile than all other inference, so nothing that has a closed form calls it.

Under min and max, the sets of a cell lie one above another. Each shows only between the strength of those above it
and its own, so the area is a sum of differences of clipped sets, whatever their shapes.
"""

import math
from typing import NamedTuple

from fuzzyctl._jit import Array, index, inlined, inner
from fuzzyctl.fuzzy._cells import (
    CELL_A,
    CELL_B,
    CURVED,
    DEGREES,
    ENTRIES,
    ENTRY,
    LAST_DEGREE,
    MEAN,
    N_ENTRIES,
    NEGLIGIBLE,
    OF_SET,
    TILT,
)
from fuzzyctl.fuzzy._firing import level_of
from fuzzyctl.fuzzy._layout import (
    BANDS_END,
    BANDS_START,
    BISECTOR,
    CELLS_END,
    CELLS_START,
    CENTROID,
    HAS_CELLS,
    KNOTS,
    LINEAR,
    N_KNOTS,
    N_OUTPUTS,
    N_SETS,
    N_SINGLETONS,
    RULES_END,
    RULES_START,
    SET,
    SET_AREA,
    SET_PEAK,
    SET_PLACE,
    SETS,
    Codes,
    output_block,
)
from fuzzyctl.fuzzy._membership import (
    EINSTEIN_PRODUCT,
    EINSTEIN_SUM,
    GAUSS,
    MAX,
    MIN,
    NEGATED,
    PROBOR,
    PROD,
    SHAPE,
    SUM,
    combine,
)
from fuzzyctl.fuzzy._overlaps import from_bands
from fuzzyctl.fuzzy._quadrature import (
    FOR_PLACES,
    N_NODES,
    NO_HEIGHTS,
    clipped,
    clipped_cell,
    clipped_line,
    crossing,
    sums,
    with_rule,
)
from fuzzyctl.fuzzy._sweep import (
    AREA,
    AT_A,
    AT_B,
    FIRST,
    GOAL,
    HALVE,
    HEIGHT,
    LAST,
    LEVEL,
    MEASURE_HEIGHT,
    MODE,
    MOMENT,
    ORIGIN,
    OVER,
    ROW,
    START,
    STRENGTH,
    TOTALS,
    UNDER,
    WHERE,
    aggregate,
    chosen_peak,
    curved_cell,
    defuzzify,
    keeps_lines_straight,
    peak,
    start,
    start_peaks,
    straight_cell,
    tolerance_for,
)


class Call(NamedTuple):
    """What one call knows of an output. `sets` is the place of the first set's record."""

    sets: int
    first_cell: int
    end_of_cells: int
    low: float
    high: float
    rough_height: float
    linear: bool


@inlined
def survey(p: Array, at: int, how: Codes, strengths: Array, levels: Array) -> Call:
    """Write the level of each set."""
    first = float(p.size)
    end = 0.0
    rough_area = 0.0
    for s in range(levels.size):
        own = index(at + SETS + SET * s)
        levels[s] = level_of(p, own, how.aggregation == SUM and how.implication == PROD, strengths)
        counts = (levels[s] > 0.0) & (p[own + SET_AREA] > 0.0)
        first = min(first, p[own + CELLS_START] if counts else first)
        end = max(end, p[own + CELLS_END] if counts else end)
        rough_area = max(rough_area, levels[s] * p[own + SET_AREA])
    knots = index(p[at + KNOTS])
    low = p[knots]
    high = p[knots + index(p[at + N_KNOTS]) - 1]
    return Call(at + SETS, index(first), index(end), low, high, rough_area / (high - low), p[at + LINEAR] != 0.0)


@inlined
def add_rows(p: Array, own: int, how: Codes, strengths: Array, fired: Array, size: int) -> int:
    """Add a row for each rule that fires the set whose record is at `own`; under max, only one. Returns the size."""
    first = size
    for j in range(index(p[own + RULES_START]), index(p[own + RULES_END])):
        strength = strengths[index(p[j])]
        if size > first and how.aggregation == MAX:
            fired[first + STRENGTH] = max(fired[first + STRENGTH], strength)
        elif strength > 0.0:
            fired[size + WHERE] = p[own + SET_PLACE]
            fired[size + STRENGTH] = strength
            size += ROW
    return size


@inlined
def next_cell(p: Array, cell: int) -> int:
    return index(cell + ENTRIES + ENTRY * index(p[cell + N_ENTRIES]))


@inlined
def gather(
    p: Array, how: Codes, call: Call, cell: int, strengths: Array, levels: Array, fired: Array
) -> tuple[int, bool]:
    """Write the rows of a cell, each with its entry as START. Returns their size, and whether all are straight.

    Under max, a set is left out if one above it fires as strongly.
    """
    size = 0
    covered = 0.0
    straight = True
    for entry in range(cell + ENTRIES, next_cell(p, cell), ENTRY):
        s = index(p[entry + OF_SET])
        first = size
        if levels[s] <= covered:
            continue
        if how.aggregation == MAX:
            fired[size + WHERE] = p[call.sets + SET * s + SET_PLACE]
            fired[size + STRENGTH] = levels[s]
            size = size + ROW
            covered = levels[s]
        else:
            size = add_rows(p, call.sets + SET * s, how, strengths, fired, size)
        for i in range(first, size, ROW):
            fired[i + AT_A] = p[entry + DEGREES]
            fired[i + AT_B] = p[entry + LAST_DEGREE]
            fired[i + START] = entry
        straight = straight and not p[entry + CURVED]
    return size, straight


@inlined
def plateaus(p: Array, how: Codes, call: Call, levels: Array, n_sets: int, total: Array) -> bool:
    """Under max, find the peaks in the sets that reach the greatest height. Returns whether the table can tell."""
    for s in range(n_sets):
        total[HEIGHT] = max(total[HEIGHT], combine(how.implication, levels[s], p[call.sets + SET * s + SET_PEAK]))
    start_peaks(total, call.high - call.low)
    cell = call.end_of_cells
    end = call.first_cell
    goal = total[HEIGHT] * LEVEL
    for s in range(n_sets):
        own = call.sets + SET * s
        if combine(how.implication, levels[s], p[own + SET_PEAK]) >= goal:
            cell = min(cell, index(p[own + CELLS_START]))
            end = max(end, index(p[own + CELLS_END]))
    while cell < end:
        a = p[cell + CELL_A]
        b = p[cell + CELL_B]
        # The peaks are the stretch up to the one share of the cell, and from the other.
        until = -1.0
        since = 2.0
        for entry in range(cell + ENTRIES, next_cell(p, cell), ENTRY):
            s = index(p[entry + OF_SET])
            left = p[entry + DEGREES]
            right = p[entry + LAST_DEGREE]
            if combine(how.implication, levels[s], max(left, right)) < goal:
                continue
            where = index(p[call.sets + SET * s + SET_PLACE])
            is_clipped = how.implication == MIN and levels[s] < p[call.sets + SET * s + SET_PEAK] * LEVEL
            if p[entry + CURVED] and not is_clipped and (p[where + SHAPE] != GAUSS or p[where + NEGATED]):
                return False  # Its top may be flat to within rounding.
            if combine(how.implication, levels[s], min(left, right)) >= goal:
                until = 1.0
                continue
            t = 0.0 if left > right else 1.0
            if how.implication == MIN and levels[s] < max(left, right):
                t = crossing(p, entry, where, levels[s], a, b, FOR_PLACES)
            until, since = (max(until, t), since) if left > right else (until, min(since, t))
        if until >= min(since, 1.0):
            peak(total, a, b)
        else:
            if until >= 0.0:
                peak(total, a, a + (b - a) * until)
            if since <= 1.0:
                peak(total, b - (b - a) * (1.0 - since), b)
        cell = next_cell(p, cell)
    return True


@inner
def summits(p: Array, how: Codes, call: Call, strengths: Array, levels: Array, fired: Array, total: Array) -> None:
    """Under a sum of lines, bound the greatest height, measure it, and find it, in the cells that may reach it."""
    total[MODE] = MEASURE_HEIGHT
    for sweep in range(3):
        cell = call.first_cell
        while cell < call.end_of_cells:
            size, _ = gather(p, how, call, cell, strengths, levels, fired)
            middle = bound = 0.0
            for i in range(0, size, ROW):
                middle += combine(how.implication, fired[i + STRENGTH], 0.5 * (fired[i + AT_A] + fired[i + AT_B]))
                bound += combine(how.implication, fired[i + STRENGTH], max(fired[i + AT_A], fired[i + AT_B]))
            if sweep == 0:
                total[HEIGHT] = max(total[HEIGHT], middle * LEVEL)
            elif bound >= total[HEIGHT] * LEVEL:
                straight_cell(how, fired[:size], total, p[cell + CELL_A], p[cell + CELL_B])
            cell = next_cell(p, cell)
        if sweep == 1:
            start_peaks(total, call.high - call.low)


#: The result where the table is not accurate enough, and the sets themselves must be swept.
UNDECIDED = math.inf
_FAINT = 1e7 * NEGLIGIBLE  # a mean height
_THIN = 1e-3  # of the mean height. Where the set is lower, an error in the area moves the bisector far.
_CLEAR_LEAD = 1.02  # A curve that leads by this factor at every node does so between them too.
# The share by which the two rules of quadrature may differ.
_CURVES_AGREE = 5e-4
_LINES_AGREE = 1e-9
_SLIGHT = 1e-8  # of the mean height
_UNSEEN = 1e-10  # The same for what is left out of a centroid or a bisector.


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
            where = index(p[call.sets + SET * s + SET_PLACE])
            upper = clipped(p, entry, where, levels[s], p[cell + CELL_A], p[cell + CELL_B])
            lower = clipped(p, entry, where, covered, p[cell + CELL_A], p[cell + CELL_B])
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
            more = clipped(
                p, entry, index(p[own + SET_PLACE]), strengths[index(p[j])], p[cell + CELL_A], p[cell + CELL_B]
            )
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
def _is_accurate(call: Call, mean: float, error: float) -> bool:
    return error <= (_LINES_AGREE * mean if call.linear else _CURVES_AGREE * (mean + call.rough_height))


@inlined
def _is_smooth(how: Codes) -> bool:
    """Whether the aggregate has no corners but where a set is clipped."""
    return how.aggregation in (SUM, PROBOR, EINSTEIN_SUM) and how.implication in (MIN, PROD, EINSTEIN_PRODUCT)


@inlined
def _smooth(p: Array, how: Codes, call: Call, cell: int, strengths: Array, levels: Array) -> tuple[float, float, float]:
    """The `sums` of a cell. Where a set is clipped, the error is infinite."""
    heights = NO_HEIGHTS
    for entry in range(cell + ENTRIES, next_cell(p, cell), ENTRY):
        s = index(p[entry + OF_SET])
        left = p[entry + DEGREES]
        right = p[entry + LAST_DEGREE]
        if levels[s] == 0.0 or (max(left, right) < _SLIGHT * call.rough_height and not call.linear):
            continue
        own = call.sets + SET * s
        for j in range(index(p[own + RULES_START]), index(p[own + RULES_END])):
            strength = strengths[index(p[j])]
            if how.implication == MIN and (min(left, right) < strength) & (strength < max(left, right)):
                return 0.0, 0.0, math.inf
            heights = with_rule(p, how, entry, strength, heights)
    return sums(heights)


@inner
def _integrate_rows(p: Array, how: Codes, call: Call, cell: int, fired: Array, straight: bool, total: Array) -> None:
    """A cell in which sets are clipped, or may cross."""
    a = p[cell + CELL_A]
    b = p[cell + CELL_B]
    mean = 0.0
    tilt = 0.0
    error = math.inf
    if how.implication == MIN and _is_smooth(how):
        mean, tilt, error = clipped_cell(p, how, fired, a, b, _SLIGHT * call.rough_height)
    elif how.implication == PROD and how.aggregation == MAX:
        best = _leader(p, fired, straight)
        if best >= 0:
            entry = index(fired[best + START])
            strength = fired[best + STRENGTH]
            mean = strength * p[entry + MEAN]
            tilt = strength * p[entry + TILT]
            error = 0.0
    if _is_accurate(call, mean, error):
        _add(total, a, b, mean, tilt)
    else:
        _visit_rows(p, how, call, cell, fired, straight, total)


@inner
def _integrate(
    p: Array, how: Codes, call: Call, goal: float, strengths: Array, levels: Array, fired: Array, total: Array
) -> int:
    """Add the cells to the totals. Returns the first with which the area would reach `goal`, or the end."""
    cell = call.first_cell
    is_smooth = _is_smooth(how)
    while cell < call.end_of_cells:
        before = total[AREA]
        error = 0.0
        if how.aggregation == MAX and how.implication == MIN:
            mean, tilt = _layers_of_lines(p, cell, levels) if call.linear else _layers(p, call, cell, levels)
        elif how.aggregation == SUM and how.implication == MIN:
            mean, tilt = _summed(p, call, cell, strengths, levels)
        elif how.aggregation == SUM and how.implication == PROD:
            mean, tilt = _scaled(p, cell, levels)
        elif is_smooth:
            mean, tilt, error = _smooth(p, how, call, cell, strengths, levels)
        else:
            mean = 0.0
            tilt = 0.0
            error = math.inf
        if error == 0.0 or _is_accurate(call, mean, error):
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
def _bisector(p: Array, how: Codes, call: Call, strengths: Array, levels: Array, fired: Array, total: Array) -> float:
    """After the area has been found. From the cell in which half of it is reached, the pieces are visited."""
    area = total[AREA]
    total[AREA] = 0.0
    cell = _integrate(p, how, call, 0.5 * area * UNDER, strengths, levels, fired, total)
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


@inlined
def from_cells(p: Array, at: int, how: Codes, strengths: Array, work: Array) -> float:
    """The crisp value of the output whose block is at `p[at]`: NaN if its set is empty, or `UNDECIDED`."""
    n_sets = index(p[at + N_SETS])
    total = work[:TOTALS]
    levels = work[TOTALS : TOTALS + n_sets]
    fired = work[TOTALS + n_sets :]
    call = survey(p, at, how, strengths, levels)
    if call.first_cell >= call.end_of_cells:
        return math.nan
    if not call.linear and call.rough_height < _FAINT:
        return UNDECIDED
    start(total, call.low, call.high)
    if how.defuzzifier in (CENTROID, BISECTOR):
        _integrate(p, how, call, math.inf, strengths, levels, fired, total)
        if total[AREA] <= 0.0:
            return UNDECIDED
        if how.defuzzifier == CENTROID:
            return total[ORIGIN] + total[MOMENT] / total[AREA]
        return _bisector(p, how, call, strengths, levels, fired, total)
    if how.aggregation == SUM and call.linear and keeps_lines_straight(how):
        summits(p, how, call, strengths, levels, fired, total)
    elif how.aggregation != MAX or not plateaus(p, how, call, levels, n_sets, total):
        return UNDECIDED
    return chosen_peak(how.defuzzifier, total, call.high - call.low) if total[HEIGHT] > 0.0 else UNDECIDED


@inlined
def _swept(p: Array, at: int, how: Codes, strengths: Array, work: Array) -> float:
    n_knots = index(p[at + N_KNOTS])
    n_singletons = index(p[at + N_SINGLETONS])
    knots_at = index(p[at + KNOTS])
    fired = work[TOTALS:]
    size = 0
    for own in range(at + SETS, at + SETS + SET * index(p[at + N_SETS]), SET):
        size = add_rows(p, own, how, strengths, fired, size)
    knots = p[knots_at : knots_at + n_knots]
    singletons = p[knots_at + n_knots : knots_at + n_knots + n_singletons]
    return defuzzify(p, how, fired[:size], knots, singletons, p[at + LINEAR] != 0.0, work) if size else math.nan


@inner
def mamdani_outputs(p: Array, strengths: Array, out: Array, work: Array) -> None:
    """Write each output, or NaN where its set is empty."""
    for o in range(index(p[N_OUTPUTS])):
        how, at = output_block(p, o)
        if p[at + BANDS_START] < p[at + BANDS_END]:
            out[o] = from_bands(p, at, strengths, work)
        else:
            value = from_cells(p, at, how, strengths, work) if p[at + HAS_CELLS] else UNDECIDED
            out[o] = _swept(p, at, how, strengths, work) if value == UNDECIDED else value
