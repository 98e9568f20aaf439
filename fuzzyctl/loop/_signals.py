"""References and disturbances as functions of time."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import assign, finite, finite_array
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError

#: A number, a function of an array of times, or a row for each sample.
SignalLike: TypeAlias = ArrayLike | Callable[[Array], ArrayLike]


@dataclass(frozen=True)
class _Signal:
    def __post_init__(self) -> None:
        assign(self, **{f.name: finite(f.name, getattr(self, f.name)) for f in fields(self)})


@dataclass(frozen=True)
class Step(_Signal):
    """A step, as a function of an array of times.

    Parameters
    ----------
    final, initial : the value from the time `at` on, and before it
    at : in seconds

    Examples
    --------
    >>> Step(2.0, at=1.0)(np.array([0.0, 1.0])).tolist()
    [0.0, 2.0]
    """

    final: float = 1.0
    at: float = 0.0
    initial: float = 0.0

    def __call__(self, t: Array) -> Array:
        return np.where(t >= self.at * (1 - 1e-12), self.final, self.initial)


@dataclass(frozen=True)
class Ramp(_Signal):
    """A ramp, as a function of an array of times.

    Parameters
    ----------
    slope : per second
    at, initial : when it starts, in seconds; and the value until then

    Examples
    --------
    >>> Ramp(2.0, at=1.0)(np.array([0.0, 3.0])).tolist()
    [0.0, 4.0]
    """

    slope: float = 1.0
    at: float = 0.0
    initial: float = 0.0

    def __call__(self, t: Array) -> Array:
        return self.initial + self.slope * np.maximum(t - self.at, 0.0)


@dataclass(frozen=True)
class Sine(_Signal):
    """offset + amplitude sin(2 pi frequency t + phase), as a function of an array of times.

    Parameters
    ----------
    frequency : in Hz
    phase : in radians

    Examples
    --------
    >>> Sine(2.0, frequency=0.25)(np.array([0.0, 1.0])).tolist()
    [0.0, 2.0]
    """

    amplitude: float = 1.0
    frequency: float = 1.0
    phase: float = 0.0
    offset: float = 0.0

    def __call__(self, t: Array) -> Array:
        return self.offset + self.amplitude * np.sin(2 * np.pi * self.frequency * t + self.phase)


def sample(name: str, signal: SignalLike, t: Array, channels: int) -> Array:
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
