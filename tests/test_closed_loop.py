"""The closed loop's formula against the reference engine, against differences, and against loops of the test's own."""

import math
from dataclasses import dataclass
from functools import cached_property

import control
import numpy as np
import pytest

import fuzzyctl as fz
from fuzzyctl.controllers import PID, MultiPID
from fuzzyctl.formula import Memory, jacobian, symbols
from fuzzyctl.formula.routine import Routine, call_rows
from fuzzyctl.loop import Filtered, LinearPlant, lowpass, notch, respond, tracing
from fuzzyctl.loop.closed_loop import CaseInputs, ControllerModel, StateMemory, close_loop
from fuzzyctl.loop.discretise import discretised
from fuzzyctl.loop.kernels import output_of
from fuzzyctl.loop.tracing import traced

DT, N = 0.1, 60


@dataclass(frozen=True)
class Mixer(fz.Plant):
    """Coupled lags with a cubic spring, whose outputs may wrap."""

    a: tuple
    b: tuple

    n_states = n_outputs = property(lambda self: len(self.a))
    n_inputs = property(lambda self: len(self.b[0]))

    def step(self, x, u):
        return np.array(self.a) @ x + np.array(self.b) @ u - 1e-3 * x**3

    def output(self, x):
        return np.array([(own + 1) % p - 1 if p else own for own, p in zip(x, self.wrap_periods.tolist(), strict=True)])


def random_hardware(seed, n):
    """A resolution and either play or a relay, each on some channels or none."""
    rng = np.random.default_rng([seed, 1])

    def on_some(low, high):
        return rng.uniform(low, high, n) * (rng.random(n) < 0.7)

    relay = on_some(1, 1)
    times = {"cycle_time": (0.2, 0.9), "min_on_time": (0.05, 0.4), "min_off_time": (0.05, 0.4)}
    return {
        "resolution": on_some(0.01, 0.2),
        **{name: on_some(0.05, 0.4) * (1 - relay * (seed % 4 > 1)) for name in ("deadband", "backlash")},
        **{name: on_some(*ends) * relay * (seed % 4 > 1) for name, ends in times.items()},
    }


def random_loop(seed, real=False):
    """One to three channels, with or without limits, rate limits, dead time, an operating point, filters and wrap."""
    rng = np.random.default_rng(seed)
    n = 1 + seed % 3
    settings = {
        "dt": DT,
        "delay": DT * rng.integers(4),
        "input_limits": tuple(zip(-rng.uniform(1, 3, n), rng.uniform(1, 3, n), strict=True)),
        "rate_limits": [None, (-rng.uniform(2, 9), rng.uniform(2, 9))][rng.integers(2)],
    }
    if real:
        settings |= random_hardware(seed, n)
    a, b = np.diag(rng.uniform(0.8, 1, n)), 0.2 * np.eye(n) + rng.uniform(-0.03, 0.03, (n, n))
    if seed % 2:
        periods = rng.choice([0, 2.5]) * np.array([1, 0, 1.5])[:n]
        plant = Mixer(tuple(map(tuple, a)), tuple(map(tuple, b)), wrap=periods, **settings)
    else:
        settings["delay"] += rng.choice([0, 0.03])
        plant = LinearPlant(np.log(np.diag(a)) * np.eye(n) / DT, b / DT, np.eye(n), offsets=(0.3, 5.0), **settings)
    loops = [PID(*rng.uniform([0.3, 0, 0, 0], [1, 0.6, 0.05, 0.2]), dt=DT) for _ in range(n)]
    names = {"output_names": plant.named_channels.outputs, "input_names": plant.named_channels.inputs}
    law = loops[0] if n == 1 else MultiPID(tuple((name,) for name in names["output_names"]), loops, dt=DT, **names)
    if rng.random() < 0.3:  # wider than the actuator's
        law = law.replace(limits=(-5, 5), rate_limits=(-50, 50))
    if rng.random() < 0.5:
        law = Filtered(law, [notch(2.0, 0.3)], [lowpass(1.0)])
    return rng, plant, law.placed(plant)


class Stepper:
    """A formula's sample as a function from its states and some inputs to its next states and some results."""

    def __init__(self, memory, inputs, results):
        self.states = memory.used_by(results)
        self.start = np.array([memory.starts[state].number for state in self.states])
        self.following = [memory.following[state] for state in self.states]
        self.symbols = [*self.states, *inputs, memory.sample]
        self.step = self.compiled([*self.following, *results])

    def compiled(self, values):
        routine = Routine.of([self.symbols], {(3, i): value for i, value in enumerate(values)})

        def function(*arguments):
            rows, out = np.hstack(arguments, dtype=float)[None], np.empty((1, len(values)))
            call_rows(routine.address, rows, rows, rows, out)
            return out[0]

        return function

    def run(self, rows):
        """The states before each sample, and the results."""
        states, results = [self.start], []
        for k, row in enumerate(rows):
            following, found = np.split(self.step(states[-1], row, k), [self.start.size])
            states.append(following)
            results.append(found)
        return np.array(states), np.array(results)


