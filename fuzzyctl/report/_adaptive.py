"""The report of a scenario in which the plant changes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fuzzyctl._display import number
from fuzzyctl._jit import Array
from fuzzyctl.analysis import Tolerance
from fuzzyctl.loop import Controller, Trace
from fuzzyctl.report._drawing import colour, picture
from fuzzyctl.report._margins import margins_section
from fuzzyctl.report.page import Grid, Page, Picture, Section
from fuzzyctl.report.verdict_text import outcome

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class Tracking:
    """Each controller's runs on the same held-out references, and the samples before and after the change."""

    title: str
    controllers: Mapping[str, Controller]
    traces: Mapping[str, Sequence[Trace]]
    before: slice
    after: slice
    tolerances: Mapping[str, Tolerance]  #: at the start, before the plant changes

    def rmse(self, name: str, window: slice) -> Array:
        """For each reference; inf if the run overflowed."""
        errors = np.array([(trace.r - trace.y)[window] for trace in self.traces[name]])
        return np.sqrt(np.mean(np.where(np.isnan(errors), np.inf, errors) ** 2, axis=1))

    def results(self) -> dict[str, dict[str, float]]:
        """Median and worst RMSE over the references, and the largest command."""
        return {
            name: {
                "before": float(np.median(self.rmse(name, self.before))),
                "after": float(np.median(self.rmse(name, self.after))),
                "worst_after": float(self.rmse(name, self.after).max()),
                "largest_command": max(float(np.abs(trace.u).max()) for trace in traces),
            }
            for name, traces in self.traces.items()
        }


def _picture(result: Tracking, signal: str, label: str) -> Picture:
    shown = slice(max(result.after.start - 60, 0), result.after.start + 240)

    def draw(axes: "Axes") -> None:
        first = result.traces["adaptive"][0]
        if signal == "y":
            axes.plot(first.t[shown], first.r[shown], color="#b5bcc5", linewidth=4, label="reference")
        for i, name in enumerate(("adaptive", "pid_tuned")):
            values = getattr(result.traces[name][0], signal)
            axes.plot(first.t[shown], values[shown], color=colour(i), label=name, linewidth=1.1, zorder=4 - i)
        axes.axvline(first.t[result.after.start], color="k", linestyle=":", linewidth=1)

    return picture(f"The {label} around the change (dotted), for the first reference.", draw, "time (s)", label)


def _sentence(result: Tracking) -> str:
    ours, fixed, hindsight = (result.results()[name]["after"] for name in ("adaptive", "pid_tuned", "pid_hindsight"))
    wins = int((result.rmse("adaptive", result.after) < result.rmse("pid_tuned", result.after)).sum())
    verb = {"win": "beats", "tie": "ties with", "loss": "loses to"}[outcome(ours, fixed)]
    worst = [number(result.results()[name]["worst_after"]) for name in ("adaptive", "pid_tuned")]
    return (
        f"{result.title}: after the change the adaptive controller {verb} the fixed PID, with a median RMSE of "
        f"{number(ours)} against {number(fixed)}, and is ahead on {wins} of {len(result.traces['adaptive'])} "
        f"references; the worst has {worst[0]} against {worst[1]}. "
        f"A PID tuned with knowledge of the change has {number(hindsight)}."
    )


def adaptive_page(title: str, description: str, results: Sequence[Tracking]) -> Page:
    """The report."""
    header = ["Controller", "RMSE before", "RMSE after", "Worst RMSE after", "Largest command"]
    tables = [
        Grid(r.title, header, [[name, *map(number, row.values())] for name, row in r.results().items()], ["adaptive"])
        for r in results
    ]
    sections = [
        Section(result.title, [table, [_picture(result, "y", "output"), _picture(result, "u", "command")]])
        for result, table in zip(results, tables, strict=True)
    ]
    start = margins_section(results[0].tolerances, results[0].controllers["adaptive"].dt)
    note = "These hold at the start of the first run: before the plant changes."
    sections.append(Section(start.title, [note, *start.blocks]))
    method = (
        "adaptive and pid_tuned had the same tuner, budget and cost (tracking RMSE), on the plant before its change. "
        "pid_hindsight was tuned on the plant after it. Figures are medians over references that tuning never saw."
    )
    return Page(title, [*map(_sentence, results)], [*sections, Section("Method", [description, method])], tables)
