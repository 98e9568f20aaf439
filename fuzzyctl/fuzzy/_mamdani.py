"""Any Mamdani output from the strengths of the rules: by its bands, from its cells, or else by `_sweep`.

This takes longer to compile than all other inference, so nothing that has a closed form calls it.
"""

import math

from fuzzyctl._jit import Array, index, inlined, inner
from fuzzyctl.fuzzy._cell_areas import UNDECIDED, bisector, integrate
from fuzzyctl.fuzzy._cell_peaks import plateaus, summits
from fuzzyctl.fuzzy._cell_rows import add_rows, survey
from fuzzyctl.fuzzy._cells import (
    NEGLIGIBLE,
)
from fuzzyctl.fuzzy._layout import (
    BANDS_END,
    BANDS_START,
    BISECTOR,
    CENTROID,
    HAS_CELLS,
    KNOTS,
    LINEAR,
    N_KNOTS,
    N_OUTPUTS,
    N_SETS,
    N_SINGLETONS,
    SET,
    SETS,
    Codes,
    output_block,
)
from fuzzyctl.fuzzy._membership import (
    MAX,
    SUM,
)
from fuzzyctl.fuzzy._overlaps import from_bands
from fuzzyctl.fuzzy._sweep import (
    AREA,
    HEIGHT,
    MOMENT,
    ORIGIN,
    TOTALS,
    chosen_peak,
    defuzzify,
    keeps_lines_straight,
    start,
)

_FAINT = 1e7 * NEGLIGIBLE  # a mean height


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
        integrate(p, how, call, math.inf, strengths, levels, fired, total)
        if total[AREA] <= 0.0:
            return UNDECIDED
        if how.defuzzifier == CENTROID:
            return total[ORIGIN] + total[MOMENT] / total[AREA]
        return bisector(p, how, call, strengths, levels, fired, total)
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
