"""`simulate` compiles what it can, and gives what the plant's own code gives."""

import math
from dataclasses import dataclass

import control
import numpy as np
import pytest

import fuzzyctl as fz
from fuzzyctl.controllers import PID
from fuzzyctl.loop import LinearPlant, simulation
from fuzzyctl.plants import HDDResonant, HDDServo

LAW = PID(1.5, 0.8, 0.05, dt=0.1)
TIMING = fz.Timing(jitter=0.04, network_jitter=0.25, computation_delay=0.013, drop=0.1, actuator_period=0.07, points=3)


@dataclass(frozen=True)
class Drain(fz.ODEPlant):
    leak: float = 1.0
    n_states = 1

    def derivative(self, x, u):
        return [u[0] - self.leak * math.sqrt(1 + x[0]) + 1]

    def output(self, x):
        return x[0]


@pytest.mark.parametrize("timing", [None, TIMING])
def test_a_long_run_asks_the_plant_little_and_gives_the_same(timing, monkeypatch):
    plant = Drain(dt=0.1, delay=0.13, input_limits=(-2, 2), state_names=("level",))
    given = {"disturbance": {"leak": fz.loop.Sine(0.3, 0.02, offset=1.0)}, "timing": timing, "noise": 0.01}
    steps = []
    state_after = fz.ODEPlant.state_after
    monkeypatch.setattr(fz.ODEPlant, "state_after", lambda *given: steps.append(0) or state_after(*given))
    quick = fz.simulate(plant, LAW, 1.0, 60, **given)
    assert len(steps) < 150
    monkeypatch.setattr(simulation, "_REPAYS_TRACING", math.inf)
    plain = fz.simulate(plant, LAW, 1.0, 60, **given)
    assert len(steps) > 1000
    for found, expected in ((quick.y, plain.y), (quick.u, plain.u), (quick.states["level"], plain.states["level"])):
        np.testing.assert_allclose(found, expected, atol=1e-10)


@pytest.mark.parametrize("timing", [None, TIMING])
def test_a_plant_that_tracing_gets_wrong_runs_on_its_own_code(timing):
    class Sly(Drain):
        def derivative(self, x, u):
            return [u[0] - x[0] - (0.5 if isinstance(x[0], float) and x[0] > 0.9 else 0.0)]

    assert fz.simulate(Sly(dt=0.1), LAW, 1.0, 60, timing=timing).u[-1] == pytest.approx(1.5, abs=1e-3)


def test_a_plant_that_leaves_its_domain_in_a_long_run_raises():
    with pytest.raises(ValueError, match=r"domain|expected a"):
        fz.simulate(Drain(dt=0.1), LAW, -5.0, 60)


TWO_BY_TWO = control.ss([[-1, 2], [-3, -0.5]], [[1, 0.2], [0, 1]], np.eye(2), [[0.1, 0], [0, 0]])


@pytest.mark.parametrize(
    "plant",
    [
        HDDServo(),
        HDDResonant(),
        LinearPlant.from_control(control.tf([-1, 1], [2, 3, 1]), dt=0.1, delay=0.27, offsets=(3, 40)),
        LinearPlant.from_control(TWO_BY_TWO, dt=0.1, delay=0.05),
    ],
)
def test_a_compiled_flow_is_the_plants_state_after_any_span(plant):
    rng = np.random.default_rng(0)
    flow = fz.loop.kernels.own_flow(plant)
    for share in (1.0, 1e-7, *rng.random(5)):
        x, u = rng.normal(size=plant.n_states), rng.normal(size=plant.n_inputs)
        p, state, y = flow.parameters.copy(), np.append(x, np.zeros(plant.work_size)), np.empty(plant.n_outputs)
        p[flow.span_at] = share * plant.dt
        flow.kernel(p, state, u, y)
        expected = plant.state_after(x, u, share * plant.dt)
        np.testing.assert_allclose(state[: x.size], expected, atol=1e-9)
        np.testing.assert_allclose(y, plant.output(expected), atol=1e-9)


def test_a_subclass_with_its_own_motion_does_not_get_its_parents_compiled_one():
    class Stuck(HDDServo):
        def state_after(self, x, u, time):
            return x

    law = PID(0.1, dt=Stuck.dt)
    assert not fz.simulate(Stuck(), law, 1.0, 0.005, timing=fz.Timing(jitter=1e-5)).y.any()
