"""Compiled inference on a packed system. `_pack` describes each body that is read here."""

import math

import numpy as np

from fuzzyctl._jit import Array, borrow, compiled, inlined
from fuzzyctl.fuzzy._defuzzify import ROW, STRENGTH, TOTALS, WHERE, defuzzify
from fuzzyctl.fuzzy._layout import (
    AGGREGATION,
    AND,
    DEFUZZIFIER,
    GAUSSIAN,
    MAMDANI,
    N_INPUTS,
    N_OUTPUTS,
    N_RULES,
    OR,
    PATH,
    RANGES,
    TABLE,
    WTAVER,
    body,
    input_value,
)
from fuzzyctl.fuzzy._membership import MAX, MIN, combine, degree


@compiled
def _fire(p: Array, x: Array, strengths: Array, work: Array) -> None:
    """Write the strength of each rule, its weight included."""
    at = int(p[body(p)])
    n_clauses = int(p[at])
    for c in range(n_clauses):
        value = input_value(p, x, int(p[at + 1 + 2 * c]))
        work[c] = degree(p, int(p[at + 2 + 2 * c]), value, value)
    at += 1 + 2 * n_clauses
    for r in range(int(p[N_RULES])):
        weight, any_of, n = p[at], p[at + 1] != 0.0, int(p[at + 2])
        operator, strength = (int(p[OR]), 0.0) if any_of else (int(p[AND]), 1.0)
        for j in range(at + 3, at + 3 + n):
            strength = combine(operator, strength, work[int(p[j])])
            if strength == 0.0 and not any_of:
                break
        strengths[r] = weight * strength
        at += 3 + n


@compiled
def _mamdani_output(p: Array, at: int, strengths: Array, work: Array) -> float:
    n, n_knots, linear = int(p[at]), int(p[at + 1]), p[at + 2] != 0.0
    fired, size = work[TOTALS:], 0
    for j in range(at + 3, at + 3 + 2 * n, 2):
        strength, where = strengths[int(p[j])], p[j + 1]
        if strength == 0.0:
            continue
        if size and p[AGGREGATION] == MAX and fired[size - ROW + WHERE] == where:
            fired[size - ROW + STRENGTH] = max(fired[size - ROW + STRENGTH], strength)
        else:
            fired[size + WHERE], fired[size + STRENGTH] = where, strength
            size += ROW
    knots = p[at + 3 + 2 * n : at + 3 + 2 * n + n_knots]
    return defuzzify(p, fired[:size], knots, linear, work[:TOTALS]) if size else math.nan


@inlined
def _affine(p: Array, at: int, x: Array) -> float:
    n = int(p[N_INPUTS])
    value = p[at + n]
    for i in range(n):
        value += p[at + i] * x[i]
    return value


@compiled
def _sugeno_output(p: Array, at: int, strengths: Array, x: Array) -> float:
    total = weighted = 0.0
    for j in range(at + 1, at + 1 + 2 * int(p[at]), 2):
        strength = strengths[int(p[j])]
        if strength > 0.0:
            total += strength
            weighted += strength * _affine(p, int(p[j + 1]), x)
    if total == 0.0:
        return math.nan
    return weighted / total if p[DEFUZZIFIER] == WTAVER else weighted


@compiled
def _general(p: Array, x: Array, out: Array, work: Array) -> None:
    n_rules = int(p[N_RULES])
    strengths, rest = work[:n_rules], work[n_rules:]
    _fire(p, x, strengths, rest)
    for i in range(int(p[N_INPUTS])):
        rest[i] = input_value(p, x, i)
    for o in range(int(p[N_OUTPUTS])):
        at = int(p[body(p) + 1 + o])
        if p[PATH] == MAMDANI:
            out[o] = _mamdani_output(p, at, strengths, rest)
        else:
            out[o] = _sugeno_output(p, at, strengths, rest)


