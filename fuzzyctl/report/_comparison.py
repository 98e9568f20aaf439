"""The results of comparing controllers on one plant, as the report and the result files take them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from fuzzyctl.design import Distillation, Problem, Score
from fuzzyctl.loop import Controller, Metrics, Trace


@dataclass(frozen=True, eq=False)
class Entry:
    """One controller and how it did.

    Attributes
    ----------
    origin : "given", "tuned", "distilled" or "one step"
    step, metrics : its response to the comparison's single step
    published : figures quoted from a paper: any of rules, rmse, settling_time and overshoot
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

    @property
    def n_rules(self) -> int | None:
        """The size of its rule base, if it has one."""
        return getattr(getattr(self.controller, "system", None), "n_rules", None)

    def results(self) -> dict[str, Any]:
        """Its figures, for results.json."""
        stages = self.distillation.scores if self.distillation else {}
        return {
            "type": type(self.controller).__name__,
            "origin": self.origin,
            "rules": self.n_rules,
            "evaluations": self.evaluations,
            "step": asdict(self.metrics),
            "held_out": self.score.summary(),
            "stages": {name: score.summary() for name, score in stages.items()},
            "published": dict(self.published),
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

    @property
    def subject(self) -> Entry:
        """The controller that the verdict is about: the first distilled one, or else the best."""
        distilled = [entry for entry in self.entries if entry.origin == "distilled"]
        return distilled[0] if distilled else min(self.entries, key=lambda entry: entry.score.slowness)

    def results(self) -> dict[str, Any]:
        """Every figure, for results.json."""
        checks = [self.one_step_rule] if self.one_step_rule else []
        return {
            "task": asdict(self.problem.task),
            "step": {"size": self.step, "rmse_until": self.rmse_until},
            "budget": self.budget,
            "controllers": {entry.name: entry.results() for entry in self.entries},
            "checks": {entry.name: entry.results() for entry in checks},
        }
