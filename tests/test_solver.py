"""Stiff plants, and python-control systems that read the time or feed their input through."""

from dataclasses import dataclass

import control
import numpy as np
import pytest
from scipy.integrate import solve_ivp

import fuzzyctl as fz
from fuzzyctl.controllers import PID
from fuzzyctl.loop import LinearPlant, respond
from fuzzyctl.loop.nlsys import ControlPlant
from fuzzyctl.loop.tracing import traced


@dataclass(frozen=True)
class Motor(fz.ODEPlant):
    fast: float = 1e-4
    cubic: float = 0.0
    n_states = 2

    def derivative(self, x, u):
        return [x[1] - x[0], (u[0] - x[1] - self.cubic * x[1] ** 3) / self.fast]

    def output(self, x):
        return x[0]


U = np.random.default_rng(0).uniform(-2, 2, 25)


@pytest.mark.parametrize("copy", [lambda plant: plant, traced], ids=["plain", "compiled"])
@pytest.mark.parametrize("fast", [1e-2, 1e-3, 1e-4, 1e-6, 1e-9])
def test_a_stiff_plant_equals_its_exact_discretisation(fast, copy):
    exact = LinearPlant([[-1, 1], [0, -1 / fast]], [[0], [1 / fast]], [[1, 0]], dt=0.1)
    np.testing.assert_allclose(respond(copy(Motor(fast, dt=0.1)), U), respond(exact, U), atol=1e-6)


def test_a_stiff_nonlinear_plant_equals_scipys_radau():
    plant, x, expected = Motor(1e-5, 3.0, dt=0.1), np.zeros(2), []
    for u in U[:10]:
        expected.append(x[0])
        x = solve_ivp(lambda t, x, u=u: plant.derivative(x, [u]), (0, 0.1), x, "Radau", rtol=1e-9, atol=1e-11).y[:, -1]
    np.testing.assert_allclose(respond(plant, U[:10]), expected, atol=1e-5)


def nlsys(update, output=lambda t, x, u, params: x, dt=0):
    return control.nlsys(update, output, inputs=1, outputs=1, states=1, dt=dt)


def test_a_continuous_system_sees_the_time():
    system, t = nlsys(lambda t, x, u, params: -x + u + (5 if t > 2.05 else 0)), np.arange(51) * 0.1
    expected = 5 * (1 - np.exp(-np.maximum(t - 2.05, 0)))
    for _ in range(2):  # Each run starts at 0.
        np.testing.assert_allclose(fz.simulate(system, PID(0.0, dt=0.1), 0.0, 5).y, expected, atol=1e-4)
    task, law = fz.Task(steps=(1, 1), duration=5, directions=(1,)), PID(2.0, 2.0, dt=0.1)
    score = fz.evaluate(ControlPlant.from_control(system, dt=0.1), law, task, n_cases=2)
    assert score.worst_overshoot == pytest.approx(fz.simulate(system, law, 1.0, 5).metrics().overshoot, rel=1e-4)
    assert score.worst_overshoot > 50


def test_a_discrete_system_sees_the_time_as_in_python_control():
    system = nlsys(lambda t, x, u, params: 0.5 * x + u + np.sin(t), lambda t, x, u, params: x + t, dt=0.5)
    expected = control.input_output_response(system, np.arange(25) * 0.5, U).outputs
    np.testing.assert_allclose(respond(ControlPlant.from_control(system), U), expected, atol=1e-12)


@pytest.mark.parametrize(
    "output",
    [lambda t, x, u, params: x * (1 + u), lambda t, x, u, params: x + np.where((x > 0.7) & (x < 0.71), u, 0)],
    ids=["product", "only in a narrow range"],
)
def test_feed_through_is_refused(output):
    with pytest.raises(fz.FuzzyctlError, match="depends directly on its input"):
        fz.simulate(nlsys(lambda t, x, u, params: u - x, output), PID(0.5, 0.5, dt=0.02), 1.0, 10)
