"""The greatest height of a Mamdani output and where it is reached, from the cells of `_cells`."""

from fuzzyctl._jit import Array, index, inlined, inner
from fuzzyctl.fuzzy._cell_rows import Call, gather, next_cell
from fuzzyctl.fuzzy._cells import (
    CELL_A,
    CELL_B,
    CURVED,
    DEGREES,
    ENTRIES,
    ENTRY,
    LAST_DEGREE,
    OF_SET,
)
from fuzzyctl.fuzzy._layout import (
    CELLS_END,
    CELLS_START,
    SET,
    SET_PEAK,
    SET_PLACE,
    Codes,
)
from fuzzyctl.fuzzy._membership import (
    GAUSS,
    MIN,
    NEGATED,
    SHAPE,
    combine,
)
from fuzzyctl.fuzzy._quadrature import (
    crossing,
)
from fuzzyctl.fuzzy._sweep import (
    AT_A,
    AT_B,
    HEIGHT,
    LEVEL,
    MEASURE_HEIGHT,
    MODE,
    ROW,
    STRENGTH,
    peak,
    start_peaks,
    straight_cell,
)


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
                t = crossing(p, entry, where, levels[s], a, b)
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
