"""Models with an unmeasured stage: when they win, and that they are one plant by every way of running them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fuzzyctl as fz
from fuzzyctl.controllers import PID
from fuzzyctl.formula import Program, symbols
from fuzzyctl.identify import NARX, TwoStageModel
from fuzzyctl.loop import respond

NOISE = 0.15


def record(seed, rows=800, full=0.6, dead=0):
    """Two lags in series, of which the first stops at `full`."""
    rng = np.random.default_rng(seed)
    u, y = rng.uniform(0, 1, rows // 25).repeat(25), np.empty(rows)
    upper = lower = 0.5
    for k in range(rows):
        y[k] = lower
        lower += 0.05 * (upper - lower)
        upper = min(upper + 0.1 * (u[max(k - dead, 0)] - upper), full)
    return 10 + 5 * u, 40 - 30 * y + rng.normal(0, NOISE, rows)


def rmse(model, u, y):
    return np.sqrt(np.mean((model.simulate(u, y[:50]) - y)[50:] ** 2))


@pytest.fixture(scope="module")
def model():
    return NARX(dt=0.5).fit(*record(0, dead=12))


def test_a_limit_inside_the_plant_is_found_behind_a_dead_time(model):
    assert isinstance(model.plant_, TwoStageModel) and model.quality_.passed and model.lag_ == 13
    fresh = record(1, dead=12)
    assert rmse(model, *fresh) < 1.5 * NOISE < rmse(model.linear_, *fresh) / 2


@pytest.mark.parametrize("seed", range(3))
def test_a_linear_plant_keeps_one_rule(seed):
    assert NARX().fit(*record(seed, full=np.inf, dead=12 * seed)).system_.n_rules == 1


def test_max_rules_is_kept():
    assert NARX(max_rules=3).fit(*record(0)).system_.n_rules <= 3


def test_several_recordings_start_in_their_own_states():
    parts = [record(seed, 400) for seed in (2, 3)]
    model = NARX().fit([u[30:] for u, _ in parts], [y[30:] for _, y in parts])
    assert isinstance(model.plant_, TwoStageModel) and rmse(model, *record(1)) < 1.5 * NOISE


def test_the_saved_plant_runs_in_a_loop_as_it_does_alone(model, tmp_path):
    fz.save(model.plant_, tmp_path / "model.json")
    plant = fz.load(tmp_path / "model.json")
    assert plant == model.plant_
    u = np.append(np.full(100, plant.u0[0]), record(1)[0])
    y = respond(plant, u)
    assert np.ptp(y[:100]) < 1e-6
    np.testing.assert_allclose(plant.simulate(u, y[:50]), y, atol=1e-4)


def test_the_formula_is_the_kernel(model):
    plant, signals = model.plant_, symbols(3)
    program = Program.of(signals, plant.formula(signals[:2], signals[2:]))
    for point in np.random.default_rng(0).uniform((10, 20, 10), (15, 40, 15), (20, 3)):
        state = plant.step(point[:2], point[2:])
        np.testing.assert_allclose([value.number for value in program(point)], [*state, *plant.output(state)])


def test_a_pid_can_be_tuned_on_it(model):
    task = fz.Task(steps=(0.5, 2), duration=200, margin=0.3)
    assert fz.evaluate(model.plant_, fz.tune(model.plant_, PID, task, budget=2000).controller, task).all_settled


def test_other_rules_are_refused(model):
    with pytest.raises(fz.FuzzyctlError, match="needs Gaussian Sugeno rules"):
        model.plant_.replace(system=model.linear_.system)


@pytest.mark.slow
def test_the_command_reports_it_under_the_logs_names(cli):
    u, y = record(0, 1100)
    pd.DataFrame({"t": np.arange(u.size), "pump": u, "stage": y}).to_csv("log.csv", index=False)
    assert cli("identify", "log.csv", "--input", "pump", "--output", "stage", "--out", "model")[0] == 0
    assert fz.load("model/model.json").signal_names() == (["stage"], ["pump"])
    assert json.loads(Path("model/results.json").read_text())["rules"] == 4
    assert "a stage that is not measured" in Path("model/report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_cascaded_tanks(shared):
    train, test = (fz.read_log(shared / "data" / f"cascaded_tanks_{part}.csv") for part in ("train", "test"))
    assert rmse(NARX().fit(train.u, train.y), test.u.to_numpy(), test.y.to_numpy()) <= 0.41
