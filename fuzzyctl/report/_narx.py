"""The report of a model identified from a log."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.signal import correlate

from fuzzyctl._jit import Array
from fuzzyctl.identify import NARXModel
from fuzzyctl.report._drawing import colour, picture, thinned
from fuzzyctl.report._page import Grid, Page, Picture, Section, number, time_unit
from fuzzyctl.report._rules import rules_blocks
from fuzzyctl.report._verdict import outcome

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class Identified:
    """A model, the log as DataFrames, and free runs over the rows from `split` on, which were not fitted."""

    model: NARXModel
    u: Any
    y: Any
    split: int
    runs: Mapping[str, Array]
    validation: Mapping[int, float]
    notes: Sequence[str]

    def rmse(self, name: str) -> Array:
        """For each output."""
        return np.sqrt(np.mean((self.runs[name] - self.y.to_numpy()[self.split :]) ** 2, axis=0))

    def share(self, name: str) -> float:
        """The RMSE over the standard deviation in the whole log, averaged over the outputs."""
        return float(np.mean(self.rmse(name) / self.y.std(ddof=0).to_numpy()))

    def results(self) -> dict[str, Any]:
        """For results.json."""
        return {
            "dt": self.model.dt,
            "rules": self.model.system.n_rules,
            "order": self.model.order,
            "lag": self.model.lag,
            "rows": {"fitted": self.split, "held_out": len(self.y) - self.split},
            "rmse": {name: dict(zip(self.y.columns, self.rmse(name).tolist(), strict=True)) for name in self.runs},
            "notes": list(self.notes),
        }


def _pictures(result: Identified, i: int, name: str) -> list[Picture]:
    size, unit = time_unit(len(result.y) * result.model.dt)
    t, measured = np.arange(len(result.y)) * result.model.dt / size, result.y[name].to_numpy()
    residuals = {model: measured[result.split :] - run[:, i] for model, run in result.runs.items()}

    def fit(axes: "Axes") -> None:
        axes.plot(*thinned(t, measured), color="#b5bcc5", linewidth=2.5, label="log")
        for k, (model, run) in enumerate(result.runs.items()):
            axes.plot(*thinned(t[result.split :], run[:, i]), color=colour(k), linewidth=1, label=model, zorder=4 - k)
        axes.axvline(t[result.split], color="k", linestyle=":", linewidth=1)

    def errors(axes: "Axes") -> None:
        for k, (model, values) in enumerate(residuals.items()):
            axes.plot(*thinned(t[result.split :], values), color=colour(k), linewidth=0.8, label=model, zorder=4 - k)

    def likeness(axes: "Axes") -> None:
        for k, column in enumerate(result.u.columns):
            a, b = (
                values - values.mean() for values in (residuals["NARX"], result.u[column].to_numpy()[result.split :])
            )
            both = correlate(a, b) / (np.linalg.norm(a) * np.linalg.norm(b) + 1e-300)
            axes.plot(both[len(a) - 1 :][:60], color=colour(k), label=f"input {k + 1}")
        axes.set_ylim(-1, 1)

    return [
        picture("The log, and free runs over the held-out rows right of the dotted line.", fit, f"time ({unit})", name),
        picture("Residuals of the free runs.", errors, f"time ({unit})", f"error in {name}"),
        picture(
            "NARX residuals against earlier inputs. Far from 0, an effect is unmodelled.",
            likeness,
            "lag (samples)",
            "correlation",
        ),
    ]


def narx_page(title: str, result: Identified) -> Page:
    """The report. It fails if the model's error is as large as the output's own spread."""
    model, (ours, linear) = result.model, map(result.share, result.runs)
    rules = f"{model.system.n_rules} rules" if model.system.n_rules > 1 else "one linear rule"
    against = {"win": "beats", "tie": "ties with", "loss": "loses to"}[outcome(ours, linear)]
    headline = (
        f"{'Do not use this model. ' * (not ours < 1)}With {rules}, its free run on held-out data misses by "
        f"{number(100 * ours)}% of the output's spread. That {against} a linear ARX model of order 5 "
        f"({number(100 * linear)}%)."
    )
    spans = "; ".join(
        f"{name} {number(c.min(), 4)} to {number(c.max(), 4)}"
        for f in (result.u, result.y)
        for name, c in f[: result.split].items()
    )
    table = Grid(
        "Free-run RMSE on the held-out rows",
        ["Model", *result.y.columns],
        [[name, *map(number, result.rmse(name))] for name in result.runs],
        ["NARX"],
    )
    choice = Grid(
        "Validation error within the fitted rows, as a share of the output's spread",
        ["Rules", "Error"],
        [[str(count), number(error)] for count, error in sorted(result.validation.items())],
        [str(model.system.n_rules)],
    )
    structure = (
        f"The model reads {model.order} past value(s) of each signal, and the input acts after {model.lag} "
        "sample(s) of "
        f'{number(model.dt, 4)} s. dy(k) is y(k) - y(k-1). In a scenario, use it as file = "model.json" under [plant].'
    )
    pictures = [p for i, name in enumerate(result.y.columns) for p in _pictures(result, i, name)]
    sections = [
        Section("Fit", [table, pictures]),
        Section("The model", [structure, choice, *rules_blocks(model.system, "In words")]),
    ]
    return Page(
        title,
        [headline, f"It knows only the range that was fitted: {spans}.", *result.notes],
        sections,
        [table],
        ours < 1,
    )
