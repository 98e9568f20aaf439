"""False readings are left out and named, and a plant's own fast transients stay."""

import json
from pathlib import Path

import control
import numpy as np
import pandas as pd
import pytest

import fuzzyctl as fz
from fuzzyctl.design import imitate
from fuzzyctl.identify import NARX, excitation
from fuzzyctl.identify.dynamics.bad_samples import screened
from fuzzyctl.identify.dynamics.recordings import Recordings
from fuzzyctl.loop import LinearPlant, respond
from fuzzyctl.scenario._job import Job, silent
from fuzzyctl.scenario._log_files import PlantLog

LOGS = Path(__file__).parent / "fixtures" / "dirty_logs"
STEP = np.where(np.arange(300) < 30, 0.0, 1.0)
STEPS = np.append(np.zeros(20), excitation.steps(880, hold=40))


def measured(num, den, u, delay=4.0, noise=0.002):
    y = respond(LinearPlant.from_control(control.tf(num, den), dt=1.0, delay=delay), u)
    return 25 + y + noise * np.ptp(y) * np.random.default_rng(0).normal(size=len(y))


def left_out(u, y):
    return np.flatnonzero(screened(Recordings.of(u, y), 1.0).recordings.missing).tolist()


@pytest.mark.slow
def test_the_command_line_leaves_out_a_burst_at_the_step(cli):
    status, out, _ = cli("identify", str(LOGS / "start_burst.csv"), "--input", "u", "--output", "y")
    process = fz.load("out/model.json").processes[0][0]
    assert status == 0 and "rows 102-103 (16 at 2.02 s)" in " ".join(out.split())
    assert process.gain == pytest.approx(0.044, rel=0.01)
    assert process.lags == pytest.approx((0.06,), rel=0.2)  # The false readings hide half of the rise.
    results = json.loads(Path("out/results.json").read_text())
    assert results["missing"] == {"y": [101, 102]} and results["rmse"]["NARX"]["y"] < 0.15
    assert "Crosses stand where" in Path("out/report.html").read_text()
    assert np.flatnonzero(pd.read_csv("out/traces.csv").y.isna()).tolist() == [101, 102]


@pytest.mark.parametrize(
    ("rows", "values"),
    [
        ([0], 85.0),
        ([35, 36, 299], [0.0, 90.0, 1e30]),
        (range(230, 300), -999.0),
        (range(100, 108), 60 + 9 * np.sin(np.arange(8))),
    ],
    ids=["first", "spikes", "stuck to the end", "burst"],
)
def test_false_readings_are_found(rows, values):
    y = measured(20, [30, 1], STEP)
    y[list(rows)] = values
    assert left_out(STEP, y) == list(rows)


def test_a_burst_on_a_moving_output_shows_against_the_model():
    y = measured(2, [25, 1], STEPS)
    y[400:425] += 0.2 * np.ptp(y)
    assert left_out(STEPS, y) == list(range(400, 425))


@pytest.mark.parametrize(
    ("num", "den", "u", "noise"),
    [
        ([12, 1], [0.12, 0.7, 1], STEP, 0.002),
        ([2], [0.2, 1], STEP - np.roll(STEP, 2).clip(max=STEP), 0.002),
        ([2], [0.1, 1], STEP, 0.0),
        ([1], [0.6, 0.2, 1], STEP, 0.002),
        ([30, 6, 1], np.polymul([0.06, 0.5, 1], [20, 1]), STEPS, 0.002),
    ],
    ids=["a lead", "a pulse", "a jump", "ringing", "after each step"],
)
def test_a_real_fast_transient_stays_while_a_spike_goes(num, den, u, noise):
    y = measured(num, den, u, noise=noise)
    y[205] -= 50 * np.ptp(y)
    assert left_out(u, y) == [205]


def test_an_error_value_in_the_input_is_left_out_and_a_real_pulse_is_not():
    u = STEP.copy()
    u[150] = -999
    assert "reading(s) of u" in screened(Recordings.of(u, measured(20, [30, 1], STEP)), 1.0).notes[0]
    u[150] = 20
    assert screened(Recordings.of(u, measured(20, [30, 1], u)), 1.0).notes == []


def test_nan_is_missing_and_counts_neither_as_error_nor_as_quiet():
    y = measured(20, [30, 1], STEP, noise=0.01)
    y[40:90] = y[120::2] = np.nan
    model = NARX().fit(STEP, y)
    assert model.plant_.processes[0][0].lags == pytest.approx((30,), rel=0.05)
    assert model.quality_.noise == pytest.approx((0.2,), rel=0.2)
    assert (model.missing_[0][:, 0] == np.isnan(y)).all()
    with pytest.raises(fz.FuzzyctlError, match="5 reading"):
        NARX().fit(STEP, np.where(np.arange(300) < 5, y, np.nan))


def test_plain_arx_is_robust_too_unless_told_not_to_be():
    y = measured(2, [5, 1], STEPS, delay=0.0, noise=0.0)
    y[300] = -999
    plain = {"order": 1, "lag": 1, "max_rules": 1, "refine": False}
    assert NARX(**plain).fit(STEPS, y).validation_[1] < 1e-3
    assert NARX(**plain, robust=False).fit(STEPS, y).validation_[1] > 0.5


def test_distill_does_not_fit_rows_that_were_filled_in(cli):
    r, y = np.random.default_rng(0).normal(size=(2, 200))
    log = pd.DataFrame({"t": np.arange(200), "r": r, "y": y, "u": 2 * (r - y)})
    log.loc[5::17, "y"] = log.loc[9::23, "u"] = np.nan
    log.to_csv("loop.csv", index=False)
    assert cli("distill", "loop.csv", "--max-rules", "1")[0] == 0
    assert json.loads(Path("out/results.json").read_text())["fit"]["held_out"] > 99
    filled = log.interpolate()
    assert imitate(filled.r, filled.y, filled.u, 1.0, max_rules=1).fit[1] < 90
    for missing, message in ((True, "too many rows are missing"), ([True, False], "one truth value for each")):
        with pytest.raises(fz.FuzzyctlError, match=message):
            imitate(r, y, 2 * (r - y), 1.0, missing=missing)


def test_a_scenario_names_the_rows_that_its_log_lost(tmp_path):
    y = measured(20, [30, 1], STEP)
    y[100] = -999
    y[200] = np.nan
    pd.DataFrame({"time_s": np.arange(len(y)), "u": STEP, "y": y}).to_csv(tmp_path / "log.csv", index=False)
    plant, notes = PlantLog(file="log.csv", inputs=["u"], outputs=["y"]).identified(Job("a", tmp_path, 0, None, silent))
    assert plant.processes[0][0].gain == pytest.approx(20, rel=0.02)
    assert "row 101 (-999" in " ".join(notes) and "data row 201" in " ".join(notes)