def formula_of(plant, law, gain=1.0, x0=None):
    """From r, the load and the noise to y and u."""
    n, memory = plant.n_outputs, StateMemory()
    x0 = plant.initial_state() if x0 is None else x0
    r, load, noise = symbols(n), symbols(plant.n_inputs), symbols(n)
    case = CaseInputs(x0=x0.tolist(), y0=output_of(plant, x0).tolist(), r=r, noise=noise, gain=gain, load=load)
    loop = close_loop(memory, discretised(traced(plant)), ControllerModel.of(law, law.constants(), plant), case)
    return Stepper(memory, [*r, *load, *noise], [*loop.y, *loop.u])


@pytest.mark.parametrize("seed", range(24))
def test_the_formula_equals_the_reference_engine_and_its_jacobian_equals_differences(seed):
    rng, plant, law = random_loop(seed)
    n, gain = plant.n_outputs, rng.uniform(0.7, 1.3)
    x0 = plant.initial_state() + rng.uniform(-0.2, 0.2, plant.initial_state().size)
    r = output_of(plant, x0) + np.cumsum(rng.uniform(-0.5, 1.2, (6, n)), axis=0).repeat(N // 6, axis=0)
    load = rng.normal(0, 0.1, (N, n))
    rows = np.hstack([r, load, 0.01 * np.random.default_rng(seed).standard_normal((N, n))])
    formula = formula_of(plant, law, gain, x0)
    states, found = formula.run(rows)
    trace = fz.simulate(plant, law, r, gain=gain, disturbance=load, noise=0.01, seed=seed, initial_state=x0)
    np.testing.assert_allclose(found, np.column_stack([trace.y, trace.u]), rtol=0, atol=1e-9)

    size = len(formula.states)
    exact = formula.compiled([entry for row in jacobian(formula.following, formula.states) for entry in row])
    for k in (7, 33, N - 1):
        matrix = exact(states[k], rows[k], k).reshape(size, size)
        moves = 1e-7 * np.eye(size)
        ahead, behind = (
            np.array([formula.step(states[k] + way * h, rows[k], k)[:size] for h in moves]) for way in (1, -1)
        )
        is_smooth = np.abs(ahead + behind - 2 * states[k + 1]) < 1e-12  # A command may lie just on a limit.
        assert is_smooth.mean() > 0.9
        np.testing.assert_allclose(matrix.T[is_smooth], ((ahead - behind) / 2e-7)[is_smooth], atol=1e-6)


@pytest.mark.parametrize("seed", range(16))
def test_the_formula_equals_both_engines_with_real_sensors_and_actuators(seed):
    rng, plant, law = random_loop(seed, real=True)
    if seed % 8 == 3:  # The controller alone has the relays.
        plant = plant.replace(cycle_time=0, min_on_time=0, min_off_time=0)
    n, gain = plant.n_outputs, rng.uniform(0.7, 1.3)
    r = output_of(plant, plant.initial_state()) + rng.uniform(-1, 1, (6, n)).repeat(N // 6, axis=0)
    load = rng.normal(0, 0.1, (N, n))
    rows = np.hstack([r, load, 0.01 * np.random.default_rng(seed).standard_normal((N, n))])
    found = formula_of(plant, law, gain).run(rows)[1]
    case = {"gain": gain, "disturbance": load, "noise": 0.01, "seed": seed}
    for timing in (None, fz.Timing()):
        trace = fz.simulate(plant, law, r, timing=timing, **case)
        np.testing.assert_allclose(found, np.column_stack([trace.y, trace.u]), rtol=0, atol=1e-9)
    ideal = plant.replace(**dict.fromkeys(random_hardware(seed, n), 0.0))
    assert np.abs(fz.simulate(ideal, law.replace(relays=()), r, **case).y - trace.y).max() > 1e-3


@pytest.mark.parametrize("seed", range(0, 24, 3))
def test_the_engines_way_for_a_plain_loop_gives_the_bits_of_its_general_one(seed):
    rng, plant, law = random_loop(seed)
    r = output_of(plant, plant.initial_state()) + rng.uniform(-1, 1, 6).repeat(N // 6)
    case = {"gain": 1.2, "disturbance": rng.normal(0, 0.1, N), "noise": 0.01}
    # So small a dead band changes no command, but it is an extra.
    plain, general = (fz.simulate(own, law, r, **case) for own in (plant, plant.replace(deadband=1e-300)))
    assert np.ptp(plain.u) > 0.1
    np.testing.assert_array_equal([plain.y, plain.u], [general.y, general.u])


@pytest.mark.parametrize(("n_states", "n_outputs"), [(1, 1), (7, 2), (8, 8), (9, 1), (30, 11)])
@pytest.mark.parametrize("filled", [0.15, 1.0])
def test_a_linear_plant_of_any_size_and_sparsity_steps_as_python_control_does(n_states, n_outputs, filled):
    rng = np.random.default_rng(n_states)
    shapes = (n_states, n_states), (n_states, 2), (n_outputs, n_states)
    a, b, c = (rng.normal(size=shape) * (rng.random(shape) < filled) + np.eye(*shape) for shape in shapes)
    system = control.ss(0.5 * a / np.sqrt(n_states), b, c, 0, DT)
    u = rng.normal(size=(40, 2))
    expected = control.forced_response(system, inputs=u.T, squeeze=False).outputs.T
    np.testing.assert_allclose(respond(system, u).reshape(40, -1), expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("seed", range(0, 12, 2))
def test_the_poles_of_the_margins_are_those_of_the_formulas_jacobian(seed):
    _, plant, law = random_loop(seed)
    formula, n = formula_of(plant, law), plant.n_outputs
    row = np.append(output_of(plant, plant.initial_state()), np.zeros(2 * n))
    resting = formula.run([row] * 5)[0][-1]
    exact = formula.compiled([entry for row in jacobian(formula.following, formula.states) for entry in row])
    poles = np.linalg.eigvals(exact(resting, row, 5).reshape(resting.size, -1))
    own = fz.margins(plant, law).poles
    assert np.abs(own).max() > 0.5
    assert all(np.abs(poles - pole).min() < 1e-6 for pole in own[np.abs(own) > 0.1])


@dataclass(frozen=True)
class Buck(fz.Plant):
    vin: float = 24.0
    resistance: float = 5.0

    n_states = 2

    def step(self, x, u):
        current, voltage = x
        return [
            current + 0.1 * (u[0] * self.vin - voltage - current),
            voltage + 0.1 * (current - voltage / self.resistance),
        ]

    def output(self, x):
        return x[1] + 0.001 * self.vin


def test_a_new_signal_is_a_field_of_the_plant_that_changes_and_reaches_the_controller_by_its_name():
    def feedforward(memory, given):
        return [(1.2 * given.r[0] + memory.total(0.01 * (given.r[0] - given.y[0]))) / given.w["vin"]]

    plant, memory = Buck(dt=DT, input_limits=(0, 1)), Memory()
    d = dict(zip(("vin", "resistance"), symbols(2), strict=True))
    case = CaseInputs(x0=[1.0, 2.0], y0=[2.024], r=[12.0], noise=[0.0], gain=1.0, load=[0.0], d=d)
    controller = ControllerModel(fz.Controller(dt=DT, measured="vin"), feedforward)
    loop = close_loop(memory, discretised(traced(plant, list(d)), disturbances=list(d)), controller, case)
    rows = np.random.default_rng(0).uniform([10, 2], [30, 20], (N, 2))
    found = Stepper(memory, list(d.values()), [*loop.y, *loop.u]).run(rows)[1]

    x, y, integral, expected = np.array([1.0, 2.0]), 2.024, 0.0, []
    for vin, resistance in rows:
        integral += 0.01 * (12 - y)
        expected.append((y, min((14.4 + integral) / vin, 1)))
        now = plant.replace(vin=vin, resistance=resistance)
        x = now.step(x, expected[-1][1:])
        y = now.output(x)
    np.testing.assert_allclose(found, expected, atol=1e-12)
    assert 0 < np.mean(found[:, 1] == 1) < 1


def test_a_disturbance_that_was_not_traced_as_a_symbol_gives_no_formula():
    assert discretised(traced(Buck(dt=DT), ["vin"]), disturbances=["vin"])
    assert discretised(traced(Buck(dt=DT), ["vin"]), disturbances=["resistance"]) is None


@dataclass(frozen=True)
class Deviating(Buck):
    """It reads its operating point."""

    def step(self, x, u):
        return super().step(x, u - self.rest_input())


@dataclass(frozen=True)
class Caching(Buck):
    @cached_property
    def conductance(self):
        return 1 / self.resistance

    def step(self, x, u):
        return [x[0] + 0.1 * (u[0] * self.vin - x[0]), x[1] + 0.1 * (x[0] - x[1] * self.conductance)]


@dataclass(frozen=True)
class Deriving(Caching):
    def __post_init__(self):
        super().__post_init__()
        object.__setattr__(self, "conductance", 1 / self.resistance)


@dataclass(frozen=True)
class CallingALibrary(Buck):
    def step(self, x, u):
        return super().step(x, u * math.erf(self.resistance / 9))


@pytest.mark.parametrize(
    ("kind", "n_traces"), [(Buck, 1), (Deviating, 1), (Deriving, 3), (Caching, 4), (CallingALibrary, 5)]
)
def test_variants_share_one_trace_where_that_gives_each_its_own_response(kind, n_traces, monkeypatch):
    values = [(24, 5.0, 0.0), (19.0, 5.0, 0.2), (30.0, 2.0, 0.1), (24, 9.0, 0.0)]
    plants = [kind(vin, resistance, dt=DT, u0=(rest,)) for vin, resistance, rest in values]
    traces, recorded = [], tracing._recorded
    monkeypatch.setattr(tracing, "_recorded", lambda *arguments: traces.append(1) or recorded(*arguments))
    u = np.linspace(0, 1, N)
    for plant, fast in zip(plants, map(tracing.Tracer(plants), plants), strict=True):
        assert fast is not plant
        np.testing.assert_allclose(fz.loop.respond(fast, u), fz.loop.respond(plant, u), atol=1e-12)
    assert len(traces) == n_traces
