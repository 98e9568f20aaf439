"""A step that keeps state outside x is refused, and one that only caches or counts is not."""

import functools
import itertools
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from types import SimpleNamespace

import control
import numpy as np
import pytest

import fuzzyctl as fz
from fuzzyctl.controllers import PID
from fuzzyctl.loop import compiled, trim

LAW = PID(1.0, 1.0, dt=0.1)
TASK = fz.Task(steps=(0.5, 2), duration=12)
LAST = 0.0


@dataclass(frozen=True)
class Lag(fz.Plant):
    actuator: Callable = float
    n_states = 1

    def step(self, x, u):
        return [0.9 * x[0] + 0.1 * self.actuator(u[0])]

    def output(self, x):
        return x[0]


@dataclass(frozen=True)
class Delayed(Lag):
    buffer: list = field(default_factory=lambda: [0.0] * 15)

    def step(self, x, u):
        self.buffer.append(u[0])
        return [0.9 * x[0] + 0.1 * self.buffer.pop(0)]


@dataclass(frozen=True)
class Integral(fz.Controller):
    total: np.ndarray = field(default_factory=lambda: np.zeros(1))

    def step(self, x, r, y):
        self.total[:] += self.dt * (r - y)
        return x, r - y + self.total


USES = {
    "simulate": lambda plant, law: fz.simulate(plant, law, 1.0, 12),
    "events": lambda plant, law: fz.simulate(plant, law, 1.0, 12, timing=fz.Timing(drop=0.1)),
    "evaluate": lambda plant, law: fz.evaluate(plant, law, TASK, n_cases=4),
    "prove": lambda plant, law: fz.prove(plant, law, TASK),
    "margins": fz.margins,
}


@pytest.mark.parametrize(
    "use", [*USES.values(), lambda plant, law: fz.tune(plant, PID, TASK), lambda plant, law: trim(plant, output=1)]
)
def test_a_plant_with_state_on_self_is_refused_and_left_as_it_was(use):
    plant = Delayed(dt=0.1)
    with pytest.raises(fz.FuzzyctlError, match=r"must be pure.*Delayed\.buffer.*n_states"):
        use(plant, LAW)
    assert plant.buffer == [0.0] * 15 and {type(value) for value in plant.buffer} == {float}


@pytest.mark.parametrize("use", [*USES.values(), lambda plant, law: law.to_control()])
def test_a_controller_with_state_in_an_array_is_refused_and_left_as_it_was(use):
    law = Integral(dt=0.1)
    with pytest.raises(fz.FuzzyctlError, match=r"must be pure.*Integral\.total"):
        use(Lag(dt=0.1), law)
    assert law.total.tolist() == [0.0]


def test_a_step_that_assigns_to_self_is_told_why_it_cannot():
    @dataclass(frozen=True)
    class Filtered(Lag):
        def step(self, x, u):
            self.last = u[0]
            return x + u

    with pytest.raises(fz.FuzzyctlError, match=r"must be pure.*'last'"):
        fz.simulate(Filtered(dt=0.1), LAW, 1.0, 1)


def in_a_global():
    def actuator(u):
        global LAST
        LAST = (LAST + u) / 2
        return LAST

    return actuator


def in_a_closure():
    last = 0.0

    def actuator(u):
        nonlocal last
        last = (last + u) / 2
        return last

    return actuator


def in_a_long_queue():
    queue = deque([0.0] * 100)
    return lambda u: queue.append(u) or queue.popleft()


def in_an_object():
    @dataclass(slots=True)
    class Valve:
        position: float = 0.0

        def __call__(self, u):
            self.position = min(max(self.position, u - 0.1), u + 0.1)
            return self.position

    return Valve()


def in_an_iterator():
    samples = itertools.count()
    return lambda u: u + 0.001 * next(samples)


def as_a_clock():
    clock = SimpleNamespace(samples=0)

    def actuator(u):
        clock.samples += 1
        return u - (clock.samples > 100)

    return actuator


@pytest.mark.parametrize("use", ["simulate", "events", "evaluate"])
@pytest.mark.parametrize("kept", [in_a_global, in_a_closure, in_a_long_queue, in_an_object, in_an_iterator, as_a_clock])
def test_state_is_found_wherever_it_is_kept(kept, use):
    with pytest.raises(fz.FuzzyctlError, match="must be pure"):
        USES[use](Lag(kept(), dt=0.1), LAW)
    assert LAST == 0.0


def test_a_python_control_system_with_state_in_its_parameters_is_refused():
    def update(t, x, u, params):
        params["past"].append(u[0])
        return 0.9 * x + 0.1 * params["past"].pop(0)

    system = control.nlsys(update, None, inputs=1, outputs=1, states=1, dt=0.1, params={"past": [0.0] * 3})
    with pytest.raises(fz.FuzzyctlError, match="must be pure"):
        fz.simulate(system, LAW, 1.0, 2)


def test_a_kernel_with_state_in_its_parameters_is_refused():
    @dataclass(frozen=True)
    class Summing(Integral):
        def parameters(self):
            return self.total

        @staticmethod
        @compiled
        def kernel(p, x, ry, u):
            p[0] += 0.1 * (ry[0] - ry[1])
            u[0] = p[0]
            return 0

    law = Summing(dt=0.1)
    with pytest.raises(fz.FuzzyctlError, match=r"must be pure.*controller's parameters"):
        fz.simulate(Lag(dt=0.1), law, 1.0, 12)
    assert law.total.tolist() == [0.0]


def test_a_counter_counts_the_samples_of_a_simulation():
    calls = [0]

    def actuator(u):
        calls[0] += 1
        return u

    trace = fz.simulate(Lag(actuator, dt=0.1), LAW, 1.0, 12)
    assert np.array_equal(trace.y, fz.simulate(Lag(dt=0.1), LAW, 1.0, 12).y)
    assert calls == [120]


def test_caches_and_logs_change_no_score_and_keep_no_stand_ins():
    table, log = {}, []

    @functools.cache
    def same(u):
        return u

    def actuator(u):
        log.append(u)
        return table.setdefault(u, same(u))

    scores = [fz.evaluate(Lag(own, dt=0.1), LAW, TASK, n_cases=4).column("iae") for own in (actuator, float)]
    np.testing.assert_allclose(*scores, rtol=1e-9)
    assert log and all(isinstance(value, float) for value in (*log, *table, *table.values()))


def test_noise_in_a_step_is_no_state():
    rng, gains = np.random.default_rng(0), {}
    plant = Lag(lambda u: gains.setdefault("valve", 1.0) * u + rng.normal(0, 0.001), dt=0.1)
    assert fz.simulate(plant, LAW, 1.0, 12).metrics().settled
    assert fz.prove(plant, LAW, TASK).status == "unknown"
