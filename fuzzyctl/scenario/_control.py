"""A closed-loop scenario file."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypedDict

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from fuzzyctl._checks import finite
from fuzzyctl._jit import one_thread
from fuzzyctl.analysis import (
    Following,
    Plan,
    Proof,
    Score,
    Spec,
    Tolerance,
    evaluate,
    prove,
    rule_margins,
    score_on,
    sweep,
)
from fuzzyctl.design import (
    Distillation,
    LinearRule,
    SearchSpace,
    Tunable,
    Tuned,
    default_budget,
    distill,
    distill_one_step,
    tune,
)
from fuzzyctl.errors import FuzzyctlError, NoiseWarning
from fuzzyctl.formats import Table, construct, naming, validated
from fuzzyctl.loop import Controller, FuzzyController, Timing, Trace
from fuzzyctl.loop.channels import Channels
from fuzzyctl.report import of_model, requirements, with_proof
from fuzzyctl.report.comparison import Comparison, Entry, Units, subject_of
from fuzzyctl.report.control import control_page
from fuzzyctl.report.live_summary import Example
from fuzzyctl.report.model_notes import model_notes
from fuzzyctl.scenario._controllers import Recipe, read_recipes
from fuzzyctl.scenario._job import Heading, Job, Outcome, as_csv, trace_header, trace_rows
from fuzzyctl.scenario._logged_plant import PlantLog
from fuzzyctl.scenario._plants import read_plant
from fuzzyctl.task import Kind, Moves, Task
from fuzzyctl.task.problem import Problem


class StepTable(Table):
    """[step]: the single step that a report shows."""

    size: float
    rmse_until: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    source: str = ""
    table: list[float] = Field(default=[], max_length=12)


class _Units(Table):
    output: str | tuple[str, ...] = ""
    input: str | tuple[str, ...] = ""
    time: str = ""

    def of(self, channels: Channels) -> Units:
        """One unit serves all channels."""
        found = []
        for key, names in (("output", channels.outputs), ("input", channels.inputs)):
            given = getattr(self, key)
            found.append((given,) * len(names) if isinstance(given, str) else given)
            if len(found[-1]) != len(names):
                raise FuzzyctlError(f"[units] {key} needs one unit, or one for each of {', '.join(names)}.")
        outputs, inputs = found
        return Units(outputs[channels.tracked[0]], inputs[0], self.time, outputs, inputs)


class DesignTable(Table):
    """[design]: the effort and the filters that every controller gets."""

    budget: int | None = Field(default=None, ge=1, le=100_000_000)
    held_out: int = Field(default=400, ge=1, le=100_000)
    notches: int = Field(default=0, ge=0, le=16)
    reference_filter: bool = False
    margins: list[Annotated[float, Field(ge=0, lt=2)]] = Field(default=[], max_length=12)


class ControlFile(Heading):
    """The whole file. The tables that are left as dicts have readers of their own."""

    plant: dict[str, Any]
    task: dict[str, Any]
    controllers: dict[str, dict[str, Any]] = Field(default={}, max_length=64)
    timing: dict[str, Any] | None = None
    following: dict[str, Any] | None = None
    sweep: dict[str, Any] | None = None
    step: StepTable | None = None
    units: _Units = _Units()
    design: DesignTable = DesignTable()


class _Sweep(Table):
    cases: int = 1000
    settling_time: float = math.inf
    overshoot: float = math.inf
    uniform: dict[str, Any] = Field(default={})
    grid: dict[str, Any] = Field(default={})


class SweepSettings(TypedDict):
    """The arguments of `sweep` that a scenario gives."""

    spec: Spec
    cases: int
    uniform: Mapping[str, ArrayLike]
    grid: Mapping[str, ArrayLike]


def read_task(table: Mapping[str, Any], timing: Mapping[str, Any] | None, folder: Path) -> Task:
    """The task. Each of its `variants` is a table like [plant]."""
    with naming("[task]"):
        plain = {key: value for key, value in table.items() if key.lower() != "variants"}
        plain |= {k: [v] for k, v in plain.items() if k.lower() == "track" and isinstance(v, str)}
        with naming("moves"):
            plain |= {k: construct(Moves, v) for k, v in plain.items() if k.lower() == "moves" and isinstance(v, dict)}
        task = construct(Task, plain, without=("variants", "goals"))
        tables: Any = next((value for key, value in table.items() if key.lower() == "variants"), [])
        if not (isinstance(tables, list) and all(isinstance(variant, dict) for variant in tables)):
            raise FuzzyctlError("variants must be tables like [plant], each under the heading [[task.variants]].")
        task = replace(task, variants=tuple(read_plant(variant, folder, track=task.track) for variant in tables))
    with naming("[timing]"):
        return task if timing is None else replace(task, timing=construct(Timing, timing))


def _dotted(table: Mapping[str, Any]) -> dict[str, Any]:
    """TOML reads `plant.mass = ...` as a table within a table."""
    nested = {f"{key}.{k}": v for key, value in table.items() if isinstance(value, dict) for k, v in value.items()}
    return {key: value for key, value in table.items() if not isinstance(value, dict)} | nested


def read_sweep(table: Mapping[str, Any]) -> SweepSettings:
    """The [sweep] table."""
    given = validated(_Sweep, table)
    spec = Spec(settling_time=given.settling_time, overshoot=given.overshoot)
    return {"spec": spec, "cases": given.cases, "uniform": _dotted(given.uniform), "grid": _dotted(given.grid)}


_PLOTTED_SIZES = 120
PROOF_WORK = 2e10  # about five seconds
_MODEL = "model.json"


class _Made(NamedTuple):
    """A controller, and what its design left behind."""

    controller: Controller
    evaluations: int = 0
    tuned: Tuned | None = None
    distillation: Distillation | None = None


class ControlScenario:
    """Checks the whole file when built; `run` does the long work."""

    @one_thread()
    def __init__(self, document: Mapping[str, object], job: Job) -> None:
        self.file, self.job = validated(ControlFile, document), job
        task = self._asked = read_task(self.file.task, self.file.timing, job.folder)
        with naming("[plant]"):
            table = dict(self.file.plant)
            with naming("log"):
                self.learnt = validated(PlantLog, table.pop("log")).identified(job) if "log" in table else None
            self.plant = read_plant(table, job.folder, self.learnt.plant if self.learnt else None, task.track)
        with naming("[task]"):
            self.problem = Problem(self.plant, task)
        self.task, self.units = self.problem.task, self.file.units.of(self.problem.channels)
        with naming("[following]"):
            self.following = None if self.file.following is None else construct(Following, self.file.following)
        with naming("[sweep]"):
            self.sweep = read_sweep(self.file.sweep or {})
            if self.file.sweep:
                Plan(self.problem.plant, self.task, self.problem.reach, **self.sweep, seed=job.seed)
        self.recipes = read_recipes(self.file.controllers, self.problem, job.folder)
        self.model_files = [f"controllers/{name}.json" for name in self.recipes] + ([_MODEL] if self.learnt else [])
        self.step = self.file.step
        if self.task.steps and not self.step:
            self.step = StepTable(size=math.copysign(math.sqrt(math.prod(self.task.steps)), self.problem.largest()))
        if self.step and not all(finite("[step] size", size) for size in (self.step.size, *self.step.table)):
            raise FuzzyctlError("[step] size must not be 0.")
        if not self.step and any(recipe.origin == "one step" for recipe in self.recipes.values()):
            raise FuzzyctlError("distill_one_step needs a [step] table, or steps in the task.")
        self.rmse_until = min((self.step and self.step.rmse_until) or np.inf, self.task.duration)

    @property
    def budget(self) -> int:
        """Of every search. It falls if the plant's compiled copy is given up."""
        return self.file.design.budget or default_budget(self.problem)

    @cached_property
    def _one_step(self) -> Problem:
        """The single step, on the plant as it is."""
        assert self.step is not None
        size, direction = abs(self.step.size), int(np.sign(self.step.size))
        task = replace(
            self._asked, steps=(size, size), directions=(direction,), upsets=None, moves=None, retarget=False
        )
        task = replace(task, gain=(1, 1), load=0, noise=0, setpoints=None, variants=(), vary={}, timing=None)
        return Problem(self.problem.plant, task)

    def _tune(
        self, name: str, family: Tunable | FuzzyController | SearchSpace, problem: Problem, design: DesignTable
    ) -> Tuned:
        return tune(
            problem,
            family,
            problem.task,
            notches=design.notches,
            reference_filter=design.reference_filter,
            seed=self.job.seed,
            budget=self.budget,
            progress=self.job.stage(name),
            strict=False,
        )

    def _distill(self, name: str, recipe: Recipe, made: Mapping[str, _Made]) -> Distillation:
        teacher = made[recipe.teacher]
        linear = [other.tuned for key, other in made.items() if self.recipes[key].family is LinearRule and other.tuned]
        return distill(
            self.problem,
            teacher.controller,
            self.task,
            max_rules=recipe.max_rules,
            clusterer=recipe.clusterer,
            n_cases=self.file.design.held_out,
            seed=self.job.seed,
            budget=self.budget,
            progress=self.job.stage(name),
            strict=False,
            linear=linear[0] if linear and teacher.tuned else None,  # A given teacher may have other filters.
            contrast=True,
            proof_work=PROOF_WORK,
        )

    def _make(self, name: str, recipe: Recipe, made: Mapping[str, _Made]) -> _Made:
        if recipe.given is not None:
            return _Made(recipe.given)
        if recipe.teacher:
            done = self._distill(name, recipe, made)
            return _Made(done.controller, done.evaluations, distillation=done)
        assert recipe.family is not None
        if recipe.origin == "one step" and self.step and not isinstance(recipe.family, FuzzyController):
            # The paper's rules read only e and de, so its teacher must do with those.
            space = recipe.family.search_space(replace(self._one_step.scales, signals=("e", "de")))
            tuned = self._tune(name, space, self._one_step, DesignTable())
            return _Made(distill_one_step(self.problem.plant, tuned.controller, self.step.size), tuned.evaluations)
        tuned = self._tune(name, recipe.family, self.problem, self.file.design)
        return _Made(tuned.controller, tuned.evaluations, tuned)

    def _on_variants(self, law: Controller, step: float) -> Score:
        variant, gain = (a.ravel() for a in np.meshgrid(np.arange(self.problem.n_named), self.task.gain))
        cases = self.problem.steps(step, variant=variant, gain=gain, noise=self.task.noise, seed=np.arange(gain.size))
        return score_on(self.problem, law, cases, self.task.timing)

    @cached_property
    def example_cases(self) -> dict[str, Example]:
        """The cases that a report shows, by the names of `Entry.examples`."""
        task = self.task
        cases: dict[str, tuple[float | None, Kind]] = {}
        if self.step:
            cases["step"] = self.step.size, Kind.STEP
        if task.steps:
            cases["largest_step"] = None, Kind.STEP
        if task.upsets:
            cases["upset"] = task.upsets[1], Kind.UPSET
        if task.moves:
            cases["move"] = None, Kind.MOVE
        found, channels = {}, self.problem.channels
        for name, (size, kind) in cases.items():
            count = len(channels.inputs if kind is Kind.UPSET else channels.tracked)
            for channel in range(count):
                own = self.problem.largest(kind, channel) if size is None else size
                found[f"{name}_{channel + 1}" if channel else name] = Example(own, kind, channel)
        return found

    def examples(self, law: Controller, proof: Proof | None = None) -> dict[str, Trace]:
        """A controller's runs in those cases, and in a proof's counterexample."""
        found = {name: self.problem.response(law, *case) for name, case in self.example_cases.items()}
        if proof and proof.counterexample:
            found["counterexample"] = proof.counterexample.trace(law)
        return found

    def _trade(self, made: Mapping[str, _Made]) -> dict[float, tuple[Score, Score]]:
        """The first distillation again, for each of [design] margins."""
        recipe, found = next((recipe for recipe in self.recipes.values() if recipe.teacher), None), {}
        for margin in sorted(self.file.design.margins) if recipe else ():
            assert recipe is not None
            scores = distill(
                self.problem,
                made[recipe.teacher].controller,
                replace(self.task, margin=margin),
                max_rules=recipe.max_rules,
                n_cases=self.file.design.held_out,
                seed=self.job.seed,
                budget=self.budget,
                progress=self.job.stage(f"margin {margin:g}"),
                strict=False,
                proof_work=0,
            ).scores
            found[margin] = scores["linear"], scores["refined"]
        return found

    def _entry(self, name: str, recipe: Recipe, made: _Made, *, is_swept: bool = True) -> Entry:
        """A controller, with every test of it."""
        problem, task, law, seed = self.problem, self.task, made.controller, self.job.seed
        if made.distillation:
            score = made.distillation.scores["refined"]
        else:
            score = evaluate(problem, law, task, n_cases=self.file.design.held_out, seed=seed)
        tolerance, swept = Tolerance.measure(problem, law, diverges=score.any_diverged), None
        if is_swept and self.file.sweep is not None:
            swept = sweep(problem, law, task, **self.sweep, seed=seed)
        examples, metrics, by_size = self.examples(law), None, None
        if step := examples.get("step"):
            metrics = replace(problem.metrics(step), rmse=problem.metrics(step.until(self.rmse_until)).rmse)
        if task.steps:
            direction = np.sign(problem.largest())
            sizes = direction * np.geomspace(*task.steps, _PLOTTED_SIZES)
            by_size = score_on(problem, law, problem.steps(sizes, variant=problem.roomiest(direction)))
        return Entry(
            name=name,
            origin=recipe.origin,
            about=recipe.about,
            controller=law,
            score=score,
            tolerance=tolerance,
            requirements=[*of_model(problem.plant), *requirements(task, score, tolerance, swept)],
            examples=examples,
            metrics=metrics,
            by_size=by_size,
            evaluations=made.evaluations,
            distillation=made.distillation,
            teacher=recipe.teacher,
            published=recipe.published,
            rule_margins=rule_margins(problem.points, law) if made.distillation and tolerance.margins else (),
            by_step={size: self._on_variants(law, size) for size in (self.step.table if self.step else ())},
            following=self.following.errors(problem, law, seed) if self.following else None,
            sweep=swept,
        )

    def _proved(self, entry: Entry) -> Entry:
        """With its proof, which a distillation has made already."""
        if entry.distillation:
            proof = entry.distillation.proof
        else:
            proof = prove(self.problem, entry.controller, self.task, seconds=np.inf, work=PROOF_WORK)
        examples = self.examples(entry.controller, proof) if proof.counterexample else entry.examples
        return replace(entry, proof=proof, examples=examples, requirements=with_proof(entry.requirements, proof))

    def _one_step_rule(self) -> Entry | None:
        """Where the file names a step, what a linear law can do on that step alone."""
        if not self.file.step or self.file.step.table or not any(recipe.teacher for recipe in self.recipes.values()):
            return None
        name, recipe = "linear, this step", Recipe("tuned", "Tuned on the single step.", family=LinearRule)
        tuned = self._tune(name, LinearRule, self._one_step, self.file.design)
        return self._entry(name, recipe, _Made(tuned.controller, tuned.evaluations), is_swept=False)

    def _notes(self) -> list[str]:
        """What limits the result, beside the figures."""
        notes = [*model_notes(self.problem), *([self.learnt.note] if self.learnt else [])]
        if self.problem.fast(0).kernel is None and any(recipe.given is None for recipe in self.recipes.values()):
            why = (
                "A compiled copy departed from the plant"
                if self.problem.copies_differ
                else "The plant could not be compiled"
            )
            notes.append(f"{why}, so tuning ran on its own code, and was brief. See the manual's page on plugins.")
        return notes

    def _compare(self) -> Comparison:
        made: dict[str, _Made] = {}
        for name, recipe in self.recipes.items():
            done = self._make(name, recipe, made)
            made[name] = done._replace(controller=recipe.finished(done.controller))
        one_step_rule, entries, advance = self._one_step_rule(), [], self.job.stage("scores and margins")
        for name, recipe in self.recipes.items():
            entries.append(self._entry(name, recipe, made[name]))
            advance(len(entries) / len(made))
        entries = [self._proved(entry) if entry.distillation else entry for entry in entries]
        while (subject := subject_of(entries)).proof is None:  # One that is refuted may no longer be the best.
            self.job.stage(f"proof of {subject.name}")
            entries[entries.index(subject)] = self._proved(subject)
        return Comparison(
            title=self.file.title or self.job.name,
            description=self.file.description,
            problem=self.problem,
            entries=entries,
            step=self.step.size if self.step else None,
            rmse_until=self.rmse_until,
            seed=self.job.seed,
            budget=self.budget,
            units=self.units,
            one_step_rule=one_step_rule,
            source=self.step.source if self.step else "",
            notes=self._notes(),
            following=self.following,
            trade=self._trade(made),
        )

    @one_thread()
    def run(self) -> Outcome:
        """Design, score and report."""
        with naming("[task]"):
            if noise := self.problem.noise_warning:
                warnings.warn(noise, NoiseWarning, stacklevel=1)
        comparison = self._compare()
        self.job.stage("report")
        rows = (
            (entry.name, case, *row)
            for entry in comparison.entries
            for case, trace in entry.examples.items()
            for row in trace_rows(trace)
        )
        controllers = {f"controllers/{entry.name}.json": entry.controller for entry in comparison.entries}
        return Outcome(
            control_page(comparison),
            comparison.results(),
            as_csv(["controller", "case", *trace_header(self.problem.channels)], rows),
            {**controllers, _MODEL: self.plant} if self.learnt else controllers,
        )
