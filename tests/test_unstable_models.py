"""Unstable plants and double integrators, from the log of a closed loop."""

import json
from pathlib import Path

import control
import numpy as np
import pandas as pd
import pytest

import fuzzyctl as fz
from fuzzyctl.errors import ModelWarning
from fuzzyctl.identify import NARX, Process, ProcessModel, excitation
from fuzzyctl.identify.dynamics.recordings import Recordings
from fuzzyctl.identify.dynamics.validation import loop_error
from fuzzyctl.loop import LinearPlant, respond

DT = 0.1
FORMS = [
    (Process(2, (2,), unstable=True), [2], [2, -1], "2 / (2 s - 1)"),
    (Process(-2, (3, 0.5), unstable=True, lead=1), [-2, -2], [1.5, 2.5, -1], "-2 (1 s + 1) / ((3 s - 1)(0.5 s + 1))"),
    (Process(2, (2, 2), unstable=True), [0.5], [1, 0, -0.25], "0.5 / (s^2 - 0.25)"),
    (Process(0.5, integrates=True, double=True), [0.5], [1, 0, 0], "0.5 / s^2"),
]


def loop(num, den, kd, set_points=1.0, load=0.01, rows=600):
    """Under a PD controller, with sensor noise and a load that drifts."""
    rng = np.random.default_rng(0)
    plant = control.c2d(control.ss(control.tf(num, den)), DT)
    r = set_points * excitation.steps(rows, hold=50)
    u, y = np.zeros((2, rows))
    x = np.zeros(plant.nstates)
    drift = 0.0
    for k in range(rows):
        y[k] = plant.C[0] @ x + 0.002 * rng.normal()
        u[k] = 2 * (r[k] - y[k]) - kd * (y[k] - y[max(k - 1, 0)]) / DT
        drift = 0.95 * drift + load * rng.normal()
        x = plant.A @ x + plant.B[:, 0] * (u[k] + drift)
    return 30 + u, 10 + y, 10 + r


@pytest.mark.parametrize(("process", "num", "den", "text"), FORMS)
def test_each_form_is_its_transfer_function(process, num, den, text, tmp_path):
    u = np.append(np.zeros(10), excitation.steps(70, hold=7))
    y = 20 + respond(LinearPlant.from_control(control.tf(num, den), dt=DT, delay=0.13), u)
    plant = ProcessModel(processes=[[process]], dt=DT, delay=0.13, offsets=(3.0, 20.0))
    np.testing.assert_allclose(respond(plant, 3 + u), y, atol=1e-8)
    for first in (1, 30):
        np.testing.assert_allclose(plant.simulate(3 + u, y[:first]), y, atol=1e-6)
    fz.save(plant, tmp_path / "model.json")
    assert fz.load(tmp_path / "model.json") == plant and process.written() == text


@pytest.mark.parametrize("settings", [{"integrates": True, "unstable": True}, {"lags": (1,), "double": True}])
def test_an_impossible_form(settings):
    with pytest.raises(fz.FuzzyctlError, match="integrat"):
        Process(1.0, **settings)


def test_the_command_line_finds_an_unstable_pole_and_judges_it_by_prediction(cli):
    u, y, r = loop([2], [2, -1], kd=0)
    pd.DataFrame({"t (s)": DT * np.arange(len(u)), "r": r, "u": u, "y": y}).to_csv("loop.csv", index=False)
    status, out, _ = cli("identify", "loop.csv", "--input", "u", "--output", "y")
    assert status == 0 and "prediction 10 samples ahead" in out and "free run" not in out
    model = fz.load("out/model.json")
    process = model.processes[0][0]
    assert process.unstable and (process.gain, *process.lags) == pytest.approx((2, 2), rel=0.05)
    errors = json.loads(Path("out/results.json").read_text())["prediction"]["rmse"]
    assert errors["NARX"]["y"] < errors["last reading"]["y"] / 4
    wrong = model.replace(processes=[[Process(4, (2,), unstable=True)]])
    log = Recordings.of(u, y, r)
    assert loop_error(model, log) < 0.1 and loop_error(wrong, log) > 0.5


@pytest.mark.parametrize(("expected", "num", "den", "_"), FORMS[2:])
def test_a_pendulum_and_a_double_integrator(expected, num, den, _):
    u, y, r = loop(num, den, kd=3)
    model = NARX(dt=DT, max_rules=1).fit(u, y, reference=r)
    process = model.plant_.processes[0][0]
    assert (process.unstable, process.double) == (expected.unstable, expected.double)
    assert (process.gain, *process.lags) == pytest.approx((expected.gain, *expected.lags), rel=0.1)
    changed = np.where(np.arange(len(y)) < 400, y, 0)
    before, after = (model.predict(u, values, 5) for values in (y, changed))
    assert np.std(before - y) < 0.02 and np.abs(before - after)[:405].max() < 1e-9 < abs(before - after)[405]


def test_an_unstable_loop_that_cannot_be_identified_is_not_sent_to_manual():
    u, y, _ = loop([2], [2, -1], kd=0, set_points=0, rows=280)
    with pytest.warns(ModelWarning, match="Step the set-point") as caught:
        NARX(dt=DT, max_rules=1).fit(u, y)
    assert "manual" not in str(caught[0].message) and "open loop" not in str(caught[0].message)


@pytest.mark.slow
def test_a_free_run_that_misses_widely_is_explained(cli):
    u, y, r = loop([1], [1, 0], kd=0, load=0.1, rows=380)
    pd.DataFrame({"r": r, "u": u, "y": y}).to_csv("loop.csv")
    status, out, _ = cli("identify", "loop.csv", "--input", "u", "--output", "y", "--max-rules", "1")
    assert status == 0 and "That is no measure of this model" in out and fz.load("out/model.json").integrates
