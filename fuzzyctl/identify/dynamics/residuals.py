"""Residual analysis: the statistics of errors that are correlated in time, and what they show of a sensor's noise."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fuzzyctl._jit import Array
from fuzzyctl.identify.dynamics.learnt_plant import ROUNDING
from fuzzyctl.identify.dynamics.recordings import Recordings

_FEWEST_INDEPENDENT = 8.0
_MOST_NOISE = 0.75  # of an output's variance: a model that explains less than the rest is not excused
_LARGEST_SHARE = 1000.0
_SMOOTH = 1e-9  # of a series' mean square: that of its second differences
_MOST_ROWS = 2**16  # from which a correlation is estimated

_SECOND_DIFFERENCE = math.sqrt(6)  # the deviation of that of white noise, whose own is 1
_OUTLIER = 4.0  # deviations. Beyond lie spikes, and what a model misses just after a step.
_CLIPPINGS = 10
_NEGLIGIBLE = 1e-4  # of the output's spread
_REPEATS = 3  # A value that is logged so often is a level of the sensor.
_SAME_STEP = 0.15  # Levels that were printed with few digits are not evenly spaced.
_SINGLE_STEPS = 0.1  # of the changes between samples. With fewer, noise drowns the rounding.
_LEAST_ERROR = 0.3  # of that of rounding. What a model follows more closely was not rounded.

_FILTER_ROWS = 20_000  # of each recording


def effective_sample_size(errors: Array) -> float:
    """How many independent errors would say as much of their mean as these do."""
    stride = 1 + len(errors) // _MOST_ROWS
    centred = errors[::stride] - errors.mean()
    if not centred.any():
        return float(len(errors))
    n = len(centred)
    covariance = np.fft.irfft(np.abs(np.fft.rfft(centred, 2 * n)) ** 2)[:n]
    time = 2 * covariance[: int(np.argmax(covariance <= 0))].sum() / covariance[0] - 1
    return max(n / max(float(time), 1.0), _FEWEST_INDEPENDENT)


def noise_variance(errors: Array) -> Array:
    """Of the part of each column that is new at every sample, as a sensor's noise is."""
    return np.minimum(np.mean(np.diff(errors, axis=0) ** 2, axis=0) / 2, np.mean(errors**2, axis=0))


def noise_share(errors: Array, y: Array) -> Array:
    """Of the variance of each output."""
    noise = np.minimum(noise_variance(errors), noise_variance(y - y.mean(axis=0)))
    return np.minimum(noise / y.var(axis=0), _MOST_NOISE)


def less_noise(unexplained: Array | float, noise: Array | float) -> Array:
    """From shares of a variance, the RMS share of the signal in it that is unexplained."""
    return np.sqrt(np.maximum(unexplained - noise, 0) / (1 - noise))


def normalised_rmse(errors: Array, y: Array, missing: Array) -> float:
    """The RMS error over the outputs' spread, both less the noise; for the worst output. `missing` masks errors."""
    if missing.any():
        kept = (errors[~mask, i, None] for i, mask in enumerate(missing.T))
        each = (normalised_rmse(own, y[:, i, None], np.zeros(0)) for i, own in enumerate(kept) if len(own) > 1)
        return max(each, default=0.0)
    shares = less_noise(np.mean(errors**2, axis=0) / y.var(axis=0), noise_share(errors, y))
    return float(np.clip(np.nan_to_num(shares, nan=np.inf).max(), 0, _LARGEST_SHARE))


def lagged(table: Array, ages: range, first: int) -> Array:
    """For the rows from `first` on, each column as it was at each of some ages."""
    return np.hstack([table[first - age : len(table) - age] for age in ages])


def unexplained(regressors: Array, target: Array) -> Array:
    """What least squares leaves of the target."""
    scaled = regressors / (np.abs(regressors).max(axis=0, initial=0) + 1e-300)
    return target - scaled @ np.linalg.lstsq(scaled, target, rcond=1e-11)[0]


