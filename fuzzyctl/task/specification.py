"""What a controller is asked to do."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import assign, choice, finite_array, interval, non_negative, positive
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Timing
from fuzzyctl.loop.channels import Channels, as_names
from fuzzyctl.loop.metrics import overshoot, undershoot
from fuzzyctl.task.goals import Goal, Kind, bounds_goal, settling_goal, swing_goal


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


DEFAULT_MARGIN = 0.5
_NOISY_BAND = 3.0  # times the sensor's noise
_NARROWEST_BAND = 1e-12


class _Unstated(float):
    """A default, which a value that the user gave can be told from even if they are equal."""


class _UnstatedDirections(tuple[int, ...]):
    """Likewise."""


_UNSTATED_NOISE = _Unstated(0.0)
_BOTH_WAYS = _UnstatedDirections((1, -1))


@dataclass(frozen=True, kw_only=True)
class Task:
    """Follow steps and moves, and hold against upsets, though the plant is uncertain. Give at least one of the three.

    Parameters
    ----------
    steps : smallest and largest size of a step; sizes are drawn evenly in their logarithm
    upsets : likewise, of a step of load at the plant's input, of either sign, on a loop that is holding still
    moves : smooth references: `Moves`, or a mapping of its fields
    retarget : whether some steps and moves get a new target before the loop has come to rest
    setpoints : runs start at rest anywhere in this range of the output, and their targets stay in it
    track : the outputs that have a reference; by default all. A step or a move is on one of them, while the others
        must hold within its band. An upset or a load is on one of the inputs.
    duration : the length of each run, in seconds
    gain : the plant's gain lies within these factors of its nominal value
    load : the largest constant disturbance at the plant's input, of either sign, which starts with a step or move
    noise : the standard deviation of the sensor's noise; by default none, or on an identified model that of its log
    band : a response has settled once it stays within this fraction of its step
    tolerance : the band is never narrower than this, in the output's units
    chatter : once settled, the command's RMS change per sample should stay below this share of a large command
    effort : a price on the command's total movement, in units of a large command; try 0.1
    directions : the signs of the steps and moves, all of which must then be feasible. By default both, as far as the
        actuator allows; the results say what it rules out.
    variants : other plants, or python-control systems, that the controller must also hold for. Each starts at rest,
        and has the plant's limits and operating point unless it has its own.
    vary : values for fields of the plant, such as {"mass": (1, 2)}. Every combination is a variant, and so are
        plants drawn between them.
    timing : jitter, delays, lost samples and so on
    margin : the least disk margin of the loop at rest, over the set-points, gains and listed variants. At 0
        the loop need only be stable.
    overshoot, undershoot : the most that a step or move may pass its target, and go the wrong way, in percent of it
    settling_time : required of every step, in seconds
    bounds : for an output by name, the (low, high) that it must keep to
    goals : further figures to minimise or to require
    """

    steps: tuple[float, float] | None = None
    upsets: tuple[float, float] | None = None
    moves: Moves | None = None
    retarget: bool = False
    setpoints: tuple[float, float] | None = None
    track: tuple[str, ...] = ()
    duration: float
    gain: tuple[float, float] = (1.0, 1.0)
    load: float = 0.0
    noise: float = _UNSTATED_NOISE
    band: float = 0.02
    tolerance: float = 0.0
    chatter: float = 0.02
    effort: float = 0.0
    directions: tuple[int, ...] = _BOTH_WAYS
    variants: tuple[object, ...] = ()
    vary: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    timing: Timing | None = None
    margin: float = DEFAULT_MARGIN
    overshoot: float | None = None
    undershoot: float | None = None
    settling_time: float | None = None
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    goals: Sequence[Goal] = ()

    def __post_init__(self) -> None:
        self._check_sizes()
        for name in ("overshoot", "undershoot", "settling_time"):
            if getattr(self, name) is not None:
                positive(name, getattr(self, name))
        assign(
            self,
            bounds={name: interval(f"the bounds of {name}", ends, endless=True) for name, ends in self.bounds.items()},
            duration=positive("duration", self.duration),
            gain=interval("gain", self.gain, point=True),
            chatter=positive("chatter", self.chatter),
            directions=tuple(self.directions) if self.states_directions else self.directions,
            variants=tuple(self.variants),
            goals=tuple(self.goals),
            track=as_names(self.track),
            vary={name: tuple(finite_array(name, values).ravel().tolist()) for name, values in self.vary.items()},
            noise=non_negative("noise", self.noise) if self.states_noise else self.noise,
            **{name: non_negative(name, getattr(self, name)) for name in ("load", "band", "tolerance", "effort")},
        )
        positive("the lowest gain", self.gain[0])
        if not all(0 < self.bands(np.array(smallest)) < smallest for smallest, _ in self._distances):
            raise FuzzyctlError("band is a fraction of the step, such as 0.02, and tolerance must be less than a step.")
        if non_negative("margin", self.margin) >= 2 or not all(self.vary.values()):
            raise FuzzyctlError("margin is a disk margin, from 0 to under 2, and vary needs values for each field.")
        if not all(isinstance(goal, Goal) for goal in self.goals):
            raise FuzzyctlError("each of goals must be a Goal.")
        if sorted(self.directions) not in ([1], [-1], [-1, 1]):
            raise FuzzyctlError(f"directions must be (1,), (-1,) or (1, -1), not {self.directions!r}.")

    def _check_sizes(self) -> None:
        if isinstance(self.moves, Mapping):
            if self.moves.keys() != {"distance", "speed", "acceleration"}:
                raise FuzzyctlError("moves needs distance = [shortest, longest], speed and acceleration, and no more.")
            assign(self, moves=Moves(**self.moves))
        for name in ("steps", "upsets", "setpoints"):
            if getattr(self, name) is not None:
                assign(self, **{name: interval(name, getattr(self, name), point=name != "setpoints")})
        for name, sizes in (("steps", self.steps), ("upsets", self.upsets)):
            if sizes:
                positive(f"the smallest of {name} (a size, without its sign)", sizes[0])
        if not self.kinds:
            raise FuzzyctlError("a task needs steps, upsets or moves, such as steps = [0.5, 2].")
        if self.setpoints and any(largest > 1.000001 * np.ptp(self.setpoints) for _, largest in self._distances):
            raise FuzzyctlError("a step or a move is longer than the range of setpoints, in which it must stay.")

    @property
    def states_noise(self) -> bool:
        """Whether `noise` was given, even as 0."""
        return not isinstance(self.noise, _Unstated)

    @property
    def states_directions(self) -> bool:
        """Whether `directions` was given."""
        return not isinstance(self.directions, _UnstatedDirections)

    def in_directions(self, feasible: Iterable[int]) -> Self:
        """The task with only some of its directions, unless it states them."""
        return self if self.states_directions else replace(self, directions=_UnstatedDirections(feasible))

    def distances(self, kind: Kind) -> tuple[float, float] | None:
        """The shortest and the longest way that the reference goes in one kind of episode, if the task has any."""
        if kind is Kind.MOVE:
            return self.moves.distance if self.moves else None
        return None if kind is Kind.UPSET else self.steps

    @property
    def _distances(self) -> list[tuple[float, float]]:
        return [sizes for sizes in map(self.distances, (Kind.STEP, Kind.MOVE)) if sizes]

    @property
    def kinds(self) -> list[Kind]:
        """Of its episodes."""
        given = {
            Kind.STEP: self.steps,
            Kind.RETARGET: self.steps and self.retarget,
            Kind.UPSET: self.upsets,
            Kind.MOVE: self.moves,
        }
        return [kind for kind, present in given.items() if present]

    def all_goals(self, channels: Channels) -> list[Goal]:
        """`goals`, and those that stand for `overshoot`, `undershoot`, `settling_time` and `bounds`."""
        swings = {overshoot: self.overshoot, undershoot: self.undershoot}
        found = [swing_goal(figure, percent) for figure, percent in swings.items() if percent]
        if self.settling_time:
            found.append(settling_goal(self.settling_time))
        for name, (low, high) in self.bounds.items():
            scale = min([(high - low) / 2, *(largest for _, largest in self._distances)])
            scale = scale if np.isfinite(scale) else min(abs(low), abs(high)) or 1.0
            found.append(bounds_goal(channels, choice("output in bounds,", name, channels.outputs), low, high, scale))
        return [goal for goal in (*found, *self.goals) if set(goal.kinds) & set(self.kinds)]

    def bands(self, steps: Array) -> Array:
        """How close each response must stay, in the output's units. With no step, it is only the narrowest band."""
        holding = max(self.tolerance, _NOISY_BAND * self.noise, _NARROWEST_BAND)
        return np.where(steps == 0, holding, np.maximum(self.band * np.abs(steps), self.tolerance))

    @property
    def is_one_case(self) -> bool:
        """Whether nothing varies."""
        if self.kinds != [Kind.STEP] or self.setpoints or not self.steps:
            return False
        fixed = self.steps[0] == self.steps[1] and self.gain[0] == self.gain[1] and len(self.directions) == 1
        return fixed and not (self.load or self.noise or self.variants or self.vary or self.timing)
