from dataclasses import dataclass

import control
import numpy as np
import pytest
from samples import DT, SERVO, controllers, paper_pid, rigid_drive

import fuzzyctl as fz
from fuzzyctl.controllers import PID, LTIController
from fuzzyctl.errors import CoverageWarning, NoRuleWarning, SignalWarning
from fuzzyctl.fuzzy import trimf
from fuzzyctl.loop import Filtered, LinearPlant, Status, compiled, lowpass
from fuzzyctl.plants import HDDServo


@dataclass(frozen=True)
class PythonServo(fz.Plant):
    n_states = 2

    def step(self, x, u):
        return [x[0] + (1.664 * x[1] + 1.384 * u[0]), x[1] + 1.664 * u[0]]

    def output(self, x):
        return x[0]


@dataclass(frozen=True)
class Open(fz.Controller):
    """Sends the reference, times a gain, to the plant."""

    gain: float = 1.0

    def step(self, x, r, y):
        return x, self.gain * r


def test_paper_pid_equals_python_control():
    trace = fz.simulate(HDDServo(), LTIController.from_control(paper_pid(), dt=DT), 1.0, 0.02)
    loop = control.feedback(control.ss(paper_pid()).sample(DT) * rigid_drive())
    assert trace.t.shape == trace.r.shape == trace.u.shape == (81,)
    np.testing.assert_allclose(trace.y, control.step_response(loop, trace.t).outputs, rtol=0, atol=1e-9)
    info, metrics = control.step_info(loop, trace.t), trace.metrics()
    expected = [info["SettlingTime"], info["Overshoot"], info["RiseTime"]]
    assert [metrics.settling_time, metrics.overshoot, metrics.rise_time] == pytest.approx(expected, rel=1e-8)


@pytest.mark.parametrize("delay", [0.0, 0.3, 0.27, 0.04])
def test_continuous_plant_with_dead_time_equals_its_closed_form(delay):
    plant = LinearPlant.from_control(control.tf(2, [5, 1]), dt=0.1, delay=delay)
    trace = fz.simulate(plant, Open(dt=0.1), 1.0, 3.0)
    np.testing.assert_allclose(trace.y, 2 * (1 - np.exp(-np.maximum(trace.t - delay, 0) / 5)), atol=1e-13)


def test_direct_term_shows_the_last_command():
    trace = fz.simulate(control.tf([1, 2], [1, 1]), Open(dt=0.1), 1.0, 1.0)
    np.testing.assert_allclose(trace.y, np.where(trace.t > 0, 2 - np.exp(-trace.t), 0), atol=1e-13)


def test_nonlinear_python_control_plant():
    plant = control.nlsys(lambda t, x, u, p: u - x**2, lambda t, x, u, p: x, inputs=1, outputs=1, states=1)
    trace = fz.simulate(plant, Open(dt=0.1), 1.0, 2.0)
    np.testing.assert_allclose(trace.y, np.tanh(trace.t), atol=1e-8)


def test_two_inputs_and_outputs_equal_python_control():
    plant = control.tf([[[1], [0.2]], [[0.1], [2]]], [[[1, 1], [1, 2]], [[1, 3], [1, 1]]])
    law = control.ss(np.eye(2), 0.1 * np.eye(2), np.eye(2), [[1, 0.1], [0, 0.5]], 0.1)
    trace = fz.simulate(plant, law, [1.0, -2.0], 5.0)
    whole = control.ss(-np.diag([1.0, 2, 3, 1]), [[1, 0], [0, 0.2], [0.1, 0], [0, 2]], [[1, 1, 0, 0], [0, 0, 1, 1]], 0)
    expected = control.forced_response(control.feedback(whole.sample(0.1) * law, np.eye(2)), trace.t, trace.r.T)
    np.testing.assert_allclose(trace.y, expected.outputs.T, atol=1e-12)
    assert trace.metrics(output=1).rmse > 0


@pytest.mark.parametrize("name", controllers())
def test_every_way_of_running_a_controller_agrees(name):
    law = controllers()[name]
    trace = fz.simulate(HDDServo(), law, 120.0, 0.01)
    np.testing.assert_allclose(fz.simulate(PythonServo(dt=DT), law, 120.0, 0.01).y, trace.y, atol=1e-9)
    running = law.start()
    assert [running.step(120.0, y) for y in trace.y] == trace.u.tolist()
    closed = control.interconnect([rigid_drive(), law.to_control()], inputs="r", outputs="y")
    np.testing.assert_allclose(control.input_output_response(closed, trace.t, trace.r).outputs, trace.y, atol=1e-9)


