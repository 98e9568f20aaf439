"""Optimal plans and MPC, against Riccati's equation, bang-bang and the plants' own code."""

import json
import math
import sys
from dataclasses import dataclass, replace

import control
import numpy as np
import pytest
from scipy.special import erf
from test_teachers import energy_law

import fuzzyctl as fz
from fuzzyctl.analysis.score import score_of, score_on
from fuzzyctl.controllers import MPC, PID
from fuzzyctl.design import optimal_control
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


def test_a_band_need_not_be_a_share_of_a_step():
    assert solved(HDDServo(), steps=(10, 50), band=0, tolerance=0.1, duration=0.02)[1].n_failed == 0
    assert solved(HDDServo(), upsets=(0.01, 0.1), duration=0.02)[1].n_failed == 0


def test_the_plant_follows_a_plan_with_dead_time_rate_limits_and_gain():
    plant = HDDServo(delay=0.0005, rate_limits=(-4000, 4000))
    _, found, score = solved(plant, steps=(10, 50), gain=(0.8, 1.2), overshoot=1, duration=0.02)
    assert found.n_failed == 0 and score.all_settled and not score.missed
    for y, u, gain in zip(found.runs.y, found.runs.u, found.cases.gain, strict=True):
        assert respond(plant, u, gain=gain)[:20] == pytest.approx(y[:20, 0], abs=1e-3)


def test_a_formula_that_the_plant_does_not_follow_is_refused():
    problem, found, _ = solved(HDDServo(), steps=(10, 50), duration=0.02)
    planner = planner_of(problem)
    model = planner.model(0)
    false = replace(model, program=model.program._replace(numbers=tuple(1.2 * np.array(model.program.numbers))))
    planner.model = lambda variant: false
    with pytest.raises(FuzzyctlError, match="does not do what its formula does"):
        plans(problem, found.cases)


def test_a_plant_that_cannot_be_traced_is_refused():
    with pytest.raises(FuzzyctlError, match=r"cannot be traced.*another teacher"):
        solved(Untraceable(dt=0.1, input_limits=(-1, 1)), steps=(0.1, 0.2), duration=5)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "casadi", None)
    with pytest.raises(FuzzyctlError, match=r'pip install ".\[mpc\]"'):
        solved(HDDServo(), steps=(1, 2), duration=0.02)


def test_a_case_that_cannot_be_done_is_counted_and_left_out():
    _, found, score = solved(Mass(wrap=0.0), 8, starts={"speed": (0, 4)}, bounds={"angle": (-1, 1)}, duration=5)
    speeds = found.cases.state[:, 1]
    assert found.n_failed == 4 and len(speeds) == 4 and speeds.max() < 2 and score.all_settled  # It brakes at 2.


def test_as_a_controller_it_estimates_a_state_and_a_load_behind_a_dead_time():
    plant = fz.loop.LinearPlant.from_control(control.tf(1, [1, 1, 1]), dt=0.25, delay=0.5, input_limits=(-3, 3))
    task = fz.Task(steps=(0.5, 1), load=0.3, duration=12)
    trace = fz.simulate(plant, fz.tune(plant, MPC, task).controller, 1.0, 12, disturbance=0.3)
    assert trace.metrics().settling_time < 6 and abs(trace.y[-1] - 1) < 1e-3 and np.abs(trace.u).max() > 2


def test_as_a_controller_it_swings_up_in_a_loop_of_our_own():
    task = fz.Task(starts={"angle": (-math.pi, math.pi), "speed": (-1, 1)}, weights=WEIGHTS, duration=10)
    running = fz.tune(SwingUp(), MPC, task).controller.start()
    angle, speed = 3.0, 0.5
    for _ in range(90):
        torque = running.step(0.0, [math.remainder(angle, math.tau), speed])
        speed = min(max(speed + 0.05 * (15 * math.sin(angle) + 3 * torque), -8), 8)
        angle += 0.05 * speed
    assert abs(math.remainder(angle, math.tau)) < 0.02


