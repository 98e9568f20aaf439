"""The whole pipeline: make every controller, judge them all on the same cases, and report."""

import math
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

import numpy as np
from pydantic import Field

from fuzzyctl._checks import finite, whole
from fuzzyctl._jit import one_thread
from fuzzyctl.analysis import Following, Proof, Score, Spec
from fuzzyctl.analysis.score import score_on
from fuzzyctl.analysis.stability_margins import rule_margins
from fuzzyctl.analysis.sweep_plan import Plan
from fuzzyctl.analysis.verdict import PROOF_WORK, Assessor, SweepSettings, with_proof
from fuzzyctl.design import (
    Distillation,
    LinearRule,
    SearchSpace,
    Tunable,
    Tuned,
    distill,
    distill_one_step,
    tune,
)
from fuzzyctl.design.trials import default_budget
from fuzzyctl.errors import ExportWarning, FuzzyctlError, NoiseWarning
from fuzzyctl.formats.files import PathLike, naming
from fuzzyctl.formats.saved_json import to_json
from fuzzyctl.formats.validation import Table, validated
from fuzzyctl.loop import Controller, FuzzyController, Trace
from fuzzyctl.loop.simulation import PlantLike
from fuzzyctl.report.comparison import Comparison, Entry, ShownCase, Units
from fuzzyctl.report.control import control_page
from fuzzyctl.report.control_figures import response_figure
from fuzzyctl.report.model_notes import model_notes
from fuzzyctl.scenario._folder import Destination
from fuzzyctl.scenario._job import Job, Outcome, Stages, as_csv, silent, trace_header, trace_rows
from fuzzyctl.scenario._recipes import Contender, Recipe, default_recipes, recipe_of
from fuzzyctl.task import Kind, Task
from fuzzyctl.task.problem import Problem

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOTTED_SIZES = 120
_LONGEST_NAME = 64


def controller_file(name: str) -> str:
    """Where a controller is saved among the results. What a file's name may not hold becomes _."""
    stem = re.sub(r"^-|[^\w-]", "_", name)[:_LONGEST_NAME]
    return f"controllers/{stem}.json"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ComparisonResult(Comparison):
    """What `compare` and `run` found."""

    def plot(self) -> "Figure":
        """Draw every controller's response to the task's largest step, upset and move.

        Returns
        -------
        A matplotlib figure, with a column for each case and a row for each output and each command.
        """
        return response_figure(self)

    def outcome(self) -> Outcome:
        """The report, the figures, the traces and the controllers, before they are written."""
        rows = (
            (entry.name, case, *row)
            for entry in self.entries
            for case, trace in entry.examples.items()
            for row in trace_rows(trace)
        )
        traces = as_csv(["controller", "case", *trace_header(self.problem.channels)], rows)
        controllers = {controller_file(name): controller for name, controller in self.controllers.items()}
        return Outcome(control_page(self), self.results(), traces, controllers)

    def save(self, folder: PathLike) -> Path:
        """Write what `fuzzyctl run --out` does: report.html, results.json, traces.csv and controllers/NAME.json.

        No file of yours is replaced, and earlier results with other controllers move to a folder `earlier-N`.
        A controller of a class that no file can hold is left out, with an `ExportWarning`.

        Returns
        -------
        The folder.
        """
        outcome = self.outcome()
        models = dict(outcome.models)
        for name, controller in self.controllers.items():
            try:
                to_json(controller)
            except FuzzyctlError as error:
                del models[controller_file(name)]
                warnings.warn(f"the controller {name} is left out: {error}", ExportWarning, stacklevel=2)
        job = Job("comparison", Path(), self.seed, None, silent)
        destination = Destination(job, Path(folder), list(models), way_out="choose another folder")
        destination.check()
        return destination.write(replace(outcome, models=models).files(job))


class StepSettings(Table):
    """[step]: the single step that a report shows."""

    size: float
    rmse_until: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    source: str = ""
    table: list[float] = Field(default=[], max_length=12)


class DesignSettings(Table):
    """[design]: the effort and the filters that every controller gets."""

    budget: int | None = Field(default=None, ge=1, le=100_000_000)
    held_out: int = Field(default=400, ge=1, le=100_000)
    notches: int = Field(default=0, ge=0, le=16)
    reference_filter: bool = False
    margins: list[Annotated[float, Field(ge=0, lt=2)]] = Field(default=[], max_length=12)


class _Made(NamedTuple):
    """A controller, and what its design left behind."""

    controller: Controller
    evaluations: int = 0
    tuned: Tuned | None = None
    distillation: Distillation | None = None


