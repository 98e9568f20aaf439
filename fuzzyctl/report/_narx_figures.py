"""The figures of an identified model: its fit, its step responses and its static curves."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fuzzyctl._display import literal, number
from fuzzyctl._jit import Array
from fuzzyctl.identify.dynamics.model_plots import ModelPlots
from fuzzyctl.identify.dynamics.recordings import Recordings
from fuzzyctl.report.drawing import colour, picture, thinned
from fuzzyctl.report.page import Picture, time_unit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LOG_COLOUR = "#b5bcc5"
_MISSING_COLOUR = "#b00020"
_LAGS = 60
_MOST_MARKS = 500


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
    t, name, measured = np.arange(len(log.y)) * dt / size, log.output_names[i], log.y[:, i]
    room = float(np.ptp(measured))
    residuals = {model: measured[tested] - run[:, i] for model, run in runs.items()}

    missing = np.flatnonzero(log.missing[:, i])
    marked = missing[:: 1 + len(missing) // _MOST_MARKS]

    def fit(axes: "Axes") -> None:
        axes.plot(*thinned(t, measured), color=_LOG_COLOUR, linewidth=2.5, label="log")
        _draw_runs(axes, t, tested, {model: run[:, i] for model, run in runs.items()}, room)
        if marked.size:
            axes.plot(t[marked], measured[marked], "x", color=_MISSING_COLOUR, label="left out", zorder=10)
        for join in np.cumsum([len(part.y) for part in log.parts[:-1]], dtype=int):
            axes.axvline(float(t[join]), color="k", linestyle=":", linewidth=1)

    def likeness(axes: "Axes") -> None:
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
        picture(caption, likeness, "lag (samples)", "correlation"),
    ]


def fit_pictures(log: Recordings, dt: float, tested: Array, runs: Mapping[str, Array]) -> list[Picture]:
    """For each output. The first of the runs is "NARX"."""
    return [shown for i in range(len(log.output_names)) for shown in _output_pictures(log, i, dt, tested, runs)]


def _path_pictures(own: ModelPlots, i: int, names: tuple[str, str], dt: float, is_linear: bool) -> Iterator[Picture]:
    (source, output), steps = names, list(own.steps.items())[: 1 if is_linear else None]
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
    caption = f"The model's answer to a step of {source}, for each unit of it."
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
