"""The checks of an identified model, logs of closed loops, and how a model's quality reaches the verdict."""

import json
from pathlib import Path

import control
import numpy as np
import pandas as pd
import pytest
from conftest import full_verdict
from scipy.signal import lfilter

import fuzzyctl as fz
from fuzzyctl.controllers import PID
from fuzzyctl.design import tune
from fuzzyctl.errors import ModelWarning
from fuzzyctl.identify import NARX, NARXModel, Process, ProcessModel, Quality, excitation
from fuzzyctl.identify.dynamics._behaviour import behaviour_faults
from fuzzyctl.identify.dynamics._feedback import Feedback
from fuzzyctl.identify.dynamics.model_plots import model_plots
from fuzzyctl.identify.dynamics.recordings import Recordings
from fuzzyctl.identify.dynamics.validation import error_in_loop, free_runs, quality_of
from fuzzyctl.loop import LinearPlant, respond, trim
from fuzzyctl.task.problem import Problem

PLAIN = {"max_rules": 1, "refine": False}
STEPS = excitation.steps(1600, hold=100)
LAG = lfilter([0, 0.2], [1, -0.9], STEPS)


def arx(*poles):
    """A model of gain 2 with the given poles."""
    den, u = np.poly(poles).real, excitation.uniform(60)
    model = NARX(order=len(poles), lag=1, **PLAIN).fit(u, lfilter([0, 2 * den.sum()], den, u))
    return model.plant_.replace(bounds=((-40.0, 40.0),))


def lag(gain=2.0, **settings):
    return ProcessModel(processes=[[Process(gain, (-1 / np.log(0.9),))]], dt=1.0, **settings)


def faults(plant, y=LAG):
    log = Recordings.of(STEPS, y)
    return " ".join(quality_of(plant, log, free_runs(plant, log)).faults)


@pytest.mark.parametrize(
    ("plant", "fault"),
    [
        (lag(offsets=(0.0, 1.5)), "the log rests at"),
        (lag(-2.0), "times as far as the model"),
        (lag(0.5), "times as far as the model"),
        (arx(np.exp(0.3j), np.exp(-0.3j)), "oscillates by itself"),
        (arx(1.01), "runs away"),
    ],
)
def test_each_check_fails_a_wrong_model(plant, fault):
    assert fault in faults(plant)


def test_rules_that_run_away_only_from_a_high_output_fail():
    def model(pole_when_high):
        signals = [fz.Variable(name, (-2, 2)) for name in ("y(k-1)", "u(k-1)")]
        centres, widths = [[0, 0], [1.6 * LAG.max(), 0]], [[0.3, np.inf]] * 2
        laws = [[0.9, 0.2, 0], [pole_when_high, 0.2, 0]]
        system = fz.Sugeno.from_gaussians(signals, [fz.Variable("y(k)", (-2, 2))], centres, widths, laws)
        return NARXModel(system, 1, 1, ((-40, 40),), covered=((-2, 2),))

    log = Recordings.of(STEPS.clip(max=0.3 * STEPS.max()), LAG)
    assert "From an output of" in " ".join(behaviour_faults(model(1.2), log))
    assert "From an output of" not in " ".join(behaviour_faults(model(0.9), log))


def test_the_checks_pass_the_plant_through_noise_and_fail_it_under_disturbances():
    noise = np.random.default_rng(0).normal(size=len(LAG))
    assert not faults(lag()) and not faults(arx(0.9)) and not faults(lag(), LAG + 0.8 * noise)
    assert "misses by" in faults(lag(), LAG + lfilter([0.3], [1, -0.99], noise))


def test_a_linear_model_of_a_curved_plant_says_how_far_its_gain_varies():
    u = np.repeat(np.linspace(1, 3, 8), 200) + 0.1 * excitation.prbs(1600, hold=40)
    model = NARX(max_rules=1).fit(u, lfilter([0, 0.1], [1, -0.9], u**2 - u[0] ** 2))
    assert model.quality_.gain[0] < 0.8 and model.quality_.gain[1] > 1.2


def test_the_portrait_has_the_step_response_and_the_static_curve():
    shown = model_plots(lag(), Recordings.of(STEPS, LAG), 0)
    for response in shown.steps.values():
        np.testing.assert_allclose(response[:, 0], 2 * (1 - 0.9 ** np.arange(len(response))), atol=1e-9)
    np.testing.assert_allclose(shown.rests[:, 0], 2 * shown.levels, atol=1e-9)
    assert len(shown.seen) > 8 and np.abs(shown.seen[:, 1] - 2 * shown.seen[:, 0]).max() < 0.01
    ramp = ProcessModel(processes=[[Process(1.0, integrates=True)]], dt=1.0)
    assert np.isnan(model_plots(ramp, Recordings.of(STEPS, LAG), 0).rests[[0, -1]]).all()


