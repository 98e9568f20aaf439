"""Where the refinement of rules starts. The cost has several basins, so there are starts of several kinds.

This is where SISO and MIMO design differ: in the coordinates of a search, and in how its starts are spread.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._cost import task_objective
from fuzzyctl.design._decoupled_space import DecoupledSpace
from fuzzyctl.design._filtering import Filters
from fuzzyctl.design._pid_space import PIDSpace, siso_gains, siso_terms
from fuzzyctl.design._rule_space import FRICTION, TRIES, PartitionSpace, flat_top
from fuzzyctl.design._space import SearchSpace
from fuzzyctl.design.initial_rules import Clusterer, RuleFitter
from fuzzyctl.design.partition import KNOT_SPACING, Partition, RuleTree
from fuzzyctl.design.rule_base import Gains, RuleBase, Wiring
from fuzzyctl.design.samples import Samples
from fuzzyctl.design.trials import Refined, Trials
from fuzzyctl.loop import Controller
from fuzzyctl.loop.controller_linearisation import resting_rules
from fuzzyctl.task import Kind, Scales
from fuzzyctl.task.problem import Problem

_LOCAL_BOUNDS = 9  # cut a range into the parts for which local rules are tuned
_KNOT_SCATTER = 0.3  # in the logarithm
_KICK_SCATTER = 0.4
_SOFTEST = 0.25  # The gains of an outer rule start at this share of the given ones, or more.


class StartGroup(NamedTuple):
    """Starts near some rule bases, and how many runs of the search they get, so that no kind crowds out another."""

    runs: int
    bases: Sequence[RuleBase]


def even_knots(problem: Problem, partition: Partition) -> Array:
    """Over the range of the signal. Set-points are spaced by how fast the plant's gain changes."""
    scales = problem.scales
    levels = partition.levels
    if partition.is_operating_point and scales.schedule_on(partition.signal):
        distances = np.abs(scales.operating_points(2 * levels + 1, partition.signal)[0] - partition.centre)
        return np.maximum([distances[levels:], distances[levels::-1]], flat_top(partition, scales))
    moves = problem.task.moves
    largest = moves.speed * scales.dt if moves and partition.kind == "dr" else scales.steps[1]
    return np.tile(np.linspace(0, largest, levels + 3)[1:-1], (partition.n_sides, 1))


def _by_plant_gain(rules: RuleBase, scales: Scales) -> RuleBase:
    """Rules on the operating point, made stronger where the plant is weaker than at its nominal point."""
    factors = 1 / np.interp(rules.partition.peaks(rules.root_knots), *np.array(scales.schedule).T)
    scaled = Gains(*(factors[:, None, None] * part for part in rules.gains))
    return replace(rules, gains=scaled._replace(u_prev=rules.gains.u_prev))


def _with_middle(bases: Sequence[RuleBase], other: RuleBase) -> list[RuleBase]:
    """Some rule bases, with the middle law and the feedforward of another."""

    def changed(rules: RuleBase) -> RuleBase:
        parts = (np.concatenate([middle[:1], own[1:]]) for middle, own in zip(other.gains, rules.gains, strict=True))
        return replace(rules, gains=Gains(*parts), feedforward=other.feedforward)

    return [changed(rules) for rules in bases]


def _with_one_more_knot(rules: RuleBase) -> list[RuleBase]:
    """The same law as nearly as can be, with a further set in one place or another."""
    partition = replace(rules.partition, levels=rules.partition.levels + 1)
    knots = rules.root_knots
    added = [*np.sqrt(knots[:, 1:] * knots[:, :-1]).T, 2 * knots[:, -1], 8 * knots[:, -1]]
    return [rules.on_knots(partition, np.sort(np.column_stack([knots, knot]))) for knot in added]


