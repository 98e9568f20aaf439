"""The report of a controller distilled from a log."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fuzzyctl._display import counted, number, percent
from fuzzyctl._jit import Array
from fuzzyctl.analysis import Score, Tolerance
from fuzzyctl.design import Imitation
from fuzzyctl.loop import Trace
from fuzzyctl.report._partition import partition_over_samples
from fuzzyctl.report._requirements import Requirement, requirements, stability, unmet
from fuzzyctl.report.comparison import Units
from fuzzyctl.report.drawing import colour, picture, thinned
from fuzzyctl.report.margins import margins_section
from fuzzyctl.report.page import Grid, Page, Picture, Section, time_unit
from fuzzyctl.report.rules import law_text, rules_blocks, rules_table
from fuzzyctl.task import Task
from fuzzyctl.task.reach import left_out_sentence

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_POOR_FIT = 50.0  # percent
_WORSE = 1.5  # times the logged tracking error


class ClosedLoop(NamedTuple):
    """The rules on a plant: under the log's reference, and on the held-out cases of a task if there is one."""

    trace: Trace
    tolerance: Tolerance
    task: Task | None = None
    score: Score | None = None

    @property
    def requirements(self) -> list[Requirement]:
        """Those of the task, or without one, stability if it can be judged."""
        if self.task and self.score:
            return requirements(self.task, self.score, self.tolerance)
        return [stability(self.tolerance)] if self.tolerance.margins else []

    def sentences(self, logged_rmse: float) -> Iterator[str]:
        """For the verdict."""
        rmse = self.trace.metrics().rmse
        tracking = f"track with an RMSE of {number(rmse)}" if np.isfinite(rmse) else "diverge"
        yield f"On the plant, under the logged reference, they {tracking}; the log has {number(logged_rmse)}."
        yield from (f"The controller {requirement.finding}." for requirement in self.requirements)
        if self.score and self.score.left_out:
            yield left_out_sentence(self.score.left_out)
        if not self.requirements:
            yield f"The controller {stability(self.tolerance).finding}."


def _overlay(caption: str, label: str, dt: float, logged: Array, ours: Array) -> Picture:
    size, unit = time_unit(len(logged) * dt)
    t = np.arange(len(logged)) * dt / size

    def draw(axes: "Axes") -> None:
        axes.plot(*thinned(t, logged), color="#b5bcc5", linewidth=3, label="log")
        axes.plot(*thinned(t, ours), color=colour(0), linewidth=1, label="rules")

    return picture(caption, draw, f"time ({unit})", label)


def imitation_page(
    title: str, done: Imitation, log: tuple[Array, Array, Array], loop: ClosedLoop | None, notes: Sequence[str]
) -> tuple[Page, dict[str, object]]:
    """The report, and its figures for results.json."""
    (r, y, u), law = log, done.controller
    region = {"e": r - y, "de": -np.diff(y), "r": r, "u": u}
    covered = {
        name: [float(values[: done.split].min()), float(values[: done.split].max())] for name, values in region.items()
    }
    results: dict[str, object] = {
        "rules": law.system.n_rules,
        "fit": {"fitted": done.fit[0], "held_out": done.fit[1]},
        "covered": covered,
    }
    passed = done.fit[1] >= _POOR_FIT
    verdict = [
        f"With {counted(law.system.n_rules, 'rule')}, the logged command is repeated with a fit of "
        f"{percent(done.fit[1])} on rows that were not fitted."
    ]
    pictures = [
        _overlay("The logged command, and the rules' when r and y are replayed.", "command", law.dt, u, done.command)
    ]
    if loop is None:
        verdict.append("They were not tried in closed loop, and a good fit does not prove a stable one. Give --plant.")
    else:
        ours, logged = loop.trace.metrics().rmse, float(np.sqrt(np.mean((r - y) ** 2)))
        results["closed_loop"] = {"rmse": ours, "logged_rmse": logged, **loop.tolerance.results()}
        if loop.score:
            results["held_out"] = loop.score.summary()
        verdict += loop.sentences(logged)
        pictures.append(
            _overlay("The logged output, and the plant's under the rules.", "output", law.dt, y, loop.trace.y)
        )
        passed = passed and ours <= _WORSE * logged and not unmet(loop.requirements)
    if not passed:
        verdict[0] = f"Do not use this controller. {verdict[0]}"
    rows = [[name, *(number(end, 4) for end in ends)] for name, ends in covered.items()]
    region_table = Grid("The region that the log covers", ["Signal", "From", "To"], rows)
    rules = rules_table("The rules", law, Units())
    partition = [partition_over_samples(law, done.sketch, Units())] if law.system.n_rules > 1 else []
    text = "The fit is 100% less the RMS error over the command's spread. The command is held within its logged range."
    sections = [
        Section("The rules", [rules, law_text(law), partition, *rules_blocks(law.system, "In words", folded=True)]),
        Section("Fit", [text, pictures]),
        Section("Where the rules hold", ["Outside this region the rules are a guess.", region_table]),
        *([margins_section({"distilled": loop.tolerance}, law.dt)] if loop else []),
    ]
    return Page(title, [*verdict, *notes], sections, [rules, region_table], bool(passed)), results
