"""Copy a teacher as it is. Rules that fit its own runs stray from them, so it also labels the states that they reach.

That is DAgger, of Ross, Gordon and Bagnell (2011).
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from fuzzyctl._jit import Array
from fuzzyctl.analysis.score import score_on
from fuzzyctl.design._growth import Regions
from fuzzyctl.design._replayed_fit import Fit, Imitator
from fuzzyctl.design.initial_rules import Clusterer, InitialRules
from fuzzyctl.design.partition import RuleTree
from fuzzyctl.design.samples import Recording, Samples, recorded, samples_of, transients
from fuzzyctl.design.teachers import Teacher
from fuzzyctl.design.yardstick import figure
from fuzzyctl.loop import Controller, limit_rows
from fuzzyctl.loop.hardware import rest_command
from fuzzyctl.loop.parallel import Progress
from fuzzyctl.task import Kind
from fuzzyctl.task.cases import Cases, Stream
from fuzzyctl.task.problem import Problem
from fuzzyctl.task.symmetry import is_odd, reads_its_state

_ROUNDS = 3
_CASES_PER_ROUND = 32
_OF_AN_OPTIMISER = 4  # cases, since it solves anew at each sample
_COMPARED_CASES = 128
_FITTED_SHARE = 0.75  # of the runs, or of a lone log
_TRIED = 2  # proposals for each further split
_MIRRORED = 0.02  # of the command's deviation
_STEADY_SAMPLES = 100


class Copy(NamedTuple):
    """The rules, and the best single rule; see `Distillation` for the rest."""

    controller: Controller
    linear: Controller
    initial: InitialRules
    samples: Samples
    fidelity: float


def _misfit(runs: Sequence[Recording], labelled: Sequence[Recording]) -> float:
    """The RMS difference of the commands, over the deviation of the second, for the worst command."""
    ours, theirs = (np.vstack([run.u - run.rest for run in own]) for own in (runs, labelled))
    return float(np.max(np.sqrt(np.mean((ours - theirs) ** 2, axis=0)) / np.maximum(theirs.std(axis=0), 1e-300)))


def _is_odd(problem: Problem, teacher: Controller, runs: Sequence[Recording]) -> bool:
    """Whether the teacher answers the mirror images of some runs with those of its commands."""
    tracked = list(problem.channels.tracked)
    images = [
        replace(run, r=2 * run.start[tracked] - run.r, y=2 * run.start - run.y, u=2 * run.rest - run.u) for run in runs
    ]
    return is_odd(problem) and _misfit(images, [recorded(teacher, image) for image in images]) < _MIRRORED


def _integrates(problem: Problem, teacher: Controller, like: Recording) -> bool:
    """Whether its command keeps moving under a small and steady error."""
    y = np.tile(like.start, (_STEADY_SAMPLES, 1))
    r = y[:, list(problem.channels.tracked)] + problem.scales.steps[0] / _STEADY_SAMPLES
    measured = {name: np.full(_STEADY_SAMPLES, values[0]) for name, values in like.measured.items()}
    u = recorded(teacher, Recording(r, y, np.zeros((len(y), like.u.shape[1])), measured, like.rest, like.start)).u
    early, late = (np.abs(part[-1] - part[0]).max() for part in np.split(u[_STEADY_SAMPLES // 2 :], 2))
    return bool(late > 0.9 * early > 0)


def _terms(problem: Problem, teacher: Controller | None, like: Recording) -> list[str]:
    """Those that the teacher seems to have. Of a log or an optimiser, those that the task needs."""
    follows = bool({Kind.STEP, Kind.MOVE} & set(problem.task.kinds) or problem.task.setpoints)
    has_memory = bool(teacher.n_states) if teacher else not reads_its_state(problem.plant)
    integrates = has_memory and _integrates(problem, teacher, like) if teacher else problem.scales.needs_integral
    return ["e", *["de", "u_prev", "dr"] * has_memory, *["du"] * integrates, *["kr"] * follows]


def _imitator(problem: Problem, runs: Sequence[Recording], *, integrates: bool) -> Imitator:
    """Short runs are filled up. A law with an integral takes over at its bias, so each run's rest is moved there."""
    n = max(len(run.u) for run in runs)

    def stacked(signals: Sequence[Array], mode: Literal["edge", "constant"] = "edge") -> Array:
        return np.array([np.pad(own, [(0, n - len(own)), *[(0, 0)] * (own.ndim - 1)], mode) for own in signals])

    bias = rest_command(problem.plant)
    low, high = limit_rows(problem.scales.limits, bias.size).T
    u = stacked([np.clip(run.u + integrates * (bias - run.rest), low, high) for run in runs])
    weights = stacked([np.ones(len(run.u)) for run in runs], "constant")
    places = np.arange(len(runs))[:, None] / len(runs) if len(runs) > 1 else np.arange(n) / n
    is_fitted = np.broadcast_to(places < min(_FITTED_SHARE, places.max()), weights.shape)
    measured = {name: stacked([run.measured[name] for run in runs]) for name in runs[0].measured}
    r, y = (stacked([getattr(run, name) for run in runs]) for name in "ry")
    return Imitator(r, y, u, measured, weights / np.sqrt(weights.mean()), is_fitted)


