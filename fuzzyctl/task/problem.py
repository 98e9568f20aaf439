"""A task bound to a plant."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array, Indices
from fuzzyctl._notices import warn
from fuzzyctl.errors import FuzzyctlError, TracingWarning
from fuzzyctl.loop import Controller, Metrics, Plant, Relay, Trace
from fuzzyctl.loop.batch import count_samples
from fuzzyctl.loop.contracts import relays_of
from fuzzyctl.loop.controller_linearisation import Origin
from fuzzyctl.loop.equilibrium import origin_of
from fuzzyctl.loop.kernels import own_kernel
from fuzzyctl.loop.named_values import held_inputs, unheld, value_of
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.loop.simulation import ControllerLike, PlantLike, as_controller, as_plant, sampled_plant
from fuzzyctl.loop.state_space import blocks
from fuzzyctl.loop.tracing import tracing_fault
from fuzzyctl.task.cases import Cases, Kind, Range, Sampler, Spread, Stimulus, Stream
from fuzzyctl.task.effects import Schedule, measured_schedules, relative_gains
from fuzzyctl.task.fast_model import FastModel
from fuzzyctl.task.feasibility import check_move_time, check_starts, feasible_part
from fuzzyctl.task.fundamental_limits import check_modes, forced_undershoot, noise_warning
from fuzzyctl.task.narrowest_band import NarrowestBand
from fuzzyctl.task.operating_points import Point, points_of
from fuzzyctl.task.reach import LONGEST, Reach
from fuzzyctl.task.runs import Bench
from fuzzyctl.task.sampling import CaseSet
from fuzzyctl.task.scales import open_loop, probe, rooms
from fuzzyctl.task.specification import Task
from fuzzyctl.task.stimuli import LoadUpset, StepChange
from fuzzyctl.task.variants import variants_of, with_doubts

Near: TypeAlias = tuple[str, Range] | None  #: a measured disturbance, and a part of its range
_SAME_REST = 1e-4
_VALUES_PER_SAMPLE = 6000  # that design may hold; with the limit on values, this bounds the length of a run


def _with_starts(plant: Plant, task: Task) -> Task:
    """Where no reference moves and there are more sensors than actuators, the first outputs are by default tracked."""
    if task.from_start is None:
        return task
    task.from_start.check(plant)
    n_actuators = len(set(plant.named_channels.inputs) - task.disturbances.keys())
    if task.track or task.distances or task.profile or plant.n_outputs <= n_actuators:
        return task
    return replace(task, track=plant.named_channels.outputs[:n_actuators])


def _late_step(reach: Reach, plant: Plant, task: Task) -> float:
    rests = reach.starts[:, list(plant.named_channels.tracking(task.track).untracked)]
    return (
        plant.dt if not np.allclose(rests, rests[0], rtol=_SAME_REST, atol=_SAME_REST * task.tolerance + 1e-9) else 0.0
    )


class Problem(Bench):
    """A plant's variants, the task's cases on them, and the sizes that follow from both.

    Attributes
    ----------
    n_named : the first so many of `plants` are the plant itself and the variants that the task lists, at
        each of many set-points if it has any
    names : which variant each of `plants` is, in words
    sources : for each of `plants`, the listed variant that it is, or that it is at other values
    n_for_design : design sees the first so many, and the others are held out
    task : the task, in the directions that the actuator allows, and with what an identified model adds to it
    reach : how far its steps and moves go on each plant, and what is left out of them
    narrowest_band : what the sensors and actuators leave of the error for good
    goals : all that it minimises or requires, beside each kind's natural figure
    """

    def __init__(self, plant: PlantLike, task: Task) -> None:
        nominal = as_plant(plant)
        self._asked = task
        task = _with_starts(nominal, with_doubts(nominal, task))
        variants = variants_of(nominal, task)
        plants, self._listed, self.n_for_design, self.names, self.sources = variants
        self.n_named = len(self._listed)
        if task.timing:
            task.timing.check(plants[0])
        self.n_samples = count_samples(task.duration, plants[0].dt, _VALUES_PER_SAMPLE)
        plants[0].named_channels.tracking(task.track)
        check_modes(plants[0])
        self.scales = probe(plants[0], task, plants[1 : self.n_named] if task.disturbances else ())
        if task.changing and not task.tolerance:  # Feedforward may leave next to no error, of which a share is no band.
            task = replace(task, tolerance=task.band * min([self.scales.steps[0], *(low for low, _ in task.distances)]))
        excursions = np.array(self.scales.excursions or np.zeros(plants[0].n_outputs))
        if task.starts and not task.tolerance:
            largest = excursions[list(plants[0].named_channels.tracking(task.track).tracked)].max()
            task = replace(task, tolerance=task.band * min([largest, *(low for low, _ in task.distances)]))
        self.narrowest_band = NarrowestBand.of(plants[: self.n_named], task, self.scales)
        task = self.narrowest_band.applied_to(task, self._asked)
        check_starts(plants[: self.n_named], task)
        check_move_time(task)
        self.task, self.reach = feasible_part(variants, task, self.scales)
        values = {name: np.array([value_of(own, name) for own in plants]) for name in task.disturbances}
        rest_bands = (
            np.maximum(task.band * excursions, task.bands(np.zeros(1))) if task.starts or task.weights else None
        )
        self.reach = replace(
            self.reach, values=values, rest_bands=rest_bands, late_step=_late_step(self.reach, plants[0], task)
        )
        n_watched = task.n_watched(plants[0])
        super().__init__(
            plants, track=task.track, disturbances=task.changing, n_watched=n_watched, rest_bands=rest_bands
        )
        self._fast_models: dict[bool, FastModel] = {}
        self.goals = self.task.all_goals(self.plant)
        measured = measured_schedules(self.plant, task, self.scales.quick[0])
        self.scales = replace(self.scales, schedule=self._schedule() if task.setpoints else (), measured=measured)

    def _schedule(self) -> Schedule:
        """The plant's gain at each set-point."""
        own = self.plants[: self._listed.count(0)]
        gains = relative_gains(own, self.channels.tracked, self.scales.quick[0])
        levels = [origin_of(plant)[self.channels.tracked[0]] for plant in own]
        return tuple(sorted(zip(levels, gains.tolist(), strict=True)))

    @property
    def untraced(self) -> list[int]:
        """The variants of design that are in plain Python and have no compiled copy, or are native code."""
        copies = (unheld(self.fast(variant)) for variant in range(self.n_for_design))
        return [variant for variant, own in enumerate(copies) if own.is_native or own_kernel(own) is None]

    def _warn_of_tracing(self) -> None:
        if not (untraced := self.untraced):
            return
        plant = self.plants[untraced[0]]
        fields = {name: ends for name, ends in self.disturbances.items() if name not in held_inputs(plant)}
        if fault := tracing_fault(unheld(plant), fields):
            warn(
                f"{type(unheld(plant)).__name__} cannot be traced: {fault}. Design is then slower, and searches on an "
                "identified model. Use arithmetic, `if`, np.interp, a spline, or common functions of math and numpy.",
                TracingWarning,
            )

    def identify_fast_model(self, progress: Progress | None = None) -> FastModel:
        """That of the `untraced` variants, unless it is known already."""
        if self.tracing_is_false not in self._fast_models:
            self._warn_of_tracing()
            model = FastModel(self, self.scales, self.untraced, partial(self.draw, stream=Stream.DESIGN), progress)
            self._fast_models[self.tracing_is_false] = model
        return self._fast_models[self.tracing_is_false]

    @property
    def fast_model(self) -> FastModel:
        """It is identified at its first use."""
        return self.identify_fast_model()

    def searched(self, variant: int) -> Plant:
        """What a search runs in place of a variant: its fast model if it has one, and else its `fast` copy."""
        return self.fast_model.plants.get(variant) or self.fast(variant)

    @property
    def n_variants(self) -> int:
        """How many the task lists, with the plant itself."""
        return max(self._listed) + 1

    @cached_property
    def points(self) -> list[Point]:
        """Where the loop must have the task's margin. A plant without a slope gives an error."""
        return points_of(self.named, self.names, self.sources, self.task, self.scales, self.reach)

    def _known_points(self) -> list[Point]:
        try:
            return self.points
        except FuzzyctlError:
            return []

    @property
    def fastest_variant(self) -> int:
        """The named one whose modes move most in a sample."""

        def speed(point: Point) -> float:
            poles = np.linalg.eigvals(blocks(point.plant.system, point.plant.n_inputs)[0])
            return round(float(np.abs(1 - poles).sum()), 6)

        points = self._known_points()
        return max(points, key=speed).variant if points else 0

    @cached_property
    def forced_undershoot(self) -> float:
        """How far the plant itself takes a step the wrong way, in percent."""
        return forced_undershoot(self._known_points(), list(self.channels.tracked), self.n_samples)

    @cached_property
    def noise_warning(self) -> str:
        """A sentence if noise or the hardware exceeds the narrowest band. Noise that no loop can filter is an error."""
        noise = noise_warning(self.task, self._known_points()) if self.task.noise else ""
        return noise or self.narrowest_band.warning(self.task)

    @cached_property
    def relays(self) -> list[Relay]:
        """The on/off actuators of the plant and of its listed variants."""
        return list(dict.fromkeys(relay for plant in self.named for relay in relays_of(plant)))

    @classmethod
    def of(
        cls, plant: "ProblemLike", task: Task, dt: float | None = None, controllers: Iterable[object] = ()
    ) -> "Problem":
        """`plant` may already be the problem, which spares probing it again. See `sampled_plant` for the rest."""
        if not isinstance(plant, Problem):
            return cls(sampled_plant(plant, dt, controllers), task)
        # Tasks that are merely equal may differ, since variants can compare as they like.
        return plant if task is plant.task or task is plant._asked else cls(plant.plant, task)

    @classmethod
    def with_controller(
        cls, plant: "ProblemLike", controller: ControllerLike, task: Task, dt: float | None
    ) -> tuple["Problem", Controller]:
        """The problem and its controller, where either may be given as a python-control system."""
        problem = cls.of(plant, task, dt, [controller])
        return problem, as_controller(controller, problem.plant.dt)

    @property
    def named(self) -> list[Plant]:
        """The plant itself, and the variants that the task lists."""
        return self.plants[: self.n_named]

    def origin_for(self, controller: Controller) -> Origin:
        """Where the plant itself rests, as a controller sees it."""
        return (*self.rest_outputs[0].tolist(), *(value_of(self.plant, name) for name in controller.measured))

    def starts(self, cases: Cases) -> dict[str, Array]:
        """For each state in the task's `starts`, its value in some cases; NaN in those that start at rest."""
        names = self.plant.state_names
        return {name: cases.padded(len(names))[:, names.index(name)] for name in self.task.starts}

    def where(self, variant: int) -> str:
        """One of `plants` in words: its set-point and which variant it is, if the task has several."""
        start = self.rest_outputs[variant, self.channels.tracked[0]]
        parts = [f"starting at {start:.4g}"] if self.task.setpoints else []
        return " ".join([*parts, f"on {self.names[variant]}"] if self.names[variant] else parts)

    @cached_property
    def _extremes(self) -> Array:
        """(outputs, 2, samples): the change in each tracked output under full commands downwards, and upwards."""
        found = np.zeros((self.plant.n_outputs, 2, self.n_samples))
        largest = np.array(self.scales.commands)[:, None]
        downs, ups = np.clip(rooms(self.plant), -largest, largest).T
        for output in self.channels.tracked:
            for side, way in enumerate((-1, 1)):
                change = np.where(way * np.array(self.scales.signs[output]) > 0, ups, downs)
                found[output, side] = open_loop(self.plant, change, self.n_samples)[:, output]
        return np.nan_to_num(found)

    @property
    def is_symmetric(self) -> bool:
        """Whether a step down is nearly the mirror image of a step up."""
        down, up = self._extremes[self.channels.tracked[0]]
        within = np.maximum.accumulate(np.maximum(np.abs(down), np.abs(up))) <= 2 * self.scales.steps[1]
        within[: int(np.argmax(up != 0)) + 1] = True
        return bool(np.abs(down + up)[within].max() <= 0.1 * np.abs(up[within]).max())

    @property
    def knows_minimum_time(self) -> bool:
        """Whether the plant states its own minimum time, against which settling is then judged."""
        return self.plant.minimum_time(np.array(self.scales.steps)) is not None

    def minimum_times(self, sizes: Array, outputs: ArrayLike = 0) -> Array:
        """The plant's own `minimum_time`, or else the time a full command takes to get there without stopping."""
        if (known := self.plant.minimum_time(sizes)) is not None:
            return known
        samples = np.zeros(sizes.shape)
        for output, farthest in enumerate(np.maximum.accumulate(self._extremes * [[-1], [1]], axis=2)):
            down, up = (np.searchsorted(row, np.abs(sizes)) for row in farthest)
            samples = np.where(np.equal(outputs, output), np.where(sizes > 0, up, down), samples)
        return samples * self.plant.dt

    def _variants(self, stream: Stream) -> Indices:
        """Design and scoring share the listed variants, but none of those between. The worst case may be on any."""
        first = self.n_for_design if stream is Stream.HELD_OUT else self.n_named
        between = np.arange(first, self.n_for_design if stream is Stream.DESIGN else len(self.plants))
        return np.concatenate([np.tile(np.arange(self.n_named), max(between.size // self.n_named, 1)), between])

    def draw(
        self, n: int, rng: np.random.Generator, stream: Stream, sizes: Range | None = None, near: Near = None
    ) -> Cases:
        """Cases of the task: for DESIGN, HELD_OUT from it, or among which to seek the WORST.

        With `sizes`, only steps of those sizes. With `near`, only those that start there.
        """
        sampler = Sampler(n, rng, Spread.EVEN if stream is Stream.HELD_OUT else Spread.EDGES, stream is Stream.DESIGN)
        variants = self._variants(stream)
        if near:
            name, (low, high) = near
            values = self.reach.values[name][variants]
            variants = variants[(low <= values) & (values <= high)]
        return self._case_set(variants, sizes).draw(sampler)

    def corners(self, rng: np.random.Generator, sizes: Range | None = None) -> Cases:
        """Those at the ends of every range, on each listed variant. With `sizes`, only steps of those sizes."""
        return self._case_set(np.arange(self.n_named), sizes).corners().reseeded(rng)

    def nearby(self, cases: Cases, stride: float, rng: np.random.Generator) -> Cases:
        """See `CaseSet.nearby`."""
        return self._case_set(cases.variant, None).nearby(cases, stride, rng)

    def _case_set(self, variants: Indices, sizes: Range | None) -> CaseSet:
        task = self.task if sizes is None else self.task.only(steps=sizes)
        return CaseSet(task, self.n_samples, self.channels, variants, self.reach, self.plant.state_names)

    def cases(self, kind: Kind | Indices, **columns: ArrayLike) -> Cases:
        """Cases of the task's length. By default they are on the plant as it is, with no load or noise."""
        known = [*self.task.stimuli, StepChange(), LoadUpset()]
        stimuli = {own.kind: own for own in reversed(known) if not own.disturbance}
        stimulus = np.array([stimuli[own] for own in np.ravel(kind)])
        return Cases.of(self.n_samples, stimulus, **{"output": self.channels.tracked[0], **columns})

    def steps(self, sizes: ArrayLike, **columns: ArrayLike) -> Cases:
        """The `cases` of some steps."""
        return self.cases(Kind.STEP, step=sizes, **columns)

    def roomiest(self, direction: float, kind: Kind = Kind.STEP) -> int:
        """The start from which the plant itself goes farthest in one direction."""
        own = np.arange(self._listed.count(0))
        return int(self.reach.span(kind, direction, own, self.channels.tracked[0])[LONGEST].argmax())

    def largest(self, kind: Kind = Kind.STEP, channel: int = 0) -> float:
        """The task's largest step or move on one of the tracked outputs, with the sign in which it goes farthest."""
        own = np.arange(self._listed.count(0))
        output = self.channels.tracked[channel]
        ways = self.task.directions
        return max(
            (way * float(self.reach.sizes(self.task, kind, way, own, output)[LONGEST].max()) for way in ways), key=abs
        )

    def _telling_case(self, stimulus: Stimulus) -> Cases:
        """The profile on the plant as it is; or a disturbance's largest change, as near that plant as it fits.

        Of the starts, it is the one that is farthest from rest.
        """
        if self.task.from_start and stimulus is self.task.from_start:
            states = self.task.from_start.corners(self.plant.state_names)
            cases = Cases.of(self.n_samples, stimulus, variant=np.zeros(len(states))).replace(state=states)
            away = np.abs(self.origins(cases) - self.rest_outputs[0]) / self.rest_bands
            return cases.take([np.lexsort((np.nansum(np.abs(states), axis=1), -away.max(axis=1).round(6)))[0]])
        corners = self._case_set(np.arange(self.n_named), None).corners()
        own = corners.take(corners.stimulus == stimulus)
        away = [np.abs(values[own.variant] - values[0]) / np.ptp(values) for values in self.reach.values.values()]
        away.append(np.abs(self.rest_outputs[own.variant] - self.rest_outputs[0]).max(axis=1) / self.scales.steps[1])
        nearest = np.lexsort((-own.change, np.sum(away, axis=0).round(6), -np.abs(own.change).astype(np.float32)))[0]
        return own.take([nearest]).replace(gain=np.ones(1), load=np.zeros(1))

    def response(
        self,
        controller: Controller,
        size: float,
        kind: Kind = Kind.STEP,
        channel: int = 0,
        stimulus: Stimulus | None = None,
        *,
        quiet: bool = False,
    ) -> Trace:
        """One step, upset or move on the plant as it is, with the task's noise and timing unless it is `quiet`.

        `channel` counts the tracked outputs, or for an upset the inputs. A `stimulus` is the task's profile or one of
        its disturbances, and has a size of its own.
        """
        noise = 0.0 if quiet else self.task.noise
        if stimulus:
            case = self._telling_case(stimulus).replace(noise=np.full(1, noise))
        elif kind is Kind.UPSET:
            case = self.cases(kind, load=size, input=channel, noise=noise)
        else:
            variant = 0 if self.reach.allows(kind, size, 0, self.channels.tracked[0]) else self.roomiest(size, kind)
            case = self.cases(kind, step=size, output=self.channels.tracked[channel], variant=variant, noise=noise)
        return self.trace(controller, case, None if quiet else self.task.timing)

    def metrics(self, trace: Trace) -> Metrics:
        """A response's figures, within the task's band, for the output that moves."""
        moves = np.ravel(trace.r[-1] - trace.tracked_y[0])
        moved = int(np.abs(moves).argmax())
        return trace.metrics(tolerance=float(self.task.bands(moves[moved])), output=self.channels.tracked[moved])


ProblemLike: TypeAlias = "PlantLike | Problem"
