"""A loop's responses, main figures and verdict as plain data, for the explorer's page, which draws them itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from fuzzyctl._display import margin, number, percent
from fuzzyctl.analysis import Requirement, Verdict
from fuzzyctl.analysis.robustness import Robustness
from fuzzyctl.loop import Array, Status, Trace
from fuzzyctl.report._scores import score_columns
from fuzzyctl.report.comparison import ShownCase, Units
from fuzzyctl.report.drawing import busy_until, thinned
from fuzzyctl.report.margins import gain_range
from fuzzyctl.report.page import time_unit, timed_in, with_unit
from fuzzyctl.report.proof import proof_sentence
from fuzzyctl.task import Kind
from fuzzyctl.task.disturbances import DisturbanceChange
from fuzzyctl.task.problem import Problem
from fuzzyctl.task.reach import left_out_sentence

_MISHAPS = {Status.NO_RULE: "Samples with no rule", Status.BAD_COMMAND: "Samples with no finite command"}


@dataclass(frozen=True)
class Panel:
    """One signal over time: (t, values) of each of its `lines`, by name. A command `is_held` between samples."""

    x_label: str
    y_label: str
    lines: dict[str, tuple[Array, Array]]
    is_held: bool = False


@dataclass(frozen=True)
class VerdictSummary:
    """A `Verdict` in words. One that `is_full` has been through every stage."""

    status: Literal["passes", "fails", "open"]
    is_full: bool
    headline: str
    covers: str
    requirements: Sequence[Requirement]
    figures: dict[str, str]


@dataclass(frozen=True)
class LiveSummary:
    """Words and scales the results on one problem."""

    problem: Problem
    units: Units

    def title(self, example: ShownCase) -> str:
        """Such as "A step of 1 in level"."""
        if isinstance(change := example.stimulus, DisturbanceChange):
            text = f"A {'ramp' if change.how.rate else 'jump'} in {change.disturbance}"
            return f"{text}, which is measured" if change.how.measured else text
        if example.kind is Kind.START:
            return "The farthest start"
        if example.stimulus:
            return "The profile"
        channels = self.problem.channels
        size = number(example.size)
        if example.kind is Kind.UPSET:
            text = f"An upset of {size}"
            place = f" at {channels.inputs[example.channel]}"
        else:
            text = f"A {example.kind.name.lower()} of {size}"
            place = f" in {channels.track[example.channel]}"
        return text if channels.is_single else text + place

    def panels(self, original: Trace, edited: Trace) -> list[Panel]:
        """Each output and command of two runs of one case, and each disturbance that moves, while either is busy."""
        channels = self.problem.channels
        end = max(busy_until(original), busy_until(edited))
        runs = {"original": original.until(end), "edited": edited.until(end)}
        with timed_in(self.units.time):
            size, unit = time_unit(end)
        t = runs["edited"].t / size
        time = f"time ({unit})"

        def line(signal: Array, channel: int) -> tuple[Array, Array]:
            return thinned(t, signal.reshape(t.size, -1)[:, channel])

        panels = []
        for i, label in enumerate(map(with_unit, channels.outputs, self.units.outputs)):
            lines = {"reference": line(runs["edited"].r, channels.tracked.index(i))} if i in channels.tracked else {}
            panels.append(Panel(time, label, lines | {name: line(run.y, i) for name, run in runs.items()}))
        for i, label in enumerate(map(with_unit, channels.inputs, self.units.inputs)):
            panels.append(Panel(time, label, {name: line(run.u, i) for name, run in runs.items()}, is_held=True))
        for name, values in runs["edited"].disturbances.items():
            if values.min() < values.max():
                panels.append(Panel(time, name, {"disturbance": line(values, 0)}, is_held=True))
        return panels

    def of_run(self, example: ShownCase, run: Trace) -> dict[str, str]:
        """The figures of one response, after the values of the disturbances that stand still in it."""
        metrics = self.problem.metrics(run)
        size, unit = self._time_unit()
        held = {name: values[0] for name, values in run.disturbances.items() if values.min() == values.max()}
        found = {f"With {name} at": number(value) for name, value in held.items()}
        if example.kind in (Kind.STEP, Kind.START):
            found[f"Settling ({unit})"] = number(metrics.settling_time / size) if metrics.settled else metrics.status
        if example.kind is Kind.STEP:
            found["Overshoot"] = percent(metrics.overshoot)
            found["Undershoot"] = percent(metrics.undershoot)
        elif example.kind is not Kind.START:
            peak = abs(run.r - run.tracked_y).max()
            found["Peak error"] = metrics.status if metrics.diverged else number(peak, 4)
        found["RMSE"] = metrics.status if metrics.diverged else number(metrics.rmse, 4)
        return found | {label: str(count) for status, label in _MISHAPS.items() if (count := run.count(status))}

    def of_margins(self, robustness: Robustness) -> dict[str, str]:
        """The margins on the plant as it is, and the least over the task."""
        if (nominal := robustness.margins) is None:
            return {"At rest": "not linearised"}
        size, unit = self._time_unit()
        return {
            "At rest": nominal.status if nominal.smooth else f"{nominal.status} (est.)",
            "Gain factor": gain_range(nominal),
            "Phase (degrees)": number(nominal.phase),
            f"Delay ({unit})": number(nominal.delay / size),
            "Disk margin": margin(nominal.disk),
            "Least over the task": margin(robustness.least_disk),
        }

    def of_verdict(self, verdict: Verdict) -> VerdictSummary:
        """Without a proof it is a first look, which says what it leaves out."""
        covers = (
            f"Only {len(verdict.score)} held-out cases and the margins so far. "
            "Long runs, any sweep, and the proof or the search for the worst case are still to come."
        )
        with timed_in(self.units.time):
            figures = score_columns(verdict.score, self.problem.task.duration)
            if verdict.proof:
                covers = proof_sentence("the controller", verdict.proof, self.problem)
        headline = "Passes: every requirement was checked and holds." if verdict.passed else "Nothing missed so far."
        if verdict.unmet:
            headline = f"Does not pass: it {verdict.unmet[0].finding}."
        headline = f"{headline} {left_out_sentence(self.problem.reach.left_out)}".rstrip()
        return VerdictSummary(verdict.status, bool(verdict.proof), headline, covers, verdict.requirements, figures)

    def _time_unit(self) -> tuple[float, str]:
        with timed_in(self.units.time):
            return time_unit(self.problem.task.duration)
