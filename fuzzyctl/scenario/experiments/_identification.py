"""Fit several Takagi-Sugeno models to the same rows, over repeated draws, and compare their errors."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from pydantic import Field
from sklearn.base import clone

from fuzzyctl._checks import whole
from fuzzyctl._display import number
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.files import naming
from fuzzyctl.formats.validation import Table, validated
from fuzzyctl.fuzzy import Sugeno
from fuzzyctl.identify import ANFIS, TSKRegressor
from fuzzyctl.loop import Array
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.report.drawing import colour, literal, picture
from fuzzyctl.report.page import Picture, ReportSection, ReportTable
from fuzzyctl.report.rules import rules_blocks
from fuzzyctl.scenario._job import Job, check_names
from fuzzyctl.scenario._settings import choose, read_clusterer
from fuzzyctl.scenario.experiments._records import Part, Regression, RegressionData, RegressionFile, Settings
from fuzzyctl.scenario.experiments.runner import PALE, Experiment, Finding

_Draw = Mapping[str, RegressionData]  # by part
_MAX_REPEATS = 1000


class _Published(Table):
    """A paper's count of rules, and its error on each part in the experiment's metric."""

    rules: int
    errors: list[float]


class _Method(NamedTuple):
    estimator: TSKRegressor | ANFIS
    published: _Published | None
    repeats: int


class _Result(NamedTuple):
    """Of one method. Each figure is (draws, parts); the system and the predictions are those of the first draw."""

    rules: Array
    figures: dict[str, Array]
    system: Sugeno
    predictions: list[Array]
    published_rules: int | None
    published: list[float]


def _method(table: Settings, repeats: int) -> _Method:
    """A model may have its own number of `repeats`, in place of the experiment's."""
    settings = {"type": "TSKRegressor", **table}
    paper = settings.pop("published", None)
    repeats = whole("repeats", settings.pop("repeats", repeats))
    if repeats > _MAX_REPEATS:
        raise FuzzyctlError(f"repeats can be {_MAX_REPEATS} at most, not {repeats}.")
    if isinstance(clusterer := settings.get("clusterer"), dict):
        settings["clusterer"] = read_clusterer(clusterer)
    estimator = choose(settings, {"TSKRegressor": TSKRegressor, "ANFIS": ANFIS})
    return _Method(estimator, None if paper is None else validated(_Published, paper), repeats)


def _fitted(method: _Method, draws: Sequence[_Draw], seed: int) -> _Result:
    systems = []
    predictions = []
    mse, vaf = np.empty((2, len(draws), len(draws[0])))
    for i, parts in enumerate(draws):
        model = clone(method.estimator)
        if "random_state" in model.get_params():
            model.set_params(random_state=(seed + i) % 2**32)
        systems.append(model.fit(*next(iter(parts.values()))).system_)
        predictions.append([model.predict(x) for x, _ in parts.values()])
        for j, (_, y) in enumerate(parts.values()):
            errors = y.to_numpy() - predictions[i][j]
            mse[i, j] = np.mean(errors**2)
            vaf[i, j] = 100 * (1 - errors.var() / max(y.var(ddof=0), 1e-300))
    rules = np.array([system.n_rules for system in systems])
    figures = {"mse": mse, "rmse": np.sqrt(mse), "vaf": vaf}
    if paper := method.published:
        return _Result(rules, figures, systems[0], predictions[0], paper.rules, paper.errors)
    return _Result(rules, figures, systems[0], predictions[0], None, [])


def _spread(values: Array) -> str:
    low, middle, high = (number(float(measure(values))) for measure in (np.min, np.median, np.max))
    return middle if low == high else f"{middle} ({low} to {high})"


class _Quoted(NamedTuple):
    """One of a paper's errors, beside ours in each draw."""

    model: str
    part: str
    paper: float
    ours: Array

    @property
    def is_within(self) -> bool:
        return bool(self.ours.min() <= self.paper <= self.ours.max())

    @property
    def row(self) -> list[str]:
        as_low = f"{np.count_nonzero(self.ours <= self.paper)} of {self.ours.size}"
        within = "yes" if self.is_within else "no"
        return [self.model, self.part, number(self.paper, 5), _spread(self.ours), as_low, within]


