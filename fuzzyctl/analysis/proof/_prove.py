"""Cut a task into boxes until each is enclosed, one of their cases fails, or the budget ends."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count, takewhile
from typing import Literal

import numpy as np

from fuzzyctl._checks import positive
from fuzzyctl._display import Displayed
from fuzzyctl._jit import Array, one_thread
from fuzzyctl._notices import announced
from fuzzyctl.analysis.proof._boxes import Box, Region, centres
from fuzzyctl.analysis.proof._prover import Prover
from fuzzyctl.analysis.proof._tape import OutsideError
from fuzzyctl.analysis.severity import LONG, Case
from fuzzyctl.analysis.worst_case_search import worst_cases
from fuzzyctl.loop import Controller
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.loop.simulation import ControllerLike
from fuzzyctl.task import Task
from fuzzyctl.task.problem import Problem, ProblemLike
from fuzzyctl.task.reach import LeftOut, left_out_sentence

MAX_BOXES = 200_000  # that wait at one time
_TIGHTENING_WORK = 2e9  # or half as much as the proof took, if that is more
_BATCH = 64
_BATCHES_PER_LONG_RUN = 8


@dataclass(frozen=True, eq=False, repr=False)
class Proof(Displayed):
    """What is known of every case of a task.

    Attributes
    ----------
    status : "proved", "refuted" or "unknown"
    reason : the same in a sentence
    settling_time, overshoot : if it is proved, upper bounds in seconds and percent; else NaN
    counterexample : if it is refuted, a case that fails
    left : if the budget ended, the regions that are not proved
    envelope : if steps are proved, the least and the most that the output has covered of its step, at each sample
    boxes : how many were enclosed
    left_out : what the actuator rules out of the task. The answer is about the rest.
    """

    status: Literal["proved", "refuted", "unknown"]
    reason: str
    settling_time: float = math.nan
    overshoot: float = math.nan
    counterexample: Case | None = None
    left: Sequence[Region] = field(default=(), repr=False)
    envelope: Array | None = field(default=None, repr=False)
    boxes: int = 0
    left_out: Sequence[LeftOut] = field(default=(), repr=False)

    def _headline(self) -> str:
        return f"{self.status}. {self.reason}"

    def _table(self) -> dict[str, object]:
        return {name: value for name, value in self.summary().items() if name != "reason"}

    def summary(self) -> dict[str, object]:
        """The figures, as plain values."""
        case = self.counterexample and self.counterexample.summary()
        found = {name: getattr(self, name) for name in ("status", "reason", "settling_time", "overshoot", "boxes")}
        return found | {"counterexample": case, "left_out": [part.summary() for part in self.left_out]}


def _outside(problem: Problem) -> str:
    """What a task has that the method does not take."""
    task = problem.task
    has = {
        "noise": task.noise,
        "timing faults": task.timing,
        "moves": task.moves,
        "new targets on the way": task.retarget,
        "cases of your own": not (
            task.has_constant_cases or task.moves or task.retarget or task.profile or task.changing or task.starts
        ),
        "a profile": task.profile,
        "starts away from rest": task.starts,
        "disturbances by name": task.disturbances,
        "bounds on states": task.bounds.keys() - set(problem.channels.outputs),
        "a range of set-points": task.setpoints,
        "a required goal of your own": any(goal.is_required for goal in task.goals),
    }
    return " and ".join(name for name, present in has.items() if present)


def _unfinished(prover: Prover, boxes: Sequence[Box]) -> Proof:
    regions = [box.region for box in boxes]
    ends = np.array([(region.step, region.gain, region.load) for region in regions])
    spans = zip(("steps", "gains", "loads"), ends[:, :, 0].min(axis=0), ends[:, :, 1].max(axis=0), strict=True)
    where = ", ".join(f"{name} of {low:.6g} to {high:.6g}" for name, low, high in spans if low or high)
    why = "The budget ended"
    if len(prover.stuck) == len(boxes):
        why = "Some cases lie on the very edge of a requirement, or of a jump in the law"
    reason = f"{why}. About {100 * sum(box.share for box in boxes):.3g}% of the task is left, among {where}."
    return Proof("unknown", reason, left=regions, boxes=prover.boxes)


def _proved(prover: Prover, problem: Problem) -> Proof:
    bounds = prover.bounds()
    seconds = bounds.settled * problem.plant.dt
    envelope = 1 + bounds.envelope[:-1] if problem.task.steps else None
    reason = "Every case settles in time, stays settled for ever, and meets the task's requirements."
    if problem.reach.left_out:
        reason = f"{reason.replace('Every case', 'Every feasible case')} {left_out_sentence(problem.reach.left_out)}"
    return Proof("proved", reason, seconds, bounds.overshoot, envelope=envelope, boxes=prover.boxes)


def _refuted(case: Case, boxes: int = 0) -> Proof:
    return Proof("refuted", f"In {case}, the controller {case.finding}.", counterexample=case, boxes=boxes)


def _uncovered(what: str) -> Proof:
    return Proof("unknown", f"The method does not cover {what}.")


def _decided(problem: Problem, controller: Controller, limit: float, work: float, progress: Progress | None) -> Proof:
    worst = worst_cases(problem, controller)
    if worst.case.finding:
        return _refuted(worst.case)
    if what := _outside(problem):
        return _uncovered(what)
    try:
        prover = Prover(problem, problem.placed(controller))
    except OutsideError as error:
        return _uncovered(str(error))
    except OverflowError as error:
        return _uncovered(f"a law this large, since {error}")
    if case := prover.failure(worst.cases):
        return _refuted(case)
    deadline = time.monotonic() + limit
    proved_at = math.inf
    if not prover.comes_to_rest():
        return Proof("unknown", "The loop comes to rest too slowly for its size, if at all, to show that it stays so.")

    def may_go_on() -> bool:
        most_work = min(work, proved_at + max(proved_at / 2, _TIGHTENING_WORK))
        return time.monotonic() < deadline and prover.work < most_work and 0 < len(prover.waiting) < MAX_BOXES

    for batch in takewhile(lambda _: may_go_on(), count()):
        cut: list[Box] = []
        while len(cut) < _BATCH and may_go_on():
            cut += filter(None, [prover.take_next(work - prover.work)])
        if cut and (case := prover.failure(centres(problem, cut), 1 if batch % _BATCHES_PER_LONG_RUN else LONG)):
            return _refuted(case, prover.boxes)
        if not prover.unproved:
            proved_at = min(proved_at, prover.work)
        if progress:
            progress(min(prover.proved_share, 1.0))
    return _unfinished(prover, left) if (left := prover.left()) else _proved(prover, problem)


@announced("seeking a proof")
@one_thread()
def prove(
    plant: ProblemLike,
    controller: ControllerLike,
    task: Task,
    *,
    seconds: float = 60.0,
    work: float = math.inf,
    progress: Progress | None = None,
    dt: float | None = None,
) -> Proof:
    """Prove that every case of a task settles in time, stays settled for ever and meets the task's requirements.

    That is for every step or upset, gain and load, on each listed variant of a linear plant. The controller may be a
    PID, a linear law, or Takagi-Sugeno rules with straight-sided sets, with any filters. The margin is no part of it.

    Parameters
    ----------
    plant : a `Plant` or a python-control system
    controller : a `Controller`, or a linear python-control system that acts on the error
    task : the cases to cover
    seconds : the time after which the answer is "unknown", not counting the first search and compilation. It may take a
        second more.
    work : the same as a count of operations, of which a second has about 5e9. It gives the same answer on any machine.
    progress : called now and then with the share of the task that is proved
    dt : the sample time in seconds, needed only if plant and controller are both continuous

    Returns
    -------
    A `Proof`: proved, with bounds on settling time and overshoot; refuted, with a case that fails; or unknown.

    Examples
    --------
    >>> import control
    >>> from fuzzyctl.controllers import PID
    >>> lag = control.tf(2, [5, 1])
    >>> pi = PID(2.0, 0.4, dt=0.1)
    >>> task = Task(steps=(1, 2), gain=(0.8, 1.2), duration=20)
    >>> prove(lag, pi, task).status
    'proved'
    """
    problem, controller = Problem.with_controller(plant, controller, task, dt)
    limit = math.inf if seconds == math.inf else positive("seconds", seconds)
    return replace(_decided(problem, controller, limit, work, progress), left_out=problem.reach.left_out)
