"""The best that any controller could do in some cases: one open-loop plan for each, made knowing the whole case."""

import math
from collections.abc import Hashable
from functools import cache
from typing import NamedTuple
from weakref import WeakKeyDictionary, proxy

import numpy as np

from fuzzyctl.design._batch_simulation import scheme_of
from fuzzyctl.design._guesses import Guess, at_rest, followed, swings
from fuzzyctl.design._search import search_context
from fuzzyctl.design._shooting import Plan, Shooting, Situation, stretched
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.formula.in_casadi import casadi
from fuzzyctl.loop import Controller, LinearPlant
from fuzzyctl.loop.closed_loop import PlantModel
from fuzzyctl.loop.discretise import discretised
from fuzzyctl.loop.hardware import idealised
from fuzzyctl.loop.named_values import unheld, with_values
from fuzzyctl.task.cases import Cases, Kind
from fuzzyctl.task.problem import Problem
from fuzzyctl.task.runs import Runs

MAX_SAMPLES = 3000
_HORIZONS = (0.25, 0.5, 1.0)  # of a run. A longer one is taken only where a shorter does not end at rest.
_SHORTEST = 20  # samples
_AT_REST = 0.25  # of a band
_NARROWEST = 0.01  # of the case's size. An upset may have no band of its own.
_USUAL_BAND = 0.02  # of an error, so that an output without a reference weighs as much as a tracked one
_ROOM = 1.5  # times the length of a guess
_NEIGHBOURS = 3
_RECENT = 4  # cases
_CHECKED_SAMPLES = 12
_AGREES = 0.05  # of a state's largest move in a sample


class Plans(NamedTuple):
    """The cases that were solved and their optimal runs; and how many were not."""

    cases: Cases
    runs: Runs
    n_failed: int


def _untraced() -> FuzzyctlError:
    return FuzzyctlError(
        "MPC needs the plant as a formula, and this one cannot be traced. Write its equations with arithmetic, `if`, "
        "and the common functions of math and numpy; or name the controllers, with another teacher."
    )


