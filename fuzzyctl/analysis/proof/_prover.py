"""The boxes of one proof: which comes next, what is known of each, and when its bounds are tight enough."""

import heapq
import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import count
from typing import NamedTuple

import numpy as np
from numba import typeof

from fuzzyctl._jit import Array
from fuzzyctl.analysis.proof._boxes import Box, first_boxes
from fuzzyctl.analysis.proof._enclose import HOLDS, OUT_OF_WORK, RESTLESS, Targets, Workspace, enclose
from fuzzyctl.analysis.proof._forms import MAX_SYMBOLS, N_PARAMETERS, OUTWARD, Forms
from fuzzyctl.analysis.proof._tape import Tape, tape_of
from fuzzyctl.analysis.severity import LONG, Case, case_of, measure_cases
from fuzzyctl.loop import Controller
from fuzzyctl.task import Kind
from fuzzyctl.task.cases import Cases
from fuzzyctl.task.problem import Problem

_MAX_TERMS = 8_000_000  # in the forms of one run, and in the envelopes that wait: 64 MB each
_MOST_WORK_FOR_A_BOX = 5e9  # about a second
_WORK_PER_BOX = 3e5  # what its bookkeeping takes, in the same units
_WORK_PER_SAMPLE = 500  # of a simulation
# Bounds this near the worst case seen are left as they are.
_SLACK_SAMPLES = 1
_SLACK_POINTS = 0.6
_SLACK_SHARE = 0.05
_DEPTH_FOR_PATIENCE = 8  # cuts, after which a box may take twice as long to come to rest


class Bounds(NamedTuple):
    """Of some cases: the sample from which all are settled, and the least and most of (y - r) / step at each."""

    settled: int
    envelope: Array

    @property
    def overshoot(self) -> float:
        return 100 * max(float(self.envelope[:, 1].max()), 0.0) * OUTWARD


class _Waiting(NamedTuple):
    """A box in the queue. The parts of a proved box have its bounds until they get better ones."""

    rank: float
    order: int
    box: Box
    bounds: Bounds | None


