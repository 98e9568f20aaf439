"""Local searches over the freedoms of a system, for a cost that is the same at every call."""

from collections.abc import Callable
from contextlib import suppress
from operator import itemgetter

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design.cma_es import CMAES
from fuzzyctl.fuzzy.freedoms import Freedoms

_STEP = 1e-4  # of an entry, for a derivative
_RIDGE = 1e-3  # of the present error, for a step of 1: an entry that no row shows stays where it is
_ITERATIONS = 25
_TOLERANCE = 1e-3
_SPREAD = 0.3
_SETTLED = 1e-4  # the spread at which CMA-ES has converged
_STALLED = 30  # generations without a gain, plus one for each entry
_SLACK = 1e-3  # the share by which the cost may rise when changes are taken back


class _SpentError(Exception):
    """Ends scipy's search."""


class Descent:
    """Moves `vector` only to where `cost` is lower, and tries at most `budget` candidates.

    The function gives residuals, whose norm is the cost; or else the cost itself.
    """

    def __init__(self, freedoms: Freedoms, function: Callable[[Array], Array | float], budget: int) -> None:
        self.freedoms = freedoms
        self.budget = budget
        self.evaluations = 0
        self._function = function
        self.vector = np.zeros(freedoms.size)
        self.cost = np.inf
        self._try(self.vector)

    def _measured(self, vector: Array) -> tuple[Array | float, float]:
        self.evaluations += 1
        found = self._function(vector)
        return found, found if isinstance(found, float) else float(np.sqrt(found @ found))

    def _try(self, vector: Array) -> Array | float:
        found, cost = self._measured(vector)
        if cost < self.cost:
            self.vector = vector
            self.cost = cost
        return found

    def _with(self, entries: int | Array, values: float | Array, base: Array | None = None) -> Array:
        vector = (self.vector if base is None else base).copy()
        vector[entries] = values
        return vector

    def _best_term(self, entry: int) -> tuple[float, Array]:
        """The least cost that one conclusion can reach alone, and the vector for it."""
        steps = range(round(self.freedoms.low[entry]), round(self.freedoms.high[entry]) + 1)
        vectors = [self._with(entry, step) for step in steps if step != round(self.vector[entry])]
        found = [(self._measured(vector)[1], vector) for vector in vectors if self.evaluations < self.budget]
        return min([(self.cost, self.vector), *found], key=itemgetter(0))

    def choose(self) -> None:
        """One conclusion at a time. The greatest gain goes first, lest a wrong rule's neighbours make up for it."""
        before = np.inf
        while self.cost < before:
            before = self.cost
            entries = np.flatnonzero(self.freedoms.is_choice).tolist()
            gains = {entry: self.cost - self._best_term(entry)[0] for entry in entries}
            while gains and gains[entry := max(gains, key=gains.__getitem__)] > 0:
                cost, vector = self._best_term(entry)
                gains[entry] = self.cost - cost
                if gains[entry] >= max(gains.values()):
                    self.vector = vector
                    self.cost = cost
                    del gains[entry]

    def least_squares(self, free: Array) -> None:
        """A trust-region Gauss-Newton search on some entries."""
        from scipy.optimize import least_squares

        if not free.any():
            return
        base = self.vector
        ridge = _RIDGE * self.cost
        low = self.freedoms.low[free] - base[free]
        high = self.freedoms.high[free] - base[free]

        # scipy's first radius is the size of the start, so its variables are 1 there.
        def residuals(x: Array) -> Array:
            if self.evaluations >= self.budget:
                raise _SpentError
            return np.append(self._try(self._with(free, base[free] + x - origin, base)), ridge * (x - origin))

        origin = 1 / np.sqrt(low.size)
        bounds = np.minimum(low, 0) + origin, np.maximum(high, 0) + origin
        start = np.full(low.size, origin)
        with suppress(_SpentError):
            least_squares(
                residuals,
                start,
                bounds=bounds,
                diff_step=_STEP,
                ftol=_TOLERANCE,
                xtol=1e-7,
                gtol=None,
                max_nfev=_ITERATIONS,
            )
        self.vector = self.freedoms.feasible(self.vector)

    def evolve(self, free: Array, rng: np.random.Generator, until: float) -> None:
        """CMA-ES on some entries, until so many candidates have been tried in all."""
        if not (n := int(free.sum())):
            return
        cma = CMAES(self.vector[None, free], _SPREAD, 4 + 2 * round(1.5 * np.log(n) + 1), rng)
        base = self.vector
        lowest = np.inf
        stalls = 0
        while self.evaluations + cma.population <= until and cma.widths[0] > _SETTLED and stalls < _STALLED + n:
            vectors = [self._with(free, values, base) for values in cma.ask()[0]]
            costs = np.array([self._measured(vector)[1] for vector in vectors])
            if costs.min() < self.cost:
                self.vector = self.freedoms.feasible(vectors[costs.argmin()])
                self.cost = float(costs.min())
            stalls = 0 if costs.min() < lowest else stalls + 1
            lowest = min(lowest, costs.min())
            beyond = [np.sum((vector - self.freedoms.feasible(vector)) ** 2) for vector in vectors]
            cma.tell((costs + np.std(costs) * np.array(beyond))[None])


def tidied(vector: Array, cost: Callable[[Array], float], negligible: float = 0.0) -> Array:
    """The changes that make no difference are taken back, the smallest first."""
    reached = cost(vector)
    ceiling = reached + _SLACK * abs(reached) + negligible
    for i in np.argsort(np.abs(vector), kind="stable"):
        trial = np.where(np.arange(vector.size) == i, 0.0, vector)
        if vector[i] and cost(trial) <= ceiling:
            vector = trial
    return vector
