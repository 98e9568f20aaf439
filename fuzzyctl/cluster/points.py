"""Rows of points: scaling, distances, kernel densities, grouping and condensing. It needs no scikit-learn."""

import math

import numpy as np

from fuzzyctl._jit import Array, Indices, compiled, contiguous, inlined

_FEW_PAIRS = 20_000  # Comparing so many takes less time than importing a tree.


@inlined
def _squared_distance(a: Array, i: int, b: Array, j: int) -> float:
    total = 0.0
    for d in range(a.shape[1]):
        gap = a[i, d] - b[j, d]
        total += gap * gap
    return total


def mean_shift(points: Array, sample: Array, weights: Array) -> Array:
    """grad f / f at each point, where f is the density of `sample` under a Gaussian kernel of width 1."""
    shift = np.zeros(points.shape)
    columns = contiguous(sample.T)
    _mean_shift(contiguous(points), contiguous(sample), columns, contiguous(weights), np.empty(len(sample)), shift)
    return shift


@compiled
def _mean_shift(points: Array, sample: Array, columns: Array, weights: Array, squared: Array, shift: Array) -> None:
    for i in range(len(points)):
        for j in range(len(sample)):
            squared[j] = 0.0
        for d in range(len(columns)):
            value = points[i, d]
            for j in range(len(sample)):
                gap = columns[d, j] - value
                squared[j] += gap * gap
        closest = math.inf
        density = 0.0
        for j in range(len(sample)):
            closest = min(closest, squared[j])
        for j in range(len(sample)):
            if squared[j] - closest < 40.0:
                kernel = weights[j] * math.exp(0.5 * (closest - squared[j]))
                density += kernel
                for d in range(points.shape[1]):
                    shift[i, d] += kernel * (sample[j, d] - points[i, d])
        for d in range(points.shape[1]):
            shift[i, d] /= density


@compiled
def density(points: Array, weights: Array) -> Array:
    """The sum of weight * exp(-d^2 / 2) at each of the points."""
    total = weights.copy()
    for i in range(len(points)):
        for j in range(i):
            squared = _squared_distance(points, i, points, j)
            if squared < 80.0:
                kernel = math.exp(-0.5 * squared)
                total[i] += weights[j] * kernel
                total[j] += weights[i] * kernel
    return total


def cover(points: Array, count: int) -> Indices:
    """Split the points into at most `count` cells, each around the point farthest from all earlier cells.

    Unlike a random sample, this keeps small distant groups.
    """
    cells = np.zeros(len(points), np.int64)
    _cover(contiguous(points), count, np.full(len(points), np.inf), cells)
    return cells


@compiled
def _cover(points: Array, count: int, squared: Array, cells: Indices) -> None:
    seed = 0
    for cell in range(count):
        farthest = 0
        for i in range(len(points)):
            distance = _squared_distance(points, i, points, seed)
            if distance < squared[i]:
                squared[i] = distance
                cells[i] = cell
            if squared[i] > squared[farthest]:
                farthest = i
        if squared[farthest] == 0.0:
            break
        seed = farthest


def components(points: Array, reach: float) -> Indices:
    """Label the groups that are connected by steps shorter than `reach`."""
    labels = np.full(len(points), -1, np.int64)
    _label_components(contiguous(points), reach, np.empty_like(labels), labels)
    return labels


@compiled
def _label_components(points: Array, reach: float, stack: Indices, labels: Indices) -> None:
    label = 0
    for first in range(len(points)):
        if labels[first] >= 0:
            continue
        labels[first] = label
        stack[0] = first
        size = 1
        while size:
            size -= 1
            i = stack[size]
            for j in range(first + 1, len(points)):
                if labels[j] < 0 and _squared_distance(points, i, points, j) < reach * reach:
                    labels[j] = label
                    stack[size] = j
                    size += 1
        label += 1


def spread(X: Array) -> Array:
    """Each column's standard deviation, or 1 where the column is constant."""
    size = np.abs(X).max(axis=0)
    size[size == 0] = 1.0
    deviation = (X / size).std(axis=0)
    return np.where(deviation > 1e-14, deviation * size, 1.0)


def unit_range(X: Array) -> tuple[Array, Array]:
    """The origin and scale that map each column onto [0, 1]; a constant column maps to 0."""
    low = X.min(axis=0)
    span = np.ptp(X, axis=0)
    return low, np.where(span > 1e-14 * np.abs(low), span, 1.0)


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
    cells = cover(points, count)
    return *group_means(points, np.ones(len(points)), cells), cells