def _default_subject(entries: Sequence[Entry]) -> Entry:
    """The first distilled controller, or else the best."""
    distilled = [entry for entry in entries if entry.origin == "distilled"]
    return distilled[0] if distilled else min(entries, key=Entry.rank)


@dataclass(kw_only=True)
class Study:
    """The settings of a comparison, which are checked at once. `run` does the long work.

    Attributes
    ----------
    asked : the task as it was given, before the problem took in what is feasible and what a model adds
    step : the single step, if the user names one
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
        self.shown_step = self.step
        if problem.task.steps and not self.step:
            size = math.copysign(math.sqrt(math.prod(problem.task.steps)), problem.largest())
            self.shown_step = StepSettings(size=size)
        if self.step and not all(finite("[step] size", size) for size in (self.step.size, *self.step.table)):
            raise FuzzyctlError("[step] size must not be 0.")
        self._rmse_until = min((self.step and self.step.rmse_until) or np.inf, problem.task.duration)
        if self.sweep is not None:
            with naming("[sweep]"):
                self.sweep_plan(self.sweep)

    def sweep_plan(self, settings: SweepSettings) -> Plan:
        """The cases of a sweep."""
        problem = self.problem
        given: SweepSettings = {"spec": Spec(), "uniform": {}, "grid": {}, "cases": 1000, **settings}
        return Plan(problem.plant, problem.task, problem.reach, **given, seed=self.seed)

    @property
    def budget(self) -> int:
        """Of every search. It falls if the plant's compiled copy is given up."""
        return self.design.budget or default_budget(self.problem)

    @cached_property
    def cases(self) -> dict[str, ShownCase]:
        """The cases that a report shows, by the names of `Entry.examples`."""
        task = self.problem.task
        channels = self.problem.channels
        kinds: dict[str, tuple[float | None, Kind]] = {}
        if self.shown_step:
            kinds["step"] = self.shown_step.size, Kind.STEP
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
        return found

    def examples(self, controller: Controller, proof: Proof | None = None) -> dict[str, Trace]:
        """A controller's runs in those cases, and in a proof's counterexample."""
        found = {name: self.problem.response(controller, *case) for name, case in self.cases.items()}
        if proof and proof.counterexample:
            found["counterexample"] = proof.counterexample.trace(controller)
        return found

    @cached_property
    def _one_step(self) -> Problem:
        """The single step, on the plant as it is."""
        assert self.shown_step is not None
        size = self.shown_step.size
        task = replace(self.asked, steps=(abs(size), abs(size)), directions=(int(np.sign(size)),), setpoints=None)
        task = replace(task, upsets=None, moves=None, retarget=False)
        task = replace(task, gain=(1, 1), load=0, noise=0, variants=(), vary={}, timing=None)
        return Problem(self.problem.plant, task)

    def _tune(
        self, name: str, family: Tunable | FuzzyController | SearchSpace, problem: Problem, design: DesignSettings
    ) -> Tuned:
        return tune(
            problem,
            family,
            problem.task,
            notches=design.notches,
            reference_filter=design.reference_filter,
            seed=self.seed,
            budget=self.budget,
            progress=self.stage(name),
            strict=False,
        )

    def _distill(self, name: str, recipe: Recipe, teacher: _Made, linear: Tuned | None) -> Distillation:
        return distill(
            self.problem,
            teacher.controller,
            self.problem.task,
            max_rules=recipe.max_rules,
            clusterer=recipe.clusterer,
            n_cases=self.design.held_out,
            seed=self.seed,
            budget=self.budget,
            progress=self.stage(name),
            strict=False,
            linear=linear if teacher.tuned else None,  # A given teacher may have other filters.
            contrast=True,
            proof_work=PROOF_WORK,
        )

    def _make(self, name: str, recipe: Recipe, made: Mapping[str, _Made], linear: Tuned | None) -> _Made:
        if recipe.given is not None:
            return _Made(recipe.given)
        if recipe.teacher:
            done = self._distill(name, recipe, made[recipe.teacher], linear)
            return _Made(done.controller, done.evaluations, distillation=done)
        assert recipe.family is not None
        if recipe.origin == "one step":
            assert self.shown_step and not isinstance(recipe.family, FuzzyController | SearchSpace)
            # The paper's rules read only e and de, so its teacher must do with those.
            space = recipe.family.search_space(replace(self._one_step.scales, signals=("e", "de")))
            tuned = self._tune(name, space, self._one_step, DesignSettings())
            rules = distill_one_step(self.problem.plant, tuned.controller, self.shown_step.size)
            return _Made(rules, tuned.evaluations)
        tuned = self._tune(name, recipe.family, self.problem, self.design)
        return _Made(tuned.controller, tuned.evaluations, tuned)

    def _make_all(self, recipes: Mapping[str, Recipe]) -> dict[str, _Made]:
        made: dict[str, _Made] = {}
        linear = None
        for name, recipe in recipes.items():
            done = self._make(name, recipe, made, linear)
            made[name] = done._replace(controller=recipe.finished(done.controller))
            if recipe.family is LinearRule:
                linear = linear or done.tuned
        return made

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

    def _entry(self, name: str, recipe: Recipe, made: _Made, assessor: Assessor) -> Entry:
        """A controller, with every test of it but the proof."""
        problem = self.problem
        controller = made.controller
        score = made.distillation.scores["refined"] if made.distillation else assessor.score(controller)
        verdict = assessor.simulated(controller, score)
        examples = self.examples(controller)
        metrics = None
        if step := examples.get("step"):
            metrics = replace(problem.metrics(step), rmse=problem.metrics(step.until(self._rmse_until)).rmse)
        has_rule_margins = made.distillation and verdict.robustness.margins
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
            rule_margins=rule_margins(problem.points, controller) if has_rule_margins else (),
            by_step={size: self._on_variants(controller, size) for size in (self.step.table if self.step else ())},
            following=self.following.errors(problem, controller, self.seed) if self.following else None,
        )

    def _proved(self, entry: Entry) -> Entry:
        """With its proof, which a distillation has made already."""
        proof = entry.distillation.proof if entry.distillation else self.assessor.proof(entry.controller)
        examples = self.examples(entry.controller, proof) if proof.counterexample else entry.examples
        return replace(entry, verdict=with_proof(entry.verdict, proof), examples=examples)

    def _one_step_rule(self) -> Entry | None:
        """Where the user names a step, what a linear law can do on that step alone."""
        if not self.step or self.step.table:
            return None
        name = "linear, this step"
        recipe = Recipe("tuned", "Tuned on the single step.", family=LinearRule)
        tuned = self._tune(name, LinearRule, self._one_step, self.design)
        return self._entry(name, recipe, _Made(tuned.controller, tuned.evaluations), replace(self.assessor, sweep=None))

    def _trade(self, recipe: Recipe, teacher: Controller) -> dict[float, tuple[Score, Score]]:
        """A distillation again, for each of the design's margins."""
        found = {}
        for margin in sorted(self.design.margins):
            scores = distill(
                self.problem,
                teacher,
                replace(self.problem.task, margin=margin),
                max_rules=recipe.max_rules,
                n_cases=self.design.held_out,
                seed=self.seed,
                budget=self.budget,
                progress=self.stage(f"margin {margin:g}"),
                strict=False,
                proof_work=0,
            ).scores
            found[margin] = scores["linear"], scores["refined"]
        return found

    def _notes(self, has_tuned: bool) -> list[str]:
        notes = [*model_notes(self.problem), *self.notes]
        if has_tuned and self.problem.fast(0).kernel is None:
            why = "The plant could not be compiled"
            if self.problem.tracing_is_false:
                why = "A compiled copy departed from the plant"
            notes.append(f"{why}, so tuning ran on its own code, and was brief. See the manual's page on plugins.")
        return notes

    @one_thread()
    def run(self, recipes: Mapping[str, Recipe], *, judge_first: bool = False) -> ComparisonResult:
        """Design and judge. The verdict is about the first controller if asked, or else the default subject."""
        with naming("[task]"):
            if noise := self.problem.noise_warning:
                warnings.warn(noise, NoiseWarning, stacklevel=1)
        made = self._make_all(recipes)
        student = next((recipe for recipe in recipes.values() if recipe.teacher), None)
        one_step_rule = self._one_step_rule() if student else None
        advance = self.stage("scores and margins")
        entries: list[Entry] = []
        for name, recipe in recipes.items():
            entries.append(self._entry(name, recipe, made[name], self.assessor))
            advance(len(entries) / len(made))
        entries = [self._proved(entry) if entry.distillation else entry for entry in entries]
        # One that is refuted may no longer be the best.
        while (subject := entries[0] if judge_first else _default_subject(entries)).verdict.proof is None:
            self.stage(f"proof of {subject.name}")
            entries[entries.index(subject)] = self._proved(subject)
        return ComparisonResult(
            title=self.title,
            description=self.description,
            problem=self.problem,
            entries=entries,
            subject=subject,
            cases=self.cases,
            step=self.shown_step.size if self.shown_step else None,
            rmse_until=self._rmse_until,
            seed=self.seed,
            budget=self.budget,
            units=self.units,
            one_step_rule=one_step_rule,
            source=self.step.source if self.step else "",
            notes=self._notes(any(recipe.given is None for recipe in recipes.values())),
            following=self.following,
            trade=self._trade(student, made[student.teacher].controller) if student else {},
        )


