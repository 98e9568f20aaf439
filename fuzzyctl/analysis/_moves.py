"""Smooth point-to-point references."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import assign, interval, positive
from fuzzyctl._jit import Array


@dataclass(frozen=True, kw_only=True)
class Moves:
    """Moves whose speed rises and falls at a constant `acceleration`, up to `speed`. Both are per second.

    `distance` is the shortest and the longest.
    """

    distance: tuple[float, float]
    speed: float
    acceleration: float

    def __post_init__(self) -> None:
        assign(self, distance=interval("the distance of moves", self.distance, point=True))
        assign(self, speed=positive("speed", self.speed), acceleration=positive("acceleration", self.acceleration))
        positive("the shortest distance of moves", self.distance[0])

    def _top_speed(self, distance: ArrayLike) -> Array:
        return np.clip(np.sqrt(np.abs(distance) * self.acceleration), np.finfo(float).tiny, self.speed)

    def time(self, distance: ArrayLike) -> Array:
        """How long a move takes."""
        top = self._top_speed(distance)
        return np.abs(distance) / top + top / self.acceleration

    def profile(self, distance: ArrayLike, t: ArrayLike) -> Array:
        """How far a move of a signed distance has got at the times `t` since its start."""
        end, ramp = self.time(distance), self._top_speed(distance) / self.acceleration
        within = np.clip(t, 0, end)
        speeding, cruising, braking = (np.maximum(within - start, 0) ** 2 for start in (0, ramp, end - ramp))
        return np.sign(distance) * self.acceleration / 2 * (speeding - cruising - braking)
