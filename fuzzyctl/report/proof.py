"""What a proof found, in a report."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from fuzzyctl._display import number, rounded_up
from fuzzyctl.analysis import Proof
from fuzzyctl.loop import Array, Trace
from fuzzyctl.report.drawing import busy_until, colour, picture
from fuzzyctl.report.page import Content, Page, Picture, ReportSection, time_unit
from fuzzyctl.task.problem import Problem
from fuzzyctl.task.reach import left_out_sentence

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ASSUMED = (
    "The proof covers the model at its samples, from rest, in double precision: every step, upset, gain and load of "
    "the task, on the plant and each listed variant. Between the samples only its worst cases were run. It says "
    "nothing of how well that model fits the real plant."
)


def proof_sentence(name: str, proof: Proof, problem: Problem) -> str:
    """For the verdict. It starts with "Proved", "Refuted" or "Sampled only"."""
    if proof.status == "refuted":
        return f"Refuted. {proof.reason}"
    if proof.status == "unknown":
        return f"Sampled only: {name} is not proved. {proof.reason}"
    size, unit = time_unit(problem.task.duration)
    where = " on the listed variants" if problem.task.vary else ""
    samples = " at the samples" if problem.points_between > 1 else ""
    overshoot = (
        f", with at most {number(rounded_up(proof.overshoot))}% overshoot{samples}" if problem.task.steps else ""
    )
    within = f"{number(rounded_up(proof.settling_time / size))} {unit}"
    claim = f"{name} settles within {within} and stays settled for ever{overshoot}"
    cases = "every case that is not left out" if proof.left_out else "every case of the task"
    return f"Proved: in {cases}{where}, {claim}."


def _moving_error(trace: Trace) -> tuple[Array, float]:
    """y - r of the output whose reference moves, or else of the one that strays most; and its step."""
    errors = (trace.tracked_y - trace.r).reshape(trace.t.size, -1)
    steps = np.ravel(trace.r[-1] - trace.tracked_y[0])
    moved = np.abs(steps if steps.any() else np.nan_to_num(np.abs(errors)).max(axis=0)).argmax()
    return errors[:, moved], float(steps[moved])


def _envelope(proof: Proof, envelope: Array, problem: Problem, steps: Mapping[str, Trace]) -> list[Picture]:
    t = np.arange(len(envelope)) * problem.plant.dt
    shown = t <= 1.6 * proof.settling_time + 4 * t[1]
    size, unit = time_unit(problem.task.duration)

    def draw(axes: "Axes") -> None:
        axes.fill_between(t[shown] / size, *envelope[shown].T, color=colour(0), alpha=0.2, linewidth=0, label="proved")
        for i, trace in enumerate(steps.values(), 1):
            errors, step = _moving_error(trace)
            axes.plot(t[shown] / size, 1 + errors[shown] / step, color=colour(i), label=f"step of {number(step)}")
        axes.axvline(proof.settling_time / size, color="k", linewidth=0.8, linestyle="--")

    def close_up(axes: "Axes") -> None:
        draw(axes)
        reach = max(3 * problem.task.band, 1.3 * proof.overshoot / 100, 1e-3)
        axes.set_ylim(1 - reach, 1 + reach)

    labels = f"time ({unit})", "output, as a share of the step"
    caption = "Every response to a step lies in the shaded envelope, and has settled by the dashed line."
    return [picture(caption, draw, *labels), picture("The same, close to the target.", close_up, *labels)]


def _counterexample(run: Trace, is_late: bool) -> Picture:
    shown = run if is_late else run.until(busy_until(run))
    size, unit = time_unit(shown.t[-1])

    def draw(axes: "Axes") -> None:
        axes.plot(shown.t / size, -_moving_error(shown)[0], color=colour(1))

    return picture("The counterexample, run again.", draw, f"time ({unit})", "error")


def proof_section(name: str, proof: Proof, problem: Problem, runs: Mapping[str, Trace]) -> ReportSection:
    """`runs` has some steps on the nominal plant, whose names hold "step", and any "counterexample"."""
    blocks: list[Content] = [proof_sentence(name, proof, problem)]
    if proof.status == "proved":
        blocks.append(f"{_ASSUMED} It enclosed {proof.boxes:,} boxes of cases.")
    if proof.envelope is not None:
        steps = {key: run for key, run in runs.items() if "step" in key}
        blocks.append(_envelope(proof, proof.envelope, problem, steps))
    if case := proof.counterexample:
        blocks.append([_counterexample(runs["counterexample"], case.duration > problem.task.duration)])
    if proof.left:
        blocks.append("No simulated case failed. The command fuzzyctl prove can give it more time.")
    return ReportSection("Proof", blocks)


def proof_page(title: str, name: str, proof: Proof, problem: Problem, runs: Mapping[str, Trace]) -> Page:
    """The report of one proof, which passes only if it is proved."""
    section = proof_section(name, proof, problem, runs)
    verdict = [proof_sentence(name, proof, problem), *filter(None, [left_out_sentence(proof.left_out)])]
    return Page(title, verdict, [ReportSection(section.title, section.blocks[1:])], passed=proof.status == "proved")
