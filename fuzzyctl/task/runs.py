"""Cases run on a plant's own code, or on a compiled copy that is checked against that code along each run."""

from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fuzzyctl._jit import Array, Indices
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Controller, Plant, Timing, Trace
from fuzzyctl.loop.batch import Loop, check_pair, held_between
from fuzzyctl.loop.coverage import Coverage
from fuzzyctl.loop.engine import Signals
from fuzzyctl.loop.equilibrium import origin_of
from fuzzyctl.loop.events import TimedCases
from fuzzyctl.loop.hardware import rest_command
from fuzzyctl.loop.intersample import outputs_between, points_per_sample
from fuzzyctl.loop.kernels import flows, output_of
from fuzzyctl.loop.metrics import measure
from fuzzyctl.loop.named_values import Ranges, unheld, value_of
from fuzzyctl.loop.parts import Figure
from fuzzyctl.loop.traced_plant import checked_run
from fuzzyctl.loop.tracing import Tracer
from fuzzyctl.task.cases import Cases, Kind
from fuzzyctl.task.starts import whole_states

_SIGNALS = ("r", "y", "u", "status", "x")
_DRIFT = 0.01  # of its size: an error that changes by less is an offset
_OVERFLOWED = 1e100
_SHORT_RUN = 200  # samples


class Rests(NamedTuple):
    """For some runs, where the plant must come to rest.

    Attributes
    ----------
    values : (runs, commands and watched states)
    bands : (runs, outputs): of those that are not tracked, and inf where they need not settle; NaN for the others
    """

    values: Array
    bands: Array


def sizes_of(starts: Array, r: Array, bands: Array, rests: Rests | None) -> Array:
    """What metrics need of each run, as a row. An output that holds has the band of the one that moves.

    The step of a reference that turns round is as far as it goes.
    """
    moved = r[:, ::-1] - starts[:, None]
    steps = np.take_along_axis(moved, np.abs(moved).argmax(axis=1, keepdims=True), axis=1)[:, 0]
    each = np.where(np.isnan(rests.bands), bands[:, None], rests.bands) if rests else bands[:, None]
    sizes = np.stack(np.broadcast_arrays(starts, steps, each), axis=2).reshape(len(starts), -1)
    return np.hstack([sizes, rests.values]) if rests else sizes


