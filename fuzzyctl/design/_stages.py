"""The stages of tuning: any simpler family within the given one, then that itself, each repaired on its worst case."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.analysis.robustness import least_disk
from fuzzyctl.design._cost import task_objective
from fuzzyctl.design._family import Family
from fuzzyctl.design._filtering import Filters, with_filters
from fuzzyctl.design._repair import repaired, worst_failure
from fuzzyctl.design._search import Found, search, search_context
from fuzzyctl.design._space import SearchSpace
from fuzzyctl.design.trials import Trials
from fuzzyctl.loop import Controller
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.task.problem import Problem

_EFFORT_PER_ENTRY = 0.07  # of the candidates that the nested family took, for each entry that it lacks
_EFFORT_WITHOUT_FORMULA = 0.1  # of that, for rules that cannot run in vector lanes
_LEAST_GAIN = 0.01  # of the slowness. Less is within the scatter between draws of cases.
_NESTED_SPREAD = 0.2  # of the usual one, for the entries that are already tuned


def searched(problem: Problem, space: SearchSpace, seed: int, budget: int | None, progress: Progress | None) -> Found:
    """The winner of one search, repaired."""
    found = search(problem, space, task_objective(problem), seed, budget, progress)
    repairs = Trials(problem, seed, budget)
    around = replace(space, starts=[found.vector])
    controller, around = repaired(repairs, found.controller, around, partial(worst_failure, problem))
    evaluations = found.evaluations + sum(trial.evaluations for trial in repairs.trials)
    return Found(controller, np.ravel(around.starts), found.cost, evaluations)


def half(progress: Progress | None, done: float) -> Progress | None:
    """For a stage that takes half of the bar."""
    return progress and (lambda share: progress(done + share / 2))


def is_no_worse(problem: Problem, seed: int, controller: Controller, simpler: Controller) -> bool:
    """In its margin, its speed and its worst case, any of which a lower cost may have been bought with."""
    if least_disk(problem, controller) < min(least_disk(problem, simpler), problem.task.margin):
        return False
    trials = Trials(problem, seed, None)
    if trials.slowness(controller) > trials.slowness(simpler):
        return False
    return not worst_failure(problem, controller) or bool(worst_failure(problem, simpler))


def _earns_its_place(problem: Problem, seed: int, controller: Controller, simpler: Controller) -> bool:
    """Whether it is no worse, and is either faster by more than chance or passes where the simpler one fails."""
    if not is_no_worse(problem, seed, controller, simpler):
        return False
    trials = Trials(problem, seed, None)
    if trials.slowness(controller) <= (1 - _LEAST_GAIN) * trials.slowness(simpler):
        return True
    return bool(worst_failure(problem, simpler)) and not worst_failure(problem, controller)


def _effort_share(problem: Problem, space: SearchSpace, n_further: int) -> float:
    """Of the candidates that the nested family took, for one with so many further entries."""
    share = min(_EFFORT_PER_ENTRY * n_further, 1.0)
    law = Family(space, problem.plant).law
    leaves_lanes = search_context(problem).plants.models and (law is None or law.inner is not None)
    return _EFFORT_WITHOUT_FORMULA * share if leaves_lanes else share


def best_member(
    problem: Problem, own: SearchSpace, filters: Filters, seed: int, budget: int | None, progress: Progress | None
) -> Found:
    """The best of a family behind some filters. The winner of its nested family stays, unless it is beaten."""
    space = with_filters(own, filters, problem.plant.dt)
    if own.nested is None:
        return searched(problem, space, seed, budget, progress)
    first = best_member(problem, own.nested, filters, seed, budget, half(progress, 0.0))
    n_nested = np.shape(own.nested.starts)[-1]
    n_own = np.shape(own.starts)[-1]
    given: Array = np.reshape(space.starts, (-1, np.shape(space.starts)[-1]))
    is_tuned = np.ones(given.shape[1], dtype=bool)
    is_tuned[n_nested:n_own] = False  # The entries of the filters come after these.
    starts = given.copy()
    starts[:, is_tuned] = first.vector
    wider = replace(
        space,
        starts=np.vstack([np.unique(starts, axis=0), given[:1]]),
        spread=space.spread * np.where(is_tuned, _NESTED_SPREAD, 1.0),
    )
    effort = math.ceil(_effort_share(problem, space, n_own - n_nested) * first.evaluations)
    found = searched(problem, wider, seed, effort, half(progress, 0.5))
    evaluations = first.evaluations + found.evaluations
    if not _earns_its_place(problem, seed, found.controller, first.controller):
        found = Found(space.build(starts[-1]).placed(problem.plant), starts[-1], first.cost, evaluations)
    return found._replace(evaluations=evaluations)