def test_prediction_is_that_of_the_true_arx_model_and_sees_no_later_output():
    noise = 0.05 * np.random.default_rng(0).normal(size=len(STEPS))
    y = LAG + lfilter([1], [1, -0.9], noise)
    model = NARX(order=1, lag=1, **PLAIN).fit(STEPS, y)
    for steps in (1, 3, 200):
        expected = 0.05 * np.sqrt((1 - 0.81**steps) / (1 - 0.81))
        assert np.std((model.predict(STEPS, y, steps) - y)[200:]) == pytest.approx(expected, rel=0.12)
    changed = np.where(np.arange(len(y)) < 900, y, 0)
    before, after = (model.predict(STEPS, values, 5) for values in (y, changed))
    assert (before[:905] == after[:905]).all() and before[905] != after[905]


def closed_loop(seed, set_points=1.0, load=0.4, integrates=False, n=6000):
    """A PI controller on a gain of 2 with a lag of 15 and a dead time of 3; or on an integrator of slope 0.1."""
    rng = np.random.default_rng(seed)
    r, pole = set_points * excitation.steps(n, hold=60, seed=seed), np.exp(-1 / 15)
    drift = lfilter([load * 0.2], [1, -0.98], rng.normal(size=n))
    u, y, state, total = np.zeros(n), np.zeros(n), 0.0, 0.0
    for k in range(n):
        y[k] = state + 0.02 * rng.normal() + (0 if integrates else drift[k])
        total += (r[k] - y[k]) / 30
        u[k] = 0.8 * (r[k] - y[k] + total)
        state = state + 0.1 * (u[k - 3] + drift[k]) if integrates else pole * state + 2 * (1 - pole) * u[k - 3]
    return 40 + u, 60 + y, 60 + r


@pytest.mark.parametrize("is_logged", [True, False])
def test_under_feedback_the_gain_is_right_where_a_free_run_fit_is_misled(is_logged):
    u, y, r = closed_loop(0)
    model = NARX(max_rules=1).fit(u, y, reference=r if is_logged else None)
    assert model.plant_.processes[0][0].gain == pytest.approx(2, rel=0.1) and model.plant_.delay == pytest.approx(
        3, 0.1
    )
    assert model.quality_.in_loop and ("the reference" in model.quality_.notes[0]) == is_logged
    assert model.linear_.simulate(np.append(40, np.full(500, 41)), [60.0])[-1] - 60 < 1.6


@pytest.mark.slow
def test_an_integrator_under_feedback():
    u, y, r = closed_loop(1, integrates=True, n=2000)
    process = NARX(max_rules=1).fit(u, y, reference=r).plant_.processes[0][0]
    assert process.integrates and process.gain == pytest.approx(0.1, rel=0.05)


def test_validation_in_a_loop_fails_a_wrong_gain_and_not_the_disturbances():
    log = Recordings.of(*closed_loop(2))
    right, wrong = (
        ProcessModel(processes=[[Process(gain, (15,))]], dt=1, delay=3, offsets=(40, 60)) for gain in (2, 4)
    )
    assert error_in_loop(log, free_runs(right, log)) < 0.1 and error_in_loop(log, free_runs(wrong, log)) > 0.5


@pytest.mark.parametrize("digits", [12, 2])
def test_a_loop_that_only_disturbances_move_cannot_identify_its_plant(digits):
    u, y, _ = closed_loop(3, set_points=0, n=1500)
    with pytest.warns(ModelWarning, match="cannot identify the plant. Step the set-point"):
        NARX(max_rules=1).fit(u.round(digits), y.round(digits))


@pytest.mark.parametrize("seed", range(5))
def test_an_open_loop_is_not_taken_for_a_closed_one(seed):
    noise = lfilter([0.05], [1, -0.95], np.random.default_rng(seed).normal(size=1500))
    for u in (excitation.steps(1500, hold=5 + 20 * seed, seed=seed), excitation.chirp(1500, 400, 10 + seed)):
        assert not Feedback.of(Recordings.of(u, lfilter([0.1, 0.2], [1, -0.9], u) + noise)).present
    assert Feedback.of(Recordings.of(*closed_loop(seed, n=1500)[:2])).present


@pytest.mark.parametrize("seed", range(3))
def test_a_multisine_into_a_resonance_is_not_taken_for_feedback(seed):
    rng = np.random.default_rng(seed)
    u = np.cos(np.outer(np.arange(1200), rng.uniform(0.05, 2, 10)) + rng.uniform(0, 2 * np.pi, 10)).sum(axis=1)
    y = lfilter([0, 0.3], np.poly(0.95 * np.exp([0.7j, -0.7j])).real, u) + 0.01 * rng.normal(size=u.size)
    assert not Feedback.of(Recordings.of(u + 0.01 * rng.normal(size=u.size), y)).present


@pytest.mark.parametrize("seed", range(3))
def test_noise_into_a_plant_with_a_direct_term_is_not_taken_for_feedback(seed):
    rng = np.random.default_rng(seed)
    u = rng.uniform(size=400)
    y = lfilter([1, 0.6], [1, -0.8], u) + lfilter([0.05], [1, -0.9], rng.normal(size=u.size))
    model = NARX(max_rules=1).fit(u, y)
    assert model.quality_.passed and model.lag_ == 0 and not model.quality_.notes


