"""Tune a controller that the user already has: first its gains, then its sets and rules with them."""

from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.design._changes import PRUNING_LOSS, changes, needless_rules, without
from fuzzyctl.design._cost import overall, task_objective
from fuzzyctl.design._descent import tidied
from fuzzyctl.design._family import Family, RepackedSpace
from fuzzyctl.design._filtering import Filters, with_filters
from fuzzyctl.design._repair import worst_failure
from fuzzyctl.design._search import CostEvaluator, Found
from fuzzyctl.design._space import RuleFormula, SearchSpace, gain_space
from fuzzyctl.design._stages import best_member, half, is_no_worse, searched
from fuzzyctl.formula import Value, total
from fuzzyctl.fuzzy import FuzzySystem
from fuzzyctl.fuzzy.freedoms import Freedoms, checked_names, names_in
from fuzzyctl.loop import Controller, FuzzyController
from fuzzyctl.loop.controller_linearisation import NUDGE, resting_inputs
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.loop.parts import Constants
from fuzzyctl.task.cases import Stream
from fuzzyctl.task.problem import Problem

_COMPARED_BATCHES = 8
_TUNED_SPREAD = 0.15  # of the usual one, for gains that are already tuned
_SPREAD = 0.4  # of an entry of the system
_CHOICE_SPREAD = 0.25  # One conclusion in twenty then changes at first.
_FILLINGS = (0.4, 0.8, 1.6)
_COMMANDS = ("u", "du")
_MOST_MADE_UP = 3.0  # the logarithm of a factor
_TINY = 1e-300
_GAINS = ("gains", "output_gains", "kp", "ki", "kd", "kr", "tf", "c", "kv", "ka", "bias", "origin")


class OwnResult(NamedTuple):
    """The winner, and a line for each thing that differs from the start."""

    found: Found
    changes: tuple[str, ...]


def _costs(problem: Problem, space: SearchSpace, seed: int) -> Callable[[Array], float]:
    """Of a member, with its margin, on design cases that depend only on the seed."""
    objective = task_objective(problem)
    evaluator = CostEvaluator(problem, Family(space, problem.plant), objective)
    n_cases = _COMPARED_BATCHES * (32 if problem.is_compiled else 4)
    run = evaluator.prepare(objective.draw(n_cases, np.random.default_rng([seed, Stream.DESIGN])))

    def cost(vector: Array) -> float:
        candidates = evaluator.candidates(vector[None])
        with np.errstate(all="ignore"):
            return float(evaluator.total(candidates, overall(run(candidates, True)), final=True)[0])

    return cost


def cost_of(problem: Problem, controller: Controller, seed: int) -> float:
    """The tuner's cost of one controller. With one seed, the costs of any two can be compared."""
    return _costs(problem, SearchSpace([[0.0]], lambda _: controller), seed)(np.zeros(1))


def unless_beaten(problem: Problem, start: Controller, vector: Array, found: Found, seed: int) -> Found:
    """The winner of a search, or the start with its `vector` if that is as good."""
    start = start.placed(problem.plant)
    cost = cost_of(problem, found.controller, seed)
    own_cost = cost_of(problem, start, seed)
    if own_cost <= cost and (not worst_failure(problem, start) or worst_failure(problem, found.controller)):
        return found._replace(controller=start, vector=vector, cost=own_cost)
    return found._replace(cost=cost)


def _with_system(controller: Controller, system: FuzzySystem) -> Controller:
    return Filters.of(controller).around(controller.unfiltered.replace(system=system))


def _directions(gains: SearchSpace, vector: Array) -> Array:
    """For each input and output gain, the change of a vector that multiplies it by e: (gains, entries)."""

    def logarithms(own: Array) -> Array:
        member = gains.build(own).unfiltered
        assert isinstance(member, FuzzyController)
        return np.log(np.abs([*member.gains, *member.output_gains]) + _TINY)

    given = logarithms(vector)
    slopes = [logarithms(vector + step) - given for step in np.eye(vector.size)]
    return np.linalg.pinv(np.reshape(slopes, (vector.size, given.size)))


