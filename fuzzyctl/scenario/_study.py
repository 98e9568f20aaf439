"""A study: make every controller of a comparison, and judge them all on the same cases."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import NamedTuple, cast

import numpy as np
from pydantic import Field

from fuzzyctl._checks import finite, whole
from fuzzyctl._jit import one_thread
from fuzzyctl._notices import warn
from fuzzyctl.analysis import Following, Proof, Score, Spec
from fuzzyctl.analysis.score import score_on
from fuzzyctl.analysis.stability_margins import rule_margins
from fuzzyctl.analysis.sweep_plan import Plan
from fuzzyctl.analysis.verdict import Assessor, SweepSettings, with_proof
from fuzzyctl.design import MPC, LinearRule
from fuzzyctl.design.trials import is_bound_by_python
from fuzzyctl.design.yardstick import Yardstick
from fuzzyctl.errors import FuzzyctlError, NoiseWarning
from fuzzyctl.formats.files import naming
from fuzzyctl.formats.validation import Table
from fuzzyctl.loop import Controller, Trace
from fuzzyctl.loop.aside import Aside, is_copy
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.report.comparison import Entry, ShownCase, Units
from fuzzyctl.report.model_notes import model_notes, search_notes
from fuzzyctl.scenario._comparison import ComparisonResult
from fuzzyctl.scenario._job import PlannedStages, Stages, silent
from fuzzyctl.scenario._recipes import Designed, Designer, DesignSettings, Recipe, judged, lineage
from fuzzyctl.task import Kind, Task
from fuzzyctl.task.problem import Problem

_PLOTTED_SIZES = 120
_FAST_MODEL = "fast model"
_SCORES = "scores and margins"
# About how long the work takes, where one search takes 1
_JUDGING = (0.5, 25.0)  # a controller, on a compiled plant and in plain Python
_DISTILLING = 4.5  # beside judging the result
_REPAIRING = 0.125  # of judging


class StepSettings(Table):
    """[step]: the single step that a report shows."""

    size: float
    rmse_until: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    source: str = ""
    table: list[float] = Field(default=[], max_length=12)


class _Judged(NamedTuple):
    """Every design, the entries of those that are judged, and the linear rule for a step that the user names."""

    made: Mapping[str, Designed]
    entries: list[Entry]
    one_step_rule: Entry | None


def _default_subject(entries: Sequence[Entry]) -> Entry:
    """The first distilled controller, or else the best."""
    distilled = [entry for entry in entries if entry.origin == "distilled"]
    return distilled[0] if distilled else min(entries, key=Entry.rank)


@dataclass(kw_only=True)
class Study:
    """The settings of a comparison, which are checked at once. `run` does the long work.

    Attributes
    ----------
    asked : as in `Designer`
    step : the single step, if the user names one. `step_size` is its size, or else the middle of the task's steps.
    notes : what limits the result
    """

    problem: Problem
    asked: Task
    title: str
    units: Units
    description: str = ""
    design: DesignSettings = field(default_factory=DesignSettings)
    step: StepSettings | None = None
    following: Following | None = None
    sweep: SweepSettings | None = None
    notes: Sequence[str] = ()
    seed: int = 0
    stage: Stages = silent

    def __post_init__(self) -> None:
        problem = self.problem
        self.assessor = Assessor(problem, self.design.held_out, whole("seed", self.seed, 0), self.sweep)
        self.step_size = self.step.size if self.step else None
        if problem.task.steps and not self.step:
            self.step_size = math.copysign(math.sqrt(math.prod(problem.task.steps)), problem.largest())
        if self.step and not all(finite("[step] size", size) for size in (self.step.size, *self.step.table)):
            raise FuzzyctlError("[step] size must not be 0.")
        self._designer = Designer(problem, self.asked, self.design, self.step_size, self.seed, self._stage_here)
        self._rmse_until = min((self.step and self.step.rmse_until) or np.inf, problem.task.duration)
        if self.sweep is not None:
            with naming("[sweep]"):
                self.sweep_plan(self.sweep)

    def _stage_here(self, name: str) -> Progress:
        return silent(name) if is_copy() else self.stage(name)

    def sweep_plan(self, settings: SweepSettings) -> Plan:
        """The cases of a sweep."""
        problem = self.problem
        given: SweepSettings = {"spec": Spec(), "uniform": {}, "grid": {}, "cases": 1000, **settings}
        return Plan(problem.plant, problem.task, problem.reach, **given, seed=self.seed)

    @cached_property
    def cases(self) -> dict[str, ShownCase]:
        """The cases that a report shows, by the names of `Entry.examples`."""
        task = self.problem.task
        channels = self.problem.channels
        kinds: dict[str, tuple[float | None, Kind]] = {}
        if self.step_size:
            kinds["step"] = self.step_size, Kind.STEP
        if task.steps:
            kinds["largest_step"] = None, Kind.STEP
        if task.upsets:
            kinds["upset"] = task.upsets[1], Kind.UPSET
        if task.moves:
            kinds["move"] = None, Kind.MOVE
        found = {}
        for name, (size, kind) in kinds.items():
            for channel in range(len(channels.inputs if kind is Kind.UPSET else channels.tracked)):
                own = self.problem.largest(kind, channel) if size is None else size
                found[f"{name}_{channel + 1}" if channel else name] = ShownCase(own, kind, channel)
        if task.followed:
            found["profile"] = ShownCase(task.followed.farthest, Kind.MOVE, 0, task.followed)
        if task.from_start:
            found["start"] = ShownCase(0.0, Kind.START, 0, task.from_start)
        for place, change in enumerate(task.changes):
            found[f"disturbance_{place + 1}" if place else "disturbance"] = ShownCase(
                change.sizes[1], Kind.UPSET, 0, change
            )
        return found

    def examples(self, controller: Controller, proof: Proof | None = None) -> dict[str, Trace]:
        """A controller's runs in those cases, and in a proof's counterexample."""
        found = {name: self.problem.response(controller, *case) for name, case in self.cases.items()}
        if proof and proof.counterexample:
            found["counterexample"] = proof.counterexample.trace(controller)
        return found

    def _on_variants(self, controller: Controller, step: float) -> Score:
        task = self.problem.task
        variant, gain = (a.ravel() for a in np.meshgrid(np.arange(self.problem.n_named), task.gain))
        cases = self.problem.steps(step, variant=variant, gain=gain, noise=task.noise, seed=np.arange(gain.size))
        return score_on(self.problem, controller, cases, task.timing)

    def _by_size(self, controller: Controller) -> Score | None:
        problem = self.problem
        if not problem.task.steps:
            return None
        direction = np.sign(problem.largest())
        sizes = direction * np.geomspace(*problem.task.steps, _PLOTTED_SIZES)
        return score_on(problem, controller, problem.steps(sizes, variant=problem.roomiest(direction)))

    def _entry(self, name: str, recipe: Recipe, made: Designed, assessor: Assessor) -> Entry:
        """A controller, with every test of it but the proof."""
        problem = self.problem
        controller = made.controller
        score = made.distillation.scores["refined"] if made.distillation else assessor.score(controller)
        verdict = assessor.simulated(controller, score)
        examples = self.examples(controller)
        metrics = None
        if step := examples.get("step"):
            metrics = replace(problem.metrics(step), rmse=problem.metrics(step.until(self._rmse_until)).rmse)
        has_rule_margins = made.distillation and made.distillation.holds_each_rule and verdict.robustness.margins
        return Entry(
            name=name,
            origin=recipe.origin,
            about=recipe.about,
            controller=controller,
            verdict=verdict,
            examples=examples,
            metrics=metrics,
            by_size=self._by_size(controller),
            evaluations=made.evaluations,
            distillation=made.distillation,
            teacher=recipe.teacher,
            published=recipe.published,
            changes=made.tuned.changes if made.tuned else (),
            rule_margins=rule_margins(problem.points, controller) if has_rule_margins else (),
            by_step={size: self._on_variants(controller, size) for size in (self.step.table if self.step else ())},
            following=self.following.errors(problem, controller, self.seed) if self.following else None,
        )

    def _proved(self, entry: Entry) -> Entry:
        """With its proof, which a distillation has made already."""
        proof = entry.distillation.proof if entry.distillation else self.assessor.proof(entry.controller)
        examples = self.examples(entry.controller, proof) if proof.counterexample else entry.examples
        return replace(entry, verdict=with_proof(entry.verdict, proof), examples=examples)

    def _one_step_rule(self) -> Entry:
        """What a linear law can do on the single step alone."""
        name = "linear, this step"
        recipe = Recipe("tuned", "Tuned on the single step.", family=LinearRule)
        return self._entry(name, recipe, self._designer.linear_for_one_step(name), replace(self.assessor, sweep=None))

    def _notes(self, has_tuned: bool) -> list[str]:
        return [*model_notes(self.problem), *self.notes, *(search_notes(self.problem) if has_tuned else ())]

    def _expect(self, recipes: Mapping[str, Recipe], needs_model: bool = False) -> None:
        """Announce the stages."""
        judging = _JUDGING[not self.problem.is_compiled]
        weights = {
            name: _DISTILLING + judging if recipe.teacher else 1 + _REPAIRING * judging
            for name, recipe in recipes.items()
            if recipe.given is None
        }
        if isinstance(self.stage, PlannedStages):
            self.stage.expect({_FAST_MODEL: float(needs_model), **weights, _SCORES: judging * len(recipes)})

    def _begin(self, recipes: Mapping[str, Recipe]) -> bool:
        """Make what all designs share. Returns whether a second process would speed them up."""
        problem = self.problem
        has_searches = any(recipe.given is None for recipe in recipes.values())
        needs_model = has_searches and bool(problem.untraced)
        self._expect(recipes, needs_model)
        if needs_model:
            problem.identify_fast_model(self.stage(_FAST_MODEL))
        self._designer.prepare(recipes)
        return has_searches and self.sweep is None and is_bound_by_python(problem)  # A sweep uses all cores itself.

    def _made_and_judged(self, recipes: Mapping[str, Recipe]) -> _Judged:
        """The `lineage` comes first. Meanwhile the others are made aside, first the linear rule for a student."""
        problem = self.problem
        here = lineage(recipes)
        others = [name for name in recipes if name not in here]
        others.sort(key=lambda name: recipes[name].family is not LinearRule)
        given = [recipe.given for recipe in recipes.values() if recipe.given]
        has_one_step = self.step and not self.step.table and any(recipe.teacher for recipe in recipes.values())
        pays = self._begin(recipes)
        with Aside(
            [problem, *problem.plants, *problem.task.stimuli, *given], lambda: problem.tracing_is_false
        ) as aside:

            def entry_of(name: str) -> Entry:
                return self._entry(name, recipes[name], designs[name](), self.assessor)

            designs: dict[str, Callable[[], Designed]] = {}
            design_of = partial(self._designer.make, recipes=recipes, designs=designs)
            designs |= {name: cache(partial(design_of, name)) for name in here}
            designs |= {name: aside.later(partial(design_of, name)) for name in others}
            one_step_rule = aside.later(self._one_step_rule if has_one_step else lambda: None)
            judging: dict[str, Callable[[], Entry]] = {}
            judging |= {name: partial(entry_of, name) for name in here if not recipes[name].is_yardstick}
            judging |= {name: aside.later(partial(entry_of, name)) for name in others}
            if pays and others and aside.start():
                self._expect({name: recipes[name] for name in here})
            made = {name: design() for name, design in designs.items()}
            on_one_step = one_step_rule()
            advance = self.stage(_SCORES)
            entries = {}
            for name, judge in judging.items():
                entries[name] = judge()
                advance(len(entries) / len(made))
        return _Judged(made, [entries[name] for name in judged(recipes)], on_one_step)

    @one_thread()
    def run(self, recipes: Mapping[str, Recipe], *, judge_first: bool = False) -> ComparisonResult:
        """Design and judge. The verdict is about the first controller if asked, or else the default subject."""
        with naming("[task]"):
            if noise := self.problem.noise_warning:
                warn(noise, NoiseWarning)
        rivals = judged(recipes)
        made, entries, one_step_rule = self._made_and_judged(recipes)
        student = next((recipe for recipe in recipes.values() if recipe.teacher), None)
        entries = [self._proved(entry) if entry.distillation else entry for entry in entries]
        # One that is refuted may no longer be the best.
        while (subject := entries[0] if judge_first else _default_subject(entries)).verdict.proof is None:
            self.stage(f"proof of {subject.name}")
            entries[entries.index(subject)] = self._proved(subject)
        yardstick = None
        for name in recipes.keys() - rivals.keys():
            laws = {entry.name: entry.controller for entry in entries}
            mpc = cast(MPC, made[name].controller)
            yardstick = Yardstick.measure(name, mpc, self.problem, laws, subject.largest, self.seed)
        return ComparisonResult(
            yardstick=yardstick,
            title=self.title,
            description=self.description,
            problem=self.problem,
            entries=entries,
            subject=subject,
            cases=self.cases,
            step=self.step_size,
            rmse_until=self._rmse_until,
            seed=self.seed,
            budget=self._designer.budget,
            units=self.units,
            one_step_rule=one_step_rule,
            source=self.step.source if self.step else "",
            notes=self._notes(any(recipe.given is None for recipe in recipes.values())),
            following=self.following,
            trade=self._designer.margin_trade_off(student, made[student.teacher].controller) if student else {},
        )
