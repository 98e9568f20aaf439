import json
from pathlib import Path

import control
import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import fuzzyctl as fz
from fuzzyctl.controllers import PID
from fuzzyctl.identify import NARX, NARXModel, excitation
from fuzzyctl.identify.dynamics._narx_training import NARXParameters, StandardRecord
from fuzzyctl.loop import LinearPlant, respond
from fuzzyctl.plants import Tank


def rmse(model, u, y):
    run = model.simulate(u, y[:50])
    assert run.shape == np.shape(y) and (run[:50] == y[:50]).all()
    return np.sqrt(np.mean((run - y)[50:] ** 2))


def arx_rmse(u, y, u_test, y_test):
    """A plain ARX model of order 5, written here."""
    rows = [[*y[k - 5 : k], *u[k - 5 : k], 1] for k in range(5, len(y))]
    theta, run = np.linalg.lstsq(np.array(rows), y[5:])[0], y_test.copy()
    for k in range(50, len(run)):
        run[k] = theta @ [*run[k - 5 : k], *u_test[k - 5 : k], 1]
    return np.sqrt(np.mean((run - y_test)[50:] ** 2))


def records(plant, low, high, hold, snr, n=1000):
    for seed in range(2):
        u = excitation.steps(n, low, high, hold=hold, seed=seed)
        yield from (u, excitation.add_noise(respond(plant, u), snr, seed=seed + 5))


@pytest.mark.parametrize(("den", "delay"), [([5, 1], 6.0), ([1, 0.4, 1], 0.0), ([3, 1, 0], 0.0)])
@pytest.mark.slow
def test_a_linear_plant_gets_one_rule_and_is_no_worse_than_arx(den, delay):
    data = list(records(LinearPlant.from_control(control.tf(2, den), dt=0.5, delay=delay), -1, 1, 6, 35))
    model = NARX(random_state=0).fit(*data[:2])
    assert model.system_.n_rules == 1 and rmse(model, *data[2:]) <= 1.1 * arx_rmse(*data)
    assert not delay or model.lag_ <= 13 < model.lag_ + model.order_ + 1


@pytest.mark.parametrize(("lag", "n_given"), [(0, 8), (1, 8), (1, 20), (6, 40)])
def test_a_run_that_starts_while_the_plant_swings_is_exact(lag, n_given):
    poles = 0.99 * np.exp(1j * np.array([0.3, 0.8, 1.4, 2.0]))
    u = np.append(0.0, excitation.uniform(600))
    y = lfilter([*np.zeros(lag), 1, 0.5, -0.3, 0.2, 0.4], np.poly([*poles, *poles.conj()]).real, u)
    model = NARX(order=8, lag=lag, max_rules=1, refine=False).fit(u[:400], y[:400])
    np.testing.assert_allclose(model.simulate(u[400:], y[400 : 400 + n_given]), y[400:], atol=1e-6)


def drifting(seed, rows):
    """Three lags under a disturbance that is far slower than they are."""
    rng = np.random.default_rng(seed)
    u = excitation.steps(rows, hold=6, seed=seed)
    y = lfilter([0, 0.02, 0.03], np.poly([0.8, 0.6, 0.4]), u) + lfilter([0.02], [1, -0.98], rng.normal(size=rows))
    return u, y + 0.01 * rng.normal(size=rows)


def test_tuning_on_a_short_record_does_not_fit_its_drift():
    ratios = []
    for seed in range(12):
        data = *drifting(seed, 250), *drifting(100 + seed, 1000)
        ratios.append(rmse(NARX(order=5, lag=1, max_rules=1).fit(*data[:2]), *data[2:]) / arx_rmse(*data))
    assert np.mean(ratios) < 1.1


def test_a_nonlinear_plant_gets_rules_and_is_a_plant_itself(tmp_path):
    data = list(records(Tank(dt=4.0), 10, 45, 15, 50))
    model = NARX(dt=4.0, max_rules=4).fit(*data[:2])
    assert model.system_.n_rules > 1 and rmse(model, *data[2:]) < 0.4 * arx_rmse(*data)
    fz.save(model.plant_, tmp_path / "model.json")
    plant, u = fz.load(tmp_path / "model.json"), np.append(np.full(30, model.plant_.u0), data[2][:200])
    y = respond(plant, u)
    assert np.ptp(y[:30]) < 1e-6
    np.testing.assert_allclose(plant.simulate(u, y[:30]), y, atol=1e-5)
    assert np.isfinite(model.simulate(1e6 * data[2], data[3][:1])).all()


