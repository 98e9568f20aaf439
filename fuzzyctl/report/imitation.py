"""The report of a controller distilled from a log."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fuzzyctl._display import counted, number, percent
from fuzzyctl._jit import Array
from fuzzyctl.analysis.robustness import Robustness
from fuzzyctl.analysis.verdict import ImitationVerdict, stability
from fuzzyctl.design import Imitation
from fuzzyctl.loop import Trace
from fuzzyctl.report._partition import partition_over_samples
from fuzzyctl.report.comparison import Units
from fuzzyctl.report.drawing import LOG_COLOUR, colour, picture, thinned
from fuzzyctl.report.margins import margins_section
from fuzzyctl.report.page import Page, Picture, ReportSection, ReportTable, time_unit
from fuzzyctl.report.rules import law_text, rules_blocks, rules_table
from fuzzyctl.task.reach import left_out_sentence

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _closed_loop_sentences(verdict: ImitationVerdict, trace: Trace, robustness: Robustness) -> Iterator[str]:
    rmse = trace.metrics().rmse
    tracking = f"track with an RMSE of {number(rmse)}" if np.isfinite(rmse) else "diverge"
    yield f"On the plant, under the logged reference, they {tracking}; the log has {number(verdict.logged_rmse)}."
    yield from (f"The controller {item.finding}." for item in verdict.requirements or [stability(robustness)])
    if verdict.score and verdict.score.left_out:
        yield left_out_sentence(verdict.score.left_out)


def _overlay(caption: str, label: str, dt: float, logged: Array, ours: Array) -> Picture:
    size, unit = time_unit(len(logged) * dt)
    t = np.arange(len(logged)) * dt / size

    def draw(axes: "Axes") -> None:
        axes.plot(*thinned(t, logged), color=LOG_COLOUR, linewidth=3, label="log")
        axes.plot(*thinned(t, ours), color=colour(0), linewidth=1, label="rules")

    return picture(caption, draw, f"time ({unit})", label)


def imitation_page(
    title: str, done: Imitation, log: tuple[Array, Array, Array], verdict: ImitationVerdict, notes: Sequence[str]
) -> tuple[Page, dict[str, object]]:
    """The report, and its figures for results.json."""
    r, y, u = log
    law = done.controller
    region = {"e": r - y, "de": -np.diff(y), "r": r, "u": u}
    covered = {
        name: [float(values[: done.split].min()), float(values[: done.split].max())] for name, values in region.items()
    }
    results: dict[str, object] = {
        "rules": law.system.n_rules,
        "fit": {"fitted": done.fit[0], "held_out": done.fit[1]},
        "covered": covered,
    }
    sentences = [
        f"With {counted(law.system.n_rules, 'rule')}, the logged command is repeated with a fit of "
        f"{percent(done.fit[1])} on rows that were not fitted."
    ]
    pictures = [
        _overlay("The logged command, and the rules' when r and y are replayed.", "command", law.dt, u, done.command)
    ]
    margins = []
    if verdict.trace and verdict.robustness:
        rmse = verdict.trace.metrics().rmse
        results["closed_loop"] = {"rmse": rmse, "logged_rmse": verdict.logged_rmse, **verdict.robustness.results()}
        if verdict.score:
            results["held_out"] = verdict.score.summary()
        sentences += _closed_loop_sentences(verdict, verdict.trace, verdict.robustness)
        caption = "The logged output, and the plant's under the rules."
        pictures.append(_overlay(caption, "output", law.dt, y, verdict.trace.y))
        margins.append(margins_section({"distilled": verdict.robustness}, law.dt))
    else:
        sentences.append(
            "They were not tried in closed loop, and a good fit does not prove a stable one. Give --plant."
        )
    if not verdict.passed:
        sentences[0] = f"Do not use this controller. {sentences[0]}"
    rows = [[name, *(number(end, 4) for end in ends)] for name, ends in covered.items()]
    region_table = ReportTable("The region that the log covers", ["Signal", "From", "To"], rows)
    rules = rules_table("The rules", law, Units())
    partition = [partition_over_samples(law, done.initial_rules, Units())] if law.system.n_rules > 1 else []
    text = "The fit is 100% less the RMS error over the command's spread. The command is held within its logged range."
    sections = [
        ReportSection(
            "The rules", [rules, law_text(law), partition, *rules_blocks(law.system, "In words", folded=True)]
        ),
        ReportSection("Fit", [text, pictures]),
        ReportSection("Where the rules hold", ["Outside this region the rules are a guess.", region_table]),
        *margins,
    ]
    return Page(title, [*sentences, *notes], sections, [rules, region_table], verdict.passed), results