def test_a_subclass_that_overrides_step_is_not_run_by_its_parents_kernel():
    @dataclass(frozen=True)
    class Lazy(PID):
        def step(self, x, r, y):
            state, u = super().step(x, r, y)
            return state, u / 2

    assert fz.simulate(HDDServo(), Lazy(0.2, dt=DT), 1.0, 0.001).u[0] == 0.1


def test_limits_gain_disturbance_and_initial_state():
    plant = LinearPlant([[0.0]], [[1.0]], [[1.0]], dt=0.5, input_limits=(0, 2))
    trace = fz.simulate(plant, Open(dt=0.5), [5, -5, 1, 0], gain=2, disturbance=fz.Step(1, at=1.0), initial_state=[7])
    assert trace.u.tolist() == [2, 0, 1, 0]
    assert trace.y.tolist() == [7, 9, 9, 11]


def test_references():
    def sampled(reference):
        return fz.simulate(control.tf(1, [1, 1]), Open(dt=0.1), reference, 0.4).r

    np.testing.assert_allclose(sampled(fz.Step(2, at=0.3, initial=1)), [1, 1, 1, 2, 2])
    np.testing.assert_allclose(sampled(fz.Ramp(10, at=0.2)), [0, 0, 0, 1, 2], atol=1e-12)
    np.testing.assert_allclose(sampled(fz.Sine(3, 2.5)), [0, 3, 0, -3, 0], atol=1e-12)


def test_noise_is_seeded_and_reaches_only_the_measurement():
    plant = LinearPlant([[-1.0]], [[0.0]], [[1.0]], dt=1.0)
    first, again, other = (fz.simulate(plant, PID(1, dt=1), 0.0, 5000, noise=0.1, seed=seed) for seed in (1, 1, 2))
    assert (first.u == again.u).all() and (first.u != other.u).any() and not first.y.any()
    assert first.u.std() == pytest.approx(0.1, rel=0.05)


def test_a_batch_is_the_same_on_any_number_of_cores(monkeypatch):
    steps, gains, law = np.linspace(1, 300, 301), np.linspace(0.9, 1.1, 301), controllers()["pd_flc"]
    results = []
    for threads in ("1", "3"):
        monkeypatch.setenv("FUZZYCTL_THREADS", threads)
        results.append([trace.y for trace in fz.simulate_batch(HDDServo(), law, steps, 0.02, gains=gains)])
    np.testing.assert_array_equal(*results)
    np.testing.assert_array_equal(results[0][200], fz.simulate(HDDServo(), law, steps[200], 0.02, gain=gains[200]).y)


@pytest.mark.parametrize("duration", [20, 2000])
def test_divergence_is_reported_and_commands_stay_finite(duration):
    trace = fz.simulate(control.tf(1, [1, -1]), PID(0.1, dt=0.1), 1.0, duration)
    assert trace.metrics().diverged and trace.metrics().settling_time == np.inf
    assert np.isfinite(trace.u).all()
    assert (trace.count(Status.DIVERGED) > 0) == (duration == 2000)


@pytest.mark.parametrize("name", controllers())
def test_a_nan_measurement_sends_the_safe_command_and_keeps_the_state(name):
    running, clean = controllers()[name].start(), controllers()[name].start()
    assert running.step(1.0, 0.0) == clean.step(1.0, 0.0) != 0
    with pytest.warns(SignalWarning):
        assert running.step(1.0, np.nan) == 0.0
    assert running.status == Status.BAD_SIGNAL
    assert running.step(1.0, 0.3) == clean.step(1.0, 0.3)


def test_a_nan_command_never_reaches_the_plant():
    with pytest.warns(SignalWarning):
        trace = fz.simulate(HDDServo(), Open(np.nan, dt=DT, limits=(1, 2)), 1.0, 0.001)
    assert (trace.u == 1).all() and trace.count(Status.BAD_COMMAND) == 5


def test_no_rule_fired_is_visible_in_the_loop():
    with pytest.warns(CoverageWarning):
        e = fz.Variable("e", (-9, 9), {"small": trimf(-1, 0, 1)})
        system = fz.Sugeno([e], [fz.Variable("u", (-1, 2))], ["if e is small then u = 0"])
    with pytest.warns(NoRuleWarning):
        trace = fz.simulate(HDDServo(), fz.FuzzyController(system, **SERVO), 5.0, 0.0005)
    assert trace.u[0] == 0.5 and trace.status[0] == Status.NO_RULE


