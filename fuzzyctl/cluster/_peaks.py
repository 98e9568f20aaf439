"""The peaks of a kernel density estimate, over a ladder of bandwidths."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array, Indices
from fuzzyctl.cluster._ascent import components, mean_shift
from fuzzyctl.cluster._bandwidth import sheather_jones
from fuzzyctl.cluster._points import condense, group_means, nearest, spread

_RUNG = 1.07  # ratio of neighbouring bandwidths in the search


class Level(NamedTuple):
    """The clusters at one bandwidth."""

    factor: float
    centres: Array
    labels: Indices
    clear: bool = True  # whether nearly all points belong to peaks of some size


class Condensed(NamedTuple):
    """Weighted points that stand for some rows, each column's bandwidth, and the point that stands for each row."""

    sample: Array
    weights: Array
    bandwidth: Array
    cells: Indices

    @classmethod
    def of(cls, scaled: Array, max_points: int) -> "Condensed":
        # The floor serves columns of few distinct values, whose plug-in bandwidth falls to zero.
        bandwidth = np.maximum([sheather_jones(column) for column in scaled.T], 0.1 * len(scaled) ** -0.2)
        sample, weights, cells = condense(scaled / bandwidth, max_points)
        return cls(sample * bandwidth, weights, bandwidth, cells)


def _climb(points: Array, sample: Array, weights: Array) -> tuple[Array, Indices]:
    """Follow the gradient to the peaks, merging points that have met. Returns peaks, and each point's peak."""
    points, owner, moving = points.copy(), np.arange(len(points)), np.ones(len(points), dtype=bool)
    for step in range(1, 201):
        shift = mean_shift(points[moving], sample, weights)
        points[moving] += shift
        moving[moving] = np.abs(shift).max(axis=1) > 2e-3
        if step % 5 == 0 or not moving.any():
            groups = components(points, 0.05 if moving.any() else 0.3)
            points, owner = group_means(points, np.ones(len(points)), groups)[0], groups[owner]
            moving = np.bincount(groups, moving) > 0
        if not moving.any():
            break
    return points, owner


def _ladder(sample: Array, weights: Array, bandwidth: Array, factor: float, least: float) -> Iterator[Level]:
    """The clusters at ever larger bandwidths, each climbed from the peaks of the one before.

    A peak that holds less than `least` points is no cluster: its points join the nearest one that does.
    """
    peaks, labels = sample, np.arange(len(sample))
    while True:
        h = factor * bandwidth
        found, owner = _climb(peaks / h, sample / h, weights)
        peaks, labels = found * h, owner[labels]
        mass = np.bincount(labels, weights)
        large = mass >= min(least, mass.max())
        clear = mass[large].sum() >= 0.95 * mass.sum() and mass.max() >= least
        yield Level(factor, peaks[large], nearest(found, found[large])[labels], clear)
        if len(peaks) == 1:
            return
        factor *= _RUNG


def _most_lasting(levels: list[Level], widest: float) -> Level:
    """The middle level of the cluster count that holds over the widest range of bandwidths.

    One cluster holds for ever, so it is credited only up to `widest`.
    """
    runs: dict[int, list[Level]] = {}
    for level in levels:
        if level.clear:
            runs.setdefault(len(level.centres), []).append(level)

    def lifetime(run: list[Level]) -> float:
        return np.log(widest / run[0].factor) / np.log(_RUNG) if len(run[0].centres) == 1 else len(run)

    best = max(runs.values(), key=lifetime, default=levels[-1:])
    return best[len(best) // 2]


def search(points: Condensed, max_clusters: int | None, min_share: float) -> tuple[Level, list[Level]]:
    """The level that lasts longest, or that meets a budget; and all that were tried."""
    sample, weights, bandwidth, _ = points
    least = min_share * weights.sum()
    if max_clusters is None:
        levels = list(_ladder(sample, weights, bandwidth, 1.0, max(least, min(3, weights.sum() / 2))))
        return _most_lasting(levels, 0.7 / bandwidth.mean()), levels
    levels = list(_ladder(sample, weights, bandwidth, 0.3, least))
    within = [level for level in levels if level.clear and len(level.centres) <= max_clusters] or levels[-1:]
    finest = [level for level in within if len(level.centres) == len(within[0].centres)]
    return finest[len(finest) // 2], levels


def kde_labels(rows: Array, max_clusters: int, min_share: float, max_points: int) -> Indices:
    """The clusters that `KDEClustering` finds with these settings, without waiting for scikit-learn to load."""
    points = Condensed.of((rows - rows.mean(axis=0)) / spread(rows), max_points)
    return search(points, max_clusters, min_share)[0].labels[points.cells]
