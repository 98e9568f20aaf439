"""The Sheather-Jones bandwidth of a Gaussian kernel density estimate."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import finite_array
from fuzzyctl._jit import Array

_BINS = 8192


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
    n, grid = counts.sum(), np.arange(counts.size, dtype=np.float64)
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
    """
    values = finite_array("x", x).ravel()
    first, third = np.quantile(values, [0.25, 0.75])
    if third > first:  # A remote outlier would leave the rest in one bin.
        values = np.clip(values, first - 30 * (third - first), third + 30 * (third - first))
    width = float(np.ptp(values)) / (_BINS - 1)
    if width == 0:
        return 0.0
    return binned_bandwidth(bin_linearly(values, np.ones(values.size), values.min(), width, _BINS), width)
