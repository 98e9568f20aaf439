"""The results of comparing controllers on one plant, as the report and the result files take them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import TYPE_CHECKING, Literal, NamedTuple

from fuzzyctl._display import Displayed
from fuzzyctl.analysis import Following, Requirement, Score, Verdict
from fuzzyctl.analysis.robustness import Robustness
from fuzzyctl.design import Distillation
from fuzzyctl.design.yardstick import Yardstick
from fuzzyctl.loop import Array, Controller, Metrics, Trace
from fuzzyctl.task import Kind
from fuzzyctl.task.cases import Stimulus
from fuzzyctl.task.problem import Problem

if TYPE_CHECKING:
    from pandas import DataFrame

Origin = Literal["given", "tuned", "distilled", "one step", "textbook"]


class Units(NamedTuple):
    """Of the plant's first tracked output and first input, of its time, and of each channel, where they are known."""

    output: str = ""
    input: str = ""
    time: str = ""
    outputs: Sequence[str] = ()
    inputs: Sequence[str] = ()


class ShownCase(NamedTuple):
    """A case to show, as `Problem.response` takes it."""

    size: float
    kind: Kind
    channel: int
    stimulus: Stimulus | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Entry:
    """One controller and how it did.

    Attributes
    ----------
    examples : its response to any of the comparison's "step", and the task's "largest_step", "upset", "move",
        "profile", "start" and "disturbance". Those on a second channel or disturbance end in "_2", and so on.
    metrics : of the first of those
    by_size : its results on the nominal plant, for steps of rising size
    changes : what tuning changed in a controller that the user gave
    published : figures quoted from a paper: any of rules, rmse, settling_time and overshoot
    rule_margins : if it was distilled, the least disk margin of each rule's own linear law
    by_step : for some sizes of step, its results on every named variant at both ends of the gain
    following : its RMS error while holding still, on every named variant
    verdict : with a proof if it was distilled or is the subject. Any "counterexample" is then among the examples.
    """

    name: str
    origin: Origin
    about: str
    controller: Controller
    verdict: Verdict
    examples: Mapping[str, Trace]
    metrics: Metrics | None = None
    by_size: Score | None = None
    evaluations: int = 0
    distillation: Distillation | None = None
    teacher: str = ""
    published: Mapping[str, float] = field(default_factory=dict)
    changes: Sequence[str] = ()
    rule_margins: Sequence[float] = ()
    by_step: Mapping[float, Score] = field(default_factory=dict)
    following: Array | None = None

    @property
    def score(self) -> Score:
        """On the held-out cases."""
        return self.verdict.score

    @property
    def robustness(self) -> Robustness:
        """Its margins, and what long runs found."""
        return self.verdict.robustness

    def at_step(self, size: float) -> dict[str, float]:
        """The figures for one size of `by_step`."""
        figures = self.by_step[size].summary()
        names = ("cases", "settled", "mean_settling_time", "worst_settling_time")
        return {"size": size} | {name: figures[name] for name in names}

    @property
    def n_rules(self) -> int | None:
        """The size of its rule base, if it has one."""
        system = self.controller.fuzzy_system
        return system.n_rules if system else None

    @property
    def largest(self) -> Trace:
        """The example that goes farthest."""
        names = ("start", "largest_step", "move", "profile", "upset", "disturbance")
        return next(self.examples[name] for name in names if name in self.examples)

    @property
    def unmet(self) -> list[Requirement]:
        """The requirements that were missed or not checked."""
        return self.verdict.unmet

    def rank(self) -> tuple[bool, float]:
        """The fastest of those that meet every requirement comes first."""
        return bool(self.unmet), self.score.slowness

    def results(self) -> dict[str, object]:
        """Its figures, for results.json."""
        stages = self.distillation.scores if self.distillation else {}
        return {
            "type": type(self.controller.unfiltered).__name__,
            "origin": self.origin,
            "rules": self.n_rules,
            "passed": not self.unmet,
            "requirements": [requirement._asdict() for requirement in self.verdict.requirements],
            "evaluations": self.evaluations,
            "step": asdict(self.metrics) if self.metrics else None,
            "held_out": self.score.summary(),
            "stages": {name: score.summary() for name, score in stages.items()},
            "published": dict(self.published),
            **self.robustness.results(),
            "rule_margins": list(self.rule_margins),
            "by_step": [self.at_step(size) for size in self.by_step],
            "following_rms": None if self.following is None else self.following.tolist(),
            "sweep": self.verdict.sweep.summary() if self.verdict.sweep else None,
            "proof": self.verdict.proof.summary() if self.verdict.proof else None,
        }


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Displayed):
    """Some controllers, judged on the same cases: everything that a closed-loop report shows.

    Attributes
    ----------
    entries : each controller, with all that was found of it
    subject : the entry that the verdict is about
    cases : those of the entries' examples
    step, rmse_until : the size of the single step, and the time up to which its RMSE is taken
    one_step_rule : a single linear rule, tuned on the single step alone
    trade : for some required margins, how the linear rule and the distilled rules then do
    yardstick : an optimiser's results, if there is one among the controllers. It has no entry.
    notes : what limits the result
    source : the paper that the published figures come from
    """

    title: str
    description: str
    problem: Problem
    entries: Sequence[Entry]
    subject: Entry
    cases: Mapping[str, ShownCase]
    step: float | None
    rmse_until: float
    seed: int
    budget: int
    units: Units
    one_step_rule: Entry | None = None
    source: str = ""
    notes: Sequence[str] = ()
    following: Following | None = None
    trade: Mapping[float, tuple[Score, Score]] = field(default_factory=dict)
    yardstick: Yardstick | None = None

    @property
    def verdict(self) -> Verdict:
        """That of the subject."""
        return self.subject.verdict

    @property
    def passed(self) -> bool:
        """Whether the subject meets every requirement. The other controllers may fail."""
        return self.verdict.passed

    @property
    def controllers(self) -> dict[str, Controller]:
        """Each controller as it was judged, by name. One that had no limits has the plant's."""
        optimiser = {self.yardstick.name: self.yardstick.controller} if self.yardstick else {}
        return {entry.name: entry.controller for entry in self.entries} | optimiser

    @property
    def table(self) -> "DataFrame":
        """A row for each controller: "passed", "rules", the figures of `Score.summary`, "disk_margin" and "proof".

        The disk margin is the least over the task. Only the subject and distilled controllers are put to the proof.
        An optimiser has no verdict, and fewer cases; "over_optimum" compares each controller with it on those.
        """
        import pandas as pd

        rows = [
            {
                "passed": not entry.unmet,
                "rules": entry.n_rules or 0,
                **entry.score.summary(),
                "disk_margin": entry.robustness.least_disk,
                "proof": entry.verdict.proof.status if entry.verdict.proof else "not tried",
            }
            for entry in self.entries
        ]
        if self.yardstick:
            ratios = (self.yardstick.ratio(entry.name) for entry in self.entries)
            rows = [row | {"over_optimum": ratio} for row, ratio in zip(rows, ratios, strict=True)]
            rows.append({"rules": 0, **self.yardstick.score.summary(), "proof": "not tried", "over_optimum": 1.0})
        return pd.DataFrame(rows, index=pd.Index(list(self.controllers), name="controller"))

    def _headline(self) -> str:
        among = f", beside {', '.join(entry.name for entry in self.rivals)}" if self.rivals else ""
        return f"{self.subject.name} {self.verdict.status}{among}"

    def _table(self) -> "DataFrame":
        return self.table.dropna(axis="columns", how="all").T

    @property
    def largest_cases(self) -> list[str]:
        """The names of the task's largest step, upset and move, on each channel."""
        return [name for name in self.cases if not name.startswith("step")]

    @property
    def rivals(self) -> list[Entry]:
        """The others, the best first."""
        return sorted((entry for entry in self.entries if entry is not self.subject), key=Entry.rank)

    def results(self) -> dict[str, object]:
        """Every figure, for results.json."""
        checks = [self.one_step_rule] if self.one_step_rule else []
        task = asdict(replace(self.problem.task, variants=()))
        del task["goals"]
        return {
            "task": task | {"variants": self.problem.n_variants},
            "left_out": [part.summary() for part in self.problem.reach.left_out],
            "step": {"size": self.step, "rmse_until": self.rmse_until},
            "budget": self.budget,
            "trade": [
                {"margin": m, "linear": one.summary(), "rules": few.summary()} for m, (one, few) in self.trade.items()
            ],
            "subject": self.subject.name,
            "controllers": {entry.name: entry.results() for entry in self.entries},
            **({"yardstick": self.yardstick.results()} if self.yardstick else {}),
            "checks": {entry.name: entry.results() for entry in checks},
        }
