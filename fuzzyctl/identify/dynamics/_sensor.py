"""The noise and the resolution of the sensors, as a log shows them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.identify.dynamics._quality import ROUNDING
from fuzzyctl.identify.dynamics._recordings import Recordings

_SECOND_DIFFERENCE = math.sqrt(6)  # the deviation of that of white noise, whose own is 1
_OUTLIER = 4.0  # deviations. Beyond lie spikes, and what a model misses just after a step.
_CLIPPINGS = 10
_NEGLIGIBLE = 1e-4  # of the output's spread
_REPEATS = 3  # A value that is logged so often is a level of the sensor.
_SAME_STEP = 0.15  # Levels that were printed with few digits are not evenly spaced.
_SINGLE_STEPS = 0.1  # of the changes between samples. With fewer, noise drowns the rounding.
_LEAST_ERROR = 0.3  # of that of rounding. What a model follows more closely was not rounded.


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
