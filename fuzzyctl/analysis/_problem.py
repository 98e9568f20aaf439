"""A task bound to a plant."""

from dataclasses import replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array, Indices
from fuzzyctl.analysis._episodes import Episodes, Spread, draw_steps, steps
from fuzzyctl.analysis._runs import Bench
from fuzzyctl.analysis._scales import open_loop, possible_directions, probe, room
from fuzzyctl.analysis._task import Task
from fuzzyctl.analysis._variants import BETWEEN, variants_of
from fuzzyctl.loop import Controller, Metrics, Plant, PlantLike, Trace, as_plant
from fuzzyctl.loop.internals import count_samples

_VALUES_PER_SAMPLE = 6000  # that design may hold; with the limit on values, this bounds the length of a run


class Problem(Bench):
    """A plant's variants, the task's episodes on them, and the sizes that follow from both.

    Attributes
    ----------
    n_named : the first so many of `plants` are the plant itself and the variants that the task lists
    n_for_design : design sees the first so many, and the others are held out
    task : the task, without a direction that the actuator rules out
    """

    def __init__(self, plant: PlantLike, task: Task) -> None:
        plants, self.n_named = variants_of(as_plant(plant), task)
        if task.timing:
            task.timing.check(plants[0])
        self.n_samples = count_samples(task.duration, plants[0].dt, _VALUES_PER_SAMPLE)
        self.scales = probe(plants[0], task)
        self.task = replace(task, directions=possible_directions(plants[0], task, self.scales))
        self.n_for_design = min(self.n_named + BETWEEN, len(plants))
        super().__init__(plants)

    @classmethod
    def of(cls, plant: "ProblemLike", task: Task) -> "Problem":
        """`plant` may already be the problem, which spares probing it again."""
        if not isinstance(plant, Problem):
            return cls(plant, task)
        return plant if plant.task == task else cls(plant.plant, task)

    @property
    def named(self) -> list[Plant]:
        """The plant itself, and the variants that the task lists."""
        return self.plants[: self.n_named]

    @cached_property
    def _extremes(self) -> Array:
        """The change in output under a full command downwards, and upwards."""
        commands = np.clip(room(self.plant), -self.scales.command, self.scales.command)
        return np.nan_to_num(
            open_loop(self.plant, commands if self.scales.sign > 0 else commands[::-1], self.n_samples)
        )

    @property
    def is_symmetric(self) -> bool:
        """Whether a step down is nearly the mirror image of a step up."""
        down, up = self._extremes
        within = np.maximum.accumulate(np.maximum(np.abs(down), np.abs(up))) <= 2 * self.task.steps[1]
        within[: int(np.argmax(up != 0)) + 1] = True
        return bool(np.abs(down + up)[within].max() <= 0.1 * np.abs(up[within]).max())

    @property
    def knows_minimum_time(self) -> bool:
        """Whether the plant states its own minimum time, against which settling is then judged."""
        return self.plant.minimum_time(np.array(self.task.steps)) is not None

    def minimum_times(self, sizes: Array) -> Array:
        """The plant's own `minimum_time`, or else the time a full command takes to get there without stopping."""
        if (known := self.plant.minimum_time(sizes)) is not None:
            return known
        farthest = np.maximum.accumulate(self._extremes * [[-1], [1]], axis=1)
        down, up = (np.searchsorted(row, np.abs(sizes)) for row in farthest)
        return np.where(sizes > 0, up, down) * self.plant.dt

    def _variants(self, design: bool) -> Indices:
        """Design and scoring share the listed variants, but none of those between."""
        between = (
            np.arange(self.n_named, self.n_for_design) if design else np.arange(self.n_for_design, len(self.plants))
        )
        return np.concatenate([np.tile(np.arange(self.n_named), max(between.size // self.n_named, 1)), between])

    def draw(
        self, n: int, rng: np.random.Generator, *, design: bool, sizes: tuple[float, float] | None = None
    ) -> Episodes:
        """Episodes of the task: for design, or held out from it. `sizes` replaces its steps."""
        task = self.task if sizes is None else replace(self.task, steps=sizes)
        spread = Spread.EDGES if design else Spread.EVEN
        return steps(self.n_samples, **draw_steps(task, self._variants(design), n, rng, spread))

    def steps(self, sizes: ArrayLike, **more: ArrayLike) -> Episodes:
        """Steps of the task's length, by default on the plant as it is, with no load or noise."""
        return steps(self.n_samples, sizes, **more)

    def response(self, controller: Controller, step: float) -> Trace:
        """One step on the plant as it is, with the task's noise and timing."""
        return self.run(controller, self.steps(step, noise=self.task.noise), self.task.timing).trace(0)

    def metrics(self, trace: Trace) -> Metrics:
        """A response's figures, within the task's band."""
        return trace.metrics(tolerance=float(self.task.bands(trace.r[-1] - trace.y[0])))


ProblemLike: TypeAlias = "PlantLike | Problem"
