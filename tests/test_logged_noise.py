"""A log's noise and resolution reach the design on its model."""

import json
from pathlib import Path

import control
import numpy as np
import pandas as pd
import pytest
from samples import FIXTURES

import fuzzyctl as fz
from fuzzyctl.controllers import PID
from fuzzyctl.identify import NARX, Quality
from fuzzyctl.loop import LinearPlant, respond
from fuzzyctl.task.problem import Problem

OVEN = LinearPlant.from_control(control.tf(0.8, [400, 50, 1]), dt=2.0, delay=4.0, input_limits=(-50, 50))
NOISE = 0.1
RESOLUTION = 0.25
DEVIATION = np.sqrt(NOISE**2 + RESOLUTION**2 / 12)
STEPS = {"steps": (2, 10), "duration": 300}
TASK = """
[task]
steps = [2, 10]
duration = 300
[controllers.mine]
type = "PID"
kp = 1.5
ki = 0.03
"""


def logged(noise=NOISE, resolution=RESOLUTION):
    rng = np.random.default_rng(0)
    u = np.repeat(rng.uniform(-30, 30, 20), 40)
    y = respond(OVEN, u) + rng.normal(0, noise, u.size)
    return u, resolution * np.round(y / resolution) if resolution else y


@pytest.fixture(scope="module")
def model():
    return NARX(dt=2.0, max_rules=1).fit(*logged()).plant_


@pytest.mark.parametrize(("noise", "resolution"), [(0, 0), (0.1, 0), (0, 0.5), (0.1, 0.25), (0.05, 0.3223)])
@pytest.mark.parametrize("structure", [{}, {"order": 2, "lag": 3}], ids=["process", "ARX"])
def test_a_model_knows_its_sensor(noise, resolution, structure):
    u, y = logged(noise, resolution)
    quality = NARX(dt=2.0, max_rules=1, **structure).fit(u, y.round(2) if resolution else y).quality_
    assert quality.resolution == pytest.approx([resolution], rel=0.02)
    # From 800 rows a deviation is known to about 4%. Rounding adds to the doubt.
    assert quality.noise == pytest.approx([noise], rel=0.12, abs=0.1 * resolution)


def test_a_saved_model_gives_a_task_its_noise_and_room_for_it(model, tmp_path):
    fz.save(model, tmp_path / "model.json")
    task = Problem(fz.load(tmp_path / "model.json"), fz.Task(**STEPS)).task
    assert task.noise == pytest.approx(DEVIATION, rel=0.1)
    assert task.tolerance == pytest.approx(3 * task.noise)


@pytest.mark.parametrize("own", [{"noise": 0}, {"noise": 0.01}, {"tolerance": 0.5}])
def test_a_tasks_own_values_win(model, own):
    task = Problem(model, fz.Task(**STEPS, **own)).task
    assert task.noise == pytest.approx(own.get("noise", DEVIATION), rel=0.1)
    assert task.tolerance == own.get("tolerance", 0)


def test_rounding_is_not_counted_twice(model):
    task = Problem(model, fz.Task(**STEPS, timing=fz.Timing(quantum=RESOLUTION))).task
    assert task.noise == model.quality.noise[0]


def test_steps_hardly_above_the_noise_are_not_refused(model):
    assert fz.evaluate(model, PID(1.0, 0.02, dt=2.0), fz.Task(steps=(0.3, 1), duration=400), n_cases=20).all_settled


def test_a_design_on_the_model_spares_the_true_valve(model):
    def travel(task):
        law = fz.tune(model, PID, task).controller
        trace = fz.simulate(OVEN, law, 5.1, 600, noise=NOISE, timing=fz.Timing(quantum=RESOLUTION))
        return np.abs(np.diff(trace.u)).sum()

    assert travel(fz.Task(**STEPS)) < travel(fz.Task(**STEPS, noise=0)) / 4


@pytest.mark.parametrize(
    "plant", ['file = "model.json"', 'log = { file = "log.csv", inputs = ["u"], outputs = ["y"] }']
)
@pytest.mark.slow
def test_a_scenario_passes_and_says_what_it_took(cli, model, plant):
    u, y = logged()
    pd.DataFrame({"t": 2.0 * np.arange(u.size), "u": u, "y": y}).to_csv("log.csv", index=False)
    fz.save(model, "model.json")
    assert cli("run", "job.toml", text=f"[plant]\n{plant}{TASK}")[0] == 0
    verdict = " ".join(json.loads(Path("out/results.json").read_text())["verdict"])
    assert "resolution of 0.25. From it the task takes noise = 0.1" in verdict and "tolerance of 0.3" in verdict


def test_a_model_that_was_saved_without_its_noise_gives_none():
    model = fz.load(FIXTURES / "v2" / "process_model.json")
    assert model.quality.noise == ()
    assert Problem(model, fz.Task(steps=(0.01, 0.02), duration=200 * model.dt)).task.noise == 0


@pytest.mark.parametrize("sensor", [{"noise": (0.1,)}, {"noise": (-1.0,), "resolution": (0.0,)}])
def test_a_bad_sensor_is_refused(sensor):
    with pytest.raises(fz.FuzzyctlError, match="noise"):
        Quality(error=0.1, method="", **sensor)
