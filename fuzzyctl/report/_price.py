"""What the verdict's controller pays for its speed, beside the rival that an engineer would otherwise use."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from fuzzyctl._display import margin, number, percent
from fuzzyctl.analysis import Beyond
from fuzzyctl.analysis.long_runs import FARTHEST
from fuzzyctl.report.comparison import Comparison, Entry
from fuzzyctl.report.drawing import colour, picture
from fuzzyctl.report.page import ReportSection, ReportTable
from fuzzyctl.task import Kind
from fuzzyctl.task.problem import Problem

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_HOUR = 3600.0  # seconds


def _noise(entry: Entry) -> float:
    return entry.robustness.margins.noise_gain if entry.robustness.margins else np.nan


def _travel(entry: Entry) -> float:
    return entry.score.summary()["mean_travel"]


def _switches(entry: Entry) -> float:
    return entry.score.summary().get("mean_switches", np.nan)


def _beyond(entry: Entry) -> Beyond | None:
    return entry.robustness.stress.beyond if entry.robustness.stress and not entry.unmet else None


def _beyond_sentence(name: str, beyond: Beyond, problem: Problem) -> str:
    steps = "steps"
    if narrowed := {part.direction for part in problem.reach.left_out if part.kind is Kind.STEP}:
        steps = "downward steps" if 1 in narrowed else "upward steps"
    holds = f"{name} meets every requirement for {steps} up to {beyond.holds_to:g}"
    swing = f"with at most {percent(beyond.overshoot)} overshoot"
    if not beyond.fails:
        return f"Beyond its task, {holds}, {swing}. No larger one was tried."
    fails = f"In a slightly larger one it {beyond.fails.finding.partition(', and so')[0] or 'may fail'}."
    if problem.task.steps and beyond.holds_to <= problem.task.steps[1]:
        return f"It has nothing to spare: {holds}, the task's largest. {fails}"
    return f"Beyond its task, {holds}, {swing}. {fails}"


def price(comparison: Comparison) -> Iterator[str]:
    """For the verdict: against the best PID, or else the best other rival that has no rules."""
    subject = comparison.subject
    others = [rival for rival in comparison.rivals if not rival.n_rules and not rival.unmet]
    pids = [rival for rival in others if type(rival.controller.unfiltered).__name__.endswith("PID")]
    plain = next(iter(pids or others), None)
    if subject.unmet:
        return
    if plain and np.isfinite(_noise(subject) + _noise(plain)):
        yield (
            f"The price, against {plain.name}: a disk margin of {margin(subject.robustness.least_disk, 2)} for "
            f"{margin(plain.robustness.least_disk, 2)}, "
            f"{_noise(subject) / _noise(plain):.2f} times the command's noise, and "
            f"{_travel(subject) / _travel(plain):.2f} times the actuator's travel."
        )
    if np.isfinite(switches := _switches(subject)):
        against = f", against {number(_switches(plain))} for {plain.name}" if plain else ""
        hourly = _HOUR / comparison.problem.task.duration * switches / 2
        yield f"On average it switches {number(switches)} times in a case ({number(hourly)} starts an hour){against}."
    hardware = comparison.problem.narrowest_band
    if hardware.causes:
        tolerance = number(comparison.problem.task.tolerance)
        yield f"With {hardware.causes}, the output never comes to rest exactly. The tolerance is {tolerance}."
    if beyond := _beyond(subject):
        yield _beyond_sentence(subject.name, beyond, comparison.problem)


def price_section(comparison: Comparison) -> ReportSection:
    """Each controller's costs, and what a required margin costs in speed if that was measured."""
    task = comparison.problem.task
    header = [
        "Controller",
        "Least disk margin",
        "Command noise",
        "Mean travel",
        "Mean effort",
        "Works up to a step of",
    ]
    width = len(header) if any(map(_beyond, comparison.entries)) else len(header) - 1
    rows = [
        [
            entry.name,
            margin(entry.robustness.least_disk),
            *map(number, (_noise(entry), _travel(entry), entry.score.summary()["mean_control_effort"])),
            number(beyond.holds_to if (beyond := _beyond(entry)) else None),
        ][:width]
        for entry in comparison.entries
    ]
    text = (
        "The command's noise is its RMS at rest, for white noise of RMS 1 at the sensor. Travel is the command's total "
        "movement in a case, and effort the integral of its square."
    )
    if width == len(header):
        text += (
            " A controller works up to the last step at which every requirement held, in samples over the task's "
            f"gains, loads, variants, directions and set-points. Steps up to {FARTHEST:g} times its largest were tried."
        )
    header = header[:width]
    if np.isfinite(_switches(comparison.subject)):
        header.append("Mean switches")
        rows = [[*row, number(_switches(entry))] for row, entry in zip(rows, comparison.entries, strict=True)]
        text += " A switch is an on/off actuator going on or off, and the noise is that of its duty."
    table = ReportTable("What each controller costs", header, rows, [comparison.subject.name])

    def draw(axes: "Axes") -> None:
        by_law = zip(*comparison.trade.values(), strict=True)
        for i, (label, scores) in enumerate(zip(("one linear rule", "distilled rules"), by_law, strict=True)):
            axes.plot(
                list(comparison.trade), [score.slowness for score in scores], "o-", color=colour(1 - i), label=label
            )
        axes.set_ylim(bottom=0)

    label = "mean settling" if task.kinds == [Kind.STEP] else "mean figure"
    caption = "Each is designed anew for each margin; lower is better. A point is missing where a case did not settle."
    pictures = [picture(caption, draw, "required disk margin", label)] if comparison.trade else []
    return ReportSection("The price", [text, table, pictures])
