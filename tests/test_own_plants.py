"""Plants that users bring: in plain Python, from python-control, in their own module, or installed."""

import math
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import control
import numpy as np
import pytest
from conftest import ROOT

import fuzzyctl as fz
from fuzzyctl.controllers import PDFLC, PID
from fuzzyctl.errors import ImpossibleTaskError
from fuzzyctl.loop import LinearPlant, respond, trim
from fuzzyctl.loop.nlsys import ControlPlant
from fuzzyctl.loop.tracing import traced
from fuzzyctl.plants import InvertedPendulum, Tank
from fuzzyctl.task.problem import Problem


@dataclass(frozen=True)
class Lag(fz.ODEPlant):
    tau: float = 2.0
    n_states = 1

    def derivative(self, x, u):
        return (u - x) / self.tau

    def output(self, x):
        return x[0]


@dataclass(frozen=True)
class Awkward(fz.Plant):
    n_states = 2

    def step(self, x, u):
        push, following = float(np.clip(u[0], -0.5, 0.7)), np.zeros(2)
        if abs(push) < 0.1:
            push = 0.0
        following[0] = 0.9 * x[0] + math.tanh(push) - 0.01 * np.sign(x[0]) + math.copysign(0.01, x[1])
        following[1] = max(0.5 * x[1] + np.exp(-(x[0] ** 2)), 0.6) ** 0.5
        return following

    def output(self, x):
        return np.array([1.0, -0.1]) @ x


def pendulum(t, x, u, params):
    return np.array([x[1], u[0] - params["g"] * np.sin(x[0]) - x[1]])


NLSYS = control.nlsys(pendulum, lambda t, x, u, params: x[0], inputs=1, outputs=1, states=2, params={"g": 4.0})


@pytest.mark.parametrize(("tau", "delay"), [(2.0, 0.0), (2.0, 0.73), (0.01, 0.2)])
def test_an_ode_with_any_dead_time_equals_its_closed_form(tau, delay):
    t = np.arange(30) * 0.5
    expected = 1 - np.exp(-np.maximum(t - delay, 0) / tau)
    np.testing.assert_allclose(respond(Lag(tau, dt=0.5, delay=delay), np.ones(30)), expected, atol=1e-7)


@pytest.mark.parametrize(
    "plant",
    [Lag(dt=0.5, delay=0.73), Awkward(dt=1), Tank(), InvertedPendulum(), ControlPlant.from_control(NLSYS, dt=0.1)],
    ids=lambda plant: type(plant).__name__,
)
def test_plain_python_is_compiled_and_gives_the_same_response(plant):
    fast, u = traced(plant), plant.rest_input() + np.random.default_rng(0).uniform(-1, 1, 150)
    assert fast.kernel is not None
    np.testing.assert_allclose(respond(fast, u), respond(plant, u), rtol=1e-7, atol=1e-9)
    assert math.sqrt.__module__ == "math" and "float" not in globals()


def test_a_plant_that_cannot_be_recorded_still_works():
    @dataclass(frozen=True)
    class Table(Lag):
        def derivative(self, x, u):
            return np.median([-2, 2 * u[0].item(), 1]) - x

    plant, task = Table(dt=0.5, input_limits=(-1, 1)), fz.Task(steps=(0.3, 0.6), duration=10)
    assert traced(plant) is plant
    assert fz.evaluate(plant, PID(0.5, 0.7, dt=0.5), task, n_cases=5).all_settled


def test_trim():
    assert trim(Tank(), output=1.0).u0 == pytest.approx([40])
    assert trim(Tank(), input=20).x0 == pytest.approx([0.25, 20])
    assert trim(InvertedPendulum(), output=0.5).u0 == pytest.approx([-0.5 * 9.81 * 0.4 * math.sin(0.5)])


def test_one_sided_limits_allow_one_direction_and_impossible_tasks_say_why():
    heater = LinearPlant.from_control(control.tf(0.5, [100, 1]), dt=5, input_limits=(0, 100), offsets=(0, 20))
    assert Problem(heater, fz.Task(steps=(5, 30), duration=1000)).task.directions == (1,)
    with pytest.raises(ImpossibleTaskError, match=r"to hold a step of 60 .* command of 120"):
        Problem(heater, fz.Task(steps=(5, 60), duration=1000))
    with pytest.raises(ImpossibleTaskError, match=r"moves the output by only 19\.67 within 50 s"):
        Problem(heater, fz.Task(steps=(5, 30), duration=50))


