import json
from dataclasses import dataclass, replace

import control
import numpy as np
import pytest
from samples import controllers

import fuzzyctl as fz
from fuzzyctl.analysis import Following, stress
from fuzzyctl.analysis.robustness import least_disk
from fuzzyctl.controllers import PID
from fuzzyctl.loop import Filtered, LinearPlant, lowpass, notch, trim
from fuzzyctl.plants import HDDServo
from fuzzyctl.task.problem import Problem


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(5))
def test_linear_margins_equal_python_controls(seed):
    rng = np.random.default_rng(seed)
    system = control.tf(1, np.poly(-rng.uniform(0.7, 2, 3)))
    law = PID(dt=0.1, kp=rng.uniform(0.5, 1.5), ki=0.3, kd=rng.uniform(0, 0.5), tf=0.2)
    plant = control.c2d(system, 0.1)
    found = fz.margins(system, law)
    impulse = np.eye(1, 4000)[0]
    running = law.start()
    kernel = -np.array([running.step(0.0, y) for y in np.append(0, impulse)])[1:]
    w = np.geomspace(0.01, 31, 4000)
    # The law's own impulse response, with the constant tail of its integral summed in closed form.
    q = np.exp(-0.1j * w)
    response = (np.polyval((kernel - kernel[-1])[::-1], q) + kernel[-1] / (1 - q)) * plant(1 / q)
    gain, phase, _, crossover = control.margin(control.frd(response, w, smooth=True))
    assert (found.gain[1], found.phase) == pytest.approx((gain, phase), rel=1e-4)
    assert found.delay == pytest.approx(np.radians(phase) / crossover, rel=1e-4)
    assert found.disk == pytest.approx(control.disk_margins(found.loop, w)[0], rel=1e-3)
    assert found.peak_sensitivity == pytest.approx(np.abs(1 / (1 + response)).max(), rel=1e-3)
    assert found.stable
    assert found.smooth


def test_margins_of_a_delayed_integrator_in_closed_form():
    found = fz.margins(LinearPlant.from_control(control.tf(1, [1, 0]), dt=1, delay=1), PID(dt=1, kp=0.25))
    assert found.gain == pytest.approx((0, 4))
    np.testing.assert_allclose(found.poles, [0.5, 0.5], atol=1e-4)


def test_simulation_turns_unstable_where_a_fuzzy_gain_margin_says(hdd_run, envelope):
    law = fz.load(hdd_run / "controllers" / "distilled.json")
    found = fz.margins(HDDServo(), law)
    for factor, grows in ((0.97, False), (1.03, True)):
        system = control.ss(
            [[1, 1.664], [0, 1]], np.array([[1.384], [1.664]]) * factor * found.gain[1], [[1, 0]], 0, law.dt
        )
        error = np.abs(fz.simulate(system, law, 1e-6, 0.2).y - 1e-6)
        assert (error[-100:].max() > 1e-6) == grows
    assert stress(HDDServo(), law, envelope).gain_limit == pytest.approx(found.gain[1], rel=0.05)


def test_a_mamdani_table_is_marked_as_an_estimate(hdd_run):
    assert not fz.margins(HDDServo(), fz.load(hdd_run / "controllers" / "pd_flc.json")).smooth


def test_simulation_finds_a_limit_cycle_and_a_large_signal_failure():
    task = fz.Task(steps=(0.1, 0.5), duration=20)
    lag = LinearPlant.from_control(control.tf(1, [1, 3, 3, 1]), dt=0.1, input_limits=(-10, 10))
    assert stress(lag, PID(dt=0.1, kp=20), task).limit_cycle
    assert stress(lag, PID(dt=0.1, kp=2, ki=0.5), task).limit_cycle is None
    unstable = LinearPlant.from_control(control.tf(1, [1, -1]), dt=0.1, input_limits=(-2, 2))
    assert fz.margins(unstable, PID(dt=0.1, kp=4)).stable
    assert 1.4 < stress(unstable, PID(dt=0.1, kp=4), task).diverges_from < 2.1


def test_a_task_buys_margin(envelope):
    found = [
        fz.margins(
            HDDServo(), fz.tune(HDDServo(), PID, replace(envelope, steps=(1, 2), margin=m), budget=3000).controller
        ).disk
        for m in (0, 1.2)
    ]
    assert found[0] < 1.1
    assert found[1] > 1.19


