"""A task bound to a plant."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._cost import OVERSHOOT_WEIGHT, case_costs
from fuzzyctl.design._scales import open_loop, possible_directions, probe, room
from fuzzyctl.design._task import Cases, Task
from fuzzyctl.loop import (
    Controller,
    Loop,
    Metrics,
    Rollouts,
    Signals,
    Trace,
    accelerated,
    as_plant,
    count_samples,
    traces_of,
)

MAX_CASES = 2000  # held at once; with the limit on values, this bounds the length of a run


class Problem:
    """Turns a task's cases into signals for one plant, and responses into costs.

    Attributes
    ----------
    plant : the plant, compiled if it can be
    task : the task, without a direction that the actuator rules out
    batch, budget : how many new cases a generation of the tuner draws, and its default number of candidates
    """

    def __init__(self, plant: Any, task: Task) -> None:
        self.plant = accelerated(as_plant(plant))
        self.n_samples = count_samples(task.duration, self.plant.dt, 3 * MAX_CASES)
        self.scales = probe(self.plant, task)
        self.task = replace(task, directions=possible_directions(self.plant, task, self.scales))
        self.start = self.scales.origin
        # A long run is finely sampled, so its cost varies smoothly from case to case and fewer cases will do.
        self.batch = int(np.clip(4000 / self.n_samples, 16, 40)) if self.plant.kernel else 4
        steps = (1e8 if hasattr(self.plant, "source") else 2e8) if self.plant.kernel else 1.5e6
        self.budget = int(np.clip(steps / (self.batch * self.n_samples), 10_000 if self.plant.kernel else 1200, 50_000))

    @classmethod
    def of(cls, plant: Any, task: Task) -> "Problem":
        """`plant` may already be the problem, which spares probing it again."""
        return plant if isinstance(plant, Problem) and plant.task == task else cls(getattr(plant, "plant", plant), task)

    @cached_property
    def _extremes(self) -> Array:
        """The change in output under a full command downwards, and upwards."""
        commands = np.clip(room(self.plant), -self.scales.command, self.scales.command)
        return np.nan_to_num(open_loop(self.plant, commands[:: int(self.scales.sign)], self.n_samples))

    @property
    def is_symmetric(self) -> bool:
        """Whether a step down is nearly the mirror image of a step up."""
        down, up = self._extremes
        within = np.maximum.accumulate(np.maximum(np.abs(down), np.abs(up))) <= 2 * self.task.steps[1]
        within[: int(np.argmax(up != 0)) + 1] = True
        return len(self.task.directions) == 2 and np.abs(down + up)[within].max() <= 0.1 * np.abs(up[within]).max()

    @property
    def knows_minimum_time(self) -> bool:
        """Whether the plant states its own minimum time, against which settling is then judged."""
        return self.plant.minimum_time(np.array(self.task.steps)) is not None

    def minimum_times(self, steps: Array) -> Array:
        """The plant's own `minimum_time`, or else the time a full command takes to get there without stopping."""
        if (known := self.plant.minimum_time(steps)) is not None:
            return known
        farthest = np.maximum.accumulate(self._extremes * [[-1], [1]], axis=1)
        down, up = (np.searchsorted(row, np.abs(steps)) for row in farthest)
        return np.where(steps > 0, up, down) * self.plant.dt

    def signals(self, cases: Cases) -> Signals:
        """The cases as the engine takes them."""
        noise = np.zeros((1, 1, 1))
        if self.task.noise:
            streams = (np.random.default_rng(seed) for seed in cases.seed.tolist())
            noise = np.array([stream.normal(0, self.task.noise, (self.n_samples, 1)) for stream in streams])
        reference, load = (np.reshape(column, (-1, 1, 1)) for column in (self.start + cases.step, cases.load))
        return Signals(self.n_samples, cases.gain, reference, load, noise)

    def traces(self, controller: Controller, cases: Cases) -> list[Trace]:
        """The controller's response in each case."""
        return traces_of(Loop(self.plant, controller), self.signals(cases))

    def metrics(self, trace: Trace) -> Metrics:
        """A response's figures, within the task's band."""
        return trace.metrics(tolerance=float(self.task.bands(trace.r[-1] - self.start)))

    def _costs(self, loop: Loop, parameters: Array, cases: Cases, hasty: bool) -> Array:
        task, bands = self.task, self.task.bands(cases.step)
        yardsticks, weight = np.full(bands.size, self.n_samples / 10), 0.1 * OVERSHOOT_WEIGHT
        if self.knows_minimum_time:
            yardsticks, weight = np.minimum(self.minimum_times(cases.step) / self.plant.dt, self.n_samples), 10 * weight
        # A load that pushes the same way as the step overshoots it whatever the controller does.
        weights = weight * (self.scales.sign * cases.load * cases.step <= 0)
        table = np.column_stack([self.start + cases.step, cases.step, bands, yardsticks, weights])
        prices = self.scales.command, task.chatter, task.effort, 0.3 * self.scales.needs_integral

        def measure(out: Rollouts) -> Array:
            return case_costs(out.y, out.u, table, *prices)

        calm = hasty * bands * (0.01 if self.scales.needs_integral else 0.05) * (not task.noise)
        return loop.score(parameters, self.signals(cases), measure, calm)

    def judge(self, example: Controller) -> Callable[[Array, Cases, bool], Array]:
        """For controllers like the example: the cost of each row of kernel parameters in each case.

        If its last argument is true, runs that have come to rest end early.
        """
        return partial(self._costs, Loop(self.plant, example))
