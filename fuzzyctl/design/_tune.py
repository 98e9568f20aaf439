"""One tuner for every controller: CMA-ES on the closed-loop cost, over cases that are drawn anew each generation."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from fuzzyctl._checks import finite_array, whole
from fuzzyctl._jit import Array
from fuzzyctl.design._cost import overall
from fuzzyctl.design._filtering import Filters, starting_filters, with_filters
from fuzzyctl.design._problem import Problem
from fuzzyctl.design._space import SearchSpace, gain_space
from fuzzyctl.design._task import DESIGN, Cases, Task
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Controller, FuzzyController

Progress = Callable[[float], None]

RUNS = 4
_BOUND = 30.0  # on the distance of each parameter from its start, so that exp() of it stays finite
_CHECK_EVERY = 10  # generations
_PATIENCE = 6  # checks


@dataclass(frozen=True)
class Tuned:
    """A tuned controller, its cost on the design cases, and how many candidates were simulated to find it."""

    controller: Controller
    cost: float
    evaluations: int
    space: int = 0  #: which of several search spaces it came from


class _Search:
    """What the runs of one search share: the random cases, the hardest ones met, and the count of evaluations."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self.problem, self.rng, self.evaluations = problem, np.random.default_rng([seed, DESIGN]), 0
        self.hardest = self.draw(1).take(slice(0))

    def draw(self, batches: float) -> Cases:
        n = 1 if self.problem.task.is_one_case else round(batches * self.problem.batch)
        return self.problem.draw(n, self.rng, design=True)

    def examine(self, entrants: Sequence[tuple["_Family", Array]]) -> tuple[Cases, Array]:
        """Full runs on many new cases and the hardest so far, to which each entrant's worst case is added."""
        cases = self.hardest.join(self.draw(self.problem.batch / 2))
        costs = np.vstack([family.costs(vectors, cases, hasty=False) for family, vectors in entrants])
        if not self.problem.task.is_one_case:
            worst = np.unique(costs.argmax(axis=1))
            order = np.append(worst, np.setdiff1d(np.arange(len(self.hardest.step)), worst))
            self.hardest = cases.take(order[: 2 * self.problem.batch])
        return cases, costs


