"""The report of a controller distilled from a log."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design import Imitation, Score
from fuzzyctl.loop import Trace
from fuzzyctl.report._control_figures import clusters
from fuzzyctl.report._drawing import colour, picture, thinned
from fuzzyctl.report._page import Grid, Page, Picture, Section, number, percent, time_unit
from fuzzyctl.report._rules import law_blocks
from fuzzyctl.report._tolerance import Tolerance, margins_section

_POOR_FIT = 50.0  # percent
_WORSE = 1.5  # times the logged tracking error


class ClosedLoop(NamedTuple):
    """The rules on a plant: under the log's reference, and on the held-out cases of a task if there is one."""

    trace: Trace
    score: Score | None
    tolerance: Tolerance


def _overlay(caption: str, label: str, dt: float, logged: Array, ours: Array) -> Picture:
    size, unit = time_unit(len(logged) * dt)
    t = np.arange(len(logged)) * dt / size

    def draw(axes: Any) -> None:
        axes.plot(*thinned(t, logged), color="#b5bcc5", linewidth=3, label="log")
        axes.plot(*thinned(t, ours), color=colour(0), linewidth=1, label="rules")

    return picture(caption, draw, f"time ({unit})", label)


def imitation_page(
    title: str, done: Imitation, log: tuple[Array, Array, Array], loop: ClosedLoop | None, notes: Sequence[str]
) -> tuple[Page, dict[str, Any]]:
    """The report, and its figures for results.json."""
    (r, y, u), law = log, done.controller
    region = {"e": r - y, "de": -np.diff(y), "r": r, "u": u}
    covered = {
        name: [float(values[: done.split].min()), float(values[: done.split].max())] for name, values in region.items()
    }
    results: dict[str, Any] = {
        "rules": law.system.n_rules,
        "fit": {"fitted": done.fit[0], "held_out": done.fit[1]},
        "covered": covered,
    }
    passed = done.fit[1] >= _POOR_FIT
    verdict = [
        f"{law.system.n_rules} rule(s) repeat the logged command with a fit of {percent(done.fit[1])} on rows "
        "that were not fitted."
    ]
    pictures = [
        _overlay("The logged command, and the rules' when r and y are replayed.", "command", law.dt, u, done.command)
    ]
    if loop is None:
        verdict.append("They were not tried in closed loop, and a good fit does not prove a stable one. Give --plant.")
    else:
        ours, logged = loop.trace.metrics().rmse, float(np.sqrt(np.mean((r - y) ** 2)))
        results["closed_loop"] = {"rmse": ours, "logged_rmse": logged, **loop.tolerance.results()}
        tracking = f"track with an RMSE of {number(ours)}" if np.isfinite(ours) else "diverge"
        verdict.append(f"On the plant, under the logged reference, they {tracking}; the log has {number(logged)}.")
        pictures.append(
            _overlay("The logged output, and the plant's under the rules.", "output", law.dt, y, loop.trace.y)
        )
        passed = passed and ours <= _WORSE * logged
        if loop.score:
            figures = results["held_out"] = loop.score.summary()
            verdict.append(f"They settle in {figures['settled']} of the task's {figures['cases']} held-out cases.")
            passed = passed and loop.score.all_settled
    verdict[0] = "Do not use this controller. " * (not passed) + verdict[0]
    table = Grid(
        "The region that the log covers",
        ["Signal", "From", "To"],
        [[n, *(number(v, 4) for v in ends)] for n, ends in covered.items()],
    )
    text = "The fit is 100% less the RMS error over the command's spread. The command is held within its logged range."
    sections = [
        Section("Fit", [text, pictures]),
        Section(
            "Where the rules hold", ["Outside this region the rules are a guess.", table, clusters(done.sketch, "")]
        ),
        Section("The rules", law_blocks(law)),
        *([margins_section({"distilled": loop.tolerance}, law.dt)] if loop else []),
    ]
    return Page(title, [*verdict, *notes], sections, [table], bool(passed)), results
