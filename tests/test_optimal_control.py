"""Optimal plans, against Riccati's equation, bang-bang and the plants' own code."""

import math
import sys
from dataclasses import dataclass

import control
import numpy as np
import pytest
from scipy.special import erf

import fuzzyctl as fz
from fuzzyctl.analysis.score import score_of
from fuzzyctl.design.optimal_control import planner_of, plans
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Plant, respond
from fuzzyctl.plants import Boost, HDDServo, SwingUp
from fuzzyctl.task.cases import Stream
from fuzzyctl.task.problem import Problem

WEIGHTS = {"angle": 1.0, "speed": 0.1, "torque": 0.001}


@dataclass(frozen=True, kw_only=True)
class Mass(SwingUp):
    def step(self, x, u):
        return np.array([x[0] + 0.05 * x[1], x[1] + 0.05 * u[0]])


@dataclass(frozen=True, kw_only=True)
class Untraceable(Plant):
    n_states = 1

    def step(self, x, u):
        return 0.9 * x + 0.1 * erf(u)

    def output(self, x):
        return x


def solved(plant, n_cases=4, **task):
    problem = Problem.of(plant, fz.Task(**task), 0.1 if isinstance(plant, control.LTI) else None)
    found = plans(problem, problem.draw(n_cases, np.random.default_rng(0), Stream.HELD_OUT))
    return problem, found, score_of(problem, found.runs, found.cases)


def test_a_linear_plant_has_the_riccati_cost(capfd):
    plant = Mass(input_limits=(-100, 100), wrap=0.0)
    problem, found, score = solved(plant, starts={"angle": (-1, 1), "speed": (-1, 1)}, weights=WEIGHTS, duration=10)
    _, riccati, _ = control.dlqr([[1, 0.05], [0, 1]], [[0], [0.05]], np.diag([1, 0.1]), 0.001)
    assert score.column("cost") == pytest.approx([x @ riccati @ x for x in problem.states(found.cases)], rel=1e-4)
    assert capfd.readouterr() == ("", "")


def test_the_pendulum_swings_up():
    starts = {"angle": (2.5, math.pi), "speed": (-1, 1)}
    _, found, score = solved(SwingUp(), 2, starts=starts, weights=WEIGHTS, duration=10)
    assert found.n_failed == 0 and score.all_settled and np.abs(found.runs.u).max() <= 2


def test_the_disk_servo_is_near_bang_bang():
    assert solved(HDDServo(), steps=(100, 500), duration=0.02)[2].settling_ratio < 1.1


def test_a_bound_is_reached_and_kept():
    task = {"track": ["voltage"], "steps": (8, 10), "directions": (1,), "duration": 0.008}
    _, found, score = solved(Boost(), bounds={"current": (0, 5)}, **task)
    assert score.all_settled and 4.9 < found.runs.y[..., 1].max() <= 5


def test_the_plant_follows_a_plan_with_dead_time_rate_limits_and_gain():
    plant = HDDServo(delay=0.0005, rate_limits=(-4000, 4000))
    _, found, score = solved(plant, steps=(10, 50), gain=(0.8, 1.2), overshoot=1, duration=0.02)
    assert found.n_failed == 0 and score.all_settled and not score.missed
    for y, u, gain in zip(found.runs.y, found.runs.u, found.cases.gain, strict=True):
        assert respond(plant, u, gain=gain)[:20] == pytest.approx(y[:20, 0], abs=1e-3)


def test_a_formula_that_the_plant_does_not_follow_is_refused():
    problem, found, _ = solved(HDDServo(), steps=(10, 50), duration=0.02)
    formulas = planner_of(problem).formulas
    formulas._known[0] = formulas[0]._replace(numbers=1.2 * formulas[0].numbers)
    with pytest.raises(FuzzyctlError, match="does not do what its formula does"):
        plans(problem, found.cases)


def test_a_plant_that_cannot_be_traced_is_refused():
    with pytest.raises(FuzzyctlError, match=r"Untraceable cannot be traced.*another teacher"):
        solved(Untraceable(dt=0.1, input_limits=(-1, 1)), steps=(0.1, 0.2), duration=5)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "casadi", None)
    with pytest.raises(FuzzyctlError, match=r"fuzzyctl\[mpc\]"):
        solved(HDDServo(), steps=(1, 2), duration=0.02)
