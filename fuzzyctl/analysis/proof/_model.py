"""The model that a proof is about, which is tried against the user's own loop before it is trusted."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numba import typeof

from fuzzyctl._jit import Array
from fuzzyctl.analysis.proof._boxes import Box
from fuzzyctl.analysis.proof._enclose import HIGH, HOLDS, LOW, Targets, Workspace, enclose
from fuzzyctl.analysis.proof._families import SIZE, Family, nearest_cases
from fuzzyctl.analysis.proof._loop import loop_tape
from fuzzyctl.analysis.proof._plant import INTEGRATIONS, Integration
from fuzzyctl.analysis.proof._tape import OutsideError
from fuzzyctl.loop import Controller
from fuzzyctl.loop.metrics import RECOVERED
from fuzzyctl.task import Kind
from fuzzyctl.task.problem import Problem

Point = tuple[Family, Sequence[float]]

# What the bounds leave for the model's distance from the user's own loop, in bands.
_SOLVER_MARGIN = 0.01
_TRACING_MARGIN = 1e-6
_SAFETY = 5  # times the distance that is seen at first
_WORK_PER_BOX = 3e5  # what its bookkeeping takes, in operations
_WORK_FOR_A_CASE = 5e8
_KEPT_ERRORS = 300
_KEPT_PER_STATE = 10


class Ending(NamedTuple):
    """What `enclose` returns."""

    how: int
    settled: int
    sample: int


@cache
def _entry(*types: object) -> Callable[..., tuple[int, int, int]]:
    """`enclose` without numba's dispatch, which takes longer than a small box does."""
    return enclose.compile(types)  # type: ignore[attr-defined]


class Model:
    """A tape for each family, and the room to run them in.

    Attributes
    ----------
    noise : the bound on the sensors' noise
    margin, distance : in bands, what the bounds leave for its distance from the user's own loop, and the most seen
    n_compared : in how many runs that was sought
    work : how much has been computed
    envelope : of the last box
    """

    def __init__(
        self, problem: Problem, controller: Controller, families: Sequence[Family], integration: Integration | None
    ) -> None:
        self._problem = problem
        self._controller = controller
        self.integration = integration
        self.tapes = {family: loop_tape(problem, controller, family, integration) for family in families}
        self.room = Workspace.of(list(self.tapes.values()))
        self.envelope = np.empty((problem.n_samples + 1, 2))
        is_rounded = any(family.site.exact.is_traced or family.site.ranges for family in families)
        self.margin = _SOLVER_MARGIN if integration else _TRACING_MARGIN * is_rounded
        self.noise = 0.0
        self.distance = 0.0
        self.n_compared = 0
        self.work = 0.0
        n_states = len(self.room.middles)
        self.kept = min(_KEPT_ERRORS + _KEPT_PER_STATE * n_states, self.room.run.terms.shape[1] // 4)
        goals = Targets(0, 0.0, 0, 0.0, 0.0, 0)
        examples = self.room, self.tapes[families[0]], self.envelope, np.empty(0), goals, self.envelope
        self._enclose = _entry(*map(typeof, examples))

    def enclosed(self, box: Box, goals: Targets, *, bare: bool = False) -> Ending:
        """Run a box; if `bare`, with neither noise nor margin."""
        site = box.family.site
        guess = site.rests[site.nearest(box.centre[box.family.rest_places]) if site.ranges else 0]
        settings = [*box.floor, *box.ceiling, *((0.0, 0.0) if bare else (self.noise, self.margin))]
        numbers = np.array([(0.0, float(box.floor != box.ceiling)), *box.ends, *zip(settings, settings, strict=True)])
        ending = Ending(*self._enclose(self.room, self.tapes[box.family], numbers, guess, goals, self.envelope))
        self.work += self.room.work[0] + _WORK_PER_BOX
        return ending

    def agrees(self, points: Sequence[Point], safety: float = 1.0) -> bool:
        """Whether the user's own loop lies near enough to it, in the cases that are nearest to some points."""
        problem = self._problem
        cases, exact = nearest_cases(problem, points)
        if not exact:
            return True
        runs = problem.run(self._controller, cases)
        n = problem.n_samples
        goals = Targets(n, math.inf, n, _WORK_FOR_A_CASE, math.inf, self.kept)
        for (family, numbers), r, y in zip(exact, runs.r, runs.y, strict=True):
            ending = self.enclosed(Box.around(family, [(own, own) for own in numbers.tolist()]), goals, bare=True)
            errors: Array = (y - r[-1])[: n if ending.how == HOLDS else ending.sample, family.output]
            step = numbers[SIZE] * (family.kind is Kind.STEP)
            band = float(problem.task.bands(step))
            if family.kind is Kind.UPSET:
                band = max(band, RECOVERED * np.abs(errors).max(initial=0.0))
            scale = step or 1.0
            bounds = self.envelope[: errors.size]
            beyond = np.maximum(bounds[:, LOW] - errors / scale, errors / scale - bounds[:, HIGH])
            self.distance = np.append(beyond * abs(scale) / band, self.distance).max()
        self.n_compared += len(exact)
        return bool(safety * self.distance <= max(self.margin, _TRACING_MARGIN))


def trusted_model(problem: Problem, controller: Controller, points: Sequence[Point]) -> Model:
    """The quickest that `agrees` near some points, of which each family has one at least."""
    families = list(dict.fromkeys(family for family, _ in points))
    is_integrated = any(family.site.exact.is_integrated for family in families)
    for integration in INTEGRATIONS if is_integrated else [None]:
        model = Model(problem, controller, families, integration)
        if model.agrees(points, _SAFETY):
            return model
    raise OutsideError(disagreement(model))


def disagreement(model: Model) -> str:
    """Why a model is not trusted, as a noun."""
    how = f", with {model.integration}," if model.integration else ""
    return f"a loop whose formula{how} departs from its own code by {model.distance:.2g} of the band"
