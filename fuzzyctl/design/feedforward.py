"""Feedforward from a task's measured disturbances. It is designed once, and every tuned controller gets the same."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from weakref import WeakKeyDictionary

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._cost import rejection_objective, task_objective
from fuzzyctl.design._family import Family
from fuzzyctl.design._filtering import Filters, with_filters
from fuzzyctl.design._parameters import Linear, Log, Parameters, rounded
from fuzzyctl.design._search import CostEvaluator, search
from fuzzyctl.design._space import SearchSpace
from fuzzyctl.design._starts import LinearRule
from fuzzyctl.design._static_feedforward import static_feedforward
from fuzzyctl.design.trials import default_budget
from fuzzyctl.loop import Controller, Feedforward, Filtered, GainTable
from fuzzyctl.loop.parts import unchecked
from fuzzyctl.task.cases import Stream
from fuzzyctl.task.problem import Problem
from fuzzyctl.task.scales import UNEVEN

_PILOT_SHARE = 0.15  # of the default budget, for the linear rule beside which the filters are tuned
_CANDIDATES_PER_FILTER = 500
_POINTS = 4  # of a schedule of filters
_POINT_DIGITS = 4
_KICKS = (-4.0, 8.0)  # a filter's first answer to a jump, over its last. More would pass on too much noise.
_LONGEST_LAG = 0.25  # of a run
_STARTING_KICKS = (0.5, 2.0)
_COMPARED_CASES = 128
_PAYS = 0.05  # A filter is kept if it takes this share off the cost of the cases that it changes,
_TRACE = 1e-3  # and more than this off the mean.


class _LeadLags:
    """The lead-lag filters of the terms whose disturbances change, as a family to search.

    Where another measured disturbance changes the plant, a term has a filter at each of some of its values.

    Attributes
    ----------
    owners : for each filter, the place of its term
    plain : the vector at which no filter does anything
    """

    def __init__(self, problem: Problem, terms: Sequence[Feedforward]) -> None:
        scales = problem.scales
        self._problem = problem
        self._terms = terms
        self._schedules: dict[int, GainTable] = {}
        owners: list[int] = []
        strong = [name for name in scales.scheduling_signals if name != "y" and scales.unevenness(name) > UNEVEN]
        for place, term in enumerate(terms):
            if term.signal not in problem.task.changing:
                continue
            if signal := next((name for name in strong if name != term.signal), None):
                points = np.unique(rounded(scales.operating_points(_POINTS, signal)[0], _POINT_DIGITS)).tolist()
                zeros = [0.0] * len(points)
                self._schedules[place] = GainTable(signal, points, leads=zeros, lags=zeros)
            owners += [place] * (len(self._schedules[place].points) if signal else 1)
        self.owners = np.array(owners)
        longest = _LONGEST_LAG * problem.task.duration + scales.dt
        self._parameters = Parameters(kick=Linear(0.5, *_KICKS, len(owners)), span=Log(scales.dt, longest, len(owners)))
        self.plain = self._parameters.vector({"kick": 1.0, "span": scales.dt})

    def terms(self, vectors: Array) -> list[Feedforward]:
        """For one vector, or for rows of them."""
        dt = self._problem.plant.dt
        p = self._parameters.values(vectors)
        leads = rounded(p.kick * p.span - dt)
        lags = rounded(p.span - dt)
        changed = replace if vectors.ndim == 1 else unchecked
        found = list(self._terms)
        for place in set(self.owners.tolist()):
            term = found[place]
            own = self.owners == place
            if place not in self._schedules:
                found[place] = changed(term, lead=leads[own][0], lag=lags[own][0])
            elif vectors.ndim > 1 or leads[own].any() or lags[own].any():
                table = changed(self._schedules[place], leads=leads[own], lags=lags[own])
                found[place] = changed(term, tables=(*term.tables, table))
        return found

    def space(self, pilot: Controller) -> SearchSpace:
        """Beside a feedback law."""
        dt = self._problem.plant.dt
        guesses = product(_STARTING_KICKS, self._problem.scales.horizons)
        starts = [self._parameters.vector({"kick": kick, "span": time}) for kick, (time, _) in guesses]
        return SearchSpace(
            [*starts, self.plain],
            lambda vector: Filtered(pilot, feedforward=self.terms(vector)),
            constants=lambda vectors: Filtered.filter_constants((), (), self.terms(vectors), dt),
        )

    def where_it_pays(self, vector: Array, costs: Callable[[Array], Array]) -> Array:
        """Without the filters of each term that does as well without them. `costs` are by vector and case."""
        places = np.unique(self.owners)
        is_dropped = np.tile(self.owners == places[:, None], 2)
        tuned, *without = costs(np.vstack([vector, np.where(is_dropped, self.plain, vector)]))
        pays = [(other - tuned).sum() > _PAYS * other[other != tuned].sum() + _TRACE * len(tuned) for other in without]
        return np.where(is_dropped[np.logical_not(pays)].any(axis=0), self.plain, vector)


def _with_lead_and_lag(problem: Problem, terms: Sequence[Feedforward], seed: int) -> Sequence[Feedforward]:
    """They are tuned beside the best linear rule, on the cases in which a measured disturbance changes."""
    names = {term.signal for term in terms} & problem.task.changing.keys()
    if not names:
        return terms
    static = with_filters(LinearRule.search_space(problem.scales), Filters(feedforward=terms), problem.plant.dt)
    budget = math.ceil(_PILOT_SHARE * default_budget(problem))
    pilot = search(problem, static, task_objective(problem), seed, budget).controller.unfiltered
    objective = rejection_objective(problem, names)
    filters = _LeadLags(problem, terms)
    space = filters.space(pilot)
    found = search(problem, space, objective, seed, _CANDIDATES_PER_FILTER * filters.owners.size)
    evaluator = CostEvaluator(problem, Family(space, problem.plant), objective)
    costs = evaluator.prepare(objective.draw(_COMPARED_CASES, np.random.default_rng([seed, Stream.DESIGN])))
    return filters.terms(filters.where_it_pays(found.vector, lambda rows: costs(evaluator.candidates(rows), False)))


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
