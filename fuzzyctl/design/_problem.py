"""A task bound to a plant."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._judge import Judge
from fuzzyctl.design._scales import open_loop, possible_directions, probe, room
from fuzzyctl.design._task import Cases, Task
from fuzzyctl.design._variants import BETWEEN, variants_of
from fuzzyctl.loop import (
    Controller,
    Loop,
    Metrics,
    Signals,
    Trace,
    accelerated,
    as_plant,
    count_samples,
    respond,
    traces_of,
)

MAX_CASES = 2000  # held at once; with the limit on values, this bounds the length of a run


class Problem:
    """Turns a task's cases into signals for one plant, and responses into costs.

    Attributes
    ----------
    plant : the plant, compiled if it can be
    plants, n_named : its variants, of which the first `n_named` are itself and those that the task lists
    task : the task, without a direction that the actuator rules out
    batch, budget : how many new cases a generation of the tuner draws, and its default number of candidates
    """

    def __init__(self, plant: Any, task: Task) -> None:
        plants, self.n_named = variants_of(as_plant(plant), task)
        self.plants = [accelerated(variant) for variant in plants]
        self.plant = self.plants[0]
        if task.timing:
            task.timing.check(self.plant)
        self.n_samples = count_samples(task.duration, self.plant.dt, 3 * MAX_CASES)
        self.scales = probe(self.plant, task)
        self.task = replace(task, directions=possible_directions(self.plant, task, self.scales))
        self.start = self.scales.origin
        self.starts = np.array([respond(variant, variant.rest_input())[0] for variant in self.plants])
        # A long run is finely sampled, so its cost varies smoothly from case to case and fewer cases will do.
        self.batch = int(np.clip(4000 / self.n_samples, 16, 40)) if self.plant.kernel else 4
        steps = (1e8 if hasattr(self.plant, "source") else 2e8) if self.plant.kernel else 1.5e6
        self.budget = int(np.clip(steps / (self.batch * self.n_samples), 10_000 if self.plant.kernel else 1200, 50_000))

    @classmethod
    def of(cls, plant: Any, task: Task) -> "Problem":
        """`plant` may already be the problem, which spares probing it again."""
        if not isinstance(plant, Problem):
            return cls(plant, task)
        return plant if plant.task == task else cls(getattr(plant.plant, "source", plant.plant), task)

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

    def draw(self, n: int, rng: np.random.Generator, *, design: bool) -> Cases:
        """Cases for design, or held out from it. The two share the listed variants, but none of those between."""
        cases = self.task.draw(n, rng, edges=design)
        if len(self.plants) == 1:
            return cases
        between = np.arange(self.n_named, len(self.plants))[:: 1 if design else -1][:BETWEEN]
        pool = np.concatenate([np.tile(np.arange(self.n_named), max(between.size // self.n_named, 1)), between])
        # Each variant costs a call of the engine, so a small batch uses few of them.
        return cases._replace(
            variant=np.resize(rng.permutation(pool)[: max(n // 4, 1) if design else None], n)[rng.permutation(n)]
        )

    def _faults(self, streams: list[np.random.Generator]) -> Array:
        """The task's timing as the fixed-step engine can feel it. A device on its own clock is half its period late."""
        t, dt = self.task.timing, self.plant.dt
        assert t is not None
        shift, late, lost = np.transpose([stream.random((3, self.n_samples)) for stream in streams], (1, 0, 2))
        skew = (2 * shift - 1) * t.jitter
        delay = (
            t.network_delay + late * t.network_jitter + t.computation_delay + (t.sensor_period + t.actuator_period) / 2
        )
        columns = lost < t.drop, skew / dt, np.maximum(skew + delay, 0) / dt, t.quantum, t.command_quantum
        return np.ascontiguousarray(np.stack(np.broadcast_arrays(*columns), axis=2), dtype=np.float64)

    def signals(self, cases: Cases, *, clean: bool = False) -> Signals:
        """The cases as the engine takes them; if `clean`, without noise or timing faults."""
        reference = np.reshape(self.starts[cases.variant] + cases.step, (-1, 1, 1))
        signals = Signals(self.n_samples, cases.gain, reference, cases.load.reshape(-1, 1, 1), np.zeros((1, 1, 1)))
        if clean or not (self.task.noise or self.task.timing):
            return signals
        streams = [np.random.default_rng(seed) for seed in cases.seed.tolist()]
        noise = np.array([stream.normal(0, self.task.noise, (self.n_samples, 1)) for stream in streams])
        return signals._replace(noise=noise, faults=self._faults(streams) if self.task.timing else signals.faults)

    def traces(self, controller: Controller, cases: Cases, *, clean: bool = False) -> list[Trace]:
        """The controller's response in each case. Timing faults run in the event engine."""
        found: dict[int, Trace] = {}
        for variant in np.unique(cases.variant):
            own = np.flatnonzero(cases.variant == variant)
            loop, signals = Loop(self.plants[variant], controller), self.signals(cases.take(own), clean=clean)
            seeds = [[seed, 1] for seed in cases.seed[own].tolist()]
            found |= zip(
                own.tolist(), traces_of(loop, signals, None if clean else self.task.timing, seeds), strict=True
            )
        return [found[i] for i in range(len(found))]

    def metrics(self, trace: Trace) -> Metrics:
        """A response's figures, within the task's band."""
        return trace.metrics(tolerance=float(self.task.bands(trace.r[-1] - trace.y[0])))

    def judge(self, example: Controller) -> Callable[[Array, Cases, bool], Array]:
        """For controllers like the example: the cost of each row of kernel parameters in each case.

        If its last argument is true, runs that have come to rest end early.
        """
        return Judge(self, example).costs
