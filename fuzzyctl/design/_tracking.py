"""Tuning for the least tracking error on given reference signals."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._checks import finite_array, whole
from fuzzyctl._jit import Array
from fuzzyctl.design._cost import Objective
from fuzzyctl.design._search import search
from fuzzyctl.design._space import SearchSpace, Tunable
from fuzzyctl.design._tune import Tuned, space_of
from fuzzyctl.formula import Memory, Value, apply, where
from fuzzyctl.loop import FuzzyController
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.loop.parts import Sample
from fuzzyctl.loop.simulation import PlantLike, sampled_plant
from fuzzyctl.task import Task
from fuzzyctl.task.cases import Cases, Kind, Stimulus
from fuzzyctl.task.problem import Problem

_SCATTERED = 800


@dataclass(frozen=True, eq=False, kw_only=True)
class _Given(Stimulus):
    """A reference that is given sample by sample."""

    kind = Kind.MOVE
    path: Array

    def reference(self, cases: Cases, t: Array) -> Array:
        return self.path[None]


def tune_tracking(
    plant: PlantLike,
    family: Tunable | FuzzyController | SearchSpace,
    references: ArrayLike,
    *,
    scored: slice = slice(None),
    seed: int = 0,
    budget: int | None = None,
    progress: Progress | None = None,
    dt: float | None = None,
) -> Tuned:
    """As `tune`, but the cost is the RMSE over the `scored` samples of each row of `references`, with no margin."""
    rows = np.atleast_2d(finite_array("references", references))
    plant = sampled_plant(plant, dt, [family])
    size = 0.1 * float(np.ptp(rows)) or 1.0
    n_samples = rows.shape[1]
    problem = Problem(plant, Task(steps=(size, size), duration=(n_samples - 1) * plant.dt, directions=(1,)))
    cases = Cases.of(n_samples, np.array([_Given(path=row - problem.scales.origin) for row in rows]))
    first, last, _ = scored.indices(n_samples)

    def rmse(now: Sample, past: Memory) -> Value:
        return apply("sqrt", past.total(where((now.k >= first) & (now.k < last), now.error**2, 0.0)) / (last - first))

    objective = Objective((rmse,), lambda _: lambda found: found["rmse"], lambda n, rng: cases, True, 0.0, None)
    space = space_of(family, problem)
    if hasattr(family, "search_space"):
        # One probing step says little about a plant that is far from linear, so starts are also scattered widely.
        starts = np.atleast_2d(space.starts)
        scattered = np.resize(starts, (_SCATTERED, starts.shape[1]))
        scattered = scattered + 3 * np.random.default_rng(whole("seed", seed, 0)).standard_normal(scattered.shape)
        space = replace(space, starts=np.vstack([starts, scattered]))
    found = search(problem, space, objective, seed, budget, progress)
    return Tuned(found.controller, found.cost, found.evaluations)
