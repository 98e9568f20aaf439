"""A scenario in which the plant changes in mid-run, under an adaptive controller and a fixed PID."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from fuzzyctl import plugins
from fuzzyctl.analysis import Tolerance
from fuzzyctl.design import tune_tracking
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats import Table, naming, validated
from fuzzyctl.loop import Controller, Plant, respond, simulate_batch
from fuzzyctl.report import Tracking, adaptive_page
from fuzzyctl.scenario._job import Heading, Job, Outcome, as_csv, trace_rows
from fuzzyctl.scenario._plants import read_plant
from fuzzyctl.scenario._records import drive

_RIVALS = ("adaptive", "pid_tuned", "pid_hindsight")
_DESIGN = 8  # references to tune on


class _Change(Table):
    title: str
    plant: dict[str, Any]


class _File(Heading):
    """Every plant changes at sample `change`. The first `warm_up` samples are not scored."""

    samples: int = Field(le=40_000)
    change: int
    warm_up: int = Field(default=0, ge=0)
    reference: list[dict[str, Any]] = Field(min_length=1)
    held_out: int = Field(default=20, ge=1, le=1000)
    budget: int = Field(default=3500, ge=1)
    changes: list[_Change] = Field(min_length=1)


class AdaptiveScenario:
    """Both controllers are tuned alike, on the plant before its change and on references that are never scored."""

    def __init__(self, document: Mapping[str, Any], job: Job) -> None:
        self.file, self.job, rng = validated(_File, document), job, np.random.default_rng(job.seed)
        if not self.file.warm_up + 1 < self.file.change < self.file.samples:
            raise FuzzyctlError("change must lie between warm_up and samples.")
        references = [drive(self.file.reference, self.file.samples, rng) for _ in range(_DESIGN + self.file.held_out)]
        self.design, self.held_out = np.array(references[:_DESIGN]), references[_DESIGN:]
        self.plants = []
        self.model_files = [f"controllers/{name}.json" for name in _RIVALS]
        self.tuned: dict[tuple[object, ...], Controller] = {}
        for change in self.file.changes:
            with naming(f"change {change.title!r}"):
                self.plants.append(read_plant(change.plant, job.folder))

    def _tune(self, label: str, plant: Plant, family: str, scored: slice) -> Controller:
        """Plants that behave alike before their changes share one tuning."""
        references = self.design[:, : scored.stop]
        key = family, plant.dt, plant.input_limits, respond(plant, references[0]).tobytes()
        if key not in self.tuned:
            kind, seed, progress = plugins.find("controllers", family), self.job.seed, self.job.stage(label)
            found = tune_tracking(
                plant, kind, references, scored=scored, seed=seed, budget=self.file.budget, progress=progress
            )
            self.tuned[key] = found.controller
        return self.tuned[key]

    def _compare(self, title: str, plant: Plant) -> Tracking:
        before, after = slice(self.file.warm_up, self.file.change), slice(self.file.change, None)
        rivals = zip(_RIVALS, ("Adaptive", "PID", "PID"), (before, before, after), strict=True)
        controllers = {name: self._tune(f"{title}: {name}", plant, family, scored) for name, family, scored in rivals}
        duration = (self.file.samples - 1) * plant.dt
        traces = {name: simulate_batch(plant, law, self.held_out, duration) for name, law in controllers.items()}
        tolerances = {name: Tolerance.measure(plant, law) for name, law in controllers.items()}
        return Tracking(title, controllers, traces, before, after, tolerances)

    def run(self) -> Outcome:
        """Tune, score and report."""
        results = [self._compare(c.title, plant) for c, plant in zip(self.file.changes, self.plants, strict=True)]
        rows = (
            (result.title, name, *row)
            for result in results
            for name, (trace, *_) in result.traces.items()
            for row in trace_rows(trace)
        )
        return Outcome(
            adaptive_page(self.file.title or self.job.name, self.file.description, results),
            {"changes": {result.title: result.results() for result in results}},
            as_csv(["change", "controller", "t", "r", "y", "u"], rows),
            {f"controllers/{name}.json": law for name, law in results[0].controllers.items()},
        )
