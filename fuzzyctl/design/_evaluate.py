"""Score a controller on cases that no design step has seen."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fuzzyctl._checks import whole
from fuzzyctl._jit import Array
from fuzzyctl.design._problem import MAX_CASES, Problem
from fuzzyctl.design._task import HELD_OUT, Cases, Task
from fuzzyctl.loop import Controller, Metrics, Status


@dataclass(frozen=True, eq=False)
class Score:
    """A controller's results on a task. `metrics` and `minimum_time` have one entry for each case."""

    cases: Cases
    metrics: tuple[Metrics, ...]
    minimum_time: Array
    unfired: int  #: cases in which no rule fired at some sample
    chatter: Array  #: the command's RMS change per sample over the last eighth, as a share of a large command
    relative: bool  #: whether the plant states its minimum time, so that `slowness` is relative to it

    def column(self, name: str) -> Array:
        """One of the `Metrics` for every case."""
        return np.array([getattr(metrics, name) for metrics in self.metrics])

    @property
    def all_settled(self) -> bool:
        """Whether every case settled."""
        return bool(self.column("settled").all())

    @property
    def settling_ratio(self) -> float:
        """The mean of settling time / minimum time; inf unless every case settled."""
        return float(np.mean(self.column("settling_time") / self.minimum_time)) if self.all_settled else np.inf

    @property
    def slowness(self) -> float:
        """What controllers are ranked by: `settling_ratio` if `relative`, and else the mean settling time."""
        return self.settling_ratio if self.relative else float(self.column("settling_time").mean())

    @property
    def worst_overshoot(self) -> float:
        """In percent."""
        return float(self.column("overshoot").max())

    def summary(self) -> dict[str, float]:
        """The figures that a comparison shows."""
        return {
            "cases": len(self.metrics),
            "settled": int(self.column("settled").sum()),
            "diverged": int(self.column("diverged").sum()),
            "no_rule_fired": self.unfired,
            "settling_ratio": self.settling_ratio,
            "mean_settling_time": float(self.column("settling_time").mean()),
            "worst_settling_time": float(self.column("settling_time").max()),
            "worst_overshoot": self.worst_overshoot,
            "worst_offset": float(100 * np.abs(self.column("steady_state_error") / self.cases.step).max()),
            "worst_chatter": float(100 * self.chatter.max()),
            "mean_control_effort": float(self.column("control_effort").mean()),
        }

    def __repr__(self) -> str:
        return (
            f"<Score: {self.column('settled').sum()} of {len(self.metrics)} settled, "
            f"mean {self.settling_ratio:.3g} x the minimum time, worst overshoot {self.worst_overshoot:.3g}%>"
        )


def evaluate(plant: Any, controller: Controller, task: Task, *, n_cases: int = 400, seed: int = 0) -> Score:
    """Run held-out cases. One seed gives every controller the same cases, from a stream that design never uses."""
    problem = Problem.of(plant, task)
    cases = problem.draw(
        whole("n_cases", n_cases), np.random.default_rng([whole("seed", seed, 0), HELD_OUT]), design=False
    )
    points = task.timing.points if task.timing else 1
    metrics, moves, unfired = [], [], 0
    for first in range(0, n_cases, MAX_CASES):
        traces = problem.traces(controller, cases.take(slice(first, first + MAX_CASES)))
        metrics += [problem.metrics(trace) for trace in traces]
        moves += [
            np.diff(trace.u[::points][-2 - problem.n_samples // 8 :]) / problem.scales.command for trace in traces
        ]
        unfired += sum(trace.count(Status.NO_RULE) > 0 for trace in traces)
    chatter = np.sqrt(np.mean(np.minimum(np.abs(moves), 1e100) ** 2, axis=1))
    return Score(cases, tuple(metrics), problem.minimum_times(cases.step), unfired, chatter, problem.knows_minimum_time)
