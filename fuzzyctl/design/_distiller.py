"""The searches of one distillation: which signals, knots and starts each gets, and when more rules earn their place."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fuzzyctl._jit import Array
from fuzzyctl.design._cost import Objective, task_objective
from fuzzyctl.design._crossed import CROSSED_RULES, CrossedSpace
from fuzzyctl.design._filtering import Filters, with_filters
from fuzzyctl.design._rule_space import MIDDLE_SPREAD, LinearRule, RuleSpace, flat_top, frame_of, rule_space
from fuzzyctl.design._rules import MAX_LEVELS, Partition, RuleTable
from fuzzyctl.design._samples import transients
from fuzzyctl.design._search import Pace
from fuzzyctl.design._sketch import Clusterer, Sketch, Sketcher
from fuzzyctl.design._starts import (
    Group,
    Groups,
    Tables,
    by_plant_gain,
    on_knots,
    starts_near,
    with_middle,
    with_one_more_knot,
)
from fuzzyctl.design._trials import EARNS, Stages, Trial, Trials
from fuzzyctl.design._tune import Tuned
from fuzzyctl.loop import Controller
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.task import Kind
from fuzzyctl.task.cases import Stream
from fuzzyctl.task.problem import Problem

_ROUNDED_KNOTS = 20  # Three digits can place knots on y only if it rests within so many smallest steps or ranges of 0.
_UNEVEN = 1.3  # From this ratio of the plant's gains over the set-points, rules are scheduled on those.


def partitions_for(problem: Problem, levels: int) -> list[Partition]:
    """On the error; on the operating point, if the plant's answer depends on it; and for moves, on their speed."""
    scales, mirrored = problem.scales, len(problem.task.directions) == 1 or problem.is_symmetric
    found = [Partition("e", levels, mirrored)]
    if scales.schedule:
        (low, centre, high), gains = scales.operating_points(3)[0], [gain for _, gain in scales.schedule]
        if max(gains) > _UNEVEN * min(gains) and abs(centre) < _ROUNDED_KNOTS * (high - low):
            signals = ("y", "r") if problem.task.steps else ("y",)
            on_level = [Partition(signal, levels, mirrored=False, centre=float(centre)) for signal in signals]
            found = on_level if problem.task.kinds == [Kind.UPSET] else [*on_level, *found]
    elif problem.task.steps and not problem.is_symmetric and abs(scales.origin) < _ROUNDED_KNOTS * scales.steps[0]:
        found.append(Partition("y", levels, mirrored=False, centre=scales.origin))
    return [*found, Partition("dr", levels)] if problem.task.moves else found


def _even_knots(problem: Problem, partition: Partition) -> Array:
    """Over the range of the signal. Set-points are spaced by how fast the plant's gain changes."""
    scales, levels = problem.scales, partition.levels
    if partition.is_level and scales.schedule:
        distances = np.abs(scales.operating_points(2 * levels + 1)[0] - partition.centre)
        knots = np.array([distances[levels:], distances[levels::-1]])
        return np.maximum(knots, flat_top(partition.signal, scales))
    largest = (
        problem.task.moves.speed * scales.dt if problem.task.moves and partition.signal == "dr" else scales.steps[1]
    )
    return np.tile(np.linspace(0, largest, levels + 3)[1:-1], (partition.n_sides, 1))


class _Result(NamedTuple):
    trial: Trial
    table: RuleTable
    controller: Controller

    def gains_on(self, simpler: "_Result", share: float) -> bool:
        return self.trial.gains_on(simpler.trial, share)


def _cost(result: _Result) -> float:
    return result.trial.cost


