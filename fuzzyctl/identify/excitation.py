"""Test signals for identification. Each returns `samples` values; periods and holds are in samples."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.signal import max_len_seq

from fuzzyctl._checks import finite, finite_array, interval, positive, whole
from fuzzyctl._jit import Array


def uniform(samples: int, low: float = -1.0, high: float = 1.0, *, seed: Any = 0) -> Array:
    """Independent values, uniform from `low` to `high`."""
    return steps(samples, low, high, hold=1, seed=seed)


def steps(
    samples: int, low: float = -1.0, high: float = 1.0, *, hold: int = 10, levels: int | None = None, seed: Any = 0
) -> Array:
    """Random levels, each held for `hold` samples: any value in the range, or one of `levels` evenly spaced ones."""
    rng, count = np.random.default_rng(seed), -(-whole("samples", samples) // whole("hold", hold))
    span = interval("low and high", (low, high))
    if levels is None:
        return np.repeat(rng.uniform(*span, count), hold)[:samples]
    return np.repeat(rng.choice(np.linspace(*span, whole("levels", levels, 2)), count), hold)[:samples]


def prbs(samples: int, low: float = -1.0, high: float = 1.0, *, hold: int = 1, seed: Any = 0) -> Array:
    """A maximum-length binary sequence that does not repeat within the signal, from a random point in it."""
    count = -(-whole("samples", samples) // whole("hold", hold))
    bits = max(count.bit_length(), 2)
    state = (int(np.random.default_rng(seed).integers(1, 2**bits)) >> np.arange(bits)) & 1
    sequence = max_len_seq(bits, state, count)[0]
    return np.repeat(np.array(interval("low and high", (low, high)))[sequence], hold)[:samples]


def sine(samples: int, period: float, amplitude: float = 1.0, *, phase: float = 0.0) -> Array:
    """amplitude * sin(2 pi k / period + phase)."""
    angle = 2 * np.pi * np.arange(whole("samples", samples)) / positive("period", period)
    return finite("amplitude", amplitude) * np.sin(angle + finite("phase", phase))


def chirp(samples: int, first_period: float, last_period: float, amplitude: float = 1.0) -> Array:
    """A sine whose period changes geometrically from the first to the last."""
    periods = positive("first_period", first_period), positive("last_period", last_period)
    rates = 2 * np.pi / np.geomspace(*periods, whole("samples", samples))
    return finite("amplitude", amplitude) * np.sin(np.cumsum(rates) - rates[0])


def add_noise(signal: ArrayLike, snr: float, *, seed: Any = 0) -> Array:
    """The signal plus white Gaussian noise whose deviation is std(signal) * 10^(-snr / 20), with `snr` in dB."""
    clean = finite_array("signal", signal)
    deviation = clean.std(axis=0) * 10 ** (-finite("snr", snr) / 20)
    return clean + deviation * np.random.default_rng(seed).standard_normal(clean.shape)