def test_in_a_comparison_it_is_a_yardstick_without_a_verdict(tmp_path):
    plant = Mass(wrap=0.0)
    task = fz.Task(starts={"angle": (-1, 1), "speed": (-1, 1)}, weights=WEIGHTS, duration=6)
    result = fz.run(plant, task, budget=500, n_cases=10)
    assert list(result.table.index) == ["pid_tuned", "linear_tuned", "distilled", "mpc"]
    assert result.subject.name == "distilled" and (result.table["over_optimum"].between(1, 1.5)).all()
    folder = result.save(tmp_path)
    assert not (folder / "controllers" / "mpc.json").exists()
    assert json.loads((folder / "results.json").read_text())["yardstick"]["failed_solves"] == 0
    assert "knew the plant" in (folder / "report.html").read_text()
    assert len(result.plot().axes) == 3
    with pytest.raises(FuzzyctlError, match="beside a controller to judge"):
        fz.compare(plant, {"mpc": MPC}, task)
    assert fz.compare(plant, {"mpc": MPC, "pid": PID}, task, budget=200, n_cases=4).subject.name == "pid"


def test_the_default_teacher_is_an_optimiser_only_where_it_can_plan():
    from fuzzyctl.scenario._recipes import default_recipes

    def teacher(plant, **keys):
        return default_recipes(Problem(plant, fz.Task(duration=5, **keys)))["distilled"].teacher

    untraced = Untraceable(dt=0.1, input_limits=(-1, 1), state_names=("level",))
    assert teacher(HDDServo(dt=0.01), steps=(1, 2)) == "pd_flc"
    assert teacher(Mass(wrap=0.0), steps=(1, 2), track=["angle"], bounds={"speed": (-1, 1)}) == "mpc"
    assert teacher(untraced, steps=(0.1, 0.2), bounds={"level": (-1, 1)}) == "pd_flc"
    with pytest.raises(FuzzyctlError, match="cannot be traced"):
        teacher(untraced, starts={"level": (-0.5, 0.5)})


@dataclass(frozen=True)
class EnergyLaw(fz.Controller):
    gain: float = 1.0

    n_states = 0
    n_measurements = 2
    named_channels = SwingUp().named_channels.tracking(["angle"])

    def step(self, x, r, y):
        return x, self.gain * energy_law(r, (math.remainder(y[0], math.tau), y[1]))


def test_plans_also_start_from_a_rival_so_that_it_does_not_beat_the_optimum(monkeypatch):
    monkeypatch.setattr(optimal_control, "swings", lambda *given: [optimal_control.at_rest(*given)])
    task = fz.Task(starts={"angle": (2, 3)}, weights=WEIGHTS, duration=10, tolerance=0.05, track=["angle"])
    problem = Problem(SwingUp(), task)
    cases = problem.draw(4, np.random.default_rng(0), Stream.HELD_OUT)
    law = problem.placed(EnergyLaw(dt=0.05))
    theirs = score_on(problem, law, cases, None).column("cost")
    helped = plans(problem, cases, law)
    assert (score_of(problem, helped.runs, helped.cases).column("cost") <= theirs).all()
    misled = plans(problem, cases, law.replace(gain=0.0))
    assert misled.n_failed or (score_of(problem, misled.runs, misled.cases).column("cost") > theirs).any()


def test_the_corners_of_a_table_do_not_stop_the_solver():
    @dataclass(frozen=True, kw_only=True)
    class Kinked(Mass):
        def step(self, x, u):
            return super().step(x, [np.interp(u[0], [-2, -1, 1, 2], [-1.6, -1, 1, 1.6])])

    _, found, _ = solved(Kinked(wrap=0.0), starts={"angle": (1, 2)}, weights=WEIGHTS, duration=8, tolerance=0.05)
    assert found.n_failed == 0