@pytest.mark.parametrize(
    ("system", "dt", "limits", "more", "steps", "load", "duration"),
    [
        (control.tf(-3e5, [1, 1e5]), 1e-6, (-4, 4), {"delay": 1.5e-6}, (0.5, 5), 0.4, 1e-4),
        (control.tf(1, [1, -1]), 0.05, (-5, 5), {}, (0.2, 2), 0.3, 4),
        (control.tf(2, [3600, 1]), 200, (0, 100), {"offsets": (30, 80)}, (2, 40), 5, 20_000),
    ],
    ids=["fast and reverse-acting", "unstable", "slow with an operating point"],
)
@pytest.mark.slow
def test_design_scales_itself_and_leaves_no_offset(system, dt, limits, more, steps, load, duration):
    plant = LinearPlant.from_control(system, dt=dt, input_limits=limits, **more)
    task = fz.Task(steps=steps, gain=(0.9, 1.1), load=load, duration=duration)
    pid = fz.evaluate(plant, fz.tune(plant, PID, task, budget=3000).controller, task, n_cases=100)
    teacher = fz.tune(plant, PDFLC, task, budget=1000).controller
    score = fz.distill(plant, teacher, task, n_cases=100, budget=6000).scores["refined"]
    assert score.all_settled and pid.all_settled and score.summary()["worst_offset"] < 0.1
    assert score.slowness <= 1.1 * pid.slowness


def test_noise_in_the_task_calms_the_command():
    plant = LinearPlant.from_control(control.tf(1, [4, 1]), dt=0.1, input_limits=(-5, 5))
    noisy = fz.Task(steps=(1, 2), noise=0.004, chatter=0.005, duration=10)
    blind, aware = (
        fz.tune(plant, PID, task, budget=1500).controller for task in (fz.Task(steps=(1, 2), duration=10), noisy)
    )
    assert fz.evaluate(plant, aware, noisy).chatter.mean() < 0.006 < fz.evaluate(plant, blind, noisy).chatter.mean()


@pytest.mark.parametrize("role", ["du", "ki"])
def test_fuzzy_pi_forms_equal_a_pi_and_do_not_wind_up(role):
    plant, limits = LinearPlant.from_control(control.tf(1, [1, 1]), dt=0.05), {"dt": 0.05, "limits": (-1.2, 1.2)}
    rule = "always du = 0.25*e" if role == "du" else "always ki = 5"
    law = fz.FuzzyController(
        fz.Sugeno([fz.Variable("e", (-9, 9))], [fz.Variable(role, (0, 9))], [rule]), kp=3, **limits
    )
    ours, pi = (fz.simulate(plant, c, 1.0, 10, disturbance=0.1) for c in (law, PID(3, 5, **limits)))
    np.testing.assert_allclose(ours.u, pi.u, atol=1e-12)
    assert ours.metrics().overshoot < 5


MODULE = """
from dataclasses import dataclass
import fuzzyctl as fz

@dataclass(frozen=True)
class Mine(fz.ODEPlant):
    tau: float = 1.0
    n_states = 1
    def derivative(self, x, u):
        return (u[0] - x[0] ** 3 - x[0]) / self.tau
    def output(self, x):
        return x[0]
"""
SCENARIO = """
plant = {{ type = "{}", tau = 2, dt = 0.1, operating_point = {{ output = 1 }} }}
task = {{ steps = [0.2, 0.5], duration = 20 }}
design = {{ held_out = 10 }}
controllers.pi = {{ type = "PID", kp = 3, ki = 4 }}
"""


def test_a_plant_in_the_users_module_and_an_error_in_it(cli):
    Path("good_plant.py").write_text(MODULE)
    Path("bad_plant.py").write_text(MODULE.replace("self.tau\n", "self.tua\n"))
    assert cli("run", "job.toml", text=SCENARIO.format("good_plant:Mine"))[0] == 0
    assert fz.load("out/controllers/pi.json").bias == pytest.approx(2)
    status, _, err = cli("run", "job.toml", text=SCENARIO.format("bad_plant:Mine"))
    assert status == 2 and "bad_plant.py, line 10, in derivative: AttributeError" in err and "Traceback" not in err
    assert "cannot import 'absent'" in cli("run", "job.toml", text=SCENARIO.format("absent:Mine"))[2]


def test_new_writes_a_scenario_and_never_replaces_one(cli):
    assert cli("new")[0] == 0 and "[task]" in Path("scenario.toml").read_text()
    assert cli("new")[0] == 2


@pytest.mark.slow
def test_an_installed_plugin_is_found(tmp_path):
    source = ROOT / "examples" / "plugin"
    copy = shutil.copytree(source, tmp_path / "source")
    install = [
        "-m",
        "pip",
        "install",
        "-q",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--target",
        tmp_path / "site",
        copy,
    ]
    subprocess.run([sys.executable, *install], check=True)
    env = os.environ | {"PYTHONPATH": f"{tmp_path / 'site'}{os.pathsep}{ROOT}"}
    run = subprocess.run(
        [sys.executable, "-m", "fuzzyctl", "run", "cart"], cwd=tmp_path, env=env, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert '"type": "PD"' in (tmp_path / "out" / "controllers" / "pd.json").read_text()
