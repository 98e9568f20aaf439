"""KDE gradient clustering as Kowalski et al. published it, at one given bandwidth."""

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.cluster._ascent import components, mean_shift
from fuzzyctl.cluster._bandwidth import bin_linearly, binned_bandwidth
from fuzzyctl.cluster._peaks import Condensed, Level
from fuzzyctl.cluster._points import group_means, spread

_DISTANCE_BINS = 2048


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
    moved, distances, steps = sample, pdist(sample), 0
    initial = total = distances @ pair_weights
    while initial > 0 and steps < 500:
        moved = moved + h / 3 * mean_shift(moved / h, sample / h, weights)
        distances, steps = pdist(moved), steps + 1
        total, previous = distances @ pair_weights, total
        if abs(total - previous) <= 0.001 * initial:
            break
    labels = components(moved, _first_minimum(distances, pair_weights))
    return Level(factor, group_means(moved, weights, labels)[0], labels)


def kde_centres(rows: Array, factor: float, max_points: int) -> Array:
    """The centres that `KDEClustering` finds with these settings, without waiting for scikit-learn to load."""
    origin, scale = rows.mean(axis=0), spread(rows)
    sample, weights, bandwidth, _ = Condensed.of((rows - origin) / scale, max_points)
    return origin + scale * published(sample, weights, bandwidth, factor).centres
