"""KDE gradient clustering (Kowalski, Łukasik, Charytanowicz and Kulczycki)."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.distance import pdist

from fuzzyctl._checks import positive, whole
from fuzzyctl._jit import Array, Indices
from fuzzyctl.cluster._ascent import components, mean_shift
from fuzzyctl.cluster._bandwidth import bin_linearly, binned_bandwidth, sheather_jones
from fuzzyctl.cluster._base import Clusterer, checked_rows, condense, group_means, nearest, spread
from fuzzyctl.errors import FuzzyctlError

MAX_POINTS = 5000
_DISTANCE_BINS = 2048
_RUNG = 1.07  # ratio of neighbouring bandwidths in the search


class _Level(NamedTuple):
    """The clusters at one bandwidth."""

    factor: float
    centres: Array
    labels: Indices
    clear: bool = True  # whether nearly all points belong to peaks of some size


def _first_minimum(distances: Array, weights: Array) -> float:
    """The first local minimum beyond zero of the density of distances; inf if there is none."""
    if not distances.any():
        return np.inf
    width = distances.max() / (_DISTANCE_BINS - 1)
    counts = bin_linearly(distances, weights, 0.0, width, _DISTANCE_BINS)
    sigma = max(binned_bandwidth(counts, width) / width, 1.0)
    counts[0] *= 2  # Reflection at zero; the filter mirrors the other bins.
    density = gaussian_filter1d(np.pad(counts, (0, int(8 * sigma) + 1)), sigma, mode="mirror", truncate=8.0)
    slope = np.diff(density[:_DISTANCE_BINS])
    minima = np.flatnonzero((slope[:-1] < 0) & (slope[1:] >= 0))
    return float((minima[0] + 1) * width) if minima.size else np.inf


def _published(sample: Array, weights: Array, bandwidth: Array, factor: float) -> _Level:
    """The paper's two stages."""
    h = factor * bandwidth
    first, second = np.triu_indices(len(sample), 1)
    pair_weights = weights[first] * weights[second]
    moved, distances, steps = sample, pdist(sample), 0
    initial = total = distances @ pair_weights
    while initial > 0 and steps < 500:
        moved = moved + h / 3 * mean_shift(moved / h, sample / h, weights)
        distances, steps = pdist(moved), steps + 1
        total, previous = distances @ pair_weights, total
        if abs(total - previous) <= 0.001 * initial:
            break
    labels = components(moved, _first_minimum(distances, pair_weights))
    return _Level(factor, group_means(moved, weights, labels)[0], labels)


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


def _ladder(sample: Array, weights: Array, bandwidth: Array, factor: float, least: float) -> Iterator[_Level]:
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
        yield _Level(factor, peaks[large], nearest(found, found[large])[labels], clear)
        if len(peaks) == 1:
            return
        factor *= _RUNG