def _study(problem: Problem, task: Task, seed: int, sweep: SweepSettings | None, **design: object) -> Study:
    channels = problem.channels
    return Study(
        problem=problem,
        asked=task,
        title="Comparison of controllers",
        units=Units(outputs=[""] * len(channels.outputs), inputs=[""] * len(channels.inputs)),
        design=validated(DesignSettings, design),
        sweep=sweep,
        seed=seed,
    )


def _check_names(controllers: object) -> None:
    if not isinstance(controllers, Mapping) or not controllers:
        raise FuzzyctlError('give the controllers by name, such as {"mine": controller, "pid": PID}.')
    files: dict[str, str] = {}
    for name in controllers:
        if not isinstance(name, str) or not name:
            raise FuzzyctlError(f"the name of a controller must be text, not {name!r}.")
        if (other := files.setdefault(controller_file(name).lower(), name)) != name:
            raise FuzzyctlError(f"{other!r} and {name!r} would be saved in the same file; give names that differ more.")


@one_thread()
def compare(
    plant: PlantLike,
    controllers: Mapping[str, Contender],
    task: Task,
    *,
    budget: int | None = None,
    n_cases: int = 400,
    notches: int = 0,
    reference_filter: bool = False,
    sweep: SweepSettings | None = None,
    seed: int = 0,
    dt: float | None = None,
) -> ComparisonResult:
    """Judge some controllers on the same cases of a task. The verdict is about the first.

    Parameters
    ----------
    plant : a `Plant` or a python-control system
    controllers : by name. A `Controller` or a linear python-control system is taken as it is. A class, such as `PID`,
        or a `SearchSpace` is tuned on the task first.
    budget, notches, reference_filter : as in `tune`, for each one that is tuned
    n_cases, sweep : as in `assess`
    seed : of the searches and of the held-out cases
    dt : the sample time in seconds, needed only if neither the plant nor any controller has one

    Returns
    -------
    A `ComparisonResult`, with `passed`, `verdict`, `controllers`, `table`, `plot()` and `save(folder)`.

    Examples
    --------
    >>> import control
    >>> from fuzzyctl.controllers import PID
    >>> laws = {"fast": PID(2.0, 0.4, dt=0.1), "slow": PID(1.0, 0.2, dt=0.1)}
    >>> result = compare(control.tf(2, [5, 1]), laws, Task(steps=(1, 2), duration=20, settling_time=8), n_cases=20)
    >>> result.table["passed"].to_dict()
    {'fast': True, 'slow': False}
    """
    _check_names(controllers)
    problem = Problem.of(plant, task, dt, controllers.values())
    held_out = whole("n_cases", n_cases)
    study = _study(
        problem, task, seed, sweep, budget=budget, held_out=held_out, notches=notches, reference_filter=reference_filter
    )
    recipes = {}
    for name, contender in controllers.items():
        with naming(name):
            recipes[name] = recipe_of(contender, problem)
    return study.run(recipes, judge_first=True)