def _quoted(results: Mapping[str, _Result], parts: Sequence[str], metric: str) -> list[_Quoted]:
    """Those of the methods that were fitted to several draws."""
    return [
        _Quoted(name, *figure)
        for name, own in results.items()
        for figure in zip(parts, own.published, own.figures[metric].T, strict=False)
        if own.rules.size > 1 and np.isfinite(figure[1])
    ]


def _spread_sentence(quoted: Sequence[_Quoted]) -> str:
    within: dict[str, list[bool]] = {}
    for figure in quoted:
        within.setdefault(figure.model, []).append(figure.is_within)
    counts = ", ".join(f"{sum(own)} of {len(own)} for {model}" for model, own in within.items())
    return f" The paper's errors that lie within our spread between draws: {counts}." if counts else ""


class _Benchmark(Regression):
    """The first part is the training set, and the last decides. Models "linear" and "default" are always fitted."""

    parts: list[Part] = Field(min_length=1)
    shuffle: bool = False
    snr: list[float] = Field(default=[np.inf], min_length=1)
    outliers: float = Field(default=0.0, ge=0, lt=0.5)
    repeats: int = Field(default=1, ge=1, le=_MAX_REPEATS)
    metric: Literal["mse", "rmse"] = "rmse"
    models: dict[str, Settings] = Field(default={})

    def draw(self, job: Job, log: pd.DataFrame | None, snr: float, repeat: int) -> _Draw:
        rng = np.random.default_rng([job.seed, repeat])
        parts = self.drawn(self.parts, job, log, rng, snr=snr, shuffle=self.shuffle)
        x, y = parts[self.parts[0].name]
        is_outlier = rng.permutation(len(y)) < self.outliers * len(y)
        return parts | {self.parts[0].name: RegressionData(x, y + is_outlier * rng.uniform(8, 12, len(y)) * y.std())}

    def _sentence(self, results: Mapping[str, _Result], parts: Sequence[str]) -> str:
        errors = {name: float(np.median(own.figures[self.metric][:, -1])) for name, own in results.items()}
        rules = {name: number(float(np.median(own.rules))) for name, own in results.items()}
        best = min(errors, key=errors.__getitem__)
        text = (
            f"the default model has {self.metric.upper()} {number(errors['default'])} on {parts[-1]} with "
            f"{rules['default']} rule(s), and a linear model {number(errors['linear'])}."
        )
        if errors[best] < 0.98 * errors["default"]:
            text += f" {best} does better: {number(errors[best])} with {rules[best]} rule(s)."
        return text + " These are errors on the training rows, which favour more rules." * (len(parts) == 1)

    def _main_table(self, title: str, results: Mapping[str, _Result], parts: Sequence[str]) -> ReportTable:
        metric = self.metric.upper()
        header = ["Model", "Rules", *(f"{part} {metric}" for part in parts)]
        rows = [[name, _spread(own.rules), *map(_spread, own.figures[self.metric].T)] for name, own in results.items()]
        if any(own.published for own in results.values()):
            header += ["Paper's rules", *(f"Paper's {part}" for part in parts)]
            for row, own in zip(rows, results.values(), strict=True):
                quoted = [*own.published, *[np.nan] * len(parts)][: len(parts)]
                row += [number(own.published_rules), *(number(error, 5) for error in quoted)]
        draws = f"; median (range) of {self.repeats} draws" if self.repeats > 1 else ""
        draws += "".join(
            f"; {name}: {own.rules.size}" for name, own in results.items() if own.rules.size != self.repeats
        )
        return ReportTable(f"{title}: {metric}{draws}", header, rows, ["default"])

    def _pictures(self, results: Mapping[str, _Result], draw: _Draw) -> list[Picture]:
        part = list(draw)[-1]
        target = draw[part].y.to_numpy()

        def fit(axes: Axes) -> None:
            if self.shuffle:
                axes.axline((target[0], target[0]), slope=1, color=PALE)
            else:
                axes.plot(target[:150], color=PALE, linewidth=4, label="target")
            for name, shade in (("linear", colour(1)), ("default", colour(0))):
                predicted = results[name].predictions[-1]
                points = (target, predicted, ".") if self.shuffle else (predicted[:150],)
                axes.plot(*points, color=shade, label=name, markersize=3, linewidth=1.1, rasterized=self.shuffle)

        def errors(axes: Axes) -> None:
            for i, own in enumerate(results.values()):
                last = own.figures[self.metric][:, -1]
                axes.plot(last, np.full(last.size, i), "o", color=colour(0), alpha=0.6, label=None if i else "ours")
            quoted = [(r.published[-1], i) for i, r in enumerate(results.values()) if len(r.published) == len(draw)]
            if quoted:
                axes.plot(*np.transpose(quoted), "x", color=colour(1), markersize=8, label="paper")
            axes.set_yticks(range(len(results)), [literal(name) for name in results])
            axes.invert_yaxis()
            if axes.dataLim.x0 > 0 and axes.dataLim.x1 > 20 * axes.dataLim.x0:
                axes.set_xscale("log")

        labels = (self.target, "prediction") if self.shuffle else ("row", self.target)
        return [
            picture(f"Predictions for {part}, first draw.", fit, *labels),
            picture(f"Error on {part}; a dot for each draw.", errors, self.metric.upper()),
        ]

    def run(
        self, title: str, methods: Mapping[str, _Method], draws: Iterator[_Draw], seed: int, progress: Progress
    ) -> Finding:
        drawn = list(draws)
        targets = {part: rows.y for part, rows in drawn[0].items()}
        parts = list(targets)
        results: dict[str, _Result] = {}
        for name, method in methods.items():
            with naming(f"model {name!r}"):
                results[name] = _fitted(method, drawn[: method.repeats], seed)
            progress(len(results) / len(methods))
        header = ["Model", *(f"{part} {figure}" for part in parts for figure in ("MSE", "RMSE", "VAF (%)"))]
        rows = []
        for name, own in results.items():
            medians = np.median(list(own.figures.values()), axis=1).T
            rows.append([name, *(cell for a, b, vaf in medians for cell in (number(a), number(b), f"{vaf:.2f}"))])
        quoted = _quoted(results, parts, self.metric)
        spread = ReportTable(
            f"The paper's {self.metric.upper()} against our spread between draws",
            ["Model", "Part", "Paper's", "Ours: median (range)", "Draws as low as the paper's", "Within the range"],
            [figure.row for figure in quoted],
        )
        return Finding(
            sentence=self._sentence(results, parts) + _spread_sentence(quoted),
            description=self.description,
            table=self._main_table(title, results, parts),
            details=[
                *([spread] if quoted else []),
                ReportTable("Median MSE, RMSE and variance accounted for", header, rows, ["default"], folded=True),
                self._pictures(results, drawn[0]),
            ],
            appendix=lambda: ReportSection(
                "The rules of the default model", rules_blocks(results["default"].system, f"{title}, first draw")
            ),
            results={
                name: {
                    "rules": own.rules.tolist(),
                    **{key: dict(zip(parts, values.T.tolist(), strict=True)) for key, values in own.figures.items()},
                    "published": {"rules": own.published_rules, self.metric: own.published},
                }
                for name, own in results.items()
            },
            traces=(
                (name, part, k, *pair)
                for name, own in results.items()
                for part, predicted in zip(parts, own.predictions, strict=True)
                for k, pair in enumerate(np.column_stack([targets[part], predicted]).tolist())
            ),
            models=[own.system for own in results.values()],
        )