def _zoomed(problem: Problem, law: FuzzyController, directions: Array) -> list[Array]:
    """Changes that keep the gains near rest, while the largest step fills more of the error's range.

    Tuned alone, the gains often shrink the signals into the middle cell of the table, where no other set matters.
    """
    if "e" not in law.signals or not directions.any():
        return []
    e = law.signals.index("e")
    filled = abs(law.gains[e]) * problem.scales.steps[1] / np.abs(law.system.inputs[e].range).max()
    inputs = [float(name not in law.measured) for name in law.signals]
    direction = np.array([*inputs, *(-float(role in _COMMANDS) for role in law.roles)]) @ directions
    return [np.log(share / filled) * direction for share in _FILLINGS if 0 < filled < share]


class _Members:
    """Members whose vector has the entries of some `gains`, and then those of the system.

    Where the rules give the command, its gains at rest are tuned finely already. So the input gains make up for what
    other sets and rules do to the slopes there, and those are searched for their effect on large signals.
    """

    def __init__(self, problem: Problem, gains: SearchSpace, vector: Array, freedoms: Freedoms) -> None:
        self._gains = gains
        self._n = vector.size
        self._freedoms = freedoms
        self.example = gains.build(vector)
        law = self.example.unfiltered
        assert isinstance(law, FuzzyController)
        self._rest = resting_inputs(law, problem.points[0].origin_for(law))
        self._steps = NUDGE * np.ptp([variable.range for variable in law.system.inputs], axis=1)
        self._around = self._rest + np.vstack([np.diag(self._steps), -np.diag(self._steps), 0 * self._steps])
        self._names = [[f"PLANE{o}_{i}" for i in range(self._rest.size + 1)] for o in range(len(law.roles))]
        self._slopes = self._planes(np.zeros((1, self._n + freedoms.size)))[0, :-1]
        directions = _directions(gains, vector)
        self._making_up = directions[: self._rest.size] * (len(law.roles) == 1 and law.roles[0] in _COMMANDS)
        self.starts = [vector + change for change in (0.0, *_zoomed(problem, law, directions))]

    def _planes(self, vectors: Array) -> Array:
        """The slopes at rest, and then the value: (outputs, inputs + 1, candidates)."""
        values = np.array([self._freedoms.outputs(own[self._n :], self._around) for own in vectors]).T
        above, below, at_rest = np.split(values, [self._rest.size, 2 * self._rest.size], axis=1)
        return np.concatenate([(above - below) / (2 * self._steps[:, None]), at_rest], axis=1)

    def _gain_vectors(self, vectors: Array, planes: Array) -> Array:
        with np.errstate(all="ignore"):
            lost = np.log(self._slopes / planes[0, :-1])
        return vectors[:, : self._n] + np.where(np.abs(lost) < _MOST_MADE_UP, lost, 0.0).T @ self._making_up

    def build(self, vector: Array) -> Controller:
        (own,) = self._gain_vectors(vector[None], self._planes(vector[None]))
        return _with_system(self._gains.build(own), self._freedoms.system(vector[self._n :]))

    def constants(self, vectors: Array) -> Constants:
        assert self._gains.constants is not None
        planes = self._planes(vectors)
        pairs = zip(np.ravel(self._names).tolist(), planes.reshape(-1, len(vectors)), strict=True)
        return {**self._gains.constants(self._gain_vectors(vectors, planes)), **dict(pairs)}

    def tangents(self, k: SimpleNamespace, inputs: Sequence[Value]) -> list[Value]:
        factors = [*(x - at for x, at in zip(inputs, self._rest.tolist(), strict=True)), 1.0]
        return [total(x * getattr(k, name) for x, name in zip(factors, row, strict=True)) for row in self._names]


