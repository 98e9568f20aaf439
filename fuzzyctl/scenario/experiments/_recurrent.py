"""Recurrent fuzzy systems: train on runs of a plant, and score a free run from an unseen start."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from pydantic import Field

from fuzzyctl._display import number
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.files import naming
from fuzzyctl.formats.validation import Table
from fuzzyctl.fuzzy import Variable
from fuzzyctl.identify import RecurrentSystem, signal, train
from fuzzyctl.loop import Array, Plant, respond
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.report.drawing import colour, picture
from fuzzyctl.report.page import Listing, Picture, ReportTable
from fuzzyctl.scenario._job import Job
from fuzzyctl.scenario._plants import read_plant
from fuzzyctl.scenario.experiments._records import Settings, drive
from fuzzyctl.scenario.experiments.runner import PALE, Experiment, ExperimentFile, Finding

_Signals = Mapping[str, Array]


class _Variable(Table):
    role: Literal["output", "inner", "input"]
    range: tuple[float, float]


class _Run(Table):
    start: list[float]
    signal: list[Settings] = Field(default=[])


class _Model(Table):
    title: str
    premises: list[str]
    conclusions: list[str]
    rules: str = ""
    templates: list[str] = Field(default=[])
    train: list[_Run] = Field(min_length=1)
    test: _Run

    def run(self, untrained: RecurrentSystem, records: Sequence[_Signals], test: _Signals, _: Progress) -> Finding:
        model = train(untrained, records, choose_rules=bool(self.templates))
        free_run = model.run(test)
        outputs = [variable.name for variable in model.outputs]

        def error(record: _Signals, guess: _Signals) -> float:
            each = (np.sqrt(np.mean((guess[v.name] - record[v.name]) ** 2)) / np.ptp(v.range) for v in model.outputs)
            return 2 * float(max(each))

        def shown(name: str) -> Picture:
            def draw(axes: Axes) -> None:
                t = np.arange(len(test[name])) * model.dt
                axes.plot(t, test[name], color=PALE, linewidth=4, label="plant")
                axes.plot(t, free_run[name], color=colour(0), label="free run")

            return picture(f"{name}, from a start that training never saw.", draw, "time (s)", name)

        results = {
            "rules": model.n_rules,
            "train": max(error(record, model.run(record)) for record in records),
            "test": error(test, free_run),
            "test_always_zero": error(test, dict.fromkeys(test, np.zeros(1))),
        }
        sets = [[f"{model.variables[i].name} is {name}", t.shape, *map(number, t.params)] for i, name, t in model.terms]
        return Finding(
            sentence=f"{model.n_rules} rules run freely from an unseen start with an error of "
            f"{number(100 * results['test'], 2)}% of half the range.",
            table=ReportTable(
                "Free-run RMSE over half the range, for the worst output",
                ["Model", "Rules", "Training", "Unseen start", "Always 0, unseen start"],
                [[self.title, *map(number, results.values())]],
            ),
            details=[
                [shown(name) for name in outputs],
                Listing("The rules", [link.sentence for link in model.links]),
                ReportTable("The sets after training", ["Set", "Shape", "Width or slope", "Centre"], sets, folded=True),
            ],
            results=results,
            traces=(
                (name, k, *pair)
                for name in outputs
                for k, pair in enumerate(np.column_stack([test[name], free_run[name]]).tolist())
            ),
            models=[model],
        )


class File(ExperimentFile):
    """The plant's outputs are the variables whose role is output, in order. Its one input is the input variable."""

    plant: Settings
    samples: int = Field(ge=2, le=1_000_000)
    variables: dict[str, _Variable]
    models: list[_Model] = Field(min_length=1)

    results_key = "models"
    trace_header = ("model", "variable", "k", "plant", "free run")

    def _names(self, role: str) -> list[str]:
        return [name for name, variable in self.variables.items() if variable.role == role]

    def _record(self, plant: Plant, run: _Run, rng: np.random.Generator) -> _Signals:
        u = drive(run.signal, self.samples, rng)
        y = respond(plant, u, initial_state=run.start).reshape(len(u), -1)
        if y.shape[1] != len(self._names("output")):
            raise FuzzyctlError(f"the plant has {y.shape[1]} outputs, so that many variables need the role output.")
        return dict(zip(self._names("output"), y.T, strict=True)) | dict.fromkeys(self._names("input"), u)

    def _untrained(self, model: _Model, dt: float) -> RecurrentSystem:
        def variables(role: str, conclusions: list[str]) -> list[Variable]:
            return [signal(name, self.variables[name].range, model.premises, conclusions) for name in self._names(role)]

        inputs = variables("input", []) if any(run.signal for run in model.train) else []
        inner, outputs = (variables(role, model.conclusions) for role in ("inner", "output"))
        if model.templates:
            return RecurrentSystem.from_templates(outputs, model.templates, inputs=inputs, inner=inner, dt=dt)
        return RecurrentSystem(outputs, model.rules, inputs, inner, dt=dt)

    def checked(self, job: Job) -> Iterator[Experiment]:
        rng = np.random.default_rng(job.seed)
        with naming("[plant]"):
            plant = read_plant(self.plant, job.folder)
        for i, model in enumerate(self.models, 1):
            with naming(f"model {model.title!r}"):
                *records, test = (self._record(plant, run, rng) for run in (*model.train, model.test))
                untrained = self._untrained(model, plant.dt)
            yield Experiment(model.title, partial(model.run, untrained, records, test), [f"models/{i}_recurrent.json"])