class Starts(ABC):
    """Chooses the starts of each search of one distillation. It may make searches of its own to find them."""

    #: Whether the teacher's own laws are good enough starts to get searches to themselves, while it is ahead.
    follows_teacher: ClassVar[bool]

    def __init__(self, trials: Trials) -> None:
        self.trials = trials
        self.problem = trials.problem
        self._linear: Refined | None = None
        self._local_rules = cache(self._tuned_locally)

    @staticmethod
    @abstractmethod
    def rule_space(partition: Partition, scales: Scales) -> PartitionSpace:
        """The rules on a partition, for a task."""

    @abstractmethod
    def fitter(self, samples: Samples, teacher: Controller | None, clusterer: Clusterer | None) -> RuleFitter:
        """What turns the teacher's samples into initial rules."""

    @abstractmethod
    def vectors(self, space: PartitionSpace, groups: Sequence[StartGroup]) -> Array:
        """The starts of a search."""

    @abstractmethod
    def bold_middle(self, fitted: RuleBase, linear: Refined) -> RuleBase:
        """Rules whose middle law may be bolder than the linear rule, which must also be safe far out."""

    @abstractmethod
    def around_winner(self, winner: RuleBase) -> list[StartGroup]:
        """For one more search after the first ones, if that pays."""

    @cached_property
    def _at_one_setpoint(self) -> RuleBase:
        """The best single rule at the nominal set-point alone, for the smallest steps and moves."""
        task = self.problem.task
        assert self._linear
        if not (task.steps or task.moves or task.upsets):
            return self._linear.rules
        steps = task.steps and (task.steps[0],) * 2
        moves = task.moves and replace(task.moves, distance=(task.moves.distance[0],) * 2)
        kinds = {"steps": steps, "moves": moves, "upsets": task.upsets, "retarget": task.retarget}
        local = Problem(self.problem.plant, task.only(**kinds, setpoints=None, variants=(), vary={}))
        local.scales = replace(local.scales, needs_integral=local.scales.needs_integral or bool(task.changing))
        space = self.rule_space(Partition(), local.scales)
        return space.rules(self.trials.attempt(space.from_plant(local.scales), "one set-point", problem=local).vector)

    def _tuned_locally(self, signal: str) -> RuleBase:
        """Rules on a measured disturbance, of which each is the best single one near its own value."""
        assert self._linear
        scales = self.problem.scales
        bounds = scales.operating_points(_LOCAL_BOUNDS, signal)[0].tolist()
        middle = len(bounds) // 2
        partition = Partition(signal, 1, mirrored=False, centre=bounds[middle], is_measured=True)
        single = self.rule_space(Partition(), scales)
        plain = single.from_plant(scales)
        space = replace(plain, starts=np.vstack([single.vector(self._linear.rules), plain.starts]))
        filters = Filters.of(self._linear.controller)
        laws = []
        for low, high in ((bounds[middle - 1], bounds[middle + 1]), bounds[-2:], bounds[:2]):  # as the branches go
            objective = task_objective(self.problem, near=(signal, (low, high)))
            laws.append(self.trials.refine(single, space, filters, "one value", objective=objective).rules)
        gains = Gains.stacked([rules.gains.at(0) for rules in laws])
        return RuleBase.on(partition, even_knots(self.problem, partition), gains, laws[0].feedforward)

    def _gain_schedules(self, partition: Partition, fitted: Sequence[RuleBase]) -> list[RuleBase]:
        """Local rules, or that of one set-point scaled to the plant's gain: at even knots, and at each fit's."""
        choices = [even_knots(self.problem, partition), *(rules.root_knots for rules in fitted)]
        if partition.is_measured:
            return [self._local_rules(partition.signal).on_knots(partition, own) for own in choices]
        return [_by_plant_gain(self._at_one_setpoint.on_knots(partition, own), self.problem.scales) for own in choices]

    def _is_gain_schedule(self, partition: Partition) -> bool:
        return partition.is_measured or (partition.is_operating_point and bool(self.problem.task.setpoints))

    def first(self, fitted: Sequence[RuleBase], linear: Refined) -> list[StartGroup]:
        """For the first rules on a partition: from the fitted laws, and from the linear rule on their knots."""
        partition = fitted[0].partition
        self._linear = linear
        if self._is_gain_schedule(partition):
            scaled = self._gain_schedules(partition, fitted)
            even = linear.rules.on_knots(partition, even_knots(self.problem, partition))
            return [StartGroup(8, scaled[:1]), StartGroup(6, scaled), StartGroup(2, [even])]
        known = [linear.rules.on_knots(partition, rules.root_knots) for rules in fitted]
        if partition.kind == "dr":
            return [StartGroup(16, known)]
        middle = self.bold_middle(fitted[0], linear)
        bolder = [StartGroup(9, _with_middle(known, middle)), StartGroup(3, _with_middle(fitted, middle))]
        return [StartGroup(2, known), StartGroup(2, fitted), *bolder]

    def further(self, fitted: Sequence[RuleBase], simpler: RuleBase) -> list[StartGroup]:
        """For a further level of sets: from the fitted laws, and from the rules with fewer."""
        partition = fitted[0].partition
        known = [simpler.on_knots(partition, rules.root_knots) for rules in fitted]
        groups = [StartGroup(4, known), StartGroup(4, _with_middle(fitted, simpler))]
        if self._is_gain_schedule(partition):
            even = simpler.on_knots(partition, even_knots(self.problem, partition))
            groups = [StartGroup(4, [even, *known]), StartGroup(4, self._gain_schedules(partition, []))]
        if simpler.partition.signal == partition.signal:
            groups.append(StartGroup(8, _with_one_more_knot(simpler)))
        return groups