class _Family:
    """One search space within a search."""

    def __init__(self, search: _Search, family: Any, filters: Filters) -> None:
        if isinstance(family, FuzzyController):
            family = gain_space(family, search.problem.scales, search.problem.task)
        if not isinstance(family, SearchSpace) and not hasattr(family, "search_space"):
            raise FuzzyctlError(f"{family!r} cannot be tuned: it needs a class method search_space(scales).")
        self.search = search
        self.space = family if isinstance(family, SearchSpace) else family.search_space(search.problem.scales)
        self.space = with_filters(self.space, filters, search.problem.plant.dt)
        self.starts = np.atleast_2d(finite_array("starts", self.space.starts))
        self.example = self.space.build(self.starts[0])
        self.judge = search.problem.judge(self.example)

    def bounded(self, vectors: Array) -> Array:
        return np.clip(vectors, self.starts.min(axis=0) - _BOUND, self.starts.max(axis=0) + _BOUND)

    def costs(self, vectors: Array, cases: Cases, *, hasty: bool) -> Array:
        self.search.evaluations += len(vectors)
        space, vectors = self.space, self.bounded(vectors)
        if self.example.core.kernel is None:  # A law in plain Python lives in its object, not in an array.
            laws = map(space.build, vectors)
            return np.vstack([self.search.problem.judge(law)(law.parameters()[None], cases, hasty) for law in laws])
        rows = [space.pack(vector) if space.pack else space.build(vector).parameters() for vector in vectors]
        return self.judge(np.array(rows), cases, hasty)

    def promising(self, n_tries: int) -> Array:
        """The best of some random tries near each start, best first."""
        tries = np.repeat(self.starts[:, None], max(n_tries // len(self.starts), 1), axis=1)
        tries[:, 1:] += self.space.spread * self.search.rng.standard_normal(tries[:, 1:].shape)
        costs = overall(self.costs(np.vstack(list(tries)), self.search.draw(1), hasty=True)).reshape(len(tries), -1)
        return tries[np.arange(len(tries)), costs.argmin(axis=1)][np.argsort(costs.min(axis=1), kind="stable")]


class _Run:
    """One CMA-ES run. Now and then its best vector defends its place on many new cases, and on the hardest so far."""

    def __init__(self, family: _Family, start: Array) -> None:
        with warnings.catch_warnings(action="ignore"):
            from cma import CMAEvolutionStrategy

        self.family, self.size = family, start.size
        options = {
            "popsize": min(8 * (2 + start.size // 12), 40),
            "randn": lambda *shape: family.search.rng.standard_normal(shape),
            "seed": np.nan,  # leaves numpy's global generator alone
            "verbose": -9,
        }
        # cma needs two dimensions; a spare one does no harm.
        self.strategy = CMAEvolutionStrategy(np.resize(start, max(start.size, 2)), family.space.spread, options)
        self.best, self.stalled = start, 0
        self.hard = family.search.hardest.take(slice(0))

    @property
    def converged(self) -> bool:
        return self.stalled >= _PATIENCE + min(self.size, 45) // 3 or max(self.strategy.stds) < 1e-4

    def advance(self) -> None:
        """Some generations, and a check."""
        family, search = self.family, self.family.search
        for _ in range(_CHECK_EVERY):
            asked = self.strategy.ask()
            vectors = np.array(asked)[:, : self.size]
            totals = overall(family.costs(vectors, search.draw(1).join(self.hard), hasty=True))
            totals *= 1 + family.space.restraint * (vectors**2).mean(axis=1)
            self.strategy.tell(asked, totals.tolist())
        rivals = np.array([self.best, self.strategy.mean[: self.size], vectors[totals.argmin()]])
        cases, costs = search.examine([(family, rivals)])
        totals = overall(costs)
        self.best = rivals[totals.argmin()]
        self.stalled = 0 if totals.min() < 0.997 * totals[0] else self.stalled + 1
        if not search.problem.task.is_one_case:
            worst = cases.take(np.argsort(-costs[1], kind="stable")[:2])
            self.hard = worst.join(self.hard).take(slice(max(search.problem.batch // 5, 2)))


def search(
    problem: Problem,
    spaces: Sequence[Any],
    seed: int,
    budget: int | None,
    progress: Progress | None,
    filters: Filters = ((), ()),
) -> Tuned:
    """Race several runs from the most promising starts, halving the field, until the budget or convergence."""
    state = _Search(problem, whole("seed", seed, 0))
    budget = problem.budget if budget is None else whole("budget", budget)
    with threadpool_limits(1), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="cma")
        families, runs = [_Family(state, space, filters) for space in spaces], []
        for family in families:
            starts = family.promising(min(budget // 10, 600) // len(families))
            runs += [_Run(family, starts[i % len(starts)]) for i in range(RUNS // len(families))]
        for share, survivors in ((0.3, 2), (0.55, 1), (1.0, 1)):
            while state.evaluations < share * budget and not all(run.converged for run in runs):
                for run in runs:
                    if not run.converged:
                        run.advance()
                if progress:
                    progress(min(state.evaluations / budget, 1.0))
            totals = overall(state.examine([(run.family, run.best[None]) for run in runs])[1])
            runs = [runs[i] for i in np.argsort(totals, kind="stable")[:survivors]]
    winner = runs[0].family
    controller = winner.space.build(winner.bounded(runs[0].best))
    return Tuned(controller, float(totals.min()), state.evaluations, families.index(winner))


def tune(
    plant: Any,
    family: Any,
    task: Task,
    *,
    notches: int = 0,
    reference_filter: bool = False,
    seed: int = 0,
    budget: int | None = None,
    progress: Progress | None = None,
) -> Tuned:
    """Find the controller of a family that does the task best.

    Parameters
    ----------
    family : a controller class with a `search_space(scales)` class method, such as `PID`; a `FuzzyController`,
        whose gains are tuned; or a `SearchSpace`
    notches, reference_filter : how many notches to put on the command, and whether to put a low-pass filter on the
        reference. They are tuned with the controller, which comes back as a `Filtered`.
    budget : about the most candidates to simulate; the search ends sooner once it stops improving.
        By default 50,000, or fewer if the runs are long or the plant cannot be compiled.
    progress : called now and then with the share of the budget spent
    """
    problem = Problem.of(plant, task)
    return search(problem, [family], seed, budget, progress, starting_filters(problem, notches, reference_filter))
