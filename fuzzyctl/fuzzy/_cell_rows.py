"""What one call of a Mamdani system knows of an output: the levels of its sets, and the rules that fire in a cell."""

from typing import NamedTuple

from fuzzyctl._jit import Array, index, inlined, inner
from fuzzyctl.fuzzy._cells import (
    CURVED,
    DEGREES,
    ENTRIES,
    ENTRY,
    LAST_DEGREE,
    LENGTH,
    OF_SET,
)
from fuzzyctl.fuzzy._firing import level_of
from fuzzyctl.fuzzy._layout import (
    CELLS_END,
    CELLS_START,
    KNOTS,
    LINEAR,
    N_KNOTS,
    RULES_END,
    RULES_START,
    SET,
    SET_AREA,
    SET_PLACE,
    SETS,
    Codes,
)
from fuzzyctl.fuzzy._membership import (
    MAX,
    PROD,
    SUM,
)
from fuzzyctl.fuzzy._sweep import (
    AT_A,
    AT_B,
    ROW,
    START,
    STRENGTH,
    WHERE,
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


@inner
def every_row(p: Array, how: Codes, call: Call, n_sets: int, strengths: Array, fired: Array) -> int:
    """Write the rows of all sets, each with the place of its entry in a complete cell as START. Returns how many."""
    size = 0
    for s in range(n_sets):
        first = size
        size = add_rows(p, call.sets + SET * s, how, strengths, fired, size)
        for i in range(first, size, ROW):
            fired[i + START] = ENTRIES + ENTRY * s
    return size // ROW


@inlined
def next_cell(p: Array, cell: int) -> int:
    return cell + index(p[cell + LENGTH])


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
