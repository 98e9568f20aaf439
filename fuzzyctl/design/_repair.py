"""Refine a designed controller on the cases in which it fails, which random episodes seldom hold."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fuzzyctl.analysis import Case, Cases, Problem, joined, least_disk, marks_of, taken, worst_cases
from fuzzyctl.design._cost import Objective, task_objective
from fuzzyctl.design._search import Found
from fuzzyctl.design._space import SearchSpace
from fuzzyctl.loop import Controller

REPAIR_SHARE = 0.4  # of the budget, for each refinement
_MOST_REPAIRS = 3
_SPREAD = 0.3  # of that of the search that gave the controller
_FAILURES_AT_ONCE = 4
_FLAGS = {"diverged", "settled"}


def _failures(problem: Problem, controller: Controller, counterexample: Case) -> Cases | None:
    """The counterexample and the worst other cases that fail, unless they are on plants that are held out."""
    worst = worst_cases(problem, controller)
    cases = joined(counterexample.columns, taken(worst.cases, np.flatnonzero(worst.marks.severity > 1)))
    allowed = np.flatnonzero(cases["variant"] < problem.n_for_design)
    return taken(cases, allowed[:_FAILURES_AT_ONCE]) if allowed.size else None


def _hidden(problem: Problem, controller: Controller, cases: Cases) -> dict[str, float]:
    """For each goal, how much worse its figure is between the samples, where a search does not look."""
    marks = marks_of(problem, controller, cases, problem.unchecked(), 1)
    with np.errstate(invalid="ignore"):
        excess = {name: marks.figures[name] - marks.at_samples[name] for name in marks.figures.keys() - _FLAGS}
    return {name: float(np.nan_to_num(values, posinf=0.0).max()) for name, values in excess.items()}


def repaired(
    problem: Problem,
    controller: Controller,
    space: SearchSpace,
    search: Callable[[SearchSpace, Objective], Found],
    counterexample_to: Callable[[Controller], Case | None],
) -> Controller:
    """The controller once it has no counterexample, or refinement no longer mends one. `space` starts from it."""
    failures: list[Cases] = []
    for _ in range(_MOST_REPAIRS):
        if not (case := counterexample_to(controller)) or not (fresh := _failures(problem, controller, case)):
            break
        failures.append(fresh)
        cases = joined(*failures)
        objective = task_objective(problem, failures=cases, hidden=_hidden(problem, controller, cases))
        found = search(replace(space, spread=_SPREAD * space.spread), objective)
        if least_disk(problem, found.controller) < min(least_disk(problem, controller), problem.task.margin):
            break
        if marks_of(problem, found.controller, cases, problem.unchecked()).severity.max() > 1:
            break
        controller = found.controller
        space = replace(space, starts=[found.vector])
    return controller