def _gathered(parts: Sequence[Array], places: Sequence[Indices]) -> Array:
    """The rows of some arrays, each at its place."""
    whole = np.empty((sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype)
    for part, own in zip(parts, places, strict=True):
        whole[own] = part
    return whole


def _on_channel(signals: Array, places: Indices, n_channels: int) -> Array:
    """(runs, samples, channels), with each run's signal on one channel and 0 on the others."""
    return np.where(places[:, None, None] == np.arange(n_channels), signals[..., None], 0.0)


def still_moves(errors: Array) -> NDArray[np.bool_]:
    """For the end of each run, (runs, samples, ...): whether it swings, drifts or has overflowed."""
    with np.errstate(invalid="ignore"):
        size = np.abs(errors).max(axis=1)
        return ~((np.ptp(errors, axis=1) <= _DRIFT * size) & (size < _OVERFLOWED))


def _timing_seed(seed: int) -> list[int]:
    """The stream that `simulate` takes the timing faults of one run from."""
    return [seed, 1, 0]


@dataclass(frozen=True, eq=False)
class Runs:
    """Responses, as (runs, samples, channels). `points` of the samples fall in each of the controller's.

    `x` has the plant's first states, as far as they are watched.
    """

    r: Array
    y: Array
    u: Array
    status: NDArray[np.uint8]
    x: Array
    dt: float
    points: int = 1
    tracked: tuple[int, ...] = (0,)
    rests: Rests | None = None

    def trace(self, run: int) -> Trace:
        """One of the runs."""
        t = np.arange(self.y.shape[1]) * self.dt
        return Trace.of(t, self.r[run], self.y[run], self.u[run], self.status[run], self.tracked)

    @property
    def errors(self) -> Array:
        """(runs, samples, tracked outputs)."""
        return (self.r - self.y)[..., list(self.tracked)]

    @cached_property
    def unrest(self) -> Array:
        """(runs, samples): in bands, the largest distance from its rest of an output that is not tracked."""
        if self.rests is None:
            return np.zeros(self.y.shape[:2])
        bands = np.nan_to_num(self.rests.bands, nan=np.inf, posinf=np.inf)[:, None]
        return (np.nan_to_num(np.abs(self.r - self.y), nan=_OVERFLOWED) / bands).max(axis=2)

    def until(self, n_samples: int) -> "Runs":
        """The first so many samples."""
        return replace(self, **{name: getattr(self, name)[:, :n_samples] for name in _SIGNALS})

    def at_samples(self) -> "Runs":
        """Without the points between the controller's samples."""
        signals = {name: getattr(self, name)[:, :: self.points] for name in _SIGNALS}
        return replace(self, **signals, dt=self.dt * self.points, points=1)

    def figures(self, figures: Sequence[Figure], bands: Array) -> dict[str, Array]:
        """Each figure of each run, by name. `bands` has an entry for each run."""
        sizes = sizes_of(self.y[:, 0], self.r, bands, self.rests)
        values = measure(
            tuple(figures), self.r, self.y, self.u, dt=self.dt, sizes=sizes, tracked=self.tracked, states=self.x
        )
        return {figure.__name__: row for figure, row in zip(figures, values, strict=True)}


class Bench:
    """A plant and its variants, which run cases.

    Attributes
    ----------
    plants : as the user gave them
    channels : their names, and which outputs are tracked
    rest_outputs : the outputs at which each starts
    disturbances : the ranges of those that cases may change
    n_watched : how many of the first states are recorded
    rest_bands : if runs need their `Rests`, the bands after a start
    tracing_is_false : whether a compiled copy was seen to depart from its plant. From then on none is used.
        A bench that is not `checked` never sees that, has only a first-order copy of timing faults, and serves a
        search only.
    """

    def __init__(
        self,
        plants: Sequence[Plant],
        *,
        track: Sequence[str] = (),
        disturbances: Ranges | None = None,
        n_watched: int = 0,
        rest_bands: Array | None = None,
        threads: bool = True,
        checked: bool = True,
    ) -> None:
        self.plants = list(plants)
        self.plant = plants[0]
        self.channels = self.plant.named_channels.tracking(track)
        self.disturbances = disturbances or {}
        self.n_watched = n_watched
        self.rest_bands = rest_bands
        self.tracing_is_false = False
        self._threads = threads
        self._checked = checked
        self._copies: dict[int, Plant] = {}
        self._loops: dict[Hashable, Loop] = {}
        self._coverage = Coverage()
        self._tracer = Tracer(plants, self.disturbances)
        self.rest_outputs = np.array([origin_of(plant) for plant in plants])

    def fast(self, variant: int) -> Plant:
        """A variant, compiled if it can be. Its runs are not checked, so they serve a search only."""
        if self.tracing_is_false:
            return self.plants[variant]
        if variant not in self._copies:
            self._copies[variant] = self._tracer(self.plants[variant])
        return self._copies[variant]

    @property
    def is_compiled(self) -> bool:
        """Whether the `fast` plant has a kernel."""
        return unheld(self.fast(0)).kernel is not None

    def unchecked(self) -> "Bench":
        """The same plants and compiled copies, for a search that has its result checked afterwards."""
        other = copy(self)
        other._checked = False
        return other

    def with_copies(self, copies: Mapping[int, Plant]) -> "Bench":
        """An `unchecked` bench that runs other plants in place of some variants."""
        other = self.unchecked()
        other.tracing_is_false = False
        other._copies = {**(dict(enumerate(self.plants)) if self.tracing_is_false else self._copies), **copies}
        return other

    @cached_property
    def _own_states(self) -> list[Array]:
        return [np.ravel(plant.initial_state()) for plant in self.plants]

    def states(self, cases: Cases) -> Array:
        """The whole state at the start of each of some cases, whose variants have as many states."""
        return whole_states(cases.state, np.array([self._own_states[variant] for variant in cases.variant.tolist()]))

    def origins(self, cases: Cases) -> Array:
        """The outputs at the start of each case. After a START, one that wraps is within half a turn of its rest."""
        found = self.rest_outputs[cases.variant]
        for i in np.flatnonzero(~np.isnan(cases.state).all(axis=1)):
            variant = cases.variant[i]
            state = whole_states(cases.state[[i]], self._own_states[variant][None])[0]
            found[i] = output_of(self.plants[variant], state)
        return self.near_rest(found[:, None], cases)[:, 0]

    def near_rest(self, y: Array, cases: Cases) -> Array:
        """Outputs, (runs, samples, outputs). After a START, any turn will do, so they lose their whole turns."""
        if not (is_start := cases.kind == Kind.START).any():
            return y
        rest = self.rest_outputs[cases.variant][:, None]
        return np.where(is_start[:, None, None], self.plant.unwrapped(y, rest), y)

    def rests(self, cases: Cases) -> Rests | None:
        """Those of some cases, if they need any."""
        if self.rest_bands is None:
            return None
        variants, rows = np.unique(cases.variant, return_inverse=True)
        values = [[*rest_command(self.plants[i]), *self._own_states[i][: self.n_watched]] for i in variants]
        bands = np.where(cases.kind[:, None] == Kind.START, self.rest_bands, np.inf)
        bands[:, list(self.channels.tracked)] = np.nan
        return Rests(np.array(values)[rows], bands)

    def changing(self, cases: Cases) -> Ranges:
        """Those of the `disturbances` that change in any of some cases."""
        names = set(cases.disturbance) if self.disturbances else ()
        return {name: ends for name, ends in self.disturbances.items() if name in names}

    def values(self, cases: Cases, name: str) -> Array:
        """A disturbance in each case, by sample. It has a single sample if it is constant in all."""
        starts = {variant: value_of(self.plants[variant], name) for variant in set(cases.variant.tolist())}
        start = np.array([[starts[variant]] for variant in cases.variant.tolist()], dtype=np.float64)
        if not (changes := cases.disturbance == name).any():
            return start
        t = np.arange(cases.n_samples) * self.plant.dt
        moved = start + changes[:, None] * cases.by_sample(lambda kind, own: kind.change(own, t))
        low, high = self.disturbances[name]
        return np.clip(moved, np.minimum(low, start), np.maximum(high, start))

    def signals(self, cases: Cases, timing: Timing | None = None) -> Signals:
        """Some cases sample by sample, as the engines take them, with the disturbances that are `changing`."""
        n_outputs = self.plant.n_outputs
        t = np.arange(cases.n_samples) * self.plant.dt
        moved = _on_channel(cases.by_sample(lambda kind, own: kind.reference(own, t)), cases.output, n_outputs)
        load = _on_channel(cases.by_sample(lambda kind, own: kind.load(own, t)), cases.input, self.plant.n_inputs)
        noise = cases.by_sample(lambda kind, own: kind.noise(own, t, n_outputs))
        is_start = cases.kind[:, None] == Kind.START
        before = self.rest_outputs[cases.variant]
        if cases.state.size and not is_start.all():
            before = np.where(is_start, before, self.origins(cases))
        signals = Signals(cases.n_samples, cases.gain, moved + before[:, None], load, noise)
        if names := self.changing(cases):
            signals = signals._replace(disturbances=np.stack([self.values(cases, name) for name in names], axis=2))
        if not timing:
            return signals
        seeds = map(_timing_seed, cases.seed.tolist())
        return signals._replace(faults=timing.to_first_order(self.plant.dt, cases.n_samples, seeds))

    @cached_property
    def points_between(self) -> int:
        """At how many times in each sample the plants are looked at, where that is asked for."""
        return max(map(points_per_sample, self.plants))

    def fine_timing(self, timing: Timing) -> Timing:
        """Timing with which the event engine records those times, if it can."""
        return (
            replace(timing, points=max(timing.points, self.points_between)) if all(map(flows, self.plants)) else timing
        )

    def _loop(self, variant: int, controller: Controller, states: Array | None, changing: Ranges) -> Loop:
        """A search for the worst case runs one controller on each variant many times, so its loops are kept."""
        plant = self.fast(variant)
        key = variant, *changing
        known = self._loops.get(key) if states is None else None
        if known and known.plant is plant and known.controller is controller:
            return known
        loop = Loop(plant, controller, states, disturbances=changing)
        if states is None and loop.is_compiled:
            self._loops[key] = loop
        return loop

    def _on_variant(self, controller: Controller, cases: Cases, timing: Timing | None, points: int) -> Sequence[Array]:
        """Some cases on one variant, with so many `points` in each sample."""
        variant = int(cases.variant[0])
        timed = TimedCases(timing, [*map(_timing_seed, cases.seed.tolist())]) if timing and self._checked else None
        signals = self.signals(cases, None if timed else timing)
        states = self.states(cases) if cases.state.size else None
        loop = self._loop(variant, controller, states, self.changing(cases))
        if cases.n_samples > _SHORT_RUN and loop.is_compiled and not (timed or loop.drive.source.is_native):
            signals = signals.skipping_repeats()
        fills_in = points > 1 and not timed
        how = {"threads": self._threads, "visits": fills_in or self.n_watched > 0}
        out = (
            checked_run(loop, signals, self._coverage, timed, **how)
            if self._checked
            else loop.run(signals, None, **how)
        )
        if out is None:
            self.tracing_is_false = True
            loop = Loop(self.plants[variant], controller, states, disturbances=self.changing(cases))
            out = loop.run(signals._replace(steady_from=np.zeros(0)), timed, **how)
        y = out.y[0]
        u = out.u[0]
        status = out.status[0]
        x = out.visits[0, ..., : self.n_watched]
        r = held_between(np.broadcast_to(signals.reference, (len(y), cases.n_samples, y.shape[2])), points)
        if fills_in:
            fine = outputs_between(
                loop.drive.source, np.dstack([y, x]), out.visits[0], points, loop.fields_along(signals)
            )
            y, x = np.split(fine, [y.shape[2]], axis=2)
            u = held_between(u, points)
            status = held_between(status, points)
        return r, y, u, status, x

    def check(self, controller: Controller) -> None:
        """Refuse a controller that does not fit the plant, or is not given the reference of a tracked output."""
        check_pair(self.plant, controller)
        if unseen := [i for i in self.channels.tracked if i not in controller.named_channels.tracked]:
            name = self.channels.outputs[unseen[0]]
            raise FuzzyctlError(f"the controller has no reference for {name}; leave it out of the task's track.")

    def placed(self, controller: Controller) -> Controller:
        """The controller as it meets every variant: with the limits of the plant itself, where it has none."""
        self.check(controller)
        return controller.placed(self.plant)

    def run(self, controller: Controller, cases: Cases, timing: Timing | None = None, *, between: bool = False) -> Runs:
        """The controller's response in each case, if asked for also `between` the samples of a continuous plant.

        Timing faults run in the event engine.
        """
        controller = self.placed(controller)
        points = self.points_between if between else 1
        if timing and self._checked:
            timing = self.fine_timing(timing) if between else timing
            points = timing.points
        places, groups = zip(*cases.grouped(cases.variant), strict=True)
        parts = [self._on_variant(controller, own, timing, points) for own in groups]
        r, y, u, status, x = parts[0]
        if len(parts) > 1:
            r, y, u, status, x = (_gathered(signal, places) for signal in zip(*parts, strict=True))
        y = self.near_rest(y, cases)
        return Runs(r, y, u, status, x, self.plant.dt / points, points, self.channels.tracked, self.rests(cases))

    def trace(self, controller: Controller, case: Cases, timing: Timing | None = None) -> Trace:
        """One case, with its watched states, and the disturbances that change in it or that the controller measures."""
        runs = self.run(controller, case, timing)
        trace = replace(runs.trace(0), states=dict(zip(self.plant.state_names, runs.x[0].T, strict=False)))
        if not (names := list(dict.fromkeys([*self.changing(case), *controller.measured]))):
            return trace
        return trace.with_disturbances(
            names, np.column_stack(np.broadcast_arrays(*(self.values(case, name)[0] for name in names)))
        )
