"""Inference for rows of points, as Python calls it. Each kind of system compiles only its own.

The general path takes rows in blocks, whose arrays have a column for each point. Each step is then a loop over the
points, which runs in vector lanes and reads the rule only once. The arithmetic is that of `_firing` and `inference`,
so the results are equal to the last bit.

Of the functions for rows, each returns whether it met an input that is not finite or an output that is NaN.
"""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from fuzzyctl._jit import Array, index, inlined, inner, tiered
from fuzzyctl.fuzzy._layout import (
    AND,
    BANDS_END,
    BANDS_START,
    CLAMP,
    GAUSSIAN,
    N_INPUTS,
    N_OUTPUTS,
    N_RULES,
    N_SETS,
    NO_HEDGE,
    OR,
    PATH,
    RANGES,
    RULES_END,
    RULES_START,
    SET,
    SETS,
    SUGENO,
    TABLE,
    TSUKAMOTO,
    WTAVER,
    Codes,
    body,
    output_block,
)
from fuzzyctl.fuzzy._mamdani import mamdani_outputs
from fuzzyctl.fuzzy._membership import (
    MAX,
    MIN,
    NEGATED,
    PI,
    POWER,
    PROD,
    SHAPE,
    SUM,
    TRAPEZOID,
    apply_hedge,
    combine,
    corners,
    degree_at,
    pi_at,
    trapezoid_at,
)
from fuzzyctl.fuzzy._overlaps import AREAS, BAND, FOOT, HEIGHT, MEMBERS, MOMENTS, origin_of
from fuzzyctl.fuzzy._table import TRIANGLE, added_by, after_input, both, degrees_across, rules_at
from fuzzyctl.fuzzy.inference import Inference, infer, infer_mamdani, inference_for
from fuzzyctl.fuzzy.packing import point_steps

# Rows of the working memory of an output. RESULT takes its values, and the levels of Mamdani sets follow the sums.
RESULT, _TOTAL, _WEIGHTED, _STRENGTH, N_SUMS = range(5)
_FALLING, _RISING, _STEP = range(3)  # rows: the degrees of a cell's two sets, and then their steps into the table
_SMALL_TABLE = 480  # numbers. A larger one has too many nodes to look at each.
_COMPILED_SPEED = 1000  # What plain Python does in 200 s repays compiling the blocks.
_LARGE_BATCH = 10_000  # points. These need machine code, and for a surface that of blocks is as soon made.
_BLOCK = 128  # points
_BLOCK_MEMORY = 1 << 20  # floats. A system that would need more gets smaller blocks.


@inner
def _fill(row: Array, value: float) -> None:
    for k in range(row.size):
        row[k] = value


@inner
def _combine_into(operator: int, row: Array, other: Array) -> None:
    """The commonest operators get a loop of their own, without a choice in it."""
    if operator == MIN:
        for k in range(row.size):
            row[k] = min(row[k], other[k])
    elif operator == MAX:
        for k in range(row.size):
            row[k] = max(row[k], other[k])
    elif operator == PROD:
        for k in range(row.size):
            row[k] *= other[k]
    elif operator == SUM:
        for k in range(row.size):
            row[k] += other[k]
    else:
        for k in range(row.size):
            row[k] = combine(operator, row[k], other[k])


@inner
def _degrees(p: Array, at: int, x: Array, row: Array) -> None:
    is_plain = p[at + POWER] == 1.0 and not p[at + NEGATED]
    if is_plain and p[at + SHAPE] == TRAPEZOID:
        a, b, c, d = corners(p, at)
        for k in range(row.size):
            row[k] = trapezoid_at(x[k], a, b, c, d)
    elif is_plain and p[at + SHAPE] == PI:
        a, b, c, d = corners(p, at)
        for k in range(row.size):
            row[k] = pi_at(x[k], a, b, c, d)
    else:
        for k in range(row.size):
            row[k] = degree_at(p, at, x[k])


