"""The plant changes in mid-run, under an adaptive controller and a fixed PID."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from pydantic import Field

from fuzzyctl import plugins
from fuzzyctl._display import number
from fuzzyctl.analysis.robustness import Robustness
from fuzzyctl.design import tune_tracking
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formats.files import naming
from fuzzyctl.formats.validation import Table
from fuzzyctl.loop import Array, Controller, Plant, Trace, respond, simulate_batch
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.report.drawing import colour, picture
from fuzzyctl.report.margins import margins_section
from fuzzyctl.report.page import Picture, ReportSection, ReportTable
from fuzzyctl.report.verdict_text import outcome
from fuzzyctl.scenario._job import Job, trace_rows
from fuzzyctl.scenario._plants import read_plant
from fuzzyctl.scenario.experiments._records import Settings, drive
from fuzzyctl.scenario.experiments.runner import PALE, Experiment, ExperimentFile, Finding

_FAMILIES = {"adaptive": "Adaptive", "pid_tuned": "PID", "pid_hindsight": "PID"}
_DESIGN = 8  # references to tune on


class _Change(Table):
    title: str
    plant: Settings


class File(ExperimentFile):
    """Every plant changes at sample `change`. The first `warm_up` samples are not scored."""

    samples: int = Field(le=40_000)
    change: int
    warm_up: int = Field(default=0, ge=0)
    reference: list[Settings] = Field(min_length=1)
    held_out: int = Field(default=20, ge=1, le=1000)
    budget: int = Field(default=3500, ge=1)
    changes: list[_Change] = Field(min_length=1)

    results_key = "changes"
    trace_header = ("change", "controller", "t", "r", "y", "u")
    method = (
        "adaptive and pid_tuned had the same tuner, budget and cost (tracking RMSE), on the plant before its change. "
        "pid_hindsight was tuned on the plant after it. Figures are medians over references that tuning never saw."
    )

    def checked(self, job: Job) -> Iterator[Experiment]:
        if not self.warm_up + 1 < self.change < self.samples:
            raise FuzzyctlError("change must lie between warm_up and samples.")
        comparison = _Comparison(self, job.seed)
        for i, change in enumerate(self.changes):
            with naming(f"change {change.title!r}"):
                plant = read_plant(change.plant, job.folder)
            saved = [] if i else list(_FAMILIES)
            run = partial(comparison.run, change.title, plant, saved)
            yield Experiment(change.title, run, [f"controllers/{name}.json" for name in saved])


def _rmse(traces: Sequence[Trace], window: slice) -> Array:
    """For each reference; inf if the run overflowed."""
    errors = np.array([(trace.r - trace.y)[window] for trace in traces])
    return np.sqrt(np.mean(np.where(np.isnan(errors), np.inf, errors) ** 2, axis=1))


class _Comparison:
    """All controllers are tuned alike, on references that are never scored."""

    def __init__(self, file: File, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.file = file
        self.seed = seed
        self.design = np.array([drive(file.reference, file.samples, rng) for _ in range(_DESIGN)])
        self.held_out = [drive(file.reference, file.samples, rng) for _ in range(file.held_out)]
        self.before = slice(file.warm_up, file.change)
        self.after = slice(file.change, None)
        self.tuned: dict[tuple[object, ...], Controller] = {}

    def _tune(self, plant: Plant, name: str, progress: Progress) -> Controller:
        """Plants that behave alike before their changes share one tuning."""
        scored = self.after if name == "pid_hindsight" else self.before
        references = self.design[:, : scored.stop]
        key = _FAMILIES[name], plant.dt, plant.input_limits, respond(plant, references[0]).tobytes()
        if key not in self.tuned:
            self.tuned[key] = tune_tracking(
                plant,
                plugins.find("controllers", _FAMILIES[name]),
                references,
                scored=scored,
                seed=self.seed,
                budget=self.file.budget,
                progress=lambda share: progress((list(_FAMILIES).index(name) + share) / len(_FAMILIES)),
            ).controller
        return self.tuned[key]

    def _picture(self, traces: Mapping[str, Sequence[Trace]], signal: str, label: str) -> Picture:
        shown = slice(max(self.file.change - 60, 0), self.file.change + 240)
        first = traces["adaptive"][0]

        def draw(axes: Axes) -> None:
            if signal == "y":
                axes.plot(first.t[shown], first.r[shown], color=PALE, linewidth=4, label="reference")
            for i, name in enumerate(("adaptive", "pid_tuned")):
                values = getattr(traces[name][0], signal)
                axes.plot(first.t[shown], values[shown], color=colour(i), label=name, linewidth=1.1, zorder=4 - i)
            axes.axvline(first.t[self.file.change], color="k", linestyle=":", linewidth=1)

        return picture(f"The {label} around the change (dotted), for the first reference.", draw, "time (s)", label)

    def run(self, title: str, plant: Plant, saved: Sequence[str], progress: Progress) -> Finding:
        controllers = {name: self._tune(plant, name, progress) for name in _FAMILIES}
        duration = (self.file.samples - 1) * plant.dt
        traces = {name: simulate_batch(plant, own, self.held_out, duration) for name, own in controllers.items()}
        after = {name: _rmse(own, self.after) for name, own in traces.items()}
        results = {
            name: {
                "before": float(np.median(_rmse(own, self.before))),
                "after": float(np.median(after[name])),
                "worst_after": float(after[name].max()),
                "largest_command": max(float(np.abs(trace.u).max()) for trace in own),
            }
            for name, own in traces.items()
        }

        def margins() -> ReportSection:
            section = margins_section({n: Robustness.measure(plant, own) for n, own in controllers.items()}, plant.dt)
            note = "These hold at the start of the first run: before the plant changes."
            return ReportSection(section.title, [note, *section.blocks])

        ours, fixed, hindsight = results.values()
        verb = {"win": "beats", "tie": "ties with", "loss": "loses to"}[outcome(ours["after"], fixed["after"])]
        return Finding(
            sentence=f"after the change the adaptive controller {verb} the fixed PID, with a median RMSE of "
            f"{number(ours['after'])} against {number(fixed['after'])}, and is ahead on "
            f"{np.sum(after['adaptive'] < after['pid_tuned'])} of {self.file.held_out} references; the worst has "
            f"{number(ours['worst_after'])} against {number(fixed['worst_after'])}. "
            f"A PID tuned with knowledge of the change has {number(hindsight['after'])}.",
            table=ReportTable(
                title,
                ["Controller", "RMSE before", "RMSE after", "Worst RMSE after", "Largest command"],
                [[name, *map(number, row.values())] for name, row in results.items()],
                ["adaptive"],
            ),
            details=[[self._picture(traces, "y", "output"), self._picture(traces, "u", "command")]],
            appendix=margins,
            results=results,
            traces=[(name, *row) for name, own in traces.items() for row in trace_rows(own[0])],
            models=[controllers[name] for name in saved],
        )
