"""A linear plant gets a linear model, and ARX is offered, checked and proved like any other."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import fuzzyctl as fz
from fuzzyctl.controllers import PID
from fuzzyctl.identify import NARX, NARXModel, excitation

LOGS = Path(__file__).parent / "fixtures" / "dirty_logs"
PLAIN = {"order": 1, "lag": 1, "max_rules": 1, "refine": False}


def test_a_linear_plant_under_a_relay_gets_a_linear_model():
    log = pd.read_csv(LOGS / "relay_rules.csv")[:900]
    model = NARX().fit(log.pwm, log.temp)
    process = model.plant_.processes[0][0]
    assert (process.gain, *process.lags) == pytest.approx((130, 400, 25), rel=0.01)
    assert model.simulate(np.full(5000, 0.3), [60.0])[-1] == pytest.approx(61, abs=0.1)


def test_linear_arx_is_proved_and_refuted_and_so_are_rules():
    u = excitation.steps(400, hold=40)
    plant = NARX(**PLAIN).fit(u, lfilter([0, 0.2], [1, -0.9], u)).plant_
    task = fz.Task(steps=(0.1, 0.2), duration=150, overshoot=10, noise=0)
    assert fz.prove(plant, PID(0.5, ki=0.05, dt=1.0), task).status == "proved"
    assert fz.prove(plant, PID(0.5, ki=0.3, dt=1.0), task).status == "refuted"
    laws = [[0.9, 0.2, 0], [0.8, 0.4, 0]]
    rules = fz.Sugeno.from_gaussians(
        plant.system.inputs, plant.system.outputs, [[-1, 0], [1, 0]], [[1, np.inf]] * 2, laws
    )
    assert fz.prove(plant.replace(system=rules), PID(0.5, ki=0.05, dt=1.0), task).status == "proved"


@pytest.mark.parametrize(("pole", "is_short"), [(0.99, True), (0.9, False), (1.0, False)])
def test_arx_needs_a_log_as_long_as_its_response(pole, is_short):
    u = 1.0 * (np.arange(120) >= 40)
    faults = NARX(**PLAIN).fit(u, lfilter([0, 0.1], [1, -pole], u)).quality_.faults
    assert ("shorter than the plant's response" in " ".join(faults)) == is_short


def test_plain_arx_is_offered_where_it_wins_on_the_held_out_rows(cli):
    # The slow input that is fitted hardly shows the plant's order. The fast one that is held out does.
    rng = np.random.default_rng(1)
    u = np.append(lfilter([0.01], np.poly([0.9, 0.9]), rng.normal(size=210)), 0.2 * excitation.prbs(70, hold=2))
    den = np.poly([0.8, 0.5, -0.3])
    y = lfilter([0, 0.2, 0.1, -0.1], den, u) + lfilter([0.004], den, rng.normal(size=280))
    pd.DataFrame({"u": u, "y": y}).to_csv("log.csv")
    status, out, _ = cli("identify", "log.csv", "--input", "u", "--output", "y", "--max-rules", "1")
    assert status == 0 and "This is plain ARX" in out and "loses to" not in out
    model = fz.load("out/model.json")
    assert isinstance(model, NARXModel) and model.order == 5
