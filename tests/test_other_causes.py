"""A model must not credit its input with the work of another."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import fuzzyctl as fz
from fuzzyctl.errors import ModelWarning
from fuzzyctl.identify import NARX

T = np.arange(400)
FAN = 1.0 * (T >= 40)
NOISE = np.random.default_rng(0).normal(size=(3, T.size))


def lagged(u, lag, delay=0):
    pole = np.exp(-1 / lag)
    return lfilter([0] * (delay + 1) + [1 - pole], [1, -pole], u)


@pytest.mark.slow
def test_the_command_line_names_a_cause_that_looks_like_an_inverse_response(cli):
    feed = 1.0 * (T >= 55)
    temp = lagged(FAN, 8) - 3 * lagged(feed, 20) + 0.005 * NOISE[0]
    pd.DataFrame({"t": T, "fan": FAN, "noise": NOISE[1], "spare": 0.0, "feed": feed, "temp": temp}).to_csv("log.csv")
    status, out, _ = cli("identify", "log.csv", "--input", "fan", "--output", "temp")
    assert status == 1 and "The column 'feed' moves temp too" in " ".join(out.split())


def test_an_answer_within_the_dead_time_fails_even_if_the_cause_is_not_logged():
    y = lagged(FAN, 8) - 4 * lagged(1.0 * (T >= 200), 8) + 0.01 * NOISE[0]
    with pytest.warns(ModelWarning, match="does not fix the dead time: y answers u well before"):
        NARX().fit(FAN, y)
    drift = 0.1 * lagged(NOISE[1], 10)
    assert NARX().fit(FAN, lagged(FAN, 8, 160) + drift).quality_.passed


def test_other_measurements_of_the_same_plant_are_no_cause():
    stage = lagged(FAN, 10) + 0.5 * lagged(NOISE[0], 15)
    y = lagged(stage, 12) + 0.002 * NOISE[1]
    quality = NARX().fit(FAN, y, others=pd.DataFrame({"upstream": stage, "twin": y + 0.002 * NOISE[2]})).quality_
    assert quality.passed and quality.error > 0.05 and "column" not in " ".join(quality.notes)


def test_a_small_disturbance_is_named_and_does_not_fail_the_model():
    door = 1.0 * (T % 90 > 70)
    y = lagged(FAN, 10) + 0.08 * lagged(door, 4) + 0.002 * NOISE[0]
    quality = NARX().fit(FAN, y, others=pd.DataFrame({"door": door})).quality_
    assert quality.passed and "'door' moves y too" in " ".join(quality.notes)
    with pytest.raises(fz.FuzzyctlError, match="one row for each sample"):
        NARX().fit(FAN, y, others=door[:100])


def test_a_dead_time_that_a_slow_ramp_leaves_open_fails():
    ramp = np.clip((T - 105) / 140, 0, 1)
    with pytest.warns(ModelWarning, match="does not fix the dead time: it may be"):
        NARX().fit(ramp, lagged(ramp, 1) + 0.35 * NOISE[1])
