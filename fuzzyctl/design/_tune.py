"""One tuner for every controller: CMA-ES on the closed-loop cost, over cases that are drawn anew each generation."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from fuzzyctl._checks import finite_array, whole
from fuzzyctl._jit import Array
from fuzzyctl.design._cost import overall
from fuzzyctl.design._problem import Problem
from fuzzyctl.design._task import DESIGN, Cases, Task
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Controller, Loop

Progress = Callable[[float], None]

BUDGET = 50_000
RUNS = 4
_BOUND = 30.0  # on the distance of each parameter from its start, so that exp() of it stays finite
_FRESH, _HARD = 40, 8  # cases in each generation
_EXAM, _HARDEST = 768, 96  # cases in each check
_CHECK_EVERY = 10  # generations
_PATIENCE = 6  # checks


@dataclass(frozen=True)
class SearchSpace:
    """A family of controllers, indexed by a vector in which a change of 1 is large for every entry.

    Parameters
    ----------
    starts : one or more vectors to begin from, as rows
    build : makes the controller for a vector. All must share one kernel and one size of state.
    pack : optionally, a faster way to `build(vector).parameters()`
    spread : the size of the first random changes
    restraint : the search adds this share of the cost for each unit of mean squared entry, so that entries
        which hardly matter stay near 0
    """

    starts: Any
    build: Callable[[Array], Controller]
    pack: Callable[[Array], Array] | None = None
    spread: float = 0.5
    restraint: float = 0.0


@dataclass(frozen=True)
class Tuned:
    """A tuned controller, its cost on the design cases, and how many candidates were simulated to find it."""

    controller: Controller
    cost: float
    evaluations: int


class _Search:
    """What the runs of one search share: the loop, the hardest cases met, and the count of evaluations."""

    def __init__(self, problem: Problem, space: SearchSpace, seed: int) -> None:
        self.problem, self.space = problem, space
        self.rng = np.random.default_rng([seed, DESIGN])
        self.starts = np.atleast_2d(finite_array("starts", space.starts))
        self.loop = Loop(problem.plant, space.build(self.starts[0]))
        self.hardest = self.draw(1).take(slice(0))
        self.evaluations = 0

    def draw(self, n: int) -> Cases:
        return self.problem.task.draw(1 if self.problem.task.is_one_case else n, self.rng, edges=True)

    def bounded(self, vectors: Array) -> Array:
        return np.clip(vectors, self.starts.min(axis=0) - _BOUND, self.starts.max(axis=0) + _BOUND)

    def costs(self, vectors: Array, cases: Cases, *, hasty: bool) -> Array:
        self.evaluations += len(vectors)
        space, vectors = self.space, self.bounded(vectors)
        if self.loop.controller.kernel is None:  # A law in plain Python lives in its object, not in an array.
            loops = (Loop(self.problem.plant, space.build(vector)) for vector in vectors)
            return np.vstack([self.problem.costs(loop, np.zeros((1, 0)), cases, hasty=hasty) for loop in loops])
        rows = [space.pack(vector) if space.pack else space.build(vector).parameters() for vector in vectors]
        return self.problem.costs(self.loop, np.array(rows), cases, hasty=hasty)

    def examine(self, vectors: Array) -> tuple[Cases, Array]:
        """Full runs on many new cases and the hardest so far, to which each vector's worst case is added."""
        cases = self.hardest.join(self.draw(_EXAM))
        costs = self.costs(vectors, cases, hasty=False)
        if not self.problem.task.is_one_case:
            worst = np.unique(costs.argmax(axis=1))
            order = np.append(worst, np.setdiff1d(np.arange(len(self.hardest.step)), worst))
            self.hardest = cases.take(order[:_HARDEST])
        return cases, costs

    def promising(self, n_tries: int) -> Array:
        """The best of some random tries near each start, best first."""
        tries = np.repeat(self.starts[:, None], max(n_tries // len(self.starts), 1), axis=1)
        tries[:, 1:] += self.space.spread * self.rng.standard_normal(tries[:, 1:].shape)
        costs = overall(self.costs(tries.reshape(-1, tries.shape[2]), self.draw(_FRESH), hasty=True)).reshape(
            tries.shape[:2]
        )
        best = tries[np.arange(len(tries)), costs.argmin(axis=1)]
        return best[np.argsort(costs.min(axis=1), kind="stable")]


class _Run:
    """One CMA-ES run. Now and then its best vector defends its place on many new cases, and on the hardest so far."""

    def __init__(self, search: _Search, start: Array) -> None:
        with warnings.catch_warnings(action="ignore"):
            from cma import CMAEvolutionStrategy

        self.search, self.size = search, start.size
        options = {
            "popsize": 8 * (2 + start.size // 12),
            "randn": lambda *shape: search.rng.standard_normal(shape),
            "seed": np.nan,  # leaves numpy's global generator alone
            "verbose": -9,
        }
        # cma needs two dimensions; a spare one does no harm.
        self.strategy = CMAEvolutionStrategy(np.resize(start, max(start.size, 2)), search.space.spread, options)
        self.best, self.stalled = start, 0
        self.hard = search.draw(1).take(slice(0))

    @property
    def converged(self) -> bool:
        return self.stalled >= _PATIENCE + self.size // 3 or max(self.strategy.stds) < 1e-4

    def advance(self) -> None:
        """Some generations, and a check."""
        search = self.search
        for _ in range(_CHECK_EVERY):
            asked = self.strategy.ask()
            vectors = np.array(asked)[:, : self.size]
            totals = overall(search.costs(vectors, search.draw(_FRESH).join(self.hard), hasty=True))
            totals *= 1 + search.space.restraint * (vectors**2).mean(axis=1)
            self.strategy.tell(asked, totals.tolist())
        rivals = np.array([self.best, self.strategy.mean[: self.size], vectors[totals.argmin()]])
        cases, costs = search.examine(rivals)
        totals = overall(costs)
        self.best = rivals[totals.argmin()]
        self.stalled = 0 if totals.min() < 0.997 * totals[0] else self.stalled + 1
        if not search.problem.task.is_one_case:
            self.hard = cases.take(np.argsort(-costs[1], kind="stable")[:2]).join(self.hard).take(slice(_HARD))


def search(problem: Problem, family: Any, seed: int, budget: int, progress: Progress | None) -> Tuned:
    """Race several runs from the most promising starts, halving the field, until the budget or convergence."""
    if not isinstance(family, SearchSpace) and not hasattr(family, "search_space"):
        raise FuzzyctlError(f"{family!r} cannot be tuned: it needs a class method search_space(scales).")
    space = family if isinstance(family, SearchSpace) else family.search_space(problem.scales)
    state = _Search(problem, space, whole("seed", seed, 0))
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="cma")
        starts = state.promising(min(whole("budget", budget) // 10, 600))
        runs = [_Run(state, starts[i % len(starts)]) for i in range(RUNS)]
        for share, survivors in ((0.3, 2), (0.55, 1), (1.0, 1)):
            while state.evaluations < share * budget and not all(run.converged for run in runs):
                for run in runs:
                    if not run.converged:
                        run.advance()
                if progress:
                    progress(min(state.evaluations / budget, 1.0))
            totals = overall(state.examine(np.array([run.best for run in runs]))[1])
            runs = [runs[i] for i in np.argsort(totals, kind="stable")[:survivors]]
    return Tuned(space.build(state.bounded(runs[0].best)), float(totals.min()), state.evaluations)


def tune(
    plant: Any, family: Any, task: Task, *, seed: int = 0, budget: int = BUDGET, progress: Progress | None = None
) -> Tuned:
    """Find the controller of a family that does the task best.

    Parameters
    ----------
    family : a controller class with a `search_space(scales)` class method, such as `PID`, or a `SearchSpace`
    budget : about the most candidates to simulate; the search ends sooner once it stops improving
    progress : called now and then with the share of the budget spent
    """
    return search(Problem(plant, task), family, seed, budget, progress)
