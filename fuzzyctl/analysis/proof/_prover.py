"""The boxes of one proof: which comes next, what is known of each, and when its bounds are tight enough."""

import heapq
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import count, cycle, islice, starmap
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.analysis.proof._boxes import Box, first_boxes, without_mirror_images
from fuzzyctl.analysis.proof._enclose import HIGH, HOLDS, LOW, MAX_TERMS, OUT_OF_WORK, RESTLESS, Targets
from fuzzyctl.analysis.proof._families import LOAD, SIZE, Family, nearest_cases, sites_of
from fuzzyctl.analysis.proof._forms import OUTWARD
from fuzzyctl.analysis.proof._model import Ending, Point, trusted_model
from fuzzyctl.analysis.severity import LONG, Case, CaseMetrics, case_of, measure_cases
from fuzzyctl.loop import Controller
from fuzzyctl.task import Kind
from fuzzyctl.task.problem import Problem

_MOST_WORK_FOR_A_BOX = 5e9  # about a second
_WORK_PER_SAMPLE = 500  # of a simulation
_WORK_AT_ONCE = 1e8
_MOST_AT_ONCE = 16  # boxes. It does not depend on the cores, and so neither does the answer.
_N_PROBES = 10
_N_COMPARED = 10
_DEPTH_FOR_PATIENCE = 8  # cuts, after which a box may take twice as long to come to rest
_BEYOND_LOOSEST = 1.3  # times the looseness at a kink of any box of its family that held, at which one is given up;
_PATIENT_PERIOD = 6  # cuts: but not after each so many,
_ENOUGH_KINKED = 16  # nor before so many boxes with a kink have held.
_N_DESCENTS = 4, 32  # the least and the most, for an estimate of the work
_BOXES_PER_DESCENT = 6  # about
_CROWDED = 30_000  # boxes that wait
_DIVE_PERIOD = 4  # boxes


class _Slack(NamedTuple):
    """How far bounds may lie above the worst case seen: samples or a share of them, and points or a share of them."""

    samples: float
    time_share: float
    points: float
    overshoot_share: float


_TIGHT = _Slack(1, 0.05, 0.6, 0.05)  # is sought for a limited time,
_USEFUL = _Slack(1, 0.25, 1.8, 0.0)  # and this for as long as the budget lasts


class Bounds(NamedTuple):
    """Of some cases: the sample from which all are settled, and the least and most of (y - r) / step at each."""

    settled: int
    envelope: Array | None

    @classmethod
    def of(cls, box: Box, ending: Ending) -> "Bounds":
        return cls(ending.settled, ending.envelope if box.family.kind is Kind.STEP else None)

    @property
    def overshoot(self) -> float:
        return 0.0 if self.envelope is None else 100 * max(float(self.envelope[:, HIGH].max()), 0.0) * OUTWARD

    def within(self, other: "Bounds") -> "Bounds":
        """The better of two that hold for the same cases."""
        settled = min(self.settled, other.settled)
        if self.envelope is None or other.envelope is None:
            return Bounds(settled, None)
        return Bounds(settled, np.clip(self.envelope, other.envelope[:, [LOW]], other.envelope[:, [HIGH]]))


class _Loose(NamedTuple):
    """A box that is proved, with bounds that may get tighter. Its parts have those until they get better ones."""

    rank: float
    order: int
    box: Box
    bounds: Bounds


class _Unproved:
    """Boxes that wait. Most are taken widest first, and some by how soon they were lost, which finds a narrow flaw.

    Once they are many, the newest come first, so that they get no more.
    """

    def __init__(self) -> None:
        self.boxes: dict[int, Box] = {}
        self._order = count(0, -1)
        self._widest: list[tuple[float, int]] = []
        self._soonest: list[tuple[float, int]] = []
        self._turns = cycle([self._widest] * (_DIVE_PERIOD - 1) + [self._soonest])

    def add(self, box: Box, lost_at: int) -> None:
        order = next(self._order)
        self.boxes[order] = box
        heapq.heappush(self._widest, (-box.share, order))
        heapq.heappush(self._soonest, (lost_at, order))
        for heap in (self._widest, self._soonest):
            if len(heap) > 2 * len(self.boxes) + _N_PROBES:
                heap[:] = sorted(entry for entry in heap if entry[1] in self.boxes)

    def take_any(self, n: int, rng: np.random.Generator) -> list[Box]:
        """Some at random."""
        return [self.boxes.pop(order) for order in rng.choice([*self.boxes], n, replace=False).tolist()]

    def take(self) -> Box:
        heap = next(self._turns)
        if len(self.boxes) > _CROWDED and heap is self._widest:
            return self.boxes.popitem()[1]
        while (order := heapq.heappop(heap)[1]) not in self.boxes:
            pass
        return self.boxes.pop(order)


