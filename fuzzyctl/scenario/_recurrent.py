"""A scenario for recurrent fuzzy systems: train on runs of a plant, and score a free run from an unseen start."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from pydantic import Field

from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats import Table, naming, validated
from fuzzyctl.identify import RecurrentSystem, signal, train
from fuzzyctl.loop import Plant, respond
from fuzzyctl.report import FreeRun, recurrent_page
from fuzzyctl.scenario._job import Heading, Job, Outcome, as_csv
from fuzzyctl.scenario._plants import read_plant
from fuzzyctl.scenario._records import drive


class _Variable(Table):
    role: Literal["output", "inner", "input"]
    range: tuple[float, float]


class _Run(Table):
    start: list[float]
    signal: list[dict[str, Any]] = Field(default=[])


class _Model(Table):
    title: str
    premises: list[str]
    conclusions: list[str]
    rules: str = ""
    templates: list[str] = Field(default=[])
    train: list[_Run] = Field(min_length=1)
    test: _Run


class _File(Heading):
    plant: dict[str, Any]
    samples: int = Field(ge=2, le=1_000_000)
    variables: dict[str, _Variable]
    models: list[_Model] = Field(min_length=1)


class RecurrentScenario:
    """The plant's outputs are the variables whose role is output, in order. Its one input is the input variable."""

    def __init__(self, document: Mapping[str, Any], job: Job) -> None:
        self.file, self.job, rng = validated(_File, document), job, np.random.default_rng(job.seed)
        with naming("[plant]"):
            plant = read_plant(self.file.plant, job.folder)
        self.ready = []
        for spec in self.file.models:
            with naming(f"model {spec.title!r}"):
                records = [self._record(plant, run, rng) for run in (*spec.train, spec.test)]
                self.ready.append((spec, self._model(spec, plant.dt), records))

    def _names(self, role: str) -> list[str]:
        return [name for name, variable in self.file.variables.items() if variable.role == role]

    def _record(self, plant: Plant, run: _Run, rng: np.random.Generator) -> dict[str, Array]:
        u = drive(run.signal, self.file.samples, rng)
        y = respond(plant, u, initial_state=run.start).reshape(len(u), -1)
        if y.shape[1] != len(self._names("output")):
            raise FuzzyctlError(f"the plant has {y.shape[1]} outputs, so that many variables need the role output.")
        return dict(zip(self._names("output"), y.T, strict=True)) | dict.fromkeys(self._names("input"), u)

    def _model(self, spec: _Model, dt: float) -> RecurrentSystem:
        def group(role: str, conclusions: list[str]) -> list[Any]:
            return [signal(n, self.file.variables[n].range, spec.premises, conclusions) for n in self._names(role)]

        inputs = group("input", []) if any(run.signal for run in spec.train) else []
        others: dict[str, Any] = {"inputs": inputs, "inner": group("inner", spec.conclusions), "dt": dt}
        if spec.templates:
            return RecurrentSystem.from_templates(group("output", spec.conclusions), spec.templates, **others)
        return RecurrentSystem(group("output", spec.conclusions), spec.rules, **others)

    @property
    def model_files(self) -> list[str]:
        """Where the models go, in the order in which `run` makes them."""
        return [f"models/{i}_recurrent.json" for i in range(1, len(self.ready) + 1)]

    def run(self) -> Outcome:
        """Train, score and report."""
        runs = []
        for spec, untrained, (*records, test) in self.ready:
            self.job.stage(spec.title)
            runs.append(
                FreeRun(spec.title, train(untrained, records, choose_rules=bool(spec.templates)), records, test)
            )
        rows = (
            (run.title, name, k, *pair)
            for run in runs
            for name in self._names("output")
            for k, pair in enumerate(np.column_stack([run.test[name], run.model.run(run.test)[name]]).tolist())
        )
        return Outcome(
            recurrent_page(self.file.title or self.job.name, self.file.description, runs),
            {"models": {run.title: run.results() for run in runs}},
            as_csv(["model", "variable", "k", "plant", "free run"], rows),
            dict(zip(self.model_files, (run.model for run in runs), strict=True)),
        )
