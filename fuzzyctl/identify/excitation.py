"""Test signals for identification. Each returns `samples` values; periods and holds are in samples."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.signal import max_len_seq

from fuzzyctl._checks import finite, finite_array, interval, positive, whole
from fuzzyctl._jit import Array

_Seed: TypeAlias = int | Sequence[int] | np.random.Generator | None


def uniform(samples: int, low: float = -1.0, high: float = 1.0, *, seed: _Seed = 0) -> Array:
    """Independent values, uniform from `low` to `high`.

    Parameters
    ----------
    samples : how many values
    low, high : the range, in the input's units
    seed : a number, or a numpy generator

    Returns
    -------
    (samples,)

    Examples
    --------
    >>> uniform(3, 0, 10).round(1)
    array([6.4, 2.7, 0.4])
    """
    return steps(samples, low, high, hold=1, seed=seed)


def steps(
    samples: int, low: float = -1.0, high: float = 1.0, *, hold: int = 10, levels: int | None = None, seed: _Seed = 0
) -> Array:
    """Steps to random levels: an amplitude-modulated pseudo-random signal, which shows a nonlinear plant.

    Parameters
    ----------
    samples : how many values
    low, high : the range, in the input's units
    hold : for how many samples each level lasts
    levels : choose among so many evenly spaced ones; by default any value in the range
    seed : a number, or a numpy generator

    Returns
    -------
    (samples,)

    Examples
    --------
    >>> steps(6, 0, 10, hold=3).round(1)
    array([6.4, 6.4, 6.4, 2.7, 2.7, 2.7])
    """
    rng = np.random.default_rng(seed)
    count = -(-whole("samples", samples) // whole("hold", hold))
    span = interval("low and high", (low, high))
    if levels is None:
        return np.repeat(rng.uniform(*span, count), hold)[:samples]
    return np.repeat(rng.choice(np.linspace(*span, whole("levels", levels, 2)), count), hold)[:samples]


def prbs(samples: int, low: float = -1.0, high: float = 1.0, *, hold: int = 1, seed: _Seed = 0) -> Array:
    """A pseudo-random binary sequence (PRBS) of maximum length, from a random point in it. It does not repeat.

    Parameters
    ----------
    samples : how many values
    low, high : its two levels, in the input's units
    hold : for how many samples each bit lasts
    seed : a number, or a numpy generator

    Returns
    -------
    (samples,)

    Examples
    --------
    >>> np.unique(prbs(20, 30, 40))
    array([30., 40.])
    """
    count = -(-whole("samples", samples) // whole("hold", hold))
    bits = max(count.bit_length(), 2)
    state = (int(np.random.default_rng(seed).integers(1, 2**bits)) >> np.arange(bits)) & 1
    sequence = max_len_seq(bits, state, count)[0]
    return np.repeat(np.array(interval("low and high", (low, high)))[sequence], hold)[:samples]


def sine(samples: int, period: float, amplitude: float = 1.0, *, phase: float = 0.0) -> Array:
    """amplitude * sin(2 pi k / period + phase).

    Parameters
    ----------
    samples : how many values
    period : in samples
    amplitude : in the input's units
    phase : in radians

    Returns
    -------
    (samples,)

    Examples
    --------
    >>> sine(3, period=4).round(1)
    array([0., 1., 0.])
    """
    angle = 2 * np.pi * np.arange(whole("samples", samples)) / positive("period", period)
    return finite("amplitude", amplitude) * np.sin(angle + finite("phase", phase))


def chirp(samples: int, first_period: float, last_period: float, amplitude: float = 1.0) -> Array:
    """A sine whose period changes geometrically from the first to the last.

    Parameters
    ----------
    samples : how many values
    first_period, last_period : in samples
    amplitude : in the input's units

    Returns
    -------
    (samples,)

    Examples
    --------
    >>> chirp(500, 100, 5).shape
    (500,)
    """
    periods = positive("first_period", first_period), positive("last_period", last_period)
    rates = 2 * np.pi / np.geomspace(*periods, whole("samples", samples))
    return finite("amplitude", amplitude) * np.sin(np.cumsum(rates) - rates[0])


def add_noise(signal: ArrayLike, snr: float, *, seed: _Seed = 0) -> Array:
    """Add white Gaussian noise whose deviation is std(signal) * 10^(-snr / 20).

    Parameters
    ----------
    signal : (samples,) or (samples, channels)
    snr : the signal-to-noise ratio, in dB
    seed : a number, or a numpy generator

    Returns
    -------
    the noisy signal

    Examples
    --------
    >>> y = sine(1000, period=50)
    >>> round(float(np.std(add_noise(y, snr=20) - y) / np.std(y)), 1)
    0.1
    """
    clean = finite_array("signal", signal)
    deviation = clean.std(axis=0) * 10 ** (-finite("snr", snr) / 20)
    return clean + deviation * np.random.default_rng(seed).standard_normal(clean.shape)