@inner
def _join(p: Array, at: int, degrees: Array, row: Array) -> None:
    """`p[at]` is 1 for "or"; the number of premises and their indices follow."""
    n = index(p[at + 1])
    operator = index(p[OR] if p[at] else p[AND])
    if n == 0:
        _fill(row, 1.0)
        return
    first = degrees[index(p[at + 2])]
    for k in range(row.size):
        row[k] = first[k]
    for j in range(at + 3, at + 2 + n):
        _combine_into(operator, row, degrees[index(p[j])])


@inner
def load_block(p: Array, points: Array, first: int, x: Array) -> bool:
    """Copy points from `first` on into the columns of `x`; the last point fills any left over. Are all finite?"""
    are_finite = True
    for i in range(x.shape[0]):
        low, high = (p[RANGES + 2 * i], p[RANGES + 2 * i + 1]) if p[CLAMP] else (-math.inf, math.inf)
        for k in range(x.shape[1]):
            value = points[min(first + k, len(points) - 1), i]
            are_finite &= math.isfinite(value)
            x[i, k] = min(max(value, low), high)
    return are_finite


@inner
def fire_block(p: Array, x: Array, strengths: Array, degrees: Array) -> None:
    """Write the strength of each rule, its weight included."""
    at = index(p[body(p)])
    n_clauses = index(p[at])
    n_groups = index(p[at + 1])
    for c in range(n_clauses):
        _degrees(p, index(p[at + 3 + 2 * c]), x[index(p[at + 2 + 2 * c])], degrees[c])
    at += 2 + 2 * n_clauses
    for g in range(n_groups):
        own = index(p[at + g])
        row = degrees[n_clauses + g]
        _join(p, own + 1, degrees, row)
        if p[own] != NO_HEDGE:
            for k in range(row.size):
                row[k] = apply_hedge(index(p[own]), row[k])
    for r in range(index(p[N_RULES])):
        own = index(p[at + n_groups + r])
        row = strengths[r]
        _join(p, own + 1, degrees, row)
        weight = p[own]
        if weight != 1.0:
            for k in range(row.size):
                row[k] *= weight


@inlined
def _affine(p: Array, at: int, x: Array, row: Array) -> None:
    n = index(p[N_INPUTS])
    _fill(row, p[at + n])
    for i in range(n):
        coefficient = p[at + i]
        if coefficient != 0.0:
            for k in range(row.size):
                row[k] += coefficient * x[i, k]


@inner
def sugeno_block(p: Array, at: int, how: Codes, strengths: Array, x: Array, work: Array) -> None:
    """Write the output whose block is at `p[at]`."""
    total = work[_TOTAL]
    weighted = work[_WEIGHTED]
    strength = work[_STRENGTH]
    value = work[RESULT]
    for row in (total, weighted, strength):
        _fill(row, 0.0)
    end = at + 1 + 2 * index(p[at])
    for j in range(at + 1, end, 2):
        _combine_into(how.aggregation, strength, strengths[index(p[j])])
        if j + 2 == end or p[j + 3] != p[j + 1]:  # the last rule with this conclusion
            _affine(p, index(p[j + 1]), x, value)
            for k in range(value.size):
                term = strength[k] * value[k]
                weighted[k] += term if strength[k] > 0.0 else 0.0
            _combine_into(SUM, total, strength)
            _fill(strength, 0.0)
    for k in range(value.size):
        result = weighted[k] / total[k] if how.defuzzifier == WTAVER else weighted[k]
        value[k] = result if total[k] != 0.0 else math.nan


