"""Refine a designed controller on the cases in which it fails, which random cases seldom hold, and have it proved."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from fuzzyctl.analysis import Case, Proof, prove
from fuzzyctl.analysis.robustness import least_disk
from fuzzyctl.analysis.severity import CaseMetrics, measure_cases
from fuzzyctl.analysis.worst_case_search import worst_cases
from fuzzyctl.design._cost import gentle_objective, task_objective
from fuzzyctl.design._space import SearchSpace
from fuzzyctl.design.trials import Refined, Trials
from fuzzyctl.loop import Controller
from fuzzyctl.task.cases import Cases
from fuzzyctl.task.problem import Problem

_MOST_REPAIRS = 3
_MOST_EQUALS = 2
_EQUAL = 0.015  # of the cost and of the settling time
_FAIR_START = 0.02  # of the task. Where less is proved, no controller nearby will be.
_NEARLY_DONE = 0.9  # of the task
_GENTLE_MARGIN = 1.25  # times the task's,
_MORE_MARGIN = 1.12  # and times that of the best rules
_PRICE_OF_GENTLENESS = 0.05  # at most, of the mean settling time
_FEW_BOXES = 1200  # Beyond so many, a search for gentler rules and their proof are quicker.
_SPREAD = 0.3  # of that of the search that gave the controller
_FAILURES_AT_ONCE = 4
_PROGRESS = 0.8  # A refinement that still fails is kept if it misses by this share of what the last one did,
_NEAR_MISS = 0.5  # and by at most this share of the requirement.
_COMMON = 0.05  # Where this share of all cases does not settle, the search has seen them, and could do no better.
_FLAGS = {"diverged", "settled"}


def _failures(problem: Problem, controller: Controller, counterexample: Case) -> Cases | None:
    """The counterexample and the worst other cases that fail, unless they are on plants that are held out."""
    worst = worst_cases(problem, controller)
    cases = Cases.joined(counterexample.row, worst.cases.take(worst.marks.severity > 1))
    allowed = np.flatnonzero(cases.variant < problem.n_for_design)
    return cases.take(allowed[:_FAILURES_AT_ONCE]) if allowed.size else None


def _hidden(marks: CaseMetrics, known: Mapping[str, float]) -> dict[str, float]:
    """For each goal, the most that its figure was seen to be worse between the samples, where a search is blind."""
    with np.errstate(invalid="ignore"):
        excess = {name: marks.figures[name] - marks.at_samples[name] for name in marks.figures.keys() - _FLAGS}
    return {
        name: np.nan_to_num(values, posinf=0.0).max(initial=known.get(name, 0.0)) for name, values in excess.items()
    }


def repaired(
    trials: Trials, controller: Controller, space: SearchSpace, counterexample_to: Callable[[Controller], Case | None]
) -> tuple[Controller, SearchSpace]:
    """The controller once it has no counterexample, or refinement gets no nearer to that.

    `space` starts from the given controller, and comes back starting from the result.
    """
    problem = trials.problem
    failures: list[Cases] = []
    hidden: dict[str, float] = {}
    for _ in range(_MOST_REPAIRS):
        if not (case := counterexample_to(controller)) or not (fresh := _failures(problem, controller, case)):
            break
        if not failures and trials.unsettled(controller) > _COMMON:
            break
        failures.append(fresh)
        cases = Cases.joined(*failures)
        before = measure_cases(problem, controller, cases, problem.unchecked())
        hidden = _hidden(before, hidden)
        # A search moves more of a peak to where it cannot see it, so each further one allows for more.
        allowances = {name: len(failures) * excess for name, excess in hidden.items()}
        objective = task_objective(problem, failures=cases, hidden=allowances)
        found = trials.attempt(replace(space, spread=_SPREAD * space.spread), "counterexamples", objective=objective)
        if least_disk(problem, found.controller) < min(least_disk(problem, controller), problem.task.margin):
            break
        excess = measure_cases(problem, found.controller, cases, problem.unchecked()).severity.max() - 1
        if not (excess <= 0 or excess <= min(_PROGRESS * (before.severity.max() - 1), _NEAR_MISS)):
            break
        controller = found.controller
        space = replace(space, starts=[found.vector])
    return controller, space


def worst_failure(problem: Problem, controller: Controller) -> Case | None:
    """The task's worst case, if the controller fails in it."""
    case = worst_cases(problem, controller).case
    return case if case.finding else None


def proved(
    trials: Trials, controller: Controller, space: SearchSpace, attempt: Callable[[Controller], Proof]
) -> tuple[Controller, Proof]:
    """As `repaired`, on the counterexamples of a proof; and the proof of the result."""
    proofs: list[tuple[Controller, Proof]] = []

    def proof_of(law: Controller) -> Proof:
        if not proofs or proofs[-1][0] is not law:
            proofs.append((law, attempt(law)))
        return proofs[-1][1]

    result, _ = repaired(trials, controller, space, lambda law: proof_of(law).counterexample)
    return result, proof_of(result)


def _is_as_good(trials: Trials, other: Refined, best: Refined) -> bool:
    """In cost and in settling, with no more rules and with the task's margin."""
    problem = trials.problem
    return (
        other.trial.n_rules <= best.trial.n_rules
        and not best.improves_on(other, _EQUAL)
        and trials.slowness(other.controller) <= (1 + _EQUAL) * trials.slowness(best.controller)
        and least_disk(problem, other.controller) >= problem.task.margin
    )


def _gentler(trials: Trials, best: Refined) -> Refined | None:
    """The rules as `gentle_objective` refines them, if they get more margin and are about as quick."""
    problem = trials.problem
    margin = max(_GENTLE_MARGIN * problem.task.margin, _MORE_MARGIN * least_disk(problem, best.controller))
    found = trials.attempt(best.space, "more margin", objective=gentle_objective(problem, margin))
    is_quick = trials.slowness(found.controller) <= (1 + _PRICE_OF_GENTLENESS) * trials.slowness(best.controller)
    if not (is_quick and least_disk(problem, found.controller) >= margin):
        return None
    space = replace(best.space, starts=[found.vector])
    return best._replace(trial=trials.trials[-1], controller=found.controller, space=space)


def proved_among_equals(
    trials: Trials, best: Refined, results: Iterable[Refined], work: float
) -> tuple[Refined, Proof]:
    """The best result as `proved` leaves it, unless it is hard to prove after a fair start.

    Then it is `_gentler` rules, whose proof needs less work; or another result that is as good and is proved.
    """
    problem = trials.problem
    task = problem.task
    in_full = partial(prove, problem, task=task, seconds=math.inf, work=work)
    may_be_gentler = work > 0 and not (task.noise or task.disturbances)  # Lower gains do not help against those.
    at_first = partial(in_full, boxes=_FEW_BOXES) if may_be_gentler else in_full
    controller, proof = proved(trials, best.controller, best.space, at_first)
    if proof.left and may_be_gentler:
        is_repaired = controller is not best.controller  # A search would undo that.
        gentler = None if is_repaired or not _FAIR_START <= proof.share < _NEARLY_DONE else _gentler(trials, best)
        if gentler and (own := in_full(gentler.controller)).share > proof.share:
            return gentler, own
        proof = in_full(controller)
    if proof.left and proof.share >= _FAIR_START:
        others = sorted((own for own in results if own is not best), key=lambda own: own.trial.cost)
        for equal in islice((own for own in others if _is_as_good(trials, own, best)), _MOST_EQUALS):
            if (own := in_full(equal.controller)).status == "proved":
                return equal, own
    return best._replace(controller=controller), proof
