"""An identification scenario: fit several models to the same rows, over repeated draws, and report their errors."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
from pydantic import Field
from sklearn.base import clone

from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats import Table, naming, validated
from fuzzyctl.identify import ANFIS, TSKRegressor
from fuzzyctl.report import Experiment, ModelResult, identification_page
from fuzzyctl.scenario._data import DataFile
from fuzzyctl.scenario._job import Heading, Job, Outcome, as_csv, check_names
from fuzzyctl.scenario._plants import read_plant
from fuzzyctl.scenario._records import Part, Regression, Rows
from fuzzyctl.scenario._settings import choose, read_clusterer


class _Experiment(Table):
    title: str
    description: str = ""
    plant: dict[str, Any] | None = None
    inputs: list[str] = Field(min_length=1)
    target: str
    parts: list[Part] = Field(min_length=1)
    shuffle: bool = False
    snr: list[float] = Field(default=[np.inf], min_length=1)
    outliers: float = Field(default=0.0, ge=0, lt=0.5)
    repeats: int = Field(default=1, ge=1, le=1000)
    metric: Literal["mse", "rmse"] = "rmse"
    models: dict[str, dict[str, Any]] = Field(default={})


class _File(Heading):
    data: DataFile | None = None
    experiments: list[_Experiment] = Field(min_length=1)


class _Published(Table):
    rules: int
    errors: list[float]


def _model(table: Mapping[str, Any]) -> tuple[Any, _Published | None]:
    settings = {"type": "TSKRegressor", **table}
    paper = settings.pop("published", None)
    if isinstance(clusterer := settings.get("clusterer"), dict):
        settings["clusterer"] = read_clusterer(clusterer)
    model = choose(settings, {"TSKRegressor": TSKRegressor, "ANFIS": ANFIS})
    return model, None if paper is None else validated(_Published, paper)


class IdentificationScenario:
    """Checks the whole file when built; `run` does the long work."""

    def __init__(self, document: Mapping[str, Any], job: Job) -> None:
        self.file, self.job = validated(_File, document), job
        self.log = self.file.data.read(job) if self.file.data else None
        self.models = []
        for spec in self.file.experiments:
            with naming(f"experiment {spec.title!r}"):
                self._draw(spec, spec.snr[0], 0)
                tables = {"linear": {"max_rules": 1, "ridge": 1e-9}, **spec.models}
                tables.setdefault("default", {})
                check_names(tables)
                self.models.append({name: _model(table) for name, table in tables.items()})

    def _draw(self, spec: _Experiment, snr: float, repeat: int) -> Mapping[str, Rows]:
        rng, regression = np.random.default_rng([self.job.seed, repeat]), Regression(spec.inputs, spec.target)
        if spec.plant is not None:
            plant, noise = read_plant(spec.plant, self.job.folder), None if snr == np.inf else snr
            parts = {part.name: regression.simulated(plant, part, noise, rng) for part in spec.parts}
        elif self.log is not None:
            parts = dict(regression.recorded(self.log, spec.parts, rng if spec.shuffle else None))
        else:
            raise FuzzyctlError("it needs a plant, or the scenario needs a [data] table.")
        x, y = parts[spec.parts[0].name]
        raised = rng.permutation(len(y)) < spec.outliers * len(y)
        return parts | {spec.parts[0].name: Rows(x, y + raised * rng.uniform(8, 12, len(y)) * y.std())}

    def _experiment(self, spec: _Experiment, models: Mapping[str, Any], snr: float) -> Experiment:
        title = (
            spec.title if len(spec.snr) == 1 else f"{spec.title}, {f'SNR {snr:g} dB' if snr < np.inf else 'no noise'}"
        )
        progress, draws = self.job.stage(title), [self._draw(spec, snr, repeat) for repeat in range(spec.repeats)]
        results = []
        for name, (model, paper) in models.items():
            fits = []
            for repeat, parts in enumerate(draws):
                fit = clone(model)
                if "random_state" in fit.get_params():
                    fit.set_params(random_state=(self.job.seed + repeat) % 2**32)
                with naming(f"model {name!r}"):
                    fits.append(fit.fit(*parts[spec.parts[0].name]))
            errors = [
                [(y - fit.predict(x)).to_numpy() for x, y in parts.values()]
                for fit, parts in zip(fits, draws, strict=True)
            ]
            variances = [[y.var(ddof=0) for _, y in parts.values()] for parts in draws]
            results.append(
                ModelResult(
                    name,
                    np.array([fit.system_.n_rules for fit in fits]),
                    np.array([[np.mean(error**2) for error in row] for row in errors]),
                    100
                    * (
                        1 - np.array([[error.var() for error in row] for row in errors]) / np.maximum(variances, 1e-300)
                    ),
                    fits[0].system_,
                    [fits[0].predict(x) for x, _ in draws[0].values()],
                    paper and paper.rules,
                    paper.errors if paper else (),
                )
            )
            progress(len(results) / len(models))
        targets = {name: y.to_numpy() for name, (_, y) in draws[0].items()}
        return Experiment(title, spec.description, spec.metric, spec.target, targets, results, not spec.shuffle)

    @property
    def model_files(self) -> list[str]:
        """Where the models go, in the order in which `run` makes them."""
        pairs = zip(self.file.experiments, self.models, strict=True)
        experiments = [models for spec, models in pairs for _ in spec.snr]
        return [f"models/{i}_{name}.json" for i, models in enumerate(experiments, 1) for name in models]

    def run(self) -> Outcome:
        """Fit, score and report."""
        pairs = zip(self.file.experiments, self.models, strict=True)
        experiments = [self._experiment(spec, models, snr) for spec, models in pairs for snr in spec.snr]
        self.job.stage("report")
        rows = (
            (experiment.title, model.name, part, k, *pair)
            for experiment in experiments
            for model in experiment.models
            for (part, target), predicted in zip(experiment.targets.items(), model.predictions, strict=True)
            for k, pair in enumerate(np.column_stack([target, predicted]).tolist())
        )
        credit = self.file.data.source if self.file.data else ""
        return Outcome(
            identification_page(self.file.title or self.job.name, [self.file.description, credit], experiments),
            {"experiments": {experiment.title: experiment.results() for experiment in experiments}},
            as_csv(["experiment", "model", "part", "row", "target", "prediction"], rows),
            dict(zip(self.model_files, (m.system for e in experiments for m in e.models), strict=True)),
        )
