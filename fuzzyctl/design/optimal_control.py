"""Optimal open-loop plans for a task's cases: a teacher, and a yardstick."""

import time
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._casadi_model import NoFormulaError
from fuzzyctl.design._planner import Planner, after_dead_time
from fuzzyctl.design._shooting import Course, held
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop.contracts import by_channel
from fuzzyctl.loop.named_values import with_values
from fuzzyctl.loop.traced_plant import asked
from fuzzyctl.task.cases import Cases
from fuzzyctl.task.problem import Problem
from fuzzyctl.task.runs import Runs

_CHECKED_SAMPLES = 6  # of each plan
_AGREEMENT = 0.02  # of a state's largest move in a sample
_DEPARTING = 0.5  # of the plans: if more depart from the plant, its formula is false


class Plans(NamedTuple):
    """The cases that were solved, and their optimal runs. `seconds` is the CPU time for one case."""

    cases: Cases
    runs: Runs
    n_failed: int
    seconds: float


def planner_of(problem: Problem) -> Planner:
    """The one that a problem keeps. Without CasADi, or a formula of the plant, it is an error with the remedy."""
    if "_planner" not in vars(problem):
        vars(problem)["_planner"] = Planner(problem)
    planner: Planner = vars(problem)["_planner"]
    return planner


def _agrees(problem: Problem, variant: int, course: Course, x: Array, arriving: Array) -> bool:
    """Whether the plant's own `step` takes some of the states to the next, among them those that move most."""
    plant = problem.plants[variant]
    moves = np.abs(np.diff(x, axis=0))
    scale = np.maximum(moves.max(axis=0), 1e-4 * course.state_sizes)
    order = np.argsort(-(moves / scale).max(axis=1))
    rows = order[:: -(-len(order) // _CHECKED_SAMPLES)]
    applied = course.rest_input + course.gain * (arriving[rows] + course.load[rows] - course.rest_input)

    def step(state: Array, u: Array, d: Array) -> Array:
        values = dict(zip(problem.disturbances, d.tolist(), strict=True))
        return np.asarray((with_values(plant, values) if values else plant).step(state, u))

    theirs = asked(step, x.shape[1], x[rows], applied, course.d[rows])
    return bool((np.abs(theirs - x[rows + 1]) <= _AGREEMENT * scale).all())


def plans(problem: Problem, cases: Cases) -> Plans:
    """One optimal run for each case, which knows the whole case beforehand, and has no noise.

    It minimises the task's quadratic cost, or else the absolute error with a small price on changes of the command.
    It keeps to the actuator's limits and the task's bounds, and ends at rest. A case is counted and left out if IPOPT
    finds no plan, or if the plant's own code does not follow it.
    """
    planner = planner_of(problem)
    started = time.process_time()
    n = cases.n_samples
    origins = problem.origins(cases)
    solved = []
    runs = []
    n_departing = 0
    for i, variant in enumerate(cases.variant.tolist()):
        course = planner.course(cases.take([i]))
        waiting = np.tile(course.last, (course.dynamics.delay, 1))
        later, x, y = after_dead_time(course, waiting)
        if len(later.r) <= 2 or (found := planner.solve(later)) is None:
            continue
        x = np.vstack([course.x0, x, found.x])[:n]
        if not _agrees(problem, variant, course, x, np.vstack([waiting, found.u])):
            n_departing += 1
            continue
        y = held(np.vstack([origins[i], y, found.y]), n)
        problem.plant.unwrap_in_time(y)
        u = found.u + np.sign(found.u) * by_channel(problem.plants[variant], "deadband")
        solved.append(i)
        runs.append((course.r, y, held(u, n), held(x, n)[:, : problem.n_watched]))
    if n_departing > _DEPARTING * len(cases):
        raise NoFormulaError(problem, "does not do what its formula does")
    if not solved:
        raise FuzzyctlError(
            f"MPC found no plan for any of {len(cases)} cases. Widen the task's bounds, overshoot or duration, or give "
            "another teacher."
        )
    own = cases.take(solved)
    r, y, u, x = map(np.array, zip(*runs, strict=True))
    status = np.zeros(y.shape[:2], np.uint8)
    tracked = problem.channels.tracked
    optimal = Runs(r, problem.near_rest(y, own), u, status, x, problem.plant.dt, 1, tracked, problem.rests(own))
    return Plans(own, optimal, len(cases) - len(own), (time.process_time() - started) / len(cases))