def _most_lasting(levels: list[_Level], widest: float) -> _Level:
    """The middle level of the cluster count that holds over the widest range of bandwidths.

    One cluster holds for ever, so it is credited only up to `widest`.
    """
    runs: dict[int, list[_Level]] = {}
    for level in levels:
        if level.clear:
            runs.setdefault(len(level.centres), []).append(level)

    def lifetime(run: list[_Level]) -> float:
        return np.log(widest / run[0].factor) / np.log(_RUNG) if len(run[0].centres) == 1 else len(run)

    best = max(runs.values(), key=lifetime, default=levels[-1:])
    return best[len(best) // 2]


class KDEClustering(Clusterer):
    """Clusters as the peaks of a kernel density estimate. The result does not depend on the columns' units.

    Each column's bandwidth is its Sheather-Jones bandwidth times one common factor.

    Parameters
    ----------
    bandwidth_factor : float, optional
        With a factor, the method is the paper's: points move by h^2 / 3 grad f / f until the sum of their
        distances changes by 0.1% or less, and are then linked if closer than the first minimum of the density
        of distances. The number of clusters is then very sensitive to the factor.
        Without one, points climb all the way to their peaks and the factor is searched: for the number of
        clusters that lasts longest as the bandwidth grows, or to meet `max_clusters`.
    max_clusters : int, optional
        A rule budget: widen the bandwidth until there are at most this many clusters. With a given factor,
        keep the largest ones instead.
    min_share : float
        In a search, a peak with a smaller share of the points joins the nearest larger one.
    max_points : int
        A larger sample is condensed to this many weighted points, so that time is linear in its size.

    Attributes
    ----------
    cluster_centers_, labels_ : largest cluster first
    bandwidth_ : one for each column, in its units
    bandwidth_factor_ : the factor used
    center_path_ : the centres at each bandwidth that was tried, narrowest first
    """

    def __init__(
        self,
        bandwidth_factor: float | None = None,
        *,
        max_clusters: int | None = None,
        min_share: float = 0.005,
        max_points: int = 800,
    ) -> None:
        self.bandwidth_factor = bandwidth_factor
        self.max_clusters = max_clusters
        self.min_share = min_share
        self.max_points = max_points

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X."""
        rows = checked_rows(self, X, reset=True)
        if whole("max_points", self.max_points) > MAX_POINTS:
            raise FuzzyctlError(f"max_points is at most {MAX_POINTS}: the method's cost grows with its square.")
        origin, scale = rows.mean(axis=0), spread(rows)
        scaled = (rows - origin) / scale
        # The floor serves columns of few distinct values, whose plug-in bandwidth falls to zero.
        bandwidth = np.maximum([sheather_jones(column) for column in scaled.T], 0.1 * len(rows) ** -0.2)
        sample, weights, cells = condense(scaled / bandwidth, self.max_points)
        sample *= bandwidth
        if self.bandwidth_factor is None:
            level, tried = self._search(sample, weights, bandwidth)
        else:
            factor = positive("bandwidth_factor", self.bandwidth_factor)
            level = _published(sample, weights, bandwidth, factor)
            tried = [level]
            if self.max_clusters is not None:
                largest = np.argsort(-np.bincount(level.labels, weights), kind="stable")
                kept = level.centres[largest[: whole("max_clusters", self.max_clusters)]]
                level = _Level(factor, kept, nearest(level.centres, kept)[level.labels])
        self.center_path_ = [origin + scale * step.centres for step in tried]
        order = np.argsort(-np.bincount(level.labels, weights), kind="stable")
        self.labels_ = np.argsort(order)[level.labels][cells]
        self.cluster_centers_ = origin + scale * level.centres[order]
        self.bandwidth_factor_, self.bandwidth_ = level.factor, level.factor * bandwidth * scale
        self._sample, self._sample_labels = origin + scale * sample, np.argsort(order)[level.labels]
        return self

    def _search(self, sample: Array, weights: Array, bandwidth: Array) -> tuple[_Level, list[_Level]]:
        least = positive("min_share", self.min_share) * weights.sum()
        if self.max_clusters is None:
            levels = list(_ladder(sample, weights, bandwidth, 1.0, max(least, min(3, weights.sum() / 2))))
            return _most_lasting(levels, 0.7 / bandwidth.mean()), levels
        budget = whole("max_clusters", self.max_clusters)
        levels = list(_ladder(sample, weights, bandwidth, 0.3, least))
        within = [level for level in levels if level.clear and len(level.centres) <= budget] or levels[-1:]
        finest = [level for level in within if len(level.centres) == len(within[0].centres)]
        return finest[len(finest) // 2], levels

    def predict(self, X: Any) -> Indices:
        """The cluster of the nearest fitted point."""
        rows = checked_rows(self, X, reset=False)
        return self._sample_labels[nearest(rows / self.bandwidth_, self._sample / self.bandwidth_)]

    def rule_widths(self, X: Array) -> Array:
        """The paper's sets, exp(-4 d^2 / r^2) with r = 1 / clusters."""
        return np.full(self.cluster_centers_.shape, 1 / (len(self.cluster_centers_) * np.sqrt(8)))
