"""What long runs and large steps find: limit cycles, runaways, and how far beyond the task a loop holds."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fuzzyctl._display import Displayed, rounded_down
from fuzzyctl._jit import Array
from fuzzyctl._notices import announced
from fuzzyctl.analysis.severity import LONG, Case, case_of, measure_cases
from fuzzyctl.analysis.worst_case_search import cases_per_round, some_corners, worst_cases
from fuzzyctl.loop import Controller
from fuzzyctl.loop.metrics import diverged, recovery_band
from fuzzyctl.loop.simulation import ControllerLike
from fuzzyctl.task import Kind, Task
from fuzzyctl.task.cases import Cases, Stream
from fuzzyctl.task.problem import Problem, ProblemLike
from fuzzyctl.task.runs import Bench, still_moves

FARTHEST = 10.0  # times the task's largest step
_BACK_OFF = 0.98  # of the smallest step that fails
_CASES_PER_LONG_RUN = 4


class Beyond(NamedTuple):
    """Every case that was tried meets every requirement up to the step `holds_to`. A larger one `fails`, if any did.

    `overshoot` is the worst of those that passed, in percent; NaN if none did.
    """

    holds_to: float
    overshoot: float
    fails: Case | None


def _trials(problem: Problem, smallest: float, largest: float, rng: np.random.Generator) -> Cases:
    """The corners at the `largest` step; some of them with smaller steps; and cases from within the ranges."""
    n = _CASES_PER_LONG_RUN * cases_per_round(problem)
    corners = some_corners(problem, rng, (smallest, largest))
    at_top = corners.take(np.abs(corners.step) > smallest)
    below = at_top.take(np.resize(np.arange(len(at_top)), n))
    step = below.step * (smallest / np.abs(below.step)) ** (rng.permutation(n) / n)
    within = problem.draw(n // 2, rng, Stream.WORST, (smallest, largest))
    trials = Cases.joined(at_top, below.replace(step=step, first=step), within)
    return trials.take(problem.reach.holds(trials))


def _failing(problem: Problem, controller: Controller, cases: Cases) -> tuple[Array, float]:
    """The places of those that fail, and the worst overshoot. The hardest get the whole test if short runs pass."""
    bench = problem.unchecked()
    marks = measure_cases(problem, controller, cases, bench, 1, between=False)
    overshoot = float(marks.figures["overshoot"].max())
    if marks.severity.max() > 1:
        return np.flatnonzero(marks.severity > 1), overshoot
    hardest = marks.hardest(cases_per_round(problem) // 2)
    return hardest[measure_cases(problem, controller, cases.take(hardest), bench).severity > 1], overshoot


def beyond_task(problem: Problem, controller: Controller) -> Beyond | None:
    """Over the task's gains, loads, variants, directions and set-points. None if it has no room for a larger step.

    The limit falls to just below the smallest step that fails, until a fresh set of cases up to it all pass.
    """
    task = problem.task
    if not task.steps:
        return None
    largest = task.steps[1]
    ways = np.array(task.directions)[:, None, None]
    room = problem.reach.span(Kind.STEP, ways, np.arange(problem.n_named)[:, None], problem.channels.tracked)[1].max()
    limit = rounded_down(min(FARTHEST * largest, room * (1 + 1e-6)))
    if limit <= largest:
        return None
    rng = np.random.default_rng([0, Stream.BEYOND])
    smallest_failure = None
    while limit > largest:
        cases = _trials(problem, largest, limit, rng)
        failing, overshoot = _failing(problem, controller, cases)
        if not failing.size:
            break
        smallest_failure = cases.take([failing[np.abs(cases.step[failing]).argmin()]])
        limit = rounded_down(_BACK_OFF * abs(smallest_failure.step[0]))
    fails = case_of(problem, controller, smallest_failure, 0) if smallest_failure else None
    return Beyond(limit, overshoot, fails) if limit > largest else Beyond(largest, math.nan, fails)


_SIZES = 24
_WORST_CASES = 8
_GAINS_AT_ONCE = 3
_RUNAWAY = 10.0  # times the step, or the task's largest


@dataclass(frozen=True, repr=False)
class Stress(Displayed):
    """What simulation found. It samples the loop's behaviour, and proves nothing about other signals.

    Attributes
    ----------
    tried : the smallest and largest step, and `runs` how many runs
    limit_cycle : (step, amplitude) of the largest sustained oscillation, or None
    diverges_from : the smallest step after which the output ran away, or None
    gain_limit : the least factor on the gain, up to 100, at which a small step no longer dies down; NaN with an
        on/off actuator, whose loop never does
    unsettled : the size of a case of the task itself that is outside its band in the second half of a long run, or None
    worst, failures : the task's worst case; and the worst for each requirement that is missed
    beyond : if that passes, up to which step the task could go; or None
    """

    tried: tuple[float, float]
    runs: int
    limit_cycle: tuple[float, float] | None
    diverges_from: float | None
    gain_limit: float
    unsettled: float | None
    worst: Case
    failures: tuple[Case, ...]
    beyond: Beyond | None

    @property
    def holds_to(self) -> float | None:
        """The last step up to which every requirement was seen to hold, if larger ones than the task's were tried."""
        return self.beyond.holds_to if self.beyond else None

    @property
    def fails_from(self) -> float | None:
        """The size of the smallest step beyond the task that was seen to miss a requirement."""
        return abs(self.beyond.fails.step) if self.beyond and self.beyond.fails else None

    def _headline(self) -> str:
        found = {
            "a limit cycle": self.limit_cycle,
            "divergence": self.diverges_from,
            "a failing case": self.failures or self.unsettled,
        }
        return f"{self.runs} long runs found {' and '.join(name for name, seen in found.items() if seen) or 'no fault'}"

    def _table(self) -> dict[str, object]:
        return self.summary()

    def summary(self) -> dict[str, object]:
        """The figures, as plain values."""
        names = ("tried", "runs", "limit_cycle", "diverges_from", "gain_limit", "unsettled", "holds_to", "fails_from")
        return {name: getattr(self, name) for name in names} | {"worst": self.worst.summary()}


