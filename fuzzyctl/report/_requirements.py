"""The gate of a verdict: each thing that a task requires, and whether it was checked and holds."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from fuzzyctl._display import margin, number
from fuzzyctl.analysis import LONG, SETTLES, STAYS_SETTLED, Case, Proof, Score, Sweep, Tolerance
from fuzzyctl.identify import LearntPlant
from fuzzyctl.loop import Plant
from fuzzyctl.report.page import Grid
from fuzzyctl.task import Kind, Task

Status = Literal["met", "missed", "not checked"]
_EVERY_CASE = "Holds in every case"
_AT_REST = {
    "unstable": "is unstable at rest",
    "marginal": "is not stable at rest, since it has a pole on the unit circle",
    "runs away": "runs away, although its linearisation is stable",
}


class Requirement(NamedTuple):
    """What is asked, and the `finding`: a phrase whose subject is the controller."""

    name: str
    status: Status
    finding: str


def _status(holds: bool) -> Status:
    return "met" if holds else "missed"


def _case(score: Score, figure: str) -> str:
    """The case in which a figure is worst."""
    worst = int(np.argmax(score.column(figure)))
    kind, start, step, gain, load = (score.column(name)[worst] for name in ("kind", "start", "step", "gain", "load"))
    text = (
        f"an upset of {number(load)} at"
        if kind == Kind.UPSET
        else f"a {'move' if kind == Kind.MOVE else 'step'} of {number(step)} from"
    )
    if len(score.channels.tracked) > 1 and kind != Kind.UPSET:
        text = f"{text.removesuffix(' from')} in {score.channels.outputs[score.column('output')[worst]]} from"
    text += f" {number(start, 4)}, at a gain of {number(gain)}"
    text += f" with a load of {number(load)}" if load and kind != Kind.UPSET else ""
    variant = score.variants[score.column("variant")[worst]]
    return f"{text}, on {variant}" if variant else text


def _settling(score: Score) -> Requirement:
    failed, diverged = len(score) - score.column("settled").sum(), score.column("diverged").sum()
    finding = f"settles in all {len(score)} held-out cases; the slowest is {_case(score, 'settling_time')}"
    if failed:
        finding = f"fails to settle in {failed} of {len(score)} held-out cases"
    if diverged:
        finding += f", and diverges in {diverged}"
    return Requirement(SETTLES, _status(not failed), finding)


def _goals(score: Score) -> Iterator[Requirement]:
    for goal in score.goals:
        if not goal.is_required:
            continue
        if not len(counted := score.of(*goal.kinds)):
            yield Requirement(goal.title, "not checked", f"had no held-out case that could show this: {goal.title}")
            continue
        finding = f"{goal.worded(score.worst(goal))} in its worst held-out case, {_case(counted, goal.name)}"
        if goal in score.missed:
            finding += f', and so misses the requirement "{goal.title}"'
        yield Requirement(goal.title, _status(goal not in score.missed), finding)


def stability(tolerance: Tolerance) -> Requirement:
    """Of the loop at rest, on every listed variant."""
    name, margins = "Stable at rest", tolerance.margins
    if margins is None:
        return Requirement(name, "not checked", f"could not be checked for stability: {tolerance.why.rstrip('.')}")
    if not margins.stable:
        return Requirement(name, "missed", _AT_REST[margins.status])
    if not tolerance.least_disk:
        return Requirement(name, "missed", f"is unstable at rest {tolerance.where}")
    return Requirement(name, "met", "has every pole inside the unit circle")


def _margin(tolerance: Tolerance, wanted: float) -> Requirement:
    name, disk = f"Disk margin at least {wanted:g}", tolerance.least_disk
    if tolerance.margins is None:
        return Requirement(name, "not checked", "has no known margin; to go by simulation alone, set margin = 0")
    kind = "a" if tolerance.margins.smooth else "an estimated"
    finding = f"has {kind} disk margin of {margin(disk)}" if disk else "has no disk margin"
    if tolerance.where:
        finding += f" {tolerance.where}"
    if disk < wanted:
        finding += f", and the task asks for {wanted:g}"
    return Requirement(name, _status(disk >= wanted), finding)


def _staying(unsettled: float | None) -> Requirement:
    finding = f"stays settled in runs {LONG} times as long"
    if unsettled is not None:
        finding = f"does not stay settled after a case of size {number(unsettled)}, in a run {LONG} times as long"
    return Requirement(STAYS_SETTLED, _status(unsettled is None), finding)


def _swept(sweep: Sweep) -> Requirement:
    finding = f"passes {sweep.passed:,} of the sweep's {sweep.cases:,} cases"
    return Requirement("Passes the sweep", _status(sweep.passed == sweep.cases), finding)


def _with_failures(listed: Sequence[Requirement], failures: Sequence[Case]) -> list[Requirement]:
    """A counterexample overrules the samples."""
    findings = {title: f"{phrase}, in {case}" for case in reversed(failures) for title, phrase in case.missed.items()}
    return [
        Requirement(item.name, "missed", findings[item.name])
        if item.status == "met" and item.name in findings
        else item
        for item in listed
    ]


def requirements(task: Task, score: Score, tolerance: Tolerance, sweep: Sweep | None = None) -> list[Requirement]:
    """All that a controller must meet. Without a margin, long runs are check enough on a plant with no slope."""
    found = [_settling(score), *_goals(score)]
    if task.margin or tolerance.margins:
        found.append(stability(tolerance))
    if task.margin:
        found.append(_margin(tolerance, task.margin))
    if tolerance.stress:
        found.append(_staying(tolerance.stress.unsettled))
    if sweep:
        found.append(_swept(sweep))
    return _with_failures(found, tolerance.stress.failures) if tolerance.stress else found


def of_model(plant: Plant) -> list[Requirement]:
    """An identified model must have passed its validation. Of one that never had any, a note tells."""
    if not isinstance(plant, LearntPlant) or (quality := plant.quality) is None:
        return []
    finding = f"was designed on a model that misses by {quality.error:.1%}, beyond the noise, on {quality.method}"
    if not quality.passed:
        finding = f"was designed on a model that failed its own validation. {' '.join(quality.faults).rstrip('.')}"
    return [Requirement("The model is valid", _status(quality.passed), finding)]


def with_proof(listed: Sequence[Requirement], proof: Proof) -> list[Requirement]:
    """With neither a proof nor a counterexample, the verdict rests on the samples and the search."""
    if (case := proof.counterexample) and not unmet(listed):
        return [*listed, Requirement(_EVERY_CASE, "missed", f"{case.finding}, in {case}")]
    if proof.status != "proved":
        return list(listed)
    finding = "is proved to, in all that is not left out" if proof.left_out else "is proved to"
    return [*listed, Requirement(_EVERY_CASE, "met", finding)]


def unmet(listed: Sequence[Requirement]) -> list[Requirement]:
    """Those that were missed or not checked."""
    return [requirement for requirement in listed if requirement.status != "met"]


def requirements_table(name: str, listed: Sequence[Requirement]) -> Grid:
    """Those that fail stand out."""
    rows = [[item.name, item.status, f"It {item.finding}."] for item in listed]
    failing = [item.name for item in unmet(listed)]
    return Grid(f"What is required of {name}", ["Requirement", "Status", "Finding"], rows, failing, worded=(1, 2))
