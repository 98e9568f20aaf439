"""Search the ranges of a system's inputs for the extremes of its outputs."""

from __future__ import annotations

import math
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from fuzzyctl._jit import Array

if TYPE_CHECKING:
    from fuzzyctl.fuzzy.system import FuzzySystem

_MOST_POINTS = 4000  # of each kind at the start
_EFFORT = 2_000_000  # points times rules, at the start
_ROUNDS = 30
_SHRINKING = 0.7  # of the neighbourhood, in each round
_MOVED = 2  # inputs that a trial changes, on average


def find_reach(system: FuzzySystem) -> Array:
    """From the grid of knots and random points, a local search that narrows around the best point so far."""
    rng = np.random.default_rng(0)
    low, high = np.transpose([variable.range for variable in system.inputs])
    knots = [variable.knots() for variable in system.inputs]
    grid_points = sum(getattr(part, "resolution", None) or 0 for part in getattr(system, "parts", [system]))
    count = min(_MOST_POINTS, max(_EFFORT // (system.n_rules + grid_points), _ROUNDS))
    if math.prod(own.size for own in knots) <= count:
        grid = np.array(list(product(*knots)))
    else:
        grid = np.column_stack([rng.choice(own, count) for own in knots])
    points = np.vstack([grid, rng.uniform(low, high, (count, low.size))])
    n_outputs = len(system.outputs)
    signs = np.repeat([1.0, -1.0], n_outputs)
    least = np.full(signs.size, np.inf)  # of each output, and then of its negative
    best = np.tile(low, (signs.size, 1))
    for turn in range(_ROUNDS):
        values = signs * np.tile(system.where_fired(points), 2)
        values[np.isnan(values)] = np.inf
        is_better = values.min(axis=0) < least
        best[is_better] = points[values.argmin(axis=0)[is_better]]
        least = np.minimum(least, values.min(axis=0))
        centres = np.repeat(best, max(count // _ROUNDS // signs.size, 1), axis=0)
        moves = rng.normal(size=centres.shape) * (rng.random(centres.shape) < _MOVED / low.size)
        points = np.clip(centres + _SHRINKING**turn * (high - low) * moves, low, high)
    return np.where(np.isinf(least), np.nan, signs * least).reshape(2, n_outputs).T