@pytest.mark.parametrize("noise", [0.01, 0.3, 3.0])
@pytest.mark.parametrize("dither", [0.0, 0.3])
def test_a_proportional_controller_is_noticed_however_noisy_its_command(noise, dither):
    rng = np.random.default_rng(0)
    u, y, state = np.zeros(1000), np.zeros(1000), 0.0
    for k in range(u.size):
        y[k] = state + noise * rng.normal()
        u[k] = dither * rng.normal() - y[k]
        state = 0.9 * state + 0.2 * u[k] + 0.2 * rng.normal()
    assert Feedback.of(Recordings.of(u, y)).present


@pytest.mark.slow
def test_the_command_line_finds_the_set_point(cli):
    u, y, r = closed_loop(0, n=3000)
    pd.DataFrame({"valve": u, "level": y, "SP (cm)": r}).to_csv("loop.csv")
    status, out, _ = cli("identify", "loop.csv", "--input", "valve", "--output", "level", "--max-rules", "1")
    assert status == 0 and "validated on its answer to the reference" in out
    assert json.loads(Path("out/results.json").read_text())["quality"]["in_loop"]


SCENARIO = """plant = { file = 'model.json' }
task = { steps = [0.1, 0.3], duration = 600 }
controllers.pi = { type = 'PID', kp = 0.2, ki = 0.02 }
"""


@pytest.mark.slow
def test_the_closed_loop_log_of_the_ph_plant_fails_and_so_does_a_design_on_it(shared, cli):
    log = shared / "faults" / "logs" / "ph_closed_loop.csv"
    status, out, _ = cli("identify", str(log), "--input", "base", "--output", "pH", "--max-rules", "2", "--out", "fit")
    assert status == 1 and "closed loop" in out and "put the controller in manual" in out
    status, out, _ = cli("run", "job.toml", text=SCENARIO.replace("model.json", "fit/model.json"))
    assert status == 1 and "failed its own validation" in out


FAILED = Quality(error=0.7, method="held-out blocks", faults=("It is <b>wrong.",))


@pytest.mark.parametrize(
    ("quality", "status", "text"),
    [
        (Quality(error=0.02, method="held-out blocks"), 0, "misses by 2.0%"),
        (FAILED, 1, "failed its own validation. It is <b>wrong"),
        (Quality(error=0.02, method="held-out blocks", delay=60.0), 1, "up to 60 s longer"),
        (None, 0, "unknown quality"),
    ],
)
def test_a_model_s_quality_reaches_the_verdict(cli, quality, status, text):
    fz.save(lag(quality=quality), "model.json")
    assert fz.load("model.json").quality == quality
    found, out, _ = cli("run", "job.toml", text=SCENARIO)
    assert found == status and text in (out if quality in (None, FAILED) else full_verdict())
    assert "<b>wrong" not in Path("out/report.html").read_text()


def test_a_sweep_and_a_design_on_a_failed_model_say_so(cli):
    fz.save(lag(quality=FAILED), "model.json")
    fz.save(PID(0.2, 0.02, dt=1.0), "pi.json")
    status, out, _ = cli("sweep", "job.toml", "pi.json", "--cases", "20", text=SCENARIO)
    assert status == 1 and "Do not rely on this" in out
    with pytest.warns(ModelWarning, match="failed its own validation"):
        tune(lag(quality=FAILED, input_limits=(-3, 3)), PID, fz.Task(steps=(0.5, 1), duration=100), budget=200)


def test_a_task_takes_in_a_model_s_doubts():
    quality = Quality(error=0.1, method="held-out blocks", gain=(0.7, 1.05), delay=2.5)
    plant = trim(lag(quality=quality, delay=3.0), output=1.0)
    problem = Problem(plant, fz.Task(steps=(0.1, 0.2), gain=(0.9, 1.1), duration=100))
    assert problem.task.gain == (0.7, 1.1) and [variant.delay for variant in problem.named] == [3.0, 5.5]
    np.testing.assert_allclose(problem.rest_outputs, 1.0)
    assert Problem(plant, problem.task).task == problem.task


def test_a_model_of_the_first_release_has_no_quality():
    assert fz.load(Path(__file__).parent / "fixtures" / "v1" / "narx.json").quality is None


def test_the_held_out_rows_can_fail_a_model_that_passed_its_fit(cli):
    u = excitation.steps(800, hold=20)
    y = respond(LinearPlant.from_control(control.tf(2, [8, 1]), dt=1), np.where(np.arange(800) < 600, u, -u))
    pd.DataFrame({"u": u, "y": y}).to_csv("log.csv")
    status, out, _ = cli("identify", "log.csv", "--input", "u", "--output", "y")
    assert status == 1 and "Do not use this model. Its free run on the held-out rows" in out
    assert not fz.load("out/model.json").quality.passed
