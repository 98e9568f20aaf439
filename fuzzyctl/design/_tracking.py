"""Tuning for the least tracking error on given reference signals."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fuzzyctl._checks import finite_array, whole
from fuzzyctl._jit import Array
from fuzzyctl.design._problem import Problem
from fuzzyctl.design._task import Cases, Task
from fuzzyctl.design._tune import Progress, Tuned, search
from fuzzyctl.loop import Controller, Loop, Rollouts, as_plant

_SCATTERED = 800


class _Tracking(Problem):
    def __init__(self, plant: Any, reference: Array, scored: slice) -> None:
        size, duration = 0.1 * float(np.ptp(reference)) or 1.0, (reference.shape[1] - 1) * as_plant(plant).dt
        super().__init__(plant, Task(steps=(size, size), duration=duration, directions=(1,)))
        self.reference, self.scored = reference, scored

    def judge(self, example: Controller) -> Callable[[Array, Cases, bool], Array]:
        def rmse(out: Rollouts) -> Array:
            errors = np.nan_to_num(out.y[..., 0] - self.reference, nan=1e100)[..., self.scored]
            return np.sqrt(np.mean(errors**2, axis=-1))

        loop, signals = Loop(self.plant, example), self.signals(Cases.nominal(np.zeros(len(self.reference))))
        signals = signals._replace(reference=self.reference[..., None].copy())
        return lambda parameters, cases, hasty: loop.score(parameters, signals, rmse)


def tune_tracking(
    plant: Any,
    family: Any,
    references: Any,
    *,
    scored: slice = slice(None),
    seed: int = 0,
    budget: int | None = None,
    progress: Progress | None = None,
) -> Tuned:
    """As `tune`, but the cost is the RMSE over the `scored` samples of each row of `references`."""
    problem = _Tracking(plant, np.atleast_2d(finite_array("references", references)), scored)
    if hasattr(family, "search_space"):
        # One probing step says little about a plant that is far from linear, so starts are also scattered widely.
        space = family.search_space(problem.scales)
        starts = np.atleast_2d(space.starts)
        scattered = np.resize(starts, (_SCATTERED, starts.shape[1]))
        scattered = scattered + 3 * np.random.default_rng(whole("seed", seed, 0)).standard_normal(scattered.shape)
        family = replace(space, starts=np.vstack([starts, scattered]))
    return search(problem, [family], seed, budget, progress)
