"""A task bound to a plant."""

from functools import cached_property
from typing import Any

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._cost import case_costs
from fuzzyctl.design._scales import open_loop, probe
from fuzzyctl.design._task import Cases, Task
from fuzzyctl.loop import Controller, Loop, Rollouts, Signals, Trace, as_plant, count_samples, traces_of

_ZERO = np.zeros((1, 1, 1))
MAX_CASES = 2000  # held at once; with the limit on values, this bounds the length of a run


class Problem:
    """Turns a task's cases into signals for one plant, and responses into costs."""

    def __init__(self, plant: Any, task: Task) -> None:
        self.plant, self.task = as_plant(plant), task
        self.n_samples = count_samples(task.duration, self.plant.dt, 3 * MAX_CASES)
        self.scales = probe(self.plant, task.steps[1], task.duration)
        self.start = float(np.ravel(self.plant.output(self.plant.initial_state()))[0])

    @cached_property
    def _farthest(self) -> Array:
        """How far down and how far up the output can have gone by each sample, under a full command."""
        commands = self.scales.sign * self.scales.command * np.array([-1.0, 1.0])
        responses = np.nan_to_num(open_loop(self.plant, commands, self.n_samples))
        return np.maximum.accumulate(responses * [[-1], [1]], axis=1)

    def minimum_times(self, steps: Array) -> Array:
        """The plant's own `minimum_time`, or else the time a full command takes to get there without stopping."""
        if (known := self.plant.minimum_time(steps)) is not None:
            return known
        down, up = (np.searchsorted(farthest, np.abs(steps)) for farthest in self._farthest)
        return np.where(steps > 0, up, down) * self.plant.dt

    def signals(self, cases: Cases) -> Signals:
        """The cases as the engine takes them."""
        return Signals(self.n_samples, cases.gain, (self.start + cases.step).reshape(-1, 1, 1), _ZERO, _ZERO)

    def traces(self, controller: Controller, cases: Cases) -> list[Trace]:
        """The controller's response in each case."""
        return traces_of(Loop(self.plant, controller), self.signals(cases))

    def costs(self, loop: Loop, parameters: Array, cases: Cases, *, hasty: bool) -> Array:
        """The cost of each row of kernel parameters in each case. `hasty` ends runs that have come to rest."""
        yardsticks = np.minimum(self.minimum_times(cases.step) / self.plant.dt, self.n_samples)

        def measure(out: Rollouts) -> Array:
            return case_costs(out.y, self.start, cases.step, self.task.band, yardsticks)

        return loop.score(parameters, self.signals(cases), measure, 0.05 * hasty * self.task.band * np.abs(cases.step))
