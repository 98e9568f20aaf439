"""A linearised plant under a linearised controller: its poles and its frequency response."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array
from fuzzyctl.analysis._systems import Response

ON_CIRCLE = 1e-7  # A pole this near the unit circle may be on either side of it, so it is not called stable.


class LinearLoop:
    """A linearised plant under a linearised controller, which gives u from y."""

    def __init__(self, plant: Array, delay: int, law: Array) -> None:
        self.plant, self.delay, self.law = plant, delay, law

    @cached_property
    def open(self) -> Array:
        """The system of the loop gain L, for negative feedback: the dead time, the plant, and minus the controller."""
        d, n = self.delay, self.delay + len(self.plant) - 1
        system = np.zeros((n + len(self.law), n + len(self.law)))
        sources = [-1, *range(d)]  # the input, and each sample of dead time
        system[range(d), sources[:-1]] = 1.0
        system[d:n, d:n], system[d:n, sources[-1]] = self.plant[:-1, :-1], self.plant[:-1, -1]
        system[n:, n:-1], system[n:, d:n] = self.law[:, :-1], np.outer(self.law[:, -1], self.plant[-1, :-1])
        system[-1] *= -1
        return system

    @cached_property
    def poles(self) -> Array:
        """Of the closed loop."""
        closed = self.open[:-1, :-1] - np.outer(self.open[:-1, -1], self.open[-1, :-1])
        return np.linalg.eigvals(closed) if np.isfinite(closed).all() else np.array([np.inf])

    @property
    def stable(self) -> bool:
        return bool(np.abs(self.poles).max(initial=0) < 1 - ON_CIRCLE)

    @cached_property
    def _responses(self) -> tuple[Response, Response]:
        return Response(self.plant), Response(np.nan_to_num(self.law))

    @property
    def open_poles(self) -> Array:
        return np.concatenate([response.poles for response in self._responses])

    def gain(self, angles: ArrayLike) -> Array:
        """L at some frequencies, in radians per sample."""
        z, (plant, law) = np.exp(1j * np.atleast_1d(angles)), self._responses
        return -law(z) * plant(z) * z**-self.delay

    @cached_property
    def angles(self) -> Array:
        """Frequencies that miss no peak."""
        poles = np.append(self.poles, self.open_poles)
        sharp = np.unique(np.abs(np.angle(poles[np.abs(poles) > 0.9])))
        near = (sharp[:, None] * (1 + np.linspace(-0.03, 0.03, 61))).ravel()
        return np.unique(np.clip([*np.geomspace(1e-6, np.pi, 1000), *np.linspace(0, np.pi, 1000), *near], 1e-6, np.pi))

    @cached_property
    def gains(self) -> Array:
        return self.gain(self.angles)

    @property
    def disk(self) -> float:
        """The symmetric disk margin, or 0 if the loop is not stable."""
        return float(1 / np.abs(1 / (1 + self.gains) - 0.5).max()) if self.stable else 0.0

    @property
    def noise_gain(self) -> float:
        """The H2 norm from the measurement to the command."""
        powers = np.abs(self._responses[1](np.exp(1j * self.angles)) / (1 + self.gains)) ** 2
        return float(np.sqrt(np.diff(self.angles) @ (powers[1:] + powers[:-1]) / (2 * np.pi)))

    def crossings(self, function: Callable[[Array], Array]) -> list[float]:
        """The frequencies at which a function of L is 0."""
        from scipy.optimize import brentq

        def at(angle: float) -> float:
            return float(function(self.gain(angle)).item())

        values, angles = function(self.gains), self.angles
        pairs = ((angles[i], angles[i + 1]) for i in np.flatnonzero(values[:-1] * values[1:] < 0)[:200])
        return [brentq(at, low, high, xtol=1e-14) for low, high in pairs if at(low) * at(high) < 0]
