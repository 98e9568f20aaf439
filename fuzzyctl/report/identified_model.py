"""The report of a model identified from a log: its fit, its residuals, its step responses and its static curves."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fuzzyctl._display import literal, number, percent
from fuzzyctl._jit import Array
from fuzzyctl.identify import NARXModel, ProcessModel, Quality, TwoStageModel
from fuzzyctl.identify.dynamics.learnt_plant import MOST_ERROR
from fuzzyctl.identify.dynamics.model_plots import ModelPlots
from fuzzyctl.identify.dynamics.recordings import Recordings
from fuzzyctl.report.drawing import LOG_COLOUR, colour, picture, thinned
from fuzzyctl.report.model_notes import uncertainty
from fuzzyctl.report.page import Content, Listing, Page, Picture, ReportSection, ReportTable, time_unit
from fuzzyctl.report.rules import rules_blocks
from fuzzyctl.report.verdict_text import outcome

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_LISTED = 10_000  # rows
_ABOUT = {
    "NARX": "the model",
    "best linear": "fitted and chosen by the same free-run error",
    "linear ARX": "of order 5, by least squares",
    "last reading": "the prediction that nothing changes",
}
_MISSING_COLOUR = "#b00020"
_LAGS = 60
_MOST_MARKS = 500


@dataclass(frozen=True, eq=False, kw_only=True)
class Identified:
    """A model and its log. The free `runs`, and the `predictions` so many `steps` ahead, are over the `tested` rows.

    A model that needs feedback has no free run. Its `runs` are the predictions.
    """

    model: NARXModel | ProcessModel | TwoStageModel
    quality: Quality
    log: Recordings
    tested: Array
    runs: Mapping[str, Array]
    steps: int
    predictions: Mapping[str, Array]
    plots: Sequence[ModelPlots]
    validation: Mapping[int, float]
    notes: Sequence[str]

    @property
    def is_held_out(self) -> bool:
        """Whether the tested rows were kept from the fit."""
        return not self.tested.all()

    def rmse(self, run: Array) -> Array:
        """For each output, over the readings that are not missing."""
        is_measured = ~self.log.missing[self.tested]
        squares = np.sum((run - self.log.y[self.tested]) ** 2, axis=0, where=is_measured)
        return np.sqrt(squares / np.maximum(is_measured.sum(axis=0), 1))

    def share(self, name: str, *, ahead: bool = False) -> float:
        """The RMSE of a run, or of a prediction, over the standard deviation in the log; averaged over the outputs."""
        run = self.predictions[name] if ahead else self.runs[name]
        return float(np.mean(self.rmse(run) / self.log.y.std(axis=0)))

    def results(self) -> dict[str, object]:
        """For results.json."""

        def errors(runs: Mapping[str, Array]) -> dict[str, dict[str, float]]:
            names = self.log.output_names
            return {name: dict(zip(names, self.rmse(run).tolist(), strict=True)) for name, run in runs.items()}

        held_out = int(self.tested.sum()) if self.is_held_out else 0
        return {
            "dt": self.model.dt,
            "equations": self.model.equations() if isinstance(self.model, ProcessModel) else None,
            "rules": self.model.system.n_rules,
            "order": self.model.order,
            "lag": self.model.lag,
            "rows": {"fitted": len(self.tested) - held_out, "held_out": held_out},
            "missing": {
                name: np.flatnonzero(mask)[:_MOST_LISTED].tolist()
                for name, mask in zip(self.log.output_names, self.log.missing.T, strict=True)
            },
            "rmse": {} if self.model.needs_feedback else errors(self.runs),
            "prediction": {"steps": self.steps, "rmse": errors(self.predictions)},
            "quality": {"passed": self.quality.passed, **asdict(self.quality)},
            "notes": list(self.notes),
        }


def _verdict(result: Identified) -> Iterator[str]:
    model = result.model
    quality = result.quality
    ours = result.share("NARX")
    if isinstance(model, ProcessModel):
        kind = f"A process model, which is one linear rule: {'; '.join(model.equations())}. Its"
    else:
        kind = f"With {model.system.n_rules} rules, its" if model.system.n_rules > 1 else "With one linear rule, its"
    if not quality.passed:
        yield f"Do not use this model. {' '.join(quality.faults)}"
    rows = "held-out data" if result.is_held_out else "the rows that were fitted"
    prediction = f"prediction {result.steps} samples ahead"
    judged = prediction if model.needs_feedback else "free run"
    yield f"{kind} {judged} on {rows} misses by {number(100 * ours)}% of the output's spread."
    if quality.passed and ours > MOST_ERROR and quality.in_loop and not model.needs_feedback:
        yield (
            "That is no measure of this model, since a free run gathers the disturbances that the controller removed. "
            f"It passes because it misses by {quality.error:.1%} on {quality.method}. Its {prediction} misses by "
            f"{number(100 * result.share('NARX', ahead=True))}%."
        )
    rivals = {"last reading": "the last reading"} if model.needs_feedback else {"linear ARX": "plain ARX of order 5"}
    if model.system.n_rules > 1:
        rivals = {"best linear": "the best linear model", **rivals}
    verbs = {"win": "beats", "tie": "ties with", "loss": "loses to"}
    against = (
        f"{verbs[outcome(ours, result.share(name))]} {words} ({number(100 * result.share(name))}%)"
        for name, words in rivals.items()
    )
    yield f"That {', and '.join(against)}."
    ranges = zip((*result.log.input_names, *result.log.output_names), (*quality.inputs, *model.covered), strict=True)
    spans = "; ".join(f"{name} {number(low, 4)} to {number(high, 4)}" for name, (low, high) in ranges)
    yield f"It knows only the range that was fitted: {spans}. {uncertainty(quality)}"
    yield from (*quality.notes, *result.notes)


def _errors_table(result: Identified) -> ReportTable:
    names = result.log.output_names
    rows = []
    free_names = [] if result.model.needs_feedback else names
    for name, run in result.runs.items():
        ahead = result.rmse(result.predictions[name]) if name in result.predictions else [None] * len(names)
        free = result.rmse(run) if free_names else np.zeros(0)
        rows.append([name, *map(number, free), *map(number, ahead), _ABOUT[name]])
    header = [
        "Model",
        *(f"{y}, free run" for y in free_names),
        *(f"{y}, {result.steps} ahead" for y in names),
        "What it is",
    ]
    caption = f"RMSE on the {'held-out' if result.is_held_out else 'fitted'} rows"
    return ReportTable(caption, header, rows, ["NARX"], worded=[len(header) - 1])


def _model_blocks(result: Identified) -> list[Content]:
    model = result.model
    use = 'In a scenario, use it as file = "model.json" under [plant].'
    choice = ReportTable(
        "Validation error within the fitted rows, as a share of the output's spread",
        ["Rules", "Error"],
        [[str(count), percent(100 * error)] for count, error in sorted(result.validation.items())],
        [str(model.system.n_rules)],
    )
    choices = [choice] if len(result.validation) > 1 else []
    if isinstance(model, ProcessModel):
        return [Listing("Times are in seconds, and s is Laplace's variable.", model.equations()), use, *choices]
    timing = f"the input acts after {model.lag} sample(s) of {number(model.dt, 4)} s"
    if isinstance(model, TwoStageModel):
        structure = f"The output follows a stage that is not measured, which is in the input's units; {timing}."
    else:
        structure = f"The model reads {model.order} past value(s) of each signal, and {timing}. dy(k) is y(k) - y(k-1)."
    return [f"{structure} {use}", *choices, *rules_blocks(model.system, "In words")]


def narx_page(title: str, result: Identified) -> Page:
    """The report. It fails if the model failed its validation."""
    log = result.log
    dt = result.model.dt
    table = _errors_table(result)
    runs = {**result.runs, f"NARX, {result.steps} ahead": result.predictions["NARX"]}
    if result.model.needs_feedback:
        runs = {"NARX": result.runs["NARX"]}
    elif result.model.system.n_rules == 1:
        del runs["best linear"]
    behaviour = response_pictures(log, dt, result.plots, is_linear=result.model.system.n_rules == 1)
    judged = [f"The model is drawn as its prediction {result.steps} samples ahead."] * result.model.needs_feedback
    sections = [
        ReportSection("Fit", [table, *judged, fit_pictures(log, dt, result.tested, runs)]),
        ReportSection("Is it the plant?", [behaviour]),
        ReportSection("The model", _model_blocks(result)),
    ]
    return Page(title, list(_verdict(result)), sections, [table], result.quality.passed)


def _draw_runs(axes: "Axes", t: Array, tested: Array, runs: Mapping[str, Array], room: float) -> None:
    """Each stretch of tested rows is a line of its own. A rival may run away, so it gets only so much `room`."""
    rows = np.flatnonzero(tested)
    for k, (name, run) in enumerate(runs.items()):
        for i, part in enumerate(np.split(np.arange(rows.size), np.flatnonzero(np.diff(rows) > 1) + 1)):
            label = None if i else name
            axes.plot(*thinned(t[rows[part]], run[part]), color=colour(k), linewidth=1, label=label, zorder=9 - k)
        if not k:
            low, high = axes.get_ylim()
    least, most = axes.get_ylim()
    axes.set_ylim(max(least, low - room), min(most, high + room))


def _output_pictures(log: Recordings, i: int, dt: float, tested: Array, runs: Mapping[str, Array]) -> list[Picture]:
    size, unit = time_unit(len(log.y) * dt)
    t = np.arange(len(log.y)) * dt / size
    name = log.output_names[i]
    measured = log.y[:, i]
    room = float(np.ptp(measured))
    residuals = {model: measured[tested] - run[:, i] for model, run in runs.items()}

    missing = np.flatnonzero(log.missing[:, i])
    marked = missing[:: 1 + len(missing) // _MOST_MARKS]

    def fit(axes: "Axes") -> None:
        axes.plot(*thinned(t, measured), color=LOG_COLOUR, linewidth=2.5, label="log")
        _draw_runs(axes, t, tested, {model: run[:, i] for model, run in runs.items()}, room)
        if marked.size:
            axes.plot(t[marked], measured[marked], "x", color=_MISSING_COLOUR, label="left out", zorder=10)
        for join in np.cumsum([len(part.y) for part in log.parts[:-1]], dtype=int):
            axes.axvline(float(t[join]), color="k", linestyle=":", linewidth=1)

    def cross_correlation(axes: "Axes") -> None:
        errors = residuals["NARX"] - residuals["NARX"].mean()
        for k, column in enumerate(log.input_names):
            u = log.u[tested, k] - log.u[tested, k].mean()
            products = [errors[lag:] @ u[: len(u) - lag] for lag in range(min(_LAGS, len(u)))]
            scale = np.linalg.norm(errors) * np.linalg.norm(u) + 1e-300
            axes.plot(np.divide(products, scale), color=colour(k), label=literal(column))
        axes.set_ylim(-1, 1)

    rows = "the rows that were fitted" if tested.all() else "the held-out rows"
    joins = " Dotted lines part the recordings." if len(log.parts) > 1 else ""
    marks = " Crosses stand where a reading was missing or false, at the value filled in." if marked.size else ""
    draw_residuals = partial(_draw_runs, t=t, tested=tested, runs=residuals, room=room)
    caption = "NARX residuals against earlier inputs. Far from 0, an effect is unmodelled."
    return [
        picture(f"The log, and the models over {rows}.{joins}{marks}", fit, f"time ({unit})", name),
        picture("Their residuals.", draw_residuals, f"time ({unit})", f"error in {name}"),
        picture(caption, cross_correlation, "lag (samples)", "correlation"),
    ]


def fit_pictures(log: Recordings, dt: float, tested: Array, runs: Mapping[str, Array]) -> list[Picture]:
    """For each output. The first of the runs is "NARX"."""
    return [shown for i in range(len(log.output_names)) for shown in _output_pictures(log, i, dt, tested, runs)]


def _path_pictures(own: ModelPlots, i: int, names: tuple[str, str], dt: float, is_linear: bool) -> Iterator[Picture]:
    source, output = names
    steps = list(own.steps.items())[: 1 if is_linear else None]
    size, unit = time_unit(len(steps[0][1]) * dt)

    def responses(axes: "Axes") -> None:
        for k, (level, run) in enumerate(steps):
            label = None if is_linear else f"from {number(level)}"
            axes.plot(*thinned(np.arange(len(run)) * dt / size, run[:, i]), color=colour(k), label=label)

    def curve(axes: "Axes") -> None:
        axes.plot(own.levels, own.rests[:, i], color=colour(0), label="model")
        if len(own.seen):
            axes.plot(own.seen[:, 0], own.seen[:, 1 + i], "o", color=colour(1), label="rests in the log")

    has_rests = np.isfinite(own.rests[:, i]).sum() > 1
    caption = f"The model's response to a step of {source}, for each unit of it."
    if not has_rests:
        caption += " It does not come to rest, so it has no static curve."
    yield picture(caption, responses, f"time ({unit})", f"change in {output}")
    if has_rests:
        yield picture(f"The static curve: where {output} comes to rest.", curve, source, output)


def response_pictures(log: Recordings, dt: float, plots: Sequence[ModelPlots], *, is_linear: bool) -> list[Picture]:
    """From each input that has plots to each output."""
    return [
        shown
        for source, own in zip(log.input_names, plots, strict=False)
        for i, output in enumerate(log.output_names)
        for shown in _path_pictures(own, i, (source, output), dt, is_linear)
    ]
