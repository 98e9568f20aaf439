"""A search for a task's worst case. It finds failures, and cannot show that there are none."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from fuzzyctl._checks import whole
from fuzzyctl._notices import announced
from fuzzyctl.analysis.severity import LONG, Case, CaseMetrics, case_of, measure_cases
from fuzzyctl.loop import Controller
from fuzzyctl.loop.simulation import ControllerLike
from fuzzyctl.task import Task
from fuzzyctl.task.cases import Cases, Range, Stream
from fuzzyctl.task.problem import Problem, ProblemLike

_ROUNDS = 4
_FIRST_STRIDE = 0.3  # A share of each range, which halves in each round.
_SAMPLES_PER_ROUND = 150_000
_FEWEST = 12
_MOST = 128
_FEW_CASES = 6
_SAMPLES_FOR_CORNERS = 4_000_000
_SLOW_PLANT_CORNERS = 64
_CONFIRMED_WITH_TIMING = 4  # The search has only a first-order copy of timing faults, so its order is a guess.
_NEARLY_FAILS = 0.8  # of a requirement
_REMEMBERED = 16  # controllers for each problem


class Worst(NamedTuple):
    """What a search found.

    Attributes
    ----------
    cases, marks : the hardest, the very worst first
    case : that one, on the plant's own code
    failures : likewise, the worst for each requirement that is missed
    """

    cases: Cases
    marks: CaseMetrics
    case: Case
    failures: tuple[Case, ...]


def cases_per_round(problem: Problem) -> int:
    """Long runs, plants in plain Python and tasks in which nothing varies get fewer."""
    if problem.task.is_one_case or not problem.is_compiled:
        return _FEW_CASES
    return int(np.clip(_SAMPLES_PER_ROUND // (LONG * problem.n_samples), _FEWEST, _MOST))


def some_corners(problem: Problem, rng: np.random.Generator, sizes: Range | None = None) -> Cases:
    """The task's corners in a random order: all of them, unless there are very many."""
    corners = problem.corners(rng, sizes)
    most = _SAMPLES_FOR_CORNERS // problem.n_samples if problem.is_compiled else _SLOW_PLANT_CORNERS
    return corners.take(rng.permutation(len(corners))[:most])


def _search(problem: Problem, controller: Controller, seed: int) -> Worst:
    """The corners are screened in short runs. Each round then looks closer around the hardest cases so far."""
    rng = np.random.default_rng([seed, Stream.WORST])
    bench = problem.unchecked()
    n = cases_per_round(problem)
    corners = some_corners(problem, rng)
    hard_corners = corners.take(measure_cases(problem, controller, corners, bench, 1, between=False).hardest(n // 2))
    cases = Cases.joined(hard_corners, problem.draw(2 * n, rng, Stream.WORST))
    marks = measure_cases(problem, controller, cases, bench, between=False)
    for stride in _FIRST_STRIDE / 2 ** np.arange(_ROUNDS - 1):
        fresh = problem.nearby(cases.take(np.resize(marks.hardest(n // 3), n)), stride, rng).reseeded(rng)
        cases = Cases.joined(cases, fresh)
        marks = marks.then(measure_cases(problem, controller, fresh, bench, between=False))
    # What the samples hide need not be where they look worst, so some other corners join in.
    cases = Cases.joined(cases.take(marks.hardest(n // 2)), hard_corners, corners.take(slice(n // 3)))
    marks = measure_cases(problem, controller, cases, bench)
    order = np.argsort(-marks.severity, kind="stable")
    cases = cases.take(order)
    marks = marks.take(order)
    places = [0, *(int(shares.argmax()) for shares in marks.shares if shares.max() > 1)]
    if problem.task.timing:
        places += np.flatnonzero(marks.severity > _NEARLY_FAILS)[:_CONFIRMED_WITH_TIMING].tolist()
    confirmed = [case_of(problem, controller, cases, place) for place in dict.fromkeys(places)]
    failures = tuple(case for case in confirmed if case.missed)
    return Worst(cases, marks, (failures or confirmed)[0], failures)


_searched: WeakKeyDictionary[Problem, list[tuple[Controller, int, Worst]]] = WeakKeyDictionary()


def worst_cases(problem: Problem, controller: Controller, seed: int = 0) -> Worst:
    """Design, the long runs and the proof all ask for it, so the last few answers are kept."""
    known = _searched.setdefault(problem, [])
    for other, its_seed, worst in known:
        if other is controller and its_seed == seed:
            return worst
    trusted = not problem.tracing_is_false
    worst = _search(problem, controller, seed)
    if trusted and problem.tracing_is_false:
        worst = _search(problem, controller, seed)
    known[:] = [(controller, seed, worst), *known[: _REMEMBERED - 1]]
    return worst


@announced("seeking the worst case")
def worst_case(
    plant: ProblemLike, controller: ControllerLike, task: Task, *, seed: int = 0, dt: float | None = None
) -> Case:
    """The case that comes nearest to failing, or fails worst, of those that a search finds. It takes any loop.

    The cases have the task's noise and timing faults, and a continuous plant is also watched between its samples.

    Parameters
    ----------
    plant : a `Plant` or a python-control system
    controller : a `Controller`, or a linear python-control system that acts on the error
    task : the cases to search
    seed : of the search
    dt : the sample time in seconds, needed only if plant and controller are both continuous

    Returns
    -------
    The `Case`. Its `finding` is empty if it passes, and `trace(controller)` runs it again.

    Examples
    --------
    >>> import control
    >>> from fuzzyctl.controllers import PID
    >>> lag = control.tf(2, [5, 1])
    >>> pi = PID(2.0, 0.4, dt=0.1)
    >>> task = Task(steps=(1, 2), gain=(0.8, 1.2), duration=20)
    >>> case = worst_case(lag, pi, task)
    >>> case.gain < 0.81, case.finding
    (True, '')
    """
    return worst_cases(*Problem.with_controller(plant, controller, task, dt), whole("seed", seed, 0)).case
