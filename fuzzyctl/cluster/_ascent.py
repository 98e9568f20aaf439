"""Compiled kernel densities, and the grouping of points by distance."""

import math

import numpy as np

from fuzzyctl._jit import Array, Indices, compiled, inlined


@inlined
def _squared_distance(a: Array, i: int, b: Array, j: int) -> float:
    total = 0.0
    for d in range(a.shape[1]):
        total += (a[i, d] - b[j, d]) ** 2
    return total


@compiled
def mean_shift(points: Array, sample: Array, weights: Array) -> Array:
    """grad f / f at each point, where f is the density of `sample` under a Gaussian kernel of width 1."""
    shift = np.zeros_like(points)
    squared, columns = np.empty(len(sample)), sample.T.copy()
    for i in range(len(points)):
        squared[:] = 0.0
        for d in range(len(columns)):
            value, column = points[i, d], columns[d]
            for j in range(len(sample)):
                squared[j] += (column[j] - value) ** 2
        closest, density = math.inf, 0.0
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
    return shift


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


@compiled
def cover(points: Array, count: int) -> Indices:
    """Split the points into at most `count` cells, each around the point farthest from all earlier cells.

    Unlike a random sample, this keeps small distant groups.
    """
    cells, squared = np.zeros(len(points), np.int64), np.full(len(points), np.inf)
    seed = 0
    for cell in range(count):
        farthest = 0
        for i in range(len(points)):
            distance = _squared_distance(points, i, points, seed)
            if distance < squared[i]:
                squared[i], cells[i] = distance, cell
            if squared[i] > squared[farthest]:
                farthest = i
        if squared[farthest] == 0.0:
            break
        seed = farthest
    return cells


@compiled
def components(points: Array, reach: float) -> Indices:
    """Label the groups that are connected by steps shorter than `reach`."""
    labels, stack = np.full(len(points), -1), np.empty(len(points), np.int64)
    label = 0
    for first in range(len(points)):
        if labels[first] >= 0:
            continue
        labels[first], stack[0], size = label, first, 1
        while size:
            size -= 1
            i = stack[size]
            for j in range(first + 1, len(points)):
                if labels[j] < 0 and _squared_distance(points, i, points, j) < reach * reach:
                    labels[j], stack[size] = label, j
                    size += 1
        label += 1
    return labels
