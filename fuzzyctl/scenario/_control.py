"""A closed-loop scenario: make every controller, score them on the same cases, and report."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from fuzzyctl._checks import finite
from fuzzyctl.design import BUDGET, Cases, Problem, Task, distill, distill_one_step, evaluate, tune
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats import Table, construct, naming, validated
from fuzzyctl.loop import Controller
from fuzzyctl.report import Comparison, Entry, control_page
from fuzzyctl.scenario._controllers import Recipe, read_recipes
from fuzzyctl.scenario._job import Heading, Job, Outcome, as_csv
from fuzzyctl.scenario._plants import read_plant


class _Step(Table):
    size: float
    rmse_until: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    source: str = ""


class _Units(Table):
    output: str = ""
    input: str = ""


class _Design(Table):
    budget: int = Field(default=BUDGET, ge=1, le=100_000_000)
    held_out: int = Field(default=400, ge=1, le=100_000)


class _File(Heading):
    plant: dict[str, Any]
    task: dict[str, Any]
    controllers: dict[str, dict[str, Any]] = Field(default={}, max_length=64)
    step: _Step | None = None
    units: _Units = _Units()
    design: _Design = _Design()


class ControlScenario:
    """Checks the whole file when built; `run` does the long work."""

    def __init__(self, document: Mapping[str, Any], job: Job) -> None:
        self.file, self.job = validated(_File, document), job
        with naming("[plant]"):
            self.plant = read_plant(self.file.plant)
        with naming("[task]"):
            self.task = construct(Task, self.file.task)
            self.problem = Problem(self.plant, self.task)
        self.recipes = read_recipes(self.file.controllers, self.plant, job.folder)
        step = self.file.step or _Step(size=self.task.directions[0] * float(np.sqrt(np.prod(self.task.steps))))
        if finite("[step] size", step.size) == 0:
            raise FuzzyctlError("[step] size must not be 0.")
        self.step, self.rmse_until = step.size, min(step.rmse_until or np.inf, self.task.duration)
        self.one_step = Task(
            steps=(abs(step.size),) * 2,
            duration=self.task.duration,
            band=self.task.band,
            directions=(int(np.sign(step.size)),),
        )

    def _entry(self, name: str, recipe: Recipe, controller: Controller, **more: Any) -> Entry:
        trace = self.problem.traces(controller, Cases.nominal([self.step]))[0]
        metrics = replace(trace.metrics(band=self.task.band), rmse=trace.until(self.rmse_until).metrics().rmse)
        score = evaluate(self.plant, controller, self.task, n_cases=self.file.design.held_out, seed=self.job.seed)
        return Entry(
            name, recipe.origin, recipe.about, controller, score, trace, metrics, published=recipe.published, **more
        )

    def _make(self, name: str, recipe: Recipe, made: Mapping[str, Entry], task: Task) -> Entry:
        if recipe.given is not None:
            return self._entry(name, recipe, recipe.given)
        design = self.file.design
        effort: dict[str, Any] = {"seed": self.job.seed, "budget": design.budget, "progress": self.job.stage(name)}
        if recipe.teacher:
            teacher = made[recipe.teacher].controller
            effort |= {"max_rules": recipe.max_rules, "clusterer": recipe.clusterer, "n_cases": design.held_out}
            done = distill(self.plant, teacher, task, **effort)
            more = {"evaluations": done.evaluations, "distillation": done, "teacher": recipe.teacher}
            return self._entry(name, recipe, done.controller, **more)
        tuned = tune(self.plant, recipe.family, task, **effort)
        controller = tuned.controller
        if recipe.origin == "one step":
            controller = distill_one_step(self.plant, controller, self.step)
        return self._entry(name, recipe, controller, evaluations=tuned.evaluations)

    def _compare(self) -> Comparison:
        made: dict[str, Entry] = {}
        for name, recipe in self.recipes.items():
            made[name] = self._make(name, recipe, made, self.one_step if recipe.origin == "one step" else self.task)
        student = next((recipe for recipe in self.recipes.values() if recipe.teacher), None)
        one_rule = one_step_rule = None
        if student and student.max_rules > 1:
            linear = replace(student, max_rules=1, published={})
            one_rule = self._make("one linear rule", linear, made, self.task)
            one_step_rule = self._make("linear, this step", linear, made, self.one_step) if self.file.step else None
        return Comparison(
            self.file.title or self.job.name,
            self.file.description,
            self.problem,
            list(made.values()),
            self.step,
            self.rmse_until,
            self.job.seed,
            self.file.design.budget,
            one_rule,
            one_step_rule,
            self.file.step.source if self.file.step else "",
            self.file.units.output,
            self.file.units.input,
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
            for row in np.column_stack([trace.t, trace.r, trace.y, trace.u]).tolist()
        )
        return Outcome(
            control_page(comparison, largest),
            comparison.results(),
            as_csv(["controller", "case", "t", "r", "y", "u"], rows),
            {f"controllers/{entry.name}.json": entry.controller for entry in comparison.entries},
        )
