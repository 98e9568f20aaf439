"""Tasks from a start, and the quadratic cost, against closed forms and plain loops."""

import math
from dataclasses import dataclass

import control
import numpy as np
import pytest

import fuzzyctl as fz
from fuzzyctl.controllers import PID, MultiPID
from fuzzyctl.design import LinearRule
from fuzzyctl.design._batch_simulation import EngineSimulator, VectorSimulator
from fuzzyctl.design._cost import task_objective
from fuzzyctl.design._family import Candidates, Family
from fuzzyctl.design._search import search_context
from fuzzyctl.loop import LinearPlant
from fuzzyctl.plants import CartPole
from fuzzyctl.task.cases import Stream
from fuzzyctl.task.problem import Problem

DT = 0.1
A = np.array([[1, DT], [0, 1]])
B = np.array([[DT**2 / 2], [DT]])
NAMES = {"state_names": ("place", "speed"), "output_names": ("place", "speed"), "input_names": ("push",)}
MASS = LinearPlant([[0, 1], [0, 0]], [[0], [1]], np.eye(2), dt=DT, **NAMES)
BOX = {"place": (-1, 1), "speed": (-0.5, 0.5)}
WEIGHTS = {"place": 1.0, "speed": 0.2, "push": 0.1}


@dataclass(frozen=True, kw_only=True)
class Shaft(fz.ODEPlant):
    """It turns freely, and its encoder wraps."""

    dt: float = DT
    wrap: float = math.tau
    input_limits: tuple = (-2, 2)
    state_names: tuple = ("angle", "speed")

    n_states = 2

    def derivative(self, x, u):
        return [x[1], u[0] - 0.1 * x[1]]

    def output(self, x):
        return x[0]


def test_the_cost_of_a_start_is_that_of_the_riccati_equation_and_tuning_finds_it():
    _, riccati, _ = control.dlqr(A, B, np.diag([1, 0.2]), 0.1)
    task = fz.Task(starts=BOX, weights=WEIGHTS, duration=10)
    score = fz.evaluate(MASS, fz.tune(MASS, LinearRule, task, budget=3000).controller, task, n_cases=50)
    x = np.column_stack([score.column("start_place"), score.column("start_speed")])
    optimum = np.einsum("ci,ij,cj->c", x, riccati, x)
    assert np.abs(x).max(axis=0) == pytest.approx([1, 0.5], abs=0.05) and score.all_settled
    assert (score.column("cost") >= optimum * (1 - 1e-6)).all()
    assert score.mean_cost == score.slowness == pytest.approx(optimum.mean(), rel=0.01)


def plain_shaft(law, angle, speed, n):
    running = law.start()
    rows = []
    for _ in range(n):
        reading = math.remainder(angle, math.tau)
        u = min(max(running.step(0.0, reading), -2), 2)
        rows.append((reading, speed, u))
        for _ in range(200):
            change = DT / 200 * (u - 0.1 * speed)
            angle += DT / 200 * (speed + change / 2)
            speed += change
    return np.array(rows)


SPINNING = fz.Task(starts={"angle": (-3, 3), "speed": (-8, 8)}, weights={"y": 1, "speed": 0.1, "u": 0.01}, duration=20)
PD = PID(2.0, kd=2.5, dt=DT)


def test_any_turn_is_as_good_as_another_and_a_state_may_have_a_weight():
    score = fz.evaluate(Shaft(), PD, SPINNING, n_cases=5)
    assert score.all_settled and score.column("start_speed").max() > 4  # It cannot stop within a turn.
    law = PD.replace(wrap=math.tau, limits=(-2, 2))
    for angle, speed, cost in zip(*map(score.column, ("start_angle", "start_speed", "cost")), strict=True):
        assert cost == pytest.approx((plain_shaft(law, angle, speed, 200) ** 2 @ [1, 0.1, 0.01]).sum(), rel=2e-3)


def test_both_simulators_of_the_search_agree_among_other_kinds_of_case():
    task = fz.Task(
        starts=SPINNING.starts, steps=(0.5, 2), upsets=(0.1, 0.2), gain=(0.8, 1.2), duration=20, tolerance=0.01
    )
    for own in (task, SPINNING):
        problem = Problem(Shaft(delay=0.05), own)
        objective = task_objective(problem)
        family = Family(PID.search_space(problem.scales), problem.plant)
        cases = problem.draw(12, np.random.default_rng(0), Stream.DESIGN)
        candidates = Candidates(family, family.starts[-3:])
        lanes = VectorSimulator(search_context(problem).plants, family, objective.figures, 0.0).prepare(cases)
        engine = EngineSimulator(problem, family, objective.figures, 0.0).prepare(cases)
        counts = [figure.__name__ != "overshoot" for figure in objective.figures]
        np.testing.assert_allclose(
            lanes(candidates, False)[:, counts], engine(candidates, False)[:, counts], 2e-2, 1e-3
        )


def test_a_start_that_fails_is_named_and_can_be_run_again():
    task = fz.Task(starts={"angle": (-1, 1), "speed": (-1, 3)}, duration=20, settling_time=5)
    verdict = fz.assess(Shaft(), PD, task, n_cases=20)
    (missed,) = verdict.unmet
    assert "a start from angle = " in missed.finding
    case = verdict.robustness.stress.worst
    assert case.starts["speed"] > 2 and case.trace(PD).y[0] == case.starts["angle"]
    assert verdict.proof.status != "proved"
    assert fz.assess(Shaft(), PD, fz.Task(starts=task.starts, duration=20, settling_time=12), n_cases=20).passed


def test_a_pole_that_hangs_still_has_not_come_to_rest():
    """The cart's position, which alone is tracked, is at its reference all along."""
    plant = CartPole(state_names=("position", "angle"), wrap=(0, math.tau))
    names = {"output_names": plant.output_names, "input_names": plant.input_names, "track": ("position",)}
    idle = MultiPID((("position",),), [PID(0.0, dt=0.02)], dt=0.02, **names)
    task = fz.Task(starts={"angle": (3.1415, 3.1416)}, tolerance=0.1, duration=2)
    assert not fz.evaluate(plant, idle, task, n_cases=4).column("settled").any()


def test_a_sweep_draws_starts_and_tells_them():
    task = fz.Task(starts={"angle": (-1, 1), "speed": (-1, 3)}, duration=20)
    result = fz.sweep(Shaft(), PD, task, spec=fz.Spec(settling_time=5), cases=60)
    assert 0 < result.passed < 60
    assert result.worst[0]["start_speed"] > 2


@pytest.mark.parametrize(
    ("plant", "keys", "words"),
    [
        (MASS, {"starts": {"plase": (-1, 1)}}, "place"),
        (MASS.replace(state_names=()), {"starts": BOX}, "give it state_names"),
        (MASS, {"starts": {"place": (1, -1)}}, "the start of place"),
        (MASS, {"starts": BOX, "weights": {"posh": 1}}, "push"),
        (MASS, {"starts": BOX, "weights": {"push": -1}}, "the weight of push"),
        (MASS, {"starts": BOX, "weights": {"push": 0}}, "all weights are 0"),
        (MASS, {"starts": BOX, "bounds": {"speed": (-0.4, 0.4)}}, "speed may start outside its bounds"),
        (MASS, {"starts": {"place": (0, 0)}}, "no tracked output moves"),
    ],
)
def test_bad_starts_and_weights(plant, keys, words):
    with pytest.raises(fz.FuzzyctlError, match=words):
        Problem(plant, fz.Task(duration=10, **keys))