def _scattered(bases: Sequence[RuleBase], n: int, rng: np.random.Generator, friction: float) -> RuleBase:
    """Tries near some SISO rules, which come first as they are. Knots and kicks move, and outer laws get softer.

    A softer law keeps its command at its peak, through its offset. That is the shape that a limited actuator needs.
    On dr, offsets are tried up to `friction`.
    """
    partition = bases[0].partition
    given = len(bases)
    which = np.append(np.arange(given), rng.integers(given, size=n))[:n]
    knots = np.stack([rules.root_knots for rules in bases], axis=-1)[..., which]
    terms = siso_terms(Gains.stacked([rules.gains for rules in bases], axis=-1))
    terms = {part: values[:, which] for part, values in terms.items()}
    feedforward = {
        name: np.stack([rules.feedforward.get(name, [[0.0]]) for rules in bases], axis=-1)[..., which]
        for name in ("kr", "ka")
    }
    scatter = _KNOT_SCATTER * rng.standard_normal(knots.shape)
    scatter[..., :given] = 0.0
    shares = rng.uniform(_SOFTEST, 1, (partition.n_branches, n))
    shares[:, :given] = shares[0] = 1.0
    knots *= np.exp(scatter)
    for i in range(1, knots.shape[1]):
        knots[:, i] = np.maximum(knots[:, i], KNOT_SPACING * knots[:, i - 1])
    if partition.kind == "e":  # Only the error has a braking curve.
        terms["offset"][1:] += terms["e"][1:] * (1 - shares[1:]) * knots[:, 1:].reshape(-1, n)
        for part, power in (("e", 1.0), ("de", 0.75), ("u_prev", 1.0), ("du", 1.0)):
            terms[part] *= shares**power
        terms["dr"][1:, given:] *= np.exp(_KICK_SCATTER * rng.standard_normal((partition.n_branches - 1, n - given)))
    elif partition.has_offsets:
        terms["offset"][1:, given:] = friction * rng.random(n - given)
    return RuleBase.on(partition, knots, siso_gains(terms), feedforward)


