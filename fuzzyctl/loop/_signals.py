"""References and disturbances as functions of time."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from fuzzyctl._checks import assign, finite, finite_array
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError


@dataclass(frozen=True)
class _Signal:
    def __post_init__(self) -> None:
        assign(self, **{f.name: finite(f.name, getattr(self, f.name)) for f in fields(self)})


@dataclass(frozen=True)
class Step(_Signal):
    """`initial` before the time `at`, and `final` from then on."""

    final: float = 1.0
    at: float = 0.0
    initial: float = 0.0

    def __call__(self, t: Array) -> Array:
        return np.where(t >= self.at * (1 - 1e-12), self.final, self.initial)


@dataclass(frozen=True)
class Ramp(_Signal):
    """`initial` before the time `at`, then changing by `slope` per second."""

    slope: float = 1.0
    at: float = 0.0
    initial: float = 0.0

    def __call__(self, t: Array) -> Array:
        return self.initial + self.slope * np.maximum(t - self.at, 0.0)


@dataclass(frozen=True)
class Sine(_Signal):
    """offset + amplitude sin(2 pi frequency t + phase), with the frequency in Hz and the phase in radians."""

    amplitude: float = 1.0
    frequency: float = 1.0
    phase: float = 0.0
    offset: float = 0.0

    def __call__(self, t: Array) -> Array:
        return self.offset + self.amplitude * np.sin(2 * np.pi * self.frequency * t + self.phase)


def sample(name: str, signal: Any, t: Array, channels: int) -> Array:
    """A number, a function of time or an array, as (samples, channels); one row if it is constant."""
    values = finite_array(name, signal(t) if callable(signal) else signal)
    if values.ndim == 0 or (values.shape == (channels,) and not callable(signal)):
        return np.broadcast_to(values, (1, channels))
    if values.shape in ((t.size,), (t.size, channels)):
        return np.broadcast_to(values.reshape(t.size, -1), (t.size, channels))
    raise FuzzyctlError(
        f"{name} has shape {values.shape}, but the run has {t.size} samples (both ends included) of "
        f"{channels} channel(s). Give a number, a function of time, or one row for each sample."
    )