def _workspace_for(tapes: Sequence[Tape]) -> Workspace:
    n_states = max(tape.following.size for tape in tapes)
    n_forms = max(tape.numbers.size for tape in tapes) + 1 + n_states
    n_symbols = max(min(MAX_SYMBOLS, _MAX_TERMS // n_forms), N_PARAMETERS + n_states)
    run, trial = (Forms.zeros(n_forms, n_symbols) for _ in range(2))
    return Workspace(run, trial, np.zeros((n_states, 1 + N_PARAMETERS)), np.zeros(n_states), np.zeros(1))


@cache
def _entry(*types: object) -> Callable[..., tuple[int, int, int]]:
    """`enclose` without numba's dispatch, which takes longer than a small box does."""
    return enclose.compile(types)  # type: ignore[attr-defined]


class Prover:
    """Boxes that were lost soonest come first, since a narrow fault shows that way. Loose ones come last.

    Attributes
    ----------
    work, boxes : how much has been computed, and how many boxes enclosed
    unproved, proved_share : how many boxes have no bounds yet, and how much of the task has
    """

    def __init__(self, problem: Problem, controller: Controller) -> None:
        self._problem = problem
        self._controller = controller
        task = problem.task
        n = problem.n_samples
        first = first_boxes(problem)
        families = dict.fromkeys(box.family for box in first)
        self._tapes = {own: tape_of(problem.plants[own.variant], controller, task, own) for own in families}
        self._workspace = _workspace_for(list(self._tapes.values()))
        self._envelope = np.empty((n + 1, 2))
        examples = (
            self._workspace,
            self._tapes[first[0].family],
            self._envelope,
            Targets(0, 0.0, 0, 0.0, 0.0),
            self._envelope,
        )
        self._enclose = _entry(*map(typeof, examples))
        latest = math.floor(n - max(n / 10, 2))  # A shorter stay does not count as settled.
        required = (task.settling_time or math.inf) * (1 + 1e-9) / problem.plant.dt
        self._latest = {Kind.STEP: min(latest, required), Kind.UPSET: latest}
        self._most_past = (task.overshoot or math.inf) / 100 / OUTWARD**2
        self._seen_settled = 0.0
        self._seen_overshoot = 0.0
        self._patience = math.inf
        self._order = count(0, -1)
        self.waiting = list[_Waiting]()
        self.stuck = list[Box]()
        self._kept = Bounds(0, np.tile([np.inf, -np.inf], (n + 1, 1)))
        self.work = 0.0
        self.boxes = 0
        self.unproved = len(first)
        self.proved_share = 0.0
        for box in first:
            heapq.heappush(self.waiting, _Waiting(-1, next(self._order), box, None))

    def failure(self, cases: Cases, length: int = LONG) -> Case | None:
        """Simulate some cases for so many durations, which also shows how low the bounds could be."""
        problem = self._problem
        marks = measure_cases(problem, self._controller, cases, length=length, between=False)
        self.work += marks.late.size * length * problem.n_samples * _WORK_PER_SAMPLE
        if marks.severity.max() > 1:
            case = case_of(problem, self._controller, cases, int(marks.severity.argmax()))
            return case if case.finding else None
        self._seen_settled = max(self._seen_settled, round(marks.figures["settling_time"].max() / problem.plant.dt))
        self._seen_overshoot = max(self._seen_overshoot, float(marks.figures["overshoot"].max()))
        return None

    def enclosed(
        self, box: Box, most_work: float = math.inf, *, tightly: bool = False
    ) -> tuple[Bounds | None, int, int]:
        """The box's bounds, if it holds; how its enclosure ended; and at which sample."""
        worth_waiting = min(self._latest[box.family.kind], 1.5 * self._seen_settled + 10)
        horizon = min(LONG * self._problem.n_samples, self._patience * (1 + box.depth / _DEPTH_FOR_PATIENCE))
        work = min(most_work, _MOST_WORK_FOR_A_BOX)
        resting = (self._seen_overshoot + _SLACK_POINTS / 2) / 100
        goals = Targets(int(worth_waiting), self._most_past, int(horizon), work, resting if tightly else math.inf)
        ends = np.array([*box.ends, box.slopes])
        end, settled, sample = self._enclose(self._workspace, self._tapes[box.family], ends, goals, self._envelope)
        self.work = self.work + self._workspace.work[0] + _WORK_PER_BOX
        self.boxes = self.boxes + 1
        return Bounds(settled, self._envelope.copy()) if end == HOLDS else None, end, sample

    def comes_to_rest(self) -> bool:
        """Whether a single case can be shown to stay settled. How long that takes sets the patience with boxes."""
        _, end, sample = self.enclosed(self.waiting[0].box.corner())
        self._patience = 1.5 * (sample + self._seen_settled) + 10
        return end not in (RESTLESS, OUT_OF_WORK)

    def _looseness(self, bounds: Bounds) -> float:
        """At most 1 if they are near enough to what was seen."""
        late = (bounds.settled - self._seen_settled) / max(_SLACK_SAMPLES, _SLACK_SHARE * self._seen_settled)
        high = (bounds.overshoot - self._seen_overshoot) / max(_SLACK_POINTS, _SLACK_SHARE * self._seen_overshoot)
        return max(late, high)

    def _keep(self, box: Box, bounds: Bounds) -> None:
        """Take a proved box's bounds into those of the whole task."""
        whole = self._kept.envelope
        if box.family.kind is Kind.STEP:
            np.minimum(whole[:, 0], bounds.envelope[:, 0], out=whole[:, 0])
            np.maximum(whole[:, 1], bounds.envelope[:, 1], out=whole[:, 1])
        self._kept = Bounds(max(self._kept.settled, bounds.settled), whole)

    def take_next(self, most_work: float) -> Box | None:
        """Enclose the first box that waits. Returns it if it had to be cut."""
        _, _, box, known = heapq.heappop(self.waiting)
        bounds, _, rank = self.enclosed(box, most_work, tightly=known is not None)
        if known and bounds:
            within = np.clip(bounds.envelope, known.envelope[:, :1], known.envelope[:, 1:])
            bounds = Bounds(min(known.settled, bounds.settled), within)
        elif bounds:
            self.unproved = self.unproved - 1
            self.proved_share = self.proved_share + box.share
        bounds = bounds or known
        looseness = self._looseness(bounds) if bounds else math.inf
        is_wanted = not bounds or (looseness > 1 and len(self.waiting) * self._envelope.size < _MAX_TERMS)
        parts = box.parts(self._workspace.run.blame.tolist(), self._workspace.run.lean.tolist()) if is_wanted else None
        if parts is None and bounds:
            self._keep(box, bounds)
            return None
        if parts is None:
            self.stuck.append(box)
        elif not bounds:
            self.unproved += len(parts) - 1
        place = 2 * LONG * self._problem.n_samples + 1 / looseness if bounds else rank
        for part in parts or ():
            heapq.heappush(self.waiting, _Waiting(place, next(self._order), part, bounds))
        return box

    def left(self) -> list[Box]:
        """Those that are not proved."""
        return [*(own.box for own in self.waiting if own.bounds is None), *self.stuck]

    def bounds(self) -> Bounds:
        """Over all proved boxes."""
        for _, _, box, bounds in self.waiting:
            if bounds:
                self._keep(box, bounds)
        return self._kept
