import doctest
import importlib

import control
import dense
import numpy as np
import pytest
from samples import SERVO, controllers

import fuzzyctl as fz
from fuzzyctl.controllers import PDFLC, PID
from fuzzyctl.loop import LinearPlant
from fuzzyctl.plants import HDDServo


def test_pid_equals_its_transfer_functions():
    dt, (r, y) = 0.1, np.random.default_rng(0).normal(size=(2, 40))
    y[0] = 0
    s = control.tf([1, -1], [dt, 0], dt)

    def through(b, c, signal):
        return control.forced_response(2 * b + 3 / s + 0.5 * c * s / (0.2 * s + 1), inputs=signal).outputs

    running = PID(2, 3, 0.5, 0.2, 0.7, 0.3, dt=dt).start()
    found = [running.step(*pair) for pair in zip(r, y, strict=True)]
    np.testing.assert_allclose(found, through(0.7, 0.3, r) - through(1, 1, y), atol=1e-10)


def test_pid_gives_no_kick_when_started_away_from_zero():
    assert PID(1, kd=5, dt=0.1).start().step(300.0, 300.0) == 0


@pytest.mark.parametrize("sign", [1, -1])
def test_anti_windup(sign):
    plant = LinearPlant.from_control(control.tf(sign, [1, 1]), dt=0.01, input_limits=(-1.2, 1.2))
    aware, blind = (PID(5 * sign, 10 * sign, dt=0.01, limits=limits) for limits in (plant.input_limits, (-1e9, 1e9)))
    assert fz.simulate(plant, aware, 1.0, 10).metrics().overshoot < 2
    assert fz.simulate(plant, blind, 1.0, 10).metrics().overshoot > 15


def test_standard_system():
    system = PDFLC.standard_system()
    assert (system.n_rules, system.path, system.gaps) == (49, "table", ())
    points = np.random.default_rng(0).uniform(-1, 1, (10, 2))
    np.testing.assert_allclose(system(points), [dense.evaluate(system, point)[0] for point in points], atol=1e-9)
    assert system([1, 1]) == pytest.approx(8 / 9)
    assert system([0, 0]) == pytest.approx(0, abs=1e-16)


@pytest.mark.parametrize("spacing", [(1, 1, 1), (2, 0.5, 1.7)])
def test_pd_flc_reaches_the_whole_actuator_range(spacing):
    law = PDFLC(1.0, 1.0, 3.0, spacing, dt=1.0)
    assert [law.start().step(r, 0.0) for r in (50, -50)] == pytest.approx([3, -3])
    np.testing.assert_array_equal(law.parameters(), law.to_fuzzy().parameters())


def test_fuzzy_controller_wiring():
    inputs = [fz.Variable(name, (-99, 99)) for name in "abc"]
    system = fz.Sugeno(inputs, [fz.Variable("u", (-1, 1))], ["always u = a + b + c"])
    running = fz.FuzzyController(system, ("e", "de", "u_prev"), (1, 10, 0.5), output_gains=[2.0], **SERVO).start()
    assert running.step(3.0, 1.0) == 3
    assert running.step(2.0, 1.25) == 2 * (0.75 - 2.5 + 1.5)
    with pytest.raises(fz.FuzzyctlError, match="unknown entry of signals, 'a'"):
        fz.FuzzyController(system, **SERVO)


def test_ptos_is_near_time_optimal(envelope):
    score = fz.evaluate(HDDServo(), controllers()["ptos"], envelope)
    assert score.all_settled and score.settling_ratio < 1.6


def test_a_controller_with_no_limits_takes_the_plants():
    plant = LinearPlant.from_control(control.tf(1, [5, 1]), dt=0.1, input_limits=(-1.2, 1.2))
    law, task = PID(kp=4, ki=4, dt=0.1), fz.Task(steps=(1, 1), directions=(1,), duration=30)
    overshoots = [
        fz.simulate(plant, law, 1.0, 30).metrics().overshoot,
        fz.simulate(plant, law, 1.0, 30, timing=fz.Timing()).metrics().overshoot,
        fz.evaluate(plant, law, task, n_cases=1).worst_overshoot,
        fz.sweep(plant, law, task, cases=1).worst[0]["overshoot"],
    ]
    assert overshoots == pytest.approx([1.2] * 4, abs=0.05)


def test_a_running_controller_cannot_be_swapped():
    running = PID(1, dt=0.1).start()
    with pytest.raises(AttributeError, match="cannot be swapped"):
        running.controller = PID(2, dt=0.1)
    assert running.step(1.0, 0.0) == 1


@pytest.mark.parametrize("name", ["pid", "ptos", "adaptive"])
def test_the_examples_in_the_docstrings_hold(name):
    results = doctest.testmod(importlib.import_module(f"fuzzyctl.controllers.{name}"))
    assert results.attempted and not results.failed