@inner
def banded_block(p: Array, at: int, strengths: Array, work: Array) -> None:
    """Write the centroid of the output whose block is at `p[at]`."""
    area = work[_TOTAL]
    moment = work[_WEIGHTED]
    centroid = work[RESULT]
    _fill(area, 0.0)
    _fill(moment, 0.0)
    for s in range(index(p[at + N_SETS])):
        own = at + SETS + SET * s
        level = work[N_SUMS + s]
        _fill(level, 0.0)
        for j in range(index(p[own + RULES_START]), index(p[own + RULES_END])):
            _combine_into(MAX, level, strengths[index(p[j])])
    for band in range(index(p[at + BANDS_START]), index(p[at + BANDS_END]), BAND):
        first = work[N_SUMS + index(p[band + MEMBERS])]
        second = work[N_SUMS + index(p[band + MEMBERS + 1])]
        third = work[N_SUMS + index(p[band + MEMBERS + 2])]
        foot = p[band + FOOT]
        height = p[band + HEIGHT]
        a1 = p[band + AREAS]
        a2 = p[band + AREAS + 1]
        m1 = p[band + MOMENTS]
        m2 = p[band + MOMENTS + 1]
        m3 = p[band + MOMENTS + 2]
        for k in range(area.size):
            filled = min(max(min(first[k], second[k], third[k]) - foot, 0.0), height)
            area[k] += filled * (a1 + filled * a2)
            moment[k] += filled * (m1 + filled * (m2 + filled * m3))
    origin = origin_of(p, at)
    for k in range(area.size):
        centroid[k] = origin + moment[k] / area[k] if area[k] > 0.0 else math.nan


def _steps(p: Array, points: Array, *_: Array) -> float:
    return len(points) * point_steps(p)


@cache
def _one_by_one(inference: Inference) -> Callable[[Array, Array, Array, Array], bool]:
    @tiered(_steps)
    def rows(p: Array, points: Array, out: Array, work: Array) -> bool:
        has_missing = False
        for k in range(len(points)):
            check = 0.0
            for i in range(points.shape[1]):
                check += 0.0 * points[k, i]
            if check != 0.0:
                return True
            inference(p, points[k], out[k], work)
            for o in range(out.shape[1]):
                has_missing |= math.isnan(out[k, o])
        return has_missing

    return rows


@tiered(_steps)
def _closed_form_blocks(p: Array, points: Array, out: Array, x: Array, strengths: Array, work: Array) -> bool:
    values = work[RESULT]
    has_missing = False
    for first in range(0, len(points), x.shape[1]):
        if not load_block(p, points, first, x):
            return True
        fire_block(p, x, strengths, work)
        for o in range(out.shape[1]):
            how, at = output_block(p, o)
            if p[PATH] == SUGENO:
                sugeno_block(p, at, how, strengths, x, work)
            else:
                banded_block(p, at, strengths, work)
            for k in range(min(values.size, len(points) - first)):
                out[first + k, o] = values[k]
                has_missing |= math.isnan(values[k])
    return has_missing


@tiered(_steps)
def _mamdani_blocks(p: Array, points: Array, out: Array, x: Array, strengths: Array, work: Array) -> bool:
    """The rules fire in blocks, and each point is defuzzified alone."""
    has_missing = False
    memory = work.reshape(work.size)
    own = memory[: index(p[N_RULES])]
    rest = memory[index(p[N_RULES]) :]
    for first in range(0, len(points), x.shape[1]):
        if not load_block(p, points, first, x):
            return True
        fire_block(p, x, strengths, work)
        for k in range(min(x.shape[1], len(points) - first)):
            for r in range(own.size):
                own[r] = strengths[r, k]
            mamdani_outputs(p, own, out[first + k], rest)
            for o in range(out.shape[1]):
                has_missing |= math.isnan(out[first + k, o])
    return has_missing


@inner
def _cells_of(p: Array, at: int, x: Array, cells: Array) -> None:
    """For each value of the input at `p[at]`: the degrees of two sets, and their steps into the rule table."""
    n = index(p[at])
    low = cells[_FALLING]
    high = cells[_RISING]
    left = cells[_STEP + _FALLING]
    right = cells[_STEP + _RISING]
    for node in range(at + 1, at + n):
        start = p[node] if node > at + 1 else -math.inf
        for row, value in ((low, p[node]), (high, p[node + 1]), (left, p[node + n]), (right, p[node + n + 1])):
            for k in range(x.size):
                row[k] = value if x[k] >= start else row[k]
    for k in range(x.size):
        low[k], high[k] = degrees_across(x[k], low[k], high[k], left[k] == right[k])