class Distiller(Trials):
    """The searches of one distillation, for one input and one output."""

    def __init__(self, problem: Problem, seed: int, budget: int | None, progress: Progress | None) -> None:
        super().__init__(problem, seed, budget, progress)
        self.single = rule_space(Partition(), problem.scales)
        self._middle: RuleTable | None = None
        self._local: RuleTable | None = None
        self._threes: list[_Result] = []

    def _search(
        self,
        rules: RuleSpace,
        starts: ArrayLike,
        filters: Filters,
        origin: str,
        objective: Objective | None = None,
        pace: Pace | None = None,
    ) -> _Result:
        space = with_filters(rules.around(starts), filters, self.problem.plant.dt)
        found = self.attempt(space, rules.partition.n_rules, origin, objective=objective, pace=pace)
        return _Result(self.trials[-1], rules.table(found.vector[: rules.parameters.size]), found.controller)

    def _refine(self, groups: Groups, filters: Filters, origin: str, pace: Pace | None = None) -> _Result:
        rules = rule_space(groups[0].tables[0].partition, self.problem.scales)
        starts = starts_near(rules, groups, np.random.default_rng([self.seed, Stream.STARTS, len(self.trials)]))
        return self._search(rules, starts, filters, origin, pace=pace)

    def linear(self, filters: Filters, tuned: Tuned | None) -> _Result:
        """The best single rule."""
        if tuned is None:
            return self._search(self.single, LinearRule.search_space(self.problem.scales).starts, filters, "linear")
        self.trials.append(Trial(1, "linear", tuned.cost, tuned.evaluations))
        table = RuleTable.of_one_rule(tuned.controller.unfiltered)
        around = self.single.around(self.single.vector(table))
        self.remember(tuned.controller, with_filters(around, Filters.of(tuned.controller), self.problem.plant.dt))
        return _Result(self.trials[-1], table, tuned.controller)

    def _for_small_steps(self, linear: _Result) -> RuleTable:
        """The best single rule for the smallest steps alone, which is where the middle rule starts."""
        if self._middle is None and self.problem.task.steps:
            smallest, largest = self.problem.task.steps
            objective = task_objective(self.problem, (smallest, min(2 * smallest, largest)))
            start, filters = self.single.vector(linear.table), Filters.of(linear.controller)
            self._middle = self._search(self.single, start, filters, "small steps", objective).table
        return self._middle or linear.table

    def _for_one_point(self) -> RuleTable:
        """The best single rule at the nominal set-point alone, for the smallest steps and moves."""
        task = self.problem.task
        steps = task.steps and (task.steps[0],) * 2
        moves = task.moves and replace(task.moves, distance=(task.moves.distance[0],) * 2)
        local = Problem(
            self.problem.plant, replace(task, setpoints=None, steps=steps, moves=moves, variants=(), vary={})
        )
        found = self.attempt(LinearRule.search_space(local.scales), 1, "one set-point", problem=local)
        return rule_space(Partition(), local.scales).table(found.vector)

    def _by_plant_gain(self, fitted: Tables, linear: _Result) -> Groups:
        """Starts for rules on the set-points: the rule for one of them, scaled to the plant at each knot."""
        if self._local is None:
            self._local = self._for_one_point()
        partition, scales = fitted[0].partition, self.problem.scales
        choices = [_even_knots(self.problem, partition), *(table.knots for table in fitted)]
        scaled = [by_plant_gain(on_knots(self._local, partition, knots), scales) for knots in choices]
        return [Group(8, scaled[:1]), Group(6, scaled), Group(2, [on_knots(linear.table, partition, choices[0])])]

    def _first_race(self, fitted: Tables, linear: _Result, origin: str) -> _Result:
        partition, filters = fitted[0].partition, Filters.of(linear.controller)
        known = [on_knots(linear.table, partition, table.knots) for table in fitted]
        if partition.is_level and self.problem.task.setpoints:
            return self._refine(self._by_plant_gain(fitted, linear), filters, origin)
        if partition.signal == "dr":
            return self._refine([Group(16, known)], filters, origin)
        middle = self._for_small_steps(linear)
        groups = [
            Group(2, known),
            Group(2, fitted),
            Group(9, with_middle(known, middle)),
            Group(3, with_middle(fitted, middle)),
        ]
        return self._refine(groups, filters, origin)

    def _from_one_rule(self, choices: Sequence[Tables], linear: _Result, origin: str) -> _Result:
        """A race for each choice of signal, and one more around the winner, which often lies beside a better basin."""
        raced = [self._first_race(fitted, linear, origin) for fitted in choices]
        self._threes += [result for result in raced if result.trial.n_rules == 3]
        first = min(raced, key=_cost)
        others = with_middle([first.table], self._middle) if self._middle else [first.table]
        again = self._refine([Group(8, [first.table]), Group(8, others)], Filters.of(first.controller), origin)
        return min(first, again, key=_cost)

    def from_clusters(self, choices: Sequence[Sequence[Sketch[RuleTable]]], simpler: _Result, share: float) -> _Result:
        """Rules on the knots of some sketches, for each choice of signal. They start from the fitted laws, and from
        those of fewer rules. More than three must be on course to gain `share`.
        """
        tables = [[sketch.table for sketch in sketches] for sketches in choices]
        if simpler.trial.n_rules == 1:
            return self._from_one_rule(tables, simpler, "clusters")
        fitted = next((own for own in tables if own[0].partition.signal == simpler.table.partition.signal), tables[0])
        partition = fitted[0].partition
        known = [on_knots(simpler.table, partition, table.knots) for table in fitted]
        groups = [Group(4, known), Group(4, with_middle(fitted, simpler.table))]
        if partition.is_level and self.problem.task.setpoints:
            even = on_knots(simpler.table, partition, _even_knots(self.problem, partition))
            groups = [Group(4, [even, *known]), Group(4, self._by_plant_gain(fitted, simpler)[0].tables)]
        if simpler.table.partition.signal == partition.signal:
            groups.append(Group(8, with_one_more_knot(simpler.table)))
        return self._refine(groups, Filters.of(simpler.controller), "clusters", Pace(simpler.trial.cost, share))

    def middle_alone(self, several: _Result) -> _Result | None:
        """If the task's errors never leave the middle rule, that rule by itself: it is only a better linear law."""
        table = several.table
        if (
            table.partition.signal != "e"
            or not table.partition.levels
            or table.knots[:, 0].min() < self.problem.scales.steps[1]
        ):
            return None
        middle = RuleTable(
            Partition(), np.zeros((0, 1)), {name: laws[:1] for name, laws in table.terms.items()}, table.kr, table.ka
        )
        space = replace(self.single.around(self.single.vector(middle)), spread=MIDDLE_SPREAD)
        found = self.attempt(with_filters(space, Filters.of(several.controller), self.problem.plant.dt), 1, "linear")
        return _Result(
            self.trials[-1], self.single.table(found.vector[: self.single.parameters.size]), found.controller
        )

    def crossed(self, best: _Result) -> _Result:
        """The best three rules on the set-points, each split by the error, if that earns its place; or else `best`."""
        on_level = [result for result in self._threes if result.table.partition.is_level]
        if not (on_level and self.problem.task.steps and self.problem.task.setpoints):
            return best
        three = min(on_level, key=_cost)
        scales, origin = self.problem.scales, "two signals"
        rng = np.random.default_rng([self.seed, Stream.STARTS, len(self.trials)])
        rules = rule_space(three.table.partition, scales)
        space = CrossedSpace(rules, scales).around(three.table, rng)
        space = with_filters(space, Filters.of(three.controller), scales.dt)
        found = self.attempt(space, CROSSED_RULES, origin, pace=Pace(best.trial.cost, EARNS / 2))
        more = _Result(self.trials[-1], rules.table(found.vector[: rules.parameters.size]), found.controller)
        if more.gains_on(best, EARNS):  # It may only have gone on tuning the three, which can do without the rest.
            again = self._refine([Group(16, [more.table])], Filters.of(more.controller), "clusters")
            best = min(best, again, key=_cost)
        return more if more.gains_on(best, EARNS) else best

    def from_even_knots(self, partition: Partition, linear: _Result) -> _Result:
        """What the same refinement finds without the teacher."""
        table = on_knots(linear.table, partition, _even_knots(self.problem, partition))
        return self._from_one_rule([[table]], linear, "even knots")

    def stages(
        self, teacher: Controller, max_rules: int, clusterer: Clusterer | None, linear: Tuned | None, contrast: bool
    ) -> Stages:
        """See `distill`."""
        problem, most_levels, frame = self.problem, min((max_rules - 1) // 2, MAX_LEVELS), frame_of(self.problem.scales)
        samples = transients(problem, teacher, self.seed)
        sketcher = Sketcher(samples, frame, partial(flat_top, scales=problem.scales), clusterer, self.seed)
        best = single = self.linear(Filters.of(teacher), linear)
        drawn, laws = sketcher.on(Partition())[0], {"teacher": teacher, "linear": single.controller}
        for levels in range(1, most_levels + 1):
            partitions, share = partitions_for(problem, levels), self.share_to_gain(best.controller, teacher)
            # A teacher that is not scheduled cannot show which signal helps with set-points or moves, so each is tried.
            is_plain = not (problem.task.setpoints or problem.task.moves)
            choices = [sketcher.best_of(partitions)] if is_plain else [sketcher.on(own) for own in partitions]
            refined = self.from_clusters(choices, best, share)
            sketches = next(own for own in choices if own[0].table.partition == refined.table.partition)
            earns = refined.gains_on(best, share)
            if earns or levels == 1:
                drawn = min(sketches, key=lambda sketch: np.abs(np.log(sketch.table.knots / refined.table.knots)).sum())
                laws["fitted"] = Filters.of(teacher).around(drawn.table.controller(frame)).placed(problem.plant)
                laws["clusters"] = refined.controller
            if not earns:
                break
            best = refined
        if contrast and most_levels:
            even = self.from_even_knots(drawn.table.partition, single)
            laws["even knots"] = even.controller
            if even.gains_on(best, 0.0 if best.trial.n_rules > 1 else EARNS):
                best = even
        if (alone := self.middle_alone(best)) and not best.gains_on(alone, EARNS):
            best = alone
        if max_rules >= CROSSED_RULES:
            best = self.crossed(best)
        return Stages({**laws, "refined": best.controller}, drawn, best.trial.origin)
