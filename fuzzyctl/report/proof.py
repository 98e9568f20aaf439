"""What a proof found, in a report."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from fuzzyctl._display import number, rounded_up
from fuzzyctl.analysis import Proof, Region
from fuzzyctl.loop import Array, Trace
from fuzzyctl.report.drawing import busy_until, colour, picture
from fuzzyctl.report.page import Content, Page, Picture, ReportSection, time_unit
from fuzzyctl.task.problem import Problem
from fuzzyctl.task.reach import left_out_sentence

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_ASSUMED = (
    "The proof covers the model at its samples, in double precision: every case of the task, on the plant and each "
    "listed variant. Between the samples only its worst cases were run. It says nothing of how well that model fits "
    "the real plant."
)
_CELLS = 96  # along each side of a map
_MOST_MAPS = 4


def proof_sentence(name: str, proof: Proof, problem: Problem) -> str:
    """For the verdict. It starts with "Proved", "Refuted" or "Sampled only"."""
    if proof.status == "refuted":
        return f"Refuted. {proof.reason}"
    if proof.status == "unknown":
        return f"Sampled only: {name} is not proved. {proof.reason}"
    size, unit = time_unit(problem.task.duration)
    samples = " at the samples" if problem.points_between > 1 else ""
    overshoot = (
        f", with at most {number(rounded_up(proof.overshoot))}% overshoot{samples}" if problem.task.steps else ""
    )
    within = f"{number(rounded_up(proof.settling_time / size))} {unit}"
    claim = f"{name} settles within {within} and stays settled for ever{overshoot}"
    cases = "every case that is not left out" if proof.left_out else "every case of the task"
    if problem.task.noise:
        cases += f" whose noise stays within ±{number(proof.noise)}"
    return " ".join([f"Proved: in {cases}, {claim}.", *proof.assumptions])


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


def _map_of(regions: Sequence[Region]) -> list[Picture]:
    """Where some regions of one kind lie, over the two numbers that show that best."""
    names = list(regions[0].ranges)
    own = [region for region in regions if list(region.ranges) == names]
    ends = np.array([list(region.ranges.values()) for region in own])
    low = ends[:, :, 0].min(axis=0)
    spans = ends[:, :, 1].max(axis=0) - low
    varied = np.flatnonzero(spans > 0)
    if not varied.size:
        return []
    cells = (ends[:, varied] - low[varied, None]) / spans[varied, None] * _CELLS
    first = np.clip(np.floor(cells[..., 0]), 0, _CELLS - 1).astype(int)
    last = np.clip(np.ceil(cells[..., 1]), first + 1, _CELLS).astype(int)
    x, y = np.resize(np.argsort((last - first).mean(axis=0), kind="stable"), 2).tolist()
    if x == y:
        first, last = (np.column_stack([own, np.full(len(own), end)]) for own, end in ((first, 0), (last, _CELLS)))
        y = 1
    density = np.array([region.share for region in own]) / (last - first)[:, [x, y]].prod(axis=1)
    changes = np.zeros((_CELLS + 1, _CELLS + 1))
    for (rows, up), (columns, right) in product(((first, 1), (last, -1)), repeat=2):
        np.add.at(changes, (rows[:, y], columns[:, x]), up * right * density)
    left = changes.cumsum(axis=0).cumsum(axis=1)[:-1, :-1]
    sides = varied[[x, y]] if varied.size > 1 else varied
    extent = [end for side in sides for end in (low[side], low[side] + spans[side])] + [0.0, 1.0]

    def draw(axes: "Axes") -> None:
        shown = np.ma.masked_less(left, density.min() / 2) / left.max()
        axes.imshow(shown, "Oranges", extent=tuple(extent[:4]), origin="lower", aspect="auto", vmin=-0.3, vmax=1.0)
        axes.yaxis.set_visible(varied.size > 1)

    share = number(100 * sum(region.share for region in regions))
    caption = f"The {own[0].what} that are not proved, {share}% of the task. Darker holds more of them; white, none."
    return [picture(caption, draw, *(names[side] for side in sides))]


def _maps(regions: Sequence[Region]) -> list[Picture]:
    kinds = list(dict.fromkeys(region.what for region in regions))[:_MOST_MAPS]
    return [own for what in kinds for own in _map_of([region for region in regions if region.what == what])]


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
        advice = "No simulated case failed. The command fuzzyctl prove can give it more time."
        blocks.append(" ".join([advice, *proof.assumptions]))
        blocks += filter(None, [_maps(proof.left)])
    return ReportSection("Proof", blocks)


def proof_page(title: str, name: str, proof: Proof, problem: Problem, runs: Mapping[str, Trace]) -> Page:
    """The report of one proof, which passes only if it is proved."""
    section = proof_section(name, proof, problem, runs)
    verdict = [proof_sentence(name, proof, problem), *filter(None, [left_out_sentence(proof.left_out)])]
    return Page(title, verdict, [ReportSection(section.title, section.blocks[1:])], passed=proof.status == "proved")