class _Ends(NamedTuple):
    """For each long run: its sustained amplitude or 0, whether it ran away, and whether it stayed in its band."""

    amplitude: Array
    ran_away: Array
    stayed: Array


def _ends(problem: Problem, controller: Controller, cases: Cases, bench: Bench | None = None) -> _Ends:
    runs = (bench or problem).run(controller, cases.lasting(LONG * problem.n_samples))
    sizes = np.abs(cases.step)
    bands = problem.task.bands(cases.step)
    each = np.nan_to_num(runs.errors, nan=1e150)
    worst = np.abs(each[:, each.shape[1] // 2 :]).max(axis=1).argmax(axis=1)  # the output that ends farthest away
    errors = each[np.arange(len(each)), :, worst]
    third, fourth = np.array_split(errors, 4, axis=1)[-2:]
    farthest = np.abs(np.hstack([third, fourth])).max(axis=1)
    # An output that swings or drifts very far away has run away. One that rests there only has an offset.
    ran_away = (farthest > _RUNAWAY * np.maximum(sizes, problem.scales.steps[1])) & still_moves(fourth)
    ran_away |= runs.figures([diverged], bands)["diverged"] > 0
    before = np.ptp(third, axis=1) / 2
    last = np.ptp(fourth, axis=1) / 2
    turns = (np.diff(np.sign(np.diff(fourth, axis=1)), axis=1) != 0).sum(axis=1)
    # A chaotic swing may happen to shrink, but one that is wider than the step has not died down.
    is_steady = ((last > 0.9 * before) & (last > 1e-4 * sizes)) | (last > sizes)
    is_hardware = last <= problem.narrowest_band.usual * np.maximum(cases.gain, 1.0)  # It ripples or hunts in any loop.
    sustained = is_steady & (turns >= 3) & ~ran_away & ~is_hardware
    peaks = np.abs(each[:, : problem.n_samples]).max(axis=(1, 2))
    allowed = np.where(cases.kind == Kind.UPSET, recovery_band(bands, peaks), bands)
    others_rest = runs.unrest[:, each.shape[1] // 2 :].max(axis=1) < 1
    return _Ends(np.where(sustained, last, 0.0), ran_away, (farthest < allowed) & others_rest)


def _gain_limit(problem: Problem, controller: Controller, step: float) -> float:
    """It is sought on the plant's fast copy. The two runs that it then rests on are checked."""
    if problem.relays or controller.relays:
        return math.nan

    def first_failure(factors: Array, bench: Bench) -> int | None:
        """A few at a time, since runs that are far from stable take a solver longest."""
        for first in range(0, len(factors), _GAINS_AT_ONCE):
            cases = problem.steps(step, gain=factors[first : first + _GAINS_AT_ONCE])
            ends = _ends(problem, controller, cases, bench)
            if (failed := (ends.amplitude > 0) | ends.ran_away).any():
                return first + int(failed.argmax())
        return None

    def bracket() -> Array:
        factors = np.geomspace(1, 100, 25)
        fast = Bench([problem.fast(0)], track=problem.task.track).with_copies({0: problem.fast(0)})
        if (first := first_failure(factors, fast)) is None:
            return np.array([factors[-1], np.inf])
        factors = np.linspace(factors[max(first - 1, 0)], factors[first], 17)
        first = len(factors) - 1 if (first := first_failure(factors, fast)) is None else first
        return factors[[max(first - 1, 0), first]]

    trusted = not problem.tracing_is_false
    ends = bracket()
    first_failure(ends[np.isfinite(ends)], problem)
    return float((bracket() if trusted and problem.tracing_is_false else ends)[-1])


@announced("trying long runs")
def stress(plant: ProblemLike, controller: ControllerLike, task: Task, *, dt: float | None = None) -> Stress:
    """Search the task's cases for the worst, and try steps from a hundredth of its smallest to ten times its largest.

    All runs are `LONG` times the task's duration.

    Parameters
    ----------
    plant : a `Plant` or a python-control system
    controller : a `Controller`, or a linear python-control system that acts on the error
    task : gives the steps, gains and duration
    dt : the sample time in seconds, needed only if plant and controller are both continuous

    Returns
    -------
    A `Stress`: any limit cycle or runaway, the worst case, and the factor on the gain at which the loop oscillates.

    Examples
    --------
    >>> import control
    >>> from fuzzyctl.controllers import PID
    >>> lag = control.tf(2, [5, 1])
    >>> pi = PID(2.0, 0.4, dt=0.1)
    >>> task = Task(steps=(1, 2), gain=(0.8, 1.2), duration=20)
    >>> found = stress(lag, pi, task)
    >>> found.limit_cycle, round(found.gain_limit)
    (None, 25)
    """
    problem, controller = Problem.with_controller(plant, controller, task, dt)
    task = problem.task
    (smallest, largest) = problem.scales.steps
    sizes = np.geomspace(smallest / 100, smallest if task.kinds == [Kind.START] else 10 * largest, _SIZES)
    steps, gains = (a.ravel() for a in np.meshgrid(np.outer(task.directions, sizes), sorted(set(task.gain))))
    outputs = np.resize(problem.channels.tracked, steps.size)
    ends = _ends(problem, controller, problem.steps(steps, gain=gains, output=outputs))
    widest = int(ends.amplitude.argmax())
    worst = worst_cases(problem, controller)
    own = worst.cases.take(slice(_WORST_CASES)).quiet()
    away = np.abs(problem.origins(own) - problem.rest_outputs[own.variant])[:, problem.channels.tracked].max(axis=1)
    own_sizes = np.select([own.kind == Kind.UPSET, own.kind == Kind.START], [own.load + own.change, away], own.step)
    left = own_sizes[~_ends(problem, controller, own).stayed]
    return Stress(
        tried=(float(sizes[0]), float(sizes[-1])),
        runs=steps.size + len(own),
        limit_cycle=(float(steps[widest]), float(ends.amplitude[widest])) if ends.amplitude.any() else None,
        diverges_from=float(np.abs(steps[ends.ran_away]).min()) if ends.ran_away.any() else None,
        gain_limit=_gain_limit(problem, controller, task.directions[0] * max(sizes[0], problem.narrowest_band.usual)),
        unsettled=float(left[0]) if left.size else None,
        worst=worst.case,
        failures=worst.failures,
        beyond=None if worst.case.finding else beyond_task(problem, controller),
    )
