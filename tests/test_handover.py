"""Controllers start anywhere, take over from manual, and take new settings, all without a bump."""

import subprocess

import control
import fmpy
import numpy as np
import pytest
from conftest import program
from fmpy.validation import validate_fmu
from samples import FIXTURES, controllers

import fuzzyctl as fz
from fuzzyctl.controllers import PDFLC, PID, LTIController
from fuzzyctl.loop import Filtered, LinearPlant, lowpass, notch, trim
from fuzzyctl.loop.nlsys import ControlPlant
from fuzzyctl.plants import Tank

SETTING = {"dt": 0.1, "limits": (-100, 100)}
LOPSIDED = fz.Sugeno(
    [fz.Variable(name, (-9, 9)) for name in ("e", "ie")], [fz.Variable("u", (-9, 9))], ["always u = 2*e + ie + 3"]
)
WITH_INTEGRAL = {
    "pid": PID(2.0, 0.5, 0.3, 0.1, b=0.4, c=0.5, bias=7.0, origin=1.0, **SETTING),
    "pd_flc": PDFLC(0.2, 0.5, 30.0, ki=0.5, kr=-1.3, **SETTING),
    "rules": fz.load(FIXTURES / "v2" / "with_integral.json").replace(**SETTING),
    "rules on the integral": fz.FuzzyController(LOPSIDED, **SETTING),
    "filtered": Filtered(PID(2.0, 0.5, b=0.0, **SETTING), [notch(2.0)], [lowpass(1.0)]),
    "linear": LTIController.from_control(control.tf([2, 1], [1, 0]), **SETTING),
}
each_law = pytest.mark.parametrize("law", WITH_INTEGRAL.values(), ids=WITH_INTEGRAL)


@each_law
def test_enabled_anywhere_it_stays_and_handed_over_it_holds(law):
    for given, expected in ((None, law.rest_command()[0]), (42.0, 42.0)):
        running = law.start(given)
        assert [running.step(200.0, 200.0) for _ in range(50)] == pytest.approx([expected] * 50, abs=1e-9)
    response = control.input_output_response(law.to_control(u=42.0), np.arange(5) * 0.1, [[200.0] * 5] * 2)
    np.testing.assert_allclose(response.outputs, 42, atol=1e-9)


@each_law
def test_after_a_hand_over_the_response_is_the_usual_one(law):
    here, there = law.start(0.0), law.start(42.0)
    for y in (0.0, 0.0, 0.01, 0.03, 0.02):
        r = 0.05 if y else 0.0
        assert there.step(200 + r, 200 + y) - 42 == pytest.approx(here.step(r, y), abs=1e-8)


def test_the_integral_stops_at_the_true_limit_after_a_hand_over():
    running = PID(1.0, 5.0, **SETTING).start(90.0)
    assert [running.step(1.0, 0.0) for _ in range(500)][-1] == 100 and running.step(0.0, 0.0) == pytest.approx(99)


def test_a_simulation_hands_over_at_the_plants_operating_point():
    law = PID(300.0, 20.0, b=0.5, dt=1.0, bias=28.0, origin=0.5)
    for timing in (None, fz.Timing()):
        np.testing.assert_allclose(fz.simulate(trim(Tank(), output=1.2), law, 1.2, 50, timing=timing).y, 1.2, atol=1e-9)


@each_law
def test_new_settings_in_the_middle_of_a_transient_give_no_jump(law):
    kept, changed = (PID(1.0, 0.2, 0.1, **SETTING).start(5.0) for _ in range(2))
    for running in (kept, changed):
        for y in (0.0, 0.2, 0.3):
            running.step(1.0, y)
    changed.retune(law)
    handed = changed.step(1.0, 0.3)
    assert handed == pytest.approx(kept.step(1.0, 0.3), abs=1e-9) and changed.controller == law
    assert changed.step(1.0, 0.3) != kept.step(1.0, 0.3)


def test_a_retuned_pid_goes_on_by_its_new_increments():
    running = PID(1.0, 0.2, **SETTING).start()
    running.step(1.0, 0.0)
    running.retune(PID(9.0, 3.0, b=0.5, **SETTING))
    before = running.step(1.0, 0.2)
    assert running.step(1.0, 0.3) - before == pytest.approx(9 * -0.1 + 3 * 0.1 * 0.7)


