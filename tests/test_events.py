import control
import numpy as np
import pytest

import fuzzyctl as fz
from fuzzyctl.controllers import PDFLC, PID
from fuzzyctl.errors import FuzzyctlError
from fuzzyctl.loop import Filtered, LinearPlant, Status, Timing, lowpass, notch
from fuzzyctl.plants import HDDResonant, HDDServo
from fuzzyctl.task import Kind
from fuzzyctl.task.problem import Problem

INTEGRATOR = LinearPlant.from_control(control.tf(1, [1, 0]), dt=0.1)
P = PID(dt=0.1, kp=3)
DT = HDDResonant().dt


@pytest.mark.parametrize(
    ("plant", "law"),
    [
        (HDDServo(), PDFLC(dt=2.5e-4, ke=0.05, kde=0.2, ku=1, limits=(-3, 3))),
        (HDDResonant(), Filtered(PID(dt=DT, kp=1e-3, kd=1e-6), [notch(4100), notch(7000)], [lowpass(1000)])),
        (LinearPlant.from_control(control.tf(2, [1, 1, 1]), dt=0.1, delay=0.37), PID(dt=0.1, kp=0.2, ki=0.1)),
    ],
)
def test_ideal_timing_equals_the_fixed_step_engine(plant, law):
    fixed, events = (
        fz.simulate(plant, law, 20.0, 200 * plant.dt, noise=0.01, disturbance=1e-3, seed=3, timing=timing)
        for timing in (None, Timing())
    )
    for name in "tryu":
        np.testing.assert_allclose(getattr(events, name), getattr(fixed, name), rtol=0, atol=1e-9)


@pytest.mark.parametrize("where", ["network_delay", "computation_delay"])
def test_a_fractional_delay_equals_its_closed_form(where):
    y, u = [0.0], [0.0]
    for _ in range(30):
        u.append(3 * (1 - y[-1]))
        y.append(y[-1] + 0.03 * u[-2] + 0.07 * u[-1])
    trace = fz.simulate(INTEGRATOR, P, 1.0, 3.0, timing=Timing(**{where: 0.03}))
    np.testing.assert_allclose(trace.y, y, atol=1e-9)


def test_the_output_between_samples_is_visible():
    trace = fz.simulate(INTEGRATOR, P, 1.0, 1.0, timing=Timing(points=5))
    np.testing.assert_allclose(trace.y, np.interp(trace.t, np.arange(11) / 10, 1 - 0.7 ** np.arange(11)), atol=1e-9)


def test_a_dropped_sample_keeps_the_last_command_and_the_seed_decides_which():
    first, again, other = (
        fz.simulate(INTEGRATOR, P, np.sin(np.arange(1000)), timing=Timing(drop=0.2), seed=seed) for seed in (1, 1, 2)
    )
    lost = np.flatnonzero(first.status[1:] & Status.DROPPED.value) + 1
    assert 150 < lost.size < 250
    np.testing.assert_array_equal(first.u[lost], first.u[lost - 1])
    np.testing.assert_array_equal(first.y, again.y)
    assert not np.array_equal(first.y, other.y)


def test_quantisation_and_a_slow_actuator():
    trace = fz.simulate(INTEGRATOR, P, 1.0, 3.0, timing=Timing(command_quantum=0.25, actuator_period=0.2))
    np.testing.assert_array_equal(trace.u % 0.25, 0)
    np.testing.assert_array_equal(trace.u[1::2], trace.u[:-1:2])
    assert trace.u[0] == 3


def test_a_slow_sensor_holds_its_sample():
    trace = fz.simulate(INTEGRATOR, P, 1.0, 1.0, timing=Timing(sensor_period=0.2, quantum=0.125))
    np.testing.assert_allclose(trace.u, 3 * (1 - np.round(trace.y[np.arange(11) // 2 * 2] * 8) / 8))


def test_jitter_moves_each_sample_by_no_more_than_stated():
    ramp = fz.simulate(
        INTEGRATOR, PID(dt=0.1, kp=1e-9), 0.0, 20.0, disturbance=1.0, timing=Timing(jitter=0.02, points=2)
    )
    shifts = -ramp.u[1::2] / 1e-9 - ramp.t[:-1:2]
    assert 0.015 < np.abs(shifts).max() <= 0.0201


def test_a_discrete_plant_refuses_times_between_its_samples():
    plant = LinearPlant.from_control(control.tf(1, [1, -0.5], 0.1))
    with pytest.raises(FuzzyctlError, match="only at its samples"):
        fz.simulate(plant, P, 1.0, 1.0, timing=Timing(jitter=0.01))


def test_divergence_is_recorded():
    trace = fz.simulate(INTEGRATOR, PID(dt=0.1, kp=1e9), 1.0, 10.0, timing=Timing(jitter=0.01))
    assert trace.metrics().diverged


@pytest.mark.parametrize(
    ("timing", "tolerance"),
    [
        (Timing(drop=0.2, quantum=0.01, command_quantum=0.02, computation_delay=0.2), 1e-9),
        (Timing(jitter=0.03, computation_delay=0.04), 0.004),
        (Timing(network_delay=0.02, network_jitter=0.06), 0.004),
    ],
)
def test_the_searchs_first_order_timing_follows_the_event_engine(timing, tolerance):
    plant = LinearPlant.from_control(control.tf(1, [1, 2, 1]), dt=0.1, input_limits=(-3, 3), rate_limits=(-90, 90))
    problem, law = Problem(plant, fz.Task(steps=(1, 1), retarget=True, duration=8)), PID(3.0, 1.5, dt=0.1)
    cases = problem.cases(Kind.RETARGET, first=0.0, switch=0.45, step=1.0, seed=[1, 2, 3])
    exact, ideal = problem.run(law, cases, timing).y, problem.run(law, cases).y
    error = np.abs(problem.unchecked().run(law, cases, timing).y - exact).max()
    assert error < tolerance and error < 0.15 * np.abs(ideal - exact).max()


def test_kept_events_serve_only_the_same_run(monkeypatch):
    from fuzzyctl.loop import events

    def runs():
        return [
            fz.simulate(HDDServo(delay=delay), PID(0.1, kd=7e-5, dt=0.00025), 1.0, duration, timing=timing, seed=seed).y
            for delay in (0.0, 0.00025)
            for duration in (0.01, 0.02)
            for timing in (fz.Timing(jitter=1e-5), fz.Timing(jitter=1e-5, drop=0.2))
            for seed in (0, 1, 0)
        ]

    kept = runs()
    monkeypatch.setattr(events, "_KEPT_EVENTS", 0)
    assert all(map(np.array_equal, kept, runs()))
