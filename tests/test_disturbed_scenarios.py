"""The scenarios with disturbances, run with the defaults and judged in plain loops."""

from itertools import product

import numpy as np
import pytest
from disturbed import buck, cstr, lane, lane_settling, oven

import fuzzyctl as fz
from fuzzyctl.scenario import run_scenario

pytestmark = pytest.mark.slow


@pytest.fixture
def designed(tmp_path):
    def run(name):
        outcome, folder = run_scenario(name, tmp_path / name)
        assert outcome.page.passed
        return {path.stem: fz.load(path) for path in (folder / "controllers").glob("*.json")}

    return run


def peak(errors):
    return np.abs(errors).max()


def test_buck(designed):
    law = designed("buck")["distilled"]
    for volts, ohms, supply in product((9, 12, 15), (2.5, 20), ((18, 30), (30, 18))):
        assert peak(buck(law, r=(volts, volts), vin=supply, R=(ohms, ohms))) <= 0.4
        assert -buck(law, r=(volts, volts + 0.5), vin=supply[:1] * 2, R=(ohms, ohms)).min() <= 0.5 * 1.05
    assert max(peak(buck(law, R=load)) for load in ((12.5, 2.5), (10, 2.5), (2.5, 10), (5, 15))) <= 1.05


def test_cstr(designed):
    law = designed("cstr")["distilled"]
    assert peak(cstr(law, Tf=(350, 360), noise=0)) <= 0.05
    assert peak(cstr(law, Tf=(350, 360))) <= 1.05 * peak(cstr(law))  # With noise, the feed adds nothing to that.
    for kelvin, transfer, feed in product((330, 350, 370), (0.8, 1.2), ((340, 360), (360, 340))):
        assert peak(cstr(law, r=(kelvin, kelvin), Tf=feed, transfer=transfer)) < 1


def test_lane(designed):
    laws = designed("lane")
    assert peak(lane(laws["distilled"], 5, curvature=1 / 50)) <= 0.025
    rules, scheduled, fixed = (lane_settling(laws[name]) for name in ("distilled", "pid_scheduled", "pid_tuned"))
    assert rules <= 0.6 * fixed and rules <= 1.05 * scheduled
    system = laws["distilled"].fuzzy_system
    assert system.n_rules <= 5 and "if speed is low" in str(system)


def test_oven(designed):
    law = designed("oven")["distilled"]
    assert max(peak(oven(law, ambient)) for ambient in (5, 20, 35)) <= 2