def test_filters_equal_python_controls_and_survive_saving(tmp_path):
    dt, w = 1e-3, 2 * np.pi * np.array([120, 40])
    law = Filtered(PID(dt=dt, kp=2), [notch(120, depth=0.1, width=0.4)], [lowpass(40)])
    command = control.tf([1, 0.08 * w[0], w[0] ** 2], [1, 0.8 * w[0], w[0] ** 2]).sample(
        dt, "tustin", prewarp_frequency=w[0]
    )
    smooth = control.tf(w[1] ** 2, [1, 2 * w[1], w[1] ** 2]).sample(dt, "tustin", prewarp_frequency=w[1])
    r, y = np.random.default_rng(0).normal(size=(2, 100))
    y[0] = 0
    expected = control.forced_response(2 * command, U=control.forced_response(smooth, U=r).outputs - y).outputs
    fz.save(law, tmp_path / "law.json")
    for running in (law.start(), fz.load(tmp_path / "law.json").start()):
        np.testing.assert_allclose([running.step(*pair) for pair in zip(r, y, strict=True)], expected, atol=1e-9)


def test_holding_error_is_the_runout_times_the_sensitivity():
    plant, law = HDDServo(), PID(dt=2.5e-4, kp=0.05, kd=5e-5)
    problem = Problem(plant, fz.Task(steps=(1, 2), duration=0.02))
    sensitivity = 1 / (1 + fz.margins(plant, law).loop(np.exp(2j * np.pi * 100 * plant.dt)))
    errors = Following(duration=0.5, runout=[(100, 0.2)]).errors(problem, law)
    assert errors == pytest.approx([0.2 * abs(sensitivity) / np.sqrt(2)], rel=0.01)


def test_rounding_does_not_decide_stability():
    found = fz.margins(HDDServo(), controllers()["lti"])  # Its integrator all but cancels a zero.
    assert abs(found.pole_radius - 1) < 1e-9
    assert (found.status, found.stable) == ("marginal", False) and np.isnan(found.disk)


def test_the_delay_margin_is_where_a_real_delay_makes_the_loop_oscillate():
    law, gain = controllers()["distilled"], (1.664 / 0.25e-3) ** 2
    found = fz.margins(control.tf(gain, [1, 0, 0]), law).delay
    assert found == pytest.approx(fz.margins(HDDServo(), law).delay, rel=0.01)
    for factor, grows in ((0.98, False), (1.02, True)):
        late = LinearPlant.from_control(control.tf(gain, [1, 0, 0]), dt=law.dt, delay=factor * found)
        assert (np.abs(fz.simulate(late, law, 1e-6, 1.0).y[-100:] - 1e-6).max() > 1e-6) == grows


def test_a_law_that_runs_away_is_found_and_gets_no_margins(hdd_run, envelope):
    law = fz.load(hdd_run / "controllers" / "kde_paper.json")
    found = stress(HDDServo(), law, envelope)
    assert found.diverges_from <= 500 and found.unsettled
    reported = json.loads((hdd_run / "results.json").read_text())["controllers"]["kde_paper"]["margins"]
    assert not reported["stable"] and reported["disk"] is reported["phase"] is None


def test_a_runaway_that_is_only_quadratic_in_time_is_found(envelope):
    pushes = fz.Sugeno([fz.Variable("e", (-1, 1))], [fz.Variable("u", (-3, 3))], ["always u = 0.1*e + 0.5"])
    assert stress(HDDServo(), fz.FuzzyController(pushes, dt=0.25e-3), envelope).diverges_from < 0.01


@dataclass(frozen=True)
class Valve(fz.ODEPlant):
    opening: float = 0.0  # how quickly its gain grows with the output
    dt: float = 0.1
    n_states = 1

    def derivative(self, x, u):
        return [(1 + self.opening * x[0] ** 2) * u[0] - x[0]]

    def output(self, x):
        return x[0]


def test_the_margin_holds_at_the_targets_of_a_variant_that_alone_is_nonlinear():
    pi = PID(3.0, 1.0, dt=0.1)
    task = fz.Task(steps=(0.5, 2), duration=20, vary={"opening": (0.0, 1.0)})
    at_target = fz.margins(trim(Valve(opening=1.0), output=2.0), pi).disk
    assert at_target < 0.5 * fz.margins(Valve(), pi).disk
    assert least_disk(Problem(Valve(), task), pi) == pytest.approx(at_target, rel=1e-3)
