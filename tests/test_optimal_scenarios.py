"""The scenarios that an optimiser teaches, run with the defaults and judged in loops that we did not write for them."""

import json
import math
import runpy
from itertools import product

import gymnasium
import numpy as np
import pytest
from conftest import ROOT
from disturbed import run
from firmware import Firmware
from pendulum_optimum import optimum

import fuzzyctl as fz
from fuzzyctl.scenario import run_scenario

pytestmark = pytest.mark.slow


def test_swing_up(tmp_path, cortex):
    outcome, folder = run_scenario("swing_up", tmp_path / "out")
    law = fz.load(folder / "controllers" / "distilled.json")
    assert outcome.page.passed and law.system.n_rules <= 7
    cost, upright = runpy.run_path(ROOT / "examples" / "gymnasium_pendulum.py")["episodes"](law, 300)
    environment = gymnasium.make("Pendulum-v1")
    cosine, sine, speed = np.transpose([environment.reset(seed=seed)[0] for seed in range(300)])
    assert upright == 300 and cost <= 1.07 * optimum(np.arctan2(sine, cosine), speed).mean()
    assert 1 < outcome.results["yardstick"]["over_optimum"]["distilled"] < 1.1

    code = Firmware(law, tmp_path, "fixed", span=[(-math.pi, math.pi), (-8, 8)])
    chip = cortex.Chip(tmp_path / f"{code.name}.c", cortex.M0)
    chip.call("init")
    angle, speed = 3.0, 0.0
    for _ in range(200):
        counts = np.rint(np.array([math.remainder(angle, math.tau), speed]) * code.y_scale).astype(int).tolist()
        (command,), instructions = chip.step_channels([0], counts, 1)
        assert instructions <= 1500
        speed = min(max(speed + 0.05 * (15 * math.sin(angle) + 3 * command / float(np.ravel(code.u_scale)[0])), -8), 8)
        angle += 0.05 * speed
    assert abs(math.remainder(angle, math.tau)) < 1e-3


def test_boost(tmp_path):
    outcome, folder = run_scenario("boost", tmp_path)
    law = fz.load(folder / "controllers" / "distilled.json")
    results = json.loads((folder / "results.json").read_text())
    rules, linear = (results["controllers"][name]["held_out"]["mean_cost"] for name in ("distilled", "linear_tuned"))
    assert outcome.page.passed and law.fuzzy_system.n_rules <= 5
    assert results["yardstick"]["over_optimum"]["distilled"] <= 1.15 and rules <= 0.6 * linear

    def f(x, u, vin):
        return np.array([((1 - u) * x[1] - x[0] / 30) / 220e-6, (vin - 0.05 * x[1] - (1 - u) * x[0]) / 500e-6])

    for (first, last), vin in product(((18, 38), (40, 20), (20, 18), (38, 40), (25, 33)), (9, 12, 15)):
        current = (vin - math.sqrt(vin**2 - 0.2 * first**2 / 30)) / 0.1
        inputs = [(first if k < 40 else last, {"vin": vin}, {}) for k in range(400)]
        duty = 1 - (vin - 0.05 * current) / first
        states = run(law, f, [first, current], duty, inputs, dt=50e-6, sense=lambda x: x, limits=(0, 0.9), substeps=2)
        assert states[:, 1].min() >= 0 and states[:, 1].max() <= 9
        assert np.abs(states[200:, 0] - last).max() <= 0.02 * abs(last - first)
