"""The record of a design's searches: what each may spend, and when more rules earn their place."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fuzzyctl.analysis.score import Score, score_on
from fuzzyctl.design._cost import Objective, task_objective
from fuzzyctl.design._filtering import Filters, with_filters
from fuzzyctl.design._rule_space import RuleSpace
from fuzzyctl.design._search import EarlyStop, Found, search, search_context
from fuzzyctl.design._space import SearchSpace
from fuzzyctl.design.rule_base import RuleBase
from fuzzyctl.loop import Controller
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.task.cases import Stream
from fuzzyctl.task.problem import Problem

MIN_IMPROVEMENT = 0.05  #: More rules are kept if they lower the cost by this share.
_IMPROVEMENT_IF_BEHIND = 0.012  # The same while the teacher is ahead by this share.
PRICE_OF_RULES = 4e-4  #: In a tree of regions, the share of the cost for the square of their number.
#: Of the budget, for each search.
_SHARES = {
    "linear": 0.3,
    "small steps": 0.4,
    "one set-point": 0.4,
    "one value": 0.12,
    "near rest": 0.12,
    "regions": 0.3,
    "clusters": 0.6,
    "even knots": 0.6,
    "two signals": 1.0,
    "the teacher's laws": 0.3,
    "counterexamples": 0.4,
    "more margin": 1.2,
}
_COMPARED_CASES = 200


def default_budget(problem: Problem) -> int:
    """How many candidates the built-in controllers get."""
    return search_context(problem).effort().budget


def forget_rounding(problem: Problem) -> None:
    """Let the next design find out whether single precision will do, so that it depends on no earlier one."""
    search_context(problem).forget_rounding()


def is_bound_by_python(problem: Problem) -> bool:
    """Whether the searches run in vector lanes, and so briefly that threads gain nothing."""
    context = search_context(problem)
    return context.has_short_runs and not problem.untraced and bool(context.plants.models)


class Trial(NamedTuple):
    """One search of a distillation, and its cost on the design cases.

    `origin` is "linear"; "small steps", "one set-point", "one value" of a measured disturbance or "near rest" (one rule
    for those alone); "regions", "clusters", "even knots", "two signals", "the teacher's laws", "counterexamples"
    or "more margin".
    """

    n_rules: int
    origin: str
    cost: float
    evaluations: int


class Refined(NamedTuple):
    """The winner of a search for rules. `space` has it as its only start, in case it needs repair."""

    trial: Trial
    rules: RuleBase
    controller: Controller
    space: SearchSpace

    def improves_on(self, simpler: "Refined", share: float) -> bool:
        """Whether it lowers the cost by some share."""
        return self.trial.cost < (1 - share) * simpler.trial.cost


class Trials:
    """Makes the searches of one design, and lists them in `trials`."""

    def __init__(self, problem: Problem, seed: int, budget: int | None, progress: Progress | None = None) -> None:
        self.problem = problem
        self.seed = seed
        self.trials: list[Trial] = []
        self._budget = budget
        self._progress = progress
        self._scored: dict[int, tuple[Controller, Score]] = {}  # Holding a controller keeps its id from being reused.

    def _report(self, share: float) -> None:
        """How many searches there will be is not known, so each takes a third of what is left of the bar."""
        if self._progress:
            self._progress(1 - (2 / 3) ** len(self.trials) * (1 - share / 3))

    def next_rng(self) -> np.random.Generator:
        """For the starts of the next search."""
        return np.random.default_rng([self.seed, Stream.STARTS, len(self.trials)])

    def attempt(
        self,
        space: SearchSpace,
        origin: str,
        *,
        problem: Problem | None = None,
        objective: Objective | None = None,
        early_stop: EarlyStop | None = None,
    ) -> Found:
        """One more search, by default on the whole task."""
        budget = math.ceil(_SHARES[origin] * (self._budget or default_budget(self.problem)))
        own = problem or self.problem
        found = search(own, space, objective or task_objective(own), self.seed, budget, self._report, early_stop)
        system = found.controller.fuzzy_system
        self.trials.append(Trial(system.n_rules if system else 1, origin, found.cost, found.evaluations))
        return found

    def refine(
        self,
        family: RuleSpace,
        space: SearchSpace,
        filters: Filters,
        origin: str,
        *,
        objective: Objective | None = None,
        early_stop: EarlyStop | None = None,
    ) -> Refined:
        """An `attempt` on a search space of some rules, together with the filters around them."""
        filtered = with_filters(space, filters, self.problem.plant.dt)
        found = self.attempt(filtered, origin, objective=objective, early_stop=early_stop)
        rules = family.rules(found.vector[: family.parameters.size])
        return Refined(self.trials[-1], rules, found.controller, replace(filtered, starts=[found.vector]))

    def _score(self, controller: Controller) -> Score:
        """On some design cases. Each controller is simulated once."""
        if id(controller) not in self._scored:
            cases = self.problem.draw(_COMPARED_CASES, np.random.default_rng([self.seed, Stream.DESIGN]), Stream.DESIGN)
            self._scored[id(controller)] = (
                controller,
                score_on(self.problem, controller, cases, self.problem.task.timing),
            )
        _, score = self._scored[id(controller)]
        return score

    def slowness(self, controller: Controller) -> float:
        """As `Score` has it."""
        return self._score(controller).slowness

    def unsettled(self, controller: Controller) -> float:
        """The share of the cases that do not settle."""
        return 1 - float(self._score(controller).column("settled").mean())

    def needed_improvement(self, fewer: Controller, teacher: Controller | None) -> float:
        """By how much more rules must lower the cost. A small gain will do while fewer fail or lag the teacher."""
        slowness = self.slowness(fewer)
        is_behind = math.isinf(slowness) or bool(
            teacher and self.slowness(teacher) < (1 - _IMPROVEMENT_IF_BEHIND) * slowness
        )
        return _IMPROVEMENT_IF_BEHIND if is_behind else MIN_IMPROVEMENT
