"""A closed-loop scenario: make every controller, score them on the same cases, and report."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from fuzzyctl import plugins
from fuzzyctl._checks import finite
from fuzzyctl.design import Cases, Following, Plan, Problem, Task, distill, distill_one_step, evaluate, sweep, tune
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats import Table, construct, naming, validated
from fuzzyctl.loop import Controller, Metrics
from fuzzyctl.report import Comparison, Entry, Tolerance, control_page
from fuzzyctl.scenario._controllers import Recipe, read_recipes
from fuzzyctl.scenario._job import Heading, Job, Outcome, as_csv, trace_rows
from fuzzyctl.scenario._plants import read_plant
from fuzzyctl.scenario._tasks import read_sweep, read_task


class _Step(Table):
    size: float
    rmse_until: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    source: str = ""
    table: list[float] = Field(default=[], max_length=12)


class _Units(Table):
    output: str = ""
    input: str = ""


class _Design(Table):
    budget: int | None = Field(default=None, ge=1, le=100_000_000)
    held_out: int = Field(default=400, ge=1, le=100_000)
    notches: int = Field(default=0, ge=0, le=16)
    reference_filter: bool = False


class _File(Heading):
    plant: dict[str, Any]
    task: dict[str, Any]
    controllers: dict[str, dict[str, Any]] = Field(default={}, max_length=64)
    timing: dict[str, Any] | None = None
    following: dict[str, Any] | None = None
    sweep: dict[str, Any] | None = None
    step: _Step | None = None
    units: _Units = _Units()
    design: _Design = _Design()


class ControlScenario:
    """Checks the whole file when built; `run` does the long work."""

    def __init__(self, document: Mapping[str, Any], job: Job) -> None:
        self.file, self.job = validated(_File, document), job
        with naming("[plant]"):
            self.plant = read_plant(self.file.plant, job.folder)
        task = read_task(self.file.task, self.file.timing, job.folder)
        with naming("[task]"):
            self.problem = Problem(self.plant, task)
        with naming("[following]"):
            self.following = None if self.file.following is None else construct(Following, self.file.following)
        with naming("[sweep]"):
            self.sweep = read_sweep(self.file.sweep or {})
            idle = plugins.find("controllers", "PID")(dt=self.plant.dt, kp=0.0)  # Only the values are checked here.
            Plan(self.plant, idle, self.problem.task, **self.sweep, seed=job.seed)
        self.task, self.budget = self.problem.task, self.file.design.budget or self.problem.budget
        self.recipes = read_recipes(self.file.controllers, self.problem, job.folder)
        self.model_files = [f"controllers/{name}.json" for name in self.recipes]
        step = self.file.step or _Step(size=self.task.directions[0] * float(np.sqrt(np.prod(self.task.steps))))
        if not all(finite("[step] size", size) for size in (step.size, *step.table)):
            raise FuzzyctlError("[step] size must not be 0.")
        self.step, self.rmse_until = step.size, min(step.rmse_until or np.inf, self.task.duration)
        self.table = step.table
        ideal: dict[str, Any] = {"gain": (1, 1), "load": 0, "noise": 0, "variants": (), "vary": {}, "timing": None}
        self.one_step = replace(self.task, steps=(abs(step.size),) * 2, directions=(int(np.sign(step.size)),), **ideal)

    def _entry(self, name: str, recipe: Recipe, controller: Controller, **more: Any) -> Entry:
        trace = self.problem.traces(controller, Cases.nominal([self.step]))[0]
        metrics = replace(self.problem.metrics(trace), rmse=trace.until(self.rmse_until).metrics().rmse)
        score = evaluate(self.problem, controller, self.task, n_cases=self.file.design.held_out, seed=self.job.seed)
        return Entry(
            name, recipe.origin, recipe.about, controller, score, trace, metrics, published=recipe.published, **more
        )

    def _make(self, name: str, recipe: Recipe, made: Mapping[str, Entry], task: Task) -> Entry:
        if recipe.given is not None:
            return self._entry(name, recipe, recipe.given)
        design = self.file.design
        effort: dict[str, Any] = {"seed": self.job.seed, "budget": self.budget, "progress": self.job.stage(name)}
        if recipe.teacher:
            teacher = made[recipe.teacher].controller
            effort |= {"max_rules": recipe.max_rules, "clusterer": recipe.clusterer, "n_cases": design.held_out}
            done = distill(self.problem, teacher, task, **effort)
            more = {"evaluations": done.evaluations, "distillation": done, "teacher": recipe.teacher}
            return self._entry(name, recipe, done.controller, **more)
        if recipe.origin != "one step":
            effort |= {"notches": design.notches, "reference_filter": design.reference_filter}
        tuned = tune(self.problem, recipe.family, task, **effort)
        controller = tuned.controller
        if recipe.origin == "one step":
            controller = distill_one_step(self.plant, controller, self.step)
        return self._entry(name, recipe, controller, evaluations=tuned.evaluations)

    def _on_variants(self, controller: Controller, step: float) -> list[Metrics]:
        variant, gain = (a.ravel() for a in np.meshgrid(np.arange(self.problem.n_named), self.task.gain))
        cases = Cases.nominal(np.full(gain.size, step))._replace(variant=variant, gain=gain, seed=np.arange(gain.size))
        return [self.problem.metrics(trace) for trace in self.problem.traces(controller, cases)]

    def _tested(self, entry: Entry) -> Entry:
        """The entry, with how much it tolerates."""
        law, seed = entry.controller, self.job.seed
        return replace(
            entry,
            tolerance=Tolerance.measure(self.problem, law),
            by_step={step: self._on_variants(law, step) for step in self.table},
            following=self.following.errors(self.problem, law, seed) if self.following else None,
            sweep=None if self.file.sweep is None else sweep(self.plant, law, self.task, **self.sweep, seed=seed),
        )

    def _notes(self) -> list[str]:
        """What limits the result, beside the figures."""
        notes, ends = [], self.problem.start + self.task.steps[1] * np.array(self.task.directions)
        for low, high in getattr(self.plant, "covered", ()):
            if ends.min() < low or ends.max() > high:
                notes.append(
                    f"The task takes the output to {' and '.join(f'{end:.4g}' for end in ends)}, outside the range "
                    f"that the model's log covers ({low:.4g} to {high:.4g}). There the model is a guess."
                )
        if len(self.task.directions) == 1 and "directions" not in self.file.task:
            notes.append(f"The actuator allows only steps {'up' if self.task.directions[0] > 0 else 'down'}wards.")
        if self.problem.plant.kernel is None:
            notes.append("The plant could not be compiled, so tuning was brief. See the manual's page on plugins.")
        return notes

    def _compare(self) -> Comparison:
        made: dict[str, Entry] = {}
        for name, recipe in self.recipes.items():
            made[name] = self._make(name, recipe, made, self.one_step if recipe.origin == "one step" else self.task)
        student = next((recipe for recipe in self.recipes.values() if recipe.teacher), None)
        one_step_rule = None
        if student and self.file.step and not self.table:
            one_step_rule = self._make(
                "linear, this step", replace(student, max_rules=1, published={}), made, self.one_step
            )
        entries, advance = [], self.job.stage("margins and sweeps")
        for entry in made.values():
            entries.append(self._tested(entry))
            advance(len(entries) / len(made))
        return Comparison(
            self.file.title or self.job.name,
            self.file.description,
            self.problem,
            entries,
            self.step,
            self.rmse_until,
            self.job.seed,
            self.budget,
            one_step_rule,
            self.file.step.source if self.file.step else "",
            self.file.units.output,
            self.file.units.input,
            self._notes(),
            self.following,
        )

    def run(self) -> Outcome:
        """Design, score and report."""
        comparison = self._compare()
        self.job.stage("report")
        cases = Cases.nominal([self.task.directions[0] * self.task.steps[1]])
        largest = [self.problem.traces(entry.controller, cases)[0] for entry in comparison.entries]
        rows = (
            (entry.name, case, *row)
            for entry, big in zip(comparison.entries, largest, strict=True)
            for case, trace in (("step", entry.step), ("largest_step", big))
            for row in trace_rows(trace)
        )
        return Outcome(
            control_page(comparison, largest),
            comparison.results(),
            as_csv(["controller", "case", "t", "r", "y", "u"], rows),
            {f"controllers/{entry.name}.json": entry.controller for entry in comparison.entries},
        )