@tiered(_steps)
def _surface_blocks(p: Array, points: Array, out: Array, x: Array, cells: Array, work: Array) -> bool:
    """The commonest table, of two inputs and one output."""
    area = work[_TOTAL]
    moment = work[_WEIGHTED]
    centroid = work[RESULT]
    second = after_input(p, body(p))
    at = after_input(p, second) + 1
    n_nodes = index(p[at])
    table = rules_at(p, at)
    use_min = p[AND] == MIN
    has_missing = False
    for first in range(0, len(points), area.size):
        count = min(area.size, len(points) - first)
        if not load_block(p, points, first, x):
            return True
        _cells_of(p, body(p), x[0], cells[0])
        _cells_of(p, second, x[1], cells[1])
        for row in range(N_SUMS + n_nodes + 1):
            _fill(work[row], 0.0)
        for one in (_FALLING, _RISING):
            for other in (_FALLING, _RISING):
                for k in range(count):
                    level = N_SUMS + index(p[table + index(cells[0, _STEP + one, k] + cells[1, _STEP + other, k])])
                    work[level, k] = max(work[level, k], both(cells[0, one, k], cells[1, other, k], use_min))
        for node in range(n_nodes):
            levels = work[N_SUMS + node]
            before = work[N_SUMS + node - 1]  # For the first, a row of zeros.
            for k in range(area.size):
                more = added_by(p, at + 1 + TRIANGLE * node, levels[k], before[k])
                area[k] += more[0]
                moment[k] += more[1]
        for k in range(area.size):
            centroid[k] = moment[k] / area[k] if area[k] > 0.0 else math.nan
        for k in range(count):
            out[first + k, 0] = centroid[k]
            has_missing |= not area[k] > 0.0
    return has_missing


@tiered(_steps)
def _fire_blocks(p: Array, points: Array, out: Array, x: Array, strengths: Array, work: Array) -> None:
    for first in range(0, len(points), x.shape[1]):
        load_block(p, points, first, x)
        fire_block(p, x, strengths, work)
        for k in range(min(x.shape[1], len(points) - first)):
            for r in range(len(strengths)):
                out[first + k, r] = strengths[r, k]


def _block_memory(p: Array, points: Array, work_size: int) -> tuple[Array, Array, Array]:
    """For the inputs, the strengths and the work."""
    size = max(min(_BLOCK, len(points), _BLOCK_MEMORY // work_size), 1)
    return np.empty((points.shape[1], size)), np.empty((int(p[N_RULES]), size)), np.empty((N_SUMS + work_size, size))


def infer_rows(p: Array, work_size: int, inference: Inference, points: Array, out: Array) -> bool:
    """The outputs of a type-1 system for each row of `points`, with NaN where no rule fires."""
    if not p.flags.writeable:  # As in a memory map. numba would compile everything anew for it.
        p = p.copy()
    if inference is infer:
        inference = inference_for(p)
    if inference is infer_mamdani:
        return _mamdani_blocks(p, points, out, *_block_memory(p, points, work_size))
    # The blocks of a closed form take seconds to compile, and its single points a fraction of that.
    steps = _steps(p, points) / _COMPILED_SPEED
    is_surface = p[PATH] == TABLE and p[N_INPUTS] == 2 and p[N_OUTPUTS] == 1 and p.size <= _SMALL_TABLE
    if is_surface and (len(points) >= _LARGE_BATCH or _surface_blocks.is_due(steps)):
        x, _, work = _block_memory(p, points, work_size)
        return _surface_blocks(p, points, out, x, np.empty((2, 2 * _STEP, x.shape[1])), work)
    if p[PATH] not in (TABLE, GAUSSIAN, TSUKAMOTO) and _closed_form_blocks.is_due(steps):
        return _closed_form_blocks(p, points, out, *_block_memory(p, points, work_size))
    return _one_by_one(inference)(p, points, out, np.empty(work_size))


def fire_rows(p: Array, work_size: int, points: Array, out: Array) -> None:
    """The strengths for each row of `points`, from a system packed for the general path."""
    _fire_blocks(p, points, out, *_block_memory(p, points, work_size))
