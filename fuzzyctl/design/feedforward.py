"""Feedforward from a task's measured disturbances. It is designed once, and every tuned controller gets the same."""

import math
from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._cost import Objective, rejection_objective, task_objective
from fuzzyctl.design._family import Family
from fuzzyctl.design._filtering import Filters, with_filters
from fuzzyctl.design._parameters import Linear, Log, Parameters, rounded
from fuzzyctl.design._search import CostEvaluator, search
from fuzzyctl.design._space import SearchSpace
from fuzzyctl.design._starts import LinearRule
from fuzzyctl.design._static_feedforward import static_feedforward
from fuzzyctl.design.trials import default_budget
from fuzzyctl.loop import Controller, Feedforward, Filtered
from fuzzyctl.loop.parts import Constants, unchecked
from fuzzyctl.task.cases import Stream
from fuzzyctl.task.problem import Problem

_PILOT_SHARE = 0.15  # of the default budget, for the linear rule beside which the filters are tuned
_CANDIDATES_PER_TERM = 600
_KICKS = (-4.0, 8.0)  # a filter's first answer to a jump, over its last. More would pass on too much noise.
_LONGEST_LAG = 0.25  # of a run
_STARTING_KICKS = (0.3, 1.0, 2.0)
_COMPARED_CASES = 128
_PAYS = 0.05  # A filter is kept if it takes this share off the cost of the cases that it changes,
_TRACE = 1e-3  # and more than this off the mean.


def _lead_lag_space(problem: Problem, pilot: Controller, terms: Sequence[Feedforward]) -> SearchSpace:
    """The first start has no lead or lag."""
    dt = problem.plant.dt
    moving = [place for place, term in enumerate(terms) if term.signal in problem.task.changing]
    longest = _LONGEST_LAG * problem.task.duration
    parameters = Parameters(kick=Linear(1.0, *_KICKS, len(moving)), span=Log(dt, longest + dt, len(moving)))

    def filtered(vectors: Array) -> list[Feedforward]:
        p = parameters.values(vectors)
        found = list(terms)
        for place, kick, span in zip(moving, p.kick, p.span, strict=True):
            times = {"lead": rounded(kick * span - dt), "lag": rounded(span - dt)}
            found[place] = replace(terms[place], **times) if vectors.ndim == 1 else unchecked(terms[place], **times)
        return found

    def constants(vectors: Array) -> Constants:
        return Filtered.filter_constants((), (), filtered(vectors), dt)

    guesses = [(1.0, dt), *((kick, time) for kick in _STARTING_KICKS for time, _ in problem.scales.horizons)]
    starts = [parameters.vector({"kick": kick, "span": span}) for kick, span in guesses]
    return SearchSpace(starts, lambda vector: Filtered(pilot, feedforward=filtered(vector)), constants=constants)


def _where_it_pays(problem: Problem, space: SearchSpace, objective: Objective, vector: Array, seed: int) -> Array:
    """A vector of `_lead_lag_space`, without each filter that does little for the cost."""
    evaluator = CostEvaluator(problem, Family(space, problem.plant), objective)
    costs = evaluator.prepare(objective.draw(_COMPARED_CASES, np.random.default_rng([seed, Stream.DESIGN])))
    n_filters = vector.size // 2
    is_dropped = np.tile(np.eye(n_filters, dtype=bool), 2)
    plain = np.array(space.starts)[0]
    tuned, *without = costs(evaluator.candidates(np.vstack([vector, np.where(is_dropped, plain, vector)])), False)
    pays = [(other - tuned).sum() > _PAYS * other[other != tuned].sum() + _TRACE * len(tuned) for other in without]
    return np.where(np.tile(pays, 2), vector, plain)


def _with_lead_and_lag(problem: Problem, terms: Sequence[Feedforward], seed: int) -> Sequence[Feedforward]:
    """They are tuned beside the best linear rule, on the cases in which a measured disturbance changes."""
    names = {term.signal for term in terms} & problem.task.changing.keys()
    if not names:
        return terms
    static = with_filters(LinearRule.search_space(problem.scales), Filters(feedforward=terms), problem.plant.dt)
    budget = math.ceil(_PILOT_SHARE * default_budget(problem))
    pilot = search(problem, static, task_objective(problem), seed, budget).controller.unfiltered
    objective = rejection_objective(problem, names)
    space = _lead_lag_space(problem, pilot, terms)
    found = search(problem, space, objective, seed, _CANDIDATES_PER_TERM * len(terms))
    return Filters.of(space.build(_where_it_pays(problem, space, objective, found.vector, seed))).feedforward


_designed: WeakKeyDictionary[Problem, dict[int, Sequence[Feedforward]]] = WeakKeyDictionary()


def feedforward_for(problem: Problem, seed: int) -> Sequence[Feedforward]:
    """Its terms; none if nothing is measured, or no command need answer it."""
    known = _designed.setdefault(problem, {})
    if seed not in known:
        known[seed] = tuple(_with_lead_and_lag(problem, static_feedforward(problem), seed))
    return known[seed]


def with_feedforward(problem: Problem, controller: Controller, seed: int) -> Controller:
    """A controller that was found by other means, with the same."""
    return Filters(feedforward=feedforward_for(problem, seed)).around(controller)
