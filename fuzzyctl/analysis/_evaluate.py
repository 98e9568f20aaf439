"""Score a controller on episodes that no design step has seen."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fuzzyctl._checks import choice, whole
from fuzzyctl._jit import Array
from fuzzyctl.analysis._episodes import Episodes, Stream
from fuzzyctl.analysis._goals import Goal, chatter
from fuzzyctl.analysis._problem import Problem, ProblemLike
from fuzzyctl.analysis._runs import Runs
from fuzzyctl.analysis._task import Task
from fuzzyctl.loop import Controller, Figure, Status, Timing
from fuzzyctl.loop.internals import STANDARD

_SAMPLES_AT_ONCE = 1_000_000


@dataclass(frozen=True, eq=False)
class Score:
    """A controller's results on a task. Each array has an entry for each case.

    Attributes
    ----------
    figures : those of `Metrics` and of the task's goals, by name; also "step", "gain", "load", "settled", "diverged",
        "no_rule_fired", and "chatter": the command's RMS change per sample at the end, as a share of a large command
    relative : whether the plant states its minimum time, so that `slowness` is relative to it
    """

    figures: Mapping[str, Array]
    minimum_time: Array
    relative: bool
    goals: Sequence[Goal] = ()

    def __len__(self) -> int:
        return len(self.minimum_time)

    def column(self, name: str) -> Array:
        """One of the figures."""
        return self.figures[choice("figure", name, self.figures)]

    @property
    def chatter(self) -> Array:
        return self.figures["chatter"]

    @property
    def all_settled(self) -> bool:
        """Whether every case settled."""
        return bool(self.column("settled").all())

    @property
    def any_diverged(self) -> bool:
        return bool(self.column("diverged").any())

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

    @property
    def missed(self) -> list[Goal]:
        """The required goals that some case misses."""
        return [goal for goal in self.goals if not self.column(goal.name).max() <= goal.at_most]

    def summary(self) -> dict[str, float]:
        """The figures that a comparison shows."""
        return {
            "cases": len(self),
            **{name: int(self.column(name).sum()) for name in ("settled", "diverged", "no_rule_fired")},
            "settling_ratio": self.settling_ratio,
            "mean_settling_time": float(self.column("settling_time").mean()),
            "worst_settling_time": float(self.column("settling_time").max()),
            "worst_overshoot": self.worst_overshoot,
            "worst_offset": float(100 * np.abs(self.column("steady_state_error") / self.column("step")).max()),
            "worst_chatter": float(100 * self.chatter.max()),
            "mean_control_effort": float(self.column("control_effort").mean()),
            **{f"worst_{goal.name}": float(self.column(goal.name).max()) for goal in self.goals},
        }

    def __repr__(self) -> str:
        return (
            f"<Score: {self.column('settled').sum()} of {len(self)} settled, "
            f"mean {self.settling_ratio:.3g} x the minimum time, worst overshoot {self.worst_overshoot:.3g}%>"
        )


def judged(runs: Runs, bands: Array, figures: Sequence[Figure]) -> dict[str, Array]:
    """Some figures of each run, which include `diverged` and `settling_time`. A run that diverged has only inf."""
    found = runs.figures(figures, bands)
    diverged = found.pop("diverged") > 0
    found = {name: np.where(diverged, np.inf, values) for name, values in found.items()}
    return found | {"diverged": diverged, "settled": np.isfinite(found["settling_time"])}


def _figures(problem: Problem, controller: Controller, episodes: Episodes, timing: Timing | None) -> dict[str, Array]:
    task = problem.task
    runs, bands = problem.run(controller, episodes, timing), task.bands(episodes.step)
    return judged(runs, bands, [*STANDARD, *(goal.figure for goal in task.goals)]) | {
        "step": episodes.step[:, 0],
        "gain": episodes.gain,
        "load": episodes.load[:, -1, 0],
        "chatter": runs.at_samples().figures([chatter], bands)["chatter"] / problem.scales.command,
        "no_rule_fired": np.bitwise_or.reduce(runs.status, axis=1) & Status.NO_RULE.value > 0,
    }


def _score(problem: Problem, parts: Sequence[Mapping[str, Array]]) -> Score:
    figures = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return Score(figures, problem.minimum_times(figures["step"]), problem.knows_minimum_time, problem.task.goals)


def score_on(problem: Problem, controller: Controller, episodes: Episodes, timing: Timing | None = None) -> Score:
    """The controller's results on some episodes."""
    return _score(problem, [_figures(problem, controller, episodes, timing)])


def evaluate(plant: ProblemLike, controller: Controller, task: Task, *, n_cases: int = 400, seed: int = 0) -> Score:
    """Run held-out cases. One seed gives every controller the same cases, from a stream that design never uses."""
    problem, rng = Problem.of(plant, task), np.random.default_rng([whole("seed", seed, 0), Stream.HELD_OUT])
    at_once = max(_SAMPLES_AT_ONCE // problem.n_samples, 1)
    sizes = (min(at_once, n_cases - first) for first in range(0, whole("n_cases", n_cases), at_once))
    parts = (problem.draw(n, rng, design=False) for n in sizes)
    return _score(problem, [_figures(problem, controller, episodes, task.timing) for episodes in parts])
