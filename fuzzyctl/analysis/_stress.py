"""Failures that long runs can find: limit cycles, runaways, and responses that do not stay settled."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.analysis._episodes import Episodes
from fuzzyctl.analysis._goals import RECOVERED, Kind
from fuzzyctl.analysis._problem import Problem, ProblemLike
from fuzzyctl.analysis._runs import Bench
from fuzzyctl.analysis._task import Task
from fuzzyctl.analysis._worst import LONG, taken, worst_cases
from fuzzyctl.loop import Controller
from fuzzyctl.loop.internals import diverged, overshoot

_SIZES, _WORST_CASES = 24, 8
_MORE_OVERSHOOT = 10.0  # percent
_RUNAWAY = 10.0  # times the step, or the task's largest


@dataclass(frozen=True)
class Stress:
    """What simulation found. It samples the loop's behaviour, and proves nothing about other signals.

    Attributes
    ----------
    tried : the smallest and largest step, and `runs` how many runs
    limit_cycle : (step, amplitude) of the largest sustained oscillation, or None
    diverges_from : the smallest step after which the output ran away, or None
    gain_limit : the least factor on the gain, up to 100, at which a small step no longer dies down
    unsettled : the size of a case of the task itself that is outside its band in the second half of a long run, or None
    fails_from : the smallest step beyond the task's that does not settle, or overshoots by 10 points more; or None
    """

    tried: tuple[float, float]
    runs: int
    limit_cycle: tuple[float, float] | None
    diverges_from: float | None
    gain_limit: float
    unsettled: float | None = None
    fails_from: float | None = None


class _Ends(NamedTuple):
    """For each long run: its sustained amplitude or 0, whether it ran away, whether it stayed in its band, and more."""

    amplitude: Array
    ran_away: Array
    stayed: Array
    overshoot: Array


def _ends(problem: Problem, controller: Controller, episodes: Episodes, bench: Bench | None = None) -> _Ends:
    runs = (bench or problem).run(controller, episodes.lasting(LONG * problem.n_samples))
    sizes, bands = np.abs(episodes.size), problem.task.bands(episodes.size)
    each = np.nan_to_num(runs.errors, nan=1e150)
    worst = np.abs(each[:, each.shape[1] // 2 :]).max(axis=1).argmax(axis=1)  # the output that ends farthest away
    errors = each[np.arange(len(each)), :, worst]
    third, fourth = np.array_split(errors, 4, axis=1)[-2:]
    farthest = np.abs(np.hstack([third, fourth])).max(axis=1)
    # An output that swings or stays very far away has run away, whether or not it is still growing.
    ran_away = farthest > _RUNAWAY * np.maximum(sizes, problem.scales.steps[1])
    ran_away |= runs.figures([diverged], bands)["diverged"] > 0
    before, last = np.ptp(third, axis=1) / 2, np.ptp(fourth, axis=1) / 2
    turns = (np.diff(np.sign(np.diff(fourth, axis=1)), axis=1) != 0).sum(axis=1)
    # A chaotic swing may happen to shrink, but one that is wider than the step has not died down.
    is_steady = ((last > 0.9 * before) & (last > 1e-4 * sizes)) | (last > sizes)
    sustained = is_steady & (turns >= 3) & ~ran_away
    peaks = np.abs(each[:, : problem.n_samples]).max(axis=(1, 2))
    allowed = np.where(sizes > 0, bands, np.maximum(bands, RECOVERED * peaks))
    overshoots = np.nan_to_num(runs.figures([overshoot], bands)["overshoot"], nan=np.inf)
    return _Ends(np.where(sustained, last, 0.0), ran_away, farthest < allowed, overshoots)


def _gain_limit(problem: Problem, controller: Controller, step: float) -> float:
    """It is sought on the plant's fast copy. The two runs that it then rests on are checked."""

    def first_failure(factors: Array, bench: Bench) -> int | None:
        ends = _ends(problem, controller, problem.steps(step, gain=factors), bench)
        failed = (ends.amplitude > 0) | ends.ran_away
        return int(failed.argmax()) if failed.any() else None

    def bracket() -> Array:
        factors, fast = (
            np.geomspace(1, 100, 25),
            Bench([problem.fast(0)], track=problem.task.track, copies=False, checked=False),
        )
        if (first := first_failure(factors, fast)) is None:
            return np.array([factors[-1], np.inf])
        factors = np.linspace(factors[max(first - 1, 0)], factors[first], 17)
        first = len(factors) - 1 if (first := first_failure(factors, fast)) is None else first
        return factors[[max(first - 1, 0), first]]

    trusted, ends = not problem.copies_differ, bracket()
    first_failure(ends[np.isfinite(ends)], problem)
    return float((bracket() if trusted and problem.copies_differ else ends)[-1])


def _fails_from(problem: Problem, controller: Controller) -> float | None:
    sizes = problem.scales.steps[1] * np.geomspace(1, 10, _SIZES)
    ends = _ends(problem, controller, problem.steps(problem.task.directions[0] * sizes))
    failed = ~ends.stayed | (ends.overshoot > ends.overshoot[0] + _MORE_OVERSHOOT)
    return float(sizes[failed.argmax()]) if failed.any() else None


def stress(plant: ProblemLike, controller: Controller, task: Task) -> Stress:
    """Search the task's cases for the worst, and try steps from a hundredth of its smallest to ten times its largest.

    All runs are `LONG` times the task's duration.
    """
    problem = Problem.of(plant, task)
    task, (smallest, largest) = problem.task, problem.scales.steps
    sizes = np.geomspace(smallest / 100, 10 * largest, _SIZES)
    steps, gains = (a.ravel() for a in np.meshgrid(np.outer(task.directions, sizes), sorted(set(task.gain))))
    outputs = np.resize(problem.channels.tracked, steps.size)
    ends = _ends(problem, controller, problem.steps(steps, gain=gains, output=outputs))
    worst = int(ends.amplitude.argmax())
    own = problem.episodes(taken(worst_cases(problem, controller), slice(_WORST_CASES))).quiet()
    left = np.where(own.kind == Kind.UPSET, own.last_load, own.size)[~_ends(problem, controller, own).stayed]
    return Stress(
        tried=(float(sizes[0]), float(sizes[-1])),
        runs=steps.size + len(own),
        limit_cycle=(float(steps[worst]), float(ends.amplitude[worst])) if ends.amplitude.any() else None,
        diverges_from=float(np.abs(steps[ends.ran_away]).min()) if ends.ran_away.any() else None,
        gain_limit=_gain_limit(problem, controller, task.directions[0] * sizes[0]),
        unsettled=float(left[0]) if left.size else None,
        fails_from=_fails_from(problem, controller) if task.steps and not task.setpoints else None,
    )