def test_what_cannot_be_handed_over_is_refused():
    with pytest.raises(fz.FuzzyctlError, match="within the limits"):
        PID(1.0, 1.0, **SETTING).start(101.0)
    with pytest.raises(fz.FuzzyctlError, match="Adaptive cannot take over"):
        controllers()["adaptive"].start(1.0)
    with pytest.raises(fz.FuzzyctlError, match="same sample time"):
        PID(1.0, **SETTING).start().retune(PID(1.0, dt=0.2))


MAIN = """
#include <stdio.h>
#include "law.h"
int main(void) {
    law_state s;
    law_start(&s, 42);
    printf("%.17g ", law_step(&s, 200, 200));
    printf("%.17g ", law_step(&s, 200.01, 200));
    law_init(&s);
    printf("%.17g ", law_step(&s, 200, 200));
    printf("%.17g ", law_follow(&s, 200, 200, 13));
    printf("%.17g", law_step(&s, 200, 200));
    return 0;
}
"""


@each_law
def test_the_same_holds_in_c(law, tmp_path):
    fz.save(law, tmp_path / "law.c")
    (tmp_path / "main.c").write_text(MAIN)
    subprocess.run(
        [program("cc"), "-std=c99", "-Wall", "-Wextra", "-Werror", "main.c", "law.c", "-lm"], cwd=tmp_path, check=True
    )
    found = np.array(subprocess.run([tmp_path / "a.out"], capture_output=True, text=True).stdout.split(), dtype=float)
    running = law.start(42.0)
    expected = [running.step(200.0, 200.0), running.step(200.01, 200.0), law.rest_command()[0], 13, 13]
    np.testing.assert_allclose(found, expected, atol=1e-9)


def test_the_fmu_takes_over_from_manual(tmp_path):
    program("cc")
    fz.save(WITH_INTEGRAL["pid"], path := tmp_path / "law.fmu")
    assert validate_fmu(str(path)) == []
    inputs = np.array([(0, True), (0.45, True), (0.45, False), (1, False)], dtype=[("time", float), ("manual", bool)])
    starts = {"r": 200.0, "y": 200.0, "u_manual": 42.0}
    found = fmpy.simulate_fmu(str(path), stop_time=1.0, input=inputs, start_values=starts)
    np.testing.assert_allclose(found["u"][1:], 42, atol=1e-9)


LAG = LinearPlant.from_control(control.tf(1, [2, 1]), dt=0.1, rate_limits=(-0.5, 0.25))


@pytest.mark.parametrize("timing", [None, fz.Timing()])
def test_a_plant_keeps_to_its_rate_limits_and_so_does_anti_windup(timing):
    aware, blind = (
        fz.simulate(LAG, PID(4.0, 4.0, dt=0.1, rate_limits=rates), 1.0, 40, timing=timing)
        for rates in (None, (-1e9, 1e9))
    )
    for trace in (aware, blind):
        moves = np.diff(trace.u, prepend=0)
        assert moves.max() == pytest.approx(0.025) and moves.min() > -0.05 - 1e-12
    assert aware.metrics().overshoot < 5 < 30 < blind.metrics().overshoot


def test_a_heading_takes_the_short_way_across_north():
    compass = control.nlsys(lambda t, x, u, p: u, lambda t, x, u, p: x % 360, inputs=1, outputs=1, states=1)
    plant = ControlPlant.from_control(compass, dt=0.1, x0=(10.0,), wrap=360)
    law = PID(2.0, 0.1, 0.1, dt=0.1)
    trace, plain = fz.simulate(plant, law, 350.0, 10), fz.simulate(control.tf(1, [1, 0]), law, -20.0, 10)
    np.testing.assert_allclose(trace.u, plain.u, atol=1e-9)
    assert trace.metrics().settling_time == plain.metrics().settling_time
    assert fz.margins(plant.replace(x0=(0.0,)), law).disk == pytest.approx(
        fz.margins(control.tf(1, [1, 0]), law).disk, rel=1e-4
    )
