"""The kinds of case: steps, new targets on the way, load upsets and smooth moves."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import assign, interval, positive
from fuzzyctl._jit import Array
from fuzzyctl.task.cases import Cases, Kind, Range, Sampler, Stimulus

_TURNING_SHARE = 0.5  # of the moves of a task with `retarget`
_TURNED_END = (0.3, 0.7)  # where those end, as a share of the way to where they turn


@dataclass(frozen=True, kw_only=True)
class Moves:
    """Point-to-point moves with a trapezoidal speed profile.

    Parameters
    ----------
    distance : the shortest and the longest, in the output's units
    speed, acceleration : the most, per second and per second squared

    Examples
    --------
    >>> float(Moves(distance=(10, 160), speed=200, acceleration=1000).time(160))
    1.0
    """

    distance: Range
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
        end = self.time(distance)
        ramp = self._top_speed(distance) / self.acceleration
        within = np.clip(t, 0, end)
        speeding, cruising, braking = (np.maximum(within - start, 0) ** 2 for start in (0, ramp, end - ramp))
        return np.sign(distance) * self.acceleration / 2 * (speeding - cruising - braking)


class StepChange(Stimulus):
    """A step of the reference, from rest. It comes at the case's `switch`, by default at the first sample."""

    kind = Kind.STEP

    def reference(self, cases: Cases, t: Array) -> Array:
        return (
            np.where(t < cases.switch[:, None], 0.0, cases.step[:, None]) if cases.switch.any() else cases.step[:, None]
        )


class LoadUpset(Stimulus):
    """A step of load, on a loop that is holding still."""

    kind = Kind.UPSET


@dataclass(frozen=True, eq=False, kw_only=True)
class Retarget(Stimulus):
    """A step that first heads for another target, no farther away, for up to `latest` seconds."""

    kind = Kind.RETARGET
    latest: float

    def draw(self, sampler: Sampler) -> dict[str, Array]:
        step = sampler.sizes(self.sizes, self.directions)
        return {"step": step, "first": step * (2 * sampler.share() - 1), "switch": self.latest * sampler.share()}

    def reference(self, cases: Cases, t: Array) -> Array:
        return np.where(t <= cases.switch[:, None], cases.first[:, None], cases.step[:, None])


@dataclass(frozen=True, eq=False, kw_only=True)
class SmoothMove(Stimulus):
    """A move with a trapezoidal speed. If it `may_turn`, some come straight back, and end nearer their start."""

    kind = Kind.MOVE
    moves: Moves
    may_turn: bool

    def draw(self, sampler: Sampler) -> dict[str, Array]:
        columns = super().draw(sampler)
        if self.may_turn:
            turns = sampler.rng.random(sampler.n) < _TURNING_SHARE
            columns["step"] = columns["first"] * np.where(turns, sampler.rng.uniform(*_TURNED_END, sampler.n), 1.0)
        return columns

    def reference(self, cases: Cases, t: Array) -> Array:
        out = cases.first[:, None]
        back = cases.step[:, None] - out
        return self.moves.profile(out, t) + self.moves.profile(back, t - self.moves.time(out))
