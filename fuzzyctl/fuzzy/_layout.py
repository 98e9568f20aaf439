"""The flat float64 array that a fuzzy system is packed into for the kernels.

The header below comes first, then (low, high) of each input and of each output, then a body that
depends on `PATH`. `packing` writes each body and describes it. An output with a default has that as both its ends.
"""

from typing import NamedTuple

from fuzzyctl._jit import Array, index, inlined

PATH, N_INPUTS, N_OUTPUTS, N_RULES, AND, OR, CLAMP, RANGES = range(8)

MAMDANI, SUGENO, TABLE, GAUSSIAN, TYPE2, TREE, TSUKAMOTO = range(7)

DEFUZZIFIERS = ("centroid", "bisector", "mom", "som", "lom", "wtaver", "wtsum", "leftmost", "rightmost", "first_mom")
CENTROID, BISECTOR, MOM, SOM, LOM, WTAVER, WTSUM, LEFTMOST, RIGHTMOST, FIRST_MOM = range(10)

NO_HEDGE = -1

# A Mamdani output's block. KNOTS is the place of the knots, which the singletons follow. From SETS on is a record of
# SET numbers for each concluded set: where it is stored, the stretch of `p` that lists its rules, the stretch with
# the cells in which it is not 0, its area and its greatest degree. Without cells, the last four are 0.
# Bands, where there are any, stand in for the cells.
N_SETS, N_KNOTS, N_SINGLETONS, KNOTS, LINEAR, HAS_CELLS, BANDS_START, BANDS_END, SETS = range(9)
SET_PLACE, RULES_START, RULES_END, CELLS_START, CELLS_END, SET_AREA, SET_PEAK, SET = range(8)


class Methods(NamedTuple):
    """How the rules' conclusions for one output become a number."""

    implication: str
    aggregation: str
    defuzzifier: str

    @property
    def is_weighted(self) -> bool:
        """Whether the rules conclude values, which are averaged or summed, and no area."""
        return self.defuzzifier in ("wtaver", "wtsum")


class Codes(NamedTuple):
    """`Methods` as the kernels take them, with the number of points of the grid, or 0."""

    implication: int
    aggregation: int
    defuzzifier: int
    resolution: int


@inlined
def body(p: Array) -> int:
    """Where the body starts."""
    return RANGES + 2 * index(p[N_INPUTS] + p[N_OUTPUTS])


@inlined
def output_block(p: Array, output: int) -> tuple[Codes, int]:
    """On the general path, an output's methods and the place of its block."""
    at = index(p[body(p) + 1 + output])
    how = Codes(index(p[at]), index(p[at + 1]), index(p[at + 2]), index(p[at + 3]))
    return how, at + len(how)


@inlined
def input_value(p: Array, x: Array, i: int) -> float:
    """Input `i`, held within its range if the system clamps."""
    return min(max(x[i], p[RANGES + 2 * i]), p[RANGES + 2 * i + 1]) if p[CLAMP] else x[i]