def noise_order(rows: int) -> int:
    """Of the autoregression that models disturbances."""
    return int(np.clip(rows // 30, 2, 20))


def whitening_filter(errors: list[Array], order: int) -> Array:
    """The filter 1 - a1/z - a2/z^2 - ... that leaves of some series what their past does not tell."""
    windows = [np.array(sliding_window_view(series, len(series) - order)[::-1]) for series in errors]
    products = np.sum([window @ window.T for window in windows], axis=0)
    if order > 1 and 0 < _SMOOTH * products[0, 0] > np.sum([np.sum(np.diff(series, 2) ** 2) for series in errors]):
        table = np.hstack(windows)  # The normal equations would lose all that is new at a sample.
        return np.append(1.0, -np.linalg.lstsq(table[1:].T, table[0], rcond=1e-13)[0])
    ridge = (1e-14 * products[0, 0] + 1e-300) * np.eye(order)
    return np.append(1.0, -np.linalg.solve(products[1:, 1:] + ridge, products[1:, 0]))


def filtered(rows: Array, taps: Array) -> Array:
    """Each row through a filter, from the first sample for which it has all its past."""
    return rows if len(taps) == 1 else np.array([np.convolve(row, taps, "valid") for row in rows])


class Sensor(NamedTuple):
    """The deviation of its white noise before rounding, and the step between its readings, or 0 if none shows."""

    noise: float
    resolution: float


def _white_deviation(series: Sequence[Array]) -> float:
    """Of what is new at each sample. Second differences leave out all that is smooth."""
    sizes = np.abs(np.concatenate([np.diff(values, 2) for values in series]))
    for _ in range(_CLIPPINGS):
        deviation = math.sqrt(np.mean(sizes**2))
        sizes = sizes[sizes <= _OUTLIER * deviation]
    return deviation / _SECOND_DIFFERENCE


def _resolution(readings: Sequence[Array], errors: Sequence[Array]) -> float:
    values, counts = np.unique(np.concatenate(readings), return_counts=True)
    gaps = np.diff(values[counts >= _REPEATS])
    if not gaps.size:
        return 0.0
    step = float(np.quantile(gaps, 0.25, method="lower"))
    changes = np.abs(np.concatenate([np.diff(values) for values in readings]))
    single = changes[np.abs(changes - step) <= _SAME_STEP * step]
    if single.size < _SINGLE_STEPS * np.count_nonzero(changes):
        return 0.0
    return float(single.mean()) if np.concatenate(errors).std() >= _LEAST_ERROR * ROUNDING * step else 0.0


def sensors(recordings: Recordings, runs: Sequence[Array]) -> list[Sensor]:
    """One for each output, from the log and a model's free runs over it."""
    found = []
    for output, spread in enumerate(recordings.y.std(axis=0)):
        readings = []
        errors = []
        for part, run in zip(recordings.parts, runs, strict=True):
            is_measured = ~part.missing[:, output]
            y = part.y[is_measured, output]
            readings.append(y)
            errors.append(np.clip(y - run[is_measured, output], -np.ptp(y), np.ptp(y)))
        resolution = _resolution(readings, errors)
        white = min(_white_deviation(errors), _white_deviation(readings))
        noise = math.sqrt(max(white**2 - (ROUNDING * resolution) ** 2, 0.0))
        sizes = (float(f"{size:.3g}") if size > _NEGLIGIBLE * spread else 0.0 for size in (noise, resolution))
        found.append(Sensor(*sizes))
    return found


def error_filters(recordings: Recordings, runs: Sequence[Array]) -> list[Array]:
    """For each output, the filter that makes the errors of some free runs white."""
    errors = [part.y[:_FILTER_ROWS] - run[:_FILTER_ROWS] for part, run in zip(recordings.parts, runs, strict=True)]
    order = noise_order(min(map(len, errors)))
    return [whitening_filter([table[:, i] for table in errors], order) for i in range(len(recordings.output_names))]


def foreseen(errors: Array, filters: Sequence[Array], steps: int) -> Array:
    """Each error, as expected from those that are at least `steps` samples older."""
    expected = np.zeros_like(errors)
    for i, taps in enumerate(filters if steps < len(errors) else ()):
        advance = np.vstack([-taps[1:], np.eye(len(taps) - 1)[:-1]])
        weights = np.linalg.matrix_power(advance, steps)[0]
        expected[steps:, i] = np.convolve(errors[:, i], weights)[: len(errors) - steps]
    return expected
