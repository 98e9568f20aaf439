"""A search for a task's worst case. It finds failures, and cannot show that there are none."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from fuzzyctl._checks import whole
from fuzzyctl._jit import Array
from fuzzyctl.analysis._marks import LONG, Case, Marks, case_of, marks_of
from fuzzyctl.loop import Controller
from fuzzyctl.task import Kind, Task
from fuzzyctl.task.cases import Stream
from fuzzyctl.task.problem import Problem, ProblemLike
from fuzzyctl.task.sampling import Cases, joined, kinds_of, reseeded, taken, within_reach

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
    marks: Marks
    case: Case
    failures: tuple[Case, ...]


def nearby(problem: Problem, cases: Cases, stride: float, rng: np.random.Generator) -> Cases:
    """Other cases of the task, with the same kinds, variants and signs."""
    task = problem.task
    kinds = kinds_of(cases)

    def resized(values: Array, ends: tuple[float, float] | None) -> Array:
        low, high = ends or (1.0, 1.0)
        return np.sign(values) * np.clip(np.abs(values) * (high / low) ** rng.normal(0, stride, kinds.size), low, high)

    def shifted(values: Array, low: float, high: float) -> Array:
        return np.clip(values + (high - low) * rng.normal(0, stride, kinds.size), low, high)

    is_plain = np.isin(kinds, (Kind.STEP, Kind.MOVE)) & (cases.get("first", cases["step"]) == cases["step"])
    step = resized(cases["step"], task.steps)
    if task.moves:
        step = np.where(kinds == Kind.MOVE, resized(cases["step"], task.moves.distance), step)
    fits = is_plain & within_reach({**cases, "step": step, "first": step}, problem.channels, problem.reach)
    upset = resized(cases["load"], task.upsets)
    load = shifted(cases["load"], -task.load, task.load)
    found = {name: np.where(fits, step, cases[name]) for name in ("step", "first") if name in cases}
    found |= {"gain": shifted(cases["gain"], *task.gain), "load": np.where(kinds == Kind.UPSET, upset, load)}
    return {**cases, **found}


def cases_per_round(problem: Problem) -> int:
    """Long runs, plants in plain Python and tasks in which nothing varies get fewer."""
    if problem.task.is_one_case or not problem.fast(0).kernel:
        return _FEW_CASES
    return int(np.clip(_SAMPLES_PER_ROUND // (LONG * problem.n_samples), _FEWEST, _MOST))


def some_corners(problem: Problem, rng: np.random.Generator, sizes: tuple[float, float] | None = None) -> Cases:
    """The task's corners in a random order: all of them, unless there are very many."""
    corners = problem.corner_cases(rng, sizes)
    most = _SAMPLES_FOR_CORNERS // problem.n_samples if problem.fast(0).kernel else _SLOW_PLANT_CORNERS
    return taken(corners, rng.permutation(len(corners["step"]))[:most])


def _search(problem: Problem, controller: Controller, seed: int) -> Worst:
    """The corners are screened in short runs. Each round then looks closer around the hardest cases so far."""
    rng = np.random.default_rng([seed, Stream.WORST])
    bench = problem.unchecked()
    n = cases_per_round(problem)
    corners = some_corners(problem, rng)
    hard_corners = taken(corners, marks_of(problem, controller, corners, bench, 1, between=False).hardest(n // 2))
    cases = joined(hard_corners, problem.draw_cases(2 * n, rng, Stream.WORST))
    marks = marks_of(problem, controller, cases, bench, between=False)
    for stride in _FIRST_STRIDE / 2 ** np.arange(_ROUNDS - 1):
        fresh = reseeded(nearby(problem, taken(cases, np.resize(marks.hardest(n // 3), n)), stride, rng), rng)
        cases = joined(cases, fresh)
        marks = marks.then(marks_of(problem, controller, fresh, bench, between=False))
    # What the samples hide need not be where they look worst, so some other corners join in.
    cases = joined(taken(cases, marks.hardest(n // 2)), hard_corners, taken(corners, slice(n // 3)))
    marks = marks_of(problem, controller, cases, bench)
    order = np.argsort(-marks.severity, kind="stable")
    cases = taken(cases, order)
    marks = Marks(
        taken(marks.at_samples, order), taken(marks.figures, order), marks.late[order], marks.shares[:, order]
    )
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
    trusted = not problem.copies_differ
    worst = _search(problem, controller, seed)
    if trusted and problem.copies_differ:
        worst = _search(problem, controller, seed)
    known[:] = [(controller, seed, worst), *known[: _REMEMBERED - 1]]
    return worst


def worst_case(plant: ProblemLike, controller: Controller, task: Task, *, seed: int = 0) -> Case:
    """The case that comes nearest to failing, or fails worst, of those that a search finds. It takes any loop.

    The cases have the task's noise and timing faults, and a continuous plant is also watched between its samples.
    """
    return worst_cases(Problem.of(plant, task, controller.dt), controller, whole("seed", seed, 0)).case