class SISOStarts(Starts):
    """PID coordinates. A search is cheap, so many runs race from widely scattered starts."""

    follows_teacher = False
    _small_steps: RuleBase | None = None

    @staticmethod
    def rule_space(partition: Partition, scales: Scales) -> PIDSpace:
        moves = scales.feedforward if Kind.MOVE in scales.kinds else None
        least = flat_top(partition, scales)
        return PIDSpace(partition, Wiring.of(scales), least, scales.sign, steps=Kind.STEP in scales.kinds, moves=moves)

    def fitter(self, samples: Samples, teacher: Controller | None, clusterer: Clusterer | None) -> RuleFitter:
        has_integral = self.problem.scales.needs_integral
        return RuleFitter(samples, has_integral=has_integral, seed=self.trials.seed, clusterer=clusterer)

    def vectors(self, space: PartitionSpace, groups: Sequence[StartGroup]) -> Array:
        """A group of tries for each run."""
        rng = self.trials.next_rng()
        friction = FRICTION * self.problem.scales.sign * self.problem.scales.command
        tries = [space.vector(_scattered(bases, runs * TRIES, rng, friction)) for runs, bases in groups]
        return np.concatenate(tries).reshape(-1, TRIES, space.parameters.size)

    def bold_middle(self, fitted: RuleBase, linear: Refined) -> RuleBase:
        """The best single rule for the smallest steps alone."""
        if self._small_steps is None and self.problem.task.steps:
            smallest, largest = self.problem.task.steps
            objective = task_objective(self.problem, (smallest, min(2 * smallest, largest)))
            single = self.rule_space(Partition(), self.problem.scales)
            space = single.around(single.vector(linear.rules))
            filters = Filters.of(linear.controller)
            self._small_steps = self.trials.refine(single, space, filters, "small steps", objective=objective).rules
        return self._small_steps or linear.rules

    def around_winner(self, winner: RuleBase) -> list[StartGroup]:
        """It often lies beside a better basin."""
        others = _with_middle([winner], self._small_steps) if self._small_steps else [winner]
        return [StartGroup(8, [winner]), StartGroup(8, others)]


class MIMOStarts(Starts):
    """Decoupled coordinates. The gains are many and tied together tightly, so a few long runs start near good laws."""

    follows_teacher = True

    @staticmethod
    def rule_space(partition: Partition, scales: Scales) -> DecoupledSpace:
        return DecoupledSpace(partition, scales)

    def fitter(self, samples: Samples, teacher: Controller | None, clusterer: Clusterer | None) -> RuleFitter:
        """A free fit of all gains would be loose. A teacher that is wired as the rules are gives its law at rest."""
        wiring = Wiring.of(self.problem.scales)
        law = teacher.unfiltered.as_law if teacher else None
        middle = None
        if law and (feedforward := wiring.feedforward_of(law)) is not None:
            at_rest = resting_rules(law, self.problem.origin_for(law)).matrix
            gains = wiring.gains(at_rest)
            gains.offset[:] = 0.0
            middle = RuleBase(RuleTree(), {}, Gains.stacked([gains]), feedforward)
        has_integral = self.problem.scales.needs_integral
        seed = self.trials.seed
        return RuleFitter(samples, has_integral=has_integral, seed=seed, clusterer=clusterer, tied=True, middle=middle)

    def vectors(self, space: PartitionSpace, groups: Sequence[StartGroup]) -> Array:
        """Each rule base once. The search tries others near each, and takes the best."""
        return np.array(list(dict.fromkeys(tuple(space.vector(rules)) for group in groups for rules in group.bases)))

    def bold_middle(self, fitted: RuleBase, linear: Refined) -> RuleBase:
        """The teacher's."""
        return fitted

    def around_winner(self, winner: RuleBase) -> list[StartGroup]:
        return []


def starts_for(scales: Scales) -> type[Starts]:
    """The strategy that suits a plant."""
    return MIMOStarts if scales.coupling else SISOStarts


class LinearRule:
    """One linear rule on exactly the signals that distilled rules get, for `tune`. It includes every PID.

    Examples
    --------
    >>> from fuzzyctl import Task, tune
    >>> from fuzzyctl.plants import HDDServo
    >>> tuned = tune(HDDServo(), LinearRule, Task(steps=(1, 2), duration=0.01), budget=500)
    >>> tuned.controller.signals
    ('e', 'de', 'u_prev', 'dr')
    """

    @staticmethod
    def search_space(scales: Scales) -> SearchSpace:
        """A gain for each signal that the task offers."""
        return starts_for(scales).rule_space(Partition(), scales).from_plant(scales)
