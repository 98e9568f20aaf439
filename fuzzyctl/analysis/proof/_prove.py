"""Cut a task into boxes until each is enclosed, one of their cases fails, or the budget ends."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import count, takewhile
from typing import Literal, NamedTuple

import numpy as np

from fuzzyctl._checks import non_negative, positive
from fuzzyctl._display import Displayed, rounded_down
from fuzzyctl._jit import Array, one_thread
from fuzzyctl._notices import announced
from fuzzyctl.analysis.proof._boxes import Box, Region
from fuzzyctl.analysis.proof._model import disagreement
from fuzzyctl.analysis.proof._prover import Prover
from fuzzyctl.analysis.proof._tape import OutsideError
from fuzzyctl.analysis.severity import LONG, Case
from fuzzyctl.analysis.worst_case_search import worst_cases
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Controller
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.loop.simulation import ControllerLike
from fuzzyctl.task import Task
from fuzzyctl.task.disturbances import DisturbanceChange
from fuzzyctl.task.problem import Problem, ProblemLike
from fuzzyctl.task.profile import FollowProfile
from fuzzyctl.task.reach import LeftOut, left_out_sentence
from fuzzyctl.task.starts import FromStart
from fuzzyctl.task.stimuli import LoadUpset, Retarget, SmoothMove, StepChange

MAX_BOXES = 60_000  # that wait at one time
_TIGHTENING_WORK = 1e9  # or half as much as the proof took, if that is more
_USEFUL_WORK = 4  # times what the proof took, while its bounds are far off
_NOISE_BOUNDS = (3, 2, 1, 0.5, 0.25)  # standard deviations
_LOOK = 0.025  # of the work: when it is first estimated what a proof needs, and about how much an estimate takes
_BETWEEN_LOOKS = 1.6  # times the work so far
_HOPELESS = 1.5  # times the work that is left
_BAD_LOOKS = 2  # in a row that find it so, since one deep descent can make an estimate far too high
_ROOM_FOR_NOISE = 2.0  # Single cases must bear so many times a default bound, which leaves some band for the boxes.
_BATCH = 64  # boxes that are cut at first,
_SIMULATED = 24  # for so many whose centres are simulated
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
    share : about how much of the task is proved, from 0 to 1
    noise : the bound on the sensors' noise within which that holds
    assumptions : what else it takes for granted, in sentences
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
    share: float = 0.0
    noise: float = 0.0
    assumptions: Sequence[str] = ()

    def _headline(self) -> str:
        return f"{self.status}. {self.reason}"

    def _table(self) -> dict[str, object]:
        return {name: value for name, value in self.summary().items() if name not in ("reason", "assumptions")}

    def summary(self) -> dict[str, object]:
        """The figures, as plain values."""
        case = self.counterexample and self.counterexample.summary()
        names = ("status", "reason", "settling_time", "overshoot", "boxes", "share", "noise")
        found = {name: getattr(self, name) for name in names} | {"assumptions": list(self.assumptions)}
        return found | {"counterexample": case, "left_out": [part.summary() for part in self.left_out]}


def _outside(task: Task) -> str:
    """What a task has that the method does not take."""
    known = (StepChange, LoadUpset, DisturbanceChange, FromStart, SmoothMove, Retarget, FollowProfile)
    has = {
        "timing faults": task.timing,
        "moves": task.moves,
        "new targets on the way": task.retarget,
        "cases of your own": any(type(stimulus) not in known for stimulus in task.stimuli),
        "a profile": task.profile,
        "a required goal of your own": any(goal.is_required for goal in task.goals),
    }
    return " and ".join(name for name, present in has.items() if present)


def _assumptions(prover: Prover, task: Task) -> list[str]:
    model = prover.model
    found = []
    if task.noise:
        found.append(
            f"Noise is covered only within ±{model.noise:.3g}, which is {model.noise / task.noise:.3g} times its "
            "standard deviation. Larger noise was only sampled, and may exceed these bounds."
        )
    if model.integration:
        found.append(
            f"It is a proof of the sampled model, with {model.integration}. In {model.n_compared} runs that lay within "
            f"{100 * model.distance:.2g}% of the band of the plant's own solver; the bounds allow {model.margin:.0%}."
        )
    if not prover.covers_vary:
        found.append("It covers the listed values of vary, and not those between them.")
    return found


def _where(regions: Sequence[Region]) -> str:
    """The kind of case of which most is left, with the ranges that hold all of those."""
    shares: dict[str, float] = {}
    for region in regions:
        shares[region.what] = shares.get(region.what, 0.0) + region.share
    what = max(shares, key=shares.__getitem__)
    own = [region.ranges for region in regions if region.what == what]
    ends = np.array([[*ranges.values()] for ranges in own if ranges.keys() == own[0].keys()])
    spans = zip(own[0], ends[:, :, 0].min(axis=0), ends[:, :, 1].max(axis=0), strict=True)
    text = ", ".join(f"{name} {low:.6g} to {high:.6g}" for name, low, high in spans if low < high)
    return f"{'mostly ' * (len(shares) > 1)}{what}{' with ' * bool(text)}{text}"


def _unfinished(prover: Prover, boxes: Sequence[Box], task: Task) -> Proof:
    regions = [region for box in boxes for region in box.regions]
    why = "The budget ended"
    if len(prover.stuck) == len(boxes):
        why = "Some cases lie on the very edge of a requirement, or of a jump in the loop"
    left = min(sum(box.share for box in boxes), 1.0)
    share = f"{rounded_down(100 * (1 - left)):g}% of the task is proved" if left < 1 - 1e-9 else "none is proved"
    reason = f"{why}: {share}, and about {100 * left:.3g}% is left, {_where(regions)}."
    proof = Proof("unknown", reason, left=regions, boxes=prover.n_enclosed, share=1 - left)
    return replace(proof, noise=prover.model.noise, assumptions=_assumptions(prover, task))


def _proved(prover: Prover, problem: Problem) -> Proof:
    bounds = prover.bounds()
    seconds = bounds.settled * problem.plant.dt
    envelope = None if bounds.envelope is None else 1 + bounds.envelope[:-1]
    reason = "Every case settles in time, stays settled for ever, and meets the task's requirements."
    if problem.reach.left_out:
        reason = f"{reason.replace('Every case', 'Every feasible case')} {left_out_sentence(problem.reach.left_out)}"
    assumptions = _assumptions(prover, problem.task)
    proof = Proof("proved", " ".join([reason, *assumptions]), seconds, bounds.overshoot, envelope=envelope)
    return replace(proof, boxes=prover.n_enclosed, share=1.0, noise=prover.model.noise, assumptions=assumptions)


def _refuted(case: Case, boxes: int = 0) -> Proof:
    return Proof("refuted", f"In {case}, the controller {case.finding}.", counterexample=case, boxes=boxes)


def _uncovered(what: str) -> Proof:
    return Proof("unknown", f"The method does not cover {what}.")


class _Budget(NamedTuple):
    seconds: float
    work: float
    boxes: float


def _cut_boxes(problem: Problem, prover: Prover, budget: _Budget, progress: Progress | None) -> Case | None:
    """Until all are proved and tight, or the budget ends, or the centre of one is a counterexample."""
    deadline = time.monotonic() + budget.seconds
    prover.begin()
    most_work = prover.work + budget.work
    next_look = prover.work + _LOOK * budget.work
    n_bad_looks = 0
    proved_at = math.inf

    def may_go_on() -> bool:
        if not (time.monotonic() < deadline and prover.work < most_work and prover.n_unproved < MAX_BOXES):
            return False
        if prover.n_unproved:
            return n_bad_looks < _BAD_LOOKS and prover.n_enclosed < budget.boxes
        tightening = max(proved_at / 2, _TIGHTENING_WORK) if prover.is_useful else _USEFUL_WORK * proved_at
        return prover.can_tighten and not prover.stuck and prover.work < proved_at + max(tightening, _TIGHTENING_WORK)

    for batch in takewhile(lambda _: may_go_on(), count()):
        cut: list[Box] = []
        while len(cut) < _BATCH * (1 + batch // _BATCHES_PER_LONG_RUN) and may_go_on():
            if prover.n_unproved and prover.work >= next_look:
                left = min(most_work - prover.work, (budget.boxes - prover.n_enclosed) * prover.work_per_box)
                needs_more, on_the_way = prover.needs_more_than(_HOPELESS * left, _LOOK * budget.work)
                cut += on_the_way
                n_bad_looks = n_bad_looks + 1 if needs_more else 0
                next_look = prover.work if needs_more else _BETWEEN_LOOKS * prover.work
            else:
                cut += prover.take_next(most_work - prover.work)
            if not prover.n_unproved:
                proved_at = min(proved_at, prover.work)
        deepest = sorted(cut, key=lambda box: -box.depth)[:_SIMULATED]
        if case := prover.failure(deepest, 1 if (batch + 1) % _BATCHES_PER_LONG_RUN else LONG):
            return case
        if progress:
            progress(min(prover.proved_share, 1.0))
    return None


def _decided(
    problem: Problem, controller: Controller, budget: _Budget, noise: float | None, progress: Progress | None
) -> Proof:
    task = problem.task
    worst = worst_cases(problem, controller)
    if worst.case.finding:
        return _refuted(worst.case)
    if what := _outside(task):
        return _uncovered(what)
    try:
        prover = Prover(problem, problem.placed(controller), worst.marks)
    except OutsideError as error:
        return _uncovered(str(error))
    except OverflowError as error:
        return _uncovered(f"a law this large, since {error}")
    if not prover.comes_to_rest():
        return Proof("unknown", "The loop comes to rest too slowly for its size, if at all, to show that it stays so.")
    bounds = [deviations * task.noise for deviations in _NOISE_BOUNDS] if noise is None else [noise]
    if task.noise and not any(prover.bears_noise(own, _ROOM_FOR_NOISE if noise is None else 1.0) for own in bounds):
        if not prover.bears_noise(0.0, 1.0):
            return Proof(
                "unknown", "Even single cases could not be enclosed, so the formula is too rough for the method."
            )
        return Proof(
            "unknown",
            f"The worst noise within ±{bounds[-1]:.3g} leaves too little of the band or the requirements for a proof. "
            "Give a smaller bound as noise, or a wider tolerance.",
        )
    if case := _cut_boxes(problem, prover, budget, progress):
        return _refuted(case, prover.n_enclosed)
    if not prover.model_agrees():
        return _uncovered(disagreement(prover.model))
    return _unfinished(prover, left, task) if (left := prover.left()) else _proved(prover, problem)


@announced("seeking a proof")
@one_thread()
def prove(
    plant: ProblemLike,
    controller: ControllerLike,
    task: Task,
    *,
    seconds: float = 60.0,
    work: float = math.inf,
    boxes: float = math.inf,
    noise: float | None = None,
    progress: Progress | None = None,
    dt: float | None = None,
) -> Proof:
    """Prove that every case of a task settles in time, stays settled for ever and meets the task's requirements.

    That is for every step, upset, start and change of a disturbance, at every set-point, gain, load and value of the
    plant, on each listed variant. The plant may be nonlinear, if it traces exactly. The margin is no part of it.

    Parameters
    ----------
    plant : a `Plant` or a python-control system
    controller : a `Controller`, or a linear python-control system that acts on the error
    task : the cases to cover
    seconds : the time after which the answer is "unknown", not counting the first search and compilation. It may take a
        second more.
    work : the same as a count of operations, of which a second has about 5e9. It gives the same answer on any machine.
        A proof that is seen to need more ends early.
    boxes : the same as a count of boxes, of which a simple loop needs some hundreds. Tighter bounds may take more.
    noise : a bound on the task's noise, in the output's units. By default it is the largest of 3, 2, 1, 1/2
        and 1/4 standard deviations for which the band has room twice over.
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
    bound = None if noise is None else non_negative("noise", noise)
    if bound and not problem.task.noise:
        raise FuzzyctlError("noise bounds the task's noise, and this task has none; give the task a noise too.")
    proof = _decided(problem, controller, _Budget(limit, work, boxes), bound, progress)
    return replace(proof, left_out=problem.reach.left_out)
