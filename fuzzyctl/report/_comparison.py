"""The results of comparing controllers on one plant, as the report and the result files take them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from fuzzyctl.design import Distillation, Following, Problem, Score, Sweep
from fuzzyctl.loop import Array, Controller, Metrics, Trace
from fuzzyctl.report._tolerance import Tolerance


@dataclass(frozen=True, eq=False)
class Entry:
    """One controller and how it did.

    Attributes
    ----------
    origin : "given", "tuned", "distilled" or "one step"
    step, metrics : its response to the comparison's single step
    published : figures quoted from a paper: any of rules, rmse, settling_time and overshoot
    by_step : for some sizes of step, its runs on every named variant at both ends of the gain
    following : its RMS error while holding still, on every named variant
    """

    name: str
    origin: str
    about: str
    controller: Controller
    score: Score
    step: Trace
    metrics: Metrics
    evaluations: int = 0
    distillation: Distillation | None = None
    teacher: str = ""
    published: Mapping[str, float] = field(default_factory=dict)
    tolerance: Tolerance | None = None
    by_step: Mapping[float, Sequence[Metrics]] = field(default_factory=dict)
    following: Array | None = None
    sweep: Sweep | None = None

    def at_step(self, size: float) -> dict[str, Any]:
        """The figures for one size of `by_step`."""
        runs = self.by_step[size]
        times = [run.settling_time for run in runs]
        counts = {"size": size, "cases": len(runs), "settled": sum(run.settled for run in runs)}
        return counts | {"mean_settling_time": sum(times) / len(times), "worst_settling_time": max(times)}

    @property
    def n_rules(self) -> int | None:
        """The size of its rule base, if it has one."""
        return getattr(getattr(self.controller, "system", None), "n_rules", None)

    def results(self) -> dict[str, Any]:
        """Its figures, for results.json."""
        stages = self.distillation.scores if self.distillation else {}
        return {
            "type": type(self.controller.core).__name__,
            "origin": self.origin,
            "rules": self.n_rules,
            "evaluations": self.evaluations,
            "step": asdict(self.metrics),
            "held_out": self.score.summary(),
            "stages": {name: score.summary() for name, score in stages.items()},
            "published": dict(self.published),
            **(self.tolerance.results() if self.tolerance else {}),
            "by_step": [self.at_step(size) for size in self.by_step],
            "following_rms": None if self.following is None else self.following.tolist(),
            "sweep": self.sweep.summary() if self.sweep else None,
        }


@dataclass(frozen=True, eq=False)
class Comparison:
    """Everything that a closed-loop report shows.

    Attributes
    ----------
    step, rmse_until : the size of the single step, and the time up to which its RMSE is taken
    one_step_rule : a single linear rule, tuned on the single step alone
    notes : what limits the result
    source : the paper that the published figures come from
    """

    title: str
    description: str
    problem: Problem
    entries: Sequence[Entry]
    step: float
    rmse_until: float
    seed: int
    budget: int
    one_step_rule: Entry | None = None
    source: str = ""
    output_unit: str = ""
    input_unit: str = ""
    notes: Sequence[str] = ()
    following: Following | None = None

    @property
    def subject(self) -> Entry:
        """The controller that the verdict is about: the first distilled one, or else the best."""
        distilled = [entry for entry in self.entries if entry.origin == "distilled"]
        return distilled[0] if distilled else min(self.entries, key=lambda entry: entry.score.slowness)

    def results(self) -> dict[str, Any]:
        """Every figure, for results.json."""
        checks = [self.one_step_rule] if self.one_step_rule else []
        return {
            "task": asdict(replace(self.problem.task, variants=())) | {"variants": self.problem.n_named},
            "step": {"size": self.step, "rmse_until": self.rmse_until},
            "budget": self.budget,
            "controllers": {entry.name: entry.results() for entry in self.entries},
            "checks": {entry.name: entry.results() for entry in checks},
        }
