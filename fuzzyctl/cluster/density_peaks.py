"""Clusters as the peaks of a kernel density estimate (KDE), and its bandwidth. It needs no scikit-learn."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import finite_array
from fuzzyctl._jit import Array, Indices
from fuzzyctl.cluster.points import components, condense, group_means, mean_shift, nearest, spread

_BINS = 8192

_RUNG = 1.07  # ratio of neighbouring bandwidths in the search

_DISTANCE_BINS = 2048


def bin_linearly(x: Array, weights: Array, low: float, width: float, bins: int) -> Array:
    """Share each weight between the two nearest of the points low + width * (0, 1, ..., bins - 1)."""
    place = np.clip((x - low) / width, 0, bins - 1)
    left = np.minimum(place.astype(np.int64), bins - 2)
    share = weights * (place - left)
    return np.bincount(left, weights - share, bins) + np.bincount(left + 1, share, bins)


def _root(falling: Callable[[float], float], low: float, high: float) -> float:
    """By bisection. Importing scipy's solver would take a tenth of a whole distillation."""
    while high - low > 1e-10 * high:
        middle = (low + high) / 2
        low, high = (middle, high) if falling(middle) > 0 else (low, middle)
    return float(low)


def binned_bandwidth(counts: Array, width: float) -> float:
    """The solve-the-equation bandwidth (Sheather and Jones 1991) from counts on a grid of spacing `width`."""
    n = counts.sum()
    grid = np.arange(counts.size, dtype=np.float64)
    deviation = np.sqrt(np.average((grid - np.average(grid, weights=counts)) ** 2, weights=counts))
    quartiles = np.searchsorted(np.cumsum(counts), [n / 4, 3 * n / 4])
    spread = (quartiles[1] - quartiles[0]) / 1.349
    scale = min(deviation, spread) if spread > 1 else max(deviation, 1.0)
    pairs = np.fft.irfft(np.abs(np.fft.rfft(counts, 2 * counts.size)) ** 2)[: counts.size]  # at each distance
    pairs[1:] *= 2

    def roughness(h: float, order: int) -> float:
        """The integral of the squared second (order 4) or third (order 6) derivative of the density."""
        z = (grid[: int(12 * h) + 2] / h) ** 2
        hermite = (z - 6) * z + 3 if order == 4 else 15 - ((z - 15) * z + 45) * z
        total = pairs[: z.size] @ (hermite * np.exp(-z / 2))
        return max(float(total) / (n * max(n - 1, 1) * h ** (order + 1) * np.sqrt(2 * np.pi)), 1e-300)

    ratio = roughness(1.24 * scale * n ** (-1 / 7), 4) / roughness(1.23 * scale * n ** (-1 / 9), 6)

    def mismatch(h: float) -> float:
        pilot = 1.357 * ratio ** (1 / 7) * h ** (5 / 7)
        return float((2 * np.sqrt(np.pi) * n * roughness(pilot, 4)) ** -0.2 - h)

    # Take the largest root: tied values add others near zero.
    upper = 4 * scale * n**-0.2
    while upper > 0.5:
        if mismatch(0.8 * upper) > 0 >= mismatch(upper):
            return width * _root(mismatch, 0.8 * upper, upper)
        upper *= 0.8
    return width * float(0.9 * scale * n**-0.2)


def sheather_jones(x: ArrayLike) -> float:
    """The Sheather-Jones bandwidth of a one-dimensional sample; 0 if its values are all equal.

    Where so many values are tied that the equation has no root, Silverman's rule stands in.

    Returns
    -------
    the standard deviation of the kernel, in the units of `x`

    Examples
    --------
    >>> round(sheather_jones(np.random.default_rng(0).normal(size=1000)), 1)
    0.3
    """
    values = finite_array("x", x).ravel()
    first, third = np.quantile(values, [0.25, 0.75])
    if third > first:  # A remote outlier would leave the rest in one bin.
        values = np.clip(values, first - 30 * (third - first), third + 30 * (third - first))
    width = float(np.ptp(values)) / (_BINS - 1)
    if width == 0:
        return 0.0
    return binned_bandwidth(bin_linearly(values, np.ones(values.size), values.min(), width, _BINS), width)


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
    points = points.copy()
    owner = np.arange(len(points))
    moving = np.ones(len(points), dtype=bool)
    for step in range(1, 201):
        shift = mean_shift(points[moving], sample, weights)
        points[moving] += shift
        moving[moving] = np.abs(shift).max(axis=1) > 2e-3
        if step % 5 == 0 or not moving.any():
            groups = components(points, 0.05 if moving.any() else 0.3)
            points = group_means(points, np.ones(len(points)), groups)[0]
            owner = groups[owner]
            moving = np.bincount(groups, moving) > 0
        if not moving.any():
            break
    return points, owner


def _ladder(sample: Array, weights: Array, bandwidth: Array, factor: float, least: float) -> Iterator[Level]:
    """The clusters at ever larger bandwidths, each climbed from the peaks of the one before.

    A peak that holds less than `least` points is no cluster: its points join the nearest one that does.
    """
    peaks = sample
    labels = np.arange(len(sample))
    while True:
        h = factor * bandwidth
        found, owner = _climb(peaks / h, sample / h, weights)
        peaks = found * h
        labels = owner[labels]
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


def _first_minimum(distances: Array, weights: Array) -> float:
    """The first local minimum beyond zero of the density of distances; inf if there is none."""
    from scipy.ndimage import gaussian_filter1d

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


def published(sample: Array, weights: Array, bandwidth: Array, factor: float) -> Level:
    """The paper's two stages."""
    from scipy.spatial.distance import pdist

    h = factor * bandwidth
    first, second = np.triu_indices(len(sample), 1)
    pair_weights = weights[first] * weights[second]
    moved = sample
    distances = pdist(sample)
    steps = 0
    initial = total = distances @ pair_weights
    while initial > 0 and steps < 500:
        moved = moved + h / 3 * mean_shift(moved / h, sample / h, weights)
        distances = pdist(moved)
        steps = steps + 1
        previous = total
        total = distances @ pair_weights
        if abs(total - previous) <= 0.001 * initial:
            break
    labels = components(moved, _first_minimum(distances, pair_weights))
    return Level(factor, group_means(moved, weights, labels)[0], labels)


def kde_centres(rows: Array, factor: float, max_points: int) -> Array:
    """The centres that `KDEClustering` finds with these settings, without waiting for scikit-learn to load."""
    origin = rows.mean(axis=0)
    scale = spread(rows)
    sample, weights, bandwidth, _ = Condensed.of((rows - origin) / scale, max_points)
    return origin + scale * published(sample, weights, bandwidth, factor).centres
