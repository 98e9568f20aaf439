"""The model that a proof is about, which is tried against the user's own loop before it is trusted."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from queue import SimpleQueue
from typing import NamedTuple

import numpy as np
from numba import typeof

from fuzzyctl._jit import Array
from fuzzyctl.analysis.proof._boxes import Blame, Box
from fuzzyctl.analysis.proof._enclose import HIGH, LOW, Targets, Workspace, enclose, errors_kept
from fuzzyctl.analysis.proof._families import SIZE, Family, nearest_cases
from fuzzyctl.analysis.proof._forms import N_CAUSES
from fuzzyctl.analysis.proof._loop import taped_loop
from fuzzyctl.analysis.proof._plant import INTEGRATIONS, Integration
from fuzzyctl.analysis.proof._tape import OutsideError, Tape
from fuzzyctl.loop import Controller
from fuzzyctl.loop.metrics import recovery_band
from fuzzyctl.loop.parallel import n_cores, share
from fuzzyctl.task import Kind
from fuzzyctl.task.problem import Problem

Point = tuple[Family, Sequence[float]]

# What the bounds leave for the model's distance from the user's own loop, in bands.
_SOLVER_MARGIN = 0.01
_TRACING_MARGIN = 1e-6
_SAFETY = 30  # times the distance that is seen at first, since a few cases of a task may be far more sensitive
_SOLVERS_ORDER = 5  # With this, a step is often the solver's own,
_SOLVERS_SAFETY = 5  # and less will do.
_WORK_PER_BOX = 3e5  # what its bookkeeping takes, in operations
_WORK_FOR_A_CASE = 5e8
_KEPT_IN_A_CASE = 40
_MOST_THREADS = 2  # Each has room of its own, and Python's part would keep more from working.


class Ending(NamedTuple):
    """What `enclose` returns, with its envelope, and the `blame`, `loosest` and `work` of its workspace."""

    how: int
    settled: int
    sample: int
    envelope: Array
    blame: list[Blame]
    loosest: float
    work: float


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
    """

    def __init__(
        self,
        problem: Problem,
        controller: Controller,
        families: Sequence[Family],
        integration: Integration | None,
        n_samples: int,
    ) -> None:
        self._n_compared_samples = n_samples
        self._problem = problem
        self._controller = controller
        self.integration = integration
        self.loops = {family: taped_loop(problem, controller, family, integration) for family in families}
        tapes = [loop.tape for loop in self.loops.values()]
        rooms = [Workspace.of(tapes) for _ in range(min(n_cores(), _MOST_THREADS))]
        self._rooms: SimpleQueue[Workspace] = SimpleQueue()
        for room in rooms:
            self._rooms.put(room)
        is_rounded = any(family.site.exact.is_traced or family.site.ranges for family in families)
        self.margin = _SOLVER_MARGIN if integration else _TRACING_MARGIN * is_rounded
        self.noise = 0.0
        self.distance = 0.0
        self.n_compared = 0
        self.work = 0.0
        n_states = len(room.middles)
        self.kept = min(errors_kept(n_states), room.run.terms.shape[1] // 2)
        goals = Targets(0, 0.0, 0, 0.0, 0.0, 0)
        examples = room, tapes[0], np.empty((1, 2)), np.empty(0), goals, np.empty((1, 2))
        self._enclose = _entry(*map(typeof, examples))

    def _arguments(self, box: Box, *, bare: bool) -> tuple[Tape, Array, Array]:
        site = box.family.site
        guess = site.rests[site.nearest(box.centre[box.family.rest_places]) if site.ranges else 0]
        settings = [*box.slopes, *((0.0, 0.0) if bare else (self.noise, self.margin))]
        numbers = np.array([box.offsets, *box.ends, *zip(settings, settings, strict=True)])
        return self.loops[box.family].tape, numbers, guess

    def enclosed(self, boxes: Sequence[Box], goals: Sequence[Targets], *, bare: bool = False) -> list[Ending]:
        """Run some boxes, side by side; if `bare`, with neither noise nor margin."""
        jobs = iter(list(enumerate(zip([self._arguments(box, bare=bare) for box in boxes], goals, strict=True))))
        done: dict[int, Ending] = {}

        def work(_: slice) -> None:
            room = self._rooms.get()
            for place, (arguments, own_goals) in jobs:
                envelope = np.empty((self._problem.n_samples + 1, 2))
                how, settled, sample = self._enclose(room, *arguments, own_goals, envelope)
                blame = [*map(Blame._make, room.blame.reshape(-1, N_CAUSES).tolist())]
                done[place] = Ending(
                    how, settled, sample, envelope, blame, room.loosest[0], room.work[0] + _WORK_PER_BOX
                )
            self._rooms.put(room)

        share(min(len(boxes), _MOST_THREADS), len(boxes) * int(_WORK_PER_BOX), work)
        endings = [done[place] for place in range(len(boxes))]
        self.work += sum(ending.work for ending in endings)
        return endings

    def agrees(self, points: Sequence[Point], safety: float = 1.0) -> bool:
        """Whether the user's own loop lies near enough to it, in the cases that are nearest to some points."""
        problem = self._problem
        cases, exact = nearest_cases(problem, points)
        if not exact:
            return True
        n = self._n_compared_samples
        runs = problem.run(self._controller, cases.lasting(n))
        goals = [Targets(n, math.inf, n, _WORK_FOR_A_CASE, math.inf, _KEPT_IN_A_CASE, has_induction=False)] * len(exact)
        endings = self.enclosed([Box.at(*point) for point in exact], goals, bare=True)
        for (family, numbers), ending, r, y in zip(exact, endings, runs.r, runs.y, strict=True):
            errors: Array = (y - r[-1])[: ending.sample, family.output]
            step = numbers[SIZE] * (family.kind is Kind.STEP)
            band = float(problem.task.bands(step))
            if family.kind is Kind.UPSET:
                band = float(recovery_band(band, np.abs(errors).max(initial=0.0)))
            scale = step or 1.0
            bounds = ending.envelope[: errors.size]
            beyond = np.maximum(bounds[:, LOW] - errors / scale, errors / scale - bounds[:, HIGH])
            self.distance = np.append(beyond * abs(scale) / band, self.distance).max()
        self.n_compared += len(exact)
        return bool(safety * self.distance <= max(self.margin, _TRACING_MARGIN))


def trusted_model(problem: Problem, controller: Controller, points: Sequence[Point], n_samples: int) -> Model:
    """The quickest that `agrees` for so many samples near some points, of which each family has one at least."""
    families = list(dict.fromkeys(family for family, _ in points))
    is_integrated = any(family.site.exact.is_integrated for family in families)
    for integration in INTEGRATIONS if is_integrated else [None]:
        model = Model(problem, controller, families, integration, n_samples)
        if model.agrees(points, _SAFETY if integration and integration.order < _SOLVERS_ORDER else _SOLVERS_SAFETY):
            return model
    raise OutsideError(disagreement(model))


def disagreement(model: Model) -> str:
    """Why a model is not trusted, as a noun."""
    how = f", with {model.integration}," if model.integration else ""
    return f"a loop whose formula{how} departs from its own code by {model.distance:.2g} of the band"