@one_thread()
def run(
    plant: PlantLike,
    task: Task,
    *,
    budget: int | None = None,
    n_cases: int = 400,
    notches: int = 0,
    reference_filter: bool = False,
    sweep: SweepSettings | None = None,
    seed: int = 0,
    dt: float | None = None,
) -> ComparisonResult:
    """Design a few fuzzy rules for a plant and compare them with PID, as a scenario without controllers does.

    It tunes "pid_tuned", "linear_tuned" and "pd_flc", and distils the last into "distilled", which gets the verdict.
    A process loop also gets the PIDs of SIMC and AMIGO, and a gain-scheduled one if its gain varies.

    Parameters
    ----------
    plant : a `Plant` or a python-control system
    budget, n_cases, notches, reference_filter, sweep, seed : as in `compare`
    dt : the sample time in seconds, for a continuous python-control system

    Returns
    -------
    A `ComparisonResult`, with `passed`, `verdict`, `controllers`, `table`, `plot()` and `save(folder)`.

    Examples
    --------
    >>> import control
    >>> result = run(control.tf(2, [5, 1]), Task(steps=(1, 2), duration=10), dt=0.25, budget=300, n_cases=10)
    >>> list(result.controllers)
    ['pid_tuned', 'linear_tuned', 'pd_flc', 'distilled']
    """
    problem = Problem.of(plant, task, dt)
    held_out = whole("n_cases", n_cases)
    study = _study(
        problem, task, seed, sweep, budget=budget, held_out=held_out, notches=notches, reference_filter=reference_filter
    )
    return study.run(default_recipes(problem))