def _grown(regions: Regions, imitator: Imitator, max_rules: int) -> tuple[Fit, Fit]:
    """The best single rule; and the tree that is split for as long as that copies better."""

    def refined(initial: InitialRules) -> Fit:
        return imitator.refined(regions.space(initial.rules), initial.rules, initial)

    single = best = latest = refined(regions.fitter.fit(RuleTree(), {}))
    while proposals := regions.fitter.proposals(latest.rules, max_rules):
        if latest is not best:  # One split may pay only with the next.
            proposals = proposals[:1]
        earlier = latest
        latest = min((refined(proposal.fits[0]) for proposal in proposals[:_TRIED]), key=lambda fit: fit.merit)
        if latest.merit < best.merit:
            best = latest
        elif earlier is not best:
            break
    return single, best


def _figure(problem: Problem, controller: Controller, cases: Cases) -> float:
    return figure(score_on(problem, controller, cases))


def copied(
    problem: Problem,
    teacher: Teacher,
    clusterer: Clusterer | None,
    max_rules: int,
    seed: int,
    progress: Progress | None,
) -> Copy:
    """Of each round's rules, those whose commands and whose closed loop come nearest to the teacher's."""
    rng = np.random.default_rng([seed, Stream.DESIGN])
    runs = list(teacher.recordings)
    labeller = teacher.controller and problem.placed(teacher.controller)
    rival = labeller if teacher.rival else None
    kinds = _terms(problem, rival, runs[0])
    fitted_kinds = [kind for kind in kinds if not (kind == "u_prev" and "du" in kinds)]
    symmetric = _is_odd(problem, rival, runs[:8]) if rival else teacher.is_optimiser and is_odd(problem)
    compared = problem.draw(_COMPARED_CASES, rng, Stream.DESIGN).quiet()
    theirs = _figure(problem, rival, compared) if rival else math.nan

    def reached(controller: Controller, stream: Stream) -> tuple[list[Recording], list[Recording]]:
        """Some runs of the rules, and the same with the teacher's commands. A log can only be run along."""
        if labeller is None:
            return [recorded(controller, run) for run in runs], runs
        cases = problem.draw(_CASES_PER_ROUND if rival else _OF_AN_OPTIMISER, rng, stream).quiet()
        own = transients(problem, cases, problem.run(controller, cases), labeller.measured)
        return own or [recorded(controller, run) for run in runs], [recorded(labeller, run) for run in own] or runs

    copies: list[tuple[float, Copy]] = []
    for _ in range(_ROUNDS if labeller else 1):
        bias = rest_command(problem.plant)
        at_bias = runs if "du" in kinds else [replace(run, rest=bias, start=problem.rest_outputs[0]) for run in runs]
        samples = samples_of(problem, at_bias)
        regions = Regions.of(problem, samples, kinds, seed, clusterer, symmetric=symmetric, fitted_kinds=fitted_kinds)
        shuffled = [runs[place] for place in rng.permutation(len(runs))]
        fits = _grown(regions, _imitator(problem, shuffled, integrates="du" in kinds), max_rules)
        single, controller = (problem.placed(fit.rules.controller(fit.wiring)) for fit in fits)
        own, labelled = reached(controller, Stream.DESIGN)
        distance = _misfit(own, labelled)
        if rival:
            distance += abs(math.log(_figure(problem, controller, compared) / theirs))
        copies.append((distance, Copy(controller, single, fits[-1].initial, samples, math.nan)))
        runs = runs + labelled if labeller else runs
        if progress:
            progress(len(copies) / _ROUNDS)
    _, best = min(copies, key=lambda pair: np.nan_to_num(pair[0], nan=np.inf))
    return best._replace(fidelity=100 * (1 - _misfit(*reached(best.controller, Stream.HELD_OUT))))