def _system_space(problem: Problem, gains: SearchSpace, vector: Array, freedoms: Freedoms) -> RepackedSpace:
    """The gains start at `vector`."""
    members = _Members(problem, gains, vector, freedoms)
    spread = np.where(freedoms.is_choice, _CHOICE_SPREAD, _SPREAD)
    return RepackedSpace(
        starts=[np.append(own, np.zeros(freedoms.size)) for own in members.starts],
        build=members.build,
        spread=np.append(_TUNED_SPREAD * np.broadcast_to(gains.spread, vector.size), spread),
        constants=members.constants,
        rules=RuleFormula(members.tangents),
        host=_with_system(members.example, freedoms.host()),
        packed=lambda own: freedoms.packed(own[vector.size :]),
    )


def _with_free_system(
    problem: Problem, space: RepackedSpace, first: Found, seed: int, budget: int | None, progress: Progress | None
) -> Found:
    """The winner with gains alone stays, unless it is beaten in cost and in nothing worse."""
    found = searched(problem, space, seed, budget, progress)
    first = first._replace(evaluations=first.evaluations + found.evaluations)
    gains, entries = np.split(found.vector, [first.vector.size])
    cost = _costs(problem, space, seed)
    for own in (tidied(entries, lambda own: cost(np.append(gains, own))), entries):
        controller = space.build(np.append(gains, own)).placed(problem.plant)
        reached = cost_of(problem, controller, seed)
        if reached < first.cost and is_no_worse(problem, seed, controller, first.controller):
            return first._replace(controller=controller, cost=reached)
    return first


def _gain_changes(before: Controller, after: Controller) -> list[str]:
    def written(law: Controller, name: str) -> str:
        return ", ".join(f"{value:.4g}" for value in np.ravel(getattr(law, name)))

    pairs = ((name, written(before, name), written(after.unfiltered, name)) for name in _GAINS)
    return [f"{name}: {old} -> {new}" for name, old, new in pairs if old != new]


def free_names(law: FuzzyController, free: str | Iterable[str]) -> list[str]:
    """`free`, checked."""
    return checked_names(free, ["gains", *names_in(law.system)])


def tune_own(
    problem: Problem,
    law: FuzzyController,
    filters: Filters,
    *,
    free: Sequence[str],
    symmetric: bool,
    prune: bool,
    seed: int,
    budget: int | None,
    progress: Progress | None,
) -> OwnResult:
    """Each stage starts from the last one's winner, and replaces it only if it is better."""
    in_system = [name for name in free if name != "gains"]
    freedoms = Freedoms(law.system, in_system or "weights", symmetric) if in_system or prune else None
    has_second = bool(in_system and freedoms and freedoms.size)
    start = filters.around(law)
    if "gains" in free:
        gains = gain_space(law, problem.scales)
        first = best_member(problem, gains, filters, seed, budget, half(progress, 0.0) if has_second else progress)
        gains = with_filters(gains, filters, problem.plant.dt)
        vector = np.atleast_2d(gains.starts)[0]
        first = unless_beaten(
            problem, start if law.dt == problem.plant.dt else gains.build(vector), vector, first, seed
        )
    else:
        fixed = SearchSpace(np.zeros((1, 0)), lambda _: law, constants=lambda _: law.constants())
        gains = with_filters(fixed, filters, problem.plant.dt)
        first = Found(start.placed(problem.plant), np.ravel(gains.starts), cost_of(problem, start, seed), 0)

    best = first
    if freedoms and has_second:
        space = _system_space(problem, gains, first.vector, freedoms)
        best = _with_free_system(problem, space, first, seed, budget, half(progress, 0.5))
    system = best.controller.fuzzy_system
    assert system is not None
    dropped = frozenset[int]()
    if freedoms and prune:
        ceiling = min((1 + PRUNING_LOSS) * best.cost, first.cost)

        def is_good_enough(fewer: FuzzySystem) -> bool:
            controller = _with_system(best.controller, fewer)
            is_cheap = cost_of(problem, controller, seed) <= ceiling
            return is_cheap and is_no_worse(problem, seed, controller, first.controller)

        dropped = needless_rules(freedoms, system, is_good_enough)
        pruned = _with_system(best.controller, without(system, dropped))
        best = best._replace(controller=pruned, cost=cost_of(problem, pruned, seed))
    return OwnResult(best, (*_gain_changes(law, best.controller), *changes(law.system, system, dropped)))
