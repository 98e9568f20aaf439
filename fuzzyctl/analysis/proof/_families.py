"""A task as families of cases, in each of which only some numbers differ."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TypeVar

import numpy as np

from fuzzyctl._jit import Array, Indices
from fuzzyctl.analysis.proof._plant import ExactPlant
from fuzzyctl.analysis.proof._tape import OutsideError
from fuzzyctl.loop import Plant
from fuzzyctl.loop.changed_plant import is_meant_to_rest
from fuzzyctl.loop.hardware import settings_of
from fuzzyctl.loop.named_values import Ranges, named_values, value_of
from fuzzyctl.task import Kind
from fuzzyctl.task.cases import Cases, Range, Stimulus
from fuzzyctl.task.disturbances import DisturbanceChange
from fuzzyctl.task.problem import Problem

#: The numbers of a case. SIZE is that of its step, upset or change; and those of `Family.names` follow.
SIZE, GAIN, LOAD, FIRST_NAMED = range(4)
SETPOINT = "set-point"
T = TypeVar("T")


def _settings(plant: Plant) -> dict[str, object]:
    """What the loop takes of a plant beside its equations and its start."""
    return {name: value for name, value in settings_of(plant).items() if name not in ("x0", "u0")}


class Site:
    """One listed variant over the task's set-points and some `ranges` of its values.

    Attributes
    ----------
    variants : those of the problem's plants that lie in it. The first is the variant itself.
    ranges : the same, with the set-point first if the task has any
    places : for each of those plants, its value in each range
    """

    def __init__(self, problem: Problem, variants: Sequence[int], ranges: Ranges) -> None:
        self.exact = ExactPlant(problem.plants[variants[0]], ranges)
        self.ranges = {SETPOINT: problem.task.setpoints, **ranges} if problem.task.setpoints else dict(ranges)
        self.variants = np.array(variants)
        plants = [problem.plants[variant] for variant in variants]
        if any(_settings(plant) != _settings(plants[0]) for plant in plants):
            raise OutsideError("limits, hardware or a dead time that follow from a range of values")
        levels = problem.rest_outputs[self.variants, problem.channels.tracked[0]]
        columns = [levels if name == SETPOINT else [value_of(own, name) for own in plants] for name in self.ranges]
        self.places = np.array(columns, dtype=np.float64).reshape(-1, len(plants)).T
        self.rests = np.array([np.append(plant.initial_state(), plant.rest_input()) for plant in plants])
        has_one_start = np.allclose(self.rests, self.rests[0], rtol=1e-12, atol=0)
        if not (has_one_start or problem.task.setpoints or is_meant_to_rest(plants[0], problem.task.track)):
            raise OutsideError("a start that follows from a range of values, and is not at rest")
        self._widths = np.array([high - low or 1.0 for low, high in self.ranges.values()])

    def nearest(self, place: Sequence[float] | Array) -> int:
        """Which of its `variants` is nearest to some values."""
        return int((((self.places - place) / self._widths) ** 2).sum(axis=1).argmin()) if self.ranges else 0


def sites_of(problem: Problem) -> tuple[list[Site], bool]:
    """Those that cover a task; and whether they cover all that lies between the values of its `vary`."""
    task = problem.task
    sources = np.array(problem.sources)
    disturbed = {name: how.range for name, how in task.disturbances.items()}
    is_named = np.arange(sources.size) < problem.n_named
    listed = [np.flatnonzero((sources == own) & (is_named | (not task.vary))) for own in range(problem.n_variants)]
    if not task.vary:
        return [Site(problem, own.tolist(), disturbed) for own in listed], True
    if task.vary.keys() <= named_values(problem.plant).keys():
        varied = {name: (min(values), max(values)) for name, values in task.vary.items()}

        def is_within(variant: int) -> bool:
            plant = problem.plants[variant]
            is_given = 0 < sources[variant] <= len(task.variants)
            is_alike = not is_given and plant.delay == problem.plant.delay
            return is_alike and all(low <= value_of(plant, name) <= high for name, (low, high) in varied.items())

        with suppress(OutsideError):
            whole = Site(problem, [*filter(is_within, range(sources.size))], varied | disturbed)
            return [whole, *(Site(problem, own.tolist(), disturbed) for own in listed if not is_within(own[0]))], True
    return [Site(problem, own.tolist(), disturbed) for own in listed], False


@dataclass(frozen=True, eq=False)
class Family:
    """Cases of one kind on one site. `output` moves, and `input` has the load. A step that `is_late` waits a sample."""

    site: Site
    stimulus: Stimulus
    output: int
    input: int
    starts: Mapping[str, Range]
    is_late: bool = False

    @property
    def kind(self) -> Kind:
        return self.stimulus.kind

    @property
    def names(self) -> list[str]:
        """Of the numbers of a case from FIRST_NAMED on: where the plant rests, and then where it starts."""
        return [*self.site.ranges, *self.starts]

    @cached_property
    def rest_places(self) -> slice:
        """Where the first of those are."""
        return slice(FIRST_NAMED, FIRST_NAMED + len(self.site.ranges))

    @cached_property
    def ranges(self) -> list[Range]:
        """Of those numbers."""
        return [*self.site.ranges.values(), *self.starts.values()]

    @cached_property
    def moved_from(self) -> int | None:
        """The place of the number that must stay in its range when the size is added to it, if any."""
        name = SETPOINT if self.kind is Kind.STEP else self.stimulus.disturbance
        return FIRST_NAMED + self.names.index(name) if name in self.site.ranges else None

    def meaning(self, size: T, load: T, nothing: T) -> tuple[T, T, T]:
        """The step, the load and the change that a size and a load stand for."""
        if self.kind is Kind.UPSET:
            return (nothing, nothing, size) if self.stimulus.disturbance else (nothing, size, nothing)
        return size if self.kind is Kind.STEP else nothing, load, nothing


def families_of(problem: Problem, site: Site) -> Iterator[Family]:
    """One for each kind of case, channel and timing."""
    task = problem.task
    tracked = problem.channels.tracked
    inputs = range(problem.plant.n_inputs)
    loaded = inputs if task.load else [0]
    for stimulus in task.stimuli:
        if stimulus.kind is Kind.STEP:
            choices = product(tracked, loaded, [False, True] if problem.reach.late_step else [False])
            yield from (Family(site, stimulus, y, u, {}, is_late) for y, u, is_late in choices)
        elif stimulus.kind is Kind.START:
            yield from (Family(site, stimulus, tracked[0], u, task.starts) for u in loaded)
        else:
            yield from (Family(site, stimulus, tracked[0], u, {}) for u in ([0] if stimulus.disturbance else inputs))


def _feasible(problem: Problem, family: Family, numbers: Array, variant: int) -> bool:
    """Bring the step or the change of a case within what the task has on one of its plants, if it has any there."""
    if family.kind is Kind.STEP:
        sign = int(np.sign(numbers[SIZE]))
        smallest, largest = problem.reach.sizes(problem.task, Kind.STEP, sign, variant, family.output)
        numbers[SIZE] = sign * min(max(abs(numbers[SIZE]), smallest), largest)
        return bool(smallest <= largest)
    if isinstance(family.stimulus, DisturbanceChange):
        start = problem.reach.values[family.stimulus.disturbance][variant]
        numbers[SIZE] = family.stimulus.within_range(numbers[SIZE], start)
    return True


def nearest_cases(
    problem: Problem, points: Sequence[tuple[Family, Sequence[float]]]
) -> tuple[Cases, list[tuple[Family, Array]]]:
    """Cases of the task near some points, on the problem's own plants; and the points that they are."""
    found = []
    variants: list[int] = []
    for family, point in points:
        numbers = np.array(point)
        nearest = family.site.nearest(numbers[family.rest_places])
        numbers[family.rest_places] = family.site.places[nearest]
        if _feasible(problem, family, numbers, family.site.variants[nearest]):
            found.append((family, numbers))
            variants.append(family.site.variants[nearest])
    rows = [(numbers[GAIN], *family.meaning(numbers[SIZE], numbers[LOAD], 0.0)) for family, numbers in found]
    gain, step, load, change = np.reshape(rows, (-1, 4)).T
    families = [family for family, _ in found]
    channels: dict[str, Indices] = {
        name: np.array([getattr(family, name) for family in families]) for name in ("output", "input")
    }
    switch = [problem.reach.late_step * family.is_late for family in families]
    stimuli = np.array([family.stimulus for family in families], dtype=object)
    columns = {"step": step, "gain": gain, "load": load, "change": change, "switch": switch, **channels}
    cases = Cases.of(problem.n_samples, stimuli, variant=variants, **columns)
    if not problem.task.starts:
        return cases, found
    names = problem.plant.state_names
    states = np.full((len(found), len(names)), np.nan)
    for state, (family, numbers) in zip(states, found, strict=True):
        state[[names.index(name) for name in family.starts]] = numbers[family.rest_places.stop :]
    return cases.replace(state=states), found
