"""An optimiser as a yardstick: the best that could be done in some held-out cases, beside what each controller does."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fuzzyctl.analysis.score import Score, score_of, score_on
from fuzzyctl.design.mpc import MPC
from fuzzyctl.design.optimal_control import plans
from fuzzyctl.loop import Controller, Trace
from fuzzyctl.task.cases import Stream
from fuzzyctl.task.problem import Problem

_CASES = 40
_TIMED_SAMPLES = 12
_REPEATS = 100  # of those, for a law that takes microseconds


def figure(score: Score) -> float:
    """What an optimiser minimises: the mean cost, or without weights the mean IAE."""
    return float(score.column("cost" if "cost" in score.figures else "iae").mean())


def _step_seconds(controller: Controller, run: Trace, repeats: int) -> float:
    """The median time of `running.step`, along the first samples of a run."""
    running = controller.start()
    samples = [
        (r.tolist(), y.tolist(), {name: float(own[k]) for name, own in run.disturbances.items()})
        for k, (r, y) in enumerate(zip(run.r[:_TIMED_SAMPLES], run.y, strict=False))
    ]
    times = []
    for r, y, measured in samples:
        start = time.perf_counter()
        for _ in range(repeats):
            running.step(r, y, **measured)
        times.append((time.perf_counter() - start) / repeats)
    return float(np.median(times))


@dataclass(frozen=True, eq=False)
class Yardstick:
    """Its plans know the whole case in advance, and have no margin. So it is no rival.

    Attributes
    ----------
    score, others : of its plans, and of each controller by name in the same cases
    n_failed : the cases in which it found no plan, which are left out of all those
    seconds : the time of a step, by name, also under its own. It depends on the machine.
    """

    name: str
    controller: MPC
    score: Score
    others: Mapping[str, Score]
    n_failed: int
    seconds: Mapping[str, float]

    @classmethod
    def measure(
        cls, name: str, mpc: MPC, problem: Problem, controllers: Mapping[str, Controller], run: Trace, seed: int
    ) -> "Yardstick":
        """Steps are timed along one `run`."""
        cases = problem.draw(_CASES, np.random.default_rng([seed, Stream.HELD_OUT]), Stream.HELD_OUT)
        rivals = controllers.values() if problem.task.starts else ()
        best = min(rivals, key=lambda law: figure(score_on(problem, law, cases, None)), default=None)
        planned = plans(problem, cases, best)
        others = {own: score_on(problem, law, planned.cases, problem.task.timing) for own, law in controllers.items()}
        seconds = {own: _step_seconds(law, run, _REPEATS) for own, law in controllers.items()}
        seconds[name] = _step_seconds(mpc, run, 1)
        return cls(name, mpc, score_of(problem, planned.runs, planned.cases), others, planned.n_failed, seconds)

    def ratio(self, name: str) -> float:
        """A controller's `figure` over the optimum."""
        return figure(self.others[name]) / figure(self.score)

    def results(self) -> dict[str, object]:
        """Its figures, for results.json. The times are left out, so that a seed gives the same file everywhere."""
        return {
            "name": self.name,
            "held_out": self.score.summary(),
            "failed_solves": self.n_failed,
            "figure": figure(self.score),
            "over_optimum": {name: self.ratio(name) for name in self.others},
        }
