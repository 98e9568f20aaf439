"""The report of an identification scenario."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fuzzyctl._display import literal, number
from fuzzyctl._jit import Array
from fuzzyctl.fuzzy import FuzzySystem
from fuzzyctl.report._drawing import colour, picture
from fuzzyctl.report._rules import rules_blocks
from fuzzyctl.report.page import Grid, Page, Picture, Section

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class ModelResult:
    """One model over all draws. `mse` and `vaf` are (draws, parts); the system and predictions are the first draw's."""

    name: str
    rules: Array
    mse: Array
    vaf: Array
    system: FuzzySystem
    predictions: Sequence[Array]
    published_rules: int | None
    published: Sequence[float]  #: the paper's error on each part, in the experiment's metric


@dataclass(frozen=True, eq=False)
class Experiment:
    """Models on the same rows. The first part is the training set, and the last decides the verdict."""

    title: str
    description: str
    metric: str
    target: str
    targets: Mapping[str, Array]
    models: Sequence[ModelResult]
    in_sequence: bool

    def errors(self, model: ModelResult) -> Array:
        """In the experiment's metric: (draws, parts)."""
        return model.mse if self.metric == "mse" else np.sqrt(model.mse)

    def final(self, model: ModelResult) -> float:
        """The median error on the last part."""
        return float(np.median(self.errors(model)[:, -1]))

    def model(self, name: str) -> ModelResult:
        """By name; "linear" and "default" are always there."""
        return next(model for model in self.models if model.name == name)

    def results(self) -> dict[str, Any]:
        """Every draw's figures, for results.json."""
        return {
            model.name: {
                "rules": model.rules.tolist(),
                **{
                    figure: dict(zip(self.targets, values.T.tolist(), strict=True))
                    for figure, values in (("mse", model.mse), ("rmse", np.sqrt(model.mse)), ("vaf", model.vaf))
                },
                "published": {"rules": model.published_rules, self.metric: list(model.published)},
            }
            for model in self.models
        }


def _spread(values: Array, digits: int = 3) -> str:
    middle = number(float(np.median(values)), digits)
    low, high = (number(float(end), digits) for end in (values.min(), values.max()))
    return middle if low == high else f"{middle} ({low} to {high})"


def _caption(experiment: Experiment, what: str) -> str:
    draws = len(experiment.models[0].rules)
    return f"{experiment.title}: {what}" + (f"; median (range) of {draws} draws" if draws > 1 else "")


def _main_table(experiment: Experiment) -> Grid:
    metric, quoted = experiment.metric.upper(), any(model.published for model in experiment.models)
    header = ["Model", "Rules", *(f"{part} {metric}" for part in experiment.targets)]
    rows = [[m.name, _spread(m.rules), *map(_spread, experiment.errors(m).T)] for m in experiment.models]
    if quoted:
        header += ["Paper's rules", *(f"Paper's {part}" for part in experiment.targets)]
        for row, model in zip(rows, experiment.models, strict=True):
            figures = [*model.published, *[np.nan] * len(experiment.targets)][: len(experiment.targets)]
            row += [number(model.published_rules), *(number(figure, 5) for figure in figures)]
    return Grid(_caption(experiment, metric), header, rows, ["default"])


def _other_table(experiment: Experiment) -> Grid:
    header = ["Model", *(f"{part} {figure}" for part in experiment.targets for figure in ("MSE", "RMSE", "VAF (%)"))]
    rows = []
    for model in experiment.models:
        medians = np.median(np.stack([model.mse, np.sqrt(model.mse), model.vaf], axis=2), axis=0)
        rows.append([model.name, *(cell for a, b, vaf in medians for cell in (number(a), number(b), f"{vaf:.2f}"))])
    return Grid("Median MSE, RMSE and variance accounted for", header, rows, ["default"], folded=True)


def _pictures(experiment: Experiment) -> list[Picture]:
    part, target = list(experiment.targets.items())[-1]
    shown = slice(0, 150) if experiment.in_sequence else slice(None)

    def fit(axes: "Axes") -> None:
        if experiment.in_sequence:
            axes.plot(target[shown], color="#b5bcc5", linewidth=4, label="target")
        else:
            axes.axline((target[0], target[0]), slope=1, color="#b5bcc5")
        for name, shade in (("linear", colour(1)), ("default", colour(0))):
            predicted = experiment.model(name).predictions[-1][shown]
            points = (predicted,) if experiment.in_sequence else (target, predicted, ".")
            axes.plot(
                *points, color=shade, label=name, markersize=3, linewidth=1.1, rasterized=not experiment.in_sequence
            )

    def errors(axes: "Axes") -> None:
        for i, model in enumerate(experiment.models):
            values, first = experiment.errors(model)[:, -1], i == 0
            axes.plot(values, np.full(values.size, i), "o", color=colour(0), alpha=0.6, label="ours" if first else None)
        quoted = [
            (m.published[-1], i) for i, m in enumerate(experiment.models) if len(m.published) == len(experiment.targets)
        ]
        if quoted:
            axes.plot(*np.transpose(quoted), "x", color=colour(1), markersize=8, label="paper")
        axes.set_yticks(range(len(experiment.models)), [literal(model.name) for model in experiment.models])
        axes.invert_yaxis()
        if axes.dataLim.x0 > 0 and axes.dataLim.x1 > 20 * axes.dataLim.x0:
            axes.set_xscale("log")

    labels = ("row", experiment.target) if experiment.in_sequence else (experiment.target, "prediction")
    return [
        picture(f"Predictions for {part}, first draw.", fit, *labels),
        picture(f"Error on {part}; a dot for each draw.", errors, experiment.metric.upper()),
    ]


def _sentence(experiment: Experiment) -> str:
    default, linear = experiment.model("default"), experiment.model("linear")
    best = min(experiment.models, key=experiment.final)
    text = (
        f"{experiment.title}: the default model has {experiment.metric.upper()} {number(experiment.final(default))} "
        f"on {list(experiment.targets)[-1]} with {number(float(np.median(default.rules)))} rule(s), and a linear model "
        f"{number(experiment.final(linear))}."
    )
    if best is not default and experiment.final(best) < 0.98 * experiment.final(default):
        rules = number(float(np.median(best.rules)))
        text += f" {best.name} does better: {number(experiment.final(best))} with {rules} rule(s)."
    return text + (" These are errors on the training rows, which favour more rules." * (len(experiment.targets) == 1))


def identification_page(title: str, notes: Sequence[str], experiments: Sequence[Experiment]) -> Page:
    """The report. The rules of the first experiment's default model are written out."""
    tables = [_main_table(experiment) for experiment in experiments]
    told = [""] + [experiment.description for experiment in experiments]
    sections = [
        Section(e.title, [e.description if e.description != before else "", table, _other_table(e), _pictures(e)])
        for e, table, before in zip(experiments, tables, told, strict=False)
    ]
    rules = rules_blocks(experiments[0].model("default").system, f"{experiments[0].title}, first draw")
    sections += [Section("The rules of the default model", rules), *([Section("Sources", notes)] if any(notes) else [])]
    return Page(title, [_sentence(experiment) for experiment in experiments], sections, tables)
