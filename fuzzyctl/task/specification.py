"""What a controller is asked to do."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from os import PathLike
from typing import Self

import numpy as np

from fuzzyctl._checks import assign, choice, finite_array, interval, non_negative, positive
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Plant, Timing
from fuzzyctl.loop.channels import as_names
from fuzzyctl.loop.metrics import overshoot, undershoot
from fuzzyctl.task.cases import Kind, Range, Stimulus
from fuzzyctl.task.disturbances import Disturbance, DisturbanceChange, checked_disturbances
from fuzzyctl.task.goals import Goal, bounds_goal, cost_goal, settling_goal, swing_goal
from fuzzyctl.task.profile import FollowProfile, Pairs, checked_profile
from fuzzyctl.task.starts import MAX_STARTS, FromStart
from fuzzyctl.task.stimuli import LoadUpset, Moves, Retarget, SmoothMove, StepChange

DEFAULT_MARGIN = 0.5
NOISY_BAND = 3.0  #: standard deviations of the noise that a band must hold
_LATEST_RETARGET = 0.1  # of the run
_MOVING_SHARE = 0.8  # of a run whose length a profile sets
_NARROWEST_BAND = 1e-12


class _Unstated(float):
    """A default, which a value that the user gave can be told from even if they are equal."""


class _UnstatedDirections(tuple[int, ...]):
    """Likewise."""


_UNSTATED_NOISE = _Unstated(0.0)
_UNSTATED_BAND = _Unstated(0.02)
_BOTH_WAYS = _UnstatedDirections((1, -1))


@dataclass(frozen=True, kw_only=True)
class Task:
    """Follow steps, moves or a profile, come to rest from a start, and hold against upsets and disturbances.

    Parameters
    ----------
    steps : smallest and largest size of a step; sizes are drawn evenly in their logarithm
    upsets : likewise, of a step of load at the plant's input, of either sign, on a loop that is holding still
    moves : smooth references: `Moves`, or a mapping of its fields
    profile : a reference as (time in seconds, value) pairs, or a file of them. It starts at rest at its first value.
        Without steps or moves, its range is by default the `setpoints`.
    disturbances : by name, each a `Disturbance` or a mapping of its fields. A name is that of a numeric field of the
        plant, of a parameter of its system, or of an input, which is then no actuator.
    starts : for named states, the (low, high) anywhere in which a run starts. Every output must then come to the
        plant's rest, by the short way if it wraps.
    weights : by the name of an output, a state or a command, the weight of its squared distance from its reference or
        its rest. The sum over the samples is the cost, which design then minimises in place of each kind's own figure.
    retarget : whether some steps and moves get a new target before the loop has come to rest
    setpoints : runs start at rest anywhere in this range of the output, and their targets stay in it
    track : the outputs that have a reference; by default all. A step or a move is on one of them, while the others
        must hold within its band. An upset or a load is on one of the inputs.
    duration : the length of each run, in seconds. With a profile it may be left out, and is lengthened if need be, so
        that the last fifth is at rest.
    gain : the plant's gain lies within these factors of its nominal value
    load : the largest constant disturbance at the plant's input, of either sign, which starts with a step or move
    noise : the standard deviation of the sensor's noise; by default none, or on an identified model that of its log
    band : a response has settled once it stays within this fraction of its step
    tolerance : the band is never narrower than this, in the output's units. Where a disturbance changes, it is by
        default the band of the smallest step. It also leaves room for the plant's resolution, play and ripple.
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
    settling_time : required of every step and start, in seconds
    bounds : for an output or a named state, the (low, high) that it must keep to
    goals : further figures to minimise or to require

    Examples
    --------
    >>> task = Task(steps=(0.5, 2), upsets=(0.1, 0.2), gain=(0.9, 1.1), duration=30, overshoot=5)
    >>> [kind.name for kind in task.kinds]
    ['STEP', 'UPSET']
    """

    steps: Range | None = None
    upsets: Range | None = None
    moves: Moves | None = None
    profile: Pairs | str | PathLike[str] | None = None
    disturbances: Mapping[str, Disturbance] = field(default_factory=dict)
    starts: Mapping[str, Range] = field(default_factory=dict)
    weights: Mapping[str, float] = field(default_factory=dict)
    retarget: bool = False
    setpoints: Range | None = None
    track: tuple[str, ...] = ()
    duration: float = 0.0
    gain: Range = (1.0, 1.0)
    load: float = 0.0
    noise: float = _UNSTATED_NOISE
    band: float = _UNSTATED_BAND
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
    bounds: Mapping[str, Range] = field(default_factory=dict)
    goals: Sequence[Goal] = ()

    def __post_init__(self) -> None:
        assign(self, disturbances=checked_disturbances(self.disturbances))
        self._check_starts_and_weights()
        self._check_profile()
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
            band=non_negative("band", self.band) if self.states_band else self.band,
            **{name: non_negative(name, getattr(self, name)) for name in ("load", "tolerance", "effort")},
        )
        if self.setpoints and any(largest > 1.000001 * np.ptp(self.setpoints) for _, largest in self.distances):
            raise FuzzyctlError("a step or a move is longer than the range of setpoints, in which it must stay.")
        positive("the lowest gain", self.gain[0])
        if not all(0 < self.bands(np.array(smallest)) < smallest for smallest, _ in self.distances):
            raise FuzzyctlError("band is a fraction of the step, such as 0.02, and tolerance must be less than a step.")
        if non_negative("margin", self.margin) >= 2 or not all(self.vary.values()):
            raise FuzzyctlError("margin is a disk margin, from 0 to under 2, and vary needs values for each field.")
        if not all(isinstance(goal, Goal) for goal in self.goals):
            raise FuzzyctlError("each of goals must be a Goal.")
        if sorted(self.directions) not in ([1], [-1], [-1, 1]):
            raise FuzzyctlError(f"directions must be (1,), (-1,) or (1, -1), not {self.directions!r}.")

    def _check_starts_and_weights(self) -> None:
        if not isinstance(self.starts, Mapping) or len(self.starts) > MAX_STARTS:
            raise FuzzyctlError(f"starts gives the ranges of up to {MAX_STARTS} states, such as {{ angle = [-3, 3] }}.")
        if not isinstance(self.weights, Mapping):
            raise FuzzyctlError("weights gives a number for each name, such as { angle = 1.0, torque = 0.001 }.")
        assign(
            self,
            starts={name: interval(f"the start of {name}", ends, point=True) for name, ends in self.starts.items()},
            weights={name: non_negative(f"the weight of {name}", own) for name, own in self.weights.items()},
        )
        if self.weights and not any(self.weights.values()):
            raise FuzzyctlError("all weights are 0, so there is no cost to minimise; give some, or leave them out.")

    def _check_profile(self) -> None:
        if self.profile is not None:
            assign(self, profile=checked_profile(self.profile))
        if (profile := self.followed) is None:
            return
        shortest = profile.end / _MOVING_SHARE
        if 0 < non_negative("duration", self.duration) < profile.end:
            raise FuzzyctlError(f"the profile moves until {profile.end:g} s; give a longer duration, or leave it out.")
        assign(self, duration=max(self.duration or float(profile.times[-1]), shortest))
        if self.setpoints is None and not (self.steps or self.moves):
            assign(self, setpoints=(profile.values.min(), profile.values.max()))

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
        if not (self.steps or self.upsets or self.moves or self.profile or self.changing or self.starts):
            raise FuzzyctlError(
                "a task needs steps, upsets or moves, such as steps = [0.5, 2]; or starts, a profile, or a "
                "disturbance that changes."
            )
        if self.duration == 0:
            raise FuzzyctlError("duration must be greater than 0; give the length of each run, in seconds.")

    @cached_property
    def followed(self) -> FollowProfile | None:
        """Its profile, as a kind of case."""
        if self.profile is None:
            return None
        times, values = np.transpose(np.array(self.profile))
        return FollowProfile(times=times, values=values)

    @cached_property
    def from_start(self) -> FromStart | None:
        """Its starts, as a kind of case."""
        return FromStart(ranges=self.starts) if self.starts else None

    @property
    def changing(self) -> dict[str, Range]:
        """The ranges of the disturbances that change during a run."""
        return {name: how.range for name, how in self.disturbances.items() if how.changes}

    @cached_property
    def changes(self) -> list[DisturbanceChange]:
        """The same, as kinds of case."""
        return [DisturbanceChange.of(name, self.disturbances[name], self.duration) for name in self.changing]

    @property
    def measured(self) -> list[str]:
        """The disturbances that a controller is given."""
        return [name for name, how in self.disturbances.items() if how.measured]

    def only(self, **changes: object) -> Self:
        """The task with no kind of case but those among the `changes`, and no disturbances."""
        nothing = dict.fromkeys(("steps", "upsets", "moves", "profile"))
        return replace(self, **{**nothing, "retarget": False, "disturbances": {}, "starts": {}, **changes})  # type: ignore[arg-type]

    @property
    def states_noise(self) -> bool:
        """Whether `noise` was given, even as 0."""
        return not isinstance(self.noise, _Unstated)

    @property
    def states_band(self) -> bool:
        """Whether `band` was given."""
        return not isinstance(self.band, _Unstated)

    @property
    def states_directions(self) -> bool:
        """Whether `directions` was given."""
        return not isinstance(self.directions, _UnstatedDirections)

    def in_directions(self, feasible: Iterable[int]) -> Self:
        """The task with only some of its directions, unless it states them."""
        return self if self.states_directions else replace(self, directions=_UnstatedDirections(feasible))

    @cached_property
    def stimuli(self) -> tuple[Stimulus, ...]:
        """The kinds of case that it holds."""
        found: list[Stimulus] = []
        if self.steps:
            found.append(StepChange(self.steps, self.directions))
        if self.steps and self.retarget:
            found.append(Retarget(self.steps, self.directions, latest=_LATEST_RETARGET * self.duration))
        if self.upsets:
            found.append(LoadUpset(self.upsets))
        if self.moves:
            found.append(SmoothMove(self.moves.distance, self.directions, moves=self.moves, may_turn=self.retarget))
        return (*found, *filter(None, [self.followed, self.from_start]), *self.changes)

    @property
    def kinds(self) -> list[Kind]:
        """How its cases are judged."""
        return sorted({stimulus.kind for stimulus in self.stimuli})

    @property
    def may_end_at_rest(self) -> bool:
        """Whether a run has no more to show once its disturbances are still and its error has died down."""
        return all(type(stimulus) in (StepChange, LoadUpset, DisturbanceChange) for stimulus in self.stimuli)

    def sizes(self, kind: Kind) -> Range | None:
        """The smallest and the largest step, move or upset of load, if the task has any."""
        own = (stimulus for stimulus in self.stimuli if stimulus.kind is kind and not stimulus.disturbance)
        ends = [end for stimulus in own if stimulus is not self.followed for end in stimulus.sizes]
        return (min(ends), max(ends)) if ends else None

    @property
    def distances(self) -> list[Range]:
        """The `sizes` of its steps and of its moves."""
        return [sizes for sizes in map(self.sizes, (Kind.STEP, Kind.MOVE)) if sizes]

    def all_goals(self, plant: Plant) -> list[Goal]:
        """`goals`, and those that stand for `overshoot`, `undershoot`, `settling_time`, `bounds` and `weights`."""
        channels = plant.named_channels.tracking(self.track)
        swings = {overshoot: self.overshoot, undershoot: self.undershoot}
        found = [swing_goal(figure, percent) for figure, percent in swings.items() if percent]
        if self.settling_time:
            found.append(settling_goal(self.settling_time))
        for name, (low, high) in self.bounds.items():
            is_state = name not in channels.outputs
            scale = min([(high - low) / 2, *(largest for _, largest in self.distances if not is_state)])
            scale = scale if np.isfinite(scale) else min(abs(low), abs(high)) or 1.0
            choice("output in bounds,", name, [*channels.outputs, *plant.state_names])
            found.append(bounds_goal(channels, plant.state_names, name, low, high, scale))
        if self.weights:
            found.append(cost_goal(channels, plant.state_names, tuple(self.weights.items())))
        return [goal for goal in (*found, *self.goals) if set(goal.kinds) & set(self.kinds)]

    def n_watched(self, plant: Plant) -> int:
        """How many of a plant's first states its goals may read."""
        channels = plant.named_channels
        is_read = (
            self.goals
            or self.bounds.keys() - {*channels.outputs}
            or self.weights.keys() - {*channels.outputs, *channels.inputs}
        )
        return len(plant.state_names) if is_read else 0

    def bands(self, steps: Array) -> Array:
        """How close each response must stay, in the output's units. With no step, it is only the narrowest band."""
        holding = max(self.tolerance, NOISY_BAND * self.noise, _NARROWEST_BAND)
        return np.where(steps == 0, holding, np.maximum(self.band * np.abs(steps), self.tolerance))

    @property
    def is_one_case(self) -> bool:
        """Whether nothing varies."""
        if len(self.stimuli) > 1 or self.setpoints or not self.steps:
            return False
        fixed = self.steps[0] == self.steps[1] and self.gain[0] == self.gain[1] and len(self.directions) == 1
        return fixed and not (self.load or self.noise or self.variants or self.vary or self.disturbances or self.timing)
