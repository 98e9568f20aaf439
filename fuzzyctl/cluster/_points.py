"""Scaling, grouping and condensing rows of points."""

import numpy as np

from fuzzyctl._jit import Array, Indices
from fuzzyctl.cluster._ascent import cover

_FEW_PAIRS = 20_000  # Comparing so many takes less time than importing a tree.


def spread(X: Array) -> Array:
    """Each column's standard deviation, or 1 where the column is constant."""
    size = np.abs(X).max(axis=0)
    size[size == 0] = 1.0
    deviation = (X / size).std(axis=0)
    return np.where(deviation > 1e-14, deviation * size, 1.0)


def nearest(points: Array, centres: Array) -> Indices:
    """The index of the nearest centre to each point."""
    points = np.clip(points, -1e150, 1e150)
    if len(points) * len(centres) <= _FEW_PAIRS:
        return ((points[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
    from scipy.spatial import KDTree

    return np.asarray(KDTree(centres).query(points)[1], dtype=np.int64)


def group_means(points: Array, weights: Array, groups: Indices) -> tuple[Array, Array]:
    """The weighted mean and the total weight of groups 0, 1, ..., none of which is empty."""
    totals = np.bincount(groups, weights)
    sums = np.column_stack([np.bincount(groups, weights * column) for column in points.T])
    return sums / totals[:, None], totals


def condense(points: Array, count: int) -> tuple[Array, Array, Indices]:
    """At most `count` weighted points that stand for all, and the one that stands for each."""
    cells = cover(np.ascontiguousarray(points), count)
    return *group_means(points, np.ones(len(points)), cells), cells
