"""How far beyond its largest step a task could go before some requirement fails."""

import math
from typing import NamedTuple

import numpy as np

from fuzzyctl._display import rounded_down
from fuzzyctl._jit import Array
from fuzzyctl.analysis._marks import Case, case_of, marks_of
from fuzzyctl.analysis._worst import cases_per_round, some_corners
from fuzzyctl.loop import Controller
from fuzzyctl.task import Kind
from fuzzyctl.task.cases import Cases, Stream
from fuzzyctl.task.problem import Problem

FARTHEST = 10.0  # times the task's largest step
_BACK_OFF = 0.98  # of the smallest step that fails
_CASES_PER_LONG_RUN = 4


class Beyond(NamedTuple):
    """Every case that was tried meets every requirement up to the step `holds_to`. A larger one `fails`, if any did.

    `overshoot` is the worst of those that passed, in percent; NaN if none did.
    """

    holds_to: float
    overshoot: float
    fails: Case | None


def _trials(problem: Problem, smallest: float, largest: float, rng: np.random.Generator) -> Cases:
    """The corners at the `largest` step; some of them with smaller steps; and cases from within the ranges."""
    n = _CASES_PER_LONG_RUN * cases_per_round(problem)
    corners = some_corners(problem, rng, (smallest, largest))
    at_top = corners.take(np.abs(corners.step) > smallest)
    below = at_top.take(np.resize(np.arange(len(at_top)), n))
    step = below.step * (smallest / np.abs(below.step)) ** (rng.permutation(n) / n)
    within = problem.draw(n // 2, rng, Stream.WORST, (smallest, largest))
    trials = Cases.joined(at_top, below.replace(step=step, first=step), within)
    return trials.take(problem.reach.holds(trials))


def _failing(problem: Problem, controller: Controller, cases: Cases) -> tuple[Array, float]:
    """The places of those that fail, and the worst overshoot. The hardest get the whole test if short runs pass."""
    bench = problem.unchecked()
    marks = marks_of(problem, controller, cases, bench, 1, between=False)
    overshoot = float(marks.figures["overshoot"].max())
    if marks.severity.max() > 1:
        return np.flatnonzero(marks.severity > 1), overshoot
    hardest = marks.hardest(cases_per_round(problem) // 2)
    return hardest[marks_of(problem, controller, cases.take(hardest), bench).severity > 1], overshoot


def beyond_task(problem: Problem, controller: Controller) -> Beyond | None:
    """Over the task's gains, loads, variants, directions and set-points. None if it has no room for a larger step.

    The limit falls to just below the smallest step that fails, until a fresh set of cases up to it all pass.
    """
    task = problem.task
    if not task.steps:
        return None
    largest = task.steps[1]
    ways = np.array(task.directions)[:, None, None]
    room = problem.reach.span(Kind.STEP, ways, np.arange(problem.n_named)[:, None], problem.channels.tracked)[1].max()
    limit = rounded_down(min(FARTHEST * largest, room * (1 + 1e-6)))
    if limit <= largest:
        return None
    rng = np.random.default_rng([0, Stream.BEYOND])
    smallest_failure = None
    while limit > largest:
        cases = _trials(problem, largest, limit, rng)
        failing, overshoot = _failing(problem, controller, cases)
        if not failing.size:
            break
        smallest_failure = cases.take([failing[np.abs(cases.step[failing]).argmin()]])
        limit = rounded_down(_BACK_OFF * abs(smallest_failure.step[0]))
    fails = case_of(problem, controller, smallest_failure, 0) if smallest_failure else None
    return Beyond(limit, overshoot, fails) if limit > largest else Beyond(largest, math.nan, fails)