def _probes(boxes: Sequence[Box]) -> list[Point]:
    """A case on the plant itself, and some corners: one in each family at least."""
    rng = np.random.default_rng(0)
    site = boxes[0].family.site
    own = boxes[0].centre
    own[boxes[0].family.rest_places] = site.places[0].tolist()
    shuffled = [boxes[i] for i in rng.permutation(len(boxes))]
    chosen = [*{box.family: box for box in shuffled}.values(), *islice(cycle(shuffled), _N_PROBES)]
    return [
        (boxes[0].family, own),
        *((box.family, [ends[rng.integers(2)] for ends in (box.sizes, *box.ends)]) for box in chosen),
    ]


class Prover:
    """Encloses the boxes of a task, and cuts those that fail or are loose.

    Attributes
    ----------
    covers_vary : whether they hold the plants between the values of the task's `vary`
    n_enclosed, proved_share : how many boxes have been run, and how much of the task has bounds
    """

    def __init__(self, problem: Problem, controller: Controller, hardest: CaseMetrics) -> None:
        self._problem = problem
        self._controller = controller
        task = problem.task
        n = problem.n_samples
        sites, self.covers_vary = sites_of(problem)
        self._first_boxes = first_boxes(problem, sites)
        self._probes = _probes(self._first_boxes)
        self._seen_settled = 0.0
        self._seen_overshoot = 0.0
        self._see(hardest)
        self.model = trusted_model(problem, controller, self._probes, int(min(n, 2 * self._seen_settled + 10)))
        self._latest = math.floor(n - max(n / 10, 2))  # A shorter stay does not count as settled.
        self._required = min(self._latest, (task.settling_time or math.inf) * (1 + 1e-9) / problem.plant.dt)
        self._most_past = (task.overshoot or math.inf) / 100 / OUTWARD**2
        self._patience = math.inf
        self._loosest = defaultdict[Family, float](float)
        self._n_kinked = Counter[Family]()
        self._order = count(0, -1)
        self._unproved = _Unproved()
        self._loose = list[_Loose]()
        self._some_proved = list[Box]()
        self._simulated = 0.0
        self._settled = 0
        self._envelope = np.tile([np.inf, -np.inf], (n + 1, 1))
        self.stuck = list[Box]()
        self.n_enclosed = 0
        self.proved_share = 0.0

    def begin(self) -> None:
        """Line up the first boxes, once single cases have been seen to hold."""
        symmetric = [family for family, loop in self.model.loops.items() if loop.is_symmetric()]
        for box in without_mirror_images(self._first_boxes, symmetric):
            self._unproved.add(box, -1)

    @property
    def work(self) -> float:
        """How much has been computed."""
        return self.model.work + self._simulated

    @property
    def n_unproved(self) -> int:
        """How many boxes wait for their first bounds."""
        return len(self._unproved.boxes)

    @property
    def work_per_box(self) -> float:
        return self.model.work / max(self.n_enclosed, 1)

    @property
    def can_tighten(self) -> bool:
        return bool(self._loose)

    @property
    def is_useful(self) -> bool:
        """Whether the loosest bounds are near enough to what was seen to be of use."""
        return not self._loose or self._looseness(self._loose[0].bounds, _USEFUL) <= 1

    def _see(self, marks: CaseMetrics) -> None:
        """Cases that pass show how low the bounds could be."""
        passes = marks.severity <= 1
        seconds, overshoot = (np.nan_to_num(marks.at_samples[name][passes]) for name in ("settling_time", "overshoot"))
        self._seen_settled = max(self._seen_settled, round(float(seconds.max(initial=0.0)) / self._problem.plant.dt))
        self._seen_overshoot = float(overshoot.max(initial=self._seen_overshoot))

    def failure(self, boxes: Sequence[Box], length: int) -> Case | None:
        """Simulate the centres of some boxes for so many durations."""
        problem = self._problem
        cases, _ = nearest_cases(problem, [(box.family, box.centre) for box in boxes])
        if not len(cases):
            return None
        marks = measure_cases(problem, self._controller, cases, problem.unchecked(), length, between=False)
        self._simulated += len(cases) * length * problem.n_samples * _WORK_PER_SAMPLE
        self._see(marks)
        if marks.severity.max() <= 1:
            return None
        case = case_of(problem, self._controller, cases, int(marks.severity.argmax()))
        return case if case.finding else None

    def _goals(self, box: Box, most_work: float, tightly: bool) -> Targets:
        is_step = box.family.kind is Kind.STEP
        latest = self._latest if box.family.kind is Kind.UPSET else self._required
        horizon = min(LONG * self._problem.n_samples, self._patience * (1 + box.depth / _DEPTH_FOR_PATIENCE))
        is_patient = tightly or box.depth % _PATIENT_PERIOD == 0 or self._n_kinked[box.family] < _ENOUGH_KINKED
        return Targets(
            settled=int(min(latest, (1.5 + box.depth / 20) * self._seen_settled + 10)),
            past=self._most_past if is_step else math.inf,
            horizon=int(horizon),
            work=min(most_work, _MOST_WORK_FOR_A_BOX),
            resting_past=(self._seen_overshoot + _TIGHT.points / 2) / 100 if tightly and is_step else math.inf,
            kept=self.model.kept,
            kink_looseness=math.inf if is_patient else _BEYOND_LOOSEST * self._loosest[box.family],
        )

    def _enclosed(self, boxes: Sequence[Box], most_work: float = math.inf, *, tightly: bool = False) -> list[Ending]:
        self.n_enclosed += len(boxes)
        return self.model.enclosed(boxes, [self._goals(box, most_work, tightly) for box in boxes])

    def _single_cases(self, n: int | None = None) -> list[tuple[Box, Ending]]:
        """How the first n probes end, up to one that does not hold."""
        endings = []
        for point in nearest_cases(self._problem, self._probes[:n])[1]:
            box = Box.at(*point)._replace(depth=2 * _DEPTH_FOR_PATIENCE)
            (ending,) = self._enclosed([box])
            endings.append((box, ending))
            if ending.how != HOLDS:
                break
        return endings

    def comes_to_rest(self) -> bool:
        """Whether single cases can be shown to stay settled. How long that takes sets the patience with boxes."""
        endings = [ending for _, ending in self._single_cases(len(self.model.loops) + 1)]
        longest = max((ending.sample for ending in endings), default=0)
        self._patience = 1.5 * (longest + self._seen_settled) + 10
        return all(ending.how not in (RESTLESS, OUT_OF_WORK) for ending in endings)

    def bears_noise(self, bound: float, room: float) -> bool:
        """Take a bound on the noise. Returns whether single cases hold under `room` times that."""
        for noise in (room * bound, bound):
            self.model.noise = noise
            endings = self._single_cases()
            if any(ending.how != HOLDS for _, ending in endings):
                return False
        for bounds in starmap(Bounds.of, endings):  # The worst noise may do more than any that is drawn.
            self._seen_settled = max(self._seen_settled, bounds.settled)
            self._seen_overshoot = max(self._seen_overshoot, bounds.overshoot)
        return True

    def _looseness(self, bounds: Bounds, slack: _Slack = _TIGHT) -> float:
        """At most 1 if they are near enough to what was seen."""
        late = (bounds.settled - self._seen_settled) / max(slack.samples, slack.time_share * self._seen_settled)
        allowed = max(slack.points, slack.overshoot_share * self._seen_overshoot)
        return max(late, (bounds.overshoot - self._seen_overshoot) / allowed)

    def _keep(self, bounds: Bounds) -> None:
        """Take a proved box's bounds into those of the whole task."""
        self._settled = max(self._settled, bounds.settled)
        if bounds.envelope is not None:
            np.minimum(self._envelope[:, LOW], bounds.envelope[:, LOW], out=self._envelope[:, LOW])
            np.maximum(self._envelope[:, HIGH], bounds.envelope[:, HIGH], out=self._envelope[:, HIGH])

    def _keep_or_tighten(self, box: Box, ending: Ending, known: Bounds | None) -> bool:
        """Returns whether the box is cut."""
        bounds = Bounds.of(box, ending)
        if known:
            bounds = bounds.within(known) if ending.how == HOLDS else known
        has_room = len(self._loose) * self._envelope.size < MAX_TERMS
        if not (parts := box.parts(ending.blame) if self._looseness(bounds) > 1 and has_room else None):
            self._keep(bounds)
        for part in parts or ():
            heapq.heappush(self._loose, _Loose(-self._looseness(bounds, _USEFUL), next(self._order), part, bounds))
        return bool(parts)

    def _unproved_parts(self, box: Box, ending: Ending) -> list[Box]:
        """Deal with a box that had no bounds, and return what is left of it."""
        if ending.how == HOLDS:
            self.proved_share += box.share
            self._loosest[box.family] = max(self._loosest[box.family], ending.loosest)
            self._n_kinked[box.family] += ending.loosest > 0
            self._some_proved.append(box)
            if len(self._some_proved) > 4 * _N_COMPARED:
                del self._some_proved[::2]
            self._keep_or_tighten(box, ending, None)
            return []
        if (parts := box.parts(ending.blame)) is None:
            self.stuck.append(box)
        elif not parts:
            self.proved_share += box.share
        return parts or []

    def _is_cut(self, box: Box, ending: Ending) -> bool:
        for part in self._unproved_parts(box, ending):
            self._unproved.add(part, ending.sample)
        return ending.how != HOLDS

    def needs_more_than(self, most_work: float, effort: float) -> tuple[bool, list[Box]]:
        """Whether the waiting boxes do, by Knuth's estimate with about so much `effort`; and those that it had to cut.

        Some boxes are followed through random parts until one holds. Each stands for all that might have been chosen.
        """
        rng = np.random.default_rng(self.n_enclosed)
        n = min(int(np.clip(effort / self.work_per_box / _BOXES_PER_DESCENT, *_N_DESCENTS)), self.n_unproved)
        weights = [self.n_unproved / n] * n
        paths = list(zip(self._unproved.take_any(n, rng), weights, strict=True))
        estimate = 0.0
        cut: list[Box] = []
        while paths and estimate <= most_work:
            level = zip(paths, self._enclosed([box for box, _ in paths], most_work), strict=True)
            paths = []
            for (box, weight), ending in level:
                estimate += weight * ending.work
                if ending.how != HOLDS:
                    cut.append(box)
                if parts := self._unproved_parts(box, ending):
                    n_parts = len(parts)
                    paths.append((parts.pop(rng.integers(n_parts)), weight * n_parts))
                for part in parts:
                    self._unproved.add(part, ending.sample)
        for box, _ in paths:
            self._unproved.add(box, -1)
        return estimate > most_work, cut

    def take_next(self, most_work: float) -> list[Box]:
        """Enclose a few boxes that are not proved, or else the loosest. Returns those that had to be cut."""
        n = int(np.clip(min(_WORK_AT_ONCE, most_work) / self.work_per_box, 2, _MOST_AT_ONCE))
        if self.n_unproved:
            boxes = [self._unproved.take() for _ in range(min(n, self.n_unproved))]
            return [
                box for box, own in zip(boxes, self._enclosed(boxes, most_work), strict=True) if self._is_cut(box, own)
            ]
        loose = [heapq.heappop(self._loose) for _ in range(min(n, len(self._loose)))]
        endings = zip(loose, self._enclosed([own.box for own in loose], most_work, tightly=True), strict=True)
        return [own.box for own, ending in endings if self._keep_or_tighten(own.box, ending, own.bounds)]

    def model_agrees(self) -> bool:
        """Along the centres of some of the boxes that are proved, and of some of their mirror images."""
        chosen = self._some_proved[:: 1 + len(self._some_proved) // _N_COMPARED]
        points = [(box.family, box.centre) for box in chosen]
        for box, (_, numbers) in islice(zip(chosen, points, strict=True), 0, None, 2):
            if box.has_mirror:
                numbers[SIZE] *= -1
                numbers[LOAD] *= -1
        return self.model.agrees(points)

    def left(self) -> list[Box]:
        """Those that are not proved."""
        return [*self._unproved.boxes.values(), *self.stuck]

    def bounds(self) -> Bounds:
        """Over all proved boxes."""
        for loose in self._loose:
            self._keep(loose.bounds)
        return Bounds(self._settled, self._envelope if self._problem.task.steps else None)