@inlined
def _table(p: Array, x: Array, out: Array, work: Array) -> None:
    """Triangular partitions: at most two sets of each input fire, and the centroid has a closed form."""
    n_inputs, use_min = int(p[N_INPUTS]), p[AND] == MIN
    at, corners = body(p), 1
    work[0], work[1] = 1.0, 0.0  # (strength, place in the rule table) of each corner of the input's cell
    for i in range(n_inputs):
        n, value = int(p[at]), input_value(p, x, i)
        k = at + 1
        for j in range(at + 2, at + n):
            k += value >= p[j]
        left, right = p[k + n], p[k + n + 1]
        t = 0.0 if left == right else min(max((value - p[k]) / (p[k + 1] - p[k]), 0.0), 1.0)
        for c in range(0, 2 * corners, 2):
            strength, place = work[c], work[c + 1]
            work[c], work[c + 1] = min(strength, 1.0 - t) if use_min else strength * (1.0 - t), place + left
            work[c + 2 * corners] = min(strength, t) if use_min else strength * t
            work[c + 2 * corners + 1] = place + right
        at, corners = at + 1 + 2 * n, 2 * corners
    cells, levels = int(p[at]), 2 * corners
    at += 1
    for o in range(int(p[N_OUTPUTS])):
        n = int(p[at])
        table = at + 1 + n
        for k in range(n + 1):
            work[levels + k] = 0.0
        first, last = n, 0
        for c in range(0, 2 * corners, 2):
            k = int(p[table + int(work[c + 1])])
            work[levels + k] = max(work[levels + k], work[c])
            first, last = min(first, k), max(last, k)
        area = moment = 0.0
        for k in range(max(first - 1, 0), min(last + 1, n - 1)):
            # On t from 0 to 1, max(min(a, 1 - t), min(b, t)) is their sum less the part they share.
            a, b = work[levels + k], work[levels + k + 1]
            shared = min(a, b, 0.5)
            piece = a - 0.5 * a * a + b - 0.5 * b * b - shared + shared * shared
            tilt = b * b * (0.25 - b * (1.0 / 6.0)) - a * a * (0.25 - a * (1.0 / 6.0))
            x0, x1 = p[at + 1 + k], p[at + 2 + k]
            area += (x1 - x0) * piece
            moment += (x1 - x0) * (0.5 * (x0 + x1) * piece + (x1 - x0) * tilt)
        out[o] = moment / area if area > 0.0 else math.nan
        at = table + cells


@inlined
def _gaussian(p: Array, x: Array, out: Array, work: Array) -> None:
    """Gaussian premises, normalised in the log domain so that a distant input never gives 0 / 0."""
    n, n_outputs, n_rules = int(p[N_INPUTS]), int(p[N_OUTPUTS]), int(p[N_RULES])
    start, stride, use_min = body(p), 1 + 2 * n + n_outputs * (n + 1), p[AND] == MIN
    for i in range(n):
        work[i] = input_value(p, x, i)
    best = -math.inf
    for r in range(n_rules):
        at, distance = start + r * stride, 0.0
        for i in range(n):
            z = min(abs(work[i] - p[at + 1 + i]) * p[at + 1 + n + i], 1e150)
            distance = max(distance, z * z) if use_min else distance + z * z
        work[n + r] = p[at] - 0.5 * distance
        best = max(best, work[n + r])
    total = 0.0
    for o in range(n_outputs):
        out[o] = 0.0
    for r in range(n_rules):
        if work[n + r] - best > -45.0:  # Weaker rules are below rounding error.
            strength = math.exp(work[n + r] - best)
            total += strength
            for o in range(n_outputs):
                out[o] += strength * _affine(p, start + r * stride + 1 + 2 * n + o * (n + 1), work)
    for o in range(n_outputs):
        out[o] /= total


@inlined
def infer(p: Array, x: Array, out: Array, work: Array) -> None:
    """Evaluate the packed system `p` at `x`, into `out`. An output for which no rule fires is NaN.

    For use inside kernels: `p` is a system's `packed`, `work` has `work_size` elements, and `x` is finite.
    """
    if p[PATH] == TABLE:
        _table(p, x, out, work)
    elif p[PATH] == GAUSSIAN:
        _gaussian(p, x, out, work)
    else:
        _general(p, x, out, work)


@inlined
def midpoint(p: Array, output: int) -> float:
    """The middle of an output's range."""
    at = RANGES + 2 * (int(p[N_INPUTS]) + output)
    return 0.5 * (p[at] + p[at + 1])


@compiled
def infer_rows(p: Array, x: Array, out: Array, work: Array) -> int:
    """`infer` for each row of `x`. Returns how many outputs are NaN; a row that is not finite gives NaN."""
    p, x, out, work = borrow(p), borrow(x), borrow(out), borrow(work)
    missing = 0
    for k in range(x.shape[0]):
        check = 0.0
        for i in range(x.shape[1]):
            check += 0.0 * x[k, i]
        if check == 0.0:
            infer(p, x[k], out[k], work)
        else:
            out[k, :] = math.nan
        for o in range(out.shape[1]):
            missing += math.isnan(out[k, o])
    return missing


@compiled
def infer_point(p: Array, x: Array, work_size: int) -> float:
    """The only output at one point, or NaN. Entering compiled code costs time for each array passed."""
    out = np.empty((1, 1))
    infer_rows(p, x.reshape((1, x.size)), out, np.empty(work_size))
    return out[0, 0]


@compiled
def fire_rows(p: Array, x: Array, strengths: Array, work: Array) -> None:
    """Firing strengths for each row of `x`, from a system packed for the general path."""
    for k in range(x.shape[0]):
        _fire(p, x[k], strengths[k], work)
