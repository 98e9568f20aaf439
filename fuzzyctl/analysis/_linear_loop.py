"""A linearised plant under a linearised controller: its poles and its frequency response."""

from collections.abc import Callable
from copy import copy
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array
from fuzzyctl.analysis.mimo_disk_margin import joint_disk
from fuzzyctl.loop.state_space import Response, blocks

ON_CIRCLE = 1e-7  # A pole this near the unit circle may be on either side of it, so it is not called stable.
_SLOWEST = 1e-6  # rad per sample
_GRID = np.append(np.geomspace(_SLOWEST, np.pi, 1000), np.linspace(0, np.pi, 1000))
_MOST_CROSSINGS = 200
_PARTS = 16  # into which the bracket of a crossing is cut at each step
_EXACT = 1e-13  # of its frequency


class LinearLoop:
    """A linearised plant under a linearised controller, which gives u from y. It has a loop for each plant input."""

    def __init__(self, plant: Array, delay: int, law: Array, n_inputs: int = 1) -> None:
        self.plant = plant
        self.delay = delay
        self.law = law
        self.n_inputs = n_inputs
        self._n_outputs = len(blocks(plant, n_inputs)[2])
        self._broken = 0

    def broken_at(self, place: int) -> "LinearLoop":
        """The same, with `gain` taken at another input."""
        other = copy(self)
        vars(other).pop("gains", None)
        other._broken = place
        return other

    @cached_property
    def open(self) -> Array:
        """The system of the loop gain L, for negative feedback: the dead time, the plant, and minus the controller."""
        m = self.n_inputs
        (a, b, c, _) = blocks(self.plant, self.n_inputs)
        on_states, on_outputs = np.split(self.law, [-self._n_outputs], axis=1)
        d = m * self.delay
        n = m * self.delay + len(a)
        system = np.zeros((n + len(self.law), n + len(self.law)))
        sources = [*range(-m, 0), *range(d)]  # the inputs, and each sample of dead time
        system[range(d), sources[:-m]] = 1.0
        system[d:n, d:n] = a
        system[d:n, sources[-m:]] = b
        system[n:, n:-m] = on_states
        system[n:, d:n] = on_outputs @ c
        system[-m:] *= -1
        return system

    @cached_property
    def poles(self) -> Array:
        """Of the closed loop."""
        a, b, c, _ = blocks(self.open, self.n_inputs)
        closed = a - b @ c
        return np.linalg.eigvals(closed) if np.isfinite(closed).all() else np.array([np.inf])

    @property
    def stable(self) -> bool:
        return bool(np.abs(self.poles).max(initial=0) < 1 - ON_CIRCLE)

    @cached_property
    def _responses(self) -> tuple[Response, Response]:
        return Response(self.plant, self.n_inputs), Response(np.nan_to_num(self.law), self._n_outputs)

    @property
    def open_poles(self) -> Array:
        return np.concatenate([response.poles for response in self._responses])

    def _matrices(self, angles: ArrayLike) -> Array:
        z = np.exp(1j * np.atleast_1d(angles))
        (plant, law) = self._responses
        delayed = -np.exp(-1j * self.delay * np.atleast_1d(angles))
        return np.einsum("kij,kjl,k->kil", law.matrices(z), plant.matrices(z), delayed)

    def _sensitivities(self, angles: ArrayLike) -> Array:
        difference = np.eye(self.n_inputs) + self._matrices(angles)  # the return difference
        return 1 / difference if self.n_inputs == 1 else np.linalg.inv(difference)

    def gain(self, angles: ArrayLike) -> Array:
        """L at some frequencies, in radians per sample. Of several loops it is one's, with the others closed."""
        loop = self._matrices(angles)
        own = [self._broken]
        others = [i for i in range(self.n_inputs) if i != self._broken]
        closed = np.linalg.solve(np.eye(len(others)) + loop[:, others][:, :, others], loop[:, others][:, :, own])
        return (loop[:, own][:, :, own] - loop[:, own][:, :, others] @ closed)[:, 0, 0]  # the Schur complement

    @cached_property
    def angles(self) -> Array:
        """Frequencies that miss no peak."""
        poles = np.append(self.poles, self.open_poles)
        sharp = np.unique(np.abs(np.angle(poles[np.abs(poles) > 0.9])))
        near = (sharp[:, None] * (1 + np.linspace(-0.03, 0.03, 61))).ravel()
        return np.unique(np.clip(np.append(_GRID, near), _SLOWEST, np.pi))

    @cached_property
    def gains(self) -> Array:
        return self.gain(self.angles)

    @property
    def own_disk(self) -> float:
        """The symmetric disk margin of the one loop that is broken, or 0 if the whole is not stable."""
        return float(1 / np.abs(1 / (1 + self.gains) - 0.5).max()) if self.stable else 0.0

    @property
    def disk(self) -> float:
        """The same for all loops together."""
        return joint_disk(self._sensitivities(self.angles)) if self.stable else 0.0

    @property
    def noise_gain(self) -> float:
        """The H2 norm from the measurements to the commands."""
        gains = self._sensitivities(self.angles) @ self._responses[1].matrices(np.exp(1j * self.angles))
        powers = (np.abs(gains) ** 2).sum(axis=(1, 2))
        return float(np.sqrt(np.diff(self.angles) @ (powers[1:] + powers[:-1]) / (2 * np.pi)))

    def crossings(self, function: Callable[[Array], Array]) -> list[float]:
        """The frequencies at which a function of L is 0. All are narrowed down together, which is quickest."""
        values = function(self.gains)
        places = np.flatnonzero(values[:-1] * values[1:] < 0)[:_MOST_CROSSINGS]
        low = self.angles[places]
        high = self.angles[places + 1]
        each = np.arange(places.size)
        while (high - low > _EXACT * high).any():
            points = np.linspace(low, high, _PARTS + 1, axis=1)
            signs = np.sign(function(self.gain(points[:, 1:-1].ravel()))).reshape(places.size, -1)
            has_crossed = np.column_stack([signs != np.sign(values[places, None]), np.ones(places.size, bool)])
            first = has_crossed.argmax(axis=1)
            low = points[each, first]
            high = points[each, first + 1]
        return ((low + high) / 2).tolist()