def test_an_exception_in_a_kernel_reaches_the_caller():
    @dataclass(frozen=True)
    class Fussy(fz.Controller):
        @staticmethod
        @compiled
        def kernel(p, x, ry, u):
            if ry[0] > 0:
                raise RuntimeError("too far")
            return 0

    with pytest.raises(RuntimeError, match="too far"):
        fz.simulate(HDDServo(), Fussy(dt=DT), 1.0, 0.01)


def unsized(**sizes):
    return control.nlsys(lambda t, x, u, p: u - x, lambda t, x, u, p: x, **sizes)


@pytest.mark.parametrize(
    ("run", "message"),
    [
        (lambda: HDDServo(dt=0), "dt must be greater than 0"),
        (lambda: PID(np.nan, dt=1), "kp must be a finite number"),
        (lambda: PID(1, dt=1, limits=(2, 1)), "lower one first"),
        (lambda: HDDServo(delay=1e-4), "whole samples"),
        (lambda: fz.simulate(HDDServo(), PID(1, dt=1e-3), 1.0, 1.0), "mismatched sample times"),
        (lambda: fz.simulate(rigid_drive(), PID(1, dt=1e-3), 1.0, 1.0), "mismatched sample times"),
        (lambda: fz.simulate(HDDServo(), PID(1, dt=DT), 1.0, 1e9), "too large.*GB"),
        (lambda: fz.simulate(HDDServo(), PID(1, dt=DT), 1.0, -1), "duration must be greater than 0"),
        (lambda: fz.simulate(HDDServo(), PID(1, dt=DT), 1.0), "give a duration"),
        (lambda: fz.simulate(HDDServo(), PID(1, dt=DT), [1, np.nan, 1]), "reference has NaN at row 1"),
        (lambda: fz.simulate(HDDServo(), PID(1, dt=DT), [1, 1], 1.0), "4001 samples"),
        (lambda: fz.simulate(HDDServo, PID(1, dt=DT), 1.0, 1.0), "an instance of a Plant"),
        (lambda: fz.simulate(control.tf([1, 0, 0], [1, 1]), PID(1, dt=1), 1.0, 9), "improper"),
        (lambda: fz.simulate(control.tf([1, 0], [1, 0.5], 1), PID(1, dt=1), 1.0, 9), "algebraic loop"),
        (lambda: fz.simulate(control.tf(1, [1, 1]), paper_pid(), 1.0, 9), "give dt"),
        (lambda: fz.simulate(unsized(outputs=1, states=1), PID(1, dt=1), 1.0, 9), r"nlsys, as in inputs=1\."),
        (lambda: fz.simulate(unsized(inputs=1, states=1), PID(1, dt=1), 1.0, 9), r"nlsys, as in outputs=1\."),
        (lambda: fz.simulate(unsized(), PID(1, dt=1), 1.0, 9), "does not give its inputs, outputs, states"),
        (lambda: LinearPlant([[1, 0]], [1], [1], dt=1), "A, B, C, D must be"),
    ],
)
def test_bad_input(run, message):
    with pytest.raises(fz.FuzzyctlError, match=message):
        run()


def test_filters_go_around_a_controller_in_plain_python():
    @dataclass(frozen=True)
    class Proportional(fz.Controller):
        def step(self, x, r, y):
            return x, 2 * (r - y)

    lag = LinearPlant.from_control(control.tf(1, [1, 1]), dt=0.1)
    laws = (Filtered(law, [lowpass(2.0)], [lowpass(1.0)]) for law in (Proportional(dt=0.1), PID(2.0, dt=0.1)))
    np.testing.assert_allclose(*(fz.simulate(lag, law, 1.0, 3.0).y for law in laws), atol=1e-12)


def test_a_filtered_controller_takes_new_limits_for_the_one_within():
    law = Filtered(PID(50.0, dt=DT), [lowpass(500)]).replace(limits=(-1, 1))
    assert law.controller.limits == (-1, 1) and 0.9 < np.abs(fz.simulate(HDDServo(), law, 9.0, 0.01).u).max() <= 1


def test_a_controllers_class_is_refused_with_the_way_to_tune_it():
    with pytest.raises(fz.FuzzyctlError, match="let tune"):
        fz.simulate(HDDServo(), PID, 1.0, 0.01)