class Planner:
    """The formulas of one problem's plants, and the nonlinear programs on them."""

    def __init__(self, problem: Problem) -> None:
        casadi()
        if problem.n_samples > MAX_SAMPLES:
            raise FuzzyctlError(f"MPC plans at most {MAX_SAMPLES:,} samples; shorten the duration, or lengthen dt.")
        self._problem: Problem = proxy(problem)
        self._scheme = None if problem.untraced else scheme_of(problem)
        self._programs: dict[Hashable, Shooting] = {}
        self.model = cache(self._model)
        self.model(0)
        self.horizons = sorted(
            {min(max(math.ceil(own * problem.n_samples), _SHORTEST), problem.n_samples) for own in _HORIZONS}
        )

    def _model(self, variant: int) -> PlantModel:
        problem = self._problem
        model = self._scheme and discretised(
            problem.fast(variant), self._scheme, list(problem.disturbances), series=False
        )
        if model is None:
            raise _untraced()
        return model

    def program(self, now: Situation, horizon: int) -> Shooting:
        """It is built at its first use."""
        key = now.model.structure, horizon, np.isfinite([now.low, now.high]).any(axis=0).tobytes()
        if key not in self._programs:
            self._programs[key] = Shooting(self._problem, now, horizon)
        return self._programs[key]

    def situation(self, case: Cases) -> Situation:
        """At the start of one case."""
        problem = self._problem
        task = problem.task
        variant = int(case.variant[0])
        model = self.model(variant)
        signals = problem.signals(case.quiet())
        n = case.n_samples + 1
        values = [stretched(problem.values(case, name)[0], n + model.delay) for name in model.disturbances]
        arriving = [
            np.append(own[:1].repeat(model.delay), own) if name in model.held else own
            for name, own in zip(model.disturbances, values, strict=True)
        ]
        bounds = np.array([task.bounds.get(name, (-np.inf, np.inf)) for name in problem.channels.outputs])
        if case.kind[0] in (Kind.STEP, Kind.MOVE):
            output = case.output[0]
            shares = np.array([-(task.undershoot or np.inf) / 100, 1 + (task.overshoot or np.inf) / 100])
            low, high = np.sort(problem.rest_outputs[variant, output] + case.distance[0] * shares)
            bounds[output] = max(bounds[output, 0], low), min(bounds[output, 1], high)
        rests = problem.rests(case)
        others = (
            np.zeros(problem.plant.n_outputs)
            if rests is None
            else _USUAL_BAND / np.nan_to_num(rests.bands[0], nan=np.inf, posinf=np.inf)
        )
        rest_u = problem.plants[variant].rest_input()
        return Situation(
            model=model,
            state=problem.states(case)[0],
            sent=np.tile(rest_u, (max(model.delay, 1), 1)),
            gain=float(case.gain[0]),
            r=stretched(signals.reference[0], n),
            load=stretched(signals.load[0], n),
            disturbances=np.reshape([own[:n] for own in arriving], (-1, n)).T,
            low=bounds[:, 0],
            high=bounds[:, 1],
            rests=(rest_u, np.ravel(problem.plants[variant].initial_state())),
            size=abs(float(case.distance[0])) or problem.scales.steps[1],
            others=others,
        )

    def guesses(self, now: Situation, rival: Controller | None = None, band: float = 0.0) -> list[Guess]:
        """Where there is no earlier plan. A start has several minima, so it also tries the way of any `rival`."""
        plant = self._problem.plant
        program = self.program(now, self.horizons[len(self.horizons) // 2])
        is_convex = isinstance(unheld(plant), LinearPlant) and not plant.wrap
        if is_convex or not self._problem.task.starts or np.array_equal(now.state, now.rests[1]):
            return [at_rest(plant, program, now)]
        return swings(plant, program, now) + ([followed(plant, program, now, rival, band)] if rival else [])

    def _ends_at_rest(self, now: Situation, plan: Plan, band: float) -> bool:
        n = len(plan.u)
        plant = self._problem.plant
        is_steady = all((signal[n - 1 :] == signal[-1]).all() for signal in (now.r, now.load, now.disturbances))
        errors = np.abs(plant.unwrapped(plan.y[-max(n // 10, 2) :], now.r[-1]) - now.r[-1]).max(axis=0)
        is_near = (errors[list(self._problem.channels.tracked)] < _AT_REST * band).all()
        return bool(is_steady and is_near and (errors * now.others < _USUAL_BAND).all())

    def solved(self, now: Situation, band: float, guess: Guess, least: float = 0) -> Plan:
        """Over the shortest horizon that has room for the guess, is at `least` so long, and ends at rest.

        A plan that does not end within its bands has failed.
        """
        band = max(band, _NARROWEST * now.size)
        least = min(max(least, _ROOM * len(guess[0])), self.horizons[-1])
        for horizon in (own for own in self.horizons if own >= least):
            plan = self.program(now, horizon).solve(now, *guess)
            if plan.cost < math.inf:
                guess = plan.x, plan.u
                if self._ends_at_rest(now, plan, band):
                    return plan
        misses = np.abs(self._problem.plant.unwrapped(plan.y[-1], now.r[-1]) - now.r[-1])
        has_arrived = (misses[list(self._problem.channels.tracked)] < band).all()
        return plan if has_arrived and (misses * now.others < _USUAL_BAND).all() else plan._replace(cost=math.inf)

    def check(self, case: Cases, now: Situation, plan: Plan) -> None:
        """The plant's own code must take some samples of a plan to the next."""
        plant = idealised(self._problem.plants[case.variant[0]])
        x = np.vstack([now.state, plan.x])
        arriving = np.vstack([now.sent, plan.u])[0 if now.model.delay else 1 :]
        applied = now.rests[0] + now.gain * (arriving[: len(plan.u)] + now.load[: len(plan.u)] - now.rests[0])
        moves = np.abs(np.diff(x, axis=0)).max(axis=0)
        for k in np.linspace(0, len(plan.u) / 2, _CHECKED_SAMPLES, dtype=int):
            own = with_values(plant, dict(zip(now.model.disturbances, now.disturbances[k].tolist(), strict=True)))
            gaps = np.abs(np.ravel(own.step(x[k].copy(), applied[k])) - x[k + 1])
            if not (gaps <= _AGREES * moves + 1e-4 * np.abs(x).max(axis=0) + 1e-9).all():
                raise FuzzyctlError(
                    "the plant does not do what its formula does, so MPC cannot plan for it. Make its equations plain "
                    "arithmetic, or shorten dt; or name the controllers, with another teacher."
                )


_planners: WeakKeyDictionary[Problem, Planner] = WeakKeyDictionary()


def planner_of(problem: Problem) -> Planner:
    """The problem's own. What it cannot plan for is an error."""
    if problem not in _planners:
        _planners[problem] = Planner(problem)
    return _planners[problem]


def can_plan(problem: Problem) -> bool:
    """Whether its plant can be traced, and its runs are short enough."""
    return problem.n_samples <= MAX_SAMPLES and not problem.untraced and bool(search_context(problem).plants.models)


def _solved(problem: Problem, cases: Cases, situations: list[Situation], rival: Controller | None) -> list[Plan]:
    """The cheapest from each case's guesses. A horizon that most of the last few cases needed is tried first.

    A start for which all fail is tried again from the plans of its neighbours.
    """
    planner = planner_of(problem)
    bands = problem.task.bands(cases.step)
    found: list[Plan] = []
    for now, kind, band in zip(situations, cases.kind, bands, strict=True):
        usual = min((len(plan.u) for plan in found[-_RECENT:]), default=0) if kind != Kind.START else 0
        least = usual * (len(found) % (2 * _RECENT) > 0)
        tries = (planner.solved(now, band, guess, least) for guess in planner.guesses(now, rival, band))
        found.append(min(tries, key=lambda plan: plan.cost))
    starts = np.flatnonzero(cases.kind == Kind.START)
    states = np.array([situations[i].state for i in starts])
    for i, state in zip(starts, states, strict=True):
        if found[i].cost == math.inf:
            near = starts[np.argsort(np.linalg.norm((states - state) / (np.ptp(states, axis=0) + 1e-300), axis=1))]
            guesses = [(found[j].x, found[j].u) for j in near if found[j].cost < math.inf][:_NEIGHBOURS]
            tries = (planner.solved(situations[i], bands[i], guess) for guess in guesses)
            found[i] = min(tries, key=lambda plan: plan.cost, default=found[i])
    return found


def plans(problem: Problem, cases: Cases, rival: Controller | None = None) -> Plans:
    """The optimal run of each case, without its noise. A solve that fails is counted and left out."""
    planner = planner_of(problem)
    situations = [planner.situation(cases.take([i])) for i in range(len(cases))]
    found = _solved(problem, cases, situations, rival)
    kept = [i for i, plan in enumerate(found) if plan.cost < math.inf]
    if not kept:
        raise FuzzyctlError(
            f"MPC found no solution in any of {len(cases)} cases. Check that the task's bounds can be kept at all. "
            "If the plant sticks, switches or rounds its output, take another teacher."
        )
    for i in kept[:: 1 + len(kept) // 4]:
        planner.check(cases.take([i]), situations[i], found[i])
    solved = cases.take(kept)
    n = cases.n_samples
    origins = problem.origins(solved)
    r = np.array([situations[i].r[:n] for i in kept])
    y = np.array([stretched(np.vstack([first, found[i].y]), n) for i, first in zip(kept, origins, strict=True)])
    u = np.array([stretched(found[i].u, n) for i in kept])
    x = np.array([stretched(np.vstack([situations[i].state, found[i].x]), n) for i in kept])
    problem.plant.unwrap_in_time(y)
    status = np.zeros((len(kept), n), np.uint8)
    runs = Runs(
        r,
        problem.near_rest(y, solved),
        u,
        status,
        x[..., : problem.n_watched],
        problem.plant.dt,
        tracked=problem.channels.tracked,
        rests=problem.rests(solved),
    )
    return Plans(solved, runs, len(cases) - len(kept))
