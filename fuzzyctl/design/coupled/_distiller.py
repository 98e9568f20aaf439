"""The searches of one distillation on several channels."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._rules import MAX_LEVELS
from fuzzyctl.design._search import Pace
from fuzzyctl.design._sketch import Clusterer
from fuzzyctl.design._space import SearchSpace
from fuzzyctl.design._trials import EARNS, Stages, Trial, Trials
from fuzzyctl.design._tune import Tuned
from fuzzyctl.design.coupled._gains import Gains
from fuzzyctl.design.coupled._row_space import RowSpace
from fuzzyctl.design.coupled._rows import ErrorPartition, Rows
from fuzzyctl.design.coupled._sketch import RowSketcher
from fuzzyctl.loop import Controller
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.task.problem import Problem

_NEAR = 0.1  # of the cost


class _Result(NamedTuple):
    trial: Trial
    rows: Rows
    controller: Controller


def _law_at(rows: Rows, place: float) -> Gains:
    """The blend of the rules' laws at some size of error."""
    shares = rows.partition.shares(rows.knots[None], np.array([place]))[0][0]
    return Gains(*(np.tensordot(shares, parts, 1) for parts in zip(*rows.laws, strict=True)))


def _on_knots(rows: Rows, partition: ErrorPartition, knots: Array) -> Rows:
    """About the same controller, with other sets."""
    return Rows(partition, knots, [rows.laws[0], *(_law_at(rows, knot) for knot in knots[1:])], rows.kr)


def _with_one_more_knot(rows: Rows, partition: ErrorPartition) -> Iterator[Rows]:
    """The same controller, with a further set between each pair or beyond the last."""
    for extra in (*np.sqrt(rows.knots[:-1] * rows.knots[1:]), 2 * rows.knots[-1]):
        yield _on_knots(rows, partition, np.sort(np.append(rows.knots, extra)))


class RowDistiller(Trials):
    """Starts from one linear rule, and adds a level of sets for as long as it earns its place."""

    def __init__(self, problem: Problem, seed: int, budget: int | None, progress: Progress | None) -> None:
        super().__init__(problem, seed, budget, progress)
        self._single = RowSpace(problem.scales, 0)
        self._found: list[_Result] = []

    def _search(self, rules: RowSpace, space: SearchSpace, origin: str, pace: Pace | None = None) -> _Result:
        found = self.attempt(space, rules.partition.n_rules, origin, pace=pace)
        self._found.append(_Result(self.trials[-1], rules.rows(found.vector), found.controller))
        return self._found[-1]

    def _linear(self, tuned: Tuned | None) -> _Result:
        if tuned is None:
            return self._search(self._single, self._single.from_linearisation(), "linear")
        self.trials.append(Trial(1, "linear", tuned.cost, tuned.evaluations))
        rows = Rows.of_one_rule(self._single.wiring, tuned.controller)
        self.remember(tuned.controller, self._single.around([rows]))
        return _Result(self.trials[-1], rows, tuned.controller)

    def _from_clusters(self, rules: RowSpace, fitted: list[Rows], simpler: _Result, share: float) -> _Result:
        starts = [*fitted, *(_on_knots(simpler.rows, rules.partition, rows.knots) for rows in fitted)]
        if simpler.trial.n_rules == 1:  # The teacher's middle law is the bolder one, and the linear rule safe far out.
            starts += [
                replace(own, laws=[rows.laws[0], *own.laws[1:]])
                for rows, own in zip(fitted, starts[len(fitted) :], strict=True)
            ]
            return self._search(rules, rules.around(starts), "clusters")
        starts += _with_one_more_knot(simpler.rows, rules.partition)
        return self._search(rules, rules.around(starts), "clusters", Pace(simpler.trial.cost, share))

    def _from_even_knots(self, levels: int, linear: _Result) -> _Result:
        rules, knots = RowSpace(self.problem.scales, levels), np.linspace(0, self.problem.scales.steps[1], levels + 3)
        return self._search(rules, rules.around([_on_knots(linear.rows, rules.partition, knots[1:-1])]), "even knots")

    def _level_with(self, teacher: Controller, best: _Result, fitted: Rows) -> _Result:
        """The cost is not the settling time. While the teacher settles sooner, its own basin gets a search to itself,
        and settling decides among costs that are near each other.
        """
        if self.share_to_gain(best.controller, teacher) == EARNS:
            return best
        rules = RowSpace(self.problem.scales, fitted.partition.levels)
        self._search(rules, rules.around([fitted]), "the teacher's laws")
        near = [own for own in self._found if own is not best and not best.trial.gains_on(own.trial, _NEAR)]
        return min([best, *near], key=lambda own: self.slowness(own.controller))

    def stages(
        self, teacher: Controller, max_rules: int, clusterer: Clusterer | None, linear: Tuned | None, contrast: bool
    ) -> Stages:
        """See `distill`."""
        problem, sketcher = self.problem, RowSketcher(self.problem, teacher, clusterer, self.seed)
        drawn, single = sketcher.on(self._single.partition)[0], self._linear(linear)
        if self.share_to_gain(single.controller, teacher) < EARNS:  # Its lead may be that of a better linear law.
            again = self._search(self._single, self._single.around([drawn.table]), "linear")
            single = again if again.trial.gains_on(single.trial, 0.0) else single
        best, laws = single, {"teacher": teacher, "linear": single.controller}
        for levels in range(1, MAX_LEVELS + 1):
            rules = RowSpace(problem.scales, levels)
            if rules.partition.n_rules > max_rules:
                break
            sketches, share = sketcher.on(rules.partition), self.share_to_gain(best.controller, teacher)
            refined = self._from_clusters(rules, [sketch.table for sketch in sketches], best, share)
            earns = refined.trial.gains_on(best.trial, share)
            if earns or levels == 1:
                drawn = min(sketches, key=lambda sketch: np.abs(np.log(sketch.table.knots / refined.rows.knots)).sum())
                laws["fitted"] = drawn.table.controller(rules.wiring).placed(problem.plant)
                laws["clusters"] = refined.controller
            if not earns:
                break
            best = refined
        if contrast and drawn.table.partition.levels:
            even = self._from_even_knots(drawn.table.partition.levels, single)
            laws["even knots"] = even.controller
            if even.trial.gains_on(best.trial, 0.0 if best.trial.n_rules > 1 else EARNS):
                best = even
        best = self._level_with(teacher, best, drawn.table)
        return Stages({**laws, "refined": best.controller}, drawn, best.trial.origin)
