"""The report of an online-learning scenario."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.ndimage import uniform_filter1d

from fuzzyctl._display import number
from fuzzyctl._jit import Array
from fuzzyctl.report._drawing import colour, picture
from fuzzyctl.report._rules import rules_blocks
from fuzzyctl.report.page import Grid, Page, Picture, Section

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class Stream:
    """Forecasts of one stream. Each row of `history` is (samples, births, removals, sets) for GSETSK."""

    title: str
    description: str
    inputs: Any
    target: Any
    forecasts: Mapping[str, Array]
    windows: Sequence[tuple[int, int]]
    history: Sequence[tuple[int, int, int, list[Array]]]
    model: Any
    linear_forgetting: float

    def rmse(self, name: str) -> list[float]:
        """In each window."""
        squared = (self.forecasts[name] - self.target.to_numpy()) ** 2
        return [float(np.sqrt(squared[first:last].mean())) for first, last in self.windows]

    @property
    def peak(self) -> int:
        """The most rules at any recorded moment."""
        return max(born - removed for _, born, removed, _ in self.history)

    def results(self) -> dict[str, Any]:
        """For results.json."""
        rules = {"final": self.model.n_rules_, "peak": self.peak, "born": self.model.n_born_}
        return {"windows": self.windows, "rmse": {name: self.rmse(name) for name in self.forecasts}, "rules": rules}


def _pictures(stream: Stream) -> list[Picture]:
    at, born, removed = np.array([row[:3] for row in stream.history]).T
    span = max(len(stream.target) // 60, 1)

    def errors(axes: "Axes") -> None:
        for i, (name, forecast) in enumerate(stream.forecasts.items()):
            squared = (forecast - stream.target.to_numpy()) ** 2
            axes.semilogy(np.sqrt(np.abs(uniform_filter1d(squared, span))), color=colour(i), label=name, linewidth=1)

    def counts(axes: "Axes") -> None:
        for i, (name, values) in enumerate({"rules": born - removed, "born": born, "removed": removed}.items()):
            axes.step(at, values, where="post", color=colour(i), label=f"{name} so far" if i else name)
        if born[-1] > 10 * stream.peak:
            axes.set_yscale("log")

    def sets(i: int, name: str) -> Picture:
        def draw(axes: "Axes") -> None:
            axes.plot(stream.inputs[name].to_numpy(), color="#d5dae0", linewidth=0.5, rasterized=True)
            k, centre, radius = np.array([(row[0], *each) for row in stream.history for each in row[3][i]]).T
            axes.vlines(k, centre - radius, centre + radius, color=colour(0), alpha=0.12, rasterized=True)
            axes.plot(k, centre, ".", color=colour(0), markersize=1.5, rasterized=True)

        return picture(f"The sets on {name} over time: centres and radii, over the input in grey.", draw, "row", name)

    return [
        picture(f"RMSE over a moving window of {span} rows.", errors, "row", "RMSE"),
        picture("Rules alive, born and removed.", counts, "row", "rules"),
        *(sets(i, name) for i, name in enumerate(stream.inputs.columns[:2])),
    ]


def _sentence(stream: Stream) -> str:
    worst = {name: max(stream.rmse(name)) for name in stream.forecasts}
    ours, best = worst.pop("GSETSK"), min(worst, key=worst.__getitem__)
    rivals = " and ".join(f"{number(error)} for {name}" for name, error in worst.items())
    return (
        f"{stream.title}: GSETSK's RMSE is {'at most ' * (len(stream.windows) > 1)}{number(ours)}, against {rivals}"
        f"{f', so {best} wins' * (worst[best] < ours)}. It ends with {stream.model.n_rules_} rules, after a peak of "
        f"{stream.peak} and {stream.model.n_born_} births."
    )


def evolving_page(title: str, notes: Sequence[str], streams: Sequence[Stream]) -> Page:
    """The report."""
    tables = [
        Grid(
            f"{stream.title}: RMSE",
            ["Forecast", *(f"Rows {first} to {min(last, len(stream.target)) - 1}" for first, last in stream.windows)],
            [[name, *map(number, stream.rmse(name))] for name in stream.forecasts],
            ["GSETSK"],
        )
        for stream in streams
    ]
    sections = [
        Section(s.title, [s.description, table, _pictures(s)]) for s, table in zip(streams, tables, strict=True)
    ]
    factors = ", ".join(f"{stream.linear_forgetting:g}" for stream in streams)
    method = (
        "Every row is predicted before it is learnt. GSETSK is after Nguyen, Zhou and Quek (2015), whose equations and "
        f"results we do not have. Linear RLS gets the forgetting factor that is best in hindsight ({factors})."
    )
    sections.append(Section("The rules at the end", rules_blocks(streams[0].model.system_, streams[0].title)))
    return Page(title, [*map(_sentence, streams)], [*sections, Section("Method", [method, *notes])], tables)
