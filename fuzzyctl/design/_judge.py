"""The cost of candidate controllers on a problem's cases."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._cost import OVERSHOOT_WEIGHT, case_costs
from fuzzyctl.design._linearise import Linearised, plant_matrices, response
from fuzzyctl.design._task import Cases
from fuzzyctl.loop import Controller, Loop, by_blocks

if TYPE_CHECKING:
    from fuzzyctl.design._problem import Problem

_MARGIN_WEIGHT = 100.0  # for each share of the wanted margin that is missing


class Judge:
    """Scores controllers that are like an example, given as rows of kernel parameters."""

    def __init__(self, problem: Problem, example: Controller) -> None:
        self.problem = problem
        self.loop = cache(lambda variant: Loop(problem.plants[variant], example))
        if problem.task.margin:
            self.z = np.exp(1j * np.union1d(np.geomspace(1e-3, np.pi, 200), np.linspace(0.02, np.pi, 400)))
            plants = (
                plant_matrices(plant, 1e-6 * problem.scales.command) for plant in problem.plants[: problem.n_named]
            )
            self.responses = np.array([response(matrices, self.z) * self.z**-delay for matrices, delay in plants])
            self.linearised = Linearised(example, problem.start, 1e-5 * problem.task.steps[0])

    def _shortfall(self, p: Array) -> float:
        """How far the least disk margin is below the task's, with 2% in hand for the coarse frequency grid."""
        matrices = self.linearised.matrices(p)
        if not all(np.isfinite(matrix).all() for matrix in matrices):
            return 1.0
        disk = 1 / np.abs(1 / (1 - response(matrices, self.z) * self.responses) - 0.5).max()
        return max(1.02 - disk / self.problem.task.margin, 0.0)

    def _table(self, cases: Cases) -> Array:
        """The cases as `case_costs` takes them."""
        problem, bands = self.problem, self.problem.task.bands(cases.step)
        yardsticks, weight = np.full(bands.size, problem.n_samples / 10), 0.1 * OVERSHOOT_WEIGHT
        if problem.knows_minimum_time:
            yardsticks = np.minimum(problem.minimum_times(cases.step) / problem.plant.dt, problem.n_samples)
            weight = OVERSHOOT_WEIGHT
        # A load that pushes the same way as the step overshoots it whatever the controller does.
        weights = weight * (problem.scales.sign * cases.load * cases.step <= 0)
        return np.column_stack([problem.starts[cases.variant] + cases.step, cases.step, bands, yardsticks, weights])

    def costs(self, parameters: Array, cases: Cases, hasty: bool) -> Array:
        """(candidates, cases). If `hasty`, runs that have come to rest end early."""
        task, scales, table = self.problem.task, self.problem.scales, self._table(cases)
        prices = scales.command, task.chatter, task.effort, 0.3 * scales.needs_integral
        calm = hasty * task.bands(cases.step) * (0.01 if scales.needs_integral else 0.05) * (not task.noise)
        groups = [
            (self.loop(variant), own, self.problem.signals(cases.take(own)))
            for variant in np.unique(cases.variant).tolist()
            for own in [np.flatnonzero(cases.variant == variant)]
        ]

        def work(rows: Array) -> Array:
            costs = np.empty((len(rows), len(table)))
            for loop, own, signals in groups:
                out = loop.rollouts(rows, signals, calm[own])
                costs[:, own] = case_costs(out.y, out.u, table[own], *prices)
            return costs

        longest = max(own.size for _, own, _ in groups) * self.problem.n_samples
        costs = by_blocks(
            parameters,
            longest if len(groups) == 1 else max(longest, 5000),
            all(loop.is_compiled for loop, _, _ in groups),
            work,
        )
        if task.margin:
            costs += _MARGIN_WEIGHT * np.array([[self._shortfall(p)] for p in parameters])
        return costs
