"""An online-learning scenario: GSETSK against the last value and linear RLS, each predicting before it learns."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field
from sklearn.base import clone

from fuzzyctl._checks import choice
from fuzzyctl._jit import Array
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats import Table, naming, validated
from fuzzyctl.identify import GSETSK
from fuzzyctl.report import Stream, evolving_page
from fuzzyctl.scenario._data import DataFile
from fuzzyctl.scenario._job import Heading, Job, Outcome, as_csv
from fuzzyctl.scenario._plants import read_plant
from fuzzyctl.scenario._records import Part, Regression, Rows
from fuzzyctl.scenario._settings import choose

_FORGETTING = (0.9, 0.97, 0.99, 0.999, 1.0)


class _Experiment(Table):
    """`last` is the input that serves as the last-value forecast. After `learn` rows, learning stops."""

    title: str
    description: str = ""
    plant: dict[str, Any] | None = None
    inputs: list[str] = Field(min_length=1)
    target: str
    last: str
    stream: Part = Part(name="stream")
    learn: int | None = Field(default=None, ge=1)
    windows: list[tuple[int, int]] = Field(min_length=1)
    settings: dict[str, Any] = Field(default={})


class _File(Heading):
    data: DataFile | None = None
    experiments: list[_Experiment] = Field(min_length=1)


def _follow(model: GSETSK, rows: Rows, learn: int, looks: int) -> tuple[Array, list[tuple[int, int, int, list[Array]]]]:
    """Predictions for all rows, and (samples, births, removals, sets) at `looks` moments."""
    predictions, history = [], []
    for piece in np.array_split(np.arange(learn), min(looks, learn)):
        predictions.append(model.predict_then_learn(rows.x.iloc[piece], rows.y.iloc[piece]))
        history.append((model.n_samples_seen_, model.n_born_, model.n_removed_, model.sets_))
    if learn < len(rows.y):
        predictions.append(model.predict(rows.x.iloc[learn:]))
    return np.concatenate(predictions), history


class EvolvingScenario:
    """Checks the whole file when built; `run` does the long work."""

    def __init__(self, document: Mapping[str, Any], job: Job) -> None:
        self.file, self.job = validated(_File, document), job
        log = self.file.data.read(job) if self.file.data else None
        self.ready = []
        for spec in self.file.experiments:
            with naming(f"experiment {spec.title!r}"):
                regression = Regression(spec.inputs, spec.target)
                choice("input for last", spec.last, spec.inputs)
                if spec.plant is not None:
                    rows = regression.simulated(
                        read_plant(spec.plant, job.folder), spec.stream, None, np.random.default_rng(job.seed)
                    )
                elif log is not None:
                    rows = regression.recorded(log, [spec.stream], None)[spec.stream.name]
                else:
                    raise FuzzyctlError("it needs a plant, or the scenario needs a [data] table.")
                if not all(0 <= first < min(last, len(rows.y)) for first, last in spec.windows):
                    raise FuzzyctlError(
                        f"each window is [first row, row after the last], within the {len(rows.y)} rows."
                    )
                self.ready.append((spec, rows, choose({"type": "GSETSK", **spec.settings}, {"GSETSK": GSETSK})))

    def _stream(self, spec: _Experiment, rows: Rows, template: GSETSK) -> Stream:
        self.job.stage(spec.title)
        model, target, learn = clone(template), rows.y.to_numpy(), min(spec.learn or len(rows.y), len(rows.y))
        ours, history = _follow(model, rows, learn, 300)
        scored = np.concatenate([np.arange(len(target))[slice(*window)] for window in spec.windows])
        lines = {factor: _follow(GSETSK(max_rules=1, forgetting=factor), rows, learn, 1)[0] for factor in _FORGETTING}
        best = min(lines, key=lambda factor: np.mean((lines[factor] - target)[scored] ** 2))
        forecasts = {"GSETSK": ours, "linear RLS": lines[best], "last value": rows.x[spec.last].to_numpy()}
        return Stream(spec.title, spec.description, rows.x, rows.y, forecasts, spec.windows, history, model, best)

    @property
    def model_files(self) -> list[str]:
        """Where the models go, in the order in which `run` makes them."""
        return [f"models/{i}_gsetsk.json" for i in range(1, len(self.ready) + 1)]

    def run(self) -> Outcome:
        """Learn, score and report."""
        streams = [self._stream(*ready) for ready in self.ready]
        self.job.stage("report")
        rows = (
            (stream.title, k, *values)
            for stream in streams
            for k, values in enumerate(np.column_stack([stream.target, *stream.forecasts.values()]).tolist())
        )
        notes = [self.file.description, self.file.data.source if self.file.data else ""]
        return Outcome(
            evolving_page(self.file.title or self.job.name, notes, streams),
            {"experiments": {stream.title: stream.results() for stream in streams}},
            as_csv(["experiment", "row", "target", *streams[0].forecasts], rows),
            dict(zip(self.model_files, (stream.model for stream in streams), strict=True)),
        )
