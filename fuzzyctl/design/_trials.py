"""The record of a distillation's searches: what each may spend, and when more rules earn their place."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fuzzyctl.analysis import Proof, prove
from fuzzyctl.analysis.score import score_on
from fuzzyctl.design._cost import Objective, task_objective
from fuzzyctl.design._repair import REPAIR_SHARE, repaired
from fuzzyctl.design._search import Found, Pace, search
from fuzzyctl.design._sketch import Sketch, Table
from fuzzyctl.design._space import SearchSpace
from fuzzyctl.design._tune import default_budget
from fuzzyctl.loop import Controller
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.task.cases import Stream
from fuzzyctl.task.problem import Problem

EARNS = 0.05  # More rules are kept if they lower the cost by this share.
_EARNS_IF_BEHIND = 0.012  # The same while the teacher is ahead by this share.
#: Of the budget, for each search.
_SHARES = {
    "linear": 0.3,
    "small steps": 0.4,
    "one set-point": 0.4,
    "clusters": 0.6,
    "even knots": 0.6,
    "two signals": 1.0,
    "the teacher's laws": 0.3,
    "counterexamples": REPAIR_SHARE,
}
_COMPARED_CASES = 200


class Trial(NamedTuple):
    """One search of a distillation, and its cost on the design cases.

    `origin` is "linear", "small steps" or "one set-point" (one rule for those alone), "clusters", "even knots",
    "two signals", "the teacher's laws" or "counterexamples".
    """

    n_rules: int
    origin: str
    cost: float
    evaluations: int

    def gains_on(self, simpler: "Trial", share: float) -> bool:
        """Whether it lowers the cost by some share."""
        return self.cost < (1 - share) * simpler.cost


class Stages(NamedTuple):
    """The controller of each stage, by the names of `Distillation.scores`; the sketch; and the result's origin."""

    laws: dict[str, Controller]
    sketch: Sketch[Table]
    origin: str


class Trials:
    """Makes the searches of one distillation."""

    def __init__(self, problem: Problem, seed: int, budget: int | None, progress: Progress | None) -> None:
        self.problem, self.seed, self.budget, self.progress = problem, seed, budget, progress
        self.trials: list[Trial] = []
        self._teacher: float | None = None
        self._around: dict[int, tuple[Controller, SearchSpace]] = {}

    def _report(self, share: float) -> None:
        """How many searches there will be is not known, so each takes a third of what is left of the bar."""
        if self.progress:
            self.progress(1 - (2 / 3) ** len(self.trials) * (1 - share / 3))

    def attempt(
        self,
        space: SearchSpace,
        n_rules: int,
        origin: str,
        *,
        problem: Problem | None = None,
        objective: Objective | None = None,
        pace: Pace | None = None,
    ) -> Found:
        """One more search, by default on the whole task."""
        budget, own = (
            math.ceil(_SHARES[origin] * (self.budget or default_budget(self.problem))),
            problem or self.problem,
        )
        found = search(own, space, objective or task_objective(own), self.seed, budget, self._report, pace)
        self.trials.append(Trial(n_rules, origin, found.cost, found.evaluations))
        self.remember(found.controller, replace(space, starts=[found.vector]))
        return found

    def remember(self, controller: Controller, space: SearchSpace) -> None:
        """Note the space that has a controller as its only start, in case it needs repair."""
        self._around[id(controller)] = controller, space

    def proved(self, controller: Controller, work: float) -> tuple[Controller, Proof]:
        """Refine a controller on its counterexamples, until it has none or that no longer mends them."""
        n_rules = getattr(controller.fuzzy_system, "n_rules", 1)
        proofs: list[tuple[Controller, Proof]] = []

        def proof_of(law: Controller) -> Proof:
            if not proofs or proofs[-1][0] is not law:
                proofs.append((law, prove(self.problem, law, self.problem.task, seconds=math.inf, work=work)))
            return proofs[-1][1]

        def search(space: SearchSpace, objective: Objective) -> Found:
            return self.attempt(space, n_rules, "counterexamples", objective=objective)

        start = self._around[id(controller)][1]
        result = repaired(self.problem, controller, start, search, lambda law: proof_of(law).counterexample)
        return result, proof_of(result)

    def slowness(self, law: Controller) -> float:
        """As `Score` has it, on some design cases."""
        cases = self.problem.draw(_COMPARED_CASES, np.random.default_rng([self.seed, Stream.DESIGN]), Stream.DESIGN)
        return score_on(self.problem, law, cases, self.problem.task.timing).slowness

    def share_to_gain(self, fewer: Controller, teacher: Controller) -> float:
        """By how much more rules must lower the cost. A small gain will do while fewer fail or lag the teacher."""
        if self._teacher is None:
            self._teacher = self.slowness(teacher)
        slowness = self.slowness(fewer)
        return _EARNS_IF_BEHIND if math.isinf(slowness) or self._teacher < (1 - _EARNS_IF_BEHIND) * slowness else EARNS
