"""The statistics of errors that are correlated in time."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fuzzyctl._jit import Array

_FEWEST_INDEPENDENT = 8.0
_MOST_NOISE = 0.75  # of an output's variance: a model that explains less than the rest is not excused
_LARGEST_SHARE = 1000.0
_SMOOTH = 1e-9  # of a series' mean square: that of its second differences
_MOST_ROWS = 2**16  # from which a correlation is estimated


def independent_samples(errors: Array) -> float:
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


def error_share(errors: Array, y: Array, missing: Array) -> float:
    """The RMS error over the outputs' spread, both less the noise; for the worst output. `missing` masks errors."""
    if missing.any():
        kept = (errors[~mask, i, None] for i, mask in enumerate(missing.T))
        each = (error_share(own, y[:, i, None], np.zeros(0)) for i, own in enumerate(kept) if len(own) > 1)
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


def whitener(errors: list[Array], order: int) -> Array:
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