class File(RegressionFile):
    """An entry of `experiments` is run once for each of its signal-to-noise ratios."""

    experiments: list[_Benchmark] = Field(min_length=1)

    trace_header = ("experiment", "model", "part", "row", "target", "prediction")

    def checked(self, job: Job) -> Iterator[Experiment]:
        log = self.data.read(job) if self.data else None
        cases = [(entry, snr) for entry in self.experiments for snr in entry.snr]
        for i, (entry, snr) in enumerate(cases, 1):
            with naming(f"experiment {entry.title!r}"):
                entry.draw(job, log, snr, 0)
                tables: dict[str, Settings] = {"linear": {"max_rules": 1, "ridge": 1e-9}, **entry.models}
                tables.setdefault("default", {})
                check_names(tables)
                methods = {name: _method(table, entry.repeats) for name, table in tables.items()}
            noise = f"SNR {snr:g} dB" if snr < np.inf else "no noise"
            title = entry.title if len(entry.snr) == 1 else f"{entry.title}, {noise}"
            repeats = max(method.repeats for method in methods.values())
            draws = map(partial(entry.draw, job, log, snr), range(repeats))
            run = partial(entry.run, title, methods, draws, job.seed)
            yield Experiment(title, run, [f"models/{i}_{name}.json" for name in methods])
