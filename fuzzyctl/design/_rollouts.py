"""A search in the general engine, for what has no formula: other people's kernels, plain Python, and timing faults."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._family import Candidates, Family
from fuzzyctl.design._lanes import Runner, joined
from fuzzyctl.loop.batch import Loop
from fuzzyctl.loop.engine import Rollouts
from fuzzyctl.loop.metrics import measure
from fuzzyctl.loop.parts import Figure
from fuzzyctl.task.cases import Cases
from fuzzyctl.task.problem import Problem
from fuzzyctl.task.runs import sizes_of


class OneByOne:
    """Runs a family's candidates one case after another."""

    def __init__(self, problem: Problem, family: Family, figures: Sequence[Figure], rest_tolerance: float) -> None:
        self._problem, self._family, self._figures = problem, family, tuple(figures)
        self._rest_tolerance = rest_tolerance
        self._loop = cache(lambda variant: Loop(problem.fast(variant), family.law or family.example))

    def _prepare(self, variant: int, cases: Cases) -> Runner:
        problem, plant = self._problem, self._problem.fast(variant)
        signals = problem.signals(cases, problem.task.timing)
        bands = problem.task.bands(cases.step)
        hasty = signals._replace(rest_tolerance=self._rest_tolerance * bands)
        sizes = sizes_of(problem.origins(cases), signals.reference, bands)
        states = cases.state if cases.state.size else None
        loop = self._loop(variant) if states is None else Loop(plant, self._loop(variant).controller, states)

        def figures(out: Rollouts) -> Array:
            n_laws = len(out.y)
            y, u = (signal.reshape(-1, *signal.shape[2:]) for signal in (out.y, out.u))
            r, all_sizes = (np.tile(values, (n_laws, 1, 1)) for values in (signals.reference, sizes))
            found = measure(self._figures, r, y, u, dt=plant.dt, sizes=all_sizes, tracked=problem.channels.tracked)
            return found.reshape(len(found), n_laws, -1).transpose(1, 0, 2)

        def run(candidates: Candidates, stop_at_rest: bool) -> Array:
            driving = hasty if stop_at_rest else signals
            if self._family.is_compiled:
                return loop.score(candidates.parameters, driving, figures)
            return np.vstack([figures(Loop(plant, law, states).run(driving)) for law in candidates.controllers])

        return run

    def prepare(self, cases: Cases) -> Runner:
        """Lay out some cases, to be run many times."""
        members = [(variant, np.flatnonzero(cases.variant == variant)) for variant in np.unique(cases.variant)]
        return joined([(own, self._prepare(int(variant), cases.take(own))) for variant, own in members])