def test_the_gradient_equals_finite_differences():
    rng = np.random.default_rng(0)
    record = StandardRecord(
        rng.normal(size=(60, 1)), rng.normal(size=(60, 2)), [(4, 60)], np.array([[-50.0, 50], [-50, 50]])
    )
    rows, sets = 0.05 * rng.normal(size=(3, 2, 10)), 0.3 * rng.normal(size=(2, 3, 3))
    model, counted = NARXParameters(3, 2, rng.uniform(0.5, 2, 11), np.array([0, 1, 6]), sets, rows), np.arange(60) > 10
    nudge = 1e-6 * rng.normal(size=model.vector.size)
    ahead, behind = (model.at(model.vector + h).normal_equations(record, 9, counted)[0] for h in (nudge, -nudge))
    assert 2 * model.normal_equations(record, 9, counted, True)[2] @ nudge == pytest.approx(
        (ahead - behind) / 2, rel=1e-5
    )


@pytest.mark.slow
def test_silverbox(shared):
    u, y = fz.read_log(shared / "data" / "silverbox.csv").to_numpy().T
    assert rmse(NARX().fit(u[40650:105712], y[40650:105712]), u[105712:127400], y[105712:127400]) <= 0.64e-3


@pytest.mark.slow
def test_two_inputs_and_two_outputs(shared):
    log = fz.read_log(shared / "data" / "tclab_two_heaters.csv")
    u, y = log[["q1", "q2"]], log[["t1", "t2"]]
    model = NARX(max_rules=2).fit(u, y)
    assert rmse(model, u.to_numpy(), y.to_numpy()) < 1 and "then t1(k) = " in str(model.system_)


@pytest.mark.parametrize(
    ("u", "y", "message"),
    [(np.ones(99), np.arange(99), "input 'u' is constant"), (np.arange(9), np.arange(9), "at least 40")],
)
def test_bad_records(u, y, message):
    with pytest.raises(fz.FuzzyctlError, match=message):
        NARX().fit(u, y)


PLANT = LinearPlant.from_control(control.tf(2, [5, 1]), dt=0.25, delay=0.5, input_limits=(-3, 3))


def test_from_a_log_to_a_scenario_that_leaves_its_range(cli):
    u = excitation.steps(500, hold=12)
    log = pd.DataFrame({"Time (s)": np.arange(500) * 0.25, "valve": u, "<b>level": 20 + respond(PLANT, u)})
    log.to_csv("bench.csv", sep=";", decimal=",", index=False)
    status, out, _ = cli("identify", "bench.csv", "--input", "valve", "--output", "<b>level", "--out", "fit")
    assert status == 0 and "one linear rule" in out and fz.load("fit/model.json").dt == 0.25
    scenario = "plant = { file = 'fit/model.json' }\ntask = { steps = [0.5, 1.8], duration = 60 }\n"
    status, out, _ = cli("run", "job.toml", text=scenario + "controllers.pi = { type = 'PID', kp = 1, ki = 0.2 }")
    assert status == 0 and "outside the range that the model's log covers" in out
    assert "valve" in cli("identify", "bench.csv", "--input", "pump", "--output", "valve")[2]


@pytest.mark.slow
def test_distil_the_log_of_a_pid_and_check_it_in_closed_loop(cli):
    trace = fz.simulate(
        PLANT, PID(1.5, 0.4, 0.2, b=0.7, dt=0.25, limits=(-3, 3)), excitation.steps(1200, -3, 3, hold=80)
    )
    pd.DataFrame({"t": trace.t, "r": trace.r, "y": trace.y, "u": trace.u}).to_csv("loop.csv", index=False)
    fz.save(PLANT, "plant.json")
    status, out, _ = cli("distill", "loop.csv", "--plant", "plant.json")
    results = json.loads(Path("out/results.json").read_text())
    assert status == 0 and "taken as seconds" in out and results["rules"] == 1 and results["fit"]["held_out"] > 99
    np.testing.assert_allclose(
        fz.simulate(PLANT, fz.load("out/controllers/distilled.json"), trace.r).y, trace.y, atol=0.02
    )
    fz.save(PLANT.replace(delay=4.0), "plant.json")
    status, out, _ = cli("distill", "loop.csv", "--plant", "plant.json")
    assert status == 1 and "Do not use" in out


def test_a_model_takes_any_rules(tmp_path):
    inputs = [fz.Variable.triangles(name, (0, 1), ["low", "high"]) for name in ("y(k-1)", "u(k-1)")]
    output = fz.Variable.triangles("y", (0, 1), ["low", "high"])
    system = fz.Mamdani(inputs, [output], ["always y is low"], defuzzifier="bisector")
    fz.save(NARXModel(system, 1, 1, ((0, 1),), covered=((0, 1),)), tmp_path / "model.json")
    run = fz.load(tmp_path / "model.json").simulate(np.zeros(5), [0.5])
    assert run[1:] == pytest.approx(1 - np.sqrt(0.5))  # It halves the area under a falling line.
