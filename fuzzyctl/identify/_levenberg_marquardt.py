"""The Levenberg-Marquardt method, on the normal equations.

scipy's `least_squares` serves wherever it can. It needs the whole Jacobian, and knows only bounds as constraints. The
callers of this one sum J'J in blocks of rows, eliminate their linear parameters, or project each step onto constraints.
"""

from collections.abc import Callable, Iterator
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.identify._consequents import solver

Model = TypeVar("Model")


class Damping(NamedTuple):
    """It starts at `first`, rises by the factor `up` after a step that fails, and falls by `down` after one that works.

    The search ends after so many `tries` in a row have failed.
    """

    first: float
    up: float
    down: float
    tries: int


class Quadratic(NamedTuple):
    """The Gauss-Newton model of a cost. Each parameter is damped in proportion to the square of its `scale`."""

    cost: float
    hessian: Array
    gradient: Array
    scale: Array

    def step(self, damping: float) -> Array:
        """The change of the parameters."""
        scaled = self.hessian / np.outer(self.scale, self.scale) + damping * np.eye(self.scale.size)
        return -solver(scaled)(self.gradient / self.scale) / self.scale


class Iterate(NamedTuple, Generic[Model]):
    """A model, the cost before and after the step to it, and the damping of that step."""

    model: Model
    before: float
    after: float
    damping: float


def levenberg_marquardt(
    model: Model,
    linearised: Callable[[Model, float], Quadratic],
    moved: Callable[[Model, Array], tuple[Model, float]],
    schedule: Damping,
) -> Iterator[Iterate[Model]]:
    """Ever better models, until no step lowers the cost. The caller stops when it has enough.

    `linearised` gets a model and the present damping. `moved` gets a model and a step, and gives a model and its cost.
    """
    damping = schedule.first
    while True:
        local = linearised(model, damping)
        if not (np.isfinite(local.hessian).all() and np.isfinite(local.gradient).all()):
            return
        for _ in range(schedule.tries):
            trial, cost = moved(model, local.step(damping))
            if cost < local.cost:
                break
            damping *= schedule.up
        else:
            return
        model = trial
        yield Iterate(model, local.cost, cost, damping)
        damping /= schedule.down
